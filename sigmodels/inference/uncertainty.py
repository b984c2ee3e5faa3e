"""The uncertainty of a model's coefficients, or of its predictions."""

from dataclasses import dataclass

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.distributions import ScaledF, hotelling_lawley
from sigmodels.inference.equation import Equation
from sigmodels.linalg.arrays import Array, Mask, ratio, squares
from sigmodels.linalg.tolerances import UNSEEN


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
