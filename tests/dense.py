"""The manual's mathematics in n x n and p x p matrices, sharing nothing with the package."""

import numpy as np
from scipy import linalg, optimize, stats


class Data:
    """Rows whitened by weights, in a basis orthogonal to the constant."""

    def __init__(self, x, y, weights=None):
        self.root = np.sqrt(np.ones(len(x)) if weights is None else np.asarray(weights))
        self.weight = np.sum(self.root**2)
        self.x_mean, self.y_mean = (self.root**2 @ a / self.weight for a in (x, y))
        self.rows = self.root[:, None] * (x - self.x_mean)
        off = linalg.null_space(self.root[None]).T * self.root
        self.x, self.y = off @ x, off @ y
        self.n, self.p = len(x), x.shape[1]
        self.rank = np.linalg.matrix_rank(self.x)
        self.df = self.n - 1 - self.rank
        self.a = self.x.T @ self.x
        self.least_squares = np.linalg.pinv(self.x) @ self.y
        self.resid = self.y - self.x @ self.least_squares
        self.eigenvalues = linalg.svdvals(self.x)[: self.rank] ** 2

    def inverse(self, penalty):
        return np.linalg.inv(self.a + penalty * np.eye(self.p))

    def penalties(self):
        """Return the grid, and a prior that is uniform in log(1 + degrees of freedom)."""
        unexplained = np.sum(self.resid**2, axis=0) / np.sum(self.y**2, axis=0)
        closeness = min(unexplained.min() / self.df, 1) if self.df else 1
        grid = np.geomspace(self.eigenvalues[-1] * closeness / 300, self.eigenvalues[0] * 300, 80)
        step = 1e-20j  # the derivative by a complex step
        df = np.sum(self.eigenvalues / (self.eigenvalues + grid[:, None] * np.exp(step)), axis=1)
        density = -np.log(1 + df).imag
        return grid, density / density.sum()


class Ridge:
    """One response's posterior over the penalty."""

    def __init__(self, data, response, known=None):
        self.data, self.y = data, (y := data.y[:, response])
        self.grid, prior = data.penalties()

        def covariance(penalty):
            return np.eye(len(y)) + data.x @ data.x.T / penalty

        def variance(penalty):
            return known or y @ np.linalg.solve(covariance(penalty), y) / len(y)

        self.variances = np.array([variance(each) for each in self.grid])
        log_likelihood = np.array(
            [
                -np.linalg.slogdet(v * covariance(each))[1] / 2
                - y @ np.linalg.solve(v * covariance(each), y) / 2
                for each, v in zip(self.grid, self.variances)
            ]
        )
        self.chances = prior * np.exp(log_likelihood - log_likelihood.max())
        self.log_evidence = np.log(self.chances.sum()) + log_likelihood.max()
        self.chances /= self.chances.sum()
        self.penalty = np.exp(self.chances @ np.log(self.grid))
        self.variance = variance(self.penalty)
        self.coefs = np.array([data.inverse(each) @ data.x.T @ y for each in self.grid])
        self.coef = data.inverse(self.penalty) @ data.x.T @ y

    def held_out_errors(self, y, groups):
        """Return the mean squared error at each penalty, refitting without each group."""
        z, errors = np.column_stack([self.data.root, self.data.rows]), []
        for test in (groups == g for g in np.unique(groups)):
            gram, cross = z[~test].T @ z[~test], z[~test].T @ (self.data.root * y)[~test]
            coefs = np.linalg.solve(
                gram + np.multiply.outer(self.grid, np.diag([0] + [1] * self.data.p)), cross
            )
            errors.append((self.data.root * y)[test, None] - z[test] @ coefs.T)
        return np.mean(np.vstack(errors) ** 2, axis=0)

    def generalised_errors(self, y):
        hats = [self.data.x @ self.data.inverse(each) @ self.data.x.T for each in self.grid]
        return np.array(
            [self.data.n * np.sum((y - h @ y) ** 2) / (len(y) - np.trace(h)) ** 2 for h in hats]
        )

    def use(self, penalty):
        self.penalty, self.coef = penalty, self.data.inverse(penalty) @ self.data.x.T @ self.y

    def leverage(self, centred):
        return 1 / self.data.weight + quadratic(centred, self.data.inverse(self.penalty))

    def held_out_leverage(self, train, test):
        """Return the leverage of whitened rows in a fit to others, with the constant unshrunk."""
        z = np.column_stack([self.data.root, self.data.rows])
        precision = z[train].T @ z[train] + np.diag([0] + [self.penalty] * self.data.p)
        return quadratic(z[test], np.linalg.inv(precision))

    def mean_squared_error(self, coef):
        """Return E (beta - coef)(beta - coef)', with the spread between penalties axis by axis."""
        within = sum(
            c * v * self.data.inverse(each)
            for c, v, each in zip(self.chances, self.variances, self.grid)
        )
        mean = self.chances @ self.coefs
        axes = np.linalg.svd(self.data.x)[2][: self.data.rank]
        between = self.chances @ ((self.coefs - mean) @ axes.T) ** 2
        return within + axes.T * between @ axes + np.outer(coef - mean, coef - mean)


