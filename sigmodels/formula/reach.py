"""Which rows and cells a term's value depends on, and how it treats gaps, read from its code.

A term's reach is its own "row"; its "neighbours", as for ``x.shift(1)``; or "all" rows, as for
``x - x.mean()``. Code that the rules here cannot see into, such as the caller's own function,
is "unknown".
"""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np

from sigmodels.formula.names import KNOWN, reads_columns, resolve

Reach = Literal["row", "neighbours", "all", "unknown"]
Context = Mapping[str, Any]

_GAP_TESTS = {"isna", "isnull", "notna", "notnull", "isnan", "isfinite"}
_GAP_FILLERS = {"fillna", "nan_to_num", "combine_first", "fmax", "fmin"}
_GAP_FILLERS |= {"nansum", "nanmean", "nanmedian", "nanstd", "nanvar", "nanmin", "nanmax"}
_CHOICES = {"where", "mask"}
_ELEMENTWISE = {"abs", "round", "clip", "astype", "between", "replace", "to_numpy", "column_stack"}
_ELEMENTWISE |= {"fillna", "nan_to_num", "combine_first", *_GAP_TESTS, *_CHOICES}
_LOOKUPS = {"isin", "map", "digitize", "interp"}  # elementwise in their first argument only
_LAGS = {"shift", "diff", "pct_change", "ffill"}
_WINDOWS = {"mean", "median", "sum", "min", "max", "std", "var"}
_STATISTICS = {"mean", "median", "mode", "std", "var", "quantile", "percentile", "rank"}
_OVER_ROWS = {
    *_STATISTICS,
    *("sum", "prod", "average", "min", "max", "ptp"),
    *("count", "len", "any", "all", "argmin", "argmax", "zscore"),
    *("cumsum", "cumprod", "cummin", "cummax", "rankdata", "qcut", "unique", "nunique"),
    *("rolling", "expanding", "ewm", "groupby", "interpolate", "bfill", "roll", "duplicated"),
}
_REMEMBERING = [KNOWN[name] for name in ("C", "bs", "cr", "cc")]  # all but their first argument
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow | ast.USub


def reach_of(tree: ast.AST, context: Context, remembered: bool = True) -> Reach:
    """Return the reach of some code.

    Unless ``remembered``, the code that gives a spline its knots, or a factor its levels, counts.
    """
    found = set(_reaches(tree, context, remembered))
    fills = any(_name(node) in _GAP_TESTS | _GAP_FILLERS and has_lag(node) for node in _calls(tree))
    order: list[Reach] = ["all", "unknown", "neighbours"]
    return "all" if fills else next((reach for reach in order if reach in found), "row")


def has_lag(tree: ast.AST) -> bool:
    """Say whether some code looks at neighbouring rows."""
    return any(_lagged(node) for node in _calls(tree))


def lag_depth(tree: ast.AST, context: Context) -> tuple[int, list[str]]:
    """Return a bound on how many rows back some code looks, and the columns that it groups by."""
    depth, keys = 0, set[str]()
    for node in _calls(tree):
        if _name(node) == "groupby":
            keys.update(*map(_inputs, node.args))
        elif _name(node) in (*_LAGS, "rolling") and reads_columns(node.func):
            given = [*node.args, *(k.value for k in node.keywords if k.arg != "center")]
            code = compile(ast.Expression(given[0]), "<formula>", "eval") if given else "1"
            depth += abs(int(eval(code, {**KNOWN, **context})))
    return depth, sorted(keys)


def lag_methods(tree: ast.AST) -> set[ast.AST]:
    """Return the methods of columns that make up the lags and windows in some code."""
    found = set[ast.AST]()
    for node in filter(_lagged, _calls(tree)):
        method: Any = node.func
        if _name(node) in _LAGS | _WINDOWS:
            found.add(method)
        if isinstance(method.value, ast.Call) and _name(method.value) in ("rolling", "groupby"):
            found.add(method.value.func)
    return found


