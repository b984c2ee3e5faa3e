"""Stacked fits for large folds, without decomposing the whole of each.

With k directions, the stacked fit lies in the span of X'Y, A X'Y, ..., A^(k-1) X'Y. Restricted
to that span the problem is small, and has the same first k fits.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from sigmodels.linalg.arrays import Array
from sigmodels.path.equations import Eigenbasis, NormalEquations
from sigmodels.path.kernel import Regressor
from sigmodels.path.paths import Directions, Mixing, Path, Stacked


class KrylovPath:
    """Gives what a ``Stacked`` path would, growing the span as it is needed."""

    def __init__(
        self, directions: Directions, equations: NormalEquations, mixing: Mixing | None
    ) -> None:
        self._directions, self._mixing, self._regressor = directions, mixing, Regressor(equations)
        self._waiting = deque(equations.cross[:, [c]] for c in range(equations.cross.shape[1]))
        self._depth = 0
        self._path: Path | None = None

    def reach(self, count: int) -> int:
        """Go on to ``count`` directions. Return that, or fewer if the method runs out."""
        return self._covering(count).reach(count)

    def coefs(self, counts: Sequence[int]) -> Array:
        """Return the (B, len(counts), r, p) coefficients."""
        return self._covering(max(counts)).coefs(counts)

    def _covering(self, count: int) -> Path:
        if self._path is None or count > self._depth:
            regressor, depth = self._regressor, max(count, 1)
            for _ in range((depth - self._depth) * len(self._waiting)):
                regressor.add(self._waiting.popleft())
                self._waiting.append(regressor.loading)  # A times the direction just added
            u, s, vt = np.linalg.svd(regressor.loadings @ regressor.weights.mT)
            z = regressor.equations.cross @ regressor.rotations.mT @ u
            no_residuals = np.zeros((*z.shape[:2], 0))
            eigenbasis = Eigenbasis(s, vt @ regressor.weights, z, no_residuals, [0] * len(s))
            self._path, self._depth = Stacked(self._directions, eigenbasis, self._mixing), depth
        return self._path
