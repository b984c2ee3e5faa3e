"""Least squares' sandwich covariances: for unequal variances, clusters and time series."""

from sigmodels.inference.covariances import mixed
from sigmodels.inference.estimates import Estimates
from sigmodels.inference.sequence import FitSequence
from sigmodels.path.fit import Fit

NOTE = (
    "The standard errors are robust ones, as in statsmodels. The p-values and intervals also allow "
    "for their bias and noise in small samples."
)


def find(fits: FitSequence, fit: Fit) -> Estimates:
    """Return the sandwich of least squares or, if that has no residuals, of the mixed model."""
    assert fits.robust is not None
    if fits.ols.wide:
        return mixed.find(fits, fit)
    return Estimates.of(fits.robust, fits.linear_model, fits.linear_model.estimable)
