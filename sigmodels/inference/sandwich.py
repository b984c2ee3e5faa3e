"""Robust covariances and tests, with their small-sample corrections.

A sandwich estimates Var(a'e) by the sum of squares of a's products with the residuals, totalled
over windows of rows: single rows, clusters, or sliding runs. Each kind has a working model, with
correlation matrix C, under which that estimate's bias and spread can be worked out.

The covariances are statsmodels'. With few clusters, high leverage or lasting correlation they are
too small on average, and noisy. Both are allowed for in the null distribution, by a factor and by
Satterthwaite's degrees of freedom, after Bell and McCaffrey.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.distributions import ScaledF, hotelling_lawley
from sigmodels.inference.error_model import MAX_CORRELATION, estimate_ar1
from sigmodels.inference.groups import Equicorrelated, within_groups
from sigmodels.linalg.arrays import (
    UNSEEN,
    Array,
    Index,
    column_squares,
    qr_triangle,
    ratio,
    refuse_if_huge,
    squares,
)
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Columns, Rows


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
    """Sliding windows of some ``length``, which give Bartlett's kernel; the model is AR(1).

    ``places`` has each row's time and its series. No window reaches from one series to another.
    """

    length: int
    places: tuple[Index, Index]

    def correlate(self, a: Array) -> Array:
        """Return C a."""
        from scipy.signal import lfilter

        laid = self._laid_out(a)
        forward, back = (lfilter([1], [1, -self.rho], each, axis=0) for each in (laid, laid[::-1]))
        return np.asarray((forward + back[::-1] - laid)[self.places])

    def decorrelate(self, a: Array) -> Array:
        """Take from each row a share of the one before (Prais and Winsten)."""
        laid = self._laid_out(a)
        parts = laid[:1] * np.sqrt(1 - self.rho**2), laid[1:] - self.rho * laid[:-1]
        return np.asarray(np.concatenate(parts)[self.places])

    def expected(self, a: Array) -> Array:
        """Return the mean of the estimate for each column of a."""
        laid, bands = self._laid_out(a), enumerate(self._bands)
        products = (np.tensordot(b, laid[k:] * laid[: len(b)], axes=2) for k, b in bands)
        return np.asarray(self.weights[0] * sum(products))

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
        padding = [(self.length, self.length - 1)] + [(0, 0)] * x.ndim
        totals = np.cumsum(np.pad(self._laid_out(x), padding), axis=0)
        sums = (totals[self.length :] - totals[: -self.length]) / np.sqrt(self.length)
        return np.asarray(sums.reshape(-1, *x.shape[1:]))

    def _laid_out(self, a: Array) -> Array:
        """Return (n, ...) values as (time, series, ...), with 0 after the end of a series."""
        shape = *(int(each.max()) + 1 for each in self.places), *a.shape[1:]
        refuse_if_huge("the series side by side", shape, 'use cov_type="cluster"')
        laid = np.zeros(shape)
        laid[self.places] = a
        return laid

    @lazy
    def _bands(self) -> list[Array]:
        """The residuals' covariances at each lag, times the kernel on both sides."""
        u, w = self._laid_out(self.u), self._laid_out(self.absorbed)
        return [
            (self.rho**k - np.vecdot(u[k:], w[: len(u) - k]) - np.vecdot(w[k:], u[: len(u) - k]))
            * (2 * (1 - k / self.length) if k else 1.0)
            for k in range(min(self.length, len(u)))
        ]


def _gathered(a: Array, rows: Index) -> Array:
    """Return ``a[rows]``, with no copy if that is all of them in order."""
    in_order = rows.size == len(a) and bool((np.diff(rows.ravel()) == 1).all())
    return a.reshape(*rows.shape, -1) if in_order else a[rows]


# Residuals that show less than 1 / this of a contrast's variance say nothing of it, as for a factor
# whose levels are the clusters.
MOST_CORRECTION = 50.0


