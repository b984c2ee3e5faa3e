"""A data set ready for fitting: its rows, their compressed problem, and their folds."""

import math
from abc import ABC, abstractmethod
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
from sigmodels.core.threads import with_suited_blas
from sigmodels.options import Options

BatchMaker = Callable[[], FoldBatch]


@dataclass(frozen=True, kw_only=True)
class Dataset(ABC):
    """The rows of a fit, in memory or in chunks, and all that follows whatever the method."""

    options: Options

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """The whitened rows, or a few that stand for them."""

    @property
    @abstractmethod
    def unwhitened(self) -> Rows:
        """The rows as they came."""

    @property
    @abstractmethod
    def folds(self) -> Folds:
        """The folds of ``by_fold``."""

    @property
    @abstractmethod
    def log_det(self) -> float:
        """log |P|."""  # noqa: D403

    @property
    def in_memory(self) -> bool:
        """Whether ``rows`` are the observations themselves."""
        return True

    @property
    def learns(self) -> bool:
        """Whether the encoding learns from the rows, so that each fold must be ``refitted``."""
        return False

    def refitted(self, train: Index) -> Rows:
        """Return all the rows, as encoded by what some of them teach."""
        return self.rows

    def by_fold(self) -> "Dataset":
        """Return the data with rows that can be held out."""
        return self

    def verify(self) -> None:  # noqa: B027
        """Refuse to go on if the rows are no longer those that were fitted."""

    @property
    def scale(self) -> bool:
        """Whether predictors are divided by their standard deviations."""
        return self.options.scale

    @lazy
    def problem(self) -> Problem:
        """The problem of all rows."""
        rows = self.rows

        def compressed() -> Problem:
            tall = rows.length > rows.width
            return Problem.of(rows, self.scale, self._compression.root if tall else None)

        return with_suited_blas(compressed, rows.length, rows.width)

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
        if self.learns:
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

    @property
    def one_pass_serves_folds(self) -> bool:
        """Whether the pass that compresses the rows should keep each fold's part."""
        return self.options.validates and not self.learns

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
        if self.one_pass_serves_folds and self._has_large_folds:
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
        rows, block = centred(self.refitted(self.folds.train(fold, self.rows.length)))
        return Masked(rows, block, self.folds, slice(fold, fold + 1), self.scale)
