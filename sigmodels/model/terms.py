"""Tests of whole terms and of sets of predictors, about the true coefficients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmodels.inference.kurtosis import allowing_for_kurtosis
from sigmodels.inference.likelihood_ratio import leading_mixes
from sigmodels.inference.linear_model import UNTESTED, LinearModel, Test
from sigmodels.inference.mixed_model import in_view
from sigmodels.linalg.arrays import Array, Index, ratio, squares
from sigmodels.linalg.threads import progress
from sigmodels.model import sets
from sigmodels.model.direction_tests import share_of_f_test, signal_left
from sigmodels.model.model import Model
from sigmodels.model.sequence import FitSequence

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
    f, own = model.evidence.data.rows.n_fixed, _predictors_in_evidence(model)
    known, predictors = np.append(np.arange(f), f + own), f + np.arange(len(own))

    def tests(tested: Index, untested: Index) -> list[Test]:
        if not len(tested):
            return [UNTESTED] * len(views)
        fits, fixed = model.evidence_under(np.append(tested, untested)), tested[tested < f]
        if len(tested) - len(fixed) == len(predictors) > 0:
            if not len(fixed):
                return [_of_all_predictors(fits, view) for view in views]
            if share_of_f_test(fits) < 1:
                return list(map(_either, tests(fixed, predictors), tests(predictors, untested)))
        is_block = len(tested) > 1 and not len(fixed) and not len(untested)
        if len(fixed) == len(tested) and (_is_mixed(model) or model.uses_mixed_model):
            own = fits.mixed_model.of_fixed_terms
            return own.tests(own.beyond_others(tested, untested[untested < f]), views)
        if not (_is_mixed(model) or (is_block and _f_test_is_weak(model))):
            return _in_full_model(model, fits, Hypothesis(tested, untested), views)
        if not len(fixed) and (n_terms <= MOST_SINGLE_TERMS or len(tested) > 1):
            return [fits.mixed_model.test(tested - f, view) for view in views]
        return [UNTESTED] * len(views)

    if model.fits.data.untuned is not None:
        hypotheses = [
            Hypothesis(*(np.flatnonzero(np.isin(known, part)) for part in each))
            for each in hypotheses
        ]
    found = [tests(*each) for each in progress(hypotheses, "Testing terms", len(hypotheses))]
    return np.array(found, float).reshape(-1, len(views), 4)


def overall_tests(model: Model) -> Array:
    """Test all the terms, for each response. The statistic is least squares' F, if it has one."""
    rows, (r, p) = model.fits.data.rows, model.equation.coef.shape
    every, views = np.arange(int(rows.intercept), rows.n_fixed + p), list[int | None](range(r))
    found = tests_of(model, [Hypothesis(every)], views, 0)[0]
    if model.evidence.ols.wide:
        found[:, :3] = np.nan
    elif model.evidence.ols.df_resid < model.evidence.ols.rank:
        full = model.evidence_under(every).linear_model
        tested = every[every < full.duals.shape[1]]
        found[:, :3] = np.array(full.tests(full.beyond_others(tested), views))[:, :3]
    return np.asarray(found)


def pvalue_at(model: Model, held: Index, values: Array) -> float:
    """Return the p-value of Rao's test that a generalised model's parameters have some values."""
    fits = model.evidence_under(held, values)
    return _in_full_model(model, fits, Hypothesis(held), [None])[0].pvalue


def _in_full_model(
    model: Model, fits: FitSequence, hypothesis: Hypothesis, views: list[int | None]
) -> list[Test]:
    """Test by least squares. Working residuals are far from normal, so their tails count too."""
    full, ols, rows = fits.linear_model, fits.ols, fits.data.rows
    found = full.tests(basis := full.beyond_others(*hypothesis), views)
    if model.is_linear or fits.robust or rows.length < ols.nobs:
        return found
    z, x, y = ols.split(rows, slice(0, rows.length))
    u, q = x @ ols.inverse_root.T, basis.shape[1]
    tested = np.hstack([z, u]) @ basis
    e = leading_mixes(y - u @ ols.effects + tested @ (basis.T @ full.effects), np.zeros(1))
    pvalue = allowing_for_kurtosis(found[0].pvalue, e, tested, np.ones(q), full.df + q)
    return [each._replace(pvalue=pvalue) for each in found]


def _of_all_predictors(fits: FitSequence, view: int | None) -> Test:
    """Make the test of the first direction, and show a likelihood ratio as F on 1 and infinity."""
    ols, none = fits.ols, np.zeros((0, 0))

    def f_test() -> Test:
        if fits.robust is None:  # which needs no coefficients, of which there may be very many
            full = LinearModel(
                ols.effects, none, none, ols.resid, ols.df_resid, fits.noise, ols, None
            )
        else:
            full = fits.linear_model
        d = len(full.effects)
        return full.tests(np.eye(d, ols.rank, ols.rank - d), [view])[0]

    found = signal_left(fits, fits.at(0), f_test, view)
    return (
        found
        if isinstance(found, Test)
        else Test(found.df, np.inf, found.tau / found.df, found.pvalue)
    )


def _either(one: Test, other: Test) -> Test:
    """Join two tests by Bonferroni's rule."""
    best = min(one, other, key=lambda each: np.nan_to_num(each.pvalue, nan=np.inf))
    return best._replace(pvalue=float(np.minimum(2 * best.pvalue, 1.0)))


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
            under = model.evidence_under(columns + f)
            return _in_full_model(model, under, Hypothesis(columns + f), [view])[0].pvalue

        # Only a column with a large t statistic could pass on its own.
        duals, shown = full.duals[:, f:], in_view(view)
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
        refits = not model.is_linear
        return (
            1e-4 + 1e-10 * p * p * (p + 10 * n * robust) + refits * (3e-3 + 3e-9 * n * p * (p + 50))
        )
    return 2e-3 + 0.03 * robust + 1e-10 * n * (n * (10 * n + p) + 50 * p)


def _predictors_in_evidence(model: Model) -> Index:
    untuned = model.fits.data.untuned
    return np.arange(model.equation.coef.shape[1]) if untuned is None else untuned[1]


def _is_mixed(model: Model) -> bool:
    return model.evidence.ols.wide or model.options.cov_type == "mixed"


def _f_test_is_weak(model: Model) -> bool:
    """Say whether the default would leave a block of predictors an F test on a few residuals."""
    weak = model.options.cov_type == "auto" and model.evidence.least_squares_is_weak
    return weak and not model.fit.complete and not _sets_are_exact(model)


def _sets_are_exact(model: Model) -> bool:
    """Say whether to use F tests. With many rows but few residuals they would find nothing."""
    ols = model.evidence.ols
    return not _is_mixed(model) and (ols.residual_support == "enough" or ols.nobs < 20)
