"""Missing values, which are found, and infinite ones, which are refused."""

from collections.abc import Hashable, Sequence

import numpy as np

from sigmodels.linalg.arrays import Array, Mask
from sigmodels.linalg.rows import Columns, block_length
from sigmodels.tables import cells
from sigmodels.tables.table import Table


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
