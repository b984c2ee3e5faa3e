"""Classes and counts that are few, paired, weighted or outnumbered by their predictors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import sigmodels as sg
from tests.studies.designs import autoregressive
from tests.support import arrays, close, collinear


@pytest.mark.parametrize("left", ["y1", "C(y1)"])
def test_weights_on_single_outcomes_are_sampling_weights(left):
    data = collinear(300, 3, noise=4).assign(y1=lambda d: 1 * (d.y1 > d.y1.median()))
    weights = np.random.default_rng(0).integers(100, 2000, 300)
    family = "binomial" if left == "y1" else "gaussian"
    res, rescaled = (
        sg.sr(f"{left} ~ .", data, family=family, weights=w, ncomp=3)
        for w in (weights, weights / 7777)
    )
    x, y = arrays(data)
    theirs = sm.GLM(y, sm.add_constant(x), sm.families.Binomial(), var_weights=weights)
    theirs = theirs.fit(cov_type="HC0")
    close(res.params, theirs.params, 1e-6)
    assert res.cov_type == "HC3" and (res.bse / theirs.bse > 1).all()
    close(res.bse, theirs.bse, 0.05)
    close(rescaled.pvalues, res.pvalues, 1e-6)


def test_a_table_of_frequencies_has_trials_for_weights():
    data = pd.DataFrame({"x": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "n": [90, 10, 70, 30, 45, 55]})
    res = sg.sr("y ~ x", data, family="binomial", weights="n")
    theirs = sm.GLM(data.y, sm.add_constant(data.x), sm.families.Binomial(), freq_weights=data.n)
    close(res.params, theirs.fit().params, 1e-6)
    close(res.bse, theirs.fit().bse, 1e-5)


def test_successes_and_failures_are_read_as_in_r(tmp_path):
    rng, data = np.random.default_rng(0), collinear(60, 3).drop(columns="y1")
    trials = rng.integers(0, 15, 60)
    data["good"] = rng.binomial(trials, special.expit(data.x1 / 2))
    data["bad"] = trials - data.good
    res = sg.sr("cbind(good, bad) ~ .", data, family="binomial", ncomp=3, noise_variance=1)
    used = data[trials > 0]
    theirs = sm.GLM(
        used[["good", "bad"]], sm.add_constant(used.iloc[:, :3]), sm.families.Binomial()
    )
    close(res.params, (theirs := theirs.fit()).params, 1e-6)
    close([*res.bse, res.deviance, res.nobs], [*theirs.bse, theirs.deviance, len(used)], 1e-5)
    res.save(tmp_path / "model.json")
    found = sg.load(tmp_path / "model.json").get_prediction(used.iloc[:, :3])
    close(found.predicted_mean, theirs.fittedvalues, 1e-6)


@pytest.mark.parametrize("fit", [sg.sr, sg.pls])
@pytest.mark.parametrize("sizes", [(20, 1), (20, 5), (20, 20, 1), (20, 20, 5)])
def test_a_class_that_no_fold_can_learn_is_predicted_and_said_to_be_unvalidated(fit, sizes):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(0).normal(size=(len(classes), 4)) + 8 * np.eye(4)[classes]
    groups = np.arange(len(x)) // 5 if sizes[-1] > 1 else None
    res = fit("C(y) ~ x", {"x": x, "y": classes}, groups=groups)
    assert (res.predict() == classes).all() and res.cv.unvalidated.tolist() == [len(sizes) - 1]
    assert res.confusion.iloc[-1, -1] == 0 and "could not be validated" in str(res.summary())


@pytest.mark.parametrize("fit", [sg.sr, sg.pls])
@pytest.mark.parametrize("sizes", [(4, 4), (5, 5, 5), (5, 3)])
def test_the_mean_model_is_at_chance_however_few_the_rows(fit, sizes):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    data = {"x": np.random.default_rng(0).normal(size=(len(classes), 9)), "y": classes}
    res = fit("C(y) ~ x", data, ncomp=0)
    close(res.cv.accuracy, max(sizes) / sum(sizes))
    close(res.cv.probabilities.iloc[-1], np.divide(sizes, sum(sizes)), 1e-3)


@pytest.mark.parametrize(("n", "k"), [(33, 2), (47, 3), (131, 2), (131, 3)])
def test_the_names_of_the_classes_change_nothing(n, k):
    data = collinear(n, 8, noise=4)
    codes = pd.qcut(data.pop("y1"), k, labels=False)
    one, other = (
        sg.sr("y ~ .", data.assign(y=np.array(names)[codes])).predict_proba()[names[:k]]
        for names in (["a", "b", "c"], ["z", "m", "n"])
    )
    close(one, other, 1e-4)


def test_intervals_for_a_probability_are_narrow_and_hold():
    rng, found = np.random.default_rng(0), []
    for _ in range(6):
        x = autoregressive(rng, 300, 60)
        eta = x @ rng.normal(size=60)
        y = rng.binomial(1, mean := special.expit(1.5 * eta / eta.std()))
        res = sg.sr("y ~ x", {"x": x[:200], "y": y[:200]}, family="binomial")
        low, high = res.get_prediction({"x": x[200:]}).conf_int().to_numpy().T
        found.append([np.mean((low < mean[200:]) & (mean[200:] < high)), np.median(high - low)])
    coverage, width = np.mean(found, axis=0)
    assert coverage >= 0.9 and width < 0.65


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_fixed_term_of_a_wide_fit_has_an_interval(family):
    rng, limits = np.random.default_rng(0), []
    for _ in range(15):
        x, t = autoregressive(rng, 80, 120), rng.integers(2, size=80)
        eta = 0.7 * t + x[:, :4].sum(axis=1) / 8
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta))
        res = sg.sr("y ~ fixed(t) + x", {"x": x, "y": y, "t": t}, family=family, ncomp=1)
        limits.append(res.conf_int().loc["t"])
    low, high = np.transpose(limits)
    assert np.sum((low < 0.7) & (high > 0.7)) >= 13 and np.median(high - low) < 3


def test_repeated_counts_with_weights_keep_a_dispersion():
    rng, data = np.random.default_rng(0), collinear(30, 40)
    data = data.assign(y1=rng.poisson(3, 30), w=rng.uniform(0.5, 2, 30))
    res = sg.sr("y1 ~ .", pd.concat([data, data]), family="poisson", weights="w")
    assert 0.5 < res.scale < 3 and res.get_prediction(data).se_mean.min() > 0.05
    assert res.f_pvalue > 0.05


@pytest.mark.parametrize("fit", [sg.sr, sg.pls])
def test_paired_classes_show_the_statistic_that_gave_the_pvalue(fit):
    rng, subject, after = np.random.default_rng(0), np.arange(20) // 2, np.arange(20) % 2
    x = rng.normal(size=(10, 200))[subject] + 0.5 * rng.normal(size=(20, 200))
    x[:, :30] += 1.5 * after[:, None]
    test = fit("C(y) ~ x", {"x": x, "y": after}, groups=subject).anova().iloc[0]
    assert test.pvalue < 0.01
    close(test.pvalue, stats.chi2.sf(test.statistic * test.df, test.df) / (1 + (test.df == 1)))
