"""Small pieces of the inference that no larger comparison would notice."""

import numpy as np
import pytest
from scipy import stats

import sigmodels as sg
from sigmodels.inference.groups import within_groups
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.uncertainty import t_statistics
from sigmodels.model.monitoring import _moments
from sigmodels.steps.band_weights import support
from tests.support import arrays, close, collinear


def test_a_standard_error_of_zero():
    found = t_statistics(np.array([0.0, -2.0, 1.0, 3.0, 1.0]), np.array([0.0, 0.0, 0.0, 2.0, 1.0]))
    assert found.tolist() == [0.0, -np.inf, np.inf, 1.5, 1.0]


def test_a_pooled_variance_has_every_responses_degrees_of_freedom():
    res = sg.sr("y1 + y2 + y3 ~ .", collinear(12, 4, 3), response_cov="pooled", ncomp=12 // 3)
    one = res.t_test("y1:x1")
    assert one.df_denom == 3 * 7
    close(one.pvalue, 2 * stats.t.sf(abs(one.tvalue), 21))


def test_the_summary_says_whether_the_error_variance_was_known():
    assert sg.sr("y1 ~ .", collinear()).settings["noise_variance"] == "estimated"
    assert sg.sr("y1 ~ .", collinear(), noise_variance=2).settings["noise_variance"] == 2


@pytest.mark.parametrize("df", [2, 3, 6])
def test_the_moments_of_q_are_unbiased_or_with_too_few_rows_plain(df):
    rng, variances = np.random.default_rng(0), np.array([1.0, 0.8, 0.5, 0.5, 0.4] * 4)
    draws = rng.normal(size=(2000, df, 20)) * np.sqrt(variances)
    found = np.mean([_moments(each, df, 1.0) for each in draws], axis=0)
    values = np.linalg.eigvalsh(draws @ draws.mT / df) if df < 3 else variances[None]
    close(found[:2] / [np.mean(np.sum(values**j, axis=1)) for j in (1, 2)], [1, 1], 0.08)
    close(found[2], np.mean(np.sum(values**3, axis=1)), 1e-9 if df < 3 else 2.0 / (df - 2))


@pytest.mark.parametrize("rho", [0.4, 1])
def test_whitening_within_weighted_groups(rho):
    codes, root = np.array([0, 1, 0, 2, 1, 0]), np.sqrt(np.arange(1.0, 7))[:, None]
    white = within_groups(np.eye(6), root, codes, rho)
    sizes, unit = (
        np.bincount(codes),
        root[:, 0] / np.sqrt(np.bincount(codes, root[:, 0] ** 2))[codes],
    )
    covariance = (1 - rho) * np.eye(6) + rho * (codes[:, None] == codes) * np.outer(
        unit, unit
    ) * sizes[codes]
    close(white @ covariance @ white.T, np.eye(3) if rho == 1 else (1 - rho) * np.eye(6))


def test_one_strong_column_among_many_is_found_with_residuals_too():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(300, 150))
    res = sg.sr("y ~ x", {"x": x, "y": 0.45 * x[:, 7] + rng.normal(size=300)})
    assert res.f_pvalue > 0.05 and res.significant_sets().predictors.tolist() == [["x[7]"]]


def test_what_dependent_predictors_determine_does_not_depend_on_their_scaling():
    data = collinear(30, 3).assign(x4=lambda d: d.x1 - 5 * d.x2)
    found = sg.sr("y1 ~ .", data, scale=True).t_test("x1 + x4, x2 - 5 * x4, x1 - x4")
    close(found.effect[:2], sg.sr("y1 ~ x1 + x2 + x3", data).ols.params[["x1", "x2"]])
    assert np.isnan(found.effect[2])


def test_the_posterior_of_one_response_does_not_depend_on_another():
    data, options = collinear(20, 30, 2), {"ncomp": 0, "cov_type": "posterior", "scale": False}
    both, one = (sg.sr(each, data, **options) for each in ("y1 + y2 ~ .", "y2 ~ . - y1"))
    close(both.bse.y2, one.bse)


def test_the_support_for_a_few_columns_is_that_of_ridge_regression():
    data = collinear(40, 4)
    x, y = (each - each.mean(axis=0) for each in arrays(data))
    ridge = sg.sr("y1 ~ .", data, scale=False)._model.fits.ridge
    close(support(x, y, 39), [*ridge.evidence, *ridge.penalty**-0.5])


def test_a_known_variance_keeps_the_normal_when_p_is_estimated():
    noise = NoiseModel(np.eye(1), 1.0, extra_variance=0.5)
    assert noise.reduced_df(np.inf, 1) == np.inf and noise.reduced_df(12, 1) == 3
    assert NoiseModel(np.eye(1), None, extra_variance=50.0).reduced_df(12, 1) == 1


def test_a_factor_too_large_for_memory_is_refused():
    data = {"y": np.arange(6.0), "x": np.random.default_rng(0).normal(size=(6, 30_000))}
    covariance = sg.sr("y ~ x", data, ncomp=1, cov_type="posterior")._model.coefficients.covariance
    with pytest.raises(ValueError, match="the covariance's factor"):
        covariance.root(np.broadcast_to(0.0, (10**7, 1, 30_000)), None)
