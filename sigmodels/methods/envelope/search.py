"""The maximum-likelihood predictor envelope of each dimension.

The likelihood has a local maximum near almost every subset of the eigenvectors of S_X, so the
search is part combinatorial. It climbs through u = 1, 2, ..., adding an axis to the best
subspaces of the dimension below and exchanging axes; `grassmann` polishes each candidate.
"""

from typing import NamedTuple

import numpy as np

from sigmodels.linalg.arrays import Array, Index, Mask, ratio, squares
from sigmodels.methods.envelope.grassmann import Splits, complete, descend, ill_conditioned, split

NEGLIGIBLE = 1e-8  # a deviance worth 0.005 in log likelihood at a million observations


class Effort(NamedTuple):
    """How widely to search one dimension."""

    parents: int  # subspaces of the dimension below to extend
    additions: int  # axes to try adding to each
    swaps: int  # exchanges to try in each round
    afresh: bool  # whether also to start from the best eigenvectors and from PLS


THOROUGH = Effort(parents=2, additions=8, swaps=8, afresh=True)
MODERATE = Effort(parents=1, additions=4, swaps=2, afresh=True)
QUICK = Effort(parents=1, additions=4, swaps=0, afresh=False)


class EnvelopeSearch:
    """Predictor envelopes in the eigenbasis of the predictors, found as they are asked for.

    The envelope of dimension u is the span of the G that minimises
    log|G'S_(X|Y)G| + log|G'S_X^-1 G|. Asking for one dimension solves those below it and none
    above, so the answers do not depend on the order of the questions. The search is
    deterministic, but no more than any other can it prove that its minimum is the global one.

    Parameters
    ----------
    s : ndarray, shape (m,)
        Positive singular values, descending, of the centred predictors X = U diag(s) V'.
    z : ndarray, shape (m, r)
        U'Y.
    resid : ndarray, shape (any, r)
        A matrix whose cross-product is that of the least-squares residuals, which must be
        positive definite.
    """

    def __init__(self, s: Array, z: Array, resid: Array) -> None:
        # Canonical responses and a unit-free s: what follows cannot depend on how Y was mixed.
        root: Array = np.asarray(np.linalg.qr(resid, mode="r"))
        whitened = np.linalg.solve(root.T, z.T).T
        axes, strengths, _ = np.linalg.svd(whitened, full_matrices=False)
        self._s = s / np.sqrt(s[0]) / np.sqrt(s[-1])
        self._signal = axes * strengths
        self._correlations = self._signal / np.hypot(1, strengths)

        identity = np.eye(len(s))
        self._eigenvectors = identity[:, _smallest(-squares(self._correlations))]
        self._krylov = identity
        self._leaders = split(self._s, self._signal, identity[None], 0)
        self._bases = [np.zeros((len(s), 0))]
        self._deviances = [float(np.log1p(strengths**2).sum())]

    def basis(self, u: int) -> Array:
        """Give an orthonormal basis of the envelope.

        Parameters
        ----------
        u : int
            The dimension, from 0 to m.

        Returns
        -------
        ndarray, shape (m, u)
            The envelope's principal axes in the coordinates of V, by falling variance.
        """
        if u == len(self._s):
            return np.eye(u)
        self._climb_to(u)
        return self._bases[u].copy()

    def leaders(self, u: int) -> Array:
        """Give the (few, m, u) best subspaces of a dimension that has not yet been passed."""
        self._climb_to(u)
        return self._leaders.frame[:, :, :u]

    def best_from(self, starts: Array) -> Array:
        """Give the basis of the best subspace that is downhill of some (few, m, u) others."""
        found = self._polish(list(complete(starts)), starts.shape[2])
        return self._by_variance(found.frame[found.deviance.argmin(), :, : starts.shape[2]])

    def _by_variance(self, basis: Array) -> Array:
        return basis[:, _smallest(-squares(basis.T * self._s))]

    def _climb_to(self, u: int) -> None:
        if not 0 <= u <= len(self._s):
            raise ValueError(f"the envelope dimension must be from 0 to {len(self._s)}, not {u}")
        for dimension in range(len(self._bases), u + 1):
            self._krylov = self._extend_krylov(dimension - 1)
            self._leaders = self._search(dimension)
            self._bases.append(self._by_variance(self._leaders.frame[0, :, :dimension]))
            # Adding a principal axis cannot raise the deviance, so the clip removes only rounding.
            deviance = np.clip(self._leaders.deviance[0], 0, self._deviances[-1])
            self._deviances.append(float(deviance))

    def _search(self, u: int) -> Splits:
        """Find the best few subspaces of dimension u, given those of dimension u - 1."""
        if self._deviances[-1] < NEGLIGIBLE:
            return split(self._s, self._signal, self._leaders.frame[:1], u)
        effort = self._effort()
        starts = _additions(self._leaders, effort)
        if effort.afresh:
            starts += [self._eigenvectors, self._krylov]
            if u == self._signal.shape[1]:  # the span of least squares, for near-perfect fits
                starts.append(complete(self._signal / self._s[:, None]))
        leaders = _distinct(self._polish(starts, u))
        record = np.inf
        while effort.swaps and leaders.deviance[0] < record - NEGLIGIBLE:
            record = leaders.deviance[0]
            leaders = _distinct(leaders, self._polish(_swaps(leaders, effort), u, record))
        return leaders

    def _effort(self) -> Effort:
        """Search widely where that is cheap, or where local minima can differ by much.

        They differ most when the variances are so far apart that an axis cannot turn from one
        eigenvector to the next, and never by more than the deviance that is left.
        """
        if len(self._s) <= 32 or ill_conditioned(self._s):
            return THOROUGH
        return MODERATE if self._deviances[-1] > 0.3 else QUICK

    def _polish(self, frames: list[Array], u: int, rival: float = np.inf) -> Splits:
        starts = split(self._s, self._signal, np.array(frames), u)
        return descend(self._s, self._signal, starts, rival)

    def _extend_krylov(self, known: int) -> Array:
        """Add the next column of S_XY, S_X S_XY, ..., which span PLS for one response."""
        r = self._signal.shape[1]
        if known < r:
            column = self._s * self._correlations[:, known]
        else:
            column = self._s**2 * self._krylov[:, known - r]
        return complete(np.column_stack([self._krylov[:, :known], column]))


