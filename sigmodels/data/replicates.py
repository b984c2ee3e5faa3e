"""Finding replicates that have not been labelled: scans of one sample, or rows entered twice.

They have the same value of a continuous response. So, by chance, do other rows; what tells them
apart is that their predictors are far closer than those of rows with the next value up.
"""

import numpy as np

from sigmodels.linalg.arrays import Array, Index, ratio, squares
from sigmodels.linalg.rows import Columns

LEAST_VALUES = 8  # with fewer, the response is a class or a count
MOST_SCANS = 64  # and so it is if more rows than this commonly share a value
MOST_PAIRS, MOST_COLUMNS = 200, 100


def find_replicates(x: Columns, y: Array) -> Index | None:
    """Return each row's group, numbered in order of appearance, or None if there are none."""
    key, n = y @ np.cos(np.arange(y.shape[1]) ** 2.0) if y.shape[1] > 1 else y[:, 0], len(y)
    tied = np.diff(np.sort(key)) == 0
    if not tied.any() or n - tied.sum() < max(LEAST_VALUES, n / MOST_SCANS):
        return None
    order = np.argsort(key, kind="stable")
    # Some of a wide row's columns show as well as all whether it is close to another.
    whole, x = x, x.thinned(MOST_COLUMNS)
    sd = _sd(x)

    def distances(at: Index, x: Columns = x, sd: Array = sd) -> Array:
        return squares(ratio(x.read(order[at]) - x.read(order[at + 1]), sd)) / max(x.width, 1)

    same, different = (np.sort(distances(_spread(np.flatnonzero(at)))) for at in (tied, ~tied))
    closer = 1 - np.mean(np.searchsorted(different, same, side="right")) / len(different)
    error = np.sqrt((1 / len(same) + 1 / len(different)) / 12)  # of Mann and Whitney's statistic
    if closer < max(0.8, 0.5 + 4 * error):
        # Not ties in general, then; but some rows may be all but copies. Beside many rows for
        # each predictor a few such do no harm.
        near = np.quantile(different, 0.05) / 400
        if not near or n > 50 * whole.width:
            return None
        order = np.lexsort([_fingerprints(x, sd), key])
        tied[tied] = distances(np.flatnonzero(tied)) < near
        if tied.any() and x is not whole:
            tied[tied] = distances(np.flatnonzero(tied), whole, _sd(whole)) < near
    if not tied.any() or _is_designed(
        _fingerprints(whole, sd if x is whole else np.ones(whole.width)), key
    ):
        return None
    codes = np.empty(n, np.intp)
    codes[order] = np.append(0, np.cumsum(~tied))
    return in_order_of_appearance(codes)


def in_order_of_appearance(codes: Index) -> Index:
    """Renumber codes 0, 1, ... by the row in which each first appears."""
    return np.asarray(np.argsort(np.argsort(np.unique(codes, return_index=True)[1]))[codes])


def _fingerprints(x: Columns, sd: Array) -> Array:
    """Return a number for each row that only its copies share."""
    mix = ratio(np.cos(np.arange(x.width) ** 2.0), sd)
    return x.map(lambda block: np.sum(block * mix, axis=1), 0 * sd)


def _is_designed(fingerprints: Array, key: Array) -> bool:
    """Say whether equal predictors often have unequal responses, so that copies are just chance."""
    order = np.lexsort([key, fingerprints])
    same_x, same_y = np.diff(fingerprints[order]) == 0, np.diff(key[order]) == 0
    return bool(np.sum(same_x & ~same_y) > np.sum(same_x & same_y) / 10 + 2)


def _sd(x: Columns) -> Array:
    return np.asarray(x.read(_spread(np.arange(len(x)))).std(axis=0))


def _spread(positions: Index) -> Index:
    return positions[:: -(-len(positions) // MOST_PAIRS)]
