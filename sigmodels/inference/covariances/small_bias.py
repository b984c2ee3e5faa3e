"""The paper's covariance, which takes W as fixed and the bias as nil."""

from sigmodels.inference.covariances.classical import check as check_least_squares
from sigmodels.inference.covariances.classical import error_covariance
from sigmodels.inference.sensitivity import with_fixed_directions
from sigmodels.inference.sequence import FitSequence
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.path.fit import Fit

NOTE = (
    "The standard errors take the directions as fixed and the bias as nil. Where directions "
    "are chosen from the response they are too small, often by far."
)


def find(fits: FitSequence, fit: Fit) -> Uncertainty:
    """Return s^2 W (W'AW)^-1 W', with least squares' s^2 if there is one."""
    fixed = with_fixed_directions(fit)
    if fits.noise.is_estimable(fits.ols):
        noise, df = error_covariance(fits)
    else:
        noise, df = fits.noise.covariance(fit.resid, fixed.df_resid)
    return Uncertainty.of(
        "small_bias", fit.coef, fixed.covariance(noise), noise, df, fits.noise.pooled
    )


def check(fits: FitSequence, fit: Fit) -> None:
    """Refuse a fit that leaves no residuals of its own."""
    if fit.complete:
        check_least_squares(fits, fit)
