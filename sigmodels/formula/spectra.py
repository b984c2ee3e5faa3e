"""Preprocessing of spectra, for use in formulas. Each row is one spectrum."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np

from sigmodels.formula.stateful import Center, Undefined
from sigmodels.linalg.arrays import Array, column_squares
from sigmodels.options import check_choice


def snv(spectra: Any) -> Array:
    """Apply SNV: centre each spectrum, and divide it by its own n - 1 standard deviation.

    Examples
    --------
    >>> import sigmodels as sg
    >>> sg.snv([[1, 2, 3], [10, 30, 50]]).tolist()
    [[-1.0, 0.0, 1.0], [-1.0, 0.0, 1.0]]
    """
    x = as_spectra(spectra, "snv")
    x = x - x.mean(axis=1, keepdims=True)
    return _divide(x, np.sqrt(column_squares(x.T) / (x.shape[1] - 1)), "snv")


def savgol(
    spectra: Any,
    window: int = 11,
    polyorder: int = 2,
    deriv: int = 0,
    delta: float = 1.0,
    breaks: Sequence[int] = (),
    axis: Sequence[float] | None = None,
) -> Array:
    """Smooth or differentiate each spectrum with a Savitzky-Golay filter.

    Parameters
    ----------
    spectra : array
        A row for each spectrum.
    window, polyorder : int
        The number of channels to which each polynomial is fitted, and its degree.
    deriv : int
        Which derivative to take; 0 only smooths.
    delta : float
        The spacing of the channels, which sets a derivative's units.
    breaks : sequence of int
        The positions at which the wavelengths jump; each run between them is filtered on its own.
        In a formula they are found from the columns' labels.
    axis : sequence of float, optional
        The channels' positions, for a derivative with respect to an axis whose steps change. It
        takes the place of ``delta``. In a formula it too is found from the labels.

    Examples
    --------
    >>> import sigmodels as sg
    >>> sg.savgol([[1, 4, 9, 16, 25]], window=3, deriv=1).round(6).tolist()
    [[2.0, 4.0, 6.0, 8.0, 10.0]]
    """
    from scipy.signal import savgol_filter

    x = as_spectra(spectra, "savgol")
    if deriv > polyorder:
        raise ValueError(f"savgol() needs a polyorder of at least deriv={deriv}, or all would be 0")
    if not len(x):
        return x
    if axis is not None and deriv:
        return _along(np.array(axis, float)[None], x, (window, polyorder), deriv, breaks)
    level = x[:, :1]  # taken off first, so that a flat spectrum stays exactly flat
    runs = [
        savgol_filter(run, window, polyorder, deriv, delta)
        for run in np.split(x - level, breaks, 1)
    ]
    filtered = np.hstack(runs) if runs[1:] else np.asarray(runs[0])
    return filtered if deriv else filtered + level


def _along(
    axis: Array, x: Array, filter_: tuple[int, int], deriv: int, breaks: Sequence[int]
) -> Array:
    """Turn derivatives by the channel's number into those by the axis, by the chain rule."""
    if deriv > 2 or axis.shape[1:] != x.shape[1:]:
        raise ValueError(
            "on an uneven axis savgol() needs deriv <= 2, and a position for each channel"
        )
    slope, step = (savgol(each, *filter_, 1, breaks=breaks) for each in (x, axis))
    if deriv == 1:
        return slope / step
    curvature, stretch = (savgol(each, *filter_, 2, breaks=breaks) for each in (x, axis))
    return (curvature - slope * stretch / step) / step**2


