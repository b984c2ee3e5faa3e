"""Ridge regression as a normal model, averaged over its penalty by marginal likelihood.

With coefficients drawn from N(0, s^2 / penalty), each z = U'y is N(0, s^2 (1 + S^2 / penalty)).
This is the model to fall back on where least squares leaves no residuals.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sigmodels.core.arrays import Array, ratio, squares
from sigmodels.core.problem import Problem

GRID_POINTS = 80


@dataclass(frozen=True)
class Ridge:
    """The posterior on a grid of L penalties.

    Attributes
    ----------
    penalties : (L,) array
    shrinkage : (L, m) array
        S^2 / (S^2 + penalty).
    variances, probabilities : (L, r) arrays
        Each response's error variance at each penalty, and the posterior of that penalty.
    evidence : float
        The log marginal likelihood, up to a constant.
    df : int
        The number of independent errors.
    """

    penalties: Array
    shrinkage: Array
    variances: Array
    probabilities: Array
    evidence: float
    df: int

    @classmethod
    def of(
        cls, problem: Problem, variance: Array | None = None, like: Problem | None = None
    ) -> "Ridge":
        """Fit each response, with its error ``variance`` if known, on the prior of ``like``."""
        penalties, prior = _prior(like or problem)
        values, z = problem.spectrum.s**2, problem.spectrum.z
        left = penalties[:, None] / (values + penalties[:, None])
        rss, df = left @ z**2, len(z)
        if problem.testable or not problem.wide:  # else they may be mere repeats of rows
            rss, df = rss + squares(problem.full.resid.T), problem.df_total
        if variance is None:
            misfit = df * np.log(np.where(rss > 0, rss, 1.0))
            variances = rss / max(df, 1)
        else:
            misfit, variances = rss / variance, np.broadcast_to(variance, rss.shape)
        log_posterior = (np.log(prior) + np.log(left).sum(axis=1) / 2)[:, None] - misfit / 2
        evidence = special.logsumexp(log_posterior, axis=0)
        return cls(
            penalties, 1 - left, variances, np.exp(log_posterior - evidence), evidence.sum(), df
        )

    def mean(self, values: Array) -> Array:
        """Average (L, ...) values over each response's posterior, giving (r, ...)."""
        return np.tensordot(self.probabilities, values, axes=(0, 0))


def _prior(problem: Problem) -> tuple[Array, Array]:
    """Return penalties, and a prior on them that is uniform in the degrees of freedom fitted."""
    values = problem.spectrum.s**2 if problem.full.rank else np.ones(1)
    penalties = np.geomspace(values[-1] / 300, values[0] * 300, GRID_POINTS)
    shrinkage = values / (values + penalties[:, None])
    density = np.sum(shrinkage * (1 - shrinkage), axis=1)
    return penalties, ratio(density, density.sum())
