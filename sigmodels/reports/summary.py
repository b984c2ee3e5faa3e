"""The summary: what was fitted, how well it does, and what matters, on one page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.reports import coefficients, prose
from sigmodels.reports.kinds import has_classes, is_generalized
from sigmodels.reports.numbers import Writer, number, percent, probability, r_squared
from sigmodels.reports.text import Report, TextTable

if TYPE_CHECKING:
    from sigmodels.results.results import Results
    from sigmodels.results.validation import ClassesValidation, Validation

MOST_RESPONSES = 6
MOST_DIRECTIONS = 13
MOST_AXES = 5
MOST_CLASSES = 10  # for a column each


def summarise(
    result: Results, alpha: float, max_terms: int | None, title: str | None, digits: int, sets: bool
) -> Report:
    """Build the summary."""
    if max_terms is not None and not (isinstance(max_terms, int) and max_terms >= 0):
        raise ValueError(f"max_terms must be a count or None, not {max_terms!r}")
    if not (isinstance(digits, int) and 1 <= digits <= 15):
        raise ValueError(f"digits must be a whole number from 1 to 15, not {digits!r}")
    everything, write = max_terms is None, partial(number, digits=digits)
    responses = result.responses[: None if everything else MOST_RESPONSES]
    findings, rows = result.findings(alpha, sets), coefficients.rows_to_list(result, max_terms)
    pairs = [
        coefficients.coefficient_tables(result[name], rows, alpha, max_terms, write)
        for name in responses
    ]
    fixed, shrunk = ([table for pair in pairs for table in pair[side]] for side in (0, 1))
    # The test of one range of listed predictors would only repeat the first direction's.
    repeats = len(result.model.term_columns) == 1 and len(rows[1])
    tables = [
        prose.header(result, title),
        *prose.checks(result, findings, None if everything else MOST_RESPONSES),
        *_directions(result, everything, write),
        *_fit(result, None if everything else 5 * MOST_RESPONSES, write),
        *_error_model(result, write),
        *fixed,
        *coefficients.term_table(findings.terms[: 0 if repeats else None], write),
        *(
            []
            if findings.sets is None
            else [coefficients.set_table(result, findings.sets, max_terms)]
        ),
        *shrunk,
    ]
    listed = sum(len(table.body) for table in [*fixed, *shrunk]) >= result.params.size
    return Report(tables, prose.notes(result, tables, alpha, listed))


def joined(reports: Sequence[Any]) -> Report:
    """Put reports one after another, with each note once."""
    notes = dict.fromkeys(note for report in reports for note in report.notes)
    return Report([table for report in reports for table in report.tables], list(notes))


def overview(results: Sequence[Results]) -> Report:
    """List the fits of responses that have their own rows."""
    rows = [
        [str(r.responses[0]), str(r.nobs), str(r.ncomp), r_squared(r.rsquared)] for r in results
    ]
    title = "Responses, each fitted to every row that has it"
    return Report([TextTable(title, ["", "rows", "directions", "R-squared"], rows)], [])


def summarise_classes(validated: ClassesValidation, digits: int) -> Report:
    """Build the report on the classes of a test set."""
    row = validated.table.iloc[0]
    figures = [f"{row.n:.0f}", percent(row.accuracy), percent(row.balanced_accuracy)]
    figures += [number(row.log_loss, digits), number(row.brier, digits), percent(row.flagged)]
    names = ["", "n", "accuracy", "balanced accuracy", "log loss", "Brier score", "flagged"]
    tables = [
        prose.validation_header(validated.result, len(validated.observed), validated.skipped),
        TextTable("Figures", names, [[validated.result.observed_name, *figures]]),
        _confusion("Confusion matrix", validated.confusion),
    ]
    return Report(tables, [prose.CLASS_FIGURES])


def summarise_validation(validated: Validation, digits: int) -> Report:
    """Build the report on a test set."""
    write, table, result = partial(number, digits=digits), validated.table, validated.result
    columns = {"n": table.n.map(str)}
    columns |= {
        name: table[name.lower()].map(write) for name in ["RMSEP", "bias", "SEP", "slope", "RPD"]
    }
    columns["R-squared"] = table.r2.map(r_squared)
    columns |= {name: table[name].map(percent) for name in ("coverage", "flagged")}
    names = {"bias": "bias is 0", "slope": "slope is 1", "sep": "SEP as expected"}
    errors = validated.rmsep.iloc[:, :MOST_RESPONSES]

    def tabled(title: str, frame: pd.DataFrame) -> TextTable:
        rows = [[str(label), *row] for label, row in zip(frame.index, frame.to_numpy().tolist())]
        return TextTable(title, ["", *map(str, frame.columns)], rows)

    counts = [f"{k} (kept)" if k == result.ncomp else k for k in errors.index]
    tables = [
        prose.validation_header(
            result, len(validated.observed), validated.skipped, validated.samples
        ),
        tabled("Errors", pd.DataFrame(columns)),
        tabled("P-values", validated.pvalues.map(probability).rename(columns=names)),
        *[tabled("RMSEP by number of directions", errors.map(write).set_axis(counts))]
        * (len(errors) > 1),
    ]
    notes = prose.validation_notes(validated)
    return Report(tables, list(notes))


def summarise_region(
    centre: pd.Series, axes: pd.DataFrame, alpha: float, note: str, digits: int
) -> Report:
    """Build the report on an ellipsoid. Of many axes, it has the longest and the shortest."""
    write, lengths = partial(number, digits=digits), np.sqrt((axes**2).sum())
    shown = axes.columns if len(lengths) <= MOST_AXES else np.delete(axes.columns, slice(3, -2))
    rows = [
        [":".join(map(str, term)) if isinstance(term, tuple) else str(term), write(value)]
        + [f"{part:z.3f}" for part in direction]
        for (term, value), direction in zip(centre.items(), (axes / lengths)[shown].to_numpy())
    ]
    rows[coefficients.LARGE_BLOCK :] = [["...", *[""] * (1 + len(shown))]] * (
        len(rows) > coefficients.LARGE_BLOCK
    )
    rows.append(["half-length", "", *map(write, lengths[shown])])
    title = (
        f"{100 * (1 - alpha):g}% confidence region for {prose.counted(len(centre), 'coefficient')}"
    )
    flat = f", flat in {len(centre) - len(lengths)} of its dimensions" * (
        len(lengths) < len(centre)
    )
    shape = f"It is an ellipsoid{flat}. Each axis is a unit vector; all are in the region's .axes."
    table = TextTable(title, ["", "centre", *(f"axis {j}" for j in shown)], rows)
    return Report([table], [shape, note])


def _fit(result: Results, most: int | None, write: Writer) -> list[TextTable]:
    if has_classes(result):
        cv = result.cv
        names = ["Held out", "accuracy", "Brier score", "log loss", "log loss, no directions"]
        losses = map(write, [cv.brier, cv.kept_log_loss, cv.log_loss[0]])
        figures = [[result.observed_name, percent(cv.accuracy), *losses]]
        return [
            TextTable("Cross-validated fit", names, figures),
            _confusion("Cross-validated confusion matrix", result.confusion),
        ]
    if is_generalized(result):
        names = ["Fit", "deviance", "null deviance", "explained", "dispersion"]
        cells = [str(result.responses[0]), write(result.deviance), write(result.null_deviance)]
        return [TextTable("Fit", names, [[*cells, percent(result.rsquared), write(result.scale)]])]
    return [_linear_fit(result, most, write)]


def _confusion(title: str, counts: pd.DataFrame) -> TextTable:
    """Give the predicted classes by number, so that long names take no room across the page."""
    right, k = np.diagonal(counts), len(counts)
    totals = (counts.sum(axis=axis).replace(0, np.nan) for axis in (1, 0))
    shares = [map(percent, right / total) for total in totals]
    shown = counts.to_numpy()[:, : k * (k <= MOST_CLASSES)]
    rows = [
        [f"{i + 1}: {name}", str(total), *map(str, row), *own]
        for i, (name, total, row, *own) in enumerate(
            zip(counts.index, counts.sum(axis=1), shown, *shares)
        )
    ]
    taken = [f"as {j + 1}" for j in range(shown.shape[1])]
    return TextTable(title, ["", "rows", *taken, "sensitivity", "precision"], rows)


def _linear_fit(result: Results, most: int | None, write: Writer) -> TextTable:
    columns: dict[str, Iterator[str]] = {"Fit": map(str, result.responses)}
    if not result.settings["recalibrated"]:  # or these would be of the model before
        columns["R-squared"] = map(r_squared, np.ravel(result.rsquared))
        columns["RMSEC"] = map(write, np.ravel(result.rmsec))
    if prose.shows_rmsecv(result):
        kept = min(result.ncomp, len(result.cv.rmsep) - 1)
        columns["RMSECV"] = map(write, result.cv.rmsep.loc[kept])
        columns["Q2"] = map(r_squared, result.cv.q2.loc[kept])
    else:
        columns["expected RMSEP"] = map(write, np.ravel(result.prediction_error))
    ranges = result.response_range.to_numpy().tolist()
    columns["range"] = (" to ".join(filter(None, map(write, ends))) for ends in ranges)
    return _filled("Fit", {name: list(cells)[:most] for name, cells in columns.items()})


def _filled(title: str, columns: dict[str, list[str]]) -> TextTable:
    """Make a table of those columns that are not blank."""
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    return TextTable(title, list(shown), list(zip(*shown.values())))


def _error_model(result: Results, write: Writer) -> Iterator[TextTable]:
    weighting = result.weighting
    found = zip(weighting.labels, weighting.estimates, weighting.standard_errors)
    title = "Error autocorrelation" if weighting.kind == "ar1" else "Log variance of the errors"
    if weighting.labels:
        rows = [[name, write(v), write(se)] for name, v, se in found]
        yield TextTable(title, [title, "estimate", "std err"], rows)


def _directions(result: Results, everything: bool, write: Writer) -> Iterator[TextTable]:
    table, model = result.directions, result.model
    if not len(table):
        return
    columns = {
        "Direction": [f"{i}" + ", not kept" * (not kept) for i, kept in table.retained.items()],
        "tau": list(map(write, table.tau)),
        "df": ["" if np.isnan(df) else f"{df:.0f}" for df in table.df],
        "p-value": list(map(probability, table.pvalue)),
    }
    if model.k_responses == 1 and prose.shows_rmsecv(result):
        columns["RMSECV"] = list(map(write, result.cv.rmsep.iloc[:, 0].reindex(table.index)))
    columns["X explained"] = list(map(percent, table.x_explained))
    # Otherwise it would be a share of something else than R-squared is.
    whole = model.k_fixed == result.k_constant and model.k_responses == len(result.responses)
    if whole and result.settings["family"] == "gaussian":
        columns["Y explained"] = list(map(percent, table.y_explained))
    if len(table) > MOST_DIRECTIONS and not everything:
        half = MOST_DIRECTIONS // 2
        for name, cells in columns.items():
            cells[half:-half] = ["..." * (name == "Direction")]
    yield _filled("Directions", columns)
