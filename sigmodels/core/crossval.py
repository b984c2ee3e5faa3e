"""Cross-validation of any method, with all folds advancing together."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from sigmodels.core.arrays import Array, Index
from sigmodels.core.fold_batches import FoldBatch
from sigmodels.core.krylov import KrylovTrace
from sigmodels.core.lazy import lazy
from sigmodels.core.method import Method
from sigmodels.core.sample import Dataset
from sigmodels.core.system import Spectra
from sigmodels.core.threads import in_parallel
from sigmodels.core.trace import Mixing, Trace, needs_spectra

Outcome = TypeVar("Outcome")
AnyTrace = Trace | KrylovTrace
Metric = Callable[[FoldBatch], Mixing]

KEEP_CELLS = 2**19  # past this, folds are refitted to go deeper rather than kept in memory


class _Errors(NamedTuple):
    """The held-out errors so far: their (depth + 1, r) sums, and each fold's sums of squares."""

    sums: Array
    sse: Array
    limit: int  # the most directions that any fold can have


class CrossValidation:
    """Held-out errors for 0, 1, 2, ... directions, computed as far as they are asked for.

    Parameters
    ----------
    sample : Dataset
        The data and its folds.
    method : Method
        The method, refitted from scratch in each fold.
    metric : callable, optional
        Gives the whitening of the responses, again in each fold.
    reduce : bool
        Whether wide predictors may be rotated, which is faster and leaves the errors as they are.
    """

    def __init__(
        self, sample: Dataset, method: Method, metric: Metric | None, reduce: bool = True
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
        heavy = self._spectral or sample.learns
        self._cells = len(self.folds) * width * (side if heavy else r * (1 + 3 * self._krylov))
        self._keeps = self._cells <= KEEP_CELLS * (40 if heavy else 1)
        limit = min(rows.n_predictors, int(self.folds.n_train.max()) - rows.intercept)
        self._errors = _Errors(np.zeros((0, r)), np.zeros((len(self.folds), 0, r)), limit)
        self.nobs = int(self.folds.n_test.sum())

    def fold_sse(self, depth: int) -> Array:
        """Return each fold's (K, depth + 1, r) sums of squared errors; fewer if they run out."""
        return self._as_deep_as(depth).sse[:, : depth + 1]

    def mse(self, depth: int) -> Array:
        """Return the (depth + 1, r) mean squared errors."""
        return np.asarray(self.fold_sse(depth).sum(axis=0) / self.nobs)

    def standard_errors(self, depth: int) -> Array:
        """Return the (depth + 1, r) standard errors of the mean signed error.

        A row that is held out many times is still one row.
        """
        mse, sums = self.mse(depth), self._as_deep_as(depth).sums[: depth + 1]
        bias_squared = (sums / self.nobs) ** 2 * self._sample.rows.nobs / self._weight
        return np.sqrt(np.maximum(mse - bias_squared, 0) / max(self.folds.n_held_out - 1, 1))

    def residuals(self, count: int) -> tuple[Index, Array]:
        """Return the rows held out, in the order of the folds, and their whitened errors."""
        errors = self._each(lambda batch, trace: batch.residuals(_coef(batch, trace, count)))
        return self.folds.test_rows, np.vstack(errors)

    def coefs(self, count: int) -> Array:
        """Return each fold's (K, r, p) coefficients in original units."""
        if self._rotated:
            return CrossValidation(self._sample, self._method, self._metric, False).coefs(count)
        return np.concatenate(self._each(lambda batch, trace: _coef(batch, trace, count)[:, 0]))

    @lazy
    def _weight(self) -> float:
        return float(np.sum(self._sample.problem.constant**2))

    def _as_deep_as(self, depth: int) -> _Errors:
        known = self._errors
        if (done := len(known.sums)) <= min(depth, known.limit):
            # Replaced whole and in one step, so that no reader finds it half done.
            known = self._deepened(known, depth if self._keeps else max(depth, 2 * done - 2))
            self._errors = known
        return known

    def _deepened(self, known: _Errors, depth: int) -> _Errors:
        counts = range(len(known.sums), min(depth, known.limit) + 1)
        length = max(KEEP_CELLS * len(self._batches) // self._cells, 1)  # counts scored at once

        def errors(batch: FoldBatch, trace: AnyTrace) -> tuple[int, Array, Array]:
            reached = trace.reach(counts[-1])
            runs = (counts[start : start + length] for start in range(0, len(counts), length))
            found = [batch.errors(batch.in_original_units(trace.coefs(run))) for run in runs]
            sums, sse = (np.concatenate(part, axis=1) for part in zip(*found))
            return reached, sums.sum(axis=0), sse

        reached, sums, sse = zip(*self._each(errors))
        limit = max(reached) if max(reached) < counts[-1] else known.limit
        return _Errors(
            np.vstack([known.sums, sum(sums)])[: limit + 1],
            np.hstack([known.sse, np.vstack(sse)])[:, : limit + 1],
            limit,
        )

    def _each(self, work: Callable[[FoldBatch, AnyTrace], Outcome]) -> list[Outcome]:
        def task(number: int) -> Outcome:
            # Taken out while it advances, so that an interrupted fit is never resumed.
            fitted = self._kept.pop(number, None) or self._start(self._batches[number]())
            outcome = work(*fitted)
            if self._keeps:
                self._kept[number] = fitted
            return outcome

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
