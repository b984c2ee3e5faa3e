"""Fixed terms and sets where predictors outnumber rows, against plain dense algebra."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from scipy.cluster import hierarchy
from scipy.spatial import distance

import sigmodels as sg
from sigmodels.inference.mixed_model import RandomEffect, best_predictors, forward_selection
from sigmodels.model import sets, terms
from sigmodels.model.sets import significant_sets
from tests import dense
from tests.studies.designs import autoregressive
from tests.support import close, collinear, dataset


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


@pytest.mark.parametrize(("seed", "confounded"), [(2, 0), (3, 1), (4, 2), (5, 2)])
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
    predictable = reml(kernel, one, t)[1] > 0.7
    assert predictable == bool(confounded)
    columns = np.c_[one, t, controls, smooth @ t, smooth @ smooth @ t]
    plain, once, twice = (
        sm.GLS(y, part, reml(kernel, part, y)[0]).fit()
        for part in (columns[:, :-2], columns[:, :-1], columns)
    )
    spreads = [each.normalized_cov_params[1, 1] for each in (plain, once, twice)]
    theirs = twice if predictable and spreads[2] <= 1.5**2 * spreads[1] else once
    gap = theirs.params[1] - plain.params[1]
    by_chance = theirs.bse[1] ** 2 - spreads[0] * theirs.scale
    heeded = min(9 * spreads[0] * theirs.scale / theirs.bse[1] ** 2, 1)
    estimate = plain.params[1] + gap * np.clip(1 - by_chance / gap**2, 0, 1) * heeded
    ours = res.t_test("t")
    close([ours.effect[0], ours.sd[0]], [estimate, np.sqrt(theirs.bse[1] ** 2 + gap**2 / 2)], 0.02)
    close([res.params["t"], res.params_unbiased["t"]], [ours.effect[0]] * 2)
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


def test_a_block_has_the_likelihood_ratio_of_its_own_random_effect():
    rng, x = wide(5)
    u = np.linalg.svd(x, full_matrices=False)[0]
    y = 6 * u[:, 6] + rng.normal(size=60)
    data, res = dense.Data(x, y[:, None]), sg.sr("y ~ x", {"x": x, "y": y}, scale=False)
    found = res._model.fits.mixed_model.test(np.arange(x.shape[1]), None)
    close(found.statistic, dense.likelihood_ratio(data.x, data.y), 1e-3)
    close(found.pvalue, stats.chi2.sf(found.statistic, 1) / 2)
    close(res.anova().pvalue.iloc[0], found.pvalue, 1e-2)


def test_the_tree_is_descended_while_the_adjusted_pvalue_allows():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(50, 2)), 4, axis=1) + 0.1 * rng.normal(size=(50, 8))
    known = {tuple(range(8)): 0.004, (0, 1, 2, 3): 0.01, (4, 5, 6, 7): 0.0201, (5,): 0.001}

    def found_at(alpha, singles):
        found = significant_sets(x, lambda g: known.get(tuple(g), 1.0), np.array(singles), alpha)
        return {tuple(members): pytest.approx(pvalue) for members, pvalue in found}

    assert found_at(0.05, []) == {(0, 1, 2, 3): 0.01 * 2 / 0.8}
    assert found_at(0.05, [5, 6]) == {(0, 1, 2, 3): 0.025, (5,): 0.001 * 8 / 0.2}
    assert found_at(0.02, [5]) == {tuple(range(8)): 0.005}
    assert not found_at(0.004, [5])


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


def test_the_best_predictors_are_sought_again_on_whitened_rows():
    spectra = dataset("gasoline").filter(like="nm").to_numpy()[:, ::4]
    x, one, rng = (
        spectra - spectra.mean(axis=0),
        np.ones((60, 1)) / 60**0.5,
        np.random.default_rng(2),
    )
    y = x[:, [10, 50, 70]] @ [[900.0], [-900.0], [500.0]] + rng.normal(size=(60, 1)) / 10
    y = y - y.mean()
    effect = RandomEffect.of(x @ x.T, one, y)
    picks = [stepwise(x, y, 2)[:7], stepwise(effect.whiten(x), effect.whiten(y), 2)[:7]]
    left = effect._replace(penalty=RandomEffect.of(x @ x.T, np.c_[one, x[:, picks[1]]], y).penalty)
    picks.append(stepwise(left.whiten(x), left.whiten(y), 2)[:7])
    found = best_predictors(one, x, y, x @ x.T).tolist()
    assert found == sorted({*picks[0], *picks[1], *picks[2]}) and len(found) > len(picks[0])


def test_several_responses_and_a_factor_on_wide_data():
    rng, x = wide(6)
    g, y = np.resize(list("abc"), 60), x[:, :2] + rng.normal(size=(60, 2)) @ [[1, 0.5], [0, 1]]
    res = sg.sr("y ~ g + x", {"x": x, "g": g, "y": y})
    close(res.f_test("g[T.b], g[T.c]").pvalue, res.anova().pvalue["g"])
    close(res["y[1]"].f_test("g[T.b], g[T.c]").pvalue, res["y[1]"].anova().pvalue["g"])
    exact, known = res.t_test("g[T.b], g[T.c]"), res.bse.notna().to_numpy().ravel(order="F")
    moved = res.params.to_numpy().ravel(order="F")[known] - exact.effect
    matrix = res.cov_params().to_numpy()
    close(matrix.diagonal()[known], exact.sd**2 + moved**2)
    assert known.sum() == 4 and np.isfinite(matrix).sum() == 16
    close(exact.pvalue, 2 * stats.t.sf(abs(exact.tvalue), res["y[1]"].anova().df_resid["g"]))


@pytest.mark.parametrize(
    ("n", "p", "options", "exact"),
    [
        (40, 30, {}, True),
        (40, 37, {}, False),
        (19, 15, {}, True),
        (20, 16, {}, False),
        (40, 30, {"cov_type": "mixed"}, False),
        (19, 30, {}, False),
    ],
)
def test_sets_have_f_tests_unless_many_rows_leave_few_residuals(n, p, options, exact):
    res = sg.sr("y1 ~ .", collinear(n, p), **options)
    assert terms._sets_are_exact(res._model) == exact


@pytest.mark.parametrize(("count", "tested"), [(20, True), (21, False)])
def test_single_terms_of_wide_data_are_tested_if_they_are_few(count, tested):
    singles = " + ".join(f"x{j}" for j in range(1, count))
    res = sg.sr(f"y1 ~ fixed(x60) + {singles} + (x30 + ... + x59)", collinear(30, 60))
    pvalues = res.anova().pvalue
    assert pvalues.iloc[[0, -1]].notna().all() and (pvalues.iloc[1:-1].notna() == tested).all()


@pytest.mark.parametrize(
    ("n", "p", "options", "quick"),
    [
        (60, 200, {}, True),
        (60, 200, {"cov_type": "HC3"}, False),
        (400, 450, {}, False),
        (600, 100, {}, True),
        (800, 500, {}, False),
        (4000, 100, {"cov_type": "HC3"}, False),
    ],
)
def test_a_stored_result_has_the_sets_if_they_are_quick(n, p, options, quick):
    res = sg.sr("y1 ~ .", collinear(n, p), ncomp=1, scale=False, **options)
    assert res.findings().sets is None
    assert bool(pickle.loads(pickle.dumps(res))._model.findings["sets"]) == quick


def test_the_tree_is_wards_and_a_curve_is_cut_where_it_is_least():
    _, x = wide(3, p=40)
    unit, asked = x / np.linalg.norm(x, axis=0), []
    distances = 1 - np.corrcoef(x.T) ** 2
    cost = [distances[:k, :k].sum() / k + distances[k:, k:].sum() / (40 - k) for k in range(1, 40)]
    assert len(sets._into_runs(unit)(np.arange(40))[0]) == 1 + np.argmin(cost)
    order = np.random.default_rng(0).permutation(40)
    assert (
        sets.is_curve(unit)
        and not sets.is_curve(unit[:, order])
        and not sets.is_curve(unit[:, :20])
    )
    significant_sets(x[:, order], lambda g: asked.append(set(g)) or 0.0, np.zeros(0), 0.05)
    condensed = distance.squareform(np.sqrt(distances[np.ix_(order, order)].clip(0)), checks=False)
    nodes = hierarchy.to_tree(hierarchy.linkage(condensed, "ward"), True)[1]
    assert sorted(map(sorted, asked)) == sorted(sorted(node.pre_order()) for node in nodes)


def test_trimming_takes_thirds_and_then_eighths_and_shares_its_level():
    def pvalue(run):
        return 1e-3 * (1 + run[0] / 100) if 40 in run and 46 in run else 1.0

    run, adjusted = sets._trimmed(tuple(range(90)), 1e-4, pvalue, 0.05)
    assert (run[0], run[-1]) == (40, 46) and adjusted == pytest.approx(1.4e-3)
    _, x = wide(0)
    found = significant_sets(
        x, lambda g: 1e-5 if {0, 1} <= {*g} or {88, 89} <= {*g} else 1, [], 0.05
    )
    assert [members.tolist() for members, _ in found] == [[0, 1], [88, 89]]
    assert min(p for _, p in found) >= 1e-5 * 4 / 0.4 * (1 - 1e-9)


def test_batches_that_the_predictors_give_away_do_not_spoil_the_predictions():
    rng, batch = np.random.default_rng(0), np.arange(360) % 3
    for _ in range(10):
        x = rng.normal(size=(360, 5)) @ rng.normal(size=(5, 200)) + rng.normal(size=(3, 200))[batch]
        x += 0.5 * rng.normal(size=x.shape)
        y = x @ rng.normal(size=200) / 14 + batch + rng.normal(size=360)
        data = {"x": x, "y": y, "batch": batch}
        res = sg.sr("y ~ C(batch) + x", {name: values[:60] for name, values in data.items()})
        assert np.mean((res.predict(data) - y)[60:] ** 2) < 2.5
