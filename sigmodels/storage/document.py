"""A result as the plain data of format 2, and back. Arrays stay arrays; no class is named."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sigmodels import version
from sigmodels.data.selection import Census
from sigmodels.data.weighting import Weighting
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.estimate import Estimate
from sigmodels.inference.fit import Directions, Validation
from sigmodels.inference.latent import Latent, Monitor
from sigmodels.inference.quality import Quality
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.results.record import About, Snapshot
from sigmodels.storage import designs, schema
from sigmodels.storage.designs import Document

# Keys whose attribute, in our own records, has another name. Others have the same.
_ATTRIBUTES = {"error_variance": "noise", "missed_variance": "missed", "folds": "description"}
_COVARIANCE = ["basis", "sd", "correlation", "null_sd", "terms", "signs"]
_UNCERTAINTY = ["kind", "centre", "error_variance", "df", "pooled", "missed_variance"]
_PURPOSES = ["coefficients", "means", "observations"]


def written(about: About, model: Snapshot, response: int | None) -> Document:
    """Describe a model."""
    estimate, f = model.estimate, int(model.estimate.intercept)
    document: Document = {
        "format": schema.FORMAT,
        "version": schema.VERSION,
        "written_by": version.__version__,
        "response_in_view": "all" if response is None else response,
        "method": _section(about, schema.SCHEMA["method"]),
        "design": designs.written(about.design),
        "weighting": _written_weighting(about.weighting),
        "rows": _section(about.census, schema.SCHEMA["rows"]),
        "equation": {
            "ncomp": int(estimate.count),
            "x_on_fixed": estimate.x_mean[None][:f],
            "y_on_fixed": estimate.y_mean[None][:f],
            "fixed_products": np.full((f, f), estimate.weight),
            **_section(estimate, ["coef", "x_scale", "x_length"]),
        },
        "directions": _section(model.directions, schema.SCHEMA["directions"]),
        "quality": _section(model.quality, schema.SCHEMA["quality"]),
        "latent": _section(model.latent, schema.SCHEMA["latent"]),
        "monitoring": _section(model.monitor, schema.SCHEMA["monitoring"]),
        "se_ratio": "none" if model.se_ratio is None else model.se_ratio,
        "cross_validation": "not run",
    }
    document["method"]["noise_variance"] = float(about.noise_variance or 0) or "estimated"
    for purpose in _PURPOSES:
        each = getattr(model, purpose)
        document[purpose] = _section(each, _UNCERTAINTY) | _section(each.covariance, _COVARIANCE)
    if model.validation is not None:
        document["cross_validation"] = _section(model.validation, ["folds", "mse", "se"])
    return document


def read(document: Document, functions: Mapping[str, Any]) -> tuple[About, Snapshot, int | None]:
    """Check every field, and build the model. Its code has yet to be vetted."""
    lengths: dict[str, int] = {}
    schema.check(document, schema.SCHEMA, lengths)
    design, equation = designs.read(document["design"], functions), document["equation"]
    weighting, census = (
        _read_weighting(document["weighting"], functions),
        Census(**document["rows"]),
    )
    response, validation = document["response_in_view"], document["cross_validation"]
    expected = {"r": len(design.y_labels), "p": len(design.x_labels), "j": len(weighting.labels)}
    expected |= {"f": design.intercept, "k": equation["ncomp"]}
    if any(lengths[axis] != n for axis, n in expected.items()) or lengths["d"] not in (
        1,
        lengths["r"],
    ):
        raise ValueError("its arrays do not match its terms, or its number of directions")
    if response not in ("all", *range(lengths["r"])) or census.used < max(equation["ncomp"], 3):
        raise ValueError("it has too few responses for the one in view, or too few rows")
    method = {**document["method"]}
    method["noise_variance"] = (
        None if method["noise_variance"] == "estimated" else method["noise_variance"]
    )
    model = Snapshot(
        estimate=Estimate(
            coef=equation["coef"],
            x_mean=equation["x_on_fixed"].sum(axis=0),
            y_mean=equation["y_on_fixed"].sum(axis=0),
            x_scale=equation["x_scale"],
            x_length=equation["x_length"],
            weight=float(equation["fixed_products"].sum()),
            nobs=census.used,
            count=equation["ncomp"],
        ),
        directions=Directions(**_fields(document["directions"])),
        quality=Quality(**_fields(document["quality"])),
        **{purpose: _read_uncertainty(document[purpose]) for purpose in _PURPOSES},
        latent=Latent(**_fields(document["latent"])),
        monitor=Monitor(**_fields(document["monitoring"]), nobs=census.used),
        se_ratio=_fields({"se_ratio": document["se_ratio"]})["se_ratio"],
        validation=None if validation == "not run" else Validation(**_fields(validation)),
    )
    about = About(**method, design=design, weighting=weighting, census=census)
    return about, model, None if response == "all" else response


def _section(record: Any, keys: Any) -> Document:
    values = {key: getattr(record, _ATTRIBUTES.get(key, key)) for key in keys}
    return {key: _plain(value) for key, value in values.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.asarray(value, dtype=float)
    return "none" if value is None else value.item() if isinstance(value, np.generic) else value


def _fields(section: Document) -> dict[str, Any]:
    return {
        _ATTRIBUTES.get(key, key): None if isinstance(v, str) and v == "none" else v
        for key, v in section.items()
    }


def _read_uncertainty(section: Document) -> Uncertainty:
    covariance = Covariance(**{key: section[key] for key in _COVARIANCE})
    return Uncertainty(
        **_fields({key: section[key] for key in _UNCERTAINTY}), covariance=covariance
    )


def _written_weighting(weighting: Weighting) -> Document:
    new_rows: Any = "unknown" if weighting.constant is None else {"constant": weighting.constant}
    if weighting.column is not None:
        new_rows = {"column": weighting.column}
    elif weighting.design is not None:
        new_rows = {"design": designs.written(weighting.design), "centre": weighting.centre}
    keys = ["kind", "labels", "estimates", "standard_errors"]
    return {**_section(weighting, keys), "new_rows": new_rows}


def _read_weighting(section: Document, functions: Mapping[str, Any]) -> Weighting:
    parts = {key: value for key, value in section.items() if key != "new_rows"}
    parts |= {"constant": None} | ({} if section["new_rows"] == "unknown" else section["new_rows"])
    if "design" in parts:
        parts["design"] = designs.read(parts["design"], functions)
        if len(parts["design"].x_labels) != len(parts["labels"]):
            raise ValueError("its variance formula does not match its estimates")
    return Weighting(**parts)
