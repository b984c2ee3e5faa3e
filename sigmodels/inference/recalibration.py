"""A model corrected by a few reference values from another instrument, or from a later time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigmodels.inference.distributions import t_pvalue
from sigmodels.inference.model import STORED_PARTS, Model
from sigmodels.inference.uncertainty import Estimates, Uncertainty, t_statistics
from sigmodels.linalg.arrays import Array, Mask, ratio

LEAST_FOR_SLOPE = 10  # samples; with fewer, a slope is corrected only if that is asked for
SLOPE_LEVEL = 0.05
LEAST_SPREAD = 0.5  # of the training rows' sd; a narrower range says little of the slope


@dataclass(frozen=True)
class Line:
    """The weighted regression of observed on predicted values, with (r,) values of each.

    Attributes
    ----------
    predicted, observed : arrays
        The means.
    spread, slope, rss : arrays
        The predictions' sum of squares, the slope on them, and what that leaves.
    weight, n : arrays
        The samples' total weight, and their number.
    """

    predicted: Array
    observed: Array
    spread: Array
    slope: Array
    rss: Array
    weight: Array
    n: Array

    @classmethod
    def of(cls, predicted: Array, observed: Array, weights: Array, n: Array) -> "Line":
        """Fit rows of r values, which are of ``n`` samples. Those of weight 0 may be NaN."""
        weights = weights * ratio(n, np.sum(weights > 0, axis=0))
        both, total = np.where(weights > 0, [predicted, observed], 0.0), weights.sum(axis=0)
        means = ratio(np.sum(weights * both, axis=1), total)
        x, y = np.sqrt(weights) * (both - means[:, None])
        slope = ratio(np.sum(x * y, axis=0), spread := np.sum(x**2, axis=0))
        rss = np.sum((y - slope * x) ** 2, axis=0)
        return cls(means[0], means[1], spread, slope, rss, total, n)

    def errors(self, predicted: Array, observed: Array, sloped: Mask) -> Array:
        """Return what is left once the bias, and where ``sloped`` the slope, is corrected."""
        slope = np.where(sloped, self.slope, 1.0)
        return np.asarray(observed - self.observed - slope * (predicted - self.predicted))

    @property
    def bias_pvalue(self) -> Array:
        """Of the t test that the means are equal; NaN if it cannot be made."""
        left = self.rss + (self.slope - 1) ** 2 * self.spread
        se = np.sqrt(ratio(left, (self.n - 1) * self.weight))
        pvalue = t_pvalue(
            t_statistics(self.predicted - self.observed, se), np.maximum(self.n - 1, 1)
        )
        return np.where(self.n > 1, pvalue, np.nan)

    @property
    def slope_pvalue(self) -> Array:
        """Of the t test that the slope is 1; NaN if it cannot be made."""
        return self._pvalue_of_slope(1.0)

    @property
    def skill_pvalue(self) -> Array:
        """Of the one-sided test that the observed values rise with the predicted ones."""
        return np.where((self.slope > 0) & (self.n > 2), self._pvalue_of_slope(0.0) / 2, self.n > 2)

    def _pvalue_of_slope(self, slope: float) -> Array:
        se = np.sqrt(ratio(self.rss, (self.n - 2) * self.spread).clip(0))
        pvalue = t_pvalue(t_statistics(self.slope - slope, se), np.maximum(self.n - 2, 1))
        return np.where((self.n > 2) & (self.spread > 0), pvalue, np.nan)


def slopes_to_correct(model: Model, line: Line, kind: str) -> Mask:
    """Say for which responses. "auto" needs a clear slope, from samples that span the range."""
    if kind != "auto":
        return (line.spread > 0) & (kind == "slope")
    usual = model.quality.tss / model.equation.fixed_root[0, 0] ** 2
    spans = line.rss + line.slope**2 * line.spread >= LEAST_SPREAD**2 * usual * line.weight
    clear = (line.n >= LEAST_FOR_SLOPE) & (line.slope_pvalue < SLOPE_LEVEL)
    return np.asarray(spans & clear & (line.slope > 0))


def recalibrated(
    model: Model, line: Line, sloped: Mask, excess: Array, typical: Array, shown: list[int]
) -> Model:
    """Return the model followed by a line, whose slope is 1 unless it is ``sloped``.

    ``excess`` is the mean of its squared errors over the model's own variances for those rows, of
    which ``typical`` is the median. The summary tells of the responses ``shown``.
    """
    old, before, r = model.equation, model.observations, len(sloped)
    slope, df = np.where(sloped, line.slope, 1.0), line.n - 1.0 - sloped
    on_fixed = old.y_on_fixed * slope
    on_fixed[0] += line.observed - slope * line.predicted

    # So few rows can easily miss the larger errors, and a change seldom makes a model better.
    least, coef = before.noise * slope**2, old.coef * old.x_scale
    factor = np.maximum(excess * line.n / df, ratio(least, typical))
    variance = np.maximum((line.rss + (line.slope - slope) ** 2 * line.spread) / df, least)
    of_slope = ratio(variance * sloped, line.spread)
    terms = np.eye(r)[sloped, :, None] * coef * np.sqrt(of_slope)[:, None]
    # The fixed terms' part of a prediction: its mean, and then its spread about that.
    by_fixed = old.fixed_root @ old.y_on_fixed / old.fixed_root[0, 0]
    off_centre = (line.predicted - by_fixed[0]) ** 2 + np.sum(by_fixed[1:] ** 2, axis=0)
    new = Uncertainty(
        kind="auto",
        centre=coef * slope[:, None],
        covariance=before.covariance.times(factor).plus(terms),
        noise=before.noise * factor,
        df=df,
        pooled=False,
        missed=variance / line.weight + of_slope * off_centre,
    )
    bias = line.predicted - line.observed
    said = (
        f"bias {bias[j]:.4g}" + f" and slope {slope[j]:.4g}" * int(sloped[j]) for j in shown[:6]
    )
    note = f"from {line.n[shown].max():.0f} samples, for {'; '.join(said)}"
    return _changed(
        model,
        settings=model.settings | {"recalibrated": note},
        equation=replace(old, coef=old.coef * slope[:, None], y_on_fixed=on_fixed),
        latent=replace(model.latent, y_loadings=model.latent.y_loadings * slope[:, None]),
        coefficients=Estimates.none("mixed", r),
        means=replace(new, missed=new.missed + new.noise),  # the error may all be the model's
        observations=new,
        prediction_error=np.sqrt(variance * (1 + (1 + sloped) / line.n)),
    )


def recentred(model: Model, shift: Array, factors: Array) -> Model:
    """Move the centre of the predictors, and raise the (d, 2) limits, but predict as before."""
    old = model.equation
    on_x, on_y = old.x_on_fixed.copy(), old.y_on_fixed.copy()
    on_x[0] += shift
    on_y[0] += old.coef @ shift
    return _changed(
        model,
        equation=replace(old, x_on_fixed=on_x, y_on_fixed=on_y),
        monitor=replace(model.monitor, limits=model.monitor.table * factors[..., None]),
    )


def _changed(model: Model, **changes: Any) -> Model:
    parts = {name: getattr(model, name) for name in STORED_PARTS}
    return Model.stored(**parts | changes, validation=model.stored_validation)
