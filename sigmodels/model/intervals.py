"""The default intervals for new observations and for means, whatever the method.

The directions depend on y and the fit is biased, so no formula in W holds its level. Ridge
regression, at the penalty that the data favour, is a benchmark whose errors are known:

    Var(error at x) = s^2 (1 + h(x)) + (x'(b - ridge))^2

Here h is ridge's leverage, which grows both along the scores and off them. With fewer than
``AMPLE_ROWS`` for each dimension, or with groups, both terms are sized by the fit's own held-out
errors. A fit with every direction needs none of this: ``Model`` gives it least squares' intervals.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from sigmodels.crossval.folds import Folds
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.ridge import least_noise, seen_elsewhere
from sigmodels.inference.uncertainty import Estimates, Uncertainty
from sigmodels.linalg.arrays import Array, Index, column_squares, ratio, squares, stack
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.model.selection import optimism
from sigmodels.model.sequence import FitSequence
from sigmodels.path.paths import Fit

# With this many rows for each dimension, all of the estimation error is 5% of the noise.
AMPLE_ROWS = 20


def needs_validation(fits: FitSequence) -> bool:
    """Say whether the size of the errors must be measured on held-out rows."""
    few = fits.ols.df_total < AMPLE_ROWS * fits.ols.rank
    tuned = fits.data.untuned is not None
    return tuned or (fits.noise.variance is None and (few or fits.units is not None))


def for_observations(fits: FitSequence, fit: Fit, searched: int | None) -> Uncertainty:
    """Return the uncertainty of a new observation.

    If held-out errors chose the count, ``searched`` is the greatest that was tried.
    """
    ols, ridge, distance = fits.ols, fits.independent.ridge, _distance_from_ridge(fits, fit)
    variance = ridge.variance
    df = np.full(len(variance), np.inf if fits.noise.variance else max(ols.df_total, 1.0))
    if needs_validation(fits):
        rows, studentized, counted = _held_out_errors(fits, fit, distance[0])
        measured = studentized.mean(axis=0)
        if searched is not None:
            measured = measured * optimism(fits, searched)
        # Those errors include the distance from ridge, which is about to be added again.
        variance = np.maximum(measured - counted, np.minimum(measured, ridge.variance))
        # Where the fit does better than ridge, the distance between them is partly ridge's error.
        distance = distance * np.sqrt(np.minimum(ratio(measured, ridge.variance), 1.0))[:, None]
        df = np.minimum(df, _satterthwaite(rows, studentized, fits))
    return about_ridge(ols, fit.coef, variance, _penalty(fits), df, distance)


def about_ridge(
    ols: LeastSquares,
    coef: Array,
    variance: Array,
    penalty: Array,
    df: Array,
    distance: Array | None = None,
) -> Uncertainty:
    """Return ridge's posterior covariance, plus the distance of some coefficients from ridge's."""
    precisions = ols.svd.s**2 + penalty[:, None]
    covariance = replace(
        Covariance.kronecker(np.diag(variance), ols.svd.axes, precisions**-0.5),
        null_sd=np.sqrt(ratio(variance, penalty)) * (ols.rank < coef.shape[1]),
    )
    distance = _distance(ols, coef, penalty) if distance is None else distance
    return Uncertainty.of("auto", coef, covariance.plus(distance), np.diag(variance), df, False)


def for_sparse_observations(fits: FitSequence, fit: Fit, searched: int | None) -> Uncertainty:
    """Return the same for a fit that leaves predictors out, from those that it uses alone.

    Ridge is no benchmark for it. The directions are taken as given, and s^2 is sized to suit.
    """
    ols, quality = fits.ols, fits.quality(fit)
    variance, df = quality.scale, np.full(len(fit.coef), max(ols.df_total - fit.ncomp, 1.0))
    if needs_validation(fits):
        rows, errors = _held_out(fits, fit)
        variance = np.mean(errors**2, axis=0) / (2 - (ols.df_total - fit.ncomp) / ols.nobs)
        if searched is not None:
            variance = variance * optimism(fits, searched)
        df = np.minimum(df, _satterthwaite(rows, errors**2, fits))
    covariance = Covariance.kronecker(np.diag(variance), fit.rotations[0])
    return Uncertainty.of("auto", fit.coef, covariance, np.diag(variance), df, False)


def for_means_by_least_squares(
    fits: FitSequence, fit: Fit, unbiased: Uncertainty | Estimates
) -> Uncertainty | Estimates:
    """Return least squares' uncertainty, plus the fit's distance from ridge for its bias."""
    distance = _distance_from_ridge(fits, fit)
    equation = fits.equation_of(fit)
    if isinstance(unbiased, Uncertainty):
        # Holding the fixed terms moves the predictions too.
        moved = column_squares(equation.fixed_root @ equation.held_shift)
        covariance, missed = unbiased.covariance.plus(distance), moved / squares(fits.ols.constant)
        return replace(unbiased, centre=fit.coef, covariance=covariance, missed=missed)
    distance = distance / fits.ols.x_scale
    on_fixed = equation.held_shift.T - distance @ equation.x_on_fixed.T
    bias = np.concatenate([on_fixed, distance], axis=2)
    root = np.vstack([unbiased.root, bias * (not fit.complete)])
    return replace(unbiased, centre=equation.params(), root=root)


def for_means_without_residuals(fits: FitSequence, new: Uncertainty) -> Uncertainty:
    """Return a new observation's uncertainty, less what is certainly noise.

    Without residuals, signal that the fit has missed looks like noise. All of s^2 above a lower
    confidence bound for the noise is therefore charged to the mean.
    """
    if fits.noise.variance is not None:
        return new
    return replace(
        new,
        missed=np.maximum(new.noise - least_noise(fits.independent.ols), 0.0)
        / fits.data.mean_weight,
    )


def _penalty(fits: FitSequence) -> Array:
    """Return the benchmark's penalty. With few rows, held-out errors have a say in it too."""
    return fits.reference.penalty if needs_validation(fits) else fits.ridge.penalty


