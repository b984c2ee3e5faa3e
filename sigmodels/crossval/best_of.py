"""Cross-validation of a rule that is itself chosen, for each count, by cross-validation."""

from collections.abc import Callable, Sequence

import numpy as np

from sigmodels.crossval.validation import CrossValidation, Errors
from sigmodels.linalg.arrays import Array, Index


class BestOf(CrossValidation):
    """Each fold follows the rule that the other folds prefer, so that the choice flatters none.

    Parameters
    ----------
    candidates : sequence of CrossValidation
        Those of the rules, on the same folds.
    overall : callable
        Combines the responses' (..., r) squared errors.
    """

    def __init__(
        self, candidates: Sequence[CrossValidation], overall: Callable[[Array], Array]
    ) -> None:
        self._candidates, self._overall = candidates, overall
        self.folds, self.nobs, self._data = (
            candidates[0].folds,
            candidates[0].nobs,
            candidates[0]._data,
        )

    def best(self, ncomp: int) -> int:
        """Return the rule that all the folds prefer."""
        return int(_first_least(self._overall(self._stacked(ncomp)[1][:, :, -1].sum(axis=1))))

    def residuals(self, ncomp: int) -> tuple[Index, Array]:
        """Return the rows held out, in the order of the folds, and their whitened errors."""
        chosen = self._chosen(self._stacked(ncomp)[1])[:, -1]
        errors = {each: self._candidates[each].residuals(ncomp)[1] for each in set(chosen.tolist())}
        parts = map(slice, self.folds.edges, self.folds.edges[1:])
        return self.folds.test_rows, np.vstack([errors[c][part] for c, part in zip(chosen, parts)])

    def predictions(self, depth: int) -> Array:
        """Return the (depth + 1, n, r) predictions of the rows held out, fold after fold."""
        chosen = np.repeat(self._chosen(self._stacked(depth)[1]), self.folds.lengths, axis=0).T
        counts = np.arange(len(chosen))
        each = np.array(
            [cv.predictions(depth).take(counts, 0, mode="clip") for cv in self._candidates]
        )
        return np.asarray(each[chosen, counts[:, None], np.arange(chosen.shape[1])])

    def coefs(self, ncomp: int) -> Array:
        """Return each fold's (K, r, p) coefficients in original units."""
        chosen = self._chosen(self._stacked(ncomp)[1])[:, -1]
        coefs = {each: self._candidates[each].coefs(ncomp) for each in set(chosen.tolist())}
        return np.array([coefs[each][fold] for fold, each in enumerate(chosen)])

    def _as_deep_as(self, depth: int) -> Errors:
        sums, sse = self._stacked(depth)
        chosen, counts = self._chosen(sse), np.arange(sse.shape[2])
        usual = _first_least(self._overall(sse.sum(axis=1)))
        by_fold = sse[chosen, np.arange(len(chosen))[:, None], counts]
        return Errors(sums[usual, counts], by_fold, counts[-1])

    def _stacked(self, depth: int) -> tuple[Array, Array]:
        """Return the candidates' sums and sums of squares. One that has run out stays as it is."""
        found = [each._as_deep_as(depth) for each in self._candidates]
        counts = np.arange(min(max(len(each.sums) for each in found), depth + 1))
        sums = [each.sums.take(counts, axis=0, mode="clip") for each in found]
        sse = [each.sse.take(counts, axis=1, mode="clip") for each in found]
        return np.array(sums), np.array(sse)

    def _chosen(self, sse: Array) -> Index:
        """Return the (K, counts) rule for each fold."""
        others = self._overall(self.folds.of_the_others(sse.swapaxes(0, 1)))
        return _first_least(others.swapaxes(0, 1))


def _first_least(errors: Array) -> Index:
    """Return the rule of least error. Rules often pick the same columns, and tie to rounding."""
    return np.asarray(np.argmax(errors <= errors.min(axis=0) * (1 + 1e-9), axis=0))
