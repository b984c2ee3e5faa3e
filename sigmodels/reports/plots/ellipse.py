"""The plot of a confidence region."""

import numpy as np
import pandas as pd

from sigmodels.linalg.arrays import Array
from sigmodels.reports.plots.axes import ACCENT, MAIN, Axes, axes_or_new, finish, plain_text


def draw_ellipse(
    centre: pd.Series, root: Array, estimate: Array, alpha: float, ax: Axes | None
) -> Axes:
    """Draw the ellipse of all ``centre + root @ u`` with ``|u| <= 1``."""
    ax, angles = axes_or_new(ax), np.linspace(0, 2 * np.pi, 200)
    u, s, _ = np.linalg.svd(np.hstack([root, np.zeros((2, 2))]), full_matrices=False)
    x, y = centre.to_numpy()[:, None] + u * s @ [np.cos(angles), np.sin(angles)]
    ax.fill(x, y, facecolor=(MAIN, 0.15), edgecolor=MAIN)
    ax.plot(*centre, "+", color=MAIN, label="centre")
    ax.plot(*estimate, "o", color=ACCENT, label="estimate")
    ax.set(
        xlabel=plain_text(centre.index[0]),
        ylabel=plain_text(centre.index[1]),
        title=f"{100 * (1 - alpha):g}% confidence region",
    )
    finish(ax)
    return ax
