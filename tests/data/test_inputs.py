"""Data as users have it gives the clean answer, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import sigmodels as sg
from tests.support import (
    METHODS,
    ar1_matrix,
    arrays,
    close,
    collinear,
    every_method,
    with_intervals,
)

data_driven = pytest.mark.parametrize(
    "fit",
    [f for name, f in METHODS.items() if name != "restricted"],
    ids=[n for n in METHODS if n != "restricted"],
)


def finite_throughout(res, data):
    assert res.directions.pvalue.notna().all()
    assert with_intervals(res).pvalues.notna().all(axis=None)
    assert np.isfinite(res.get_prediction(data).summary_frame()).all(axis=None)
    assert np.isfinite(res.diagnostics()).all(axis=None) and np.isfinite(res.cv.rmsep).all(
        axis=None
    )
    assert "nan" not in str(res.summary()).replace("significan", "")


@data_driven
def test_mixed_units_and_large_means(fit):
    data = collinear(p=3) * [1, 1, 10, 1000] + [0, 1e4, -1e5, 1e6]
    x, y = arrays(data)
    res = fit("y1 ~ .", data, scale=True, ncomp=2)
    close(res.predict(data), res.params.iloc[0] + x @ res.params[1:])
    close(res.update(ncomp=3).params, sm.OLS(y, sm.add_constant(x)).fit(method="qr").params, 1e-7)


@every_method
@pytest.mark.parametrize("p", [5, 50])
def test_a_huge_mean_and_a_tiny_response(fit, p):
    data = (collinear(40, p) * 2**16).round() / 2**16  # so that adding 1e9 rounds nothing
    clean, res = fit("y1 ~ .", data), fit("y1 ~ .", (data + 1e9).assign(y1=data.y1 * 1e-18))
    assert res.ncomp == clean.ncomp
    close(res.params[1:] * 1e18, clean.params[1:], 1e-6)
    close(with_intervals(res).bse[1:] * 1e18, with_intervals(clean).bse[1:], 1e-6)


@data_driven
@pytest.mark.parametrize("value", [7, 0.1])
@pytest.mark.parametrize(("scale", "p"), [(False, 5), (True, 5), (True, 50)])
def test_a_constant_column(fit, value, scale, p):
    data = collinear(40, p)
    clean, res = (fit("y1 ~ .", each, scale=scale) for each in (data, data.assign(c=value)))
    assert res.params["c"] == 0
    close(res.params.drop("c"), clean.params, 1e-6)
    close(res.directions.pvalue + 1, clean.directions.pvalue + 1, 1e-6)


@data_driven
@pytest.mark.parametrize("mean", [0, 1e9])
def test_dependent_columns_stop_at_the_rank(fit, mean):
    data = (collinear(p=2) + mean).assign(x3=lambda d: d.x1 + d.x2)
    with pytest.warns(UserWarning, match="stopped at 2, the rank") as caught:
        res = fit("y1 ~ .", data, ncomp=3)
    assert caught[0].filename == __file__
    assert (res.ncomp, res.df_model, res.df_resid) == (2, 2, 57) and res.params[1:].abs().max() < 10
    close(res.resid, sg.sr("y1 ~ x1 + x2", data, ncomp=2).resid, 1e-5)
    assert "has no test where" in " ".join(str(res.summary()).split())
    assert res.pvalues[1:].isna().all() and np.isnan(res.t_test("x1 + x2").pvalue)
    if not mean:
        close(res.t_test("x1 + x3").pvalue, sg.sr("y1 ~ x1 + x2", data).pvalues["x1"], 1e-6)


@every_method
def test_a_response_without_noise(fit):
    signs = np.array([[(i >> j & 1) * 2.0 - 1 for j in range(4)] for i in range(32)])
    orthogonal = pd.DataFrame(signs, columns=["x1", "x2", "x3", "x4"]).assign(y1=lambda d: d.x2)
    exact = collinear(noise=0)
    for data in (orthogonal, exact):
        finite_throughout(fit("y1 ~ .", data), data)
    assert sg.sr("y1 ~ .", orthogonal).ncomp == 1
    close(sg.sr("y1 ~ .", exact).fittedvalues, exact.y1)


@every_method
@pytest.mark.parametrize("p", [5, 50])
def test_a_constant_response_and_responses_that_sum_to_100(fit, p):
    data = collinear(40, p, 2).assign(y0=3.3, y3=lambda d: 100 - d.y1 - d.y2)
    right = f"x1 + ... + x{p}"
    res, alone = fit(f"y0 + y1 ~ {right}", data), fit(f"y1 ~ {right}", data)
    close(res.predict(data).y0, data.y0)
    close(res.params.y1, alone.params, 1e-6)
    close(res.directions.pvalue + 1, alone.directions.pvalue + 1, 1e-6)
    finite_throughout(res, data)
    finite_throughout(fit(f"y0 ~ {right}", data), data)
    parts = fit(f"y1 + y2 + y3 ~ {right}", data)
    finite_throughout(parts, data)
    if fit is not METHODS["oat"]:
        close(parts.fittedvalues.sum(axis=1), np.full(40, 100))


@data_driven
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("n", [8, 30])
def test_a_fold_of_lower_rank(fit, scale, n):
    data = collinear(n, 2).assign(x3=np.eye(n)[4])
    res = fit("y1 ~ .", data, ncomp=3, cv="loo", scale=scale)
    without = sg.sr("y1 ~ x1 + x2", data.drop(index=4), ncomp=2)
    close(res.cv.predictions[4], without.predict(data)[4], 1e-6)


@every_method
def test_few_rows(fit):
    data = collinear(8, 20)
    assert fit("y1 ~ .", data).cv.folds == "leave-one-out"
    finite_throughout(fit("y1 ~ .", data), data)
    with pytest.raises(ValueError, match=r"cv=10 .* 8 rows"):
        fit("y1 ~ .", data, cv=10)


@pytest.mark.parametrize("p", [5, 100])
def test_pure_noise(p):
    data = collinear(50, p).assign(y1=np.random.default_rng(3).normal(size=50))
    res = sg.sr("y1 ~ .", data)
    assert res.ncomp == 0
    finite_throughout(res, data)


def test_repeated_rows_are_not_taken_for_residual_degrees_of_freedom():
    data = collinear(30, 50)
    res = sg.sr("y1 ~ .", pd.concat([data, data[:8]]))
    assert res.cov_type == "mixed" and res.settings["groups"]["count"] == 30


@every_method
def test_weights_of_0_1_and_2(fit):
    data, w = collinear(), np.tile([0, 1, 2], 20)
    res = fit("y1 ~ .", data, weights=w, ncomp=2, scale=True)
    if fit is not sg.envelope:
        close(res.params, fit("y1 ~ .", data.loc[data.index.repeat(w)], ncomp=2, scale=True).params)
    assert res.nobs == 40 and "20 dropped for zero weight" in str(res.summary())
    for bad in (-1, np.inf):
        with pytest.raises(ValueError, match=r"weights .* row 3"):
            fit("y1 ~ .", data, weights=np.where(np.arange(60) == 3, bad, w))


@every_method
def test_weights_and_sigma_are_cut_with_the_rows(fit):
    data, w, p = collinear(), np.linspace(1, 4, 60), ar1_matrix(60, 0.5)
    gappy, keep = data.copy(), np.setdiff1d(np.arange(5, 60), [9, 30])
    gappy.loc[9, "x2"] = gappy.loc[30, "y1"] = np.nan
    for whole, cut in [
        ({"weights": w}, {"weights": w[keep]}),
        ({"weights": pd.Series(w).iloc[::-1]}, {"weights": w[keep]}),
        ({"sigma": 1 / w}, {"weights": w[keep]}),
        ({"sigma": p}, {"sigma": p[np.ix_(keep, keep)]}),
    ]:
        close(
            fit("y1 ~ .", gappy, subset=data.index >= 5, ncomp=2, **whole).params,
            fit("y1 ~ .", data.iloc[keep], ncomp=2, **cut).params,
        )


def test_subset_in_each_form():
    data = collinear().assign(g=np.tile(["a", "b"], 30)).set_axis(range(100, 160))
    expected = sg.sr("y1 ~ . - g", data[data.g == "a"])
    for subset in (
        "g == 'a'",
        data.g == "a",
        (data.g == "a").iloc[::-1],
        data.index[::2],
        list(data.g == "a"),
    ):
        close(sg.sr("y1 ~ . - g", data, subset=subset).resid, expected.resid)


@every_method
def test_new_data(fit):
    data = collinear().assign(g=np.tile(["a", "b", "c"], 20))
    res = fit("y1 ~ .", data)
    if res.settings["sparse"]:  # which would not read the columns that it leaves out
        res = res.update(ncomp=len(res.vip))
    batch = res.get_prediction(data).summary_frame()
    close(res.get_prediction(data.iloc[[7], ::-1].assign(extra="x")).summary_frame(), batch.iloc[7])
    close(res.predict(data.iloc[7]), batch["mean"][7])
    close(res.predict(data.iloc[7].to_dict()), batch["mean"][7])
    assert res.get_prediction(data[:0]).summary_frame().shape == (0, 6)
    with pytest.raises(ValueError, match="no column 'x3'"):
        res.predict(data.drop(columns="x3"))
    with pytest.raises(ValueError, match="g has the level 'z'"):
        res.predict(data.assign(g="z"))
    with pytest.raises(ValueError, match="'x1' is infinite"):
        res.predict(data.assign(x1=np.inf))
    for column in ("x1", "g"):
        gappy = data[:3].set_axis([0, 0, 1])
        gappy.iloc[1, gappy.columns.get_loc(column)] = None
        for found in (
            res.predict(gappy).to_frame(),
            res.get_prediction(gappy).summary_frame(),
            res.diagnostics(gappy)[["t2", "q"]],
        ):
            assert found.index.tolist() == [0, 0, 1]
            assert found.isna().mean(axis=1).tolist() == [0, 1, 0]


def test_five_thousand_named_terms():
    data = collinear(20, 5000)
    res = sg.sr("y1 ~ " + " + ".join(data.columns[1:]), data, ncomp=2)
    close(res.params, sg.sr("y1 ~ .", data, ncomp=2).params)


@every_method
def test_labels_are_kept_and_never_run(fit, tmp_path):
    labels = [900, 902.5, "902 nm", "température", "class", "a-b", "1/0", "C", "x`y"]
    data = collinear(p=9)
    odd = data.set_axis(["y", *labels], axis=1)
    res = fit("y ~ .", odd)
    res.save(tmp_path / "m.json")
    assert sg.load(tmp_path / "m.json").params.index.tolist() == ["Intercept", *labels]
    close(res.predict(odd), fit("y1 ~ .", data).fittedvalues)


@pytest.mark.parametrize(
    "formula",
    ["y1 ~ x1 + X2", "y1 ~ np.log(X2)", "y1 ~ `x2 `", "y1 ~ x1:xx2", "y1 ~ x1 + ... + X2"],
)
def test_a_misspelt_name_gets_the_closest(formula):
    with pytest.raises(ValueError, match="the closest is 'x2'"):
        sg.sr(formula, collinear())


def test_stray_spaces_and_repeated_names():
    with pytest.raises(ValueError, match="the closest is ' x2'"):
        sg.sr("y1 ~ x2", collinear().rename(columns={"x2": " x2"}))
    with pytest.raises(ValueError, match="2 columns are named 'x1'"):
        sg.sr("y1 ~ .", collinear().rename(columns={"x2": "x1"}))


@pytest.mark.parametrize(
    ("column", "dtype"),
    [("g", t) for t in ("object", "string", "category", "string[pyarrow]")]
    + [
        ("k", t)
        for t in ("Int64", "Float64", "float32", "int64[pyarrow]", "double[pyarrow]", "object")
    ]
    + [("b", t) for t in ("boolean", "bool[pyarrow]")],
)
@pytest.mark.parametrize(
    "formula", ["y1 ~ .", "y1 ~ x1 * C(g) + np.sqrt(k) + b:x2", "k ~ x1 + g + b"]
)
def test_dtypes_with_gaps(column, dtype, formula):
    plain = collinear().assign(
        g=np.tile(["a", "b", "c"], 20), k=np.arange(60) % 7, b=np.arange(60) % 4 == 0
    )
    gappy = plain.assign(
        **{column: plain[column].astype(object).mask(plain.index == 5).astype(dtype)}
    )
    res, clean = sg.sr(formula, gappy), sg.sr(formula, plain.drop(index=5))
    pd.testing.assert_series_equal(res.params, clean.params)
    close(res.predict(gappy).drop(index=5), clean.fittedvalues)
    assert np.isnan(res.predict(gappy)[5]) != formula.startswith(column)


@every_method
def test_numbers_read_as_text(fit):
    data = collinear()
    text = data.x2.map(repr)
    close(fit("y1 ~ .", data.assign(x2=text)).params, fit("y1 ~ .", data).params)
    for formula in ("y1 ~ .", "y1 ~ np.abs(x2)", "x2 ~ x1"):
        with pytest.raises(ValueError, match=r"'x2'.* row 4 holds 'n\.d\.'"):
            fit(formula, data.assign(x2=text.mask(data.index == 4, "n.d.")))
        with pytest.raises(ValueError, match=r"'x2'.* row 0 holds '-?\d,\d+'.*decimal="):
            fit(formula, data.assign(x2=text.str.replace(".", ",")))


@pytest.mark.parametrize(
    "values",
    [
        [f"S{i}" for i in range(60)],
        [f"S{i // 2}" for i in range(60)],
        [str(1000 + i) for i in range(60)],
        pd.date_range("2020", periods=60),
        ["2020-01-01", "2020-01-02"] * 30,
    ],
)
def test_an_identifier_under_the_dot(values):
    data = collinear().assign(id=values)
    with pytest.raises(ValueError, match="- id"):
        sg.sr("y1 ~ .", data)
    assert len(sg.sr("y1 ~ . - id", data).params) == 7


@every_method
def test_empty_rows_an_empty_column_and_infinity(fit):
    data = collinear()
    res = fit("y1 ~ .", data.reindex(range(-2, 61)))
    close(res.params, fit("y1 ~ .", data).params)
    assert "60 rows (3 dropped for missing values)" in str(res.summary())
    for empty in (np.nan, None):
        with pytest.raises(ValueError, match="'note' is empty"):
            fit("y1 ~ .", data.assign(note=empty))
    for column in ("x3", "y1"):
        with pytest.raises(ValueError, match=f"'{column}' is infinite in row 7"):
            fit("y1 ~ .", data.assign(**{column: data[column].mask(data.index == 7, -np.inf)}))


@pytest.mark.parametrize(("n", "p"), [(60, 6), (20, 40), (40_000, 30)])
@pytest.mark.parametrize("form", ["frame", "by column", "arrays"])
def test_later_edits_do_not_reach_the_result(n, p, form):
    frame, w = collinear(n, p), np.linspace(1, 2, n)
    data = {
        "frame": frame.copy(),
        "by column": pd.concat([frame[c].copy() for c in frame], axis=1),
        "arrays": {"y1": frame.y1.to_numpy().copy(), "x": frame.iloc[:, 1:].to_numpy().copy()},
    }[form]
    expected, res = sg.sr("y1 ~ .", frame, weights=w.copy()), sg.sr("y1 ~ .", data, weights=w)
    w[:] = 1
    if form == "arrays":
        data["x"][:] = data["y1"][:] = 0
    else:
        data.iloc[:, :] = 0.0
    close(res.wresid, expected.wresid)
    close(res.cv.rmsep, expected.cv.rmsep)
    params = res.params
    params.iloc[0] = 0
    close(res.params, expected.params)


def test_a_request_too_large_for_memory_is_refused():
    res = sg.sr(
        "y ~ x",
        {"y": np.arange(6.0), "x": np.random.default_rng(0).normal(size=(6, 100_000))},
        ncomp=1,
        cov_type="posterior",
    )
    for request in (res.cov_params, res.conf_region):
        with pytest.raises(ValueError, match=r"80\.0 GB"):
            request()
    assert np.isfinite(res.bse).all() and res.conf_region(terms=["x[0]", "x[1]"]).axes.shape == (
        2,
        2,
    )
    close(res.t_test("x[1]").pvalue, res.pvalues["x[1]"])


SAMPLE = collinear(30, 3).round(4).assign(qualité=np.tile(["été", "hiver"], 15))
CSV = SAMPLE.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (SAMPLE.to_csv(index=False, sep=";", decimal=","), {"sep": ";", "decimal": ","}),
        (SAMPLE.to_csv(index=False, sep="\t"), {"sep": "\t"}),
        ("\ufeff" + CSV.replace("\n", "\r\n"), {}),
        (CSV + ",,,,\n,,,,\n", {}),
        ("Assay report\n\n" + CSV, {"skiprows": 2}),
        (CSV.replace("été\n", " été \n", 3), {}),
        (CSV, {"dtype": str}),
    ],
)
def test_files_as_people_save_them(text, options):
    res = sg.sr("y1 ~ .", pd.read_csv(io.BytesIO(text.encode()), **options))
    pd.testing.assert_series_equal(res.params, sg.sr("y1 ~ .", SAMPLE).params)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SAMPLE.to_csv(index=False, sep=";"), {}, "no column 'y1'.*sep="),
        (SAMPLE.to_csv(index=False, sep=";", decimal=","), {"sep": ";"}, "decimal="),
        ("Assay report,,,,\n" + CSV, {}, "no column 'y1'.*skiprows="),
        (CSV.replace("\n", ",\n"), {}, "'Unnamed: 5' is empty"),
        (SAMPLE.to_csv(), {}, "'Unnamed: 0'.*index_col="),
        (CSV + CSV, {}, "row 30 holds 'x1'"),
        (CSV.replace("\n", "\n%,mg,mg,mg,\n", 1), {}, "row 0 holds 'mg'"),
    ],
)
def test_files_that_pandas_misreads(text, options, message):
    with pytest.raises(ValueError, match=message):
        sg.sr("y1 ~ .", pd.read_csv(io.StringIO(text), **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": np.eye(59)}, "wrong size"),
        ({"sigma": np.triu(np.ones((60, 60)))}, "not symmetric"),
        ({"sigma": np.ones((60, 60))}, "not positive definite"),
        ({"sigma": np.zeros(60)}, "positive"),
        ({"sigma": "ar2"}, "no column 'ar2'"),
        ({"sigma": "~ 1"}, "must vary"),
        ({"sigma": np.ones(60), "weights": np.ones(60)}, "only one"),
        ({"weights": np.ones(5)}, "60 rows"),
        ({"weights": pd.Series(np.ones(60), range(1, 61))}, "lacks row 0"),
        ({"ncomp": -1}, "ncomp"),
        ({"ncomp": 2.5}, "ncomp"),
        ({"ncomp": 3, "max_ncomp": 2}, "max_ncomp"),
        ({"select": "best"}, "select must be one of"),
        ({"select": "lrt"}, "envelope"),
        ({"alpha": 95}, "alpha"),
        ({"cov_type": "HC4"}, "cov_type"),
        ({"cov_type": "cluster"}, "groups="),
        ({"cov_type": "HC3", "cov_kwds": {"maxlags": 2}}, "no keyword 'maxlags'"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": -1}}, "maxlags"),
        ({"cov_type": "HAC", "cov_kwds": {"kernel": "uniform"}}, "kernel"),
        ({"cv": 1}, "cv=1"),
        ({"cv": [list(range(30)), list(range(30, 60))]}, "pairs"),
        ({"cv": [(np.arange(99), np.arange(5))]}, "below 60"),
        ({"cv": [(np.arange(5, 60), np.arange(5))], "cov_type": "jackknife"}, "exactly once"),
        ({"cv": 0.2}, "cv must be"),
        ({"cv": np.ones(60)}, "two folds"),
        ({"scale": "yes"}, "scale"),
        ({"noise_variance": 0}, "noise_variance"),
        ({"response_cov": np.eye(2)}, "1 responses"),
        ({"missing": "keep"}, "missing"),
        ({"subset": np.arange(60) % 2}, "only 0 and 1"),
        ({"subset": "x1 > 1e9"}, "0 of 0"),
        ({"n_components": 2}, "n_components"),
    ],
)
def test_bad_arguments(options, message):
    for fit in (sg.sr, sg.pcr):
        with pytest.raises((ValueError, TypeError), match=message):
            fit("y1 ~ .", collinear(), **options)


def test_bad_data():
    with pytest.raises(TypeError, match="ndarray"):
        sg.sr("y ~ .", np.ones((5, 3)))
    with pytest.raises(ValueError, match="differ in length"):
        sg.sr("y ~ x", {"y": np.ones(5), "x": np.ones((4, 2))})
    with pytest.raises(ValueError, match=r"'x1' has missing values, and row 2"):
        sg.sr("y1 ~ .", collinear().assign(x1=lambda d: d.x1.mask(d.index == 2)), missing="raise")
    with pytest.raises(ValueError, match="residual degrees of freedom"):
        sg.sr("y1 ~ .", collinear(10, 20), cov_type="classical")
    with pytest.raises(ValueError, match="residual degrees of freedom"):
        sg.sr("y1 ~ .", collinear(10, 20), ncomp=9, cov_type="small_bias")


@every_method
@pytest.mark.parametrize("left", ["y1", "y1 + y2"])
def test_only_constant_predictors_give_the_mean_model(fit, left):
    data = collinear(p=2, r=2).assign(x1=1.0, x2=0.1)
    res = fit(f"{left} ~ x1 + x2", data)
    close(res["y1"].params, [data.y1.mean(), 0, 0])
    finite_throughout(res, data)


def test_terms_that_look_across_rows():
    data = collinear(400)
    for term in ("I(x1 - x1.mean())", "I(x1 > x1.quantile(0.5))", "x1.rank()"):
        with pytest.raises(ValueError, match="center"):
            sg.sr(f"y1 ~ {term} + x2", data).predict(data[:1])
    lagged = sg.sr("y1 ~ x1.shift(1) + x2", data)
    close(lagged.predict(data[:9])[1:], lagged.fittedvalues[:8])
    for formula, subset in [("y1 ~ x1.shift(1)", None), ("y1 ~ x1", "x2 > x2.mean()")]:
        with pytest.raises(ValueError, match="across rows"):
            sg.sr(formula, [data[:200], data[200:]], subset=subset)


def test_renaming_an_index_reaches_nothing_else():
    data = collinear()
    res = sg.sr("y1 ~ .", data)
    res.resid.index.name = res.params.index.name = "mine"
    assert data.index.name is res.resid.index.name is res.params.index.name is None


def test_hypotheses_on_numbered_columns():
    data = collinear(p=3, noise=5)
    named, numbered = sg.sr("y1 ~ .", data), sg.sr("y ~ .", data.set_axis(["y", 0, 1, 2.0], axis=1))
    for text, same in [
        ("`1` = 0", "x2 = 0"),
        ("`0` - 2 * `2` = 1", "x1 - 2 * x3 = 1"),
        (["`0`", "`1` = 0.5"], ["x1", "x2 = 0.5"]),
    ]:
        close(numbered.f_test(text).pvalue, named.f_test(same).pvalue)
    with pytest.raises(ValueError, match="`0`"):
        numbered.t_test("1 = 0")
    odd = sg.sr("y ~ .", data.set_axis(["y", "a", "b", "a-b"], axis=1))
    close(odd.t_test("`a`-`b`").effect, named.t_test("x1 - x2").effect)


@pytest.mark.parametrize("sigma", ["~ z", "~ z + g"])
def test_a_variance_formula_ignores_the_order_of_rows_and_the_coding(sigma):
    rng = np.random.default_rng(0)
    data = collinear(25, 4).assign(z=rng.normal(size=25), g=np.resize(["a", "b"], 25))
    expected = sg.sr("y1 ~ x1 + ... + x4", data, sigma=sigma).bse
    for seed in range(4):
        other = data.sample(frac=1, random_state=seed).assign(z=lambda d: -3 * d.z)
        other["g"] = other.g.replace("a", "c")
        close(sg.sr("y1 ~ x1 + ... + x4", other, sigma=sigma).bse, expected, 1e-4)


@data_driven
@pytest.mark.parametrize(("n", "cv"), [(12, 3), (60, 3), (60, "loo")])
def test_a_scaled_constant_in_place_of_the_intercept(fit, n, cv):
    one, other = (
        fit("y1 ~ 0 + .", collinear(n, 3).assign(c=value), scale=True, ncomp=2, cv=cv)
        for value in (1.0, 1e4)
    )
    close(other.fittedvalues, one.fittedvalues, 1e-6)
    close(other.cv.rmsep, one.cv.rmsep, 1e-6)


@data_driven
@pytest.mark.parametrize("seed", range(3))
def test_scores_keep_their_signs(fit, seed):
    data = collinear(seed=seed)
    expected = fit("y1 ~ .", data, ncomp=3).scores
    close(
        fit("y1 ~ c + x6 + ... + x1", data.assign(c=2.0)[::-1], ncomp=3).scores[::-1],
        expected,
        1e-5,
    )
