"""Where a generalised linear model is linearised, and its fit along the directions found there.

At any eta, a step of IRLS is weighted least squares on a working response, and so has directions
like any other GLS problem. With ample events they are found at the maximum likelihood estimate,
and the likelihood is then maximised along them. With fewer, that estimate is wild or infinite. They
are then found at the ridge estimate, and the likelihood is maximised along them with its penalty.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sigmodels.crossval.folds import Folds
from sigmodels.inference.generalized.families import Outcomes
from sigmodels.inference.generalized.scoring import (
    ROUGH,
    Solution,
    information,
    leave_one_out,
    most_likely,
    scoring,
)
from sigmodels.linalg.arrays import Array, Index, column_squares, ratio, squares
from sigmodels.linalg.columns import Columns
from sigmodels.linalg.compress import compress_block
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Rows
from sigmodels.linalg.tolerances import EXACT_FIT
from sigmodels.path.fit import Fit

AMPLE_EVENTS = 10  # for each column
PENALTY_STEP, PENALTY_STEPS = 3.0, 24
CLEAR_RISE = 1.1  # in held-out deviance, at which smaller penalties are given up
PLAUSIBLE = 4.0  # a rise that does not rule a penalty out, in units of the dispersion


class Pilot(NamedTuple):
    """An estimate; its penalty, and the least that is plausible; and its mean held-out deviance."""

    solution: Solution
    penalty: float = 0.0
    least_penalty: float = 0.0
    loss: float = 0.0


@dataclass(frozen=True)
class Problem:
    """Some outcomes, with (n, f) orthonormal fixed columns and (n, p) scaled predictors."""

    z: Array
    x: Array
    outcomes: Outcomes

    def working(self, at: Solution) -> tuple[Array, Array]:
        """Return the working response, less the offset, and its weights."""
        score, weights = self.outcomes.scores(at.eta)
        return at.eta - self.outcomes.offset + (score + at.pull) / weights, weights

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

    def full(self, inverse_root: Array, firth: bool = False) -> Solution:
        """Return the fit of every term, along the (m, p) directions that span the predictors."""
        start = np.append(self.null.coef, np.zeros(len(inverse_root)))
        found = most_likely(
            np.hstack([self.z, self.x @ inverse_root.T]), self.outcomes, start, firth
        )
        f = self.z.shape[1]
        return found._replace(coef=np.append(found.coef[:f], found.coef[f:] @ inverse_root))

    def restricted(self, fit: Fit, pilot: Solution, penalty: float, sparse: bool) -> Solution:
        """Return the coefficients of z and x that a fit to the working problem leads to."""
        if not fit.count:
            return self.null._replace(coef=np.append(self.null.coef, fit.coef))
        if fit.complete and not fit.ols.wide:
            return self.full(fit.ols.inverse_root)
        if not (sparse if penalty else fit.rule.shrinks):
            if not penalty:
                return self.full(fit.rotations[0][fit.rotations[0].any(axis=1)])
            return self._ridge_along(fit, pilot, penalty)
        # The penalty that suits all the predictors would be too much for a few of them.
        given = replace(self.outcomes, offset=self.outcomes.offset + self.x @ fit.coef[0])
        found = replace(self, outcomes=given).null
        return found._replace(coef=np.append(found.coef, fit.coef))

    def _ridge_along(self, fit: Fit, pilot: Solution, penalty: float) -> Solution:
        """Maximise the penalised likelihood along a fit's directions, from the working solution."""
        basis = np.linalg.qr(fit.weights[0][fit.weights[0].any(axis=1)].T)[0]
        own, f = replace(self, x=self.x @ basis), self.z.shape[1]
        vars(own)["null"] = self.null
        (y, weights), a = self.working(pilot), own._columns
        start = np.linalg.solve(information(a, weights, own._penalties(penalty)), (y * weights) @ a)
        found = own.ridge(penalty, start)
        return found._replace(coef=np.append(found.coef[:f], basis @ found.coef[f:]))

    def ridge(self, penalty: float, start: Array | None = None) -> Solution:
        """Return the ridge estimate, whose coefficients are those of ``_columns``.

        If the fixed terms alone separate the outcomes, it keeps the pull that held them back.
        """
        if start is None:
            start = np.append(self.null.coef, np.zeros(self._columns.shape[1] - self.z.shape[1]))
        return scoring(
            self._columns,
            self.outcomes,
            start,
            self._penalties(penalty),
            ROUGH,
            pull=self.null.pull,
        )

    def best_ridge(self, folds: Folds | None) -> Pilot:
        """Return the ridge estimate of least held-out deviance.

        Single rows are held out, by an approximation, unless there are ``folds``.
        """
        weights, fits, losses = self.outcomes.scores(self.null.eta)[1], list[Solution](), []
        penalties = (
            10 * (weights @ squares(self.x) or 1.0) / PENALTY_STEP ** np.arange(PENALTY_STEPS)
        )
        starts: dict[int, Array] = {}
        for penalty in penalties:
            fits.append(self.ridge(penalty, fits[-1].coef if fits else None))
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
            losses.append(self.outcomes.deviances(eta)[leverage < 1 - 1e-6].sum())
            if losses[-1] > CLEAR_RISE * min(losses) or leverage.sum() > 0.98 * min(
                self._columns.shape
            ):
                break
        best = int(np.argmin(losses))
        loss = losses[best] / len(self.x)
        plausible = np.flatnonzero(np.array(losses) <= losses[best] + PLAUSIBLE * max(loss, 1.0))
        return Pilot(fits[best], penalties[best], penalties[plausible[-1]], loss)

    def held_out(self, at: Solution, penalty: float) -> tuple[Array, Array]:
        """Return each row's eta when it is left out of a ridge fit, and its leverage."""
        return leave_one_out(self._columns, self.outcomes, at.eta, self._penalties(penalty))

    @lazy
    def _columns(self) -> Array:
        """Z, and then X, or if that is wide a square matrix with the same distances."""
        wide = self.x.shape[1] > len(self.x)
        return np.hstack([self.z, compress_block(self.x.T).root.T if wide else self.x])

    def _penalties(self, penalty: float, fixed: float = 0.0) -> Array:
        return np.where(np.arange(self._columns.shape[1]) < self.z.shape[1], fixed, penalty)


def part_of(rows: Rows, outcomes: Outcomes, train: Index, power: float) -> tuple[Problem, Problem]:
    """Return the problem of some training rows, and all the rows in the same coordinates."""
    block = rows.all()
    z, x = block[:, : rows.n_fixed], block[:, rows.x]
    _, s, axes = np.linalg.svd(z[train] / (units := np.sqrt(column_squares(z))), False)
    z = z / units @ (axes.T / s.clip(1e-8))[:, s > 1e-8]  # these rows may lack a level
    before = column_squares(x[train])
    x = x - z @ (z[train].T @ x[train])
    varies = column_squares(x[train]) > EXACT_FIT**2 * before
    x = ratio(
        x, (outcomes.weights[train] @ x[train] ** 2 / (len(train) - 1)) ** (power / 2) * varies
    )
    return Problem(z[train], x[train], outcomes.take(train)), Problem(z, x, outcomes)
