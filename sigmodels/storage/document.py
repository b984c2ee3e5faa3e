"""A result as the plain data of format 3, and back. Arrays stay arrays; no class is named."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sigmodels import version
from sigmodels.data.description import Description
from sigmodels.data.selection import RowCounts
from sigmodels.data.weighting import Weighting
from sigmodels.families.discriminant import CLASS_FAMILIES, Classes
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.equation import Equation
from sigmodels.inference.uncertainty import Estimates, Uncertainty
from sigmodels.model.latent import Latent
from sigmodels.model.model import Directions, Model, Validation
from sigmodels.model.monitoring import Monitor
from sigmodels.model.quality import Quality
from sigmodels.storage import designs, findings, schema
from sigmodels.storage.designs import Document

# A section's keys are the format. The records behind them may change, if this keeps up.
_ATTRIBUTES = {"error_variance": "noise", "missed_variance": "missed"}
_RECORDS: dict[str, Any] = {
    "equation": Equation,
    "directions": Directions,
    "quality": Quality,
    "latent": Latent,
}
_COVARIANCE = ["basis", "sd", "correlation", "null_sd", "terms", "signs"]
_UNCERTAINTY = ["kind", "centre", "error_variance", "df", "pooled", "missed_variance"]
_ARRAYS = ["se_ratio", "prediction_error", "response_range"]
_PURPOSES = ["coefficients", "means", "observations"]
_USERS_OWN = ("constants", "learned", "ranges", "tail")  # whose keys are not the format's
_NEW_KEYS: dict[str, tuple[str, Callable[[Document], Any]]] = {
    "error_scale": ("ignored", lambda imputer: 0 * imputer["centre"]),
    "dfs": ("axes", lambda estimates: "none"),
    "likeness": ("excess", lambda history: np.ones((1, len(history["likeness"])))),
    "confusion": ("unseen", lambda classes: 0 * classes["sizes"]),
}


class Stored(NamedTuple):
    """A model, the description of its data, and the response in view."""

    model: Model
    about: Description
    response: int | None


def written(model: Model, about: Description, response: int | None) -> Document:
    """Describe a model. Cross-validation that was never needed is run only if it is cheap."""
    document: Document = {
        "format": schema.FORMAT,
        "version": schema.VERSION,
        "written_by": version.__version__,
        "response_in_view": "all" if response is None else response,
        "method": model.settings,
        "design": designs.written(about.design),
        "weighting": _written_weighting(about.weighting),
        "rows": _section(about.row_counts, schema.SCHEMA["rows"]),
        **{key: _section(getattr(model, key), schema.SCHEMA[key]) for key in _RECORDS},
        "monitoring": _section(model.monitor, schema.SCHEMA["monitoring"])
        | {"space": _section(model.monitor.space, schema.SCHEMA["latent"])},
        **_section(model, _ARRAYS),
        "findings": findings.written(model.findings),
        "cross_validation": "not run",
        "classes": "none",
    }
    if model.settings["family"] in CLASS_FAMILIES:
        document["classes"] = model.classes._asdict()  # type: ignore[attr-defined]
    for purpose in _PURPOSES:
        document[purpose] = _written_uncertainty(getattr(model, purpose))
    if (validation := model.stored_validation) is not None:
        document["cross_validation"] = validation._asdict()
    return document


def read(document: Document, functions: Mapping[str, Any]) -> Stored:
    """Check every field, and build the model. Its code has yet to be vetted."""
    document = _from_format_2(document) if document["version"] == 2 else document
    if document["version"] != schema.VERSION:
        raise ValueError(f"this model was written by sigmodels {document['written_by']}; upgrade")
    lengths: dict[str, int] = {}
    schema.check(document, schema.SCHEMA, lengths)
    design, rows = designs.read(document["design"], functions), RowCounts(**document["rows"])
    weighting = _read_weighting(document["weighting"], functions)
    response, validation = document["response_in_view"], document["cross_validation"]
    expected = {"r": len(design.y_labels), "p": len(design.x_labels), "j": len(weighting.labels)}
    expected |= {"f": len(design.z_labels), "k": document["equation"]["ncomp"]}
    if not expected.items() <= lengths.items() or lengths["d"] not in (1, lengths["r"]):
        raise ValueError("its arrays do not match its terms, or its number of directions")
    known = [len(document[key].get("dfs", ())) for key in ("coefficients", "means")]
    if not set(known) <= {0, lengths["f"], lengths["f"] + lengths["p"]}:
        raise ValueError("its covariance does not match its terms")
    if document["equation"]["intercept"] != design.intercept:
        raise ValueError("its equation and its terms disagree about the intercept")
    if response not in ("all", *range(lengths["r"])) or rows.used < max(lengths["k"], 3):
        raise ValueError("it has too few responses for the one in view, or too few rows")
    classes, shape = document["classes"], (1 + lengths["r"], len(design.classes or ()))
    if (document["method"]["family"] in CLASS_FAMILIES) != (classes != "none") or (
        classes != "none"
        and (classes["logit"].shape != shape or len(classes["log_loss"]) <= lengths["k"])
    ):
        raise ValueError("its probabilities do not match its classes")
    monitor = _fields(document["monitoring"])
    monitor["space"] = Latent(**_fields(monitor["space"]))
    model = Model.stored(
        classes=None if classes == "none" else Classes(**classes),
        settings=document["method"],
        findings=findings.read(document["findings"], lengths),
        **{key: kind(**_fields(document[key])) for key, kind in _RECORDS.items()},
        **{purpose: _read_uncertainty(document[purpose]) for purpose in _PURPOSES},
        monitor=Monitor(
            **monitor,
            nobs=rows.used - max(lengths["f"] - 1, 0),
        ),
        **_fields({key: document[key] for key in _ARRAYS}),
        validation=None if validation == "not run" else Validation(**validation),
    )
    return Stored(
        model, Description(design, weighting, rows), None if response == "all" else response
    )


def _from_format_2(document: Document) -> Document:
    """Add what it lacked. It held no fixed terms, and did not keep the responses' ranges."""
    equation, validated = document["equation"], document["cross_validation"] != "not run"
    return _with_new_keys(document) | {
        "version": 3,
        "monitoring": document["monitoring"] | {"space": document["latent"]},
        "method": document["method"] | {"validated": validated},
        "equation": equation | {"held_shift": np.zeros_like(equation["y_on_fixed"])},
        "response_range": np.full((2, len(equation["coef"])), np.nan),
    }


