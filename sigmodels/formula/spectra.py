"""Preprocessing of spectra, for use in formulas. Each row is one spectrum."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from patsy import stateful_transform

from sigmodels.formula.stateful import Center, Undefined
from sigmodels.linalg.arrays import Array, column_squares


def snv(spectra: Any) -> Array:
    """Centre each spectrum and divide it by its own n - 1 standard deviation."""
    x = _spectra(spectra, "snv")
    x = x - x.mean(axis=1, keepdims=True)
    return _divide(x, np.sqrt(column_squares(x.T) / (x.shape[1] - 1)), "snv")


def savgol(
    spectra: Any,
    window: int = 11,
    polyorder: int = 2,
    deriv: int = 0,
    delta: float = 1.0,
    breaks: Sequence[int] = (),
) -> Array:
    """Smooth or differentiate each spectrum with ``scipy.signal.savgol_filter``.

    ``breaks`` are the positions at which the axis jumps; each run between them is filtered on its
    own. In a formula they are found from the columns' labels.
    """
    from scipy.signal import savgol_filter

    x = _spectra(spectra, "savgol")
    if not len(x):
        return x
    level = x[:, :1]  # taken off first, so that a flat spectrum stays exactly flat
    runs = [
        savgol_filter(run, window, polyorder, deriv, delta)
        for run in np.split(x - level, breaks, 1)
    ]
    filtered = np.hstack(runs) if runs[1:] else np.asarray(runs[0])
    return filtered if deriv else filtered + level


def without(term: Any, positions: Sequence[int], width: int) -> Array:
    """Take columns out of a transformed block. A formula names them; the parser finds them."""
    if np.shape(term)[1:] != (width,):
        raise ValueError(f"without() needs a term that keeps the {width} columns of its block")
    return np.delete(term, positions, axis=1)


class ScatterCorrection(Center):
    """Take from each spectrum its offset and slope against the training rows' mean spectrum."""

    def transform(self, x: Any) -> Array:
        """Correct spectra."""
        x = _spectra(x, "msc")
        wiggle = self.mean - self.mean.mean()
        x = x - x.mean(axis=1, keepdims=True)
        return np.asarray(_divide(x, x @ wiggle / (wiggle @ wiggle), "msc") + self.mean.mean())


msc = stateful_transform(ScatterCorrection)

TRANSFORMS = {"snv": snv, "msc": msc, "savgol": savgol, "without": without}


def _spectra(values: Any, name: str) -> Array:
    x = np.asarray(values, dtype=float)
    if x.ndim != 2 or x.shape[1] < 2:
        raise ValueError(f"{name}() takes a block of columns, as in {name}(nm900 + ... + nm1700)")
    return x


def _divide(x: Array, divisors: Array, name: str) -> Array:
    flat = (divisors == 0) | (np.ptp(x, axis=1) == 0)
    if flat.any():
        raise Undefined(f"{name}() met a flat spectrum", flat)
    x /= divisors[:, None]
    return x
