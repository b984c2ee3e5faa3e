"""Data that comes in parts: a Dask DataFrame, or an iterable of pandas frames."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeVar
from uuid import uuid4

import pandas as pd

from sigmodels.linalg.threads import progress
from sigmodels.tables.foreign import as_pandas

Digest = TypeVar("Digest")

FAN_IN = 8


def is_dask(data: Any) -> bool:
    """Say whether data is a Dask DataFrame, without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def source_of(data: Any) -> "Frames | None":
    """Return the parts of the data, or None if it is not of a kind that has parts."""
    if is_dask(data):
        return Partitions(data)
    whole = pd.DataFrame | pd.Series | Mapping | str | bytes
    if isinstance(data, Iterable) and not isinstance(data, whole) and not hasattr(data, "shape"):
        return Frames(data)
    return None


class Frames:
    """An iterable of frames, which can be read twice unless it is an iterator."""

    def __init__(self, frames: Iterable[pd.DataFrame]) -> None:
        if isinstance(frames, list | tuple):  # a second pass must see what the first one saw
            frames = [frame.copy(deep=False) for frame in self._checked(frames)]
        self._frames = frames
        self.repeatable = not isinstance(frames, Iterator)
        self._peeked: list[pd.DataFrame] = []
        self._spent = False

    def peek(self) -> Iterator[pd.DataFrame]:
        """Yield the frames, and leave those taken to be read again."""
        for frame in self._checked(self._frames):
            if not self.repeatable:
                self._peeked.append(frame)
            yield frame

    def read(self, purpose: str) -> Iterator[pd.DataFrame]:
        """Make a pass over the frames."""
        if not self.repeatable and self._spent:
            raise second_pass(purpose)
        self._spent, peeked, self._peeked = True, self._peeked, []
        return progress(chain(_draining(peeked), self._checked(self._frames)), "Reading chunks")

    def reduce(
        self,
        digest: Callable[[pd.DataFrame, int], Digest],
        merge: Callable[[list[Digest]], Digest],
        purpose: str,
    ) -> Digest:
        """Digest each numbered frame, and merge the results in order, as a tree."""
        levels: list[list[Digest]] = [[]]
        for number, frame in enumerate(self.read(purpose)):
            levels[0].append(digest(frame, number))
            for height, level in enumerate(levels):
                if len(level) == FAN_IN:
                    levels.extend([[]] if level is levels[-1] else [])
                    levels[height + 1].append(merge(level))
                    level.clear()
        return merge([result for level in reversed(levels) for result in level])

    @staticmethod
    def _checked(frames: Iterable[Any]) -> Iterator[pd.DataFrame]:
        for frame in map(as_pandas, frames):
            if not isinstance(frame, pd.DataFrame):
                raise TypeError(
                    "data must be a DataFrame, a mapping of names to arrays, or an iterable of "
                    f"DataFrames, but it yields {type(frame).__name__}"
                )
            yield frame


class Partitions(Frames):
    """A Dask DataFrame, whose partitions are digested where they lie."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame.astype(dict.fromkeys(_numbers_made_text(frame), "Int64"))
        super().__init__(_Computed(self._frame))

    def reduce(
        self,
        digest: Callable[[pd.DataFrame, int], Digest],
        merge: Callable[[list[Digest]], Digest],
        purpose: str,
    ) -> Digest:
        """Digest each partition, and merge the results in order, as a tree."""
        from dask import delayed

        # Dask takes tasks of one name for the same task, and other fits may be running.
        task = delayed(digest, name=f"sigmodels-digest-{uuid4().hex}", pure=False, traverse=False)
        results = [task(part, number) for number, part in enumerate(self._frame.to_delayed())]
        while len(results) > 1:
            results = [
                delayed(merge, pure=False)(results[i : i + FAN_IN])
                for i in range(0, len(results), FAN_IN)
            ]
        return results[0].compute()


def _numbers_made_text(frame: Any) -> set[Any]:
    """Return the columns of whole numbers, held as objects, that Dask has turned into text."""
    from dask.dataframe.dask_expr import new_collection

    names = {name for name, kind in frame.dtypes.items() if isinstance(kind, pd.StringDtype)}
    found = set()
    for step in frame.expr.walk() if names else ():
        if type(step).__name__ == "FromPandas":
            before = new_collection(step.substitute_parameters({"pyarrow_strings_enabled": False}))
        elif type(step).__name__ == "ArrowStringConversion":
            before = new_collection(step.frame)
        else:
            continue
        if before.ndim == 2 and (held := names & {n for n, k in before.dtypes.items() if k == "O"}):
            first = before.partitions[0].compute()
            found |= {n for n in held if pd.api.types.infer_dtype(first[n]) == "integer"}
    return found


class _Computed:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (part.compute() for part in self._frame.to_delayed())


def second_pass(purpose: str) -> ValueError:
    """Return the error for an iterator that would have to be read twice."""
    return ValueError(
        f"{purpose} needs a second pass over the data, and an iterator can be read only once; "
        "pass a Dask DataFrame or a list of frames"
        + (", or name a column of fold labels as cv=" if "folds" in purpose else "")
    )


def _draining(frames: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    while frames:
        yield frames.pop(0)
