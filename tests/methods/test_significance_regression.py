"""``sr`` against the paper's definition, statsmodels and NIST."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import sigmodels as sg
from tests import oracle
from tests.support import (
    ar1_matrix,
    arrays,
    close,
    collinear,
    dataset,
    formula_of,
    left_of,
    reference,
)


@pytest.mark.parametrize("r", [1, 3])
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("variance", [None, 1.3])
def test_equals_a_literal_maximisation_of_tau(r, correlated, variance):
    data = collinear(40, 7, r, noise=3)
    sd = np.linspace(1, 2, 40)
    p = ar1_matrix(40, 0.6) * np.outer(sd, sd) if correlated else None
    truth = oracle.significance_regression(*arrays(data), 4, p, variance)
    res = sg.sr(
        f"{left_of(data)} ~ .",
        data,
        ncomp=4,
        sigma=p,
        noise_variance=variance,
        response_cov="pooled",
        cov_type="small_bias",
    )
    close(res.params[1:], truth.coef)
    close(res.bse[1:], truth.bse)
    np.testing.assert_allclose(res.directions.tau[:4], truth.tau, rtol=1e-8)
    np.testing.assert_allclose(res.directions.pvalue[:4], truth.pvalue, rtol=1e-8)
    assert res.directions.df.tolist() == [7 * r - i for i in range(5)]


def test_small_bias_interval_is_the_papers():
    data = collinear()
    x, y = arrays(data)
    truth = oracle.significance_regression(x, y, 2)
    frame = (
        sg.sr("y1 ~ .", data, ncomp=2, cov_type="small_bias")
        .get_prediction(data)
        .summary_frame(0.1)
    )
    centred = x - x.mean(axis=0)
    variance = np.sum(centred @ truth.cov * centred, axis=1) + truth.s2 / len(x)
    close(frame.mean_se, np.sqrt(variance))
    close(
        frame.obs_ci_upper - frame["mean"],
        stats.t.isf(0.05, truth.df) * np.sqrt(variance + truth.s2),
    )


def test_stops_at_the_first_direction_that_is_not_significant():
    res = sg.sr("y1 ~ .", collinear(100, 10))
    table = res.directions
    assert 0 < res.ncomp == len(table) - 1
    assert (table.pvalue.iloc[:-1] < 0.1).all() and table.pvalue.iloc[-1] >= 0.1
    assert table.retained.tolist() == [True] * res.ncomp + [False]
    assert res.update(alpha=1e-40).ncomp < res.ncomp
    assert res.update(max_ncomp=1).ncomp == 1


def test_auto_response_cov_whitens_by_the_residual_covariance():
    data = collinear(50, 5, 3)
    data[["y1", "y2", "y3"]] = data[["y1", "y2", "y3"]].to_numpy() @ [
        [1, 1, 0],
        [0, 30, 1],
        [0, 0, 0.1],
    ]
    x, y = arrays(data)
    resid = y - sm.add_constant(x) @ np.linalg.lstsq(sm.add_constant(x), y, rcond=None)[0]
    root = np.linalg.cholesky(resid.T @ resid / 44).T
    truth = oracle.significance_regression(x, y @ np.linalg.inv(root), 3, variance=1.0)
    res = sg.sr("y1 + y2 + y3 ~ .", data, ncomp=3)
    close(res.params[1:], truth.coef @ root)
    close(res.directions.tau[:3], truth.tau)
    close(sg.sr("y1 + y2 + y3 ~ .", data, ncomp=3, response_cov=root.T @ root).params, res.params)


def test_first_test_of_several_responses_is_statsmodels_hotelling_lawley():
    data = collinear(40, 4, 3, noise=15)
    x, y = arrays(data)
    tests = sm.MANOVA(y, sm.add_constant(x)).mv_test([("slopes", np.eye(5)[1:])])
    expected = tests.results["slopes"]["stat"].loc["Hotelling-Lawley trace"]
    res = sg.sr("y1 + y2 + y3 ~ .", data)
    close(res.directions.tau[1] / 35, expected["Value"])
    close(res.directions.pvalue[1], expected["Pr > F"])
    slopes = np.eye(15)[[i for i in range(15) if i % 5]]
    close(res.f_test(slopes).pvalue, expected["Pr > F"])


@pytest.mark.parametrize("kind", ["ols", "wls", "variances", "gls"])
@pytest.mark.parametrize("cov_type", ["auto", "small_bias", "linearized", "classical"])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_direction_gives_statsmodels(kind, cov_type, intercept):
    data, new, w = collinear(), collinear(5, seed=1), np.linspace(0.5, 3, 60)
    p = ar1_matrix(60, 0.5) / np.sqrt(np.outer(w, w))
    x, y = arrays(data)
    design = sm.add_constant if intercept else np.asarray
    theirs, options = {
        "ols": (sm.OLS(y, design(x)), {}),
        "wls": (sm.WLS(y, design(x), w), {"weights": w}),
        "variances": (sm.GLS(y, design(x), 1 / w), {"sigma": 1 / w}),
        "gls": (sm.GLS(y, design(x), p), {"sigma": p}),
    }[kind]
    theirs = theirs.fit()
    res = sg.sr(
        "y1 ~ ." if intercept else "y1 ~ 0 + .", data, ncomp=6, cov_type=cov_type, **options
    )
    for name in [
        "params",
        "bse",
        "tvalues",
        "pvalues",
        "fittedvalues",
        "resid",
        "wresid",
        "ssr",
        "rsquared",
        "rsquared_adj",
        "nobs",
        "df_model",
        "df_resid",
        "scale",
        "llf",
        "aic",
        "bic",
    ]:
        close(getattr(res, name), getattr(theirs, name))
    close(res.conf_int(0.1), theirs.conf_int(0.1))
    close(res.cov_params(), theirs.cov_params())
    expected = theirs.get_prediction(design(arrays(new)[0]), weights=w[:5]).summary_frame()
    found = res.get_prediction(new, weights=w[:5]).summary_frame()
    assert found.columns.tolist() == expected.columns.tolist()
    close(found, expected)
    for test in ("t_test", "f_test"):
        mine, other = (getattr(each, test)("x1 = x2, x3 = 0.5") for each in (res, theirs))
        close(mine.statistic, other.statistic)
        close(mine.pvalue, other.pvalue)


@pytest.mark.parametrize("scale", [False, True])
def test_longley_to_ten_digits(scale):
    nist = reference("nist_longley")
    res = sg.sr("y ~ .", dataset("longley"), ncomp=6, scale=scale)
    np.testing.assert_allclose(res.params, nist["coef"], rtol=1e-10)
    np.testing.assert_allclose(res.bse, nist["se"], rtol=1e-10)
    np.testing.assert_allclose(
        [res.scale, res.rsquared], [nist["ms_resid"], nist["r2"]], rtol=1e-10
    )


def test_gls_matches_r():
    ref, data = reference("gls_wheatprotein"), dataset("wheatprotein")
    w = np.array(ref["weights"])
    sigma = ar1_matrix(50, 0.6) / np.sqrt(np.outer(w, w))
    res = sg.sr(formula_of(["protein"], ref["terms"][1:]), data, ncomp=6, sigma=sigma)
    close(res.params, ref["gls_ar1_weighted"]["coef"])
    close(res.bse, ref["gls_ar1_weighted"]["derived"]["se"])


def test_ill_conditioned_spectra_give_least_squares():
    meat = sg.datasets.tecator()
    theirs = sm.OLS(meat.fat, sm.add_constant(meat.filter(like="x"))).fit()
    res = sg.sr("fat ~ x001 + ... + x100", meat, ncomp=100)
    close(res.params, theirs.params)
    close(res.bse, theirs.bse)


def test_classical_region_is_the_f_ellipsoid():
    data = collinear()
    x, _ = arrays(data)
    res = sg.sr("y1 ~ .", data, ncomp=2)
    region, full = res.conf_region(0.1), res.update(ncomp=6)
    close(region.center, full.params[1:])
    for axis in region.axes.to_numpy().T:
        close(np.sum(((x - x.mean(axis=0)) @ axis) ** 2) / full.scale, 6 * stats.f.isf(0.1, 6, 53))
        assert region.contains(region.center + 0.999 * axis)
        assert not region.contains(region.center + 1.001 * axis)
    assert region.contains(full.params.iloc[::-1])
    close(res.conf_region(0.1, ["x2"]).axes.abs(), np.diff(res.conf_int(0.1).loc["x2"]) / 2)


def test_small_bias_region_lies_in_the_span_of_the_directions():
    res = sg.sr("y1 ~ .", collinear(), ncomp=2, cov_type="small_bias")
    region, w = res.conf_region(), res.x_weights.to_numpy()
    close(w @ w.T @ region.axes.to_numpy(), region.axes)
    assert region.axes.shape == (6, 2)
    assert region.contains(region.center + 0.9 * region.axes[1])
    assert not region.contains(region.center + 1e-3 * (np.eye(6) - w @ w.T)[0])


def test_several_responses_are_frames_with_a_view_of_each():
    data = collinear(r=2)
    res = sg.sr("cbind(y1, y2) ~ .", data)
    assert res.params.columns.tolist() == ["y1", "y2"] and res.params.index[0] == "Intercept"
    pd.testing.assert_series_equal(res["y2"].params, res.params["y2"])
    pd.testing.assert_frame_equal(res["y2"].conf_int(), res.conf_int()["y2"])
    pd.testing.assert_frame_equal(
        res["y2"].get_prediction(data).summary_frame(),
        res.get_prediction(data).summary_frame()["y2"],
    )
    close(res["y2"].cov_params(), res.cov_params().loc["y2", "y2"])
    close(res["y2"].t_test("x1 = x2").pvalue, res.t_test("y2:x1 = y2:x2").pvalue)
    assert res.fit() is res
    with pytest.raises(KeyError, match="y3"):
        res["y3"]


@pytest.mark.parametrize(("n", "r"), [(30, 1), (30, 3), (14, 2), (15, 1)])
def test_method_paper_is_the_published_method(n, r):
    data = collinear(n, 10, r, noise=1.0) * np.append(np.ones(r), np.geomspace(1, 3, 10))
    res, (x, y) = sg.sr(f"{left_of(data)} ~ .", data, method="paper"), arrays(data)
    pvalues = oracle.significance_regression(x, y, res.ncomp + 1).pvalue
    assert max(pvalues[:-1]) < 0.1 <= pvalues[-1] and res.cov_type == "small_bias"
    close(res.directions.pvalue, pvalues, 1e-6)
    theirs = oracle.significance_regression(x, y, res.ncomp)
    close(res.params[1:], theirs.coef, 1e-6)
    close(res.bse[1:], theirs.bse, 1e-6)


def test_method_paper_gives_way_to_other_arguments_and_looks_for_no_replicates():
    data = collinear(30, 4).loc[np.repeat(range(30), 3)].reset_index(drop=True)
    assert sg.sr("y1 ~ .", data).settings["groups"]["count"] == 30
    res = sg.sr("y1 ~ .", data, method="paper", scale=True, ncomp=2, cov_type="classical")
    assert (res.ncomp, res.cov_type, res.settings["groups"]) == (2, "classical", "none")
    close(res.params, sg.pls("y1 ~ .", data, scale=True, ncomp=2).params)
    close(res.update(ncomp=1).directions.pvalue, res.directions.pvalue[:2])
    with pytest.raises(ValueError, match="needs more rows than predictors"):
        sg.sr("y1 ~ .", collinear(10, 20), method="paper")
    with pytest.raises(ValueError, match="method"):
        sg.sr("y1 ~ .", data, method="nipals")
