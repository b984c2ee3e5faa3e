"""Preprocessing of spectra, for use in formulas. Each row is one spectrum."""

from typing import Any

import numpy as np
from patsy import stateful_transform

from sigmodels.core.arrays import Array, column_squares


def snv(spectra: Any) -> Array:
    """Centre each spectrum and divide it by its own n - 1 standard deviation."""
    x = _spectra(spectra, "snv")
    x = x - x.mean(axis=1, keepdims=True)
    return _divide(x, np.sqrt(column_squares(x.T) / (x.shape[1] - 1)), "snv() met a flat spectrum")


def savgol(
    spectra: Any, window: int = 11, polyorder: int = 2, deriv: int = 0, delta: float = 1.0
) -> Array:
    """Smooth or differentiate each spectrum with ``scipy.signal.savgol_filter``."""
    from scipy.signal import savgol_filter

    x = _spectra(spectra, "savgol")
    return np.asarray(savgol_filter(x, window, polyorder, deriv, delta, axis=1)) if len(x) else x


class ScatterCorrection:
    """Take from each spectrum its offset and slope against the training rows' mean spectrum."""

    def __init__(self) -> None:
        self.total: Array | float = 0.0
        self.count = 0

    def memorize_chunk(self, spectra: Any) -> None:
        """Add training rows to the mean spectrum."""
        x = _spectra(spectra, "msc")
        self.total, self.count = self.total + x.sum(axis=0), self.count + len(x)

    def memorize_finish(self) -> None:
        """Do nothing; patsy's protocol asks for this step."""

    def transform(self, spectra: Any) -> Array:
        """Correct spectra."""
        x, reference = _spectra(spectra, "msc"), np.asarray(self.total) / self.count
        wiggle = reference - reference.mean()
        x = x - x.mean(axis=1, keepdims=True)
        slopes = x @ wiggle / (wiggle @ wiggle)
        return np.asarray(_divide(x, slopes, "msc() met a flat spectrum") + reference.mean())


msc = stateful_transform(ScatterCorrection)

TRANSFORMS = {"snv": snv, "msc": msc, "savgol": savgol}


def _spectra(values: Any, name: str) -> Array:
    x = np.asarray(values, dtype=float)
    if x.ndim != 2 or x.shape[1] < 2:
        raise ValueError(f"{name}() takes a block of columns, as in {name}(nm900 + ... + nm1700)")
    return x


def _divide(x: Array, divisors: Array, complaint: str) -> Array:
    flat = (divisors == 0) | (np.ptp(x, axis=1) == 0)
    if flat.any():
        raise ValueError(f"{complaint}, at position {flat.argmax()} of the complete rows")
    x /= divisors[:, None]
    return x
