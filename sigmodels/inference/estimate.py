"""The fitted equation, and linear functions of it with their standard errors."""

from dataclasses import dataclass

import numpy as np

from sigmodels.core.arrays import Array, ratio
from sigmodels.inference.restriction import Restriction
from sigmodels.inference.uncertainty import Uncertainty


@dataclass(frozen=True)
class Estimate:
    """The equation y = y_mean + (x - x_mean) b.

    Attributes
    ----------
    coef : (r, p) array
        b, in original units.
    x_mean, y_mean, x_scale : (p,), (r,) and (p,) arrays
        The means are 0 without an intercept.
    x_length : (p,) array
        The root sum of squares of each predictor about its mean.
    weight : float
        The precision of a mean; 0 without an intercept.
    nobs, count : int
        The numbers of rows and of directions.
    """

    coef: Array
    x_mean: Array
    y_mean: Array
    x_scale: Array
    x_length: Array
    weight: float
    nobs: int
    count: int

    @classmethod
    def of(cls, fit: Restriction) -> "Estimate":
        """Put a fit in original units."""
        problem = fit.problem
        means, coef = (problem.x_mean, problem.y_mean), fit.coef / problem.x_scale
        lengths = np.sqrt(problem.x_squares) * problem.x_scale
        return cls(coef, *means, problem.x_scale, lengths, problem.weight, problem.nobs, fit.count)

    @property
    def intercept(self) -> bool:
        """Whether there is one."""
        return self.weight > 0

    def params(self, about: Uncertainty | None = None) -> Array:
        """Return (r, 1 + p) intercepts and slopes: the fit's, or those an uncertainty is about."""
        return self.with_intercept(self.coef if about is None else about.centre / self.x_scale)

    def with_intercept(self, coef: Array) -> Array:
        """Put before (r, p) slopes the intercepts that go with them, if the model has any."""
        if not self.intercept:
            return coef
        return np.column_stack([self.y_mean - coef @ self.x_mean, coef])

    def predict(self, centred: Array) -> Array:
        """Return (n, r) predictions for rows x - x_mean."""
        return centred @ self.coef.T + self.y_mean

    def mean_variances(self, about: Uncertainty, centred: Array) -> Array:
        """Return the (n, r) variances of those predictions."""
        slopes = about.covariance.variances(centred / self.x_scale)
        return slopes + ratio(about.noise, self.weight) + about.missed

    def standard_errors(self, about: Uncertainty) -> Array:
        """Return the standard errors of ``params``."""
        variances = about.covariance.variances() / self.x_scale[:, None] ** 2
        if self.intercept:
            variances = np.vstack([self.mean_variances(about, -self.x_mean[None]), variances])
        return np.sqrt(variances.T)

    def covariance_matrix(self, about: Uncertainty, responses: list[int]) -> Array:
        """Return the covariance of some responses' ``params``, one response after another."""
        p, f = len(self.x_scale), int(self.intercept)
        shown = len(responses)
        out = np.empty((shown, f + p, shown, f + p))
        for i, c in enumerate(responses):
            # A few rows at a time, so that nothing but the answer is large.
            for start in range(0, p, length := max(min(2**21 // (p * shown), p // 8), 1)):
                rows = np.eye(min(length, p - start), p, start) / self.x_scale
                slopes = about.covariance.with_slopes(rows, c, responses) / self.x_scale
                out[i, f + start : f + start + length, :, f:] = slopes
            if f:
                level = about.covariance.with_slopes(
                    -self.x_mean[None] / self.x_scale, c, responses
                )
                out[i, 0, :, 1:] = out[:, 1:, i, 0] = level[0] / self.x_scale
        if f:
            sd = np.sqrt(about.noise[responses] / self.weight)
            out[:, 0, :, 0] = about.covariance.of_one_row(self.x_mean / self.x_scale, responses, sd)
        return out.reshape(shown * (f + p), -1)

    def contrast_root(self, about: Uncertainty, contrasts: Array) -> Array:
        """Return F such that F F' is the covariance of (c, r, 1 + p) contrasts of ``params``."""
        level = np.zeros(contrasts.shape[:2])
        if self.intercept:
            level, contrasts = contrasts[..., 0], contrasts[..., 1:]
            contrasts = contrasts - level[..., None] * self.x_mean
        own = level * np.sqrt(ratio(about.noise, self.weight))
        return about.covariance.root(contrasts / self.x_scale, own)
