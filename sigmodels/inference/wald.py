"""Joint inference on several contrasts: the Wald statistic and its null distribution."""

from dataclasses import dataclass

import numpy as np

from sigmodels.inference.distributions import ScaledF, hotelling_lawley
from sigmodels.inference.equation import Equation
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.linalg.arrays import Array, ratio, squares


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
    def of(cls, equation: Equation, about: Uncertainty, contrasts: Array) -> "Wald":
        """Estimate (c, r, f + p) contrasts of the parameters."""
        root = equation.contrast_root(about, contrasts)
        sd = np.sqrt(squares(root))
        u, s, _ = np.linalg.svd(ratio(root, sd[:, None]), full_matrices=False)
        u, s = u[:, s > 1e-10], s[s > 1e-10]
        effect = np.tensordot(contrasts, equation.params(about), axes=2)
        rank, df = max(len(s), 1), error_df(about, contrasts).min()
        # Exact where the contrasts lie in one mix of the responses, or are the same for each.
        mixes = 1 if about.pooled else _response_rank(about, contrasts)
        null = hotelling_lawley(min(mixes, rank), rank / min(mixes, rank), df)
        return cls(effect, sd, sd[:, None] * u * s, ratio((u / s).T, sd), null)

    def statistic(self, values: Array) -> float:
        """Return the squared distance of hypothetical values; infinite where nothing varies."""
        offset = values - self.effect
        white = self.whitener @ offset
        if len(white) < len(offset):
            size = self.sd + np.abs(self.effect) + np.abs(offset)
            if (np.abs(offset - self.root @ white) > 1e-8 * size).any():
                return np.inf
        return float(squares(white))


def t_statistics(effects: Array, sd: Array) -> Array:
    """Divide by standard errors. Where one is 0, an effect of 0 gives 0, and any other infinity."""
    return np.where((sd == 0) & (effects != 0), np.copysign(np.inf, effects), ratio(effects, sd))


def error_df(about: Uncertainty, contrasts: Array) -> Array:
    """Return each contrast's degrees of freedom: the least among the responses in it."""
    return np.asarray(np.where(contrasts.any(axis=2), about.df, about.df.max()).min(axis=1))


def _response_rank(about: Uncertainty, contrasts: Array) -> int:
    by_response = contrasts.swapaxes(0, 1).reshape(contrasts.shape[1], -1)
    by_response = ratio(by_response, np.sqrt(squares(by_response))[:, None])
    spanned = about.covariance.correlation @ (by_response @ by_response.T)
    return max(int(np.linalg.matrix_rank(spanned, tol=1e-10)), 1)
