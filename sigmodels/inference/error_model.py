"""Estimated GLS: the parameters of P, by restricted maximum likelihood.

The likelihood is that of the full model, so that P does not depend on the method or its count.
Where the full model leaves too few residuals, it is the ridge model's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
    """The estimated parameters of P, and their large-sample standard errors."""

    values: Array
    standard_errors: Array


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

    def deviance(rho: float) -> float:
        c = carry(rho, steps)[:, None]
        white = rows.replaced_by((both[:, :q] - c * both[:, q:]) / np.sqrt(1 - c**2), rows.nobs)
        return likelihood.deviance(
            Problem.of(white, False), np.log1p(-(carry(rho, gaps) ** 2)).sum()
        )

    bounds = (-MAX_CORRELATION, MAX_CORRELATION)
    rho = float(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-7}).x)
    step = min(1e-2, (1 - abs(rho)) / 2)
    curvature = (deviance(rho + step) - 2 * deviance(rho) + deviance(rho - step)) / step**2
    error = np.sqrt(2 / curvature) if curvature > 0 else np.nan
    return Autoregressive(carry(rho, gaps)), ErrorEstimates(np.array([rho]), np.array([error]))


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

    def deviance(g: Array) -> tuple[float, Array]:
        nonlocal information
        white = likelihood.rows.whitened(Independent(np.exp(basis @ g / 2)))
        problem = Problem.of(white, False)
        left, errors = map(np.concatenate, zip(*likelihood.residual_shares(white, problem)))
        information = (basis.T * left**2 / rows.n_responses) @ basis / 2 + prior * np.eye(len(g))
        value = likelihood.deviance(problem, 0.0) + prior * g @ g
        return (value - start) / size, (basis.T @ (left - errors) + 2 * prior * g) / size

    start = likelihood.deviance(likelihood.plain, 0.0)
    zero, options = np.zeros(z.shape[1]), {"gtol": 1e-8, "ftol": 1e-14, "maxfun": 100}
    g = minimize(deviance, zero, jac=True, bounds=[(-8, 8)] * len(zero), options=options).x
    back = np.linalg.inv(triangle)
    errors = np.sqrt(np.diag(back @ np.linalg.pinv(information) @ back.T))
    return Independent(np.exp(basis @ g / 2)), ErrorEstimates(back @ g, errors)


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
        full = problem.full
        s = np.abs(full.x.diagonal()) if problem.invertible else problem.spectrum.s
        misfit = full.df * np.log(squares(full.resid.T)[problem.y_squares > 0] + 1e-300)
        return float(len(misfit) * (fixed + 2 * np.log(s).sum()) + misfit.sum())

    def residual_shares(self, white: Rows, problem: Problem) -> Iterator[tuple[Array, Array]]:
        """Yield each row's 1 - h and e^2 / s^2, summed over the responses, a block at a time."""
        varies = problem.y_squares > 0
        if self.prior is None:
            z = problem.full.z if problem.invertible else problem.spectrum.z
            shrinkage, chances = np.ones((1, len(z))), varies[None] * 1.0
            variances = squares(problem.full.resid.T)[None] / problem.full.df
        else:
            ridge, z = Ridge.of(problem, like=self.prior), problem.spectrum.z
            shrinkage, chances, variances = ridge.shrinkage, ridge.probabilities, ridge.variances
        offset = np.append(problem.x_mean, problem.y_mean) - white.shift
        for at in blocks(slice(0, white.length), max(block_length(white.width), 256)):
            block = white.read(at)
            constant = block[:, 0]
            x, y = np.split(block[:, 1:] - np.outer(constant, offset), [white.n_predictors], axis=1)
            u = x @ problem.inverse_root.T
            leverage = u**2 @ shrinkage.T + ratio(constant**2, problem.weight)[:, None]
            errors = y - u @ (shrinkage[:, :, None] * z)
            shares = np.einsum("lic,lc->i", errors**2, ratio(chances, variances))
            yield (1 - leverage) @ chances.sum(axis=1), shares
