"""Many rows D to one triangle R with R'R = D'D, in a pass or two over the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from sigmodels.linalg.arrays import LOST_IN_SQUARES, Array, qr_triangle, ratio, require_finite
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Reader, Selection, block_length, blocks, count
from sigmodels.linalg.threads import WORTH_THREADS, in_parallel, with_serial_blas, workers

# A Gram matrix loses digits as eps over the least eigenvalue of its unit-diagonal form.
ONE_PASS_EIGENVALUE = 1e-6
BLOCKS_PER_TASK = 16
IN_CACHE = 2**21  # cells; so few may be copied, and gone over many times


@dataclass(frozen=True)
class Compression:
    """The triangle, and the cross-products of each group of rows on the way to it.

    Attributes
    ----------
    root : (q, q) array
        Upper triangular, with root'root = D'D; or only its leading rows, where no more is needed.
    grams : (groups, q, q) array
        Group g has cross-products ``basis' grams[g] basis``.
    total : (q, q) array
        Their sum.
    basis : (q, q) array or None
        Upper triangular; None, for the identity, where the data is well conditioned.
    sums, squares : (groups, lead, q) and (groups, q) arrays
        The leading rows and the diagonal of each group's cross-products.
    diagonal : (p,) array or None
        The predictors' cross-products, if they have no others.
    """

    root: Array
    grams: Array
    total: Array
    basis: Array | None
    sums: Array
    squares: Array
    diagonal: Array | None = None

    @lazy
    def inverse_basis(self) -> Array:
        """What takes a row to the coordinates of the grams."""
        assert self.basis is not None
        return invert_triangle(self.basis)


def compress(read: Reader, width: int, groups: Sequence[Selection], lead: int = 1) -> Compression:
    """Compress groups of rows, reading them a block at a time."""
    return _compress(
        lambda change: _grams(lambda rows: change(read(rows)), width, groups), width, lead
    )


def root_of(block: Array) -> Array:
    """Return just the triangle, of rows that are already in one array."""
    n, q = block.shape
    if n >= q and block.size <= IN_CACHE:
        # Reflections cost as much as two Gram matrices, and hold every digit at once.
        if n > 3 * q:
            with np.errstate(invalid="ignore", over="ignore"):
                gram = block.T @ block
            require_finite(gram.diagonal())
            if (root := _one_pass_root(gram)) is not None:
                return root
        reflected = with_serial_blas(lambda: lapack.dgeqrt(min(q, 32), block)[0], n * q * q)
        root = np.triu(reflected[:q])
        root *= np.where(root.diagonal() < 0, -1.0, 1.0)[:, None]
        return root

    def gram_of(change: Callable[[Array], Array]) -> Array:
        changed = change(block)
        return (changed.T @ changed)[None]

    return _compress(gram_of, q, 0).root


def cross_products(read: Reader, width: int, groups: Sequence[Selection], lead: int) -> Compression:
    """Make one pass whatever the conditioning, which leaves digits enough for restricted fits."""
    grams = _grams(read, width, groups)
    return Compression(np.zeros((0, width)), grams, grams.sum(axis=0), None, *_margins(grams, lead))


def as_diagonal(block: Array, orthogonal: slice) -> Compression:
    """Describe rows whose first column is orthogonal to the rest, and some to each other."""
    gram, own = block.T @ block, np.arange(block.shape[1])[orthogonal]
    top = gram[:1] / np.sqrt(gram[0, 0])
    return Compression(top, gram[None], gram, None, *_margins(gram[None], 1), gram[own, own])


def _margins(grams: Array, lead: int) -> tuple[Array, Array]:
    return grams[:, :lead].copy(), np.diagonal(grams, axis1=1, axis2=2).copy()


def _one_pass_root(gram: Array) -> Array | None:
    """Return the Cholesky root, if that is well enough conditioned. Columns may be 0."""
    norms = np.sqrt(gram.diagonal())
    root = _well_conditioned_root(
        gram if norms.all() else gram + np.diag(norms == 0), np.where(norms > 0, norms, 1.0)
    )
    if root is not None:
        root[:, norms == 0] = 0.0
    return root


def _compress(
    one_pass: Callable[[Callable[[Array], Array]], Array], width: int, lead: int
) -> Compression:
    """Make one pass, or two where the rows' conditioning calls for it."""
    grams = one_pass(lambda block: block)
    margins, total = _margins(grams, lead), grams.sum(axis=0) if len(grams) > 1 else grams[0]
    if (root := _one_pass_root(total)) is not None:
        return Compression(root, grams, total, None, *margins)
    norms = np.sqrt(total.diagonal())
    units = np.where(norms > 0, norms, 1.0)

    # Shifted CholeskyQR2. The rough triangle makes the columns nearly orthonormal, and their Gram
    # matrix then holds what the first one lost. The shifts let dependent columns through.
    shift = max(width, 100)
    basis = np.linalg.cholesky(total + np.diag(1e-14 * shift * units**2), upper=True)
    inverse = invert_triangle(basis)
    grams = one_pass(lambda block: _times_triangle(block, inverse))
    total = grams.sum(axis=0)
    root = np.linalg.cholesky(total + 1e-15 * shift * np.eye(width), upper=True) @ basis
    return Compression(root * (norms > 0), grams, total, basis, *margins)


