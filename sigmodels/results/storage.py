"""A model as JSON. Reading builds only the record types listed here, and runs nothing."""

import base64
import json
import math
import os
import uuid
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sigmodels.design.blocks import Plain, Product
from sigmodels.design.encoding import Design
from sigmodels.design.expression import Expression
from sigmodels.design.training import Census, Weighting
from sigmodels.design.variable import Variable
from sigmodels.design.vetting import is_constant, vet
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.estimate import Estimate
from sigmodels.inference.fit import Directions, Validation
from sigmodels.inference.latent import Latent, Monitor
from sigmodels.inference.quality import Quality
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.results.record import About, Snapshot

FORMAT = "sigmodels"
VERSION = 1

# These names, and their fields' names, are the format. A change to one needs a migration.
RECORDS = {
    kind.__name__: kind
    for kind in (
        About,
        Census,
        Covariance,
        Design,
        Directions,
        Estimate,
        Expression,
        Latent,
        Monitor,
        Plain,
        Product,
        Quality,
        Snapshot,
        Uncertainty,
        Validation,
        Variable,
        Weighting,
    )
}


def write(
    path: str | os.PathLike[str], about: About, snapshot: Snapshot, response: int | None
) -> None:
    """Write a model beside its destination, then move it into place."""
    for design in _designs(about):
        own = {
            name: v
            for e in design.expressions
            for name, v in e.context.items()
            if not is_constant(v)
        }
        vet(design, own)
    encoder = _Encoder()
    model = encoder.encode([about, snapshot, response])
    text = json.dumps(
        {"format": FORMAT, "version": VERSION, "model": model, "arrays": encoder.arrays},
        allow_nan=False,
    )
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(
    path: str | os.PathLike[str], functions: Mapping[str, Any]
) -> tuple[About, Snapshot, int | None]:
    """Read a model, and refuse it unless it is whole and calls only what is known."""
    try:
        document = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is cut short, or is not a saved model: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved sigmodels model")
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {document.get('version')!r}, and this sigmodels reads "
            f"version {VERSION}; upgrade sigmodels"
        )
    try:
        arrays = [
            np.frombuffer(bytearray(base64.b64decode(a["float64"], validate=True)), "<f8").reshape(
                a["shape"]
            )
            for a in document["arrays"]
        ]
        about, snapshot, response = _decode(document["model"], arrays, functions)
        designs, shape = _designs(about), snapshot.estimate.coef.shape
        if shape != (len(about.design.y_labels), len(about.design.x_labels)):
            raise ValueError("its coefficients do not match its terms")
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    for design in designs:
        vet(design, functions)
    return about, snapshot, response


def _designs(about: About) -> list[Design]:
    return [design for design in (about.design, about.weighting.design) if design is not None]


class _Encoder:
    """Turns records into JSON values. An array that several records share is written once."""

    def __init__(self) -> None:
        self.arrays: list[dict[str, Any]] = []
        self._seen: dict[int, tuple[int, np.ndarray]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            return (
                {"array": self._number(value)}
                if value.dtype.kind == "f"
                else self.encode(value.tolist())
            )
        if isinstance(value, list):
            return [self.encode(each) for each in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.encode(list(item)) for item in value.items()]}
        if is_dataclass(value) and type(value).__name__ in RECORDS:
            parts = {part.name: getattr(value, part.name) for part in fields(value)}
            if isinstance(value, Expression):
                parts["context"] = {name: v for name, v in value.context.items() if is_constant(v)}
                if not is_constant(value.learned):
                    raise ValueError(f"what {value.name} has learned is not plain data; use pickle")
            return {
                "record": type(value).__name__,
                **{name: self.encode(v) for name, v in parts.items()},
            }
        return str(
            value
        )  # a label or level of another type, such as a date, is matched by its text

    def _number(self, array: np.ndarray) -> int:
        if id(array) not in self._seen:
            self._seen[id(array)] = len(self.arrays), array
            packed = base64.b64encode(array.astype("<f8").tobytes()).decode("ascii")
            self.arrays.append({"shape": array.shape, "float64": packed})
        return self._seen[id(array)][0]


def _decode(value: Any, arrays: list[np.ndarray], functions: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decode(each, arrays, functions) for each in value]
    if not isinstance(value, dict):
        return value
    parts = {name: _decode(each, arrays, functions) for name, each in value.items()}
    match parts:
        case {"record": "Expression", **rest}:
            return Expression(**{**rest, "context": {**rest["context"], **functions}})
        case {"record": name, **rest}:
            return RECORDS[name](**rest)
        case {"array": number}:
            return arrays[number]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(items)
    return dict(parts["dict"])
