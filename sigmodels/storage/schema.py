"""Format 3: its keys, what each holds, and the check that a document is whole.

An array is described by the names of its axes. An axis has one length wherever it appears in
the document, except that one in capitals need agree only within its own section.
"""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from sigmodels.families.discriminant import CLASS_FAMILIES
from sigmodels.inference.assumptions import DEPARTURES
from sigmodels.options import CovType, Family, Select

FORMAT, VERSION = "sigmodels", 3


@dataclass(frozen=True)
class Numbers:
    """An array of floats with these axes. Unless it ``may_lack`` some, all are finite."""

    axes: str
    may_lack: bool = False


@dataclass(frozen=True)
class Each:
    """A JSON object with any keys, whose values are all of one kind."""

    value: Any


def _latent(spaces: str, components: str) -> dict[str, Any]:
    return {
        **dict.fromkeys(["weights", "rotations", "loadings"], Numbers(f"{spaces} {components} p")),
        "y_loadings": Numbers(f"r {components}"),
        "outputs": ({"none"}, Numbers(f"{components} r")),
        "score_squares": Numbers(f"{spaces} {components}"),
        "selectivity": Numbers("r p"),
        "measures": Numbers(f"{spaces} 3"),
    }


# Otherwise: a dict is an object with just those keys, a list holds any number of its one kind, a
# tuple lists alternatives, a set lists the strings allowed, and ``object`` is anything but null.
_IMPUTER = {
    "centre": Numbers("P"),
    "scale": Numbers("P"),
    "root": Numbers("K P"),
    "error_scale": Numbers("P"),
    "ignored": Numbers("P"),
}
_EXPRESSION = {
    "code": str,
    "name": str,
    "inputs": Each(({"block": [str]}, {"column": str, "read_as": {"real", "integer", "given"}})),
    "constants": Each(Any),
    "learned": [Each(Any)],
    "block_labels": [str],
    "reach": {"row", "neighbours", "all"},
    "imputers": Each(_IMPUTER),
}
_VARIABLE = {"source": (str, _EXPRESSION), "levels": ({"numeric"}, [object]), "shape": [int]}
_TERM = (
    {"columns": [str], "labels": ({"same"}, [object])},
    {
        "variables": [_VARIABLE],
        "contrasts": [[({"none"}, np.ndarray)]],
        "labels": ({"same"}, [object]),
    },
)
_DESIGN = {
    "formula": str,
    "intercept": bool,
    "responses": [_TERM],
    "fixed": [_TERM],
    "predictors": [_TERM],
    "offsets": [_TERM],
    "imputer": ({"none"}, _IMPUTER),
    "imputed": [int],
    "ranges": Each([str]),
    "frames": [{"name": str, "columns": [str]}],
}
_UNCERTAINTY = {
    "kind": set(get_args(CovType)),
    "centre": Numbers("r p"),
    "error_variance": Numbers("r", may_lack=True),
    "df": Numbers("r", may_lack=True),
    "pooled": bool,
    "missed_variance": Numbers("r"),
    "basis": Numbers("A p"),
    "sd": Numbers("r A", may_lack=True),
    "correlation": Numbers("r r"),
    "null_sd": Numbers("r"),
    "terms": Numbers("L r p"),
    "signs": Numbers("L"),
}
_ESTIMATES = {
    "kind": set(get_args(CovType)),
    "centre": Numbers("r K", may_lack=True),
    "root": Numbers("L r K"),
    "factors": Numbers("K"),
    "dfs": Numbers("K", may_lack=True),
    "axes": ({"none"}, Numbers("K K")),
}
_VIEW = ({"all"}, int)
SCHEMA = {
    "format": {FORMAT},
    "version": int,
    "written_by": str,
    "response_in_view": _VIEW,
    "method": {
        "title": str,
        "selection": {*get_args(Select), "fixed", "all", "nearest", "bic and lrt"},
        "alpha": float,
        "cov_type": set(get_args(CovType)),
        "tested_ncomp": ({"none"}, int),
        "validated": bool,
        "tuning": str,
        "sparse": bool,
        "recalibrated": str,
        "family": {*get_args(Family), *CLASS_FAMILIES},
        "robust": bool,
        "imputes": bool,
        "groups_column": str,
        "scale": {"none", "pareto", "unit variance"},
        "scale_chosen": bool,
        "groups": ({"none"}, {"count": int, "origin": {"given", "found", "fold", "series"}}),
        "response_cov": {"auto", "pooled", "matrix"},
        "noise_variance": ({"estimated"}, float),
    },
    "design": _DESIGN,
    "weighting": {
        "kind": {"none", "weights", "variances", "matrix", "ar1", "formula"},
        "new_rows": (
            {"unknown"},
            {"constant": float},
            {"column": str},
            {"design": _DESIGN, "centre": Numbers("j")},
        ),
        "labels": [str],
        "estimates": Numbers("j"),
        "standard_errors": Numbers("j", may_lack=True),
        "block_slopes": [{"slopes": Numbers("r P")}],
        "rejected": [int],
    },
    "rows": dict.fromkeys(
        ["used", "outside_subset", "missing", "weightless", "rejected", "filled"], int
    ),
    "equation": {
        "ncomp": int,
        "intercept": bool,
        "coef": Numbers("r p"),
        "x_on_fixed": Numbers("f p"),
        "y_on_fixed": Numbers("f r"),
        "held_shift": Numbers("f r"),
        "fixed_root": Numbers("f f"),
        "x_scale": Numbers("p"),
        "x_length": Numbers("p"),
    },
    "directions": {
        "test": str,
        **dict.fromkeys(["tau", "df", "pvalue"], Numbers("T", may_lack=True)),
        **dict.fromkeys(["x_explained", "y_explained"], Numbers("T")),
    },
    "quality": {
        **dict.fromkeys(["rss", "tss", "df_model", "df_resid"], Numbers("r")),
        "scale": Numbers("r", may_lack=True),
        "llf": Numbers("L", may_lack=True),
        "n_parameters": Numbers("L"),
        "rank": int,
        "least_squares": Numbers("r p"),
    },
    "coefficients": (_ESTIMATES, _UNCERTAINTY),
    "means": (_ESTIMATES, _UNCERTAINTY),
    "observations": _UNCERTAINTY,
    "latent": _latent("d", "k"),
    "monitoring": {
        "whitener": Numbers("D K K"),
        "q_moments": Numbers("D 3"),
        "limits": ({"none"}, Numbers("2 D 2 13")),
        "space": _latent("D", "K"),
    },
    "findings": {
        "overall": ({"not run"}, Numbers("r 4", may_lack=True)),
        "terms": [{"response": _VIEW, "terms": [object], "tests": Numbers("T 4", may_lack=True)}],
        "sets": [{"response": _VIEW, "alpha": float, "members": [[int]], "pvalues": Numbers("S")}],
        "departures": [{"response": int, "kind": set(DEPARTURES), "size": Numbers(""), "row": str}],
        "history": (
            {"none"},
            {
                "labels": [str],
                "since": Numbers("G"),
                "resid": Numbers("G r"),
                "variance": Numbers("G r", may_lack=True),
                "likeness": Numbers("r", may_lack=True),
                "excess": Numbers("H r"),
                "tail": Each([Any]),
            },
        ),
    },
    "classes": (
        {"none"},
        {
            "logit": Numbers("R K"),
            "sizes": Numbers("K"),
            "log_loss": Numbers("C"),
            "confusion": Numbers("K K"),
            "brier": Numbers(""),
            "kept_log_loss": Numbers(""),
            "unseen": Numbers("K"),
        },
    ),
    "prediction_error": Numbers("r", may_lack=True),
    "response_range": Numbers("2 r", may_lack=True),
    "se_ratio": ({"none"}, Numbers("r p")),
    "cross_validation": (
        {"not run"},
        {"folds": str, "mse": Numbers("K r"), "se": Numbers("K r", may_lack=True)},
    ),
}

