"""Forecasts of the rows that follow a fit in time, and what the last AR(1) error says of them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.data.memory import InMemory
from sigmodels.data.series import following
from sigmodels.formula.design import columns_in
from sigmodels.inference.error_model import MAX_CORRELATION
from sigmodels.linalg.arrays import Array, Index, ratio
from sigmodels.linalg.rows import Columns
from sigmodels.results.base import NewRows
from sigmodels.results.prediction import Prediction, Predictions
from sigmodels.tables import cells
from sigmodels.tables.row_arguments import per_row
from sigmodels.tables.table import Table, name_of

MOST_STEPS = 200  # ahead, over which forecasts are tried on the training rows
MOST_PAIRS = 500  # of neighbours, from which their likeness is measured


class Last(NamedTuple):
    """For each of n rows and r responses, the latest row whose error is known.

    Attributes
    ----------
    steps : (n, r) array
        How far back it is; infinite if there is none.
    resid, variance : (n, r) arrays
        Its residual, and the variance of its fitted value, for a weight of 1.
    """

    steps: Array
    resid: Array
    variance: Array


def carried(
    last: Last, rho: float, rho_se: float, likeness: Array, variance: Array
) -> tuple[Array, Array, Array]:
    """Return the error expected, its estimate's variance, and the share of the noise still to come.

    A forecast is x b + rho^h (y' - x' b). So the error in b counts only through x - rho^h x',
    where x b has this ``variance``, and ``likeness`` is its usual correlation with the row before.
    """
    known = np.isfinite(last.steps)
    steps = np.where(known, last.steps, 1).astype(int)
    share, slope = rho**steps * known, steps * rho ** (steps - 1) * known
    together = likeness**steps * np.sqrt(variance * last.variance)
    variance = variance + share**2 * last.variance - 2 * share * together
    variance = np.maximum(variance, 0.0) + (slope * last.resid * rho_se) ** 2
    # The innovations' variance is well known, but what they add up to hangs on rho.
    either = (rho + rho_se * np.array([[[-1]], [[1]]])).clip(-MAX_CORRELATION, MAX_CORRELATION)
    to_come = (1 - rho**2) * np.mean((1 - either ** (2 * steps)) / (1 - either**2), axis=0)
    return share * last.resid, variance, np.where(known, to_come, 1.0)


def excess_by_horizon(resid: Array, previous: Index, steps: Index, rho: float) -> Array:
    """Return, for 1, 2, ... steps ahead, the errors' variance over what AR(1) says it should be.

    A real plant's errors drift more smoothly than AR(1)'s, so they grow faster with the horizon.
    The (n, r) residuals' own forecasts show by how much, beside those from each row to the next.
    """
    rows, most = np.flatnonzero(steps > 0), min(MOST_STEPS, max(int(steps.sum()) // 4, 1))
    rows = rows[:: len(rows) // 5000 + 1]
    start, horizon, found = previous[rows], steps[rows], list[tuple[Index, Array]]()
    while len(rows):
        share = rho ** horizon[:, None]
        found.append((horizon, (resid[rows] - share * resid[start]) ** 2 / (1 - share**2)))
        further = (steps[start] > 0) & (horizon + steps[start] <= most)
        rows, horizon = rows[further], (horizon + steps[start])[further]
        start = previous[start[further]]
    # Each round of forecasts is one result further back, and counts as its mean horizon.
    ample = [(h.mean(), e.mean(axis=0)) for h, e in found if 2 * len(h) >= len(found[0][0])]
    horizons, errors = map(np.array, zip(*ample))
    curves = [np.interp(np.arange(1, most + 1), horizons, each) for each in errors.T]
    return np.maximum(ratio(np.column_stack(curves), errors[0]), 1.0)


def at_horizons(excess: Array, steps: Array) -> Array:
    """Return that excess at (n, r) numbers of steps; 1 where no error is carried over."""
    at = np.minimum(steps, len(excess)).astype(np.intp) - 1
    return np.where(np.isfinite(steps), np.take_along_axis(excess, at, axis=0), 1.0)


class Forecasts(Predictions):
    """The part of a result that looks ahead."""

    def forecast(
        self, new: Any, weights: Any = None, *, groups: Any = None, one_step: bool = False
    ) -> Prediction:
        """Predict the rows that come straight after the training rows, in that order.

        With ``sigma="ar1"`` the last error carries over, and fades from row to row. Lagged terms
        reach back into the training rows.

        Parameters
        ----------
        new, weights
            As for ``get_prediction``.
        groups : optional
            The series that each row continues; by default, the fit's column.
        one_step : bool
            Whether each row also uses the latest reference value before it in ``new``, as a soft
            sensor does. By default the responses in ``new`` are not read.

        Examples
        --------
        >>> import sigmodels as sg
        >>> from statsmodels.datasets import macrodata
        >>> quarters = macrodata.load_pandas().data
        >>> res = sg.sr("unemp ~ infl + tbilrate", quarters[:200], sigma="ar1")
        >>> res.forecast(quarters[200:]).se_obs.round(1).tolist()
        [0.3, 0.5, 0.7]
        """
        rows, weighting = self._following(new), self._about.weighting
        table, history = rows.table, self._history
        assert table is not None and history is not None
        if weighting.kind != "ar1":
            return self.get_prediction(rows, weights)
        precisions = weighting.of_new_rows(table, weights)[:, None]
        mean, of_mean, variance, df = self._moments(rows.x)
        mean = mean + self._offset(rows)
        filling = self._filling_variances(table)
        resid = self._observed(table) - mean if one_step else np.nan * mean
        own = resid * np.sqrt(precisions), (variance + filling) * precisions
        last = _last_known(history, self._series(table, groups, history["labels"]), *own)
        rho = weighting.estimates[0], weighting.standard_errors[0]
        error, left, share = carried(last, *rho, history["likeness"], variance * precisions)
        left, share = ratio(left, precisions), share * at_horizons(history["excess"], last.steps)
        with np.errstate(divide="ignore"):
            noise = self._model.observations.noise * share / precisions
        errors = np.sqrt([left * ratio(of_mean, variance) + filling, left + noise + filling])
        mean = mean + ratio(error, np.sqrt(precisions))
        return Prediction(self, rows.labels, mean, errors[0], errors[1], df)

    def _following(self, new: Any) -> NewRows:
        if (history := self._history) is None or self._model.settings["recalibrated"]:
            raise ValueError(
                'forecast() follows a fit with sigma="ar1" or lagged terms, as it was made; '
                "otherwise use get_prediction()"
            )
        table = following(Table.of(new), history["tail"], columns_in(self._about.design.responses))
        return self._new_rows(table, self._needed(intervals=True))

    def _series(self, table: Table, groups: Any, labels: list[str]) -> Index:
        """Return each new row's series: one of those ``labels``, or a later number."""
        if not labels:
            return np.zeros(len(table), np.intp)
        if groups is None and not (groups := self._model.settings["groups_column"]):
            raise ValueError("this fit has a series for each group; pass the new rows' as groups=")
        codes, found = cells.factorize(given := per_row(groups, table, "groups"))
        if (codes < 0).any():
            where = cells.rows_named(given.index, np.flatnonzero(codes < 0))
            raise ValueError(f"groups has no label for {where}")
        known = {label: i for i, label in enumerate(labels)}
        own = [known.get(name_of(each), len(labels) + i) for i, each in enumerate(found)]
        return np.array(own, np.intp)[codes]

    @property
    def _history(self) -> dict[str, Any] | None:
        """What a forecast needs of the training rows: the last errors and lagged values."""
        findings, data = self._model.findings, self._about
        if "history" not in findings and isinstance(data, InMemory) and (data.series or data.tail):
            findings["history"] = self._measured(data) | {"tail": data.tail}
        return findings.get("history")

    def _measured(self, data: InMemory) -> dict[str, Any]:
        r, equation = len(self._model.equation.coef), self._model.equation
        if (series := data.series) is None:
            none = np.zeros((0, r))
            return {
                "labels": [],
                "since": none[:, 0],
                "resid": none,
                "variance": none,
                "likeness": np.zeros(r),
                "excess": np.ones((1, r)),
            }
        x, about = self._live_rows.x, self._model.observations
        later = np.flatnonzero(series.steps == 1)
        later = later[:: len(later) // MOST_PAIRS + 1]
        middle = (x.read(later) + x.read(series.previous[later])) / 2
        points = x.read(series.last), x.read(later), x.read(series.previous[later]), middle
        last, now, before, between = (
            equation.map(Columns([each]), lambda z, c: about.mean_variances(equation, z, c))
            for each in points
        )
        spread = np.sum(now + before, axis=0)  # and 4 var((a + b) / 2) is that and 2 cov(a, b)
        precisions = data.precisions[:, None]
        resid = (self._rows.observed - self._rows.fitted) * np.sqrt(precisions)
        rho = data.weighting.estimates[0]
        return {
            "labels": list(map(name_of, series.labels)),
            "since": series.since * 1.0,
            "resid": resid[series.last],
            "variance": last * precisions[series.last],
            "excess": excess_by_horizon(resid, series.previous, series.steps, rho),
            "likeness": ratio(4 * between.sum(axis=0) - spread, spread),
        }


def _last_known(history: dict[str, Any], series: Index, resid: Array, variance: Array) -> Last:
    """Find each new row's latest known error: among the new rows before it, or else the fit's."""
    (n, r), count = resid.shape, len(history["since"])
    time = pd.Series(series).groupby(series).cumcount().to_numpy() + 1.0
    known = pd.DataFrame(np.where(np.isnan(resid), np.nan, np.arange(n)[:, None]))
    latest = known.groupby(series).shift().groupby(series).ffill().to_numpy()
    at = np.where(np.isnan(latest), n + np.minimum(series, count)[:, None], latest).astype(np.intp)
    times = np.concatenate([time, -history["since"], [-np.inf]])
    resid, variance = (
        np.take_along_axis(np.vstack([own, history[name], np.zeros(r)]), at, axis=0)
        for name, own in (("resid", resid), ("variance", variance))
    )
    return Last(time[:, None] - times[at], resid, variance)
