"""Missing values, whose rows are dropped and counted, and infinite ones, which are refused."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from sigmodels.core.arrays import Array, Mask
from sigmodels.core.columns import Columns, block_length
from sigmodels.design import cells
from sigmodels.design.table import Table

LEAST_ROWS = 3


class Gaps:
    """The rows lost to missing values, and the variables that lost them.

    Parameters
    ----------
    table : Table
    missing : {"drop", "raise"}
    """

    def __init__(self, table: Table, missing: str) -> None:
        self.rows = np.zeros(len(table), bool)
        self._table, self._missing = table, missing
        self._worst = (0, "")

    def add(self, rows: Mask, name: Hashable, count: int | None = None) -> None:
        """Note the rows that a variable lacks."""
        if rows.any() and self._missing == "raise":
            row = cells.label_of(self._table.index, int(rows.argmax()))
            raise ValueError(
                f"{name!r} has missing values, and row {row} is the first with one; use "
                'missing="drop" to leave such rows out'
            )
        self.rows |= rows
        self._worst = max(self._worst, (count or int(rows.sum()), str(name)))

    def add_columns(self, names: list[Any]) -> None:
        """Note the rows that any of some numeric columns lack."""
        if names:
            rows, counts = screen(Columns(self._table.numeric(names)), names, self._table)
            self.add(rows, names[counts.argmax()], int(counts.max()))

    def require(self, usable: Mask) -> None:
        """Refuse too few usable rows, and name the likeliest cause."""
        if usable.sum() >= LEAST_ROWS:
            return
        count, name = self._worst
        if count == len(usable) > 0:
            raise ValueError(
                f"{name!r} is empty; fill it, or leave it out with - {cells.quoted(name)}"
            )
        cause = f"; {name!r} is missing in {count}" if count else ""
        raise ValueError(
            f"a fit needs {LEAST_ROWS} rows, but {usable.sum()} of {len(usable)} are usable{cause}"
        )


def screen(columns: Columns, labels: Sequence[Hashable], table: Table) -> tuple[Mask, Array]:
    """Return the rows with a gap, and each column's number of gaps. Refuse an infinite value."""
    holes, counts = np.zeros(len(columns), bool), np.zeros(columns.width)
    start = 0
    for piece in columns.pieces:
        matrix = piece[:, None] if piece.ndim == 1 else piece
        # A sum is much quicker than a search, and clears most columns.
        suspects = np.flatnonzero(~np.isfinite(np.einsum("ij->j", matrix)))
        length = block_length(len(suspects))
        for first in range(0, len(matrix) if len(suspects) else 0, length):
            part = matrix[first : first + length, suspects]
            if np.isinf(part).any():
                row, column = np.argwhere(np.isinf(part))[0]
                raise ValueError(
                    f"{labels[start + suspects[column]]!r} is infinite in row "
                    f"{cells.label_of(table.index, first + row)}; correct the value, or set it "
                    "to NaN to have the row dropped"
                )
            absent = np.isnan(part)
            holes[first : first + length] |= absent.any(axis=1)
            counts[start + suspects] += absent.sum(axis=0)
        start += matrix.shape[1]
    return holes, counts


def screen_array(values: Array, name: str, table: Table) -> Mask:
    """Return the rows of one variable, of any shape, that have a gap."""
    width = int(np.prod(values.shape[1:]))
    return screen(Columns([values.reshape(len(values), width)]), [name] * width, table)[0]
