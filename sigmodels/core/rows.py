"""The rows [1 | X | Y] of a regression, shifted and whitened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sigmodels.core.arrays import Array, qr_triangle
from sigmodels.core.columns import Columns, Selection, count
from sigmodels.core.whitening import Reader, Whitener


@dataclass(frozen=True)
class Rows:
    """Rows with the cross-products of the data: the data's own, or a few that stand for many.

    Attributes
    ----------
    read : callable
        Gives a fresh block of rows. Column 0 is the whitened constant.
    length : int
        The number of rows to be read.
    nobs : int
        The number of observations that they stand for.
    shift : (p + r,) array
        What was taken from X and Y before whitening, so that a large mean costs no digits.
    n_responses : int
        r.
    intercept : bool
        Whether the model has one. Without it the shift is 0.
    """

    read: Reader
    length: int
    nobs: int
    shift: Array
    n_responses: int
    intercept: bool

    @classmethod
    def of(
        cls, columns: Columns, n_responses: int, intercept: bool, shift: Array | None = None
    ) -> "Rows":
        """Put a constant before the columns [X | Y]."""
        if shift is None:
            shift = columns.typical_row() if intercept else np.zeros(columns.width)

        def read(rows: Selection) -> Array:
            block = columns.empty(count(rows), extra=1)
            block[:, 0] = 1.0
            columns.read(rows, shift, out=block[:, 1:])
            return block

        return cls(read, len(columns), len(columns), shift, n_responses, intercept)

    @property
    def width(self) -> int:
        """1 + p + r."""
        return 1 + len(self.shift)

    @property
    def n_predictors(self) -> int:
        """p."""  # noqa: D403
        return len(self.shift) - self.n_responses

    def all(self) -> Array:
        """Read every row."""
        return self.read(slice(0, self.length))

    def whitened(self, whitener: Whitener | None) -> "Rows":
        """Multiply by P^(-1/2)."""
        return self if whitener is None else replace(self, read=whitener.whiten(self.read))

    def replaced_by(self, block: Array, nobs: int) -> "Rows":
        """Return other rows of the same columns."""
        return replace(self, read=partial(_fresh, block), length=len(block), nobs=nobs)


def merge(blocks: Sequence[Array]) -> Array:
    """Return rows, no more than there are columns, with the cross-products of all the blocks."""
    stacked = np.vstack(blocks)
    return qr_triangle(stacked) if len(stacked) > stacked.shape[1] else stacked


def _fresh(block: Array, rows: Selection) -> Array:
    return np.array(block[rows]) if isinstance(rows, slice) else block[rows]
