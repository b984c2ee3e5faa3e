"""Significance Regression: the paper's sections 3.2, 3.3 and 4.2.

With r~ the least-squares estimate and A = X'X, the evidence that the truth has something along
a direction w is

    tau(w) = (w'r~)^2 / (s^2 w'A^-1 w).

Take the direction of greatest tau, test it, and stop at the first that is not significant. Every
other method is written as its differences from this one.
"""

from collections.abc import Iterator
from dataclasses import replace

from sigmodels.inference.effective_df import of_polynomial
from sigmodels.linalg.arrays import Array, squares
from sigmodels.model.direction_tests import robust_lack_of_fit, signal_left
from sigmodels.model.selection import SELECTORS
from sigmodels.model.sequence import DirectionTest, FitSequence, Method
from sigmodels.options import Options
from sigmodels.path.kernel import Regressor
from sigmodels.path.krylov import KrylovPath
from sigmodels.path.paths import Fit, Stacked


def most_significant(fit: Regressor) -> Iterator[Array]:
    """Yield the w, orthogonal to those before, that maximises tau.

    That is X'(y - X b): Algorithm 1, and by Theorem 2 the next PLS weight vector.
    """
    while True:
        yield fit.gradient


def lack_of_fit_test(fits: FitSequence, before: Fit) -> DirectionTest:
    """Test the next direction: by F, helped by the likelihood ratio where residuals are few."""
    return signal_left(fits, before, lambda: f_test(fits, before))


def f_test(fits: FitSequence, before: Fit) -> DirectionTest:
    """Test that greatest tau, which is |X(r~ - b)|^2 / s^2, by F on the dimensions left.

    It is exact for the first direction. Later ones are conservative, because the directions
    before have already taken some of the noise.
    """
    error_covariance = fits.error_covariance
    assert error_covariance is not None
    # For one response, whitening.forward is 1 / s; for several, it whitens them.
    tau = float(squares((before.lack_of_fit @ error_covariance.whitening.forward).ravel()))
    n_free = (
        fits.ols.rank * error_covariance.rank
        - before.ncomp * fits.method.path_type.parameters(error_covariance.rank)
    )
    name = f"{error_covariance.test_name} of the lack of fit left by the directions before"
    return DirectionTest(tau, n_free, error_covariance.trace_null(n_free).sf(tau), name)


def stop_at_first_insignificant(fits: FitSequence, options: Options) -> int:
    """Return the number of directions before the first with p >= alpha (equation 43)."""
    if options.select == "auto":  # so that cov_type changes the p-values, and not the fit
        fits = fits.without_cov_type()
    if options.published and fits.error_covariance is None:
        raise ValueError(
            f"the paper's F test needs more rows than predictors, and there are {fits.ols.nobs} "
            f'and {fits.ols.x.shape[1]}; leave out method="paper", or give ncomp or select="cv"'
        )
    most = fits.ols.rank if options.max_ncomp is None else min(options.max_ncomp, fits.ols.rank)
    for number in range(1, most + 1):
        if not fits.test(number).pvalue < options.alpha or fits.at(number).ncomp < number:
            return number - 1
    return most


SR = Method(
    title="Significance Regression",
    directions=most_significant,
    test=lack_of_fit_test,
    robust_test=robust_lack_of_fit,
    selectors={"test": stop_at_first_insignificant, **SELECTORS},
    effective_df=of_polynomial,
    converges=True,
)


def significance_regression(n_responses: int) -> Method:
    """Return the method, with several responses whitened and stacked into one."""
    return (
        SR
        if n_responses == 1
        else replace(SR, path_type=Stacked, spectral=True, krylov_path=KrylovPath)
    )
