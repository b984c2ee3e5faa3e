"""The data's columns, and their rows as a fit reads them: shifted and whitened.

Whitening is by the Cholesky root of P, so a whitened row is that row's own innovation.
Z holds the fixed columns, which no method restricts: the intercept, if any, and then the others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Protocol

import numpy as np
from scipy.linalg import solve_triangular

from sigmodels.linalg.arrays import Array, Index, qr_triangle, squares, unbuffered
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.threads import in_parallel

Selection = slice | Index

BLOCK_CELLS = 2**18  # 2 MB: a block is still in cache when it is multiplied


def block_length(width: int) -> int:
    """Return the number of rows to read at once."""
    return max(BLOCK_CELLS // max(width, 1), 1)


def blocks(rows: Selection, length: int) -> Iterator[Selection]:
    """Cut a selection of rows into runs of at most ``length``."""
    if isinstance(rows, slice):
        for start in range(rows.start, rows.stop, length):
            yield slice(start, min(start + length, rows.stop))
    elif len(rows) > 1024 * (len(breaks := np.flatnonzero(np.diff(rows) != 1)) + 1):
        for run in np.split(rows, breaks + 1):  # long runs are read without gathering
            yield from blocks(slice(int(run[0]), int(run[-1]) + 1), length)
    else:
        for start in range(0, len(rows), length):
            yield rows[start : start + length]


def count(rows: Selection) -> int:
    """Return the number of rows selected."""
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def as_slice(rows: Index) -> Selection:
    """Turn consecutive row numbers into a slice, which reads without gathering."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


