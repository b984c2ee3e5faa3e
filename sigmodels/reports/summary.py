"""The summary: how the model was fitted, its directions, its coefficients, and what they assume."""

import math
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.inference.covariances import COVARIANCES
from sigmodels.linalg.arrays import Array
from sigmodels.reports.text import Report, TextTable
from sigmodels.results.members import Members

MOST_RESPONSES = 6
MOST_DIRECTIONS = 30


def summarise(result: Members, alpha: float, max_terms: int | None) -> Report:
    """Build the summary."""
    if max_terms is not None and not (isinstance(max_terms, int) and max_terms >= 0):
        raise ValueError(f"max_terms must be a count or None, not {max_terms!r}")
    everything, r, x_std = (
        max_terms is None,
        len(result.model.response_names),
        result.model.exog_std,
    )
    listed = r if everything else min(r, MOST_RESPONSES)
    tables = [_header(result, len(x_std)), _fit(result, r if everything else 5 * MOST_RESPONSES)]
    if result.weighting.labels:
        tables.append(_error_model(result))
    if len(directions := result.directions):
        tables.append(_directions(directions, everything))
    tables += _coefficients(result, x_std, listed, alpha, max_terms)
    notes = _notes(result, int(np.count_nonzero(x_std)))
    cut = max_terms is not None and len(x_std) > max_terms
    what = ["the predictors with the largest effect per standard deviation"] * cut
    if what := what + [f"{listed} of {r} responses"] * (listed < r):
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


def _header(result: Members, n_predictors: int) -> TextTable:
    settings, counts, model = result.settings, result.row_counts, result.model
    lost = {
        "dropped for missing values": counts.missing,
        "dropped for zero weight": counts.weightless,
        "outside the subset": counts.outside_subset,
    }
    counted = [f"{n} {cause}" for cause, n in lost.items() if n] or ["0 dropped"]
    scaled = {
        "none": "not scaled",
        "pareto": "Pareto scaled",
        "unit variance": "scaled to unit variance",
    }
    treated = ["centred" if result.k_constant else "no intercept", scaled[settings["scale"]]]
    treated += ["as the data favour"] * (settings["scale_chosen"] and settings["scale"] != "none")
    rows = [
        ["Formula", textwrap.shorten(model.formula, 240, placeholder=" [...]")],
        ["Rows", ", ".join([f"{result.nobs} used", *counted])],
        ["Predictors", f"{n_predictors}, of rank {result.rank}; {', '.join(treated)}"],
        ["Weighting", _weighting(result)],
        ["Directions", f"{result.ncomp}, {_selection(result)}"],
        ["Covariance", result.cov_type],
    ]
    if (groups := settings["groups"]) != "none":
        origin = {
            "given": "as given",
            "fold": "from the labels of the folds",
            "found": "rows with one response and close predictors (groups=False to ignore)",
        }[groups["origin"]]
        rows.insert(2, ["Groups", f"{groups['count']}, {origin}; tests count groups, not rows"])
    if settings["noise_variance"] != "estimated":
        rows.append(["Error variance", f"known to be {settings['noise_variance']:g}"])
    if model.k_responses > 1:
        how = {
            "auto": "errors have their own variances, and may correlate",
            "pooled": "one error variance for all",
            "matrix": "error covariance given, up to a factor",
        }
        rows.insert(3, ["Responses", f"{model.k_responses}; {how[settings['response_cov']]}"])
    return TextTable(settings["title"], None, rows)


def _weighting(result: Members) -> str:
    weighting = result.weighting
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


def _selection(result: Members) -> str:
    selection, alpha = result.settings["selection"], result.settings["alpha"]
    if tuning := result.settings["tuning"]:
        return f"the coefficients themselves; {tuning}" if result.ncomp else "the mean model"
    if selection == "nearest":
        tested = result.settings["tested_ncomp"]
        why = f"the test's {tested} should predict clearly worse"
        why = "the rows are too few for the F test" if tested == "none" else why
        return f"chosen as the fit nearest to ridge regression, since {why}"
    if selection in ("cv", "onesigma"):
        rule = "least RMSECV" if selection == "cv" else "the one-sigma rule on RMSECV"
        return f"chosen by {rule} ({result.cv.folds})"
    return {
        "fixed": "as given",
        "bic and lrt": f"chosen by BIC, within the likelihood-ratio test at alpha = {alpha:g}",
        "all": "from the basis given",
        "test": f"chosen by the significance test at alpha = {alpha:g}",
        "lrt": f"chosen by the likelihood-ratio test at alpha = {alpha:g}",
    }.get(selection, f"chosen by least {selection.upper()}")


