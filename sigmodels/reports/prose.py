"""The words of a summary: how the model was fitted, and what its tables mean."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.inference.covariances import COVARIANCES
from sigmodels.options import ROBUST
from sigmodels.reports.text import TextTable
from sigmodels.results.findings import Findings
from sigmodels.results.members import Members
from sigmodels.results.validation import Validated

_COVARIANCES = {
    "mixed": "mixed model",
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
}
LEFT_SIDES = {
    "gaussian": "{}",
    "binomial": "log odds of {}",
    "poisson": "log mean of {}",
    "logistic": "log odds of {}",
    "indicators": "indicator of {}",
}
_FAMILIES = {
    "binomial": "binomial, with the logit link",
    "poisson": "Poisson, with the log link",
    "logistic": "2 classes, by a binomial model",
    "indicators": "{} classes, by regression on their indicators; calibrated on held-out rows",
}
_ERROR_FIGURES = {
    "RMSECV": "RMSECV is the root mean squared error of cross-validation.",
    "expected RMSEP": "RMSEP is the root mean squared error of prediction, for a new row.",
}
CLASS_FIGURES = (
    "Sensitivity is the share of a class that was found, and precision the share of those taken "
    "for it that are it. Log loss is the mean of -log(probability of the true class); the Brier "
    "score is the mean of the probabilities' squared errors, summed over the classes."
)


def header(result: Members, title: str | None) -> TextTable:
    """Say what was fitted to what, and what was chosen."""
    n_fixed, n_predictors = result.model.k_fixed - result.k_constant, len(result.model.exog_std)
    settings, counts, model = result.settings, result.row_counts, result.model
    lost = {
        "dropped for missing values": counts.missing,
        "dropped for zero weight": counts.weightless,
        "rejected as gross errors": counts.rejected,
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
    columns = f"{n_fixed} fixed and {n_predictors} shrunk" if n_fixed else n_predictors
    rows = [
        ["Formula", textwrap.shorten(model.formula, 240, placeholder=" [...]")],
        ["Rows", ", ".join([f"{result.nobs} used", *counted])],
        ["Predictors", f"{columns}, of rank {result.rank}; {', '.join(treated)}"],
        ["Weighting", _weighting(result)],
        [
            "Directions",
            f"{result.ncomp}, {_selection(result)}{_sparsity(result)}"
            if n_predictors
            else "none, since nothing is shrunk",
        ],
        ["Covariance", _COVARIANCES.get(result.cov_type, result.cov_type)],
    ]
    if result.cov_type == "mixed" and settings["cov_type"] == "auto":
        rows[-1][1] += ", since the rows are too few for least squares"
    if (groups := settings["groups"]) != "none" and groups["origin"] == "series":
        rows.insert(2, ["Groups", f"{groups['count']}, each a series of its own"])
    elif groups != "none":
        origin = {
            "given": "as given",
            "fold": "from the labels of the folds",
            "found": "rows with one response and close predictors (groups=False to ignore)",
        }[groups["origin"]]
        rows.insert(2, ["Groups", f"{groups['count']}, {origin}; tests count groups, not rows"])
    if hasattr(result, "band_weights"):
        rows[-4][1] = f"{columns}, of rank {result.rank}; {treated[0]}, and weighted band by band"
        for block, part in result.band_weights.groupby("block", sort=False):
            views = "; ".join(part.view.unique())
            named = "the block, x," if block == "." else f"x = {block}"
            rows.insert(-3, ["Spectrum", f"the likeliest views of {named} are {views}"])
    if settings["recalibrated"]:
        rows[-1] = ["Recalibrated", settings["recalibrated"]]  # the coefficients have no covariance
    if settings["noise_variance"] != "estimated":
        rows.append(["Error variance", f"known to be {settings['noise_variance']:g}"])
    if settings["family"] != "gaussian":
        count = max(model.k_responses, 2)
        rows.insert(2, ["Response", _FAMILIES[settings["family"]].format(count)])
    elif model.k_responses > 1:
        how = {
            "auto": "errors have their own variances, and may correlate",
            "pooled": "one error variance for all",
            "matrix": "error covariance given, up to a factor",
        }
        rows.insert(3, ["Responses", f"{model.k_responses}; {how[settings['response_cov']]}"])
    if settings["robust"]:
        rows.insert(2, ["Gross errors", _rejected(result)])
    if settings["imputes"]:
        filling = "each missing predictor is filled from the rest of its row, in new rows too"
        rows.insert(2, ["Missing values", f"in {counts.filled} of the rows used; {filling}"])
    return TextTable(settings["title"] if title is None else str(title), None, rows)


def error_name(result: Members) -> str:
    """Name ``prediction_error``."""
    settings = result.settings
    chosen = settings["selection"] in ("cv", "onesigma") and not settings["recalibrated"]
    return "RMSECV" if chosen else "expected RMSEP"


def _rejected(result: Members) -> str:
    """Name the rows; a saved model, which holds no labels, gives their positions."""
    if not (positions := result.weighting.rejected):
        return "no row was rejected"
    names, what = (
        (result.rejected, "row") if result.has_rows else (positions, "the row at position")
    )
    what = what.replace("row", "rows").replace("position", "positions") if positions[1:] else what
    return f"rejected {what} {listed(names, 30)}"


def _weighting(result: Members) -> str:
    weighting = result.weighting
    formula = weighting.design.formula if weighting.design else ""
    source = "given" if weighting.column is None else f"in column {weighting.column}"
    return {
        "none": "none",
        "weights": f"weights {source}",
        "variances": f"GLS, with variances {source}",
        "matrix": "GLS, with the error covariance given",
        "ar1": "GLS, with AR(1) errors estimated"
        + f", and weights {source}" * (weighting.constant != 1),
        "formula": f"GLS, with log variance {formula} estimated",
    }[weighting.kind]


def _selection(result: Members) -> str:
    selection, alpha = result.settings["selection"], result.settings["alpha"]
    if (tuning := result.settings["tuning"]) and not result.settings["sparse"]:
        return f"the coefficients themselves; {tuning}" if result.ncomp else "the mean model"
    tested = result.settings["tested_ncomp"]
    if selection == "nearest":  # in a model that 0.2 saved
        return "chosen as the fit nearest to ridge regression"
    if selection in ("cv", "onesigma"):
        error = {
            "gaussian": "RMSECV",
            "binomial": "held-out deviance",
            "poisson": "held-out deviance",
        }.get(result.settings["family"], "held-out log loss")
        rule = f"least {error}" if selection == "cv" else f"the one-sigma rule on {error}"
        overruled = f"; the test gives {tested}" * (tested != "none")
        return f"chosen by {rule} ({result.cv.folds}){overruled}"
    plain = tested != "none" and result.settings["cov_type"] in ROBUST
    return {
        "fixed": "as given",
        "bic and lrt": f"chosen by BIC, within the likelihood-ratio test at alpha = {alpha:g}",
        "all": "from the basis given",
        "test": f"chosen by the significance test at alpha = {alpha:g}"
        + ", made with the default cov_type" * plain,
        "lrt": f"chosen by the likelihood-ratio test at alpha = {alpha:g}",
    }.get(selection, f"chosen by least {selection.upper()}")


def _sparsity(result: Members) -> str:
    if not (result.settings["sparse"] and result.settings["tuning"] and result.ncomp):
        return ""
    used = np.count_nonzero(pd.DataFrame(result.params).iloc[result.model.k_fixed :].any(axis=1))
    return f"; {used} predictors used, at {result.settings['tuning']}"


def validation_header(
    result: Members, rows: int, skipped: int, samples: float = np.inf
) -> TextTable:
    """Say what was tested on what."""
    settings, used = result.settings, rows - skipped
    scans = f"; the tests count them as {samples:.0f} samples"
    lost = f", {skipped} dropped for missing values" * bool(skipped)
    count = f"{result.ncomp} direction" + "s" * (result.ncomp != 1)
    lines = [
        [
            "Model",
            f"{settings['title']}; {count}, from {result.nobs} rows",
        ],
        ["Formula", textwrap.shorten(result.model.formula, 240, placeholder=" [...]")],
        *[["Recalibrated", result.settings["recalibrated"]]]
        * bool(result.settings["recalibrated"]),
        ["Test rows", f"{used} used{lost}" + scans * (samples < used - 0.5)],
    ]
    return TextTable("Validation", None, lines)


def validation_notes(validated: Validated) -> Iterator[str]:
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
            "See contributions() for where; recalibrate() can mend only a bias or a slope."
        )
    advice = {
        "bias": "The bias of {} is significant. recalibrate() corrects it.",
        "slope": 'The slope of {} differs from 1. recalibrate(kind="slope") corrects it.',
        "sep": "The SEP of {} is more than the calibration expects. Look for outliers, or add rows "
        "like these to the calibration.",
    }
    for name, pvalues in validated.pvalues.items():
        if (found := pvalues < validated.alpha).any():
            yield advice[str(name)].format(listed(pvalues.index[found]))
    if validated.table.n.min() < 20:
        yield "ISO 12099 asks for at least 20 samples; with fewer, these figures are rough."


def checks(findings: Findings, most: int | None) -> list[TextTable]:
    """Report each departure from the assumptions, with what to do about it."""
    rows = [[str(d["response"]), _DEPARTURES[d["kind"]].format(**d)] for d in findings.departures]
    return [TextTable("Check before use", None, rows[:most])] if rows else []


def listed(names: Sequence[Any], most: int = 6) -> str:
    """Name some columns."""
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def notes(result: Members, findings: Findings, alpha: float) -> Iterator[str]:
    """Yield what is true of this result's tables, and needed to read them."""
    fixed, varying = (
        result.model.k_fixed - result.k_constant,
        np.count_nonzero(result.model.exog_std),
    )
    family = result.settings["family"]
    yield CLASS_FIGURES * (family in ("indicators", "logistic"))
    if family == "gaussian" and np.isfinite(result.prediction_error).any():
        yield _ERROR_FIGURES[error_name(result)]
    if len(result.directions):
        yield (
            f"Directions (components): {result.direction_test}. {_tau(result.direction_test)} "
            "Shares explained are cumulative"
            f"{', and are of what the fixed terms leave' * bool(fixed)}."
        )
    if len(findings.terms):
        yield (
            "Terms: each is tested given all others but the interactions that contain it"
            + ", for all responses at once" * (len(result.responses) > 1)
            + "."
            + " On 1 and inf df, F is a chi-square or likelihood ratio statistic."
            * bool(((findings.terms.df == 1) & np.isinf(findings.terms.df_resid)).any())
        )
    if findings.sets is None:
        yield (
            "To find which predictors or bands matter, use summary(sets=True)." * result.can_update
        )
    elif len(findings.sets):
        yield (
            "Sets: at least one predictor in each matters, given all the other terms. The chance "
            f"that this is false for any of them is at most {alpha:g}."
        )
    elif varying:
        yield f"No set of the {'shrunk ' * bool(fixed)}predictors can be shown to matter."
    if hasattr(result, "band_weights"):
        yield (
            "Terms and sets are tested on the spectrum as given. R-squared, the residual sd and "
            "the df do not allow for what spectrum() has learned; the expected error does."
        )
    if result.settings["recalibrated"]:
        yield "Only the coefficients and the expected error are those after recalibration."
    else:
        yield from _on_coefficients(result, alpha)
    if result.row_counts.filled and family == "gaussian":
        yield (
            "A filled row counts for less, and a new one has a wider interval, by what its missing "
            "values would have said. This assumes that being missing says nothing more of the "
            "response."
        )
    if result.settings["robust"]:
        yield (
            "A row is rejected if the others predict it with an error of about 5 sds or more, and "
            "counts for less from 3.5. The figures and intervals are for rows with no such error."
        )
    if family != "gaussian":
        yield from _on_families(result, family)
        return
    yield COVARIANCES[result.cov_type].note * bool(np.isfinite(result.bse.to_numpy()).any())
    if result.rank - fixed < varying and not hasattr(result, "band_weights"):
        yield (
            f"Some coefficients are not identified, since {varying} predictors span only "
            f"{result.rank - fixed} dimensions in these rows. Like rows can still be predicted."
        )
    errors = "independent normal errors of equal variance"
    if result.settings["groups"] != "none" and result.settings["cov_type"] == "auto":
        errors = "normal errors that are independent between groups"
    elif result.weighting.kind != "none":
        errors = "normal errors that follow the weighting above"
    yield f"Tests and intervals assume a linear model with {_ERRORS.get(result.cov_type, errors)}."


