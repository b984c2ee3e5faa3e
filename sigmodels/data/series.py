"""Rows in time order: which row each follows, and what later rows need of the last ones."""

import ast
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.formula.design import Design
from sigmodels.formula.reach import lag_depth
from sigmodels.linalg.arrays import Index
from sigmodels.tables import cells
from sigmodels.tables.row_arguments import per_row
from sigmodels.tables.table import Table

Tail = dict[str, list[Any]]


class Series(NamedTuple):
    """The order of the rows used, within each group or as a whole.

    Attributes
    ----------
    previous, steps : (n,) arrays
        The row that each follows, and by how many rows of the data; 0 for the first.
    labels : list
        The groups'; empty if there is one series.
    last, since : arrays
        Each series' last row, and how many rows of the data that are not used come after it.
    """

    previous: Index
    steps: Index
    labels: list[Any]
    last: Index
    since: Index

    @classmethod
    def of(cls, groups: Any, whole: Table, used: Index, end: int) -> "Series":
        """Order the ``used`` rows of a table, of which the fit has been given ``end``."""
        codes, labels = np.zeros(len(whole), np.intp), list[Any]()
        if groups is not None and groups is not False:
            codes, labels = cells.factorize(per_row(groups, whole, "groups"))
        time, own = pd.Series(codes).groupby(codes).cumcount().to_numpy()[used], codes[used]
        if labels and len(used) - len(np.unique(own)) < 3:
            raise ValueError('sigma="ar1" needs series of several rows, but nearly all have one')
        rows = pd.Series(np.arange(len(used)))
        previous = rows.groupby(own).shift().fillna(rows).to_numpy(np.intp)
        last = rows.groupby(own).last().to_numpy()
        since = np.bincount(codes[:end] + 1)[own[last] + 1] - 1 - time[last]
        return cls(
            previous, time - time[previous], [labels[c] for c in own[last] if labels], last, since
        )


def tail_of(design: Design, whole: Table, end: int) -> Tail:
    """Return the last values, before row ``end``, of the columns that lagged terms read."""
    lagged = [each for each in design.expressions if each.reach == "neighbours"]
    names = [n for e in lagged for n in e.columns if n not in whole.arrays]
    if not names:
        return {}
    frame = pd.DataFrame({name: whole.column(name).iloc[:end].to_numpy(object) for name in names})
    kept = np.zeros(end, bool)
    for expression in lagged:
        depth, keys = lag_depth(expression.tree, expression.context)
        series = [frame[expression.inputs[key]] for key in keys] or np.zeros(end)
        kept[frame.groupby(series).tail(depth).index] = True
        if "ffill" in {getattr(node, "attr", "") for node in ast.walk(expression.tree)}:
            for name in expression.columns:
                rows = frame.index.to_series().where(frame[name].notna())
                kept[rows.groupby(series).max().dropna().to_numpy(np.intp)] = True
    return {name: list(map(_plain, frame[name][kept])) for name in frame}


def _plain(value: Any) -> Any:
    """Return a cell as a saved model can hold it; a date, which can only be a label, as text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return None if pd.isna(value) else value if isinstance(value, str | int | float) else str(value)


def following(table: Table, tail: Tail, responses: list[str]) -> Table:
    """Return new rows whose lagged terms reach back into the ``tail``."""
    if not tail:
        return table
    table = table.take(np.arange(len(table)))
    for name in (name for name in responses if name in tail and name not in table):
        table.adopt(name, np.full(len(table), np.nan))
    both = pd.DataFrame({name: [*tail[name], *map(_plain, table.column(name))] for name in tail})
    table.origin = Table(both), np.arange(len(both) - len(table), len(both))
    return table