def summarises(tree: ast.AST, context: Context) -> bool:
    """Say whether the code of a function that is called names a statistic, and gives it no axis."""
    for code in filter(None, (_own_code(node, context) for node in _calls(tree))):
        if "'axis'" not in repr(code.co_consts) and any(
            n.removeprefix("nan") in _STATISTICS for n in code.co_names
        ):
            return True
    return False


def handles_gaps(tree: ast.AST, context: Context) -> bool:
    """Say whether some code can give a value for a row with a gap."""
    return any(_name(node) in _CHOICES or _knows_gaps(node, context) for node in _calls(tree))


class WithoutLags(ast.NodeTransformer):
    """Takes the lags out of some code."""

    def visit_Call(self, node: ast.Call) -> Any:
        """Replace a lag by what it lags."""
        operands = _lagged(node)
        return self.visit(operands[0]) if operands else self.generic_visit(node)


class WatchingGaps(ast.NodeTransformer):
    """Passes through ``_watch_`` each operand whose gaps would otherwise be lost.

    In Python NaN > 0 is False, where in R it is missing. R is right for a model.
    """

    def __init__(self, tree: ast.AST, context: Context, reach: Reach) -> None:
        self._context, self._seen = context, ("row",) if reach == "all" else ("row", "unknown")
        tests = [node for node in _calls(tree) if _name(node) in _GAP_TESTS]
        self._tested = {name for node in tests for name in _inputs(node)}

    def visit_Compare(self, node: ast.Compare) -> Any:
        """Watch both sides."""
        node.left, *node.comparators = map(self._watched, [node.left, *node.comparators])
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        """Watch the arguments, unless the function keeps gaps, fills them or moves them."""
        function = resolve(node.func, self._context)
        if _knows_gaps(node, self._context) or _own_reach(node, self._context) not in self._seen:
            return node
        keeps = isinstance(function, np.ufunc) and not function.types[0].endswith("?")
        if keeps or _name(node) in _CHOICES or any(function is f for f in KNOWN.values()):
            return self.generic_visit(node)
        node.args = [self._watched(argument) for argument in node.args]
        method: Any = node.func
        if reads_columns(method) and isinstance(method, ast.Attribute):
            method = method.value if _is_accessor(method.value) else method
            method.value = self._watched(method.value)
        return node

    def _watched(self, node: ast.expr) -> ast.expr:
        untested, node = _inputs(node) - self._tested, self.visit(node)
        return ast.Call(ast.Name("_watch_", ast.Load()), [node], []) if untested else node


def _reaches(node: ast.AST, context: Context, remembered: bool) -> Iterator[Reach]:
    if not reads_columns(node):
        return
    yield _own_reach(node, context)
    children: list[Any] = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        children = _lagged(node) or children
        if remembered and any(resolve(node.func, context) is f for f in _REMEMBERING):
            children = node.args[:1] or children
    for child in children:
        yield from _reaches(child, context, remembered)


def _own_reach(node: ast.AST, context: Context) -> Reach:
    """Return the reach of one operation, whatever that of its operands."""
    match node:
        case ast.Call():
            return _call_reach(node, context)
        case ast.BinOp(op=ast.MatMult(), right=right):
            return "unknown" if reads_columns(right) else "row"
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[right]):
            return "all" if reads_columns(right) else "row"
        case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right, *_]):
            return _elementwise([left, right], context)
        case ast.Subscript(value=value, slice=index):
            first = index.elts[0] if isinstance(index, ast.Tuple) and index.elts else index
            every_row = ast.unparse(first) == ":" or _is_accessor(value)
            return "row" if every_row or not reads_columns(value) else "unknown"
        case ast.Attribute(attr="codes" | "index" | "iloc" | "iat" | "loc" | "size"):
            return "all"
        case ast.Attribute(attr="T" | "shape") | ast.comprehension() | ast.Lambda() | ast.Starred():
            return "unknown"
    return "row"


