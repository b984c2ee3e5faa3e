"""The kind of result that a model calls for, and reading one that was saved or pickled."""

from collections.abc import Mapping
from typing import Any, cast

from sigmodels.families.families import FAMILIES
from sigmodels.formula.design import Design
from sigmodels.results.classes import ClassResults
from sigmodels.results.generalized import GeneralizedResults
from sigmodels.results.observations import Observations
from sigmodels.results.results import Results
from sigmodels.results.separate import side_by_side
from sigmodels.storage import document, files, pickles
from sigmodels.storage.document import Stored
from sigmodels.storage.files import FilePath


def kind_of(family: str, design: Design) -> type[Results]:
    """Return the class of result for a family and a formula's response."""
    if family in FAMILIES:
        return GeneralizedResults
    return Results if design.classes is None else ClassResults


def load(path: FilePath, functions: Mapping[str, Any] | None = None) -> Results:
    """Read a model that ``Results.save`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
    functions : mapping, optional
        Any of your own functions that the formula calls, by name.

    Returns
    -------
    Results
        It predicts, summarises and diagnoses new rows as the original does. It has no training
        rows, and so no ``resid``, ``scores`` or ``update``.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
    >>> res.save("fat.json")
    >>> sg.load("fat.json").predict(meat[120:123]).round(1).tolist()
    [24.3, 3.4, 42.9]
    """
    stored, nobs = files.read(path, functions or {})
    parts = [_restored(each, None) for each in stored]
    return cast(Results, side_by_side(parts, nobs)) if parts[1:] else parts[0]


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

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
    >>> import pickle
    >>> from pathlib import Path
    >>> size = Path("old.pickle").write_bytes(pickle.dumps(res))  # suppose that 0.1 wrote it
    >>> sg.upgrade("old.pickle").save("fat.json")
    >>> sg.load("fat.json").ncomp
    14
    """
    return pickles.read_old(path, _unpickle)


def _restored(stored: Stored, rows: Observations | None) -> Results:
    kind = kind_of(stored.model.settings["family"], stored.about.design)
    return kind(stored.model, stored.about, rows, stored.response)


def _unpickle(plain: dict[str, Any], rows: dict[str, Any] | None) -> Results:
    return _restored(document.read(plain, {}), None if rows is None else Observations.stored(rows))


_unpickle.__module__ = "sigmodels"  # the one name in a pickle, which must never move
