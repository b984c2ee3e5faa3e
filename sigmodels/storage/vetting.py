"""What a saved formula may contain: columns, constants, arithmetic and known transforms."""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sigmodels.formula.design import Design
from sigmodels.formula.expression import Expression
from sigmodels.formula.names import KNOWN, reads_columns
from sigmodels.formula.reach import lag_methods
from sigmodels.formula.syntax import functions_called, tokenize

_NUMPY = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)} | {
    *("pi", "e", "inf", "nan", "clip", "where", "round", "digitize", "interp", "isin"),
    *("column_stack", "diff", "gradient", "cumsum", "sum", "mean", "median", "std", "min", "max"),
}
_NODES = (
    *(ast.Expression, ast.Name, ast.Constant, ast.Call, ast.keyword, ast.Attribute, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.operator, ast.unaryop, ast.boolop),
    *(ast.cmpop, ast.List, ast.Tuple, ast.Subscript, ast.Slice),
)


def is_constant(value: Any) -> bool:
    """Say whether a value is plain data, which can be saved."""
    if isinstance(value, dict):
        return is_constant(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_constant, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufU"
    return value is None or isinstance(value, str | int | float)


def vet(design: Design, functions: Mapping[str, Any]) -> None:
    """Refuse a design that calls anything but known transforms and the caller's ``functions``."""
    columns = {name for expression in design.expressions for name in expression.columns}

    def is_method(name: str) -> bool:
        """Say whether it is called on a value; such calls are judged in the code that is run."""
        return name.startswith(".") or name.rpartition(".")[0] in columns

    for name in functions_called(tokenize(design.formula)):
        if name not in ("cbind", "fixed", "offset") and not is_method(name):
            _vet_call(name, functions)
    for expression in design.expressions:
        _vet_code(expression, functions)


def _vet_code(expression: Expression, functions: Mapping[str, Any]) -> None:
    try:
        nodes = list(ast.walk(ast.parse(expression.code, mode="eval")))
    except (SyntaxError, TypeError):
        raise ValueError(f"the term {expression.name} is not an expression") from None
    _size(nodes[0], expression)
    lags = lag_methods(nodes[0])
    for node in (node for node in nodes if node not in lags):
        if isinstance(node, ast.Attribute) and reads_columns(node):
            raise ValueError(f"a saved formula cannot use {expression.name}; {_WAY_OUT}")
        if not isinstance(node, _NODES):
            raise ValueError(
                f"the term {expression.name} is more than arithmetic and calls; {_WAY_OUT}"
            )
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            continue  # its turn will come
        if isinstance(node, ast.Call | ast.Attribute):
            _vet_call(ast.unparse(node.func if isinstance(node, ast.Call) else node), functions)
        elif isinstance(node, ast.Name) and node.id not in {
            *expression.inputs,
            *expression.context,
        }:
            _vet_call(node.id, functions)
    # A placeholder that the code names but is not given would fall through to Python's builtins.
    if not all(key.startswith("_column") for key in expression.inputs) or not expression.inputs:
        raise ValueError(f"the term {expression.name} reads something other than columns")


def _size(node: ast.AST, expression: Expression) -> float:
    """Bound the digits of what constants alone come to, and refuse a power that would not end.

    Python's integers and lists can grow without limit. Floats and columns cannot, and count as 0.
    """
    sizes = [_size(child, expression) for child in ast.iter_child_nodes(node)]
    if reads_columns(node):
        return 0.0
    value = getattr(node, "value", expression.context.get(getattr(node, "id", "")))
    size = (
        max(sizes, default=0.0)
        + _digits(value)
        + 0.3 * isinstance(getattr(node, "op", 0), ast.Add | ast.Sub)
    )
    operator = getattr(node, "op", None)
    name = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
    if isinstance(operator, ast.Pow | ast.LShift) or name in ("power", "pow", "left_shift"):
        base, power = (sizes[0], sizes[-1]) if operator else (size, size)
        negative = re.fullmatch(r"-\d+", ast.unparse(getattr(node, "right", node)))
        size = 0.0 if negative else max(base, 0.3) * 10 ** min(power, 9)
    elif isinstance(operator, ast.Mult) or name == "multiply":
        size = sum(sizes)
        size *= 100 if any(_is_sequence(each, expression) for each in ast.walk(node)) else 1
    if size > 400:
        raise ValueError(f"the term {expression.name} holds a constant too large to work out")
    return size


def _digits(value: Any) -> float:
    if isinstance(value, list | tuple | dict):
        return max(map(_digits, value.values() if isinstance(value, dict) else value), default=0.0)
    return math.log10(abs(value) or 1) if isinstance(value, int) else 0.0


def _is_sequence(node: ast.AST, expression: Expression) -> bool:
    value = getattr(node, "value", expression.context.get(getattr(node, "id", "")))
    return isinstance(node, ast.List | ast.Tuple) or isinstance(
        value, str | bytes | list | tuple | dict
    )


_WAY_OUT = "put it in a function of your own, and pass that to load(path, functions={...})"


def _vet_call(dotted: str, functions: Mapping[str, Any]) -> None:
    head, *rest = dotted.split(".")
    if (
        head in functions
        and len(rest) <= 1
        and all(part.isidentifier() and part[0] != "_" for part in rest)
    ):
        return
    if head in KNOWN and (not rest or (KNOWN[head] is np and len(rest) == 1 and rest[0] in _NUMPY)):
        return
    if not rest and head.isidentifier():
        raise ValueError(
            f"the formula uses {head}, which is not a known transform; if it is your own, "
            f"pass it as load(path, functions={{{head!r}: {head}}})"
        )
    raise ValueError(f"a saved formula cannot use {dotted}; {_WAY_OUT}")
