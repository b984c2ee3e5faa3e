"""A model corrected by a few reference values from another instrument, or from a later time."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sigmodels.caller import warn_caller
from sigmodels.inference.uncertainty import Estimates, Uncertainty
from sigmodels.linalg.arrays import Array, Mask, ratio
from sigmodels.linalg.rows import Columns
from sigmodels.model.model import STORED_PARTS, Model
from sigmodels.options import check_choice
from sigmodels.results.observations import project
from sigmodels.results.reference_rows import Line, ReferenceRows
from sigmodels.tables.cells import rows_named

if TYPE_CHECKING:
    from sigmodels.results.results import Results

GROSS = 3.0  # times the 0.1% limit of T2 or Q, as it stands for the other new rows
LEAST_FOR_SLOPE = 10  # samples; with fewer, a slope is corrected only if that is asked for
SLOPE_LEVEL = 0.05
LEAST_SPREAD = 0.5  # of the training rows' sd; a narrower range says little of the slope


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
    faulty &= faulty.sum() < complete.sum() / 2  # most of the rows cannot be far from the others
    centre = centred[complete & ~faulty].mean(axis=0)
    return recentred(model, centre, about(centre, complete & ~faulty)[1]), faulty


def slopes_to_correct(model: Model, line: Line, kind: str) -> Mask:
    """Say for which responses. "auto" needs a clear slope, from samples that span the range."""
    if kind != "auto":
        return (line.spread > 0) & (kind == "slope")
    usual = model.quality.tss / model.equation.fixed_root[0, 0] ** 2
    spans = line.rss + line.slope**2 * line.spread >= LEAST_SPREAD**2 * usual * line.weight
    clear = (line.n >= LEAST_FOR_SLOPE) & (line.slope_pvalue < SLOPE_LEVEL)
    return np.asarray(spans & clear & (line.slope > 0))


def recalibrated(
    model: Model, line: Line, sloped: Mask, excess: Array, typical: Array, shown: list[int]
) -> Model:
    """Return the model followed by a line, whose slope is 1 unless it is ``sloped``.

    ``excess`` is the mean of its squared errors over the model's own variances for those rows, of
    which ``typical`` is the median. The summary tells of the responses ``shown``.
    """
    old, before, r = model.equation, model.observations, len(sloped)
    slope, df = np.where(sloped, line.slope, 1.0), line.n - 1.0 - sloped
    on_fixed = old.y_on_fixed * slope
    on_fixed[0] += line.observed - slope * line.predicted

    # So few rows can easily miss the larger errors, and a change seldom makes a model better.
    least, coef = before.noise * slope**2, old.coef * old.x_scale
    factor = np.maximum(excess * line.n / df, ratio(least, typical))
    variance = np.maximum((line.rss + (line.slope - slope) ** 2 * line.spread) / df, least)
    of_slope = ratio(variance * sloped, line.spread)
    terms = np.eye(r)[sloped, :, None] * coef * np.sqrt(of_slope)[:, None]
    # The fixed terms' part of a prediction: its mean, and then its spread about that.
    by_fixed = old.fixed_root @ old.y_on_fixed / old.fixed_root[0, 0]
    off_centre = (line.predicted - by_fixed[0]) ** 2 + np.sum(by_fixed[1:] ** 2, axis=0)
    new = Uncertainty(
        kind="auto",
        centre=coef * slope[:, None],
        covariance=before.covariance.times(factor).plus(terms),
        noise=before.noise * factor,
        df=df,
        pooled=False,
        missed=variance / line.weight + of_slope * off_centre,
    )
    bias = line.predicted - line.observed
    said = (
        f"bias {bias[j]:.4g}" + f" and slope {slope[j]:.4g}" * int(sloped[j]) for j in shown[:6]
    )
    note = f"from {line.n[shown].max():.0f} samples, for {'; '.join(said)}"
    return _changed(
        model,
        settings=model.settings | {"recalibrated": note},
        equation=replace(old, coef=old.coef * slope[:, None], y_on_fixed=on_fixed),
        latent=replace(model.latent, y_loadings=model.latent.y_loadings * slope[:, None]),
        coefficients=Estimates.none("mixed", r),
        means=replace(new, missed=new.missed + new.noise),  # the error may all be the model's
        observations=new,
        prediction_error=np.sqrt(variance * (1 + (1 + sloped) / line.n)),
    )


def recentred(model: Model, shift: Array, factors: Array) -> Model:
    """Move the centre of the predictors, and raise the (d, 2) limits, but predict as before."""
    old = model.equation
    on_x, on_y = old.x_on_fixed.copy(), old.y_on_fixed.copy()
    on_x[0] += shift
    on_y[0] += old.coef @ shift
    return _changed(
        model,
        equation=replace(old, x_on_fixed=on_x, y_on_fixed=on_y),
        monitor=replace(model.monitor, limits=model.monitor.table * factors[..., None]),
    )


def _changed(model: Model, **changes: Any) -> Model:
    parts = {name: getattr(model, name) for name in STORED_PARTS}
    return Model.stored(**parts | changes, validation=model.stored_validation)
