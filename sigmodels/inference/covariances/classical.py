"""Least squares' exact inference, which restriction does not alter (the paper's section 2)."""

from dataclasses import replace

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.sequence import FitSequence
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.linalg.arrays import Array, squares
from sigmodels.path.fit import Fit


def find(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return s^2 A^-1."""
    ols, (noise, df) = fits.ols, error_covariance(fits)
    covariance = Covariance.kronecker(noise, ols.inverse_root)
    constant = ols.x_squares == 0
    if ols.rank < np.sum(~constant):
        # Dependent predictors leave some combinations undetermined. For new rows and joint regions,
        # let each be as large as the whole estimate, not 0. What can be estimated is not affected.
        svd, settled = ols.svd, np.flatnonzero(constant)
        basis = np.vstack([svd.axes, settled[:, None] == np.arange(len(constant))])
        covariance = Covariance.kronecker(noise, basis, np.append(1 / svd.s, 0.0 * settled))
        covariance = replace(covariance, null_sd=np.sqrt(squares(ols.coef)))
    return Uncertainty.of("classical", ols.coef, covariance, noise, df, fits.noise.pooled)


def check(fits: FitSequence, fit: Fit) -> None:
    """Refuse data that leaves no estimate of the error variance."""
    if not fits.noise.is_estimable(ols := fits.ols):
        raise ValueError(
            f"this cov_type needs residual degrees of freedom, and {ols.nobs} rows leave too few "
            f'for {ols.x.shape[1]} predictors; use "posterior" or "auto"'
        )


def error_covariance(fits: FitSequence) -> tuple[Array, Array]:
    """Return least squares' (r, r) estimate, and its (r,) degrees of freedom."""
    return fits.noise.of_residuals(fits.ols, fits.ols.resid, fits.ols.df_resid)
