"""A data set ready for fitting: its rows, their compressed problem, and their folds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sigmodels.core.arrays import Array, Index
from sigmodels.core.compress import Compression, compress
from sigmodels.core.fold_batches import FoldBatch, LessGrams, LessRows, Masked, centred
from sigmodels.core.folds import Folds
from sigmodels.core.lazy import lazy
from sigmodels.core.problem import Problem, restore_rows
from sigmodels.core.rows import Rows

BatchMaker = Callable[[], FoldBatch]


@dataclass(frozen=True)
class Sample:
    """Rows, and all that is computed from them whatever the method.

    Attributes
    ----------
    rows : Rows
        The whitened data.
    scale : bool
        Whether predictors are divided by their standard deviations.
    make_folds : callable
        Gives the folds, when they are first needed.
    log_det : float
        log |P|.
    validates : bool
        Whether cross-validation is sure to follow, so that one pass should serve both.
    relearn : callable, optional
        Where the encoding learns from the data: gives all rows as encoded by some of them.
    regroup : callable, optional
        Where the rows have been compressed as a whole: gives them compressed fold by fold.
    unwhitened : Rows, optional
        Where the rows are whitened: the rows as they came.
    """

    rows: Rows
    scale: bool
    make_folds: Callable[[], Folds]
    log_det: float = 0.0
    validates: bool = False
    relearn: Callable[[Index], Rows] | None = None
    regroup: Callable[[], "Sample"] | None = None
    unwhitened: Rows | None = None

    @lazy
    def folds(self) -> Folds:
        """The folds."""
        return self.make_folds()

    @lazy
    def problem(self) -> Problem:
        """The problem of all rows."""
        tall = self.rows.length > self.rows.width
        return Problem.of(self.rows, self.scale, self._compression.root if tall else None)

    def fold_batches(self, reduce: bool, spectral: bool) -> tuple[list[BatchMaker], bool]:
        """Plan the folds' work. Also say whether the predictors have been rotated.

        Parameters
        ----------
        reduce : bool
            Whether wide predictors may be rotated into n coordinates.
        spectral : bool
            Whether each fold will hold a decomposition of its own.
        """
        rows, folds = self.rows, self.folds
        if self.relearn is not None:
            return [partial(self._relearned, fold) for fold in range(len(folds))], False
        reduce = reduce and not self.scale and rows.n_predictors > rows.length
        make: Callable[[Folds, slice, bool], FoldBatch]
        if self._has_large_folds:
            make = partial(LessGrams, rows, self._by_fold)
        elif folds.trains is None and rows.length > 1.5 * rows.width and len(folds) > 20:
            make = partial(LessRows, rows, self._compression)
        else:
            rows, block = self._reduced() if reduce else centred(rows)
            make = partial(Masked, rows, block)
        # Enough folds to a batch that numpy's overhead is small, and few enough to stay in cache.
        size = max(2**15 // rows.width, 16)
        if spectral:
            size = min(size, max(2**19 // (rows.width * min(rows.width, rows.length)), 1))
        count = math.ceil(len(folds) / size)
        if 1 < count < len(folds):
            count += count % 2  # an even number is shared better among threads
        edges = [len(folds) * i // count for i in range(count + 1)]
        return [
            partial(make, folds, part, self.scale) for part in map(slice, edges, edges[1:])
        ], reduce

    @lazy
    def _has_large_folds(self) -> bool:
        n, q = self.rows.length, self.rows.width
        return (
            self.folds.trains is None
            and n > 3 * q
            and (len(self.folds) <= 20 or n > q * len(self.folds) / 2)
        )

    @lazy
    def _compression(self) -> Compression:
        if self.validates and self.relearn is None and self._has_large_folds:
            return self._by_fold
        return compress(self.rows.read, self.rows.width, [slice(0, self.rows.length)])

    @lazy
    def _by_fold(self) -> Compression:
        return compress(self.rows.read, self.rows.width, self.folds.tests)

    def _reduced(self) -> tuple[Rows, Array]:
        """Replace wide X by the square matrix with the same distances between rows."""
        problem = self.problem
        parts = problem.square_x, problem.y
        block = np.empty((self.rows.length, 1 + sum(part.shape[1] for part in parts)), order="F")
        block[:, 0] = problem.constant
        for part, out in zip(parts, np.split(block[:, 1:], [parts[0].shape[1]], axis=1)):
            if self.rows.intercept:
                restore_rows(problem.constant, part, out)
            else:
                out[:] = part
        rows = replace(self.rows, shift=np.zeros(block.shape[1] - 1))
        return rows.replaced_by(block, rows.nobs), block

    def _relearned(self, fold: int) -> FoldBatch:
        assert self.relearn is not None
        rows, block = centred(self.relearn(self.folds.train(fold, self.rows.length)))
        return Masked(rows, block, self.folds, slice(fold, fold + 1), self.scale)
