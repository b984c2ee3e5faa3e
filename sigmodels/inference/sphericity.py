"""Whether residuals lean towards the large principal components more than chance would have it."""

import numpy as np

from sigmodels.inference.distributions import quadratic_ratio_sf
from sigmodels.linalg.arrays import Array, squares
from sigmodels.linalg.tolerances import EXACT_FIT


def sphericity(
    e: Array, weights: Array, values: Array, df_resid: int, sizes: Array
) -> tuple[float, float, float]:
    """Return |X'e|^2 / |e|^2 as a multiple of its null mean, e's dimension, and the p-value.

    Parameters
    ----------
    e, weights : arrays
        Residuals, whose first rows are along X's axes; and X's squared singular values.
    values, df_resid : array and int
        The eigenvalues of X X' in the subspace where e lies, and how many more are 0.
    sizes : (r,) array
        The responses' lengths, beside which a residual may be mere rounding.
    """
    dimension, lengths = len(values) + df_resid, np.sqrt(squares(e.T))
    left = lengths > EXACT_FIT * sizes
    if not left.any() or dimension < 2 or not values.any():
        return 0.0, dimension, 1.0
    e = e[:, left] / lengths[left]
    statistic = float(np.mean(weights @ e[: len(weights)] ** 2))
    counts = np.ones(len(values))
    if df_resid:
        values, counts = np.append(values, 0.0), np.append(counts, df_resid)
    # Given their correlations, several responses act as so many independent copies of one.
    overlap = (dimension * np.mean((e.T @ e) ** 2) - 1) / (dimension - 1)
    copies = ((dimension + 2) / max(overlap, 1e-9) - 2) / dimension
    pvalue = quadratic_ratio_sf(statistic, values, copies * counts)
    return statistic * dimension / float(values @ counts), dimension, pvalue
