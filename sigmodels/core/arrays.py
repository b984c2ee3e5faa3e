"""Array types, and the few array idioms that every layer shares."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPS = float(np.finfo(float).eps)
MAX_BYTES = 4 * 2**30


def ratio(top: Array | float, bottom: Array | float) -> Array:
    """Divide elementwise, giving 0 where the denominator is 0."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


def squares(a: Array) -> Array:
    """Sum the squares along the last axis."""
    return np.asarray(np.vecdot(a, a))


def times(vectors: Array, matrix: Array) -> Array:
    """Multiply a batch of row vectors by one matrix, in a single product."""
    *batch, width = vectors.shape
    return (vectors.reshape(math.prod(batch), width) @ matrix).reshape(*batch, matrix.shape[1])


def stack(arrays: Sequence[Array], length: int = 0) -> Array:
    """Stack arrays along a new first axis, padding the shorter ones with rows of zeros."""
    length = max(length, *map(len, arrays))
    if len(arrays) == 1 and len(arrays[0]) == length:
        return arrays[0][None]
    out = np.zeros((len(arrays), length, *arrays[0].shape[1:]))
    for slot, array in zip(out, arrays):
        slot[: len(array)] = array
    return out


def refuse_if_huge(what: str, shape: tuple[int, ...], way_out: str) -> None:
    """Refuse an array past the size limit before any of it is built."""
    size = 8 * math.prod(shape)
    if size > MAX_BYTES:
        dimensions = " x ".join(f"{length:,}" for length in shape)
        raise ValueError(
            f"{what} would be {dimensions} and take {size / 1e9:,.1f} GB, "
            f"past the limit of {MAX_BYTES / 1e9:.1f} GB; {way_out}"
        )
