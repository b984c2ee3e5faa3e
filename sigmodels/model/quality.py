"""How well a fit does on its own rows."""

from dataclasses import dataclass

import numpy as np

from sigmodels.inference.effective_df import EffectiveDf
from sigmodels.inference.noise import NoiseModel
from sigmodels.linalg.arrays import Array, squares
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.path.paths import Fit


@dataclass(frozen=True)
class Quality:
    """Sums of squares and degrees of freedom, each an (r,) array.

    Attributes
    ----------
    rss, tss : arrays
        Residual and total sums of squares, after whitening. Here and below, any fixed terms beside
        the intercept count as part of the model.
    df_model, df_resid : arrays
        The effective degrees of freedom.
    scale : array
        The error variance.
    llf, n_parameters : arrays
        The normal log likelihood, and the count that AIC and BIC charge for. An envelope has
        one of each, for X and all responses together.
    rank : int
        The rank of the predictors.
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

    @classmethod
    def of(
        cls,
        ols: LeastSquares,
        fit: Fit,
        effective_df: EffectiveDf,
        noise: NoiseModel,
        intercept: bool,
        llf: Array,
        n_parameters: Array,
    ) -> "Quality":
        """Assess a fit, beside least squares on all the terms."""
        rss = squares(fit.resid.T)
        scale = noise.covariance(fit.resid, effective_df.df_resid)[0].diagonal()
        by_fixed = (ols.fixed_root @ ols.y_on_fixed)[int(intercept) :]
        return cls(
            rss=rss,
            tss=ols.y_squares + squares(by_fixed.T),
            df_model=effective_df.df_model + len(by_fixed),
            df_resid=effective_df.df_resid,
            scale=scale
            if noise.variance or effective_df.df_resid.any()
            else np.full_like(rss, np.nan),
            llf=llf,
            n_parameters=n_parameters,
            rank=ols.rank + len(by_fixed),
            least_squares=ols.coef / ols.x_scale,
        )


def normal_likelihood(fit: Fit, effective_df: EffectiveDf, log_det: float) -> tuple[Array, Array]:
    """Return each response's log likelihood and number of parameters, given log |P|."""
    n = fit.ols.nobs
    with np.errstate(divide="ignore"):
        llf = -(n * (np.log(2 * np.pi * squares(fit.resid.T) / n) + 1) + log_det) / 2
    return llf, effective_df.df_model + n - fit.ols.df_total
