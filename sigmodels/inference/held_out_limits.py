"""Limits for T2 and Q from the values that ordinary rows have when they are held out.

Real spectra are far from normal, and the rows that chose the directions lie closer to them than
new rows do. Neither matters to a quantile of held-out values.
"""

import math
from dataclasses import replace

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.folds import DEFAULT_FOLDS, FEW_ROWS, Folds
from sigmodels.inference.held import Held
from sigmodels.inference.monitoring import ALPHAS
from sigmodels.linalg.arrays import Array, column_squares, ratio, squares, times
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.tolerances import TINY
from sigmodels.path.fit import Fit

AMPLE_ROWS = 20  # for each predictor; with so many, a row held out is like any other
MOST_ROWS = 10_000
STRAY_RATIO, STRAY_SHARE = 5.0, 0.05  # how far a gross outlier stands apart, and how many there are


def held_out_limits(data: Dataset, fit: Fit, held: Held | None) -> Array:
    """Return the (2, d, 2, len(ALPHAS)) limits of new and of training rows, for T2 and Q."""
    n, ols = data.rows.length, fit.ols
    _, x, y = ols.split(data.unwhitened, np.arange(0, n, -(-n // MOST_ROWS)))
    own = held_out = _statistics(fit, x, slice(None))
    if n < AMPLE_ROWS * x.shape[1] and n <= MOST_ROWS:
        codes = data.groups and data.groups.codes
        if (n if codes is None else codes.max() + 1) < FEW_ROWS:
            folds = Folds.balanced(x, y, codes)
        else:
            folds = Folds.of_runs(n, DEFAULT_FOLDS, True, codes)
        rows, parts = ols.split(data.rows, slice(0, n))[1:], []
        for fold, test in enumerate(folds.tests):
            train, own_x = folds.train(fold, n), x
            if data.untuned is not None:
                whole = LeastSquares.of(whitened := data.refitted(train))
                rows = whole.split(whitened, slice(0, n))[1:]
                own_x = whole.split(data.relearned(train), slice(0, n))[1]
            found = _statistics(_refit(fit, rows[0][train], rows[1][train], held), own_x, train)
            if data.untuned is not None:  # other views have other units
                found[:, 1] *= ratio(own[:, 1].mean(axis=1), found[:, 1, train].mean(axis=1))[
                    :, None
                ]
            parts.append(found[..., test])
        # Z was fitted to every row, so those held out lie nearer to it than new ones will.
        held_out = np.concatenate(parts, axis=2) * (2 * n - ols.df_total) / ols.df_total
    # A gross outlier among the training rows would raise its own limit, but not one from the body.
    of_training = np.minimum(_quantiles(own), _from_the_body(own))
    limits = np.stack([_quantiles(held_out), of_training])
    rounding = np.array([0.0, 1e-18 * squares(x).mean()])
    return np.asarray(np.maximum(limits * (1 + 1e-9), rounding[:, None]))  # no tie is flagged


def _refit(fit: Fit, x: Array, y: Array, held: Held | None) -> Fit:
    nobs = len(x) + len(fit.ols.fixed_root)  # Z has been taken out already
    ols = replace(fit.ols, x=x, y=y, x_squares=column_squares(x), nobs=nobs, triangular=False)
    problem = ols if held is None else ols.with_rows(*held.rows(ols))
    return replace(Fit.first(problem, fit.rule, fit.mixing).at(fit.count), ols=ols)


def _statistics(fit: Fit, x: Array, train: slice | np.ndarray) -> Array:
    """Return the (d, 2, n) T2 and Q of rows x, among which are the ``train`` rows of the fit."""
    scores = x @ fit.rotations.mT
    loadings = times(times(fit.rotations, fit.ols.x.T), fit.ols.x)
    q = np.array([squares(x - t @ p) for t, p in zip(scores, loadings)])
    whitener = np.linalg.pinv(np.linalg.qr(scores[:, train], mode="r"))
    return np.stack([(scores[:, train].shape[1] - 1) * squares(scores @ whitener), q], axis=1)


def _quantiles(values: Array) -> Array:
    """Take the j-th largest of n to be passed j times in n + 1; past the largest, a Pareto tail."""

    def quantiles(row: Array) -> Array:
        n = len(logs := _without_strays(np.log(np.sort(row)[::-1] + TINY)))
        inside = logs[np.clip(ALPHAS * (n + 1), 1, n).astype(int) - 1]
        top = min(max(n // 10, 5), n - 1)
        slope = min(logs[:top].mean() - logs[top], 2.0)  # Hill's estimate
        return np.asarray(np.exp(inside + slope * np.maximum(-np.log(ALPHAS * (n + 1)), 0)))

    return np.apply_along_axis(quantiles, -1, values)


def _without_strays(logs: Array) -> Array:
    """Drop the first of some falling logs, if they stand far above all the rest.

    One faulty training row would otherwise set the limit, and hide every fault milder than itself.
    """
    steps = -np.diff(logs[: math.ceil(STRAY_SHARE * len(logs)) + 1])
    return logs[np.flatnonzero(steps > math.log(STRAY_RATIO)).max(initial=-1) + 1 :]


def _from_the_body(values: Array) -> Array:
    """Go on from the upper decile twice as fast as an exponential tail through the median."""
    median, decile = np.quantile(values, [0.5, 0.9], axis=-1)[..., None]
    return np.asarray(decile + 2 * (decile - median) / np.log(5) * np.log(0.1 / ALPHAS).clip(0))
