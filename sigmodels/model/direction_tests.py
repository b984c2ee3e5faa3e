"""The tests of a direction: of whether any signal is left, and of what it adds.

The paper's F test loses its power as the predictors use up the rows, and the likelihood ratio test
does not. So the level is shared between them: with w = min(1, residual df / rank),

    p = min(p_F / w, p_LR / (1 - w)).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.inference.kurtosis import allowing_for_kurtosis
from sigmodels.inference.likelihood_ratio import leading_mixes, likelihood_ratio
from sigmodels.inference.linear_model import UNTESTED, LinearModel, Test
from sigmodels.inference.mixed_model import in_view
from sigmodels.linalg.arrays import Array, times
from sigmodels.model.intervals import AMPLE_ROWS
from sigmodels.model.sequence import DirectionTest, FitSequence
from sigmodels.path.paths import Fit

Found = TypeVar("Found", DirectionTest, Test)

RATIO_TEST = "restricted likelihood ratio test of what ridge regression could still fit"


def signal_left(
    fits: FitSequence, before: Fit, f_test: Callable[[], Found], view: int | None = None
) -> Found | DirectionTest:
    """Test that a fit leaves nothing in one response, or in any; give the part that decides."""
    share, parts = share_of_f_test(fits), list[Found | DirectionTest]()
    if share > 0:
        exact = f_test()
        pvalue = _for_heavy_tails(exact.pvalue, fits, before, view, np.ones(fits.ols.rank))
        parts.append(exact._replace(pvalue=pvalue / share))
    if share < 1 and not fits.data.options.published:
        outcome = fits.for_choice_of_scaling(_ratio_test(fits, before, view))
        parts.append(outcome._replace(pvalue=outcome.pvalue / (1 - share)))
    if not parts:
        return DirectionTest(np.nan, np.nan, np.nan, "the rows are too few for the F test")
    best = min(parts, key=lambda each: np.nan_to_num(each.pvalue, nan=np.inf))
    return best._replace(pvalue=float(np.minimum(best.pvalue, 1.0)))


def share_of_f_test(fits: FitSequence) -> float:
    """Return w. A known error variance is as good as any number of residuals."""
    ols = fits.ols
    if fits.error_covariance is None or (fits.robust and ols.df_resid < ols.rank):
        return 0.0
    if fits.data.options.published or fits.noise.variance is not None:
        return 1.0
    return min(ols.df_resid / max(ols.rank, 1), 1.0)


def _ratio_test(fits: FitSequence, before: Fit, view: int | None) -> DirectionTest:
    ols, common = fits.ols, _common_rotations(before)
    if fits.robust is not None:
        df, _, statistic, pvalue = fits.mixed_model.test_beyond(common, before.coef, view)
        return DirectionTest(statistic * df, df, pvalue, f"robust {RATIO_TEST}")
    (s, u, z), x, shown = ols.spectrum, ols.triangle[0], in_view(view)
    # Wide rows leave a few residuals only by being repeated, and those hold no error.
    rest = ols.resid[: 0 if ols.residual_support == "none" else None]
    resid = np.vstack([z - u.T @ (x @ before.coef.T), rest])[:, shown]
    scores, df = np.linalg.qr(u.T @ (x @ common.T))[0], len(s) + ols.df_resid * bool(len(rest))
    found = likelihood_ratio(s**2, resid, scores, df, np.sqrt(ols.y_squares[shown]))
    pvalue = _for_heavy_tails(found.pvalue, fits, before, view, found.shrinkage)
    return DirectionTest(found.statistic, 1.0, pvalue, RATIO_TEST)


def _common_rotations(fit: Fit) -> Array:
    """Return k vectors whose scores are as near as can be to every response's own."""
    each = fit.rotations.reshape(-1, fit.coef.shape[1])
    if len(each) == fit.ncomp:  # the responses share them
        return each
    turn = np.linalg.svd(times(each, fit.ols.triangle[0].T), full_matrices=False)[0]
    return np.asarray(turn[:, : fit.ncomp].T @ each)


