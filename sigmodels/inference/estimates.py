"""The uncertainty of parameters that is given outright, by a root of their covariance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sigmodels.inference.covariance import psd_root
from sigmodels.inference.distributions import ScaledF, hotelling_lawley
from sigmodels.inference.equation import Equation
from sigmodels.inference.linear_model import LinearModel
from sigmodels.inference.sandwich import MOST_CORRECTION, Precision
from sigmodels.linalg.arrays import Array, Mask, ratio, squares
from sigmodels.options import ROBUST


@dataclass(frozen=True)
class Estimates:
    """Nearly unbiased estimates of the first k parameters. Nothing is claimed of the others.

    It has the methods of ``Uncertainty``.

    Attributes
    ----------
    kind : str
        The ``cov_type`` that it comes from.
    centre : (r, k) array
        The estimates, in original units; NaN where there is none.
    root : (L, r, k) array
        Terms whose cross-products are their covariance.
    factors, dfs : (k,) arrays
        Each one's t statistic is distributed as sqrt(factor) times t on these degrees of freedom.
    precision : callable, optional
        Gives the like for any (q, k) contrasts. A saved model takes the least degrees of
        freedom and the greatest factor among the parameters in them.
    """

    kind: str
    centre: Array
    root: Array
    factors: Array
    dfs: Array
    precision: Callable[[Array], Precision] | None = None

    @classmethod
    def of(cls, kind: str, model: LinearModel, known: Mask) -> "Estimates":
        """Take the ``known`` parameters of a regression."""
        duals, sandwich, r = model.duals, model.sandwich, model.effects.shape[1]
        centre = np.where(known, model.effects.T @ duals, np.nan)
        if sandwich is None:
            noise, df = model.errors
            root = np.einsum("cl,dk->ldck", psd_root(noise), duals).reshape(-1, r, len(known))
            return cls(kind, centre, root, np.ones(len(known)), np.full(len(known), df.min()))

        def precision(contrasts: Array) -> Precision:
            u, s, _ = np.linalg.svd(_unit(contrasts @ duals.T).T, full_matrices=False)
            basis = u[:, s > 1e-10] @ sandwich.standardized(u[:, s > 1e-10])
            return sandwich.precision(sandwich.dependence.u @ basis)

        a = sandwich.dependence.u @ duals
        factors, dfs = sandwich.corrections(a)
        centre[:, factors > MOST_CORRECTION] = np.nan
        return cls(kind, centre, sandwich.root(a, sandwich.resid), factors, dfs, precision)

    @classmethod
    def none(cls, kind: str, r: int) -> "Estimates":
        """Claim nothing at all."""
        return cls(kind, np.zeros((r, 0)), np.zeros((0, r, 0)), np.zeros(0), np.zeros(0))

    def with_fixed_terms(self, other: "Estimates", lead: int) -> "Estimates":
        """Take the fixed terms from far better estimates, which are nearly independent of these."""
        size, f = len(self.dfs), len(other.dfs)
        taken = (lead <= np.arange(size)) & (np.arange(size) < f)

        def padded(values: Array) -> Array:
            return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, size - f)])

        centre, factors, dfs = (
            np.where(taken, padded(getattr(other, name)), getattr(self, name))
            for name in ("centre", "factors", "dfs")
        )
        root = np.vstack([self.root * ~taken, padded(other.root) * taken])
        return Estimates(self.kind, centre, root, factors, dfs)

    @property
    def use_t(self) -> bool:
        """Whether the error variance has been estimated."""
        return bool(np.isfinite(self.dfs).all())

    @property
    def df(self) -> Array:
        """(r,) degrees of freedom for a predicted mean: the least of any parameter."""
        return np.full(len(self.centre), self.dfs.min())

    @property
    def cost(self) -> int:
        """Of a predicted mean's variance, for each cell of the data."""
        return len(self.root)

    involved = True  # every predictor has a part in a predicted mean's variance

    def params(self, equation: Equation) -> Array:
        """Return the (r, f + p) estimates."""
        return _padded(self.centre, equation)

    def standard_errors(self, equation: Equation) -> Array:
        """Return their standard errors."""
        return _padded(np.sqrt(np.sum(self.root**2, axis=0)) + 0 * self.centre, equation)

    def undetermined(self, equation: Equation, contrasts: Array) -> Mask:
        """Say which (c, r, f + p) contrasts involve a parameter that has no estimate."""
        return np.asarray((contrasts[:, np.isnan(self.params(equation))] != 0).any(axis=1))

    def t_null(self, equation: Equation) -> tuple[Array, Array]:
        """Return the factors and degrees of freedom of their t statistics."""
        return _padded(self.factors[None], equation), _padded(self.dfs[None], equation)

    def covariance_matrix(self, equation: Equation, responses: list[int]) -> Array:
        """Return the covariance of some responses' estimates, one response after another."""
        own, size = self.root[:, responses], self.params(equation).shape[1]
        known = np.isfinite(self.params(equation)[responses]).ravel()
        own = own[:, np.isfinite(self.centre[responses])]
        matrix = np.full((len(responses) * size,) * 2, np.nan)
        matrix[np.ix_(known, known)] = own.T @ own
        return matrix

    def mean_variances(self, equation: Equation, z: Array, centred: Array) -> Array:
        """Return the (n, r) variances of the predictions at z, and x less its fit to z."""
        own, slopes = np.split(self.root, [z.shape[1]], axis=2)
        terms = slopes @ centred.T + (own + slopes @ equation.x_on_fixed.T) @ z.T
        return np.asarray(np.sum(terms**2, axis=0).T)

    def contrast_root(self, equation: Equation, contrasts: Array) -> Array:
        """Return F such that F F' is the covariance of (c, r, f + p) contrasts."""
        return np.tensordot(contrasts[..., : len(self.dfs)], self.root, axes=([1, 2], [1, 2]))

    def wald_null(self, contrasts: Array, rank: int) -> ScaledF:
        """Return the distribution of the Wald statistic of contrasts with this rank."""
        rows = np.vstack(list(contrasts[..., : len(self.dfs)]))
        rows, used = rows[rows.any(axis=1)], rows.any(axis=0)
        df, factor = self.dfs[used].min(initial=np.inf), self.factors[used].max(initial=1.0)
        if self.kind not in ROBUST or not len(rows):
            mixes = int(np.clip(contrasts.any(axis=(0, 2)).sum(), 1, rank))
            return hotelling_lawley(mixes, rank / mixes, df)
        found = Precision(factor, df, df, 1) if self.precision is None else self.precision(rows)
        if found.factor > MOST_CORRECTION:
            return ScaledF(np.nan, rank, np.nan)
        size = max(rank, min(found.q, len(contrasts)))  # few clusters leave it of lower rank
        if size > max(found.df_wishart(size / found.q), 1):
            raise ValueError(
                f"a robust covariance cannot test {size} restrictions at once with so few "
                "independent rows or clusters; test fewer, or use anova()"
            )
        return found.wald_null(size)


def _unit(rows: Array) -> Array:
    return ratio(rows, np.sqrt(squares(rows))[:, None])


def _padded(values: Array, equation: Equation) -> Array:
    more = sum(equation.x_on_fixed.shape) - values.shape[1]
    return np.pad(values, [(0, 0), (0, more)], constant_values=np.nan)
