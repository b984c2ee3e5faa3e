"""A large problem cut down to its leading axes, which is enough for choosing a scaling.

Most of a spectrum's axes are far smaller than any penalty that suits it. Ridge regression leaves
them all but unfitted, so they may as well be counted among the residuals.
"""

from dataclasses import dataclass, fields

import numpy as np

from sigmodels.linalg.arrays import Array, column_squares
from sigmodels.linalg.compress import orthonormalised
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares

AXES = 128
MOST_MISSED = 0.3  # of ridge's degrees of freedom, that the axes left out may hold


@dataclass(frozen=True)
class Leading(LeastSquares):
    """The rows U'X and U'Y, where U is an orthonormal ``basis``.

    Attributes
    ----------
    basis : (rows, AXES) array
    whole_y : (rows, r) array
        Y before it was cut down.
    missed : (p,) array
        Each predictor's sum of squares off it, in original units.
    """

    basis: Array
    whole_y: Array
    missed: Array

    @classmethod
    def sketch(cls, ols: LeastSquares) -> "Leading | None":
        """Find them by a random sketch; or give None if the problem is not large or has no rows."""
        if min(ols.x.shape) < 2 * AXES or ols.triangular or len(ols.fixed_root) != 1:
            return None
        # Halfway between the scalings, so that it serves them all.
        mixes = np.random.default_rng(0).random((ols.x.shape[1], AXES)) - 0.5
        basis = orthonormalised(ols.x @ (mixes * (ols.x_scale / np.sqrt(ols.x_sd))[:, None]))
        x, y = basis.T @ ols.x, basis.T @ ols.y
        missed = (ols.x_squares - column_squares(x)).clip(0) * ols.x_scale**2
        parts = {each.name: getattr(ols, each.name) for each in fields(LeastSquares)}
        parts.update(x=x, y=y, x_squares=column_squares(x))
        return cls(**parts, basis=basis, whole_y=ols.y, missed=missed)

    def serves(self, penalty: Array) -> bool:
        """Say whether the axes left out matter little at some penalties."""
        values, least = self.spectrum.s**2, penalty.min()
        missed = np.sum(self.missed / self.x_scale**2) / least
        return bool(missed < MOST_MISSED * np.sum(values / (values + least)) + 0.05 * self.df_resid)

    @lazy
    def in_range(self) -> tuple[Array, Array, Array]:
        """X and Y as they are, and the rest of Y."""
        return self.x, self.y, self.whole_y - self.basis @ self.y

    @lazy
    def y_squares(self) -> Array:
        """The total sum of squares of each response."""
        return column_squares(self.whole_y)