class Precision(NamedTuple):
    """How well the covariance of q contrasts is estimated, under the working model.

    Attributes
    ----------
    factor : float
        Their variance over the mean of its estimate, or 1 if that is more.
    df_one, df_trace : float
        The degrees of freedom of the estimate's trace: if the contrasts vary as one, and as it is.
    q : int
    """

    factor: float
    df_one: float
    df_trace: float
    q: int

    def df_wishart(self, r: float = 1) -> float:
        """Return those of a Wishart matrix as variable as the estimate, for r responses."""
        size = self.q * r
        return (size + 1) / (size / self.df_one + self.q / self.df_trace)

    def wald_null(self, size: int) -> ScaledF:
        """Return the distribution of the Wald statistic for ``size`` contrasts in all."""
        null = hotelling_lawley(size, 1, self.df_wishart(size / self.q))
        return ScaledF(null.scale * self.factor, null.df, null.error_df)


@dataclass(frozen=True)
class Sandwich:
    """The (n, r) residuals of a regression on orthonormal columns, and their dependence."""

    resid: Array
    dependence: Dependence

    @classmethod
    def of(
        cls, kind: str, data: Dataset, u: Array, resid: Array, removed: float | None = None
    ) -> "Sandwich":
        """Take the residuals on (n, d) columns u, for the ``cov_type`` that is ``kind``.

        The working correlation is estimated, unless one has been ``removed`` from the rows already.
        """
        (n, d), keywords = u.shape, data.options.cov_kwds or {}
        rows = Rows.of(Columns([u, resid]), resid.shape[1], 1, intercept=False)
        rho = 0.0
        if kind == "cluster":
            assert data.groups is not None
            codes, count = data.groups.codes, data.groups.codes.max() + 1
            if removed is None:
                rho = Equicorrelated(rows, np.ones((n, 1)), codes, 0.0).most_likely()[0]
            factor = count / (count - 1) * (n - 1) / (n - d)
            weights = np.full(n, factor if keywords.get("use_correction", True) else 1.0)
            return cls(resid, Clusters(u, weights, codes, min(rho, MAX_CORRELATION)))
        if kind == "HAC":
            panel = data.groups is not None and data.groups.origin in ("given", "series")
            series = data.groups.codes if data.groups and panel else np.zeros(n, np.intp)
            order, time, previous = np.argsort(series, kind="stable"), 0 * series, 0 * series
            time[order] = np.arange(n) - np.searchsorted(series[order], series[order])
            previous[order] = np.roll(order, 1)
            if removed is None and time.any():
                rho = float(estimate_ar1(rows, np.minimum(time, 1), 0.0, previous)[1].values[0])
            length = 1 + keywords.get("maxlags", min(_usual_lags(n, removed or rho), time.max()))
            weights = np.full(n, n / (n - d) if keywords.get("use_correction", panel) else 1.0)
            codes = np.unique(series * n + time // length, return_inverse=True)[1]
            return cls(resid, Lags(u, weights, codes, rho, int(length), (time, series)))
        left = 1 - squares(u)
        inflation = ratio(left > UNSEEN, left)
        weights = {"HC0": 1.0, "HC1": n / (n - d), "HC2": inflation, "HC3": inflation**2}[kind]
        return cls(resid, Separate(u, weights * np.ones(n), np.arange(n), 0.0))

    def root(self, a: Array, resid: Array) -> Array:
        """Return (L, r, q) terms whose cross-products estimate the covariance of a'e."""
        (n, q), r = a.shape, resid.shape[1]
        refuse_if_huge("the robust covariance", (n, r, q), "fit fewer responses at once")
        sums = self.dependence.window_sums(self._products(a, resid)).reshape(-1, r * q)
        return (qr_triangle(sums) if len(sums) > r * q else sums).reshape(-1, r, q)

    def corrections(self, a: Array) -> tuple[Array, Array]:
        """Return the factor and the degrees of freedom for each column of a on its own."""
        dependence = self.dependence
        shares, expected = a * dependence.correlate(a), dependence.expected(a)
        by_block = dependence.block_sums(shares * self._row_weights)
        retained = ratio(expected, dependence.weights @ shares)
        df = retained * ratio(by_block.sum(axis=0) ** 2, squares(by_block.T)) / dependence.overlap
        return _factor(shares.sum(axis=0), expected), np.maximum(df, 1.0)

    def standardized(self, basis: Array) -> Array:
        """Return the (q, q) matrix that makes a'C a the identity, for a = U ``basis``."""
        values, vectors = np.linalg.eigh(basis.T @ self.dependence.gram @ basis)
        return np.asarray(vectors / np.sqrt(values))

    def precision(self, a: Array) -> Precision:
        """Return the like for standardized columns together."""
        dependence, correlated = self.dependence, self.dependence.correlate(a)
        weighted, expected = a * self._row_weights, dependence.expected(a).sum()
        traces = dependence.block_sums(np.vecdot(weighted, correlated))
        inner, shares = dependence.block_squares(weighted, correlated), np.vecdot(a, correlated)
        size = ratio(expected, dependence.weights @ shares) * traces.sum() ** 2 / dependence.overlap
        df_one, df_trace = np.maximum(ratio(size, np.array([squares(traces), inner])), 1.0)
        return Precision(float(_factor(shares.sum(), expected)), df_one, df_trace, a.shape[1])

    def test(
        self, a: Array, precision: Precision, effects: Array, resid: Array
    ) -> tuple[float, ScaledF]:
        """Return a statistic for the (q, r) effects along standardized columns, and its null.

        It is Wald's if its covariance can be estimated. Otherwise it is the effects' sum of squares
        over its estimated mean, which needs no inverse.
        """
        (q, r), size = effects.shape, effects.size
        if size <= precision.df_wishart(r) / 2:
            root = self.root(a, resid).reshape(-1, size)
            white = np.linalg.lstsq(root.T, effects.T.ravel())[0]
            return float(squares(white)), precision.wald_null(size)
        total, across, apart = self._moments(a, resid)
        # Where some combinations vary more than others, the sum is worth fewer of them.
        worth = float(np.clip(ratio(across, apart), 1.0, q))
        df = r * max(precision.df_trace * worth / q, precision.df_one)
        null = ScaledF(size * precision.factor, r * worth, df)
        return float(ratio(size * np.sum(effects**2), total)), null

    def score_test(self, a: Array, resid: Array) -> tuple[float, ScaledF]:
        """Test |a'e|^2, where a has been left out of the regression and may have any rank."""
        # Over many columns, the small bias of a tapered window would add up to a large one.
        total, expected = 0.0, 0.0
        for weight, windows in self.dependence.flat_top:
            own, _, apart = Sandwich(resid, windows)._moments(a, resid)
            total, expected = total + weight * own, expected + weight * windows.expected(a).sum()
        covariance = a.T @ self.dependence.correlate(a)
        factor = ratio(covariance.trace(), expected)
        # What is left, once each window's own square is taken off, is products across windows.
        excess = np.sum((a.T @ resid) ** 2) - factor * total
        z = ratio(excess, factor * np.sqrt(2 * max(apart, 0.0)))
        skew = ratio(np.sum(covariance**2) ** 3, np.sum(covariance @ covariance * covariance) ** 2)
        df = float(skew) or 1.0
        return max(df + float(z) * np.sqrt(2 * df), 0.0), ScaledF(df, df, np.inf)

    def _moments(self, a: Array, resid: Array) -> tuple[float, float, float]:
        """Estimate tr V; and, from products across blocks alone, its square and tr V^2."""
        total, own, gram = 0.0, 0.0, np.zeros((a.shape[1],) * 2)
        for column in resid.T:
            products = self._products(a, column[:, None])[:, 0]
            sums = self.dependence.block_sums(products)
            total += squares(self.dependence.window_sums(products)).sum()
            own, gram = own + np.sum(squares(sums) ** 2), gram + sums.T @ sums
        return total, gram.trace() ** 2 - own, np.sum(gram**2) - own

    def _products(self, a: Array, resid: Array) -> Array:
        return (resid * np.sqrt(self.dependence.weights)[:, None])[:, :, None] * a[:, None]

    @lazy
    def _row_weights(self) -> Array:
        """(n, 1) weights, less what each row's own leverage takes from its residual."""
        return (self.dependence.weights * (1 - squares(self.dependence.u)))[:, None]


def _factor(variance: Array, expected: Array) -> Array:
    return np.maximum(ratio(variance, np.maximum(expected, UNSEEN * variance)), 1.0)


def _usual_lags(n: int, rho: float) -> int:
    """Return Andrews' bandwidth for AR(1) errors, or statsmodels' if that is more."""
    best = 1.1447 * (4 * n * rho**2 / (1 - rho**2) ** 2) ** (1 / 3)
    return int(min(max(best, 4 * (n / 100) ** (2 / 9)), n / 4))
