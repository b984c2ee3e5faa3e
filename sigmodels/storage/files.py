"""A document in a JSON file."""

import hashlib
import json
import math
import os
import stat
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.data.description import Description
from sigmodels.formula.design import Design
from sigmodels.model.model import Model
from sigmodels.storage import designs, document, format1
from sigmodels.storage.arrays import Packer, unpack
from sigmodels.storage.document import Stored
from sigmodels.storage.schema import FORMAT, SEPARATE, VERSION, check
from sigmodels.storage.vetting import is_constant, vet

FilePath = str | os.PathLike[str]


def write(path: FilePath, models: Sequence[Stored], nobs: int) -> None:
    """Write a model; or several, one for each response, which between them use ``nobs`` rows."""
    parts = [_encoded(*each) for each in models]
    whole = {"format": FORMAT, "version": VERSION, "rows": nobs, "separate": parts}
    found = whole if parts[1:] else parts[0]
    sealed = found | {"checksum": checksum(found)}
    _replace(Path(path), json.dumps(sealed, allow_nan=False, separators=(",", ": ")))


def checksum(content: dict[str, Any]) -> str:
    """Return the SHA-256 of a file's other keys, whatever their order and the file's spacing."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _encoded(model: Model, about: Description, response: int | None) -> dict[str, Any]:
    """Return a model as JSON's values, unless its formula holds code that could not be loaded."""
    for design in _designs(about):
        contexts = (expression.context.items() for expression in design.expressions)
        vet(design, {name: v for items in contexts for name, v in items if not is_constant(v)})
        for expression in design.expressions:
            if not is_constant(expression.learned):
                raise ValueError(
                    f"what {expression.name} has learned is not plain data; use pickle"
                )
    packer = Packer(plain := document.written(model, about, response))
    return {**_encode(plain, packer), "arrays": packer.packed}


def read(path: FilePath, functions: Mapping[str, Any]) -> tuple[list[Stored], int]:
    """Read what ``write`` was given, and refuse it unless it is whole and calls what is known."""
    try:
        found = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is cut short, or is not the JSON that save() writes (a pickle opens with "
            f"pickle.load): {error}"
        ) from None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved sigmodels model")
    if found.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {found.get('version')!r}, and this sigmodels reads up to "
            f"version {VERSION}; upgrade sigmodels"
        )
    with _as_damage(path):
        stated = found.pop("checksum", None)
        is_whole = stated == (checksum(found) if found["version"] >= 3 else None)
    models = _models(path, found, functions)  # which can say what is wrong, as a checksum cannot
    if not is_whole:
        raise ValueError(f"{path} is damaged: it has changed since it was saved, by its checksum")
    return models


def _models(
    path: FilePath, found: dict[str, Any], functions: Mapping[str, Any]
) -> tuple[list[Stored], int]:
    if "separate" not in found:
        return [only := _decoded(path, found, functions)], only.about.row_counts.used
    with _as_damage(path):
        check(found, SEPARATE, {})
    parts = [_decoded(path, each, functions) for each in found["separate"]]
    if len(parts) < 2 or any(len(each.about.design.y_labels) > 1 for each in parts):
        raise ValueError(f"{path} is damaged: it should hold a model for each of its responses")
    return parts, found["rows"]


def _decoded(path: FilePath, found: dict[str, Any], functions: Mapping[str, Any]) -> Stored:
    with _as_damage(path):
        if found["version"] == 1:
            plain = format1.from_json(found)
        else:
            plain = _decode(found, unpack(found.pop("arrays")))
        stored = document.read(plain, functions)
    for design in _designs(stored.about):
        vet(design, functions)
        with _as_damage(path):
            for expression in design.expressions:
                designs.check_expression(expression)
    return stored


@contextmanager
def _as_damage(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        why = error if type(error) is ValueError else repr(error)
        raise ValueError(f"{path} is damaged: {why}") from None


def _designs(about: Description) -> list[Design]:
    return [design for design in (about.design, about.weighting.design) if design is not None]


def _replace(path: Path, text: str) -> None:
    """Write beside the destination, no less privately than it is, and then move into place."""
    target, mode = path.resolve(), None
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
    if target.exists():
        mode = stat.S_IMODE(target.stat().st_mode)
        if not target.is_file():
            raise ValueError(f"cannot save to {path}: it is not a regular file")
        if not (mode & 0o222 and os.access(target, os.W_OK)):
            raise PermissionError(f"cannot save to {path}: it is read-only")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        descriptor = os.open(
            draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600
        )
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _encode(value: Any, packer: Packer) -> Any:
    match value.item() if isinstance(value, np.generic) else value:
        case float(number) if not math.isfinite(number):
            return {"$float": str(number)}
        case None:  # so that a bare null is always damage
            return {"$none": True}
        case str() | int() | float() as plain:
            return plain
        case np.ndarray():
            return {"$array": packer.position(value)}
        case list():
            return value if set(map(type, value)) <= {str} else [_encode(v, packer) for v in value]
        case pd.Interval(left=int() | float() | np.number() as left, right=right, closed=closed):
            return {"$interval": _encode([left, right, closed], packer)}
        case tuple():
            return {"$tuple": _encode(list(value), packer)}
        case {"code": str(), "constants": dict(constants)}:  # functions are not saved
            kept = {
                k: np.asarray(v) if isinstance(v, np.number) else v
                for k, v in constants.items()
                if is_constant(v)
            }
            return {
                key: _encode(each, packer) for key, each in {**value, "constants": kept}.items()
            }
        case dict() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: _encode(each, packer) for key, each in value.items()}
        case dict():
            return {"$dict": [_encode(list(item), packer) for item in value.items()]}
    return str(value)  # a label or level of another type, such as a date, is matched by its text


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    match value:
        case list():
            return value if set(map(type, value)) <= {str} else [_decode(v, arrays) for v in value]
        case {"$array": int(number)}:
            return arrays[number]
        case {"$float": str(text)}:
            return float(text)
        case {"$tuple": list(items)}:
            return tuple(_decode(items, arrays))
        case {"$interval": list(items)}:
            return pd.Interval(*_decode(items, arrays))
        case {"$dict": list(items)}:
            return dict(_decode(items, arrays))
        case {"$none": True}:
            return None
        case dict() if not any(key.startswith("$") for key in value):
            return {key: _decode(each, arrays) for key, each in value.items()}
        case dict() | None:
            raise ValueError(f"{value!r:.40} is not a value")
    return value
