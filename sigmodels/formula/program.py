"""An expression's code, compiled, and run on arrays that have a value for each row."""

import ast
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.formula import spectra
from sigmodels.formula.names import KNOWN, reads_columns, resolve
from sigmodels.formula.reach import Reach, WatchingGaps, handles_gaps
from sigmodels.formula.stateful import Undefined, transform_class
from sigmodels.linalg.arrays import Index, Mask


class NoRows(Exception):
    """Raised where a transform is left with no row to work on."""


class Program:
    """Compiled code, in which each transform is given only the rows that it can take.

    Attributes
    ----------
    sees_gaps : bool
        Whether the code is given rows that have gaps.
    classes : list of type
        The stateful transforms, in the order written, so each comes before those inside it.
    innermost : list of int
        Those of them with no other inside.
    """

    def __init__(self, code: str, context: Mapping[str, Any], reach: Reach) -> None:
        tree = ast.parse(unicodedata.normalize("NFC", code), mode="eval")
        self._context = context
        self.sees_gaps = reach != "row" or handles_gaps(tree, context)
        if self.sees_gaps:
            tree = WatchingGaps(tree, context, reach).visit(tree)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        functions = {node: resolve(node.func, context) for node in calls}
        stateful = [node for node in calls if transform_class(functions[node])]
        stateful.sort(key=lambda node: node.col_offset)
        self.classes: list[Any] = [transform_class(functions[node]) for node in stateful]
        self.innermost = [
            i for i, node in enumerate(stateful) if len({*ast.walk(node)} & {*stateful}) == 1
        ]
        fixed = [n for n in calls if any(functions[n] is each for each in spectra.BY_ROW)]
        self._fixed = [functions[node] for node in fixed]
        self._per_row = [list(map(reads_columns, node.args)) for node in stateful + fixed]
        for number, node in enumerate(stateful + fixed):
            node.func = ast.Name(f"_transform{number}_", ast.Load())
        self._whole, self._calls = _compiled(tree.body), [_compiled(node) for node in stateful]

    def run(self, inputs: Mapping[str, Any], transforms: Sequence[Any]) -> tuple[Any, "Outcome"]:
        """Return the value, and what became of each row."""
        outcome = Outcome(len(next(iter(inputs.values()))))
        return self._evaluate(self._whole, inputs, transforms, outcome, {}), outcome

    def arguments(
        self, number: int, inputs: Mapping[str, Any], transforms: Sequence[Any], rows: Index
    ) -> tuple[list[Any], dict[str, Any], Index]:
        """Return what a stateful transform is given in those ``rows`` that have no gap there."""
        outcome = Outcome(len(next(iter(inputs.values()))))
        instead = {f"_transform{number}_": lambda *args, **named: (args, named)}
        args, named = self._evaluate(self._calls[number], inputs, transforms, outcome, instead)
        per_row = self._per_row[number]
        rows = rows[~(outcome.missing | outcome.gaps_in(args, per_row))[rows]]
        return outcome.rows_of(args, per_row, rows), named, rows

    def _evaluate(
        self,
        code: Any,
        inputs: Mapping[str, Any],
        transforms: Sequence[Any],
        outcome: "Outcome",
        instead: Mapping[str, Any],
    ) -> Any:
        functions = [transform.transform for transform in transforms] + self._fixed
        wrapped = {
            f"_transform{number}_": partial(outcome.where_defined, function, per_row)
            for number, (function, per_row) in enumerate(zip(functions, self._per_row))
        }
        names = {**KNOWN, **self._context, **inputs, **wrapped, **instead, "_watch_": outcome.watch}
        with np.errstate(invalid="ignore", divide="ignore"):  # NaN and inf are judged later
            return eval(code, names)


class Outcome:
    """The rows that one run of a program found to be missing, or for some reason undefined."""

    def __init__(self, n_rows: int) -> None:
        self.missing = np.zeros(n_rows, bool)
        self.undefined: list[tuple[Index, str]] = []

    def watch(self, value: Any) -> Any:
        """Note a value's gaps, and pass it on."""
        self.missing |= self.gaps_in([value], [True])
        return value

    def gaps_in(self, args: Sequence[Any], per_row: Sequence[bool]) -> Mask:
        """Return the rows in which any argument has a gap."""
        gaps = np.zeros_like(self.missing)
        for value in (a for a, own in zip(args, per_row) if own and self._has_rows(a)):
            gaps |= np.asarray(pd.isna(value)).reshape(len(gaps), -1).any(axis=1)
        return gaps

    def rows_of(self, args: Sequence[Any], per_row: Sequence[bool], rows: Index) -> list[Any]:
        """Return some rows of the arguments."""
        return [take(a, rows) if own and self._has_rows(a) else a for a, own in zip(args, per_row)]

    def where_defined(
        self, function: Callable[..., Any], per_row: Sequence[bool], /, *args: Any, **named: Any
    ) -> Any:
        """Call a transform on the rows for which it has a value, and give NaN for the others."""
        rows = np.flatnonzero(~self.gaps_in(args, per_row))
        while len(rows):
            try:
                value = function(*self.rows_of(args, per_row, rows), **named)
            except Undefined as error:
                self.undefined.append((rows[error.rows], error.why))
                rows = rows[~error.rows]
                continue
            if len(rows) == len(self.missing):
                return value
            spread = np.full((len(self.missing), *np.shape(value)[1:]), np.nan)
            spread[rows] = value
            return pd.Series(spread) if isinstance(value, pd.Series) else spread
        raise NoRows(self)

    def _has_rows(self, value: Any) -> bool:
        return getattr(value, "shape", ())[:1] == self.missing.shape


def take(value: Any, rows: Index, in_order: bool = True) -> Any:
    """Return some rows of an array or a Series, numbered from 0."""
    if in_order and len(rows) == len(value):
        return value
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.iloc[rows].reset_index(drop=True)
    return value[rows] if hasattr(value, "shape") else np.asarray(value)[rows]


def _compiled(node: ast.expr) -> Any:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")
