"""Tables and columns of polars and Arrow, as pandas'."""

from typing import Any

import pandas as pd


def as_pandas(data: Any) -> Any:
    """Convert such a table to a frame, and such a column to an array. Leave anything else."""
    library = type(data).__module__.partition(".")[0]
    if library not in ("polars", "pyarrow") or not hasattr(data, "to_pandas"):
        return data
    if library == "polars":
        if not hasattr(data, "columns"):
            return _from_polars(data)
        return pd.DataFrame({column.name: _from_polars(column) for column in data})
    if not hasattr(data, "column_names"):
        return _sorted(data.to_pandas().values)  # it has no labels to align by
    frame = data.to_pandas()
    # A column that was a pandas index still labels the rows, but to Arrow it is a column too.
    for name in set(frame.index.names) & set(data.column_names) - set(frame.columns):
        frame[name] = frame.index.get_level_values(name)
    for name in frame.select_dtypes("category"):
        frame[name] = _sorted(frame[name].values)
    return frame


def _sorted(values: Any) -> Any:
    """Sort the levels of a dictionary that has no order but that in which they happened to come."""
    if isinstance(values, pd.Categorical) and not values.ordered:
        return values.reorder_categories(values.categories.sort_values())
    return values


def _from_polars(column: Any) -> Any:
    """Go by way of numpy, since polars' own conversion needs pyarrow."""
    kind = type(dtype := column.dtype).__name__
    if kind in ("Enum", "Categorical"):
        return pd.Categorical(
            column.to_list(), dtype.categories.to_list() if kind == "Enum" else None
        )
    if dtype.is_nested():
        return pd.array(list(map(repr, column.to_list())), object)
    return (column.cast(float) if kind.endswith("Int128") else column).to_numpy()
