"""From format 1, which 0.1.0 wrote, to format 2. Both are plain data here: no class is used."""

import base64
from typing import Any

import numpy as np

Record = dict[str, Any]


def from_json(document: Record) -> Record:
    """Convert the JSON object of a saved file."""
    arrays = [
        np.frombuffer(bytearray(base64.b64decode(a["float64"], validate=True)), "<f8").reshape(
            tuple(a["shape"])
        )
        for a in document["arrays"]
    ]

    def decoded(value: Any) -> Any:
        match value:
            case list():
                return [decoded(each) for each in value]
            case {"array": int(number)}:
                return arrays[number]
            case {"float": text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(decoded(items))
            case {"dict": list(items)}:
                return dict(decoded(items))
            case {"record": name}:
                record = {key: decoded(each) for key, each in value.items()}
                if name == "Expression":
                    record["context"] = {k: _as_array(v) for k, v in record["context"].items()}
                return record
            case dict():
                raise ValueError(f"{value!r:.40} is not a value")
        return value

    return from_records(*decoded(document["model"]))


def from_records(about: Record, snapshot: Record, response: int | None) -> Record:
    """Convert the records of a file or of a pickle, each as a dict of its fields."""
    estimate, validation = snapshot["estimate"], snapshot["validation"]
    f = int(estimate["weight"] > 0)
    method = _pick(about, "title selection alpha cov_type response_cov noise_variance")
    method |= {
        "scale": {False: "none", True: "unit variance"}[about["scaled"]],
        "scale_chosen": False,
    }
    method |= {"tested_ncomp": "none", "tuning": "", "groups": "none", "recalibrated": ""}
    method |= {"groups_column": "", "family": "gaussian", "robust": False, "imputes": False}
    method["sparse"] = about["title"] == "Forward Stepwise Regression"
    mse = (
        np.nan * estimate["y_mean"] if validation is None else validation["mse"][estimate["count"]]
    )
    if method["noise_variance"] is None:
        method["noise_variance"] = "estimated"
    if snapshot["monitor"]["nobs"] != estimate["nobs"]:
        raise ValueError("its numbers of rows differ")
    latent = "weights rotations loadings y_loadings score_squares selectivity measures"
    return {
        "format": "sigmodels",
        "version": 2,
        "written_by": "0.1.0",
        "response_in_view": _or(response, "all"),
        "method": method,
        "design": _design(about["design"]),
        "weighting": _weighting(about["weighting"]),
        "rows": {
            "used": int(estimate["nobs"]),
            **_pick(about["census"], "outside_subset missing weightless"),
            **{"rejected": 0, "filled": 0},
        },
        "equation": {
            "ncomp": int(estimate["count"]),
            "intercept": bool(f),
            "x_on_fixed": estimate["x_mean"][None][:f],
            "y_on_fixed": estimate["y_mean"][None][:f],
            "fixed_root": np.full((f, f), np.sqrt(estimate["weight"])),
            **_pick(estimate, "coef x_scale x_length"),
        },
        "directions": _pick(snapshot["directions"], "test tau df pvalue x_explained y_explained"),
        "quality": _pick(
            snapshot["quality"],
            "rss tss df_model df_resid scale llf n_parameters rank least_squares",
        ),
        **{key: _uncertainty(snapshot[key]) for key in ("coefficients", "means", "observations")},
        "latent": {
            **_pick(snapshot["latent"], latent),
            "outputs": _or(snapshot["latent"]["outputs"], "none"),
        },
        "monitoring": _pick(snapshot["monitor"], "whitener q_moments") | {"limits": "none"},
        "findings": {
            "overall": "not run",
            "terms": [],
            "sets": [],
            "departures": [],
            "history": "none",
        },
        "classes": "none",
        "prediction_error": np.sqrt(mse),
        "se_ratio": _or(snapshot["se_ratio"], "none"),
        "cross_validation": "not run"
        if validation is None
        else {
            "folds": validation["description"],
            "mse": validation["mse"],
            "se": np.nan * validation["mse"],
        },
    }


def _pick(record: Record, keys: str) -> Record:
    values = {key: record[key] for key in keys.split()}
    return {key: v.item() if isinstance(v, np.generic) else v for key, v in values.items()}


def _or(value: Any, instead: str) -> Any:
    return instead if value is None else value


def _as_array(constant: Any) -> Any:
    """Undo format 1's writing of integer and boolean arrays as lists."""
    if isinstance(constant, list) and constant:
        cells = np.array(constant, dtype=object)
        if all(isinstance(cell, int) and abs(cell) < 2**63 for cell in cells.flat):
            return np.array(constant)
    return constant


def _uncertainty(record: Record) -> Record:
    return {
        **_pick(record, "kind centre pooled"),
        "df": np.asarray(record["df"], dtype=float),
        "error_variance": record["noise"],
        "missed_variance": record["missed"],
        **_pick(record["covariance"], "basis sd correlation null_sd terms signs"),
    }


def _weighting(record: Record) -> Record:
    new_rows: Any = "unknown" if record["constant"] is None else _pick(record, "constant")
    if record["column"] is not None:
        new_rows = _pick(record, "column")
    elif record["design"] is not None:
        new_rows = {"design": _design(record["design"]), "centre": record["centre"]}
    elif record["kind"] == "formula" or (
        record["kind"] in ("none", "ar1") and new_rows == "unknown"
    ):
        raise ValueError("it does not say how to weigh new rows")
    later = {"new_rows": new_rows, "block_slopes": [], "rejected": []}
    return _pick(record, "kind labels estimates standard_errors") | later


def _design(record: Record) -> Record:
    sides = {side: [_term(block) for block in record[side]] for side in ("responses", "predictors")}
    later: Record = {"fixed": [], "ranges": {}, "frames": [], "offsets": [], "imputed": []}
    return {**_pick(record, "formula intercept"), **sides, **later, "imputer": "none"}


def _term(block: Record) -> Record:
    if block["record"] == "Plain":
        return {"columns": block["names"], "labels": block["labels"]}
    return {
        "variables": [
            {
                "source": _source(v["source"]),
                "levels": _or(v["levels"], "numeric"),
                "shape": list(v["shape"]),
            }
            for v in block["variables"]
        ],
        "contrasts": [[_or(each, "none") for each in coding] for coding in block["codings"]],
        "labels": block["labels"],
    }


def _source(source: str | Record) -> str | Record:
    if isinstance(source, str):
        return source
    if not set(source["numeric"]) <= source["inputs"].keys():
        raise ValueError(f"{source['name']} lacks one of its inputs")
    return {
        **_pick(source, "code name block_labels"),
        "inputs": {
            key: {"column": v, "read_as": "real" if key in source["numeric"] else "given"}
            if isinstance(v, str)
            else {"block": v}
            for key, v in source["inputs"].items()
        },
        "constants": source["context"],
        "imputers": {},
        "learned": [_state(state) for state in source["learned"].values()],
        "reach": {"earlier": "neighbours"}.get(source["reach"], source["reach"]),
    }


def _state(state: Record) -> Record:
    """Put in our own terms what format 1 kept as the transforms' private attributes."""
    match state:
        case {"_sum": total, "_count": count} | {"total": total, "count": count} if len(state) == 2:
            return {"count": count, "mean": np.asarray(np.squeeze(total) / count)}
        case {"current_n": count, "current_mean": mean, "current_M2": squares}:
            return {"count": count, "mean": np.squeeze(mean), "sum_of_squares": np.squeeze(squares)}
        case {"_all_knots": knots, "_degree": degree}:
            return {"knots": knots, "degree": degree}
        case {"_all_knots": knots, "_constraints": constraints}:
            return {"knots": knots, "constraints": _or(constraints, "none")}
        case {"_constraints": constraints}:
            return {"constraints": _or(constraints, "none")}
    return state
