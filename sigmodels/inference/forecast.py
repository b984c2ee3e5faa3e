"""What the last error of an AR(1) series says of the next ones."""

from typing import NamedTuple

import numpy as np

from sigmodels.inference.error_model import MAX_CORRELATION
from sigmodels.linalg.arrays import Array


class Last(NamedTuple):
    """For each of n rows and r responses, the latest row whose error is known.

    Attributes
    ----------
    steps : (n, r) array
        How far back it is; infinite if there is none.
    resid, variance : (n, r) arrays
        Its residual, and the variance of its fitted value, for a weight of 1.
    """

    steps: Array
    resid: Array
    variance: Array


def carried(
    last: Last, rho: float, rho_se: float, likeness: Array, variance: Array
) -> tuple[Array, Array, Array]:
    """Return the error expected, its estimate's variance, and the share of the noise still to come.

    A forecast is x b + rho^h (y' - x' b). So the error in b counts only through x - rho^h x',
    where x b has this ``variance``, and ``likeness`` is its usual correlation with the row before.
    """
    known = np.isfinite(last.steps)
    steps = np.where(known, last.steps, 1).astype(int)
    share, slope = rho**steps * known, steps * rho ** (steps - 1) * known
    together = likeness**steps * np.sqrt(variance * last.variance)
    variance = variance + share**2 * last.variance - 2 * share * together
    variance = np.maximum(variance, 0.0) + (slope * last.resid * rho_se) ** 2
    # The innovations' variance is well known, but what they add up to hangs on rho.
    either = (rho + rho_se * np.array([[[-1]], [[1]]])).clip(-MAX_CORRELATION, MAX_CORRELATION)
    to_come = (1 - rho**2) * np.mean((1 - either ** (2 * steps)) / (1 - either**2), axis=0)
    return share * last.resid, variance, np.where(known, to_come, 1.0)
