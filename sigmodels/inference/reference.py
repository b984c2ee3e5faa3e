"""The ridge fit that `ridge` returns, and against which the intervals measure a fit.

It is the mean of two: one at the penalty that the marginal likelihood favours, and one at the
penalty of least held-out error. Each goes wrong where the other does not.
"""

from typing import NamedTuple

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.ridge import Ridge
from sigmodels.linalg.arrays import Array, Index, qr_triangle, squares
from sigmodels.linalg.columns import BLOCK_CELLS, blocks
from sigmodels.linalg.tolerances import UNSEEN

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
            likely = Ridge.of(units.ols, known).penalty * ols.nobs / units.ols.nobs
            codes, (fixed, u, y) = data.groups.codes, ols.scores(data.rows, exact=True)
            step = codes.max() // MOST_GROUPS + 1
            at = np.flatnonzero(codes % step == 0)
            mse = _held_out_sse((fixed[at], u[at], y[at]), z, left, codes[at] // step) / len(at)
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
