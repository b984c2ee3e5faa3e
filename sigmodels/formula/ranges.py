"""Columns whose labels form an axis: the ranges that ``...`` stands for, and an axis's jumps."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sigmodels.formula.views import LEAST_CHANNELS
from sigmodels.linalg.arrays import Array
from sigmodels.tables.channels import NUMBER
from sigmodels.tables.table import Table

_NUMBER_IN_ANY_STYLE = re.compile(r"(\d+(?:[.,_]\d+)?)")


def columns_from(first: str, last: str, table: Table) -> list[str]:
    """Return a range of columns: by number if the ends share a prefix, else by position."""
    ends, present = [NUMBER.split(first), NUMBER.split(last)], first in table and last in table
    if (j := _varying_number(ends)) is not None:
        prefix, suffix = "".join(ends[0][:j]), "".join(ends[0][j + 1 :])
        pattern = re.compile(re.escape(prefix) + NUMBER.pattern + re.escape(suffix))
        axis = {m[0]: float(m[1]) for m in map(pattern.fullmatch, table.labels) if m}
        low, high = sorted(float(end[j]) for end in ends)
        inside = [name for name, at in axis.items() if low <= at <= high]
        # An end need not be a channel, but x1 + ... + x100 on fifty columns is a mistake.
        near = not (prefix or suffix) or _spans(sorted(axis.values()), low, high)
        if inside and (not suffix if present else near):
            return sorted(inside, key=axis.__getitem__, reverse=float(ends[0][j]) > low)
    table.require([first, last])
    order = list(table.labels)
    i, j = order.index(first), order.index(last)
    return order[i : j + 1] if i <= j else order[j : i + 1][::-1]


def axis_of(names: Sequence[str]) -> Array | None:
    """Return the number in each of some labels; None if any has none."""
    parts = [NUMBER.split(name) for name in names]
    if (j := _varying_number(parts)) is None:  # as with 400,5 or vis400 beside nir900
        parts, j = [_NUMBER_IN_ANY_STYLE.split(name) for name in names], 1
    if len(names) < 3 or min(map(len, parts)) == 1:
        return None
    return np.array([float(re.sub("[,_]", ".", each[j])) for each in parts])


def strangers(names: Sequence[str]) -> list[str]:
    """Return the few labels, among many numbered channels, that are not spelt as a channel is."""
    spellings = [_NUMBER_IN_ANY_STYLE.sub("0", NUMBER.sub("0", name)) for name in names]
    counts = Counter(spellings)
    odd = [name for name, own in zip(names, spellings) if counts[own] < LEAST_CHANNELS]
    return odd if 2 * len(odd) < len(names) else []


def jumps(names: Sequence[str]) -> list[int]:
    """Return the positions at which an even run of channels ends and another begins."""
    if (axis := axis_of(names)) is None:
        return []
    steps = np.diff(axis)
    sizes = np.abs(steps)
    # Real axes are rounded, or stretch slowly, so a step is judged by the five on either side.
    padded = np.pad(sizes, 5, constant_values=np.inf)
    largest = np.lib.stride_tricks.sliding_window_view(padded, 5).max(axis=1)
    usual = np.minimum(largest[:-6], largest[6:])
    usual[np.isinf(usual)] = np.quantile(sizes, 0.75, method="lower")
    backwards = np.sign(steps) != np.sign(np.median(steps))
    return (np.flatnonzero((sizes > 1.5 * usual) | backwards) + 1).tolist()


def _varying_number(labels: list[list[str]]) -> int | None:
    """Return where the one number is in which some split labels differ, if that is all."""
    varying = [j for j, parts in enumerate(zip(*labels)) if len(set(parts)) > 1]
    alike = len(set(map(len, labels))) == len(varying) == 1
    return varying[0] if alike and varying[0] % 2 else None


def _spans(axis: list[float], low: float, high: float) -> bool:
    """Say whether two numbers are less than a step beyond the ends of an axis."""
    return len(axis) > 1 and 2 * axis[0] - axis[1] < low and high < 2 * axis[-1] - axis[-2]


def wavelengths(labels: Sequence[object]) -> list[float] | None:
    """Return the one number in which some labels differ; None if they are no spectrum's."""
    parts = [NUMBER.split(str(label)) for label in labels]
    varying = [j for j, column in enumerate(zip(*parts)) if len(set(column)) > 1]
    if len(set(map(len, parts))) != 1 or len(varying) != 1 or not varying[0] % 2:
        return None
    is_lag = parts[0][varying[0] - 1].endswith(("shift(", "diff("))
    return None if is_lag else [float(part[varying[0]]) for part in parts]
