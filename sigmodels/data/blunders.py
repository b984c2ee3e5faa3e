"""Numbers that are no measurements: a code for "missing", a row of totals, a slipped decimal."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.linalg.arrays import TINY, Array, Index
from sigmodels.linalg.rows import Columns

SAMPLED_ROWS, MOST_COLUMNS = 32, 50  # that pick the columns to be read whole, and of those
LEAST_VALUES = 8  # that the rest of a column needs, to show what is usual in it
WILD = 20.0  # times the range of all the other values, by which one lies beyond them


class Blunder(NamedTuple):
    """Its kind, "code", "totals" or "wild"; its column; its first row; and a code's value."""

    kind: str
    column: int
    row: int
    value: float = 0.0


def find_blunders(data: Dataset, columns: Columns) -> list[Blunder]:
    """Return the first of each kind in some data's [Z | X | Y]."""
    n, found = len(columns), dict[str, Blunder]()
    suspects = _suspects(
        data, np.sort(columns.read(np.arange(0, n, n // SAMPLED_ROWS + 1)), axis=0)
    )
    if not len(suspects):
        return []
    values = columns.only(suspects).read(slice(0, n))
    totals = np.isclose(2 * values, values.sum(axis=0), 1e-3, 0) & (values != 0)
    if (rows := totals[:, 0] & (totals.mean(axis=1) > 1 / 2)).sum() == 1 and totals[rows].sum() > 1:
        return [Blunder("totals", int(suspects[0]), int(rows.argmax()))]
    for column, own in zip(suspects.tolist(), values.T):
        for kind, row, value in _strays(own):
            found.setdefault(kind, Blunder(kind, column, row, value))
    return list(found.values())


def _suspects(data: Dataset, sample: Array) -> Index:
    """Return the responses, and the columns whose sample belies their sd or ends in a tie."""
    ols, r = data.ols, data.rows.n_responses
    sd = np.sqrt(ols.x_squares / (ols.nobs * ols.mean_weight)) * ols.x_scale
    sd = np.pad(sd, (sample.shape[1] - len(sd) - r, r), constant_values=np.inf)
    ends = sample[[0, -1]]
    tied = ((ends == sample[[1, -2]]) & (ends != 0)).any(axis=0)
    varied = np.count_nonzero(np.diff(sample, axis=0), axis=0) >= LEAST_VALUES / 2
    suspects = np.flatnonzero(varied & (tied | (2 * sd > sample[-2] - sample[1])))[::-1]
    by_excess = np.argsort(
        (sample[-2] - sample[1])[suspects] / sd[suspects].clip(TINY), kind="stable"
    )
    return np.asarray(suspects[by_excess[:MOST_COLUMNS]])


def _strays(column: Array) -> Iterator[tuple[str, int, float]]:
    """Judge the least and the greatest value by the others."""
    low, high = column.min(), column.max()
    for end, other in (low, high), (high, low):
        at = column == end
        rest = column[~at]
        nearest = rest.min() if end == low else rest.max()
        gap, repeated = abs(end - nearest), at.sum() > 1 and end == round(end) and not 0 <= end < 99
        only_negative = end < 0 <= nearest and gap > 2  # or it is just the next whole number
        if at.sum() == 1 and gap > WILD * abs(other - nearest):
            kind = "wild"
        elif repeated and gap > abs(other - nearest) / (1 + (WILD - 1) * only_negative):
            kind = "code"
        else:
            continue
        if len(np.unique(rest[:1000])) >= LEAST_VALUES:
            yield kind, int(at.argmax()), float(end) * (kind == "code")
