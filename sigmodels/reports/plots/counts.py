"""Plots against the number of directions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from sigmodels.reports.plots.axes import (
    ACCENT,
    MAIN,
    MUTED,
    Axes,
    finish,
)

if TYPE_CHECKING:
    from sigmodels.results.results import Results

LEAST_PVALUE = 1e-30


def significance(result: Results, ax: Axes) -> None:
    """Draw each direction's p-value against the threshold."""
    table, alpha = result.directions, result.settings["alpha"]
    pvalues = table.pvalue.clip(lower=LEAST_PVALUE)
    ax.plot(pvalues, color=MUTED, linewidth=0.8)
    for kept, label, face in ((True, "kept", MAIN), (False, "not kept", "white")):
        if (rows := table.retained == kept).any():
            ax.plot(pvalues[rows], "o", color=MAIN, markerfacecolor=face, markersize=5, label=label)
    ax.axhline(alpha, color=ACCENT, linestyle="--", linewidth=1, label=f"alpha = {alpha:g}")
    floor = f" (floored at {LEAST_PVALUE:g})" if (table.pvalue < LEAST_PVALUE).any() else ""
    ax.set(
        yscale="log",
        xlabel="direction",
        ylabel=f"p-value{floor}",
        title="Significance",
        xlim=(0.5, max(len(table), 1) + 0.5),
    )
    ax.invert_yaxis()
    finish(ax, counts=True)


def cv(result: Results, ax: Axes) -> None:
    """Draw the cross-validated error by number of directions."""
    error_by_count(result.cv.rmsep.iloc[:, 0], result.ncomp, ax)
    name = "RMSECV" if result.settings["family"] == "gaussian" else "root mean deviance"
    ax.set(ylabel=name, title=cv_title(result))


def cv_title(result: Results) -> str:
    """Name the folds, briefly enough to fit half a figure."""
    return f"Cross-validation ({result.cv.folds.partition(',')[0]})"


def error_by_count(errors: pd.Series, kept: int, ax: Axes) -> None:
    """Draw some error against the number of directions, and mark the number kept."""
    ax.plot(errors, ".-", color=MAIN)
    ax.axvline(kept, color=ACCENT, linestyle="--", linewidth=1, label=f"{kept} kept")
    ax.set(xlabel="directions", ylim=(0, 1.1 * errors.max() or 1))
    finish(ax, counts=True)
