"""Fixed terms and sets where predictors outnumber rows, against plain dense algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize

import sigmodels as sg
from sigmodels.inference.controls import RandomEffect, forward_selection
from sigmodels.inference.sets import significant_sets
from tests.studies.designs import autoregressive
from tests.support import close, dataset


def stepwise(x, y, margin=0.0, barred=()):
    def rss(columns):
        return np.sum((y - x[:, columns] @ np.linalg.lstsq(x[:, columns], y)[0]) ** 2)

    chosen, (n, p) = [], x.shape
    while True:
        best = min(set(range(p)) - {*chosen, *barred}, key=lambda j: rss([*chosen, j]))
        if 1 - rss([*chosen, best]) / rss(chosen) <= (2 * np.log(p) + margin) / n:
            return chosen
        chosen.append(best)


def reml(kernel, fixed, y):
    """Return the covariance of greatest restricted likelihood, and its gain in deviance."""
    rest = linalg.null_space(fixed.T)

    def deviance(log_ratio):
        v = rest.T @ (np.eye(len(y)) + np.exp(log_ratio) * kernel) @ rest
        e = rest.T @ y
        return len(e) * np.log(e @ np.linalg.solve(v, e)) + np.linalg.slogdet(v)[1]

    best = optimize.minimize_scalar(deviance, bounds=(-14, 2))
    return np.eye(len(y)) + np.exp(best.x) * kernel, deviance(-30) - best.fun


def wide(seed, n=60, p=90):
    rng = np.random.default_rng(seed)
    x = autoregressive(rng, n, p, 0.95)
    return rng, x - x.mean(axis=0)


@pytest.mark.parametrize("margin", [0, 6])
def test_forward_selection(margin):
    rng, x = wide(0)
    y = x[:, [5, 40, 41, 80]] @ rng.normal(size=(4, 2)) + 0.5 * rng.normal(size=(60, 2))
    chosen = forward_selection(x, y, 30, np.array([5]), margin).tolist()
    assert chosen == stepwise(x, y, margin, [5]) and len(chosen) > 2
    assert forward_selection(x, y, 2, np.array([5]), margin).tolist() == chosen[:2]


def test_the_random_effect_has_the_greatest_restricted_likelihood():
    rng, x = wide(1)
    fixed, y = x[:, :2], x @ rng.normal(size=90) / 5 + rng.normal(size=60)
    (v, gain), effect = reml(x @ x.T, fixed, y), RandomEffect.of(x @ x.T, fixed, y[:, None])
    close(effect.gain, gain, 1e-3)
    close(1 / effect.penalty, v[0, 1] / (x[0] @ x[1]), 0.1)
    rest = linalg.null_space(fixed.T)
    precision = rest @ np.linalg.inv(np.eye(58) + rest.T @ x @ x.T @ rest / effect.penalty) @ rest.T
    close(effect.whiten(effect.whiten(np.eye(60))), precision)
    close(effect.predict(np.eye(60)), rest @ rest.T - precision)


@pytest.mark.parametrize(("seed", "confounded"), [(2, 0), (3, 1)])
def test_a_fixed_term_is_estimated_by_gls_with_its_controls_and_propensity(seed, confounded):
    rng, x = wide(seed)
    mean, kernel, one = x @ rng.normal(size=90) / 6, x @ x.T, np.ones((60, 1))
    t = confounded * mean / 2 + rng.normal(size=60)
    y = mean + t + 4 * x[:, 7] + rng.normal(size=60)
    res = sg.sr("y ~ fixed(t) + x", {"x": x, "t": t, "y": y}, scale=False)
    t, for_y = t - t.mean(), res._model.fits.mixed_model._best(None)
    assert 7 in for_y and len(for_y) < 8
    controls = x[:, np.union1d(stepwise(x, t), for_y).astype(int)]
    smooth = np.eye(60) - np.linalg.inv(reml(kernel, one, t)[0])
    predictable = reml(kernel, np.c_[one, controls], t)[1] > 0.7
    assert predictable == confounded
    columns = np.c_[one, t, controls, smooth @ t, smooth @ smooth @ t][
        :, : None if predictable else -1
    ]
    theirs, ours = sm.GLS(y, columns, reml(kernel, columns, y)[0]).fit(), res.t_test("t")
    close([ours.effect[0], ours.sd[0]], [theirs.params[1], theirs.bse[1]], 0.01)
    assert ours.df_denom == theirs.df_resid
    close(res.anova().pvalue["t"], ours.pvalue)


def test_one_column_is_tested_by_gls_given_its_likes_and_the_best_of_the_others():
    rng, x = wide(4)
    y = x @ rng.normal(size=90) / 6 + 3 * x[:, 7] + 2 * x[:, 50] + rng.normal(size=60)
    model = sg.sr("y ~ x", {"x": x, "y": y}, scale=False)._model.fits.mixed_model
    picked = sorted({*stepwise(x, x[:, 50], barred=[50]), *model._best(None)} - {50})
    fixed, others = sm.add_constant(x[:, picked]), np.delete(x, 50, axis=1)
    theirs = sm.GLS(y, np.c_[fixed, x[:, 50]], reml(others @ others.T, fixed, y)[0]).fit()
    found = model.test(np.array([50]), None)
    close([found.statistic, found.df_resid], [theirs.tvalues[-1] ** 2, theirs.df_resid], 0.01)


def test_a_block_has_the_best_of_five_tests():
    rng, x = wide(5)
    u = np.linalg.svd(x, full_matrices=False)[0]
    y = 6 * u[:, 6] + rng.normal(size=60)
    theirs = sm.OLS(y, sm.add_constant(u[:, :8])).fit()
    found = sg.sr("y ~ x", {"x": x, "y": y}, scale=False).anova().iloc[0]
    close(found[:3], [8, 51, theirs.fvalue])
    close(found.pvalue, 5 * theirs.f_pvalue)


def test_the_tree_is_descended_while_the_adjusted_pvalue_allows():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(50, 2)), 4, axis=1) + 0.1 * rng.normal(size=(50, 8))
    known = {tuple(range(8)): 0.004, (0, 1, 2, 3): 0.01, (4, 5, 6, 7): 0.0201, (5,): 0.001}

    def sets(alpha, singles):
        found = significant_sets(x, lambda g: known.get(tuple(g), 1.0), np.array(singles), alpha)
        return {tuple(members): pytest.approx(pvalue) for members, pvalue in found}

    assert sets(0.05, []) == {(0, 1, 2, 3): 0.01 * 2 / 0.8}
    assert sets(0.05, [5, 6]) == {(0, 1, 2, 3): 0.025, (5,): 0.001 * 8 / 0.2}
    assert sets(0.02, [5]) == {tuple(range(8)): 0.005}
    assert not sets(0.004, [5])


def test_a_band_is_trimmed_wherever_the_tree_cuts_it():
    _, x = wide(0)
    for peak in range(0, 80, 7):
        band = set(range(peak, peak + 10))
        ((members, pvalue),) = significant_sets(
            x, lambda g, band=band: 1e-3 if band <= set(g) else 1.0, np.zeros(0), 0.05
        )
        assert band <= set(members) and len(members) <= 20 and np.ptp(members) < len(members)
        assert 1e-3 * 2 / 0.4 <= pvalue < 0.05


def test_sets_with_residuals_rest_on_exact_f_tests():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 4))
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    y = 0.6 * x[:, 0] + rng.normal(size=80)
    full = sm.OLS(y, sm.add_constant(x)).fit()
    found = sg.sr("y ~ x", {"x": x, "y": y}).significant_sets()
    assert found.predictors.tolist() == [["x[0]", "x[1]"]] and found["size"][0] == 2
    close(found.pvalue, max(full.f_pvalue, 2 * full.f_test("x1, x2").pvalue) / 0.8)


@settings(max_examples=8)
@given(st.integers(0, 200), st.floats(1e-6, 1e6))
def test_one_strong_column_is_found_in_any_order_and_units(seed, unit):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(60, 150))).add_prefix("x")
    data = data.assign(y=3 * data.x9 + rng.normal(size=60))
    other = data.sample(frac=1, random_state=seed).iloc[:, ::-1] * unit
    found, again = (sg.sr("y ~ .", each).significant_sets(0.001) for each in (data, other))
    assert ["x9"] in found.predictors.tolist()
    close(np.log(again.pvalue.min()), np.log(found.pvalue.min()), 1e-6)


def test_a_band_of_gasoline():
    x = dataset("gasoline").drop(columns=["octane", "train"], errors="ignore")
    mean = x.iloc[:, 150:160].sum(axis=1)
    data = x.assign(y=20 * mean / mean.std() + np.random.default_rng(0).normal(size=60))
    (members,) = sg.sr("y ~ .", data).significant_sets().predictors
    assert len(members) <= 30 and set(members) & set(x.columns[150:160])