def _distance_from_ridge(fits: FitSequence, fit: Fit) -> Array:
    return _distance(fits.ols, fit.coef, _penalty(fits))


def _distance(ols: LeastSquares, coef: Array, penalty: Array) -> Array:
    s, axes, z = ols.svd
    return np.asarray(coef - (z.T * s / (s**2 + penalty[:, None])) @ axes)[None]


def _held_out(fits: FitSequence, fit: Fit) -> tuple[Index, Array]:
    if not fits.data.in_memory:
        raise ValueError(
            f"with fewer than {AMPLE_ROWS} rows for each predictor, the default intervals need "
            'the data in memory; or use update(cov_type="posterior")'
        )
    fits.data.verify()
    return fits.cv.residuals(fit.ncomp)


def _held_out_errors(fits: FitSequence, fit: Fit, distance: Array) -> tuple[Index, Array, Array]:
    """Return held-out rows, their squared errors over 1 + h, and a distance's mean part."""
    data, (s, axes, _), (rows, errors) = fits.data, fits.ols.svd, _held_out(fits, fit)
    fixed, x, _ = fits.ols.split(data.rows, slice(0, data.rows.length))
    u = x @ axes.T / s
    roots = (u / np.sqrt(1 + penalty / s**2) for penalty in _penalty(fits))
    factors = np.column_stack([_one_plus_leverage(fixed, root, fits.cv.folds) for root in roots])
    seen = factors[:, 0] > 1e-3  # the only row of a level has no error to show
    rows, errors, factors = rows[seen], errors[seen], factors[seen]
    counted = np.sum((x @ distance.T)[rows] ** 2 / factors, axis=0) / len(rows)
    return rows, errors**2 / factors, counted


def _satterthwaite(rows: Index, squared: Array, fits: FitSequence) -> Array:
    """Return 2 mean^2 / variance for each column's mean square, which heavy tails lower."""
    nobs, groups = len(np.unique(rows)), fits.data.groups
    if groups is not None and fits.units is not None and fits.units.design_effect > 2:
        codes = np.unique(groups.codes[rows], return_inverse=True)[1]
        squared = np.column_stack(
            [np.bincount(codes, each) / np.bincount(codes) for each in squared.T]
        )
        nobs = len(squared)
    df = ratio(2 * nobs * squared.mean(axis=0) ** 2, squared.var(axis=0))
    return np.where(df > 0, np.maximum(df, 1.0), np.inf)


def _one_plus_leverage(fixed: Array, root: Array, folds: Folds) -> Array:
    """Return each held-out row's 1 + h: diag (I - H_ff)^-1, where [fixed, root] is a root of H."""
    tests: list[Any] = folds.tests
    if any(train is not None for train in folds.trains or ()):  # take leave-one-out's instead
        tests = list(folds.test_rows[:, None])
    own = stack([fixed[test] for test in tests])
    seen, lengths = (
        seen_elsewhere(own),
        folds.lengths if tests is folds.tests else np.ones(len(tests)),
    )
    parts = np.concatenate([seen, stack([root[test] for test in tests])], axis=2)
    _, length, m = parts.shape
    if length <= m:
        inverse = np.linalg.inv((1 + 1e-12) * np.eye(length) - parts @ parts.mT)
        factors = np.diagonal(inverse, axis1=1, axis2=2)
    else:
        factors = 1 + np.vecdot(
            parts @ np.linalg.inv((1 + 1e-12) * np.eye(m) - parts.mT @ parts), parts
        )
    factors = np.maximum(factors, 1.0) - squares(own) + squares(seen)
    return np.asarray(factors[np.arange(length) < lengths[:, None]])
