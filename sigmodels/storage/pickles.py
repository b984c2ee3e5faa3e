"""Pickles. Today's hold format 2, and so name no class; those of 0.1.0 named many."""

import pickle
from importlib.util import find_spec
from typing import Any

from sigmodels.formula import spectra
from sigmodels.formula.expression import picklable
from sigmodels.results.observations import KeptObservations
from sigmodels.results.results import Results
from sigmodels.storage import document, format1, schema
from sigmodels.storage.designs import Document
from sigmodels.storage.files import FilePath

ROWS = ["index", "observed", "fitted", "whitened_resid", "projection", "leverage"]


def pickled(plain: Document, rows: Any) -> tuple[Any, ...]:
    """Return what ``__reduce__`` should, for a document and any training rows."""
    kept = None if rows is None else {key: getattr(rows, key) for key in ROWS}
    return _unpickle, (_importable(plain), kept)


def _unpickle(plain: Document, rows: dict[str, Any] | None) -> Results:
    if plain["version"] != schema.VERSION:
        raise ValueError(f"this pickle was written by sigmodels {plain['written_by']}; upgrade")
    about, model, response = document.read(plain, {})
    kept = None if rows is None else KeptObservations(**{key: rows[key] for key in ROWS})
    return Results(about, model, kept, None, response)


_unpickle.__module__ = "sigmodels"  # the one name in a pickle, which must never move


def upgrade(path: FilePath) -> Any:
    """Open a pickle or joblib file that sigmodels 0.1 wrote.

    Like any pickle it can run code, so open only a file that you trust.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Results
        With the training rows' results that the file held. If the file held results inside
        something else, such as a dict or a pipeline, then that.
    """
    if find_spec("joblib") is None:
        with open(path, "rb") as file:
            return type("Unpickler", (_Renaming, pickle.Unpickler), {})(file).load()
    from unittest.mock import patch

    from joblib import numpy_pickle

    # joblib reads plain pickles too, but offers no other way to choose its unpickler.
    unpickler = type("Unpickler", (_Renaming, numpy_pickle.NumpyUnpickler), {})
    with patch.object(numpy_pickle, "NumpyUnpickler", unpickler):
        return numpy_pickle.load(path)


class _Renaming:
    """Makes an unpickler read each of 0.1.0's classes as a bare record of its fields."""

    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith(("sigmodels.design", "sigmodels.inference", "sigmodels.results")):
            return super().find_class(module, name)  # type: ignore[misc]
        if module == "sigmodels.design.spectra":
            return {"ScatterCorrection": spectra.msc, **spectra.TRANSFORMS}[name]
        return _from_records if name == "Results" else type(name, (_Record,), {})


class _Record:
    pass


def _from_records(about: Any, snapshot: Any, rows: Any, refit: None, response: Any) -> Results:
    converted = format1.from_records(_fields(about), _fields(snapshot), response)
    return _unpickle(converted, None if rows is None else vars(rows))


def _fields(value: Any) -> Any:
    if isinstance(value, _Record):
        return {"record": type(value).__name__, **{k: _fields(v) for k, v in vars(value).items()}}
    return [_fields(each) for each in value] if isinstance(value, list) else value


def _importable(value: Any) -> Any:
    """Stand in for each module among a formula's constants, since a module cannot be pickled."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_importable(each) for each in value]
    if type(value) is dict:
        return picklable({key: _importable(each) for key, each in value.items()})
    return value
