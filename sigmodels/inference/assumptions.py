"""Departures from independent errors of equal variance that are both clear and large."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sigmodels.inference.distributions import ScaledF, t_pvalue
from sigmodels.linalg.arrays import Array, ratio, squares

BLUNDERS = {
    "code": "{row} is {size:g} in several rows, far from its other values. If that stands for "
    '"missing", make it NaN, as with na_values=.',
    "totals": "The values in {row} are the totals of the other rows. Leave that row out.",
    "wild": "The value of {row} is far outside the range of all the others. Check it.",
}
# "sorted" is autocorrelation in rows that are sorted by the response.
DEPARTURES = (
    "autocorrelation",
    "sorted",
    "separation",
    "variance by level",
    "variance by fixed terms",
    "outlier",
    *BLUNDERS,
)
CLEAR = 0.002  # the level of each check, so that few summaries raise a false alarm
LARGE_CORRELATION, LARGE_RATIO, LARGE_RESIDUAL = 0.3, 1.5, 4.0


class Departure(NamedTuple):
    """One of the ``DEPARTURES``; its correlation, ratio of sds or size in sds; and any row."""

    kind: str
    size: float
    row: int = 0


def autocorrelation(errors: Array, y: Array) -> Iterator[Departure]:
    """Look at the correlation of each row's error with the next one's."""
    errors = errors - errors.mean()
    found = float(ratio(errors[1:] @ errors[:-1], squares(errors)))
    z = found * np.sqrt(len(y))
    if abs(found) > LARGE_CORRELATION and t_pvalue(z, np.array(np.inf)) < CLEAR:
        steps = np.diff(y)
        in_order = max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95
        yield Departure("sorted" if in_order else "autocorrelation", found)


def unequal_variance(errors: Array, fitted: Array, fixed: Array) -> Iterator[Departure]:
    """Regress the errors' sizes on the fitted values, and then on the fixed terms (Glejser)."""
    step = -(-len(errors) // 20_000)  # so many are enough to show anything large
    sizes = np.abs(errors[::step])
    for kind, columns in (("level", fitted[::step, None]), ("fixed terms", fixed[::step])):
        centred = columns - columns.mean(axis=0)
        if not 0 < centred.shape[1] < min(len(sizes) / 4, 100):
            continue
        coef, _, q, _ = np.linalg.lstsq(ratio(centred, np.sqrt(squares(centred.T))), sizes)
        trend, df = ratio(centred, np.sqrt(squares(centred.T))) @ coef, len(sizes) - q - 1
        tau = ratio(df * squares(trend), squares(sizes - sizes.mean() - trend))
        if q and ScaledF(int(q), int(q), int(df)).sf(float(tau)) < CLEAR:
            low, high = np.quantile(trend, [1 / 3, 2 / 3], method="nearest")
            spread = ratio(sizes[trend >= high].mean(), sizes[trend <= low].mean())
            if low == high:  # a small group against the rest
                spread = ratio(trend.max() + sizes.mean(), trend.min() + sizes.mean())
            if spread > LARGE_RATIO:
                yield Departure(f"variance by {kind}", float(spread))
                return


def outlier(errors: Array, df: float) -> Iterator[Departure]:
    """Set the largest error against the others, by Bonferroni's bound."""
    row = int(np.abs(errors).argmax())
    others = (squares(errors) - errors[row] ** 2) / (df - 1)
    t = errors[row] / np.sqrt(max(others, 1e-12 * errors[row] ** 2))
    if abs(t) > LARGE_RESIDUAL and len(errors) * t_pvalue(t, np.array(df - 1)) < CLEAR:
        yield Departure("outlier", float(t), row)