def _for_heavy_tails(
    pvalue: float, fits: FitSequence, before: Fit, view: int | None, weights: Array
) -> float:
    """Allow for them in a first direction's test, since the later ones have level to spare."""
    ols, data = fits.ols, fits.data
    uneven = data.discrete or ols.nobs < AMPLE_ROWS * ols.rank  # or no row has much leverage
    exact = data.options.published or fits.robust or data.rows.length < ols.nobs
    if before.ncomp or exact or not (uneven and 0 < pvalue < 0.5):
        return pvalue
    data.verify()
    (_, u, y), shown = ols.scores(data.rows, exact=False), in_view(view)
    e = leading_mixes(y[:, shown], np.sqrt(ols.y_squares[shown]))
    return allowing_for_kurtosis(pvalue, e, u, weights, ols.df_total)


def robust_lack_of_fit(fits: FitSequence, before: Fit) -> DirectionTest:
    """Test for signal left, with a robust covariance in place of s^2."""
    return signal_left(fits, before, lambda: _robust_f_test(fits, before))


def _robust_f_test(fits: FitSequence, before: Fit) -> DirectionTest:
    f = fits.data.rows.n_fixed
    scores = _in_effects(fits, before.rotations).reshape(-1, f + fits.ols.rank)
    basis = np.linalg.svd(scores[:, f:].T)[0][:, before.ncomp :]
    fitted = _in_effects(fits, before.coef).T
    (found,) = fits.linear_model.tests(np.pad(basis, [(f, 0), (0, 0)]), [None], fitted)
    return _robust_outcome(
        fits, found, basis.shape[1], "the lack of fit left by the directions before"
    )


def robust_gain(fits: FitSequence, before: Fit) -> DirectionTest:
    """Test what the next direction adds, in the regression on the directions so far."""
    after = fits.at(before.ncomp + 1)
    if after.ncomp == before.ncomp or after.ncomp >= fits.ols.df_total:
        return _robust_outcome(fits, UNTESTED, 1, "what the direction adds")
    fits.data.verify()
    z, x, y = fits.ols.split(fits.data.rows, slice(0, fits.data.rows.length))
    u = np.hstack([z, x @ after.rotations[0].T])
    model = LinearModel.on(u, y, fits.data, replace(fits.noise, variance=None), fits.robust)
    (found,) = model.tests(np.eye(u.shape[1])[:, -1:], [None])
    return _robust_outcome(fits, found, 1, "what the direction adds")


def _robust_outcome(fits: FitSequence, found: Test, q: int, what: str) -> DirectionTest:
    if np.isnan(found.pvalue):
        return DirectionTest(
            np.nan, np.nan, np.nan, "rows or clusters are too few for a robust test"
        )
    size = q * fits.ols.y.shape[1]
    return DirectionTest(found.statistic * size, size, found.pvalue, f"robust F test of {what}")


def _in_effects(fits: FitSequence, vectors: Array) -> Array:
    """Return the scores of some coefficient vectors, in the coordinates of the effects."""
    ols = fits.ols
    scores = times(times(vectors, ols.x.T), ols.x @ ols.inverse_root.T)
    return np.concatenate([np.zeros((*scores.shape[:-1], len(ols.fixed_root))), scores], axis=-1)


def gain_test(fits: FitSequence, before: Fit) -> DirectionTest:
    """Test the next direction's own tau, against its own residuals if least squares has none."""
    if fits.robust is not None:
        return robust_gain(fits, before)
    after, noise = fits.tested_at(before.ncomp + 1), fits.error_covariance
    name = f"{'F test' if noise is None else noise.test_name} of what the direction adds"
    if noise is None:
        if (df := fits.ols.df_total - after.ncomp) < 1:  # it would fit any response exactly
            return DirectionTest(0.0, 0.0, 1.0, name)
        noise = fits.noise.estimate(fits.ols, after.resid, df)
    tau = float(np.sum(((before.resid - after.resid) @ noise.whitening.forward) ** 2))
    outcome = DirectionTest(tau, noise.rank, noise.trace_null(noise.rank).sf(tau), name)
    return outcome if fits.error_covariance else fits.for_choice_of_scaling(outcome)


def best_of(candidates: int, outcome: DirectionTest) -> DirectionTest:
    """Allow for a direction's having been the best of several."""
    pvalue = float(-np.expm1(scipy.special.xlog1py(candidates, -outcome.pvalue)))
    return outcome._replace(pvalue=pvalue, test=f"{outcome.test}, Sidak-adjusted for the search")
