"""The ``cv`` argument, as folds of the rows used."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Index
from sigmodels.core.folds import Folds
from sigmodels.design import cells
from sigmodels.design.row_arguments import per_row
from sigmodels.design.table import Table

DEFAULT_FOLDS = 10

_LABELS = str | pd.Series | np.ndarray | pd.Index | pd.Categorical | range
_FORMS = 'a number of folds, "loo", a column or array of labels, a splitter, or (train, test) pairs'


def fold_maker(cv: Any, table: Table, used: Index) -> Callable[[], Folds]:
    """Check ``cv`` now, and return what makes the folds of the ``used`` rows."""
    n = len(used)
    if cv is None or isinstance(cv, Integral) or is_leave_one_out(cv):
        return partial(Folds.consecutive, n, fold_count(cv, n))
    if isinstance(cv, Folds):
        folds = cv
    elif isinstance(cv, _LABELS) or (
        isinstance(cv, list | tuple) and all(map(np.isscalar, cv[:1]))
    ):
        codes, levels = fold_codes(per_row(cv, table, "cv").iloc[used])
        if len(levels) < 2:
            raise ValueError("cv must label at least two folds")
        folds = Folds.labelled(codes)
    elif hasattr(cv, "test_fold"):  # a PredefinedSplit numbers the data's rows, not those used
        folds = Folds.from_splits(_renumbered(cv.split(), used, len(table)), n, type(cv).__name__)
    elif hasattr(cv, "split"):
        folds = Folds.from_splits(_renumbered(_split(cv, n), np.arange(n), n), n, type(cv).__name__)
    elif isinstance(cv, Iterable):
        folds = Folds.from_splits(_renumbered(cv, used, len(table)), n, "the caller")
    else:
        raise TypeError(f"cv must be {_FORMS}; got {cv!r}")
    return lambda: folds


def is_leave_one_out(cv: Any) -> bool:
    """Say whether ``cv`` is "loo", as R spells it or as we do."""
    return isinstance(cv, str) and cv in ("loo", "LOO")


def fold_count(cv: Any, n: int) -> int:
    """Return the number of consecutive folds that ``cv`` asks of n rows."""
    count = min(DEFAULT_FOLDS, n) if cv is None else n if isinstance(cv, str) else int(cv)
    if not 2 <= count <= n:
        raise ValueError(f"cv={cv} folds cannot be made of {n} rows; use from 2 to {n}")
    return count


def fold_codes(labels: pd.Series) -> tuple[Index, list[Any]]:
    """Return each row's fold as a number, and the folds' labels."""
    codes, levels = cells.factorize(labels)
    if (codes < 0).any():
        raise ValueError(
            f"cv has no label for row {cells.label_of(labels.index, int(codes.argmin()))}"
        )
    return codes, levels


def _split(splitter: Any, n: int) -> Iterator[Any]:
    try:
        yield from splitter.split(np.zeros((n, 1)))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cv={type(splitter).__name__} cannot split {n} rows: {error} If it needs groups or "
            "classes, name their column as cv, or pass cv=splitter.split(data, y, groups)"
        ) from None


def _renumbered(splits: Iterable[Any], used: Index, n_all: int) -> Iterator[tuple[Index, Index]]:
    """Turn positions among all rows into positions among those used."""
    position = np.full(n_all, -1)
    position[used] = np.arange(len(used))
    for pair in splits:
        try:
            train, test = (position[np.asarray(part)] for part in pair)
        except (IndexError, TypeError, ValueError):
            raise ValueError(f"cv must be {_FORMS} of positions below {n_all}") from None
        train, test = train[train >= 0], test[test >= 0]
        if not (len(train) and len(test)):
            raise ValueError("each split of cv must fit some of the rows used, and hold out others")
        yield train, test
