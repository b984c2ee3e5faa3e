"""Gaps, integers, and terms that look at other rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats  # noqa: F401 (formulas use it)

import sigmodels as sg
from tests.support import close, collinear

NAN = np.nan
SHORT = collinear(12, 1).assign(x=[1, 2, NAN, 4, 7, 3, 9, 5, 8, 6, 2, 5], g=list("ab") * 6)
LONG = collinear(400, 3).assign(g=list("abcd") * 100, i=np.arange(400) % 7)


def lag(x):
    return x.shift(1)


def filled(x):
    return x.fillna(0)


def step(x):
    return 1.0 * (x > 1)


def above(x):
    return x > np.median(x)


def capped(x):
    return x.clip(upper=x.quantile(0.99))


def imputed(x):
    return x.fillna(x.mean())


def cube(x):
    return x**3


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("x.diff()", [NAN, 1, NAN, NAN, 3]),
        ("x.shift(1)", [NAN, 1, 2, NAN, 4]),
        ("lag(x)", [NAN, 1, 2, NAN, 4]),
        ("np.log2(x).shift(1)", [NAN, 0, 1, NAN, 2]),
        ("I(x.shift(1) > 1)", [NAN, 0, 1, NAN, 1]),
        ("step(x.shift(1))", [NAN, 0, 1, NAN, 1]),
        ("x.groupby(g).shift(1)", [NAN, NAN, 1, 2, NAN]),
        ("x.groupby(g).rolling(2).sum()", [NAN, NAN, NAN, 6, NAN]),
        ("x.ffill()", [1, 2, 2, 4, 7]),
        ("x.interpolate()", [1, 2, 3, 4, 7]),
        ("x.fillna(0)", [1, 2, 0, 4, 7]),
        ("filled(x)", [1, 2, 0, 4, 7]),
        ("x.replace(np.nan, 0)", [1, 2, 0, 4, 7]),
        ("x.add(0 * x1, fill_value=0)", [1, 2, 0, 4, 7]),
        ("x.map(lambda v: 0 if pd.isna(v) else v)", [1, 2, 0, 4, 7]),
        ("x.isna()", [0, 0, 1, 0, 0]),
        ("np.where(x.isna(), 9, x > 1)", [0, 1, 9, 1, 1]),
        ("np.where(g == 'b', x, 0)", [0, 2, 0, 4, 0]),
        # As in R, a comparison with a gap is a gap.
        ("I(x > 1)", [0, 1, NAN, 1, 1]),
        ("step(x)", [0, 1, NAN, 1, 1]),
        ("np.where(x > 1, 5, 0)", [0, 5, NAN, 5, 5]),
        ("I(x1.fillna(0) * 0 < x - 1)", [0, 1, NAN, 1, 1]),
    ],
)
def test_an_expression_sees_the_whole_column(term, expected):
    res = sg.sr(f"y1 ~ {term}", SHORT)
    found = pd.Series(res.model.exog[:, 1], res.resid.index).reindex(range(5))
    np.testing.assert_array_equal(found, expected)


def test_a_subset_is_taken_after_a_lag_and_folds_keep_it():
    data = LONG.assign(lagged=LONG.x1.shift(1))
    options = {"subset": "g != 'b'", "ncomp": 1, "cv": 3}
    res = sg.sr("y1 ~ standardize(x1.shift(1)) + x2.diff()", data, **options)
    expected = sg.sr("y1 ~ standardize(lagged) + d", data.assign(d=data.x2.diff()), **options)
    close(res.params, expected.params)
    close(res.cv.rmsep, expected.cv.rmsep)


ACROSS = [
    *("I(x1 > x1.mean())", "I(x1 > x1.median())", "I(x1 > np.percentile(x1, 50))", "x1.rank()"),
    *("I(x1 / max(x1))", "I(x1 - x1[0])", "x1.cumsum()", "x1.ewm(span=3).mean()", "pd.cut(x1, 2)"),
    *(
        "pd.qcut(x1, 2)",
        "scipy.stats.zscore(x1)",
        "x1.diff().fillna(0)",
        "x1.shift(1, fill_value=0)",
    ),
    *(
        "x1.groupby(g).transform('mean')",
        "np.gradient(x1)",
        "I(x1 + np.arange(400))",
        "np.sort(x1)",
    ),
    *(
        "x1.fillna(x1.mean())",
        "x1.rolling(3, min_periods=1).mean()",
        "g.astype('category').cat.codes",
    ),
    *("I((x1 + ... + x3) - np.mean(x1 + ... + x3, axis=0))", "I(x1 > np.mean(x1.values, -1))"),
    *(
        "above(x1)",
        "capped(x1)",
        "capped(i)",
        "imputed(x1)",
        "lag(x1)",
        "(lambda v: v > v.mean())(x1)",
        "above(x1).shift(1)",
    ),
]


@pytest.mark.parametrize("term", ACROSS)
def test_what_depends_on_the_rows_given_is_refused_for_other_rows(term):
    for seed in range(4):
        data = LONG.sample(frac=1, random_state=seed)
        with pytest.raises(ValueError, match="across rows"):
            sg.sr(f"y1 ~ I(x2 + 0) + np.asarray({term})", data, ncomp=0).predict(data[:5])
    with pytest.raises(ValueError, match="across rows"):
        sg.sr(f"y1 ~ np.asarray({term})", [LONG, LONG])


@pytest.mark.parametrize(
    "term",
    [
        *("cube(x1)", "pd.cut(x1, [-99, 0, 99])", "scipy.stats.norm.cdf(x1)", "g.str.upper()"),
        *("np.max([x1, x2], axis=0)", "np.mean(x1 + ... + x3, 1)", "np.diff(x1 + ... + x3)"),
        *("scipy.signal.detrend(x1 + ... + x3)", "I((x1 + ... + x3) * [1, 2, 3])", "x1.map(cube)"),
        *(
            "bs(x1, knots=[x1.median()])",
            "center(cube(x1))",
            "g.isin(['a'])",
            "np.polyval([1, 2], x1)",
        ),
    ],
)
def test_what_works_row_by_row_predicts_any_rows(term):
    data = LONG.assign(x1=LONG.x1.mask(LONG.index == 5))
    res = sg.sr(f"y1 ~ {term}", data)
    assert res.nobs == 399 + term.startswith("g.")
    for rows in ([7], [9, 5, 3]):
        np.testing.assert_allclose(res.predict(data.loc[rows]), res.fittedvalues.reindex(rows))


@pytest.mark.parametrize("term", ["x1.shift(2)", "cube(x1.diff(2))", "x1.rolling(3).mean()"])
def test_a_lag_predicts_rows_that_bring_their_past(term):
    res = sg.sr(f"y1 ~ {term} + x2", LONG)
    found = res.predict(LONG[50:59])
    assert found[:2].isna().all()
    close(found[2:], res.fittedvalues.loc[52:58])
    with pytest.raises(ValueError, match="across rows"):
        res.predict(dd.from_pandas(LONG, 2))


@pytest.mark.parametrize(
    "subset", ["x2 > x2.median()", "x2 > x2.shift(1)", "x1 < x1.max()", "i in i"]
)
def test_a_subset_across_rows_is_refused_for_chunks(subset):
    with pytest.raises(ValueError, match="across rows"):
        sg.sr("y1 ~ x1", [LONG, LONG], subset=subset)


def test_a_subset_by_row_is_not():
    least, wanted = -1, ["a", "b"]  # noqa: F841
    subset = "abs(`x2`) > @least and g in @wanted and g.str.len() == 1"
    assert sg.sr("y1 ~ x1", [LONG, LONG], subset=subset).nobs == 400


@pytest.mark.parametrize("dtype", ["int64", "int8", "Int64", "object"])
def test_integers_stay_integers_and_do_not_overflow(dtype):
    data = LONG.astype({"i": dtype})
    res = sg.pls("y1 ~ C(i % 2) + i.astype(str) + I(i & 2)", data)
    assert {"C(i % 2)[T.1]", "i.astype(str)[T.6]", "I(i & 2)"} <= set(res.params.index)
    gappy = LONG[:3].assign(i=[0, NAN, 2])
    np.testing.assert_allclose(res.predict(gappy), res.fittedvalues[:3] * [1, NAN, 1])
    close(sg.sr("y1 ~ I(i ** 30)", data).model.exog[:, 1], (1.0 * LONG.i) ** 30)
    close(sg.sr("y1 ~ cube(i * 10 ** 7)", data).model.exog[:, 1], (1e7 * LONG.i) ** 3)


def test_a_statistic_that_a_gap_spoils_says_so():
    with pytest.raises(ValueError, match="skip those"):
        sg.sr("y1 ~ I(x - np.median(x))", SHORT)


def test_numbers_made_text_are_a_factor_even_with_a_gap():
    assert len(sg.sr("y1 ~ i.astype(str)", LONG.assign(i=LONG.i[1:] / 2)).params) == 7
