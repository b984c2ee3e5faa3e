"""Weights that keep gross errors, in the responses or in the predictors, out of a fit.

Each row is judged by how well ridge regression predicts it from the other trusted rows. Its own
residual would not do: with many predictors, a fit can bend to meet any one row. Bad rows can also
vouch for each other, so those with unusual predictors are not trusted until the rest have been
fitted.
"""

import numpy as np

from sigmodels.inference.ridge import ridge_of_columns, sampling_step
from sigmodels.linalg.arrays import (
    UNSEEN,
    Array,
    Mask,
    column_squares,
    orthonormal_basis,
    ratio,
    squares,
)
from sigmodels.linalg.compress import root_of

TRUSTED, FULL_WEIGHT, NO_WEIGHT = 3.0, 3.5, 5.0  # errors, in robust sds
UNUSUAL, MOST_UNUSUAL = 1.5, 0.25  # a distance in the predictors, in robust sds; a share of rows
BEST_SHARE = 0.85  # of the ordinary rows, on which the first fits concentrate
MOST_EXCUSED = 1.5  # times the median variance; or leverage would excuse any error
NEIGHBOURS = 21  # the least whose median a few gross errors cannot move
WILDEST = 1e4  # robust sds
NORMAL = {0.5: 0.6745, 0.8: 1.2816}  # quantiles of a standard normal's size


def robust_weights(z: Array, x: Array, y: Array, sd: Array) -> Array:
    """Return a weight from 0 to 1 for each row of Z, X and Y, whose errors go as ``sd``."""
    sample = np.arange(len(x)) % sampling_step(x) == 0
    x = x - np.median(x[sample], axis=0) if x.size else np.zeros((len(x), 1))
    usual = _robust_sd(x[sample], 0.5)
    graded, most = usual > 0, np.where(usual > 0, WILDEST * usual, np.inf)
    x = x.clip(-most, most)  # a wilder cell is no more wrong, and would leave the others no digits
    x = ratio(x, _spreads(x[sample]))
    z = _with_dummies(z, x[:, ~graded])
    turned, ordinary = _square(x), sample.copy()
    if graded.any():  # a rare level of a dummy is no fault
        ordinary[sample] = ~_unusual(turned[sample] if graded.all() else x[sample][:, graded])
    size = _robust_sd(off_centre := y - np.median(y[sample], axis=0))
    trusted = ordinary & (ratio(abs(off_centre), size).max(axis=1) < TRUSTED)
    z, x, y = (each / sd[:, None] for each in (ratio(z, np.sqrt(column_squares(z))), turned, y))
    least = np.where(size > 0, 1e-7 * size / np.median(sd), np.inf)  # less is rounding

    def judged_by(rows: Mask, locally: bool = False) -> Array:
        errors, predicted = _held_out_errors(z, x, y, rows)
        sds = np.maximum(_robust_sd(errors), least) + 0 * errors
        for j, level in enumerate(predicted.T * sd if locally else ()):
            sds[:, j] = np.maximum(sds[:, j], _usual_at(level, abs(errors[:, j]), ordinary))
        return np.asarray(np.max(abs(errors) / sds, axis=1))

    for _ in range(2):
        errors = judged_by(trusted)
        trusted = ordinary & (errors <= min(TRUSTED, np.quantile(errors[ordinary], BEST_SHARE)))
    errors = judged_by(sample & (judged_by(trusted, True) < TRUSTED), True)
    weights = np.clip((NO_WEIGHT - errors) / (NO_WEIGHT - FULL_WEIGHT), 0, 1) ** 2
    weights[weights < 0.01] = 0.0
    return np.where(_unseen(z, weights > 0), 1.0, weights)  # a level is never rejected whole


