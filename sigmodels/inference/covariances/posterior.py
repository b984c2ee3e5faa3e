"""The fit's mean squared error under the ridge posterior, null space included."""

from dataclasses import replace

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.sequence import FitSequence
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.linalg.arrays import ratio, squares
from sigmodels.path.fit import Fit

NOTE = (
    "The standard errors come from a ridge posterior, and include the estimate's distance "
    "from it. They assume that the true coefficients are of like size."
)


def find(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return the variance within and between the penalties, plus the fit's squared bias."""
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
