"""The tests of directions, where the errors may differ in variance or correlate."""

from dataclasses import replace

import numpy as np

from sigmodels.inference.linear_model import UNTESTED, LinearModel, Test
from sigmodels.inference.sequence import FitSequence, Verdict
from sigmodels.inference.signal import signal_left
from sigmodels.linalg.arrays import Array, times
from sigmodels.path.fit import Fit


def robust_lack_of_fit(fits: FitSequence, before: Fit) -> Verdict:
    """Test for signal left, with a robust covariance in place of s^2."""
    return signal_left(fits, before, lambda: _robust_f_test(fits, before))


def _robust_f_test(fits: FitSequence, before: Fit) -> Verdict:
    f = fits.data.rows.n_fixed
    scores = _in_effects(fits, before.rotations).reshape(-1, f + fits.ols.rank)
    basis = np.linalg.svd(scores[:, f:].T)[0][:, before.count :]
    fitted = _in_effects(fits, before.coef).T
    (found,) = fits.linear_model.tests(np.pad(basis, [(f, 0), (0, 0)]), [None], fitted)
    return _verdict(fits, found, basis.shape[1], "the lack of fit left by the directions before")


def robust_gain(fits: FitSequence, before: Fit) -> Verdict:
    """Test what the next direction adds, in the regression on the directions so far."""
    after = fits.at(before.count + 1)
    if after.count == before.count or after.count >= fits.ols.df_total:
        return _verdict(fits, UNTESTED, 1, "what the direction adds")
    fits.data.verify()
    z, x, y = fits.ols.split(fits.data.rows, slice(0, fits.data.rows.length))
    u = np.hstack([z, x @ after.rotations[0].T])
    model = LinearModel.on(u, y, fits.data, replace(fits.noise, variance=None), fits.robust)
    (found,) = model.tests(np.eye(u.shape[1])[:, -1:], [None])
    return _verdict(fits, found, 1, "what the direction adds")


def _verdict(fits: FitSequence, found: Test, q: int, what: str) -> Verdict:
    size = q * fits.ols.y.shape[1]
    return Verdict(found.statistic * size, size, found.pvalue, f"robust F test of {what}")


def _in_effects(fits: FitSequence, vectors: Array) -> Array:
    """Return the scores of some coefficient vectors, in the coordinates of the effects."""
    ols = fits.ols
    scores = times(times(vectors, ols.x.T), ols.x @ ols.inverse_root.T)
    return np.concatenate([np.zeros((*scores.shape[:-1], len(ols.fixed_root))), scores], axis=-1)
