"""Where a generalised linear model is linearised, and its fit along the directions found there.

At any eta, a step of IRLS is weighted least squares on a working response, and so has directions
like any other GLS problem. With ample events they are found at the maximum likelihood estimate,
and the likelihood is then maximised along them. With fewer, that estimate is wild or infinite. They
are then found at the ridge estimate, and the likelihood is maximised along them with its penalty.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sigmodels.crossval.folds import Folds
from sigmodels.families.families import Outcomes
from sigmodels.families.scoring import (
    EXACT,
    ROUGH,
    Solution,
    information,
    leave_one_out,
    most_likely,
    scoring,
)
from sigmodels.linalg.arrays import (
    EXACT_FIT,
    Array,
    Index,
    column_squares,
    ratio,
    squares,
    thin_product,
)
from sigmodels.linalg.compress import root_of
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Columns, Rows
from sigmodels.path.paths import Fit

AMPLE_EVENTS = 10  # for each column
PENALTY_STEP, PENALTY_STEPS = 3.0, 24
CLEAR_RISE = 1.1  # in held-out deviance, at which smaller penalties are given up
PLAUSIBLE = 4.0  # a rise that does not rule a penalty out, in units of the dispersion


class Pilot(NamedTuple):
    """An estimate, its penalty, and the least penalty that is plausible."""

    solution: Solution
    penalty: float = 0.0
    least_penalty: float = 0.0


@dataclass(frozen=True)
class Problem:
    """Some outcomes, with (n, f) orthonormal fixed columns and (n, p) scaled predictors."""

    z: Array
    x: Array
    outcomes: Outcomes

    def working(self, at: Solution) -> tuple[Array, Array]:
        """Return the working response, less the offset, and its weights."""
        score, weights = self.outcomes.scores(at.eta)
        return at.eta - self.outcomes.offset + (score + at.firth_adjustment) / weights, weights

    def linearised(self, at: Solution) -> LeastSquares:
        """Return that problem."""
        y, weights = self.working(at)
        block = np.column_stack([self.z if self.z.size else np.ones(len(y)), self.x, y])
        block *= np.sqrt(weights)[:, None]
        rows = Rows.of(Columns([block]), 1, 1, False)
        return LeastSquares.of(replace(rows, n_fixed=self.z.shape[1]))

    @lazy
    def null(self) -> Solution:
        """The fit of the fixed terms alone."""
        start = self.outcomes.start() - self.outcomes.offset
        return most_likely(self.z, self.outcomes, np.linalg.lstsq(self.z, start)[0])

    def full(
        self,
        inverse_root: Array,
        firth: bool = False,
        near: Solution | None = None,
        tolerance: float = EXACT,
    ) -> Solution:
        """Return the fit of every term, along the (m, p) directions that span the predictors."""
        a, f = np.hstack([self.z, self.x @ inverse_root.T]), self.z.shape[1]
        found = most_likely(a, self.outcomes, self._start(a, 0.0, near), firth, tolerance)
        return found._replace(coef=np.append(found.coef[:f], found.coef[f:] @ inverse_root))

    def restricted(
        self, fits: Sequence[Fit], penalty: float, sparse: bool, tolerance: float
    ) -> Iterator[Solution]:
        """Yield the coefficients of z and x that each fit to the working problem leads to."""
        f, last = self.z.shape[1], fits[-1]
        if len(fits) > 1 and not last.rule.path_type.nested:
            yield from (next(self.restricted([one], penalty, sparse, tolerance)) for one in fits)
            return
        # The penalty that suits all the predictors would be too much for a few of them.
        as_they_are = sparse if penalty else last.rule.shrinks
        basis = np.linalg.qr(last.weights[0].T)[0] if penalty else last.rotations[0].T
        a, coef = np.vstack([self.z.T, basis.T @ self.x.T]).T, self.null.coef
        for fit in fits:
            if fit.ncomp and fit.complete and not fit.ols.wide:
                yield self.full(fit.ols.inverse_root)
                continue
            if as_they_are or not fit.ncomp:
                given = replace(self.outcomes, offset=self.outcomes.offset + self.x @ fit.coef[0])
                own = (replace(self, outcomes=given) if fit.ncomp else self).null
                yield own._replace(coef=np.append(own.coef, fit.coef))
                continue
            k = f + fit.ncomp
            problem = a[:, :k], self.outcomes, np.append(coef, np.zeros(k - len(coef)))
            if penalty:
                own = scoring(
                    *problem,
                    penalty * (np.arange(k) >= f),
                    tolerance,
                    firth_adjustment=self.null.firth_adjustment,
                )
            else:
                own = most_likely(*problem, tolerance=tolerance)
            coef = own.coef
            yield own._replace(coef=np.append(coef[:f], basis[:, : fit.ncomp] @ coef[f:]))

    def _start(self, a: Array, penalty: Array | float, near: Solution | None) -> Array:
        """Return coefficients for Z and other columns: a step from a ``near`` fit, or the null."""
        if near is None:
            return np.append(self.null.coef, np.zeros(a.shape[1] - self.z.shape[1]))
        y, weights = self.working(near)
        return np.linalg.solve(information(a, weights, penalty), (y * weights) @ a)

    def ridge(self, penalty: float, near: Solution | None = None) -> Solution:
        """Return the ridge estimate, whose coefficients are those of ``_columns``.

        If the fixed terms alone separate the outcomes, it keeps their Firth adjustment.
        """
        return self._ridge_from(self._start(self._columns, self._penalties(penalty), near), penalty)

    def _ridge_from(self, start: Array, penalty: float) -> Solution:
        own = self._columns, self.outcomes, start, self._penalties(penalty)
        return scoring(*own, ROUGH, firth_adjustment=self.null.firth_adjustment)

    def best_ridge(self, folds: Folds | None) -> Pilot:
        """Return the ridge estimate of least held-out deviance.

        Single rows are held out, by an approximation, unless there are ``folds``.
        """
        weights, fits, losses = self.outcomes.scores(self.null.eta)[1], list[Solution](), []
        penalties = (
            10 * (weights @ squares(self.x) or 1.0) / PENALTY_STEP ** np.arange(PENALTY_STEPS)
        )
        starts: dict[int, Array] = {}
        alone = self._only_ones(folds)
        most_df = min(len(self.x), int(np.count_nonzero(self._columns.any(axis=0))))
        for penalty in penalties:
            fits.append(
                self._ridge_from(
                    fits[-1].coef if fits else self._start(self._columns, 0.0, None), penalty
                )
            )
            eta, leverage = self.held_out(fits[-1], penalty)
            for fold in range(len(folds or ())):
                assert folds is not None
                train, a = folds.train(fold, len(eta)), self._columns
                own = a[train], self.outcomes.take(train), starts.get(fold, fits[0].coef)
                # A trace of a penalty for the fixed terms too, since these rows may lack a level.
                penalties_here = self._penalties(penalty, 0.01 / self.outcomes.weights.sum())
                starts[fold] = scoring(*own, penalties_here, ROUGH).coef
                eta[folds.tests[fold]] = (self.outcomes.offset + a @ starts[fold])[
                    folds.tests[fold]
                ]
            eta[alone] = fits[-1].eta[alone]
            losses.append(self.outcomes.deviances(eta)[leverage < 1 - 1e-6].sum())
            if losses[-1] > CLEAR_RISE * min(losses) or leverage.sum() > 0.98 * most_df:
                break
        best = int(np.argmin(losses))
        loss = losses[best] / len(self.x)
        plausible = np.flatnonzero(np.array(losses) <= losses[best] + PLAUSIBLE * max(loss, 1.0))
        return Pilot(fits[best], penalties[best], penalties[plausible[-1]])

    def _only_ones(self, folds: Folds | None) -> Index:
        """Return the rows that take with them every event, or every non-event, when held out."""
        events = np.minimum(self.outcomes.y, 1).round().astype(np.intp)
        if folds is None:
            return np.flatnonzero(np.bincount(events)[events] == 1)
        return folds.test_rows[folds.unseen(events)]

    def held_out(self, at: Solution, penalty: float) -> tuple[Array, Array]:
        """Return each row's eta when it is left out of a ridge fit, and its leverage."""
        return leave_one_out(self._columns, self.outcomes, at.eta, self._penalties(penalty))

    @lazy
    def _columns(self) -> Array:
        """Z, and then X, or if that is wide a square matrix with the same distances."""
        wide = self.x.shape[1] > len(self.x)
        return np.hstack([self.z, root_of(self.x.T).T if wide else self.x])

    def _penalties(self, penalty: float, fixed: float = 0.0) -> Array:
        return np.where(np.arange(self._columns.shape[1]) < self.z.shape[1], fixed, penalty)


def part_of(rows: Rows, outcomes: Outcomes, train: Index, power: float) -> tuple[Problem, Problem]:
    """Return the problem of some training rows, and all the rows in the same coordinates."""
    block = rows.all()
    z, x = block[:, : rows.n_fixed], block[:, rows.x]
    _, s, axes = np.linalg.svd(z[train] / (units := np.sqrt(column_squares(z))), False)
    z = z / units @ (axes.T / s.clip(1e-8))[:, s > 1e-8]  # these rows may lack a level
    counts = np.bincount(train, minlength=len(x))
    x -= thin_product(z, on_z := (z.T * counts) @ x)
    spread = np.einsum("i,ij,ij->j", counts * outcomes.weights, x, x)
    varies = spread > EXACT_FIT**2 * column_squares(on_z) * outcomes.weights.mean()
    x *= ratio(varies, (spread / (len(train) - 1)) ** (power / 2))
    return Problem(z[train], x[train], outcomes.take(train)), Problem(z, x, outcomes)
