"""How a fit moves with y: its effective degrees of freedom and its linearized covariance.

With X = U S V' and z = U'y, H is the derivative of the fitted z, and J = V S^-1 H that of the
coefficients. Then df_model = tr H, the error has (n - 1 - m) + |I - H|^2 degrees of freedom,
and the covariance is s^2 J J'.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares, times
from sigmodels.core.system import Spectra, System
from sigmodels.core.trace import Trace
from sigmodels.inference.covariance import Covariance, psd_root
from sigmodels.inference.envelopes import asymptotic_covariance
from sigmodels.inference.restriction import Restriction

MAX_PROBES = 128


@dataclass(frozen=True)
class Sensitivity:
    """The cost of a fit's directions, for each response.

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


def sensitivity(fit: Restriction) -> Sensitivity:
    """Linearize a fit, in closed form where there is one."""
    if fit.complete or not fit.count or fit.method.dependence == "none":
        return with_fixed_directions(fit)
    if fit.method.dependence == "likelihood":
        return replace(with_fixed_directions(fit), covariance=partial(asymptotic_covariance, fit))
    found = _of_polynomial(fit) if fit.method.dependence == "polynomial" else _by_probing(fit)
    # Where z happens to be near 0 the derivative is steep but only local. Left alone it could
    # claim more degrees of freedom than there are rows, and shrink the error variance tenfold.
    return replace(found, df_resid=np.minimum(found.df_resid, fit.problem.df_total))


def with_fixed_directions(fit: Restriction) -> Sensitivity:
    """Treat W as given, as the paper does: the covariance is s^2 W (W'AW)^-1 W'."""
    problem, r = fit.problem, len(fit.coef)
    stacked = fit.method.layout == "stacked" and not fit.complete
    spent = np.full(
        r, problem.full.rank if fit.complete else fit.count / (fit.n_responses if stacked else 1)
    )

    def covariance(noise: Array) -> Covariance:
        if fit.complete:
            return Covariance.kronecker(noise, problem.inverse_root)
        if len(fit.weights) == 1:
            return Covariance.kronecker(noise, fit.rotations[0])
        duals = fit.metric @ times(fit.matrix_rotations, problem.x.T)
        between = np.tensordot(duals, noise @ duals, axes=([1, 2], [1, 2]))
        terms = np.tensordot(psd_root(between), fit.matrix_rotations, axes=(0, 0))
        return Covariance.of_terms(noise, terms)

    left = problem.df_total - spent * 1.0
    return Sensitivity(spent * 1.0, left, left, covariance)


def _of_polynomial(fit: Restriction) -> Sensitivity:
    """Use H = I - (I - 2 T T') diag(q), where the residual of z is q(S^2) z and T the scores."""
    problem, spectrum = fit.problem, fit.problem.spectrum
    if fit.method.layout == "stacked":  # the responses share one polynomial, and so its cost
        scores = times(fit.matrix_rotations, spectrum.axes.T) * spectrum.s
        duals = fit.metric @ scores
        q = _residual_polynomial(spectrum.s, spectrum.z.T, fit.metric @ spectrum.z.T, scores, duals)
        adaptive = 2 * np.sum(q * scores * duals) / fit.n_responses
    else:
        own = (times(fit.rotations, spectrum.axes.T) * spectrum.s)[:, :, None]
        q = np.vstack(
            [
                _residual_polynomial(spectrum.s, z, z, t, t)
                for z, t in zip(spectrum.z.T[:, None], own)
            ]
        )
        adaptive = 2 * np.sum(q * np.sum(own**2, axis=(1, 2)), axis=1)
    df_resid = problem.full.df + squares(q)
    df_t = ratio(df_resid**2, problem.full.df + squares(q**2))

    def covariance(noise: Array) -> Covariance:
        # With D = I - Q: H H' = D^2 + 2 (D Q T T' + T T'Q D) + 4 T (T'Q^2 T) T'.
        scores = times(fit.matrix_rotations, spectrum.axes.T) * spectrum.s
        duals = fit.metric @ scores
        moved = noise @ (q * duals)
        own = 4 * np.tensordot(q * duals, moved, axes=([1, 2], [1, 2]))
        shared = 2 * np.eye(len(scores))
        # Balance the two halves, so that no digits are lost whatever the responses' units.
        size = np.sqrt(np.abs(own).max()) or 1.0
        terms = np.concatenate([scores * size, (1 - q) * moved / size]) / spectrum.s
        between = np.block([[own / size**2, shared], [shared, 0 * shared]])
        base = Covariance.kronecker(noise, spectrum.axes, (1 - q) / spectrum.s)
        return base.plus(times(terms, spectrum.axes), between)

    return Sensitivity(np.sum(1 - q, axis=1) + adaptive, df_resid, df_t, covariance)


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


def _by_probing(fit: Restriction) -> Sensitivity:
    """Differentiate numerically, along orthogonal probes of z.

    A rule that picks among candidates has a derivative that misses the cost of picking. Its
    probes are therefore of the noise's own size (Ye's generalised degrees of freedom, 1998).
    """
    problem, full = fit.problem, fit.problem.full
    probes = _probes(fit)
    count = len(probes)
    sd = np.sqrt(squares(fit.resid.T) / max(problem.df_total - fit.count, 1))
    sd = np.maximum(sd, 1e-6 * np.sqrt(problem.y_squares / problem.nobs))[:, None]
    step = 0.6 if fit.method.dependence == "discrete" else 1e-4
    up, down = (_refit(fit, sign * step * sd * probes) for sign in (1, -1))
    slopes = ratio(up - down, 2 * step * sd) / np.sqrt(count)
    probes /= np.sqrt(count)

    moved = times(slopes, problem.spectrum.axes.T) * problem.spectrum.s
    df_resid = full.df + squares(probes - moved).sum(axis=0)

    def covariance(noise: Array) -> Covariance:
        return Covariance.of_terms(noise, slopes * np.sqrt(noise.diagonal())[:, None])

    return Sensitivity(np.vecdot(probes, moved).sum(axis=0), df_resid, df_resid, covariance)


def _probes(fit: Restriction) -> Array:
    """Return (count, r, m) probes with entries of unit variance, in orthogonal sets.

    They are tied to the data, not to the order of its columns or the signs of its axes.
    """
    z = fit.problem.spectrum.z.T
    sets = max(MAX_PROBES // z.size, 1) if fit.method.dependence == "discrete" else 1
    draws = np.random.default_rng(0).standard_normal((sets, z.size, min(z.size, MAX_PROBES)))
    probes = np.linalg.qr(draws)[0].mT.reshape(-1, *z.shape) * np.sqrt(z.size)
    by_fit = np.argsort(np.argsort(ratio(squares(fit.resid.T), fit.problem.y_squares)))
    return np.asarray(probes[:, by_fit] * np.where(z < 0, -1.0, 1.0))


def _refit(fit: Restriction, changes: Array) -> Array:
    """Return the (B, r, p) coefficients after each of (B, r, m) changes to z."""
    spectra = Spectra.of([fit.problem])
    z = spectra.z + changes
    source: Spectra | System
    if fit.method.spectral or (fit.method.isotropic and z.shape[1] > z.shape[2]):
        source = replace(spectra, s=np.repeat(spectra.s, len(z), axis=0), z=z)
    else:
        x = spectra.s[0, :, None] * spectra.axes[0]
        source = replace(System.of(replace(fit.problem, x=x, triangular=False), z), definite=False)
    return np.asarray(Trace(fit.method, source, fit.mixing).coefs([fit.count])[:, 0])
