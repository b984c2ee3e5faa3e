"""A batch of normal equations, and the restriction regressor that is grown on them.

This one kernel serves every method, and the fit, the folds and the jackknife alike.
"""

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


class _Basis:
    """(B, k, p) orthogonal vectors that grow along k, with the reciprocals of their squares."""

    def __init__(self, batch: int, width: int) -> None:
        self._room, self._scales = np.empty((batch, 0, width)), np.empty((batch, 1, 16))
        self.rows, self.scales = self._room[:, :0], self._scales[:, :, :0]

    def append(self, row: Array, scale: Array | float = 1.0) -> None:
        k = self.rows.shape[1]
        if k == self._room.shape[1]:
            self._room = np.empty((len(row), max(2 * k, 16), row.shape[2]))
            self._room[:, :k] = self.rows
            self._scales = np.tile(self._scales, 2 if k else 1)
        self._room[:, k : k + 1], self._scales[:, :, k : k + 1] = row, scale
        self.rows, self.scales = self._room[:, : k + 1], self._scales[:, :, : k + 1]

    def remove_from(self, vectors: Array, dual: "_Basis | None" = None) -> Array:
        """Take from vectors their components along this basis, as measured by ``dual``."""
        return vectors - (vectors @ (dual or self).rows.mT * self.scales) @ self.rows


class Regressor:
    """A batch of restriction regressors that gain one direction at each step.

    Parameters
    ----------
    equations : NormalEquations
        The normal equations.

    Attributes
    ----------
    coef : (B, r, p) array
        b.
    gradient : (B, r, p) array
        X'(Y - X b); exactly 0 once nothing is left to fit.
    spent : bool
        Whether that is so of the whole batch.
    loading : (B, 1, p) array
        After ``add``: X't, where t is the newest score, of unit length.
    outputs : list of (B, 1, r) arrays
        Where a rule picks a mix of the responses for each direction, it may note it here.
    squares, steps : lists of (B, 1, 1) arrays
        For each ``add_gradient``: the gradient's squared length, and the step along its conjugate.
    """

    def __init__(self, equations: NormalEquations) -> None:
        batch, _, p = equations.cross.shape
        self.equations, self.spent = equations, False
        self.coef, self.gradient = np.zeros(equations.cross.shape), equations.cross.copy()
        self.loading = self._conjugate = np.zeros((batch, 1, p))
        self.outputs: list[Array] = []
        self.squares: list[Array] = []
        self.steps: list[Array] = []
        self._weights, self._rotations, self._loadings = (_Basis(batch, p) for _ in range(3))
        self._per_square: Array | float = 0.0
        self._floor = (1e-24 if equations.squared else 1e-26) * p * equations.y_squares
        self._clear = (self._floor * equations.x_squares.max(axis=1, keepdims=True, initial=0.0))[
            ..., None
        ]
        self._settle(None)

    @property
    def weights(self) -> Array:
        """After ``add``: (B, k, p) orthonormal directions, the rows of W'."""
        return self._weights.rows

    @property
    def rotations(self) -> Array:
        """After ``add``: (B, k, p) combinations of them whose scores T are orthonormal."""
        return self._rotations.rows

    @property
    def loadings(self) -> Array:
        """After ``add``: (B, k, p) T'X."""
        return self._loadings.rows

    def add(self, direction: Array) -> bool:
        """Add (B, 1, p) directions to W. Return whether any fit could use its own."""
        # Each projection is made twice: once leaves rounding that grows from step to step.
        w = self._weights.remove_from(self._weights.remove_from(direction))
        length = np.sqrt(squares(w))
        w *= ratio(length > 1e-13 * np.sqrt(squares(direction)), length)[..., None]
        rotation = w
        for _ in range(2):  # so that its score is orthogonal to those before
            rotation = self._rotations.remove_from(rotation, self._loadings)
        loading = self.equations.product(rotation)
        variance = np.vecdot(rotation, loading)
        # A direction in the null space of X has a score of rounding errors.
        least = 1e-14 if self.equations.squared else 1e-22
        used = variance > least * np.vecdot(rotation**2, self.equations.x_squares[:, None])
        per_length = (np.where(used, variance, np.inf) ** -0.5)[..., None]
        rotation, self.loading = rotation * per_length, loading * per_length
        self._weights.append(w * used[..., None])
        self._rotations.append(rotation)
        self._loadings.append(self.loading)
        self._move(np.vecdot(self.gradient, rotation)[..., None], rotation, self.loading)
        return bool(used.any())

    def add_gradient(self) -> bool:
        """Add the gradient of a single response: a step of conjugate gradients.

        It is already orthogonal to W, and its score to every score but the last.
        """
        square = self._square
        self._conjugate = self.gradient + square * self._per_square * self._conjugate
        loading = self.equations.product(self._conjugate)
        variance = np.vecdot(self._conjugate, loading)[..., None]
        if variance.min() > 0:
            self._per_square, step = 1 / square, square / variance
        else:
            self._per_square, step = ratio(1.0, square), ratio(square, np.maximum(variance, 0.0))
        self._weights.append(self.gradient, self._per_square)
        self.squares.append(square)
        self.steps.append(step)
        self._move(step, self._conjugate, loading)
        return True

    def _move(self, step: Array, rotation: Array, loading: Array) -> None:
        before = self.gradient
        self.coef = self.coef + step * rotation
        self.gradient = self._weights.remove_from(before - step * loading)
        self._settle(before)

    def _settle(self, before: Array | None) -> None:
        """Stop where the residual's correlation with every predictor is down to rounding."""
        self._square = np.vecdot(self.gradient, self.gradient)[..., None]
        if (self._square - self._clear).min() > 0:
            return
        per_unit = ratio(1.0, self.equations.x_squares)[:, None]
        floor = self._floor
        sizes = np.vecdot(self.gradient**2, per_unit)
        if before is not None and (sizes <= floor).all(axis=1).any() and self.equations.definite():
            # With no null space to gather rounding, only a collapse in one step is the end.
            floor = np.clip(1e-26 * np.vecdot(before**2, per_unit), 1e-100 * floor, floor)
        spent = (sizes <= floor).all(axis=1)
        self.gradient[spent] = self._square[spent] = 0.0
        self.spent = bool(spent.all())
