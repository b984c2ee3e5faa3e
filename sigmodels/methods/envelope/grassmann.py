"""Local minimisation of the envelope deviance over subspaces, from many starts at once.

A subspace is held as an orthogonal frame [G, G0] whose first u columns span it. Its neighbours
are the spans of G + G0 A, and Newton's method with a trust region finds the step A. Every array
has a leading axis over starts, so that they share the interpreter's overhead.

The data are the singular values ``s`` of X and the ``signal``, U'Y in units that make the
least-squares residual cross-product the identity.
"""

from typing import NamedTuple

import numpy as np

from sigmodels.linalg.arrays import Array, Index, Mask, ratio

TOLERANCE = 1e-9  # a step that promises a smaller fall in deviance is the last
MAX_NEWTON_STEPS = 100
MAX_CG_STEPS = 25
GRACE = 3  # steps for which a start is excused a poor forecast that the trust region cut short


class Splits(NamedTuple):
    """Splits of the predictors into material (XG) and immaterial (XG0) principal components.

    With the components scaled to unit length, and the responses to unit residual cross-product
    given XG, each field is well scaled however ill-conditioned X is. Below, k = m - u.
    """

    deviance: Array  # (starts,)
    frame: Array  # (starts, m, m): [G, G0]
    lengths: Array  # (starts, m): of the components, before scaling
    rho: Array  # (starts, k, u): correlations between the two sets
    eta: Array  # (starts, u, r): coefficients of the material components
    missed: Array  # (starts, k, r): immaterial components times residuals

    def take(self, which: Index | Mask) -> "Splits":
        """Copy out some of the splits."""
        return Splits(*(field[which] for field in self))

    def put(self, which: Index | Mask, new: "Splits") -> None:
        """Overwrite some of the splits."""
        for field, values in zip(self, new, strict=True):
            field[which] = values


def ill_conditioned(s: Array) -> bool:
    """Tell whether working with cross-products of X would cost more than five digits."""
    return bool(s[0] > 300 * s[-1])


def complete(bases: Array) -> Array:
    """Extend a stack of bases to orthogonal frames."""
    return np.linalg.qr(bases, mode="complete").Q


def principal_axes(s: Array, bases: Array) -> tuple[Array, Array, Array]:
    """Rotate orthonormal bases to principal axes; give those, their unit scores and lengths."""
    scores = s[:, None] * bases
    if not ill_conditioned(s):  # twice as fast as the SVD
        variances, rotation = np.linalg.eigh(scores.mT @ scores)
        lengths = np.sqrt(variances)
        return bases @ rotation, scores @ rotation / lengths[:, None], lengths
    scores, lengths, rotation = np.linalg.svd(scores, full_matrices=False)
    return bases @ rotation.mT, scores, lengths


def _root_of_identity_plus(a: Array) -> Array:
    """Factor I + a'a as R'R without forming it: a near-perfect fit would swamp the identity."""
    starts, rows, r = a.shape
    stacked = np.empty((starts, rows + r, r))
    stacked[:, :rows], stacked[:, rows:] = a, np.eye(r)
    return np.asarray(np.linalg.qr(stacked, mode="r"))


def split(s: Array, signal: Array, frames: Array, u: int) -> Splits:
    """Fit the envelope model that each frame's first u columns span."""
    axes, scores, lengths = principal_axes(s, frames[..., :u])
    axes0, scores0, lengths0 = principal_axes(s, frames[..., u:])
    fitted = scores.mT @ signal
    left = signal - scores @ fitted
    root = _root_of_identity_plus(left)
    whiten = np.linalg.inv(root)
    lengths = np.concatenate([lengths, lengths0], axis=1)
    # The deviance is the price of calling XG and XG0 uncorrelated, plus the loss of fit.
    price = np.log(lengths / s).sum(axis=1)
    loss = np.log(np.abs(root.diagonal(axis1=1, axis2=2))).sum(axis=1)
    return Splits(
        deviance=2 * (price + loss),
        frame=np.concatenate([axes, axes0], axis=2),
        lengths=lengths,
        rho=scores0.mT @ scores,
        eta=fitted @ whiten,
        missed=scores0.mT @ left @ whiten,
    )


