"""The delta method's covariance, which allows for W moving with y."""

from sigmodels.inference.sequence import FitSequence
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.path.fit import Fit

NOTE = (
    "The standard errors allow for the choice of directions, by the delta method, but not for "
    "the bias of those left out."
)


def find(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return s^2 J J', where J is the derivative of the coefficients."""
    cost = fits.sensitivity(fit)
    noise, _ = fits.noise.covariance(fit.resid, cost.df_resid)
    _, df = fits.noise.covariance(fit.resid, cost.df_t)
    return Uncertainty.of(
        "linearized", fit.coef, cost.covariance(noise), noise, df, fits.noise.pooled
    )
