"""The user's data, looked up by name and read without a copy where that is safe."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Array, Index, Mask
from sigmodels.core.lazy import lazy
from sigmodels.design import cells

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
        self.guards: list[object] = []
        self._read: list[tuple[Sequence[str], list[Array]]] = []

    @classmethod
    def of(cls, data: Any) -> "Table":
        """Take a DataFrame or a mapping of names to arrays. A Series is a single row."""
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        if isinstance(data, pd.DataFrame):
            return cls(data)
        if not isinstance(data, Mapping):
            raise TypeError(
                f"data must be a pandas DataFrame or a mapping of names to arrays, "
                f"not {type(data).__name__}"
            )
        data = {key: [value] if np.ndim(value) == 0 else value for key, value in data.items()}
        lengths = {key: len(value) for key, value in data.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the arrays in data differ in length: {lengths}")
        vectors = {key: value for key, value in data.items() if np.ndim(value) == 1}
        frame = pd.DataFrame(
            vectors or None, index=None if vectors else range(max(lengths.values(), default=0))
        )
        if len(frame) not in lengths.values() and lengths:
            raise ValueError("the Series in data have different indexes; align them first")
        arrays = {name_of(key): _array(v, key) for key, v in data.items() if key not in vectors}
        table = cls(frame, arrays)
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

    def take(self, rows: Index | slice) -> "Table":
        """Return some of the rows."""
        table = Table(self.frame.iloc[rows], {name: a[rows] for name, a in self.arrays.items()})
        table.labels = dict(self.labels)
        return table

    def frozen(self) -> "Table":
        """Return the table as it now is, whatever the user goes on to do to theirs."""
        return Table(self.frame.copy(deep=not COPY_ON_WRITE), self.arrays)

    def adopt(self, name: str, values: Any) -> None:
        """Add one of the caller's own arrays, which has a value for each row."""
        if np.ndim(values) > 1:
            self.arrays[name] = _array(values, name)
        else:
            self.frame = self.frame.assign(**{name: values})
            self._names = [*self._names, name]
            for cached in ("_plain", "_whole", "_positions"):
                vars(self).pop(cached, None)
        self.labels[name] = name

    def require(self, names: Sequence[str]) -> None:
        """Refuse names that are absent, or that more than one column has."""
        if not all(map(self.labels.__contains__, names)):
            absent = [name for name in names if name not in self.labels]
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
        return np.array([self._positions[name] for name in names], dtype=np.intp)

    def column(self, name: str) -> pd.Series:
        """Return one column of the frame."""
        self.require([name])
        if name in self.arrays:
            raise ValueError(
                f"{name!r} should be one column, but has shape {self.arrays[name].shape}"
            )
        return self.frame.iloc[:, self._positions[name]]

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
        self.require(names)
        return np.array([self._positions[name] for name in names])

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


def _array(values: Any, name: Hashable) -> Array:
    try:
        return np.ma.filled(np.ma.array(values, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the array {name!r} should hold numbers: {error}") from None
