"""Pickles. Today's hold format 2, and so name no class; those of 0.1.0 named many."""

import pickle
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from sigmodels.formula import spectra
from sigmodels.formula.expression import picklable
from sigmodels.formula.names import SPECTRAL
from sigmodels.storage import format1
from sigmodels.storage.files import FilePath


def picklable_document(value: Any) -> Any:
    """Stand in for each module among a formula's constants, since a module cannot be pickled."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [picklable_document(each) for each in value]
    if type(value) is dict:
        return picklable({key: picklable_document(each) for key, each in value.items()})
    return value


def read_old(path: FilePath, build: Callable[[dict[str, Any], Any], Any]) -> Any:
    """Read a pickle of 0.1.0, with each result made by ``build`` from its document and rows."""

    def result(about: Any, snapshot: Any, rows: Any, refit: None, response: Any) -> Any:
        return build(
            format1.from_records(_fields(about), _fields(snapshot), response), rows and vars(rows)
        )

    def renaming(base: Any) -> Any:
        class Unpickler(base):
            def find_class(self, module: str, name: str) -> Any:
                if not module.startswith(
                    ("sigmodels.design", "sigmodels.inference", "sigmodels.results")
                ):
                    return super().find_class(module, name)
                if module == "sigmodels.design.spectra":
                    return {"ScatterCorrection": spectra.msc, **SPECTRAL}[name]
                return result if name == "Results" else type(name, (_Record,), {})

        return Unpickler

    if find_spec("joblib") is None:
        with open(path, "rb") as file:
            return renaming(pickle.Unpickler)(file).load()
    from unittest.mock import patch

    from joblib import numpy_pickle

    # joblib reads plain pickles too, but offers no other way to choose its unpickler.
    with patch.object(numpy_pickle, "NumpyUnpickler", renaming(numpy_pickle.NumpyUnpickler)):
        return numpy_pickle.load(path)


class _Record:
    """Stands for any of 0.1.0's classes, and only holds its fields."""


def _fields(value: Any) -> Any:
    if isinstance(value, _Record):
        return {"record": type(value).__name__, **{k: _fields(v) for k, v in vars(value).items()}}
    return [_fields(each) for each in value] if isinstance(value, list) else value
