"""From new rows with reference values to a corrected model."""

from typing import Any

import numpy as np

from sigmodels.inference.model import Model
from sigmodels.inference.recalibration import Line, recalibrated, recentred
from sigmodels.linalg.arrays import ratio, squares
from sigmodels.options import check_choice
from sigmodels.results.members import Members
from sigmodels.results.observations import project


def recalibrate(result: Members, new: Any, kind: str, weights: Any) -> Model:
    """Return the model of ``Results.recalibrate``."""
    check_choice("kind", kind, ("auto", "bias", "slope"))
    model, rows = result._model, result._fullest_rows(new)
    if not model.equation.intercept:
        raise ValueError("a model with no intercept has no bias to correct")
    assert rows.table is not None
    predicted = model.equation.predict(rows.x)
    observed = result.observed(rows).to_numpy().reshape(predicted.shape)
    precisions = result.weighting.of_new_rows(rows.table, weights)[:, None]
    line = Line.of(predicted, observed, np.nan_to_num(precisions + 0 * (predicted - observed)))
    if line.n.min() < (least := 3 + (kind == "slope")):
        raise ValueError(
            f"{result.responses[line.n.argmin()]!r} has a reference value and a prediction in "
            f"{line.n.min()} of the new rows; at least {least} are needed"
        )
    if not rows.partial:
        complete = ~np.isnan(predicted).any(axis=1)
        shift = model.equation.map(rows.x, lambda _, centred: centred)[complete].mean(axis=0)
        moved = recentred(model, shift, np.ones(2))
        scores, q = (each[complete] for each in project(rows.x, moved.equation, model.latent))
        t2 = squares(scores.swapaxes(0, 1) @ model.monitor.whitener).T
        # Their own mean is too close to these rows, and too far from others.
        m, usual = len(q), model.monitor.at(0.5, training=False)
        factors = ratio(np.median([t2, q], axis=1).T * m / (m - 1), usual)
        model = recentred(model, shift, np.maximum(factors, 1.0) * (1 + 1 / m))
    return recalibrated(model, line, kind)
