"""Data that comes in parts, made ready for fitting without ever being held whole."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Index
from sigmodels.core.folds import Folds
from sigmodels.core.rows import Rows, merge
from sigmodels.design import row_arguments
from sigmodels.design.digests import Digest, Digester
from sigmodels.design.encoding import Design
from sigmodels.design.expression import Expression
from sigmodels.design.formula import columns_of
from sigmodels.design.gaps import Gaps
from sigmodels.design.learning import survey
from sigmodels.design.sources import Frames, second_pass
from sigmodels.design.table import Table
from sigmodels.design.training import Request, Weighting

# Data with fewer rows than this for each column is hardly larger than its folds' compressed
# forms, and its intervals need its rows. It is gathered and fitted in memory.
ROWS_PER_COLUMN = 25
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
        """Return a few rows that stand for all."""
        rows, _ = self._stacked(self.digest)
        return rows.replaced_by(merge([rows.all()]), rows.nobs)

    def by_fold(self, cv: object) -> tuple[Rows, Folds]:
        """Return rows that stand for each fold, from a second pass if the folds are consecutive."""
        if any(expression.learns_per_fold for expression in self.design.expressions):
            raise ValueError("cross-validating msc() or standardize() needs the data in memory")
        check_folds(cv)
        digest, description = self.digest, f"{len(self.digest.folds)} labelled folds"
        digester = replace(self.digester, request=replace(self.digester.request, cv=cv))
        if not isinstance(cv, str):
            starts = np.cumsum([0, *digest.counts]).tolist()
            n_folds = row_arguments.fold_count(cv, starts[-1])
            digester = replace(digester, starts=starts, n_folds=n_folds)
        if not isinstance(cv, str) or cv != self.digester.request.cv:
            digest = self.source.reduce(digester, digester.merge, "making consecutive folds")
            description = (
                f"{len(digest.folds)} {'labelled' if isinstance(cv, str) else 'consecutive'} folds"
            )
        if len(digest.folds) < 2:
            raise ValueError("cv must label at least two folds")
        rows, lengths = self._stacked(digest)
        nobs = np.array([nobs for _, nobs in digest.folds.values()])
        return rows, Folds.partition(np.arange(rows.length), lengths, description, nobs)

    def _stacked(self, digest: Digest) -> tuple[Rows, Index]:
        shift, folds = self.digester.recode(digest, self.design)
        blocks = [block for block, _ in folds.values()]
        stacked, r = np.vstack(blocks), len(self.design.y_labels)
        rows = Rows(
            lambda at: np.array(stacked[at]),
            len(stacked),
            sum(digest.counts),
            shift,
            r,
            self.design.intercept,
        )
        return rows, np.array([len(block) for block in blocks])


def stream(request: Request, source: Frames) -> Streamed | pd.DataFrame:
    """Compress the parts in one pass; or return them as one frame, if they prove to be few."""
    _check(request)
    head, ended = _head(request, source)
    if ended:
        return head
    table = Table(head)
    if request.subset is not None:
        table = table.take(row_arguments.subset_rows(request.subset, table, request.caller))
    formula = request.parse(table)
    outline, _ = survey(formula, table, Gaps(table, request.missing), np.ones(len(table), bool))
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
    if not (cv is None or isinstance(cv, Integral) or (isinstance(cv, str) and cv != "loo")):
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
