"""The table of covariances, one for each value of ``cov_type``."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sigmodels.inference.covariances import (
    classical,
    jackknife,
    linearized,
    mixed,
    posterior,
    robust,
    small_bias,
)
from sigmodels.inference.estimates import Estimates
from sigmodels.inference.sequence import FitSequence
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.options import ROBUST
from sigmodels.path.fit import Fit


class CovarianceType(NamedTuple):
    """One way to find the coefficients' uncertainty.

    Attributes
    ----------
    find : callable
        Finds it. Through the sequence it can reach the folds, or take a pass over the rows.
    note : str
        What a summary says of it.
    check : callable
        Refuses, when the model is fitted, a fit that it cannot serve.
    unbiased : bool
        Whether it is about an unbiased estimate, and not the restricted one.
    """

    find: Callable[[FitSequence, Fit], Uncertainty | Estimates]
    note: str
    check: Callable[[FitSequence, Fit], None] = lambda fits, fit: None
    unbiased: bool = False


COVARIANCES = {
    "classical": CovarianceType(classical.find, "", classical.check, True),
    "mixed": CovarianceType(mixed.find, "", unbiased=True),
    **dict.fromkeys(ROBUST, CovarianceType(robust.find, robust.NOTE, unbiased=True)),
    "posterior": CovarianceType(posterior.find, posterior.NOTE),
    "small_bias": CovarianceType(small_bias.find, small_bias.NOTE, small_bias.check),
    "linearized": CovarianceType(linearized.find, linearized.NOTE, small_bias.check),
    "jackknife": CovarianceType(jackknife.find, jackknife.NOTE, jackknife.check),
}


def default_covariance(fits: FitSequence) -> str:
    """Return "classical" where least squares can speak of single coefficients."""
    ols = fits.ols
    known = fits.noise.variance is not None and ols.rank == np.count_nonzero(ols.x_squares)
    return fits.robust or ("classical" if known or not ols.wide else "mixed")
