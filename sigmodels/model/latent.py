"""The latent space of a fit: scores, loadings, and the importance of each predictor.

There is one space where the responses share their directions, and otherwise one for each.
Arrays carry that as a first axis of length d, which is 1 or r.
"""

from dataclasses import dataclass

import numpy as np

from sigmodels.linalg.arrays import Array, ratio, squares, times
from sigmodels.path.paths import Fit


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
    def of(cls, fit: Fit) -> "Latent":
        """Describe a fit."""
        x, total = fit.ols.x, fit.ols.x_squares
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
            / [fit.ols.df_total, fit.ols.df_total, 1],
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
