"""Inference that rests on an envelope's likelihood, where other methods use the residuals."""

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares, times
from sigmodels.core.system import Spectra
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.distributions import wilks_sf
from sigmodels.inference.restriction import Restriction
from sigmodels.methods.envelope import JointModel


def joint_model(fit: Restriction) -> tuple[JointModel, Array]:
    """Return the normal model of X and Y together, and the (m, k) envelope in its coordinates."""
    model = JointModel.of(Spectra.of([fit.problem]))
    return model, fit.problem.spectrum.axes[: len(model.s)] @ fit.weights[0].T


def likelihood_ratio(fit: Restriction) -> tuple[float, int, float]:
    """Test an envelope against least squares; return the statistic, its df and its p-value.

    The statistic tends to chi-square, but that rejects far too often where p is not small beside
    n. Wilks' distribution has the same limit, and is exact for the first dimension.
    """
    model, basis = joint_model(fit)
    m, r = model.z.shape
    deviance, q = model.deviance(basis), m - fit.count
    pvalue = wilks_sf(deviance, r, q, fit.problem.df_total - m) if r * q else 1.0
    return fit.problem.nobs * deviance, r * q, pvalue


def likelihood(fit: Restriction, log_det: float) -> tuple[float, int]:
    """Return the joint log likelihood of rows whitened by P, and its number of parameters."""
    model, basis = joint_model(fit)
    llf = model.llf(basis, fit.problem.nobs) - sum(model.z.shape) * log_det / 2
    return llf, model.n_parameters(fit.count)


def most_likely_dimension(start: Restriction, penalty: float, limit: int) -> int:
    """Return the dimension of least -2 log likelihood + ``penalty`` x parameters."""
    best, least = 0, np.inf
    m, r = joint_model(start)[0].z.shape
    for u in range(min(limit, m) + 1):
        if penalty * r * u >= least:  # not even a perfect fit could now win
            break
        value = likelihood_ratio(start.at(u))[0] + penalty * r * u
        if value < least:
            best, least = u, value
    return best


def asymptotic_covariance(fit: Restriction, noise: Array) -> Covariance:
    """Return the coefficients' covariance, from the information matrix."""
    model, basis = joint_model(fit)
    root = model.covariance_root(basis, fit.problem.nobs)
    return Covariance.of_terms(noise, times(root, fit.problem.spectrum.axes[: len(model.s)]))


def standard_error_ratio(fit: Restriction) -> Array:
    """Return (r, p) asymptotic standard errors of least squares over the envelope's."""
    if fit.complete or not fit.count:
        return np.ones_like(fit.coef)
    spectrum, m = fit.problem.spectrum, len(joint_model(fit)[0].s)
    noise = squares(fit.resid.T) / fit.problem.nobs
    least_squares = np.outer(noise, squares(spectrum.axes[:m].T / spectrum.s[:m]))
    return np.sqrt(ratio(least_squares, asymptotic_covariance(fit, np.diag(noise)).variances().T))
