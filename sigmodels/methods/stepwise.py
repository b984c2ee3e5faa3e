"""Forward stepwise regression, in which each direction is a single predictor."""

from collections.abc import Iterator

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares
from sigmodels.core.method import Method
from sigmodels.core.path import Path


def best_predictor(path: Path) -> Iterator[Array]:
    """Yield the predictor that most lowers the residual sum of squares."""
    total = path.system.x_squares
    unexplained = total.copy()
    while True:
        usable = unexplained > 1e-13 * total
        gain = ratio(squares(path.gradient.mT), unexplained * usable)
        chosen = np.arange(total.shape[1]) == gain.argmax(axis=1)[:, None]
        yield 1.0 * chosen[:, None]
        unexplained = (unexplained - path.loading[:, 0] ** 2) * ~chosen


STEPWISE = Method(
    "Forward Stepwise Regression",
    best_predictor,
    test="best_remaining",
    dependence="discrete",
    isotropic=False,
)
