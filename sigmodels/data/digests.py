"""One part of the data compressed to a few rows, and the merging of such parts.

A part does not know the levels that other parts will meet. So it gives each of its own levels an
indicator, and any later coding is a linear map of those columns.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.crossval.folds import n_runs, run_lengths
from sigmodels.data.folds import fold_codes, fold_names
from sigmodels.data.selection import RowCounts, RowSelection
from sigmodels.formula.blocks import Block, Plain, Product
from sigmodels.formula.design import Design
from sigmodels.formula.outline import Outline
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.compress import compress
from sigmodels.linalg.rows import Independent, Rows, Selection, as_slice, count, merge
from sigmodels.options import Options
from sigmodels.tables import cells
from sigmodels.tables.table import Table

# Among the folds' labels, for T2 and Q: all the rows as they came, and some of them uncompressed.
UNWEIGHTED, SAMPLE = ("unweighted",), ("sample",)
SAMPLED_ROWS = 4000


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
    row_counts : RowCounts
    log_det : float
    """

    met: dict[int, list[Any]]
    shift: Array
    folds: dict[Hashable, tuple[Array, int]]
    counts: list[int]
    row_counts: RowCounts
    log_det: float


@dataclass(frozen=True)
class Digester:
    """All that a worker needs to compress a part.

    Attributes
    ----------
    outline : Outline
    options : Options
    caller : mapping
        Those of the caller's variables that the subset names.
    starts : sequence of int
        For folds of runs, the number of rows used before each part, and then in all.
    n_folds : int
        Their number.
    """

    outline: Outline
    options: Options
    caller: Mapping[str, Any]
    starts: Sequence[int] = ()
    n_folds: int = 0

    def select(self, frame: pd.DataFrame) -> RowSelection:
        """Begin to choose a chunk's rows."""
        table = Table(frame)
        extra = table.labels.keys() - self.outline.labels.keys()
        if extra and self.outline.formula.unnamed:
            raise ValueError(f"only some chunks of the data have the column {min(extra)!r}")
        return RowSelection(table, self.options, self.caller)

    def __call__(self, frame: pd.DataFrame, number: int) -> Digest:
        """Compress chunk ``number``."""
        if not len(frame):
            return Digest({}, np.zeros(0), {}, [0], RowCounts(), 0.0)
        selection = self.select(frame)
        values = selection.screen(self.outline) | selection.evaluate_learners(self.outline)
        table, rows, row_counts = selection.table, selection.usable, selection.row_counts
        if not (n := row_counts.used):
            return Digest({}, np.zeros(0), {}, [0], row_counts, 0.0)
        design, met, columns = self.outline.encode(values, table, rows, saturated=True)
        data = Rows.of(columns, len(design.y_labels), int(design.intercept), design.intercept)
        weights = None if selection.precisions is None else selection.precisions[rows]
        white = data.whitened(None if weights is None else Independent(weights**-0.5))
        parts = self._parts(table, rows, number)
        folds = {label: _compressed(white, part) for label, part in parts.items()}
        if weights is not None and not self.starts:
            folds[UNWEIGHTED] = _compressed(data, slice(0, n))
        folds[SAMPLE] = data.read(_evenly(n, SAMPLED_ROWS)), n
        levels = {i: met[key] for i, key in enumerate(self.outline.categorical or {})}
        log_det = 0.0 if weights is None else -float(np.log(weights).sum())
        return Digest(levels, data.shift, folds, [n], row_counts, log_det)

    def _parts(self, table: Table, rows: Mask, number: int) -> dict[Hashable, Selection]:
        n = int(rows.sum())
        if self.starts:
            total, k = self.starts[-1], self.n_folds
            ends = np.append(
                0, run_lengths(total, n_runs(total, k, self.options.cv is None)).cumsum()
            )
            edges = pairwise(
                np.clip(ends - self.starts[min(number, len(self.starts) - 1)], 0, n).tolist()
            )
            runs = [np.arange(a, b) for a, b in edges]
            parts = {fold: np.concatenate(runs[fold::k]) for fold in range(k)}
            return {fold: as_slice(part) for fold, part in parts.items() if len(part)}
        if isinstance(self.options.cv, str):
            codes, labels = fold_codes(table.column(self.options.cv)[rows])
            merged, found = pd.factorize(np.array(fold_names(labels), dtype=object))
            return {
                name: as_slice(np.flatnonzero(merged[codes] == i)) for i, name in enumerate(found)
            }
        return {None: slice(0, n)}

    def merge(self, digests: list[Digest]) -> Digest:
        """Merge digests, in order."""
        filled = [digest for digest in digests if digest.folds]
        met: dict[int, list[Any]] = {}
        for digest in filled:
            met = {i: cells.distinct([*met.get(i, []), *found]) for i, found in digest.met.items()}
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
            folds={label: _merged(label, parts) for label, parts in gathered.items()},
            counts=[n for digest in digests for n in digest.counts],
            row_counts=sum((digest.row_counts for digest in digests), RowCounts()),
            log_det=sum(digest.log_det for digest in digests),
        )

    def design(self, met: dict[int, list[Any]], saturated: bool) -> Design:
        """Return the design for the levels met."""
        levels = {key: met[i] for i, key in enumerate(self.outline.categorical or {})}
        return self.outline.design(levels, None, saturated)

    def recode(
        self, digest: Digest, target: Design
    ) -> tuple[Array, dict[Hashable, tuple[Array, int]]]:
        """Return a digest's shift and folds in the columns of a design that has all its levels."""
        source = self.design(digest.met, saturated=True)
        blocks = [*source.right, *source.responses]
        starts = np.cumsum([0, *(len(block.labels) for block in blocks)])
        places = {_identity(b): (b, slice(*at)) for b, at in zip(blocks, pairwise(starts))}
        plain = {
            name: start + j
            for block, start in zip(blocks, starts)
            for j, name in enumerate(block.names if isinstance(block, Plain) else ())
        }
        maps: list[tuple[Selection, Array | None]] = []
        for mine in (*target.right, *target.responses):
            if isinstance(mine, Plain):
                maps.append((as_slice(np.array([plain[name] for name in mine.names])), None))
                continue
            theirs, place = places[_identity(mine)]
            assert isinstance(theirs, Product)
            maps.append((place, mine.recoding(theirs) if mine.categorical else None))

        def recoded(data: Array) -> Array:
            return np.hstack([data[..., at] if m is None else data[..., at] @ m for at, m in maps])

        return recoded(digest.shift), {
            label: (np.column_stack([block[:, 0], recoded(block[:, 1:])]), nobs)
            for label, (block, nobs) in digest.folds.items()
        }


def _merged(label: Hashable, parts: list[tuple[Array, int]]) -> tuple[Array, int]:
    total = sum(nobs for _, nobs in parts)
    if label != SAMPLE:
        return merge([block for block, _ in parts]), total
    ends = np.cumsum([0, *(nobs for _, nobs in parts)]) * SAMPLED_ROWS // total
    kept = [block[_evenly(len(block), share)] for (block, _), share in zip(parts, np.diff(ends))]
    return np.vstack(kept), total


def _evenly(n: int, most: int) -> Index:
    return np.linspace(0, n - 1, min(n, most)).astype(np.intp)


def _identity(block: Block) -> tuple[str, ...]:
    """Return what tells a term from the others, however it is coded."""
    return () if isinstance(block, Plain) else tuple(v.name for v in block.variables)


def _compressed(rows: Rows, part: Selection) -> tuple[Array, int]:
    n = count(part)
    return compress(rows.read, rows.width, [part]).root if n > rows.width else rows.read(part), n
