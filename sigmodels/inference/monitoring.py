"""The limits of Hotelling's T2 and of Q, by which a row is judged ordinary or not."""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.inference.distributions import ScaledF
from sigmodels.inference.latent import Latent
from sigmodels.linalg.arrays import Array, qr_triangle, ratio, squares
from sigmodels.options import check_level

ALARM = 0.01  # the level of the limits in plots and in validation
ALPHAS = np.array([1 - 1e-6, 0.9, 0.5, 0.2, 0.1, 0.05, 0.025, 0.01, 0.005, 1e-3, 1e-4, 1e-6, 1e-12])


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
    limits : (2, d, 2, len(ALPHAS)) array or None
        Those of new and of training rows, for T2 and Q, as measured. Where the rows are not at
        hand, the limits are those for normal predictors.
    """

    whitener: Array
    q_moments: Array
    nobs: int
    limits: Array | None = None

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

    def at(self, alpha: float, training: bool) -> Array:
        """Return the (d, 2) T2 and Q that a share ``alpha`` of ordinary rows exceed."""
        check_level(alpha)
        if self.limits is None:
            q = self._normal_q(alpha, training)
            t2 = normal_t2(self.nobs, self.whitener.shape[1], alpha, training)
            return np.column_stack([np.full(len(q), t2), q])
        place = np.interp(-np.log(alpha), -np.log(ALPHAS), np.arange(len(ALPHAS)))
        below, above = np.moveaxis(
            self.limits[int(training)][..., [int(place), math.ceil(place)]], 2, 0
        )
        return np.asarray(below ** (1 - place % 1) * above ** (place % 1))

    @property
    def table(self) -> Array:
        """The ``limits``, or those for normal predictors in that form."""
        found = [[self.at(alpha, training) for alpha in ALPHAS] for training in (False, True)]
        return np.moveaxis(np.array(found), 1, 3)

    def _normal_q(self, alpha: float, training: bool) -> Array:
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


def normal_t2(n: int, k: int, alpha: float, training: bool) -> float:
    """Return the limit of T2 for k normal scores, whose covariance n rows have given."""
    if not k:
        return 0.0
    if training:
        share = scipy.special.betaincinv(k / 2, max(n - k - 1, 1e-9) / 2, 1 - alpha)
        return float((n - 1) ** 2 / n * share)
    return ScaledF(k * (n**2 - 1) / (n * (n - k)), k, n - k).isf(alpha)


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
