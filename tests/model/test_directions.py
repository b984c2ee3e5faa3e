"""The tests of the directions, and the choice of their number, against dense algebra."""

import numpy as np
import pytest
from scipy import linalg, stats

import sigmodels as sg
from sigmodels.inference import distributions
from tests import dense
from tests.support import arrays, close, collinear, left_of


def setting(n, p, r, seed=0, noise=4.0):
    frame = collinear(n, p, r, seed, noise)
    for j in range(2, r + 1):
        frame[f"y{j}"] += frame.y1 * j / 2
    return frame, f"{left_of(frame)} ~ .", dense.Data(*arrays(frame))


def slopes(res, k):
    return res.update(ncomp=k).params.to_numpy()[1:].reshape(res.x_weights.shape[0], -1)


@pytest.mark.parametrize(("fit", "spent"), [(sg.sr, 1), (sg.pls, 3)])
@pytest.mark.parametrize("df", [7, 20])
def test_several_responses_are_whitened(fit, spent, df):
    frame, formula, data = setting(7 + df, 6, 3)
    res, error = fit(formula, frame, ncomp=2), data.resid.T @ data.resid / df
    for k in range(3):
        lack = data.x @ (data.least_squares - slopes(res, k))
        tau, free = np.trace(np.linalg.solve(error, lack.T @ lack)), 18 - spent * k
        close(res.directions.loc[k + 1, ["tau", "df"]], [tau, free])
        close(res.directions.pvalue[k + 1], dense.hotelling_lawley(tau, 3, free / 3, df), 1e-6)


@pytest.mark.parametrize(("r", "df"), [(3, 6), (9, 8), (3, 4), (3, 2)])
def test_too_few_residuals_to_whiten_them(r, df):
    frame, formula, data = setting(5 + df, 4, r)
    res, correlation = (
        sg.sr(formula, frame, ncomp=1, method="paper", response_cov="auto"),
        np.corrcoef(data.resid.T @ linalg.helmert(5 + df)),
    )
    worth = r**2 / np.clip((df * np.sum(correlation**2) - r**2) / (df - 1), r, r**2)  # Huynh-Feldt
    for k in range(2):
        lack = data.x @ (data.least_squares - slopes(res, k))
        tau, q = np.sum(lack**2 / np.sum(data.resid**2, axis=0) * df), 4 - k / r
        if df > 4:
            mean, variance = r * q * stats.f.mean(q, df), (r * q) ** 2 * stats.f.var(q, df) / worth
            pvalue = dense.f_with_moments(tau, mean, variance, q * worth)
        else:
            pvalue = stats.f.sf(tau / (r * q), q, df)
        close(res.directions.tau[k + 1], tau)
        close(res.directions.pvalue[k + 1], pvalue, 1e-6)


@pytest.mark.parametrize(("n", "p"), [(25, 6), (12, 20)])
@pytest.mark.parametrize("method", ["variance", "significance", "stepwise"])
def test_what_a_direction_adds(n, p, method):
    frame, formula, data = setting(n, p, 1)
    res = (
        sg.stepwise(formula, frame, ncomp=2)
        if method == "stepwise"
        else sg.pcr(formula, frame, order=method, ncomp=2)
    )
    rss = [np.sum((data.y - data.x @ slopes(res, k)) ** 2) for k in range(4)]
    for k in (1, 2, 3):
        df = data.df or n - 1 - k
        tau = (rss[k - 1] - rss[k]) / (np.sum(data.resid**2) if data.df else rss[k]) * df
        pool = {"variance": k, "significance": data.rank, "stepwise": p}[method] - k + 1
        close(res.directions.loc[k, ["tau", "df"]], [tau, 1])
        close(res.directions.pvalue[k], 1 - stats.f.cdf(tau, 1, df) ** pool, 1e-6)


def tracy_widom(x):
    """Return Chiani's (2014) gamma approximation to the tail."""
    return stats.gamma.sf(x + 9.84801, 46.446, scale=0.186054)


