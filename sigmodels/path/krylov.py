"""Stacked fits, without decomposing the whole of A.

With k directions, each response's part of the stacked fit lies in the span of its own first k PLS
directions. Along those, A is bidiagonal and small. So the responses are first fitted one at a time,
and the stacked problem is then solved on the eigenvalues that they have found.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from sigmodels.linalg.arrays import Array, ratio
from sigmodels.path.kernel import Eigenbasis, NormalEquations, Regressor
from sigmodels.path.paths import Directions, Path, ResponseWhitening

# Singular values this close, as a share of the greatest, are one that several responses have found.
# Left apart, their rounding would be fitted as if it were a difference.
SAME = 1e-12
SAME_SQUARES = 1e-14  # likewise for their squares, where A is held as cross-products


class Reduced(Path):
    """A stacked path on the Ritz values of some separate fits, which is right to their depth."""

    def __init__(
        self,
        directions: Directions,
        separate: Regressor,
        r: int,
        whitening: ResponseWhitening | None,
    ) -> None:
        lengths, steps = (
            np.sqrt(np.hstack(separate.squares)[..., 0]),
            np.hstack(separate.steps)[..., 0],
        )
        k, roots = steps.shape[1], np.sqrt(ratio(1.0, steps))
        bidiagonal = np.zeros((len(steps), k, k))
        bidiagonal[:, range(k), range(k)] = roots
        bidiagonal[:, range(k - 1), range(1, k)] = -ratio(
            roots[:, :-1] * lengths[:, 1:], lengths[:, :-1]
        )
        _, s, self._turn = np.linalg.svd(bidiagonal)
        z = ratio(lengths[:, :1] * self._turn[..., 0], s * (s > SAME * s[:, :1]))
        self._basis, self._per_length = separate.weights, ratio(1.0, lengths)[:, None]
        s, z = s.reshape(-1, r * k), z.reshape(-1, r * k)
        coarse = separate.equations.squared and not separate.equations.graded
        self._node = _first_alike(s**2, SAME_SQUARES) if coarse else _first_alike(s, SAME)
        merged = np.zeros(s.shape)
        np.add.at(merged, (np.arange(len(s))[:, None], self._node), z**2)
        merged, self._r = np.sqrt(merged), r
        self._shares, self._back = ratio(z, np.take_along_axis(merged, self._node, 1)), whitening
        none = np.zeros((len(s), 1, 0))
        super().__init__(directions, Eigenbasis(s, none, merged[:, None], none, [0] * len(s)), None)

    def _lift(self, vectors: Array) -> Array:
        (batch, counts), k = vectors.shape[:2], self._turn.shape[1]
        own = np.take_along_axis(vectors[:, :, 0], self._node[:, None], 2) * self._shares[:, None]
        own = (
            own.reshape(batch, counts, self._r, k)
            .swapaxes(1, 2)
            .reshape(batch * self._r, counts, k)
        )
        lifted = (own @ self._turn * self._per_length) @ self._basis
        lifted = lifted.reshape(batch, self._r, counts, self._basis.shape[2]).swapaxes(1, 2)
        return np.asarray(
            lifted if self._back is None else self._back.back.mT[..., None, :, :] @ lifted
        )


class KrylovPath:
    """Gives what a ``Stacked`` path would, growing the spans as they are needed.

    ``exact`` is a count past which to hand over, and what then starts the path itself.
    """

    def __init__(
        self,
        directions: Directions,
        equations: NormalEquations,
        whitening: ResponseWhitening | None,
        exact: tuple[int, Callable[[], Path]] | None = None,
    ) -> None:
        self._exact = exact and (exact[0], cache(exact[1]))
        self._directions, self._whitening, self._r = directions, whitening, equations.cross.shape[1]
        white = equations if whitening is None else equations.mixed(whitening.forward)
        self._separate = Regressor(white.one_at_a_time())
        self._path: Path | None = None

    def reach(self, ncomp: int) -> int:
        """Go on to ``ncomp`` directions. Return that, or fewer if the method runs out."""
        return self._covering(ncomp).reach(ncomp) if ncomp else 0

    def coefs(self, counts: Sequence[int]) -> Array:
        """Return the (B, len(counts), r, p) coefficients."""
        return self._covering(max(counts)).coefs(counts)

    def weights(self, ncomp: int) -> Array:
        """Return a single problem's (r, k, p) directions."""
        return self._covering(ncomp).weights(ncomp)

    def outputs(self, ncomp: int) -> None:
        """Return None, since it has no output vectors."""

    def _covering(self, ncomp: int) -> Path:
        if self._exact and ncomp > self._exact[0]:
            return self._exact[1]()
        separate = self._separate
        if self._path is None or (ncomp > len(separate.steps) and not separate.spent):
            # One problem is often asked for a direction at a time, and solving it anew is dear.
            alone = len(separate.coef) == self._r
            for _ in range(
                len(separate.steps), max(ncomp, 1, alone * max(16, 2 * len(separate.steps)))
            ):
                if not (separate.spent and separate.steps):
                    separate.add_gradient()
            self._path = Reduced(self._directions, separate, self._r, self._whitening)
        return self._path


def _first_alike(s: Array, tolerance: float) -> Array:
    """Return, for each of (B, m) values, the position of the least of those that it is close to."""
    order = np.argsort(s, axis=1)
    rising = np.take_along_axis(s, order, 1)
    new = np.diff(rising, prepend=-np.inf) > tolerance * rising[:, -1:]
    first = np.maximum.accumulate(np.where(new, np.arange(s.shape[1]), 0), axis=1)
    found = np.empty_like(order)
    np.put_along_axis(found, order, np.take_along_axis(order, first, 1), 1)
    return found
