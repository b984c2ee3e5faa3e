"""The tests of directions, where the errors may differ in variance or correlate."""

from dataclasses import replace

import numpy as np

from sigmodels.inference.linear_model import UNTESTED, LinearModel, Test
from sigmodels.inference.sandwich import Sandwich
from sigmodels.inference.score_test import score_test
from sigmodels.inference.sequence import FitSequence, Verdict
from sigmodels.linalg.arrays import Array, column_squares, ratio, times
from sigmodels.path.fit import Fit


def robust_lack_of_fit(fits: FitSequence, before: Fit) -> Verdict:
    """Test the lack of fit against a robust estimate of its mean under the null."""
    if fits.ols.wide:
        return _robust_score_test(fits, before)
    f = fits.data.rows.n_fixed
    scores = _in_effects(fits, before.rotations).reshape(-1, f + fits.ols.rank)
    basis = np.linalg.svd(scores[:, f:].T)[0][:, before.count :]
    fitted = _in_effects(fits, before.coef).T
    (found,) = fits.linear_model.tests(np.pad(basis, [(f, 0), (0, 0)]), [None], fitted, wald=False)
    return _verdict(fits, found, basis.shape[1], "the lack of fit left by the directions before")


def robust_gain(fits: FitSequence, before: Fit) -> Verdict:
    """Test what the next direction adds, in the regression on the directions so far."""
    after = fits.at(before.count + 1)
    if after.count == before.count or after.count >= fits.ols.df_total:
        return _verdict(fits, UNTESTED, 1, "what the direction adds")
    z, x, y = _rows(fits)
    u = np.hstack([z, x @ after.rotations[0].T])
    model = LinearModel.on(u, y, fits.data, replace(fits.noise, variance=None), fits.robust)
    (found,) = model.tests(np.eye(u.shape[1])[:, -1:], [None])
    return _verdict(fits, found, 1, "what the direction adds")


def _rows(fits: FitSequence) -> tuple[Array, Array, Array]:
    fits.data.verify()
    return fits.ols.split(fits.data.rows, slice(0, fits.data.rows.length))


def _verdict(fits: FitSequence, found: Test, q: int, what: str) -> Verdict:
    size = q * fits.ols.y.shape[1]
    return Verdict(found.statistic * size, size, found.pvalue, f"robust F test of {what}")


def _in_effects(fits: FitSequence, vectors: Array) -> Array:
    """Return the scores of some coefficient vectors, in the coordinates of the effects."""
    ols = fits.ols
    scores = times(times(vectors, ols.x.T), ols.x @ ols.inverse_root.T)
    return np.concatenate([np.zeros((*scores.shape[:-1], len(ols.fixed_root))), scores], axis=-1)


def _robust_score_test(fits: FitSequence, before: Fit) -> Verdict:
    """Make the score test, and again with a robust variance, and take the larger p-value."""
    assert fits.robust is not None
    verdict, (z, x, y), svd = score_test(before), _rows(fits), fits.ols.svd
    scores = times(before.rotations, x.T).reshape(-1, len(x))
    u = np.hstack([z, np.linalg.svd(scores.T, full_matrices=False)[0][:, : before.count]])
    pvalue = 1.0
    if verdict.pvalue < 1 and len(u) > u.shape[1] + 1:
        both = x @ svd.axes.T, y - x @ before.coef.T
        a, resid = (each - u @ (u.T @ each) for each in both)
        resid = ratio(resid, np.sqrt(column_squares(resid)))
        pvalue = Sandwich.of(fits.robust, fits.data, u, resid).score_pvalue(a, resid)
    return verdict._replace(pvalue=max(pvalue, verdict.pvalue), test=f"robust {verdict.test}")
