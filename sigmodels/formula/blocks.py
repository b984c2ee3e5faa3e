"""Runs of the design matrix's columns: plain columns, and products of variables."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import patsy

from sigmodels.formula.variable import Observed, Variable
from sigmodels.linalg.arrays import Array, Mask, refuse_if_huge

Values = Mapping[Variable, Array | Observed]


@dataclass(frozen=True)
class Plain:
    """Numeric columns of the data, taken as they are."""

    names: list[str]
    labels: list[Hashable]


class Unread(Plain):
    """Columns that a sparse model has no use for."""


@dataclass(frozen=True)
class Product:
    """The columns of one term.

    Attributes
    ----------
    variables : list of Variable
        Its factors. As in R, the first varies fastest across the columns.
    codings : list of lists
        For each of patsy's subterms, each variable's contrast matrix; None if it is numeric.
    labels : list
        The columns' names.
    """

    variables: list[Variable]
    codings: list[list[Array | None]]
    labels: list[Hashable]

    @classmethod
    def saturated(cls, variables: Sequence[Variable]) -> "Product":
        """Return the term with an indicator for every level, from which any coding follows."""
        coding = [None if v.levels is None else np.eye(v.width) for v in variables]
        names = [
            v.labels if v.levels is None else [f"{v.name}[{x}]" for x in v.levels]
            for v in variables
        ]
        return cls(list(variables), [coding], _joined(names))

    @classmethod
    def of_classes(cls, variable: Variable) -> "Product":
        """Return a response's indicators, named for its levels; of two, only the second's."""
        levels = variable.levels or []
        if len(levels) < 2:
            raise ValueError(f"the response {variable.name} has only the class {levels[0]!r}")
        first = int(len(levels) == 2)
        return cls([variable], [[np.eye(len(levels))[:, first:]]], levels[first:])

    @property
    def categorical(self) -> bool:
        """Whether any of its variables has levels."""
        return any(variable.levels is not None for variable in self.variables)

    @property
    def has_reference(self) -> bool:
        """Whether any of its factors has treatment contrasts, against a reference level."""
        marks = [f"{v.name}[T." for v in self.variables if v.levels is not None]
        return any(mark in str(label) for mark in marks for label in self.labels)

    def pieces(self, values: Values, rows: Mask | None) -> list[Array]:
        """Multiply the variables out. Gaps give NaN."""
        n = len(next(v.codes if isinstance(v, Observed) else v for v in values.values()))
        if len(self.variables) > 1 or self.categorical:
            refuse_if_too_wide(self.variables, n)
        pieces = []
        for coding in self.codings:
            parts = []
            for variable, contrast in zip(self.variables, coding):
                value = values[variable]
                if isinstance(value, Observed):
                    assert contrast is not None
                    with_gap = np.vstack([contrast, np.full(contrast.shape[1], np.nan)])
                    value = with_gap[variable.codes(value, rows)]
                parts.append(
                    value.reshape(n, variable.width if contrast is None else contrast.shape[1])
                )
            pieces.append(reduce(_row_products, parts))
        return pieces

    def recoding(self, source: "Product") -> Array:
        """Return the matrix that takes a saturated term with fewer levels to these columns."""

        def part(mine: Variable, theirs: Variable, contrast: Array | None) -> Array:
            if contrast is None or theirs.levels is None:
                return np.eye(mine.width)
            return contrast[mine.codes(Observed(np.arange(theirs.width), theirs.levels))]

        parts = ([*map(part, self.variables, source.variables, coding)] for coding in self.codings)
        return np.hstack(
            [
                np.zeros((len(source.labels), 0)),
                *(reduce(lambda fast, slow: np.kron(slow, fast), p) for p in parts),
            ]
        )


Block = Plain | Product


def only(blocks: Sequence[Block], needed: Mask) -> Iterator[Block]:
    """Yield the blocks with what is not needed left unread. A product is read whole, or not."""
    for block, own in zip(blocks, np.split(needed, np.cumsum([len(b.labels) for b in blocks]))):
        if isinstance(block, Product):
            yield block if own.any() else Unread([], block.labels)
            continue
        edges = [0, *np.flatnonzero(np.diff(own)) + 1, len(own)]
        for run in map(slice, edges, edges[1:]):
            yield (Plain if own[run.start] else Unread)(block.names[run], block.labels[run])


def refuse_if_too_wide(variables: Sequence[Variable], n_rows: int | None) -> None:
    """Refuse a term whose columns, or whose factors' contrasts, are past the size limit.

    Rows that have been compressed, with ``n_rows`` None, are as many as the columns.
    """
    what = f"the term {':'.join(variable.name for variable in variables)}"
    levels = max((v.width for v in variables if v.levels is not None), default=0)
    refuse_if_huge(f"the contrasts of {what}", (levels, levels), "merge some of the levels")
    width = math.prod(variable.width for variable in variables)
    refuse_if_huge(
        what,
        (width if n_rows is None else n_rows, width),
        "use fewer levels, or pass the data in chunks",
    )


def coded(
    terms: Sequence[Sequence[Variable]], contrasts: Mapping[Variable, Any], intercept: bool
) -> list[Product]:
    """Ask patsy for contrasts that keep these terms, and the intercept, of full rank together."""
    variables = {f"v{i}": v for i, v in enumerate(dict.fromkeys(v for term in terms for v in term))}
    factors = {variable: patsy.LookupFactor(key) for key, variable in variables.items()}
    sketch = {
        key: np.zeros(1) if v.levels is None else patsy.builtins.C(v.levels, contrasts[v], v.levels)
        for key, v in variables.items()
    }
    described = [patsy.Term([factors[variable] for variable in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders(
            [[patsy.INTERCEPT] * intercept + described], lambda: iter([sketch]), 0
        )
    except patsy.PatsyError as error:
        raise ValueError(f"cannot code the formula's factors: {error.message}") from None

    products = []
    for term, key in zip(terms, described):
        codings, labels = [], []
        for subterm in info.term_codings[key]:
            chosen = [subterm.contrast_matrices.get(factors[variable]) for variable in term]
            codings.append(
                [_matrix(variable, contrast) for variable, contrast in zip(term, chosen)]
            )
            labels += _joined(
                [
                    v.labels if c is None else [v.name + suffix for suffix in c.column_suffixes]
                    for v, c in zip(term, chosen)
                    if c is not None or v.levels is None
                ]
            )
        products.append(Product(list(term), codings, labels))
    return products


def _matrix(variable: Variable, contrast: patsy.ContrastMatrix | None) -> Array | None:
    if contrast is not None:
        return np.asarray(contrast.matrix, dtype=float)
    return None if variable.levels is None else np.ones((variable.width, 1))


def _joined(names: Sequence[Sequence[str]]) -> list[Hashable]:
    return [":".join(reversed(combination)) for combination in product(*reversed(names))]


def _row_products(fast: Array, slow: Array) -> Array:
    return (slow[:, :, None] * fast[:, None]).reshape(len(fast), slow.shape[1] * fast.shape[1])
