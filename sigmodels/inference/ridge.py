"""Ridge regression as a normal model, and the reference fit that it gives.

With coefficients drawn from N(0, s^2 / penalty), each z = U'y is N(0, s^2 (1 + S^2 / penalty)).
This model has something to say even where least squares leaves no residuals.

The reference, which `ridge` returns and the intervals measure a fit against, is the mean of two
fits: one at the penalty that the marginal likelihood favours, and one at the penalty of least
held-out error. Each goes wrong where the other does not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.crossval.dataset import Dataset
from sigmodels.linalg.arrays import (
    LOST_IN_SQUARES,
    UNSEEN,
    Array,
    Index,
    column_squares,
    qr_triangle,
    squares,
)
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import BLOCK_CELLS, blocks

GRID_POINTS = 80


@dataclass(frozen=True)
class Ridge:
    """The posterior on a grid of L penalties.

    Attributes
    ----------
    penalties : (L,) array
    shrinkage : (L, m) array
        S^2 / (S^2 + penalty).
    variances, probabilities : (L, r) arrays
        Each response's error variance at each penalty, and the posterior of that penalty.
    penalty, variance : (r,) arrays
        The posterior geometric mean of the penalty, and the error variance there.
    evidence : (r,) array
        The log marginal likelihood, up to a constant.
    df : int
        The number of independent errors.
    """

    penalties: Array
    shrinkage: Array
    variances: Array
    probabilities: Array
    penalty: Array
    variance: Array
    evidence: Array
    df: int

    @classmethod
    def of(
        cls,
        ols: LeastSquares,
        known: Array | None = None,
        like: LeastSquares | None = None,
        exact: bool = True,
    ) -> "Ridge":
        """Fit each response, with its error variance if ``known``, on the prior of ``like``.

        Unless ``exact``, the quicker decomposition is used, which will do for making choices.
        """
        s, _, z = ols.svd if exact else ols.spectrum
        grid = None if like is None else _prior(like.svd.s**2, *_pure_error(like), like.y_squares)
        return cls.along(s**2, z, *_pure_error(ols), ols.y_squares, known, grid)

    @classmethod
    def along(
        cls,
        values: Array,
        z: Array,
        pure: Array,
        df: int,
        totals: Array,
        known: Array | None = None,
        grid: tuple[Array, Array] | None = None,
    ) -> "Ridge":
        """Fit z along axes with these eigenvalues; ``pure`` is the part of ``totals`` off them."""
        penalties, prior = grid or _prior(values, pure, df, totals)
        df += len(z)
        left = penalties[:, None] / (values + penalties[:, None])
        rss = left @ z**2 + pure
        misfit = df * np.log(np.where(rss > 0, rss, 1.0)) if known is None else rss / known
        log_posterior = (np.log(prior) + np.log(left).sum(axis=1) / 2)[:, None] - misfit / 2
        evidence = np.logaddexp.reduce(log_posterior)
        probabilities = np.exp(log_posterior - evidence)
        penalty = np.exp(np.log(penalties) @ probabilities)
        variances = rss / max(df, 1)
        variance = (np.sum(z**2 / (1 + values[:, None] / penalty), axis=0) + pure) / max(df, 1)
        if known is not None:
            variances, variance = np.broadcast_to(known, rss.shape), known
        return cls(penalties, 1 - left, variances, probabilities, penalty, variance, evidence, df)

    def mean(self, values: Array) -> Array:
        """Average (L, ...) values over each response's posterior, giving (r, ...)."""
        return np.tensordot(self.probabilities, values, axes=(0, 0))


def penalty_grid(values: Array, closeness: float = 1.0) -> Array:
    """Return penalties from one that fits nearly all of every axis to one that fits nearly none."""
    return np.geomspace(values[-1] * closeness / 300, values[0] * 300, GRID_POINTS)