def _usual_at(level: Array, sizes: Array, ordinary: Mask) -> Array:
    """Return the median error of the ordinary rows that are predicted at about each row's level.

    Where most of them are far off, as on a curve, the fault is the model's and not the rows'.
    """
    from scipy.ndimage import median_filter

    order = np.flatnonzero(ordinary)[np.argsort(level[ordinary])]
    usual = median_filter(sizes[order], max(len(order) // 10, NEIGHBOURS) | 1, mode="mirror")
    return np.asarray(np.interp(level, level[order], usual))


def _held_out_errors(z: Array, x: Array, y: Array, trusted: Mask) -> tuple[Array, Array]:
    """Return each row's standardised errors and its predictions, from the other trusted rows."""
    observed = y
    inverse = np.linalg.pinv(z[trusted], 1e-8)
    fixed = z @ (inverse @ orthonormal_basis(z[trusted]))
    before = column_squares(x)
    x, y = x - z @ (inverse @ x[trusted]), y - z @ (inverse @ y[trusted])
    distances, x = squares(x), x * (column_squares(x[trusted]) > 1e-24 * before)
    ridge, values, u = ridge_of_columns(x[trusted], y[trusted], len(inverse.T) - fixed.shape[1])
    along = np.empty((len(x), len(values)))
    along[trusted] = u
    along[~trusted] = np.linalg.multi_dot([x[~trusted], x[trusted].T, u]) / values
    kept = values[:, None] / (values[:, None] + ridge.penalty)
    resid = y - along @ (kept * (u.T @ y[trusted]))
    leverage = along**2 @ kept + squares(fixed)[:, None]
    inflation = 1 / np.maximum(1 - leverage, UNSEEN)
    off_axes = np.maximum(distances - along**2 @ values, 0)[:, None] / ridge.penalty
    errors = np.where(trusted[:, None], resid * inflation, resid) * ~_unseen(z, trusted)[:, None]
    variances = np.where(trusted[:, None], inflation, 1 + leverage + off_axes)
    sds = np.sqrt(variances.clip(max=MOST_EXCUSED * np.median(variances, 0)))
    return errors / sds, observed - errors


def _unusual(x: Array) -> Mask:
    """Find rows that lie far out along, or off, the main axes of the rows' directions."""
    x = _square(x)
    unit = ratio(x, np.sqrt(squares(x))[:, None])
    scores = x @ np.linalg.eigh(unit.T @ unit)[1][:, :-11:-1]
    off = np.column_stack([squares(x) - squares(scores[:, :count]) for count in (3, 10)])
    scores -= np.median(scores, axis=0)
    along = squares(ratio(scores, _spreads(scores) * (scores.std(axis=0) > UNSEEN)))
    distances = np.cbrt(np.column_stack([along, off * (off > UNSEEN * squares(x)[:, None])]))
    distances -= np.median(distances, axis=0)
    far = ratio(distances, _robust_sd(distances, 0.5)).max(axis=1)
    return np.asarray(far > max(UNUSUAL, np.quantile(far, 1 - MOST_UNUSUAL)))


def _unseen(z: Array, rows: Mask) -> Mask:
    """Say which rows of Z have a part that some others lack."""
    return squares(z - z @ (np.linalg.pinv(z[rows], 1e-8) @ z[rows])) > UNSEEN * squares(z)


def _square(x: Array) -> Array:
    """Return no more columns than rows, with the same distances between the rows."""
    return root_of(x.T).T if x.shape[1] > len(x) else x


def _spreads(centred: Array) -> Array:
    """Return the columns' robust sds, or more where most of their values are alike."""
    # One wild cell must not shrink the rest of its column to nothing.
    most = 10 * np.quantile(abs(centred), 0.95, axis=0)
    tame = np.minimum(abs(centred), np.where(most > 0, most, np.inf))
    return np.maximum(_robust_sd(centred, 0.5), np.sqrt(column_squares(tame) / len(tame)) / 3)


def _with_dummies(z: Array, x: Array) -> Array:
    """Add a constant, and any few columns of two values, whose rows are judged in their level."""
    dummies = x[:, ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)]
    return np.column_stack(
        [np.ones(len(z)), z, dummies[:, : None if dummies.shape[1] <= len(z) / 10 else 0]]
    )


def _robust_sd(centred: Array, share: float = 0.8) -> Array:
    return np.asarray(np.quantile(abs(centred), share, axis=0) / NORMAL[share])
