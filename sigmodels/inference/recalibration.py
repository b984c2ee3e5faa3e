"""A model corrected by a few reference values from another instrument, or from a later time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.distributions import t_pvalue
from sigmodels.inference.estimates import Estimates
from sigmodels.inference.model import STORED_PARTS, Model
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.inference.wald import t_statistics
from sigmodels.linalg.arrays import Array, ratio

LEAST_FOR_SLOPE = 10  # rows; with fewer, a slope is corrected only if that is asked for
SLOPE_LEVEL = 0.05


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
        The rows' total weight, and their number.
    """

    predicted: Array
    observed: Array
    spread: Array
    slope: Array
    rss: Array
    weight: Array
    n: Array

    @classmethod
    def of(cls, predicted: Array, observed: Array, weights: Array) -> "Line":
        """Fit (n, r) values. Those of weight 0 may be NaN."""
        both, total = np.where(weights > 0, [predicted, observed], 0.0), weights.sum(axis=0)
        means = ratio(np.sum(weights * both, axis=1), total)
        x, y = np.sqrt(weights) * (both - means[:, None])
        slope = ratio(np.sum(x * y, axis=0), spread := np.sum(x**2, axis=0))
        rss = np.sum((y - slope * x) ** 2, axis=0)
        return cls(means[0], means[1], spread, slope, rss, total, np.sum(weights > 0, axis=0))

    @property
    def slope_pvalue(self) -> Array:
        """Of the t test that the slope is 1; NaN if it cannot be made."""
        se = np.sqrt(ratio(self.rss, (self.n - 2) * self.spread).clip(0))
        pvalue = t_pvalue(t_statistics(self.slope - 1, se), np.maximum(self.n - 2, 1))
        return np.where((self.n > 2) & (self.spread > 0), pvalue, np.nan)


def recalibrated(model: Model, line: Line, kind: str) -> Model:
    """Return the model followed by a line, whose slope is 1 unless ``kind`` calls for another."""
    clear = (line.n >= LEAST_FOR_SLOPE) & (line.slope_pvalue < SLOPE_LEVEL)
    sloped = {"auto": clear, "bias": line.n < 0, "slope": line.spread > 0}[kind]
    slope, df = np.where(sloped, line.slope, 1.0), line.n - 1.0 - sloped
    variance = (line.rss + (line.slope - slope) ** 2 * line.spread) / df
    # So few rows can easily miss the larger errors, and a change seldom makes a model better.
    variance, old = np.maximum(variance, model.observations.noise * slope**2), model.equation
    on_fixed = old.y_on_fixed * slope
    on_fixed[0] += line.observed - slope * line.predicted
    equation = replace(old, coef=old.coef * slope[:, None], y_on_fixed=on_fixed)

    # The intervals are the line's own, since the old leverage says nothing of the new conditions.
    coef, r = old.coef * old.x_scale, len(slope)
    of_slope = (
        np.eye(r)[:, :, None] * coef * np.sqrt(ratio(variance * sloped, line.spread))[:, None]
    )
    off_centre = ratio((line.predicted - old.y_on_fixed[0]) ** 2 * sloped, line.spread)
    new = Uncertainty(
        kind="auto",
        centre=coef * slope[:, None],
        covariance=Covariance.of_terms(np.diag(variance), of_slope[sloped]),
        noise=variance,
        df=df,
        pooled=False,
        missed=variance * (1 / line.weight + off_centre),
    )
    parts: dict[str, Any] = {name: getattr(model, name) for name in STORED_PARTS}
    said = (
        f"bias {x - y:.4g}" + f" and slope {b:.4g}" * bool(has)
        for x, y, b, has in zip(line.predicted[:6], line.observed, slope, sloped)
    )
    parts |= {
        "settings": model.settings
        | {"recalibrated": f"from {line.n.max()} rows, for {'; '.join(said)}"},
        "equation": equation,
        "latent": replace(model.latent, y_loadings=model.latent.y_loadings * slope[:, None]),
        "coefficients": Estimates.none("mixed", r),
        "means": replace(new, missed=new.missed + variance),  # the error may all be the model's
        "observations": new,
        "prediction_error": np.sqrt(variance * (1 + (1 + sloped) / line.n)),
        "validation": model.validation_if_cheap,
    }
    return Model.stored(**parts)


def recentred(model: Model, shift: Array, factors: Array) -> Model:
    """Move the centre of the predictors, and raise the (d, 2) limits, but predict as before."""
    old = model.equation
    on_x, on_y = old.x_on_fixed.copy(), old.y_on_fixed.copy()
    on_x[0] += shift
    on_y[0] += old.coef @ shift
    parts = {name: getattr(model, name) for name in STORED_PARTS}
    parts |= {
        "equation": replace(old, x_on_fixed=on_x, y_on_fixed=on_y),
        "monitor": replace(model.monitor, limits=model.monitor.table * factors[..., None]),
    }
    return Model.stored(**parts, validation=model.validation_if_cheap)