class Quadratic:
    """The deviance near each split, as deviance + 2 <gradient, A> + <A, hessian(A)>."""

    def __init__(self, at: Splits) -> None:
        self.rho, eta, missed = at.rho, at.eta, at.missed
        k, u = self.rho.shape[1:]
        self.spread = at.lengths[:, u:, None] / at.lengths[:, None, :u]
        # The regression of XG0 on XG and Y: its slopes on XG, and its residual cross-product.
        self.slopes = self.rho - missed @ eta.mT
        self.residual = np.eye(k) - self.rho @ self.rho.mT - missed @ missed.mT
        self.precision = np.eye(u) + eta @ eta.mT  # of XG given Y
        self.unshared = np.eye(u) - self.rho.mT @ self.rho  # cross-product of XG given XG0
        self.gradient = self.slopes * self.spread - self.rho / self.spread
        # Fisher's information is diagonal plus rank r within each row of A. It vanishes where
        # variances tie; the ridge makes a large turn there cost about the whole deviance.
        ridge = np.clip(at.deviance, TOLERANCE, 1)[:, None, None]
        self.scale = ((self.spread - 1 / self.spread) ** 2 + ridge) ** -0.5
        tall = (self.scale * self.spread)[..., None] * eta[:, None]
        # Inflating the diagonal a little keeps the inverse definite when eta is huge.
        identity = np.eye(eta.shape[2])
        core = identity + (tall.mT @ tall) * (1 + 1e-13 * identity)
        self.tall, self.solved = tall, np.linalg.inv(core) @ tall.mT

    def hessian(self, step: Array) -> Array:
        """Multiply by half the Hessian of log|G'S_(X|Y)G| + log|G0'S_X G0|."""
        b, c = step * self.spread, step / self.spread
        material = self.residual @ b @ self.precision - self.slopes @ (b.mT @ self.slopes)
        immaterial = c @ self.unshared - self.rho @ (c.mT @ self.rho)
        return material * self.spread + immaterial / self.spread - 2 * step

    def precondition(self, gradient: Array) -> Array:
        """Divide by the information, by Woodbury's identity."""
        scaled = self.scale * gradient
        return self.scale * (scaled - (self.tall @ (self.solved @ scaled[..., None]))[..., 0])


def _inner(a: Array, b: Array) -> Array:
    return np.asarray(np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1)))


def newton_step(model: Quadratic, radius: Array) -> tuple[Array, Array, Mask]:
    """Minimise each quadratic within a radius, by Steihaug's truncated conjugate gradients.

    Lengths are measured by the information. Returns the steps, the falls in deviance that they
    promise, and which of them the radius cut short.
    """
    residual = -model.gradient
    direction = model.precondition(residual)
    size = np.abs(_inner(residual, direction))
    enough = 0.01 * size
    step, promise = np.zeros_like(residual), np.zeros_like(size)
    # Steihaug's recurrences track radius^2 - |step|^2, <step, direction> and |direction|^2.
    room, overlap, length = radius**2, np.zeros_like(size), size
    going, cut = size > 0, np.zeros(len(size), dtype=bool)
    for _ in range(MAX_CG_STEPS):
        bent = model.hessian(direction)
        curvature = _inner(direction, bent)
        to_edge = ratio(np.sqrt(overlap**2 + length * np.abs(room)) - overlap, length)
        inside = curvature * to_edge > size
        stride = going * np.divide(size, curvature, out=to_edge, where=inside)
        step += stride[:, None, None] * direction
        promise += stride * (2 * size - stride * curvature)
        cut |= going & ~inside
        residual = residual - stride[:, None, None] * bent
        downhill = model.precondition(residual)
        previous, size = size, _inner(residual, downhill)
        going &= inside & (size > enough)
        if not going.any():
            break
        memory = going * ratio(size, previous)
        direction = downhill + memory[:, None, None] * direction
        room = room - stride * (2 * overlap + stride * length)
        overlap, length = memory * (overlap + stride * length), np.abs(size) + memory**2 * length
    return step, promise, cut


def _contenders(deviance: Array, promise: Array, unsettled: Mask, record: float) -> Mask:
    """Pick the starts that hold the record or, on a generous forecast, might take it."""
    hopeful = unsettled | (deviance - 4 * promise < record)
    # Most starts end at the same minimum, and only one of them need go the last of the way.
    return np.asarray((deviance <= record) | (hopeful & (promise > 1e-5 * deviance)))


def _next_radius(radius: Array, promise: Array, fall: Array, cut: Mask) -> Array:
    """Shrink the trust region after a poor forecast; widen it if it held back a good one."""
    shrunk = np.minimum(radius / 4, np.sqrt(np.abs(promise)) / 2)
    widened = np.where(cut & (fall > 0.75 * promise), 2 * radius, radius)
    return np.where(fall < 0.25 * promise, shrunk, widened)


def descend(s: Array, signal: Array, best: Splits, rival: float = np.inf) -> Splits:
    """Move each split downhill, in place, until it converges or cannot win.

    To win is to beat both the other splits and the deviance ``rival``.
    """
    u = best.eta.shape[1]
    live = np.arange(len(best.deviance))
    radius = 0.5 * np.sqrt(np.clip(best.deviance, TOLERANCE, 1))
    for iteration in range(MAX_NEWTON_STEPS):
        at = best.take(live)
        step, promise, cut = newton_step(Quadratic(at), radius[live])
        record = min(rival, best.deviance.min())
        keep = _contenders(at.deviance, promise, cut & (iteration < GRACE), record)
        if not keep.any():
            break
        live, frames, promise = live[keep], at.frame[keep], promise[keep]
        trial = split(s, signal, complete(frames[..., :u] + frames[..., u:] @ step[keep]), u)
        fall = best.deviance[live] - trial.deviance
        best.put(live[fall > 0], trial.take(fall > 0))
        radius[live] = _next_radius(radius[live], promise, fall, cut[keep])
        live = live[promise > TOLERANCE]
        if not live.size:
            break
    return best