def quadratic(rows, matrix):
    return np.einsum("ij,jk,ik->i", rows, matrix, rows)


def least_noise(data, response):
    """Return the lower bound on the noise that the minor half of the components gives."""
    u, s, _ = np.linalg.svd(data.x)
    z, s = (u.T @ data.y[:, response])[data.rank // 2 :], s[data.rank // 2 :]
    spreads = 1 + s**2 / data.penalties()[0][:, None]
    variances = np.mean(z**2 / spreads, axis=1)
    deviance = len(z) * np.log(variances) + np.log(spreads).sum(axis=1)
    room = deviance.min() + stats.chi2.ppf(0.9, 1) - deviance
    return np.min(variances[room >= 0] * np.exp(-np.sqrt(2 * room[room >= 0] / len(z))))


def likelihood_ratio(x, y, scores=None):
    """Return twice the gain in restricted likelihood from X X' / penalty in the rows' covariance.

    The responses may have any covariance. The likelihood is that of contrasts off the scores.
    """
    off = np.eye(len(y)) if scores is None or not scores.size else linalg.null_space(scores.T)
    e, kernel, values = off.T @ y, off.T @ x @ x.T @ off, linalg.svdvals(x) ** 2

    def deviance(log_penalty):
        v = np.eye(len(e)) + kernel * np.exp(-log_penalty)
        log_dets = [np.linalg.slogdet(each)[1] for each in (v, e.T @ np.linalg.solve(v, e))]
        return e.shape[1] * log_dets[0] + len(e) * log_dets[1]

    least = values[values > 1e-12 * values[0]][-1]
    grid = np.linspace(np.log(least / 300), np.log(values[0] * 300), 500)
    return max(deviance(np.inf) - min(map(deviance, grid)), 0)


def f_with_moments(statistic, mean, variance, numerator_df):
    """Return the tail of the multiple of an F variable that has this mean and variance."""
    df = optimize.brentq(
        lambda b: (
            stats.f.var(numerator_df, b) / stats.f.mean(numerator_df, b) ** 2 - variance / mean**2
        ),
        4 + 1e-9,
        1e7,
        xtol=1e-12,
    )
    return stats.f.sf(statistic / mean * stats.f.mean(numerator_df, df), numerator_df, df)


def hotelling_lawley(trace, r, q, nu):
    """Return the tail of nu tr(H E^-1), from its exact mean and variance."""
    mean = r * q / (nu - r - 1)
    variance = (
        2 * r * q * (nu - 1) * (nu + q - r - 1) / ((nu - r) * (nu - r - 1) ** 2 * (nu - r - 3))
    )
    return f_with_moments(trace / nu, mean, variance, r * q)
