"""The small-sample corrections of robust tests, against dense matrices."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import linalg, signal, stats

import sigmodels as sg
from sigmodels.inference import linear_model
from sigmodels.inference.sandwich import Clusters, Lags, Sandwich, Separate, _usual_lags
from tests.support import ar1_matrix, arrays, close, collinear

N, CODES = 48, np.repeat(np.arange(10), [2, 2, 3, 3, 4, 5, 6, 7, 8, 8])


def dense(kind, d=4):
    """Return a sandwich, its working correlation C, and the kernel by which e e' is multiplied."""
    rng = np.random.default_rng(0)
    u, weights = np.linalg.qr(rng.normal(size=(N, d)))[0], np.full(N, 1.1)
    resid = (np.eye(N) - u @ u.T) @ rng.normal(size=(N, 2))
    if kind == "lags":
        kernel = np.maximum(1 - np.abs(np.subtract.outer(range(N), range(N))) / 4, 0)
        places = np.arange(N), np.zeros(N, int)
        found = (
            Lags(u, weights, np.arange(N) // 4, 0.4, 4, places),
            ar1_matrix(N, 0.4),
            1.1 * kernel,
        )
    elif kind == "clusters":
        same = CODES[:, None] == CODES
        found = Clusters(u, weights, CODES, 0.4), 0.6 * np.eye(N) + 0.4 * same, 1.1 * same
    else:
        weights = rng.uniform(1, 1.1, N)
        found = Separate(u, weights, np.arange(N), 0.0), np.eye(N), np.diag(weights)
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
        one = sandwich.precision(column[:, None] @ sandwich.standardized(own.u.T @ column[:, None]))
        close([one.factor, one.df_one, one.df_trace, one.df_wishart()], [factor, df, df, df])
        close(one.wald_null(1).sf(5.0), stats.f.sf(5 / factor, 1, df))


@kinds
def test_joint_tests(kind):
    sandwich, c, kernel = dense(kind)
    own, e = sandwich.dependence, sandwich.resid[:, :1]
    a = own.u[:, :2] @ sandwich.standardized(np.eye(own.u.shape[1], 2))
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
    statistic, null = sandwich.test(a, precision._replace(df_one=20, df_trace=40), effects, e)
    close(statistic, effects.T @ np.linalg.solve(covariance, effects))
    close(null.sf(statistic), stats.f.sf(statistic / precision.factor * 19 / 40, 2, 19))

    precision = precision._replace(df_one=2.0, df_trace=4.0)  # too few for Wald's
    statistic, null = sandwich.test(a, precision, effects, e)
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
    close(
        linear_model.Test.of(*sandwich.score_test(a, e)).pvalue,
        stats.chi2.sf(df + z * np.sqrt(2 * df), df),
    )


def test_the_score_test_of_a_series_takes_off_a_trapezoid_of_products():
    sandwich, c, _ = dense("lags")
    e, off = sandwich.resid[:, :1], np.eye(N) - sandwich.dependence.u @ sandwich.dependence.u.T
    a = off @ np.random.default_rng(1).normal(size=(N, 60)) + 0.3 * e
    kernel = 1.1 * np.clip(2 - np.abs(np.subtract.outer(range(N), range(N))) / 4, 0, 1) * (a @ a.T)
    sums = (a * e).reshape(-1, 4, 60).sum(axis=1) * 1.1**0.5
    factor = np.trace(v := a.T @ c @ a) / np.trace(kernel @ off @ c @ off)
    sd = factor * np.sqrt(2 * np.sum(((1 - np.eye(12)) * (sums @ sums.T)) ** 2))
    z = (np.sum((a.T @ e) ** 2) - factor * (e.T @ kernel @ e).item()) / sd
    df = np.trace(v @ v) ** 3 / np.trace(v @ v @ v) ** 2
    close(
        linear_model.Test.of(*sandwich.score_test(a, e)).pvalue,
        stats.chi2.sf(df + z * np.sqrt(2 * df), df),
    )


def test_the_default_lags_are_andrews_or_statsmodels_within_a_quarter_of_the_rows():
    assert [_usual_lags(*each) for each in [(1000, 0.0), (1000, 0.7), (40, 0.95)]] == [6, 22, 10]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_directions_have_walds_robust_test(count):
    data = collinear(80, 4, noise=6)
    x, y = arrays(data)
    res = sg.sr("y1 ~ .", data, ncomp=count, cov_type="HC0", scale=False)
    full, free = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC0"), np.eye(4)
    free = linalg.null_space(res.x_weights.to_numpy().T) if count else free
    wald = full.wald_test(np.c_[np.zeros(4 - count), free.T], use_f=False, scalar=True)
    close(res.directions.tau[count + 1], wald.statistic)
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


def test_a_direction_of_wide_data_must_pass_a_robust_test_too():
    data, larger = collinear(24, 50, noise=4), set()
    for count in range(3):
        res = sg.sr("y1 ~ .", data, ncomp=count, cov_type="HC0", scale=False)
        robust, plain = (r.directions.loc[count + 1] for r in (res, res.update(cov_type="auto")))
        halved = 2 if robust.df == 1 else 1  # the likelihood ratio's null is on a boundary
        close(robust.pvalue, stats.chi2.sf(robust.tau, robust.df) / halved)
        assert robust.pvalue > 0.98 * plain.pvalue
        larger.add(robust.pvalue > 1.2 * plain.pvalue)
    assert True in larger


def test_clusters_are_no_signal_where_few_residuals_could_show_them():
    rng, groups, rejected = np.random.default_rng(0), np.arange(90) // 6, 0
    for _ in range(40):
        x = rng.normal(size=(15, 71))[groups] + 0.5 * rng.normal(size=(90, 71))
        res = sg.sr("y ~ x", {"x": x[:, 1:], "y": x[:, 0]}, ncomp=0, groups=groups)
        rejected += res.directions.pvalue[1] < 0.05
    assert rejected <= 4


def test_several_responses_share_one_sandwich(tmp_path):
    data = collinear(200, 3, 2)
    (x, y), res = arrays(data), sg.sr("y1 + y2 ~ .", data, ncomp=3, cov_type="HC0")
    dual = np.linalg.pinv(z := sm.add_constant(x))
    root = np.vstack([dual * e for e in (y - z @ dual @ y).T])
    close(res.cov_params(), root @ root.T)
    b, at = (dual @ y).T.ravel(), [1, 5]
    wald = b[at] @ np.linalg.solve((root @ root.T)[np.ix_(at, at)], b[at])
    close([res.f_test("x1").fvalue, res.anova().statistic["x1"]], [wald / 2] * 2)
    close(res.f_test("x1").pvalue, res.anova().pvalue["x1"])
    one = res["y1"].t_test("x1")
    df = 3 / (2 / one.df_denom + 1 / one.df_denom)
    scaled = wald / one.dist_args[2][0] ** 2 * (df - 1) / (2 * df)
    close(np.log(res.f_test("x1").pvalue), stats.f.logsf(scaled, 2, df - 1), 1e-6)

    # A stored model takes the least degrees of freedom and the greatest factor.
    res.save(tmp_path / "model.json")
    each, loaded = res["y1"].t_test("x1, x2"), sg.load(tmp_path / "model.json")["y1"]
    both = loaded.t_test("x1 - x2")
    close([both.df_denom, *both.dist_args[2]], [each.df_denom.min(), each.dist_args[2].max()])


def test_a_mean_has_nearly_the_corrections_of_its_own_test():
    data = collinear(40, 3)
    res = sg.sr("y1 ~ .", data, ncomp=3, cov_type="HC0")
    each, found = res.t_test(res.model.exog), res.get_prediction(data)
    close(found.se_mean / (each.sd * each.dist_args[2]), np.ones(40), 0.05)
    close(found.conf_int().diff(axis=1)[1] / np.diff(each.conf_int())[:, 0], np.ones(40), 0.2)
    # With directions left out, the distance from ridge is added as it is without a sandwich.
    robust, usual = (res.update(ncomp=2, cov_type=kind) for kind in ("HC0", "auto"))
    classical = res.update(cov_type="auto").get_prediction(data).se_mean ** 2
    close(
        np.median(robust.get_prediction(data).se_mean ** 2 - found.se_mean**2),
        np.median(usual.get_prediction(data).se_mean ** 2 - classical),
    )


def test_few_clusters_cannot_test_many_restrictions_by_wald():
    res = sg.sr("y1 ~ .", collinear(60, 8), groups=np.arange(60) // 10)
    with pytest.raises(ValueError, match="cannot test 8 restrictions"):
        res.f_test(np.eye(9)[1:])
    assert 0 < res.f_test(np.eye(9)[1:3]).pvalue < 1


def test_the_working_correlation_is_estimated_from_the_residuals():
    data, groups = collinear(120, 2, noise=0), np.arange(120) // 6
    e = np.random.default_rng(3).normal(size=(2, 120))
    for options, errors, rho in [
        ({"groups": groups}, e[0] + e[1][groups], 0.5),
        ({"cov_type": "HAC"}, signal.lfilter([1], [1, -0.6], e[0]), 0.6),
    ]:
        res = sg.sr("y1 ~ .", data.assign(y1=data.y1 + errors), **options)
        own = res._model.fits.linear_model.sandwich.dependence
        close(own.rho, rho, 0.25)
    assert own.length == 1 + _usual_lags(120, own.rho) and own.codes.max() == 119 // own.length
    close(res.ols.bse, res.t_test(np.eye(3)).sd)
