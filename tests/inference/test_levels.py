"""Null distributions, estimated GLS and the default intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import sigmodels as sg
from sigmodels.inference.distributions import roy_sf, wishart_root_sf
from tests.studies import calibration
from tests.studies.designs import DESIGNS
from tests.support import ar1_matrix, arrays, close, collinear


@pytest.mark.parametrize(("r", "q", "nu"), [(2, 3, 20), (3, 10, 40), (6, 30, 200)])
def test_largest_roots_against_simulation(r, q, nu):
    h, e = (stats.wishart(df, np.eye(r)).rvs(20000, random_state=df) for df in (q, nu))
    roy = nu * np.linalg.eigvals(np.linalg.solve(e, h)).real.max(axis=1)
    pooled = np.linalg.eigvalsh(h)[:, -1] / (np.trace(e, axis1=1, axis2=2) / (nu * r))
    assert 0.04 < roy_sf(np.quantile(roy, 0.95), r, q, nu) < 0.07
    assert 0.04 < wishart_root_sf(np.quantile(pooled, 0.95), r, q, nu * r) < 0.07


def restricted_likelihood(x, y, p):
    fit = sm.GLS(y, sm.add_constant(x), p).fit()
    return (
        fit.df_resid * np.log(fit.ssr)
        + np.linalg.slogdet(p)[1]
        - np.linalg.slogdet(fit.normalized_cov_params)[1]
    )


def test_ar1_is_restricted_maximum_likelihood_across_gaps():
    data = collinear(120, 3, noise=0)
    data["y1"] += np.linalg.cholesky(ar1_matrix(120, 0.6)) @ np.random.default_rng(0).normal(
        size=120
    )
    data.loc[[10, 11, 70], "x1"] = np.nan
    kept = data.dropna()
    x, y = arrays(kept)

    def matrix(rho):
        return ar1_matrix(120, rho)[np.ix_(kept.index, kept.index)]

    rho = optimize.minimize_scalar(
        lambda v: restricted_likelihood(x, y, matrix(v)),
        bounds=(-0.9, 0.95),
        options={"xatol": 1e-8},
    ).x
    res = sg.sr("y1 ~ .", data, sigma="ar1", ncomp=2)
    close(res.sigma_params.estimate["rho"], rho, 1e-5)
    known = sg.sr("y1 ~ .", kept, sigma=matrix(rho), ncomp=2)
    for member in ("params", "llf", "wresid", "leverage"):
        close(getattr(res, member), getattr(known, member), 1e-4)
    close(res.cv.rmsep, known.cv.rmsep, 1e-4)
    assert (res.bse / known.bse).between(1, 1.1).all()
    assert f"{rho:.4f}" in str(res.summary())


def test_variance_formula_is_restricted_maximum_likelihood():
    rng = np.random.default_rng(0)
    data = collinear(150, 3, noise=0).assign(z=rng.normal(size=150), g=np.tile(["a", "b"], 75))
    z = np.column_stack([data.g == "b", data.z])
    data["y1"] += rng.normal(size=150) * np.exp(z @ [0.5, 0.4])
    x, y = arrays(data)
    slopes = optimize.minimize(
        lambda g: restricted_likelihood(x, y, np.diag(np.exp(z @ g))), [0, 0]
    ).x
    res = sg.sr("y1 ~ x1 + x2 + x3", data, sigma="~ z + g", ncomp=2)
    close(res.sigma_params.estimate[["g[T.b]", "z"]], slopes, 1e-4)
    weights = np.exp(-(z - z.mean(axis=0)) @ slopes)
    close(
        res.get_prediction(data).se_obs,
        sg.sr("y1 ~ x1 + x2 + x3", data, weights=weights, ncomp=2)
        .get_prediction(data, weights)
        .se_obs,
        1e-3,
    )


def test_new_rows_weights():
    data = collinear().assign(w=np.linspace(1, 9, 60))
    named, anonymous = sg.sr("y1 ~ .", data, weights="w"), sg.sr("y1 ~ . - w", data, weights=data.w)
    expected = anonymous.get_prediction(data, weights=data.w).summary_frame()
    for found in (named.get_prediction(data), named.get_prediction(), anonymous.get_prediction()):
        pd.testing.assert_frame_equal(found.summary_frame(), expected)
    with pytest.raises(ValueError, match="no column 'w'"):
        named.get_prediction(data.drop(columns="w"))
    with pytest.raises(ValueError, match="weights="):
        anonymous.get_prediction(data)


def test_a_row_off_the_training_rows_span_is_less_certain():
    meat = sg.datasets.tecator()
    res = sg.sr("fat ~ x001 + ... + x100", meat[:60])
    spiked = meat[:1].assign(x050=meat.x050[0] + 0.02)
    assert res.get_prediction(spiked).se_obs[0] > 1.5 * res.get_prediction(meat[:1]).se_obs[0]
    assert "has no test where" in str(res.summary())


@pytest.mark.parametrize(
    "number", [8, 11, 16, 22], ids=lambda i: f"{DESIGNS[i].name} {DESIGNS[i].p}"
)
def test_defaults_hold_their_level_roughly(number):
    found = calibration.simulate(("sr", number), replicates=80, seed=0)
    assert 0.92 < found["new"] < 0.98 and found["means"] > 0.9
    assert found["direction 1"] < 0.13 and found.get("zeros", 0) < 0.08


def test_a_hypothesis_outside_a_flat_region_is_rejected():
    res = sg.sr("y1 ~ .", collinear(), ncomp=1, cov_type="small_bias")
    aside = res.params[["x1", "x2"]] + [res.x_weights[1]["x2"], -res.x_weights[1]["x1"]]
    assert res.f_test((np.eye(7)[1:3], aside.to_numpy())).pvalue == 0
    assert res.update(ncomp=0).t_test("x1 = 100").pvalue == 0


def test_update_equals_a_fresh_fit():
    data = collinear(30, 60).assign(x1=lambda d: 1000 * d.x1)
    fresh = sg.sr("y1 ~ .", data, sigma="~ x2", ncomp=2, scale=True)
    close(
        sg.sr("y1 ~ .", data, sigma="~ x2", max_ncomp=0).update(ncomp=2, scale=True).params,
        fresh.params,
    )


def test_probed_degrees_of_freedom_do_not_depend_on_order():
    data = collinear(r=2, noise=4)
    one, other = (
        sg.stepwise("y1 + y2 ~ .", data, ncomp=2),
        sg.stepwise("y2 + y1 ~ x6 + ... + x1", data, ncomp=2),
    )
    close(other.df_model[["y1", "y2"]], one.df_model, 1e-6)
