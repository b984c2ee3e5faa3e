"""Estimated GLS: the parameters of P, by restricted maximum likelihood.

The likelihood is that of the full model, so that P does not depend on the method or its count.
Where the full model leaves too few residuals, it is the ridge model's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sigmodels.inference.ridge import Ridge
from sigmodels.linalg.arrays import EXACT_FIT, Array, Index, ratio, squares
from sigmodels.linalg.compress import compress
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Autoregressive, Independent, Rows, Selection, block_length, blocks

MAX_CORRELATION = 0.999
CLEAR_GAIN = 6.6  # in deviance: a test at 0.5% of a correlation of one sign


@dataclass(frozen=True)
class ErrorEstimates:
    """The estimated parameters of P, their standard errors, and their cost to ``NoiseModel``."""

    values: Array
    standard_errors: Array
    inflation: float
    extra_variance: float


def estimate_ar1(
    rows: Rows, gaps: Index, power: float, previous: Index | None = None
) -> tuple[Autoregressive, ErrorEstimates]:
    """Estimate rho in P = rho^|s - t|, where row t comes ``gaps[t]`` steps after ``previous[t]``.

    By default that is the row before. A gap of 0 begins a series.
    """
    from scipy.optimize import minimize_scalar

    likelihood = Likelihood(rows, power)
    rows, q = likelihood.rows, rows.width
    before = np.maximum(np.arange(len(gaps)) - 1, 0) if previous is None else previous

    def carry(rho: float, steps: Index) -> Array:
        return np.asarray(rho**steps * (steps > 0))

    # Whitening mixes each row with the one before, so such pairs can be compressed once for all.
    def pairs(at: Selection) -> Array:
        return np.hstack([rows.read(at), rows.read(before[at])])

    adjacent, apart = np.flatnonzero(gaps == 1), np.flatnonzero(gaps != 1)
    most = compress(pairs, 2 * q, [adjacent]).root if len(adjacent) > 2 * q else pairs(adjacent)
    both, steps = np.vstack([most, pairs(apart)]), np.append(np.ones(len(most), int), gaps[apart])

    bounds = (-MAX_CORRELATION, MAX_CORRELATION)
    spans, lengths = np.unique(gaps, return_counts=True)

    def problem_at(rho: Array | float) -> LeastSquares:
        c = carry(float(np.clip(np.ravel(rho)[0], *bounds)), steps)[:, None]
        white = (both[:, :q] - c * both[:, q:]) / np.sqrt(1 - c**2)
        return LeastSquares.of(rows.replaced_by(white, rows.nobs))

    def deviance(rho: float) -> float:
        return likelihood.deviance(
            problem_at(rho), lengths[1:] @ np.log1p(-(rho ** (2 * spans[1:])))
        )

    def best(lower: float, upper: float, usual_gap: float = 1.0) -> float:
        """Search by the correlation across the usual gap, in which the deviance is not flat."""

        def rho_of(c: float) -> float:
            return float(np.sign(c) * abs(c) ** (1 / usual_gap))

        limits = np.sign([lower, upper]) * np.abs([lower, upper]) ** usual_gap
        found = minimize_scalar(
            lambda c: deviance(rho_of(c)), bounds=limits, options={"xatol": 1e-7}
        )
        return rho_of(found.x)

    if (usual := float(np.median(gaps[gaps > 0]))) == 1:
        rho = best(*bounds)
    else:  # across even gaps both signs fit alike, and errors that alternate are rare
        positive, negative = best(0.0, bounds[1], usual), best(bounds[0], 0.0, usual)
        rho = negative if deviance(negative) < deviance(positive) - CLEAR_GAIN else positive
    step = min(1e-2, (1 - abs(rho)) / 2)
    curvature = (deviance(rho + step) - 2 * deviance(rho) + deviance(rho - step)) / step**2
    error = np.sqrt([2 / curvature if curvature > 2 else (1 - rho**2) / rows.nobs])
    cost = likelihood.cost(problem_at, np.array([rho]), error[None])
    return Autoregressive(carry(rho, gaps), before), ErrorEstimates(np.array([rho]), error, *cost)


def estimate_log_variance(rows: Rows, z: Array, power: float) -> tuple[Independent, ErrorEstimates]:
    """Estimate g in log P = z g, for (n, j) centred covariates z of full rank."""
    from scipy.optimize import minimize

    likelihood = Likelihood(rows, power)
    basis, triangle = np.linalg.qr(z)
    basis, triangle = basis * np.sqrt(len(z)), triangle / np.sqrt(len(z))
    size = len(z) * rows.n_responses
    # A fit that can interpolate says little of the noise; a unit normal prior keeps g finite.
    prior = 0.0 if likelihood.prior is None else 1.0
    information = np.eye(z.shape[1])

    def whitened(g: Array) -> Rows:
        return likelihood.rows.whitened(Independent(np.exp(basis @ g / 2)))

    def deviance(g: Array) -> tuple[float, Array]:
        nonlocal information
        white = whitened(g)
        ols = LeastSquares.of(white)
        left, errors = map(np.concatenate, zip(*likelihood.residual_shares(white, ols)))
        information = (basis.T * left**2 / rows.n_responses) @ basis / 2 + prior * np.eye(len(g))
        value = likelihood.deviance(ols, 0.0) + prior * g @ g
        return float(value - start) / size, (basis.T @ (left - errors) + 2 * prior * g) / size

    start = likelihood.deviance(likelihood.plain, 0.0)
    zero, options = np.zeros(z.shape[1]), {"gtol": 1e-8, "ftol": 1e-14, "maxfun": 100}
    g = minimize(deviance, zero, jac=True, bounds=[(-8, 8)] * len(zero), options=options).x
    back = np.linalg.inv(triangle)
    values, axes = np.linalg.eigh(np.linalg.pinv(information))
    root = axes * np.sqrt(np.maximum(values, 0.0))
    # The sign of each axis is an accident of the rows' order, so the cost is taken both ways.
    problem_at = cache(lambda g: LeastSquares.of(whitened(np.array(g))))
    cost = np.mean(
        [likelihood.cost(lambda g: problem_at(tuple(g)), g, way * root.T) for way in (1, -1)],
        axis=0,
    )
    return Independent(np.exp(basis @ g / 2)), ErrorEstimates(
        back @ g, np.sqrt(squares(back @ root)), *cost
    )


class Likelihood:
    """The likelihood of P, summed over the responses, with the coefficients integrated out."""

    def __init__(self, rows: Rows, power: float) -> None:
        self.plain, self.rows = LeastSquares.of(rows, power), rows
        self.prior = None if self.plain.residual_support == "enough" else self.plain
        if power:  # once and for all, so that the ridge prior does not move with P
            units = np.concatenate(
                [np.ones(rows.x.start), self.plain.x_scale, np.ones(rows.n_responses)]
            )
            self.rows = replace(
                rows, read=lambda at: rows.read(at) / units, shift=rows.shift / units[1:]
            )

    def deviance(self, ols: LeastSquares, log_det: float, exact: bool = True) -> float:
        """Return -2 log likelihood, up to a constant, of a problem whitened by P."""
        r = self.rows.n_responses
        fixed = log_det + 2 * np.log(abs(ols.fixed_root.diagonal())).sum()
        if self.prior is not None:
            return float(r * fixed - 2 * Ridge.of(ols, None, self.prior, exact).evidence.sum())
        misfit = ols.df_resid * _log_rss(ols)
        return float(len(misfit) * (fixed + _log_det(ols)) + misfit.sum())

    def cost(
        self, problem_at: Callable[[Array], LeastSquares], estimate: Array, errors: Array
    ) -> tuple[float, float]:
        """Return the inflation and extra variance due to an estimate's independent ``errors``.

        The coefficients move with the estimate. That adds to their variance, and takes as much
        again from its plug-in value (Kackar and Harville, 1984; Kenward and Roger, 1997).
        """
        inflation, extra_variance, m = 1.0, 0.0, self.plain.rank
        for error in errors if self.prior is None and m and self.plain.y_squares.any() else ():
            up, down = problem_at(estimate + error), problem_at(estimate - error)
            moved = squares((up.coef - down.coef) @ up.x.T / 2)[up.y_squares > 0]
            inflation += 2 * float(np.mean(moved / np.exp(_log_rss(up)))) * up.df_resid / m
            high, low = (_log_rss(each).mean() - _log_det(each) / m for each in (up, down))
            extra_variance += float(high - low) ** 2 / 4
        return inflation, extra_variance

    def residual_shares(self, white: Rows, ols: LeastSquares) -> Iterator[tuple[Array, Array]]:
        """Yield each row's 1 - h and e^2 / s^2, summed over the responses, a block at a time."""
        varies = ols.y_squares > 0
        if self.prior is None:
            z, to_u = ols.effects, ols.inverse_root
            shrinkage, chances = np.ones((1, len(z))), varies[None] * 1.0
            variances = squares(ols.resid.T)[None] / ols.df_resid
        else:
            ridge, z = Ridge.of(ols, like=self.prior), ols.svd.z
            to_u = ols.svd.axes / ols.svd.s[:, None]
            shrinkage, chances, variances = ridge.shrinkage, ridge.probabilities, ridge.variances
        for at in blocks(slice(0, white.length), max(block_length(white.width), 256)):
            fixed, x, y = ols.split(white, at)
            u = x @ to_u.T
            leverage = u**2 @ shrinkage.T + squares(fixed)[:, None]
            errors = y - u @ (shrinkage[:, :, None] * z)
            shares = np.einsum("lic,lc->i", errors**2, ratio(chances, variances))
            yield (1 - leverage) @ chances.sum(axis=1), shares


def _log_rss(ols: LeastSquares) -> Array:
    rss = np.maximum(squares(ols.resid.T), EXACT_FIT**2 * ols.y_squares)
    return np.asarray(np.log(rss[ols.y_squares > 0]))


def _log_det(ols: LeastSquares) -> float:
    """Return log |A|."""
    s = np.abs(ols.in_range[0].diagonal()) if ols.invertible else ols.svd.s
    return float(2 * np.log(s).sum())
