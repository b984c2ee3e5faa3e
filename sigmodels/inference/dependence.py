"""Which errors a robust covariance lets differ in variance, or correlate.

Each estimates Var(a'e) by the sum of squares of a's products with the residuals, totalled over
windows of rows: single rows, clusters, or sliding runs. Each also has a working model, with
correlation matrix C, under which that estimate's bias and spread can be worked out.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigmodels.inference.groups import within_groups
from sigmodels.linalg.arrays import Array, Index, column_squares, squares
from sigmodels.linalg.lazy import lazy


@dataclass(frozen=True)
class Dependence(ABC):
    """Windows of n rows, for a regression on the orthonormal columns ``u``.

    Attributes
    ----------
    u : (n, d) array
    weights : (n,) array
        What each row's squared residual is multiplied by.
    codes : (n,) array
        The rows' blocks, which are nearly independent of each other.
    rho : float
        The working correlation.
    """

    u: Array
    weights: Array
    codes: Index
    rho: float

    @abstractmethod
    def correlate(self, a: Array) -> Array:
        """Return C a."""

    @abstractmethod
    def decorrelate(self, a: Array) -> Array:
        """Return rows that are independent under the working model, each in its own place."""

    @abstractmethod
    def expected(self, a: Array) -> Array:
        """Return the mean of the estimate for each column of a, under the working model."""

    @property
    def overlap(self) -> float:
        """The estimate's variance, over what it would be were the windows the blocks."""
        return 1.0

    @property
    def flat_top(self) -> list[tuple[float, "Dependence"]]:
        """A weighted sum of estimates that counts every product within a window in full."""
        return [(1.0, self)]

    def window_sums(self, x: Array) -> Array:
        """Total (n, ...) values over each window."""
        return self.block_sums(x)

    def block_sums(self, x: Array) -> Array:
        """Total (n, ...) values over each block."""
        return np.asarray(self._members @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])

    def block_squares(self, left: Array, right: Array) -> float:
        """Total tr (L'R)^2 over the blocks of two (n, q) matrices."""
        total = 0.0
        for rows in self.blocks:
            own, other = _gathered(left, rows), _gathered(right, rows)
            products = own @ other.mT if rows.shape[1] < left.shape[1] else own.mT @ other
            total += float(np.einsum("gij,gji->", products, products))
        return total

    @lazy
    def _members(self) -> Any:
        from scipy.sparse import csr_array

        n = len(self.codes)
        return csr_array((np.ones(n), (self.codes, np.arange(n))))

    @lazy
    def blocks(self) -> list[Index]:
        """For each size of block, the (count, size) numbers of their rows."""
        sizes, order = np.bincount(self.codes)[self.codes], np.argsort(self.codes, kind="stable")
        return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]

    @lazy
    def absorbed(self) -> Array:
        """W, for which the residuals have the covariance C - U W' - W U'."""
        return self.correlate(self.u) - self.u @ (self.gram / 2)

    @lazy
    def gram(self) -> Array:
        """U'C U."""
        return self.u.T @ self.correlate(self.u)


class Clusters(Dependence):
    """The windows are the blocks, within which the working model has equal correlation."""

    def correlate(self, a: Array) -> Array:
        """Return C a."""
        if not self.rho:
            return a
        out = (self.rho / (1 - self.rho) * self.block_sums(a))[self.codes]
        out += a
        out *= 1 - self.rho
        return out

    def decorrelate(self, a: Array) -> Array:
        """Take from each row a share of its cluster's mean."""
        return within_groups(a, np.ones((len(a), 1)), self.codes, self.rho) if self.rho else a

    def expected(self, a: Array) -> Array:
        """Return the mean of the estimate for each column of a."""
        a = a * np.sqrt(self.weights)[:, None]
        total = (1 - self.rho) * column_squares(a) + self.rho * column_squares(self.block_sums(a))
        for rows, u, w in self._by_block:
            own = _gathered(a, rows)
            left, right = (own, u @ own) if w is None else (u.mT @ own, w.mT @ own)
            total -= 2 * np.einsum("gsq,gsq->q", left, right)
        return np.asarray(total)

    @lazy
    def _by_block(self) -> list[tuple[Index, Array, Array | None]]:
        """Each size of block's rows, U and W; for small ones, U W' in place of both."""
        parts = ((rows, self.u[rows], self.absorbed[rows]) for rows in self.blocks)
        small = self.u.shape[1]
        return [(at, u @ w.mT, None) if at.shape[1] < small else (at, u, w) for at, u, w in parts]


class Separate(Dependence):
    """Each row is a window and a block of its own."""

    def correlate(self, a: Array) -> Array:
        """Return a as it is."""
        return a

    def decorrelate(self, a: Array) -> Array:
        """Likewise."""
        return a

    def block_sums(self, x: Array) -> Array:
        """Likewise."""
        return x

    def expected(self, a: Array) -> Array:
        """Return the mean of the estimate for each column of a."""
        return np.asarray(np.einsum("n,nq,nq->q", self.weights * (1 - squares(self.u)), a, a))

    def block_squares(self, left: Array, right: Array) -> float:
        """Total the squares of the rows' inner products."""
        return float(squares(np.vecdot(left, right)))


@dataclass(frozen=True)
class Lags(Dependence):
    """Sliding windows of some ``length``, which give Bartlett's kernel; the model is AR(1)."""

    length: int

    def correlate(self, a: Array) -> Array:
        """Return C a."""
        from scipy.signal import lfilter

        forward, back = (lfilter([1], [1, -self.rho], each, axis=0) for each in (a, a[::-1]))
        return np.asarray(forward + back[::-1] - a)

    def decorrelate(self, a: Array) -> Array:
        """Take from each row a share of the one before (Prais and Winsten)."""
        return np.vstack([a[:1] * np.sqrt(1 - self.rho**2), a[1:] - self.rho * a[:-1]])

    def expected(self, a: Array) -> Array:
        """Return the mean of the estimate for each column of a."""
        bands = enumerate(self._bands)
        return np.asarray(self.weights[0] * sum(b @ (a[k:] * a[: len(b)]) for k, b in bands))

    @property
    def overlap(self) -> float:
        """2/3 for long windows; more where the errors outlast them."""
        return (2 + self.length**-2) / 3 + 2 * self.rho**2 / (1 - self.rho**2) / self.length

    @property
    def flat_top(self) -> list[tuple[float, Dependence]]:
        """Politis and Romano's trapezoid, from two of Bartlett's triangles."""
        return [(2.0, replace(self, length=2 * self.length)), (-1.0, self)]

    def window_sums(self, x: Array) -> Array:
        """Total over each run of rows, those that hang over the ends included."""
        totals = np.cumsum(np.pad(x, [(self.length, self.length - 1)] + [(0, 0)] * (x.ndim - 1)), 0)
        return np.asarray((totals[self.length :] - totals[: -self.length]) / np.sqrt(self.length))

    @lazy
    def _bands(self) -> list[Array]:
        """The residuals' covariances at each lag, times the kernel on both sides."""
        u, w, n = self.u, self.absorbed, len(self.u)
        return [
            (self.rho**k - np.vecdot(u[k:], w[: n - k]) - np.vecdot(w[k:], u[: n - k]))
            * (2 * (1 - k / self.length) if k else 1.0)
            for k in range(min(self.length, n))
        ]


def _gathered(a: Array, rows: Index) -> Array:
    """Return ``a[rows]``, with no copy if that is all of them in order."""
    in_order = rows.size == len(a) and bool((np.diff(rows.ravel()) == 1).all())
    return a.reshape(*rows.shape, -1) if in_order else a[rows]
