"""Data that comes in parts, made ready for fitting without ever being held whole."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Index, column_squares
from sigmodels.core.folds import Folds
from sigmodels.core.rows import Rows, merge
from sigmodels.design import row_arguments
from sigmodels.design.digests import UNWEIGHTED, Digest, Digester
from sigmodels.design.encoding import Design
from sigmodels.design.expression import Expression
from sigmodels.design.folds import fold_count, is_leave_one_out
from sigmodels.design.formula import columns_of
from sigmodels.design.gaps import Gaps
from sigmodels.design.learning import survey
from sigmodels.design.sources import Frames, second_pass
from sigmodels.design.table import Table
from sigmodels.design.training import Request, Weighting
from sigmodels.inference.intervals import AMPLE_ROWS

# Data with fewer rows than this for each column is hardly larger than its folds' compressed
# forms, and its intervals need its rows. It is gathered and fitted in memory.
ROWS_PER_COLUMN = AMPLE_ROWS + 5
MOST_GATHERED_CELLS = 2**27


@dataclass(frozen=True)
class Streamed:
    """The outcome of one pass over the parts."""

    source: Frames
    digester: Digester
    digest: Digest
    design: Design
    weighting: Weighting

    def rows(self) -> Rows:
        """Return a few whitened rows that stand for all."""
        rows, _ = self._stacked(self.digest)
        return rows.replaced_by(merge([rows.all()]), rows.nobs)

    def unweighted_rows(self) -> Rows | None:
        """Return the like for the rows as they came, if they were weighted."""
        return self._stacked(self.digest, True)[0] if UNWEIGHTED in self.digest.folds else None

    def by_fold(self, cv: object) -> tuple[Rows, Folds]:
        """Return rows that stand for each fold, from a second pass if the first had other folds."""
        if any(expression.learns_per_fold for expression in self.design.expressions):
            raise ValueError("cross-validating msc() or standardize() needs the data in memory")
        check_folds(cv)
        labelled = isinstance(cv, str)
        digest = self.digest if labelled and cv == self.digester.request.cv else self._again(cv)
        rows, sizes = self._stacked(digest)
        if len(sizes) < 2:
            raise ValueError("cv must label at least two folds")
        description = f"{len(sizes)} {'labelled' if labelled else 'consecutive'} folds"
        return rows, Folds.partition(np.arange(rows.length), sizes[:, 0], description, sizes[:, 1])

    def _again(self, cv: object) -> Digest:
        digester = replace(self.digester, request=replace(self.digester.request, cv=cv))
        if not isinstance(cv, str):
            starts = np.cumsum([0, *self.digest.counts]).tolist()
            digester = replace(digester, starts=starts, n_folds=fold_count(cv, starts[-1]))
        digest = self.source.reduce(digester, digester.merge, "making consecutive folds")
        if digest.counts == self.digest.counts:
            first, second = (
                column_squares(self._stacked(d)[0].all()) for d in (self.digest, digest)
            )
            if np.allclose(first, second, rtol=1e-6, atol=0):
                return digest
        raise ValueError("the data has changed since it was fitted; fit it again")

    def _stacked(self, digest: Digest, unweighted: bool = False) -> tuple[Rows, Index]:
        """Return the folds' rows together, and each fold's numbers of rows and of observations."""
        shift, folds = self.digester.recode(digest, self.design)
        parts = [part for label, part in folds.items() if (label == UNWEIGHTED) == unweighted]
        block, sizes = (
            np.vstack([rows for rows, _ in parts]),
            np.array([(len(b), n) for b, n in parts]),
        )
        r, intercept = len(self.design.y_labels), self.design.intercept
        return Rows(
            lambda at: np.array(block[at]), len(block), sum(digest.counts), shift, r, intercept
        ), sizes


def stream(request: Request, source: Frames) -> Streamed | pd.DataFrame:
    """Compress the parts in one pass; or return them as one frame, if they prove to be few."""
    _check(request)
    head, ended = _head(request, source)
    if ended:
        return head
    table = Table(head)
    if request.subset is not None:
        table = table.take(_subset_by_row(request, table))
    formula = request.parse(table)
    outline, _ = survey(formula, table, Gaps(table, request.missing), np.ones(len(table), bool))
    for variable in outline.variables.values():
        if isinstance(variable.source, Expression) and variable.source.reach != "row":
            raise ValueError(
                f"{variable.name} looks across rows, so each part would get its own; use center() "
                "or standardize(), or make it a column first"
            )
    # Workers are sent only those of the caller's variables that the subset names.
    named = re.findall(r"@(\w+)", request.subset or "")
    caller = {name: request.caller[name] for name in named}
    own = _learn_transforms(Digester(outline, replace(request, caller=caller)), source)
    # Nor do they need patsy's contrasts, which would not pickle.
    observed = {key: replace(each, contrast=None) for key, each in outline.observed.items()}
    digester = replace(own, outline=replace(own.outline, observed=observed))

    digest = source.reduce(digester, digester.merge, "fitting")
    if not digest.folds:
        raise ValueError("no row of the data is usable: each has a gap or a weight of 0")
    design = own.design(digest.met, saturated=False)
    n, width = sum(digest.counts), len(design.x_labels)
    if source.repeatable and n < ROWS_PER_COLUMN * width and n * width < MOST_GATHERED_CELLS:
        return pd.concat([frame for frame in source.read("fitting") if len(frame)])  # many levels
    weighting = Weighting.given(request, request.precisions(table))
    return Streamed(source, digester, digest, design, weighting)


def check_folds(cv: object) -> None:
    """Refuse folds that cannot be made part by part."""
    if not (
        cv is None or isinstance(cv, Integral) or (isinstance(cv, str) and not is_leave_one_out(cv))
    ):
        raise ValueError("for data in parts, cv must be a number of folds or a column's name")


def _check(request: Request) -> None:
    check_folds(request.cv)
    if request.sigma_kind in ("matrix", "ar1", "formula"):
        raise ValueError(
            'a full, "ar1" or estimated sigma needs the data in memory; for data in parts, '
            "name a column of weights or of variances"
        )
    for argument in ("weights", "sigma", "subset"):
        if not isinstance(getattr(request, argument), str | None):
            form = 'a condition such as "train == 1"' if argument == "subset" else "a column's name"
            raise ValueError(f"for data in parts, {argument} must be {form}")


def _subset_by_row(request: Request, table: Table) -> Index:
    """Return the subset's rows, and refuse one that depends on which rows come with them."""
    half = len(table) // 2
    whole, early, late = (
        row_arguments.subset_rows(request.subset, part, request.caller)
        for part in (table, table.take(slice(0, half)), table.take(slice(half, None)))
    )
    if not np.array_equal(whole, np.append(early, late + half)):
        raise ValueError(f"subset={request.subset!r} looks across rows; compare with a fixed value")
    return whole


