"""What estimating P costs, and the limits for monitoring, against dense algebra."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import sigmodels as sg
from tests import dense
from tests.support import ar1_matrix, arrays, close, collinear, left_of


class GLS:
    def __init__(self, x, y, p):
        n, m = x.shape
        z, self.precision = np.column_stack([np.ones(n), x]), np.linalg.inv(p)
        self.unscaled = np.linalg.inv(z.T @ self.precision @ z)
        self.coef = self.unscaled @ z.T @ self.precision @ y
        self.rss, self.df = dense.quadratic((y - z @ self.coef).T, self.precision), n - m - 1
        self.a = np.linalg.inv(self.unscaled[1:, 1:])
        self.leverage = dense.quadratic(z, self.unscaled) * self.precision.diagonal()
        fixed = np.linalg.slogdet(p)[1] - np.linalg.slogdet(self.unscaled)[1]
        self.deviance = np.sum(self.df * np.log(self.rss) + fixed)
        self.log_variance = np.log(self.rss).mean() - np.linalg.slogdet(self.a)[1] / m


def check_cost(res, at, estimate, errors):
    """Check the factor on the coefficients' variance, and their degrees of freedom."""
    fit, inflation, wobble = at(estimate), 1.0, 0.0
    for error in errors:
        up, down = at(estimate + error), at(estimate - error)
        moved = dense.quadratic((up.coef - down.coef)[1:].T / 2, up.a) / (up.rss / up.df)
        inflation += 2 * moved.mean() / len(up.a) / len(errors)
        wobble += ((up.log_variance - down.log_variance) / 2) ** 2 / len(errors)
    bse = np.sqrt(inflation * np.outer(fit.unscaled.diagonal(), fit.rss / fit.df))
    close(res.t_test(np.eye(bse.size)).sd, bse.ravel(order="F"), 1e-4)
    r = len(fit.rss)
    df = max(1 / (1 / fit.df + r * wobble / 2), r + 4 if r > 1 else 1)
    close(res.t_test(np.eye(bse.size)[1]).df_denom, df, 1e-3)


@pytest.mark.parametrize(("r", "n"), [(1, 30), (2, 30), (3, 14)])
def test_the_cost_of_estimating_rho(r, n):
    frame = collinear(n, 3, r).ewm(alpha=0.6).mean()
    res = sg.sr(f"{left_of(frame)} ~ .", frame, sigma="ar1")
    rho, error = res.sigma_params.loc["rho"]

    def at(rho):
        return GLS(*arrays(frame), ar1_matrix(n, np.clip(rho, -0.999, 0.999)))

    step = min(0.01, (1 - abs(rho)) / 2)
    curvature = (at(rho + step).deviance - 2 * at(rho).deviance + at(rho - step).deviance) / step**2
    close(error, np.sqrt(2 / curvature if curvature > 2 else (1 - rho**2) / n), 1e-4)
    check_cost(res, at, rho, [error])


@pytest.mark.parametrize("r", [1, 2])
def test_the_cost_of_estimating_a_variance_formula(r):
    frame = collinear(40, 3, r)
    res, z = (
        sg.sr(f"{left_of(frame)} ~ .", frame, sigma="~ x1"),
        (frame.x1 - frame.x1.mean()).to_numpy(),
    )
    slope, error = res.sigma_params.loc["x1"]

    def at(slope):
        return GLS(*arrays(frame), np.diag(np.exp(slope * z)))

    close(slope, optimize.minimize_scalar(lambda g: at(g).deviance).x, 1e-4)
    close(error, (r * np.sum((z * (1 - at(slope).leverage)) ** 2) / 2) ** -0.5, 1e-4)
    check_cost(res, at, slope, [error, -error])


@pytest.mark.parametrize("scale", [False, True])
def test_without_residuals_p_is_estimated_under_the_ridge_model(scale):
    frame = collinear(16, 20, noise=6)
    x, y = arrays(frame)
    x, z = x / x.std(axis=0, ddof=1) if scale else x, stats.zscore(frame.x1.to_numpy())
    grid, prior = dense.Data(x, y).penalties()

    def deviance(p):
        ones, terms = np.ones(16), []
        for covariance in (p + x @ x.T / penalty for penalty in grid):
            inverse = np.linalg.inv(covariance)
            off = inverse - np.outer(inverse @ ones, inverse @ ones) / inverse.sum()
            log_det = np.linalg.slogdet(covariance)[1] + np.log(inverse.sum())
            terms.append(-(log_det + 15 * np.log(y[:, 0] @ off @ y[:, 0])) / 2)
        return -2 * np.log(prior @ np.exp(terms))

    rho = optimize.minimize_scalar(lambda v: deviance(ar1_matrix(16, v)), bounds=(-0.999, 0.999)).x
    close(sg.sr("y1 ~ .", frame, sigma="ar1", scale=scale).sigma_params.estimate, rho, 1e-3)
    g = optimize.minimize_scalar(
        lambda v: deviance(np.diag(np.exp(v * z))) + v**2, bounds=(-8, 8)
    ).x
    found = sg.sr("y1 ~ .", frame, sigma="~ x1", scale=scale).sigma_params.estimate
    close(found * frame.x1.std(ddof=0), g, 1e-3)


@pytest.mark.parametrize(("n", "p"), [(25, 8), (12, 30)])
def test_the_limits_of_t2_and_q(n, p):
    frame, k = collinear(n, p), 2
    res, df = sg.sr("y1 ~ .", frame, ncomp=k), n - 1 - k
    resid = (
        arrays(frame)[0] - arrays(frame)[0].mean(axis=0)
    ) - res.scores.to_numpy() @ res.x_loadings.to_numpy().T
    w = resid.T @ resid
    t1, t2, t3 = (np.trace(np.linalg.matrix_power(w, j)) for j in (1, 2, 3))
    # Solve the Wishart's moment equations for the traces of the powers of its covariance.
    first = t1 / df
    second = np.linalg.solve([[df * (df + 1), df], [2 * df, df**2]], [t2, t1**2])[0]
    cubic = [
        [df**2 + 3 * df + 4, 3 * (df + 1), 1],
        [4 * (df + 1), df**2 + df + 4, df],
        [8, 6 * df, df**2],
    ]
    third = np.linalg.solve(df * np.array(cubic), [t3, t1 * t2, t1**3])[0]

    def pearson(first, second, third):
        shape = max(second**3 / third**2, 1)
        return first + (stats.chi2.isf(0.05, shape) - shape) * np.sqrt(second / shape)

    monitor = replace(res._model.monitor, limits=None)  # as where the rows are not at hand
    training, new = (
        pd.Series(monitor.at(0.05, own)[0], ["t2_limit", "q_limit"]) for own in (True, False)
    )
    close(training.t2_limit, (n - 1) ** 2 / n * stats.beta.isf(0.05, k / 2, df / 2))
    close(new.t2_limit, k * (n**2 - 1) / (n * (n - k)) * stats.f.isf(0.05, k, n - k))
    close(training.q_limit, df / n * pearson(first, second, third))
    # A new row's residual is multiplied by 1 + its leverage, which is itself a multiple of an F.
    leverage = stats.f(k, df + 1, scale=k / (df + 1))
    mean, spread = 1 + leverage.mean(), leverage.var() / (1 + leverage.mean()) ** 2
    second, third = second * (1 + 1 / df), third * (1 + 1 / df) ** 3
    moments = first, second + spread * first**2 / 2, third + 1.5 * spread * first * second
    close(new.q_limit, (1 + 1 / n) * mean * pearson(*moments))
