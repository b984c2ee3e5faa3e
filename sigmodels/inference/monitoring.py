"""The limits of Hotelling's T2 and of Q, by which a row is judged ordinary or not."""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.inference.distributions import ScaledF
from sigmodels.inference.latent import Latent
from sigmodels.linalg.arrays import Array, qr_triangle, ratio, squares
from sigmodels.options import check_level


@dataclass(frozen=True)
class Monitor:
    """How ordinary rows spread in and off the latent space.

    Attributes
    ----------
    whitener : (d, k, k) array
        Takes scores to unit covariance, so that Hotelling's T2 is their squared length.
    q_moments : (d, 3) array
        Estimates of the sums of the first three powers of the residual eigenvalues.
    nobs : int
        The number of rows behind them, less that of any fixed columns beyond the first.
    """

    whitener: Array
    q_moments: Array
    nobs: int

    @classmethod
    def of(cls, latent: Latent, x: Array, nobs: int) -> "Monitor":
        """Measure the spread from rows x with the cross-products of ``nobs`` ordinary rows."""
        scores = latent.scores(x)
        lengths = np.sqrt(squares(scores.mT))[:, None]
        triangle = qr_triangle(ratio(scores, lengths))
        whitener = np.sqrt(nobs - 1) * ratio(np.linalg.pinv(triangle), lengths.mT)
        df = nobs - 1 - scores.shape[2]
        moments = [_moments(x - t @ p, df, np.sum(x**2)) for t, p in zip(scores, latent.loadings)]
        return cls(whitener, np.array(moments), nobs)

    def t2_limit(self, alpha: float, training: bool) -> float:
        """Return the T2 that a share ``alpha`` of ordinary rows exceed."""
        check_level(alpha)
        n, k = self.nobs, self.whitener.shape[1]
        if not k:
            return 0.0
        if training:
            return float(
                (n - 1) ** 2
                / n
                * scipy.special.betaincinv(k / 2, max(n - k - 1, 1e-9) / 2, 1 - alpha)
            )
        return ScaledF(k * (n**2 - 1) / (n * (n - k)), k, n - k).isf(alpha)

    def q_limit(self, alpha: float, training: bool) -> Array:
        """Return the (d,) Q that a share ``alpha`` of ordinary rows exceed."""
        check_level(alpha)
        n, k = self.nobs, self.whitener.shape[1]
        first, second, third = self.q_moments.T
        # A training row's residual shrinks by its leverage; a new row's grows by as much, and
        # varies with it, and with the error in the estimate of the mean residual.
        df = max(n - k - 1, 1)
        if training:
            factor, extra_variance = df / n, 0.0
        else:
            spare = max(n - k - 2, 1)
            factor = (1 + 1 / n) * (1 + k / spare)
            extra_variance = 2 * k / ((n - 2) * max(spare - 2, 1))
            second, third = second * (1 + 1 / df), third * (1 + 1 / df) ** 3
        second, third = (
            second + extra_variance * first**2 / 2,
            third + 1.5 * extra_variance * first * second,
        )
        # Pearson's chi-square with the same three moments.
        shape = np.maximum(ratio(second**3, third**2), 1.0)
        standard = (scipy.special.chdtri(shape, alpha) - shape) / np.sqrt(shape)
        return np.asarray(factor * (first + standard * np.sqrt(second)))


def _moments(resid: Array, df: int, total: float) -> tuple[float, float, float]:
    """Estimate tr(Sigma^j), j = 1, 2, 3, without bias, from a Wishart matrix on ``df``."""
    gram = resid @ resid.T if len(resid) < resid.shape[1] else resid.T @ resid
    a, b, c = np.trace(gram), np.sum(gram**2), np.sum(gram @ gram * gram)
    if df < 3:
        return a / max(df, 1), b / max(df, 1) ** 2, c / max(df, 1) ** 3
    second = (b - a**2 / df) / ((df - 1) * (df + 2))
    third = (
        (c - 3 * a * b / df + 2 * a**3 / df**2) * df / ((df - 1) * (df - 2) * (df + 2) * (df + 4))
    )
    return max(a / df, 1e-20 * total), max(second, 0.0), max(third, 0.0)
