"""The uncertainty of coefficients and of predictions, and Wald's test from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sigmodels.inference.covariance import Covariance, psd_root
from sigmodels.inference.distributions import ScaledF, hotelling_lawley
from sigmodels.inference.equation import Equation
from sigmodels.inference.linear_model import LinearModel
from sigmodels.inference.sandwich import MOST_CORRECTION, Precision
from sigmodels.linalg.arrays import UNSEEN, Array, Mask, ratio, squares
from sigmodels.options import ROBUST


@dataclass(frozen=True)
class Uncertainty:
    """All that an interval needs.

    Attributes
    ----------
    kind : str
        The ``cov_type`` that it comes from.
    centre : (r, p) array
        The coefficients that it belongs to, for the scaled predictors.
    covariance : Covariance
        Theirs.
    noise : (r,) array
        The error variance.
    df : (r,) array
        The degrees of freedom for t; infinite for the normal.
    pooled : bool
        Whether one estimate of the error variance serves all responses.
    missed : (r,) array
        A variance added to every predicted mean, for signal that the fit may have missed.
    """

    kind: str
    centre: Array
    covariance: Covariance
    noise: Array
    df: Array
    pooled: bool
    missed: Array

    @classmethod
    def of(
        cls, kind: str, centre: Array, covariance: Covariance, noise: Array, df: Array, pooled: bool
    ) -> "Uncertainty":
        """Take the (r, r) error covariance, and suppose that no signal has been missed."""
        return cls(kind, centre, covariance, noise.diagonal(), df, pooled, np.zeros(len(df)))

    @property
    def use_t(self) -> bool:
        """Whether the error variance has been estimated."""
        return bool(np.isfinite(self.df).all())

    @property
    def cost(self) -> int:
        """Of a predicted mean's variance, for each cell of the data."""
        return len(self.covariance.basis) + len(self.covariance.terms)

    @property
    def involved(self) -> Mask:
        """Whether each predictor has any part in a predicted mean's variance."""
        own = self.covariance
        return np.asarray(own.basis.any(axis=0) | own.terms.any(axis=(0, 1)) | own.null_sd.any())

    def params(self, equation: Equation) -> Array:
        """Return the (r, f + p) parameters that it is about."""
        complete = equation.unbiased if self.kind == "classical" else equation.with_fixed
        return complete(self.centre / equation.x_scale)

    def standard_errors(self, equation: Equation) -> Array:
        """Return their standard errors."""
        fixed = self.mean_variances(
            equation, np.eye(len(equation.fixed_root)), -equation.x_on_fixed
        )
        slopes = self.covariance.variances() / equation.x_scale[:, None] ** 2
        errors = np.sqrt(np.vstack([fixed, slopes]).T)
        if self._leaves_some_open:
            fixed = self._off_basis(equation.x_on_fixed / equation.x_scale)
            errors[:, np.append(fixed, squares(self.covariance.basis.T) < 1 - UNSEEN)] = np.nan
        return errors

    def undetermined(self, equation: Equation, contrasts: Array) -> Mask:
        """Say which (c, r, f + p) contrasts dependent predictors leave open to least squares."""
        if not self._leaves_some_open:
            return np.zeros(len(contrasts), bool)
        z, x = np.split(contrasts, [len(equation.fixed_root)], axis=2)
        slopes = (x - z @ equation.x_on_fixed) / equation.x_scale
        return np.asarray(self._off_basis(slopes).any(axis=1))

    @property
    def _leaves_some_open(self) -> bool:
        return self.kind == "classical" and bool(self.covariance.null_sd.any())

    def _off_basis(self, x: Array) -> Mask:
        return squares(x @ self.covariance.basis.T) < (1 - UNSEEN) * squares(x)

    def t_null(self, equation: Equation) -> tuple[Array, Array]:
        """Return the factors, which are 1, and the degrees of freedom of their t statistics."""
        return np.ones((1, 1)), self.df[:, None]

    def covariance_matrix(self, equation: Equation, responses: list[int]) -> Array:
        """Return the covariance of some responses' parameters, one response after another."""
        (f, p), shown, scale = equation.x_on_fixed.shape, len(responses), equation.x_scale
        out, covariance = np.empty((shown, f + p, shown, f + p)), self.covariance
        fixed, length = -equation.x_on_fixed / scale, max(min(2**21 // (p * shown + 1), p // 8), 1)
        for i, c in enumerate(responses):
            for start in range(0, p, length):  # so that nothing but the answer is large
                rows = np.eye(min(length, p - start), p, start) / scale
                slopes = covariance.with_slopes(rows, c, responses) / scale
                out[i, f + start : f + start + length, :, f:] = slopes
            out[i, :f, :, f:] = covariance.with_slopes(fixed, c, responses) / scale
            out[:, f:, i, :f] = np.moveaxis(out[i, :f, :, f:], 0, 2)
        own = equation.fixed_scores(np.eye(f)) * np.sqrt(self.noise[responses, None, None])
        out[:, :f, :, :f] = covariance.among(fixed, responses, own)
        return out.reshape(shown * (f + p), -1)

    def mean_variances(self, equation: Equation, z: Array, centred: Array) -> Array:
        """Return the (n, r) variances of the predictions at z, and x less its fit to z."""
        slopes = self.covariance.variances(centred / equation.x_scale)
        return slopes + np.outer(squares(equation.fixed_scores(z)), self.noise) + self.missed

    def mean_df(self, equation: Equation, z: Array, centred: Array) -> Array:
        """Return their degrees of freedom, which are the same for every row."""
        return self.df

    def contrast_root(self, equation: Equation, contrasts: Array) -> Array:
        """Return F such that F F' is the covariance of (c, r, f + p) contrasts."""
        z, x = np.split(contrasts, [len(equation.fixed_root)], axis=2)
        own = equation.fixed_scores(z) * np.sqrt(self.noise)[:, None]
        return self.covariance.root((x - z @ equation.x_on_fixed) / equation.x_scale, own)

    def wald_null(self, contrasts: Array, rank: int) -> ScaledF:
        """Return the distribution of the Wald statistic of contrasts with this rank.

        It is exact where they lie in one mix of the responses, or are the same for each.
        """
        df, mixes = self.df[contrasts.any(axis=(0, 2))].min(initial=self.df.max()), 1
        if not self.pooled and rank > 1:
            by_response = contrasts.swapaxes(0, 1).reshape(contrasts.shape[1], -1)
            by_response = ratio(by_response, np.sqrt(squares(by_response))[:, None])
            spanned = self.covariance.correlation @ (by_response @ by_response.T)
            mixes = int(np.clip(np.linalg.matrix_rank(spanned, tol=1e-10), 1, rank))
        return hotelling_lawley(mixes, rank / mixes, df)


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
    axes : (k, k) array, optional
        For predicted means. It takes a row to independent parts of its variance, and the factors
        and degrees of freedom are then of those parts.
    precision : callable, optional
        Gives the like for any (q, k) contrasts. A saved model takes the least degrees of
        freedom and the greatest factor among the parameters in them.
    """

    kind: str
    centre: Array
    root: Array
    factors: Array
    dfs: Array
    axes: Array | None = None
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
        return cls(kind, centre, sandwich.root(a, sandwich.resid), factors, dfs, None, precision)

    @classmethod
    def for_means(cls, kind: str, model: LinearModel) -> "Estimates":
        """Take a regression's uncertainty along axes that part a few rows' effects from the rest.

        A row then loses degrees of freedom to a small level only if it is of that level.
        """
        if (sandwich := model.sandwich) is None:
            return cls.of(kind, model, np.ones(model.duals.shape[1], bool))
        u = (dependence := sandwich.dependence).u
        leverage = squares(u) + dependence.block_sums(squares(u))[dependence.codes]
        turn = np.linalg.eigh((u.T * leverage) @ u)[1]
        factors, dfs = sandwich.corrections(a := u @ turn)
        root = sandwich.root(a, sandwich.resid) * np.sqrt(np.minimum(factors, MOST_CORRECTION))
        axes, spare = turn.T @ model.duals, model.duals.shape[1] - len(dfs)
        parts = np.pad(factors, (0, spare)), np.pad(dfs, (0, spare), mode="edge")
        centre = model.effects.T @ model.duals
        return cls(kind, centre, root @ axes, *parts, np.pad(axes, [(0, spare), (0, 0)]))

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
        """(r,) degrees of freedom that no predicted mean has fewer than."""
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

    def mean_df(self, equation: Equation, z: Array, centred: Array) -> Array:
        """Return their degrees of freedom, as if the estimates of their parts erred together."""
        if self.axes is None:
            return np.asarray(self.df)
        own, slopes = np.split(self.axes, [z.shape[1]], axis=1)
        parts = (centred @ slopes.T + z @ (own + slopes @ equation.x_on_fixed.T).T) ** 2
        df = ratio(parts.sum(axis=1), parts @ self.dfs**-0.5) ** 2
        return np.asarray(np.maximum(df, self.dfs.min())[:, None])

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


@dataclass(frozen=True)
class Wald:
    """The estimates of c contrasts, with a covariance of rank a.

    Attributes
    ----------
    effect, sd : (c,) arrays
    root : (c, a) array
        Columns with the covariance as their cross-products.
    whitener : (a, c) array
        A left inverse of the root.
    null : ScaledF
        The distribution of the statistic at the true values.
    """

    effect: Array
    sd: Array
    root: Array
    whitener: Array
    null: ScaledF

    @classmethod
    def of(cls, equation: Equation, about: Uncertainty | Estimates, contrasts: Array) -> "Wald":
        """Estimate (c, r, f + p) contrasts of the parameters."""
        root = about.contrast_root(equation, contrasts)
        sd = np.sqrt(squares(root))
        u, s, _ = np.linalg.svd(ratio(root, sd[:, None]), full_matrices=False)
        u, s = u[:, s > 1e-10], s[s > 1e-10]
        effect, null = (
            effects_of(equation, about, contrasts),
            about.wald_null(contrasts, max(len(s), 1)),
        )
        return cls(effect, sd, sd[:, None] * u * s, ratio((u / s).T, sd), null)

    def statistic(self, values: Array) -> float:
        """Return the squared distance of hypothetical values; infinite where nothing varies."""
        offset = values - self.effect
        if np.isnan(offset).any():
            return np.nan
        white = self.whitener @ offset
        if len(white) < len(offset):
            size = self.sd + np.abs(self.effect) + np.abs(offset)
            if (np.abs(offset - self.root @ white) > 1e-8 * size).any():
                return np.inf
        return float(squares(white))


def t_statistics(effects: Array, sd: Array) -> Array:
    """Divide by standard errors. Where one is 0, an effect of 0 gives 0, and any other infinity."""
    return np.where((sd == 0) & (effects != 0), np.copysign(np.inf, effects), ratio(effects, sd))


def effects_of(equation: Equation, about: Uncertainty | Estimates, contrasts: Array) -> Array:
    """Return the estimates of contrasts; NaN for any that involves a parameter which has none."""
    params = about.params(equation)
    unknown = (contrasts[:, np.isnan(params)] != 0).any(axis=1)
    return np.where(unknown, np.nan, np.tensordot(contrasts, np.nan_to_num(params), axes=2))
