"""Fixed terms, held at their tested estimate while the shrunk terms are fitted to what they leave.

Were they fitted together, a fixed term would take up whatever shrinking leaves out of the
predictors that go with it. The intercept is not held: it follows from the other coefficients.
"""

from dataclasses import dataclass, replace

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.equation import Equation
from sigmodels.inference.linear_model import LinearModel
from sigmodels.linalg.arrays import Array, Index, ratio
from sigmodels.linalg.least_squares import LeastSquares

ALL_BUT_ALONE = 1e-4  # the share of an effect that other rows tell, under which they tell nothing


@dataclass(frozen=True)
class Held:
    """The regression that the fixed terms are tested in.

    Attributes
    ----------
    model : LinearModel
        Its first ``n_fixed`` parameters are the intercept and the fixed terms.
    data : Dataset or None
        Its rows, if they are the same as those that the folds hold out.
    """

    model: LinearModel
    n_fixed: int
    data: Dataset | None

    @property
    def coef(self) -> Array:
        """(f - 1, r) coefficients of the fixed terms."""
        return self.model.duals[:, 1 : self.n_fixed].T @ self.model.effects

    @property
    def is_least_squares(self) -> bool:
        """Whether it is, and not the mixed model."""
        return self.model.columns is None

    def rows(self, ols: LeastSquares) -> tuple[Array, Array]:
        """Return what taking Z out removed from X, and from what the held terms leave of Y."""
        root = ols.fixed_root[1:, 1:]
        return root @ ols.x_on_fixed[1:], root @ (ols.y_on_fixed[1:] - self.coef)

    def applied_to(self, equation: Equation) -> Equation:
        """Return an equation with the same slopes, and the fixed terms where they are held."""
        shift = self.coef - equation.params().T[1 : self.n_fixed]
        means = equation.fixed_root[0, 1:] / equation.fixed_root[0, 0]
        shift = np.vstack([-means @ shift, shift])
        return replace(equation, y_on_fixed=equation.y_on_fixed + shift, held_shift=shift)

    def in_folds(self, data: Dataset) -> Array:
        """Return the (K, f - 1, r) coefficients that each fold's training rows give."""
        folds, every = data.folds, np.arange(data.rows.length)
        if self.data is None:
            return np.tile(self.coef, (len(folds), 1, 1))
        tests = [every[test] for test in folds.tests]
        if folds.trains is not None:
            tests = [np.setdiff1d(every, folds.train(k, len(every))) for k in range(len(folds))]
        own = self.data if data.in_memory else data  # chunks have been read again, by fold
        return np.asarray(self.coef - np.array([self._owed_to(own, rows) for rows in tests]))

    def _owed_to(self, data: Dataset, rows: Index) -> Array:
        """Return what the coefficients would lose with some rows."""
        model, f = self.model, self.n_fixed
        if model.columns is not None:
            return model.duals[:, 1:f].T @ _effects_owed(model.columns[rows], model.resid[rows])
        z, x, y = (ols := data.ols).split(data.rows, rows)
        scores = x @ ols.inverse_root.T
        on_z, on_x = np.split(_effects_owed(np.hstack([z, scores]), y - scores @ ols.effects), [f])
        slopes = (ols.inverse_root / ols.x_scale).T @ on_x
        return np.asarray(np.linalg.solve(ols.fixed_root, on_z) - ols.x_on_fixed @ slopes)[1:]


def _effects_owed(u: Array, resid: Array) -> Array:
    """Return (I - U'U)^-1 U'e for some rows of an orthonormal U.

    What those rows alone determine, such as their own level, is left as it was.
    """
    left, s, right = np.linalg.svd(u, full_matrices=False)
    return np.asarray(right.T * ratio(s * (1 - s**2 > ALL_BUT_ALONE), 1 - s**2) @ (left.T @ resid))
