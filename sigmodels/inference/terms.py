"""Tests of whole terms and of sets of predictors, about the true coefficients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmodels.inference import sets
from sigmodels.inference.covariances import least_squares_is_weak
from sigmodels.inference.linear_model import UNTESTED, Test
from sigmodels.inference.model import Model
from sigmodels.linalg.arrays import Array, Index, ratio, squares

MOST_SINGLE_TERMS = 20  # past this many on wide data, single columns are left to the sets


class Hypothesis(NamedTuple):
    """The parameters that are to be 0, and those that are to be left out of both models."""

    tested: Index
    untested: Index = np.zeros(0, np.intp)


def tests_of(
    model: Model, hypotheses: Sequence[Hypothesis], views: list[int | None], n_terms: int
) -> Array:
    """Return a ``Test`` for each hypothesis, and each response or None for all together.

    ``n_terms`` counts the model's shrunk terms.
    """
    fits = model.evidence
    f, few = fits.data.rows.n_fixed, n_terms <= MOST_SINGLE_TERMS

    known = np.append(np.arange(f), f + _predictors_in_evidence(model))

    def tests(tested: Index, untested: Index) -> list[Test]:
        if model.fits.data.untuned is not None:
            tested, untested = (np.flatnonzero(np.isin(known, each)) for each in (tested, untested))
        is_block = len(tested) > 1 and tested.min() >= f and not len(untested)
        if not (_is_mixed(model) or (is_block and _f_test_is_weak(model))):
            return fits.linear_model.tests(fits.linear_model.beyond_others(tested, untested), views)
        if not len(tested):
            return [UNTESTED] * len(views)
        if tested.max() < f:
            own = fits.mixed_model.of_fixed_terms
            return own.tests(own.beyond_others(tested, untested[untested < f]), views)
        if tested.min() >= f and (few or len(tested) > 1):
            return [fits.mixed_model.test(tested - f, view) for view in views]
        return [UNTESTED] * len(views)

    return np.array([tests(*each) for each in hypotheses], float).reshape(-1, len(views), 4)


def significant_sets(model: Model, view: int | None, alpha: float) -> list[tuple[Index, float]]:
    """Return the smallest sets of predictors that matter, with their family-wise p-values."""
    at = _predictors_in_evidence(model)
    return [(at[members], pvalue) for members, pvalue in _sets(model, view, alpha)]


def _sets(model: Model, view: int | None, alpha: float) -> list[tuple[Index, float]]:
    fits = model.evidence
    ols, f = fits.ols, fits.data.rows.n_fixed
    if _sets_are_exact(model):
        full = fits.linear_model

        def pvalue(columns: Index) -> float:
            return full.tests(full.beyond_others(columns + f), [view])[0].pvalue

        # Only a column with a large t statistic could pass on its own.
        duals, shown = full.duals[:, f:], slice(None) if view is None else [view]
        variances = np.outer(squares(duals.T), full.errors[0].diagonal())
        t_squared = ratio((duals.T @ full.effects) ** 2, variances)[:, shown]
        singles = np.flatnonzero(t_squared.sum(axis=1) > 2)
        return sets.significant_sets(ols.x, pvalue, singles, alpha)
    mixed = fits.mixed_model
    return sets.significant_sets(
        ols.x, lambda columns: mixed.test(columns, view).pvalue, mixed.likeliest(view), alpha
    )


def seconds_for_test(model: Model) -> float:
    """Return roughly how long the test of one large set takes."""
    fits = model.evidence
    (n, p), robust = (fits.ols.nobs, fits.ols.x.shape[1]), fits.robust is not None
    if _sets_are_exact(model):
        return 1e-4 + 1e-10 * p * p * (p + 10 * n * robust)
    return 2e-3 + 0.03 * robust + 1e-10 * n * (n * (10 * n + p) + 50 * p)


def _predictors_in_evidence(model: Model) -> Index:
    untuned = model.fits.data.untuned
    return np.arange(model.equation.coef.shape[1]) if untuned is None else untuned[1]


def _is_mixed(model: Model) -> bool:
    return model.evidence.ols.wide or model.cov_type == "mixed"


def _f_test_is_weak(model: Model) -> bool:
    """Say whether the default would leave a block of predictors an F test on a few residuals."""
    weak = model.options.cov_type == "auto" and least_squares_is_weak(model.evidence, model.fit)
    return weak and not _sets_are_exact(model)


def _sets_are_exact(model: Model) -> bool:
    """Say whether to use F tests. With many rows but few residuals they would find nothing."""
    ols = model.evidence.ols
    return not _is_mixed(model) and (ols.residual_support == "enough" or ols.nobs < 20)
