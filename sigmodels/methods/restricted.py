"""The restriction regressor on a given basis: the paper's section 2."""

from collections.abc import Iterator

import numpy as np

from sigmodels.core.arrays import Array
from sigmodels.core.method import Method
from sigmodels.core.path import Path


def restricted_to(basis: Array) -> Method:
    """Return the method whose directions are the columns of the (p, k) ``basis``, in order."""

    def columns(path: Path) -> Iterator[Array]:
        for column in basis.T:
            yield np.broadcast_to(column, path.loading.shape)

    return Method(
        "Restriction Regression",
        columns,
        test="own",
        dependence="none",
        isotropic=False,
        whitens=False,
        default_selection="all",
    )
