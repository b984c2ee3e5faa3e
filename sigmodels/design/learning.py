"""Learning a design from training data: its kinds, levels, contrasts and complete rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Array, Mask
from sigmodels.core.columns import Columns
from sigmodels.design import cells
from sigmodels.design.encoding import Design, arrange, assemble, refuse_repeats
from sigmodels.design.expression import Expression
from sigmodels.design.formula import Factor, Formula, Term, factors_of
from sigmodels.design.gaps import Gaps
from sigmodels.design.table import Table
from sigmodels.design.variable import Observed, Variable, factor_response, gaps, observe, with_reach


@dataclass(frozen=True)
class Outline:
    """A formula's terms, once the kinds of their variables are known but not yet the levels.

    The ``special`` terms are those that are not plain columns of numbers.
    """

    formula: Formula
    labels: Mapping[str, Hashable]
    special: set[Term]
    variables: dict[tuple[Factor, bool], Variable]
    observed: dict[tuple[Factor, bool], Observed]

    def design(
        self, met: Mapping[Any, list[Any]], saturated: bool = False
    ) -> tuple[Design, dict[Any, Variable]]:
        """Code the terms for the levels met. Also return the variables, with their levels."""
        variables = dict(self.variables)
        for key, observed in self.observed.items():
            name = variables[key].name
            variables[key] = Variable(variables[key].source, observed.arrange(met[key], name))
        contrasts = {variables[key]: observed.contrast for key, observed in self.observed.items()}

        def side(terms: list[Term], left: bool) -> list[Any]:
            resolved: list[Any] = terms
            if self.special:
                resolved = [
                    tuple(variables[f, left] for f in factors_of(t)) if t in self.special else t
                    for t in terms
                ]
            return arrange(
                resolved, self.labels, {} if left else contrasts, self.formula.intercept, saturated
            )

        formula = self.formula
        design = Design(
            formula.text,
            side(formula.responses, True),
            side(formula.terms, False),
            formula.intercept,
        )
        if not saturated and (variables or "Intercept" in self.labels):
            refuse_repeats(["Intercept"] * design.intercept + design.x_labels)
        return design, variables


@dataclass(frozen=True)
class Learned:
    """A design, the levels met, the training data as columns [X | Y], and the rows used."""

    design: Design
    met: dict[Any, list[Any]]
    columns: Columns
    rows: Mask


def learn(
    formula: Formula, table: Table, lost: Gaps, wanted: Mask, trusting: bool = False
) -> Learned:
    """Learn a design from the ``wanted`` rows, less those found to have gaps."""
    outline, values = survey(formula, table, lost, wanted, trusting)
    return encode_rows(outline, values, table, wanted & ~lost.rows, saturated=False)


def encode_rows(
    outline: Outline,
    values: Mapping[Any, Array | Observed],
    table: Table,
    rows: Mask,
    saturated: bool,
) -> Learned:
    """Code the terms for the levels met in some complete rows, and encode those rows."""
    met = {key: value.met_in(rows) for key, value in values.items() if isinstance(value, Observed)}
    design, variables = outline.design(met, saturated)
    by_variable = {variables[key]: value for key, value in values.items()}
    pieces = assemble([*design.predictors, *design.responses], table, by_variable, rows)
    return Learned(design, met, Columns(pieces, None if rows.all() else np.flatnonzero(rows)), rows)


def survey(
    formula: Formula, table: Table, lost: Gaps, wanted: Mask, trusting: bool = False
) -> tuple[Outline, dict[Any, Array | Observed]]:
    """Evaluate each variable, to find its kind and add its gaps to those ``lost``."""
    unusual, special = table.unusual(), set[Term]()
    # A variable is known by its factor and its side: on the left, anything is read as numbers.
    keys: dict[tuple[Factor, bool], None] = {}
    for terms, left in ((formula.terms, False), (formula.responses, True)):
        for term in [term for term in terms if type(term) is not str or term in unusual]:
            if not _is_plain(term, table, left):
                special.add(term)
                keys.update(dict.fromkeys((factor, left) for factor in factors_of(term)))
                if term in formula.unnamed and term not in table.arrays:
                    cells.refuse_identifier(table.column(str(term)), str(term), unnamed=True)
    if "Unnamed: 0" in formula.unnamed:
        raise ValueError(
            "the column 'Unnamed: 0' looks like the file's row numbers; read the file with "
            "index_col=0, or leave it out with - `Unnamed: 0`"
        )
    if special or not trusting:
        for names in plain_columns(formula, special):
            lost.add_columns(names)

    sources = {key: key[0] if isinstance(key[0], str) else key[0].typed(table) for key in keys}
    stateful = {key: s for key, s in sources.items() if isinstance(s, Expression) and s.learns}
    values: dict[Any, Array | Observed] = {}
    for key, source in sources.items():
        name = source if isinstance(source, str) else source.name
        if key in stateful:
            lost.add(~stateful[key].read(table)[1], name)
        else:
            values[key] = observe(source, table, None, False if key[1] else None)
            lost.add(gaps(values[key]), name)
    lost.require(wanted & ~lost.rows)
    for key, expression in stateful.items():
        rows = wanted & ~lost.rows
        sources[key] = expression.learn(lambda: [(table, np.flatnonzero(rows))])  # noqa: B023
        values[key] = observe(sources[key], table, rows, False if key[1] else None)
        lost.add(gaps(values[key]) & rows, expression.name)
    lost.require(wanted & ~lost.rows)

    variables, observed = {}, {}
    for key, value in values.items():
        if isinstance(source := sources[key], Expression):
            sources[key] = with_reach(source, table, wanted & ~lost.rows, value)
        if isinstance(value, Observed):
            variables[key], observed[key] = (
                Variable(sources[key], []),
                replace(value, codes=value.codes[:0]),
            )
        else:
            variables[key] = Variable(sources[key], None, value.shape[1:])
    return Outline(formula, table.labels, special, variables, observed), values


def plain_columns(formula: Formula, special: set[Term]) -> list[list[Term]]:
    """Return the plain columns among the predictors, and among the responses."""
    return [
        [term for term in terms if term not in special]
        for terms in (formula.terms, formula.responses)
    ]


def _is_plain(term: Term, table: Table, response: bool) -> bool:
    if not isinstance(term, str) or term in table.arrays:
        return False
    column = table.column(term)
    numeric = cells.holds_numbers(column, term)
    if response and not numeric and pd.api.types.infer_dtype(column, skipna=True) != "boolean":
        raise factor_response(term)
    return response or numeric
