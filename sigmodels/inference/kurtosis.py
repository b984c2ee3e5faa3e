"""What heavy tails, such as a rare class or a wild response, do to a test that assumes none.

A test's statistic is e'K e. Heavy tails in e add to its variance only through K's diagonal, and so
only where some rows have much more leverage than others (Box and Watson, 1962).
"""

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.linalg.arrays import Array, squares

CLEAR_EXCESS = 3.0  # standard errors of kurtosis; with fewer, the exact normal theory is kept
FAR_TAIL = 1e-6  # the allowance is too rough to improve on a p-value that stays under this


def allowing_for_kurtosis(pvalue: float, e: Array, u: Array, weights: Array, df: int) -> float:
    """Widen a test's null distribution to the variance that shuffling the rows would give it.

    ``e`` has the (n, r) orthonormal errors under the null, which has ``df`` dimensions. K is
    U diag(``weights``) U', for (n, m) orthonormal ``u``.
    """
    n, r = e.shape
    excess = n * np.sum(squares(e) ** 2) - r * (r + 2) * (n - 1) / (n + 1)  # Mardia's
    normal = 2 * r * (squares(weights) - weights.sum() ** 2 / df)
    if not (excess > CLEAR_EXCESS * np.sqrt(8 * r * (r + 2) / n) and normal > 0 and pvalue < 0.5):
        return pvalue
    widening = np.sqrt(1 + excess * n * np.var(u**2 @ weights) / normal)
    allowed = float(scipy.special.ndtr(scipy.special.ndtri(pvalue) / widening))
    return allowed if allowed > FAR_TAIL else pvalue