def _on_families(result: Members, family: str) -> Iterator[str]:
    if family == "indicators":
        yield "Tests of terms and coefficients assume normal classes with one covariance."
        return
    if family != "logistic" and result.scale != 1:
        yield (
            "The dispersion is the variance over what the family alone gives. Tests and intervals "
            "allow for it."
        )
    yield (
        "Tests and intervals of coefficients are Wald's, about the maximum likelihood estimate; "
        "or about Firth's, where that is infinite or events are few. Terms and sets have Rao's "
        "score test."
    ) * bool(np.isfinite(result.bse).any())


def _tau(tests: str) -> str:
    """Say what tau is in each of the tests named."""
    meanings = {
        "score test": "how well the residuals line up with the predictors; chance gives about 1",
        "held-out": "that gain in standard errors; chance gives about 0 or less",
        "likelihood": "twice the gain in log likelihood; chance gives about df or less",
        "adds": "what it explains, in units of the error variance; chance gives about df",
        "": "what is still there to explain, in units of the error variance; chance gives about df",
    }
    found = [next(m for key, m in meanings.items() if key in test) for test in tests.split("; ")]
    return f"tau is {found[0]}." + "".join(
        f" In the other, it is {each}." for each in dict.fromkeys(found) if each != found[0]
    )


def _cause_of_bias(result: Members) -> str:
    """Say why ``params`` are not the estimates that are tested; nothing, if it is only rounding."""
    if len(result.params) == result.model.k_fixed:
        grouped = result.settings["groups"] != "none"
        return "The coefficients are fitted to every row, but tested on groups" * grouped
    fixed = result.model.k_fixed > result.k_constant
    return "Shrinking biases a coefficient" + ", even a fixed one that goes with others" * fixed