def _head(request: Request, source: Frames) -> tuple[pd.DataFrame, bool]:
    """Return enough leading rows to tell the variables' kinds, and whether they are all."""
    frames, complete, blank = [], 0, None
    for frame in source.peek():
        if not len(frame):
            blank = frame
            continue
        frames.append(frame)
        table = Table(frame)
        formula = request.parse(table)
        names = list(dict.fromkeys(columns_of([*formula.terms, *formula.responses])))
        if request.subset is not None:
            table = table.take(row_arguments.subset_rows(request.subset, table, request.caller))
        width = len(names) + 2
        enough = max(min(ROWS_PER_COLUMN * width, MOST_GATHERED_CELLS // width), 3 * width)
        complete += len(table.frame[[table.labels[name] for name in names]].dropna())
        if complete >= enough:
            return pd.concat(frames) if frames[1:] else frame, False
    if not frames and blank is None:
        raise ValueError("data yields no frames; an iterator that has been read once is empty")
    return pd.concat(frames or [blank]), True


def _learn_transforms(digester: Digester, source: Frames) -> Digester:
    """Fit stateful transforms to all the parts, with a pass for each."""

    def chunks() -> Iterator[tuple[Table, Index]]:
        for frame in source.read("learning a transform"):
            if len(frame):
                table, rows, *_ = digester.usable(frame)
                yield table, np.flatnonzero(rows)

    variables = dict(digester.outline.variables)
    for key, variable in variables.items():
        if isinstance(variable.source, Expression) and variable.source.learns:
            if not source.repeatable:
                raise second_pass(variable.name)
            variables[key] = replace(variable, source=variable.source.learn(chunks))
    return replace(digester, outline=replace(digester.outline, variables=variables))
