"""The rows [Z | X | Y] of a regression, shifted and whitened.

Z holds the fixed columns, which no method restricts: the intercept, if any, and then the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sigmodels.linalg.arrays import Array, qr_triangle
from sigmodels.linalg.columns import Columns, Selection, count
from sigmodels.linalg.whitening import Reader, Whitener


@dataclass(frozen=True)
class Rows:
    """Rows with the cross-products of the data: the data's own, or a few that stand for many.

    Attributes
    ----------
    read : callable
        Gives a fresh block of rows.
    length, nobs : int
        The number of rows to be read, and the number of observations that they stand for.
    shift : array
        What was taken from each column but the first, in multiples of that, so that a large mean
        costs no digits.
    n_responses, n_fixed : int
        r and f. If f is 0 the rows still begin with the constant, about which spread is measured.
    intercept : bool
        Whether Z begins with the constant.
    """

    read: Reader
    length: int
    nobs: int
    shift: Array
    n_responses: int
    n_fixed: int
    intercept: bool

    @classmethod
    def of(cls, columns: Columns, n_responses: int, n_fixed: int, intercept: bool) -> "Rows":
        """Take [Z | X | Y] without its constant. ``n_fixed`` counts any intercept."""
        n, shift = len(columns), columns.typical_row() if intercept else np.zeros(columns.width)
        if n_fixed and not intercept:
            return cls(columns.read, n, n, shift[1:], n_responses, n_fixed, intercept)

        def read(rows: Selection) -> Array:
            block = columns.empty(count(rows), extra=1)
            block[:, 0] = 1.0
            columns.read(rows, shift, out=block[:, 1:])
            return block

        return cls(read, n, n, shift, n_responses, n_fixed, intercept)

    @property
    def width(self) -> int:
        """The number of columns."""
        return 1 + len(self.shift)

    @property
    def x(self) -> slice:
        """Where the predictors are."""
        return slice(max(self.n_fixed, 1), self.width - self.n_responses)

    @property
    def y(self) -> slice:
        """Where the responses are."""
        return slice(self.x.stop, self.width)

    @property
    def n_predictors(self) -> int:
        """p."""  # noqa: D403
        return count(self.x)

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
