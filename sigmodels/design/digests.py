"""One part of the data compressed to a few rows, and the merging of such parts.

A part does not know the levels that other parts will meet. So it gives each of its own levels an
indicator, and any later coding is a linear map of those columns.
"""

from collections.abc import Hashable, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Array, Mask
from sigmodels.core.columns import Selection, count
from sigmodels.core.compress import compress
from sigmodels.core.folds import Folds, run_lengths
from sigmodels.core.rows import Rows, merge
from sigmodels.core.whitening import Independent
from sigmodels.design import row_arguments
from sigmodels.design.blocks import Product
from sigmodels.design.encoding import Design
from sigmodels.design.expression import Expression
from sigmodels.design.folds import fold_codes
from sigmodels.design.gaps import Gaps
from sigmodels.design.learning import Outline, encode_rows, plain_columns
from sigmodels.design.table import Table
from sigmodels.design.training import Census, Request
from sigmodels.design.variable import gaps, observe

UNWEIGHTED = ("unweighted",)  # among the folds' labels: all rows as they came, for T2 and Q


@dataclass(frozen=True)
class Digest:
    """Compressed rows [1 | X | Y] of the saturated design, by fold.

    Attributes
    ----------
    met : dict
        The levels met, for each categorical variable of the outline, by position.
    shift : array
        What has been taken from X and Y.
    folds : dict
        For each fold's label, its rows and the number of observations that they stand for.
    counts : list of int
        The number of rows used from each part.
    census : Census
    log_det : float
    """

    met: dict[int, list[Any]]
    shift: Array
    folds: dict[Hashable, tuple[Array, int]]
    counts: list[int]
    census: Census
    log_det: float