def _fit(result: Members, most: int) -> TextTable:
    df_resid = np.ravel(result.df_resid)
    estimable = (df_resid >= 1) | (result.settings["noise_variance"] != "estimated")
    columns = {
        "": list(map(str, result.model.response_names)),
        "R-squared": ["" if np.isnan(v) else f"{v:.4f}" for v in np.ravel(result.rsquared)],
        "residual sd": list(map(number, np.sqrt(np.where(estimable, result.scale, np.nan)))),
        "df model": [f"{v:.1f}" for v in np.ravel(result.df_model)],
        "df resid": [f"{v:.1f}" for v in df_resid],
    }
    if np.isfinite(error := np.ravel(result.prediction_error)).any():
        chosen = result.settings["selection"] in ("cv", "onesigma")
        columns["RMSECV" if chosen else "expected RMSEP"] = list(map(number, error))
    return TextTable("Fit", list(columns), list(zip(*columns.values()))[:most])


def _error_model(result: Members) -> TextTable:
    weighting = result.weighting
    found = zip(weighting.labels, weighting.estimates, weighting.standard_errors)
    title = "Error autocorrelation" if weighting.kind == "ar1" else "Log variance of the errors"
    return TextTable(
        title, ["", "estimate", "std err"], [[name, number(v), number(se)] for name, v, se in found]
    )


def _directions(directions: pd.DataFrame, everything: bool) -> TextTable:
    rows = [
        [
            str(i),
            number(tau),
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
    return TextTable("Directions", header, rows)


def _coefficients(
    result: Members, x_std: Array, listed: int, alpha: float, max_terms: int | None
) -> list[TextTable]:
    params, f, p = result.params, result.model.k_fixed, len(x_std)
    statistic, limits = "t" if result.use_t else "z", result.conf_int(alpha).to_numpy()
    columns: dict[str, tuple[Any, Callable[[float], str]]] = {"coef": (params, number)}
    if COVARIANCES[result.cov_type].of_least_squares:
        columns["unbiased"] = result.params_unbiased, number
    columns["std err"] = result.bse, number
    if result.cov_type == "linearized" and hasattr(result, "se_ratio"):
        columns["OLS ratio"] = result.se_ratio.reindex(params.index), number
    columns |= {
        statistic: (result.tvalues, lambda t: f"{t:.2f}" if abs(t) < 1e5 else f"{t:.1e}"),
        f"P>|{statistic}|": (result.pvalues, probability),
        f"[{alpha / 2:g}": (limits[:, ::2], number),
        f"{1 - alpha / 2:g}]": (limits[:, 1::2], number),
    }
    values = [
        (getattr(each, "values", each).reshape(f + p, -1), write)
        for each, write in columns.values()
    ]
    tables, terms = [], result.model.exog_names
    for j, response in enumerate(result.model.response_names[:listed]):
        largest = np.argsort(-np.abs(values[0][0][f:, j]) * x_std, kind="stable")[:max_terms]
        shown = [*range(f), *np.sort(largest) + f]
        cells = (map(write, v[shown, j].tolist()) for v, write in values)
        rows = list(zip((str(terms[i]) for i in shown), *cells))
        part = f" ({len(largest)} of {p} predictors)" * (len(largest) < p)
        tables.append(TextTable(f"Coefficients: {response}{part}", ["", *columns], rows))
    return tables


def _notes(result: Members, varying: int) -> list[str]:
    notes = [f"Directions: {result.direction_test}. Shares explained are cumulative."]
    notes.append(COVARIANCES[result.cov_type].note)
    if result.rank < varying:
        notes.append(
            f"Single coefficients are not identified: {varying} predictors span only "
            f"{result.rank} dimensions in these rows. Like rows can still be predicted."
        )
    errors = "independent normal errors of equal variance"
    if result.weighting.kind != "none":
        errors = "normal errors that follow the weighting above"
    notes.append(f"Tests and intervals assume a linear model with {errors}.")
    return notes
