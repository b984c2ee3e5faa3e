"""Inference on some columns where the predictors are too many for least squares.

The few predictors that could most mislead are controlled for as fixed effects: those that best
reproduce the tested columns, and those that best predict the response. The others are taken as a
random effect, as in ridge regression, and the rows are whitened by the covariance that this gives
them. What is left is a small regression with residuals to spare.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.equation import Equation
from sigmodels.inference.likelihood_ratio import likelihood_ratio
from sigmodels.inference.linear_model import UNTESTED, LinearModel, Test, aliased
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.sandwich import Sandwich
from sigmodels.linalg.arrays import (
    LOST_IN_SQUARES,
    Array,
    Index,
    column_squares,
    orthonormal_basis,
    qr_triangle,
    ratio,
    squares,
)
from sigmodels.linalg.lazy import lazy

# A predictor picked for the response by chance takes noise out of the residuals, and so flatters
# every test. One picked for a tested column only costs power. So the first need this much more.
FOR_RESPONSE = 2.0


def forward_selection(
    x: Array, targets: Array, most: int, barred: Index | None = None, margin: float = 0.0
) -> Index:
    """Pick columns while each gains more deviance than 2 log p, the best by chance, + margin."""
    (n, p), total = x.shape, column_squares(x)
    left, cross, remaining = total.copy(), targets.T @ x, float(np.sum(targets**2))
    if barred is not None:
        left[barred] = 0.0
    chosen, loadings, floor = list[int](), np.zeros((most, p)), 1e-12 * remaining
    while len(chosen) < min(most, p) and remaining > floor:
        gains = ratio(column_squares(cross), left * (left > 1e3 * LOST_IN_SQUARES * total))
        best, k = int(gains.argmax()), len(chosen)
        if (
            gains[best]
            <= remaining * (2 * np.log(max(int(np.count_nonzero(total)), 2)) + margin) / n
        ):
            break
        loadings[k] = (x[:, best] @ x - loadings[:k, best] @ loadings[:k]) / np.sqrt(left[best])
        cross -= np.outer(cross[:, best] / np.sqrt(left[best]), loadings[k])
        left, remaining = left - loadings[k] ** 2, remaining - gains[best]
        chosen.append(best)
    return np.array(chosen, dtype=np.intp)


def best_predictors(fixed: Array, x: Array, y: Array, kernel: Array) -> Index:
    """Pick the columns of x that best predict y, where both have had the fixed columns taken out.

    In a spectrum the few large components lead forward selection astray. So it is run twice more,
    on rows whitened by the random effect that the picks before it leave.
    """
    most = (len(x) - fixed.shape[1]) // 8
    picks = [forward_selection(x, y, most, margin=FOR_RESPONSE)]
    effect = RandomEffect.of(kernel, fixed, y)
    picks.append(forward_selection(effect.whiten(x), effect.whiten(y), most, margin=FOR_RESPONSE))
    if len(picks[-1]):
        left = RandomEffect.of(kernel, np.hstack([fixed, x[:, picks[-1]]]), y)
        whiten = effect._replace(penalty=left.penalty).whiten
        picks.append(forward_selection(whiten(x), whiten(y), most, margin=FOR_RESPONSE))
    return np.unique(np.concatenate(picks))


class RandomEffect(NamedTuple):
    """Var(y) = s^2 (I + K / penalty) off some fixed columns, with K = X X'.

    Attributes
    ----------
    values, vectors : arrays
        The spectrum of K off the fixed columns.
    penalty : float
        That of greatest restricted likelihood.
    gain : float
        In deviance, over having no random effect.
    """

    values: Array
    vectors: Array
    penalty: float
    gain: float

    @classmethod
    def of(cls, kernel: Array, fixed: Array, y: Array, pooled: bool = False) -> "RandomEffect":
        """Estimate it from (n, r) responses, each with its own variance unless ``pooled``."""
        rest = np.linalg.qr(fixed, mode="complete")[0][:, fixed.shape[1] :]
        values, vectors = np.linalg.eigh(rest.T @ kernel @ rest)
        values, vectors = np.maximum(values, 0.0), rest @ vectors
        top = max(values[-1], LOST_IN_SQUARES * kernel.trace()) or 1.0
        least = max(values[0] / 30, 1e-12 * kernel.trace() or 1.0)
        penalties = np.geomspace(min(least, top), 1e3 * top, 120)
        left = penalties[:, None] / (values + penalties[:, None])
        rss = left @ (vectors.T @ y) ** 2
        rss = np.repeat(rss.sum(axis=1, keepdims=True), y.shape[1], axis=1) if pooled else rss
        rss = rss[:, rss.all(axis=0)]
        deviance = len(values) * np.log(rss).sum(axis=1) - rss.shape[1] * np.log(left).sum(axis=1)
        best = deviance.argmin()
        return cls(values, vectors, float(penalties[best]), float(deviance[-1] - deviance[best]))

    def whiten(self, a: Array) -> Array:
        """Take the fixed columns out of a, and whiten it by the symmetric root, row for row."""
        return self.vectors / np.sqrt(1 + self.values / self.penalty) @ (self.vectors.T @ a)

    def predict(self, a: Array) -> Array:
        """Return the ridge fit to a."""
        return self.vectors * (self.values / (self.values + self.penalty)) @ (self.vectors.T @ a)


# A propensity is smoothed twice if the predictors explain the term better than chance does one time
# in five, in deviance, and that widens an interval by no more than this.
SOME_GAIN, MOST_WIDENING = 0.7, 1.5
WILD = 3.0  # an estimate with so many times the standard error of another is ever less heeded


@dataclass(frozen=True)
class MixedModel:
    """Every row of a data set, with any correlation that a robust ``cov_type`` allows taken out.

    Attributes
    ----------
    z, x, y : arrays
        The fixed columns, the centred predictors and the responses.
    removed : float
        That correlation.
    """

    z: Array
    x: Array
    y: Array
    data: Dataset
    noise: NoiseModel
    robust: str | None
    removed: float
    _picked: dict[int | None, Index] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: Dataset, equation: Equation, noise: NoiseModel, robust: str | None
    ) -> "MixedModel":
        """Read the rows. If they were compressed, zeros stand for the rest."""
        rows, ols, lead = data.rows, data.ols, int(equation.intercept)
        parts = ols.split(rows, slice(0, rows.length))
        u, x, y = (np.pad(part, [(0, max(rows.nobs - rows.length, 0)), (0, 0)]) for part in parts)
        z, in_x = u @ equation.fixed_root, (ols.fixed_root @ ols.x_on_fixed)[lead:] / ols.x_scale
        x = (x + u[:, lead:] @ in_x) * (ols.x_squares > 0)  # what follows from Z has no part
        y, removed = y + z @ equation.y_on_fixed, 0.0
        if robust is not None:  # or chance likenesses between clusters would pass for effects
            dependence = Sandwich.of(robust, data, u, _off(u, y)).dependence
            (z, x, y), removed = map(dependence.decorrelate, (z, x, y)), dependence.rho
        return cls(z, x, y, data, replace(noise, variance=None), robust, removed)

    @lazy
    def of_fixed_terms(self) -> LinearModel:
        """The regression whose first parameters are those of Z.

        Many predictors together can confound a term though none does alone. So its propensity,
        which is its ridge fit to them all, is controlled for as well.
        """
        (n, f), u, lead = self.z.shape, self._off_z[0], int(self.data.rows.intercept)
        constant, terms, kernel = u[:, :lead], u[:, lead:], self._whole_kernel
        picked = forward_selection(_off(constant, self.x), terms, (n - f) // 6)
        controls = self.x[:, np.union1d(picked, self._best(None))]
        plain, own = self._controlled(controls), np.arange(lead, f)
        if not 0 < f - lead <= (n - f) // 8:
            return plain
        effect = RandomEffect.of(kernel, constant, terms, pooled=True)
        gain, smooth = effect.gain, effect.predict
        controls = np.hstack([controls, propensity := smooth(terms)])
        guarded = self._controlled(controls)
        if gain > SOME_GAIN:  # smoothing it again allows for error in its own penalty
            twice = self._controlled(np.hstack([controls, smooth(propensity)]))
            affordable = _variance_ratio(twice, guarded, own) <= MOST_WIDENING**2
            guarded = twice if affordable else guarded
        return _reconciled(plain, guarded, own)

    def test(self, columns: Index, view: int | None) -> Test:
        """Test that a set of predictors adds nothing to the others."""
        (n, f), (fixed, x, y) = self.z.shape, self._off_z
        own, responses = x[:, columns], in_view(view)
        length = column_squares(own).sum()
        if len(columns) < x.shape[1]:
            kernel = own @ own.T
            picked = np.union1d(
                forward_selection(x, _components(own, kernel, 8), (n - f) // 4, columns),
                np.setdiff1d(self._best(view), columns),
            )
            fixed, others = (
                np.hstack([fixed, orthonormal_basis(x[:, picked])]),
                self._kernel - kernel,
            )
            if length > 1e3 * others.trace():  # or rounding would be all of it
                others = (rest := np.delete(x, columns, axis=1)) @ rest.T
            if column_squares(_off(fixed, own)).sum() <= 1e-18 * length:
                return UNTESTED._replace(df=0.0)
            whiten = RandomEffect.of(others, fixed, y[:, responses]).whiten
            own, y = whiten(own), whiten(y)
        return self._best_test(fixed, own, y, view) if length else UNTESTED._replace(df=0.0)

    def test_beyond(self, rotations: Array, coef: Array, view: int | None) -> Test:
        """Test that the predictors add nothing to a fit, whose directions are taken as fixed."""
        z, x, y = self._off_z
        fixed = np.hstack([z, orthonormal_basis(x @ rotations.T)])
        return self._best_test(fixed, _off(fixed, x), _off(fixed, y - x @ coef.T), view)

    def likeliest(self, view: int | None) -> Index:
        """Return the few single predictors that are worth a test of their own."""
        _, x, y = self._off_z
        y = _unit(y[:, in_view(view)])
        alone = np.argsort(-squares(_unit(x).T @ y))[:3]
        return np.unique(np.concatenate([alone, self._best(view), forward_selection(x, y, 12)]))

    def _best(self, view: int | None) -> Index:
        """Return the predictors that best predict the responses in view."""
        if view not in self._picked:
            u, x, y = self._off_z
            self._picked[view] = best_predictors(u, x, _unit(y[:, in_view(view)]), self._kernel)
        return self._picked[view]

    def _best_test(self, fixed: Array, own: Array, y: Array, view: int | None) -> Test:
        """Test one column by F, and more by the likelihood ratio of their own random effect."""
        (n, f), responses = fixed.shape, in_view(view)
        u, s, _ = np.linalg.svd(own if own.shape[1] <= n else qr_triangle(own.T).T, False)
        u, s = u[:, s > 1e-9 * s[0]], s[s > 1e-9 * s[0]]
        if len(s) == 1 < n - f:
            model = self._regression(np.hstack([fixed, u]), y)
            return model.tests(np.eye(f + 1, 1, -f), [view])[0]
        e, sizes = y[:, responses], np.sqrt(self.data.ols.y_squares[responses])
        found = likelihood_ratio(
            s**2, np.vstack([u.T @ e, _off(u, e)]), u[: len(s), :0], n - f, sizes
        )
        test = Test(1.0, np.inf, found.statistic, found.pvalue)
        if self.robust is None:
            return test
        # A fit to every row alike says nothing of products across rows, which are all the evidence.
        kept = np.minimum(
            found.shrinkage, s**2 / (s**2 + np.append(s, 0)[min((n - f) // 2, len(s))] ** 2)
        )
        kept -= kept.min() * (len(s) >= n - f)
        sandwich = Sandwich.of(self.robust, self.data, fixed, _unit(e), self.removed)
        robust = Test.of(*sandwich.score_test(u * np.sqrt(kept), _unit(e)))
        return max(test, robust, key=lambda each: each.pvalue)

    def _controlled(self, controls: Array) -> LinearModel:
        """Regress on Z and some controls by GLS."""
        off = _off(self._off_z[0], controls)
        # Each control keeps its own share of Z, so that Z's coefficients keep their meaning.
        columns = np.hstack([self.z, controls @ np.linalg.lstsq(off, orthonormal_basis(off))[0]])
        effect = RandomEffect.of(self._whole_kernel, columns, self._off_z[2])
        whiten = self._spectrum._replace(penalty=effect.penalty).whiten
        u, triangle = np.linalg.qr(whiten(columns))
        duals = np.linalg.inv(triangle)[: self.z.shape[1]].T
        model = self._regression(u, whiten(self.y))
        return replace(model, duals=duals, unseen=aliased(self.z))

    def _regression(self, u: Array, y: Array) -> LinearModel:
        return LinearModel.on(u, y, self.data, self.noise, self.robust, self.removed)

    @lazy
    def _off_z(self) -> tuple[Array, Array, Array]:
        """An orthonormal basis for Z, and X and Y with it taken out."""
        u = np.linalg.qr(self.z)[0]
        x, y = _off(u, self.x), _off(u, self.y)
        return u, x * (self.data.ols.x_squares > 0), y * (self.data.ols.y_squares > 0)

    @lazy
    def _kernel(self) -> Array:
        return self._off_z[1] @ self._off_z[1].T

    @lazy
    def _whole_kernel(self) -> Array:
        return self.x @ self.x.T

    @lazy
    def _spectrum(self) -> RandomEffect:
        return RandomEffect.of(self._whole_kernel, self.z[:, :0], self.y)


def _reconciled(plain: LinearModel, guarded: LinearModel, terms: Index) -> LinearModel:
    """Join an estimate that is precise, but may be confounded, with one that is neither.

    The estimate leaves the plain one only as far as the two differ by more than chance, by Stein's
    rule, and hardly at all if the other is wild. Its variance is the guarded one's, plus half of
    their squared difference.
    """
    basis, duals = guarded.beyond_others(terms), guarded.duals[:, terms]
    difference = plain.duals[:, terms].T @ plain.effects - duals.T @ guarded.effects
    move = np.linalg.lstsq(duals.T @ basis, difference)[0]
    size = ratio(column_squares(move) / max(len(move), 1), guarded.errors[0].diagonal())
    precision = _variance_ratio(plain, guarded, terms)
    kept = np.clip(1 - ratio(1 - precision, size), 0, 1) * min(WILD**2 * precision, 1.0)
    effects = guarded.effects + basis @ move * (1 - kept)
    resid = guarded.resid * np.sqrt(1 + size / 2)
    sandwich = guarded.sandwich and replace(guarded.sandwich, resid=resid)
    return replace(guarded, effects=effects, resid=resid, sandwich=sandwich)


def _variance_ratio(model: LinearModel, other: LinearModel, terms: Index) -> float:
    """Compare some terms' variances in two models, on average, however the terms are coded."""
    units = np.linalg.pinv(other.duals[:, terms])
    return float(np.sum((model.duals[:, terms] @ units) ** 2) / len(terms))


def in_view(view: int | None) -> slice:
    """Return the columns of one response, or with None of all."""
    return slice(None) if view is None else slice(view, view + 1)


def _off(u: Array, a: Array) -> Array:
    return a - u @ (u.T @ a)


def _unit(a: Array) -> Array:
    return ratio(a, np.sqrt(column_squares(a)))


def _components(x: Array, kernel: Array, count: int) -> Array:
    """Return the leading principal components' scores."""
    if x.shape[1] < len(x):
        return x @ np.linalg.eigh(x.T @ x)[1][:, -count:]
    values, vectors = np.linalg.eigh(kernel)
    return np.asarray((vectors * np.sqrt(np.abs(values)))[:, -count:])
