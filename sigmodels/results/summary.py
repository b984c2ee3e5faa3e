"""The summary: how the model was fitted, its directions, its coefficients, and what they assume."""

import math
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from sigmodels.core.arrays import Array
from sigmodels.results.tables import Report, Table

if TYPE_CHECKING:
    from sigmodels.results.results import Results

MOST_RESPONSES = 6
MOST_DIRECTIONS = 30

COVARIANCE_NOTES = {
    "classical": (
        '"coef" is the restricted estimate, which predictions use. The standard errors, tests and '
        'intervals belong to "unbiased", the least-squares estimate: restriction picks a better '
        "point inside that confidence region, and does not shrink it."
    ),
    "posterior": (
        "The standard errors come from a ridge posterior, and include the estimate's distance "
        "from it. They assume that the true coefficients are of like size."
    ),
    "small_bias": (
        "The standard errors take the directions as fixed and the bias as nil. Where directions "
        "are chosen from the response they are too small, often by far."
    ),
    "linearized": (
        "The standard errors allow for the choice of directions, by the delta method, but not for "
        "the bias of those left out."
    ),
    "jackknife": (
        "The standard errors are the jackknife's, over the folds. They do not allow for the bias "
        "of the directions left out."
    ),
}


def summarise(result: "Results", alpha: float, max_terms: int | None) -> Report:
    """Build the summary."""
    if max_terms is not None and not (isinstance(max_terms, int) and max_terms >= 0):
        raise ValueError(f"max_terms must be a count or None, not {max_terms!r}")
    listed = result._shown[: None if max_terms is None else MOST_RESPONSES]
    fitted = result._shown[: None if max_terms is None else 5 * MOST_RESPONSES]
    tables = [_header(result), _fit(result, fitted)]
    if result._about.weighting.labels:
        tables.append(_error_model(result))
    if len(result._fit.directions.tau):
        tables.append(_directions(result, max_terms is None))
    tables += _coefficients(result, listed, alpha, max_terms)
    notes = _notes(result)
    cut = max_terms is not None and len(result._about.design.x_labels) > max_terms
    if cut or len(listed) < len(result._shown):
        what = ["the predictors with the largest effect per standard deviation"] * cut
        what += [f"{len(listed)} of {len(result._shown)} responses"] * (
            len(listed) < len(result._shown)
        )
        notes.append(
            f"Listed are {', for '.join(what)}. For all, use summary(max_terms=None) or tidy()."
        )
    return Report(tables, [f"[{i}] {note}" for i, note in enumerate(notes, start=1)])


def number(value: float) -> str:
    """Write a number of any size to four significant digits, in at most ten characters."""
    if not math.isfinite(value) or value == 0:
        return "" if math.isnan(value) else f"{value + 0.0:g}"
    if 1e-3 <= abs(value) < 1e6:
        return f"{value:.{max(3 - math.floor(math.log10(abs(value))), 0)}f}"
    return f"{value:.3e}"


def probability(p: float) -> str:
    """Write a p-value."""
    return (
        "" if math.isnan(p) else f"{p:.4f}" if p >= 1e-3 else f"{p:.1e}" if p >= 1e-99 else "<1e-99"
    )


def _header(result: "Results") -> Table:
    about, census, quality = result._about, result._about.census, result._fit.quality
    lost = {
        "dropped for missing values": census.missing,
        "dropped for zero weight": census.weightless,
        "outside the subset": census.outside_subset,
    }
    counted = [f"{n} {cause}" for cause, n in lost.items() if n] or ["0 dropped"]
    treated = ["centred" if about.design.intercept else "no intercept"] + ["scaled"] * about.scaled
    rows = [
        ["Formula", textwrap.shorten(about.design.formula, 240, placeholder=" [...]")],
        ["Rows", ", ".join([f"{result.nobs} used", *counted])],
        [
            "Predictors",
            f"{len(about.design.x_labels)}, of rank {quality.rank}; {', '.join(treated)}",
        ],
        ["Weighting", _weighting(result)],
        ["Directions", f"{result.ncomp}, {_selection(result)}"],
        ["Covariance", result.cov_type],
    ]
    if about.noise_variance is not None:
        rows.append(["Error variance", f"known to be {about.noise_variance:g}"])
    if len(about.design.y_labels) > 1:
        how = {
            "auto": "errors have their own variances, and may correlate",
            "pooled": "one error variance for all",
            "matrix": "error covariance given, up to a factor",
        }
        rows.insert(3, ["Responses", f"{len(about.design.y_labels)}; {how[about.response_cov]}"])
    return Table(about.title, None, rows)


def _weighting(result: "Results") -> str:
    weighting = result._about.weighting
    formula = weighting.design.formula if weighting.design else ""
    source = "given" if weighting.column is None else f"in column {weighting.column}"
    return {
        "none": "none",
        "weights": f"weights {source}",
        "variances": f"GLS, with variances {source}",
        "matrix": "GLS, with the error covariance given",
        "ar1": "GLS, with AR(1) errors estimated",
        "formula": f"GLS, with log variance {formula} estimated",
    }[weighting.kind]


