"""Code that works on each cell of a block on its own, so that a gap spoils no other cell."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from sigmodels.formula.names import KNOWN, reads_columns, resolve

_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow | ast.USub


def cellwise_part(tree: ast.Expression, key: str, context: Mapping[str, Any]) -> str:
    """Return the most code around a placeholder that is cellwise, and the same wherever it is."""
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    nodes: list[ast.AST] = [n for n in ast.walk(tree) if isinstance(n, ast.Name) and n.id == key]
    while all(_is_cellwise(parents[node], context) for node in nodes):
        if len({ast.unparse(parents[node]) for node in nodes}) > 1:
            break
        nodes = [parents[node] for node in nodes]
    return ast.unparse(nodes[0])


def _is_cellwise(node: ast.AST, context: Mapping[str, Any]) -> bool:
    if sum(map(reads_columns, ast.iter_child_nodes(node))) > 1:
        return False
    if not isinstance(node, ast.Call):
        return isinstance(getattr(node, "op", None), _ARITHMETIC)
    function = resolve(node.func, context)
    return function is KNOWN["I"] or (isinstance(function, np.ufunc) and "d->d" in function.types)


class Replacing(ast.NodeTransformer):
    """Puts a placeholder in place of each of some parts of the code, and lists those it met."""

    def __init__(self, placeholders: Mapping[str, str]) -> None:
        self._placeholders, self.met = placeholders, set[str]()

    def visit(self, node: ast.AST) -> Any:
        """Replace a node, or those inside it."""
        if isinstance(node, ast.expr) and (code := ast.unparse(node)) in self._placeholders:
            self.met.add(code)
            return ast.Name(self._placeholders[code], ast.Load())
        return self.generic_visit(node)
