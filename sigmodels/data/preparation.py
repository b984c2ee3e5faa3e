"""From a formula and a table to the data set: its rows, its columns, and P."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sigmodels.data.filling import filled, refilled
from sigmodels.data.folds import is_count
from sigmodels.data.memory import InMemory, Source, given_groups
from sigmodels.data.screening import Screening
from sigmodels.data.selection import LEAST_ROWS, RowSelection
from sigmodels.data.series import Series, tail_of
from sigmodels.data.weighting import Weighting
from sigmodels.families.families import are_whole
from sigmodels.formula.design import Design
from sigmodels.formula.expression import Expression
from sigmodels.formula.outline import Outline, Values
from sigmodels.formula.parser import Formula, as_shares, parse
from sigmodels.formula.tuning import spectrum_terms
from sigmodels.formula.variable import observe
from sigmodels.inference.error_model import estimate_ar1
from sigmodels.inference.groups import estimate_log_variance_of_samples
from sigmodels.linalg.arrays import Array, Index, Mask, NotFinite
from sigmodels.linalg.rows import Columns, Dense, Independent, Whitener, rescaled
from sigmodels.options import POWERS, Options
from sigmodels.steps.imputation import Imputer
from sigmodels.tables import row_arguments
from sigmodels.tables.table import Table


def read(text: str, whole: Table, options: Options, caller: Mapping[str, Any]) -> Source:
    """Read the formulas."""
    formula = parse(text, whole, caller, options.reserved)
    if options.family == "binomial" and (shares := as_shares(formula, whole, caller)):
        formula = shares
    variance = None
    if options.sigma_kind == "formula":
        variance = parse(options.sigma, whole, caller, one_sided=True)
    return Source(
        whole, formula, variance, {"weights": options.weights, "sigma": options.sigma}, in_memory
    )


def responses_apart(source: Source, options: Options, caller: Mapping[str, Any]) -> list[Source]:
    """Return a source for each response if each is to use its own rows, and else just the one."""
    formula, table = source.formula, source.table
    if options.missing != "impute" or not RowSelection(table, options, caller).lacks_some_responses(
        formula
    ):
        return [source]
    if options.response_cov_kind != "auto" or options.family != "gaussian":
        raise ValueError(
            "responses with their own missing values are fitted one at a time, so they share no "
            "response_cov, noise_variance or family; fit each on its own"
        )
    sources = [source._replace(formula=replace(formula, responses=[r])) for r in formula.responses]
    if any(RowSelection(table, options, caller).lacks_some_responses(s.formula) for s in sources):
        raise ValueError("to use every row that has it, each response must be a column of its own")
    return sources


def in_memory(source: Source, options: Options, caller: Mapping[str, Any]) -> InMemory:
    """Choose the rows, encode them, and settle P."""
    if not options.robust:
        return _prepared(source, options, caller, None)
    # All that is learned from the rows is learned again, once the gross errors are known.
    plain, trust = replace(options, cv=None), np.ones(len(source.table))
    first = _prepared(source._replace(variance=None), plain, caller, None)
    screening = Screening.of(first, first.used, first.precisions)
    trust[first.used] = screening.weights
    if source.variance is not None:  # which the gross errors would have misled
        weighting = _prepared(source, plain, caller, trust).weighting
        precisions = weighting.of_new_rows(source.table.take(first.used), None)
        screening = Screening.of(first, first.used, np.nan_to_num(precisions, nan=1.0))
        trust[first.used] = screening.weights
    data = _prepared(source, options, caller, trust)
    weighting = replace(data.weighting, rejected=np.flatnonzero(trust == 0).tolist())
    return replace(data, screening=screening, weighting=weighting)


def _prepared(
    source: Source, options: Options, caller: Mapping[str, Any], trust: Array | None
) -> InMemory:
    whole, formula, variance, *_ = source
    selection = RowSelection(whole, options, caller, trust)
    if formula.trials is not None:
        selection.count_trials(formula.trials)
    outline = selection.outline(formula)
    plain = not (outline.special or formula.fixed or outline.imputes) and options.sigma is None
    if (
        plain
        and is_count(options.cv)
        and selection.usable.all()
        and len(selection.table) >= LEAST_ROWS
    ):
        # Most data has no gaps. Rather than spend a pass on looking, let the one that compresses
        # the rows stop at the first that it meets. Nothing has been drawn or fitted by then.
        with suppress(NotFinite):
            return _compressed(_encoded(outline.of_kinds({}), {}, selection, options, source))
    if variance is not None:
        selection.survey(variance, whole=False)  # for its gaps
    return _encoded(*selection.study(outline), selection, options, source)


def _compressed(data: InMemory) -> InMemory:
    _ = data.ols
    return data


def _encoded(
    outline: Outline,
    values: Values,
    selection: RowSelection,
    options: Options,
    source: Source,
) -> InMemory:
    whole, rows, kind = selection.whole, selection.usable, options.sigma_kind
    design, _, columns = outline.encode(values, selection.table, rows)
    design.require_terms()
    used = selection.positions if rows.all() else selection.positions[rows]
    if design.classes is not None or options.family != "gaussian":
        options.refuse_unless_normal(
            "a class" if design.classes else f"a {options.family} response"
        )
    end = int(selection.positions.max()) + 1
    precisions = None if selection.precisions is None else selection.precisions[rows]
    weighting, row_counts = Weighting.given(options, precisions), selection.row_counts
    sampled = _are_sampling_weights(precisions, design, columns, options, source.formula)
    if sampled or source.formula.trials:  # a new row is then one trial, unless it has a weight
        weighting = replace(weighting, column=None, constant=1.0)
    if sampled and precisions is not None:
        precisions = precisions / precisions.mean()
    known: Whitener | None = None if precisions is None else Independent(precisions**-0.5)
    groups, series = given_groups(options, whole, used), None
    estimate_errors: Any = None
    if kind == "matrix":
        matrix = row_arguments.covariance_matrix(options.sigma, whole)[np.ix_(used, used)]
        known = Dense(row_arguments.cholesky(matrix, "sigma"))
        weighting = Weighting.given(options, 1 / matrix.diagonal())
    elif kind == "ar1":
        weighting = replace(weighting, kind="ar1", labels=["rho"])
        series = Series.of(options.groups, whole, used, end)
        groups = groups and groups._replace(origin="series")
        estimate_errors = partial(estimate_ar1, gaps=series.steps, previous=series.previous)
    elif source.variance is not None:
        weighting, z = _variance_model(source.variance, selection)
        estimate_errors = partial(estimate_log_variance_of_samples, z=z)
    reencode, inflation = _reencoder(outline, values, selection.table, rows), 1.0
    complete = None
    if outline.imputes:
        found = filled(design, columns, selection.table, rows, precisions)
        if found.rows.any() and found.design.imputer is not None:
            reencode = partial(refilled, design, columns, reencode)
        design, columns, complete = found.design, found.columns, found.complete
        row_counts = replace(row_counts, filled=int(found.rows.sum()))
        if design.classes is None and options.family == "gaussian":
            known, inflation = rescaled(known, found.sd), found.inflation
            weighting = replace(weighting, block_slopes=found.block_slopes)
    if selection.trust is not None and (selection.trust[rows] < 1).any():
        known = rescaled(known, selection.trust[rows] ** -0.5)
    all_rows, every = whole.index.copy(), len(used) == len(whole) and options.subset is None
    data = InMemory(
        options=replace(options, weights=None, sigma=None, subset=None),
        power=POWERS[options.scale],
        design=design,
        weighting=weighting,
        row_counts=row_counts,
        columns=columns,
        offset=design.offset(selection.table)[rows] if design.offsets else None,
        whitener=known,
        known=known,
        inflation=inflation,
        estimate_errors=estimate_errors,
        all_rows=all_rows,
        used=used,
        index=all_rows if every else all_rows[used],
        groups=groups,
        has_sampling_weights=sampled,
        series=series,
        tail=tail_of(design, whole, end),
        reencode=reencode,
        complete=complete,
        source=source,
        selected=selection.positions,
        guards=selection.table.guards,
    )
    return data.with_groups_and_folds(whole).with_errors_estimated()


def _are_sampling_weights(
    weights: Array | None, design: Design, columns: Columns, options: Options, formula: Formula
) -> bool:
    """Say whether each row is one class or count, so that its weight is no number of trials.

    In a table of frequencies it is. There the same predictors come once with each outcome.
    """
    linear = design.classes is None and options.family == "gaussian"
    if (
        linear
        or weights is None
        or (weights == 1).all()
        or formula.trials
        or options.noise_variance
    ):
        return False
    rows, r = columns.read(slice(0, len(columns))), len(design.y_labels)
    if not are_whole(rows[:, -r:]):
        return False
    patterns, outcomes = (len(np.unique(part, axis=0)) for part in (rows[:, :-r], rows))
    return not (are_whole(weights) and patterns < outcomes == len(rows))


def _variance_model(formula: Formula, selection: RowSelection) -> tuple[Weighting, Array]:
    outline, values = selection.survey(formula, whole=False)
    design, _, columns = outline.encode(values, selection.table, selection.usable)
    z = columns.read(slice(0, len(columns))) if columns.width else np.zeros((1, 0))
    if outline.imputes and z.size:
        imputer = Imputer.of(z, z.shape[1])
        design = replace(design, imputer=imputer, imputed=np.arange(z.shape[1]))
        z = np.where(np.isnan(z := imputer.fill(z)), imputer.centre, z)
    centre, spread = z.mean(axis=0), np.ptp(z, axis=0)
    if not z.size or not spread.all() or np.linalg.matrix_rank((z - centre) / spread) < len(centre):
        raise ValueError(f"the terms of sigma={formula.text!r} must vary, and not be collinear")
    if design.fixed or spectrum_terms(design):
        raise ValueError("the terms of sigma are never shrunk, so leave out fixed() and spectrum()")
    labels = [str(label) for label in design.x_labels]
    return Weighting("formula", None, None, design, centre, labels), z - centre


def _reencoder(
    outline: Outline, values: Values, table: Table, rows: Mask
) -> Callable[[Index], Columns] | None:
    """Return what encodes the rows again, with the predictors' scales learned from some of them."""
    sources = {key: variable.source for key, variable in outline.variables.items() if not key[1]}
    learners = {
        key: e
        for key, e in sources.items()
        if isinstance(e, Expression) and (e.learns_per_fold or (e.imputers and e.fills(table)))
    }
    if not learners:
        return None
    names = [name for expression in learners.values() for name in expression.columns]
    kept = table.frozen([*names, *outline.plain_columns(False), *outline.plain_columns(True)])
    at = np.flatnonzero(rows)

    def reencode(train: Index) -> Columns:
        mask = np.bincount(at[train], minlength=len(kept)) > 0
        own = {
            key: observe(
                (e.imputing(kept, mask) if e.imputers else e).learn(lambda: [(kept, mask)]),
                kept,
                rows,
                key in (outline.categorical or {}),
                _refuse,
            )
            for key, e in learners.items()
        }
        return outline.encode(values | own, kept, rows)[2]

    return reencode


def _refuse(rows: Index, why: str) -> None:
    raise ValueError(f"{why} in a fold of the cross-validation")
