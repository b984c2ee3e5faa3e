"""Principal components regression: the paper's section 3.1."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sigmodels.inference.effective_df import by_finite_differences, with_fixed_directions
from sigmodels.linalg.arrays import Array, squares
from sigmodels.methods.significance import SR
from sigmodels.model.direction_tests import best_of, gain_test
from sigmodels.model.sequence import DirectionTest, FitSequence
from sigmodels.path.kernel import Regressor
from sigmodels.path.paths import Fit, Listed


def by_variance(fit: Regressor) -> Iterator[Array]:
    """Yield the eigenvectors of A, from the largest eigenvalue down."""
    return _in_order_of(fit.equations.eigenbasis.s, fit)


def by_significance(fit: Regressor) -> Iterator[Array]:
    """Yield the eigenvectors of A, from the largest tau = z^2 / s^2 down."""
    return _in_order_of(squares(fit.equations.eigenbasis.z.mT), fit)


def _in_order_of(merit: Array, fit: Regressor) -> Iterator[Array]:
    components = np.arange(merit.shape[1])
    for chosen in np.argsort(-merit, axis=1, kind="stable").T:
        yield fit.equations.eigenbasis.signed(1.0 * (components == chosen[:, None, None]))


def _best_component_test(fits: FitSequence, before: Fit) -> DirectionTest:
    return best_of(fits.ols.rank - before.ncomp, gain_test(fits, before))


_PCR = replace(SR, title="Principal Components Regression", spectral=True, converges=False)
PCR = {
    "variance": replace(
        _PCR,
        directions=by_variance,
        path_type=Listed,
        whitens=False,
        test=gain_test,
        robust_test=gain_test,
        effective_df=with_fixed_directions,
        default_selector="cv",  # a leading component may well be irrelevant, and stop the test
    ),
    "significance": replace(
        _PCR,
        title=f"{_PCR.title} (by significance)",
        directions=by_significance,
        test=_best_component_test,
        robust_test=_best_component_test,
        effective_df=partial(by_finite_differences, picks=True),
    ),
}
