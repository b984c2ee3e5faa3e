"""The test of a direction where least squares leaves no residuals to measure tau against."""

import numpy as np

from sigmodels.inference.sequence import Verdict
from sigmodels.inference.sphericity import sphericity
from sigmodels.linalg.arrays import Array, ratio, squares, times
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.path.fit import Fit

NAME = "score test of the lack of fit, as least squares leaves too few residuals"


def score_test(before: Fit) -> Verdict:
    """Test |X'e|^2 / |e|^2 against e being spherical off the scores so far.

    This needs no estimate of the error variance, and so serves where predictors outnumber rows.
    The statistic is given as a multiple of its mean under the null.
    """
    ols, k = before.ols, before.count
    s, z = ols.svd.s, ols.svd.z
    scores = _common_scores(before)
    lack_of_fit = z - s[:, None] * (ols.svd.axes @ before.coef.T)
    rest = np.diag(s) - scores @ (scores.T * s)
    values = np.maximum(np.linalg.eigvalsh(rest @ rest.T)[k:], 0.0) if k else s**2
    verdict = _sphericity(ols, lack_of_fit - scores @ (scores.T @ lack_of_fit), values)
    if not k or not verdict.pvalue < 1:
        return verdict
    return verdict._replace(pvalue=max(verdict.pvalue, _off_the_best_axes(ols, k).pvalue))


def _off_the_best_axes(ols: LeastSquares, k: int) -> Verdict:
    """Make the score test with the k principal axes that explain most set aside.

    k directions can suffice only if the signal lies along k axes. Noise in the directions can
    leave some of such a signal behind, and this test does not mistake that for one more.
    """
    s, z = ols.svd.s, ols.svd.z.copy()
    others = np.ones(len(s), bool)
    for _ in range(k):
        shares = ratio(z**2, squares(z.T) + squares(ols.resid.T))
        excess = np.sum((s[:, None] ** 2 - s**2 @ shares) * shares, axis=1)
        best = np.argmax(np.where(others, excess, -np.inf))
        others[best], z[best] = False, 0.0
    return _sphericity(ols, z, s[others] ** 2)


def _sphericity(ols: LeastSquares, lack_of_fit: Array, values: Array) -> Verdict:
    e = np.vstack([lack_of_fit, ols.resid])
    return Verdict(*sphericity(e, ols.svd.s**2, values, ols.df_resid, np.sqrt(ols.y_squares)), NAME)


def _common_scores(fit: Fit) -> Array:
    """Return (m, k) orthonormal scores in the eigenbasis, as near as can be to each response's."""
    svd = fit.ols.svd
    scores = (times(fit.rotations, svd.axes.T) * svd.s).reshape(-1, len(svd.s))
    if len(scores) == fit.count:  # the responses share them
        return np.asarray(scores.T)
    return np.asarray(np.linalg.svd(scores.T, full_matrices=False)[0][:, : fit.count])
