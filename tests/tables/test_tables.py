"""Frames of other libraries, mappings, levels, and gaps that would cost most of the rows."""

import time
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sigmodels as sg
from tests.support import close, collinear, every_method

DATA = collinear(140, 4, 2)
X = DATA.filter(like="x")


@every_method
def test_a_frame_in_a_mapping_is_matched_by_label(fit, tmp_path):
    shuffled = X.sample(frac=1, random_state=0)
    res = fit("y ~ X", {"y": DATA.y1, "X": shuffled}, ncomp=2)
    close(res.params, fit("y1 ~ x1 + ... + x4", DATA, ncomp=2).params)
    res.save(tmp_path / "model.json")
    for each in (res, sg.load(tmp_path / "model.json")):
        found = each.predict({"X": shuffled.iloc[:, ::-1].assign(extra=1.0)})
        close(found, res.fittedvalues[shuffled.index])
        assert found.index.equals(shuffled.index)
    close(res.predict({"X": X.to_numpy()}), res.fittedvalues)
    with pytest.raises(ValueError, match="no column 'x2'"):
        res.predict({"X": X.drop(columns="x2")})


def test_the_callers_own_frame_is_matched_too_and_doubt_is_refused():
    own = X[::-1]
    close(sg.sr("y1 ~ own", DATA).params, sg.sr("y1 ~ x1 + ... + x4", DATA).params)
    with pytest.raises(ValueError, match="rows of 'z'"):
        sg.sr("y ~ X + z", {"y": DATA.y1, "X": own, "z": np.ones(140)})
    with pytest.raises(ValueError, match="lacks row 0"):
        sg.sr("y ~ X", {"y": DATA.y1, "X": X.set_axis(range(1, 141))})


@pytest.mark.parametrize("readings", [3, 28, 69])
@pytest.mark.parametrize("digits", [0, 2])
def test_a_sensor_that_mostly_reads_bad(readings, digits):
    cells = [f"{100 * v:.{digits}f}" if i < readings else "Bad" for i, v in enumerate(DATA.x1)]
    with pytest.raises(ValueError, match="'Bad'"):
        sg.sr("y1 ~ x1 + x2", DATA.assign(x1=cells))


def test_a_sensor_that_reads_bad_throughout_the_first_chunk():
    parts = [DATA.assign(x1="Bad"), DATA.assign(x1=DATA.x1.map(str))]
    with pytest.raises(ValueError, match="'Bad'"):
        sg.sr("y1 ~ x1 + x2", parts)


def test_a_factor_may_have_a_level_that_is_a_number():
    assert len(sg.sr("y1 ~ g", DATA.assign(g=["a", "b", "c", "7"] * 35)).params) == 4
    assert len(sg.sr("y1 ~ g", DATA.assign(g=["1", "2"] + ["a", "b"] * 69)).params) == 4
    with pytest.raises(ValueError, match="'Bad'"):
        sg.sr("y1 ~ g", DATA.assign(g=["20.5", "21.5", "Bad", "Bad", "Bad"] * 28))


@every_method
def test_gaps_that_would_cost_most_rows(fit):
    gappy = DATA.assign(x2=DATA.x2[:60], x3=DATA.x3[54:], y2=DATA.y2[:50])
    for data in (gappy, [gappy] * 30):
        for right in ("x1 + ... + x4", "np.abs(x1 + ... + x4)"):
            with pytest.raises(ValueError, match=r"only \d+ of \d+ rows.*(x2|x1 \+).*dropna"):
                fit(f"y1 ~ {right}", data)
    with pytest.raises(ValueError, match=r"only 50 of 140.*'y2' in 90"):
        fit("y1 + y2 ~ x1 + x4", gappy)
    assert fit("y2 ~ x1 + x2", gappy).nobs == 50  # rows with no response are no loss
    assert fit("y1 ~ x1 + x2", gappy, subset=range(70)).nobs == 60


