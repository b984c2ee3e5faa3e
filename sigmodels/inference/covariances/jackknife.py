"""Tukey's covariance, from the coefficients of the folds."""

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.sequence import FitSequence
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.path.fit import Fit

NOTE = (
    "The standard errors are the jackknife's, over the folds. They do not allow for the bias "
    "of the directions left out."
)


def find(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return (K - 1) / K times the folds' scatter about their mean."""
    fits.data.verify()
    noise, _ = fits.noise.covariance(fit.resid, fits.sensitivity(fit).df_resid)
    coefs = fits.cv.coefs(fit.count) * fits.ols.x_scale
    df = len(coefs) - 1.0
    covariance = Covariance.of_terms(noise, (coefs - coefs.mean(axis=0)) * np.sqrt(df / len(coefs)))
    # The folds' scatter has one number of degrees of freedom for all responses, as if pooled.
    return Uncertainty.of(
        "jackknife", fit.coef, covariance, noise, np.full(len(noise), df), pooled=True
    )


def check(fits: FitSequence, fit: Fit) -> None:
    """Refuse folds that do not hold out each row once, or that differ in their columns."""
    if fits.data.untuned is not None:
        raise ValueError("each fold of spectrum() has views of its own, so there is no jackknife")
    if fits.cv.folds.trains is not None:
        raise ValueError("the jackknife needs folds that hold out each row exactly once")
