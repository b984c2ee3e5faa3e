"""Inference on some columns where the predictors are too many for least squares.

The few predictors that could most mislead are controlled for as fixed effects. All are then taken
as a random effect, as in ridge regression, and the rows are whitened by the covariance that this
gives them. What is left is a small regression with residuals to spare.
"""

from dataclasses import dataclass, replace

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.equation import Equation
from sigmodels.inference.linear_model import UNTESTED, LinearModel, Test
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.sandwich import Sandwich
from sigmodels.inference.sphericity import sphericity
from sigmodels.linalg.arrays import Array, Index, column_squares, qr_triangle, ratio, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.tolerances import LOST_IN_SQUARES

COMPONENTS = np.array([1, 3, 8, 21])  # how many of a set's principal components are tested at once


@dataclass(frozen=True)
class MixedModel:
    """Every row of a data set: orthonormal Z, and X and Y with Z taken out."""

    z: Array
    x: Array
    y: Array
    data: Dataset
    noise: NoiseModel
    robust: str | None

    @classmethod
    def of(cls, data: Dataset, noise: NoiseModel, robust: str | None) -> "MixedModel":
        """Read the rows. If they were compressed, zeros stand for the rest."""
        rows = data.rows
        parts = data.ols.split(rows, slice(0, rows.length))
        z, x, y = (np.pad(part, [(0, max(rows.nobs - rows.length, 0)), (0, 0)]) for part in parts)
        return cls(z, x, y, data, replace(noise, variance=None), robust)

    def of_fixed_terms(self, equation: Equation) -> LinearModel:
        """Return the regression whose first parameters are those of Z."""
        (n, f), ols, lead = self.z.shape, self.data.ols, int(equation.intercept)
        z = self.z @ equation.fixed_root
        with_z = self.z[:, lead:] @ (ols.fixed_root @ ols.x_on_fixed)[lead:] / ols.x_scale
        x, y = self.x + with_z, self.y + z @ equation.y_on_fixed
        # A confounder predicts a fixed term, or the response, or is no confounder.
        controls = forward_selection(x, self.z[:, lead:], (n - f) // 6)
        controls = np.union1d(controls, forward_selection(self.x, self._unit_y, (n - f) // 6))
        basis = _independent(self.x[:, controls])
        penalty, _, _ = _most_likely(self._kernel, np.hstack([self.z, basis]), self.y)
        values, vectors = np.linalg.eigh(x @ x.T)
        whitener = vectors / np.sqrt(1 + np.maximum(values, 0) / penalty) @ vectors.T
        # Each control is kept with its own share of Z, so that Z's coefficients keep their meaning.
        own = x[:, controls] @ np.linalg.lstsq(self.x[:, controls], basis)[0]
        u, triangle = np.linalg.qr(whitener @ np.hstack([z, own]))
        return self.regression(u, whitener @ y, np.linalg.inv(triangle)[:f].T)

    def test(self, columns: Index, view: int | None) -> Test:
        """Test that a set of predictors adds nothing to the others."""
        (n, f), own = self.z.shape, self.x[:, columns]
        responses = slice(None) if view is None else [view]
        kernel = own @ own.T
        leading = own if len(columns) <= 8 else _components(own, kernel, 8)
        fixed, whitener = self.z, np.eye(n)
        if len(columns) < self.x.shape[1]:
            controls = forward_selection(self.x, leading, (n - f) // 4, columns)
            fixed = np.hstack([self.z, _independent(self.x[:, controls])])
            others = self._kernel - kernel
            if column_squares(own).sum() > 1e3 * others.trace():  # or rounding would be all of it
                others = (rest := np.delete(self.x, columns, axis=1)) @ rest.T
            penalty, values, vectors = _most_likely(others, fixed, self.y[:, responses])
            whitener = vectors / np.sqrt(1 + values / penalty) @ vectors.T
        off = own - fixed @ (fixed.T @ own)
        if column_squares(off).sum() <= 1e-18 * column_squares(own).sum():
            return UNTESTED._replace(df=0.0)
        own, y = whitener @ off, whitener @ (self.y - fixed @ (fixed.T @ self.y))
        u, s, _ = np.linalg.svd(own if len(columns) <= n else qr_triangle(own.T).T, False)
        df, rank = n - fixed.shape[1], int(np.sum(s > 1e-9 * s[0]))
        found = []
        for k in np.unique(np.minimum(COMPONENTS, max(min(rank, df // 2), 1))):
            model = self.regression(np.hstack([fixed, u[:, :k]]), y)
            found += model.tests(np.eye(n - df + k, k, df - n), [view])
        if rank > 1 and self.robust is None:
            effects = u[:, :rank].T @ y[:, responses]
            e = np.vstack([effects, y[:, responses] - u[:, :rank] @ effects])
            floor = np.sqrt(self.data.ols.y_squares[responses])
            score = sphericity(e, s[:rank] ** 2, s[:rank] ** 2, df - min(rank, df), floor)
            found.append(Test(np.nan, np.nan, score[0], score[2]))
        least = float(np.fmin.reduce([each.pvalue for each in found]))
        best = min(
            (each for each in found if each.df == each.df), key=lambda t: t.pvalue, default=UNTESTED
        )
        return best._replace(pvalue=min(len(found) * least, 1.0))

    def likeliest(self, view: int | None) -> Index:
        """Return the few single predictors that are worth a test of their own."""
        y = self._unit_y if view is None else self._unit_y[:, [view]]
        alone = np.argsort(-ratio(squares(self.x.T @ y), column_squares(self.x)))[:3]
        return np.union1d(alone, forward_selection(self.x, y, 12))

    def regression(self, u: Array, y: Array, duals: Array | None = None) -> LinearModel:
        """Regress some responses on orthonormal columns."""
        effects, duals = u.T @ y, np.zeros((0, 0)) if duals is None else duals
        resid, unseen = y - u @ effects, np.zeros((duals.shape[1], 0))
        sandwich = None if self.robust is None else Sandwich.of(self.robust, self.data, u, resid)
        df = len(u) - u.shape[1]
        return LinearModel(effects, duals, unseen, resid, df, self.noise, self.data.ols, sandwich)

    @lazy
    def _kernel(self) -> Array:
        return self.x @ self.x.T

    @property
    def _unit_y(self) -> Array:
        return ratio(self.y, np.sqrt(column_squares(self.y)))


def forward_selection(x: Array, targets: Array, most: int, barred: Index | None = None) -> Index:
    """Pick columns while each explains more of what is left than the best of p would by chance."""
    (n, p), total = x.shape, column_squares(x)
    left, cross, remaining = total.copy(), targets.T @ x, float(np.sum(targets**2))
    if barred is not None:
        left[barred] = 0.0
    chosen, loadings, floor = list[int](), np.zeros((most, p)), 1e-12 * remaining
    while len(chosen) < most and remaining > floor:
        gains = ratio(column_squares(cross), left * (left > 1e3 * LOST_IN_SQUARES * total))
        best, k = int(gains.argmax()), len(chosen)
        if gains[best] <= remaining * 2 * np.log(max(p, 2)) / n:
            break
        loadings[k] = (x[:, best] @ x - loadings[:k, best] @ loadings[:k]) / np.sqrt(left[best])
        cross -= np.outer(cross[:, best] / np.sqrt(left[best]), loadings[k])
        left, remaining = left - loadings[k] ** 2, remaining - gains[best]
        chosen.append(best)
    return np.array(chosen, dtype=np.intp)


def _most_likely(kernel: Array, fixed: Array, y: Array) -> tuple[float, Array, Array]:
    """Return the penalty of greatest restricted likelihood, and the kernel's spectrum off Z."""
    rest = np.linalg.qr(fixed, mode="complete")[0][:, fixed.shape[1] :]
    values, vectors = np.linalg.eigh(rest.T @ kernel @ rest)
    values, vectors = np.maximum(values, 0.0), rest @ vectors
    top = max(values[-1], LOST_IN_SQUARES * kernel.trace()) or 1.0
    least = max(values[0] / 30, 1e-12 * kernel.trace() or 1.0)
    penalties = np.geomspace(min(least, top), 1e3 * top, 120)
    left = penalties[:, None] / (values + penalties[:, None])
    rss = left @ (vectors.T @ y) ** 2
    rss = rss[:, rss.all(axis=0)]
    deviance = len(values) * np.log(rss).sum(axis=1) - rss.shape[1] * np.log(left).sum(axis=1)
    return float(penalties[deviance.argmin()]), values, vectors


def _components(x: Array, kernel: Array, count: int) -> Array:
    """Return the leading principal components' scores."""
    if x.shape[1] < len(x):
        return x @ np.linalg.eigh(x.T @ x)[1][:, -count:]
    values, vectors = np.linalg.eigh(kernel)
    return np.asarray((vectors * np.sqrt(np.abs(values)))[:, -count:])


def _independent(x: Array) -> Array:
    """Return an orthonormal basis for some columns."""
    u, s, _ = np.linalg.svd(ratio(x, np.sqrt(column_squares(x))), full_matrices=False)
    return np.asarray(u[:, s > 1e-8])
