"""The ``cv`` argument, as folds of the rows used."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from sigmodels.crossval.dataset import Groups
from sigmodels.crossval.folds import DEFAULT_FOLDS, FEW_ROWS, Folds
from sigmodels.formula.design import Design
from sigmodels.linalg.arrays import Array, Index
from sigmodels.linalg.rows import Columns
from sigmodels.tables import cells
from sigmodels.tables.foreign import as_pandas
from sigmodels.tables.row_arguments import per_row
from sigmodels.tables.table import Table, name_of

_LABELS = str | pd.Series | np.ndarray | pd.Index | ExtensionArray | range
_FORMS = 'a number of folds, "loo", a column or array of labels, a splitter, or (train, test) pairs'


def fold_maker(
    cv: Any,
    table: Table,
    used: Index,
    columns: Columns,
    design: Design,
    groups: Groups | None,
    classes: Index | None,
    refits: bool,
) -> Callable[[], Folds]:
    """Check ``cv`` now, and return what makes the folds of the ``used`` rows, which are [X | Y].

    Where each fold ``refits`` from scratch, leave-one-out is too slow to be the default.
    """
    n_responses = len(design.y_labels)
    n, cv, codes = len(used), as_pandas(cv), groups and groups.codes
    if is_count(cv):
        k = fold_count(cv, n) if codes is None else fold_count(cv, codes.max() + 1, "groups")
        if cv is None and refits and k > DEFAULT_FOLDS:
            return partial(_balanced, columns, design, codes, classes)
        return partial(Folds.of_runs, n, k, cv is None, codes, classes)
    if isinstance(cv, Folds):
        folds = cv
    elif is_labels(cv):
        folds = Folds.labelled(labels_as_codes(cv, table, used, "cv"))
    elif hasattr(cv, "test_fold"):  # a PredefinedSplit numbers the data's rows, not those used
        folds = Folds.from_splits(_renumbered(cv.split(), used, len(table)), n, type(cv).__name__)
    elif hasattr(cv, "split"):
        given = None if groups is None or groups.origin == "found" else groups.codes
        splits = _split(cv, *columns.split(columns.width - n_responses), given, classes)
        folds = Folds.from_splits(_renumbered(splits, np.arange(n), n), n, type(cv).__name__)
    elif isinstance(cv, Iterable):
        folds = Folds.from_splits(_renumbered(cv, used, len(table)), n, "the caller")
    else:
        raise TypeError(f"cv must be {_FORMS}; got {cv!r}")
    return lambda: folds


def is_labels(cv: Any) -> bool:
    """Say whether ``cv`` labels each row with its fold."""
    listed = isinstance(cv, list | tuple) and all(map(np.isscalar, cv[:1]))
    return (isinstance(as_pandas(cv), _LABELS) or listed) and not is_leave_one_out(cv)


def labels_as_codes(labels: Any, table: Table, used: Index, argument: str) -> Index:
    """Return the labels of the rows used as 0, 1, ..., in order of appearance."""
    if isinstance(labels, pd.Series) and labels.index.is_unique and len(labels) == len(used):
        table, used = Table(pd.DataFrame(index=table.index[used])), np.arange(len(used))
    codes, levels = fold_codes(per_row(labels, table, argument).iloc[used], argument)
    if len(levels) < 2:
        raise ValueError(
            f"{argument} must label at least two {'folds' if argument == 'cv' else argument}"
        )
    return codes


def is_count(cv: Any) -> bool:
    """Say whether ``cv`` only says how many folds to make."""
    return cv is None or isinstance(cv, Integral) or is_leave_one_out(cv)


def is_leave_one_out(cv: Any) -> bool:
    """Say whether ``cv`` is "loo", as R spells it or as we do."""
    return isinstance(cv, str) and cv in ("loo", "LOO")


def fold_count(cv: Any, n: int, what: str = "rows") -> int:
    """Return the number of folds that ``cv`` asks of n rows or groups."""
    if cv is None:
        cv = n if n < FEW_ROWS else DEFAULT_FOLDS
    count = n if isinstance(cv, str) else int(cv)
    if not 2 <= count <= n:
        raise ValueError(f"cv={cv} folds cannot be made of {n} {what}; use from 2 to {n}")
    return count


def fold_codes(labels: pd.Series, argument: str = "cv") -> tuple[Index, list[Any]]:
    """Return each row's fold as a number, and the folds' labels."""
    codes, levels = cells.factorize(labels)
    if (codes < 0).any():
        raise ValueError(
            f"{argument} has no label for row {cells.label_of(labels.index, int(codes.argmin()))}"
        )
    # A file that is read in chunks is typed in chunks, so one label may come as 1, 1.0 and "1".
    if len({isinstance(level, str) for level in levels}) > 1:
        merged, names = pd.factorize(np.array(fold_names(levels), dtype=object))
        return merged[codes], names.tolist()
    return codes, levels


def fold_names(labels: list[Any]) -> list[str]:
    """Return each label as text that does not depend on whether it was read as a number."""
    numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").tolist()
    return [name_of(label if pd.isna(v) else v) for label, v in zip(labels, numbers)]


def _balanced(
    columns: Columns, design: Design, groups: Index | None, classes: Index | None
) -> Folds:
    """Go by the shrunk predictors, since the fixed columns depend on how a factor is coded."""
    rows, r = columns.read(slice(0, len(columns))), len(design.y_labels)
    return Folds.balanced(rows[:, -r - len(design.x_labels) : -r], rows[:, -r:], groups, classes)


def _split(
    splitter: Any, x: Columns, y: Columns, groups: Array | None, classes: Index | None
) -> Iterator[Any]:
    """Call a splitter as scikit-learn would."""
    every_row, responses = slice(0, len(x)), y.read(slice(0, len(y)))
    # scikit-learn's own splitters only count the rows of X, so it need not be copied for them.
    counts = type(splitter).__module__.startswith("sklearn.")
    predictors = np.broadcast_to(0.0, (len(x), x.width)) if counts else x.read(every_row)
    arguments = [predictors, responses[:, 0] if y.width == 1 else responses, groups]
    if classes is not None:
        arguments[1] = classes
    parameters = inspect.signature(splitter.split).parameters.values()
    takes = 3 if any(p.kind == p.VAR_POSITIONAL for p in parameters) else len(parameters)
    try:
        yield from splitter.split(*arguments[: min(takes, 2 + (groups is not None))])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cv={type(splitter).__name__} cannot split {len(x)} rows: {error} Pass any groups "
            "as groups=, or make the splits yourself, as in cv=splitter.split(data, classes)"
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
        if len(test):  # or all that it held out have been dropped
            yield train, test
