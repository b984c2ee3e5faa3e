"""Significant factors w c': the paper's section 4.1.

With E = X(R~ - B) the lack of fit so far, tau(w c') is greatest, among w orthogonal to those
before, at c = E's leading right singular vector and w = X'E c. The eigenproblem of the paper's
Algorithm 2, as printed, reaches that maximum for the first factor only.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigmodels.inference.effective_df import by_finite_differences
from sigmodels.linalg.arrays import Array, ratio
from sigmodels.methods.pls import leading_combination
from sigmodels.methods.significance import SR
from sigmodels.model.direction_tests import signal_left
from sigmodels.model.sequence import DirectionTest, FitSequence
from sigmodels.path.kernel import Regressor
from sigmodels.path.paths import Fit


def most_significant_factor(fit: Regressor) -> Iterator[Array]:
    """Yield the input vector of the rank-one direction with the greatest tau."""
    s = fit.equations.eigenbasis.s[:, None]
    while True:
        c = leading_combination(ratio(fit.gradient, s))
        fit.outputs.append(c)
        yield c @ fit.gradient


def largest_root_test(fits: FitSequence, before: Fit) -> DirectionTest:
    """Test the greatest tau of any further direction of rank one."""
    error_covariance = fits.error_covariance
    assert error_covariance is not None
    tau = float(np.linalg.norm(before.lack_of_fit @ error_covariance.whitening.forward, 2) ** 2)
    q = fits.ols.rank - before.ncomp
    name = "Roy's largest-root test of the lack of fit left by the factors before"
    return DirectionTest(tau, q, error_covariance.root_sf(tau, q), name)


FACTORS = replace(
    SR,
    title="Significance Regression factors",
    directions=most_significant_factor,
    spectral=True,
    test=lambda fits, before: signal_left(fits, before, lambda: largest_root_test(fits, before)),
    effective_df=by_finite_differences,
    converges=False,
)
