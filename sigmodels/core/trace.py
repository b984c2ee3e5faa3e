"""A method's fits with 0, 1, 2, ... directions, computed as far as they are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sigmodels.core.arrays import Array, ratio
from sigmodels.core.lazy import Resumable
from sigmodels.core.method import Method
from sigmodels.core.path import Path
from sigmodels.core.problem import Problem
from sigmodels.core.system import Spectra, System


@dataclass(frozen=True)
class Mixing:
    """A change of responses to Y ``forward``, undone by ``back``; both are (..., r, r)."""

    forward: Array
    back: Array


class Trace:
    """The successive fits of a batch of problems.

    Parameters
    ----------
    method : Method
        The rule to follow.
    source : System or Spectra
        The problems; spectra where ``needs_spectra`` says so.
    mixing : Mixing, optional
        The responses that the rule is to see.
    """

    def __init__(self, method: Method, source: System | Spectra, mixing: Mixing | None) -> None:
        self._method, self._mixing = method, mixing
        self._axes: Array | None = None
        self._shares: Array | None = None
        if isinstance(source, System):
            system = source if mixing is None else source.mixed(mixing.forward)
            self._batch, self._r = source.cross.shape[:2]
        else:
            spectra = source if mixing is None else source.mixed(mixing.forward)
            self._batch, self._r = source.z.shape[:2]
            self._axes = source.axes
            if method.layout == "stacked":
                # The stacked fit is one polynomial in A, applied to every response, and only
                # the length of z along each eigenvector enters it. Running on those lengths is
                # exact, whereas rounding in I (x) A would soon split its repeated eigenvalues.
                lengths = np.linalg.norm(spectra.z, axis=1, keepdims=True)
                self._shares, self._mixing = ratio(source.z, lengths), None
                spectra = replace(spectra, z=lengths)
            system = System.diagonal(spectra)
        self._system = system.one_at_a_time() if method.layout == "separate" else system
        self._path = Path(self._system)
        self._directions = method.rule(self._path)
        self._coefs = [self._path.coef]
        self._taken: list[Array] = []

    def reach(self, count: int) -> int:
        """Go on to ``count`` directions. Return that, or fewer if the method runs out."""
        while len(self._coefs) <= count and self._step():
            self._coefs.append(self._path.coef)
        return min(count, len(self._coefs) - 1)

    def coefs(self, counts: Sequence[int]) -> Array:
        """Return the (B, len(counts), r, p) coefficients; past its end a trace stays put."""
        last = self.reach(max(counts))
        coefs = self._lift(np.array([self._coefs[min(k, last)] for k in counts]).swapaxes(0, 1))
        return coefs if self._mixing is None else self._mixing.back.mT[..., None, :, :] @ coefs

    def coef(self, count: int) -> Array:
        """Return the (r, p) coefficients of a single problem."""
        coef = self._lift(self._coefs[self.reach(count)][:, None])[0, 0]
        return coef if self._mixing is None else self._mixing.back.T @ coef

    def weights(self, count: int) -> Array:
        """Return a single problem's unit directions: (1, k, p) if shared, else (r, k, p)."""
        count = self.reach(count)
        taken = self._taken[:count] if self._method.nested else self._taken[:count][-1:]
        weights = np.concatenate([self._path.weights[:, :0], *taken], axis=1)
        weights = ratio(weights, np.linalg.norm(weights, axis=-1, keepdims=True))
        return self._lift(weights[:, :, None])[0].swapaxes(0, 1)

    def outputs(self, count: int) -> Array | None:
        """Return a single problem's (k, r) unit output vectors, if its rule has any."""
        count = self.reach(count)
        if not self._path.outputs or not count:
            return None
        outputs = np.concatenate(self._path.outputs[:count], axis=1)[0]
        if self._mixing is not None:
            outputs = outputs @ self._mixing.forward.T
        return ratio(outputs, np.linalg.norm(outputs, axis=1, keepdims=True))

    def _step(self) -> bool:
        fixed = self._method.dependence == "none"
        while fixed or not self._method.nested or not self._path.spent:
            direction = next(self._directions, None)
            if direction is None:
                break
            if self._add(direction):
                if self._batch == 1:
                    self._taken.append(direction)
                return True
            if not fixed:  # only a fixed basis has more to offer after a useless column
                break
        self._directions = iter(())
        return False

    def _add(self, direction: Array) -> bool:
        if direction is self._path.gradient:
            return self._path.add_gradient()
        if not self._method.nested:
            self._path = Path(self._system)
        return sum(self._path.add(row[:, None]) for row in direction.swapaxes(0, 1)) > 0

    def _lift(self, vectors: Array) -> Array:
        """Take (batch, k, responses, coordinates) from the path back to the predictors."""
        if self._method.layout == "separate":
            _, k, _, p = vectors.shape
            vectors = vectors.reshape(self._batch, self._r, k, p).swapaxes(1, 2)
        if self._shares is not None:
            vectors = vectors * self._shares[:, None]
        if self._axes is None:
            return vectors
        batch, k, r, m = vectors.shape
        lifted = vectors.reshape(batch, k * r, m) @ self._axes
        return lifted.reshape(batch, k, r, self._axes.shape[-1])


class SharedTrace:
    """The trace of a single problem, which any number of results and threads may advance."""

    def __init__(self, method: Method, problem: Problem, mixing: Mixing | None) -> None:
        spectral = needs_spectra(method, problem.y.shape[1])
        source = Spectra.of([problem]) if spectral else System.of(problem)
        self.borrowed = Resumable(lambda: Trace(method, source, mixing)).borrowed

    def reach(self, count: int) -> int:
        """Go on to ``count`` directions. Return that, or fewer if the method runs out."""
        with self.borrowed() as trace:
            return trace.reach(count)


def needs_spectra(method: Method, n_responses: int) -> bool:
    """Say whether a method must be run in the eigenbasis."""
    return method.spectral or (method.layout == "stacked" and n_responses > 1)
