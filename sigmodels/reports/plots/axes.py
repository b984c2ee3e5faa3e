"""What all the plots share: colours, labels and points."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from sigmodels.results.results import Results


try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("plots need matplotlib: install sigmodels with its [plot] extra") from error

MAIN, ACCENT, MUTED = "#1f5f99", "#d1495b", "#8c8c8c"


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the axes, or those of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def points(ax: Axes, x: Any, y: Any, colour: str, label: str | None = None) -> None:
    """Draw points, the smaller the more there are."""
    many = len(x) > 2000
    ax.plot(
        np.asarray(x),
        np.asarray(y),
        "o",
        color=colour,
        label=label,
        markersize=1.5 if many else 4,
        alpha=0.3 if many else 0.7,
        markeredgewidth=0,
        rasterized=many,
    )


def name_points(ax: Axes, x: Any, y: Any, labels: Any, excess: Any) -> None:
    """Name the three points whose ``excess`` is furthest over 1."""
    x, y, excess = np.asarray(x), np.asarray(y), np.nan_to_num(np.asarray(excess))
    for row in np.argsort(-excess)[: min(3, int(np.sum(excess > 1)))]:
        place, name = (x[row], y[row]), plain_text(labels[row])
        ax.annotate(name, place, xytext=(4, 2), textcoords="offset points", fontsize="small")


def existing(result: Results, ax: Axes, directions: Any, title: str, most: int) -> list[int]:
    """Return the directions to draw; if there are none, say so."""
    ax.set_title(title)
    kept = range(1, result.ncomp + 1)
    shown = list(kept[:most]) if directions is None else np.ravel(directions).tolist()
    if not set(shown) <= set(kept):
        raise ValueError(f"directions must be among the {result.ncomp} kept, counting from 1")
    if not shown:
        ax.text(
            0.5,
            0.5,
            f"{result.ncomp} directions kept",
            ha="center",
            color=MUTED,
            transform=ax.transAxes,
        )
        ax.set(xticks=[], yticks=[])
    return shown


def plain_text(label: Any, width: int = 24) -> str:
    """Keep a user's label short, and from being read as mathematics."""
    text = ":".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return textwrap.fill(text, width).replace("$", r"\$")


def finish(ax: Axes, counts: bool = False, figures: Sequence[str] = ()) -> None:
    """Tidy the frame. Any legend, and any ``figures``, go beside it, where they hide nothing."""
    ax.spines[["top", "right"]].set_visible(False)
    if counts:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    handles, labels = ax.get_legend_handles_labels()
    handles += [Line2D([], [], linestyle="") for _ in figures]
    if handles:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        ax.legend(handles, [*labels, *figures], fontsize="small", handlelength=1.2, **place)
