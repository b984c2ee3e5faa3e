"""Picking the few predictors to control for, and sizing the random effect of all the others."""

from typing import NamedTuple

import numpy as np

from sigmodels.linalg.arrays import Array, Index, column_squares, ratio
from sigmodels.linalg.tolerances import LOST_IN_SQUARES

# A predictor picked for the response by chance takes noise out of the residuals, and so flatters
# every test. One picked for a tested column only costs power. So the first need this much more.
FOR_RESPONSE = 2.0


def forward_selection(
    x: Array, targets: Array, most: int, barred: Index | None = None, margin: float = 0.0
) -> Index:
    """Pick columns while each gains more deviance than 2 log p, the best by chance, + margin."""
    (n, p), total = x.shape, column_squares(x)
    left, cross, remaining = total.copy(), targets.T @ x, float(np.sum(targets**2))
    if barred is not None:
        left[barred] = 0.0
    chosen, loadings, floor = list[int](), np.zeros((most, p)), 1e-12 * remaining
    while len(chosen) < min(most, p) and remaining > floor:
        gains = ratio(column_squares(cross), left * (left > 1e3 * LOST_IN_SQUARES * total))
        best, k = int(gains.argmax()), len(chosen)
        if gains[best] <= remaining * (2 * np.log(max(p, 2)) + margin) / n:
            break
        loadings[k] = (x[:, best] @ x - loadings[:k, best] @ loadings[:k]) / np.sqrt(left[best])
        cross -= np.outer(cross[:, best] / np.sqrt(left[best]), loadings[k])
        left, remaining = left - loadings[k] ** 2, remaining - gains[best]
        chosen.append(best)
    return np.array(chosen, dtype=np.intp)


def best_predictors(fixed: Array, x: Array, y: Array, kernel: Array) -> Index:
    """Pick the columns of x that best predict y, where both have had the fixed columns taken out.

    In a spectrum the few large components lead forward selection astray. So it is run twice more,
    on rows whitened by the random effect that the picks before it leave.
    """
    most = (len(x) - fixed.shape[1]) // 8
    picks = [forward_selection(x, y, most, margin=FOR_RESPONSE)]
    effect = RandomEffect.of(kernel, fixed, y)
    picks.append(forward_selection(effect.whiten(x), effect.whiten(y), most, margin=FOR_RESPONSE))
    if len(picks[-1]):
        left = RandomEffect.of(kernel, np.hstack([fixed, x[:, picks[-1]]]), y)
        whiten = effect._replace(penalty=left.penalty).whiten
        picks.append(forward_selection(whiten(x), whiten(y), most, margin=FOR_RESPONSE))
    return np.unique(np.concatenate(picks))


class RandomEffect(NamedTuple):
    """Var(y) = s^2 (I + K / penalty) off some fixed columns, with K = X X'.

    Attributes
    ----------
    values, vectors : arrays
        The spectrum of K off the fixed columns.
    penalty : float
        That of greatest restricted likelihood.
    gain : float
        In deviance, over having no random effect.
    """

    values: Array
    vectors: Array
    penalty: float
    gain: float

    @classmethod
    def of(cls, kernel: Array, fixed: Array, y: Array, pooled: bool = False) -> "RandomEffect":
        """Estimate it from (n, r) responses, each with its own variance unless ``pooled``."""
        rest = np.linalg.qr(fixed, mode="complete")[0][:, fixed.shape[1] :]
        values, vectors = np.linalg.eigh(rest.T @ kernel @ rest)
        values, vectors = np.maximum(values, 0.0), rest @ vectors
        top = max(values[-1], LOST_IN_SQUARES * kernel.trace()) or 1.0
        least = max(values[0] / 30, 1e-12 * kernel.trace() or 1.0)
        penalties = np.geomspace(min(least, top), 1e3 * top, 120)
        left = penalties[:, None] / (values + penalties[:, None])
        rss = left @ (vectors.T @ y) ** 2
        rss = np.repeat(rss.sum(axis=1, keepdims=True), y.shape[1], axis=1) if pooled else rss
        rss = rss[:, rss.all(axis=0)]
        deviance = len(values) * np.log(rss).sum(axis=1) - rss.shape[1] * np.log(left).sum(axis=1)
        best = deviance.argmin()
        return cls(values, vectors, float(penalties[best]), float(deviance[-1] - deviance[best]))

    def whiten(self, a: Array) -> Array:
        """Take the fixed columns out of a, and whiten it by the symmetric root, row for row."""
        return self.vectors / np.sqrt(1 + self.values / self.penalty) @ (self.vectors.T @ a)

    def predict(self, a: Array) -> Array:
        """Return the ridge fit to a."""
        return self.vectors * (self.values / (self.values + self.penalty)) @ (self.vectors.T @ a)
