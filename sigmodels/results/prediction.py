"""Predictions, and their intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.data.sources import is_dask
from sigmodels.families.families import FAMILIES
from sigmodels.formula.design import Design, refuse_reach, variables_in
from sigmodels.inference.distributions import t_quantile
from sigmodels.inference.equation import Equation
from sigmodels.linalg.arrays import Array, Mask
from sigmodels.linalg.rows import Columns
from sigmodels.results.base import NewRows, ResultsBase
from sigmodels.tables.gaps import screen
from sigmodels.tables.table import Table

COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]


class Predictions(ResultsBase):
    """The part of a result that predicts."""

    def predict(self, new: Any = None, *, exog: Any = None) -> Any:
        """Predict the responses.

        Parameters
        ----------
        new : DataFrame, dict or Dask DataFrame, optional
            Columns are matched by name. By default, the training rows.
        exog : optional
            statsmodels' name for ``new``.

        Returns
        -------
        Series or DataFrame
            A row for each row given; NaN if it lacks a predictor that is not imputed. For Dask, it
            is lazy.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.predict(meat[120:123]).round(1).tolist()
        [24.3, 3.4, 42.9]
        """
        if (new := _either(new, exog)) is None:
            return self._by_response(self._rows.fitted, self._rows.index)
        design, equation, needed = self._about.design, self._model.equation, self._needed(False)
        predict = partial(_predict, design, equation, needed, self._family)
        if is_dask(new):
            refuse_reach((v.source for v in variables_in(design.right)), "row")
            work = partial(_predict_part, predict, design, self._shown)
            return new.map_partitions(
                work, meta=self._by_response(np.empty((0, len(equation.coef))), new._meta.index)
            )
        table = Table.of(new)
        return self._by_response(predict(table), table.index)

    def observed(self, new: Any = None) -> Any:
        """Return the responses, as the formula makes them, of new rows or of the training rows.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> sg.sr("np.log(fat) ~ x001 + ... + x100", meat).observed(meat[:2]).round(2).tolist()
        [3.11, 3.69]
        """
        if new is None:
            return self._by_response(self._rows.observed, self._rows.index)
        return self._by_response(self._observed(table := Table.of(new)), table.index)

    def get_prediction(
        self, new: Any = None, weights: Any = None, *, exog: Any = None
    ) -> "Prediction":
        """Predict the responses, with intervals for their means and for new observations.

        Parameters
        ----------
        new, exog : DataFrame or dict, optional
            By default, the training rows. ``exog`` is statsmodels' name for it.
        weights : str, array, Series or float, optional
            The new rows' weights, on the scale of the fit's. They are needed if the fit's were
            unequal, and came neither from a column nor from a variance formula.

        Returns
        -------
        Prediction
            With ``summary_frame()``, ``conf_int()``, ``predicted_mean``, ``se_mean``, ``se_obs``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.get_prediction(meat[120:121]).conf_int(obs=True).round(1)
                0     1
        129  19.8  28.8
        """
        rows = self._new_rows(_either(new, exog), self._needed(intervals=True))
        if rows.table is None and weights is None:
            precisions = self._live_rows.precisions
        else:
            table = Table(pd.DataFrame(index=rows.labels)) if rows.table is None else rows.table
            precisions = self._about.weighting.of_new_rows(table, weights)
        moments = self._moments(rows.x)
        if rows.table is not None:
            moments[1:3] += self._filling_variances(rows.table)
        return self._prediction(rows, precisions, moments)

    def _moments(self, x: Columns) -> Array:
        """Return (4, n, r) predictions; their variances as means and as observations; means' df."""
        equation, means, observations = (
            self._model.equation,
            self._model.means,
            self._model.observations,
        )

        def moments(z: Array, centred: Array) -> Array:
            own = means.mean_variances(equation, z, centred)
            new = (
                own if observations is means else observations.mean_variances(equation, z, centred)
            )
            mean = centred @ equation.coef.T + z @ equation.y_on_fixed
            df = np.broadcast_to(means.mean_df(equation, z, centred), mean.shape)
            return np.stack([mean, own, new, df], axis=1)

        return equation.map(x, moments, 2 * (means.cost + observations.cost)).swapaxes(0, 1)

    def _offset(self, rows: NewRows) -> Array | float:
        design = self._about.design
        if not design.offsets:
            return 0.0
        return (self._live_rows.offset if rows.table is None else design.offset(rows.table))[
            :, None
        ]

    def _filling_variances(self, table: Table) -> Array | float:
        if not self._model.settings["imputes"]:
            return 0.0
        about = self._about
        return about.weighting.filling_variances(about.design, table, self._model.equation.params())

    def _prediction(self, rows: NewRows, precisions: Array, moments: Array) -> "Prediction":
        mean, of_mean, variance, df = moments
        with np.errstate(divide="ignore"):
            variance = variance + self._model.observations.noise / precisions[:, None]
        return Prediction(
            self, rows.labels, mean + self._offset(rows), np.sqrt(of_mean), np.sqrt(variance), df
        )


