"""Least squares in orthonormal coordinates, where any linear hypothesis is a subspace."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.distributions import ScaledF
from sigmodels.inference.equation import Equation
from sigmodels.inference.noise import ErrorCovariance, NoiseModel
from sigmodels.inference.sandwich import MOST_CORRECTION, Sandwich
from sigmodels.linalg.arrays import TINY, Array, Index, Mask, ratio, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares

ESTIMABLE = 1e-6  # the share of a contrast that may lie where the data cannot see


class Test(NamedTuple):
    """An F statistic, with its degrees of freedom and its p-value."""

    df: float
    df_resid: float
    statistic: float
    pvalue: float

    @classmethod
    def of(cls, tau: float, null: ScaledF, size: float | None = None) -> "Test":
        """Refer a sum of squares to its distribution. A robust one is shown over its ``size``."""
        return cls(null.df, null.error_df, tau / (size or null.scale), null.sf(tau))


UNTESTED = Test(np.nan, np.nan, np.nan, np.nan)


def aliased(z: Array) -> Array:
    """Return the combinations of fixed columns that are 0, as they can be in groups' means."""
    _, s, axes = np.linalg.svd(ratio(z, np.sqrt(squares(z.T))), full_matrices=False)
    return np.asarray(axes[s < ESTIMABLE**2].T)


