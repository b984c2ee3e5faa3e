"""A formula's piece of code, such as ``np.log(x)``, and all that training settles about it."""

import ast
import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from types import ModuleType
from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.formula import stateful
from sigmodels.formula.names import KNOWN, resolve
from sigmodels.formula.program import NoRows, Program, take
from sigmodels.formula.reach import (
    Reach,
    Replacing,
    WithoutLags,
    cellwise_part,
    has_lag,
    reach_of,
    summarises,
)
from sigmodels.formula.spectra import ScatterCorrection
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Columns
from sigmodels.steps.imputation import Imputer
from sigmodels.tables import cells
from sigmodels.tables.gaps import screen, screen_array
from sigmodels.tables.table import Table

_OF_INTEGERS = ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert | ast.LShift | ast.RShift

Report = Callable[[Index, str], None]  # is told of the rows for which a transform has no value


@dataclass(frozen=True, eq=False)
class Expression:
    """Code over columns.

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
    numeric : dict
        For each placeholder whose column holds numbers, how they are passed.
    learned : list of dict
        The state of each stateful transform, in the order written.
    block_labels : list of str
        Where the code works on one block: a label for each of its columns.
    reach : {"row", "neighbours", "all"}
        The rows that a row's value depends on.
    imputers : dict
        For each block whose missing cells are filled before the rest of the code runs: by its
        placeholder, with any code around it that works cell by cell, such as a logarithm.
    """

    code: str
    name: str
    inputs: dict[str, str | list[str]]
    context: dict[str, Any]
    numeric: dict[str, Literal["real", "integer"]] = field(default_factory=dict)
    learned: list[stateful.State] = field(default_factory=list)
    block_labels: list[str] = field(default_factory=list)
    reach: Reach = "row"
    imputers: dict[str, Imputer] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        """The names of the columns read."""
        return [n for v in self.inputs.values() for n in ([v] if isinstance(v, str) else v)]

    @property
    def tree(self) -> ast.Expression:
        """A fresh syntax tree of the code."""
        return ast.parse(self.code, mode="eval")

    @lazy
    def program(self) -> Program:
        """The code, compiled."""
        if not self.imputers:
            return Program(self.code, self.context, self.reach)
        replacing = Replacing({part: key for key, part in self.filled_parts.items()})
        code = ast.unparse(replacing.visit(self.tree))
        if replacing.met != self.imputers.keys():
            raise ValueError(f"{self.name} does not have the blocks that are to be filled")
        return Program(code, self.context, self.reach)

    @lazy
    def filled_parts(self) -> dict[str, str]:
        """For each block that is filled, its key among the ``imputers``."""
        return {key: part for part in self.imputers for key in self.inputs if key in part}

    @lazy
    def is_cellwise(self) -> bool:
        """Whether it works on each cell of one input alone, so that gaps can pass through it."""
        whole = ast.unparse(tree := self.tree)
        return [cellwise_part(tree, key, self.context) for key in self.inputs] == [whole]

    @property
    def learns(self) -> bool:
        """Whether it holds a stateful transform."""
        return bool(self.program.classes)

    @property
    def learns_per_fold(self) -> bool:
        """Whether it learns a scale, so that each fold must learn its own.

        Splines keep their knots: a row held out might lie outside a fold's.
        """
        return not {stateful.Standardize, ScatterCorrection}.isdisjoint(self.program.classes)

    def blocks(self, table: Table) -> dict[str, Array]:
        """Return a copy of each input of several columns, as it is filled but with its gaps."""
        table.require(self.columns)
        found = {}
        for key, name in self.inputs.items():
            if not isinstance(name, str):
                found[key] = Columns(table.numeric(name)).read(slice(0, len(table)))
            elif name in table.arrays:
                found[key] = table.arrays[name].copy()  # the caller's function may write to it
        for key, part in self.filled_parts.items():
            found[key] = Program(part, self.context, "row").run({key: found[key]}, [])[0]
        return found

    def fills(self, table: Table) -> bool:
        """Say whether any of its blocks has a gap."""
        return any(np.isnan(block).any() for block in self.blocks(table).values())

    def imputing(self, table: Table, rows: Mask) -> "Expression":
        """Learn from some rows to fill its blocks, since one gap would spoil a whole spectrum."""
        if self.program.sees_gaps or self.is_cellwise or not (blocks := self.blocks(table)):
            return self
        parts = (cellwise_part(self.tree, key, self.context) for key in blocks)
        own = replace(self, imputers=dict.fromkeys(parts))  # type: ignore[arg-type]
        imputers = {}
        for key, block in own.blocks(table).items():
            screen_array(block, self.name, table)
            imputers[own.filled_parts[key]] = Imputer.of(block[rows].reshape(rows.sum(), -1))
        return replace(self, imputers=imputers)

    def evaluate(self, table: Table, rows: Mask | None, undefined: Report) -> tuple[Any, Index]:
        """Return the value in those ``rows`` that have one, and their positions."""
        inputs, at, among = self.read(table, rows)
        if not len(at):
            return None, at
        try:
            with self._blamed():
                value, outcome = self.program.run(inputs, self._transforms)
        except NoRows as error:
            value, outcome = None, error.args[0]
        for where, why in outcome.undefined:
            if (asked := np.isin(among, where)).any():
                undefined(at[asked], why)
        kept = ~outcome.missing[among]
        if value is None or not kept.any():
            return None, at[:0]
        data = value.data if hasattr(value, "contrast") else value  # the box that C() returns
        if np.shape(data)[:1] != outcome.missing.shape:
            raise ValueError(
                f"{self.name} gives shape {np.shape(data)} for {len(outcome.missing)} rows"
            )
        if isinstance(data, pd.Series | pd.DataFrame):
            data = self._in_order(data)
        data = take(data, among[kept], in_order=self.reach == "row")
        boxed = hasattr(value, "contrast")
        return KNOWN["C"](data, value.contrast, value.levels) if boxed else data, at[kept]

    def gaps_before_learning(self, table: Table) -> Mask:
        """Return the rows that its stateful transforms cannot learn from."""
        inputs, at, among = self.read(table, None)
        for number in self.program.innermost if len(at) else ():
            kept = np.isin(among, self._arguments(number, inputs, self._transforms, among)[2])
            at, among = at[kept], among[kept]
        return np.bincount(at, minlength=len(table)) == 0

    def learn(self, chunks: Callable[[], Iterable[tuple[Table, Mask]]]) -> "Expression":
        """Fit the stateful transforms to some rows of each table that ``chunks`` gives."""
        transforms = [kind() for kind in self.program.classes]
        for number, transform in reversed(list(enumerate(transforms))):
            for table, rows in chunks():
                inputs, at, among = self.read(table, rows)
                args, named, at = self._arguments(number, inputs, transforms, among)
                if len(at):
                    with self._blamed():
                        transform.memorize_chunk(*args, **named)
            with self._blamed():
                transform.memorize_finish()
        return replace(self, learned=[stateful.state_of(each) for each in transforms])

    def read(self, table: Table, rows: Mask | None) -> tuple[dict[str, Any], Index, Index]:
        """Return the inputs; the positions of the ``rows`` that they cover; and where those are.

        Code that looks across rows is given whole columns, as they were before any subset.
        """
        wanted = np.ones(len(table), bool) if rows is None else rows
        if self.reach != "row":
            whole, positions = table.origin or (table, np.arange(len(table)))
            inputs, at = self._columns(whole)[0], np.flatnonzero(wanted)
            among = positions[at]
        else:
            inputs, complete = self._columns(table)
            at = np.flatnonzero(wanted if self.program.sees_gaps else wanted & complete)
            inputs, among = {key: take(v, at) for key, v in inputs.items()}, np.arange(len(at))
        for key, value in inputs.items():
            if self.numeric.get(key) == "integer" and (value.round() == value).all():
                inputs[key] = value.astype(np.int64)
            elif value.dtype == object:  # booleans, say, that had a gap
                inputs[key] = value.infer_objects()
        return inputs, at, among

    def _columns(self, table: Table) -> tuple[dict[str, Any], Mask]:
        """Return the inputs, and which rows have all of them."""
        blocks, values = self.blocks(table), dict[str, Any]()
        complete = np.ones(len(table), bool)
        for key, name in self.inputs.items():
            value: Any
            if key in blocks:
                flat = blocks[key].reshape(len(table), math.prod(blocks[key].shape[1:]))
                labels = [name] * flat.shape[1] if isinstance(name, str) else name
                gaps = screen(Columns([flat]), labels, table)[0]
                if key in self.filled_parts:
                    gaps = np.isnan(
                        (flat := self.imputers[self.filled_parts[key]].fill(flat))[:, 0]
                    )
                elif gaps.any() and self.is_cellwise:
                    gaps = np.asarray(np.isnan(flat).all(axis=1))
                value, complete = flat.reshape(blocks[key].shape), complete & ~gaps
            else:
                assert isinstance(name, str)
                value = cells.composed(table.column(name)).reset_index(drop=True)
                exact = self.numeric.get(key) == "integer" and value.dtype == np.int64
                if key in self.numeric and not exact:
                    value = pd.Series(cells.numbers(table.column(name), name))
                    screen_array(value.to_numpy(), name, table)
                complete &= value.notna().to_numpy()
            values[key] = value if isinstance(value, np.ndarray) else value.copy()
        return values, complete

    def _arguments(
        self, number: int, inputs: dict[str, Any], transforms: list[Any], rows: Index
    ) -> tuple[list[Any], dict[str, Any], Index]:
        try:
            with self._blamed():
                if len(rows):
                    return self.program.arguments(number, inputs, transforms, rows)
        except NoRows:
            pass
        return [], {}, rows[:0]

    def _in_order(self, value: pd.Series | pd.DataFrame) -> Any:
        """Undo any sorting or grouping of the rows, which were numbered from 0."""
        if value.index.equals(pd.RangeIndex(len(value))):
            return value
        value = value.set_axis(value.index.get_level_values(-1)).sort_index()
        if not value.index.equals(pd.RangeIndex(len(value))):
            raise ValueError(f"{self.name} has labels that are not its rows'; make it a column")
        return value

    @lazy
    def _transforms(self) -> list[Any]:
        states = self.learned or [{}] * len(self.program.classes)
        return [stateful.restored(kind, state) for kind, state in zip(self.program.classes, states)]

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (NoRows, MemoryError):
            raise
        except Exception as error:  # the code is the user's, and can fail in any way
            kinds = {isinstance(source, str) for source in self.inputs.values()}
            hint = "; beside a block, write a column z as np.column_stack([z])" * (len(kinds) > 1)
            raise ValueError(f"cannot evaluate {self.name}: {error}{hint}") from error

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return {**state, "context": picklable(self.context)}


