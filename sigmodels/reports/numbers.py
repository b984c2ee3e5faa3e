"""Numbers as a report writes them, in its tables and its plots alike."""

import math
from collections.abc import Callable

Writer = Callable[[float], str]


def number(value: float, digits: int = 4) -> str:
    """Write a number of any size to some significant digits, or whole if it is under a million."""
    if not math.isfinite(value) or value == 0:
        return "" if math.isnan(value) else f"{value + 0.0:g}"
    if 1e-3 <= abs(value) < 1e6:
        return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return f"{value:.{digits - 1}e}"


def probability(p: float) -> str:
    """Write a p-value."""
    return (
        "" if math.isnan(p) else f"{p:.4f}" if p >= 1e-3 else f"{p:.1e}" if p >= 1e-99 else "<1e-99"
    )


def percent(share: float) -> str:
    """Write a share."""
    return "" if math.isnan(share) else f"{share:z.1%}"


def r_squared(share: float) -> str:
    """Write an R-squared or a Q2, whose fourth decimal matters in a good calibration."""
    return f"{share:z.4f}" if math.isfinite(share) else ""
