"""Finding replicates that have not been labelled: scans of one sample, or rows entered twice.

Replicates have one response and close predictors. But so have neighbours in a sorted file or a slow
series, and any rows whose response was rounded. So each search looks for a sign that neither the
order of the rows nor selection by the response can produce.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.linalg.arrays import Array, Index, Mask, ratio, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Columns, block_length, blocks

LEAST_SAMPLES = 8
MOST_SCANS = 64
AMPLE_ROWS = 50  # for each predictor; beside so many, a few copies do no harm
MOSTLY, CHANCE = 3 / 4, 1e-3
LONGER = 1.5  # the least ratio of the squared steps between runs to those within them
ISOLATED = 9.0  # and of those to a clique's next neighbour, and within it
SAMPLED = 250  # rows, or columns, that show as well as all whether there are replicates


def find_replicates(x: Columns, y: Array, classes: bool = False) -> Index | None:
    """Return each row's group, numbered in order of appearance, or None if there are none."""
    key = y @ np.cos(np.arange(y.shape[1]) ** 2.0) if y.shape[1] > 1 else y[:, 0]
    values = 1 + int(np.count_nonzero(np.diff(np.sort(key))))
    if not (x.width and 1 < values < len(key) >= LEAST_SAMPLES):
        return None
    rows = _Rows(x, x.thinned(SAMPLED // 5), y, key)
    searches = (_runs, _cliques) if classes else (_runs, _shared_values, _cliques)
    # Classes that lie far apart are not each a sample.
    least = max(LEAST_SAMPLES, 2 * values * classes)
    for search in searches:
        if search is not _runs and rows.window is not rows and search(rows.window) is None:
            continue
        if (codes := search(rows)) is not None and least <= len(np.unique(codes)) < len(key):
            return (
                None
                if _by_chance(rows, codes, search is _cliques)
                else in_order_of_appearance(codes)
            )
    return None


def _by_chance(rows: "_Rows", codes: Index, tight: bool) -> bool:
    """Say whether copies, or if they are ``tight`` rows as near as those linked, often differ in y.

    They do in a designed experiment or a panel, where those that happen to agree are no replicates.
    """
    steps, linked = rows.steps(order := np.argsort(rows.along)), np.diff(codes[order]) == 0
    near = steps <= (np.median(steps[linked]) if tight and linked.any() else 0.0)
    if rows.x is not rows.whole:  # they may differ in other columns
        at = np.flatnonzero(near & (steps == 0))
        near[at] = (rows.whole.read(order[at]) == rows.whole.read(order[at + 1])).all(axis=1)
    differ = np.diff(rows.key[order]) != 0
    return bool(np.sum(near & differ) > np.sum(near & ~differ) / 10 + 2)


def in_order_of_appearance(codes: Index) -> Index:
    """Renumber codes 0, 1, ... by the row in which each first appears."""
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[codes])


@dataclass(frozen=True)
class _Rows:
    """All the predictors, some of them, the responses, and a number that only equal ones share."""

    whole: Columns
    x: Columns
    y: Array
    key: Array

    @lazy
    def _units(self) -> tuple[Array, Array]:
        return _origin_and_factors(self.x)

    def read(self, rows: Index) -> Array:
        """Return some rows, with each predictor in units of its sd."""
        origin, factors = self._units
        return self.x.read(rows, origin) * factors

    def steps(self, order: Index) -> Array:
        """Return the squared distance from each of some rows to the next."""
        runs = blocks(slice(0, len(order) - 1), block_length(self.x.width))
        parts = (self.read(order[run.start : run.stop + 1]) for run in cast(list[slice], runs))
        return np.concatenate([squares(np.diff(part, axis=0)) for part in parts])

    @lazy
    def along(self) -> Array:
        """A number for each row that is close to that of any row like it."""
        origin, factors = self._units
        return self.x.times((factors * np.cos(np.arange(len(factors)) ** 2.0))[:, None], origin)[
            :, 0
        ]

    @lazy
    def _place(self) -> Array:
        """One that goes by the response first."""
        return ratio(self.along, np.ptp(self.along)) + 1e6 * ratio(
            self.key - self.key[0], np.ptp(self.key)
        )

    @lazy
    def window(self) -> "_Rows":
        """Where there are very many rows, some neighbours among them, which are searched first."""
        n, size = len(self.key), max(20 * SAMPLED, 2 * AMPLE_ROWS * self.whole.width)
        if n <= 2 * size:
            return self
        middle = np.median(_spread(self._place))
        at = np.sort(np.argpartition(abs(self._place - middle), size)[:size])
        return _Rows(
            Columns([self.whole.read(at)]), Columns([self.x.read(at)]), self.y[at], self.key[at]
        )

    @lazy
    def order(self) -> Index:
        """The rows by their response, with like ones together."""
        return np.argsort(self._place)

    @lazy
    def parts(self) -> list[Index]:
        """That order in parts that can be searched whole, cut at a new response if one is near."""
        n, key = len(self.key), self.key[self.order]
        starts = np.linspace(0, n, n // SAMPLED + 2).astype(int)[1:-1]
        first = np.searchsorted(np.maximum.accumulate(key), key[starts])
        return np.split(self.order, np.where(starts - first < MOST_SCANS, first, starts))

    @lazy
    def resolution(self) -> float:
        """The least squared distance that the digits can show. Copies may be that far apart."""
        gaps = np.diff(np.sort(self.read(_spread(np.arange(len(self.key)))), axis=0), axis=0)
        return float(gaps.min(initial=1.0, where=gaps > 0) ** 2 + 1e-12 * self.whole.width)

    @lazy
    def _whole_units(self) -> tuple[Array, Array]:
        return _origin_and_factors(self.whole)

    def distances(self, part: Index) -> Array:
        """Return the squared distances among some rows, by all their predictors."""
        origin, factors = self._whole_units
        x = self.whole.read(part, origin) * factors
        products = x @ x.T
        return np.maximum(np.add.outer(*[products.diagonal()] * 2) - 2 * products, self.resolution)


def _origin_and_factors(x: Columns) -> tuple[Array, Array]:
    sample = x.read(_spread(np.arange(len(x))))
    return sample[0], ratio(1.0, (sample - sample[0]).std(axis=0))


def _runs(rows: _Rows) -> Index | None:
    """Look in file order for runs of one response, of regular length, with long steps between."""
    key, n = rows.key, len(rows.key)
    tied, head = np.diff(key) == 0, np.arange(min(n, LEAST_SAMPLES * MOST_SCANS) - 1)
    if tied.mean() < 1 / 3:
        return None
    moves = np.diff(rows.read(np.arange(len(head) + 1)), axis=0)
    steps, beyond = squares(moves), _beyond(moves, np.diff(rows.y[: len(head) + 1], axis=0))
    lengths = np.unique(np.geomspace(2, MOST_SCANS, 30).round())
    longest = np.sort(steps)[::-1][(len(steps) / lengths).astype(int)]
    cuts = np.vstack([~tied[head], ~tied[head] | (steps > longest[:, None])])
    best = int(np.argmin(irregularities := list(map(_irregularity, cuts))))
    if irregularities[best] > 1 / 4:
        return None
    between, within = beyond[cuts[best]], np.median(steps[~cuts[best]])
    if np.median(between) <= LONGER * within or np.mean(between > within) < MOSTLY:
        return None
    if best:
        tied &= rows.steps(np.arange(n)) <= min(longest[best - 1], _reach(within, between))
    return np.append(0, np.cumsum(~tied))


def _beyond(moves: Array, rises: Array) -> Array:
    """Return some steps' squared lengths, less any part that the responses' changes explain."""
    if 4 * rises.shape[1] > len(rises):  # so many would explain anything
        return squares(moves)
    return np.minimum(squares(moves), squares(moves - rises @ np.linalg.lstsq(rises, moves)[0]))


def _irregularity(cuts: Mask) -> float:
    """Return the variance of some runs' lengths, over that of runs that end at random.

    Few runs are often regular by chance, so they are taken as less so than they look.
    """
    lengths = np.diff(np.flatnonzero(np.concatenate([[True], cuts, [True]])))
    mean = (len(cuts) + 1) / len(lengths)
    if len(lengths) < LEAST_SAMPLES or mean < 1.5:
        return np.inf
    return float(lengths.var() / (mean * (mean - 1)) * (1 + 2 * LEAST_SAMPLES / len(lengths)))


def _shared_values(rows: _Rows) -> Index | None:
    """See whether rows with one response are more alike than that response can explain.

    If it explained all, a row would be as near to the mean of two rows with the values on either
    side as it is to another with its own.
    """
    # Ties are shuffled, so that the order of the file has no say.
    order = np.lexsort([np.random.default_rng(0).random(len(rows.key)), rows.key])
    starts = np.flatnonzero(np.diff(rows.key[order], prepend=np.nan, append=np.nan) != 0)
    shared = _spread(every := np.flatnonzero(np.diff(starts)[1:-1] > 1) + 1)
    if not len(shared):
        return None
    first = order[starts[:-1]]
    sides = (
        np.add.outer([-1, 1], shared)
        if rows.y.shape[1] == 1
        else _either_side(rows.y[first], shared)
    )
    at = [first[shared], order[starts[shared] + 1], *first[sides]]
    (own, twin, below, above), y = map(rows.read, at), rows.y[at[0]] - rows.y[at[2:]].mean(axis=0)
    # A row's difference from a mean of two has 3/4 of the variance of that from one.
    within, between = squares(own - twin), _beyond(own - (below + above) / 2, y) * 4 / 3
    if np.mean(within == 0) * len(every) < MOSTLY * (len(starts) - 3):
        # Unless most values have an exact copy, those that do say nothing of the other ties.
        within, between = within[within > 0], between[within > 0]
    if len(within) < LEAST_SAMPLES - 2:
        return None
    # By chance it is the nearer half of the time, and 3 times as near at most a fifth of the time.
    nearer = within + rows.resolution < between / [[1], [ISOLATED]]
    by_chance = scipy.special.bdtrc(nearer.sum(axis=1) - 1, len(within), [1 / 2, 1 / 5])
    if not ((nearer.mean(axis=1) >= MOSTLY) & (by_chance < CHANCE)).any():
        return None
    reach = _reach(np.median(within), between) * rows.whole.width / rows.x.width
    reach = max(reach, rows.resolution)
    return _linked(rows, (rows.distances(part) <= reach for part in rows.parts))


def _either_side(values: Array, chosen: Index) -> Index:
    """Return the nearest other row to each of some rows, and the nearest to its mirror image."""
    values = ratio(values - values[0], values.std(axis=0))

    def nearest(points: Array) -> Index:
        distances = squares(values) - 2 * points @ values.T
        distances[np.arange(len(chosen)), chosen] = np.inf
        return np.asarray(distances.argmin(axis=1))

    near = nearest(values[chosen])
    return np.array([near, nearest(2 * values[chosen] - values[near])])


def _reach(within: float, between: Array) -> float:
    """Return the longest squared step in a sample, from the usual one and those between samples."""
    return float(max(2 * LONGER * within, np.sqrt(within * np.median(between))))


def _cliques(rows: _Rows) -> Index | None:
    """Look for rows with one response that are far nearer to each other than to any other row.

    Either most rows must be in such cliques, or a clique must be too tight for chance.
    """
    n, middle = len(rows.key), rows.parts[len(rows.parts) // 2]
    # Two rows at random are 2 apart in each predictor, squared. A next neighbour is no further.
    steps = rows.steps(rows.order)[np.diff(rows.key[rows.order]) == 0] / (2 * rows.x.width)
    may_have_copies = n <= AMPLE_ROWS * rows.whole.width and (steps < (n / CHANCE) ** -0.5).any()
    if not (may_have_copies or np.sum(steps < 1 / ISOLATED) > n / 5):
        return None
    isolation, _, dimension = first = _isolation(rows, middle)
    # In d dimensions, a next neighbour is t times as far by a chance of about 1 in t^d.
    least = ISOLATED ** max(2 / dimension, 1.0)
    if np.mean(isolation > least) <= 1 / 2:
        if not may_have_copies:
            return None
        least = (n / CHANCE) ** (2 / dimension)

    def links(part: Index) -> Mask:
        isolation, members, _ = first if part is middle else _isolation(rows, part)
        return np.asarray(members & (isolation > least)[:, None])

    return _linked(rows, map(links, rows.parts))


def _isolation(rows: _Rows, part: Index) -> tuple[Array, Mask, float]:
    """Return the greatest jump in each row's squared distances, and the rows before that jump.

    Also return the dimension in which the rows lie, from 1 to 4.
    """
    distances, key = rows.distances(part), rows.key[part]
    alike, scans = key == key[:, None], max(min(len(part) // LEAST_SAMPLES, MOST_SCANS), 2)
    nearest = np.sort(distances, axis=1)[:, 1 : max(scans, LEAST_SAMPLES) + 1]
    other = np.where(alike, np.inf, distances).min(axis=1, keepdims=True)
    jumps = nearest[:, 1:scans] / nearest[:, : scans - 1] * (nearest[:, : scans - 1] < other)
    radius = np.take_along_axis(nearest, jumps.argmax(axis=1)[:, None], axis=1)
    members = distances <= radius
    growth = np.median(nearest[:, -1] / nearest[:, nearest.shape[1] // 2 - 1])
    dimension = np.clip(np.log(4) / np.log(growth + 1e-9), 1, 4)
    return jumps.max(axis=1), members & members.T, float(dimension)


def _linked(rows: _Rows, near: Iterator[Mask]) -> Index:
    """Group the rows of each part that have one response and are joined by ``near`` pairs."""
    codes = np.arange(len(rows.key))
    for part, pairs in zip(rows.parts, near):
        one, other = part[np.array(np.nonzero(pairs & (rows.key[part] == rows.key[part, None])))]
        while (codes[one] != codes[other]).any():
            np.minimum.at(codes, np.append(one, other), codes[np.append(other, one)])
    return codes


def _spread(values: Array) -> Array:
    return values[:: len(values) // SAMPLED + 1]