def test_levels_that_look_alike():
    composed, apart = (unicodedata.normalize(form, "été") for form in ("NFC", "NFD"))
    clean = DATA.assign(g=[composed, "b", composed, "b"] * 35)
    mixed = clean.assign(g=[composed, "b", apart, "b"] * 35)
    res = sg.sr("y1 ~ g + x1", clean)
    for data in (mixed, mixed.astype({"g": "category"})):
        close(sg.sr("y1 ~ g + x1", data).fittedvalues, res.fittedvalues)
        close(res.predict(data), res.fittedvalues)
        for level in (composed, apart):
            assert sg.sr("y1 ~ x1", data, subset=f"g == '{level}'").nobs == 70
            close(sg.sr(f"y1 ~ I(g == '{level}') + x1", data).params, res.params)
            close(res.t_test(f"g[T.{level}]").pvalue, res.pvalues.iloc[1])
    cased = DATA.assign(g=["Aa", "b", "aa", "b"] * 35)
    for data in (cased, [cased.assign(g=["Aa", "b"] * 70), cased.assign(g="aa")]):
        with pytest.raises(ValueError, match="'Aa' and 'aa'"):
            sg.sr("y1 ~ g + x1", data)
    assert len(sg.sr("y1 ~ C(g)", cased).params) == 3
    assert len(sg.sr("y1 ~ g", cased.astype({"g": "category"})).params) == 3


@every_method
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_polars_and_arrow(fit, convert):
    data = DATA.assign(g=list("cabc") * 35, keep=DATA.x1 > -1, x2=DATA.x2[1:])
    other = convert(data := data.astype({"keep": "boolean"}).assign(keep=lambda d: d.keep[1:]))
    expected = fit("y1 ~ . - keep", data, subset=data.keep, ncomp=2)
    for given in (other, data.set_axis(range(140, 0, -1)), {c: other[c] for c in data}):
        res = fit("y1 ~ . - keep", given, subset=other["keep"], ncomp=2)
        pd.testing.assert_series_equal(res.params, expected.params)
    pd.testing.assert_series_equal(res.augment(other)["mean"], expected.augment(data)["mean"])


def test_polars_levels_keep_their_order_and_chunks_may_be_polars():
    data = DATA.assign(g=list("cabc") * 35)
    for kind, terms in [(pl.Categorical, "bc"), (pl.Enum(["b", "c", "a"]), "ca")]:
        res = sg.sr("y1 ~ g", pl.from_pandas(data).cast({"g": kind}))
        assert res.params.index[1:].tolist() == [f"g[T.{level}]" for level in terms]
    close(sg.sr("y1 ~ .", [pl.from_pandas(data)] * 3).params, sg.sr("y1 ~ .", [data] * 3).params)


@pytest.mark.parametrize(
    ("right", "levels"), [("C(g)", 30_000), ("C(g):C(h)", 5000), ("C(g) * C(h)", 5000)]
)
def test_too_many_levels_are_refused_before_anything_is_built(right, levels):
    g = np.arange(60_000) % levels
    data = pd.DataFrame({"y": np.sin(np.arange(60_000)), "g": g, "h": g[::-1]})
    for given in (data, data.astype({"g": "category"}), [data, data]):
        start = time.process_time()
        with pytest.raises(ValueError, match=r"GB, past the limit"):
            sg.sr(f"y ~ {right}", given)
        assert time.process_time() - start < 5  # building it would take minutes


@pytest.mark.parametrize(("n", "p"), [(60, 6), (40, 3000), (30_000, 40)])
@pytest.mark.parametrize("column", ["x1", "y1"])
@pytest.mark.parametrize("options", [{}, {"scale": True, "sigma": "ar1"}])
def test_writing_behind_pandas_back_never_changes_a_result(n, p, column, options):
    data = collinear(n, p)
    expected, res = (
        sg.sr("y1 ~ .", data.copy(), ncomp=2, **options),
        sg.sr("y1 ~ .", data, ncomp=2, **options),
    )
    data[column].array[:2] = 9
    for read in (
        lambda each: each.resid,
        lambda each: each.cv.rmsep,
        lambda each: each.scores,
        lambda each: each.update(select="cv").params,
        lambda each: each.update(scale=not options).params,
    ):
        try:
            close(read(res), read(expected), 1e-6)  # rho is found to about 1e-8
        except ValueError as error:
            assert "has changed" in str(error)


@pytest.mark.parametrize("right", [".", "0 + ."])
def test_data_that_has_not_changed_is_not_said_to_have(right):
    data = (collinear(3000, 30, 2) + 1e9).assign(c=0.1, y2=7.0)
    res = sg.sr(f"y1 + y2 ~ {right}", data, weights=np.geomspace(1e-4, 1e4, 3000), ncomp=1)
    close(res.fittedvalues, res.predict(data))
