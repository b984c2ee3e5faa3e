"""Columns whose labels form an axis: the ranges that ``...`` stands for, and an axis's jumps."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from sigmodels.tables.table import Table

_NUMBERED = re.compile(r"(.*?)(\d+(?:\.\d+)?)(\D*)")


def columns_from(first: str, last: str, table: Table) -> list[str]:
    """Return a range of columns: by number if the ends share a prefix, else by position."""
    start, stop = _NUMBERED.fullmatch(first), _NUMBERED.fullmatch(last)
    present = first in table and last in table
    if start and stop and start.group(1, 3) == stop.group(1, 3) and not (present and start[3]):
        axis = _numbered_like(start, table.labels)
        low, high = sorted([float(start[2]), float(stop[2])])
        # An end need not be a channel, but x1 + ... + x100 on fifty columns is a mistake.
        if present or not (start[1] or start[3]) or _spans(sorted(axis.values()), low, high):
            inside = [name for name, at in axis.items() if low <= at <= high]
            if inside:
                return sorted(inside, key=axis.__getitem__, reverse=float(start[2]) > low)
    table.require([first, last])
    order = list(table.labels)
    i, j = order.index(first), order.index(last)
    return order[i : j + 1] if i <= j else order[j : i + 1][::-1]


def jumps(names: Sequence[str]) -> list[int]:
    """Return the positions at which an even run of channels ends and another begins."""
    like = _NUMBERED.fullmatch(names[0])
    axis = _numbered_like(like, names) if like else {}
    if len(axis) < len(names) or len(names) < 3:
        return []
    steps = np.diff(list(axis.values()))
    sizes = np.abs(steps)
    # Real axes are rounded, or stretch slowly, so a step is judged by the five on either side.
    padded = np.pad(sizes, 5, constant_values=np.inf)
    largest = np.lib.stride_tricks.sliding_window_view(padded, 5).max(axis=1)
    usual = np.minimum(largest[:-6], largest[6:])
    usual[np.isinf(usual)] = np.quantile(sizes, 0.75, method="lower")
    backwards = np.sign(steps) != np.sign(np.median(steps))
    return (np.flatnonzero((sizes > 1.5 * usual) | backwards) + 1).tolist()


def _numbered_like(like: re.Match[str], names: Iterable[str]) -> dict[str, float]:
    pattern = re.compile(re.escape(like[1]) + r"(\d+(?:\.\d+)?)" + re.escape(like[3]))
    return {match[0]: float(match[1]) for match in map(pattern.fullmatch, names) if match}


def _spans(axis: list[float], low: float, high: float) -> bool:
    """Say whether two numbers are less than a step beyond the ends of an axis."""
    return len(axis) > 1 and 2 * axis[0] - axis[1] < low and high < 2 * axis[-1] - axis[-2]
