"""The default intervals for new observations and for means, whatever the method.

The directions depend on y and the fit is biased, so no formula in W holds its level. Ridge
regression, at the penalty that the data favour, serves as a yardstick whose errors are known:

    Var(error at x) = s^2 (1 + h(x)) + (x'(b - ridge))^2

Here h is ridge's leverage, which grows both along the scores and off them. Where rows are few,
s^2 comes from the fit's own cross-validated errors, each divided by its 1 + h.
"""

from dataclasses import replace

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares, stack
from sigmodels.core.crossval import CrossValidation
from sigmodels.core.folds import Folds
from sigmodels.core.problem import Problem
from sigmodels.core.sample import Dataset
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.restriction import Restriction
from sigmodels.inference.ridge import Ridge, least_noise
from sigmodels.inference.uncertainty import Uncertainty

# With this many rows for each dimension, all of the estimation error is 5% of the noise.
AMPLE_ROWS = 20


def needs_validation(problem: Problem, model: NoiseModel) -> bool:
    """Say whether the size of the errors must be measured on held-out rows."""
    return model.variance is None and problem.df_total < AMPLE_ROWS * problem.full.rank


def for_observations(
    fit: Restriction, ridge: Ridge, model: NoiseModel, blame: Array | float = 1.0
) -> Uncertainty:
    """Return the uncertainty of a new observation, with ridge's own estimate of s^2.

    ``blame`` is the share of each response's squared distance from ridge that is the fit's error.
    """
    problem, spectrum = fit.problem, fit.problem.spectrum
    sd = np.sqrt(ridge.variance)
    precisions = spectrum.s**2 + ridge.penalty[:, None]
    covariance = replace(
        Covariance.kronecker(np.diag(ridge.variance), spectrum.axes, precisions**-0.5),
        null_sd=sd / np.sqrt(ridge.penalty) * (len(spectrum.s) < fit.coef.shape[1]),
    ).plus(_distance(fit, ridge) * np.sqrt(np.reshape(blame, (-1, 1))))
    df = np.full(len(sd), np.inf if model.variance else max(problem.df_total, 1.0))
    return Uncertainty("auto", fit.coef, covariance, sd**2, df, False, 0 * sd)


def validated(
    fit: Restriction,
    ridge: Ridge,
    model: NoiseModel,
    sample: Dataset,
    cv: CrossValidation,
    optimism: Array,
) -> Uncertainty:
    """Return the same with s^2 measured by cross-validation, times its ``optimism``."""
    rows, errors = cv.residuals(fit.count)
    constant, x, _ = fit.problem.centre(sample.rows.all(), sample.rows.shift)
    factors = _one_plus_leverage(fit.problem, ridge, constant, x, cv.folds)
    studentized = errors**2 / factors
    measured = studentized.mean(axis=0) * optimism

    # Those errors include the distance from ridge, which is about to be added again.
    distance = np.mean((x[rows] @ _distance(fit, ridge)[0].T) ** 2 / factors, axis=0)
    variance = np.maximum(measured - distance, np.minimum(measured, ridge.variance))
    # Where the fit does better than ridge, the distance between them is partly ridge's error.
    blame = np.minimum(ratio(measured, ridge.variance), 1.0)
    found = for_observations(fit, replace(ridge, variance=variance), model, blame)
    return replace(found, df=np.minimum(found.df, _satterthwaite(studentized, cv.folds.n_held_out)))


def _satterthwaite(squared: Array, nobs: int) -> Array:
    """Return 2 mean^2 / variance for each column's mean square, which heavy tails lower."""
    df = ratio(2 * nobs * squared.mean(axis=0) ** 2, squared.var(axis=0))
    return np.where(df > 0, np.maximum(df, 1.0), np.inf)


def _one_plus_leverage(
    problem: Problem, ridge: Ridge, constant: Array, x: Array, folds: Folds
) -> Array:
    """Return ridge's (rows held out, r) 1 + h, each row's from the fold that left it out."""
    s, axes = problem.spectrum.s, problem.spectrum.axes
    u = np.column_stack([ratio(constant, np.sqrt(problem.weight)), x @ axes.T / s])
    values = np.append(np.inf, s**2)  # the constant is never shrunk
    roots = (u / np.sqrt(1 + penalty / values) for penalty in ridge.penalty)
    return np.column_stack([_held_out_factors(root, folds) for root in roots])


def for_means_by_least_squares(
    fit: Restriction, ridge: Ridge, classical: Uncertainty
) -> Uncertainty:
    """Return least squares' uncertainty, plus the fit's distance from ridge for its bias."""
    covariance = classical.covariance.plus(_distance(fit, ridge))
    return replace(classical, centre=fit.coef, covariance=covariance)


def for_means_without_residuals(
    fit: Restriction, new: Uncertainty, model: NoiseModel
) -> Uncertainty:
    """Return a new observation's uncertainty, less what is certainly noise.

    Without residuals, signal that the fit has missed looks like noise. All of s^2 above a lower
    confidence bound for the noise is therefore charged to the mean.
    """
    if model.variance is not None:
        return new
    problem = fit.problem
    mean_weight = np.sum(problem.constant**2) / problem.nobs
    return replace(new, missed=np.maximum(new.noise - least_noise(problem), 0.0) / mean_weight)


def _distance(fit: Restriction, ridge: Ridge) -> Array:
    spectrum = fit.problem.spectrum
    slopes = spectrum.z.T * spectrum.s / (spectrum.s**2 + ridge.penalty[:, None])
    return np.asarray(fit.coef - slopes @ spectrum.axes)[None]


def _held_out_factors(root: Array, folds: Folds) -> Array:
    """Return each held-out row's 1 + h, for a smoother H = root root': diag (I - H_ff)^-1."""
    if any(train is not None for train in folds.trains or ()):  # take leave-one-out's instead
        return ratio(1.0, np.maximum(1 - squares(root), 1e-12))[folds.test_rows]
    parts = stack([root[test] for test in folds.tests])
    _, length, m = parts.shape
    if length <= m:
        inverse = np.linalg.inv((1 + 1e-12) * np.eye(length) - parts @ parts.mT)
        factors = np.diagonal(inverse, axis1=1, axis2=2)
    else:
        factors = 1 + np.vecdot(
            parts @ np.linalg.inv((1 + 1e-12) * np.eye(m) - parts.mT @ parts), parts
        )
    return np.asarray(np.maximum(factors, 1.0)[np.arange(length) < folds.lengths[:, None]])
