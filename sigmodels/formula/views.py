"""``spectrum()``: a block of channels, and the preprocessed views of it that a fit chooses."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from patsy import stateful_transform

from sigmodels.formula.spectra import as_spectra, savgol, snv
from sigmodels.formula.stateful import Undefined
from sigmodels.linalg.arrays import UNSEEN, Array, ratio

LEAST_CHANNELS = 5
WINDOWS = ((0.01, 5), (0.025, 9), (0.05, 15))  # each as a share of the channels, and at the least


class View(NamedTuple):
    """A preprocessing: SNV, a quadratic Savitzky-Golay filter and SNV again, each optional."""

    snv_before: int = 0
    window: int = 0
    deriv: int = 0
    snv_after: int = 0

    def of(self, x: Array, breaks: Sequence[int]) -> Array:
        """Apply it. Each run between the ``breaks`` is filtered on its own, as far as it can be."""
        x = snv(x) if self.snv_before else x
        if self.window:
            x = np.hstack([self._filtered(run) for run in np.split(x, breaks, axis=1)])
        if not self.snv_after:
            return x
        # Over a few channels a derivative can be flat, though the spectrum is not.
        size, x = np.abs(x).max(axis=1, keepdims=True), x - x.mean(axis=1, keepdims=True)
        sd = x.std(axis=1, ddof=1, keepdims=True)
        return ratio(x, sd * (sd > UNSEEN * size))

    def label(self, block: str) -> str:
        """Return it as it would be written in a formula."""
        text = f"snv({block})" if self.snv_before else block
        if self.window:
            text = f"savgol({text}, {self.window}{f', deriv={self.deriv}' * bool(self.deriv)})"
        return f"snv({text})" if self.snv_after else text

    def _filtered(self, run: Array) -> Array:
        window = min(self.window, (run.shape[1] - 1) | 1)
        return savgol(run, window, 2, self.deriv) if window >= 3 else run * (not self.deriv)


ALWAYS = [View(), View(snv_before=1)]


def candidates(n_channels: int) -> list[list[View]]:
    """Return each other kind of view at each width of window, the middle one first."""
    widths = [max(int(n_channels * share) | 1, least) for share, least in WINDOWS]
    widths = [min(width, (n_channels - 1) | 1) for width in widths]
    kinds = [*product((0, 1), (0, 1, 2), (0,)), (0, 1, 1), (0, 2, 1)]
    return [
        [View(before, width, deriv, after) for width in dict.fromkeys([widths[1], *widths])]
        for before, deriv, after in kinds
    ]


def slope(n_channels: int) -> View:
    """Return the first derivative, at the middle width."""
    return next(kind[0] for kind in candidates(n_channels) if kind[0].deriv)


class Spectrum:
    """Views of a block, side by side. Until a fit has chosen some, the block as it is."""

    def __init__(self) -> None:
        self.views = np.zeros((1, len(View._fields)))

    def memorize_chunk(self, x: Any, breaks: Sequence[int] = ()) -> None:
        """Do nothing, since the views are chosen with the response."""

    def memorize_finish(self) -> None:
        """Do nothing."""

    def transform(self, x: Any, breaks: Sequence[int] = ()) -> Array:
        """Return the views."""
        x = as_spectra(x, "spectrum")
        if x.shape[1] < LEAST_CHANNELS:
            raise ValueError(f"spectrum() needs at least {LEAST_CHANNELS} channels")
        if (flat := np.ptp(x, axis=1) == 0).any():
            raise Undefined("spectrum() met a flat spectrum", flat)
        return np.hstack([view.of(x, breaks) for view in views_in(self.views)])


spectrum = stateful_transform(Spectrum)


def views_in(state: Array) -> list[View]:
    """Read the views that a transform holds."""
    return [View(*row) for row in np.asarray(state, int).tolist()]
