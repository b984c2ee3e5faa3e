"""Plots of a result. Each draws one response on the axes given."""

import re
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.linalg.arrays import Array
from sigmodels.results.members import Members

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("plots need matplotlib: install sigmodels with its [plot] extra") from error


MAIN, ACCENT, MUTED = "#1f5f99", "#d1495b", "#8c8c8c"
MOST_NAMED = 40  # more predictors than this are drawn as a curve
LEAST_PVALUE = 1e-30


def significance(result: Members, ax: Axes) -> None:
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
    _finish(ax, counts=True)


def cv(result: Members, ax: Axes) -> None:
    """Draw the cross-validated error by number of directions."""
    curve = result.cv.rmsep.iloc[:, 0]
    ax.plot(curve, ".-", color=MAIN)
    ax.axvline(
        result.ncomp, color=ACCENT, linestyle="--", linewidth=1, label=f"{result.ncomp} kept"
    )
    ax.set(
        xlabel="directions",
        ylabel="RMSECV",
        title=f"Cross-validation ({result.cv.folds})",
        ylim=(0, 1.1 * curve.max() or 1),
    )
    _finish(ax, counts=True)


def coefficients(result: Members, ax: Axes, alpha: float = 0.05, sets: bool | None = None) -> None:
    """Draw a few coefficients with their intervals, or many as a curve; and mark the sets."""
    names = result.model.exog_names
    first = (
        result.k_constant
        if len(names) <= MOST_NAMED or len(names) == result.model.k_fixed
        else result.model.k_fixed
    )
    estimates, at = result.params.to_numpy()[first:], _along(names[first:], ax)
    if len(at) > MOST_NAMED:
        order = np.argsort(at)
        ax.plot(at[order], estimates[order], color=MAIN, linewidth=1, label="estimate")
    else:
        lower, upper = result.conf_int(alpha).to_numpy()[first:].T
        if np.isfinite(lower).any():
            label = f"{100 * (1 - alpha):g}% interval"
            ax.vlines(at, lower, upper, color=MAIN, alpha=0.35, linewidth=4, label=label)
        ax.plot(at, estimates, "o", color=MAIN, markersize=5, label="estimate")
    if (found := result.findings(alpha, sets).sets) is not None:
        _mark_sets(ax, pd.Series(at, result.params.index[first:]), found.predictors, alpha)
    ax.axhline(0, color=MUTED, linewidth=0.8)
    ax.set(ylabel="coefficient", title="Coefficients")
    _finish(ax)


def _mark_sets(ax: Axes, places: pd.Series, sets: pd.Series, alpha: float) -> None:
    """Shade each run of neighbours within a significant set."""
    order = np.sort(places.to_numpy())
    half, label = (
        np.diff(order).min(initial=np.ptp(order) or 1) / 2,
        f"significant sets ({alpha:g})",
    )
    for members in sets:
        at = np.searchsorted(order, np.sort(places.iloc[places.index.get_indexer(members)]))
        for run in np.split(at, np.flatnonzero(np.diff(at) > 1) + 1):
            ax.axvspan(
                order[run[0]] - half,
                order[run[-1]] + half,
                color=ACCENT,
                alpha=0.15,
                linewidth=0.5,
                label=label,
            )
            label = "_nolegend_"


def predicted(result: Members, ax: Axes, new: Any = None) -> None:
    """Draw predicted against observed."""
    if new is None or result.has_rows:
        _points(
            ax,
            result.model.endog,
            result.fittedvalues,
            MAIN,
            "training" if new is not None else None,
        )
    if new is not None:
        _points(ax, result.observed(new), result.predict(new), ACCENT, "new")
    middle = float(np.mean(ax.get_xlim()))
    ax.axline((middle, middle), slope=1, color=MUTED, linewidth=0.8)
    ax.set(xlabel="observed", ylabel="predicted", title="Predicted against observed")
    _finish(ax)


def residuals(result: Members, ax: Axes) -> None:
    """Draw the studentised residuals against the fitted values."""
    _points(ax, result.fittedvalues, result.studentized_resid, MAIN)
    for level, style in ((0, "-"), (2, ":"), (-2, ":")):
        ax.axhline(level, color=MUTED, linewidth=0.8, linestyle=style)
    ax.set(xlabel="fitted", ylabel="studentised residual", title="Residuals")
    _finish(ax)


def scores(result: Members, ax: Axes, new: Any = None, directions: Any = None) -> None:
    """Draw one score against another; with a single direction, against the row's position."""
    shown = _existing(result, ax, directions, "Scores", 2)[:2]
    for data, colour, label in _groups(result, new) if shown else ():
        found = result.transform(data)
        _points(
            ax,
            found[shown[0]] if shown[1:] else np.arange(len(found)),
            found[shown[-1]],
            colour,
            label,
        )
        ax.set(xlabel=f"score {shown[0]}" if shown[1:] else "row", ylabel=f"score {shown[-1]}")
    _finish(ax)


def loadings(result: Members, ax: Axes, directions: Any = None) -> None:
    """Draw the loadings of the first directions."""
    shown = _existing(result, ax, directions, "Loadings", 3)
    if shown:
        at = _along(result.model.exog_names[result.model.k_fixed :], ax)
        order, style = np.argsort(at), "-" if len(at) > MOST_NAMED else "o:"
        for number in shown:
            ax.plot(
                at[order],
                result.x_loadings[number].to_numpy()[order],
                style,
                linewidth=1,
                label=f"direction {number}",
            )
        ax.axhline(0, color=MUTED, linewidth=0.8)
        ax.set(ylabel="loading")
    _finish(ax)