def sampling_step(x: Array) -> int:
    """Return the step between rows that leaves enough of them for a pilot fit."""
    return max(len(x) // max(3000, 20 * x.shape[1]), 1)


def ridge_of_columns(x: Array, y: Array, df: int) -> tuple[Ridge, Array, Array]:
    """Return the model of columns with ``df`` dimensions, and X X' as eigenvalues and vectors."""
    tall = x.shape[1] < len(x)
    values, vectors = np.linalg.eigh(x.T @ x if tall else x @ x.T)
    rank = min(np.sum(values > 10 * LOST_IN_SQUARES * values[-1]), df)
    values, vectors = values[::-1][:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])
    u = x @ vectors / np.sqrt(values) if tall else vectors
    z = u.T @ y
    rest = column_squares(y - u @ z) * (rank < df)
    return Ridge.along(values, z, rest, df - rank, squares(y.T)), values, u


def least_noise(ols: LeastSquares) -> Array:
    """Return a lower 95% likelihood bound on each response's error variance.

    Only noise keeps z the same size as S shrinks. The bound uses the minor half of the components
    alone, so that large ones which happen to be irrelevant cannot vouch for the rest.
    """
    minor = slice(len(ols.svd.s) // 2, None)
    values, z = ols.svd.s[minor] ** 2, ols.svd.z[minor]
    pure, df = _pure_error(ols)
    df += len(z)
    penalties = _prior(ols.svd.s**2, *_pure_error(ols), ols.y_squares)[0][:, None]
    left = penalties / (values + penalties)
    rss = left @ z**2 + pure
    deviance = df * np.log(np.where(rss > 0, rss, 1.0)) - np.log(left).sum(axis=1, keepdims=True)
    room = deviance.min(axis=0) + scipy.special.ndtri(0.95) ** 2 - deviance
    # At each penalty that is not ruled out, spend the deviance left on a smaller variance.
    lowest = rss / max(df, 1) * np.exp(-np.sqrt(2 * np.abs(room) / max(df, 1)))
    return np.asarray(np.where(room >= 0, lowest, np.inf).min(axis=0))


def _pure_error(ols: LeastSquares) -> tuple[Array, int]:
    """Return least squares' RSS and degrees of freedom, unless they come from repeated rows."""
    real = ols.residual_support != "none"
    return squares(ols.resid.T) * real, ols.df_resid * real


def _prior(values: Array, pure: Array, df: int, totals: Array) -> tuple[Array, Array]:
    """Return penalties, and a prior on them that is uniform in log(1 + df fitted)."""
    values = values if len(values) else np.ones(1)
    # Where least squares fits closely, so must the least penalty.
    closeness = np.min(pure[pure > 0] / totals[pure > 0] / df, initial=1.0) if df else 1.0
    penalties = penalty_grid(values, closeness)
    kept, left = (part / (values + penalties[:, None]) for part in (values, penalties[:, None]))
    density = np.sum(kept * left, axis=1) / (1 + kept.sum(axis=1))
    return penalties, density / density.sum()


MANY_ROWS = 10  # for each predictor; with so many, no row has much leverage
MOST_GROUPS = 3000  # to hold out; more would not change the choice


class Reference(NamedTuple):
    """Each response's (2, r) penalties."""

    penalties: Array

    @classmethod
    def of(cls, data: Dataset, units: Dataset | None, known: Array | None) -> "Reference":
        """Find the penalties. With groups, ``units`` are their independent rows."""
        ols, ridge = data.ols, Ridge.of(data.ols, known)
        likely, z, left = ridge.penalty, ols.svd.z, 1 - ridge.shrinkage
        if units is not None and data.groups is not None:
            own, size = Ridge.of(units.ols, known), ols.nobs / units.ols.nobs
            likely = own.penalty * size
            codes, (fixed, u, y) = data.groups.codes, ols.scores(data.rows, exact=True)
            step = codes.max() // MOST_GROUPS + 1
            at = np.flatnonzero(codes % step == 0)
            mse = _held_out_sse((fixed[at], u[at], y[at]), z, left, codes[at] // step) / len(at)
            # Smaller penalties fit nothing but the differences within groups, and rounding.
            least = max(own.penalties[0] * size, LOST_IN_SQUARES * ols.svd.s.max(initial=0) ** 2)
            # If the groups' rows are uncorrelated, the two grids are one but for rounding.
            mse[ridge.penalties < min(least, ridge.penalties[-1]) * (1 - UNSEEN)] = np.inf
        else:
            if data.in_memory and ols.nobs < MANY_ROWS * ols.rank:
                sse = _held_out_sse(ols.scores(data.rows, exact=True), z, left, np.arange(ols.nobs))
                mse = sse / ols.nobs
            else:  # generalised cross-validation, which needs no rows
                rss = left**2 @ z**2 + squares(ols.resid.T)
                mse = ols.nobs * rss / (ols.df_resid + left.sum(axis=1))[:, None] ** 2
            # With about as many rows as predictors, leaving one out can hide a fit that explodes.
            mse[ridge.probabilities < ridge.probabilities.max(axis=0) * np.exp(-ols.nobs / 2)] = (
                np.inf
            )
        return cls(np.stack([likely, ridge.penalties[mse.argmin(axis=0)]]))

    @property
    def penalty(self) -> Array:
        """(r,) geometric mean of the two."""
        return np.sqrt(self.penalties.prod(axis=0))


def shrinkage(s: Array, penalties: Array) -> Array:
    """Return the (..., r, m) share of each axis that the mean of some ridge fits keeps."""
    values = s[..., None, None, :] ** 2
    return np.asarray(np.mean(values / (values + penalties[:, :, None]), axis=-3))


def seen_elsewhere(fixed: Array) -> Array:
    """Take from groups' rows of an orthonormal Z any part that only the group itself has.

    When the group is held out, that part is fitted to the group.
    """
    if fixed.shape[-1] <= 1:
        return fixed * (squares(fixed.mT)[:, None] < 1 - UNSEEN)
    u, s, _ = np.linalg.svd(fixed, full_matrices=False)
    return np.asarray(u * (s * (s**2 < 1 - UNSEEN))[:, None])


def _held_out_sse(
    scores: tuple[Array, Array, Array], z: Array, left: Array, groups: Index
) -> Array:
    """Return the (L, r) errors of predicting each group from the rest: (I - H_gg)^-1 e_g."""
    (fixed, u, y), (m, r) = scores, z.shape
    rows = np.hstack([u, y - u @ z, fixed])
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    sse = np.zeros((len(left), r))
    for size in np.unique(sizes):
        parts = rows[order[sizes[groups[order]] == size]].reshape(-1, size, rows.shape[1])
        parts = qr_triangle(parts) if size > rows.shape[1] else parts
        u, resid, fixed = np.split(parts, [m, m + r], axis=2)
        # I - H is what least squares leaves, plus what each penalty leaves of each axis.
        fixed = seen_elsewhere(fixed)
        outside = np.eye(u.shape[1]) * (1 + 1e-13) - u @ u.mT - fixed @ fixed.mT
        if size == 1:
            leverage_left = np.maximum(outside[:, 0] + u[:, 0] ** 2 @ left.T, 1e-13)
            for j in range(r):
                errors = resid[:, :, j] + u[:, 0] @ (left * z[:, j]).T
                sse[:, j] += np.sum((errors / leverage_left) ** 2, axis=0)
            continue
        for at in blocks(slice(0, len(left)), BLOCK_CELLS // (u.size + 1) + 1):
            weighted = u * left[at, None, None]
            errors = np.linalg.solve(outside + weighted @ u.mT, resid + weighted @ z)
            sse[at] += np.sum(errors**2, axis=(1, 2))
    return sse
