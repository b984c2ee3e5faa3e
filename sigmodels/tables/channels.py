"""Labels that are the same channel, though two files round or write its number differently."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:[eE][-+]\d+)?)")
CLOSE = 0.05  # of the step to the next channel


def same_channels(wanted: Sequence[str], labels: Iterable[str]) -> dict[str, str]:
    """Return, for those names that have one, the label that is the same but for its rounding."""
    axes: dict[tuple[str, str], list[tuple[float, str]]] = {}
    for label in labels:
        if len(parts := NUMBER.split(label)) == 3:
            axes.setdefault((parts[0], parts[2]), []).append((float(parts[1]), label))
    ordered = {key: tuple(map(np.array, zip(*sorted(axis)))) for key, axis in axes.items()}
    found = {}
    for name in wanted:
        if (
            len(parts := NUMBER.split(name)) == 3
            and len(axes.get(key := (parts[0], parts[2]), ())) > 1
        ):
            (numbers, own), number = ordered[key], float(parts[1])
            at = int(np.searchsorted(numbers, number))
            near = np.arange(max(at - 2, 0), min(at + 2, len(numbers)))
            nearest, second = near[np.argsort(abs(numbers[near] - number))[:2]]
            off, step = abs(numbers[nearest] - number), abs(numbers[nearest] - numbers[second])
            if off <= _rounding(name, own[nearest]) and off < CLOSE * step:
                found[name] = str(own[nearest])
    return found


def _rounding(*labels: str) -> float:
    """Return a unit in the last place of the shorter number, or what float32 loses."""
    numbers = [Decimal(NUMBER.split(label)[1]) for label in labels]
    places = [int(number.as_tuple().exponent) for number in numbers]
    return 0.0 if places == [0, 0] else max(10.0 ** max(places), 1e-6 * float(numbers[0]))
