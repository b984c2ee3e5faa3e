"""A result as long frames, in the manner of R's broom."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import pandas as pd

from sigmodels.reports.kinds import has_classes
from sigmodels.tables.table import name_of

if TYPE_CHECKING:
    from sigmodels.results.base import NewRows
    from sigmodels.results.classes import ClassResults
    from sigmodels.results.results import Results

DIAGNOSTICS = ["leverage", "t2", "q", "flagged"]
MEASURES = [
    "nobs",
    "ncomp",
    "rsquared",
    "rsquared_adj",
    "scale",
    "df_model",
    "df_resid",
    "llf",
    "aic",
    "bic",
]


def tidy(result: Results, alpha: float) -> pd.DataFrame:
    """Return a row for each response and term."""

    def rows(one: Results) -> pd.DataFrame:
        limits = one.conf_int(alpha)
        columns = {"term": one.params.index, "estimate": one.params}
        columns["estimate_unbiased"] = one.params_unbiased
        columns |= {"std_error": one.bse, "statistic": one.tvalues, "p_value": one.pvalues}
        return pd.DataFrame({**columns, "conf_low": limits[0], "conf_high": limits[1]})

    return _long(result, rows).reset_index(drop=True)


def glance(result: Results) -> pd.DataFrame:
    """Return a row for each response."""
    if has_classes(result):
        cv, own = result.cv, {"response": result.observed_name, "method": result.settings["title"]}
        figures = {
            "log_loss": cv.kept_log_loss,
            "accuracy": cv.accuracy,
            "brier": cv.brier,
        }
        return pd.DataFrame([{**own, "nobs": result.nobs, "ncomp": result.ncomp, **figures}])

    def rows(one: Results) -> pd.DataFrame:
        return pd.DataFrame(
            [{"method": one.settings["title"], **{name: getattr(one, name) for name in MEASURES}}]
        )

    return _long(result, rows).reset_index(drop=True)


def augment(
    result: Results,
    new: tuple[NewRows, NewRows | None] | None,
    alpha: float,
    weights: Any,
    dropped: Collection[str],
) -> pd.DataFrame:
    """Return a row for each response and row of the data, under the data's index."""
    if has_classes(result):
        return _with_classes(result, new, dropped)

    def rows(one: Results) -> pd.DataFrame:
        if new is not None:
            needed, whole = new
            own = _own_columns(needed, dropped)
            parts = [own, one.get_prediction(needed, weights).summary_frame(alpha)]
            parts += [] if whole is None else [one.diagnostics(whole, alpha)[DIAGNOSTICS]]
            return pd.concat(parts, axis=1)
        diagnostics = one.diagnostics(None, alpha)[DIAGNOSTICS]
        fit = {
            "fitted": one.fittedvalues,
            "resid": one.resid,
            "studentized_resid": one.studentized_resid,
        }
        columns = {
            "observed": one.model.endog,
            **{name: each.to_numpy() for name, each in fit.items()},
        }
        return pd.concat([pd.DataFrame(columns, diagnostics.index), diagnostics], axis=1)

    return _long(result, rows)


def _own_columns(rows: NewRows, dropped: Collection[str]) -> pd.DataFrame:
    return rows.frame.loc[:, ~rows.frame.columns.map(name_of).isin(dropped)]


def _with_classes(
    result: ClassResults, new: tuple[NewRows, NewRows | None] | None, dropped: Collection[str]
) -> pd.DataFrame:
    """Return each row with its likeliest class, and its probability of each."""
    rows = None if new is None else new[0]
    own = result.observed().rename("observed") if rows is None else _own_columns(rows, dropped)
    chances = result.predict_proba(rows).add_prefix("probability_")
    frame = pd.concat([own, result.predict(rows).rename("predicted"), chances], axis=1)
    if len(taken := frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"the data already has a column {taken[0]!r}; rename it")
    return frame


def _long(result: Results, rows: Callable[[Results], pd.DataFrame]) -> pd.DataFrame:
    frames = []
    for response in result.responses:
        frame = rows(result[response])
        if "response" in frame.columns or not frame.columns.is_unique:
            taken = [*frame.columns[frame.columns.duplicated()], "response"][0]
            raise ValueError(f"the data already has a column {taken!r}; rename it")
        names = pd.DataFrame({"response": [response] * len(frame)}, frame.index)
        frames.append(pd.concat([names, frame], axis=1))
    return pd.concat(frames)