@dataclass(frozen=True)
class LinearModel:
    """A regression on d orthonormal columns U.

    Attributes
    ----------
    effects : (d, r) array
        U'Y.
    duals : (d, k) array
        Takes the effects to the first k parameters.
    unseen : (k, any) array
        The part of each parameter that the data cannot determine.
    resid, df : (any, r) array and int
        Rows with the residuals' cross-products, and their degrees of freedom.
    noise, ols : NoiseModel and LeastSquares
        What is assumed of the errors, and the problem whose responses these are.
    sandwich : Sandwich or None
        For robust inference.
    columns : (n, d) array or None
        U, unless it is that of ``ols``.
    """

    effects: Array
    duals: Array
    unseen: Array
    resid: Array
    df: int
    noise: NoiseModel
    ols: LeastSquares
    sandwich: Sandwich | None
    columns: Array | None = None

    @classmethod
    def of(
        cls, data: Dataset, equation: Equation, noise: NoiseModel, robust: str | None
    ) -> "LinearModel":
        """Regress on all of Z and X. Of the ``equation``, only the part for Z is used."""
        ols, (f, p) = data.ols, equation.x_on_fixed.shape
        own, slopes = equation.fixed_scores(np.eye(f)).T, ols.inverse_root / ols.x_scale
        slopes = slopes * (ols.x_squares > 0)
        duals = np.block([[own, np.zeros((f, p))], [-slopes @ equation.x_on_fixed.T, slopes]])
        effects = np.vstack([equation.fixed_root @ equation.y_on_fixed, ols.effects])
        unseen = np.pad(aliased(equation.fixed_root), [(0, p), (0, 0)])
        if ols.rank < np.count_nonzero(ols.x_squares):  # judged with every column of unit length
            axes = np.linalg.svd(ratio(ols.in_range[0], np.sqrt(ols.x_squares)))[2][ols.rank :]
            parts = ratio(np.vstack([-equation.x_on_fixed, np.eye(p)]), equation.x_length)
            unseen = np.hstack([unseen, ratio(parts @ axes.T, np.sqrt(squares(duals.T))[:, None])])
        sandwich = None
        if robust is not None:
            z, x, y = ols.split(data.rows, slice(0, data.rows.length))
            u = x @ ols.inverse_root.T
            sandwich = Sandwich.of(robust, data, np.hstack([z, u]), y - u @ ols.effects)
        return cls(effects, duals, unseen, ols.resid, ols.df_resid, noise, ols, sandwich)

    @classmethod
    def on(
        cls,
        u: Array,
        y: Array,
        data: Dataset,
        noise: NoiseModel,
        robust: str | None,
        removed: float | None = None,
    ) -> "LinearModel":
        """Regress on orthonormal columns that stand for no parameters."""
        resid, none = y - u @ (effects := u.T @ y), np.zeros((0, 0))
        sandwich = None if robust is None else Sandwich.of(robust, data, u, resid, removed)
        return cls(effects, none, none, resid, len(u) - u.shape[1], noise, data.ols, sandwich, u)

    @property
    def estimable(self) -> Mask:
        """Whether each parameter is determined."""
        return squares(self.unseen) < ESTIMABLE**2

    def beyond_others(self, tested: Index, untested: Index | None = None) -> Array:
        """Return a (d, q) basis for what some parameters add to all others but the ``untested``."""
        if untested is None or not len(untested):
            duals = self.duals[:, tested := tested[self.duals[:, tested].any(axis=0)]]
            duals = duals / np.sqrt(squares(duals.T))
            if self.unseen.size and len(tested):
                combinations, s, _ = np.linalg.svd(self.unseen[tested])
                duals = duals @ combinations[:, np.sum(s > ESTIMABLE) :]
            return np.linalg.qr(duals)[0] if len(tested) > 1 else duals
        both, outer = self.beyond_others(np.append(tested, untested)), self.beyond_others(untested)
        u, s, _ = np.linalg.svd(both - outer @ (outer.T @ both), full_matrices=False)
        return np.asarray(u[:, s > 0.5])

    def beyond_span(self, coding: Array) -> Array:
        """Return a basis for what the model adds to some (k, any) parameter vectors."""
        fitted = np.linalg.lstsq(
            (self.duals / (unit := np.linalg.norm(self.duals, axis=0).clip(TINY))).T,
            coding / unit[:, None],
        )[0]
        u, s, _ = np.linalg.svd(ratio(fitted, np.sqrt(squares(fitted.T))))
        return np.asarray(u[:, np.sum(s > 1e-9) :])

    def tests(
        self, basis: Array, views: list[int | None], fitted: Array | float = 0.0
    ) -> list[Test]:
        """Test that the effects along a basis are as ``fitted``, in each view of the responses."""
        if not (q := basis.shape[1]):
            return [UNTESTED._replace(df=0.0)] * len(views)
        effects, found = basis.T @ (self.effects - fitted), []
        if self.sandwich is not None:
            turn = self.sandwich.standardized(basis)
            a, effects = self.sandwich.dependence.u @ (basis @ turn), turn.T @ effects
            precision = self.sandwich.precision(a)
        for view in views:
            mix, null = self._yardstick(view, q)
            if not mix.size or (self.sandwich is not None and precision.factor > MOST_CORRECTION):
                found.append(UNTESTED)
            elif self.sandwich is None:
                found.append(Test.of(float(np.sum((effects @ mix) ** 2)), null))
            else:
                parts = effects @ mix, self.sandwich.resid @ mix
                found.append(Test.of(*self.sandwich.test(a, precision, *parts), parts[0].size))
        return found

    @lazy
    def errors(self) -> tuple[Array, Array]:
        """The (r, r) error covariance and its (r,) degrees of freedom."""
        return self.noise.of_residuals(self.ols, self.resid, self.df)

    def _yardstick(self, view: int | None, q: int) -> tuple[Array, ScaledF]:
        """Return what whitens the responses in view, and the null distribution on q df."""
        if view is None and self.effects.shape[1] > 1:
            forward = self._joint.whitening.forward
            return forward[:, forward.any(axis=0)], self._joint.trace_null(q * self._joint.rank)
        (noise, df), j = self.errors, view or 0
        mix = ratio(np.eye(len(df), 1, -j), np.sqrt(noise[j, j]))
        return mix[:, mix.any(axis=0)], ScaledF(q, q, df[j])

    @lazy
    def _joint(self) -> ErrorCovariance:
        return self.noise.error_covariance(self.ols, self.resid, self.df)
