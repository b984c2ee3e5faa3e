"""Plots of a model of classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.reports.numbers import percent
from sigmodels.reports.plots import rows
from sigmodels.reports.plots.axes import MUTED, Axes, finish, plain_text, points
from sigmodels.reports.plots.counts import cv_title, error_by_count

if TYPE_CHECKING:
    from sigmodels.results.classes import ClassResults


def log_loss(result: ClassResults, ax: Axes) -> None:
    """Draw the held-out log loss by number of directions."""
    error_by_count(result.cv.log_loss, result.ncomp, ax)
    ax.set(ylabel="log loss", title=cv_title(result))


def confusion(result: ClassResults, ax: Axes) -> None:
    """Draw the cross-validated confusion matrix."""
    matrix(result.confusion, ax)
    ax.set_title("Cross-validated classes")


def matrix(counts: pd.DataFrame, ax: Axes) -> None:
    """Draw a confusion matrix, shaded by the share of each observed class."""
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (i, j), count in np.ndenumerate(counts):
        if count:
            ax.text(
                j, i, str(count), ha="center", va="center", color="w" if shares[i, j] > 0.6 else "k"
            )
    names = [plain_text(name, 12) for name in counts.index]
    ax.set_xticks(range(len(names)), names, fontsize="small")
    ax.set_yticks(range(len(names)), names, fontsize="small")
    ax.set(xlabel="predicted", ylabel="observed")


def scores(
    result: ClassResults, ax: Axes, new: Any = None, color: Any = None, **options: Any
) -> None:
    """Draw the scores, coloured by class; those of new rows, by the class predicted.

    Where each class has directions of its own, they are the main axes of the predicted indicators.
    """
    if color is None:
        color = (result.observed() if new is None else result.predict(new)).astype("category").array
    if result.x_weights.columns.nlevels == 1 or options or not result.ncomp:
        rows.scores(result[result.responses[0]], ax, new, color=color, **options)
    else:
        own = result.decision_function(None if result.has_rows else new).dropna()
        axes = np.linalg.svd(own - own.mean(), full_matrices=False)[2][:2].T
        axes *= np.sign(axes[abs(axes).argmax(axis=0), [0, 1]])
        if new is not None and result.has_rows:
            training = (own - own.mean()).to_numpy() @ axes
            points(ax, training[:, 0], training[:, 1], MUTED, "training")
        found = (result.decision_function(new) - own.mean()).to_numpy() @ axes
        rows.coloured(ax, found[:, 0], found[:, 1], result.per_row(color, new), None)
        ax.set(xlabel="discriminant 1", ylabel="discriminant 2", title="Scores")
        finish(ax)
    if new is None:  # since a fit to noise can part its own rows perfectly
        finish(ax, figures=[f"cross-validated\naccuracy {percent(result.cv.accuracy)}"])
