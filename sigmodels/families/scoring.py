"""Fisher scoring on given columns: by maximum likelihood, with Firth's penalty, or with ridge's."""

from typing import NamedTuple

import numpy as np

from sigmodels.families.families import Outcomes
from sigmodels.linalg.arrays import Array, squares
from sigmodels.linalg.compress import invert_triangle

MOST_STEPS = 50
EXACT, ROUGH = 1e-5, 0.2  # the greatest change in eta at which to stop; its square is left


class Solution(NamedTuple):
    """A fit.

    Attributes
    ----------
    coef, eta : (q,) and (n,) arrays
    firth_adjustment : (n,) array
        What Firth's penalty adds to each row's score; 0 without it.
    converged : bool
    """

    coef: Array
    eta: Array
    firth_adjustment: Array | float
    converged: bool


def most_likely(
    a: Array, outcomes: Outcomes, start: Array, firth: bool = False, tolerance: float = EXACT
) -> Solution:
    """Fit (n, q) columns of full rank. If the outcomes are separated, Firth's keeps that finite."""
    if not firth and (found := scoring(a, outcomes, start, 0.0, tolerance)).converged:
        return found
    return scoring(a, outcomes, start, 0.0, tolerance, firth=True)


def scoring(
    a: Array,
    outcomes: Outcomes,
    coef: Array,
    penalty: Array | float,
    tolerance: float,
    firth: bool = False,
    firth_adjustment: Array | float = 0.0,
) -> Solution:
    """Take Newton's steps from ``coef``, each cut short until it gains."""
    eta = outcomes.offset + a @ coef
    for _ in range(MOST_STEPS if len(coef) else 0):
        score, weights = outcomes.scores(eta)
        curvature = information(a, weights, penalty)
        if firth:
            leverage = weights * _variances(a, curvature)
            firth_adjustment = leverage * outcomes.jeffreys(outcomes.mean(eta))
            curvature = information(a, weights * (1 + leverage / outcomes.weights), 0.0)
        gradient = (score + firth_adjustment) @ a - penalty * coef
        change = a @ (step := np.linalg.solve(curvature, gradient))
        size, length = np.abs(change).max(), 1.0
        if size > 0.5:  # or the quadratic is as good as exact
            if not (firth or np.any(penalty)) and gradient @ step < 1e-7:
                # It gains nothing, and yet goes on.
                return Solution(coef, eta, firth_adjustment, False)
            length = min(1.0, (2.0 if firth else 30.0) / size)
            before = _objective(outcomes, eta, firth_adjustment, coef, penalty)
            while length * size > 0.5 and before > _objective(
                outcomes, eta + length * change, firth_adjustment, coef + length * step, penalty
            ):
                length /= 2
        coef, eta = coef + length * step, eta + length * change
        if size < tolerance:
            return Solution(coef, eta, firth_adjustment, True)
    return Solution(coef, eta, firth_adjustment, not len(coef))


def leave_one_out(a: Array, outcomes: Outcomes, eta: Array, penalty: Array) -> tuple[Array, Array]:
    """Return each row's eta after one step without it (Rad and Maleki, 2020), and its leverage."""
    score, weights = outcomes.scores(eta)
    variances = _variances(a, information(a, weights, penalty))
    leverage = np.minimum(weights * variances, 1 - 1e-9)
    return eta - score * variances / (1 - leverage), leverage


def information(a: Array, weights: Array, penalty: Array | float) -> Array:
    """Return a'W a, with the penalty on its diagonal."""
    root = a * np.sqrt(weights)[:, None]
    curvature = root.T @ root
    curvature.flat[:: len(curvature) + 1] += penalty + 1e-14 * curvature.diagonal()
    return np.asarray(curvature)


def _objective(
    outcomes: Outcomes,
    eta: Array,
    firth_adjustment: Array | float,
    coef: Array,
    penalty: Array | float,
) -> float:
    own = outcomes.weights @ outcomes.kernel(eta) + np.sum(firth_adjustment * eta)
    return float(own - np.sum(penalty * coef**2) / 2)


def _variances(a: Array, curvature: Array) -> Array:
    return squares(a @ invert_triangle(np.linalg.cholesky(curvature, upper=True)))