def _call_reach(node: ast.Call, context: Context) -> Reach:
    function, name = resolve(node.func, context), _name(node)
    is_method = isinstance(node.func, ast.Attribute) and reads_columns(node.func)
    operands: list[Any] = [*[getattr(node.func, "value", None)] * is_method, *node.args]
    named = {keyword.arg: keyword.value for keyword in node.keywords}
    if isinstance(function, np.ufunc) and not function.signature:
        return _elementwise(operands, context)
    if any(function is known for known in KNOWN.values()):
        return "row"
    library = (getattr(function, "__module__", None) or "").partition(".")[0]
    if not operands or not (is_method or library in ("numpy", "scipy", "pandas", "builtins")):
        return "unknown"
    if _lagged(node):
        return "neighbours"
    if is_method and _is_accessor(operands[0]) and name not in ("cat", "get_dummies"):
        return "row"
    if name.removeprefix("nan") in _OVER_ROWS and not isinstance(operands[0], ast.List | ast.Tuple):
        # With no axis, or axis 0, it runs over the rows. A bare number may or may not be an axis.
        axis = ast.unparse(named["axis"]) if "axis" in named else "0"
        if "axis" not in named and any(ast.unparse(o).lstrip("-").isdigit() for o in operands[1:]):
            return (
                "all" if name.endswith("percentile") or name in ("rolling", "roll") else "unknown"
            )
        return "all" if axis == "0" else "row" if axis == "1" else "unknown"
    if name in _LOOKUPS:
        return "unknown" if any(map(reads_columns, [*operands[1:], *named.values()])) else "row"
    if name in _ELEMENTWISE and "method" not in named:
        return _elementwise(operands[1:], context) if name in _CHOICES else "row"
    return "all" if name in _LAGS and is_method else "unknown"


def _elementwise(operands: list[ast.expr], context: Context) -> Reach:
    """Return "row" unless an operand might be an outside array with a value for each row."""
    for node in (n for each in operands if not reads_columns(each) for n in ast.walk(each)):
        if isinstance(node, ast.Call) and not isinstance(resolve(node.func, context), np.ufunc):
            return "unknown"
        if isinstance(node, ast.List | ast.Tuple) or np.ndim(resolve(node, context)):
            return "unknown"
    return "row"


def _lagged(node: ast.Call) -> list[ast.expr]:
    """Return what a lag or a full window reads, or nothing for any other call.

    The first rows of new data then get a gap, never a wrong value.
    """
    if not (isinstance(node.func, ast.Attribute) and reads_columns(node.func)):
        return []
    operand, lag = node.func.value, _name(node) in _LAGS
    if lag and (node.args[1:] or any(keyword.arg != "periods" for keyword in node.keywords)):
        return []
    if isinstance(operand, ast.Call) and isinstance(operand.func, ast.Attribute):
        options = {keyword.arg for keyword in operand.keywords}
        if _name(operand) == "rolling" and options <= {"window", "center"} and not operand.args[1:]:
            return [operand.func.value]
        if _name(operand) == "groupby" and lag:
            return [operand.func.value, *operand.args]
    return [operand] if lag else []


def _knows_gaps(node: ast.Call, context: Context) -> bool:
    """Say whether a function finds or fills gaps; or, if the caller's, names one that does."""
    inside = getattr(_own_code(node, context), "co_names", ())
    given = (
        " ".join(map(ast.unparse, [*node.args, *node.keywords])) if reads_columns(node.func) else ""
    )
    if _name(node) not in _CHOICES and re.search(
        r"fill_value=|\b(nan|NA|isna|isnull|notna|isnan)\b", given
    ):
        return True  # as in x.replace(np.nan, 0)
    return not (_GAP_TESTS | _GAP_FILLERS).isdisjoint([_name(node), *inside])


def _own_code(node: ast.Call, context: Context) -> Any:
    function = resolve(node.func, context)
    known = any(function is each for each in KNOWN.values())
    return None if known else getattr(function, "__code__", None)


def _is_accessor(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("str", "dt")


def _name(node: ast.Call) -> str:
    return str(getattr(node.func, "attr", getattr(node.func, "id", "")))


def _calls(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def _inputs(tree: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and reads_columns(n)}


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
