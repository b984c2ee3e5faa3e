"""The user's data, looked up by name and read without a copy where that is safe."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.lazy import lazy
from sigmodels.tables import cells
from sigmodels.tables.channels import same_channels
from sigmodels.tables.foreign import as_pandas

# From pandas 3 on, a shallow copy is safe from later edits of the original.
COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
SMALL_CELLS = 2**20


def name_of(label: Hashable) -> str:
    """Return the text by which a formula knows a label; 900, 900.0 and "900" are one name."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


class Table:
    """Columns of one length: a frame's, and arrays of two or more dimensions.

    Attributes
    ----------
    labels : dict
        From each name to the label that the user gave it, in the user's order.
    array_columns : dict
        For each array that came as a DataFrame, the names of its columns.
    origin : tuple or None
        If these rows were taken from another table: that table, and their positions in it.
    guards : list
        Whoever holds these keeps the arrays that have been read safe from the user's edits.
    """

    def __init__(self, frame: pd.DataFrame, arrays: Mapping[str, Array] | None = None) -> None:
        self.frame, self.arrays = frame, dict(arrays or {})
        labels = frame.columns.tolist()
        self._names = labels if frame.columns.inferred_type == "string" else [*map(name_of, labels)]
        self.labels: dict[str, Hashable] = dict(zip(self._names, labels))
        self._repeats = len(self.labels) < len(labels)
        self.labels.update({name: name for name in self.arrays})
        self.array_columns: dict[str, list[str]] = {}
        self.origin: tuple[Table, Index] | None = None
        self.guards: list[object] = []
        self._aliases: dict[str, str] = {}
        self._read: list[tuple[Sequence[str], list[Array]]] = []

    @classmethod
    def of(cls, data: Any) -> "Table":
        """Take a frame or a mapping of names to arrays. A Series is a single row."""
        if isinstance(data := as_pandas(data), Table):
            return data
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        if isinstance(data, pd.DataFrame):
            return cls(data)
        if type(data).__module__.startswith("dask."):
            raise TypeError(
                "this needs the rows in memory, and only predict() takes a Dask frame; pass "
                "data.compute(), or call it on each partition with data.map_partitions"
            )
        if not isinstance(data, Mapping):
            raise TypeError(
                "data must be a pandas or polars DataFrame, an Arrow table or a mapping of names "
                f"to arrays, not {type(data).__name__}"
            )
        given = {key: [v] if np.ndim(v) == 0 else v for key, v in data.items()}
        index = _common_index(given)
        vectors = {key: _by_row(v, index, key) for key, v in given.items() if np.ndim(v) == 1}
        table = cls(pd.DataFrame(vectors or None, index))
        for key in given.keys() - vectors.keys():
            table.adopt(name_of(key), given[key])
        table.labels = {name_of(key): key for key in data}
        return table

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.labels

    @property
    def index(self) -> pd.Index:
        """The rows' labels."""
        return self.frame.index

    def take(self, rows: Index) -> "Table":
        """Return some of the rows."""
        table = Table(self.frame.iloc[rows], {name: a[rows] for name, a in self.arrays.items()})
        table.labels, table.array_columns = dict(self.labels), self.array_columns
        table.origin = (self.origin[0], self.origin[1][rows]) if self.origin else (self, rows)
        return table

    def as_it_is_now(self) -> "Table":
        """Return the table with nothing remembered, since the user may have edited the frame."""
        table = Table(self.frame, self.arrays)
        table.labels, table.array_columns = self.labels | table.labels, self.array_columns
        return table

    def frozen(self, names: Sequence[str]) -> "Table":
        """Return some columns as they now are, whatever the user goes on to do to theirs."""
        if self.origin:
            return self.origin[0].frozen(names).take(self.origin[1])
        own = [name for name in dict.fromkeys(names) if name not in self.arrays]
        return Table(self.frame.iloc[:, self.positions(own)].copy(), self.arrays)

    def match_columns(self, array_columns: Mapping[str, list[str]]) -> None:
        """Put the columns of arrays that came as frames in the order that a model knows."""
        for name, wanted in array_columns.items():
            if (found := self.array_columns.get(name, wanted)) != wanted:
                self.arrays[name] = self.arrays[name][:, positions_among(found, wanted)]
                self.array_columns[name] = wanted

    def adopt(self, name: str, values: Any) -> None:
        """Add an array with a value for each row. A Series or a frame is matched by its labels."""
        if np.ndim(values) > 1:
            if isinstance(frame := as_pandas(values), pd.DataFrame):
                self.array_columns[name] = [name_of(label) for label in frame.columns]
            self.arrays[name] = _array(_by_row(values, self.index, name), name)
        else:
            self.frame = self.frame.assign(**{name: _by_row(values, self.index, name)})
            self._names = [*self._names, name]
            for cached in ("_plain", "_whole", "_positions"):
                vars(self).pop(cached, None)
        self.labels[name] = name

    def require(self, names: Sequence[str]) -> None:
        """Refuse names that are absent, or that more than one column has."""
        absent = [name for name in names if name not in self.labels and name not in self._aliases]
        self._aliases |= same_channels(absent, self._names) if absent else {}
        if absent := [name for name in absent if name not in self._aliases]:
            folded = {name.strip().casefold(): name for name in self.labels}
            close = get_close_matches(absent[0].strip().casefold(), list(folded)[:5000], 1, 0.5)
            hint = f"its columns begin {list(self.labels)[:3]}"
            if len(self.labels) == 1 or "Unnamed: 1" in self.labels:
                close, hint = [], hint + "; if it is from a file, check sep= and skiprows="
            raise ValueError(
                f"the data has no column {absent[0]!r}"
                + (f" (nor {len(absent) - 1} more that are needed)" if absent[1:] else "")
                + f"; {f'the closest is {folded[close[0]]!r}' if close else hint}"
            )
        if self._repeats:
            counts = Counter(self._names)
            for name in names:
                if counts[name] > 1:
                    raise ValueError(f"{counts[name]} columns are named {name!r}; rename or drop")

    def positions(self, labels: Sequence[Hashable]) -> Index:
        """Return where in the frame some columns are."""
        names = [name_of(label) for label in labels]
        self.require(names)
        return np.array([self._positions[self._aliases.get(n, n)] for n in names], dtype=np.intp)

    def column(self, name: str) -> pd.Series:
        """Return one column of the frame."""
        self.require([name])
        if name in self.arrays:
            raise ValueError(
                f"{name!r} should be one column, but has shape {self.arrays[name].shape}"
            )
        return self.frame.iloc[:, self._positions[self._aliases.get(name, name)]]

    @lazy
    def _positions(self) -> dict[str, int]:
        return dict(zip(self._names, range(len(self._names))))

    @lazy
    def _plain(self) -> Mask:
        """Whether each of the frame's columns is of a numpy integer or float dtype."""
        dtypes = self.frame.dtypes.tolist()
        if dtypes.count(np.dtype(float)) == len(dtypes):
            return np.ones(len(dtypes), bool)
        return np.array([isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in dtypes])

    def unusual(self) -> set[str]:
        """Return the names of all that is not plainly a column of numbers."""
        return {self._names[j] for j in np.flatnonzero(~self._plain)} | self.arrays.keys()

    def numeric(self, names: Sequence[str]) -> list[Array]:
        """Return columns of numbers as arrays side by side, safe from the user's later edits."""
        for asked, pieces in self._read:
            if asked == names:
                return pieces
        self._read.append((names, self._numeric(self._locate(names))))
        return self._read[-1][1]

    def _locate(self, names: Sequence[str]) -> Index:
        if not self._repeats and names[0] in self.labels and names[0] not in self.arrays:
            first = self._names.index(names[0])
            if self._names[first : first + len(names)] == names:  # a run, as ``.`` often gives
                return np.arange(first, first + len(names))
        for name in self.arrays.keys() & names:
            self.column(name)
        return self.positions(names)

    def _numeric(self, positions: Index) -> list[Array]:
        plain = self._plain[positions]
        small = len(self) * len(positions) <= SMALL_CELLS or len(self) < len(positions)
        if small and plain.all():
            return [self._gather(positions)]
        breaks = np.flatnonzero((np.diff(positions) != 1) | ~plain[1:] | ~plain[:-1]) + 1
        pieces = []
        for run in np.split(positions, breaks):
            if self._plain[run[0]]:
                pieces.extend([self._gather(run)] if small else self._views(run))
            else:
                pieces.append(cells.numbers(self.frame.iloc[:, run[0]], self._names[run[0]]))
        return pieces

    def _gather(self, positions: Index) -> Array:
        run = bool((np.diff(positions) == 1).all())
        columns = slice(positions[0], positions[-1] + 1) if run else positions
        if self._plain.all() and (
            self.frame.size <= SMALL_CELLS
            or len(self._names) < 2 * len(positions)
            or "_whole" in vars(self)
        ):
            return self._whole[:, columns]  # far quicker than selecting from many blocks
        return self._guarded(self.frame.iloc[:, columns], float)

    @lazy
    def _whole(self) -> Array:
        return self._guarded(self.frame, float)

    def _views(self, run: Index) -> list[Array]:
        part = self.frame.iloc[:, run[0] : run[-1] + 1]
        if np.shares_memory(part.iloc[:1].to_numpy(), part.iloc[:1, 0].to_numpy()):
            return [self._guarded(part, None)]  # pandas holds these columns as one block
        return [self._guarded(part.iloc[:, j], None) for j in range(len(run))]

    def _guarded(self, part: Any, dtype: type | None) -> Array:
        values = part.to_numpy(
            dtype=dtype, copy=not COPY_ON_WRITE or self.frame.size < SMALL_CELLS / 16
        )
        if not values.flags.writeable:
            # A view. While pandas knows of another holder, it copies before the user's edit.
            self.guards.append(part.copy(deep=False))
        return np.asarray(values)


