"""What the last error of an AR(1) series says of the next ones."""

from typing import NamedTuple

import numpy as np

from sigmodels.inference.error_model import MAX_CORRELATION
from sigmodels.linalg.arrays import Array, Index, ratio

MOST_STEPS = 200  # ahead, over which forecasts are tried on the training rows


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


def excess_by_horizon(resid: Array, previous: Index, steps: Index, rho: float) -> Array:
    """Return, for 1, 2, ... steps ahead, the errors' variance over what AR(1) says it should be.

    A real plant's errors drift more smoothly than AR(1)'s, so they grow faster with the horizon.
    The (n, r) residuals' own forecasts show by how much, beside those from each row to the next.
    """
    rows, most = np.flatnonzero(steps > 0), min(MOST_STEPS, max(int(steps.sum()) // 4, 1))
    rows = rows[:: len(rows) // 5000 + 1]
    start, horizon, found = previous[rows], steps[rows], list[tuple[Index, Array]]()
    while len(rows):
        share = rho ** horizon[:, None]
        found.append((horizon, (resid[rows] - share * resid[start]) ** 2 / (1 - share**2)))
        further = (steps[start] > 0) & (horizon + steps[start] <= most)
        rows, horizon = rows[further], (horizon + steps[start])[further]
        start = previous[start[further]]
    # Each round of forecasts is one result further back, and counts as its mean horizon.
    ample = [(h.mean(), e.mean(axis=0)) for h, e in found if 2 * len(h) >= len(found[0][0])]
    horizons, errors = map(np.array, zip(*ample))
    curves = [np.interp(np.arange(1, most + 1), horizons, each) for each in errors.T]
    return np.maximum(ratio(np.column_stack(curves), errors[0]), 1.0)


def at_horizons(excess: Array, steps: Array) -> Array:
    """Return that excess at (n, r) numbers of steps; 1 where no error is carried over."""
    at = np.minimum(steps, len(excess)).astype(np.intp) - 1
    return np.where(np.isfinite(steps), np.take_along_axis(excess, at, axis=0), 1.0)
