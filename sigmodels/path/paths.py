"""A rule's successive fits, and the geometry that inference needs of one.

Several responses share each direction; or they are stacked into one response; or each has
directions of its own. There is a kind of path for each.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sigmodels.linalg.arrays import Array, qr_triangle, ratio, squares, times
from sigmodels.linalg.lazy import Resumable, lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.path.kernel import Eigenbasis, NormalEquations, Regressor

Source = NormalEquations | Eigenbasis
Directions = Callable[[Regressor], Iterator[Array]]


class ResponseWhitening(NamedTuple):
    """A change of responses to Y ``forward``, undone by ``back``; both are (..., r, r)."""

    forward: Array
    back: Array


class Path:
    """The successive fits of a batch of problems, whose responses share each direction.

    Parameters
    ----------
    directions : callable
        Given a ``Regressor``, yields a (B, 1, p) direction for each step. It sees the fit advance.
        If the first is the regressor's own ``gradient``, all must be: that is conjugate gradients.
    source : NormalEquations or Eigenbasis
        The problems.
    whitening : ResponseWhitening, optional
        The responses that the directions are to be chosen from.
    """

    nested = True  # whether each fit keeps the directions of the one before

    def __init__(
        self, directions: Directions, source: Source, whitening: ResponseWhitening | None
    ) -> None:
        self._whitening, self._axes = whitening, getattr(source, "axes", None)
        self._regressor = Regressor(self._equations(source))
        self._directions = directions(self._regressor)
        self._coefs, self._taken = [self._regressor.coef], list[Array]()

    @staticmethod
    def parameters(n_responses: int) -> int:
        """Return the number of coefficients that each direction brings."""
        return n_responses

    @staticmethod
    def matrices(weights: Array) -> Array:
        """Return the (L, r, p) matrices of coefficients that (r, k, p) directions allow."""
        r, _, p = weights.shape
        return np.einsum("ckp,cd->ckdp", weights, np.eye(r)).reshape(-1, r, p)

    def reach(self, ncomp: int) -> int:
        """Go on to ``ncomp`` directions. Return that, or fewer if the rule runs out."""
        while len(self._coefs) <= ncomp:
            if (direction := self._step()) is None:
                self._directions = iter(())
                break
            self._coefs.append(self._regressor.coef)
            if len(self._coefs[0]) == 1 or self._keeps_directions:
                self._taken.append(direction)
        return min(ncomp, len(self._coefs) - 1)

    def coefs(self, counts: Sequence[int]) -> Array:
        """Return the (B, len(counts), r, p) coefficients; past its end a path stays put."""
        last = self.reach(max(counts))
        coefs = self._lift(np.array([self._coefs[min(k, last)] for k in counts]).swapaxes(0, 1))
        return (
            coefs if self._whitening is None else self._whitening.back.mT[..., None, :, :] @ coefs
        )

    def weights(self, ncomp: int) -> Array:
        """Return a single problem's unit directions: (1, k, p) if shared, else (r, k, p)."""
        taken = self._taken[: self.reach(ncomp)]
        weights = np.concatenate(
            [self._regressor.weights[:, :0], *taken[0 if self.nested else -1 :]], axis=1
        )
        weights = ratio(weights, np.linalg.norm(weights, axis=-1, keepdims=True))
        return self._lift(weights[:, :, None])[0].swapaxes(0, 1)

    def outputs(self, ncomp: int) -> Array | None:
        """Return a single problem's (k, r) unit output vectors, if its rule has any."""
        if not (ncomp := self.reach(ncomp)) or not self._regressor.outputs:
            return None
        outputs = np.concatenate(self._regressor.outputs[:ncomp], axis=1)[0]
        if self._whitening is not None:
            outputs = outputs @ self._whitening.forward.T
        return ratio(outputs, np.linalg.norm(outputs, axis=1, keepdims=True))

    @property
    def _keeps_directions(self) -> bool:
        return False  # they are asked only of a single problem

    def _equations(self, source: Source) -> NormalEquations:
        source = source if self._whitening is None else source.mixed(self._whitening.forward)
        return NormalEquations.diagonal(source) if isinstance(source, Eigenbasis) else source

    def _step(self) -> Array | None:
        """Add the next direction and return it, or None if there is none of any use."""
        fit = self._regressor
        if fit.spent or (direction := next(self._directions, None)) is None:
            return None
        if len(self._coefs) == 1:
            self._gradients = direction is fit.gradient
        assert direction is fit.gradient or not self._gradients, "yield a copy of the gradient"
        used = fit.add_gradient() if self._gradients else fit.add(direction)
        return direction if used else None

    def _lift(self, vectors: Array) -> Array:
        """Take (batch, k, responses, coordinates) from the regressor back to the predictors."""
        if self._axes is None:
            return vectors
        batch, k, r, m = vectors.shape
        lifted = vectors.reshape(batch, k * r, m) @ self._axes
        return np.asarray(lifted.reshape(batch, k, r, self._axes.shape[-1]))


def listed(vectors: Array) -> Directions:
    """Return the rule whose directions are the rows of ``vectors``, for a ``Listed`` path."""
    return lambda fit: (np.broadcast_to(vector, fit.loading.shape) for vector in vectors)


class Listed(Path):
    """A path whose directions do not depend on y, so that a useless one need not be the last."""

    def _step(self) -> Array | None:
        return next(filter(self._regressor.add, self._directions), None)


