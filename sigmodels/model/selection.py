"""Ways of choosing the number of directions that suit any method."""

from collections.abc import Callable

import numpy as np

from sigmodels.linalg.arrays import EXACT_FIT, TINY, Array, ratio
from sigmodels.model.sequence import FitSequence
from sigmodels.options import Options
from sigmodels.path.paths import Fit

PATIENCE = 10  # the least number of directions to try past the last gain
GAIN = 1e-3  # the relative fall in mean squared error that counts as one
CLEARLY_WORSE = 0.05  # the rise in it for which the test is overruled
MOST_OPTIMISM = 4.0  # more comes from one wild row, under a count that the whole fit did not keep


def search(curve: Callable[[int], Array], limit: int | None, gain: float, least: int = 0) -> Array:
    """Return ``curve(depth)``, its values for counts 0 to depth, once it has stopped falling.

    With a ``limit``, that is the depth. The curve may end early where the method does.
    """
    if limit is not None:
        return curve(limit)
    depth = max(PATIENCE + 2, least)
    while True:
        values = curve(depth)
        best = int(np.argmax(values <= values.min() + gain))
        enough = best + max(PATIENCE, best // 2)
        if len(values) <= depth or enough <= depth:
            return values
        depth = enough


def searched_errors(fits: FitSequence, limit: int | None, least: int = 0) -> Array:
    """Return the (depth + 1, r) cross-validated mean squared errors, as deep as they gain."""
    cv, overall = fits.cv, fits.overall_error
    curve = search(lambda depth: np.log(overall(cv.mse(depth)) + TINY), limit, GAIN, least)
    return cv.mse(len(curve) - 1)


def by_least_error(fits: FitSequence, options: Options) -> int:
    """Return the count of least cross-validated error."""
    return _least(fits.overall_error(searched_errors(fits, options.max_ncomp)))


def by_one_sigma(fits: FitSequence, options: Options) -> int:
    """Return the least count whose RMSECV is within a standard error of the best, as R pls does."""
    best, overall = by_least_error(fits, options), fits.overall_error
    mse = fits.cv.mse(best)
    lower = np.sqrt(mse) - fits.cv.standard_errors(best)
    return int(np.argmax(np.append(overall(lower[:-1] ** 2) <= overall(mse[best]), True)))


def checked_count(fits: FitSequence, options: Options, tested: int) -> int:
    """Return the test's count, or that of least cross-validated error if it does clearly better.

    The test stops too early with few rows, and too late where they barely outnumber the predictors.
    """
    if not fits.needs_check:
        return tested
    errors = fits.overall_error(searched_errors(fits, options.max_ncomp, tested))
    best = _least(errors)
    stands = errors.take(tested, mode="clip") <= (1 + CLEARLY_WORSE) * errors[best]
    return tested if stands else best


def optimism(fits: FitSequence, depth: int) -> Array:
    """Return how much each response's least error is flattered by having been the least.

    Each fold is scored at the count that the other folds would have chosen.
    """
    sse, overall = fits.cv.fold_sse(depth), fits.overall_error
    total, chosen = sse.sum(axis=0), list(map(_least, overall(fits.cv.folds.of_the_others(sse))))
    honest = sse[np.arange(len(sse)), chosen].sum(axis=0)
    return np.clip(ratio(honest, total[_least(overall(total))]), 1.0, MOST_OPTIMISM)


def penalty_of(options: Options, nobs: int) -> float:
    """Return what AIC or BIC charges for each degree of freedom."""
    return 2.0 if options.select == "aic" else float(np.log(nobs))


def by_information(fits: FitSequence, options: Options) -> int:
    """Return the count of least -2 log likelihood + penalty x effective degrees of freedom."""
    ols, penalty, values = fits.ols, penalty_of(options, fits.ols.nobs), list[float]()

    def criterion(fit: Fit) -> float:
        quality, varies = fits.quality(fit), ols.y_squares > 0
        df = np.maximum(quality.df_model, 0.0) + 1
        if fits.noise.variance is not None:
            return float(np.sum(quality.rss / quality.scale + penalty * df))
        if ols.residual_support == "enough":
            rss = np.maximum(quality.rss, EXACT_FIT**2 * ols.y_squares)
            return float(np.sum(ols.nobs * np.log(rss[varies]) + penalty * df[varies]))
        # The likelihood of a fit that can interpolate is unbounded. Mallows' form is not,
        # but it too fails once the residuals are fewer than the directions.
        if fit.complete or fit.ncomp > ols.df_total / 2:
            return np.inf
        risk = quality.rss + penalty * df * quality.scale
        return float(ols.nobs * np.sum(np.log(risk[varies] + TINY)))

    def curve(depth: int) -> Array:
        counts = range(len(values), fits.at(min(depth, ols.max_rank)).ncomp + 1)
        values.extend(criterion(fits.at(ncomp)) for ncomp in counts)
        return np.array(values)

    return int(np.argmin(search(curve, options.max_ncomp, 0.1)))


def _least(errors: Array) -> int:
    """Return the count of least error; of counts that tie to rounding, the smallest."""
    return int(np.argmax(errors <= errors.min() * (1 + 1e-9) + 1e-20 * errors[0]))


SELECTORS = {
    "cv": by_least_error,
    "onesigma": by_one_sigma,
    "aic": by_information,
    "bic": by_information,
}
