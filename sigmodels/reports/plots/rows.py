"""Plots with a point for each row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.linalg.arrays import ratio
from sigmodels.model.monitoring import ALARM
from sigmodels.reports.numbers import number, percent, r_squared
from sigmodels.reports.plots.axes import (
    ACCENT,
    MAIN,
    MUTED,
    Axes,
    existing,
    finish,
    name_points,
    plain_text,
    points,
)

if TYPE_CHECKING:
    from sigmodels.results.results import Results

MOST_COLOURS = 10  # numbers with more values than this get a colour bar


def predicted(result: Results, ax: Axes, new: Any = None, cv: bool = False) -> None:
    """Draw predicted against observed, with the figures of the new, held-out or fitted rows."""
    linear = result.settings["family"] == "gaussian"
    shown, figures = [], []
    if cv:
        held_out, kept = result.cv.predictions, min(result.ncomp, len(result.cv.rmsep) - 1)
        shown = [(held_out + result.cv.resid.to_numpy(), held_out, MAIN, "cross-validated")]
        rmsecv, q2 = result.cv.rmsep.iloc[kept, 0], result.cv.q2.iloc[kept, 0]
        figures = [f"RMSECV {number(rmsecv)}", f"Q2 {r_squared(q2)}"] * linear
    elif new is None or result.has_rows:
        shown = [(result.observed(), result.fittedvalues, MAIN, "training")]
        figures = [f"RMSEC {number(result.rmsec)}", f"$R^2$ {r_squared(result.rsquared)}"] * linear
    if new is not None:
        shown.append((result.observed(new), result.predict(new), ACCENT, "new"))
        figures = errors_of_new_rows(*shown[-1][:2])
    for observed, values, colour, label in shown:
        points(ax, observed, values, colour, label)
    against_observed(ax, *shown[-1][:2], figures)


def errors_of_new_rows(observed: pd.Series, values: pd.Series) -> list[str]:
    """Return the RMSEP and the bias, in words."""
    errors = pd.Series(values.to_numpy() - observed.to_numpy())
    return [f"RMSEP {number(np.sqrt((errors**2).mean()))}", f"bias {number(errors.mean())}"]


def against_observed(ax: Axes, observed: pd.Series, values: pd.Series, figures: list[str]) -> None:
    """Finish such a plot: the diagonal, the figures, and the worst rows' labels."""
    errors = pd.Series(values.to_numpy() - observed.to_numpy())
    excess = (errors - errors.mean()).abs() / (2.5 * errors.std() or np.inf)
    name_points(ax, observed, values, observed.index, excess)
    middle = float(np.mean(ax.get_xlim()))
    ax.axline((middle, middle), slope=1, color=MUTED, linewidth=0.8)
    ax.set(xlabel="observed", ylabel="predicted", title="Predicted against observed")
    finish(ax, figures=[f"n = {errors.count()}", *figures])


def residuals(result: Results, ax: Axes) -> None:
    """Draw the studentised residuals against the fitted values, and name the worst.

    A fit that uses over half of the degrees of freedom bends to meet a wrong value, so its held-out
    errors are drawn instead.
    """
    fitted, resid, label = result.fittedvalues, result.studentized_resid, "studentised residual"
    linear = result.settings["family"] == "gaussian" and result.weighting.kind == "none"
    if linear and result.can_update and result.df_resid < result.nobs / 2:
        fitted, errors = result.cv.predictions, result.cv.resid
        resid, label = errors / (np.sqrt((errors**2).mean()) or 1), "held-out error / RMSECV"
    points(ax, fitted, resid, MAIN)
    name_points(ax, fitted, resid, resid.index, resid.abs() / 2)
    for level, style in ((0, "-"), (2, ":"), (-2, ":")):
        ax.axhline(level, color=MUTED, linewidth=0.8, linestyle=style)
    ax.set(xlabel="fitted", ylabel=label, title="Residuals")
    finish(ax)


def scores(
    result: Results,
    ax: Axes,
    new: Any = None,
    directions: Any = None,
    color: Any = None,
    alpha: float = ALARM,
) -> None:
    """Draw one score against another; with a single direction, against the row's position."""
    if not (shown := existing(result, ax, directions, "Scores", 2)[:2]):
        return finish(ax)
    for data, colour, label in _groups(result, new):
        found = result.transform(data)[shown]
        x = found.iloc[:, 0] if shown[1:] else np.arange(len(found))
        if color is not None and data is new:
            coloured(ax, x, found.iloc[:, -1], result.per_row(color, new), label)
        else:
            points(ax, x, found.iloc[:, -1], MUTED if color is not None else colour, label)
    if shown[1:]:
        edge, label = result.score_ellipse(shown, alpha), f"{100 * (1 - alpha):g}% $T^2$ ellipse"
        ax.plot(*edge.to_numpy().T, color=MUTED, linestyle="--", linewidth=1, label=label)
    shares = np.diff(result.directions.x_explained, prepend=0.0)
    names = [f"score {j} ({percent(shares[j - 1])} of X)" for j in shown]
    ax.set(xlabel=names[0] if shown[1:] else "row", ylabel=names[-1])
    return finish(ax)


def outliers(result: Results, ax: Axes, new: Any = None, alpha: float = ALARM) -> None:
    """Draw Hotelling's T2 against Q, with their limits, and name the rows furthest out."""
    for data, colour, label in _groups(result, new):
        table = result.diagnostics(data, alpha).dropna()
        for name in "t2", "q":  # training rows have limits of their own, and are drawn to scale
            limits = table[f"{name}_limit"]
            table[name] *= ratio(limits.median(), limits.to_numpy())
        points(ax, table.t2, table.q, colour, label)
    if len(table):
        t2_limit, q_limit = table.t2_limit.median(), table.q_limit.median()
        limit = f"{100 * (1 - alpha):g}% limits" + "\nfor new rows" * (new is not None)
        ax.axvline(t2_limit, color=ACCENT, linestyle="--", linewidth=1, label=limit)
        ax.axhline(q_limit, color=ACCENT, linestyle="--", linewidth=1)
        excess = np.fmax(table.t2 / (t2_limit or np.inf), table.q / (q_limit or np.inf))
        name_points(ax, table.t2, table.q, table.index, excess)
    ax.set(xlabel="Hotelling's $T^2$", ylabel="Q", title="Outliers", xlim=(0, None), ylim=(0, None))
    finish(ax)


def coloured(ax: Axes, x: Any, y: Any, values: pd.Series, label: str | None) -> None:
    """Draw points in a colour for each level of some values, or on a scale."""
    name = "" if values.name is None else plain_text(values.name)
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > MOST_COLOURS:
        drawn = ax.scatter(x, y, c=values.to_numpy(float), s=16, linewidths=0, label=label)
        ax.figure.colorbar(drawn, ax=ax, label=name)
        return
    codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    for code, level in enumerate(levels):
        label = f" {plain_text(level)}" if len(levels) <= 2 * MOST_COLOURS else None
        points(ax, np.asarray(x)[codes == code], np.asarray(y)[codes == code], f"C{code}", label)


def _groups(result: Results, new: Any) -> list[tuple[Any, str, str | None]]:
    if new is None:
        return [(None, MAIN, None)]
    training: list[tuple[Any, str, str | None]] = [(None, MAIN, "training")]
    return [*training[: result.has_rows], (new, ACCENT, "new")]
