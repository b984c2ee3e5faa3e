"""Plots of a result. Each draws one response on the axes given."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from sigmodels.reports.kinds import has_classes
from sigmodels.reports.numbers import number
from sigmodels.reports.plots import classes
from sigmodels.reports.plots.axes import ACCENT, MAIN, Axes, axes_or_new, plain_text, plt, points
from sigmodels.reports.plots.counts import cv, error_by_count, significance
from sigmodels.reports.plots.predictors import bands, coefficients, loadings, spectra, vip
from sigmodels.reports.plots.rows import against_observed, outliers, predicted, residuals, scores

if TYPE_CHECKING:
    from sigmodels.results.results import Results
    from sigmodels.results.validation import ClassesValidation, Validation

OVERVIEW = (significance, cv, coefficients, loadings, predicted, residuals, scores, outliers)
KINDS: dict[str, Callable[..., None]] = {
    draw.__name__: draw for draw in (*OVERVIEW, spectra, vip, bands)
}
OF_CLASSES = {"cv": classes.log_loss, "scores": classes.scores, "confusion": classes.confusion}


def plot(
    result: Results, kind: str | None, ax: Axes | None, options: dict[str, Any], with_cv: bool
) -> Any:
    """Draw one kind of plot, or all that the result can give."""
    one = result[result.responses[0]]
    name, drawings = plain_text(one.responses[0]), {k: partial(v, one) for k, v in KINDS.items()}
    of_classes = has_classes(result) and len(result.responses) > 1
    first = name = f"class {name}" if of_classes else name
    if has_classes(result):
        drawings |= {k: partial(v, result) for k, v in OF_CLASSES.items()}
        del drawings["predicted"], drawings["residuals"]
        if kind is None or kind in OF_CLASSES:
            name = plain_text(result.observed_name)
    if kind is not None:
        if kind not in drawings:
            raise ValueError(f"kind must be one of {', '.join(drawings)}; got {kind!r}")
        ax = axes_or_new(ax)
        drawings[kind](ax, **options)
        ax.set_title(f"{ax.get_title()}: {name}")
        return ax
    if ax is not None or options:
        raise TypeError(
            f"the overview makes its own figure; for ax or options, name a kind: {', '.join(KINDS)}"
        )
    kinds = [draw.__name__ for draw in OVERVIEW[: None if one.has_rows else 4]]
    if hasattr(one, "band_weights"):
        kinds[kinds.index("loadings")] = "bands"
    if not len(one.model.exog_std):  # nothing is shrunk, so there are no directions
        kinds = [each for each in kinds if each in ("coefficients", "predicted", "residuals")]
    elif one.settings["tuning"] and not one.settings["sparse"]:  # ridge has only one
        kinds = [each for each in kinds if each not in ("significance", "cv", "loadings", "scores")]
    elif not with_cv:
        kinds.remove("cv")  # it would need the data again
    if "predicted" in drawings and one.can_update:  # a fit flatters its own rows
        drawings["predicted"] = partial(predicted, one, cv=True)
    if has_classes(result):
        kinds = [*(each for each in kinds if each in drawings and each != "loadings"), "confusion"]
    height = (len(kinds) + 1) // 2
    figure = plt.figure(figsize=(12, 3 * height), layout="constrained")
    for place, each in enumerate(kinds, start=1):
        drawings[each](ax := figure.add_subplot(height, 2, place))
        if of_classes and each in ("coefficients", "outliers"):
            ax.set_title(f"{ax.get_title()}: {first}")
    figure.suptitle(f"{one.settings['title']}: {name}")
    return figure


def plot_validation(validated: Validation, ax: Axes | None) -> Any:
    """Draw the first response's predictions on some axes; or a figure, with its error by count."""
    observed, values = validated.observed.iloc[:, 0], validated.predicted.iloc[:, 0]
    errors, left = validated.rmsep.iloc[:, 0], ax
    if left is None:
        wide = len(errors) > 1
        figure = plt.figure(figsize=(6 + 6 * wide, 4), layout="constrained")
        left = figure.add_subplot(1, 1 + wide, 1)
        figure.suptitle(f"Validation: {plain_text(observed.name)}")
        if wide:
            error_by_count(errors, validated.result.ncomp, right := figure.add_subplot(1, 2, 2))
            right.set(ylabel="RMSEP", title="Error by number of directions")
    flagged = (validated.flagged.iloc[:, 0] == 1).to_numpy()
    points(left, observed[~flagged], values[~flagged], MAIN)
    if flagged.any():
        points(left, observed[flagged], values[flagged], ACCENT, "over a $T^2$\nor Q limit")
    row = validated.table.iloc[0]
    against_observed(
        left, observed, values, [f"RMSEP {number(row.rmsep)}", f"bias {number(row.bias)}"]
    )
    return left.figure if ax is None else ax


def plot_confusion(validated: ClassesValidation, ax: Axes | None) -> Any:
    """Draw a test set's confusion matrix on some axes, or in a figure."""
    classes.matrix(validated.confusion, own := axes_or_new(ax))
    own.set_title(f"Validation: {plain_text(validated.result.observed_name)}")
    return own.figure if ax is None else ax
