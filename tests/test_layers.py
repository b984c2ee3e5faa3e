"""Each part of the package imports only those before it, and nothing imports in a circle."""

import ast
import re
from graphlib import TopologicalSorter
from typing import get_args

import pytest

from sigmodels.model.cov_types import OF_SHRUNK, UNBIASED
from sigmodels.options import CovType
from tests.support import ROOT

ARRAYS_ONLY = ["version", "caller", "options", "linalg", "path", "crossval", "inference"]
ARRAYS_ONLY += ["steps", "model", "families", "methods"]
LAYERS = [*ARRAYS_ONLY, "tables", "formula", "data", "choosing", "reports", "storage"]
LAYERS += ["results", "fitting", "comparison", "datasets", "sklearn", "", "__main__"]
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "sigmodels").rglob("*.py")
}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in PATHS.items()}


def running(node):
    """Yield the nodes of a tree, but for those that only a type checker sees."""
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from running(child)


def imports(module):
    """Yield all that a module imports, inside functions too. A result may be named as a type."""
    nodes = running if layer(module) in ("reports", "results") else ast.walk
    for node in nodes(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in PATHS else node.module for name in names)


def layer(module):
    return [*module.split("."), ""][1]


@pytest.mark.parametrize("module", sorted(PATHS))
def test_a_layer_imports_only_those_before_it(module):
    for name in imports(module):
        if name in PATHS:
            assert LAYERS.index(layer(name)) <= LAYERS.index(layer(module)), name
            assert layer(name) != "methods" or layer(module) in ("methods", "fitting"), name
        elif layer(module) in ARRAYS_ONLY:
            assert name.split(".")[0] not in ("pandas", "patsy", "statsmodels"), name


def test_there_is_no_circle():
    graph = {module: set(imports(module)) & PATHS.keys() for module in PATHS}
    graph["sigmodels.results.results"].remove("sigmodels.results.loading")  # only when pickling
    assert len(list(TopologicalSorter(graph).static_order())) == len(PATHS)


@pytest.mark.parametrize(
    "module", [m for m in sorted(PATHS) if layer(m) in ("reports", "comparison")]
)
def test_reports_use_only_public_members(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
            assert ast.unparse(node.value) == "self", ast.unparse(node)


def test_the_reader_of_format_1_needs_nothing_of_ours():
    assert not set(imports("sigmodels.storage.format1")) & PATHS.keys()


def test_every_cov_type_is_in_the_table():
    assert {"auto", *OF_SHRUNK, *UNBIASED} == set(get_args(CovType))
