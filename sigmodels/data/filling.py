"""Training rows whose missing predictors have been filled, and how much less they then count."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigmodels.formula.design import Design, variables_in
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.rows import Columns
from sigmodels.steps.imputation import Imputer, pilot_slopes, relative_variances
from sigmodels.tables.table import Table


class Filled(NamedTuple):
    """The outcome of filling.

    Attributes
    ----------
    design, columns : Design and Columns
        With its imputer; and [Z | X | Y] with no gaps.
    rows : (n,) array
        Whether each had any.
    sd : (n,) array or None
        By how much the filling multiplies the sd of each row's error.
    inflation : float
        By how much more it multiplies the variance of the coefficients.
    block_slopes : list of arrays
        As in ``Weighting``.
    complete : (f + p,) array
        Whether each column of [Z | X] had no gap of its own.
    """

    design: Design
    columns: Columns
    rows: Mask
    sd: Array | None
    inflation: float
    block_slopes: list[Array]
    complete: Mask


def filled(
    design: Design, columns: Columns, table: Table, rows: Mask, precisions: Array | None
) -> Filled:
    """Fill the encoded ``rows`` of a table. Blocks inside transforms have been filled already."""
    x, y = _parts(design, columns)
    weights = np.ones(len(y)) if precisions is None else precisions
    stages = [(imputer, block[rows]) for imputer, block in design.filled_blocks(table)]
    n_blocks = len(stages)
    complete = np.asarray(~np.isnan(x).any(axis=0))
    width, x = x.shape[1], design.with_references(x)
    alone = stages and len(design.right) == len(variables_in(design.right)) == 1
    if not alone or np.isnan(x).any():
        design = replace(design, imputer=_imputer(design, x), imputed=np.arange(x.shape[1]))
        assert design.imputer is not None
        stages.append((design.imputer, x))
    any_gap, variances, slopes = np.zeros(len(y), bool), np.zeros((2, len(y))), []
    for number, (imputer, block) in enumerate(stages):
        whole = ~(gaps := np.isnan(block)).all(axis=1)  # the next stage sees to the other rows
        if number == n_blocks and not gaps.any():
            break
        block = imputer.fill(block)
        own, errors = pilot_slopes(block[whole], y[whole], weights[whole])
        variances[:, whole] += relative_variances(imputer, gaps[whole], own, errors, weights[whole])
        any_gap, x = any_gap | gaps.any(axis=1), block if number == n_blocks else x
        slopes.append(own)
    total, shared = 1 + variances[0], variances[1].clip(0)
    sd, inflation = (
        np.sqrt(total) if variances.any() else None,
        1 + np.average(shared / total, weights=1 / total),
    )
    return Filled(
        design, Columns([x[:, :width], y]), any_gap, sd, inflation, slopes[:n_blocks], complete
    )


def refilled(
    design: Design, columns: Columns, reencode: Callable[[Index], Columns] | None, train: Index
) -> Columns:
    """Return all the rows, filled by what some of them teach."""
    x, y = _parts(design, columns if reencode is None else reencode(train))
    more = design.with_references(x)
    return Columns([_imputer(design, more[train]).fill(more)[:, : x.shape[1]], y])


def _imputer(design: Design, x: Array) -> Imputer:
    return Imputer.of(x, len(design.z_labels) - design.intercept)


def _parts(design: Design, columns: Columns) -> list[Array]:
    return np.split(columns.read(slice(0, len(columns))), [-len(design.y_labels)], axis=1)
