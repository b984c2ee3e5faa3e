"""A formula's piece of code, such as ``np.log(x)``, with all that it needs to run again."""

import ast
import builtins
import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from types import ModuleType
from typing import Any, Literal

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from sigmodels.core.arrays import Index, Mask
from sigmodels.core.columns import Columns
from sigmodels.core.lazy import lazy
from sigmodels.design import cells, spectra
from sigmodels.design.gaps import screen, screen_array
from sigmodels.design.table import Table

KNOWN: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    **{name: getattr(np, name) for name in ("log", "log10", "exp", "sqrt", "abs")},
    **spectra.TRANSFORMS,
    "np": np,
    "numpy": np,
}
# These learn a scale from the data, so a fold must learn its own. A spline's knots are kept:
# they use no response, and a held-out row may lie outside a fold's.
RELEARNED = {"msc", "standardize", "scale"}
_FROM_R = {
    "factor": "C(g)",
    "poly": "x + I(x**2)",
    "ns": "cr(x, df=3)",
    "relevel": "C(g, Treatment(level))",
}


@dataclass(frozen=True, eq=False)
class Expression:
    """Code over columns, evaluated by patsy.

    Attributes
    ----------
    code : str
        Columns appear in it only as placeholders, so that no label is ever run as code.
    name : str
        The code as the user wrote it.
    inputs : dict
        From each placeholder to a column's name, or to the list of names in a block.
    context : dict
        The caller's own functions and constants that the code uses.
    numeric : list of str
        The placeholders whose columns hold numbers.
    learned : dict
        The state of each stateful transform.
    block_labels : list of str
        Where the code works on one block: a label for each of its columns.
    reach : {"row", "earlier", "all"}
        The rows that a row's value depends on: ``x.shift(1)`` and ``x - x.mean()`` are the others.
    """

    code: str
    name: str
    inputs: dict[str, str | list[str]]
    context: dict[str, Any]
    numeric: list[str] = field(default_factory=list)
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)
    block_labels: list[str] = field(default_factory=list)
    reach: Literal["row", "earlier", "all"] = "row"

    @property
    def columns(self) -> list[str]:
        """The names of the columns read."""
        return [n for v in self.inputs.values() for n in ([v] if isinstance(v, str) else v)]

    @property
    def learns(self) -> bool:
        """Whether it holds a stateful transform."""
        return bool(self._compiled[1]["transforms"])

    @property
    def learns_per_fold(self) -> bool:
        """Whether cross-validation must make it learn again in each fold."""
        return self.learns and bool(RELEARNED & free_names(self.code))

    def typed(self, table: Table) -> "Expression":
        """Note which inputs hold numbers. What goes straight into ``C()`` is taken as it is."""
        numeric = [
            key
            for key, name in self.inputs.items()
            if isinstance(name, str)
            and name not in table.arrays
            and not self.code.startswith((f"C({key})", f"C({key},"))
            and cells.holds_numbers(table.column(name), name)
        ]
        return replace(self, numeric=numeric)

    def read(self, table: Table) -> tuple[dict[str, Any], Mask]:
        """Return the inputs, and which rows have all of them."""
        table.require(self.columns)
        values: dict[str, Any] = {}
        complete = np.ones(len(table), bool)
        for key, name in self.inputs.items():
            value: Any
            if not isinstance(name, str):
                value = Columns(table.numeric(name)).read(slice(0, len(table)))
            elif name in table.arrays:
                value = table.arrays[name].copy()  # the caller's function may write to it
            elif key in self.numeric:
                value = pd.Series(cells.numbers(table.column(name), name))
            else:
                value = table.column(name).reset_index(drop=True)
            values[key] = value
            if value.ndim == 1 and key not in self.numeric:
                complete &= value.notna().to_numpy()
            elif isinstance(name, str):
                complete &= ~screen_array(np.asarray(value), name, table)
            else:
                complete &= ~screen(Columns([value]), name, table)[0]
        return values, complete

    def evaluate(self, table: Table, rows: Mask | None = None) -> tuple[Any, Index]:
        """Return the value on those ``rows`` that have every input, and their positions."""
        values, complete = self.read(table)
        at = np.flatnonzero(complete if rows is None else complete & rows)
        if not len(at):
            return None, at
        factor, state = self._compiled
        return self._run(
            factor.eval, state, values if len(at) == len(table) else _rows_of(values, at)
        ), at

    def learn(self, chunks: Callable[[], Iterable[tuple[Table, Index]]]) -> "Expression":
        """Fit the stateful transforms to some complete rows of each table that ``chunks`` gives."""
        factor, state = replace(self, learned={})._compiled
        for step in range(len(state["pass_bins"])):
            for table, rows in chunks():
                if len(rows):
                    self._run(
                        factor.memorize_chunk, state, step, _rows_of(self.read(table)[0], rows)
                    )
            self._run(factor.memorize_finish, state, step)
        learned = {
            key: {name: _portable(value) for name, value in vars(transform).items()}
            for key, transform in state["transforms"].items()
        }
        return replace(self, learned=learned)

    @lazy
    def _compiled(self) -> tuple[patsy.EvalFactor, dict[str, Any]]:
        factor, state = patsy.EvalFactor(self.code), dict[str, Any]()
        factor.memorize_passes_needed(state, patsy.EvalEnvironment([self.context, KNOWN]))
        if self.learned:  # patsy numbers the transforms in order; their names are its own affair
            for transform, learned in zip(state["transforms"].values(), self.learned.values()):
                vars(transform).update(learned)
        return factor, state

    def _run(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with np.errstate(invalid="ignore", divide="ignore"):  # NaN and inf are judged later
                return step(*arguments)
        except (patsy.PatsyError, ValueError) as error:
            cause = error.__cause__ or error
            raise ValueError(f"cannot evaluate {self.name}: {cause}") from cause

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        state["context"] = {
            name: _Import(value.__name__) if isinstance(value, ModuleType) else value
            for name, value in self.context.items()
        }
        return state


@dataclass(frozen=True)
class _Import:
    """Pickles as the module of this name."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


def free_names(code: str) -> set[str]:
    """Return the names that code reads without itself defining them."""
    names = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)]
    return {n.id for n in names} - {n.id for n in names if isinstance(n.ctx, ast.Store)}


def context_of(names: Iterable[str], caller: Mapping[str, Any], table: Table) -> dict[str, Any]:
    """Look up the names that are not columns. A stray variable ``C`` does not hide patsy's."""
    context = {}
    for name in sorted(names):
        value = caller.get(name)
        if name in KNOWN and (value is KNOWN[name] or not callable(value)):
            continue
        if name in caller:
            context[name] = value.copy() if isinstance(value, np.ndarray | list | dict) else value
        elif name in _FROM_R:
            raise ValueError(f"{name}() is not known here; write {_FROM_R[name]}")
        elif not hasattr(builtins, name):
            table.require([name])
    return context


def _rows_of(values: dict[str, Any], rows: Index) -> dict[str, Any]:
    return {
        key: value.iloc[rows].reset_index(drop=True)
        if isinstance(value, pd.Series)
        else value[rows]
        for key, value in values.items()
    }


def _portable(value: Any) -> Any:
    """Round patsy's long doubles now, so that a saved model is the same model."""
    long = isinstance(value, np.ndarray) and value.dtype == np.longdouble
    return value.astype(float) if long else value