# A file may instead hold a whole document for each response.
SEPARATE = {"format": {FORMAT}, "version": int, "rows": int, "separate": [dict]}


def check(value: Any, kind: Any, lengths: dict[str, int], path: str = "") -> None:
    """Refuse a value that is not of a kind in the schema. ``lengths`` gathers those of the axes."""
    if isinstance(kind, tuple):
        kind = next((each for each in kind if _resembles(value, each)), kind[-1])
    if isinstance(kind, dict) and isinstance(value, dict) and value.keys() != kind.keys():
        key = min(value.keys() ^ kind.keys(), key=str)
        raise ValueError(f"{path}/{key} is {'missing' if key in kind else 'not expected'}")
    if not _resembles(value, kind):
        raise ValueError(f"{path} cannot be {value!r:.40}")
    if isinstance(kind, dict):
        for key, each in kind.items():
            check(value[key], each, lengths, f"{path}/{key}")
        for axis in [axis for axis in lengths if axis.isupper()]:
            del lengths[axis]
    elif isinstance(kind, Each):
        for key, each in value.items():
            check(each, kind.value, lengths, f"{path}/{key}")
    elif isinstance(kind, list) and not (kind[0] is str and set(map(type, value)) <= {str}):
        for each in value if kind[0] is not object or type(None) in map(type, value) else ():
            check(each, kind[0], lengths, f"{path}[]")
    elif isinstance(kind, Numbers):
        for axis, length in zip(kind.axes.split(), value.shape):
            if length != (int(axis) if axis.isdigit() else lengths.setdefault(axis, length)):
                raise ValueError(f"{path} has the wrong shape, {value.shape}")
        if not (kind.may_lack or np.isfinite(value).all()):
            raise ValueError(f"{path} is not finite")


def _resembles(value: Any, kind: Any) -> bool:
    match kind:
        case dict():
            return isinstance(value, dict) and value.keys() == kind.keys()
        case Each():
            return isinstance(value, dict)
        case list():
            return isinstance(value, list)
        case set():
            return isinstance(value, str) and value in kind
        case Numbers(axes):
            return (
                isinstance(value, np.ndarray)
                and value.dtype.str[1:] == "f8"
                and value.ndim == len(axes.split())
            )
    if kind is int:
        return type(value) is int and 0 <= value < 2**63
    if kind is float:
        return type(value) in (int, float) and 0 < value < np.inf
    return kind is Any or (value is not None and isinstance(value, kind))
