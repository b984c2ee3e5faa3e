"""One fit with k directions, and the geometry that inference needs of it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sigmodels.linalg.arrays import Array, qr_triangle, ratio, squares, times
from sigmodels.linalg.lazy import Resumable, lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.path.equations import Eigenbasis, NormalEquations
from sigmodels.path.paths import Mixing, Path, Rule

LARGE = 150  # rows and predictors, past which a decomposition costs more than the fits


@dataclass(frozen=True)
class Fit:
    """The fit with ``count`` directions, for the predictors as scaled.

    All the fits of one problem share a ``path``, which any thread may take further.
    """

    ols: LeastSquares
    rule: Rule
    mixing: Mixing | None
    path: Resumable[Path]
    count: int = 0

    @classmethod
    def first(cls, ols: LeastSquares, rule: Rule, mixing: Mixing | None) -> "Fit":
        """Return the fit with no directions."""

        def start() -> Path:
            source = Eigenbasis.of([ols]) if rule.spectral else NormalEquations.of(ols)
            return rule.start(source, mixing)

        side = min(ols.x.shape)
        if rule.stand_in and side > max(LARGE, 20 * ols.y.shape[1]):
            own = rule.directions, NormalEquations.of(ols), mixing, (side // 3, start)
            return cls(ols, rule, mixing, Resumable(partial(rule.stand_in, *own)))
        return cls(ols, rule, mixing, Resumable(start))

    def at(self, count: int) -> "Fit":
        """Return the fit with another count, or the last if the rule has no more."""
        reached = self.path.use(lambda path: path.reach(count))
        return Fit(self.ols, self.rule, self.mixing, self.path, reached)

    @lazy
    def coef(self) -> Array:
        """(r, p) coefficients."""
        if self.count == self.ols.x.shape[1] and not self.rule.shrinks and self.ols.invertible:
            return self.ols.coef
        return self.path.use(lambda path: path.coefs([self.count]))[0, 0] * (self.ols.x_squares > 0)

    @lazy
    def weights(self) -> Array:
        """Directions: (1, k, p) if the responses share them, else (r, k, p)."""
        return self.path.use(lambda path: path.weights(self.count))

    @property
    def outputs(self) -> Array | None:
        """(k, r) unit output vectors, if the rule has any."""
        return self.path.use(lambda path: path.outputs(self.count))

    @lazy
    def resid(self) -> Array:
        """(rows, r) rows with the residuals' cross-products."""
        return self.ols.y - self.ols.x @ self.coef.T

    @lazy
    def lack_of_fit(self) -> Array:
        """(m, r) X(R~ - B): the part of the residuals that more directions can take."""
        x, y, _ = self.ols.in_range
        return np.asarray(y - x @ self.coef.T)

    @lazy
    def complete(self) -> bool:
        """Whether no direction is left out, so that the fit is least squares."""
        if self.count >= self.ols.rank or not (self.rule.converges and self.count):
            return self.count >= self.ols.rank and not (self.rule.shrinks and self.count)
        return bool((squares(self.lack_of_fit.T) <= 1e-24 * self.ols.y_squares).all())

    @lazy
    def rotations(self) -> Array:
        """Like ``weights``, combined so that each response's scores are orthonormal."""
        return orthonormalise(self.weights, times(self.weights, self.ols.x.T))

    @lazy
    def metric(self) -> Array:
        """(r, r) inner product of the responses under which directions were chosen."""
        if self.mixing is None:
            return np.eye(len(self.coef))
        return self.mixing.forward @ self.mixing.forward.T

    @property
    def n_responses(self) -> int:
        """The number of responses, less any that are constant or sums of others."""
        return 1 if self.mixing is None else max(int(self.mixing.forward.any(axis=0).sum()), 1)

    @lazy
    def matrix_rotations(self) -> Array:
        """(L, r, p) coefficient matrices that span the fit and have orthonormal scores."""
        matrices = self.rule.path_type.matrices(self.weights)
        scores = times(matrices, self.ols.x.T)
        if self.mixing is not None:
            scores = self.mixing.forward.T @ scores
        flat = (a.reshape(1, len(a), a.shape[1] * a.shape[2]) for a in (matrices, scores))
        return orthonormalise(*flat).reshape(matrices.shape)


class Projected(Fit):
    """Least squares along the directions of a fit that was made to another problem."""

    @lazy
    def coef(self) -> Array:
        """(r, p) coefficients."""
        x, y = self.ols.x, self.ols.y
        if len(self.weights) == 1:
            return np.asarray(y.T @ (x @ self.rotations[0].T) @ self.rotations[0])
        effects = np.tensordot(self.matrix_rotations, self.metric @ y.T @ x, axes=2)
        return np.tensordot(effects, self.matrix_rotations, axes=1)


def orthonormalise(vectors: Array, images: Array) -> Array:
    """Apply to (d, k, p) vectors the Gram-Schmidt steps that make their images orthonormal."""
    lengths = np.sqrt(squares(images))[..., None]
    triangle = qr_triangle(ratio(images, lengths).mT)
    diagonal = np.diagonal(triangle, axis1=1, axis2=2)[..., None]
    new = np.abs(diagonal) > 1e-14
    triangle = np.where(new, triangle * np.sign(diagonal), np.eye(vectors.shape[1]))
    return np.asarray(np.linalg.solve(triangle.mT, ratio(vectors, lengths)) * new)
