"""The words of a summary: how the model was fitted, and what its tables mean."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.inference.assumptions import BLUNDERS
from sigmodels.model.cov_types import OF_SHRUNK
from sigmodels.options import ROBUST
from sigmodels.reports.kinds import has_classes
from sigmodels.reports.text import TextTable

if TYPE_CHECKING:
    from sigmodels.results.findings import Findings
    from sigmodels.results.results import Results
    from sigmodels.results.validation import Validation

_ROBUST = {
    "cluster": "cluster-robust",
    "HAC": "HAC, robust to autocorrelation",
    **{f"HC{i}": f"HC{i}, robust to unequal variance" for i in range(4)},
}
_ERRORS = {
    "cluster": "errors that are independent between groups",
    "HAC": "errors whose correlation fades along the rows",
    **{f"HC{i}": "independent errors" for i in range(4)},
}
_DEPARTURES = {
    "autocorrelation": (
        "The errors of neighbouring rows are correlated ({size:.2f}), so the p-values cannot be "
        'trusted. For time order use cov_type="HAC" or sigma="ar1"; for repeated measures, groups=.'
    ),
    "sorted": (
        "The errors of neighbouring rows are correlated ({size:.2f}). The rows are in order of the "
        'response, which alone can cause that. If it is also time order, use cov_type="HAC".'
    ),
    "variance by level": (
        "The errors' sd changes with the fitted value, by a factor of {size:.1f}. Use "
        'cov_type="HC3" for the tests, or model it with sigma="~ z".'
    ),
    "variance by fixed terms": (
        "The errors' sd changes with the fixed terms, by a factor of {size:.1f}. Use "
        'cov_type="HC3" for the tests, or model it with sigma="~ z".'
    ),
    "separation": (
        "The terms separate the outcomes perfectly, so maximum likelihood has no finite estimate. "
        "Firth's is given, and the sizes of the coefficients mean little."
    ),
    "outlier": "The error of {row} is {size:.1f} sds. Check it, or leave it out with subset=.",
    **BLUNDERS,
}
_UNVALIDATED = (
    "The class {} could not be validated: all its rows were held out together, and so count as "
    "errors below. The model does predict it, but how well is not known."
)
_FAMILIES = {
    "binomial": "binomial, with the logit link",
    "poisson": "Poisson, with the log link",
    "logistic": "2 classes, by a binomial model",
    "indicators": "{} classes, by regression on their indicators; calibrated on held-out rows",
}
_GROUPS = {
    "given": "as given; tests count groups, not rows",
    "fold": "from the labels of the folds; tests count groups, not rows",
    "found": "of rows that look like replicates (groups=False to ignore); tests count groups",
    "series": "each a series of its own",
}
_SCALES = {"none": "", "pareto": " and Pareto scaled", "unit variance": " and autoscaled"}
CLASS_FIGURES = (
    "Sensitivity is the share of a class that was found, and precision the share of those taken "
    "for it that are it. Less log loss, and a lower Brier score, mean better probabilities."
)


def header(result: Results, title: str | None) -> TextTable:
    """Say what was fitted to what, and what was chosen. Lines with nothing to say are left out."""
    settings, model, counts = result.settings, result.model, result.row_counts
    groups, known = settings["groups"], settings["noise_variance"]
    errors = {"pooled": "one variance for all", "matrix": "covariance given, up to a factor"}
    by_folds = settings["selection"] in ("cv", "onesigma") or hasattr(result, "classes")
    filling = "each filled from the rest of its row, which then counts for less"
    lines = {
        "Formula": textwrap.shorten(model.formula, 130, placeholder=" [...]"),
        "Data": f"{_rows(result)}; {_predictors(result)}",
        "Response": _FAMILIES.get(settings["family"], "").format(max(model.k_responses, 2)),
        "Gaps": settings["imputes"] and f"in {counts.filled} rows, {filling}",
        "Gross errors": settings["robust"] and _rejected(result),
        "Groups": groups != "none" and f"{groups['count']}, {_GROUPS[groups['origin']]}",
        "Spectrum": hasattr(result, "band_weights") and _views(result),
        "Weighting": _weighting(result),
        "Errors": model.k_responses > 1 and errors.get(settings["response_cov"]),
        "Variance": known != "estimated" and f"known to be {known:g}",
        "Directions": len(model.exog_std) and f"{result.ncomp}, {_selection(result)}",
        "Validation": (by_folds or shows_rmsecv(result)) and result.cv.folds,
        "Tests": _ROBUST.get(result.cov_type),
        "Recalibrated": settings["recalibrated"],
    }
    rows = [[label, text] for label, text in lines.items() if text]
    return TextTable(settings["title"] if title is None else str(title), None, rows)


def shows_rmsecv(result: Results) -> bool:
    """Say whether a report has cross-validated errors."""
    settings = result.settings
    linear = settings["family"] == "gaussian" and not settings["recalibrated"]
    return bool(linear and settings["validated"])


def _rows(result: Results) -> str:
    counts = result.row_counts
    lost = {
        "dropped for missing values": counts.missing,
        "dropped for zero weight": counts.weightless,
        "rejected as gross errors": counts.rejected,
        "outside the subset": counts.outside_subset,
    }
    others = ", ".join(f"{n} {cause}" for cause, n in lost.items() if n)
    return f"{result.nobs} rows" + f" ({others})" * bool(others)


def _predictors(result: Results) -> str:
    fixed, sd = result.model.k_fixed - result.k_constant, result.model.exog_std
    parts = [counted(fixed, "fixed column")] * bool(fixed)
    parts += [counted(len(sd), "predictor")] * bool(len(sd) or not fixed)
    dependent = result.rank - fixed < np.count_nonzero(sd) < result.nobs - fixed - 1
    words = " and ".join(parts) + f" of rank {result.rank - fixed}" * bool(dependent)
    if not result.k_constant:
        return f"{words}, with no intercept{_SCALES[result.settings['scale']]}"
    return words + f", centred{_SCALES[result.settings['scale']]}" * bool(len(sd))


def counted(count: int, noun: str) -> str:
    """Put a number before a noun."""
    return f"{count} {noun}" + "s" * (count != 1)


def _views(result: Results) -> str:
    views = "; ".join(result.band_weights.view.unique())
    return f"views of each block x, weighted band by band: {views}"


def _rejected(result: Results) -> str:
    """Name the rows; a saved model, which holds no labels, gives their positions."""
    if not (positions := result.weighting.rejected):
        return "no row was rejected"
    names, what = (
        (result.rejected, "row") if result.has_rows else (positions, "the row at position")
    )
    what = what.replace("row", "rows").replace("position", "positions") if positions[1:] else what
    return f"rejected {what} {listed(names, 30)}"


def _weighting(result: Results) -> str:
    weighting = result.weighting
    formula = weighting.design.formula if weighting.design else ""
    source = "given" if weighting.column is None else f"in column {weighting.column}"
    return {
        "none": "",
        "weights": f"weights {source}",
        "variances": f"GLS, with variances {source}",
        "matrix": "GLS, with the error covariance given",
        "ar1": "GLS, with AR(1) errors estimated"
        + f", and weights {source}" * (weighting.constant != 1),
        "formula": f"GLS, with log variance {formula} estimated",
    }[weighting.kind]


def _selection(result: Results) -> str:
    settings = result.settings
    selection, tested, tuning = (settings[key] for key in ("selection", "tested_ncomp", "tuning"))
    if tuning and not settings["sparse"]:
        return f"the coefficients themselves; {tuning}" if result.ncomp else "the mean model"
    level = f"at alpha = {settings['alpha']:g}"
    test = "default test" if tested != "none" and settings["cov_type"] in ROBUST else None
    words = {
        "fixed": "as given",
        "all": "from the basis given",
        "test": f"by the {test or 'significance test'} {level}",
        "cv": "by cross-validation"
        + f" (the {test or 'test'} gives {tested})" * (tested != "none"),
        "onesigma": "by cross-validation and the one-sigma rule",
        "lrt": f"by the likelihood-ratio test {level}",
        "bic and lrt": f"by BIC, within the likelihood-ratio test {level}",
        "nearest": "as the fit nearest to ridge regression",  # in a model that 0.2 saved
    }.get(selection, f"by least {selection.upper()}")
    if not (tuning and result.ncomp):
        return words
    used = np.count_nonzero(pd.DataFrame(result.params).iloc[result.model.k_fixed :].any(axis=1))
    return f"{words}; {used} predictors used, at {tuning}"


def validation_header(
    result: Results, rows: int, skipped: int, samples: float = np.inf
) -> TextTable:
    """Say what was tested on what."""
    settings, used = result.settings, rows - skipped
    scans = f"; the tests count them as {samples:.0f} samples"
    lost = f", {skipped} with no reference value or no prediction" * bool(skipped)
    count = counted(result.ncomp, "direction")
    lines = [
        ["Model", f"{settings['title']}; {count}, from {result.nobs} rows"],
        ["Formula", textwrap.shorten(result.model.formula, 240, placeholder=" [...]")],
        *[["Recalibrated", result.settings["recalibrated"]]]
        * bool(result.settings["recalibrated"]),
        ["Test rows", f"{used} used{lost}" + scans * (samples < used - 0.5)],
    ]
    return TextTable("Validation", None, lines)


def validation_notes(validated: Validation) -> Iterator[str]:
    """Yield what the figures mean, and what to do about them."""
    yield (
        "Errors are predicted minus observed. RMSEP is their root mean square, bias their mean, "
        "and SEP their standard deviation. The slope is of observed on predicted, and RPD is the "
        "standard deviation of the observed values over SEP. Coverage is of the "
        f"{100 * (1 - validated.alpha):g}% prediction intervals, and flagged rows exceed the "
        f"{100 * validated.limit:g}% limit of T2 or of Q."
    )
    if (share := validated.table.flagged.max()) > max(0.25, 5 * validated.limit):
        yield (
            f"{share:.0%} of these rows are flagged, so they are unlike those of the calibration. "
            "See contributions() for where."
        )
    if len(rows := validated.unpredicted):
        yield f"No prediction can be made for {_rows_listed(rows)}, and each counts as flagged."
    if len(rows := validated.outliers):
        yield (
            f"The errors of {_rows_listed(rows)} are far larger than the others', and sway every "
            "figure here. Check those reference values."
        )
    found = validated.pvalues_without_outliers
    if (useless := found.skill > validated.alpha).any():
        yield (
            f"The model shows no skill for {listed(found.index[useless])}: its predictions do not "
            "follow the observed values, and no correction can mend that."
        )
    advice = {
        "bias": "The bias of {} is significant. recalibrate() corrects it.",
        "slope": 'The slope of {} differs from 1. recalibrate(kind="slope") corrects it.',
        "sep": "The SEP of {} is more than the calibration expects. Add rows like these to the "
        "calibration.",
    }
    for name, pvalues in validated.pvalues.items():
        pvalues = np.maximum(pvalues, found.get(name, float(len(rows) > 0)))
        if (significant := (pvalues < validated.alpha) & ~useless).any():
            yield advice[str(name)].format(listed(pvalues.index[significant]))
    if validated.table.n.min() < 20:
        yield "ISO 12099 asks for at least 20 samples; with fewer, these figures are rough."


def _rows_listed(rows: pd.Index) -> str:
    return f"row{'s' * (len(rows) > 1)} {listed(rows, 10)}"


def checks(result: Results, findings: Findings, most: int | None) -> list[TextTable]:
    """Report each departure from the assumptions, with what to do about it."""
    rows = [
        [
            "Data" if d["kind"] in BLUNDERS else str(d["response"]),
            _DEPARTURES[d["kind"]].format(**d),
        ]
        for d in findings.departures
    ]
    if has_classes(result) and len(classes := result.cv.unvalidated):
        rows.insert(0, [result.observed_name, _UNVALIDATED.format(listed(classes))])
    return [TextTable("Check before use", None, rows[:most])] if rows else []


def listed(names: Sequence[Any], most: int = 6) -> str:
    """Name some columns."""
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def notes(result: Results, tables: list[TextTable], alpha: float, complete: bool) -> list[str]:
    """Return what is needed to read some tables, which list every coefficient if ``complete``."""
    directions = f"Directions (components): {result.direction_test}; tau is its statistic."
    found = [
        directions * bool(len(result.directions)),
        " ".join(_on_coefficients(result, tables, alpha, complete)),
        _assumptions(result),
    ]
    return [note for note in found if note]


def _on_coefficients(
    result: Results, tables: list[TextTable], alpha: float, complete: bool
) -> Iterator[str]:
    listing = (table for table in tables if table.title.startswith(("Coefficients", "Fixed")))
    tested = [table for table in listing if "std err" in table.head]
    if any("shrunk" in table.head for table in tested):
        yield (
            "Predictions use the shrunk estimates. The tests and intervals are of the true "
            "coefficients, from the estimates beside them."
        )
    if tested and result.cov_type == "mixed":
        yield "Fixed terms are estimated in a mixed model, since the rows are few."
    if tested and result.cov_type in OF_SHRUNK:
        yield f'The "{result.cov_type}" standard errors {OF_SHRUNK[result.cov_type].note}.'
    if tested and result.cov_type in ROBUST:
        yield "Robust p-values and intervals also allow for the standard errors' bias and noise."
    if result.bse.iloc[result.k_constant :].isna().any(axis=None):
        yield "A coefficient has no test where the rows cannot tell its effect from the others'."
    if any(table.title.startswith("Sets") for table in tables):
        yield f"Some predictor in each set matters, at a family-wise error rate of {alpha:g}."
    if not complete:
        yield "Every coefficient is in tidy(), and in summary(max_terms=None)."


def _assumptions(result: Results) -> str:
    settings = result.settings
    if hasattr(result, "classes"):
        normal = " Tests assume normal classes with one covariance."
        return CLASS_FIGURES + normal * (settings["family"] == "indicators")
    if settings["family"] != "gaussian":
        return (
            "Coefficients have Wald's tests, about the maximum likelihood estimate or, where "
            "events are few, Firth's. Terms have Rao's score test."
        )
    return f"Tests and intervals assume a linear model with {assumed_errors(result)}."


def assumed_errors(result: Results) -> str:
    """Say what the tests of a linear model assume of its errors."""
    if result.cov_type in _ERRORS:
        return _ERRORS[result.cov_type]
    if result.settings["groups"] != "none" and result.settings["cov_type"] == "auto":
        return "normal errors that are independent between groups"
    if result.weighting.kind != "none":
        return "normal errors that follow the weighting"
    return "independent normal errors of equal variance"
