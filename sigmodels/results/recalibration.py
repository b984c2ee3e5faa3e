"""From new rows with reference values to a corrected model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sigmodels.caller import warn_caller
from sigmodels.inference.model import Model
from sigmodels.inference.recalibration import recalibrated, recentred, slopes_to_correct
from sigmodels.linalg.arrays import Array, Mask, ratio
from sigmodels.linalg.rows import Columns
from sigmodels.options import check_choice
from sigmodels.results.observations import project
from sigmodels.results.reference_rows import ReferenceRows
from sigmodels.tables.cells import rows_named

if TYPE_CHECKING:
    from sigmodels.results.results import Results

GROSS = 3.0  # times the 0.1% limit of T2 or Q, as it stands for the other new rows


def recalibrate(result: Results, new: Any, kind: str, weights: Any, groups: Any) -> Model:
    """Return the model of ``Results.recalibrate``. Responses not in view stay as they are."""
    check_choice("kind", kind, ("auto", "bias", "slope"))
    if result.settings["family"] != "gaussian":
        raise ValueError("recalibrate() corrects a linear model; fit again with the new rows added")
    model, rows, shown = result._model, ReferenceRows.of(result, new, groups), result._shown
    if not model.equation.intercept:
        raise ValueError("a model with no intercept has no bias to correct")
    assert rows.needed.table is not None
    precisions = np.nan_to_num(result.weighting.of_new_rows(rows.needed.table, weights))
    if rows.whole is not None:
        model, faulty = _centred_on(model, rows.whole.x)
        if faulty.any():
            where = rows_named(rows.whole.labels, np.flatnonzero(faulty))
            warn_caller(f"the predictors in {where} are far from the others', and are not used")
        precisions = precisions * ~faulty
    if (wrong := rows.gross_errors(result.get_prediction(rows.needed, weights))).any():
        where = rows_named(rows.needed.labels, np.flatnonzero(wrong.any(axis=1)))
        warn_caller(
            f"the reference values in {where} are far off the others' line, and are not used"
        )
        rows = rows._replace(observed=np.where(wrong, np.nan, rows.observed))
    offset = result._offset(rows.needed)
    rows = rows._replace(predicted=rows.predicted - offset, observed=rows.observed - offset)
    others = ~np.isin(np.arange(rows.observed.shape[1]), shown)
    rows = rows._replace(observed=np.where(others, rows.predicted, rows.observed))
    line = rows.line(used := rows.known * precisions[:, None])
    if line.n.min() < (least := 3 + (kind == "slope")) - 0.5:
        raise ValueError(
            f"{result.responses[line.n[shown].argmin()]!r} has a reference value and a prediction "
            f"for {line.n.min():.0f} of the new samples; at least {least} are needed"
        )
    equation, old = model.equation, model.observations
    spreads = equation.map(rows.needed.x, lambda z, x: old.mean_variances(equation, z, x))
    expected = old.noise + spreads * precisions[:, None]
    sloped = slopes_to_correct(model, line, kind)
    errors = line.errors(rows.predicted, rows.observed, sloped) * np.sqrt(precisions)[:, None]
    typical = np.array([np.median(e[w > 0]) for e, w in zip(expected.T, used.T)])
    excess = np.sum(ratio(errors**2, expected), axis=0, where=used > 0) / np.sum(used > 0, axis=0)
    return recalibrated(model, line, sloped, excess, typical, shown)


def _centred_on(model: Model, x: Columns) -> tuple[Model, Mask]:
    """Measure T2 and Q from some rows' centre; and find, and leave out, any that are faulty."""
    centred = model.equation.map(x, lambda _, centred: centred)
    complete = ~np.isnan(centred.sum(axis=1))
    if complete.sum() < 3:
        return model, np.zeros(len(x), bool)

    def about(centre: Array, rows: Mask) -> tuple[Array, Array]:
        """Return the (n, d, 2) statistics, and the factor by which those of the rows are raised."""
        equation = recentred(model, centre, np.ones(2)).equation
        both = model.monitor.statistics(*project(x, equation, model.monitor.space))
        # Their own centre is too close to these rows, and too far from others.
        m, usual = rows.sum(), model.monitor.at(0.5, training=False)
        factors = ratio(np.median(both[rows], axis=0) * m / (m - 1), usual)
        return both, np.maximum(factors, 1.0) * (1 + 1 / m)

    both, factors = about(np.median(centred[complete], axis=0), complete)
    limits = GROSS * factors * model.monitor.at(0.001, training=False)
    faulty = np.asarray((both > limits).any(axis=(1, 2)))
    centre = centred[complete & ~faulty].mean(axis=0)
    return recentred(model, centre, about(centre, complete & ~faulty)[1]), faulty
