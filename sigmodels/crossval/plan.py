"""How the folds are to be fitted: by masks, by downdating, or by a plain refit of each."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sigmodels.crossval.batches import FoldBatch, LessGrams, LessRows, Masked, centred
from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.folds import Folds
from sigmodels.linalg.arrays import EPS, Array
from sigmodels.linalg.compress import as_diagonal, cross_products
from sigmodels.linalg.least_squares import restore_rows, stays_in_rows
from sigmodels.linalg.rows import Rows


def plan(
    data: Dataset, may_rotate: bool, decomposes: bool
) -> tuple[list[Callable[[], FoldBatch]], bool]:
    """Return what makes each batch of folds, and whether the predictors have been rotated.

    Parameters
    ----------
    data : Dataset
    may_rotate : bool
        Whether wide predictors may be rotated into n coordinates.
    decomposes : bool
        Whether each fold will hold a decomposition of its own.
    """
    rows, folds, power = data.rows, data.folds, data.power
    if data.learns:
        return [partial(_refitted, data, fold) for fold in range(len(folds))], False
    # The rotated X is already rid of Z, which is harmless only if no fold can lack part of Z.
    intact = rows.n_fixed == 0 or (rows.n_fixed == 1 and bool(data.ols.constant.all()))
    n, p = rows.length, rows.n_predictors
    turns = may_rotate and not power and intact
    # Rotating costs 2 n^2 p, and saves 4 n (p - n) slower ones for each fold's direction.
    rotate = (
        turns
        and p > n
        and (decomposes or "square_x" in vars(data.ols) or n * p < 100 * len(folds) * (p - n))
    )
    make: Callable[[Folds, slice, float], FoldBatch]
    many = folds.trains is None and len(folds) > min(n, p) / 2 > 64
    if many and turns and not (decomposes or data.ols.triangular) and data.ols.x.any():
        rotate, (rows, block) = True, _rotated(data, _principal_scores(data.ols.x))
        make = partial(LessRows, rows, as_diagonal(block, rows.x))
    elif data.has_large_folds and stays_in_rows(rows) and data.in_memory and not decomposes:
        make = partial(
            LessGrams, rows, cross_products(rows.read, rows.width, folds.tests, rows.x.start)
        )
    elif data.has_large_folds:
        make = partial(LessGrams, rows, data.compressed_by_fold)
    elif folds.trains is None and rows.length > 1.5 * rows.width and len(folds) > 20:
        make = partial(LessRows, rows, data.compressed)
    else:
        rows, block = _rotated(data, data.ols.square_x) if rotate else centred(rows)
        make = partial(Masked, rows, block)
    # Enough folds to a batch that numpy's overhead is small, and few enough to stay in cache.
    size = max(2**15 // rows.width, 16)
    if decomposes:
        size = min(size, max(2**19 // (rows.width * min(rows.width, rows.length)), 1))
    count = math.ceil(len(folds) / size)
    if 1 < count < len(folds):
        count += count % 2  # an even number is shared better among threads
    edges = [len(folds) * i // count for i in range(count + 1)]
    return [partial(make, folds, part, power) for part in map(slice, edges, edges[1:])], rotate


def _refitted(data: Dataset, fold: int) -> FoldBatch:
    """Return one fold, with whatever learns from the rows or from y fitted to it alone."""
    rows, block = centred(data.refitted(data.folds.train(fold, data.rows.length)))
    return Masked(rows, block, data.folds, slice(fold, fold + 1), data.power)


def _principal_scores(x: Array) -> Array:
    """Turn X to orthogonal columns, to the digits that its cross-products have."""
    if x.shape[1] < len(x):
        values, axes = np.linalg.eigh(x.T @ x)
        return np.asarray(x @ axes[:, values > EPS * values[-1]])
    values, u = np.linalg.eigh(x @ x.T)
    return np.asarray((u * np.sqrt(abs(values)))[:, values > EPS * values[-1]])


def _rotated(data: Dataset, turned: Array) -> tuple[Rows, Array]:
    """Replace the problem's X by another with the same distances between rows."""
    ols, width = data.ols, turned.shape[1]
    block = np.empty((data.rows.length, 1 + width + ols.y.shape[1]), order="F")
    block[:, 0] = ols.constant
    for part, out in zip((turned, ols.y), np.split(block[:, 1:], [width], axis=1)):
        if data.rows.n_fixed:
            restore_rows(ols.constant, part, out)
        else:
            out[:] = part
    rows = replace(data.rows, shift=np.zeros(block.shape[1] - 1))
    return rows.replaced_by(block, rows.nobs), block