@dataclass(frozen=True)
class Digester:
    """All that a worker needs to compress a part.

    Attributes
    ----------
    outline : Outline
    request : Request
    starts : sequence of int
        For consecutive folds, the number of rows used before each part, and then in all.
    n_folds : int
        Their number.
    """

    outline: Outline
    request: Request
    starts: Sequence[int] = ()
    n_folds: int = 0

    def usable(
        self, frame: pd.DataFrame
    ) -> tuple[Table, Mask, Array | None, dict[Any, Any], Census]:
        """Return a part's subset, its usable rows and weights, and its stateless variables."""
        table = Table(frame)
        extra = table.labels.keys() - self.outline.labels.keys()
        if extra and self.outline.formula.unnamed:
            raise ValueError(f"only some parts of the data have the column {min(extra)!r}")
        if self.request.subset is not None:
            table = table.take(
                row_arguments.subset_rows(self.request.subset, table, self.request.caller)
            )
        lost, weights = Gaps(table, self.request.missing), self.request.precisions(table)
        if weights is not None:
            lost.add(np.isnan(weights), "weights")
        for names in plain_columns(self.outline.formula, self.outline.special):
            lost.add_columns(names)
        values = {}
        for key, variable in self.outline.variables.items():
            if isinstance(variable.source, Expression) and variable.source.learns:
                lost.add(~variable.source.read(table)[1], variable.name)
            else:
                values[key] = variable.values(table)
                lost.add(gaps(values[key]), variable.name)
        rows = ~lost.rows if weights is None else ~lost.rows & (weights != 0)
        missing = int(lost.rows.sum())
        return (
            table,
            rows,
            weights,
            values,
            Census(len(frame) - len(table), missing, len(table) - missing - int(rows.sum())),
        )

    def __call__(self, frame: pd.DataFrame, number: int) -> Digest:
        """Compress part ``number``."""
        if not len(frame):
            return Digest({}, np.zeros(0), {}, [0], Census(0, 0, 0), 0.0)
        table, rows, weights, values, census = self.usable(frame)
        n = int(rows.sum())
        if not n:
            return Digest({}, np.zeros(0), {}, [0], census, 0.0)
        for key, variable in self.outline.variables.items():
            if key not in values:
                values[key] = observe(variable.source, table, rows, variable.levels is not None)
        learned = encode_rows(self.outline, values, table, rows, saturated=True)
        data = Rows.of(learned.columns, len(learned.design.y_labels), learned.design.intercept)
        white = data.whitened(None if weights is None else Independent(weights[rows] ** -0.5))
        folds = {
            label: _compressed(white, part)
            for label, part in self._parts(table, rows, number).items()
        }
        if weights is not None and not self.starts:
            folds[UNWEIGHTED] = _compressed(data, slice(0, n))
        met = {i: learned.met[key] for i, key in enumerate(self.outline.observed)}
        log_det = 0.0 if weights is None else -float(np.log(weights[rows]).sum())
        return Digest(met, data.shift, folds, [n], census, log_det)

    def _parts(self, table: Table, rows: Mask, number: int) -> dict[Hashable, Selection]:
        n = int(rows.sum())
        if self.starts:
            ends = np.append(0, run_lengths(self.starts[-1], self.n_folds).cumsum())
            edges = pairwise(
                np.clip(ends - self.starts[min(number, len(self.starts) - 1)], 0, n).tolist()
            )
            return {fold: slice(a, b) for fold, (a, b) in enumerate(edges) if a < b}
        if isinstance(self.request.cv, str):
            codes, labels = fold_codes(table.column(self.request.cv)[rows])
            return dict(zip(labels, Folds.labelled(codes).tests))
        return {None: slice(0, n)}

    def merge(self, digests: list[Digest]) -> Digest:
        """Merge digests, in order."""
        filled = [digest for digest in digests if digest.folds]
        met: dict[int, list[Any]] = {}
        for digest in filled:
            met = {
                i: list(dict.fromkeys([*met.get(i, []), *found])) for i, found in digest.met.items()
            }
        shift, gathered = np.zeros(0), dict[Hashable, list[tuple[Array, int]]]()
        for digest in filled:
            own, folds = self.recode(digest, self.design(met, saturated=True))
            shift = shift if len(shift) else own
            for label, (block, nobs) in folds.items():
                block[:, 1:] += np.outer(block[:, 0], own - shift)
                gathered.setdefault(label, []).append((block, nobs))
        return Digest(
            met=met,
            shift=shift,
            folds={
                k: (merge([b for b, _ in v]), sum(n for _, n in v)) for k, v in gathered.items()
            },
            counts=[n for digest in digests for n in digest.counts],
            census=Census(*map(sum, zip(*(astuple(digest.census) for digest in digests)))),
            log_det=sum(digest.log_det for digest in digests),
        )

    def design(self, met: dict[int, list[Any]], saturated: bool) -> Design:
        """Return the design for the levels met."""
        return self.outline.design(
            {key: met[i] for i, key in enumerate(self.outline.observed)}, saturated
        )[0]

    def recode(
        self, digest: Digest, target: Design
    ) -> tuple[Array, dict[Hashable, tuple[Array, int]]]:
        """Return a digest's shift and folds in the columns of a design that has all its levels."""
        source = self.design(digest.met, saturated=True)
        pairs = list(
            zip(source.predictors + source.responses, target.predictors + target.responses)
        )
        edges = np.cumsum([len(theirs.labels) for theirs, _ in pairs])[:-1]
        maps = [
            mine.recoding(theirs)
            if isinstance(mine, Product) and isinstance(theirs, Product) and mine.categorical
            else None
            for theirs, mine in pairs
        ]

        def recoded(data: Array) -> Array:
            parts = np.split(data, edges, axis=-1)
            return np.hstack([part if m is None else part @ m for part, m in zip(parts, maps)])

        return recoded(digest.shift), {
            label: (np.column_stack([block[:, 0], recoded(block[:, 1:])]), nobs)
            for label, (block, nobs) in digest.folds.items()
        }


def _compressed(rows: Rows, part: Selection) -> tuple[Array, int]:
    n = count(part)
    return compress(rows.read, rows.width, [part]).root if n > rows.width else rows.read(part), n