def picklable(context: dict[str, Any]) -> dict[str, Any]:
    """Stand in for each module by what pickles as an import of it."""
    return {k: _Import(v.__name__) if isinstance(v, ModuleType) else v for k, v in context.items()}


@dataclass(frozen=True)
class _Import:
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


def settled(expression: Expression, table: Table, rows: Mask) -> Expression:
    """Return the expression as it will be run on all data from now on."""
    typed = replace(expression, numeric=_numeric(expression, table))
    reach = reach_of(typed.tree, typed.context)
    if "integer" in typed.numeric.values() and _overflows(typed, table, rows):
        typed = replace(typed, numeric=dict.fromkeys(typed.numeric, "real"))
    if reach == "unknown":
        unlagged = replace(typed, code=ast.unparse(WithoutLags().visit(typed.tree)))
        vectors = all(isinstance(v, str) and v not in table.arrays for v in typed.inputs.values())
        by_row = not (vectors and summarises(typed.tree, typed.context))
        by_row = by_row and _works_row_by_row(unlagged, table, rows)
        reach = "all" if not by_row else "neighbours" if has_lag(typed.tree) else "row"
    return replace(typed, reach=reach)


def _numeric(expression: Expression, table: Table) -> dict[str, Any]:
    """Find the inputs that hold numbers. What goes straight into ``C()`` is taken as it is.

    Plain arithmetic is done in floating point, where a power of an integer cannot overflow.
    """
    exact, numeric = (
        any(_tells_integers(node, expression) for node in ast.walk(expression.tree)),
        {},
    )
    for key, name in expression.inputs.items():
        as_it_is = expression.code.startswith((f"C({key})", f"C({key},"))
        if isinstance(name, str) and name not in table.arrays and not as_it_is:
            column = table.column(name)
            if cells.holds_numbers(column, name):
                whole = exact and pd.api.types.infer_dtype(column, skipna=True) == "integer"
                numeric[key] = "integer" if whole else "real"
    return numeric


