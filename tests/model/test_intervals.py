"""The default intervals and the posterior, against dense algebra."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import KFold, TimeSeriesSplit

import sigmodels as sg
from tests import dense, oracle
from tests.support import arrays, close, collinear, left_of

sr = partial(sg.sr, scale=False)
NEW = collinear(5, 40, seed=9)


def setting(n, p, r, seed, weighted=False, noise=2.0):
    frame = collinear(n, p, r, seed, noise).assign(w=np.linspace(1, 3, n) if weighted else 1.0)
    data = dense.Data(*arrays(frame), frame.w)
    new = NEW.assign(w=2.0 if weighted else 1.0)
    return (
        frame,
        f"{left_of(frame)} ~ x1 + ... + x{p}",
        data,
        new,
        arrays(new)[0][:, :p] - data.x_mean,
    )


def check(res, new, mean_variance, mean_df, new_variance, new_df):
    found = res.get_prediction(new).summary_frame(0.1)
    half = stats.t.ppf(0.95, new_df) * np.sqrt(new_variance)
    close(found.obs_ci_upper - found["mean"], half, 1e-7)
    mean_sd = np.sqrt(np.minimum(mean_variance, new_variance))
    close(found.mean_se, mean_sd, 1e-7)
    close(
        found["mean"] - found.mean_ci_lower,
        np.minimum(stats.t.ppf(0.95, mean_df) * mean_sd, half),
        1e-7,
    )


def by_least_squares(data, j, x, distance, known=None):
    variance = known or np.sum(data.resid[:, j] ** 2) / data.df
    leverage = 1 / data.weight + dense.quadratic(x, np.linalg.inv(data.a))
    return variance * leverage + (x @ distance) ** 2, np.inf if known else data.df


@pytest.mark.parametrize(("n", "p", "known"), [(81, 4, None), (30, 8, 3.0), (20, 40, 3.0)])
@pytest.mark.parametrize(("r", "weighted"), [(1, False), (2, True)])
def test_with_ample_rows_or_a_known_variance(n, p, known, r, weighted):
    frame, formula, data, new, x = setting(n, p, r, 0, weighted)
    res = sr(formula, frame, ncomp=2, weights="w", noise_variance=known)
    for j in range(r):
        one, ridge = res[f"y{j + 1}"], dense.Ridge(data, j, known)
        distance, df = one.params[1:].to_numpy() - ridge.coef, np.inf if known else n - 1
        error = ridge.variance * ridge.leverage(x) + (x @ distance) ** 2
        means = by_least_squares(data, j, x, distance, known) if data.df else (error, df)
        check(one, new, *means, error + ridge.variance / new.w, df)


def held_out_errors(formula, frame, splits, depth):
    """Return each fold's (depth + 1, rows, r) whitened errors, from fits of its own."""
    found = []
    for train, test in splits:
        res, rows = sr(formula, frame.iloc[train], ncomp=0, weights="w"), frame.iloc[test]
        predictions = [res.update(ncomp=k).predict(rows).to_numpy() for k in range(depth + 1)]
        errors = arrays(rows)[1] - np.reshape(predictions, (depth + 1, len(test), -1))
        found.append(errors * np.sqrt(rows[["w"]].to_numpy()))
    return found


@pytest.mark.parametrize(
    ("n", "p", "r", "splitter", "ncomp", "seed"),
    [
        *((24, 40, 1, KFold(6), None, seed) for seed in range(4)),
        (24, 40, 2, KFold(5), None, 0),
        (24, 40, 1, TimeSeriesSplit(2), 2, 0),
        (40, 5, 2, KFold(3), 1, 1),
        (80, 4, 1, KFold(4), 2, 0),
        *((30, 12, 1, KFold(10), None, seed) for seed in range(3)),
        (30, 12, 1, KFold(10), 3, 4),
    ],
)
def test_with_few_rows(n, p, r, splitter, ncomp, seed):
    frame, formula, data, new, x = setting(n, p, r, seed, weighted=seed % 2 == 0)
    splits, depth = list(splitter.split(frame)), ncomp or 7
    res = sr(formula, frame, cv=splits, select="cv", ncomp=ncomp, max_ncomp=depth, weights="w")
    errors = held_out_errors(formula, frame, splits, depth)
    sse, per_unit = np.array([np.sum(e**2, axis=1) for e in errors]), 1 / np.sum(data.y**2, axis=0)
    k, optimism = ncomp or np.argmin(sse.sum(axis=0) @ per_unit), np.ones(r)
    if ncomp is None:
        others = [
            np.argmin(np.delete(sse, f, axis=0).sum(axis=0) @ per_unit) for f in range(len(sse))
        ]
        optimism = np.maximum(sum(own[c] for own, c in zip(sse, others)) / sse.sum(axis=0)[k], 1)
    assert res.ncomp == k
    rows = np.concatenate([test for _, test in splits])
    if isinstance(splitter, TimeSeriesSplit):  # which takes the leverages of leave-one-out
        splits = [(np.delete(np.arange(n), i), [i]) for i in rows]
    for j in range(r):
        one, ridge = res[f"y{j + 1}"], dense.Ridge(data, j)
        mse = (
            ridge.held_out_errors(arrays(frame)[1][:, j], np.arange(n))
            if n < 10 * p
            else ridge.generalised_errors(ridge.y)
        )
        ridge.use(np.sqrt(ridge.penalty * ridge.grid[mse.argmin()]))
        distance = one.params[1:].to_numpy() - ridge.coef
        factors = 1 + np.concatenate([ridge.held_out_leverage(*split) for split in splits])
        studentized = np.concatenate([e[k, :, j] for e in errors]) ** 2 / factors
        measured = studentized.mean() * optimism[j]
        counted = np.mean((data.rows[rows] @ distance) ** 2 / factors)
        variance = max(measured - counted, min(measured, ridge.variance))
        error = (
            variance * ridge.leverage(x) + min(measured / ridge.variance, 1) * (x @ distance) ** 2
        )
        df = min(n - 1, 2 * len(rows) * studentized.mean() ** 2 / studentized.var())
        if data.df:
            means = by_least_squares(data, j, x, distance)
        else:
            means = error + max(variance - dense.least_noise(data, j), 0) / frame.w.mean(), df
        check(one, new, *means, error + variance / new.w, df)


