"""Cross-validation of any method, with all folds advancing together."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from sigmodels.crossval.batches import FoldBatch
from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.plan import plan
from sigmodels.linalg.arrays import Array, Index
from sigmodels.linalg.threads import in_parallel
from sigmodels.path.kernel import Eigenbasis
from sigmodels.path.paths import Path, ResponseWhitening, Rule

Outcome = TypeVar("Outcome")
FoldWhitening = Callable[[FoldBatch], ResponseWhitening]

KEEP_CELLS = 2**19  # past this, folds are refitted to go deeper rather than kept in memory


class Errors(NamedTuple):
    """The held-out errors so far: their (depth + 1, r) sums, and each fold's sums of squares."""

    sums: Array
    sse: Array
    limit: int  # the most directions that any fold can have


class CrossValidation:
    """Held-out errors for 0, 1, 2, ... directions, computed as far as they are asked for.

    Parameters
    ----------
    data : Dataset
        The data and its folds.
    rule : Rule
        The method's rule, followed from scratch in each fold.
    whitening : callable, optional
        Gives the whitening of the responses, again in each fold.
    held : (K, f - 1, r) array, optional
        Where each fold holds the fixed terms.
    rotate : bool
        Whether wide predictors may be rotated, which is faster and leaves the errors as they are.
    """

    def __init__(
        self,
        data: Dataset,
        rule: Rule,
        whitening: FoldWhitening | None,
        held: Array | None = None,
        rotate: bool = True,
    ) -> None:
        self._data, self._rule, self._whitening, self._held = data, rule, whitening, held
        rows, self.folds = data.rows, data.folds
        side, r = min(rows.width, rows.length), rows.n_responses
        self._krylov_path = rule.krylov_path if side > 30 and r < 3 * side else None
        self._spectral = rule.spectral and not self._krylov_path
        self._batches, self._rotated = plan(data, rotate and rule.isotropic, self._spectral)
        self._kept: dict[int, tuple[FoldBatch, Path]] = {}
        width = side if self._rotated else rows.width
        heavy = self._spectral or data.learns
        self._cells = (
            len(self.folds) * width * (side if heavy else r * (4 if self._krylov_path else 1))
        )
        self._keeps = self._cells <= KEEP_CELLS * (40 if heavy else 1)
        limit = min(rows.n_predictors, int(self.folds.n_train.max()) - rows.n_fixed)
        self._errors = Errors(np.zeros((0, r)), np.zeros((len(self.folds), 0, r)), limit)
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
        bias_squared = (sums / self.nobs) ** 2 / self._data.ols.mean_weight
        return np.sqrt(np.maximum(mse - bias_squared, 0) / max(self.folds.n_held_out - 1, 1))

    def residuals(self, ncomp: int) -> tuple[Index, Array]:
        """Return the rows held out, in the order of the folds, and their whitened errors."""
        errors = self._each(lambda batch, path: batch.residuals(_coef(batch, path, ncomp)))
        return self.folds.test_rows, np.hstack(errors)[0]

    def predictions(self, depth: int) -> Array:
        """Return the (depth + 1, n, r) predictions of the rows held out, fold after fold."""
        counts = range(len(self.mse(depth)))
        errors = self._each(lambda b, path: b.residuals(b.in_original_units(path.coefs(counts))))
        rows, at = self._data.unwhitened, self.folds.test_rows
        weights = self._data.constant[at]
        observed = rows.read(at)[:, rows.y] + rows.shift[-rows.n_responses :]
        return np.asarray(observed - np.hstack(errors) / weights)

    def coefs(self, ncomp: int) -> Array:
        """Return each fold's (K, r, p) coefficients in original units."""
        if self._rotated:
            return CrossValidation(self._data, self._rule, self._whitening, rotate=False).coefs(
                ncomp
            )
        return np.concatenate(self._each(lambda batch, path: _coef(batch, path, ncomp)[:, 0]))

    def _as_deep_as(self, depth: int) -> Errors:
        known = self._errors
        if (done := len(known.sums)) <= min(depth, known.limit):
            # Replaced whole and in one step, so that no reader finds it half done.
            known = self._deepened(known, depth if self._keeps else max(depth, 2 * done - 2))
            self._errors = known
        return known

    def _deepened(self, known: Errors, depth: int) -> Errors:
        counts = range(len(known.sums), min(depth, known.limit) + 1)
        length = max(KEEP_CELLS * len(self._batches) // self._cells, 1)  # counts scored at once

        def errors(batch: FoldBatch, path: Path) -> tuple[int, Array, Array]:
            reached = path.reach(counts[-1])
            runs = (counts[start : start + length] for start in range(0, len(counts), length))
            found = [batch.errors(batch.in_original_units(path.coefs(run))) for run in runs]
            sums, sse = (np.concatenate(part, axis=1) for part in zip(*found))
            return reached, sums.sum(axis=0), sse

        reached, sums, sse = zip(*self._each(errors))
        limit = max(reached) if max(reached) < counts[-1] else known.limit
        return Errors(
            np.vstack([known.sums, sum(sums)])[: limit + 1],
            np.hstack([known.sse, np.vstack(sse)])[:, : limit + 1],
            limit,
        )

    def _each(self, work: Callable[[FoldBatch, Path], Outcome]) -> list[Outcome]:
        def task(number: int) -> Outcome:
            # Taken out while it advances, so that an interrupted fit is never resumed.
            fitted = self._kept.pop(number, None) or self._start(self._batches[number]())
            outcome = work(*fitted)
            if self._keeps:
                self._kept[number] = fitted
            return outcome

        return in_parallel(task, range(len(self._batches)), 1e3 * self._cells, "Cross-validating")

    def _start(self, batch: FoldBatch) -> tuple[FoldBatch, Path]:
        batch.held = None if self._held is None else self._held[batch.members]
        whitening = self._whitening(batch) if self._whitening else None
        if self._krylov_path:
            return batch, self._krylov_path(self._rule.directions, batch.equations(), whitening)
        source = Eigenbasis.of(batch.problems) if self._spectral else batch.equations()
        vars(batch).pop("problems", None)  # they have served, and are as large as the data
        return batch, self._rule.start(source, whitening)


def _coef(batch: FoldBatch, path: Path, ncomp: int) -> Array:
    return batch.in_original_units(path.coefs([ncomp]))