def outliers(result: Members, ax: Axes, new: Any = None, alpha: float = 0.05) -> None:
    """Draw Hotelling's T2 against Q, with their limits, and name the rows furthest out."""
    for data, colour, label in _groups(result, new):
        table = result.diagnostics(data, alpha).dropna()
        _points(ax, table.t2, table.q, colour, label)
    if len(table):
        t2_limit, q_limit = table.t2_limit.iloc[0], table.q_limit.iloc[0]
        limit = f"{100 * (1 - alpha):g}% limits" + " for new rows" * (new is not None)
        ax.axvline(t2_limit, color=ACCENT, linestyle="--", linewidth=1, label=limit)
        ax.axhline(q_limit, color=ACCENT, linestyle="--", linewidth=1)
        excess = np.fmax(table.t2 / (t2_limit or np.inf), table.q / (q_limit or np.inf)).to_numpy()
        for row in np.argsort(-excess)[: min(3, int(np.sum(excess > 1)))]:
            place = table.t2.iloc[row], table.q.iloc[row]
            ax.annotate(
                _text(table.index[row]),
                place,
                xytext=(4, 2),
                textcoords="offset points",
                fontsize="small",
            )
    ax.set(xlabel="Hotelling's $T^2$", ylabel="Q", title="Outliers", xlim=(0, None), ylim=(0, None))
    _finish(ax)


KINDS: dict[str, Callable[..., None]] = {
    draw.__name__: draw
    for draw in (significance, cv, coefficients, loadings, predicted, residuals, scores, outliers)
}


def plot(
    result: Members, kind: str | None, ax: Axes | None, options: dict[str, Any], with_cv: bool
) -> Any:
    """Draw one kind of plot, or all that the result can give."""
    one = result[result.responses[0]]
    name = _text(one.responses[0])
    if kind is not None:
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")
        ax = _axes(ax)
        KINDS[kind](one, ax, **options)
        ax.set_title(f"{ax.get_title()}: {name}")
        return ax
    if ax is not None or options:
        raise TypeError(
            f"the overview makes its own figure; for ax or options, name a kind: {', '.join(KINDS)}"
        )
    kinds = list(KINDS)[: None if one.has_rows else 4]
    if not with_cv:
        kinds.remove("cv")  # it would need the data again
    height = (len(kinds) + 1) // 2
    figure = plt.figure(figsize=(10, 3 * height), layout="constrained")
    for place, each in enumerate(kinds, start=1):
        KINDS[each](one, figure.add_subplot(height, 2, place))
    figure.suptitle(f"{one.settings['title']}: {name}")
    return figure


def draw_ellipse(
    centre: pd.Series, root: Array, estimate: Array, alpha: float, ax: Axes | None
) -> Axes:
    """Draw the ellipse of all ``centre + root @ u`` with ``|u| <= 1``."""
    ax, angles = _axes(ax), np.linspace(0, 2 * np.pi, 200)
    u, s, _ = np.linalg.svd(np.hstack([root, np.zeros((2, 2))]), full_matrices=False)
    x, y = centre.to_numpy()[:, None] + u * s @ [np.cos(angles), np.sin(angles)]
    ax.fill(x, y, facecolor=(MAIN, 0.15), edgecolor=MAIN)
    ax.plot(*centre, "+", color=MAIN, label="centre")
    ax.plot(*estimate, "o", color=ACCENT, label="estimate")
    ax.set(
        xlabel=_text(centre.index[0]),
        ylabel=_text(centre.index[1]),
        title=f"{100 * (1 - alpha):g}% confidence region",
    )
    _finish(ax)
    return ax


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _groups(result: Members, new: Any) -> list[tuple[Any, str, str | None]]:
    if new is None:
        return [(None, MAIN, None)]
    training: list[tuple[Any, str, str | None]] = [(None, MAIN, "training")]
    return [*training[: result.has_rows], (new, ACCENT, "new")]


def _points(ax: Axes, x: Any, y: Any, colour: str, label: str | None = None) -> None:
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


def _existing(result: Members, ax: Axes, directions: Any, title: str, most: int) -> list[int]:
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


def _along(labels: list[Any], ax: Axes) -> Array:
    """Label the x axis, and return each predictor's place: any wavelength in its name."""
    names = [str(label) for label in labels]
    at = np.arange(len(names), dtype=float)
    if len(names) <= MOST_NAMED:
        ax.set_xticks(
            at,
            [_text(name) for name in names],
            fontsize="x-small" if len(names) > 12 else None,
            rotation=45 * (len("".join(names)) > 40),
            ha="right" if len("".join(names)) > 40 else "center",
        )
        ax.set_xlim(-0.5, len(names) - 0.5)
        return at
    parts = [re.split(r"(\d+(?:\.\d+)?)", name) for name in names]
    varying = [j for j, column in enumerate(zip(*parts)) if len(set(column)) > 1]
    if len({len(part) for part in parts}) == 1 and len(varying) == 1 and varying[0] % 2:
        j = varying[0]
        ax.set_xlabel(_text("".join([*parts[0][:j], "...", *parts[0][j + 1 :]]), 60))
        return np.array([float(part[j]) for part in parts])
    ax.set_xlabel("predictor")
    return at


def _text(label: Any, width: int = 24) -> str:
    """Keep a user's label short, and from being read as mathematics."""
    text = ":".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return textwrap.fill(text, width).replace("$", r"\$")


def _finish(ax: Axes, counts: bool = False) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    if counts:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", frameon=False)
