"""Sparse PLS (Chun and Keles), with each count's sparsity chosen by cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from sigmodels.crossval.best_of import BestOf
from sigmodels.inference.effective_df import by_finite_differences
from sigmodels.linalg.arrays import Array
from sigmodels.methods.pls import leading_combination
from sigmodels.methods.significance import SR
from sigmodels.model.sequence import FitSequence, Method, held_out_test
from sigmodels.path.kernel import Regressor
from sigmodels.path.paths import Path

SPARSITIES = (0.95, 0.8, 0.6, 0.4, 0.1)


def sparse_fits(sparsity: float, start: Regressor) -> Iterator[Regressor]:
    """Yield PLS with k = 1, 2, ... directions, on the predictors that have been let in so far.

    Each step lets in those whose weight in the next PLS direction is at least ``sparsity`` times
    the largest.
    """
    equations, gradient = start.equations, start.gradient
    active = np.zeros(equations.x_squares.shape, bool)
    for k in count(1):
        weights = np.abs(leading_combination(gradient) @ gradient)[:, 0]
        active = active | (weights >= sparsity * weights.max(axis=1, keepdims=True))
        fit = Regressor(replace(equations.scaled(1.0 * active), definite=bool))
        if not all(_advance(fit) for _ in range(k)):
            return
        yield fit
        gradient = equations.cross - equations.product(fit.coef)


def _advance(fit: Regressor) -> bool:
    """Take a step of PLS; with one response, the quicker one of conjugate gradients."""
    if fit.gradient.shape[1] == 1:
        return not fit.spent and fit.add_gradient()
    return fit.add(leading_combination(fit.gradient) @ fit.gradient)


class Refitted(Path):
    """A path whose rule yields a whole new fit for each count."""

    nested = False

    def _step(self) -> Array | None:
        fit: Any = next(self._directions, None)
        if fit is not None:
            self._regressor = fit
        return fit and fit.weights


def sparse_pls_with(sparsity: float | None) -> Method:
    """Return the method with this sparsity, or with the best for each count."""
    method = replace(
        SR,
        title="Sparse Partial Least Squares",
        directions=_rule(sparse_fits, sparsity),
        path_type=Refitted,
        isotropic=False,
        converges=False,
        sparse=True,
        test=held_out_test,
        effective_df=partial(by_finite_differences, picks=True),
        default_selector="cv",
        tuning=lambda ncomp: f"sparsity {sparsity:g} as given",
    )

    def tuned(fits: FitSequence) -> Method:
        rules = (replace(method, directions=_rule(sparse_fits, each)) for each in SPARSITIES)
        cv = BestOf([fits.validation_of(rule) for rule in rules], fits.overall_error)

        def best(ncomp: int) -> float:
            return SPARSITIES[cv.best(ncomp)]

        return replace(
            method,
            directions=_rule(_at_the_best_sparsity, best),
            validation=lambda _: cv,
            tuning=lambda ncomp: f"sparsity {best(ncomp):g}, by held-out error",
        )

    return replace(method, tuned=tuned) if sparsity is None else method


def _at_the_best_sparsity(best: Callable[[int], float], start: Regressor) -> Iterator[Regressor]:
    paths = {each: enumerate(sparse_fits(each, start), start=1) for each in SPARSITIES}
    for k in count(1):
        fits = (fit for each in (best(k), *SPARSITIES) for at, fit in paths[each] if at == k)
        if (fit := next(fits, None)) is None:
            return
        yield fit


def _rule(fits: Callable[..., Iterator[Regressor]], setting: Any) -> Any:
    return partial(fits, setting)
