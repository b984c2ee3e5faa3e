"""Which errors a robust covariance lets differ in variance, or correlate.

Each estimates Var(a'e) by the sum of squares of a's products with the residuals, totalled over
windows of rows: single rows, clusters, or sliding runs. Each also has a working model, with
correlation matrix C, under which that estimate's bias and spread can be worked out.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from sigmodels.inference.groups import within_groups
from sigmodels.linalg.arrays import Array, Index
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

    def window_sums(self, x: Array) -> Array:
        """Total (n, ...) values over each window."""
        return self.block_sums(x)

    def block_sums(self, x: Array) -> Array:
        """Total (n, ...) values over each block."""
        return np.concatenate([x[rows].sum(axis=1) for rows in self.blocks])

    @lazy
    def blocks(self) -> list[Index]:
        """For each size of block, the (count, size) numbers of their rows."""
        sizes, order = np.bincount(self.codes)[self.codes], np.argsort(self.codes, kind="stable")
        return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]

    @lazy
    def absorbed(self) -> Array:
        """W, for which the residuals have the covariance C - U W' - W U'."""
        correlated = self.correlate(self.u)
        return correlated - self.u @ (self.u.T @ correlated) / 2


class Clusters(Dependence):
    """The windows are the blocks, within which the working model has equal correlation."""

    def correlate(self, a: Array) -> Array:
        """Return C a."""
        out = (1 - self.rho) * a if self.rho else a
        for rows in self.blocks if self.rho else ():
            out[rows] += self.rho * a[rows].sum(axis=1, keepdims=True)
        return out

    def decorrelate(self, a: Array) -> Array:
        """Take from each row a share of its cluster's mean."""
        return within_groups(a, np.ones((len(a), 1)), self.codes, self.rho) if self.rho else a

    def expected(self, a: Array) -> Array:
        """Return the mean of the estimate for each column of a."""
        a = a * np.sqrt(self.weights)[:, None]
        total = np.einsum("nq,nq->q", a, self.correlate(a))
        for rows, u, w in self._by_block:
            own = a[rows]
            left, right = (own, u @ own) if w is None else (u.mT @ own, w.mT @ own)
            total -= 2 * np.einsum("gsq,gsq->q", left, right)
        return np.asarray(total)

    @lazy
    def _by_block(self) -> list[tuple[Index, Array, Array | None]]:
        """Each size of block's rows, U and W; for small ones, U W' in place of both."""
        parts = ((rows, self.u[rows], self.absorbed[rows]) for rows in self.blocks)
        small = self.u.shape[1]
        return [(at, u @ w.mT, None) if at.shape[1] < small else (at, u, w) for at, u, w in parts]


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
