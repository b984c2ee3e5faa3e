"""A matrix left where the user's data lies, and read a block of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sigmodels.linalg.arrays import Array, Index, unbuffered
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
        return replace(self, pieces=self.pieces[:cut]), replace(self, pieces=self.pieces[cut:])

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
