"""Data that comes in chunks, made ready for fitting without ever being held whole."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.folds import Folds, describe_runs
from sigmodels.data.digests import SAMPLE, UNWEIGHTED, Digest, Digester
from sigmodels.data.folds import fold_count, is_count, is_leave_one_out
from sigmodels.data.selection import RowCounts, RowSelection
from sigmodels.data.sources import Frames, second_pass
from sigmodels.data.weighting import Weighting, noise_model
from sigmodels.formula.blocks import Block
from sigmodels.formula.design import Design, refuse_reach
from sigmodels.formula.expression import Expression
from sigmodels.formula.fixed import with_fixed_settled
from sigmodels.formula.parser import columns_of, parse
from sigmodels.formula.reach import reach_of
from sigmodels.inference.noise import NoiseModel
from sigmodels.linalg.arrays import Array, Index, Mask, column_squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Rows, merge
from sigmodels.model.intervals import AMPLE_ROWS
from sigmodels.options import POWERS, Options
from sigmodels.tables.table import Table

# Data with fewer rows than this for each column is hardly larger than its folds' compressed
# forms, and its intervals need its rows. It is gathered and fitted in memory.
ROWS_PER_COLUMN = AMPLE_ROWS + 5
MOST_GATHERED_CELLS = 2**27


@dataclass(frozen=True, kw_only=True)
class InChunks(Dataset):
    """Rows that were compressed where they lay: as a whole, or if ``apart``, fold by fold."""

    design: Design
    weighting: Weighting
    source: Frames
    digester: Digester
    digest: Digest
    apart: bool = False

    @lazy
    def rows(self) -> Rows:
        """A few whitened rows that stand for all."""
        rows, _ = self._stacked(self.digest)
        return rows if self.apart else rows.replaced_by(merge([rows.all()]), rows.nobs)

    @lazy
    def unwhitened(self) -> Rows:
        """The like for the rows as they came."""
        return (
            self._stacked(self.digest, UNWEIGHTED)[0]
            if UNWEIGHTED in self.digest.folds
            else self.rows
        )

    @lazy
    def sample(self) -> Rows:
        """Some of the observations, evenly spaced."""
        return self._stacked(self.digest, SAMPLE)[0]

    @lazy
    def folds(self) -> Folds:
        """The folds of ``by_fold``."""
        if not self.apart:
            return self.by_fold().folds
        rows, sizes = self._stacked(self.digest)
        if len(sizes) < 2:
            raise ValueError("cv must label at least two folds")
        cv, k = self.options.cv, len(sizes)
        words = (
            f"{k} labelled folds"
            if isinstance(cv, str)
            else describe_runs(rows.nobs, k, cv is None)
        )
        return Folds.partition(np.arange(rows.length), sizes[:, 0], words, sizes[:, 1])

    @property
    def log_det(self) -> float:
        """log |P|."""  # noqa: D403
        return self.digest.log_det

    @property
    def row_counts(self) -> RowCounts:
        """The rows left out."""
        return self.digest.row_counts

    @property
    def noise(self) -> NoiseModel:
        """What is assumed of the errors of one row."""
        return noise_model(self.options, self.design.y_labels)

    @property
    def in_memory(self) -> bool:
        """False."""
        return False

    @property
    def one_pass_serves_folds(self) -> bool:
        """Whether the rows are already apart."""
        return self.apart

    @property
    def has_folds(self) -> bool:
        """Whether the chunks can be read again, and have nothing to learn in each fold."""
        learns = any(expression.learns_per_fold for expression in self.design.expressions)
        return self.source.repeatable and not learns

    def by_fold(self) -> "InChunks":
        """Return rows that stand for each fold, from a second pass if the first had other folds."""
        if self.apart:
            return self
        if any(expression.learns_per_fold for expression in self.design.expressions):
            raise ValueError("cross-validating msc() or standardize() needs the data in memory")
        _check_folds(cv := self.options.cv)
        at_hand = isinstance(cv, str) and cv == self.digester.options.cv
        return replace(self, digest=self.digest if at_hand else self._read_again(), apart=True)

    def updated(self, options: Options, new_folds: bool) -> "InChunks":
        """Return the data for other options."""
        return replace(self, options=options, power=POWERS[options.scale])

    def _read_again(self) -> Digest:
        digester, cv = replace(self.digester, options=self.options), self.options.cv
        if not isinstance(cv, str):
            starts = np.cumsum([0, *self.digest.counts]).tolist()
            digester = replace(digester, starts=starts, n_folds=fold_count(cv, starts[-1]))
        digest = self.source.reduce(digester, digester.merge, "making the folds")
        if digest.counts == self.digest.counts:
            # The rows of a chunk may come in another order, and so be shifted by something else.
            first, second = (self._stacked(each)[0] for each in (self.digest, digest))
            block = second.all()
            block[:, 1:] += np.outer(block[:, 0], second.shift - first.shift)
            before = column_squares(first.all())
            if np.allclose(column_squares(block), before, rtol=1e-6, atol=1e-24 * before.max()):
                return digest
        raise ValueError("the data has changed since it was fitted; fit it again")

    def _stacked(self, digest: Digest, only: object = None) -> tuple[Rows, Index]:
        """Return the folds' rows together, and each fold's numbers of rows and of observations."""
        shift, folds = self.digester.recode(digest, self.design)
        parts = [folds[only]] if only else _of_folds(folds)
        block = np.vstack([rows for rows, _ in parts])
        design, n = self.design, digest.row_counts.used
        if design.fixed and not design.intercept:
            block, shift = block[:, 1:], shift[1:]
        sizes = len(design.y_labels), len(design.z_labels)
        rows = Rows(lambda at: np.array(block[at]), len(block), n, shift, *sizes, design.intercept)
        return rows, np.array([(len(rows), nobs) for rows, nobs in parts])


def in_chunks(
    text: str, source: Frames, options: Options, caller: Mapping[str, Any]
) -> InChunks | pd.DataFrame:
    """Compress the chunks in one pass; or return them as one frame, if they prove to be few."""
    _check(options)
    head, ended = _head(text, source, options, caller)
    if ended:
        return head
    # Workers are sent only those of the caller's variables that the subset names.
    named = {
        name: caller[name] for name in re.findall(r"@(\w+)", options.subset or "") if name in caller
    }
    _refuse_subset_across_rows(options.subset or "True", named)
    selection = RowSelection(table := Table(head), options, caller)
    outline, _ = selection.survey(parse(text, table, caller, options.reserved), whole=False)
    if any(left for _, left in outline.categorical or ()):
        raise ValueError("classes are calibrated on held-out rows, so they need the data in memory")
    for code in (v.source for v in outline.variables.values() if isinstance(v.source, Expression)):
        strict = reach_of(code.tree, code.context, remembered=False) == "all"
        refuse_reach([replace(code, reach="all") if strict else code], "row")
    own = _learn_transforms(Digester(outline, options, named), source)
    # Nor do they need patsy's contrasts, which would not pickle.
    bare = {key: replace(each, contrast=None) for key, each in (outline.categorical or {}).items()}
    digester = replace(own, outline=replace(own.outline, categorical=bare))

    digest = source.reduce(digester, digester.merge, "fitting")
    digest.row_counts.check()
    design = own.design(digest.met, saturated=False)
    design.require_terms()

    def root_of(terms: Sequence[Block]) -> Array:
        _, folds = digester.recode(
            digest, replace(design, fixed=list(terms), predictors=[], responses=[])
        )
        root = np.vstack([rows for rows, _ in _of_folds(folds)])
        return root if design.intercept else root[:, 1:]

    design = with_fixed_settled(design, digest.row_counts.used, outline.fixes_factors, root_of)
    n, width = digest.row_counts.used, len(design.x_labels)
    if source.repeatable and n < ROWS_PER_COLUMN * width and n * width < MOST_GATHERED_CELLS:
        return pd.concat([frame for frame in source.read("fitting") if len(frame)])  # many levels
    weighting = Weighting.given(options, selection.precisions)
    return InChunks(
        options=options,
        power=POWERS[options.scale],
        design=design,
        weighting=weighting,
        source=source,
        digester=digester,
        digest=digest,
    )


def _of_folds(parts: Mapping[Any, tuple[Array, int]]) -> list[tuple[Array, int]]:
    return [part for label, part in parts.items() if label not in (UNWEIGHTED, SAMPLE)]


def _check_folds(cv: object) -> None:
    if is_leave_one_out(cv) or not (is_count(cv) or isinstance(cv, str)):
        raise ValueError("for data in chunks, cv must be a number of folds or a column's name")


def _check(options: Options) -> None:
    _check_folds(options.cv)
    if options.groups is not None and options.groups is not False:
        raise ValueError("groups needs the data in memory; for folds of groups, name them as cv=")
    asked = {
        'missing="impute"': options.missing == "impute",
        "robust=True": options.robust,
        f'family="{options.family}"': options.family != "gaussian",
    }
    if (option := next((name for name, given in asked.items() if given), None)) is not None:
        raise ValueError(f"{option} goes over the rows many times, so it needs the data in memory")
    if options.sigma_kind in ("matrix", "ar1", "formula"):
        raise ValueError(
            'a full, "ar1" or estimated sigma needs the data in memory; for data in chunks, '
            "name a column of weights or of variances"
        )
    for argument in ("weights", "sigma", "subset"):
        if not isinstance(getattr(options, argument), str | None):
            form = 'a condition such as "train == 1"' if argument == "subset" else "a column's name"
            raise ValueError(f"for data in chunks, {argument} must be {form}")


def _refuse_subset_across_rows(subset: str, named: Mapping[str, Any]) -> None:
    """Read the condition as a formula's code is read: any name that is not marked is a column."""
    tree = ast.parse(re.sub(r"@(?=\w)", "_own_", re.sub(r"`[^`]*`", "x", subset)).strip())
    functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not node.id.startswith("_own_"):
            node.id = node.id if node in functions else "_column0_"
    context = {**vars(np), **{f"_own_{name}": value for name, value in named.items()}}
    if reach_of(tree, context) in ("neighbours", "all") or any(
        getattr(function, "id", "").startswith("_own_") for function in functions
    ):
        raise ValueError(f"subset={subset!r} looks across rows; compare with a fixed value")


