"""Plots along the predictors: a few by name, or many as a curve against their wavelengths."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.formula.ranges import jumps, wavelengths
from sigmodels.linalg.arrays import Array
from sigmodels.reports.plots.axes import (
    ACCENT,
    MAIN,
    MUTED,
    Axes,
    existing,
    finish,
    plain_text,
    plt,
)

if TYPE_CHECKING:
    from sigmodels.results.results import Results

MOST_NAMED = 40  # more predictors than this are drawn as a curve
MOST_SPECTRA = 200


def coefficients(result: Results, ax: Axes, alpha: float = 0.05, sets: bool = False) -> None:
    """Draw a few coefficients beside the estimates that are tested, or many as a curve."""
    params, model = result.params, result.model
    few = len(params) - result.k_constant <= MOST_NAMED or len(params) == model.k_fixed
    params = params.iloc[result.k_constant if few else model.k_fixed :]
    if len(params) > MOST_NAMED:
        tuned = hasattr(result, "band_weights")  # whose views differ in their units
        places = _curves(result, ax, params * model.exog_std if tuned else params, "estimate")
        ax.set_ylabel("coefficient" + " x sd" * tuned)
    else:
        places = pd.Series(_along(params.index, ax), params.index)
        lower, upper = result.conf_int(alpha).to_numpy()[len(result.params) - len(params) :].T
        ax.plot(
            places.to_numpy(), params.to_numpy(), "o", color=MAIN, markersize=5, label="estimate"
        )
        if np.isfinite(lower).any():
            apart = result.shrinks  # the interval is then about another estimate
            label = "unbiased, with\n" * apart + f"{100 * (1 - alpha):g}% interval"
            middle, half, style = (lower + upper) / 2, (upper - lower) / 2, "_" if apart else "none"
            ax.errorbar(places + 0.2 * apart, middle, half, fmt=style, color=MUTED, label=label)
        ax.set_ylabel("coefficient")
    if sets:
        _mark_sets(ax, places, result.significant_sets(alpha).predictors, alpha)
    ax.axhline(0, color=MUTED, linewidth=0.8)
    ax.set_title("Coefficients")
    finish(ax)


def loadings(result: Results, ax: Axes, directions: Any = None) -> None:
    """Draw the loadings of the first directions; for ``spectrum()``, in the channels as given."""
    title = "Loadings" + " on the spectrum as given" * hasattr(result, "band_weights")
    for number in existing(result, ax, directions, title, 3):
        values = _views(result, result.x_loadings[number])[0][1]
        _curve(ax, values, linewidth=1, label=f"direction {number}")
        ax.set(ylabel="loading")
    ax.axhline(0, color=MUTED, linewidth=0.8)
    finish(ax)


def vip(result: Results, ax: Axes) -> None:
    """Draw the variable importance in projection, whose mean square is 1."""
    _curves(result, ax, result.vip)
    ax.axhline(1, color=MUTED, linewidth=1, linestyle="--")
    ax.set(ylabel="VIP", title="Variable importance", ylim=(0, None))
    finish(ax)


def bands(result: Results, ax: Axes) -> None:
    """Draw where ``spectrum()`` looks: the weight of each view along the wavelengths."""
    views = _views(result, result.band_weights.weight)
    for row, (_, weights) in enumerate(views):
        # Each view has a strip of its own, since a derivative's sd is on no common scale.
        _, (line,) = _curve(ax, 0.9 * weights / (weights.max() or 1) - row, color=MAIN, linewidth=1)
        ax.fill_between(
            line.get_xdata(), -row, line.get_ydata(), color=MAIN, alpha=0.25, linewidth=0
        )
    shares = [(part**2).sum() / len(result.vip) for _, part in _views(result, result.vip)]
    names = [
        f"{'x, as given' if view == 'x' else view}\n{share:.0%} of the VIP"
        for (view, _), share in zip(views, shares)
    ]
    ax.set_yticks(0.3 - np.arange(len(views)), names, fontsize="x-small")
    ax.set_title("Where the model looks")
    finish(ax)


def spectra(result: Results, ax: Axes, new: Any = None, color: Any = None) -> None:
    """Draw up to 200 rows' predictors as the formula makes them, coloured by the response."""
    rows = result.predictors(new)
    values = result.predict(new) if color is None else result.per_row(color, new)
    name = f"predicted {values.name}" if color is None else values.name
    if color is None and new is None:
        values, name = (own := result.observed()), own.name
    shown = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MOST_SPECTRA)).astype(int))
    raw = _views(result, pd.Series(np.arange(rows.shape[1]), rows.columns))[0][1]
    lines = _curve(ax, rows.iloc[shown, raw.to_numpy()].T, linewidth=0.6, alpha=0.7)[1]
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
        colours = plt.cm.ScalarMappable(plt.Normalize(values.min(), values.max()))
        ax.figure.colorbar(colours, ax=ax, label=plain_text(name or ""))
        for line, value in zip(lines, values.to_numpy(float)[shown]):
            line.set_color(colours.to_rgba(value))
    else:
        codes, levels = pd.factorize(values.iloc[shown], sort=True, use_na_sentinel=False)
        for line, code in zip(lines, codes):
            line.set_color(f"C{code}")
        for code, level in enumerate(levels[:10]):
            ax.plot([], color=f"C{code}", label=f" {plain_text(level)}")
    ax.set_title("Spectra")
    finish(ax)


