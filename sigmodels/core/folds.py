"""Which rows each fold holds out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sigmodels.core.arrays import Index
from sigmodels.core.columns import Selection, as_slice, count


@dataclass(frozen=True)
class Folds:
    """Splits of n rows.

    Attributes
    ----------
    tests : sequence of selections
        The rows held out.
    trains : sequence of selections, or None
        The rows fitted. None means that the tests partition the rows, and each fold fits the rest.
    sizes : (K, 2) array
        The numbers of observations fitted and held out.
    description : str
        For a summary.
    """

    tests: Sequence[Selection]
    trains: Sequence[Selection] | None
    sizes: Index
    description: str

    def __len__(self) -> int:
        return len(self.tests)

    @classmethod
    def partition(
        cls, tests: Sequence[Selection], description: str, held_out: Sequence[int] | None = None
    ) -> "Folds":
        """Hold out each part in turn. Give ``held_out`` where the rows are compressed."""
        sizes = np.array([count(test) for test in tests] if held_out is None else held_out)
        return cls(tests, None, np.column_stack([sizes.sum() - sizes, sizes]), description)

    @classmethod
    def consecutive(cls, n: int, k: int) -> "Folds":
        """Make k runs of rows, the longer ones first."""
        edges = [i * (n // k) + min(i, n % k) for i in range(k + 1)]
        description = "leave-one-out" if k == n else f"{k} consecutive folds"
        return cls.partition(list(map(slice, edges, edges[1:])), description)

    @classmethod
    def labelled(cls, codes: Index) -> "Folds":
        """Make a fold of the rows with each code 0, 1, ..."""
        parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return cls.partition([as_slice(part) for part in parts], f"{len(parts)} labelled folds")

    @classmethod
    def from_splits(cls, splits: Iterable[tuple[Index, Index]], n: int, name: str) -> "Folds":
        """Take any (train, test) pairs, and notice if they are a partition."""
        trains, tests, complements = [], [], True
        for train, test in splits:
            trains.append(np.asarray(train))
            tests.append(np.asarray(test))
            complements &= _covers_once([train, test], n)
        description = f"{len(tests)} splits by {name}"
        if complements and _covers_once(tests, n):
            return cls.partition([as_slice(test) for test in tests], description)
        sizes = np.array([[len(train), len(test)] for train, test in zip(trains, tests)])
        return cls(tests, trains, sizes, description)

    def train(self, fold: int, n: int) -> Index:
        """Return the rows that a fold fits."""
        rows = np.arange(n)
        return np.delete(rows, self.tests[fold]) if self.trains is None else rows[self.trains[fold]]


def _covers_once(parts: Sequence[Index], n: int) -> bool:
    return bool((np.bincount(np.concatenate(parts), minlength=n) == 1).all())
