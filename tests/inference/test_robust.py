"""The small-sample corrections of robust tests, against dense matrices."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import sigmodels as sg
from sigmodels.inference.dependence import Clusters, Lags
from sigmodels.inference.sandwich import Sandwich, _usual_lags
from tests.support import ar1_matrix, arrays, close, collinear

N, CODES = 48, np.repeat(np.arange(10), [2, 2, 3, 3, 4, 5, 6, 7, 8, 8])


def dense(kind, d=4):
    """Return a sandwich, its working correlation C, and the kernel by which e e' is multiplied."""
    rng = np.random.default_rng(0)
    u, weights = np.linalg.qr(rng.normal(size=(N, d)))[0], np.full(N, 1.1)
    resid = (np.eye(N) - u @ u.T) @ rng.normal(size=(N, 2))
    if kind == "lags":
        kernel = np.maximum(1 - np.abs(np.subtract.outer(range(N), range(N))) / 4, 0)
        found = Lags(u, weights, np.arange(N) // 4, 0.4, 4), ar1_matrix(N, 0.4), 1.1 * kernel
    elif kind == "clusters":
        same = CODES[:, None] == CODES
        found = Clusters(u, weights, CODES, 0.4), 0.6 * np.eye(N) + 0.4 * same, 1.1 * same
    else:
        weights = rng.uniform(1, 1.1, N)
        found = Clusters(u, weights, np.arange(N), 0.0), np.eye(N), np.diag(weights)
    return Sandwich(resid, found[0]), *found[1:]


kinds = pytest.mark.parametrize("kind", ["rows", "clusters", "lags"])


@kinds
def test_the_working_model(kind):
    sandwich, c, _ = dense(kind)
    close(sandwich.dependence.correlate(np.eye(N)), c)
    white = sandwich.dependence.decorrelate(np.eye(N))
    close(white @ c @ white.T / (white @ c @ white.T)[0, 0], np.eye(N))


@kinds
def test_the_factor_is_the_bias_and_the_degrees_of_freedom_are_satterthwaites(kind):
    sandwich, c, kernel = dense(kind)
    own = sandwich.dependence
    a, off = own.u[:, :3], np.eye(N) - own.u @ own.u.T
    factors, dfs = sandwich.corrections(a)
    for column, factor, df in zip(a.T, factors, dfs):
        form = (kernel * np.outer(column, column)) @ off @ c @ off
        close(factor, max(column @ c @ column / form.trace(), 1))
        assert 0.65 < df / (form.trace() ** 2 / np.trace(form @ form)) < 1.1
        shares = column * (c @ column)
        blocks = np.bincount(own.codes, shares * own.weights * off.diagonal())
        overlap = (2 + 1 / 16) / 3 + 2 * 0.16 / 0.84 / 4 if kind == "lags" else 1
        retained = form.trace() / (own.weights @ shares)
        close(df, retained * blocks.sum() ** 2 / (blocks @ blocks) / overlap)
        one = sandwich.precision(column[:, None] @ sandwich.standardized(column[:, None]))
        close([one.factor, one.df_one, one.df_trace, one.df_wishart()], [factor, df, df, df])
        close(one.wald_null(1).sf(5.0), stats.f.sf(5 / factor, 1, df))


@kinds
def test_joint_tests(kind):
    sandwich, c, kernel = dense(kind)
    own, e = sandwich.dependence, sandwich.resid[:, :1]
    a = own.u[:, :2] @ sandwich.standardized(own.u[:, :2])
    close(a.T @ c @ a, np.eye(2))
    precision, effects = sandwich.precision(a), np.array([[1.0], [-2.0]])
    weights = own.weights * (1 - np.sum(own.u**2, axis=1))
    parts = [(a * (weights * (own.codes == g))[:, None]).T @ c @ a for g in set(own.codes)]
    close(
        precision.df_one / precision.df_trace,
        sum(np.trace(b @ b) for b in parts) / sum(np.trace(b) ** 2 for b in parts),
    )
    # A Wishart matrix on df degrees of freedom has the total variance q (q + 1) / df.
    close(6 / precision.df_wishart(), 4 / precision.df_one + 4 / precision.df_trace)
    covariance = a.T @ (kernel * (e @ e.T)) @ a
    statistic, null = sandwich.test(a, precision._replace(df_one=20, df_trace=40), effects, e, True)
    close(statistic, effects.T @ np.linalg.solve(covariance, effects))
    close(null.sf(statistic), stats.f.sf(statistic / precision.factor * 19 / 40, 2, 19))

    statistic, null = sandwich.test(a, precision, effects, e, False)
    close(statistic, 2 * 5 / covariance.trace())
    sums = np.array(
        [(a * e)[own.codes == g].T @ own.weights[own.codes == g] ** 0.5 for g in set(own.codes)]
    )
    products, apart = sums @ sums.T, 1 - np.eye(len(sums))
    lengths = products.diagonal()
    worth = np.clip(lengths @ apart @ lengths / np.sum(apart * products**2), 1, 2)
    df = max(precision.df_trace * worth / 2, precision.df_one)
    close(null.sf(statistic), stats.f.sf(statistic / 2 / precision.factor, worth, df))


def test_the_score_test_sums_products_across_clusters():
    sandwich, c, kernel = dense("clusters")
    e, off = sandwich.resid[:, :1], np.eye(N) - sandwich.dependence.u @ sandwich.dependence.u.T
    a = off @ np.random.default_rng(1).normal(size=(N, 60)) + 0.3 * e
    sums = np.array([(a * e)[g == CODES].sum(axis=0) for g in range(10)]) * 1.1**0.5
    factor = np.trace(v := a.T @ c @ a) / np.trace((kernel * (a @ a.T)) @ off @ c @ off)
    sd = factor * np.sqrt(2 * np.sum(((1 - np.eye(10)) * (sums @ sums.T)) ** 2))
    z = (np.sum((a.T @ e) ** 2) - factor * np.sum(sums**2)) / sd
    df = np.trace(v @ v) ** 3 / np.trace(v @ v @ v) ** 2
    close(sandwich.score_pvalue(a, e), stats.chi2.sf(df + z * np.sqrt(2 * df), df))


def test_the_default_lags_are_andrews_or_statsmodels_within_a_quarter_of_the_rows():
    assert [_usual_lags(*each) for each in [(1000, 0.0), (1000, 0.7), (40, 0.95)]] == [6, 22, 10]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_directions_are_tested_against_a_robust_mean(count):
    data = collinear(80, 4, noise=6)
    x, y = arrays(data)
    res = sg.sr("y1 ~ .", data, ncomp=count, cov_type="HC0", scale=False)
    before = sm.add_constant(x @ res.x_weights.to_numpy()) if count else np.ones((80, 1))
    full, small = (sm.OLS(y, each).fit() for each in (sm.add_constant(x), before))
    added = full.get_influence().hat_matrix_diag - small.get_influence().hat_matrix_diag
    close(
        res.directions.tau[count + 1],
        (4 - count) * (small.ssr - full.ssr) / (added @ full.resid**2),
    )
    res = sg.pcr("y1 ~ .", data, ncomp=count + 1, cov_type="HC1")
    theirs = sm.OLS(y, sm.add_constant(res.scores.to_numpy())).fit(cov_type="HC1")
    close(res.directions.tau[count + 1], theirs.tvalues[-1] ** 2)


@pytest.mark.parametrize("p", [4, 100])
@pytest.mark.parametrize("kind", ["cluster", "HAC"])
def test_shared_drift_is_not_an_effect_but_an_effect_is(p, kind):
    rng, groups = np.random.default_rng(0), np.arange(90) // 6
    found = []
    for effect in [0] * 20 + [3] * 5:
        x = rng.normal(size=(15, p + 2))[groups] + 0.5 * rng.normal(size=(90, p + 2))
        x[:, 2:] += x[:, 2:3]
        data = {"x": x[:, 2:], "t": x[:, 1], "y": x[:, 0] + effect * (x[:, 1] + x[:, 2])}
        options = {"groups": groups} if kind == "cluster" else {}
        res = sg.sr("y ~ fixed(t) + x", data, ncomp=0, cov_type=kind, **options)
        found.append([res.directions.pvalue[1], *res.anova().pvalue])
    rejected = np.array(found) < 0.05
    assert (rejected[:20].sum(axis=0) <= 4).all() and (rejected[20:].sum(axis=0) >= 3).all()
