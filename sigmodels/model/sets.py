"""The smallest sets of predictors that can be shown to matter, at a family-wise error rate.

Correlated predictors can stand in for each other, so that none matters on its own. They are
clustered into a tree, which is descended while p x (all predictors / those in the set) stays
under alpha (Meinshausen, 2008). A share of alpha is kept for single predictors, since one strong
one among many that are independent can be lost in the large sets above it. On a curve, another
share is kept for trimming each band from its ends, since the tree may have cut through the peak.
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from sigmodels.linalg.arrays import Array, Index, column_squares, ratio, refuse_if_huge

FOR_SINGLES, FOR_TRIMMING = 0.2, 0.4
NEIGHBOURLY = 0.9  # the median correlation of neighbours from which the columns are a curve

PredictorSet = tuple[int, ...]
Split = Callable[[Index], list[Index]]


def significant_sets(
    x: Array, pvalue: Callable[[Index], float], singles: Index, alpha: float
) -> list[tuple[Index, float]]:
    """Return sets of the columns of x with their adjusted p-values, in the columns' order."""
    lengths = np.sqrt(column_squares(x))
    varying = np.flatnonzero(lengths)
    unit, p = ratio(x, lengths)[:, varying], len(varying)
    curve, tested = is_curve(unit), cache(lambda members: pvalue(varying[list(members)]))
    for_tree = 1 - FOR_SINGLES - FOR_TRIMMING * curve
    alone: list[PredictorSet] = [(j,) for j in np.flatnonzero(np.isin(varying, singles)).tolist()]
    found = {j: each for j in alone if (each := tested(j) * p / FOR_SINGLES) < alpha}
    split = cache(lambda: _into_runs(unit) if curve else _by_ward(unit))
    waiting = [(tuple(range(p)), 0.0)] if p else []
    while waiting:
        members, above = waiting.pop()
        if (adjusted := np.maximum(above, tested(members) * p / len(members) / for_tree)) < alpha:
            found[members] = min(adjusted, found.get(members, 1.0))
            parts = split()(np.array(members)) if len(members) > 1 else []
            waiting += [(tuple(part.tolist()), adjusted) for part in parts]
    smallest = [(members, found[members]) for members in _innermost(found, p)]
    if curve:
        factor = 2 * sum(len(members) > 1 for members, _ in smallest) / FOR_TRIMMING
        smallest = [_trimmed(*each, lambda run: factor * tested(run), alpha) for each in smallest]
    return [(varying[list(members)], float(adjusted)) for members, adjusted in smallest]


def _innermost(sets: Iterable[PredictorSet], p: int) -> list[PredictorSet]:
    """Return, in the columns' order, the sets that hold no other."""
    found, covered = [], np.zeros(p, bool)
    for members in sorted(sets, key=len):
        if not covered[list(members)].any():
            found.append(members)
        covered[list(members)] = True
    return sorted(found)


def _trimmed(
    run: PredictorSet, above: float, pvalue: Callable[[PredictorSet], float], alpha: float
) -> tuple[PredictorSet, float]:
    """Cut ever less from one end or the other, while what is left still matters.

    The first run to miss every true predictor lies to their left or to their right, so the
    sequence costs about two tests.
    """
    for share in 3, 8:
        while len(run) > 1:
            step = -(-len(run) // share)
            least, shorter = min((pvalue(each), each) for each in (run[step:], run[:-step]))
            if not least < alpha:
                break
            run, above = shorter, max(above, least)
    return run, above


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
