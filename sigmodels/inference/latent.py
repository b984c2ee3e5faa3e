"""The latent space of a fit: scores, loadings, and what is measured in and off it.

There is one space where the responses share their directions, and otherwise one for each.
Arrays carry that as a first axis of length d, which is 1 or r.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.core.arrays import Array, qr_triangle, ratio, squares, times
from sigmodels.inference.distributions import ScaledF
from sigmodels.inference.restriction import Restriction
from sigmodels.options import check_level


@dataclass(frozen=True)
class Latent:
    """The latent space, in the scaled predictors, with the conventions of NIPALS.

    Attributes
    ----------
    weights, rotations, loadings : (d, k, p) arrays
        W, of unit length; W*, with scores T = X W*; and P, with X = T P' + residuals.
    y_loadings : (r, k) array
        The regression of each response on its scores.
    outputs : (k, r) array or None
        The output vectors of a factor model.
    score_squares : (d, k) array
        T'T, which is diagonal.
    selectivity : (r, p) array
        Each predictor's variance explained by the fitted values, over its variance left.
    measures : (d, 3) array
        Cook and Forzani's signal, noise and collinearity.
    """

    weights: Array
    rotations: Array
    loadings: Array
    y_loadings: Array
    outputs: Array | None
    score_squares: Array
    selectivity: Array
    measures: Array

    @classmethod
    def of(cls, fit: Restriction) -> "Latent":
        """Describe a fit."""
        x, total = fit.problem.x, fit.problem.x_squares
        weights = ratio(fit.weights, np.sqrt(squares(fit.weights))[..., None])
        scores = times(fit.rotations, x.T)
        lengths = np.vecdot(scores, times(weights, x.T))
        fitted = fit.coef @ x.T
        explained = ratio((fitted @ x) ** 2, squares(fitted)[:, None])
        return cls(
            weights=weights,
            rotations=fit.rotations * lengths[..., None],
            loadings=ratio(times(scores, x), lengths[..., None]),
            y_loadings=ratio(np.vecdot(scores, fitted[:, None]), lengths),
            outputs=fit.outputs,
            score_squares=lengths**2,
            selectivity=ratio(explained, np.maximum(total - explained, 1e-16 * total)),
            measures=np.array([_measures(x, w, total.sum()) for w in weights])
            / [fit.problem.df_total, fit.problem.df_total, 1],
        )

    @property
    def vip(self) -> Array:
        """(r, p) variable importance in projection, with mean square 1."""
        gains = self.y_loadings**2 * self.score_squares
        shares = ratio(gains, gains.sum(axis=1, keepdims=True))
        return np.asarray(np.sqrt(self.weights.shape[2] * shares[:, None] @ self.weights**2)[:, 0])

    def scores(self, x: Array) -> Array:
        """Return the (d, n, k) scores of centred and scaled rows."""
        return x @ self.rotations.mT

    def residuals(self, x: Array) -> Array:
        """Return the (d, n, p) part of those rows that their scores do not account for."""
        return x - self.scores(x) @ self.loadings

    def leverage(self, scores: Array) -> Array:
        """Return the (d, n) leverage of scores, less that of the mean."""
        return np.asarray(ratio(scores**2, self.score_squares[:, None]).sum(axis=2))


def _measures(x: Array, weights: Array, total: float) -> tuple[float, float, float]:
    material = x @ np.linalg.qr(weights[weights.any(axis=1)].T)[0]
    lengths = np.sqrt(squares(material.T))
    inflation = np.linalg.svd(ratio(material, lengths), compute_uv=False)
    signal = float(np.sum(lengths**2))
    return signal, max(total - signal, 0.0), float(np.sum(ratio(1.0, inflation**2)))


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
        The number of rows behind them.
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
            factor, wobble = df / n, 0.0
        else:
            spare = max(n - k - 2, 1)
            factor = (1 + 1 / n) * (1 + k / spare)
            wobble = 2 * k / ((n - 2) * max(spare - 2, 1))
            second, third = second * (1 + 1 / df), third * (1 + 1 / df) ** 3
        second, third = second + wobble * first**2 / 2, third + 1.5 * wobble * first * second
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