def _head(
    text: str, source: Frames, options: Options, caller: Mapping[str, Any]
) -> tuple[pd.DataFrame, bool]:
    """Return enough leading rows to tell the variables' kinds, and whether they are all."""
    frames, complete, blank = [], 0, None
    for frame in source.peek():
        if not len(frame):
            blank = frame
            continue
        frames.append(frame)
        formula = parse(text, table := Table(frame), caller, options.reserved)
        names = list(dict.fromkeys(columns_of([*formula.terms, *formula.responses])))
        selection, width = RowSelection(table, options, caller), len(names) + 2
        enough = max(min(ROWS_PER_COLUMN * width, MOST_GATHERED_CELLS // width), 3 * width)
        present = selection.table.frame[[table.labels[name] for name in names]].notna()
        complete += np.sum(present.all(axis=1) & selection.usable)
        if complete >= enough:
            return pd.concat(frames) if frames[1:] else frame, False
    if not frames and blank is None:
        raise ValueError("data yields no frames; an iterator that has been read once is empty")
    return pd.concat(frames or [blank]), True


def _learn_transforms(digester: Digester, source: Frames) -> Digester:
    """Fit stateful transforms to all the chunks, with a pass for each."""

    def chunks() -> Iterator[tuple[Table, Mask]]:
        for frame in filter(len, source.read("learning a transform")):
            selection = digester.select(frame)
            selection.screen(digester.outline)
            yield selection.table, selection.usable

    learners = digester.outline.learners
    if learners and not source.repeatable:
        raise second_pass(next(iter(learners.values())).name)
    learned = {key: expression.learn(chunks) for key, expression in learners.items()}
    return replace(digester, outline=digester.outline.having_learned(learned))
