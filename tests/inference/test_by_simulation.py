"""Formulas held to a simulation, or to another program, where no dense copy would be a check."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import sigmodels as sg
from sigmodels.data import blunders, replicates
from sigmodels.inference import noise
from sigmodels.linalg.rows import Columns
from sigmodels.model import monitoring
from sigmodels.results.forecast import at_horizons
from sigmodels.results.reference_rows import Line
from sigmodels.steps import gross_errors
from tests.support import arrays, close, collinear


@pytest.mark.parametrize("df", [4, 9])
def test_the_residuals_moments_are_unbiased(df):
    rng, values = np.random.default_rng(0), np.array([3.0, 2.5, 2, 2, 1.5, 1])
    draws = rng.normal(size=(6000, df, 6)) * np.sqrt(values)
    found = np.mean([monitoring._moments(each, df, 0.0) for each in draws], axis=0)
    close(found / [np.sum(values**j) for j in (1, 2, 3)], [1, 1, 1], 0.12 if df > 4 else 0.6)
    close(found[0], values.sum(), 0.02)


@pytest.mark.parametrize("df", [0, 1, 2])
def test_with_hardly_any_rows_the_moments_are_the_samples_own(df):
    resid = np.random.default_rng(0).normal(size=(2, 5))
    values = np.linalg.eigvalsh(resid.T @ resid / max(df, 1))
    close(monitoring._moments(resid, df, 0.0), [np.sum(values**j) for j in (1, 2, 3)])


@pytest.mark.parametrize("n", [3, 4, 12])
def test_skill_is_the_one_sided_test_of_a_correlation(n):
    x, y = np.random.default_rng(n).normal(size=(2, n, 1))
    y = np.hstack([y + 9 * x, y - 9 * x])
    line = Line.of(np.hstack([x, x]), y, np.ones((n, 2)), np.full(2, n))
    expected = stats.pearsonr(x[:, 0], y[:, 0], alternative="greater").pvalue
    close(line.skill_pvalue[0], expected)
    assert line.skill_pvalue[1] == 1


def test_shares_have_the_dispersion_of_statsmodels_quasi_binomial():
    rng, data = np.random.default_rng(0), collinear(200, 2)
    chance = rng.beta(4 * special.expit(data.x1), 4 * special.expit(-data.x1))
    data["y1"] = rng.binomial(10, chance) / 10
    res = sg.sr("y1 ~ .", data, family="binomial", weights=np.full(200, 10), ncomp=2)
    x, y = arrays(data)
    theirs = sm.GLM(y, sm.add_constant(x), sm.families.Binomial(), var_weights=np.full(200, 10))
    close(res.scale, (theirs := theirs.fit(scale="X2")).scale, 1e-6)
    close(res.bse, theirs.bse, 1e-6)
    assert res.scale > 2


@pytest.mark.parametrize(("events", "firth"), [(19, True), (20, False)])
def test_the_unbiased_estimate_is_firths_under_five_events_a_column(events, firth):
    data = collinear(90, 3, noise=6)
    data["y1"] = 1 * (data.y1.rank(ascending=False) <= events)
    x, y = arrays(data)
    likeliest = sm.Logit(y, sm.add_constant(x)).fit(disp=False).params
    found = sg.sr("y1 ~ .", data, family="binomial", ncomp=1).params_unbiased
    assert np.allclose(found, likeliest, 1e-4) != firth


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_with_few_events_a_mean_has_ridges_posterior_variance(family):
    data = collinear(50, 12, noise=4)
    data["y1"] = (data.y1 > data.y1.median()) * (1 if family == "binomial" else 1 + data.index % 3)
    res = sg.sr("y1 ~ .", data, family=family, scale=True, ncomp=1)
    fits, x = res._model.fits, sm.add_constant(arrays(data)[0])
    working, weights = fits.problem.working(fits.pilot)
    penalty = np.diag([0, *fits.least_penalty * x[:, 1:].var(axis=0, ddof=1)])
    inverse = np.linalg.inv((x.T * weights) @ x + penalty)
    distance = res.params[1:] - (inverse @ x.T @ (weights * working))[1:]
    bias = (x[:, 1:] - np.average(x[:, 1:], 0, weights)) @ distance
    variance = fits.dispersion * np.sum(x @ inverse * x, axis=1) + bias**2
    mean = res.predict()
    slope = mean * (1 - mean) if family == "binomial" else mean
    close(res.get_prediction().se_mean, slope * np.sqrt(variance), 1e-6)


def test_ridge_monitors_as_many_axes_as_its_most_flexible_response_needs():
    data = collinear(40, 20, 2, noise=0.5).assign(y2=np.random.default_rng(0).normal(size=40))
    res = sg.ridge("y1 + y2 ~ .", data)
    close(res.diagnostics()["y2"].t2.sum(), 39 * round(res.df_model.y1))
    assert res.df_model.y2 < res.df_model.y1 - 2


@pytest.mark.parametrize("fit", [sg.pls, sg.stepwise, sg.pcr])
def test_a_fold_in_which_a_column_is_constant_does_without_it(fit):
    data = collinear(14, 3, noise=0.2).assign(x4=lambda d: 5.0 * (d.index == 3))
    found = fit("y1 ~ .", data, ncomp=3, scale=True).cv.predictions[3]
    close(found, fit("y1 ~ . - x4", data.drop(3), ncomp=3, scale=True).predict(data)[3])


def test_sparse_classes_are_calibrated_on_the_predictions_that_are_scored():
    data = collinear(45, 12).assign(y1=lambda d: pd.qcut(d.y1, 3, list("abc")))
    cv = sg.sparse_pls("y1 ~ .", data)._model.fits.cv
    errors = cv.predictions(3) - pd.get_dummies(data.y1).to_numpy()[cv.folds.test_rows]
    close(np.mean(errors**2, axis=1), cv.mse(3))


def test_each_horizon_has_its_own_excess_and_the_last_serves_beyond():
    excess = np.array([[1.0, 1], [2, 20], [3, 30]])
    steps = np.array([[1, 2], [3, 9], [np.inf, 1]])
    close(at_horizons(excess, steps), [[1, 20], [3, 30], [1, 1]])


@pytest.mark.parametrize(("n", "width"), [(100, 21), (400, 41)])
def test_the_usual_error_at_a_level_is_a_running_median(n, width):
    level, sizes = np.random.default_rng(0).random((2, n + 5))
    ordinary = np.arange(n + 5) < n
    found = pd.Series(gross_errors._usual_at(level, sizes, ordinary), level)[ordinary].sort_index()
    expected = pd.Series(sizes, level)[ordinary].sort_index().rolling(width, center=True).median()
    close(found[expected.notna()], expected.dropna())


@pytest.mark.parametrize("bias", [0, 20])
def test_a_reference_value_is_named_from_five_sds_off_the_others_line(bias):
    data = collinear(340, 2)
    res, new = sg.sr("y1 ~ .", data[:300], ncomp=2), data[300:]
    found = res.get_prediction(new)
    errors = found.se_obs * np.append([4.8, -5.4], np.resize([0.1, -0.1], 38))
    for slope in (1, 3):
        observed = bias + slope * found.predicted_mean + errors
        assert res.validate(new.assign(y1=observed)).outliers.tolist() == [301]


@pytest.mark.parametrize(
    ("extra", "kind"),
    [
        *[([290], None), ([300], "wild"), ([-270], None), ([-290], "wild")],
        *[([-3, -3], "code"), ([-2, -2], None), ([-30.5, -30.5], None)],
        *[([98, 98], None), ([99, 99], "code")],
    ],
)
def test_how_far_out_a_blunder_must_be(extra, kind):
    found = list(blunders._strays(np.append(np.arange(0.0, 15) + (len(extra) == 1), extra)))
    assert found == ([] if kind is None else [(kind, 15, extra[0] * (kind == "code"))])
    assert not list(blunders._strays(np.append(np.arange(21.0) % 7, extra)))  # too few values


@pytest.mark.parametrize("chance", [0.1, 0.4])
def test_runs_that_end_at_random_have_an_irregularity_of_one(chance):
    cuts = np.random.default_rng(0).random(200_000) < chance
    close(replicates._irregularity(cuts), 1, 0.03)
    lengths = np.resize([2, 4], 16)
    ends = np.isin(np.arange(1, 48), np.cumsum(lengths))
    close(replicates._irregularity(ends), 1 / (3 * 2) * 2)  # doubled, since they are so few
    assert replicates._irregularity(ends[:17]) == replicates._irregularity(cuts | True) == np.inf


@pytest.mark.parametrize("p", [6, 400])
@pytest.mark.parametrize("search", ["_runs", "_shared_values", "_cliques"])
def test_each_search_finds_the_samples_on_its_own(search, p):
    rng = np.random.default_rng(0)
    sample = np.repeat(np.arange(200), np.resize([3, 4, 3], 200))
    sample = sample if search == "_runs" else rng.permutation(sample)
    y = (rng.random(200) if search == "_shared_values" else rng.integers(3, size=200) / 2)[sample]
    noise = {"_runs": 0.1, "_shared_values": 0.15, "_cliques": 0.002}[search]
    x = (rng.normal(size=(200, p))[sample] + noise * rng.normal(size=(len(y), p))) * rng.random(p)
    found = getattr(replicates, search)(
        replicates._Rows(Columns([x]), Columns([x]).thinned(50), y[:, None], y)
    )
    pairs = len(set(zip(found, sample)))
    assert pairs - 2 <= len(set(found)) <= pairs <= 204


@pytest.mark.parametrize(
    ("n", "noise", "expected"), [(100, 1e-3, 100), (100, 0.1, None), (600, 0, None)]
)
def test_a_few_copies_are_found_if_they_are_too_close_for_chance_and_could_matter(
    n, noise, expected
):
    rng, rows = np.random.default_rng(0), np.append(np.arange(n), [5, 17, 60])
    x = rng.normal(size=(n, 10))[rows] + noise * rng.normal(size=(n + 3, 10))
    found = replicates.find_replicates(Columns([x]), rng.random((n, 1))[rows])
    assert found is None if expected is None else found.tolist() == rows.tolist()


@pytest.mark.parametrize("rho", [0.0, 0.5, 1.0])
def test_correlated_responses_are_worth_as_many_as_their_sum_of_squares_shows(rho):
    """Their mean square varies as a chi-square over its df, whose variance is 2 / df."""
    rng, n = np.random.default_rng(0), 100_000
    e = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.normal(size=(n, 6))
    close(noise._scaled(e, n, np.ones(6)).effective, 2 / np.mean(e**2, axis=1).var(), 0.03)


def test_leverage_excuses_only_so_much_of_an_error():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 20)) * np.append(100.0, np.ones(29))[:, None]
    y = x.sum(axis=1, keepdims=True) + rng.normal(size=(30, 1))
    scaled, predicted = gross_errors._held_out_errors(np.ones((30, 1)), x, y, np.arange(30) > 0)
    variances = ((y - predicted) / scaled) ** 2
    assert np.median(variances) > 2
    close(variances[0] / np.median(variances), gross_errors.MOST_EXCUSED)
