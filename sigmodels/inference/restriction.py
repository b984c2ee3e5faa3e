"""One fit of a method, with k directions, and the geometry that inference needs of it."""

from dataclasses import dataclass

import numpy as np

from sigmodels.core.arrays import Array, qr_triangle, ratio, squares, times, with_largest_positive
from sigmodels.core.lazy import lazy
from sigmodels.core.method import Method
from sigmodels.core.problem import Problem
from sigmodels.core.trace import Mixing, SharedTrace


@dataclass(frozen=True)
class Restriction:
    """The fit with ``count`` directions, in the problem's scaled units."""

    problem: Problem
    method: Method
    trace: SharedTrace
    mixing: Mixing | None
    count: int

    def at(self, count: int) -> "Restriction":
        """Return the same method's fit with another count, or its last if it has no more."""
        return Restriction(
            self.problem, self.method, self.trace, self.mixing, self.trace.reach(count)
        )

    @lazy
    def coef(self) -> Array:
        """(r, p) coefficients."""
        if self.problem.invertible and self.count == self.problem.x.shape[1]:
            return self.problem.least_squares
        with self.trace.borrowed() as trace:
            return trace.coef(self.count) * (self.problem.x_squares > 0)

    @lazy
    def weights(self) -> Array:
        """Directions: (1, k, p) if the responses share them, else (r, k, p)."""
        with self.trace.borrowed() as trace:
            weights = trace.weights(self.count)
        return with_largest_positive(weights) if self.method.unsigned else weights

    @property
    def outputs(self) -> Array | None:
        """(k, r) unit output vectors, if the method has any."""
        with self.trace.borrowed() as trace:
            return trace.outputs(self.count)

    @lazy
    def resid(self) -> Array:
        """(rows, r) rows with the residuals' cross-products."""
        return self.problem.y - self.problem.x @ self.coef.T

    @lazy
    def lack(self) -> Array:
        """(m, r) lack of fit X(R~ - B): the part of the residuals that more directions can take."""
        return self.problem.full.z - self.problem.full.x @ self.coef.T

    @lazy
    def complete(self) -> bool:
        """Whether no direction is left out, so that the fit is least squares."""
        if self.count >= self.problem.full.rank:
            return True
        if self.method.dependence != "polynomial" or not self.count:
            return False
        return bool((squares(self.lack.T) <= 1e-24 * self.problem.y_squares).all())

    @lazy
    def rotations(self) -> Array:
        """Like ``weights``, combined so that each response's scores are orthonormal."""
        return orthonormalise(self.weights, times(self.weights, self.problem.x.T))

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
        r, p = self.coef.shape
        if self.method.layout == "separate":
            return np.einsum("ckp,cd->ckdp", self.rotations, np.eye(r)).reshape(-1, r, p)
        matrices = self.weights.swapaxes(0, 1)
        scores = times(matrices, self.problem.x.T)
        if self.mixing is not None:
            scores = self.mixing.forward.T @ scores
        flat = (a.reshape(1, self.count, a.shape[1] * a.shape[2]) for a in (matrices, scores))
        return orthonormalise(*flat).reshape(self.count, r, p)


def orthonormalise(vectors: Array, images: Array) -> Array:
    """Apply to (d, k, p) vectors the Gram-Schmidt steps that make their images orthonormal."""
    lengths = np.sqrt(squares(images))[..., None]
    triangle = qr_triangle(ratio(images, lengths).mT)
    diagonal = np.diagonal(triangle, axis1=1, axis2=2)[..., None]
    new = np.abs(diagonal) > 1e-14
    triangle = np.where(new, triangle * np.sign(diagonal), np.eye(vectors.shape[1]))
    return np.asarray(np.linalg.solve(triangle.mT, ratio(vectors, lengths)) * new)
