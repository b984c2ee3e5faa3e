"""What responses that are far from normal, such as a rare class, do to a first direction's test."""

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.inference.sequence import FitSequence, Verdict
from sigmodels.linalg.arrays import orthonormal_basis, squares


def allowing_for_kurtosis(fits: FitSequence, verdict: Verdict) -> Verdict:
    """Widen the null distribution to the variance that shuffling the responses would give it.

    The statistic is e'K e. Heavy tails in e add to its variance only through K's diagonal, and so
    only where some rows have much more leverage than others (Box and Watson, 1962).
    """
    ols, by_score = fits.ols, fits.yardstick is None
    _, x, y = ols.split(fits.data.rows, slice(0, ols.nobs))
    diagonal = squares(x if by_score else x @ ols.inverse_root.T)
    of_square = np.sum(ols.svd.s**4) if by_score else ols.rank
    unit = orthonormal_basis(y)
    n, r = unit.shape
    excess = n * np.sum(squares(unit) ** 2) - r * (r + 2)  # Mardia's
    normal = 2 * r * (of_square - diagonal.sum() ** 2 / ols.df_total)
    if not (excess > 0 and normal > 0 and 0 < verdict.pvalue < 0.5):
        return verdict
    z = scipy.special.ndtri(verdict.pvalue) / np.sqrt(1 + excess * n * diagonal.var() / normal)
    return verdict._replace(pvalue=float(scipy.special.ndtr(z)))
