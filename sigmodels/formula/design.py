"""A design: what a formula has learned from its training data, and its use on any data."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from sigmodels.caller import warn_caller
from sigmodels.formula.blocks import Block, Plain, Product, Unread, Values, coded, only
from sigmodels.formula.expression import Expression
from sigmodels.formula.reach import Reach
from sigmodels.formula.variable import Variable
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Columns
from sigmodels.steps.imputation import Imputer
from sigmodels.tables import cells
from sigmodels.tables.gaps import screen
from sigmodels.tables.table import Table


@dataclass(frozen=True)
class Design:
    """The encoding of a table as responses and predictors. It holds no data.

    The right side is the intercept, the other ``fixed`` terms, and the ``predictors`` that a method
    restricts. ``array_columns`` names the columns of each term that was given as a DataFrame, and
    ``ranges`` those that are tested as one term. The ``offsets`` are added to the prediction as
    they are. An ``imputer`` fills the gaps in the right side's ``imputed`` columns, which
    may go on to those that ``with_references`` adds.
    """

    formula: str
    responses: list[Block]
    fixed: list[Block]
    predictors: list[Block]
    intercept: bool
    array_columns: dict[str, list[str]] = field(default_factory=dict)
    ranges: Mapping[str, Collection[str]] = field(default_factory=dict)
    offsets: list[Block] = field(default_factory=list)
    imputer: Imputer | None = None
    imputed: Index = field(default_factory=lambda: np.zeros(0, np.intp))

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
    def classes(self) -> list[Any] | None:
        """The levels of the response, if it is a factor."""
        return next((v.levels for v in variables_in(self.responses)), None)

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
        return variables_in([*self.right, *self.responses, *self.offsets])

    @property
    def expressions(self) -> list[Expression]:
        """The code among them."""
        return [v.source for v in self.variables if isinstance(v.source, Expression)]

    @lazy
    def columns_read(self) -> list[str]:
        """The names of the data's columns that the predictors come from."""
        return columns_in(self.predictors)

    def require_terms(self) -> None:
        """Refuse a design that has not even an intercept."""
        if not self.labels:
            raise ValueError("the formula leaves nothing to fit; for the mean model, write y ~ 1")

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
        columns, undefined = self._encoded(side, table)
        if responses or self.imputer is None:
            return columns
        screen(columns, self.labels[self.intercept :], table)
        filled = self.filled(columns.read(slice(0, len(table))))
        filled[undefined] = np.nan
        return Columns([filled])

    def offset(self, table: Table) -> Array:
        """Return new rows' (n,) total of the offsets."""
        return self._encoded(self.offsets, table)[0].read(slice(0, len(table))).sum(axis=1)

    def filled(self, right: Array) -> Array:
        """Fill, in place, the gaps in some rows of the right side."""
        assert self.imputer is not None
        filled = self.imputer.fill(self.with_references(right)[:, self.imputed])
        own = self.imputed < right.shape[1]
        right[:, self.imputed[own]] = filled[:, own]
        return right

    def with_references(self, right: Array) -> Array:
        """Follow the right side with a column for the reference level of each fixed factor.

        So too for its product with a column. Gaps are then filled alike whichever level that is.
        """
        if not any(isinstance(block, Product) and block.has_reference for block in self.fixed):
            return right
        labels, more = self.z_labels[self.intercept :], []
        edges = np.cumsum([0, *(len(block.labels) for block in self.fixed)])
        for block, columns in zip(self.fixed, map(slice, edges, edges[1:])):
            if isinstance(block, Product) and block.has_reference:
                names = [v.name for v in block.variables if v.levels is None and v.name in labels]
                whole = right[:, labels.index(names[0])] if names else 1.0
                more.append(whole - right[:, columns].sum(axis=1))
        return np.column_stack([right, *more])

    def gaps(self, table: Table) -> Mask:
        """Return which of the ``imputed`` cells of new rows are missing."""
        columns, _ = self._encoded(self.right, table, warns=False)
        return np.isnan(self.with_references(columns.read(slice(0, len(table))))[:, self.imputed])

    def filled_blocks(self, table: Table) -> list[tuple[Imputer, Array]]:
        """Return each block that is filled before it is transformed, once, with its imputer."""
        found = {}
        for expression in (e for e in self.expressions if e.imputers):
            for key, block in expression.blocks(table).items():
                imputer = expression.imputers[part := expression.filled_parts[key]]
                name = part.replace(key, str(expression.inputs[key]))
                found[name] = imputer, block.reshape(-1, len(imputer.centre))
        return list(found.values())

    def _encoded(
        self, side: Sequence[Block], table: Table, warns: bool = True
    ) -> tuple[Columns, Mask]:
        """Return some terms' columns, and the rows for which a transform has no value."""
        variables, complaints = variables_in(side), list[str]()
        refuse_reach((variable.source for variable in variables), "neighbours")
        table.match_columns(self.array_columns)
        lost = np.zeros(len(table), bool)

        def undefined(rows: Index, why: str) -> None:
            complaints.append(f"{why} in {cells.rows_named(table.index, rows)}")
            lost[rows] = True

        values = {variable: variable.values(table, undefined) for variable in variables}
        if complaints and warns:
            warn_caller(f"{'; '.join(complaints)}. NaN is given there")
        return Columns(assemble(side, table, values, None) or [np.empty((len(table), 0))]), lost


