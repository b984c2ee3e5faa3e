"""Cross-validation of a generalised model, with each fold linearised at its own estimate."""

from typing import NamedTuple

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.validation import CrossValidation, Errors
from sigmodels.families.families import Outcomes
from sigmodels.families.problem import Problem, part_of
from sigmodels.families.scoring import ROUGH, Solution
from sigmodels.linalg.arrays import Array, Index, squares
from sigmodels.linalg.threads import in_parallel
from sigmodels.model.sequence import Method
from sigmodels.path.paths import Fit

# Weighted mean squares of a fit's difference in eta from its pilot's. With the first, they are as
# good as the same. With the second and many rows, the working fit needs no more steps.
SETTLED, NEAR, MANY_ROWS = 1e-3, 0.02, 5000
KEEP_CELLS = 2**24


class Fold(NamedTuple):
    """The rows fitted, if few enough to keep; their pilot, weights and first fit; and the rest."""

    own: Problem | None
    pilot: Solution
    weights: Array
    first: Fit
    held_out: Array
    offset: Array


class HeldOutDeviance(CrossValidation):
    """Held-out deviances, in place of squared errors. The folds keep the whole fit's penalty."""

    def __init__(
        self, data: Dataset, outcomes: Outcomes, method: Method, pilot: Solution, penalty: float
    ) -> None:
        self._data, self._outcomes, self._method = data, outcomes, method
        self._pilot, self._penalty, self.folds = pilot, penalty, data.folds
        self.nobs = int(self.folds.n_test.sum())
        self._eta, self._ended = np.zeros((0, self.nobs)), False
        self._folds: dict[int, Fold] = {}
        self._settled: dict[int, tuple[int, Array]] = {}

    def predictions(self, depth: int) -> Array:
        """Return the (depth + 1, n, 1) linear predictors of the rows held out, fold after fold."""
        if (done := len(known := self._eta)) <= depth and not self._ended:
            counts, (n, p) = range(done, depth + 1), (self._data.rows.length, self._data.rows.width)
            flops, numbers = n * p * (min(n, p) + 100), range(len(self.folds))
            found = in_parallel(
                lambda f: self._predicted(f, counts), numbers, flops, "Cross-validating"
            )
            reached = max(done - 1, *(ncomp for ncomp, _ in found))
            known = np.vstack([known, np.hstack([eta for _, eta in found])])[: reached + 1]
            self._eta, self._ended = known, reached < depth
        return np.asarray(self._eta[: depth + 1, :, None])

    def residuals(self, ncomp: int) -> tuple[Index, Array]:
        """Return the rows held out, in the order of the folds, and their weighted errors."""
        own = self._outcomes.take(self.folds.test_rows)
        errors = own.y - own.mean(self.predictions(ncomp)[-1, :, 0])
        return self.folds.test_rows, (errors * np.sqrt(own.weights))[:, None]

    def _as_deep_as(self, depth: int) -> Errors:
        deviances = self._outcomes.take(self.folds.test_rows).deviances(
            self.predictions(depth)[..., 0]
        )
        by_fold = np.add.reduceat(deviances, self.folds.edges[:-1], axis=1).T[..., None]
        return Errors(np.zeros((len(deviances), 1)), by_fold, depth)

    def _predicted(self, number: int, counts: range) -> tuple[int, Array]:
        """Return the greatest count that a fold can have, and its held-out rows' eta at each."""
        # Once a fit is as near its pilot as makes no difference, so is each later one, short of
        # the last, which has no penalty.
        settles = not self._penalty or counts[-1] < self._data.ols.rank - 1
        if settles and (last := self._settled.get(number)) and last[0] < counts[0]:
            return counts[-1], np.tile(last[1], (len(counts), 1))
        fold = self._folds.get(number) or self._started(number)
        fits, found = [fold.first.at(ncomp) for ncomp in counts], list[Array]()
        ols, total = fold.first.ols, fold.weights.sum()
        close = ols.nobs > MANY_ROWS and not self._penalty
        far = [fit for fit in fits if not (close and squares(fit.lack_of_fit[:, 0]) < NEAR * total)]
        if far:
            own = fold.own or self._parted(number)[0]
            for fit in own.restricted(fits[: len(far)], self._penalty, self._method.sparse, ROUGH):
                found.append(fold.held_out @ fit.coef + fold.offset)
                if settles and fold.weights @ (fit.eta - fold.pilot.eta) ** 2 < min(
                    SETTLED * total, 0.1
                ):
                    self._settled[number] = counts[len(found) - 1], found[-1]
                    found += found[-1:] * (len(counts) - len(found))
                    break
        for slopes in (fit.coef[0] for fit in fits[len(found) :]):
            coef = np.append(ols.y_on_fixed[:, 0] - ols.x_on_fixed @ slopes, slopes)
            found.append(fold.held_out @ coef + fold.offset)
        return fits[-1].ncomp, np.array(found)

    def _started(self, number: int) -> Fold:
        own, every, train = self._parted(number)
        # The whole fit is only a start, from which the fold finds its own estimate.
        near = self._pilot._replace(eta=self._pilot.eta[train], firth_adjustment=0.0)
        if self._penalty:
            pilot = own.ridge(self._penalty, near)
        else:
            pilot = own.full(own.linearised(near).inverse_root, near=near, tolerance=ROUGH)
        test, first = self.folds.tests[number], Fit.first(own.linearised(pilot), self._method, None)
        rows, offset = np.hstack([every.z[test], every.x[test]]), every.outcomes.offset[test]
        fold = Fold(own, pilot, own.working(pilot)[1], first, rows, offset)
        if first.ols.x.size * len(self.folds) < KEEP_CELLS:
            small = own.x.size * len(self.folds) < KEEP_CELLS
            self._folds[number] = fold if small else fold._replace(own=None)
        return fold

    def _parted(self, number: int) -> tuple[Problem, Problem, Index]:
        train = self.folds.train(number, self._data.rows.length)
        return *part_of(self._data.relearned(train), self._outcomes, train, self._data.power), train
