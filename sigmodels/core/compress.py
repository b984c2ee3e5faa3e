"""Many rows Z to one triangle R with R'R = Z'Z: the only step that reads all of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from sigmodels.core.arrays import Array, ratio
from sigmodels.core.columns import Selection, block_length, blocks, count
from sigmodels.core.threads import in_parallel, serial_blas
from sigmodels.core.whitening import Reader

# A Gram matrix loses digits as eps over the least eigenvalue of its unit-diagonal form.
ONE_PASS_EIGENVALUE = 1e-6
BLOCKS_PER_TASK = 8


@dataclass(frozen=True)
class Compression:
    """The triangle, and the cross-products of each group of rows on the way to it.

    Attributes
    ----------
    root : (q, q) array
        Upper triangular, with root'root = Z'Z.
    grams : (groups, q, q) array
        Group g has cross-products ``basis' grams[g] basis``.
    basis : (q, q) array or None
        Upper triangular; None, for the identity, where the data is well conditioned.
    sums, squares : (groups, q) arrays
        The first row and the diagonal of each group's cross-products.
    """

    root: Array
    grams: Array
    basis: Array | None
    sums: Array
    squares: Array

    @cached_property
    def total(self) -> Array:
        """The sum of the grams."""
        return np.asarray(self.grams.sum(axis=0))

    @cached_property
    def inverse_basis(self) -> Array:
        """What takes a row to the coordinates of the grams."""
        assert self.basis is not None
        return invert_triangle(self.basis)


def compress(read: Reader, width: int, groups: Sequence[Selection]) -> Compression:
    """Compress rows in one pass, or in two where their conditioning calls for it."""
    grams = _grams(read, width, groups)
    margins = grams[:, 0].copy(), np.diagonal(grams, axis1=1, axis2=2).copy()
    total = grams.sum(axis=0)
    norms = np.sqrt(total.diagonal())
    if not np.isfinite(norms).all():
        raise ValueError("the data's squares overflow; rescale values larger than 1e150")
    units = np.where(norms > 0, norms, 1.0)
    total /= units
    total /= units[:, None]
    np.fill_diagonal(total, 1.0)
    root = _well_conditioned_root(total)
    if root is not None:
        return Compression(root * norms, grams, None, *margins)

    # Shifted CholeskyQR2. The rough triangle makes the columns nearly orthonormal, and their Gram
    # matrix then holds what the first one lost. The shifts let dependent columns through.
    shift = np.eye(width) * max(width, 100)
    basis = np.linalg.cholesky(total + 1e-14 * shift, upper=True) * units
    inverse = invert_triangle(basis)
    grams = _grams(lambda rows: _times_triangle(read(rows), inverse), width, groups)
    root = np.linalg.cholesky(grams.sum(axis=0) + 1e-15 * shift, upper=True) @ basis
    return Compression(root * (norms > 0), grams, basis, *margins)


def resolution(width: int) -> float:
    """Return the size, relative to the columns, below which a singular value is taken as 0."""
    return 1e-13 * max(width, 100)


def invert_triangle(triangle: Array) -> Array:
    """Invert an upper triangular matrix."""
    with serial_blas:  # scipy has its own pool of threads, which would spin against numpy's
        return np.asarray(lapack.dtrtri(triangle.T, lower=1)[0].T)


def least_singular_value(triangle: Array) -> float:
    """Estimate the least singular value of an upper triangle, in O(q^2)."""
    reciprocal_condition = lapack.dpocon(triangle.T, 1.0, uplo="L")[0]
    return float(np.sqrt(reciprocal_condition))


def gram_root(gram: Array, units: Array) -> Array:
    """Return a triangle with the given cross-products, whose rounding is relative to ``units``."""
    unit_gram = ratio(ratio(gram, units), units[:, None])
    root = _well_conditioned_root(unit_gram)
    if root is None:
        with serial_blas:
            factor, pivots, rank, _ = lapack.dpstrf(unit_gram, tol=1e-13)
        factor[rank:] = 0.0
        root = np.linalg.qr(np.triu(factor)[:, np.argsort(pivots)], mode="r")
    return np.asarray(root * units)


def _well_conditioned_root(gram: Array) -> Array | None:
    try:
        root = np.linalg.cholesky(gram, upper=True)
    except np.linalg.LinAlgError:
        return None
    return root if least_singular_value(root) ** 2 > ONE_PASS_EIGENVALUE else None


def _times_triangle(block: Array, triangle: Array) -> Array:
    """Multiply by an upper triangle in panels, which skips most of its zeros."""
    out = np.empty_like(block)
    width = len(triangle)
    for panel in blocks(slice(0, width), max(width // 4 + 1, 32)):
        assert isinstance(panel, slice)
        np.matmul(block[:, : panel.stop], triangle[: panel.stop, panel], out=out[:, panel])
    return out


def _grams(read: Reader, width: int, groups: Sequence[Selection]) -> Array:
    length = max(block_length(width), 2 * width)  # fewer rows would not repay adding q x q
    total = sum(count(group) for group in groups)
    per_task = int(np.clip(-(-total // 4), min(length, 2 * width), BLOCKS_PER_TASK * length))
    if total * width < 2**17:
        per_task = max(total, 1)
    tasks = [(g, rows) for g, group in enumerate(groups) for rows in blocks(group, per_task)]

    def gram(task: tuple[int, Selection]) -> tuple[int, Array]:
        group, rows = task
        products = (block.T @ block for block in map(read, blocks(rows, length)))
        result = next(products)
        for product in products:
            result += product
        return group, result

    grams = np.zeros((len(groups), width, width))
    for group, result in in_parallel(gram, tasks, total * width * (width + 50), "Reading rows"):
        grams[group] += result
    return grams