@dataclass(frozen=True)
class Columns:
    """Numeric arrays of equal length, side by side.

    Attributes
    ----------
    pieces : sequence of arrays
        Each is (n,) or (n, k), of any real dtype.
    keep : (n_kept,) array, optional
        The rows that count; all of them if None.
    """

    pieces: Sequence[Array]
    keep: Index | None = None

    def __len__(self) -> int:
        return len(self.pieces[0] if self.keep is None else self.keep)

    @lazy
    def width(self) -> int:
        """The number of columns."""
        return sum(piece.shape[1] if piece.ndim == 2 else 1 for piece in self.pieces)

    def split(self, width: int) -> tuple["Columns", "Columns"]:
        """Part the first ``width`` columns from the rest."""
        ends = np.cumsum([piece.shape[1] if piece.ndim == 2 else 1 for piece in self.pieces])
        cut = int(np.searchsorted(ends, width, side="right"))
        if inside := width - (ends[cut - 1] if cut else 0):
            before, after = np.split(self.pieces[cut], [inside], axis=1)
            pieces = [*self.pieces[:cut], before, after, *self.pieces[cut + 1 :]]
            return replace(self, pieces=pieces).split(width)
        none = [np.empty((len(self.pieces[0]), 0))]
        left, right = self.pieces[:cut] or none, self.pieces[cut:] or none
        return replace(self, pieces=left), replace(self, pieces=right)

    def only(self, columns: Index) -> "Columns":
        """Return a few of the columns, so that reading them does not read the rest."""
        matrices = [piece if piece.ndim == 2 else piece[:, None] for piece in self.pieces]
        starts = np.cumsum([0, *(matrix.shape[1] for matrix in matrices)])
        owners = np.searchsorted(starts, columns, side="right") - 1
        pieces = [matrices[i][:, j - starts[i]] for i, j in zip(owners, columns)]
        return replace(self, pieces=pieces)

    def thinned(self, most: int) -> "Columns":
        """Return every so many of each piece's columns, which leaves under twice ``most``."""
        if (step := self.width // most) < 2:
            return self
        return replace(
            self, pieces=[a[:, ::step].copy() if a.ndim == 2 else a for a in self.pieces]
        )

    def empty(self, length: int, extra: int = 0) -> Array:
        """Allocate a block in the memory order of the data, so that reading is a plain copy."""
        widest = max(self.pieces, key=np.size)
        by_row = widest.ndim == 2 and widest.strides[0] > widest.strides[1]
        return np.empty((length, self.width + extra), order="C" if by_row else "F")

    @unbuffered()
    def read(self, rows: Selection, shift: Array | None = None, out: Array | None = None) -> Array:
        """Return some rows as float64, less ``shift``."""
        if out is None:
            out = self.empty(count(rows))
        if shift is None:
            shift = np.zeros(self.width)
        if self.keep is not None:
            rows = as_slice(self.keep[rows])
        start = 0
        for ndim, run in groupby(self.pieces, key=lambda piece: piece.ndim):
            if ndim == 1:
                # One call for many vectors: a call each would keep the threads waiting on the GIL.
                vectors = [vector[rows][None] for vector in run]
                place = slice(start, start := start + len(vectors))
                np.concatenate(vectors, out=out[:, place].T)
                out[:, place] -= shift[place]
                continue
            for piece in run:
                place = slice(start, start := start + piece.shape[1])
                np.subtract(_take(piece, rows), shift[place], out=out[:, place])
        return out

    def map(self, work: Callable[[Array], Array], shift: Array, cost: int = 1) -> Array:
        """Stack ``work(rows - shift)`` over blocks of rows; it costs ``cost`` for each cell."""
        n = len(self)
        runs = list(blocks(slice(0, n), max(2 * block_length(self.width), 64))) or [slice(0, 0)]
        flops = n * self.width * (cost + 20)
        results = in_parallel(
            lambda rows: work(self.read(rows, shift)), runs, flops, "Reading rows"
        )
        return np.concatenate(results)

    def times(self, matrix: Array, shift: Array) -> Array:
        """Return (rows - shift) @ matrix."""
        if len(self.pieces) == 1 and self.pieces[0].dtype == float and self.keep is None:
            piece = self.pieces[0].reshape(len(self), self.width)
            return np.asarray(piece @ matrix - shift @ matrix)
        return self.map(lambda block: block @ matrix, shift)

    def typical_row(self) -> Array:
        """Return a rough centre: a median is robust, and exact for a constant column."""
        at = np.arange(1, 10, 2) * len(self) // 10
        at = at if self.keep is None else self.keep[at]
        first, second, third, fourth, fifth = np.column_stack([piece[at] for piece in self.pieces])
        # The median of five, by comparisons: sorting many short columns is slow.
        low = np.maximum(np.minimum(first, second), np.minimum(third, fourth))
        high = np.minimum(np.maximum(first, second), np.maximum(third, fourth))
        return np.asarray(np.clip(fifth, np.minimum(low, high), np.maximum(low, high)), dtype=float)


def _take(matrix: Array, rows: Selection) -> Array:
    """Select rows; of a matrix stored by columns, along the columns, which is twice as quick."""
    if isinstance(rows, slice) or not matrix.flags.f_contiguous:
        return matrix[rows]
    return matrix.T.take(rows, axis=1).T


Reader = Callable[[Selection], Array]


class Whitener(Protocol):
    """A root L of P = L L'."""

    @property
    def sd(self) -> Array:
        """The diagonal of L."""

    @property
    def variances(self) -> Array:
        """The diagonal of P."""

    def whiten(self, read: Reader) -> Reader:
        """Turn a reader of fresh blocks of rows into a reader of whitened rows."""


@dataclass(frozen=True)
class Independent:
    """Uncorrelated errors with standard deviations proportional to ``sd``."""

    sd: Array

    @property
    def variances(self) -> Array:
        """Their squares."""
        return self.sd**2

    def whiten(self, read: Reader) -> Reader:
        """Divide each row by its standard deviation."""

        def whitened(rows: Selection) -> Array:
            block = read(rows)
            block *= 1 / self.sd[rows, None]
            return block

        return whitened


@dataclass(frozen=True)
class Autoregressive:
    """Errors of unit variance; ``carry[t]`` is the correlation of row t with ``previous[t]``."""

    carry: Array
    previous: Index

    @property
    def sd(self) -> Array:
        """The standard deviation of each row's innovation."""
        return np.sqrt(1 - self.carry**2)

    @property
    def variances(self) -> Array:
        """All 1."""
        return np.ones(len(self.carry))

    def whiten(self, read: Reader) -> Reader:
        """Take from each row what the row before predicts of it (Prais and Winsten)."""

        def innovations(rows: Selection) -> Array:
            return read(rows) - self.carry[rows, None] * read(as_slice(self.previous[rows]))

        return Independent(self.sd).whiten(innovations)


@dataclass(frozen=True)
class Dense:
    """Any P, given by its lower Cholesky factor."""

    root: Array

    @property
    def sd(self) -> Array:
        """The diagonal of the factor."""
        return np.diagonal(self.root)

    @property
    def variances(self) -> Array:
        """The diagonal of P."""
        return squares(self.root)

    def whiten(self, read: Reader) -> Reader:
        """Solve for all rows at once; they are small beside P itself."""
        white = solve_triangular(self.root, read(slice(0, len(self.root))), lower=True)
        return lambda rows: np.array(white[rows])


@dataclass(frozen=True)
class Rescaled:
    """Errors of some other form, each multiplied by the sd that it has in ``rows``."""

    rows: Independent
    form: Whitener

    @property
    def sd(self) -> Array:
        """The diagonal of the root."""
        return self.rows.sd * self.form.sd

    @property
    def variances(self) -> Array:
        """The diagonal of P."""
        return self.rows.variances * self.form.variances

    def whiten(self, read: Reader) -> Reader:
        """Even out the variances first."""
        return self.form.whiten(self.rows.whiten(read))


def rescaled(form: Whitener | None, sd: Array | None) -> Whitener | None:
    """Return the whitener of errors that have been multiplied by ``sd``."""
    if sd is None:
        return form
    if form is None or isinstance(form, Independent):
        return Independent(sd if form is None else sd * form.sd)
    return Rescaled(Independent(sd), form)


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
