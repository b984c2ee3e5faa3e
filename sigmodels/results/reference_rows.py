"""New rows that have reference values, as a validation and a recalibration both read them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sigmodels.data.folds import fold_codes
from sigmodels.data.replicates import LEAST_SAMPLES, find_replicates
from sigmodels.inference.distributions import t_pvalue
from sigmodels.inference.uncertainty import t_statistics
from sigmodels.linalg.arrays import Array, Index, Mask, ratio
from sigmodels.linalg.rows import Columns
from sigmodels.results.base import NewRows, ResultsBase
from sigmodels.results.prediction import Prediction, on_response_scale
from sigmodels.tables.row_arguments import per_row
from sigmodels.tables.table import Table

NORMAL_QUARTILE = 1.15  # the upper one, of a standard normal's size
GROSS = 5.0  # sds: those that the model expects, or the rows' own if those are more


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


class ReferenceRows(NamedTuple):
    """Some new rows.

    Attributes
    ----------
    needed, whole : NewRows
        With the predictors that intervals need; and with all of them, if the data has them.
    predicted, observed : (n, r) arrays
        NaN for a gap, and for the reference values of a response that is not in view.
    groups : (n,) array
        The sample that each row is a scan of.
    """

    needed: NewRows
    whole: NewRows | None
    predicted: Array
    observed: Array
    groups: Index

    @classmethod
    def of(cls, view: ResultsBase, new: Any, groups: Any) -> "ReferenceRows":
        """Read them. By default the ``groups`` are in the fit's column, or are looked for."""
        table = Table.of(new)
        needed, whole = view._needed_and_whole(table)
        linear, observed = view._model.equation.predict(needed.x), view._observed(table)
        predicted = on_response_scale(view._about.design, view._family, linear, table)
        if groups is None and (column := view._model.settings["groups_column"]) in table:
            groups = column or None
        codes = np.arange(len(table))
        if groups is None and view._family == "gaussian":
            at = np.flatnonzero(~np.isnan(predicted + observed)[:, view._shown].any(axis=1))
            found = _replicates(needed.x.read(at), observed[at][:, view._shown])
            codes[at] = at if found is None else len(table) + found
        elif groups is not None and groups is not False:
            codes = fold_codes(per_row(groups, table, "groups"), "groups")[0]
        return cls(needed, whole, predicted, observed, codes)

    @property
    def known(self) -> Mask:
        """(n, r): whether there is both a reference value and a prediction."""
        return ~np.isnan(self.predicted - self.observed)

    def gross_errors(self, prediction: Prediction) -> Mask:
        """Say which of the (n, r) reference values lie far off the line that the others follow."""
        wrong = np.zeros(self.observed.shape, bool)
        for j in np.flatnonzero(self.known.sum(axis=0) >= LEAST_SAMPLES):
            at = np.flatnonzero(self.known[:, j])
            x, y, sd = self.predicted[at, j], self.observed[at, j], prediction._se_obs[at, j]
            # The median slope of pairs that lie half of the rows apart, which few errors can move.
            low, high = np.split(np.argsort(x)[len(x) % 2 :], 2)
            errors = y - x * [[1.0], [np.median(ratio(y[high] - y[low], x[high] - x[low]))]]
            sizes = ratio(abs(errors - np.median(errors, axis=1, keepdims=True)), sd)
            usual = np.maximum(np.quantile(sizes, 0.75, axis=1) / NORMAL_QUARTILE, 1.0)
            wrong[at, j] = sizes[usual.argmin()] > GROSS * usual.min()
        return wrong

    def line(self, weights: Array) -> Line:
        """Fit observed to predicted with (n, r) weights, counting samples and not their scans."""
        sizes = np.array([np.bincount(self.groups, each) for each in (weights > 0).T])
        samples = sizes.sum(axis=1) ** 2 / np.maximum(np.sum(sizes**2, axis=1), 1)  # by Kish
        return Line.of(self.predicted, self.observed, weights, samples)


def _replicates(x: Array, y: Array) -> Index | None:
    """Look as a fit does. A few samples are too few for that, but their values will not tie."""
    if len(y) < 2:
        return None
    values, codes = np.unique(y, axis=0, return_inverse=True)
    if 3 <= len(values) < LEAST_SAMPLES and 2 * len(values) <= len(y) <= 10 * len(values):
        return codes.ravel()
    return find_replicates(Columns([x]), y)
