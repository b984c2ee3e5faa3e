"""Forward stepwise regression, in which each direction is a single predictor."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sigmodels.inference.effective_df import by_finite_differences
from sigmodels.linalg.arrays import LOST_IN_SQUARES, Array, ratio, squares
from sigmodels.methods.significance import SR
from sigmodels.model.direction_tests import best_of, gain_test
from sigmodels.model.sequence import DirectionTest, FitSequence
from sigmodels.path.kernel import Regressor
from sigmodels.path.paths import Fit


def best_predictor(fit: Regressor) -> Iterator[Array]:
    """Yield the predictor that most lowers the residual sum of squares."""
    total = fit.equations.x_squares
    unexplained = total.copy()
    while True:
        usable = unexplained > LOST_IN_SQUARES * total
        gain = ratio(squares(fit.gradient.mT), unexplained * usable)
        chosen = np.arange(total.shape[1]) == gain.argmax(axis=1)[:, None]
        yield 1.0 * chosen[:, None]
        unexplained = (unexplained - fit.loading[:, 0] ** 2) * ~chosen


def _best_predictor_test(fits: FitSequence, before: Fit) -> DirectionTest:
    return best_of(
        int(np.count_nonzero(fits.ols.x_squares)) - before.ncomp, gain_test(fits, before)
    )


STEPWISE = replace(
    SR,
    title="Forward Stepwise Regression",
    directions=best_predictor,
    isotropic=False,
    test=_best_predictor_test,
    robust_test=_best_predictor_test,
    effective_df=partial(by_finite_differences, picks=True),
    converges=False,
    sparse=True,
)
