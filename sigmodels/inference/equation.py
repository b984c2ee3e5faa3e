"""The fitted equation, and linear functions of it with their standard errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.linalg.arrays import Array, squares, thin_solve
from sigmodels.linalg.columns import Columns
from sigmodels.linalg.rows import Rows
from sigmodels.path.fit import Fit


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
    """

    coef: Array
    x_on_fixed: Array
    y_on_fixed: Array
    fixed_root: Array
    x_scale: Array
    x_length: Array
    ncomp: int
    intercept: bool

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
        return cls(fit.coef / scale, on_x, on_y, root, scale, length, fit.count, rows.intercept)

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

    def params(self, about: Uncertainty | None = None) -> Array:
        """Return the (r, f + p) parameters: the fit's, or those that an uncertainty is about."""
        return self.with_fixed(self.coef if about is None else about.centre / self.x_scale)

    def with_fixed(self, slopes: Array) -> Array:
        """Put before (r, p) slopes the coefficients of z that go with them."""
        return np.hstack([self.y_on_fixed.T - slopes @ self.x_on_fixed.T, slopes])

    def fixed_scores(self, z: Array) -> Array:
        """Return (..., f) values of z in coordinates that make the training rows' orthonormal."""
        return np.asarray(z @ thin_solve(self.fixed_root, np.eye(len(self.fixed_root))))

    def mean_variances(self, about: Uncertainty, z: Array, centred: Array) -> Array:
        """Return the (n, r) variances of the predictions at z, and x less its fit to z."""
        slopes = about.covariance.variances(centred / self.x_scale)
        return slopes + np.outer(squares(self.fixed_scores(z)), about.noise) + about.missed

    def standard_errors(self, about: Uncertainty) -> Array:
        """Return the standard errors of ``params``."""
        fixed = self.mean_variances(about, np.eye(len(self.fixed_root)), -self.x_on_fixed)
        return np.sqrt(
            np.vstack([fixed, about.covariance.variances() / self.x_scale[:, None] ** 2]).T
        )

    def covariance_matrix(self, about: Uncertainty, responses: list[int]) -> Array:
        """Return the covariance of some responses' ``params``, one response after another."""
        (f, p), shown, covariance = self.x_on_fixed.shape, len(responses), about.covariance
        out, length = (
            np.empty((shown, f + p, shown, f + p)),
            max(min(2**21 // (p * shown), p // 8), 1),
        )
        fixed = -self.x_on_fixed / self.x_scale
        for i, c in enumerate(responses):
            for start in range(0, p, length):  # so that nothing but the answer is large
                rows = np.eye(min(length, p - start), p, start) / self.x_scale
                slopes = covariance.with_slopes(rows, c, responses) / self.x_scale
                out[i, f + start : f + start + length, :, f:] = slopes
            out[i, :f, :, f:] = covariance.with_slopes(fixed, c, responses) / self.x_scale
            out[:, f:, i, :f] = np.moveaxis(out[i, :f, :, f:], 0, 2)
        own = self.fixed_scores(np.eye(f)) * np.sqrt(about.noise[responses, None, None])
        out[:, :f, :, :f] = covariance.among(fixed, responses, own)
        return out.reshape(shown * (f + p), -1)

    def contrast_root(self, about: Uncertainty, contrasts: Array) -> Array:
        """Return F such that F F' is the covariance of (c, r, f + p) contrasts of ``params``."""
        z, x = np.split(contrasts, [len(self.fixed_root)], axis=2)
        own = self.fixed_scores(z) * np.sqrt(about.noise)[:, None]
        return about.covariance.root((x - z @ self.x_on_fixed) / self.x_scale, own)
