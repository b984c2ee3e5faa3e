"""Normal equations A b = X'Y, for a batch of fits, with A known only by its action."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares, stack, times
from sigmodels.core.problem import Problem
from sigmodels.core.rows import merge

Product = Callable[[Array], Array]


@dataclass(frozen=True)
class Spectra:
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
    def of(cls, problems: Sequence[Problem]) -> "Spectra":
        """Decompose each problem."""
        r = problems[0].y.shape[1]
        return cls(
            s=stack([problem.spectrum.s for problem in problems]),
            axes=stack([problem.spectrum.axes for problem in problems]),
            z=stack([problem.spectrum.z for problem in problems]).mT,
            resid=stack([merge([problem.full.resid]) for problem in problems], r).mT,
            df=[problem.full.df for problem in problems],
        )

    def mixed(self, mixing: Array) -> "Spectra":
        """Replace the responses Y by Y ``mixing``."""
        return replace(self, z=mixing.mT @ self.z, resid=mixing.mT @ self.resid)


@dataclass(frozen=True)
class System:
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
    definite : bool
        Whether A is known to have no null space.
    spectra : Spectra or None
        Where the coordinates are the eigenbasis, its description.
    """

    product: Product
    cross: Array
    x_squares: Array
    y_squares: Array
    squared: bool = False
    definite: bool = False
    spectra: Spectra | None = None

    @classmethod
    def of(cls, problem: Problem, y: Array | None = None) -> "System":
        """Return the equations of a problem, or of its X with (B, r, rows) other responses."""
        x, transposed = problem.x, problem.x.T
        y = problem.y.T[None] if y is None else y
        return cls(
            product=lambda w: times(times(w, transposed), x),
            cross=times(y, x),
            x_squares=np.broadcast_to(problem.x_squares, (len(y), x.shape[1])),
            y_squares=squares(y),
            definite=problem.invertible,
        )

    @classmethod
    def diagonal(cls, spectra: Spectra) -> "System":
        """Return the equations in the eigenbasis, where A is diagonal."""
        values = spectra.s**2
        return cls(
            product=lambda w: values[:, None] * w,
            cross=spectra.s[:, None] * spectra.z,
            x_squares=values,
            y_squares=squares(spectra.z),
            definite=True,
            spectra=spectra,
        )

    @property
    def eigenbasis(self) -> Spectra:
        """The spectra, for rules that have declared their need of them."""
        assert self.spectra is not None
        return self.spectra

    def scaled(self, sd: Array) -> "System":
        """Divide the predictors by the (B, p) ``sd``; where it is 0 the predictor is left out."""
        factor = ratio(1.0, sd)[:, None]
        return replace(
            self,
            product=lambda w: self.product(w * factor) * factor,
            cross=self.cross * factor,
            x_squares=self.x_squares * factor[:, 0] ** 2,
        )

    def mixed(self, mixing: Array) -> "System":
        """Replace the responses Y by Y ``mixing``."""
        return replace(
            self,
            cross=mixing.mT @ self.cross,
            y_squares=(self.y_squares[:, None] @ mixing**2)[:, 0],
        )

    def one_at_a_time(self) -> "System":
        """Make each response a member of the batch."""
        batch, r, p = self.cross.shape
        return replace(
            self,
            product=lambda w: self.product(w.reshape(batch, -1, p)).reshape(w.shape),
            cross=self.cross.reshape(batch * r, 1, p),
            x_squares=np.repeat(self.x_squares, r, axis=0),
            y_squares=self.y_squares.reshape(batch * r, 1),
        )
