"""The restricted likelihood ratio test that ridge regression has anything to fit.

Ridge's model is Var(y) = s^2 (I + X X' / penalty), and the null is an infinite penalty
(Crainiceanu and Ruppert, 2004). The test needs no residuals from least squares. Several responses
share the penalty and may have any covariance, so mixing them changes nothing.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.inference.ridge import penalty_grid
from sigmodels.linalg.arrays import (
    DEPENDENT_RESPONSES,
    EXACT_FIT,
    LOST_IN_SQUARES,
    Array,
    column_squares,
    ratio,
)


class LikelihoodRatio(NamedTuple):
    """Twice the gain in log likelihood, and the (m,) share of each axis that ridge then fits."""

    statistic: float
    shrinkage: Array

    @property
    def pvalue(self) -> float:
        """Half the tail of chi-square on 1 df, since the null lies on the boundary."""
        return float(scipy.special.ndtr(-np.sqrt(self.statistic)))


def likelihood_ratio(
    values: Array, resid: Array, scores: Array, df: int, sizes: Array
) -> LikelihoodRatio:
    """Test some residuals, with some scores as fixed effects.

    Parameters
    ----------
    values : (m,) array
        The positive eigenvalues of X X', descending.
    resid : (m + any, r) array
        The residuals along its axes, and then rows with their cross-products off them.
    scores : (m, k) array
        Orthonormal, along the same axes.
    df : int
        The dimension of the rows, before the scores take k of it.
    sizes : (r,) array
        The responses' lengths, beside which a residual may be mere rounding.
    """
    m, k = scores.shape
    along = resid[:m] - scores @ (scores.T @ resid[:m])
    # With as many responses as dimensions, every penalty would be equally likely.
    mixes = leading_mixes(np.vstack([along, resid[m:]]), sizes, (df - k) // 2)
    if not (r := mixes.shape[1]) or m <= k:
        return LikelihoodRatio(0.0, 0 * values)
    penalties = penalty_grid(values)[:, None]
    left, both = penalties / (values + penalties), np.hstack([scores, mixes[:m]])

    # Factorise [T E]'V^-1 [T E] at each penalty. Its first k pivots give |T'V^-1 T|, and the others
    # the determinant of the residuals' cross-products. Under the null every pivot is 1.
    products = (both.T * left[:, None]) @ both
    products[:, k:, k:] += mixes[m:].T @ mixes[m:]
    products *= 1 + LOST_IN_SQUARES * np.eye(k + r)
    pivots = 2 * np.log(np.linalg.cholesky(products).diagonal(axis1=1, axis2=2))
    gains = r * np.log(left).sum(axis=1) - pivots @ np.repeat([r, df - k], [k, r])
    return LikelihoodRatio(max(_peak(gains), 0.0), 1 - left[gains.argmax()])


def leading_mixes(resid: Array, sizes: Array, most: int | None = None) -> Array:
    """Return orthonormal principal components of the residuals, whatever their units.

    Of those that tie, it takes all or none, since which came first would be an accident.
    """
    lengths = np.sqrt(column_squares(resid))
    u, s, _ = np.linalg.svd(ratio(resid, lengths * (lengths > EXACT_FIT * sizes)), False)
    left_out = 0.0 if most is None or most >= len(s) else s[max(most, 0)]
    return np.asarray(u[:, s > left_out + DEPENDENT_RESPONSES])


def _peak(curve: Array) -> float:
    """Return the top of the parabola through a curve's greatest value and its neighbours."""
    if not 0 < (best := int(curve.argmax())) < len(curve) - 1:
        return float(curve[best])
    before, top, after = curve[best - 1 : best + 2]
    return float(top + ratio((after - before) ** 2, 8 * (2 * top - before - after)))
