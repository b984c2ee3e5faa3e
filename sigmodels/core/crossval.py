"""Cross-validation of any method, with all folds advancing together."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from sigmodels.core.arrays import Array, Index
from sigmodels.core.fold_batches import FoldBatch
from sigmodels.core.krylov import KrylovTrace
from sigmodels.core.method import Method
from sigmodels.core.sample import Sample
from sigmodels.core.system import Spectra
from sigmodels.core.threads import in_parallel
from sigmodels.core.trace import Mixing, Trace, needs_spectra

Outcome = TypeVar("Outcome")
AnyTrace = Trace | KrylovTrace
Metric = Callable[[FoldBatch], Mixing]

KEEP_CELLS = 2**19  # past this, folds are refitted to go deeper rather than kept in memory


class CrossValidation:
    """Held-out errors for 0, 1, 2, ... directions, computed as far as they are asked for.

    Parameters
    ----------
    sample : Sample
        The data and its folds.
    method : Method
        The method, refitted from scratch in each fold.
    metric : callable, optional
        Gives the whitening of the responses, again in each fold.
    reduce : bool
        Whether wide predictors may be rotated, which is faster and leaves the errors as they are.
    """

    def __init__(
        self, sample: Sample, method: Method, metric: Metric | None, reduce: bool = True
    ) -> None:
        self._sample, self._method, self._metric = sample, method, metric
        rows, self.folds = sample.rows, sample.folds
        side, r = min(rows.width, rows.length), rows.n_responses
        self._krylov = needs_spectra(method, r) and not method.spectral and side > 40 * r
        self._spectral = needs_spectra(method, r) and not self._krylov
        reduce = reduce and method.isotropic
        self._batches, self._rotated = sample.fold_batches(reduce, self._spectral)
        self._kept: dict[int, tuple[FoldBatch, AnyTrace]] = {}
        width = side if self._rotated else rows.width
        heavy = self._spectral or sample.relearn is not None
        self._cells = len(self.folds) * width * (side if heavy else r * (1 + 3 * self._krylov))
        self._keeps = self._cells <= KEEP_CELLS * (40 if heavy else 1)
        self._sums = np.zeros((0, rows.n_responses))
        self._sse = np.zeros((len(self.folds), 0, rows.n_responses))
        self._limit = min(rows.n_predictors, int(self.folds.n_train.max()) - rows.intercept)
        self.nobs = int(self.folds.n_test.sum())

    def fold_sse(self, depth: int) -> Array:
        """Return each fold's (K, depth + 1, r) sums of squared errors; fewer if they run out."""
        done = len(self._sums)
        if done <= min(depth, self._limit):
            self._deepen(depth if self._keeps else max(depth, 2 * done - 2))
        return self._sse[:, : depth + 1]

    def mse(self, depth: int) -> Array:
        """Return the (depth + 1, r) mean squared errors."""
        return np.asarray(self.fold_sse(depth).sum(axis=0) / self.nobs)

    def error_sd(self, depth: int) -> Array:
        """Return the (depth + 1, r) standard deviations of the signed errors."""
        sse = self.mse(depth) * self.nobs
        weight = self._weight * self.nobs / self._sample.rows.nobs
        return np.sqrt(np.maximum(sse - self._sums[: len(sse)] ** 2 / weight, 0) / (self.nobs - 1))

    def residuals(self, count: int) -> tuple[Index, Array]:
        """Return the rows held out, in the order of the folds, and their whitened errors."""
        errors = self._each(lambda batch, trace: batch.residuals(_coef(batch, trace, count)))
        return self.folds.test_rows, np.vstack(list(errors))

    def coefs(self, count: int) -> Array:
        """Return each fold's (K, r, p) coefficients in original units."""
        if self._rotated:
            return CrossValidation(self._sample, self._method, self._metric, False).coefs(count)
        return np.concatenate(
            list(self._each(lambda batch, trace: _coef(batch, trace, count)[:, 0]))
        )

    @cached_property
    def _weight(self) -> float:
        return float(np.sum(self._sample.problem.constant**2))

    def _deepen(self, depth: int) -> None:
        counts = range(len(self._sums), min(depth, self._limit) + 1)

        length = max(KEEP_CELLS * len(self._batches) // self._cells, 1)  # counts scored at once

        def errors(batch: FoldBatch, trace: AnyTrace) -> tuple[int, Array, Array]:
            reached = trace.reach(counts[-1])
            runs = (counts[start : start + length] for start in range(0, len(counts), length))
            found = [batch.errors(batch.in_original_units(trace.coefs(run))) for run in runs]
            sums, sse = (np.concatenate(part, axis=1) for part in zip(*found))
            return reached, sums.sum(axis=0), sse

        reached, sums, sse = zip(*self._each(errors))
        if max(reached) < counts[-1]:
            self._limit = max(reached)
        self._sums = np.vstack([self._sums, sum(sums)])[: self._limit + 1]
        self._sse = np.hstack([self._sse, np.vstack(sse)])[:, : self._limit + 1]

    def _each(self, work: Callable[[FoldBatch, AnyTrace], Outcome]) -> Iterator[Outcome]:
        def task(number: int) -> Outcome:
            fitted = self._kept.get(number) or self._start(self._batches[number]())
            if self._keeps:
                self._kept[number] = fitted
            return work(*fitted)

        return in_parallel(task, range(len(self._batches)), 1e3 * self._cells, "Cross-validating")

    def _start(self, batch: FoldBatch) -> tuple[FoldBatch, AnyTrace]:
        mixing = self._metric(batch) if self._metric else None
        if self._krylov:
            return batch, KrylovTrace(self._method, batch.system(), mixing)
        source = Spectra.of(batch.problems) if self._spectral else batch.system()
        vars(batch).pop("problems", None)  # they have served, and are as large as the data
        return batch, Trace(self._method, source, mixing)


def _coef(batch: FoldBatch, trace: AnyTrace, count: int) -> Array:
    return batch.in_original_units(trace.coefs([count]))
