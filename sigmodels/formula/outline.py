"""A formula's terms, once the kinds of their variables are known but not yet all their levels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.formula.blocks import Block, Product, refuse_if_too_wide
from sigmodels.formula.design import Design, arrange, assemble, refuse_repeats
from sigmodels.formula.expression import Expression, settled
from sigmodels.formula.fixed import with_fixed_settled
from sigmodels.formula.parser import Factor, Formula, Term, columns_of, factors_of
from sigmodels.formula.variable import Observed, Variable
from sigmodels.linalg.arrays import Array, Mask
from sigmodels.linalg.compress import compress
from sigmodels.linalg.rows import Columns, Rows
from sigmodels.tables import cells
from sigmodels.tables.table import Table

Key = tuple[Factor, bool]  # a factor, and whether it is on the left, where all is read as numbers
Values = dict[Key, Array | Observed]
Levels = Mapping[Key, list[Any]]


@dataclass(frozen=True)
class Outline:
    """A formula and its variables.

    Attributes
    ----------
    formula : Formula
    labels, array_columns : dict
        As in the training table.
    special : set
        The terms that are not plain columns of numbers.
    variables : dict
        The factors of those terms.
    categorical : dict or None
        For those that have levels, how they are to be ordered and coded. None until they have
        been evaluated.
    fixes_factors : bool
        Whether their main effects are to be fixed, where they can be.
    imputes : bool
        Whether gaps on the right side are to be filled.
    is_linear : bool
        Whether the model is, so that any offset is simply taken from the responses.
    """

    formula: Formula
    labels: Mapping[str, Hashable]
    array_columns: dict[str, list[str]]
    special: set[Term]
    variables: dict[Key, Variable] = field(default_factory=dict)
    categorical: dict[Key, Observed] | None = None
    fixes_factors: bool = False
    imputes: bool = False
    is_linear: bool = True

    @classmethod
    def of(
        cls,
        formula: Formula,
        table: Table,
        rows: Mask,
        fixes_factors: bool = False,
        imputes: bool = False,
        is_linear: bool = True,
    ) -> "Outline":
        """Tell the plain terms from the others, and refuse a column that ``.`` took by mistake."""
        unusual, special = table.unusual(), set[Term]()
        keys: dict[Key, None] = {}
        for terms, left in ((formula.terms, False), ([*formula.responses, *formula.offsets], True)):
            for term in [term for term in terms if type(term) is not str or term in unusual]:
                if not _is_plain(term, table, left):
                    special.add(term)
                    keys.update(dict.fromkeys((factor, left) for factor in factors_of(term)))
        _refuse_strays(formula, [factor for factor, _ in keys], table, unusual)

        def source(factor: Factor, left: bool) -> Factor:
            if isinstance(factor, str):
                return factor
            code = factor.imputing(table, rows) if imputes and not left else factor
            return settled(code, table, rows)

        variables = {key: Variable(source(*key)) for key in keys}
        return cls(
            formula,
            table.labels,
            dict(table.array_columns),
            special,
            variables,
            None,
            fixes_factors,
            imputes,
            is_linear,
        )

    def plain_columns(self, left: bool) -> list[Any]:
        """Return the plain columns among the responses, or among the predictors."""
        terms = self.formula.responses if left else self.formula.terms
        return [term for term in terms if term not in self.special] if self.special else terms

    @property
    def learners(self) -> dict[Key, Expression]:
        """The expressions that hold a stateful transform."""
        sources = {key: variable.source for key, variable in self.variables.items()}
        return {key: s for key, s in sources.items() if isinstance(s, Expression) and s.learns}

    def having_learned(self, learned: Mapping[Key, Expression]) -> "Outline":
        """Return the outline with other expressions in place of its learners."""
        changed = {key: replace(self.variables[key], source=s) for key, s in learned.items()}
        return replace(self, variables=self.variables | changed)

    def of_kinds(self, values: Values) -> "Outline":
        """Return the outline with each variable of the kind and shape that it has in ``values``."""
        variables, categorical = {}, {}
        for key, variable in self.variables.items():
            if isinstance(value := values[key], Observed):
                variables[key] = replace(variable, levels=[])
                categorical[key] = replace(value, codes=value.codes[:0])
            else:
                variables[key] = replace(variable, shape=value.shape[1:])
        return replace(self, variables=variables, categorical=categorical)

    def design(self, met: Levels, n_rows: int | None, saturated: bool = False) -> Design:
        """Code the terms for the levels met; if ``saturated``, with an indicator for each."""
        return self._coded(met, n_rows, saturated)[0]

    def encode(
        self, values: Values, table: Table, rows: Mask, saturated: bool = False
    ) -> tuple[Design, Levels, Columns]:
        """Return the design of some complete rows, the levels met, and their [Z | X | Y]."""
        met = {key: v.met_in(rows) for key, v in values.items() if isinstance(v, Observed)}
        design, variables = self._coded(met, len(table), saturated)
        by_variable = {variables[key]: value for key, value in values.items()}
        keep = None if rows.all() else np.flatnonzero(rows)

        def columns_for(blocks: Sequence[Block]) -> Columns:
            return Columns(
                assemble(blocks, table, by_variable, rows) or [np.empty((len(table), 0))], keep
            )

        def root_of(blocks: Sequence[Block]) -> Array:
            columns = columns_for(blocks)
            if self.imputes and columns.width:
                own = columns.read(slice(0, len(columns)))
                columns = Columns([pd.DataFrame(own).fillna(pd.DataFrame(own).mean()).to_numpy()])
            z = Rows.of(columns, 0, 1, design.intercept)
            return compress(z.read, z.width, [slice(0, z.length)]).root

        if not saturated:
            design = with_fixed_settled(design, int(rows.sum()), self.fixes_factors, root_of)
        if not (design.offsets and self.is_linear):
            return design, met, columns_for([*design.right, *design.responses])
        if design.classes is not None:
            raise ValueError('classes take no offset(); for two of them, use family="binomial"')
        y, offsets = (
            np.column_stack(assemble(side, table, by_variable, rows))
            for side in (design.responses, design.offsets)
        )
        right = assemble(design.right, table, by_variable, rows)
        return design, met, Columns([*right, y - offsets.sum(axis=1, keepdims=True)], keep)

    def _coded(
        self, met: Levels, n_rows: int | None, saturated: bool
    ) -> tuple[Design, dict[Key, Variable]]:
        formula, variables, contrasts = self.formula, dict(self.variables), {}
        for key, observed in (self.categorical or {}).items():
            levels = observed.arrange(met[key], variables[key].name)
            if key[1]:  # a class that was never met cannot be predicted
                variables[key] = replace(
                    variables[key], levels=[v for v in levels if v in met[key]]
                )
            else:
                variables[key] = replace(variables[key], levels=levels)
                contrasts[variables[key]] = observed.contrast

        def side(written: list[Any], left: bool) -> tuple[list[Block], list[Block]]:
            terms = written
            if self.special:
                terms = [
                    tuple(variables[f, left] for f in factors_of(t)) if t in self.special else t
                    for t in terms
                ]
                for term in (t for t in terms if isinstance(t, tuple)):
                    if term[1:] or term[0].levels is not None:
                        refuse_if_too_wide(term, n_rows)
            if left and any(isinstance(t, tuple) and t[0].levels is not None for t in terms):
                return [], [Product.of_classes(terms[0][0])]
            if left:
                return arrange(terms, self.labels, {}, formula.intercept, saturated)
            fixed = formula.fixed and {t for t, w in zip(terms, written) if w in formula.fixed}
            return arrange(terms, self.labels, contrasts, formula.intercept, saturated, fixed)

        sides = side(formula.responses, True)[1], *side(formula.terms, False)
        offsets: list[Block] = [Product.saturated([variables[f, True]]) for f in formula.offsets]
        design = Design(
            formula.text, *sides, formula.intercept, self._frames_read, formula.ranges, offsets
        )
        if not saturated and (variables or "Intercept" in self.labels):
            refuse_repeats(design.labels)
        return design, variables

    @property
    def _frames_read(self) -> dict[str, list[str]]:
        read = set(columns_of(self.special)) if self.array_columns else ()
        return {name: columns for name, columns in self.array_columns.items() if name in read}


def _is_plain(term: Term, table: Table, response: bool) -> bool:
    if not isinstance(term, str) or term in table.arrays:
        return False
    column = table.column(term)
    numeric = cells.holds_numbers(column, term)
    return numeric or (response and pd.api.types.infer_dtype(column, skipna=True) == "boolean")


def _refuse_strays(
    formula: Formula, factors: list[Factor], table: Table, unusual: set[str]
) -> None:
    """Refuse row numbers or names that ``.`` took in, and anything but numbers in a block."""
    inputs = [v for f in factors if isinstance(f, Expression) for v in f.inputs.values()]
    in_blocks = [name for block in inputs if isinstance(block, list) for name in block]
    if "Unnamed: 0" in formula.unnamed and "Unnamed: 0" in [*in_blocks, *factors, *formula.terms]:
        raise ValueError(
            "the column 'Unnamed: 0' looks like the file's row numbers; read the file with "
            "index_col=0, or leave it out with - `Unnamed: 0`"
        )
    for name in (str(n) for n in (*factors, *in_blocks) if n in unusual and n not in table.arrays):
        column = table.column(name)
        if not cells.holds_numbers(column, name):
            if name in formula.unnamed:
                cells.refuse_identifier(column, name, unnamed=True)
            if name in in_blocks:
                raise ValueError(
                    f"a block takes only columns of numbers, but {name!r} holds "
                    f"{column.dropna().tolist()[0]!r}; take it out with - {cells.quoted(name)}"
                )