class Stacked(Path):
    """Responses stacked into one (the paper's section 4.2), in the eigenbasis.

    The stacked fit is one polynomial in A, applied to every response, and only the length of z
    along each eigenvector enters it. Running on those lengths is exact, whereas rounding in
    I (x) A would soon split its repeated eigenvalues.
    """

    @staticmethod
    def parameters(n_responses: int) -> int:
        """Return 1, since a direction is a whole matrix of coefficients."""
        return 1

    @staticmethod
    def matrices(weights: Array) -> Array:
        """Return each direction as that matrix."""
        return weights.swapaxes(0, 1)

    def _equations(self, source: Source) -> NormalEquations:
        assert isinstance(source, Eigenbasis)
        white = source if self._whitening is None else source.mixed(self._whitening.forward)
        lengths = np.linalg.norm(white.z, axis=1, keepdims=True)
        self._shares, self._whitening = ratio(source.z, lengths), None
        return NormalEquations.diagonal(replace(white, z=lengths))

    def _lift(self, vectors: Array) -> Array:
        return super()._lift(vectors * self._shares[:, None])


class Separate(Path):
    """Responses fitted one at a time, each as a member of the batch."""

    @property
    def _keeps_directions(self) -> bool:
        return self._shape[0] == 1

    def _equations(self, source: Source) -> NormalEquations:
        equations = super()._equations(source)
        self._shape = equations.cross.shape[:2]
        return equations.one_at_a_time()

    def _lift(self, vectors: Array) -> Array:
        _, k, _, p = vectors.shape
        return super()._lift(vectors.reshape(*self._shape, k, p).swapaxes(1, 2))


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How a method picks its directions, and what that lets the computation do.

    Attributes
    ----------
    directions : callable
        As for ``Path``.
    path_type : type
        The kind of path.
    spectral : bool
        Whether it works in the eigenbasis of A.
    krylov_path : callable, optional
        Gives a path that needs no eigenbasis, for problems that are slow to decompose.
    isotropic : bool
        Whether rotating the predictors rotates the fit, so that wide data may be reduced.
    converges : bool
        Whether it may reach least squares with fewer directions than the rank.
    shrinks : bool
        Whether it falls short of least squares even with as many.
    """

    directions: Directions
    path_type: type[Path] = Path
    spectral: bool = False
    krylov_path: Callable[..., Any] | None = None
    isotropic: bool = True
    converges: bool = False
    shrinks: bool = False

    def start(self, source: Source, whitening: ResponseWhitening | None) -> Path:
        """Return the path of some problems."""
        return self.path_type(self.directions, source, whitening)


LARGE = 150  # rows and predictors, past which a decomposition costs more than the fits


@dataclass(frozen=True)
class Fit:
    """The fit with ``ncomp`` directions, for the predictors as scaled.

    All the fits of one problem share a ``path``, which any thread may take further.
    """

    ols: LeastSquares
    rule: Rule
    whitening: ResponseWhitening | None
    path: Resumable[Path]
    ncomp: int = 0

    @classmethod
    def first(cls, ols: LeastSquares, rule: Rule, whitening: ResponseWhitening | None) -> "Fit":
        """Return the fit with no directions."""

        def start() -> Path:
            source = Eigenbasis.of([ols]) if rule.spectral else NormalEquations.of(ols)
            return rule.start(source, whitening)

        side = min(ols.x.shape)
        if rule.krylov_path and side > max(LARGE, 20 * ols.y.shape[1]):
            own = rule.directions, NormalEquations.of(ols), whitening, (side // 3, start)
            return cls(ols, rule, whitening, Resumable(partial(rule.krylov_path, *own)))
        return cls(ols, rule, whitening, Resumable(start))

    def at(self, ncomp: int) -> "Fit":
        """Return the fit with another count, or the last if the rule has no more."""
        reached = self.path.use(lambda path: path.reach(ncomp))
        return Fit(self.ols, self.rule, self.whitening, self.path, reached)

    @lazy
    def coef(self) -> Array:
        """(r, p) coefficients."""
        if self.ncomp == self.ols.x.shape[1] and not self.rule.shrinks and self.ols.invertible:
            return self.ols.coef
        return self.path.use(lambda path: path.coefs([self.ncomp]))[0, 0] * (self.ols.x_squares > 0)

    @lazy
    def weights(self) -> Array:
        """Directions: (1, k, p) if the responses share them, else (r, k, p)."""
        return self.path.use(lambda path: path.weights(self.ncomp))

    @property
    def outputs(self) -> Array | None:
        """(k, r) unit output vectors, if the rule has any."""
        return self.path.use(lambda path: path.outputs(self.ncomp))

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
        if self.ncomp >= self.ols.rank or not (self.rule.converges and self.ncomp):
            return self.ncomp >= self.ols.rank and not (self.rule.shrinks and self.ncomp)
        return bool((squares(self.lack_of_fit.T) <= 1e-24 * self.ols.y_squares).all())

    @lazy
    def rotations(self) -> Array:
        """Like ``weights``, combined so that each response's scores are orthonormal."""
        return orthonormalise(self.weights, times(self.weights, self.ols.x.T))

    @lazy
    def metric(self) -> Array:
        """(r, r) inner product of the responses under which directions were chosen."""
        if self.whitening is None:
            return np.eye(self.ols.y.shape[1])
        return self.whitening.forward @ self.whitening.forward.T

    @property
    def n_responses(self) -> int:
        """The number of responses, less any that are constant or sums of others."""
        return (
            1 if self.whitening is None else max(int(self.whitening.forward.any(axis=0).sum()), 1)
        )

    @lazy
    def matrix_rotations(self) -> Array:
        """(L, r, p) coefficient matrices that span the fit and have orthonormal scores."""
        matrices = self.rule.path_type.matrices(self.weights)
        scores = times(matrices, self.ols.x.T)
        if self.whitening is not None:
            scores = self.whitening.forward.T @ scores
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
