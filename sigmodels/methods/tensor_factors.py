"""Significant factors of N-way data, one vector for each mode: the paper's section 4.3."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigmodels.inference.sequence import Method
from sigmodels.linalg.arrays import Array, ratio
from sigmodels.linalg.tensors import flat_outer, mode_vectors
from sigmodels.methods.factors import FACTORS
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
            effects, variances = fit.gradient, [None] * batch
            if invertible:
                off = identity - fit.weights.mT @ fit.weights
                effects, variances = fit.gradient @ inverse @ off, list(off @ inverse @ off)
            factors = [
                _best_factor(effect, variance, [gradient, effect], x_shape, y_shape)
                for effect, variance, gradient in zip(effects, variances, fit.gradient)
            ]
            outputs, inputs = (np.stack(side)[:, None] for side in zip(*factors))
            fit.outputs.append(outputs)
            yield inputs

    # Whitening would mix the cells of an N-way response, and so undo its modes.
    return replace(
        FACTORS, directions=rank_one, spectral=False, isotropic=False, whitens=len(y_shape) <= 1
    )


def _best_factor(
    effect: Array, variance: Array | None, starts: list[Array], x_shape: Shape, y_shape: Shape
) -> tuple[Array, Array]:
    """Maximise (c' effect w)^2 / (w' variance w) by one mode at a time, from each start."""
    best, ny = (-1.0, np.empty(0), np.empty(0)), len(y_shape)
    for start in starts[: 1 if variance is None else None]:
        modes = mode_vectors(start.reshape(*y_shape, *x_shape))
        outputs, inputs, w = modes[:ny], modes[ny:], flat_outer(modes[ny:])
        for _ in range(MAX_SWEEPS):
            c = _sweep(outputs, effect @ w, None)
            before, w = w, _sweep(inputs, c @ effect, variance)
            if np.abs(w - before).max() < 1e-11:
                break
        tau = float(ratio((c @ effect @ w) ** 2, 1.0 if variance is None else w @ variance @ w))
        best = max(best, (tau, c, w), key=lambda found: found[0])
    _, c, w = best
    sign = np.sign(c[np.abs(c).argmax()])
    return sign * c, sign * w


def _sweep(modes: list[Array], effect: Array, variance: Array | None) -> Array:
    """Move each mode in turn to its best, given the others, and return their outer product."""
    for j, mode in enumerate(modes):
        # The outer product is linear in this mode: span' u.
        span = np.einsum(
            "a,ij,b->iajb", flat_outer(modes[:j]), np.eye(len(mode)), flat_outer(modes[j + 1 :])
        )
        span = span.reshape(len(mode), math.prod(map(len, modes)))
        u = span @ effect
        if variance is not None:
            u = np.linalg.lstsq(span @ variance @ span.T, u, rcond=1e-12)[0]
        modes[j] = ratio(u, float(np.linalg.norm(u)))
    return flat_outer(modes)
