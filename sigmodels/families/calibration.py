"""From predicted indicators to probabilities of classes, by a multinomial logit.

It is fitted to held-out predictions. A row's own fit would make any classes look apart.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.linalg.arrays import UNSEEN, Array, Index

# Rows of each class that are taken as another, so that separation is never certain.
LABEL_SMOOTHING = 0.1
SHARED_PENALTY, OWN_PENALTY = 1e-3, 0.1  # on the slope that all classes have, and on each one's own
MOST_CLASSES = 10  # for each to have slopes of its own
MOST_ROWS = 2000  # to fit to


class Logit(NamedTuple):
    """The (1 + r, K) matrix that takes 1 and the r predictions to log odds; and its df."""

    matrix: Array
    df: float = 0.0

    @classmethod
    def of(cls, predictions: Array, classes: Index, weights: Array, k: int) -> "Logit":
        """Fit (n, r) predictions of k classes, with r = 1 for the second of two."""
        counts = np.bincount(classes, minlength=k)
        shares = np.bincount(classes, weights / weights.mean(), k)
        steps = -(-counts * k // MOST_ROWS).clip(max=-1)
        at = np.concatenate([np.flatnonzero(classes == c)[:: steps[c]] for c in range(k)])
        classes, r = classes[at], predictions.shape[1]
        weights = weights[at] / weights.mean() * steps[classes]
        smoothing = (LABEL_SMOOTHING / (counts + 2))[classes, None]
        targets = np.where(classes[:, None] == np.arange(k), 1 - smoothing, smoothing / (k - 1))
        spread = np.eye(k) - 1 / k if r > 1 else np.array([[-0.5, 0.5]])
        own = np.column_stack([np.ones(len(at)), predictions[at, : r * (2 < k <= MOST_CLASSES)]])
        slope, matrix, df = _multinomial(predictions[at] @ spread, own, targets, weights)
        matrix = np.pad(matrix, [(0, 1 + r - len(matrix)), (0, 0)])
        matrix[1:] += slope * spread
        if (
            slope * np.ptp(predictions, axis=0).max() <= UNSEEN
        ):  # holding rows out makes a useless fit point the wrong way
            matrix[0], matrix[1:], df = np.log(np.maximum(shares, LABEL_SMOOTHING)), 0.0, k - 1.0
        return cls(matrix, df)

    def log_probabilities(self, predictions: Array) -> Array:
        """Return the (n, K) logs for (n, r) predictions."""
        odds = self.matrix[0] + predictions @ self.matrix[1:]
        return np.asarray(scipy.special.log_softmax(odds, axis=1))


def _multinomial(
    shared: Array, own: Array, targets: Array, weights: Array
) -> tuple[float, Array, float]:
    """Fit one slope on (n, K) ``shared`` and each class's on (n, j) ``own``; and give the df."""
    (n, k), j = shared.shape, own.shape[1]
    penalty = np.append(SHARED_PENALTY, np.tile([SHARED_PENALTY, *[OWN_PENALTY] * (j - 1)], k))
    blocks = 1 + np.arange(k * j).reshape(k, j)

    def fitted(coef: Array) -> tuple[Array, float]:
        logs = scipy.special.log_softmax(coef[0] * shared + own @ coef[blocks].T, axis=1)
        return np.exp(logs), weights @ np.vecdot(targets, logs) - penalty @ coef**2 / 2

    coef = np.zeros(1 + k * j)
    p, value = fitted(coef)
    for _ in range(60):
        resid, mass = (targets - p) * weights[:, None], p * weights[:, None]
        gradient = np.append(np.sum(resid * shared), resid.T @ own) - penalty * coef
        means = np.column_stack(
            [np.vecdot(p, shared), (p[..., None] * own[:, None]).reshape(n, -1)]
        )
        information = np.zeros((len(coef),) * 2)
        information[0] = information[:, 0] = np.append(
            np.sum(mass * shared**2), (mass * shared).T @ own
        )
        information[blocks[..., None], blocks[:, None]] = (
            means[:, 1:].T @ (own * weights[:, None])
        ).reshape(k, j, j)
        information -= means.T @ (means * weights[:, None])
        inverse = np.linalg.inv(information + np.diag(penalty))
        if gradient @ (step := inverse @ gradient) < 1e-6:
            break
        while (found := fitted(coef + step))[1] < value - 1e-9 * abs(value):
            step /= 2
        coef, (p, value) = coef + step, found
    return float(coef[0]), coef[blocks].T, float(np.sum(inverse * information))
