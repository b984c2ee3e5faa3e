"""Robust covariances and tests, with their small-sample corrections.

The covariances are statsmodels'. With few clusters, high leverage or lasting correlation they are
too small on average, and noisy. Both are allowed for in the null distribution, by a factor and by
Satterthwaite's degrees of freedom, after Bell and McCaffrey.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.dependence import Clusters, Dependence, Lags, Separate
from sigmodels.inference.distributions import ScaledF, hotelling_lawley
from sigmodels.inference.error_model import MAX_CORRELATION, estimate_ar1
from sigmodels.inference.groups import Equicorrelated
from sigmodels.linalg.arrays import Array, qr_triangle, ratio, refuse_if_huge, squares
from sigmodels.linalg.columns import Columns
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Rows
from sigmodels.linalg.tolerances import UNSEEN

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
            if removed is None:
                rho = float(estimate_ar1(rows, np.minimum(np.arange(n), 1), 0.0)[1].values[0])
            length = 1 + keywords.get("maxlags", _usual_lags(n, removed or rho))
            weights = np.full(n, n / (n - d) if keywords.get("use_correction") else 1.0)
            return cls(resid, Lags(u, weights, np.arange(n) // length, rho, length))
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

    def score_pvalue(self, a: Array, resid: Array) -> float:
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
        return float(scipy.special.chdtrc(skew, max(skew + z * np.sqrt(2 * skew), 0.0)))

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
