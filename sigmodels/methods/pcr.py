"""Principal components regression: the paper's section 3.1."""

from collections.abc import Iterator

import numpy as np

from sigmodels.core.arrays import Array, squares
from sigmodels.core.method import Method
from sigmodels.core.path import Path


def by_variance(path: Path) -> Iterator[Array]:
    """Yield the eigenvectors of A, from the largest eigenvalue down."""
    return _in_order_of(path.system.eigenbasis.s)


def by_significance(path: Path) -> Iterator[Array]:
    """Yield the eigenvectors of A, from the largest tau = z^2 / s^2 down."""
    return _in_order_of(squares(path.system.eigenbasis.z.mT))


def _in_order_of(merit: Array) -> Iterator[Array]:
    components = np.arange(merit.shape[1])
    for chosen in np.argsort(-merit, axis=1, kind="stable").T:
        yield 1.0 * (components == chosen[:, None, None])


PCR = {
    # A leading component may well be irrelevant, so the test is a poor reason to stop.
    "variance": Method(
        "Principal Components Regression",
        by_variance,
        test="own",
        dependence="none",
        spectral=True,
        unsigned=True,
        whitens=False,
        default_selection="cv",
    ),
    "significance": Method(
        "Principal Components Regression (by significance)",
        by_significance,
        test="best_remaining",
        dependence="discrete",
        spectral=True,
        unsigned=True,
    ),
}
