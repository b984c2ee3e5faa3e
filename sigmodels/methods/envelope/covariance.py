"""The asymptotic covariance of the predictor envelope's coefficients."""

import numpy as np

from sigmodels.linalg.arrays import EPS, Array, refuse_if_huge
from sigmodels.methods.envelope.grassmann import complete


def envelope_covariance(s: Array, z: Array, resid: Array, basis: Array, nobs: float) -> Array:
    """Factor the asymptotic covariance of the envelope coefficients.

    Parameters
    ----------
    s : ndarray, shape (m,)
        Positive singular values of the centred predictors, X = U diag(s) V'.
    z : ndarray, shape (m, r)
        U'Y.
    resid : ndarray, shape (any, r)
        A matrix whose cross-product is that of the least-squares residuals.
    basis : ndarray, shape (m, u)
        Orthonormal basis G of the envelope, in the coordinates of V.
    nobs : float
        The number of observations n, which divides every covariance.

    Returns
    -------
    ndarray, shape (r, m, L)
        A factor F, with L at most r m. Flattened to (r m, L), F F' is the covariance of the
        coefficients in the coordinates of V, one response after another.

    Notes
    -----
    With coefficients G eta, residual covariance Sigma, and predictor covariance
    G Omega G' + G0 Omega0 G0', n times the covariance is, writing * for Kronecker's product, ::

        Sigma * G Omega^-1 G' + (eta' * G0) M^+ (eta * G0'),
        M = eta Sigma^-1 eta' * Omega0 + Omega * Omega0^-1 + Omega^-1 * Omega0 - 2 I.

    The first term is least squares on a known envelope, and the second is the cost of
    estimating the envelope. It assumes normal predictors and errors, and that u is right.
    Taking G and G0 along principal axes leaves M with one u x u block per column of G0.
    """
    (m, u), r = basis.shape, z.shape[1]
    if u == 0:
        return np.zeros((r, m, 0))
    refuse_if_huge(
        "the covariance factor", (r, m, r * u + min(r, u) * (m - u)), "fit fewer responses at once"
    )
    scores, lengths, rotation = np.linalg.svd(s[:, None] * basis, full_matrices=False)
    fitted = scores.T @ z
    root = np.linalg.qr(np.vstack([resid, z - scores @ fitted]), mode="r") / np.sqrt(nobs)
    known = np.einsum("ai,jb->ijab", root, basis @ rotation.T / lengths).reshape(r, m, -1)
    if u == m:
        return np.asarray(known)

    basis0 = complete(basis)[:, u:]
    _, lengths0, rotation0 = np.linalg.svd(s[:, None] * basis0, full_matrices=False)
    eta = np.linalg.solve(root.T, fitted.T).T / np.sqrt(nobs)  # free of the units of X and Y
    shares = _shares(eta, lengths0[:, None] / lengths)
    estimated = np.einsum("kia,jk->ijka", root.T @ shares, basis0 @ rotation0.T / lengths0)
    return np.concatenate([known, estimated.reshape(r, m, -1)], axis=2)


def _shares(eta: Array, spread: Array) -> Array:
    """Factor the share of its least-squares covariance that each immaterial axis retains.

    Rescaled, a block of M is eta eta' + diag(gap)^2, and the share eta'(block)^-1 eta is
    B'B / (I + B'B) for B = eta / gap. So M, which can be singular, is never inverted.
    """
    gap = np.maximum(np.abs(1 - spread**-2), np.sqrt(EPS))  # variances closer than this tie
    _, sizes, axes = np.linalg.svd(eta / gap[:, :, None], full_matrices=False)
    return np.asarray(axes.mT * (sizes / np.hypot(1, sizes))[:, None])
