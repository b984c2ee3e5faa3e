"""What a saved formula may contain: columns, constants, arithmetic and known transforms."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from sigmodels.design.encoding import Design
from sigmodels.design.expression import KNOWN, Expression
from sigmodels.design.syntax import functions_called, tokenize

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
    for name in functions_called(tokenize(design.formula)):
        if name != "cbind":
            _vet_call(name, functions)
    for expression in design.expressions:
        _vet_code(expression, functions)


def _vet_code(expression: Expression, functions: Mapping[str, Any]) -> None:
    try:
        nodes = list(ast.walk(ast.parse(expression.code, mode="eval")))
    except (SyntaxError, TypeError):
        raise ValueError(f"the term {expression.name} is not an expression") from None
    for node in nodes:
        if not isinstance(node, _NODES):
            raise ValueError(
                f"the term {expression.name} is more than arithmetic and calls; {_WAY_OUT}"
            )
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
