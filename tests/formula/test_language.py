"""The formula language, against patsy and scipy."""

import numpy as np
import pandas as pd
import patsy
import pytest
from scipy.signal import savgol_filter

import sigmodels as sg
from tests.support import close, collinear


def frame(n=90, seed=0):
    rng = np.random.default_rng(seed)
    data = collinear(n, 4, 2, seed=seed)
    return data.assign(
        g=rng.choice(list("cab"), n),
        h=rng.choice(list("uv"), n),
        k=rng.integers(1, 4, n),
        b=rng.random(n) < 0.5,
    )


def halve(x):
    return x / 2


@pytest.mark.parametrize(
    "right",
    [
        *("x1 + g + x2", "0 + g + x1", "g * h - 1", "x1 * g", "x1:g", "g:h", "g / x1"),
        *("x1:x2:g + x1:x2", "(x1 + x2 + g) ** 2", "x1 * x2 - x1", "C(k) + b"),
        *("C(g, Treatment('b')) + C(k, Poly)", "C(g, Sum):x1 + x1", "C(g, levels=['c', 'b', 'a'])"),
        *("I(x1 ** 2) + np.exp(x2 / 10) + halve(x3)", "I(x1 > 0) + I(x2 * power - 1e-3)"),
        *("center(x1) + standardize(x2):h", "bs(x1, df=4) + g", "x1.clip(0, 1)"),
        *("cr(x1, df=3, constraints='center')", "np.where(g == 'a', x1, 0)"),
    ],
)
def test_encodes_as_patsy_does(right):
    power = 3  # noqa: F841
    data = frame()
    expected = patsy.dmatrix(right, data)
    res = sg.sr(f"y1 ~ {right}", data)
    assert res.params.index.tolist() == expected.design_info.column_names
    close(res.model.exog, expected)
    new = data.iloc[[40, 3]]
    close(
        res.predict(new),
        patsy.build_design_matrices([expected.design_info], new)[0] @ res.params.to_numpy(),
    )


def terms(formula, data, **options):
    return sg.sr(formula, data, ncomp=0, **options).params.index.tolist()[1:]


def test_ranges():
    data = collinear(p=12).iloc[:, ::-1].assign(x5b=1.0)
    assert terms("y1 ~ x2 + ... + x11", data) == [f"x{j}" for j in range(2, 12)]
    assert terms("y1~x3+...+x1", data) == ["x3", "x2", "x1"]
    assert terms("y1 ~ x1 + x2 + ... + x5 - x3", data) == ["x1", "x2", "x4", "x5"]
    assert terms("y1 ~ . - x2 - ... - x12 - x5b", data) == ["x1"]
    named = collinear(p=5).set_axis(["y", "tin", "900 nm", "z", "Sepal.Length", "press"], axis=1)
    assert terms("y ~ `900 nm` + ... + Sepal.Length", named) == ["900 nm", "z", "Sepal.Length"]
    numbered = collinear(p=4).set_axis(["y", 904, 900, 902.5, 1000], axis=1)
    assert (
        terms("y ~ 900 + ... + 904", numbered)
        == terms("y ~ `900` + ... + `904`", numbered)
        == [900, 902.5, 904]
    )


def test_ranges_inside_other_terms():
    data = collinear(20, 600).assign(h=["u", "v"] * 10)
    assert len(terms("y1 ~ (x1 + ... + x600):h", data)) == 1200
    assert terms("y1 ~ .^2", collinear(p=2)) == ["x1", "x2", "x1:x2"]
    close(
        sg.sr("y1 ~ np.sum(x1 + ... + x4, axis=1)", data).model.exog[:, 1],
        data.loc[:, "x1":"x4"].sum(axis=1),
    )


def test_long_sums_written_out():
    data = collinear(20, 600).assign(h=["u", "v"] * 10)
    written = " + ".join(data.columns[1:-1])
    assert terms(f"y1 ~ ({written}) * h", data) == terms("y1 ~ (x1 + ... + x600) * h", data)
    with pytest.raises(ValueError, match="past the limit"):
        sg.sr("y1 ~ .^2", collinear(5, 5000))


def test_the_dot_leaves_out_responses_weights_and_folds():
    data = frame().assign(w=1.0)
    assert terms("np.exp(y1 / 9) + y2 ~ . - h - b", data, weights="w", cv="g") == [
        "x1",
        "x2",
        "x3",
        "x4",
        "k",
    ]


def test_backticks_inside_calls():
    data = collinear(p=2).set_axis(["a ~ b", "902 nm", "class"], axis=1)
    res = sg.sr("`a ~ b` ~ np.abs(`902 nm`):`class` + Q('class')", data)
    assert res.params.index.tolist() == ["Intercept", "np.abs(`902 nm`):class", "class"]