class Prediction:
    """Predictions with their standard errors, as ``get_prediction`` returns them."""

    def __init__(
        self,
        view: ResultsBase,
        index: pd.Index,
        mean: Array,
        se_mean: Array,
        se_obs: Array,
        df: Array,
    ) -> None:
        self._view, self._index, self._df = view, index, df
        # The mean is part of a new observation, so can be no less certain.
        self._mean, self._se_mean, self._se_obs = mean, np.fmin(se_mean, se_obs), se_obs

    @property
    def predicted_mean(self) -> Any:
        """The predictions."""
        return self._view._by_response(self._mean, self._index)

    @property
    def se_mean(self) -> Any:
        """The predictions' standard errors, as estimates of the mean."""
        return self._view._by_response(self._se_mean, self._index)

    @property
    def se_obs(self) -> Any:
        """The predictions' standard errors, for a new observation."""
        return self._view._by_response(self._se_obs, self._index)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Return the limits for the mean or, with ``obs``, for a new observation.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.get_prediction(meat[:1]).conf_int(obs=True, alpha=0.1).round(1)
              0     1
        0  11.5  24.1
        """
        limits = self._table(alpha)[..., slice(4, 6) if obs else slice(2, 4)]
        return self._view._frame(limits, self._index, [0, 1])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the predictions and both 1 - ``alpha`` intervals, for each response.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.get_prediction(meat[:1]).summary_frame().round(1)
           mean  mean_se  mean_ci_lower  mean_ci_upper  obs_ci_lower  obs_ci_upper
        0  17.8      0.3           17.2           18.5          10.3          25.4
        """
        return self._view._frame(self._table(alpha), self._index, COLUMNS)

    def _quantile(self, alpha: float) -> Array:
        """Return t's for each mean. It is slow to find, and as a rule the same for every row."""
        df = self._df[:1] if (self._df == self._df[:1]).all() else self._df
        return t_quantile(alpha, df)

    def _table(self, alpha: float) -> Array:
        model, mean = self._view._model, self._mean
        new = t_quantile(alpha, model.observations.df) * self._se_obs
        own = np.fmin(self._quantile(alpha) * self._se_mean, new)
        return np.stack(
            [mean, self._se_mean, mean - own, mean + own, mean - new, mean + new], axis=2
        )


def _either(new: Any, exog: Any) -> Any:
    if new is not None and exog is not None:
        raise TypeError("exog is another name for new; pass only one of them")
    return exog if new is None else new


def on_response_scale(design: Design, family: str, linear: Array, table: Table) -> Array:
    """Return the means that go with some rows' (n, r) linear predictors."""
    linear = linear + design.offset(table)[:, None] if design.offsets else linear
    return FAMILIES[family].mean(linear) if family in FAMILIES else linear


def _predict(
    design: Design, equation: Equation, needed: Mask | None, family: str, table: Table
) -> Array:
    x = design.encode(table, needed=needed)
    with np.errstate(invalid="ignore"):
        predicted = equation.predict(x)
    if not np.isfinite(predicted).all():  # an infinite value is an error; a gap is not
        screen(x, design.labels[design.intercept :], table)
    return on_response_scale(design, family, predicted, table)


def _predict_part(
    predict: Callable[[Table], Array], design: Design, shown: list[int], part: pd.DataFrame
) -> Any:
    names = [design.y_labels[j] for j in shown]
    frame = pd.DataFrame(predict(Table(part))[:, shown], part.index, names)
    return frame if len(shown) > 1 else frame.iloc[:, 0]