def _selection(result: "Results") -> str:
    about = result._about
    if about.selection in ("cv", "onesigma"):
        rule = "least RMSECV" if about.selection == "cv" else "the one-sigma rule on RMSECV"
        return f"chosen by {rule} ({result.cv.folds})"
    return {
        "fixed": "as given",
        "all": "from the basis given",
        "test": f"chosen by the significance test at alpha = {about.alpha:g}",
        "lrt": f"chosen by the likelihood-ratio test at alpha = {about.alpha:g}",
    }.get(about.selection, f"chosen by least {about.selection.upper()}")


def _fit(result: "Results", responses: list[int]) -> Table:
    quality, names = result._fit.quality, result._about.design.y_labels
    estimable = (quality.df_resid >= 1) | (result._about.noise_variance is not None)
    explained = 1 - quality.rss / np.where(quality.tss > 0, quality.tss, np.nan)
    columns = {
        "R-squared": ["" if np.isnan(v) else f"{v:.4f}" for v in explained],
        "residual sd": [number(v) for v in np.sqrt(np.where(estimable, quality.scale, np.nan))],
        "df model": [f"{v:.1f}" for v in quality.df_model],
        "df resid": [f"{v:.1f}" for v in quality.df_resid],
    }
    validation = result._fit.validation if result._about.selection in ("cv", "onesigma") else None
    if validation is not None:
        columns["RMSECV"] = [number(v) for v in np.sqrt(validation.mse[result.ncomp])]
    rows = [[str(names[j]), *(column[j] for column in columns.values())] for j in responses]
    return Table("Fit", ["", *columns], rows)


def _error_model(result: "Results") -> Table:
    weighting = result._about.weighting
    found = zip(weighting.labels, weighting.estimates, weighting.standard_errors)
    title = "Error autocorrelation" if weighting.kind == "ar1" else "Log variance of the errors"
    return Table(
        title, ["", "estimate", "std err"], [[name, number(v), number(se)] for name, v, se in found]
    )


def _directions(result: "Results", everything: bool) -> Table:
    found = result._fit.directions
    rows = [
        [
            str(i),
            number(tau),
            "" if np.isnan(df) else f"{df:.0f}",
            probability(p),
            f"{x:.2%}",
            f"{y:.2%}",
            "yes" if i <= result.ncomp else "no",
        ]
        for i, (tau, df, p, x, y) in enumerate(
            zip(found.tau, found.df, found.pvalue, found.x_explained, found.y_explained), start=1
        )
    ]
    if len(rows) > MOST_DIRECTIONS and not everything:
        rows = [*rows[: MOST_DIRECTIONS - 11], ["...", *[""] * 6], *rows[-10:]]
    return Table(
        "Directions", ["", "tau", "df", "p-value", "X explained", "Y explained", "kept"], rows
    )


def _coefficients(
    result: "Results", responses: list[int], alpha: float, max_terms: int | None
) -> list[Table]:
    design, estimate = result._about.design, result._fit.estimate
    statistic = "t" if result.use_t else "z"
    limits, terms = result._limits(alpha), ["Intercept"] * design.intercept + design.x_labels
    columns: dict[str, tuple[Array, Callable[[float], str]]] = {
        "coef": (estimate.params().T, number)
    }
    if result.cov_type == "classical":
        columns["unbiased"] = (result._tested, number)
    columns["std err"] = (result._bse, number)
    if result._fit.se_ratio is not None and result.cov_type == "linearized":
        blank = np.full((int(design.intercept), len(estimate.coef)), np.nan)
        columns["OLS ratio"] = (np.vstack([blank, result._fit.se_ratio.T]), number)
    columns |= {
        statistic: (result._tvalues, lambda t: f"{t:.2f}" if abs(t) < 1e5 else f"{t:.1e}"),
        f"P>|{statistic}|": (result._pvalues, probability),
        f"[{alpha / 2:g}": (limits[..., 0], number),
        f"{1 - alpha / 2:g}]": (limits[..., 1], number),
    }
    tables = []
    for j in responses:
        leading = np.sort(
            np.argsort(-np.abs(estimate.coef[j]) * estimate.x_length, kind="stable")[:max_terms]
        )
        shown = [0] * design.intercept + (leading + design.intercept).tolist()
        rows = [
            [str(terms[i]), *(write(values[i, j]) for values, write in columns.values())]
            for i in shown
        ]
        part = f" ({len(leading)} of {len(design.x_labels)} predictors)" * (len(shown) < len(terms))
        tables.append(Table(f"Coefficients: {design.y_labels[j]}{part}", ["", *columns], rows))
    return tables


def _notes(result: "Results") -> list[str]:
    fit, about = result._fit, result._about
    notes = [f"Directions: {fit.directions.test}. Shares explained are cumulative."]
    notes.append(COVARIANCE_NOTES[result.cov_type])
    varying = int(np.count_nonzero(fit.estimate.x_length))
    if fit.quality.rank < varying:
        notes.append(
            f"Single coefficients are not identified: {varying} predictors span only "
            f"{fit.quality.rank} dimensions in these rows. Like rows can still be predicted."
        )
    errors = "independent normal errors of equal variance"
    if about.weighting.kind != "none":
        errors = "normal errors that follow the weighting above"
    notes.append(f"Tests and intervals assume a linear model with {errors}.")
    return notes
