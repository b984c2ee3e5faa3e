"""What the names in a formula's code stand for, other than columns."""

import ast
import builtins
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import patsy.builtins

from sigmodels.formula import spectra, views
from sigmodels.tables.table import Table

# Those that take a block of channels.
SPECTRAL = {
    **{each.__name__: each for each in (*spectra.BY_ROW, spectra.msc, spectra.without)},
    "spectrum": views.spectrum,
}
KNOWN: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    **{name: getattr(np, name) for name in ("log", "log10", "exp", "sqrt", "abs")},
    **SPECTRAL,
    "np": np,
    "numpy": np,
}
_FROM_R = {
    **{name.upper(): f"{name}()" for name in ("snv", "msc")},
    "factor": "C(g)",
    "fixed": "it around whole terms, as in fixed(np.log(x))",
    "offset": "it as a term of its own, as in y ~ x + offset(np.log(t))",
    "poly": "x + I(x**2)",
    "ns": "cr(x, df=3)",
    "relevel": "C(g, Treatment(level))",
    "rowSums": "np.sum(x1 + ... + x9, axis=1)",
}


def free_names(tree: ast.AST) -> set[str]:
    """Return the names that code reads without itself defining them."""
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {n.id for n in names if isinstance(n.ctx, ast.Store)}
    return {n.id for n in names} - own - {n.arg for n in nodes if isinstance(n, ast.arg)}


def reads_columns(node: ast.AST) -> bool:
    """Say whether code holds a placeholder for a column."""
    return any(isinstance(n, ast.Name) and n.id.startswith("_column") for n in ast.walk(node))


def resolve(node: ast.AST, context: Mapping[str, Any]) -> Any:
    """Return what a name or a dotted name stands for; None for a column or any other code."""
    if isinstance(node, ast.Attribute):
        return getattr(resolve(node.value, context), node.attr, None)
    if isinstance(node, ast.Name):
        return context.get(node.id, KNOWN.get(node.id, getattr(builtins, node.id, None)))
    return None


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
