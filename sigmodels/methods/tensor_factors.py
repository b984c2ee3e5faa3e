"""Significant factors of N-way data, one vector for each mode: the paper's section 4.3."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigmodels.linalg.arrays import Array, Index, mode_vectors, ratio
from sigmodels.methods.factors import FACTORS
from sigmodels.model.sequence import Method
from sigmodels.path.kernel import Regressor

Shape = tuple[int, ...]

MAX_SWEEPS = 500


def tensor_factors(x_shape: Shape, y_shape: Shape, invertible: bool) -> Method:
    """Return the method whose input and output vectors are outer products over the modes.

    Where A is ``invertible`` they maximise tau = (c'R~'w)^2 / (w'A^-1 w), w being taken off the
    directions before. Otherwise tau has no maximum that means anything, and they maximise the
    score statistic (c'E'X w)^2 / w'w, as Bro's N-PLS does.
    """

    def rank_one(fit: Regressor) -> Iterator[Array]:
        batch, _, p = fit.gradient.shape
        if invertible:
            identity = np.broadcast_to(np.eye(p), (batch, p, p))
            inverse = np.linalg.pinv(fit.equations.product(identity), hermitian=True)
        while True:
            effects, variances = fit.gradient, None
            if invertible:
                off = identity - fit.weights.mT @ fit.weights
                effects, variances = fit.gradient @ inverse @ off, off @ inverse @ off
            starts = [fit.gradient, effects][: 1 + invertible]
            found = [_best_factor(effects, variances, each, x_shape, y_shape) for each in starts]
            taus, outputs, inputs = map(np.array, zip(*found))
            best = taus.argmax(axis=0), np.arange(batch), None
            fit.outputs.append(outputs[best])
            yield inputs[best]

    # Whitening would mix the cells of an N-way response, and so undo its modes.
    return replace(
        FACTORS, directions=rank_one, spectral=False, isotropic=False, whitens=len(y_shape) <= 1
    )


def _best_factor(
    effects: Array, variances: Array | None, starts: Array, x_shape: Shape, y_shape: Shape
) -> tuple[Array, Array, Array]:
    """Maximise tau = (c' effect w)^2 / (w' variance w) for a batch, by one mode at a time."""
    first = (mode_vectors(start.reshape(*y_shape, *x_shape)) for start in starts)
    modes, ny = list(map(np.array, zip(*first))), len(y_shape)
    outputs, inputs, moving = modes[:ny], modes[ny:], np.arange(len(starts))
    w = _outer(inputs, len(starts))
    for _ in range(MAX_SWEEPS):
        own, before = effects[moving], w[moving]
        c = _sweep(outputs, moving, np.vecdot(own, before[:, None]), None)
        variance = None if variances is None else variances[moving]
        w[moving] = _sweep(inputs, moving, np.vecdot(own.mT, c[:, None]), variance)
        if not len(moving := moving[np.abs(w[moving] - before).max(axis=1) >= 1e-11]):
            break
    c, w = _outer(outputs, len(w))[:, None], w[:, None]
    taus = ratio((c @ effects @ w.mT) ** 2, 1.0 if variances is None else w @ variances @ w.mT)
    sign = np.sign(np.take_along_axis(c, np.abs(c).argmax(axis=2, keepdims=True), axis=2))
    return taus[:, 0, 0], (sign * c)[:, 0], (sign * w)[:, 0]


def _sweep(modes: list[Array], members: Index, effect: Array, variance: Array | None) -> Array:
    """Move some members' modes in turn to their best, and return their outer products."""
    own, batch = [mode[members] for mode in modes], len(members)
    for j, mode in enumerate(own):
        # The outer product is linear in this mode: span' u.
        others = _outer(own[:j], batch), np.eye(size := mode.shape[1]), _outer(own[j + 1 :], batch)
        span = np.einsum("na,ij,nb->niajb", *others).reshape(batch, size, -1)
        u = span @ effect[..., None]
        if variance is not None:
            u = np.linalg.pinv(span @ variance @ span.mT, 1e-12, hermitian=True) @ u
        modes[j][members] = own[j] = ratio(u, np.linalg.norm(u, axis=1, keepdims=True))[..., 0]
    return _outer(own, batch)


def _outer(modes: list[Array], batch: int) -> Array:
    """Return each member's outer product of (B, size) vectors, flattened."""
    product = np.ones((batch, 1))
    for mode in modes:
        product = (product[:, :, None] * mode[:, None]).reshape(batch, -1)
    return product