def _with_new_keys(value: Any) -> Any:
    """Add to each section of format 2 what leaves it as it was. A key tells each kind."""
    if isinstance(value, list):
        return value if all(isinstance(v, str) for v in value) else list(map(_with_new_keys, value))
    if type(value) is not dict:
        return value
    own = {k: v if k in _USERS_OWN else _with_new_keys(v) for k, v in value.items()}
    return own | {new: make(own) for key, (new, make) in _NEW_KEYS.items() if key in own}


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


def _written_uncertainty(about: Uncertainty | Estimates) -> Document:
    if isinstance(about, Estimates):
        return _section(about, ["kind", "centre", "root", "factors", "dfs", "axes"])
    return _section(about, _UNCERTAINTY) | _section(about.covariance, _COVARIANCE)


def _read_uncertainty(section: Document) -> Uncertainty | Estimates:
    if "root" in section:
        return Estimates(**_fields(section))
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
    keys = ["kind", "labels", "estimates", "standard_errors", "rejected"]
    slopes = [{"slopes": each} for each in weighting.block_slopes]
    return {**_section(weighting, keys), "new_rows": new_rows, "block_slopes": slopes}


def _read_weighting(section: Document, functions: Mapping[str, Any]) -> Weighting:
    parts = {key: value for key, value in section.items() if key != "new_rows"}
    parts["block_slopes"] = [each["slopes"] for each in section["block_slopes"]]
    parts |= {"constant": None} | ({} if section["new_rows"] == "unknown" else section["new_rows"])
    if "design" in parts:
        parts["design"] = designs.read(parts["design"], functions)
        if len(parts["design"].x_labels) != len(parts["labels"]):
            raise ValueError("its variance formula does not match its estimates")
    return Weighting(**parts)