def test_matrix_terms():
    data = collinear(r=2)
    x, y = data.iloc[:, 2:].to_numpy(), data.iloc[:, :2].to_numpy()
    expected = sg.sr("y1 + y2 ~ .", data)
    res = sg.sr("Y ~ X", {"X": x, "Y": y})
    assert res.params.index[1] == "X[0]" and res.params.columns.tolist() == ["Y[0]", "Y[1]"]
    close(res.predict({"X": x}), expected.fittedvalues)
    close(sg.sr("y1 + y2 ~ x", data).params, expected.params)  # the caller's own array
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        res.predict({"X": x[:, :5]})


def test_rows_that_a_transform_loses_are_dropped_and_not_learned_from():
    data = frame().assign(x1=lambda d: d.x1 - d.x1.quantile(0.2))
    res, positive = sg.sr("y1 ~ np.log(x1) + center(x2)", data), data[data.x1 > 0]
    close(res.params, sg.sr("y1 ~ np.log(x1) + center(x2)", positive).params)
    assert res.predict(data).isna().equals(data.x1 <= 0)


def test_levels_absent_from_the_rows_used_have_no_column():
    data = frame().astype({"g": pd.CategoricalDtype(["z", "c", "b", "a"])})
    assert terms("y1 ~ g", data) == ["g[T.b]", "g[T.a]"]
    assert terms("y1 ~ g", data, subset="g != 'c'") == ["g[T.a]"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y1", "not a formula"),
        ("~ x1", "not a formula"),
        ("y1 ~ x1 +", "lacks a term"),
        ("y1 ~ (x1", "unmatched"),
        ("y1 ~ `x1", "unmatched"),
        ("y1 ~ x1 + ...", "between two column names"),
        ("y1 ~ 0", "nothing to fit"),
        ("y1 ~ y1 + x1", "both sides"),
        ("y1 ~ I(x1^2)", r"x\*\*2"),
        ("y1 ~ np.log(k - 1)", "infinite"),
        ("y1 ~ snv(x1)", "block of columns"),
        ("y1 ~ nothing(x1)", "nothing"),
        ("g + x2 ~ x1", "only response"),
        ("y1 ~ x1 + x1**2", r"I\(x1\*\*2\)"),
        ("y1 ~ x1 + x1^2", r"I\(x1\*\*2\)"),
        ("y1 ~ np.abs(x1)^2", r"I\(np.abs\(x1\)\*\*2\)"),
        ("y1 ~ x1 * x1", "with itself"),
        ("y1 ~ x1 / 2", r"I\(x1 / 2\)"),
        ("y1 ~ x1 + (1 | k)", "random effects"),
        ("y1 ~ x1 + (x2 - 1)", "read differently"),
        ("y1 ~ (0 + x1):g", "read differently"),
        ("y1 + y2 - x1 ~ x2", "one response or several"),
        ("y1:y2 ~ x1", "must list responses"),
        (". ~ x1", "must name the responses"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        sg.sr(formula, frame())


MEAT = sg.datasets.tecator()[:60]
SPECTRA = MEAT.filter(like="x").to_numpy()


def scatter_corrected(x, reference):
    fits = [np.polyfit(reference, row, 1) for row in x]
    return np.array([(row - offset) / slope for row, (slope, offset) in zip(x, fits)])


def test_spectral_transforms():
    standard = (SPECTRA - SPECTRA.mean(axis=1)[:, None]) / SPECTRA.std(axis=1, ddof=1)[:, None]
    for right, expected in {
        "snv(x001 + ... + x100)": standard,
        "snv(. - water - protein)": standard,
        "msc(x001 + ... + x100)": scatter_corrected(SPECTRA, SPECTRA.mean(axis=0)),
        "savgol(snv(x001 + ... + x100), 9, 3, deriv=2)": savgol_filter(standard, 9, 3, 2),
    }.items():
        close(sg.sr(f"fat ~ {right}", MEAT).model.exog[:, 1:], expected)
    assert terms("fat ~ snv(x001 + x002 + x003)", MEAT) == ["snv(x001)", "snv(x002)", "snv(x003)"]


def test_msc_learns_from_training_rows_only_in_each_fold_too():
    formula = "fat ~ msc(x001 + ... + x100)"
    res = sg.sr(formula, MEAT, subset=range(40), ncomp=4, cv=2)
    corrected = scatter_corrected(SPECTRA[40:], SPECTRA[:40].mean(axis=0))
    close(res.predict(MEAT[40:]), res.params.iloc[0] + corrected @ res.params[1:])
    halves = MEAT[:20], MEAT[20:40]
    close(
        res.cv.predictions,
        pd.concat([sg.sr(formula, a, ncomp=4).predict(b) for a, b in (halves[::-1], halves)]),
    )
