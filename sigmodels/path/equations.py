"""Normal equations A b = X'Y, for a batch of fits, with A known only by its action."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sigmodels.linalg.arrays import Array, ratio, squares, stack, times
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import merge

Product = Callable[[Array], Array]


@dataclass(frozen=True)
class Eigenbasis:
    """A batch of B problems, each in its own eigenbasis and padded with zeros to one rank.

    Attributes
    ----------
    s, axes, z : (B, m), (B, m, p) and (B, r, m) arrays
        X = U diag(s) axes, and z = Y'U.
    resid : (B, r, r) array
        Columns with the cross-products of the least-squares residuals.
    df : sequence of int
        The residual degrees of freedom.
    """

    s: Array
    axes: Array
    z: Array
    resid: Array
    df: Sequence[int]

    @classmethod
    def of(cls, problems: Sequence[LeastSquares]) -> "Eigenbasis":
        """Decompose each problem."""
        r = problems[0].y.shape[1]
        return cls(
            s=stack([ols.svd.s for ols in problems]),
            axes=stack([ols.svd.axes for ols in problems]),
            z=stack([ols.svd.z for ols in problems]).mT,
            resid=stack([merge([ols.resid]) for ols in problems], r).mT,
            df=[ols.df_resid for ols in problems],
        )

    def signed(self, directions: Array) -> Array:
        """Sign a single problem's (1, k, m) directions so that their largest weights are positive.

        Of weights that tie, the first decides. The signs in a batch are never seen.
        """
        if len(directions) > 1:
            return directions
        weights = directions @ self.axes
        largest = np.argmax(
            abs(weights) >= (1 - 1e-6) * abs(weights).max(axis=2, keepdims=True), axis=2
        )
        return np.asarray(
            directions * np.sign(np.take_along_axis(weights, largest[..., None], axis=2))
        )

    def mixed(self, mixing: Array) -> "Eigenbasis":
        """Replace the responses Y by Y ``mixing``."""
        return replace(self, z=mixing.mT @ self.z, resid=mixing.mT @ self.resid)


@dataclass(frozen=True)
class NormalEquations:
    """A batch of B normal equations. Vectors lie along the last axis.

    Attributes
    ----------
    product : callable
        Takes (B, any, p) vectors w to A w.
    cross : (B, r, p) array
        X'Y.
    x_squares, y_squares : (B, p) and (B, r) arrays
        The diagonals of A and of Y'Y.
    squared : bool
        Whether A is held as cross-products, which resolve less than rows do.
    graded : bool
        Whether those are of nearly orthonormal columns, so that small eigenvalues keep digits.
    definite : callable
        Says whether A is known to have no null space, which may take a decomposition.
    coordinates : Eigenbasis or None
        Where the coordinates are the eigenbasis, its description.
    """

    product: Product
    cross: Array
    x_squares: Array
    y_squares: Array
    squared: bool = False
    graded: bool = False
    definite: Callable[[], bool] = bool
    coordinates: Eigenbasis | None = None

    @classmethod
    def of(cls, ols: LeastSquares, y: Array | None = None) -> "NormalEquations":
        """Return the equations of a problem, or of its X with (B, r, rows) other responses."""
        x, transposed = ols.x, ols.x.T
        y = ols.y.T[None] if y is None else y
        return cls(
            product=lambda w: times(times(w, transposed), x),
            cross=times(y, x),
            x_squares=np.broadcast_to(ols.x_squares, (len(y), x.shape[1])),
            y_squares=squares(y),
            definite=lambda: ols.invertible,
        )

    @classmethod
    def diagonal(cls, eigenbasis: Eigenbasis) -> "NormalEquations":
        """Return the equations in the eigenbasis, where A is diagonal."""
        values = eigenbasis.s**2
        return cls(
            product=lambda w: values[:, None] * w,
            cross=eigenbasis.s[:, None] * eigenbasis.z,
            x_squares=values,
            y_squares=squares(eigenbasis.z),
            definite=lambda: True,
            coordinates=eigenbasis,
        )

    @property
    def eigenbasis(self) -> Eigenbasis:
        """The coordinates, for rules that have declared their need of them."""
        assert self.coordinates is not None
        return self.coordinates

    def with_rows(self, x: Array, y: Array) -> "NormalEquations":
        """Return the equations with some more (B, any, p) and (B, any, r) rows."""
        return replace(
            self,
            product=lambda vectors: self.product(vectors) + vectors @ x.mT @ x,
            cross=self.cross + y.mT @ x,
            x_squares=self.x_squares + np.sum(x**2, axis=1),
            y_squares=self.y_squares + np.sum(y**2, axis=1),
        )

    def scaled(self, sd: Array) -> "NormalEquations":
        """Divide the predictors by the (B, p) ``sd``; where it is 0 the predictor is left out."""
        factor = ratio(1.0, sd)[:, None]
        return replace(
            self,
            product=lambda w: self.product(w * factor) * factor,
            cross=self.cross * factor,
            x_squares=self.x_squares * factor[:, 0] ** 2,
        )

    def mixed(self, mixing: Array) -> "NormalEquations":
        """Replace the responses Y by Y ``mixing``."""
        return replace(
            self,
            cross=mixing.mT @ self.cross,
            y_squares=(self.y_squares[:, None] @ mixing**2)[:, 0],
        )

    def one_at_a_time(self) -> "NormalEquations":
        """Make each response a member of the batch."""
        batch, r, p = self.cross.shape
        return replace(
            self,
            product=lambda w: self.product(w.reshape(batch, -1, p)).reshape(w.shape),
            cross=self.cross.reshape(batch * r, 1, p),
            x_squares=np.repeat(self.x_squares, r, axis=0),
            y_squares=self.y_squares.reshape(batch * r, 1),
        )
