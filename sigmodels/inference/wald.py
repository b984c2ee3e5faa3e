"""Joint inference on several contrasts: the Wald statistic and its null distribution."""

from dataclasses import dataclass

import numpy as np

from sigmodels.inference.distributions import ScaledF
from sigmodels.inference.equation import Equation
from sigmodels.inference.estimates import Estimates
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
