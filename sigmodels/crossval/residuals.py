"""What least squares leaves in each fold's training rows, without fitting the folds.

Holding out the rows f takes e_f'(I - H_ff)^-1 e_f from the residuals' cross-products.
"""

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.linalg.arrays import UNSEEN, Array
from sigmodels.linalg.least_squares import MIN_TEST_DF
from sigmodels.linalg.rows import merge

SHIFT = 1e-12  # lets through a row that alone fixes a coefficient, whose residual is 0


def training_residuals(data: Dataset) -> Array | None:
    """Return (K, r, r) roots of them; or None if a fit to each fold is quicker, or is needed."""
    ols, folds, r = data.ols, data.folds, data.rows.n_responses
    longest = folds.lengths.max()
    if data.learns or not data.in_memory or folds.trains is not None or longest > ols.rank:
        return None
    if ols.df_resid - longest < r + MIN_TEST_DF:
        return None
    fixed, u, y = ols.scores(data.rows, exact=True)
    rows = np.zeros((len(folds), longest, fixed.shape[1] + u.shape[1] + r))
    whole = np.hstack([fixed, u, y - u @ ols.svd.z])
    rows[np.arange(longest) < folds.lengths[:, None]] = whole[folds.test_rows]
    u, e = rows[..., :-r], rows[..., -r:]
    taken = e.mT @ np.linalg.solve(np.eye(longest) * (1 + SHIFT) - u @ u.mT, e)
    # It is taken from the identity, so that no digit depends on the responses' units.
    root = merge([ols.resid])
    if (abs(root.diagonal()) <= UNSEEN * np.sqrt(ols.y_squares)).any():
        return None
    inverse = np.linalg.inv(root)
    shares, axes = np.linalg.eigh(np.eye(r) - inverse.T @ taken @ inverse)
    return np.sqrt(shares)[..., None] * axes.mT @ root if shares.min() > 1e-3 else None
