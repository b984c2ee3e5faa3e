"""A block's labels, followed through the code that transforms it."""

import ast
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from sigmodels.formula import spectra
from sigmodels.formula.names import resolve
from sigmodels.formula.ranges import axis_of, jumps
from sigmodels.formula.views import spectrum

Inputs = Mapping[str, str | list[str]]


def follow(node: ast.AST, inputs: Inputs, context: Mapping[str, Any]) -> list[str] | None:
    """Return the names that the columns of some code's value go by, if they are a block's.

    On the way, ``without`` and the filters are told the positions that those names mean to them.
    """
    if isinstance(node, ast.Name):
        return block if isinstance(block := inputs.get(node.id), list) else None
    found = [follow(child, inputs, context) for child in ast.iter_child_nodes(node)]
    names = next(filter(None, found), None)
    function = resolve(node.func, context) if isinstance(node, ast.Call) else None
    if isinstance(node, ast.Call) and function is spectra.without:
        return _take_out(node, found[1] if node.args else None, inputs)
    if isinstance(node, ast.Call) and function is spectra.savgol and names:
        _break_at_jumps(node, names, context)
        _tell_axis(node, names)
    elif isinstance(node, ast.Call) and (function is spectra.detrend or function is spectrum):
        given = node.args[1 + (function is spectra.detrend) :] or "breaks" in _keywords(node)
        if names and not given and (breaks := jumps(names)):
            node.keywords.append(ast.keyword("breaks", _literal(breaks)))
    reordered = isinstance(node, ast.Subscript) or isinstance(getattr(node, "op", 0), ast.MatMult)
    return None if reordered else names


class Unwrapped(ast.NodeTransformer):
    """Takes ``without`` and ``spectrum`` out of some code, since they change no column."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self._context = context

    def visit_Call(self, node: ast.Call) -> Any:
        """Replace the call by its first argument."""
        function = resolve(node.func, self._context)
        if (function is spectra.without or function is spectrum) and node.args:
            return self.visit(node.args[0])
        return self.generic_visit(node)


def _take_out(call: ast.Call, names: list[str] | None, inputs: Inputs) -> list[str]:
    given = [inputs.get(getattr(argument, "id", ""), []) for argument in call.args[1:]]
    if not (names and given and all(given)) or call.keywords:
        raise ValueError(
            "without() takes a term on a block, and then some of its columns, as in "
            "without(snv(x1 + ... + x90), x40 + ... + x50)"
        )
    unwanted = {name for each in given for name in ([each] if isinstance(each, str) else each)}
    if absent := unwanted.difference(names):
        raise ValueError(f"without() cannot take out {min(absent)!r}, which is not in its block")
    if len(unwanted) == len(names):
        raise ValueError("without() would take out every column of its block")
    positions = [j for j, name in enumerate(names) if name in unwanted]
    call.args[1:] = [_literal(positions), _literal(len(names))]
    return [name for name in names if name not in unwanted]


def _break_at_jumps(call: ast.Call, names: list[str], context: Mapping[str, Any]) -> None:
    named = _keywords(call)
    if "breaks" in named or call.args[5:] or not (breaks := jumps(names)):
        return
    written = call.args[1] if call.args[1:] else named.get("window", _literal(11))
    window = getattr(written, "value", None) or resolve(written, context)
    for start, stop in pairwise([0, *breaks, len(names)]):
        if isinstance(window, int) and stop - start < window:
            raise ValueError(
                f"savgol() needs runs of {window} evenly spaced channels, but has the labels "
                f"{', '.join(names[max(start - 2, 0) : stop + 2])}; put the columns in order, or "
                "take a band out afterwards, with without(savgol(block), band)"
            )
    call.keywords.append(ast.keyword("breaks", _literal(breaks)))


def _tell_axis(call: ast.Call, names: list[str]) -> None:
    """Give a derivative its axis, if any channel is over a step from where even steps put it."""
    named, axis = _keywords(call), axis_of(names)
    if axis is None or "axis" in named or not ("deriv" in named or call.args[3:]):
        return
    for run in np.split(axis, jumps(names)):
        even, step = np.linspace(run[0], run[-1], len(run), retstep=True)
        if abs(run - even).max() > abs(step) > 0:
            call.keywords.append(ast.keyword("axis", _literal(axis.tolist())))
            return


def _keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def _literal(value: int | list[int] | list[float]) -> ast.expr:
    return ast.parse(repr(value), mode="eval").body
