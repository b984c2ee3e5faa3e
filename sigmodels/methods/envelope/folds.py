"""The envelopes of many folds that are nearly the same, as those of leave-one-out are.

Such folds have the same local maxima, a little moved. So a few scouts search in full, and each of
the rest takes whichever of their finds is best by its own likelihood. A fold that differs much, as
one that leaves out an influential row does, makes a search of its own.
"""

import numpy as np

from sigmodels.linalg.arrays import Array
from sigmodels.methods.envelope.joint_model import JointModel
from sigmodels.methods.envelope.search import EnvelopeSearch, distinct_subspaces
from sigmodels.path.kernel import Eigenbasis

SCOUTS, MANY = 6, 30
NEAR = 0.25  # the size of the difference of two covariance matrices, when one is made the identity


class Searches:
    """A search for each of a batch of problems, whose joint ``models`` are given."""

    def __init__(self, eigenbasis: Eigenbasis, models: list[JointModel]) -> None:
        self._searches = [EnvelopeSearch(model.s, model.z, model.resid) for model in models]
        self._axes = [axes[: len(model.s)] for axes, model in zip(eigenbasis.axes, models)]
        self._scouts = np.linspace(0, len(models) - 1, SCOUTS).astype(int)
        self._follows = np.zeros(len(models), bool)
        if len(models) >= MANY and all(len(m.s) == eigenbasis.s.shape[1] for m in models):
            self._follows = _distances(eigenbasis, self._scouts).min(axis=0) < NEAR
            self._follows[self._scouts] = False

    def bases(self, u: int) -> list[Array]:
        """Return each one's (m, u) envelope, or all m axes if it has fewer."""
        guided = self._follows & (u < len(self._axes[0]))
        if guided.any():
            finds = np.vstack(
                [self._axes[i].T @ self._searches[i].leaders(u) for i in self._scouts]
            )
            finds = finds[distinct_subspaces(finds)]
        return [
            search.best_from(axes @ finds) if follows else search.basis(min(u, len(axes)))
            for search, axes, follows in zip(self._searches, self._axes, guided)
        ]


def _distances(eigenbasis: Eigenbasis, scouts: Array) -> Array:
    """Return how far each problem's covariance of X and Y is from each scout's."""
    x, y = eigenbasis.s[..., None] * eigenbasis.axes, np.dstack([eigenbasis.z, eigenbasis.resid]).mT
    roots = np.dstack([np.pad(x, [(0, 0), (0, y.shape[1] - x.shape[1]), (0, 0)]), y])
    relative = roots @ np.linalg.pinv(roots[scouts])[:, None]
    difference = relative.mT @ relative - np.eye(roots.shape[1])
    return np.asarray(np.linalg.norm(difference, axis=(2, 3)))
