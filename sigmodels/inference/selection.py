"""Choosing the number of directions."""

from collections.abc import Callable

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares
from sigmodels.core.crossval import CrossValidation
from sigmodels.inference.envelopes import most_likely_dimension
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.quality import assess
from sigmodels.inference.restriction import Restriction
from sigmodels.inference.sensitivity import sensitivity
from sigmodels.inference.significance import DirectionTests

PATIENCE = 10  # the least number of directions to try past the last gain
GAIN = 1e-3  # the relative fall in mean squared error that counts as one


def by_test(start: Restriction, tests: DirectionTests, alpha: float, limit: int) -> int:
    """Stop at the first direction that is not significant (the paper's equation 43)."""
    count = 0
    while (
        count < limit and tests(count + 1).pvalue < alpha and start.trace.reach(count + 1) > count
    ):
        count += 1
    return count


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


def response_weights(start: Restriction, noise: NoiseModel) -> Array:
    """Weigh the responses' squared errors so that their units do not matter, unless pooled."""
    return ratio(1.0, start.problem.y_squares if noise.shape is None else noise.shape.diagonal())


def search_folds(cv: CrossValidation, weights: Array, limit: int | None, least: int = 0) -> Array:
    """Return the (depth + 1, r) cross-validated mean squared errors, as deep as they gain."""
    curve = search(lambda depth: np.log(cv.mse(depth) @ weights + 1e-300), limit, GAIN, least)
    return cv.mse(len(curve) - 1)


def least_error(mse: Array, weights: Array) -> int:
    """Return the count of least error; of counts that tie to rounding, the smallest."""
    errors = mse @ weights
    return int(np.argmax(errors <= errors.min() * (1 + 1e-9) + 1e-20 * errors[0]))


def optimism(cv: CrossValidation, depth: int, weights: Array) -> Array:
    """Return how much each response's least error is flattered by having been the least.

    Each fold is scored at the count that the other folds would have chosen.
    """
    sse = cv.fold_sse(depth)
    total, rounds = sse.sum(axis=0), cv.folds.rounds
    # Where the folds are repeated, only those of the same round hold out other rows.
    by_round = np.add.reduceat(sse, np.flatnonzero(np.diff(rounds, prepend=-1)))
    chosen = np.argmin((by_round[rounds] - sse) @ weights, axis=1)
    honest = sse[np.arange(len(sse)), chosen].sum(axis=0)
    return np.maximum(ratio(honest, total[least_error(total, weights)]), 1.0)


def one_sigma(mse: Array, se: Array, weights: Array) -> int:
    """Return the least count whose RMSECV is within a standard error of the best, as R pls does."""
    best = least_error(mse, weights)
    lower = np.sqrt(mse[: best + 1]) - se[: best + 1]
    return int(np.argmax(np.append(lower[:-1] ** 2 @ weights <= mse[best] @ weights, True)))


def by_information(start: Restriction, noise: NoiseModel, penalty: float, limit: int | None) -> int:
    """Return the count of least -2 log likelihood + ``penalty`` x effective degrees of freedom."""
    problem = start.problem
    if start.method.dependence == "likelihood":
        return most_likely_dimension(start, penalty, problem.max_rank if limit is None else limit)
    values: list[float] = []

    def criterion(fit: Restriction) -> float:
        quality = assess(fit, sensitivity(fit), noise, 0.0)
        df = np.maximum(quality.df_model, 0.0) + 1
        if noise.variance is not None:
            return float(np.sum(quality.rss / quality.scale + penalty * df))
        varies = problem.y_squares > 0
        if problem.testable:
            rss = np.maximum(quality.rss, 1e-22 * problem.y_squares)
            return float(np.sum(problem.nobs * np.log(rss[varies]) + penalty * df[varies]))
        # The likelihood of a fit that can interpolate is unbounded. Mallows' form is not.
        if fit.complete:
            return np.inf
        risk = squares(fit.resid.T) + penalty * df * quality.scale
        return float(problem.nobs * np.sum(np.log(risk[varies] + 1e-300)))

    def curve(depth: int) -> Array:
        counts = range(len(values), start.trace.reach(min(depth, problem.max_rank)) + 1)
        values.extend(criterion(start.at(count)) for count in counts)
        return np.array(values)

    return int(np.argmin(search(curve, limit, 0.1)))