def refuse_reach(sources: Iterable[str | Expression], allowed: Reach) -> None:
    """Refuse a term that looks at more than its own row, unless ``allowed`` to see neighbours."""
    for source in sources:
        if isinstance(source, Expression) and source.reach not in ("row", allowed):
            raise ValueError(
                f"{source.name} looks across rows, so new rows, or each chunk of the data, would "
                "get values of their own; make it a column first, or use center(), standardize() "
                "or a plain lag"
            )


def variables_in(side: Iterable[Block]) -> list[Variable]:
    """Return each variable once."""
    return list({v: 0 for block in side if isinstance(block, Product) for v in block.variables})


def columns_in(side: Sequence[Block]) -> list[str]:
    """Return the names of the data's columns that some terms come from."""
    sources = [variable.source for variable in variables_in(side)]
    return [
        *(name for block in side if isinstance(block, Plain) for name in block.names),
        *(name for s in sources for name in ([s] if isinstance(s, str) else s.columns)),
    ]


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


class Term(NamedTuple):
    """Its positions among the parameters, and those of the interactions that contain it."""

    columns: list[int]
    higher: list[int]


def terms_of(design: Design, ranges: bool = True) -> dict[Hashable, Term]:
    """Return each term but the intercept. Unless ``ranges``, each plain column is one."""
    within = {
        column: name for name, columns in design.ranges.items() for column in columns if ranges
    }
    terms, variables = dict[Hashable, Term](), dict[Hashable, set[str]]()
    start, n_fixed = int(design.intercept), len(design.z_labels)
    fixed_ranges = set[Hashable]()
    for block in design.right:
        columns = range(start, start := start + len(block.labels))
        if isinstance(block, Plain):
            for column, name, key in zip(columns, block.names, block.labels):
                if name in within and (column < n_fixed or within[name] not in fixed_ranges):
                    key = within[name]
                    fixed_ranges.update([key] * (column < n_fixed))
                terms.setdefault(key, Term([], [])).columns.append(column)
                variables.setdefault(key, set()).add(name)
        else:
            key = ":".join(variable.name for variable in block.variables)
            terms[key], variables[key] = Term(list(columns), []), {v.name for v in block.variables}
    interactions = [b for b in design.right if not isinstance(b, Plain) and b.variables[1:]]
    for names in ([variable.name for variable in block.variables] for block in interactions):
        for key, own in variables.items():
            if own < set(names) or (key in design.ranges and not own.isdisjoint(names)):
                terms[key].higher.extend(terms[":".join(names)].columns)
    return terms