def _on_coefficients(result: Members, alpha: float) -> Iterator[str]:
    if not COVARIANCES[result.cov_type].unbiased:
        return
    params, terms = result.params.to_numpy(), result.params.index
    limits = result.conf_int(alpha).to_numpy().reshape(len(terms), -1, 2)
    blank = np.isnan(limits).any(axis=(1, 2))
    if blank[result.model.k_fixed :].any():
        yield (
            "Coefficients have no interval where the rows cannot tell one predictor's effect from "
            "the others'."
            + " To estimate one effect, put its term in fixed()."
            * (result.settings["family"] in ("gaussian", "indicators"))
        )
    if result.cov_type == "cluster" and blank[result.k_constant : result.model.k_fixed].any():
        yield "A term that only tells single groups apart has no robust test, and is left blank."
    if not blank.all() and result.shrinks and (cause := _cause_of_bias(result)):
        opposed = " Where they differ in sign, or the coefficient is 0, p is 1."
        yield (
            f"{cause}. So each interval holds both the coefficient and the interval of an "
            "unbiased estimate, and rmse includes the distance between them."
            + opposed
            * bool((result.pvalues.to_numpy() == 1).any())
        )
    outside = (limits == params.reshape(len(terms), -1, 1)).any(axis=(1, 2)) & (
        np.ptp(limits, axis=2) > 0
    ).any(axis=1)
    outside[: result.k_constant] = False
    if outside.any():
        yield (
            f"Shrinking has moved {listed(terms[outside])} outside the unbiased interval. To "
            "estimate such an effect, put it and the terms that it goes with in fixed(), or use "
            "the unbiased estimate that t_test() gives."
        )
