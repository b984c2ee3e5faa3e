"""Multiplication by P^(-1/2), where Var(e) = s^2 P (the paper's section 3.4).

Each form of P uses the Cholesky root, so a whitened row is that row's own innovation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import solve_triangular

from sigmodels.linalg.arrays import Array, Index, squares
from sigmodels.linalg.columns import Selection, as_slice

Reader = Callable[[Selection], Array]


class Whitener(Protocol):
    """A root L of P = L L'."""

    @property
    def sd(self) -> Array:
        """The diagonal of L."""

    @property
    def variances(self) -> Array:
        """The diagonal of P."""

    def whiten(self, read: Reader) -> Reader:
        """Turn a reader of fresh blocks of rows into a reader of whitened rows."""


@dataclass(frozen=True)
class Independent:
    """Uncorrelated errors with standard deviations proportional to ``sd``."""

    sd: Array

    @property
    def variances(self) -> Array:
        """Their squares."""
        return self.sd**2

    def whiten(self, read: Reader) -> Reader:
        """Divide each row by its standard deviation."""

        def whitened(rows: Selection) -> Array:
            block = read(rows)
            block *= 1 / self.sd[rows, None]
            return block

        return whitened


@dataclass(frozen=True)
class Autoregressive:
    """Errors of unit variance; ``carry[t]`` is the correlation of row t with ``previous[t]``."""

    carry: Array
    previous: Index

    @property
    def sd(self) -> Array:
        """The standard deviation of each row's innovation."""
        return np.sqrt(1 - self.carry**2)

    @property
    def variances(self) -> Array:
        """All 1."""
        return np.ones(len(self.carry))

    def whiten(self, read: Reader) -> Reader:
        """Take from each row what the row before predicts of it (Prais and Winsten)."""

        def innovations(rows: Selection) -> Array:
            return read(rows) - self.carry[rows, None] * read(as_slice(self.previous[rows]))

        return Independent(self.sd).whiten(innovations)


@dataclass(frozen=True)
class Dense:
    """Any P, given by its lower Cholesky factor."""

    root: Array

    @property
    def sd(self) -> Array:
        """The diagonal of the factor."""
        return np.diagonal(self.root)

    @property
    def variances(self) -> Array:
        """The diagonal of P."""
        return squares(self.root)

    def whiten(self, read: Reader) -> Reader:
        """Solve for all rows at once; they are small beside P itself."""
        white = solve_triangular(self.root, read(slice(0, len(self.root))), lower=True)
        return lambda rows: np.array(white[rows])


@dataclass(frozen=True)
class Rescaled:
    """Errors of some other form, each multiplied by the sd that it has in ``rows``."""

    rows: Independent
    form: Whitener

    @property
    def sd(self) -> Array:
        """The diagonal of the root."""
        return self.rows.sd * self.form.sd

    @property
    def variances(self) -> Array:
        """The diagonal of P."""
        return self.rows.variances * self.form.variances

    def whiten(self, read: Reader) -> Reader:
        """Even out the variances first."""
        return self.form.whiten(self.rows.whiten(read))


def rescaled(form: Whitener | None, sd: Array | None) -> Whitener | None:
    """Return the whitener of errors that have been multiplied by ``sd``."""
    if sd is None:
        return form
    if form is None or isinstance(form, Independent):
        return Independent(sd if form is None else sd * form.sd)
    return Rescaled(Independent(sd), form)
