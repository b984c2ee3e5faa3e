"""The smallest sets of predictors that can be shown to matter, at a family-wise error rate.

Correlated predictors can stand in for each other, so that none matters on its own. They are
clustered into a tree, which is descended while p x (all predictors / those in the set) stays
under alpha (Meinshausen, 2008). A share of alpha is kept for single predictors, since one strong
one among many that are independent can be lost in the large sets above it.
"""

from collections.abc import Callable, Iterable

import numpy as np

from sigmodels.linalg.arrays import Array, Index, column_squares, ratio, refuse_if_huge

FOR_SINGLES = 0.2
NEIGHBOURLY = 0.9  # the median correlation of neighbours from which the columns are a curve

Split = Callable[[Index], list[Index]]


def significant_sets(
    x: Array, pvalue: Callable[[Index], float], singles: Iterable[int], alpha: float
) -> list[tuple[Index, float]]:
    """Return sets of the columns of x with their adjusted p-values, in the columns' order."""
    lengths = np.sqrt(column_squares(x))
    varying = np.flatnonzero(lengths)
    unit, p = ratio(x, lengths)[:, varying], len(varying)
    alone = {int(j): pvalue(np.array([j])) for j in singles if lengths[j]}
    found = {(j,): each * p / FOR_SINGLES for j, each in alone.items()}
    split: Split | None = None
    waiting = [(np.arange(p), 0.0)] if p else []
    while waiting:
        members, above = waiting.pop()
        key = tuple(varying[members].tolist())
        own = alone[key[0]] if len(key) == 1 and key[0] in alone else pvalue(varying[members])
        if own == own and (adjusted := max(above, own * p / len(key) / (1 - FOR_SINGLES))) < alpha:
            found[key] = np.fmin(adjusted, found.get(key, 1.0))
            if len(key) > 1:
                split = split or (_into_runs(unit) if is_curve(unit) else _by_ward(unit))
                waiting += [(part, adjusted) for part in split(members)]
    smallest, covered = [], np.zeros(x.shape[1], bool)
    for key in sorted((key for key in found if found[key] < alpha), key=len):
        if not covered[list(key)].any():
            smallest.append(key)
        covered[list(key)] = True
    return [(np.array(key), float(found[key])) for key in sorted(smallest)]


def is_curve(unit: Array) -> bool:
    """Say whether columns of unit length are like a spectrum's, each close to the next."""
    return unit.shape[1] > 20 and np.median(np.vecdot(unit.T[1:], unit.T[:-1])) > NEIGHBOURLY


def _into_runs(unit: Array) -> Split:
    """Cut a run of columns where that leaves the least of Ward's criterion on 1 - r^2."""

    def split(members: Index) -> list[Index]:
        step = -(-len(members) // 1024)  # a long curve is smooth enough to be thinned
        part = unit[:, members[::step]]
        alike, count = np.tril(part.T @ part, -1) ** 2, np.arange(1, part.shape[1])
        before = np.cumsum(alike.sum(axis=1))[:-1] / count
        after = np.cumsum(alike.sum(axis=0)[::-1])[:-1] / count
        return np.split(members, [step * (1 + int(np.argmax(before + after[::-1])))])

    return split


def _by_ward(unit: Array) -> Split:
    from scipy.cluster.hierarchy import linkage, to_tree
    from scipy.spatial.distance import squareform

    p = unit.shape[1]
    refuse_if_huge("the predictors' correlations", (2, p, p), "test terms with anova()")
    distances = np.sqrt(np.maximum(1 - squareform(unit.T @ unit, checks=False) ** 2, 0.0))
    nodes = {(0, p): to_tree(linkage(distances, "ward"))}  # by first member and size

    def split(members: Index) -> list[Index]:
        node = nodes[members[0], len(members)]
        parts = [np.sort(child.pre_order()) for child in (node.left, node.right)]
        nodes.update({(s[0], len(s)): c for s, c in zip(parts, (node.left, node.right))})
        return parts

    return split
