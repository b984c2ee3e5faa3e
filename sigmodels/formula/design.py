"""A design: what a formula has learned from its training data, and its use on any data."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from sigmodels.caller import warn_caller
from sigmodels.formula.blocks import Block, Plain, Product, Unread, Values, coded, only
from sigmodels.formula.expression import Expression
from sigmodels.formula.reach import Reach
from sigmodels.formula.variable import Variable
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.columns import Columns
from sigmodels.linalg.lazy import lazy
from sigmodels.tables import cells
from sigmodels.tables.table import Table


@dataclass(frozen=True)
class Design:
    """The encoding of a table as responses and predictors. It holds no data.

    The right side is the intercept, the other ``fixed`` terms, and the ``predictors`` that a method
    restricts. ``array_columns`` names the columns of each term that was given as a DataFrame, and
    ``ranges`` those that are tested as one term.
    """

    formula: str
    responses: list[Block]
    fixed: list[Block]
    predictors: list[Block]
    intercept: bool
    array_columns: dict[str, list[str]] = field(default_factory=dict)
    ranges: Mapping[str, Collection[str]] = field(default_factory=dict)

    @property
    def right(self) -> list[Block]:
        """The terms of the right side, in the order of their columns."""
        return [*self.fixed, *self.predictors]

    @lazy
    def z_labels(self) -> list[Hashable]:
        """The fixed columns' labels."""
        labels = [label for block in self.fixed for label in block.labels]
        return ["Intercept", *labels] if self.intercept else labels

    @property
    def labels(self) -> list[Hashable]:
        """The parameters' labels."""
        return self.z_labels + self.x_labels

    @lazy
    def x_labels(self) -> list[Hashable]:
        """The predictors' labels."""
        return [label for block in self.predictors for label in block.labels]

    @lazy
    def y_labels(self) -> list[Hashable]:
        """The responses' labels."""
        return [label for block in self.responses for label in block.labels]

    @property
    def x_shape(self) -> tuple[int, ...]:
        """The shape of one row's predictors: an N-way array's, if that is all there is."""
        return _shape(self.predictors)

    @property
    def y_shape(self) -> tuple[int, ...]:
        """The shape of one row's responses."""
        return _shape(self.responses)

    @property
    def variables(self) -> list[Variable]:
        """The variables of all terms that are not plain columns."""
        return variables_in([*self.right, *self.responses])

    @property
    def expressions(self) -> list[Expression]:
        """The code among them."""
        return [v.source for v in self.variables if isinstance(v.source, Expression)]

    @lazy
    def columns_read(self) -> list[str]:
        """The names of the data's columns that the predictors come from."""
        sources = [variable.source for variable in variables_in(self.predictors)]
        return [
            *(
                name
                for block in self.predictors
                if isinstance(block, Plain)
                for name in block.names
            ),
            *(name for s in sources for name in ([s] if isinstance(s, str) else s.columns)),
        ]

    def require_predictors(self) -> None:
        """Refuse a design that has none."""
        if len(self.labels) == self.intercept:
            raise ValueError("the formula leaves no predictors; for the mean model, use ncomp=0")

    def encode(self, table: Table, responses: bool = False, needed: Mask | None = None) -> Columns:
        """Return new rows' right side (less the intercept) or responses, with NaN for gaps.

        If only some predictors or responses are ``needed``, the others may be given as 0.
        """
        side: Sequence[Block] = self.responses if responses else self.right
        if needed is not None:
            side = (
                [*only(side, needed)]
                if responses
                else [*self.fixed, *only(self.predictors, needed)]
            )
        variables, complaints = variables_in(side), list[str]()
        refuse_reach((variable.source for variable in variables), "neighbours")
        table.match_columns(self.array_columns)

        def undefined(rows: Index, why: str) -> None:
            complaints.append(f"{why} in {cells.rows_named(table.index, rows)}")

        values = {variable: variable.values(table, undefined) for variable in variables}
        if complaints:
            warn_caller(f"{'; '.join(complaints)}. NaN is given there")
        return Columns(assemble(side, table, values, None) or [np.empty((len(table), 0))])


