"""How a fit moves with y: its effective degrees of freedom and its linearized covariance.

With X = U S V' and z = U'y, H is the derivative of the fitted z, and J = V S^-1 H that of the
coefficients. Then df_model = tr H, the error has (n - 1 - m) + |I - H|^2 degrees of freedom,
and the covariance is s^2 J J'.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sigmodels.inference.covariance import Covariance, psd_root
from sigmodels.linalg.arrays import Array, ratio, squares, times
from sigmodels.path.kernel import Eigenbasis, NormalEquations
from sigmodels.path.paths import Fit

MAX_PROBES = 128


@dataclass(frozen=True)
class EffectiveDf:
    """The degrees of freedom that a fit's directions use, for each response.

    Attributes
    ----------
    df_model, df_resid : (r,) arrays
        tr H, without the intercept, and the divisor that makes RSS estimate the error variance.
    df_t : (r,) array
        Satterthwaite's degrees of freedom for that estimate.
    covariance : callable
        Takes the (r, r) error covariance to the coefficients' covariance.
    """

    df_model: Array
    df_resid: Array
    df_t: Array
    covariance: Callable[[Array], Covariance]


def with_fixed_directions(fit: Fit) -> EffectiveDf:
    """Treat W as given, as the paper does: the covariance is s^2 W (W'AW)^-1 W'."""
    ols, r = fit.ols, len(fit.coef)
    share = fit.rule.path_type.parameters(fit.n_responses) / fit.n_responses
    spent = np.full(r, ols.rank if fit.complete else fit.ncomp * share, dtype=float)

    def covariance(noise: Array) -> Covariance:
        if fit.complete:
            return Covariance.kronecker(noise, ols.inverse_root)
        if len(fit.weights) == 1:
            return Covariance.kronecker(noise, fit.rotations[0])
        duals = fit.metric @ times(fit.matrix_rotations, ols.x.T)
        between = np.tensordot(duals, noise @ duals, axes=([1, 2], [1, 2]))
        terms = np.tensordot(psd_root(between), fit.matrix_rotations, axes=(0, 0))
        return Covariance.of_terms(noise, terms)

    left = ols.df_total - spent
    return EffectiveDf(spent, left, left, covariance)


def of_polynomial(fit: Fit) -> EffectiveDf:
    """Use H = I - (I - 2 T T') diag(q), where the residual of z is q(S^2) z and T the scores."""
    ols, svd = fit.ols, fit.ols.svd
    if fit.rule.path_type.parameters(len(fit.coef)) == 1:  # one polynomial, whose cost is shared
        scores = times(fit.matrix_rotations, svd.axes.T) * svd.s
        duals = fit.metric @ scores
        q = _residual_polynomial(svd.s, svd.z.T, fit.metric @ svd.z.T, scores, duals)
        adaptive = 2 * np.sum(q * scores * duals) / fit.n_responses
    else:
        own = (times(fit.rotations, svd.axes.T) * svd.s)[:, :, None]
        q = np.vstack(
            [_residual_polynomial(svd.s, z, z, t, t) for z, t in zip(svd.z.T[:, None], own)]
        )
        adaptive = 2 * np.sum(q * np.sum(own**2, axis=(1, 2)), axis=1)
    df_resid = ols.df_resid + squares(q)
    df_t = ratio(df_resid**2, ols.df_resid + squares(q**2))

    def covariance(noise: Array) -> Covariance:
        # With D = I - Q: H H' = D^2 + 2 (D Q T T' + T T'Q D) + 4 T (T'Q^2 T) T'.
        scores = times(fit.matrix_rotations, svd.axes.T) * svd.s
        duals = fit.metric @ scores
        moved = noise @ (q * duals)
        own = 4 * np.tensordot(q * duals, moved, axes=([1, 2], [1, 2]))
        shared = 2 * np.eye(len(scores))
        # Balance the two halves, so that no digits are lost whatever the responses' units.
        size = np.sqrt(np.abs(own).max()) or 1.0
        terms = np.concatenate([scores * size, (1 - q) * moved / size]) / svd.s
        between = np.block([[own / size**2, shared], [shared, 0 * shared]])
        base = Covariance.kronecker(noise, svd.axes, (1 - q) / svd.s)
        return base.plus(times(terms, svd.axes), between)

    return _bounded(fit, EffectiveDf(np.sum(1 - q, axis=1) + adaptive, df_resid, df_t, covariance))


def _residual_polynomial(s: Array, z: Array, dual_z: Array, scores: Array, duals: Array) -> Array:
    """Return q at each eigenvalue, as (r, m), for responses that share it."""
    e = z - np.tensordot(np.tensordot(duals, z, axes=2), scores, axes=1)
    size = np.sum(z * dual_z, axis=0)
    q = ratio(np.sum(e * dual_z, axis=0), size)
    # Where z is about 0 the ratio is noise. There, evaluate q from its roots, the Ritz values.
    if (unseen := size <= 1e-18 * size.sum()).any():
        roots = np.linalg.eigvalsh(np.tensordot(duals * s**2, scores, ([1, 2], [1, 2])))
        factors = 1 - ratio(s[unseen, None] ** 2, roots * (roots > 0))
        with np.errstate(over="ignore"):
            q[unseen] = np.clip(np.prod(factors, axis=1), -1.0, 1.0)
    return np.broadcast_to(q, z.shape)


def by_finite_differences(fit: Fit, picks: bool = False) -> EffectiveDf:
    """Differentiate numerically, along orthogonal probes of z.

    A rule that ``picks`` among candidates has a derivative that misses the cost of picking. Its
    probes are therefore of the noise's own size (Ye's generalised degrees of freedom, 1998).
    """
    ols = fit.ols
    probes = _probes(fit, picks)
    count = len(probes)
    sd = np.sqrt(squares(fit.resid.T) / max(ols.df_total - fit.ncomp, 1))
    sd = np.maximum(sd, 1e-6 * np.sqrt(ols.y_squares / ols.nobs))[:, None]
    step = 0.6 if picks else 1e-4
    up, down = (_refit(fit, sign * step * sd * probes) for sign in (1, -1))
    slopes = ratio(up - down, 2 * step * sd) / np.sqrt(count)
    probes /= np.sqrt(count)

    moved = times(slopes, ols.svd.axes.T) * ols.svd.s
    df_resid = ols.df_resid + squares(probes - moved).sum(axis=0)

    def covariance(noise: Array) -> Covariance:
        return Covariance.of_terms(noise, slopes * np.sqrt(noise.diagonal())[:, None])

    return _bounded(
        fit, EffectiveDf(np.vecdot(probes, moved).sum(axis=0), df_resid, df_resid, covariance)
    )


def _bounded(fit: Fit, found: EffectiveDf) -> EffectiveDf:
    """Keep the degrees of freedom between those of fixed directions and those of least squares.

    Where z happens to be near 0 the derivative is steep, but only over a tiny distance. Left alone
    it can be negative, or claim several times as many degrees of freedom as there are predictors.
    """
    ols = fit.ols
    df_model, df_resid = (
        np.clip(found.df_model, fit.ncomp, ols.rank),
        np.minimum(found.df_resid, ols.df_total),
    )
    return replace(found, df_model=df_model, df_resid=df_resid)


def _probes(fit: Fit, picks: bool) -> Array:
    """Return (count, r, m) probes with entries of unit variance, in orthogonal sets.

    They are tied to the data, not to the order of its columns or the signs of its axes.
    """
    z = fit.ols.svd.z.T
    sets = max(MAX_PROBES // z.size, 1) if picks else 1
    draws = np.random.default_rng(0).standard_normal((sets, z.size, min(z.size, MAX_PROBES)))
    probes = np.linalg.qr(draws)[0].mT.reshape(-1, *z.shape) * np.sqrt(z.size)
    by_fit = np.argsort(np.argsort(ratio(squares(fit.resid.T), fit.ols.y_squares)))
    return np.asarray(probes[:, by_fit] * np.where(z < 0, -1.0, 1.0))


def _refit(fit: Fit, changes: Array) -> Array:
    """Return the (B, r, p) coefficients after each of (B, r, m) changes to z."""
    eigenbasis = Eigenbasis.of([fit.ols])
    z = eigenbasis.z + changes
    source: Eigenbasis | NormalEquations
    if fit.rule.spectral or (fit.rule.isotropic and z.shape[1] > z.shape[2]):
        source = replace(eigenbasis, s=np.repeat(eigenbasis.s, len(z), axis=0), z=z)
    else:
        x = eigenbasis.s[0, :, None] * eigenbasis.axes[0]
        source = replace(
            NormalEquations.of(replace(fit.ols, x=x, triangular=False), z), definite=bool
        )
    return np.asarray(fit.rule.start(source, fit.whitening).coefs([fit.ncomp])[:, 0])