def detrend(spectra: Any, order: int = 2, breaks: Sequence[int] = ()) -> Array:
    """Take from each spectrum the polynomial of some ``order`` that fits it best.

    The channels are taken as evenly spaced. Each run between the ``breaks``, which are as for
    ``savgol``, has a polynomial of its own.

    Examples
    --------
    >>> import sigmodels as sg
    >>> sg.detrend([[1, 2, 8, 4, 5]], order=1).round(6).tolist()
    [[-1.0, -1.0, 4.0, -1.0, -1.0]]
    """
    x = as_spectra(spectra, "detrend")
    runs = np.split(x, breaks, axis=1)
    if not (isinstance(order, Integral) and 0 <= order < min(run.shape[1] for run in runs) - 1):
        raise ValueError("detrend() needs a whole order, at least 2 below the channels in a run")

    def detrended(run: Array) -> Array:
        powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, run.shape[1]), order)
        basis = np.linalg.qr(powers)[0]
        return np.asarray(run - run @ basis @ basis.T)

    return np.hstack([detrended(run - run[:, :1]) for run in runs])


def normalize(spectra: Any, norm: Literal["l2", "l1", "area", "max"] = "l2") -> Array:
    """Divide each spectrum by its size.

    That is its length, "l2"; the sum of its absolute values, "l1" or "area"; or their "max".

    Examples
    --------
    >>> import sigmodels as sg
    >>> sg.normalize([[3, 4]]).tolist()
    [[0.6, 0.8]]
    """
    orders = {"l2": 2, "l1": 1, "area": 1, "max": np.inf}
    check_choice("norm", norm, tuple(orders))
    x = as_spectra(spectra, "normalize")
    if not (sizes := np.linalg.norm(x, orders[norm], axis=1)).all():
        raise Undefined("normalize() met a spectrum of zeros", sizes == 0)
    return np.asarray(x / sizes[:, None])


def without(term: Any, positions: Sequence[int], width: int) -> Array:
    """Take columns out of a transformed block. A formula names them; the parser finds them."""
    if np.shape(term)[1:] != (width,):
        raise ValueError(f"without() needs a term that keeps the {width} columns of its block")
    return np.delete(term, positions, axis=1)


class ScatterCorrection(Center):
    """Take from each spectrum its offset and slope against the training rows' mean spectrum."""

    def memorize_chunk(self, x: Any, reference: Any = None) -> None:
        """Add training rows to the mean."""
        super().memorize_chunk(x)

    def transform(self, x: Any, reference: Any = None) -> Array:
        """Correct spectra."""
        x = as_spectra(x, "msc")
        mean = self.mean if reference is None else np.asarray(reference, dtype=float)
        if mean.shape != x.shape[1:]:
            raise ValueError(f"msc() needs a reference spectrum of {x.shape[1]} channels")
        wiggle = mean - mean.mean()
        x = x - x.mean(axis=1, keepdims=True)
        return np.asarray(_divide(x, x @ wiggle / (wiggle @ wiggle), "msc") + mean.mean())


def msc(spectra: Any, reference: Any = None) -> Array:
    """Apply multiplicative scatter correction: remove each spectrum's offset and slope.

    They are measured against a ``reference`` spectrum. By default that is the mean of these
    spectra; in a formula, of the training rows.

    Examples
    --------
    >>> import sigmodels as sg
    >>> sg.msc([[1, 2, 4], [3, 6, 12]]).round(6).tolist()
    [[2.0, 4.0, 8.0], [2.0, 4.0, 8.0]]
    """
    correction, x = ScatterCorrection(), as_spectra(spectra, "msc")
    complete = x[~np.isnan(x).any(axis=1)]
    correction.memorize_chunk(complete if len(complete) else x)
    return correction.transform(x, reference)


vars(msc)["__patsy_stateful_transform__"] = ScatterCorrection

BY_ROW = (snv, savgol, detrend, normalize)


def as_spectra(values: Any, name: str) -> Array:
    """Refuse anything but a block of columns."""
    x = np.asarray(values, dtype=float)
    if x.ndim != 2 or x.shape[1] < 2:
        raise ValueError(
            f"{name}() takes a block of columns, as in {name}(nm900 + ... + nm1700); outside a "
            "formula, an array with a row for each spectrum"
        )
    return x


def _divide(x: Array, divisors: Array, name: str) -> Array:
    flat = (divisors == 0) | (np.ptp(x, axis=1) == 0)
    if flat.any():
        raise Undefined(f"{name}() met a flat spectrum", flat)
    x /= divisors[:, None]
    return x
