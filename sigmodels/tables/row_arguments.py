"""Arguments with a value for each row: ``subset``, ``weights`` and ``sigma``."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.linalg.arrays import Array, Index
from sigmodels.tables import cells
from sigmodels.tables.foreign import as_pandas
from sigmodels.tables.table import Table, alignment


def per_row(value: Any, table: Table, argument: str) -> pd.Series:
    """Read a column's name, an array, or a Series aligned by its index."""
    if isinstance(value, str):
        try:
            return table.column(value)
        except ValueError as error:
            raise ValueError(f"{argument}={value!r} names a column, but {error}") from None
    if isinstance(value, pd.Series):
        return value.iloc[alignment(value.index, table.index, argument)]
    value = as_pandas(value)
    if np.ndim(value) != 1 or len(value) != len(table):
        raise ValueError(
            f"{argument} needs one value for each of the data's {len(table)} rows, "
            f"but has shape {np.shape(value)}"
        )
    return pd.Series(value, index=table.index)


def precisions(value: Any, table: Table, argument: str) -> Array:
    """Read "weights", or the variances in "sigma" that are their reciprocals. Gaps are NaN."""
    variances = argument == "sigma"
    values = cells.numbers(per_row(value, table, argument), argument)
    wrong = np.isinf(values) | (values <= 0 if variances else values < 0)
    if wrong.any():
        rule = "positive definite, so its variances must be finite and positive"
        raise ValueError(
            f"{argument} must be {rule if variances else 'finite and not negative'}, but row "
            f"{cells.label_of(table.index, int(wrong.argmax()))} has {values[wrong][0]}"
        )
    return 1 / values if variances else values


def covariance_matrix(sigma: Any, table: Table) -> Array:
    """Read a full ``sigma``, with a row and a column for each row of the data."""
    if isinstance(sigma, pd.DataFrame) and sigma.index.equals(sigma.columns):
        order = alignment(sigma.index, table.index, "sigma")
        sigma = sigma.iloc[order, order]
    matrix = np.asarray(sigma, dtype=float)
    if matrix.shape != (len(table),) * 2:
        raise ValueError(
            f"sigma has the wrong size: {matrix.shape}, where the data has {len(table)} rows"
        )
    return matrix


def cholesky(matrix: Array, argument: str) -> Array:
    """Return the lower Cholesky factor of a covariance matrix, or say what is wrong with it."""
    if not np.isfinite(matrix).all():
        raise ValueError(f"{argument} has missing or infinite entries")
    sd = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(sd, sd)).any():
        raise ValueError(f"{argument} is not symmetric")
    try:
        root = np.linalg.cholesky(matrix)
        if (root.diagonal() > 1e-7 * sd).all():
            return np.asarray(root)
    except np.linalg.LinAlgError:
        pass
    raise ValueError(f"{argument} is not positive definite")


def subset_rows(subset: Any, table: Table, caller: Mapping[str, Any]) -> Index:
    """Read a condition as text, a boolean for each row, or index labels."""
    if isinstance(subset, str):
        frame, code = table.frame, subset
        if not subset.isascii():  # text with accents is compared in one Unicode form
            frame = frame.apply(cells.composed)
            code = re.sub(
                r"'.*?'|\".*?\"", lambda text: unicodedata.normalize("NFC", text[0]), code
            )
        try:
            condition = frame.eval(code, local_dict=dict(caller), engine="python")
        except (NameError, SyntaxError, KeyError) as error:
            raise ValueError(f"cannot evaluate subset={subset!r}: {error}") from None
        if pd.api.types.infer_dtype(np.ravel(condition), skipna=True) not in ("boolean", "empty"):
            raise ValueError(f'subset={subset!r} is not a condition such as "train == 1"')
        subset = condition
    if isinstance(subset, slice):
        return np.arange(len(table))[
            table.index.slice_indexer(subset.start, subset.stop, subset.step)
        ]
    subset = as_pandas(subset)
    if np.ndim(subset) != 1:
        raise TypeError("subset must be a condition, a boolean for each row, or index labels")
    if pd.api.types.infer_dtype(subset, skipna=True) == "boolean":
        return np.flatnonzero(cells.numbers(per_row(subset, table, "subset"), "subset") == 1)
    labels = pd.Index(subset)
    if len(labels) == len(table) > 2 and labels.isin([0, 1]).all():
        raise ValueError(
            "subset holds only 0 and 1, which would be read as labels; use subset == 1"
        )
    rows = table.index.get_indexer_for(labels.unique())
    if (rows < 0).any():
        absent = labels.difference(table.index)
        raise ValueError(f"subset has the label {cells.label_of(absent, 0)}, which no row has")
    return np.asarray(rows)
