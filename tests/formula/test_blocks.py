"""A range or the dot is a block of columns in every function."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter

import sigmodels as sg
from tests.support import close, collinear, every_method

DATA = collinear(40, 30).abs() + 0.5
X = DATA.iloc[:, 1:].to_numpy()
SNV = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)


def root(block):
    return block**0.5


def design(right, data=DATA, left="y1"):
    res = sg.sr(f"{left} ~ {right}", data, ncomp=1)
    close(res.predict(data), res.fittedvalues)
    return pd.DataFrame(res.model.exog[:, 1:], columns=res.params.index[1:])


@pytest.mark.parametrize("block", ["x1 + ... + x30", ".", "x1 + x2 + ... + x9 + x10 + ... + x30"])
@pytest.mark.parametrize(
    ("term", "expected", "label"),
    [
        ("np.log({})", np.log(X), "np.log(x2)"),
        ("np.log10(1 / ({}))", -np.log10(X), "np.log10(1 / x2)"),
        ("np.log({} + 1)", np.log1p(X), "np.log(x2 + 1)"),
        ("center({})", X - X.mean(axis=0), "center(x2)"),
        ("standardize({})", (X - X.mean(axis=0)) / X.std(axis=0), "standardize(x2)"),
        ("root({})", X**0.5, "root(x2)"),
        ("root(block={})", X**0.5, "root(block=x2)"),
        ("I(({}) ** 2)", X**2, "I(x2 ** 2)"),
        ("sg.snv({})", SNV, "sg.snv(x2)"),
    ],
)
def test_a_block_keeps_its_columns_and_labels(block, term, expected, label):
    found = design(term.format(block))
    close(found, expected)
    assert found.columns[1] == label


@every_method
def test_every_method_takes_a_block(fit):
    logged = np.log(DATA).assign(y1=DATA.y1)
    close(fit("y1 ~ np.log(.)", DATA, ncomp=2).params, fit("y1 ~ .", logged, ncomp=2).params)


def test_row_sums_are_written_out_and_blocks_can_be_responses():
    close(design("np.sum(x1 + ... + x30, axis=1)"), X.sum(axis=1))
    close(design("np.log(x1 + x2)"), np.log(X[:, 0] + X[:, 1]))
    close(design("I((x1 + ... + x4) / np.column_stack([x9]))"), X[:, :4] / X[:, [8]])
    res = sg.sr("np.log(x1 + ... + x3) ~ .", DATA)
    assert res.params.columns.tolist() == ["np.log(x1)", "np.log(x2)", "np.log(x3)"]
    assert "x2" not in res.params.index


def test_columns_are_taken_out_before_or_after_a_transform():
    kept = np.r_[0:11, 15:30]
    after = design("without(snv(.), x12 + ... + x15)")
    close(after, SNV[:, kept])
    assert after.columns[[10, 11]].tolist() == ["snv(x11)", "snv(x16)"]
    close(design("without(without(snv(.), x1), x3, x5 + x6)"), np.delete(SNV, [0, 2, 4, 5], axis=1))
    for inside in (". - (x12 + ... + x15)", "x1 + ... + x30 - x12 - ... - x15"):
        close(design(f"snv({inside})"), sg.snv(X[:, kept]))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("I(x1 + ... + x9)", r"np.sum\(x1 \+ ... \+ x9, axis=1\)"),
        ("I((x1 + ... + x9))", "np.sum"),
        ("I(.)", "np.sum"),
        ("I(1 + x1 + ... + x9)", "np.sum"),
        ("snv(.) - x3", r"snv\(. - x3\).*without\(snv\(.\), x3\)"),
        ("savgol(x1 + ... + x30) - (x4 + ... + x8)", "without"),
        ("snv(.) + x4 - x4 - ... - x8", "without"),
        ("x1 + x2 - x3", "not among the terms"),
        ("np.log(x1 + ... + x9 - x10)", "not in the block"),
        ("without(snv(x1 + ... + x9), x10)", "not in its block"),
        ("without(x1, x1)", "term on a block"),
        ("without(np.diff(.), x1)", "keeps the 30 columns"),
        (". - x2 + ... + x5", "mixes"),
        ("x1 + ... + x60", "no column 'x60'"),
        ("snv(y1 + ... + x9)", "both sides"),
        ("(y1 + ... + x3):x9", "both sides"),
        ("I((x1 + ... + x4) / x9)", "column_stack"),
    ],
)
def test_what_could_be_misread_is_refused(right, message):
    with pytest.raises(ValueError, match=message):
        sg.sr(f"y1 ~ {right}", DATA)


def test_a_transformed_response_is_not_swept_into_a_range():
    with pytest.raises(ValueError, match="y1 is on both sides"):
        sg.sr("np.log(y1) ~ y1 + ... + x3", DATA)
    assert design("x1 + ... + x3", left="y1 - x1").shape == (40, 3)


@pytest.mark.parametrize("term", ["snv({})", "np.log({})", "({}):x1"])
@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("Unnamed: 0", np.arange(1, 41), "index_col"),
        ("id", [f"S{i}" for i in range(40)], "- id"),
        ("id", [str(i) for i in range(40)], "- id"),
        ("id", pd.date_range("2020", periods=40), "- id"),
    ],
)
def test_the_dot_refuses_strays_wherever_it_stands(term, name, values, message):
    data = DATA.assign(**{name: values})
    with pytest.raises(ValueError, match=message):
        sg.sr(f"y1 ~ {term.format('.')}", data)
    assert design(term.format(f". - `{name}`"), data).shape[1] == 30


def test_a_flag_is_not_part_of_a_spectrum():
    with pytest.raises(ValueError, match="'train' holds True"):
        sg.sr("y1 ~ snv(.)", DATA.assign(train=True))


def test_the_ends_of_a_range_are_columns():
    data = DATA.set_axis(["y1", *range(30)], axis=1)
    assert design("0 + ... + 29", data).columns.tolist() == list(range(30))
    assert design("1 + ... + 4", data).columns.tolist() == [1, 2, 3, 4]
    assert sg.sr("y1 ~ 0 + 0 + ... + 2", data).params.index.tolist() == [0, 1, 2]
    close(design("snv(0 + ... + 29)", data), SNV)
    close(design("snv(. - 0)", data), sg.snv(X[:, 1:]))
    for right in ("1 + 2 + 3", ". - 0", ". - 1 - 2", "np.log(0 + ... + 9 + 1)"):
        with pytest.raises(ValueError, match="could be"):
            sg.sr(f"y1 ~ {right}", data)


@pytest.mark.parametrize("label", ["{}", "nm{}", "{} nm", "{} cm-1"])
def test_the_ends_need_not_be_channels(label):
    axis = np.round(199.7 + 1.7 * np.arange(30), 1)
    data = DATA.set_axis(["y1", *map(label.format, axis)], axis=1)
    found = design(f"`{label.format(200)}` + ... + `{label.format(230)}`", data)
    assert found.columns.tolist() == [label.format(v) for v in axis if 200 <= v <= 230]


def test_savgol_filters_each_even_run_on_its_own():
    runs = np.hstack([savgol_filter(run, 5, 2, 1) for run in (X[:, :11], X[:, 15:])])
    close(design("savgol(. - (x12 + ... + x15), 5, 2, deriv=1)"), runs)
    close(design("savgol(without(., x12 + ... + x15), window=5, deriv=1)"), runs)
    banded = DATA.drop(columns=["x12", "x13", "x14", "x15"])
    close(design("savgol(x1 + ... + x30, 5, 2, 1)", banded), runs)
    whole = savgol_filter(X, 5, 2, 1)
    close(design("without(savgol(., 5, 2, 1), x12)"), np.delete(whole, 11, axis=1))
    for axis in (np.round(1.7 * np.arange(30)), -np.arange(30)):
        close(design("savgol(., 5, 2, 1)", DATA.set_axis(["y1", *(99 + axis)], axis=1)), whole)
    with pytest.raises(ValueError, match="labels x1, x10, x11"):
        sg.sr("y1 ~ savgol(., 5)", DATA.sort_index(axis=1))


@pytest.mark.parametrize(
    "term",
    ["snv(.)", "msc(.)", "savgol(snv(.), 5) + snv(x1 + ... + x5)", "snv(savgol(., 5, 2, 1))"],
)
def test_a_flat_spectrum_among_new_rows(term):
    res, new = sg.sr(f"y1 ~ {term}", DATA, ncomp=2), DATA[:4].set_axis(list("abcd"))
    new.iloc[2] = 0.7
    for use in (res.predict, lambda d: res.get_prediction(d).se_obs, lambda d: res.augment(d)["q"]):
        with pytest.warns(UserWarning, match="flat spectrum in row 'c'") as caught:
            found = use(new)
        assert len(caught) == 1 and caught[0].filename == __file__
        close(found.drop("c"), use(new.drop("c")))
        assert np.isnan(found["c"])
    with pytest.warns(UserWarning, match="flat"):
        assert res.predict(new[2:3]).isna().all()
    with pytest.raises(ValueError, match="flat spectrum in row 'c'"):
        sg.sr(f"y1 ~ {term}", pd.concat([DATA, new]))


def test_a_row_outside_a_splines_knots():
    res = sg.sr("y1 ~ bs(x1, df=4) + x2", DATA)
    with pytest.warns(UserWarning, match="outside its knots in row 1"):
        found = res.predict(DATA[:3].assign(x1=[DATA.x1[0], 99, DATA.x1[2]]))
    assert np.isnan(found[1])
    close(found[[0, 2]], res.fittedvalues[[0, 2]])


@pytest.mark.parametrize("label", ["{} cm-1", "{},5", "X{}_5", "s1_{}", None])
def test_savgol_finds_a_jump_in_any_style_of_label(label):
    axis = [*range(400, 415), *range(500, 515)]
    labels = [label.format(v) if label else f"{'vis' if v < 500 else 'nir'}{v}" for v in axis]
    frame, runs = (
        pd.DataFrame(X, columns=labels),
        np.hstack([savgol_filter(h, 5, 2, 1) for h in np.hsplit(X, 2)]),
    )
    close(design("savgol(., 5, 2, 1)", frame.assign(y1=DATA.y1)), runs)
    close(design("savgol(Z, 5, 2, 1)", {"y1": DATA.y1, "Z": frame}), runs)


def test_a_sum_too_long_to_evaluate():
    data = collinear(5, 1500)
    with pytest.raises(ValueError, match=r"np\.sum"):
        sg.sr(f"y1 ~ I({' + '.join(data.columns[1:])})", data)