@pytest.mark.parametrize("errors", ["whitened", "pooled", "known"])
def test_the_largest_root(errors):
    frame, formula, data = setting(30, 6, 3, noise=9)
    options = {"pooled": {"response_cov": "pooled"}, "known": {"noise_variance": 250.0}}.get(
        errors, {}
    )
    res, error = sg.sr_factors(formula, frame, ncomp=1, **options), data.resid.T @ data.resid / 23
    if errors != "whitened":
        error = np.eye(3) * options.get("noise_variance", np.trace(error) / 3)
    for k, q in enumerate([6, 5]):
        lack = data.x @ (data.least_squares - slopes(res, k))
        root = linalg.eigvalsh(lack.T @ lack, error)[-1]
        if errors == "whitened":  # Johnstone (2008)
            gamma, phi = (2 * np.arcsin(np.sqrt((each - 0.5) / (22 + q))) for each in (3, q))
            sd = (
                16 / (22 + q) ** 2 / (np.sin(phi + gamma) ** 2 * np.sin(phi) * np.sin(gamma))
            ) ** (1 / 3)
            pvalue = tracy_widom((np.log(root / 23) - 2 * np.log(np.tan((phi + gamma) / 2))) / sd)
        else:  # Ma (2012), averaged over the estimate of the variance
            a, b = np.sqrt([2.5, q - 0.5])
            s2 = 1 if errors == "known" else stats.chi2.ppf(np.arange(0.5, 200) / 200, 69) / 69
            pvalue = np.mean(
                tracy_widom((root * s2 - (a + b) ** 2) / (a + b) / (1 / a + 1 / b) ** (1 / 3))
            )
        close(res.directions.loc[k + 1, ["tau", "df"]], [root, q])
        close(res.directions.pvalue[k + 1], pvalue, 1e-3)


def test_distributions_at_their_edges():
    # Pillai and Samson's F, where McKeon's has no variance to match.
    for r, q, nu in [(3, 5, 6), (4, 2, 7), (3, 2, 3)]:
        s, m, n = min(r, q), (abs(r - q) - 1) / 2, (nu - r - 1) / 2
        a, b = s * (2 * m + s + 1), max(2 * (s * n + 1), 1)
        close(
            distributions.hotelling_lawley(r, q, nu).sf(40.0),
            stats.f.sf(40 / nu * b / (s * a), a, b),
        )
    # Wilks' lambda is exactly F for two responses, and a largest root for one.
    close(distributions.wilks_sf(0.7, 2, 4, 20), stats.f.sf(np.expm1(0.35) * 19 / 4, 8, 38))
    close(distributions.wilks_sf(0.3, 1, 2, 20), stats.f.sf(np.expm1(0.3) * 10, 2, 20))
    close(distributions.wilks_sf(0.3, 1, 3, 20), stats.f.sf(np.expm1(0.3) * 20 / 3, 3, 20))
    for tail in (distributions.roy_sf, distributions.wishart_root_sf):
        close(tail(9.0, 1, 4, 20), stats.f.sf(9 / 4, 4, 20))
    close(distributions.wishart_root_sf(9.0, 4, 1, 20), stats.f.sf(9 / 4, 4, 20))


@pytest.mark.parametrize(("n", "p", "known"), [(30, 10, None), (20, 30, None), (20, 30, 9.0)])
@pytest.mark.parametrize(("fit", "r"), [(sg.sr, 1), (sg.pcr, 2)])
def test_the_count_of_least_aic_or_bic(n, p, known, fit, r):
    for seed in range(6):
        frame, formula, data = setting(n, p, r, seed, noise=3)
        res = fit(formula, frame, ncomp=0, scale=False, noise_variance=known)
        fits = [res.update(ncomp=k) for k in range(9)]
        rss, df, scale = (
            np.reshape([getattr(each, name) for each in fits], (9, r))
            for name in ("ssr", "df_model", "scale")
        )
        for select, penalty in [("aic", 2), ("bic", np.log(n))]:
            cost = penalty * (np.maximum(df, 0) + 1)
            values = n * np.log(rss) + cost if data.df else np.log(rss + cost * scale)
            values = rss / known + cost if known else values
            assert res.update(select=select, max_ncomp=8).ncomp == values.sum(axis=1).argmin()


@pytest.mark.parametrize("seed", range(6))
def test_cross_validation_stops_once_it_has_ceased_to_gain(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 70)) * np.geomspace(1, 10.0**-seed, 70)
    data = {"x": x, "y": x[:, :30] @ (1 / x[:, :30].std(axis=0)) + rng.normal(size=150)}
    curve = np.log(
        sg.sr("y ~ x", data, select="cv", scale=False, max_ncomp=70).cv.rmsep.to_numpy() ** 2
    )
    depth = 12
    while True:
        best = np.argmax(curve[: depth + 1] <= curve[: depth + 1].min() + 1e-3)
        if depth >= (enough := min(best + max(10, best // 2), 70)):
            break
        depth = enough
    assert len(sg.sr("y ~ x", data, select="cv", scale=False).cv.rmsep) == depth + 1
