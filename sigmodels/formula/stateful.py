"""Transforms that learn from the training rows, by patsy's protocol, and their state as data."""

from typing import Any

import numpy as np
import patsy
from patsy.mgcv_cubic_splines import CC, CR, TE
from patsy.splines import BS

from sigmodels.linalg.arrays import Array, Mask, ratio

State = dict[str, Any]

# Our names for what patsy's splines learn, and patsy's own.
_SPLINE_STATE = {"knots": "_all_knots", "degree": "_degree", "constraints": "_constraints"}


class Undefined(ValueError):
    """Raised by a transform that has no value for some ``rows``."""

    def __init__(self, why: str, rows: Mask) -> None:
        super().__init__(why, rows)
        self.why, self.rows = why, rows

    def __str__(self) -> str:
        return f"{self.why}, at position {self.rows.argmax()}"


class Center:
    """Subtract the training rows' mean."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Array = np.zeros(())

    def memorize_chunk(self, x: Any) -> None:
        """Add training rows to the mean."""
        self.count += len(x)
        step = np.mean(np.asarray(x, dtype=float), axis=0) - self.mean
        self.mean = np.asarray(self.mean + step * (len(x) / self.count))

    def memorize_finish(self) -> None:
        """Do nothing; the protocol asks for this step."""

    def transform(self, x: Any) -> Any:
        """Centre rows."""
        return x - self.mean


class Standardize(Center):
    """Subtract the training rows' mean, and divide by their standard deviation."""

    def __init__(self) -> None:
        super().__init__()
        self.sum_of_squares: Array = np.zeros(())

    def memorize_chunk(self, x: Any, *options: Any, **named: Any) -> None:
        """Add training rows to the mean, and to the sum of squares about it."""
        x, before, count = np.asarray(x, dtype=float), self.mean, self.count
        super().memorize_chunk(x)
        moved = count * (before - self.mean) ** 2
        total = self.sum_of_squares + moved + np.sum((x - self.mean) ** 2, axis=0)
        self.sum_of_squares = total * (total > self.count * (1e-14 * self.mean) ** 2)

    def transform(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Any:
        """Standardize rows. A constant column becomes 0."""
        x = x - self.mean * center
        return x * ratio(1.0, np.sqrt(self.sum_of_squares / (self.count - ddof))) if rescale else x


class BSpline(BS):
    """patsy's B-spline, which says which rows lie outside its knots."""

    def transform(self, x: Any, *options: Any, **named: Any) -> Any:
        """Return the basis."""
        at = np.ravel(x)
        if (outside := (at < self._all_knots[0]) | (at > self._all_knots[-1])).any():
            raise Undefined("bs() met a value outside its knots", outside)
        return super().transform(x, *options, **named)


_OURS = {patsy.state.Center: Center, patsy.state.Standardize: Standardize, BS: BSpline}


def transform_class(function: Any) -> type | None:
    """Return the class behind a stateful transform, or None for any other function."""
    kind = getattr(function, "__patsy_stateful_transform__", None)
    return _OURS.get(kind, kind)


def state_of(transform: Any) -> State:
    """Return what a transform has learned."""
    found = vars(transform)
    if isinstance(transform, BS | CC | CR | TE):
        state = {ours: found[theirs] for ours, theirs in _SPLINE_STATE.items() if theirs in found}
        return {name: "none" if value is None else value for name, value in state.items()}
    return dict(found)


def restored(kind: type, state: State) -> Any:
    """Return a transform that has learned this state."""
    transform = kind()
    if isinstance(transform, BS | CC | CR | TE):
        state = {
            _SPLINE_STATE[name]: None if isinstance(value, str) else value
            for name, value in state.items()
        }
    vars(transform).update(state)
    return transform