def _views(result: Results, values: pd.Series) -> list[tuple[str | None, pd.Series]]:
    """Part values by the views of ``spectrum()``, each under its channels' own labels."""
    if not hasattr(result, "band_weights"):
        return [(None, values)]
    return [
        (str(view), values.loc[part.index].set_axis(part.channel))
        for (_, view), part in result.band_weights.groupby(["block", "view"], sort=False)
    ]


def _curves(result: Results, ax: Axes, values: pd.Series, label: str | None = None) -> pd.Series:
    """Draw each view's values, and return the channels' places."""
    places = []
    for view, part in _views(result, values):
        name = label if view is None else "x, as given" if view == "x" else view
        at, _ = _curve(ax, part, linewidth=1, label=name, color=MAIN if view is None else None)
        places.append(pd.Series(at, part.index))
    return (found := pd.concat(places))[~found.index.duplicated()]


def _curve(ax: Axes, values: pd.Series | pd.DataFrame, **style: Any) -> tuple[Array, list[Any]]:
    """Draw values against their labels, with no line across a band that has been left out."""
    at, y = _along(values.index, ax), values.to_numpy(float)
    if len(at) <= MOST_NAMED:
        return at, ax.plot(at, y, "o", markersize=4, **style)
    if wavelengths(list(values.index)) is None:  # a line would join unrelated predictors
        return at, ax.plot(at, y, ".", **style)
    order = np.argsort(at, kind="stable")
    gaps = jumps([str(place) for place in at[order]])
    x, y = (np.insert(each[order], gaps, np.nan, axis=0) for each in (at, y))
    return at, ax.plot(x, y, **style)


def _mark_sets(ax: Axes, places: pd.Series, sets: pd.Series, alpha: float) -> None:
    """Shade each run of neighbours within a significant set."""
    order = np.sort(places.to_numpy())
    half, label = (
        np.diff(order).min(initial=np.ptp(order) or 1) / 2,
        f"significant\nsets ({alpha:g})",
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


def _along(labels: Sequence[Any] | pd.Index, ax: Axes) -> Array:
    """Label the x axis, and return each predictor's place: any wavelength in its name."""
    names = [str(label) for label in labels]
    at = np.arange(len(names), dtype=float)
    if len(names) <= MOST_NAMED:
        ax.set_xticks(
            at,
            [plain_text(name) for name in names],
            fontsize="x-small" if len(names) > 12 else None,
            rotation=45 * (len("".join(names)) > 40),
            ha="right" if len("".join(names)) > 40 else "center",
        )
        ax.set_xlim(-0.5, max(len(names), 1) - 0.5)
        return at
    if (channels := wavelengths(names)) is not None:
        ax.set_xlabel(plain_text(f"channel, {names[0]} to {names[-1]}", 60))
        return np.array(channels)
    # Name the first column of each variable, such as a sensor with its lags.
    stems = pd.Series([re.split(r"\.shift|\[", name)[0] for name in names]).drop_duplicates()
    stems = stems[:: -(-len(stems) // 12)]
    ax.set_xticks(stems.index, map(plain_text, stems), fontsize="x-small", rotation=45, ha="right")
    return at
