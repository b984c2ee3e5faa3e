"""Which rows each fold holds out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sigmodels.linalg.arrays import Array, Index, Mask, ratio, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Selection, as_slice

DEFAULT_FOLDS = 10
FEW_ROWS = 100  # or groups; with fewer, which rows happen to share a fold would sway the result


@dataclass(frozen=True)
class Folds:
    """Splits of n rows.

    Attributes
    ----------
    test_rows, lengths : arrays
        The rows held out, fold after fold, and how many each fold has.
    trains : sequence of arrays, or None
        The rows fitted, with None for all the rest. None altogether if the tests are a partition.
    n_train, n_test : (K,) arrays
        The numbers of observations, which are more than the rows if those are compressed.
    description : str
        For a summary.
    """

    test_rows: Index
    lengths: Index
    trains: Sequence[Index | None] | None
    n_train: Index
    n_test: Index
    description: str

    def __post_init__(self) -> None:
        if self.n_train.min() < 2:
            raise ValueError(
                f"fold {self.n_train.argmin() + 1} of cv would be fitted to only "
                f"{self.n_train.min()} of the rows; each fold must leave two or more"
            )

    def __len__(self) -> int:
        return len(self.lengths)

    @lazy
    def edges(self) -> list[int]:
        """Where each fold begins in ``test_rows``, and where the last one ends."""
        return [0, *self.lengths.cumsum().tolist()]

    @lazy
    def tests(self) -> list[Selection]:
        """The rows that each fold holds out."""
        return [as_slice(self.test_rows[a:b]) for a, b in pairwise(self.edges)]

    @lazy
    def n_held_out(self) -> int:
        """The number of different observations held out."""
        return int(self.n_test.sum()) if self.trains is None else len(np.unique(self.test_rows))

    @lazy
    def rounds(self) -> Index:
        """Which partition of the rows each fold belongs to, if there are several; else all 0."""
        n, starts = self.n_held_out, np.array(self.edges[:-1])
        if self.trains is not None and not len(self.test_rows) % n:
            rows = np.sort(self.test_rows.reshape(-1, n), axis=1)
            if (rows == rows[0]).all() and np.bincount(starts // n).min() > 1:
                return starts // n
        return 0 * starts

    @classmethod
    def partition(
        cls, rows: Index, lengths: Index, description: str, nobs: Index | None = None
    ) -> "Folds":
        """Hold out each run of ``rows`` in turn. Give ``nobs`` where the rows are compressed."""
        nobs = lengths if nobs is None else nobs
        return cls(rows, lengths, None, nobs.sum() - nobs, nobs, description)

    @classmethod
    def of_runs(
        cls, n: int, k: int, dealt: bool, groups: Index | None, classes: Index | None = None
    ) -> "Folds":
        """Make k folds of whole groups, or rows: one run each, or short runs ``dealt`` round.

        With ``classes``, each class is shared among the folds in that way.
        """
        count = n if groups is None else int(groups.max()) + 1
        codes, dealt_so_far = np.empty(count, np.min_scalar_type(k)), 0
        if classes is not None and groups is not None:
            first = classes[np.unique(groups, return_index=True)[1]]
            classes = np.where(
                np.bincount(groups, classes != first[groups]) > 0, -1, first
            )  # mixed
        for members in [slice(None)] if classes is None else _by_class(classes):
            size = len(codes[members])
            runs = np.arange(n_runs(size, k, dealt))
            dealing = ((dealt_so_far + runs) % k).astype(codes.dtype)
            codes[members] = np.repeat(dealing, run_lengths(size, len(runs)))
            dealt_so_far += size  # so that no fold gets the longer run of every class
        codes = codes if groups is None else codes[groups]
        description = describe_runs(count, k, dealt, groups is not None)
        description += ", stratified" * bool(classes is not None and k < count)
        return cls.partition(np.argsort(codes, kind="stable"), np.bincount(codes), description)

    @classmethod
    def balanced(
        cls,
        x: Array,
        y: Array,
        groups: Index | None,
        classes: Index | None = None,
        most: int = DEFAULT_FOLDS,
    ) -> "Folds":
        """Deal rows, or groups, by their distance from the centre, whatever order they came in."""
        y = y if classes is None else y[:, :0]
        x, y = (ratio(a - a.mean(axis=0), a.std(axis=0) * (np.ptp(a, axis=0) > 0)) for a in (x, y))
        codes, tie_break = np.arange(len(x)) if groups is None else groups, np.hstack([x, y])
        keys = tie_break @ np.cos(np.arange(tie_break.shape[1])), squares(y), squares(x)
        ranks = np.argsort(np.lexsort([np.bincount(codes, key).round(6) for key in keys]))
        k = min(most, len(ranks))
        folds = cls.of_runs(len(x), k, True, ranks[codes], classes)
        words = f"{k} balanced folds" + " of whole groups" * (groups is not None)
        return replace(folds, description=words + ", stratified" * (classes is not None))

    @classmethod
    def labelled(cls, codes: Index) -> "Folds":
        """Make a fold of the rows with each code 0, 1, ..."""
        lengths = np.bincount(codes)
        return cls.partition(
            np.argsort(codes, kind="stable"), lengths, f"{len(lengths)} labelled folds"
        )

    @classmethod
    def from_splits(cls, splits: Iterable[tuple[Index, Index]], n: int, name: str) -> "Folds":
        """Take any (train, test) pairs, and notice if they are a partition."""
        tests, trains = [], list[Index | None]()
        for train, test in splits:
            tests.append(test)
            trains.append(None if _covers_once([train, test], n) else train)  # n of them are n x n
        if not tests:
            raise ValueError("cv gave no split that holds out any of the rows used")
        description = f"{len(tests)} splits by {name}"
        rows, lengths = np.concatenate(tests), np.array([len(test) for test in tests])
        if all(train is None for train in trains) and _covers_once(tests, n):
            return cls.partition(rows, lengths, description)
        fitted = [
            n - len(test) if train is None else len(train) for train, test in zip(trains, tests)
        ]
        return cls(rows, lengths, trains, np.array(fitted), lengths, description)

    def of_the_others(self, values: Array) -> Array:
        """Total (K, ...) values over the other folds.

        Where the folds are repeated, only those of the same round hold out other rows.
        """
        totals = np.add.reduceat(values, np.flatnonzero(np.diff(self.rounds, prepend=-1)))
        return np.asarray(totals[self.rounds] - values)

    def divide(self, groups: Index, replicates: bool) -> bool:
        """Say whether a fold is fitted to part of a group, and tested on another part.

        Splits that are no partition, such as those in time, may do so except to replicates.
        """
        if self.trains is None:
            fold = np.repeat(np.arange(len(self)), self.lengths)
            return bool(
                len(np.unique(groups[self.test_rows] * len(self) + fold)) > groups.max() + 1
            )
        pairs = ((self.train(k, len(groups)), test) for k, test in enumerate(self.tests))
        return replicates and any(np.isin(groups[b], groups[a]).any() for a, b in pairs)

    def unseen(self, classes: Index) -> Mask:
        """Say which of the ``test_rows`` are of a class that their fold is not fitted to."""
        pairs = ((self.train(k, len(classes)), test) for k, test in enumerate(self.tests))
        return np.concatenate([~np.isin(classes[b], classes[a]) for a, b in pairs])

    def train(self, fold: int, n: int) -> Index:
        """Return the rows that a fold fits."""
        own = None if self.trains is None else self.trains[fold]
        return np.delete(np.arange(n), self.tests[fold]) if own is None else own


def n_runs(n: int, k: int, dealt: bool) -> int:
    """Return how many runs of neighbours make k folds.

    With five in each fold, every fold sees all parts of a sorted file, and yet neighbours that
    resemble each other are seldom parted.
    """
    return min(5 * k, n) if dealt else k


def describe_runs(n: int, k: int, dealt: bool, grouped: bool = False) -> str:
    """Return such folds in words."""
    if k == n:
        return "leave-one-group-out" if grouped else "leave-one-out"
    return f"{k} {'interleaved' if dealt else 'consecutive'} folds" + " of whole groups" * grouped


def run_lengths(n: int, k: int) -> Index:
    """Return the lengths of k runs of n rows, the longer ones first."""
    return n // k + (np.arange(k) < n % k)


def _by_class(classes: Index) -> list[Selection]:
    """Return the classes' rows in order of appearance, so that their names have no say."""
    return [np.flatnonzero(classes == each) for each in dict.fromkeys(classes.tolist())]


def _covers_once(parts: Sequence[Index], n: int) -> bool:
    return bool((np.bincount(np.concatenate(parts), minlength=n) == 1).all())
