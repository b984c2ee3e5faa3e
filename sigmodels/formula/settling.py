"""What is settled about an expression in training: how it is given numbers, and its reach."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.formula.expression import Expression
from sigmodels.formula.names import KNOWN, resolve
from sigmodels.formula.reach import WithoutLags, has_lag, reach_of, summarises
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.tables import cells
from sigmodels.tables.table import Table

_OF_INTEGERS = ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert | ast.LShift | ast.RShift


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
