"""How well a fit does on its own rows."""

from dataclasses import dataclass

import numpy as np

from sigmodels.core.arrays import Array, squares
from sigmodels.inference.envelopes import likelihood
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.restriction import Restriction
from sigmodels.inference.sensitivity import Sensitivity


@dataclass(frozen=True)
class Quality:
    """Sums of squares and degrees of freedom, each an (r,) array.

    Attributes
    ----------
    rss, tss : arrays
        Residual and total sums of squares, after whitening.
    df_model, df_resid : arrays
        The effective degrees of freedom.
    scale : array
        The error variance.
    llf, n_parameters : arrays
        The normal log likelihood, and the count that AIC and BIC charge for. An envelope has
        one of each, for X and all responses together.
    rank : int
        The rank of X.
    least_squares : (r, p) array
        The full model's slopes, in original units.
    """

    rss: Array
    tss: Array
    df_model: Array
    df_resid: Array
    scale: Array
    llf: Array
    n_parameters: Array
    rank: int
    least_squares: Array


def assess(fit: Restriction, cost: Sensitivity, noise: NoiseModel, log_det: float) -> Quality:
    """Assess a fit whose rows were whitened by a P with log determinant ``log_det``."""
    problem, n = fit.problem, fit.problem.nobs
    rss = squares(fit.resid.T)
    if fit.method.dependence == "likelihood":
        llf, n_parameters = np.array(likelihood(fit, log_det))[:, None]
    else:
        with np.errstate(divide="ignore"):
            llf = -(n * (np.log(2 * np.pi * rss / n) + 1) + log_det) / 2
        n_parameters = cost.df_model + n - problem.df_total
    scale = noise.covariance(fit.resid, cost.df_resid)[0].diagonal()
    return Quality(
        rss=rss,
        tss=problem.y_squares,
        df_model=cost.df_model,
        df_resid=cost.df_resid,
        scale=scale if noise.variance or cost.df_resid.any() else np.full_like(rss, np.nan),
        llf=llf,
        n_parameters=n_parameters,
        rank=problem.full.rank,
        least_squares=problem.least_squares / problem.x_scale,
    )
