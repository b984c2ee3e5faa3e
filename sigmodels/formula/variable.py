"""One factor of a term, a column or an expression, and its values in some data."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.formula.expression import Expression, Report
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.tables import cells
from sigmodels.tables.gaps import screen_array
from sigmodels.tables.table import Table

_MADE_TEXT = re.compile(r"\.(astype|map|apply)\(.?(str|string).?\)$")


@dataclass(frozen=True)
class Observed:
    """A factor's values.

    Attributes
    ----------
    codes : (n,) array
        Positions in ``found``; -1 for a gap.
    found : list
        The levels met.
    order : list or None
        The order of levels that the data or ``C()`` declares.
    fixed : bool
        Whether ``C()`` declares them, so that levels never met are kept too.
    contrast : object
        As passed to ``C()``.
    declared : bool
        Whether ``C()`` says that the values are levels, however they look.
    """

    codes: Index
    found: list[Any]
    order: list[Any] | None = None
    fixed: bool = False
    contrast: Any = None
    declared: bool = False

    def met_in(self, rows: Mask) -> list[Any]:
        """Return the levels of some rows."""
        return [self.found[code] for code in np.unique(self.codes[rows]) if code >= 0]

    def arrange(self, met: Sequence[Any], name: str) -> list[Any]:
        """Put levels in their declared order, or else sort them."""
        known = set(met)
        if self.order is not None and (self.fixed or known <= set(self.order)):
            return [level for level in self.order if self.fixed or level in known]
        if not self.declared:
            cells.refuse_misread(list(met), name)
        try:
            return sorted(met)
        except TypeError:
            kinds = {type(level).__name__: level for level in met}
            raise ValueError(
                f"the levels of {name} mix types, as in {list(kinds.values())}; read it as text"
            ) from None


@dataclass(frozen=True, eq=False)
class Variable:
    """A factor of a term.

    Attributes
    ----------
    source : str or Expression
        A column's name, or code.
    levels : list or None
        The levels of a categorical variable.
    shape : tuple of int
        The shape of a numeric variable's value in one row.
    """

    source: str | Expression
    levels: list[Any] | None = None
    shape: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        """Its name in a term's label."""
        return self.source if isinstance(self.source, str) else self.source.name

    @property
    def width(self) -> int:
        """The number of its levels, or of its numeric columns."""
        return math.prod(self.shape) if self.levels is None else len(self.levels)

    @property
    def labels(self) -> list[str]:
        """The names of a numeric variable's columns."""
        if isinstance(self.source, Expression) and len(self.source.block_labels) == self.width:
            return self.source.block_labels
        if self.width == 1:
            return [self.name]
        return [f"{self.name}[{','.join(map(str, at))}]" for at in np.ndindex(self.shape)]

    def values(self, table: Table, undefined: Report, rows: Mask | None = None) -> Array | Observed:
        """Evaluate it on any data, as the kind of variable that it was in training."""
        values = observe(self.source, table, rows, self.levels is not None, undefined)
        if isinstance(values, Observed):
            return values
        if values.ndim == 1 and np.isnan(values).all():  # no row could be evaluated
            return np.full((len(table), *self.shape), np.nan)
        if math.prod(values.shape[1:]) != self.width or (
            self.shape[1:] and values.shape[1:] != self.shape
        ):
            raise ValueError(
                f"{self.name} has shape {values.shape[1:]} in each row, but had {self.shape}"
            )
        return values

    def codes(self, observed: Observed, rows: Mask | None = None) -> Index:
        """Return each row's position among the levels. Only ``rows`` need have a known one."""
        assert self.levels is not None
        position: dict[Hashable, int] = {cells.plain(v): i for i, v in enumerate(self.levels)}
        # A saved date, or a code read as text in one file and as a number in another.
        position.update({str(v): i for i, v in enumerate(self.levels) if str(v) not in position})
        position = {cells.folded(v): i for v, i in position.items()} | position
        recoded = [position.get(v, position.get(cells.folded(str(v)), -2)) for v in observed.found]
        codes = np.array([*recoded, -1], dtype=np.intp)[observed.codes]
        unseen = (codes == -2) if rows is None else (codes == -2) & rows
        if unseen.any():
            level = observed.found[observed.codes[unseen.argmax()]]
            known = ", ".join(map(repr, self.levels[:8])) + (", ..." if self.levels[8:] else "")
            raise ValueError(f"{self.name} has the level {level!r}, which is not one of {known}")
        return np.maximum(codes, -1)


def observe(
    source: str | Expression,
    table: Table,
    rows: Mask | None,
    categorical: bool | None,
    undefined: Report,
) -> Array | Observed:
    """Evaluate a factor, with gaps in place. If ``categorical`` is None, the data decides."""
    if isinstance(source, str):
        if source in table.arrays:
            return _finite(table.arrays[source], source, table)
        column = table.column(source)
        if categorical is None:
            categorical = not cells.holds_numbers(column, source)
            if categorical:
                cells.refuse_identifier(column, source)
        return (
            _observed(column)
            if categorical
            else _finite(cells.numbers(column, source), source, table)
        )

    value, at = source.evaluate(table, rows, undefined)
    if value is None:
        return Observed(np.full(len(table), -1), []) if categorical else np.full(len(table), np.nan)
    boxed = hasattr(value, "contrast")  # what patsy's C() returns
    data = value.data if boxed else value
    if boxed and categorical is False:
        raise factor_response(source.name)
    if categorical is None:
        categorical = (
            boxed
            or bool(_MADE_TEXT.search(source.code))
            or (np.ndim(data) == 1 and not cells.holds_numbers(pd.Series(data), source.name))
        )
    if not categorical:
        numbers = (
            cells.numbers(pd.Series(data), source.name)
            if np.ndim(data) == 1
            else np.asarray(data, dtype=float)
        )
        if len(at) < len(table):
            found, numbers = numbers, np.full((len(table), *numbers.shape[1:]), np.nan)
            numbers[at] = found
        return _finite(numbers, source.name, table)
    observed, codes = _observed(pd.Series(data)), np.full(len(table), -1)
    codes[at] = observed.codes
    if boxed and value.levels is not None:
        observed = replace(observed, order=cells.factorize(list(value.levels))[1], fixed=True)
    return replace(
        observed, codes=codes, contrast=value.contrast if boxed else None, declared=boxed
    )


def gaps(values: Array | Observed) -> Mask:
    """Return the rows that lack a value."""
    if isinstance(values, Observed):
        return values.codes < 0
    return np.asarray(np.isnan(values.sum(axis=tuple(range(1, values.ndim)))))


def _observed(column: pd.Series) -> Observed:
    codes, found = cells.factorize(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Observed(codes, found, cells.factorize(column.dtype.categories)[1])
    if found and all(isinstance(level, bool) for level in found):
        return Observed(codes, found, [False, True], fixed=True)
    return Observed(codes, found)


def _finite(values: Array, name: str, table: Table) -> Array:
    screen_array(values, name, table)
    return values


def factor_response(name: str) -> ValueError:
    """Return the error for a factor among several responses, or as an offset."""
    return ValueError(
        f"{name} is a factor, so it must be the only response; fit the classes on their own"
    )
