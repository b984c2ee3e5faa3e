"""Array types, idioms and tolerances that every layer shares."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

EPS = float(np.finfo(float).eps)
LOST_IN_SQUARES = 1e-13  # of a variance that was found from cross-products
EXACT_FIT = 1e-11  # of a response's length: a residual this small is rounding
DEPENDENT_RESPONSES = 1e-9  # a singular value of responses of unit length
UNSEEN = 1e-9  # of a fixed column's sum of squares: with less, some rows know nothing of it
TINY = 1e-300  # not relative: it only keeps a logarithm finite


def resolution(width: int) -> float:
    """Return the size, relative to the columns, below which a singular value is taken as 0."""
    return LOST_IN_SQUARES * max(width, 100)


Array = NDArray[Any]  # of floats; numpy's own annotations do not keep float64 through arithmetic
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]

MAX_BYTES = 4 * 2**30


class NotFinite(ValueError):
    """Raised by the pass over the rows when it meets a gap, an infinity or an overflow."""


def require_finite(sums_of_squares: Array) -> None:
    """Refuse data with gaps, infinities or values whose squares overflow."""
    if not np.isfinite(sums_of_squares).all():
        raise NotFinite("the data's squares overflow; rescale values larger than 1e150")


def ratio(top: Array | Mask | float, bottom: Array | float) -> Array:
    """Divide elementwise, giving 0 where the denominator is 0."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


def squares(a: Array) -> Array:
    """Sum the squares along the last axis."""
    return np.asarray(np.vecdot(a, a))


def column_squares(matrix: Array) -> Array:
    """Sum the squares down each column, reading in the order of memory."""
    by_column = matrix.strides[0] < matrix.strides[1]
    return squares(matrix.T) if by_column else np.asarray(np.einsum("ij,ij->j", matrix, matrix))


def thin_product(left: Array, right: Array) -> Array:
    """Multiply matrices that often meet in a single dimension, at which matmul is slow.

    A constant column gives a single row, to be broadcast.
    """
    if left.shape[-1] != 1:
        return left @ right
    constant = left.ndim == right.ndim == 2 and (left == left[:1]).all()
    return (left[:1] if constant else left) * right


def thin_solve(matrix: Array, right: Array) -> Array:
    """Solve, where the matrices are small and often 1 x 1."""
    return right / matrix if matrix.shape[-1] == 1 else np.linalg.solve(matrix, right)


def times(vectors: Array, matrix: Array) -> Array:
    """Multiply a batch of row vectors by one matrix."""
    if matrix.size > 3e4 and vectors.ndim == 3 and 1 < vectors.size / len(matrix) <= 5:
        # So few do not repay the copy that BLAS makes of the matrix, so they go one by one.
        return np.asarray((vectors[:, :, None] @ matrix)[:, :, 0])
    if vectors.ndim != 3 or len(vectors) <= 1 or not (vectors.size and matrix.size):
        return vectors @ matrix
    flat = vectors.reshape(-1, len(matrix))
    # BLAS is a fifth quicker with the few vectors on the right.
    product = (
        (matrix.T @ flat.T).T.copy() if len(flat) <= 64 and matrix.size > 10**5 else flat @ matrix
    )
    return product.reshape(len(vectors), -1, matrix.shape[1])


def qr_triangle(matrix: Array) -> Array:
    """Return the R of a QR decomposition: upper triangular, with the same cross-products."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def stack(arrays: Sequence[Array], length: int = 0) -> Array:
    """Stack arrays along a new first axis, padding the shorter ones with rows of zeros."""
    length = max(length, *map(len, arrays))
    if len(arrays) == 1 and len(arrays[0]) == length:
        return arrays[0][None]
    out = np.zeros((len(arrays), length, *arrays[0].shape[1:]))
    for slot, array in zip(out, arrays):
        slot[: len(array)] = array
    return out


@contextmanager
def unbuffered() -> Iterator[None]:
    """Keep numpy from copying the short rows of a view into a buffer, which halves its speed."""
    with np.errstate():  # which restores the buffer's size on the way out
        np.setbufsize(256)
        yield


def refuse_if_huge(what: str, shape: tuple[int, ...], way_out: str) -> None:
    """Refuse an array past the size limit before any of it is built."""
    size = 8 * math.prod(shape)
    if size > MAX_BYTES:
        dimensions = " x ".join(f"{length:,}" for length in shape)
        raise ValueError(
            f"{what} would be {dimensions} and take {size / 1e9:,.1f} GB, "
            f"past the limit of {MAX_BYTES / 1e9:.1f} GB; {way_out}"
        )


def orthonormal_basis(x: Array) -> Array:
    """Return one for the span of some columns, whatever their units."""
    u, s, _ = np.linalg.svd(ratio(x, np.sqrt(column_squares(x))), full_matrices=False)
    return np.asarray(u[:, s > 1e-8])


def mode_vectors(tensor: Array) -> list[Array]:
    """Return each mode's leading singular vector, signed to agree with the tensor."""
    unfoldings = (
        np.moveaxis(tensor, j, 0).reshape(size, -1) for j, size in enumerate(tensor.shape)
    )
    vectors = [np.linalg.svd(matrix, full_matrices=False)[0][:, 0] for matrix in unfoldings]
    vectors = [v * np.sign(v[np.abs(v).argmax()]) for v in vectors]
    vectors[0] = vectors[0] * (np.sign(np.vdot(reduce(np.multiply.outer, vectors), tensor)) or 1.0)
    return vectors
