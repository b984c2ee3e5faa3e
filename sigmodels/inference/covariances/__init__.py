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

FEW_RESIDUALS = 0.1  # of the degrees of freedom that the fixed terms leave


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


def default_covariance(fits: FitSequence, fit: Fit) -> str:
    """Return "classical", unless least squares can say little or nothing of single coefficients."""
    ols, rows = fits.ols, fits.data.rows
    known = fits.noise.variance is not None and ols.rank == np.count_nonzero(ols.x_squares)
    drowned = rows.n_fixed > rows.intercept and least_squares_is_weak(fits, fit)
    return fits.robust or ("mixed" if (ols.wide and not known) or drowned else "classical")


def least_squares_is_weak(fits: FitSequence, fit: Fit) -> bool:
    """Say whether the predictors use up nearly all the rows, and least squares was not asked for.

    Its variance for a fixed term is then over ten times what the noise alone would give. The mixed
    model's intervals are far shorter, and they do not widen as the rows pass the predictors. It
    is for normal errors of unknown variance, so other models keep their own inference.
    """
    ols, data = fits.ols, fits.data
    normal = data.options.family == "gaussian" and fits.noise.variance is None
    few = ols.df_resid < FEW_RESIDUALS * ols.df_total
    return normal and few and data.in_memory and not fit.complete
