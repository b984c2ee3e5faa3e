"""Forecasts of the rows that follow a fit in time."""

from typing import Any

import numpy as np
import pandas as pd

from sigmodels.data.memory import InMemory
from sigmodels.data.series import following
from sigmodels.formula.design import columns_in
from sigmodels.inference.forecast import Last, at_horizons, carried, excess_by_horizon
from sigmodels.linalg.arrays import Array, Index, ratio
from sigmodels.linalg.rows import Columns
from sigmodels.results.prediction import Prediction, Predictions
from sigmodels.results.view import NewRows
from sigmodels.tables import cells
from sigmodels.tables.row_arguments import per_row
from sigmodels.tables.table import Table, name_of

MOST_PAIRS = 500  # of neighbours, from which their likeness is measured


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