def invert_triangle(triangle: Array) -> Array:
    """Invert an upper triangular matrix."""
    # scipy has its own pool of threads, which would spin against numpy's.
    inverse, _ = with_serial_blas(lambda: lapack.dtrtri(triangle.T, lower=1), len(triangle) ** 3)
    return np.asarray(inverse.T)


def least_singular_value(triangle: Array, units: Array | float = 1.0) -> float:
    """Estimate the least singular value of an upper triangle / ``units``, by inverse iteration."""
    lower, vector = np.asfortranarray(triangle.T), np.cos(np.arange(len(triangle)) ** 2.0)
    with np.errstate(all="ignore"):
        for _ in range(2):
            vector = blas.dtrsv(lower, units * vector / np.sqrt(vector @ vector), lower=1)
            vector = units * blas.dtrsv(lower, vector, lower=1, trans=1)
        estimate = float((vector @ vector) ** -0.25)
    return estimate if estimate > 0 else 0.0


def gram_root(gram: Array, units: Array) -> Array:
    """Return a triangle with the given cross-products, whose rounding is relative to ``units``."""
    unit_gram = ratio(ratio(gram, units), units[:, None])
    root = _well_conditioned_root(unit_gram)
    if root is None:
        factor, pivots, rank, _ = with_serial_blas(
            lambda: lapack.dpstrf(unit_gram, tol=LOST_IN_SQUARES), len(gram) ** 3
        )
        factor[rank:] = 0.0
        root = qr_triangle(np.triu(factor)[:, np.argsort(pivots)])
    return np.asarray(root * units)


def _well_conditioned_root(gram: Array, units: Array | float = 1.0) -> Array | None:
    try:
        root = np.linalg.cholesky(gram, upper=True)
    except np.linalg.LinAlgError:
        return None
    return root if least_singular_value(root, units) ** 2 > ONE_PASS_EIGENVALUE else None


def _times_triangle(block: Array, triangle: Array) -> Array:
    """Multiply by an upper triangle in panels, which skips most of its zeros."""
    out = np.empty_like(block)
    width = len(triangle)
    for panel in blocks(slice(0, width), max(width // 4 + 1, 32)):
        assert isinstance(panel, slice)
        np.matmul(block[:, : panel.stop], triangle[: panel.stop, panel], out=out[:, panel])
    return out


def _grams(read: Reader, width: int, groups: Sequence[Selection]) -> Array:
    length = max(2 * block_length(width), 4 * width)  # fewer rows would not repay adding q x q
    total = sum(map(count, groups))
    flops = total * width * (width + 50)
    # Equal tasks, enough to share among the threads and to show progress.
    pieces = (1 if flops < WORTH_THREADS else workers()) * (1 + total // (length * BLOCKS_PER_TASK))
    per_task = -(-total // min(pieces, max(total // width, 1)))
    tasks = [(g, rows) for g, group in enumerate(groups) for rows in blocks(group, per_task)]
    grams = np.empty((len(groups), width, width))
    first = {group: number for number, (group, _) in reversed(list(enumerate(tasks)))}

    def gram(number: int) -> Array:
        group, rows = tasks[number]
        result = grams[group] if first[group] == number else np.empty((width, width))
        with np.errstate(invalid="ignore", over="ignore"):
            for step, block in enumerate(map(read, blocks(rows, length))):
                if step:
                    result += block.T @ block
                else:
                    np.matmul(block.T, block, out=result)
                require_finite(result.diagonal())
        return result

    for number, result in enumerate(in_parallel(gram, range(len(tasks)), flops, "Reading rows")):
        if first[tasks[number][0]] != number:
            grams[tasks[number][0]] += result
    return grams


def orthonormalised(block: Array) -> Array:
    """Return the Q of a QR decomposition, by blocks of reflections."""
    n, q = block.shape

    def reflected() -> Array:
        vectors, factors, _ = lapack.dgeqrt(min(q, 32), block)
        return lapack.dgemqrt(vectors, factors, np.eye(n, q, order="F"), overwrite_c=True)[0]

    return np.asarray(with_serial_blas(reflected, 4 * n * q * q))
