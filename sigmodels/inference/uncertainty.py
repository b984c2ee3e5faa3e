"""The uncertainty of coefficients and predictions, by each ``cov_type``."""

from dataclasses import dataclass, replace

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares
from sigmodels.core.problem import Problem
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.noise import LEAST_RESIDUAL, NoiseModel
from sigmodels.inference.restriction import Restriction
from sigmodels.inference.ridge import Ridge
from sigmodels.inference.sensitivity import Sensitivity, with_fixed_directions
from sigmodels.options import CovType


@dataclass(frozen=True)
class Uncertainty:
    """All that an interval needs.

    Attributes
    ----------
    kind : str
        The ``cov_type`` that it comes from.
    centre : (r, p) array
        The coefficients that it belongs to, for the scaled predictors.
    covariance : Covariance
        Theirs.
    noise : (r,) array
        The error variance.
    df : (r,) array
        The degrees of freedom for t; infinite for the normal.
    pooled : bool
        Whether one estimate of the error variance serves all responses.
    missed : (r,) array
        A variance added to every predicted mean, for signal that the fit may have missed.
    """

    kind: str
    centre: Array
    covariance: Covariance
    noise: Array
    df: Array
    pooled: bool
    missed: Array


def identified(problem: Problem, model: NoiseModel) -> bool:
    """Say whether least squares can make inference on single coefficients."""
    active = np.count_nonzero(problem.x_squares)
    return not problem.wide or (model.variance is not None and problem.full.rank == active)


def check_possible(kind: CovType, fit: Restriction, model: NoiseModel) -> None:
    """Refuse a covariance for which the fit leaves no estimate of the error variance."""
    problem = fit.problem
    if kind in ("auto", "posterior", "jackknife") or model.has_error_df(problem):
        return
    if kind == "classical" or fit.complete:
        raise ValueError(
            f'cov_type="{kind}" needs residual degrees of freedom, and {problem.nobs} rows leave '
            f'too few for {problem.x.shape[1]} predictors; use "posterior" or "auto"'
        )


def classical(fit: Restriction, model: NoiseModel) -> Uncertainty:
    """Return the exact inference of least squares, which restriction does not alter (section 2)."""
    problem = fit.problem
    noise, df = _full_model_noise(problem, model)
    covariance = Covariance.kronecker(noise, problem.inverse_root)
    constant = problem.x_squares == 0
    if problem.full.rank < np.sum(~constant):
        # Dependent predictors leave some combinations undetermined. Rather than take those as 0,
        # let each be as large as the whole estimate. What can be estimated is not affected.
        spectrum, fixed = problem.spectrum, np.flatnonzero(constant)
        basis = np.vstack([spectrum.axes, fixed[:, None] == np.arange(len(constant))])
        covariance = Covariance.kronecker(noise, basis, np.append(1 / spectrum.s, 0.0 * fixed))
        covariance = replace(covariance, null_sd=np.sqrt(squares(problem.least_squares)))
    return _make("classical", problem.least_squares, covariance, noise, df, model)


def small_bias(fit: Restriction, model: NoiseModel) -> Uncertainty:
    """Return the paper's formula, which takes W as fixed and the bias as nil."""
    fixed, problem = with_fixed_directions(fit), fit.problem
    if model.has_error_df(problem):
        noise, df = _full_model_noise(problem, model)
    else:
        noise, df = model.covariance(fit.resid, fixed.df_resid)
    return _make("small_bias", fit.coef, fixed.covariance(noise), noise, df, model)


def linearized(fit: Restriction, cost: Sensitivity, model: NoiseModel) -> Uncertainty:
    """Return the delta method's covariance, which allows for W moving with y."""
    noise, _ = model.covariance(fit.resid, cost.df_resid)
    _, df = model.covariance(fit.resid, cost.df_t)
    return _make("linearized", fit.coef, cost.covariance(noise), noise, df, model)


def jackknife(fit: Restriction, fold_coefs: Array, noise: Array, model: NoiseModel) -> Uncertainty:
    """Return Tukey's covariance from the (K, r, p) coefficients of the folds."""
    folds = len(fold_coefs)
    deviations = (fold_coefs - fold_coefs.mean(axis=0)) * fit.problem.x_scale
    covariance = Covariance.of_terms(noise, deviations * np.sqrt((folds - 1) / folds))
    df = np.full(len(noise), folds - 1.0)
    return replace(_make("jackknife", fit.coef, covariance, noise, df, model), pooled=True)


def posterior(fit: Restriction, ridge: Ridge, model: NoiseModel) -> Uncertainty:
    """Return the fit's mean squared error under the ridge posterior, null space included."""
    problem, spectrum = fit.problem, fit.problem.spectrum
    slopes = ridge.shrinkage / spectrum.s  # of each coefficient on its z, at each penalty
    mean, noise = ridge.mean(slopes), ridge.probabilities * ridge.variances
    within = noise.T @ (slopes / spectrum.s)
    between = np.maximum(ridge.mean(slopes**2) - mean**2, 0.0) * spectrum.z.T**2
    bias = fit.coef - (mean * spectrum.z.T) @ spectrum.axes

    errors = ratio(fit.resid, np.sqrt(squares(fit.resid.T)))
    correlation = errors.T @ errors
    np.fill_diagonal(correlation, 1.0)
    covariance = Covariance.kronecker(correlation, spectrum.axes, np.sqrt(within + between)).plus(
        bias[None]
    )
    if problem.full.rank < fit.coef.shape[1]:  # in the null space, the prior is all there is
        covariance = replace(covariance, null_sd=np.sqrt(noise.T @ (1 / ridge.penalties)))
    df = np.full(len(mean), np.inf if model.variance else max(ridge.df, 1.0))
    return _make("posterior", fit.coef, covariance, np.diag(noise.sum(axis=0)), df, model)


def _full_model_noise(problem: Problem, model: NoiseModel) -> tuple[Array, Array]:
    floor = np.diag(LEAST_RESIDUAL * np.sqrt(problem.y_squares))
    resid = np.vstack([problem.full.resid * model.inflation**0.5, floor])
    noise, df = model.covariance(resid, problem.full.df)
    return noise, np.full(len(df), model.reduced_df(df[0], len(df)))


def _make(
    kind: str, centre: Array, covariance: Covariance, noise: Array, df: Array, model: NoiseModel
) -> Uncertainty:
    pooled = model.shape is not None
    return Uncertainty(kind, centre, covariance, noise.diagonal(), df, pooled, np.zeros(len(df)))
