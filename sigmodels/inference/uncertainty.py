"""The uncertainty of a model's coefficients, or of its predictions."""

from dataclasses import dataclass

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.linalg.arrays import Array


@dataclass(frozen=True)
class Uncertainty:
    """All that an interval needs.

    Attributes
    ----------
    kind : str
        The ``cov_type`` that it comes from.
    centre : (r, p) array
        The coefficients that it belongs to, for the scaled predictors.
    covariance : Covariance
        Theirs.
    noise : (r,) array
        The error variance.
    df : (r,) array
        The degrees of freedom for t; infinite for the normal.
    pooled : bool
        Whether one estimate of the error variance serves all responses.
    missed : (r,) array
        A variance added to every predicted mean, for signal that the fit may have missed.
    """

    kind: str
    centre: Array
    covariance: Covariance
    noise: Array
    df: Array
    pooled: bool
    missed: Array

    @classmethod
    def of(
        cls, kind: str, centre: Array, covariance: Covariance, noise: Array, df: Array, pooled: bool
    ) -> "Uncertainty":
        """Take the (r, r) error covariance, and suppose that no signal has been missed."""
        return cls(kind, centre, covariance, noise.diagonal(), df, pooled, np.zeros(len(df)))
