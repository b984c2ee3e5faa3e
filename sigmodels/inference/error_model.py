"""Estimated GLS: the parameters of P, by restricted maximum likelihood.

The likelihood is that of the full model, so that P does not depend on the method or its count.
Where the full model leaves too few residuals, it is the ridge model's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sigmodels.core.arrays import Array, Index, ratio, squares
from sigmodels.core.columns import Selection, block_length, blocks
from sigmodels.core.compress import compress
from sigmodels.core.problem import Problem
from sigmodels.core.rows import Rows
from sigmodels.core.whitening import Autoregressive, Independent
from sigmodels.inference.ridge import Ridge

MAX_CORRELATION = 0.999


@dataclass(frozen=True)
class ErrorEstimates:
    """The estimated parameters of P, their standard errors, and their cost to ``NoiseModel``."""

    values: Array
    standard_errors: Array
    inflation: float
    wobble: float


def estimate_ar1(rows: Rows, gaps: Index, scale: bool) -> tuple[Autoregressive, ErrorEstimates]:
    """Estimate rho in P = rho^|s - t|, where row t comes ``gaps[t]`` steps after the one before."""
    from scipy.optimize import minimize_scalar

    likelihood = _Likelihood(rows, scale)
    rows, q = likelihood.rows, rows.width

    def carry(rho: float, steps: Index) -> Array:
        return np.asarray(rho**steps * (steps > 0))

    # Whitening mixes each row with the one before, so such pairs can be compressed once for all.
    def pairs(at: Selection) -> Array:
        numbers = np.arange(at.start, at.stop) if isinstance(at, slice) else at
        return np.hstack([rows.read(at), rows.read(np.maximum(numbers - 1, 0))])

    adjacent, apart = np.flatnonzero(gaps == 1), np.flatnonzero(gaps != 1)
    most = compress(pairs, 2 * q, [adjacent]).root if len(adjacent) > 2 * q else pairs(adjacent)
    both, steps = np.vstack([most, pairs(apart)]), np.append(np.ones(len(most), int), gaps[apart])

    bounds = (-MAX_CORRELATION, MAX_CORRELATION)
    spans, lengths = np.unique(gaps, return_counts=True)

    def problem_at(rho: Array | float) -> Problem:
        c = carry(float(np.clip(np.ravel(rho)[0], *bounds)), steps)[:, None]
        white = (both[:, :q] - c * both[:, q:]) / np.sqrt(1 - c**2)
        return Problem.of(rows.replaced_by(white, rows.nobs), False)

    def deviance(rho: float) -> float:
        return likelihood.deviance(
            problem_at(rho), lengths[1:] @ np.log1p(-(rho ** (2 * spans[1:])))
        )

    rho = float(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-7}).x)
    step = min(1e-2, (1 - abs(rho)) / 2)
    curvature = (deviance(rho + step) - 2 * deviance(rho) + deviance(rho - step)) / step**2
    error = np.sqrt([2 / curvature if curvature > 2 else (1 - rho**2) / rows.nobs])
    cost = likelihood.cost(problem_at, np.array([rho]), error[None])
    return Autoregressive(carry(rho, gaps)), ErrorEstimates(np.array([rho]), error, *cost)


def estimate_log_variance(rows: Rows, z: Array, scale: bool) -> tuple[Independent, ErrorEstimates]:
    """Estimate g in log P = z g, for (n, j) centred covariates z of full rank."""
    from scipy.optimize import minimize

    likelihood = _Likelihood(rows, scale)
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
        problem = Problem.of(white, False)
        left, errors = map(np.concatenate, zip(*likelihood.residual_shares(white, problem)))
        information = (basis.T * left**2 / rows.n_responses) @ basis / 2 + prior * np.eye(len(g))
        value = likelihood.deviance(problem, 0.0) + prior * g @ g
        return float(value - start) / size, (basis.T @ (left - errors) + 2 * prior * g) / size

    start = likelihood.deviance(likelihood.plain, 0.0)
    zero, options = np.zeros(z.shape[1]), {"gtol": 1e-8, "ftol": 1e-14, "maxfun": 100}
    g = minimize(deviance, zero, jac=True, bounds=[(-8, 8)] * len(zero), options=options).x
    back = np.linalg.inv(triangle)
    values, axes = np.linalg.eigh(np.linalg.pinv(information))
    root = axes * np.sqrt(np.maximum(values, 0.0))
    # The sign of each axis is an accident of the rows' order, so the cost is taken both ways.
    problem_at = cache(lambda g: Problem.of(whitened(np.array(g)), False))
    cost = np.mean(
        [likelihood.cost(lambda g: problem_at(tuple(g)), g, way * root.T) for way in (1, -1)],
        axis=0,
    )
    return Independent(np.exp(basis @ g / 2)), ErrorEstimates(
        back @ g, np.sqrt(squares(back @ root)), *cost
    )


class _Likelihood:
    """The likelihood of P, summed over the responses, with the coefficients integrated out."""

    def __init__(self, rows: Rows, scale: bool) -> None:
        self.plain, self.rows = Problem.of(rows, scale), rows
        self.prior = None if self.plain.testable else self.plain
        if scale:  # once and for all, so that the ridge prior does not move with P
            units = np.concatenate([[1.0], self.plain.x_scale, np.ones(rows.n_responses)])
            self.rows = replace(
                rows, read=lambda at: rows.read(at) / units, shift=rows.shift / units[1:]
            )

    def deviance(self, problem: Problem, log_det: float) -> float:
        """Return -2 log likelihood, up to a constant, of a problem whitened by P."""
        r = self.rows.n_responses
        fixed = log_det + np.log(problem.weight or 1.0)
        if self.prior is not None:
            return float(r * fixed - 2 * Ridge.of(problem, like=self.prior).evidence)
        misfit = problem.full.df * _log_rss(problem)
        return float(len(misfit) * (fixed + _log_det(problem)) + misfit.sum())

    def cost(
        self, problem_at: Callable[[Array], Problem], estimate: Array, errors: Array
    ) -> tuple[float, float]:
        """Return the inflation and wobble due to an estimate with the independent ``errors``.

        The coefficients move with the estimate. That adds to their variance, and takes as much
        again from its plug-in value (Kackar and Harville, 1984; Kenward and Roger, 1997).
        """
        inflation, wobble, m = 1.0, 0.0, self.plain.full.rank
        for error in errors if self.prior is None and m and self.plain.y_squares.any() else ():
            up, down = problem_at(estimate + error), problem_at(estimate - error)
            moved = squares((up.least_squares - down.least_squares) @ up.x.T / 2)[up.y_squares > 0]
            inflation += 2 * float(np.mean(moved / np.exp(_log_rss(up)))) * up.full.df / m
            high, low = (_log_rss(each).mean() - _log_det(each) / m for each in (up, down))
            wobble += float(high - low) ** 2 / 4
        return inflation, wobble

    def residual_shares(self, white: Rows, problem: Problem) -> Iterator[tuple[Array, Array]]:
        """Yield each row's 1 - h and e^2 / s^2, summed over the responses, a block at a time."""
        varies = problem.y_squares > 0
        if self.prior is None:
            z = problem.full.z if problem.invertible else problem.spectrum.z
            to_u = problem.inverse_root
            shrinkage, chances = np.ones((1, len(z))), varies[None] * 1.0
            variances = squares(problem.full.resid.T)[None] / problem.full.df
        else:
            ridge, z = Ridge.of(problem, like=self.prior), problem.spectrum.z
            to_u = problem.spectrum.axes / problem.spectrum.s[:, None]
            shrinkage, chances, variances = ridge.shrinkage, ridge.probabilities, ridge.variances
        for at in blocks(slice(0, white.length), max(block_length(white.width), 256)):
            constant, x, y = problem.centre(white.read(at), white.shift)
            u = x @ to_u.T
            leverage = u**2 @ shrinkage.T + ratio(constant**2, problem.weight)[:, None]
            errors = y - u @ (shrinkage[:, :, None] * z)
            shares = np.einsum("lic,lc->i", errors**2, ratio(chances, variances))
            yield (1 - leverage) @ chances.sum(axis=1), shares


def _log_rss(problem: Problem) -> Array:
    rss = np.maximum(squares(problem.full.resid.T), 1e-22 * problem.y_squares)
    return np.asarray(np.log(rss[problem.y_squares > 0]))


def _log_det(problem: Problem) -> float:
    """Return log |A|."""
    s = np.abs(problem.full.x.diagonal()) if problem.invertible else problem.spectrum.s
    return float(2 * np.log(s).sum())