@pytest.mark.parametrize(("n", "p", "known"), [(20, 30, None), (20, 30, 2.0), (25, 6, None)])
@pytest.mark.parametrize("r", [1, 2])
def test_the_posterior(n, p, known, r):
    frame, formula, data, _, _ = setting(n, p, r, 1, weighted=True)
    res = sr(formula, frame, ncomp=2, cov_type="posterior", weights="w", noise_variance=known)
    for j in range(r):
        one, ridge = res[f"y{j + 1}"], dense.Ridge(data, j, known)
        slopes = ridge.mean_squared_error(one.params[1:].to_numpy())
        to_params = np.vstack([-data.x_mean, np.eye(p)])
        expected = to_params @ slopes @ to_params.T
        expected[0, 0] += ridge.chances @ ridge.variances / data.weight
        close(one.cov_params(), expected, 1e-7)
        half = stats.t.ppf(0.975, np.inf if known else n - 1) * np.sqrt(expected.diagonal())
        close(one.conf_int()[1] - one.params, half, 1e-7)


def test_the_posterior_correlates_responses_as_their_residuals():
    frame = collinear(20, 30).assign(y2=lambda d: 3 - 2 * d.y1)
    covariance = sr("y1 + y2 ~ .", frame, ncomp=2, cov_type="posterior").cov_params()
    close(covariance.loc["y1", "y2"], -2 * covariance.loc["y1", "y1"], 1e-7)


@pytest.mark.parametrize(("n", "p"), [(14, 6), (12, 20)])
def test_linearized_intervals_have_satterthwaites_degrees_of_freedom(n, p):
    frame = collinear(n, p)
    x, y = arrays(frame)
    res = sr("y1 ~ .", frame, ncomp=2, cov_type="linearized")
    hat = oracle.jacobian(lambda y: sr("y ~ x", {"x": x, "y": y}, ncomp=2).fittedvalues, y)
    form = (np.eye(n) - hat).T @ (np.eye(n) - hat)
    df = np.trace(form) ** 2 / np.trace(form @ form)
    close((res.conf_int()[1] - res.params) / res.bse, np.full(p + 1, stats.t.ppf(0.975, df)), 1e-6)
    close(res.scale, res.ssr / np.trace(form), 1e-6)


def test_coefficients_that_dependent_predictors_leave_open():
    frame = collinear(30, 3).assign(x4=lambda d: d.x1 - d.x2, x5=2.0)
    data, res = dense.Data(*arrays(frame)), sr("y1 ~ .", frame)
    for each in res, res.update(cov_type="HC1"):
        for values in each.bse, each.pvalues, each.conf_int()[0], each.cov_params()["x3"]:
            assert values.index[values.isna()].tolist() == ["x1", "x2", "x4"]
    null = np.array([1, -1, 0, -1, 0]) / np.sqrt(3)
    estimable = np.sum(data.resid**2) / data.df * np.linalg.pinv(data.a, 1e-10)
    close(res.t_test("x1 + x2").sd ** 2, estimable[:2, :2].sum())
    # A row that breaks the dependence is as uncertain as the estimate is large.
    off = pd.DataFrame([arrays(frame)[0].mean(axis=0) + null], columns=frame.columns[1:])
    variance = res.update(cov_type="classical").get_prediction(off).se_mean ** 2
    close(variance, np.sum(data.least_squares**2) + np.sum(data.resid**2) / data.df / 30)