def refuse_reach(sources: Iterable[str | Expression], allowed: Reach) -> None:
    """Refuse a term that looks at more than its own row, unless ``allowed`` to see neighbours."""
    for source in sources:
        if isinstance(source, Expression) and source.reach not in ("row", allowed):
            raise ValueError(
                f"{source.name} looks across rows, so new rows, or each chunk of the data, would "
                "get values of their own; use center() or standardize(), or make it a column first"
            )


def variables_in(side: Iterable[Block]) -> list[Variable]:
    """Return each variable once."""
    return list({v: 0 for block in side if isinstance(block, Product) for v in block.variables})


def assemble(side: Iterable[Block], table: Table, values: Values, rows: Mask | None) -> list[Array]:
    """Return the blocks' columns as arrays side by side."""
    return [
        piece
        for block in side
        for piece in _pieces(block, table, values, rows)
        if piece.ndim == 1 or piece.shape[1]
    ]


def _pieces(block: Block, table: Table, values: Values, rows: Mask | None) -> list[Array]:
    if isinstance(block, Product):
        return block.pieces(values, rows)
    if isinstance(block, Unread):
        return [np.broadcast_to(0.0, (len(table), len(block.labels)))]
    return table.numeric(block.names)


def arrange(
    terms: Sequence[str | tuple[Variable, ...]],
    labels: Mapping[str, Hashable],
    contrasts: Mapping[Variable, Any],
    intercept: bool,
    saturated: bool,
    fixed: Collection[Any] = (),
) -> tuple[list[Block], list[Block]]:
    """Order and code terms as patsy does, and return the ``fixed`` ones and then the others."""
    products: dict[Any, Product] = {}
    if contrasts:
        # Terms with the same numeric factors are coded together, and those with none come first.
        buckets: dict[frozenset[Any], list[Any]] = {frozenset(): []}
        for term in terms:
            numeric = (
                [term] if isinstance(term, str) else [v.source for v in term if v.levels is None]
            )
            buckets.setdefault(frozenset(numeric), []).append(term)
        terms = []
        for key, bucket in buckets.items():
            bucket.sort(key=lambda term: 1 if isinstance(term, str) else len(term))
            terms.extend(bucket)
            mixed = [t for t in bucket if not isinstance(t, str) and any(v in contrasts for v in t)]
            if mixed and not saturated:
                # A numeric term plays the intercept's part for its interactions with factors.
                present = [t for t in bucket if t not in mixed]
                base = [tuple(v for v in mixed[0] if v.levels is None)] * bool(present)
                found = coded(base + mixed, contrasts, intercept and not key)
                products.update(zip(mixed, found[len(base) :]))

    def blocks(terms: Iterable[Any]) -> list[Block]:
        arranged: list[Block] = []
        for kind, run in groupby(terms, key=type):
            if kind is str:  # plain columns are run together
                names = list(run)
                arranged.append(Plain(names, list(map(labels.__getitem__, names))))
            else:
                arranged.extend(products.get(term) or Product.saturated(term) for term in run)
        return arranged

    if not fixed:
        return [], blocks(terms)
    return blocks(t for t in terms if t in fixed), blocks(t for t in terms if t not in fixed)


def refuse_repeats(labels: Sequence[Hashable]) -> None:
    """Refuse labels that would not tell the parameters apart."""
    if len(set(labels)) < len(labels):
        label, _ = Counter(labels).most_common(1)[0]
        raise ValueError(f"two of the model's terms would be labelled {label!r}; rename a column")


def _shape(side: list[Block]) -> tuple[int, ...]:
    match side:
        case [Product(variables=[Variable(levels=None, shape=shape)])] if shape:
            return tuple(shape)
    return (sum(len(block.labels) for block in side),)
