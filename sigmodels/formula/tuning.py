"""A design's ``spectrum()`` terms, and the design that they make once their views are chosen."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigmodels.formula.blocks import Block, Product
from sigmodels.formula.design import Design
from sigmodels.formula.expression import Expression
from sigmodels.formula.names import resolve
from sigmodels.formula.views import Spectrum, View, spectrum, views_in


class SpectrumTerm(NamedTuple):
    """The term's number among the design's predictors, its columns there, and its code."""

    number: int
    columns: slice
    expression: Expression

    @property
    def views(self) -> list[View]:
        """The views that it has."""
        return views_in(self.expression.learned[0]["views"])

    @property
    def block(self) -> str:
        """What it was given, as written."""
        return self.expression.name.partition("(")[2].removesuffix(")")

    @property
    def breaks(self) -> list[int]:
        """Where its axis jumps."""
        call = self.expression.tree.body
        assert isinstance(call, ast.Call)
        given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        return list(ast.literal_eval(given[0])) if given else []


def spectrum_terms(design: Design) -> list[SpectrumTerm]:
    """Find them, and refuse a ``spectrum()`` anywhere else."""
    found, start = [], 0
    for number, block in enumerate(design.predictors):
        columns = slice(start, start := start + len(block.labels))
        if isinstance(block, Product) and _is_spectrum(block):
            source = block.variables[0].source
            assert isinstance(source, Expression)
            found.append(SpectrumTerm(number, columns, source))
    others = [b for b in design.predictors if not _is_spectrum(b)]
    for expression in replace(design, predictors=others).expressions:
        if Spectrum in expression.program.classes:
            raise ValueError(
                f"spectrum() must be a whole term that is shrunk, not part of {expression.name} "
                "or of an interaction; put other transforms inside it, as in spectrum(log(block))"
            )
    return found


def with_views(design: Design, chosen: Sequence[Sequence[View]]) -> Design:
    """Give each ``spectrum()`` term its views."""
    predictors = list(design.predictors)
    for term, views in zip(spectrum_terms(design), chosen, strict=True):
        block, (_, *inner) = predictors[term.number], term.expression.learned
        assert isinstance(block, Product)
        labels = [view.label(str(label)) for view in views for label in block.labels]
        learned = [{"views": np.array(views, float)}, *inner]
        source = replace(term.expression, learned=learned, block_labels=labels)
        variable = replace(block.variables[0], source=source, shape=(len(labels),))
        predictors[term.number] = Product([variable], [[None]], list(labels))
    return replace(design, predictors=predictors)


def _is_spectrum(block: Block) -> bool:
    if not isinstance(block, Product) or block.variables[1:]:
        return False
    if not isinstance(source := block.variables[0].source, Expression):
        return False
    call, once = source.tree.body, source.program.classes.count(Spectrum) == 1
    return once and isinstance(call, ast.Call) and resolve(call.func, source.context) is spectrum
