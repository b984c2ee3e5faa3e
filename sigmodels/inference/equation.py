"""The fitted equation, and its use on rows of the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sigmodels.linalg.arrays import Array, thin_solve
from sigmodels.linalg.rows import Columns, Rows
from sigmodels.path.paths import Fit


@dataclass(frozen=True)
class Equation:
    """The equation y = z ``y_on_fixed`` + (x - z ``x_on_fixed``) b, with z the fixed columns.

    Where z is the intercept, that is y = mean y + (x - mean x) b. Its parameters are the f
    coefficients of z and then the p slopes.

    Attributes
    ----------
    coef : (r, p) array
        b, in original units.
    x_on_fixed, y_on_fixed, fixed_root, x_scale
        As in ``LeastSquares``, but for z as it is in the data.
    x_length : (p,) array
        The root sum of squares of each predictor about its fit to Z.
    ncomp : int
        The number of directions.
    intercept : bool
        Whether z begins with the constant, which the data's columns do not hold.
    held_shift : (f, r) array
        What has been added to ``y_on_fixed`` to hold the fixed terms at their tested estimate.
    """

    coef: Array
    x_on_fixed: Array
    y_on_fixed: Array
    fixed_root: Array
    x_scale: Array
    x_length: Array
    ncomp: int
    intercept: bool
    held_shift: Array

    @classmethod
    def of(cls, fit: Fit, rows: Rows) -> "Equation":
        """Put a fit to some rows in original units."""
        ols, scale = fit.ols, fit.ols.x_scale
        on_x, on_y, root = ols.x_on_fixed, ols.y_on_fixed, ols.fixed_root
        if len(root) > 1:
            shift = np.zeros_like(root)
            shift[0, 1:] = rows.shift[: len(root) - 1]
            on_x, on_y, root = on_x - shift @ on_x, on_y - shift @ on_y, root + root @ shift
        length = np.sqrt(ols.x_squares) * scale
        coef = fit.coef / scale
        return cls(coef, on_x, on_y, root, scale, length, fit.ncomp, rows.intercept, 0 * on_y)

    @property
    def width(self) -> int:
        """The number of the data's columns that it uses."""
        return sum(self.x_on_fixed.shape) - self.intercept

    def predict(self, columns: Columns) -> Array:
        """Return the (n, r) predictions for some rows of the data."""
        slopes = self.params()[:, int(self.intercept) :].T
        return columns.times(slopes, self._origin) + self.y_on_fixed[: self.intercept].sum(axis=0)

    def map(self, columns: Columns, work: Callable[[Array, Array], Array], cost: int = 1) -> Array:
        """Stack ``work(z, x less its fit to z)`` over blocks of rows. z may be one row for all."""
        others = self.x_on_fixed[int(self.intercept) :]

        def parted(block: Array) -> Array:
            if not len(others):
                return work(np.ones((1, int(self.intercept))), block)
            z, x = np.split(block, [len(others)], axis=1)
            return work(np.hstack([np.ones((len(z), int(self.intercept))), z]), x - z @ others)

        return columns.map(parted, self._origin, cost + 2 * len(others))

    @property
    def _origin(self) -> Array:
        """What the intercept takes from a row of the data."""
        means = self.x_on_fixed[: self.intercept].sum(axis=0)
        return np.concatenate([np.zeros(self.width - len(means)), means])

    def params(self) -> Array:
        """Return the (r, f + p) parameters."""
        return self.with_fixed(self.coef)

    def with_fixed(self, slopes: Array) -> Array:
        """Put before (r, p) slopes the coefficients of z that go with them."""
        return np.hstack([self.y_on_fixed.T - slopes @ self.x_on_fixed.T, slopes])

    def unbiased(self, slopes: Array) -> Array:
        """Do the same for least squares' slopes, beside which nothing is held."""
        return self.with_fixed(slopes) - np.pad(self.held_shift.T, [(0, 0), (0, slopes.shape[1])])

    def fixed_scores(self, z: Array) -> Array:
        """Return (..., f) values of z in coordinates that make the training rows' orthonormal."""
        return np.asarray(z @ thin_solve(self.fixed_root, np.eye(len(self.fixed_root))))
