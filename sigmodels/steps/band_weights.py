"""Which views of a spectrum, and which bands of them, make the responses most likely.

Each column's coefficient is taken as normal about 0, with an sd that is its weight. The weights
come from MacKay's update for the marginal likelihood, smoothed along the wavelengths so that no
single channel can be picked by chance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmodels.inference.ridge import ridge_of_columns
from sigmodels.linalg.arrays import Array, column_squares, ratio

STEPS = 5  # the likelihood would go on rising, but only by fitting noise
SMOOTHING, LEAST_SMOOTHING = 0.015, 2.0  # its sd, as a share of the channels and in channels
DAMPING = 0.35  # of a view's mean share of the fit: where a band has less, its weight moves little
NOISY = 3.0  # times the median channel's noise
HUBER = 2.0  # sds; a row with a larger error counts for less


class Support(NamedTuple):
    """The log marginal likelihood of some columns, and the weight that they have there."""

    evidence: float
    weight: float


def support(x: Array, y: Array, df: int) -> Support:
    """Weigh (n, p) columns for (n, r) responses of unit length, both with ``df`` dimensions."""
    if not x.any():
        return Support(-np.inf, 1.0)
    ridge, _, _ = ridge_of_columns(x, y, df)
    return Support(float(ridge.evidence.sum()), float(np.exp(-np.log(ridge.penalty).mean() / 2)))


def noisy_channel_weights(x: Array) -> Array:
    """Return a factor for each channel that brings its noise down to a few times the usual.

    The noise is measured by second differences along the spectrum. Where a detector has no signal
    it can be a thousand times that elsewhere, which is more than the band weights could undo.
    """
    from scipy.ndimage import gaussian_filter1d

    rough = np.pad(column_squares(np.diff(x, 2, axis=1)), 1, mode="edge")
    noise = np.sqrt(gaussian_filter1d(rough, LEAST_SMOOTHING))
    most = NOISY * np.median(noise)
    return np.asarray(most / np.maximum(noise, most)) if most else np.ones(len(noise))


def row_weights(x: Array, y: Array, df: int) -> Array:
    """Return (n, 1) factors, by Huber's rule, so that a few large errors do not steer the rest."""
    if not x.any():
        return np.ones((len(x), 1))
    ridge, values, u = ridge_of_columns(x, y, df)
    kept = values[:, None] / (values[:, None] + ridge.penalty)
    errors = ratio(np.abs(y - u @ (kept * (u.T @ y))), np.sqrt((1 - u**2 @ kept).clip(0)))
    sds = ratio(errors, np.median(errors, axis=0) / 0.6745).max(axis=1, keepdims=True)
    return np.asarray(np.maximum(sds / HUBER, 1.0) ** -0.5)


def band_weights(x: Array, y: Array, df: int, start: Array, curves: Sequence[slice]) -> Array:
    """Improve the columns' weights. Those in none of the ``curves`` move together."""
    from scipy.ndimage import gaussian_filter1d

    weights, others = start, np.ones(len(start), bool)
    for curve in curves:
        others[curve] = False
    for _ in range(STEPS if x.any() else 0):
        ridge, values, u = ridge_of_columns(weighted := x * weights, y, df)
        along, precisions = u.T @ weighted, 1 / (values + ridge.penalty[:, None])
        coef = (y.T @ u * precisions) @ along
        # At the best weight, b^2 over its prior variance equals the column's share of the fit.
        size = ratio(ridge.penalty, ridge.variance) @ coef**2 / y.shape[1]
        both = np.stack([size, precisions.mean(axis=0) @ along**2])
        for curve in curves:
            sd = max(SMOOTHING * (curve.stop - curve.start), LEAST_SMOOTHING)
            both[:, curve] = gaussian_filter1d(both[:, curve], sd) + DAMPING * both[1, curve].mean()
        if others.any():
            both[:, others] = both[:, others].mean(axis=1, keepdims=True)
        weights = weights * np.sqrt(np.clip(ratio(*both), 1e-3, 1e3))
    return weights
