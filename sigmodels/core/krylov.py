"""Stacked fits for large folds, without decomposing the whole of each.

With k directions, the stacked fit lies in the span of X'Y, A X'Y, ..., A^(k-1) X'Y. Restricted
to that span the problem is small, and has the same first k fits.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from sigmodels.core.arrays import Array
from sigmodels.core.method import Method
from sigmodels.core.path import Path
from sigmodels.core.system import Spectra, System
from sigmodels.core.trace import Mixing, Trace


class KrylovTrace:
    """Gives what a ``Trace`` on the full spectra would, growing the span as it is needed."""

    def __init__(self, method: Method, system: System, mixing: Mixing | None) -> None:
        self._method, self._mixing, self._path = method, mixing, Path(system)
        self._waiting = deque(system.cross[:, [c]] for c in range(system.cross.shape[1]))
        self._depth = 0
        self._trace: Trace | None = None

    def reach(self, count: int) -> int:
        """Go on to ``count`` directions. Return that, or fewer if the method runs out."""
        return self._covering(count).reach(count)

    def coefs(self, counts: Sequence[int]) -> Array:
        """Return the (B, len(counts), r, p) coefficients."""
        return self._covering(max(counts)).coefs(counts)

    def _covering(self, count: int) -> Trace:
        if self._trace is None or count > self._depth:
            path, depth = self._path, max(count, 1)
            for _ in range((depth - self._depth) * len(self._waiting)):
                path.add(self._waiting.popleft())
                self._waiting.append(path.loading)  # A times the direction just added
            u, s, vt = np.linalg.svd(path.loadings @ path.weights.mT)
            z = path.system.cross @ path.rotations.mT @ u
            no_residuals = np.zeros((*z.shape[:2], 0))
            spectra = Spectra(s, vt @ path.weights, z, no_residuals, [0] * len(s))
            self._trace, self._depth = Trace(self._method, spectra, self._mixing), depth
        return self._trace
