"""The summary: how the model was fitted, what matters, the equation, and what they assume."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.reports import prose
from sigmodels.reports.text import Report, TextTable
from sigmodels.results.classes import ClassesValidated, ClassMembers
from sigmodels.results.generalized import GeneralizedMembers
from sigmodels.results.members import Members
from sigmodels.results.validation import Validated

MOST_RESPONSES = 6
MOST_DIRECTIONS = 30
MOST_CLASSES = 10  # for a column each
LONGEST_EQUATION = 12

Writer = Callable[[float], str]


def summarise(
    result: Members,
    alpha: float,
    max_terms: int | None,
    title: str | None,
    digits: int,
    sets: bool | None,
) -> Report:
    """Build the summary."""
    if max_terms is not None and not (isinstance(max_terms, int) and max_terms >= 0):
        raise ValueError(f"max_terms must be a count or None, not {max_terms!r}")
    if not (isinstance(digits, int) and 1 <= digits <= 15):
        raise ValueError(f"digits must be a whole number from 1 to 15, not {digits!r}")
    everything, r, write = max_terms is None, len(result.responses), partial(number, digits=digits)
    listed, findings = r if everything else min(r, MOST_RESPONSES), result.findings(alpha, sets)
    fixed, shrunk = _coefficients(result, listed, alpha, max_terms, write)
    tables = [
        prose.header(result, title),
        *prose.checks(findings, None if everything else MOST_RESPONSES),
        *_fit(result, r if everything else 5 * MOST_RESPONSES, write),
        *_error_model(result, write),
        *fixed,
        *_directions(result.directions, everything, write),
        *_terms(findings.terms, write),
        *_sets(result, findings.sets, max_terms),
        *shrunk,
        *_equation(result, listed, write),
    ]
    notes = list(filter(None, prose.notes(result, findings, alpha)))
    cut = max_terms is not None and len(result.model.exog_std) > max_terms
    what = ["the predictors with the largest effect per standard deviation"] * cut
    if what := what + [f"{listed} of {r} responses"] * (listed < r):
        notes.append(
            f"Listed are {', for '.join(what)}. For all, use summary(max_terms=None) or tidy()."
        )
    return Report(tables, notes)


def joined(reports: Sequence[Any]) -> Report:
    """Put reports one after another, with each note once."""
    notes = dict.fromkeys(note for report in reports for note in report.notes)
    return Report([table for report in reports for table in report.tables], list(notes))


def overview(results: Sequence[Members]) -> Report:
    """List the fits of responses that have their own rows."""
    rows = [[str(r.responses[0]), str(r.nobs), str(r.ncomp), f"{r.rsquared:.4f}"] for r in results]
    title = "Responses, each fitted to every row that has it"
    return Report([TextTable(title, ["", "rows", "directions", "R-squared"], rows)], [])


def summarise_classes(validated: ClassesValidated, digits: int) -> Report:
    """Build the report on the classes of a test set."""
    row = validated.table.iloc[0]
    figures = [f"{row.n:.0f}", f"{row.accuracy:.1%}", f"{row.balanced_accuracy:.1%}"]
    figures += [number(row.log_loss, digits), number(row.brier, digits)]
    figures += ["" if math.isnan(row.flagged) else f"{row.flagged:.1%}"]
    names = ["", "n", "accuracy", "balanced accuracy", "log loss", "Brier score", "flagged"]
    tables = [
        prose.validation_header(validated.result, len(validated.observed), validated.skipped),
        TextTable("Figures", names, [[validated.result.observed_name, *figures]]),
        _confusion("Confusion matrix", validated.confusion),
    ]
    return Report(tables, [prose.CLASS_FIGURES])


def summarise_validation(validated: Validated, digits: int) -> Report:
    """Build the report on a test set."""
    write, table, result = partial(number, digits=digits), validated.table, validated.result
    columns = {"n": table.n.map(str)}
    columns |= {
        name: table[name.lower()].map(write) for name in ["RMSEP", "bias", "SEP", "slope", "RPD"]
    }
    columns["R-squared"] = table.r2.map(lambda v: f"{v:.4f}" if math.isfinite(v) else "")
    for name in ("coverage", "flagged"):
        columns[name] = table[name].map(lambda v: "" if math.isnan(v) else f"{v:.1%}")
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


def number(value: float, digits: int = 4) -> str:
    """Write a number of any size to some significant digits, or whole if it is under a million."""
    if not math.isfinite(value) or value == 0:
        return "" if math.isnan(value) else f"{value + 0.0:g}"
    if 1e-3 <= abs(value) < 1e6:
        return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return f"{value:.{digits - 1}e}"


def probability(p: float) -> str:
    """Write a p-value."""
    return (
        "" if math.isnan(p) else f"{p:.4f}" if p >= 1e-3 else f"{p:.1e}" if p >= 1e-99 else "<1e-99"
    )


def _fit(result: Members, most: int, write: Writer) -> list[TextTable]:
    if isinstance(result, ClassMembers):
        cv = result.cv
        names = ["", "accuracy", "log loss", "log loss with no directions", "Brier score"]
        losses = map(write, [cv.kept_log_loss, cv.log_loss[0], cv.brier])
        figures = [[result.observed_name, f"{cv.accuracy:.1%}", *losses]]
        return [
            TextTable(f"Cross-validated fit ({cv.folds})", names, figures),
            _confusion("Cross-validated confusion matrix", result.confusion),
        ]
    if isinstance(result, GeneralizedMembers):
        names = ["", "deviance", "null deviance", "explained", "dispersion", "df model", "df resid"]
        cells = [str(result.responses[0]), write(result.deviance), write(result.null_deviance)]
        cells += [f"{result.rsquared:.1%}", write(result.scale)]
        return [
            TextTable("Fit", names, [[*cells, f"{result.df_model:.1f}", f"{result.df_resid:.1f}"]])
        ]
    return [_linear_fit(result, most, write)]


def _confusion(title: str, counts: pd.DataFrame) -> TextTable:
    """Give the predicted classes by number, so that long names take no room across the page."""
    right, k = np.diagonal(counts), len(counts)
    shares = [
        [
            "" if not total else f"{hit / total:.1%}"
            for hit, total in zip(right, counts.sum(axis=axis))
        ]
        for axis in (1, 0)
    ]
    shown = counts.to_numpy()[:, : k * (k <= MOST_CLASSES)]
    rows = [
        [f"{i + 1}: {name}", str(total), *map(str, row), *own]
        for i, (name, total, row, *own) in enumerate(
            zip(counts.index, counts.sum(axis=1), shown, *shares)
        )
    ]
    taken = [f"as {j + 1}" for j in range(shown.shape[1])]
    return TextTable(title, ["", "rows", *taken, "sensitivity", "precision"], rows)


def _linear_fit(result: Members, most: int, write: Writer) -> TextTable:
    df_resid = np.ravel(result.df_resid)
    estimable = (df_resid >= 1) | (result.settings["noise_variance"] != "estimated")
    columns = {
        "": list(map(str, result.model.response_names)),
        "R-squared": ["" if np.isnan(v) else f"{v:z.4f}" for v in np.ravel(result.rsquared)],
        "residual sd": list(map(write, np.sqrt(np.where(estimable, result.scale, np.nan)))),
        "df model": [f"{v:.1f}" for v in np.ravel(result.df_model)],
        "df resid": [f"{v:.1f}" for v in df_resid],
    }
    if np.isfinite(error := np.ravel(result.prediction_error)).any():
        columns[prose.error_name(result)] = list(map(write, error))
    return TextTable("Fit", list(columns), list(zip(*columns.values()))[:most])


def _error_model(result: Members, write: Writer) -> Iterator[TextTable]:
    weighting = result.weighting
    found = zip(weighting.labels, weighting.estimates, weighting.standard_errors)
    title = "Error autocorrelation" if weighting.kind == "ar1" else "Log variance of the errors"
    if weighting.labels:
        yield TextTable(
            title,
            ["", "estimate", "std err"],
            [[name, write(v), write(se)] for name, v, se in found],
        )


def _directions(directions: pd.DataFrame, everything: bool, write: Writer) -> Iterator[TextTable]:
    rows = [
        [
            str(i),
            write(tau),
            "" if np.isnan(df) else f"{df:.0f}",
            probability(p),
            f"{x:.2%}",
            f"{y:.2%}",
            "yes" if kept else "no",
        ]
        for i, (tau, df, p, kept, x, y) in enumerate(directions.to_numpy(float).tolist(), start=1)
    ]
    if len(rows) > MOST_DIRECTIONS and not everything:
        rows = [*rows[: MOST_DIRECTIONS - 11], ["...", *[""] * 6], *rows[-10:]]
    header = ["", "tau", "df", "p-value", "X explained", "Y explained", "kept"]
    if rows:
        yield TextTable("Directions", header, rows)


def _terms(tests: pd.DataFrame, write: Writer) -> Iterator[TextTable]:
    rows = [
        [
            str(term),
            *("" if np.isnan(v) else f"{v:.1f}".removesuffix(".0") for v in dfs),
            write(f),
            probability(p),
        ]
        for term, (*dfs, f, p) in zip(tests.index, tests.to_numpy().tolist())
    ]
    if rows:
        yield TextTable("Terms", ["", "df", "df resid", "F", "p-value"], rows)


def _sets(result: Members, sets: pd.DataFrame | None, most: int | None) -> Iterator[TextTable]:
    if sets is None or not len(sets):
        return
    position = {label: i for i, label in enumerate(result.model.exog_names)}

    def named(members: list[Any]) -> str:
        is_run = len(members) > 6 and position[members[-1]] - position[members[0]] < len(members)
        return f"{members[0]} to {members[-1]}" if is_run else prose.listed(members)

    shown = sets.iloc[np.sort(np.argsort(sets.pvalue.to_numpy(), kind="stable")[:most])]
    rows = [[named(m), str(len(m)), probability(p)] for m, p in zip(shown.predictors, shown.pvalue)]
    part = f" ({len(shown)} of {len(sets)})" * (len(shown) < len(sets))
    yield TextTable(f"Sets of predictors that matter{part}", ["", "size", "p-value"], rows)


def _coefficients(
    result: Members, listed: int, alpha: float, max_terms: int | None, write: Writer
) -> tuple[list[TextTable], list[TextTable]]:
    """Return each response's table of fixed terms, if there are any, and that of the others."""
    params, f, x_std = result.params, result.model.k_fixed, result.model.exog_std
    statistic, limits = "t" if result.use_t else "z", result.conf_int(alpha).to_numpy()
    columns: dict[str, tuple[Any, Writer]] = {"coef": (params, write)}
    columns["rmse" if result.shrinks else "std err"] = result.bse, write
    if result.cov_type == "linearized" and hasattr(result, "se_ratio"):
        columns["OLS ratio"] = result.se_ratio.reindex(params.index), write
    columns |= {
        statistic: (result.tvalues, lambda t: f"{t:.2f}" if abs(t) < 1e5 else number(t, 2)),
        f"P>|{statistic}|": (result.pvalues, probability),
        f"[{alpha / 2:g}": (limits[:, ::2], write),
        f"{1 - alpha / 2:g}]": (limits[:, 1::2], write),
    }
    values = {name: np.asarray(v).reshape(len(params), -1) for name, (v, _) in columns.items()}
    terms, apart = result.model.exog_names, f > result.k_constant

    def table(title: str, shown: list[int], j: int) -> TextTable:
        kept = [name for name, v in values.items() if not np.isnan(v[shown, j]).all()]
        cells = (map(columns[name][1], values[name][shown, j].tolist()) for name in kept)
        return TextTable(title, ["", *kept], list(zip((str(terms[i]) for i in shown), *cells)))

    fixed, shrunk = [], []
    for j, response in enumerate(result.model.response_names[:listed]):
        largest = np.argsort(-np.abs(values["coef"][f:, j]) * x_std, kind="stable")[:max_terms]
        part = f" ({len(largest)} of {len(x_std)} predictors)" * (len(largest) < len(x_std))
        if apart:
            fixed.append(table(f"Fixed terms: {response}", list(range(f)), j))
        if shown := [*range(f * (not apart)), *np.sort(largest) + f]:
            shrunk.append(table(f"Coefficients: {response}{part}", shown, j))
    return fixed, shrunk


def _equation(result: Members, listed: int, write: Writer) -> Iterator[TextTable]:
    """Write it out, if it is short."""
    terms, rows = result.model.exog_names, []
    params = result.params.to_numpy().reshape(len(terms), -1)
    for response, column in zip(result.model.response_names[:listed], params.T):
        if np.count_nonzero(column) > LONGEST_EQUATION:
            return
        parts = [
            f"{'-' if b < 0 else '+'} {write(abs(b))}" + f" {term}" * (i >= result.k_constant)
            for i, (term, b) in enumerate(zip(terms, column.tolist()))
            if b
        ]
        left = prose.LEFT_SIDES[result.settings["family"]].format(response)
        rows.append([left, "= " + (" ".join(parts).removeprefix("+ ") or "0")])
        rows[-1][1] += " + offset" * result.model.has_offset
    yield TextTable("Equation", None, rows)