def _additions(leaders: Splits, effort: Effort) -> list[Array]:
    """Extend the leading subspaces by each of their most promising immaterial axes.

    An axis removes its own share of the deviance and, once free to turn, some of the shares of
    the others. Ranking by its own share alone overlooks the axes of small variance.
    """
    u = leaders.eta.shape[1]
    shares = squares(leaders.rho) + squares(leaders.missed)
    frames = []
    for parent in range(min(effort.parents, len(shares))):
        share, lengths = shares[parent], leaders.lengths[parent, u:]
        stiffness = (1 - (lengths[:, None] / lengths) ** 2) ** 2
        gain = ratio(share[:, None], share[:, None] + stiffness) @ share
        for axis in _smallest(-gain)[: effort.additions]:
            frames.append(_exchange(leaders.frame[parent], u, u + axis))
    return frames


def _swaps(leaders: Splits, effort: Effort) -> list[Array]:
    """Exchange the best subspace's least useful axes for the most useful ones outside it."""
    rho, eta, missed = leaders.rho[0], leaders.eta[0], leaders.missed[0]
    # The factors by which one move alone multiplies exp(deviance).
    leaving = (1 + squares(eta)) * (1 - squares(rho.T))
    entering = 1 - squares(rho) - squares(missed)
    u = len(leaving)
    pairs = _smallest(np.outer(entering, leaving).ravel())[: effort.swaps]
    return [_exchange(leaders.frame[0], pair % u, u + pair // u) for pair in pairs]


def _distinct(*groups: Splits) -> Splits:
    """Keep the best few splits, counting nearly equal subspaces once."""
    splits = Splits(*map(np.concatenate, zip(*groups, strict=True)))
    order = _smallest(splits.deviance)
    new = distinct_subspaces(splits.frame[order, :, : splits.eta.shape[1]])
    return splits.take(order[new][: THOROUGH.parents])


def distinct_subspaces(bases: Array) -> Mask:
    """Say which of a stack of orthonormal bases span nothing like those before them."""
    projections = (bases @ bases.mT).reshape(len(bases), -1)
    squared_sines = bases.shape[2] - projections @ projections.T
    return np.asarray(~np.tril(squared_sines < 0.1, -1).any(axis=1))


def _exchange(frame: Array, i: int, j: int) -> Array:
    exchanged = frame.copy()
    exchanged[:, i], exchanged[:, j] = frame[:, j], frame[:, i]
    return exchanged


def _smallest(values: Array) -> Index:
    """Order from the smallest up, breaking ties the same way on every machine."""
    return np.argsort(values, kind="stable")
