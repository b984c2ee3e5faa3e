"""The restriction regressor b = W (W'AW)^-1 W'X'Y (the paper's equation 4), grown by columns.

This one kernel serves every method, and the fit, the folds and the jackknife alike.
"""

import numpy as np

from sigmodels.core.arrays import Array, Mask, ratio, squares
from sigmodels.core.system import System


class _Stack:
    """A (B, k, p) array that grows along k."""

    def __init__(self, batch: int, width: int) -> None:
        self._room = np.empty((batch, 12, width))
        self.rows = self._room[:, :0]

    def append(self, row: Array) -> None:
        k = self.rows.shape[1]
        if k == self._room.shape[1]:
            self._room = np.empty((len(row), 2 * k, row.shape[2]))
            self._room[:, :k] = self.rows
        self._room[:, k : k + 1] = row
        self.rows = self._room[:, : k + 1]


class Path:
    """A batch of restriction regressors that gain one direction at each step.

    Parameters
    ----------
    system : System
        The normal equations.

    Attributes
    ----------
    coef : (B, r, p) array
        b.
    gradient : (B, r, p) array
        X'(Y - X b); exactly 0 once nothing is left to fit.
    loading : (B, 1, p) array
        X't, where t is the newest score, of unit length.
    outputs : list of (B, 1, r) arrays
        Where a rule picks a mix of the responses for each direction, it may note it here.
    """

    def __init__(self, system: System) -> None:
        batch, _, p = system.cross.shape
        self.system = system
        self.coef = np.zeros_like(system.cross)
        self.gradient = system.cross.copy()
        self.loading = self._rotation = np.zeros((batch, 1, p))
        self.outputs: list[Array] = []
        self._weights, self._rotations, self._loadings = (_Stack(batch, p) for _ in range(3))
        self._per_unit = ratio(1.0, system.x_squares)[:, None]
        self._floor = (1e-24 if system.squared else 1e-26) * p * system.y_squares
        self._least_variance = 1e-14 if system.squared else 1e-22
        self._zero_if_spent()

    @property
    def weights(self) -> Array:
        """(B, k, p) orthonormal directions: the rows of W'."""
        return self._weights.rows

    def add(self, direction: Array) -> Mask:
        """Add (B, 1, p) directions to W. Return where the fit could use them."""
        weights = self.weights
        # Each projection is made twice: once leaves rounding that grows from step to step.
        w = _less(_less(direction, weights, weights), weights, weights)
        w *= (squares(w) > 1e-26 * squares(direction))[..., None]
        w = _unit(w)
        rotations, loadings = self._rotations.rows, self._loadings.rows
        used = self._advance(w, _less(_less(w, rotations, loadings), rotations, loadings))
        self._rotations.append(self._rotation)
        self._loadings.append(self.loading)
        return used

    def add_gradient(self) -> Mask:
        """Add the gradient of a single response: a step of conjugate gradients.

        It is already orthogonal to W, and its score to every score but the last.
        """
        w = _unit(self.gradient)
        return self._advance(w, w - self._rotation * np.vecdot(self.loading, w)[..., None])

    def _advance(self, w: Array, rotation: Array) -> Mask:
        """Regress on the score X ``rotation``, which is orthogonal to those before it."""
        loading = self.system.product(rotation)
        variance = np.vecdot(rotation, loading)
        scale = np.vecdot(rotation * rotation, self.system.x_squares[:, None])
        used = variance > self._least_variance * scale
        if not used.all():  # a direction in the null space of X has a score of rounding errors
            w, variance = w * used[..., None], np.where(used, variance, np.inf)
        per_length = (variance**-0.5)[..., None]
        self._rotation, self.loading = rotation * per_length, loading * per_length
        self._weights.append(w)

        slope = np.vecdot(self.gradient, self._rotation)[..., None]
        self.coef = self.coef + slope * self._rotation
        self.gradient = _less(self.gradient - slope * self.loading, self.weights, self.weights)
        self._zero_if_spent()
        return used[:, 0]

    def _zero_if_spent(self) -> None:
        """Stop where the residual's correlation with every predictor is down to rounding."""
        size = np.vecdot(self.gradient * self.gradient, self._per_unit)
        spent = size <= self._floor
        if spent.any():
            self.gradient[spent.all(axis=1)] = 0.0
        if self.system.definite:
            # With no null space to gather rounding, only a collapse in one step is the end.
            self._floor = np.maximum(1e-26 * size, 1e-250 * self.system.y_squares)


def _unit(vectors: Array) -> Array:
    return vectors * ratio(1.0, np.sqrt(squares(vectors)))[..., None]


def _less(vectors: Array, basis: Array, dual: Array) -> Array:
    """Take from the vectors their components along ``basis``, as measured by ``dual``."""
    return vectors - (vectors @ dual.mT) @ basis