def _tells_integers(node: ast.AST, expression: Expression) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, _OF_INTEGERS | ast.Subscript)
    function = resolve(node.func, expression.context)
    if isinstance(function, np.ufunc):
        return not any(signature.startswith("d") for signature in function.types)
    return function is KNOWN["C"] or not any(function is known for known in KNOWN.values())


def _overflows(expression: Expression, table: Table, rows: Mask) -> bool:
    """Say whether the value, in floating point, is past what 64-bit integers hold."""
    real = replace(expression, numeric=dict.fromkeys(expression.numeric, "real"))
    try:
        value = np.asarray(_value(real, table, rows)[0])
    except ValueError:  # it needs integers, or to learn first
        return False
    return value.dtype.kind == "f" and bool((np.abs(value[np.isfinite(value)]) > 2.0**62).any())


def _works_row_by_row(expression: Expression, table: Table, rows: Mask) -> bool:
    """Hold code that no rule can see into to its contract: no row's value depends on another's.

    Every row is evaluated again in other company, and the rows at the extremes alone. A statistic
    of the rows given cannot survive that, since alone a row is its own mean, median and maximum.
    """
    try:
        if expression.learns:
            expression = expression.learn(lambda: [(table, rows)])
        expected, at = _value(expression, table, rows)
        if len(at) < 2:
            return False
        own = table.frozen(expression.columns).take(at)
        for part in _other_company(expected, expression.read(own, None)[0]):
            found, kept = _value(expression, own.take(part), None)
            if len(kept) < len(part) or not _agree(found, expected[part]):
                return False
    except ValueError:
        return False
    return True


def _other_company(value: Array, inputs: dict[str, Any]) -> Iterator[Index]:
    keys = [pd.DataFrame(np.asarray(v).reshape(len(value), -1)) for v in (value, *inputs.values())]
    orders = [
        np.argsort(pd.factorize(key.iloc[:, j], sort=True)[0], kind="stable")
        for key in keys
        for j in {0, key.shape[1] // 2}
    ]
    yield from np.array_split(orders[0][::-1], 2)
    yield from np.unique([order[[0, -1]] for order in orders])[:, None]


def _value(expression: Expression, table: Table, rows: Mask | None) -> tuple[Array, Index]:
    value, at = expression.evaluate(table, rows, lambda rows, why: None)
    return np.asarray(value.data if hasattr(value, "contrast") else value), at


def _agree(found: Array, expected: Array) -> bool:
    if found.shape != expected.shape or expected.dtype.kind != "f" or found.dtype.kind not in "iuf":
        return found.shape == expected.shape and bool(
            (found.astype(str) == expected.astype(str)).all()
        )
    size = np.abs(expected).max(initial=0.0, where=np.isfinite(expected))
    return np.allclose(found, expected, 1e-7, 1e-9 * size, equal_nan=True)
