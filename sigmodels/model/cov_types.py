"""The uncertainty of the coefficients, for each value of ``cov_type``."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.effective_df import with_fixed_directions
from sigmodels.inference.uncertainty import Estimates, Uncertainty
from sigmodels.linalg.arrays import ratio, squares
from sigmodels.model.sequence import FitSequence
from sigmodels.options import ROBUST
from sigmodels.path.paths import Fit


def least_squares(fits: FitSequence, fit: Fit) -> Uncertainty | Estimates:
    """Return s^2 A^-1, which restriction does not alter (the paper's section 2); or a sandwich."""
    if fits.robust is not None:
        return Estimates.of(fits.robust, fits.linear_model, fits.linear_model.estimable)
    ols, constant = fits.ols, fits.ols.x_squares == 0
    noise, df = fits.noise.of_residuals(ols, ols.resid, ols.df_resid)
    covariance = Covariance.kronecker(noise, ols.inverse_root)
    if ols.rank < np.sum(~constant):
        # Dependent predictors leave some combinations undetermined. For new rows and joint regions,
        # let each be as large as the whole estimate, not 0. What can be estimated is not affected.
        svd, settled = ols.svd, np.flatnonzero(constant)
        basis = np.vstack([svd.axes, settled[:, None] == np.arange(len(constant))])
        covariance = Covariance.kronecker(noise, basis, np.append(1 / svd.s, 0.0 * settled))
        covariance = replace(covariance, null_sd=np.sqrt(squares(ols.coef)))
    return Uncertainty.of("classical", ols.coef, covariance, noise, df, fits.noise.pooled)


def of_fixed_terms(fits: FitSequence, kind: str, mixed: bool) -> Estimates:
    """Return the fixed terms' alone, and not the intercept's, which depends on every slope."""
    f, lead = fits.data.rows.n_fixed, fits.data.rows.intercept
    if f <= lead:
        return Estimates.none(kind, fits.data.rows.n_responses)
    model = fits.mixed_model.of_fixed_terms if mixed else fits.linear_model
    model = replace(model, duals=model.duals[:, :f], unseen=model.unseen[:f])
    return Estimates.of(kind, model, (np.arange(f) >= lead) & model.estimable)


def mixed(fits: FitSequence, fit: Fit) -> Estimates:
    """Return the mixed model's for the fixed terms, and any of least squares' for the rest.

    Without residuals no interval for one shrunk coefficient holds its level, so none is given.
    """
    fixed = of_fixed_terms(fits, fits.robust or "mixed", mixed=True)
    if fits.ols.wide or fits.data.options.cov_type == "mixed":
        return fixed
    others = Estimates.of(fixed.kind, fits.linear_model, fits.linear_model.estimable)
    return others.with_fixed_terms(fixed, int(fits.data.rows.intercept))


def posterior(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return ridge's variance within and between its penalties, plus the fit's squared bias."""
    ridge, (s, axes, z) = fits.ridge, fits.ols.svd
    slopes = ridge.shrinkage / s  # of each coefficient on its z, at each penalty
    mean, noise = ridge.mean(slopes), ridge.probabilities * ridge.variances
    within = noise.T @ (slopes / s)
    between = np.maximum(ridge.mean(slopes**2) - mean**2, 0.0) * z.T**2
    bias = fit.coef - (mean * z.T) @ axes

    errors = ratio(fit.resid, np.sqrt(squares(fit.resid.T)))
    correlation = errors.T @ errors
    np.fill_diagonal(correlation, 1.0)
    covariance = Covariance.kronecker(correlation, axes, np.sqrt(within + between)).plus(bias[None])
    if len(s) < fit.coef.shape[1]:  # in the null space, the prior is all there is
        covariance = replace(covariance, null_sd=np.sqrt(noise.T @ (1 / ridge.penalties)))
    df = np.full(len(mean), np.inf if fits.noise.variance else max(ridge.df, 1.0))
    return Uncertainty.of(
        "posterior", fit.coef, covariance, np.diag(noise.sum(axis=0)), df, fits.noise.pooled
    )


def small_bias(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return the paper's s^2 W (W'AW)^-1 W', with least squares' s^2 if there is one."""
    ols, fixed = fits.ols, with_fixed_directions(fit)
    if fits.noise.is_estimable(ols):
        noise, df = fits.noise.of_residuals(ols, ols.resid, ols.df_resid)
    else:
        noise, df = fits.noise.covariance(fit.resid, fixed.df_resid)
    return Uncertainty.of(
        "small_bias", fit.coef, fixed.covariance(noise), noise, df, fits.noise.pooled
    )


def linearized(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return s^2 J J', where J is the derivative of the coefficients: the delta method."""
    effective_df = fits.effective_df(fit)
    noise, _ = fits.noise.covariance(fit.resid, effective_df.df_resid)
    _, df = fits.noise.covariance(fit.resid, np.maximum(effective_df.df_t, 1.0))
    return Uncertainty.of(
        "linearized", fit.coef, effective_df.covariance(noise), noise, df, fits.noise.pooled
    )


def jackknife(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return (K - 1) / K times the scatter of the folds' coefficients about their mean."""
    fits.data.verify()
    noise, _ = fits.noise.covariance(fit.resid, fits.effective_df(fit).df_resid)
    coefs = fits.cv.coefs(fit.ncomp) * fits.ols.x_scale
    df = len(coefs) - 1.0
    # A term that the fit keeps and every fold leaves out is far from certain, though they agree.
    centre = np.where(coefs.any(axis=0), coefs.mean(axis=0), fit.coef)
    covariance = Covariance.of_terms(noise, (coefs - centre) * np.sqrt(df / len(coefs)))
    # The folds' scatter has one number of degrees of freedom for all responses, as if pooled.
    return Uncertainty.of(
        "jackknife", fit.coef, covariance, noise, np.full(len(noise), df), pooled=True
    )


def check(kind: str, fits: FitSequence, fit: Fit) -> None:
    """Refuse, when the model is fitted, a fit that this covariance cannot serve."""
    needs_residuals = kind == "classical" or (kind in ("small_bias", "linearized") and fit.complete)
    if needs_residuals and not fits.noise.is_estimable(ols := fits.ols):
        raise ValueError(
            f"this cov_type needs residual degrees of freedom, and {ols.nobs} rows leave too few "
            f'for {ols.x.shape[1]} predictors; use "posterior" or "auto"'
        )
    if kind == "jackknife" and fits.data.untuned is not None:
        raise ValueError("each fold of spectrum() has views of its own, so there is no jackknife")
    if kind == "jackknife" and fits.cv.folds.trains is not None:
        raise ValueError("the jackknife needs folds that hold out each row exactly once")


class OfShrunk(NamedTuple):
    """What finds the covariance of the shrunk estimate itself, and what a summary says of it."""

    find: Callable[[FitSequence, Fit], Uncertainty]
    note: str


# Every other ``cov_type`` is about an unbiased estimate.
OF_SHRUNK = {
    "posterior": OfShrunk(
        posterior,
        "come from a ridge posterior, and assume that the true coefficients are of like size",
    ),
    "small_bias": OfShrunk(
        small_bias, "take the directions as fixed and the bias as nil, so are often too small"
    ),
    "linearized": OfShrunk(linearized, "allow for the choice of directions, but not for the bias"),
    "jackknife": OfShrunk(jackknife, "are the jackknife's, and do not allow for the bias"),
}
UNBIASED = ("classical", "mixed", *ROBUST)
