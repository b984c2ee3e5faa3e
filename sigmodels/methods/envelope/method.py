"""The envelope as a method. Its inference rests on its likelihood, and not on the residuals."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.distributions import wilks_sf
from sigmodels.inference.effective_df import (
    EffectiveDf,
    with_fixed_directions,
)
from sigmodels.linalg.arrays import Array, ratio, squares, stack, times
from sigmodels.methods.envelope.folds import Searches
from sigmodels.methods.envelope.joint_model import JointModel
from sigmodels.methods.significance import SR, stop_at_first_insignificant
from sigmodels.model.selection import penalty_of
from sigmodels.model.sequence import DirectionTest, FitSequence, Method
from sigmodels.options import Options
from sigmodels.path.kernel import Eigenbasis, Regressor
from sigmodels.path.paths import Fit, Path


def most_likely_subspace(fit: Regressor) -> Iterator[Array]:
    """Yield the basis that minimises log|G'S_(X|Y) G| + log|G'S_X^-1 G|, for u = 1, 2, ..."""
    eigenbasis = fit.equations.eigenbasis
    batch, width = eigenbasis.s.shape
    models = [JointModel.of(eigenbasis, member) for member in range(batch)]
    if not all(model.z.size for model in models):
        return
    searches = Searches(eigenbasis, models)
    for u in count(1):
        if all(u > len(model.s) for model in models):
            return
        bases = searches.bases(u)
        yield eigenbasis.signed(stack([stack([basis], width)[0].T for basis in bases]))


class Rebuilt(Path):
    """A path whose rule yields a whole new (B, k, p) basis for each count k."""

    nested = False

    def _step(self) -> Array | None:
        if (basis := next(self._directions, None)) is None:
            return None
        self._regressor = Regressor(self._regressor.equations)
        return (
            basis
            if sum(self._regressor.add(row[:, None]) for row in basis.swapaxes(0, 1))
            else None
        )


def joint_model(fit: Fit) -> tuple[JointModel, Array]:
    """Return the normal model of X and Y together, and the (m, k) envelope in its coordinates."""
    model = JointModel.of(Eigenbasis.of([fit.ols]))
    return model, fit.ols.svd.axes[: len(model.s)] @ fit.weights[0].T


def likelihood_ratio_test(fits: FitSequence, fit: Fit) -> DirectionTest:
    """Test an envelope against least squares.

    The statistic tends to chi-square, but that rejects far too often where p is not small beside
    n. Wilks' distribution has the same limit, and is exact for the first dimension.
    """
    model, basis = joint_model(fit)
    m, r = model.z.shape
    deviance, q = model.deviance(basis), m - fit.ncomp
    pvalue = wilks_sf(deviance, r, q, fit.ols.df_total - m) if r * q else 1.0
    name = "likelihood-ratio test of one dimension fewer against least squares"
    return DirectionTest(fit.ols.nobs * deviance, r * q, pvalue, name)


def likelihood(fit: Fit, effective_df: EffectiveDf, log_det: float) -> tuple[Array, Array]:
    """Return the joint log likelihood of rows whitened by P, and its number of parameters."""
    model, basis = joint_model(fit)
    llf = model.llf(basis, fit.ols.nobs) - sum(model.z.shape) * log_det / 2
    return np.array([llf]), np.array([model.n_parameters(fit.ncomp)], dtype=float)


def most_likely_dimension(fits: FitSequence, options: Options) -> int:
    """Return the dimension of least -2 log likelihood + penalty x parameters."""
    best, least, penalty = 0, np.inf, penalty_of(options, fits.ols.nobs)
    m, r = joint_model(fits.at(0))[0].z.shape
    for u in range((m if options.max_ncomp is None else min(options.max_ncomp, m)) + 1):
        if penalty * r * u >= least:  # not even a perfect fit could now win
            break
        value = likelihood_ratio_test(fits, fits.at(u)).tau + penalty * r * u
        if value < least:
            best, least = u, value
    return best


def least_of_bic_and_test(fits: FitSequence, options: Options) -> int:
    """Return BIC's dimension among those that the likelihood-ratio test calls for.

    With many predictors each dimension gains so much by chance that BIC alone overshoots. The
    test allows for that, but alone it overshoots in a share alpha of even the largest samples.
    """
    tested = stop_at_first_insignificant(fits, options)
    return most_likely_dimension(fits, replace(options, select="bic", max_ncomp=tested))


def asymptotic_covariance(fit: Fit, noise: Array) -> Covariance:
    """Return the coefficients' covariance, from the information matrix."""
    model, basis = joint_model(fit)
    root = model.covariance_root(basis, fit.ols.nobs)
    return Covariance.of_terms(noise, times(root, fit.ols.svd.axes[: len(model.s)]))


def standard_error_ratio(fit: Fit) -> Array:
    """Return (r, p) asymptotic standard errors of least squares over the envelope's."""
    if fit.complete or not fit.ncomp:
        return np.ones_like(fit.coef)
    svd, m = fit.ols.svd, len(joint_model(fit)[0].s)
    noise = squares(fit.resid.T) / fit.ols.nobs
    least_squares = np.outer(noise, squares(svd.axes[:m].T / svd.s[:m]))
    return np.sqrt(ratio(least_squares, asymptotic_covariance(fit, np.diag(noise)).variances().T))


ENVELOPE = Method(
    title="Predictor Envelope",
    directions=most_likely_subspace,
    path_type=Rebuilt,
    spectral=True,
    whitens=False,
    test=likelihood_ratio_test,
    robust_test=SR.robust_test,
    selectors={
        **SR.selectors,
        "lrt": stop_at_first_insignificant,
        "bic and lrt": least_of_bic_and_test,
        "aic": most_likely_dimension,
        "bic": most_likely_dimension,
    },
    default_selector="bic and lrt",
    effective_df=lambda fit: replace(
        with_fixed_directions(fit), covariance=partial(asymptotic_covariance, fit)
    ),
    likelihood=likelihood,
    holds_fixed=False,  # its likelihood is that of every term at once
    most_directions=lambda ols: len(JointModel.of(Eigenbasis.of([ols])).s),
    se_ratio=standard_error_ratio,
)