def positions_among(labels: Any, wanted: Sequence[Hashable]) -> Index:
    """Return where some labels are among others, or refuse them as for a table's columns."""
    return Table(pd.DataFrame(columns=labels)).positions(wanted)


def alignment(index: pd.Index, rows: pd.Index, what: str) -> Index:
    """Return where in an index each of the data's rows is."""
    if index.equals(rows):
        return np.arange(len(rows))
    if not index.is_unique:
        raise ValueError(f"{what} has repeated index labels, so cannot be aligned; pass an array")
    order = index.get_indexer(rows)
    if (order < 0).any():
        label = cells.label_of(rows, int(order.argmin()))
        raise ValueError(
            f"{what} is aligned by its index, which lacks row {label}; or pass an array"
        )
    return np.asarray(order)


def _common_index(data: Mapping[Hashable, Any]) -> pd.Index:
    """Return the rows of a mapping: those of the first value that has labels."""
    lengths = {key: len(value) for key, value in data.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the arrays in data differ in length: {lengths}")
    indexes = {key: v.index for key, v in data.items() if isinstance(v, pd.Series | pd.DataFrame)}
    index = next(iter(indexes.values()), pd.RangeIndex(max(lengths.values(), default=0)))
    bare = [key for key in data if key not in indexes]
    if bare and not all(map(index.equals, indexes.values())):
        raise ValueError(
            f"{list(indexes)} in data have different indexes, so the rows of {bare[0]!r} could "
            "belong to either; align them first"
        )
    return index


def _by_row(values: Any, rows: pd.Index, name: Hashable) -> Any:
    if not isinstance(values, pd.Series | pd.DataFrame):
        return as_pandas(values)
    if values.index.equals(rows):
        return values
    return values.iloc[alignment(values.index, rows, repr(name))].set_axis(rows)


def _array(values: Any, name: Hashable) -> Array:
    try:
        if isinstance(values, pd.DataFrame):
            return values.to_numpy(dtype=float, copy=True, na_value=np.nan)
        return np.ma.filled(np.ma.array(values, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the array {name!r} should hold numbers: {error}") from None
