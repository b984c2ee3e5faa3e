"""The small least-squares problem on which every method works."""

from dataclasses import dataclass

import numpy as np

from sigmodels.core.arrays import (
    EPS,
    Array,
    column_squares,
    outer,
    ratio,
    require_finite,
    squares,
    unbuffered,
)
from sigmodels.core.columns import Selection, block_length, blocks
from sigmodels.core.compress import (
    compress,
    compress_block,
    invert_triangle,
    least_singular_value,
    resolution,
)
from sigmodels.core.lazy import lazy
from sigmodels.core.rows import Rows, merge
from sigmodels.core.threads import in_parallel

MIN_TEST_DF = 5  # the fewest residual degrees of freedom on which an F test is worth making


@dataclass(frozen=True)
class Spectrum:
    """X = U diag(s) V' with the responses in those coordinates.

    Attributes
    ----------
    s : (m,) array
        The positive singular values, descending.
    axes : (m, p) array
        V'.
    z : (m, r) array
        U'Y.
    """

    s: Array
    axes: Array
    z: Array


@dataclass(frozen=True)
class FullModel:
    """The model with every direction, which splits the data into signal and residual.

    Attributes
    ----------
    x, z : (m, p) and (m, r) arrays
        X and Y in an orthonormal basis of the range of X.
    resid : (any, r) array
        Rows with the cross-products of the least-squares residuals.
    df : int
        The residual degrees of freedom.
    """

    x: Array
    z: Array
    resid: Array
    df: int

    @property
    def rank(self) -> int:
        """The rank m of X."""
        return len(self.z)


@dataclass(frozen=True)
class Problem:
    """Rows with the cross-products of the centred, whitened and scaled data.

    Attributes
    ----------
    x, y : (rows, p) and (rows, r) arrays
        Constant columns are exactly 0.
    x_squares : (p,) array
        The diagonal of A = X'X.
    x_mean, y_mean : (p,) and (r,) arrays
        The generalised least-squares means; 0 without an intercept.
    x_scale : (p,) array
        What each predictor was divided by.
    constant : array
        The whitened constant in the rows that were centred.
    weight : float
        1'P^-1 1, the precision of a mean; 0 without an intercept.
    nobs : int
        n.
    triangular : bool
        Whether [x y] is upper triangular.
    """

    x: Array
    y: Array
    x_squares: Array
    x_mean: Array
    y_mean: Array
    x_scale: Array
    constant: Array
    weight: float
    nobs: int
    triangular: bool

    @classmethod
    def of(cls, rows: Rows, scale: bool, root: Array | None = None) -> "Problem":
        """Centre and scale rows, after compressing them to a ``root`` if they are tall."""
        if root is None and rows.length > rows.width:
            root = compress(rows.read, rows.width, [slice(0, rows.length)]).root
        block = rows.all() if root is None else root.copy()
        uncentred = None if rows.intercept else merge([block[:, 1:]])
        constant = block[:, 0].copy()
        weight = float(constant @ constant)
        with np.errstate(invalid="ignore", over="ignore"):
            offset, data = _centre(constant, block[:, 1:])
            spread = column_squares(data)
        require_finite(spread)
        mean = rows.shift + offset
        flat = spread <= weight * (4 * EPS * np.abs(mean) + 1e-11 * np.abs(offset)) ** 2
        sd = np.sqrt(spread / max(rows.nobs - 1, 1))
        sd = np.where(flat, unit_of_constant(mean, rows.intercept), sd) if scale else 0 * sd + 1
        if uncentred is None:
            data[:, flat] = spread[flat] = 0.0
        else:
            data, spread, weight, mean = uncentred, squares(uncentred.T), 0.0, 0 * mean
        p = rows.n_predictors
        x, y, sd = data[:, :p], data[:, p:], sd[:p]
        if scale:
            x /= sd
        x_squares, tall = spread[:p] / sd**2, root is not None
        return cls(x, y, x_squares, mean[:p], mean[p:], sd, constant, weight, rows.nobs, tall)

    def centre(self, block: Array, shift: Array) -> tuple[Array, Array, Array]:
        """Split whitened rows [1 | X | Y], less ``shift``, into 1 and the problem's X and Y."""
        offset = np.append(self.x_mean, self.y_mean) - shift
        x, y = np.split(block[:, 1:] - outer(block[:, 0], offset), [len(self.x_mean)], axis=1)
        return block[:, 0], x / self.x_scale, y

    def describes(self, rows: Rows) -> bool:
        """Say whether some rows still have the sums, and the products with Y, that made this."""
        mix = ratio(np.cos(np.arange(len(self.y_mean))), np.sqrt(self.y_squares))
        offset = np.append(self.x_mean, self.y_mean) - rows.shift

        def products(at: Selection) -> Array:
            block, r = rows.read(at), len(mix)
            centred = (block[:, -r:] - np.outer(block[:, 0], offset[-r:])) @ mix
            return np.asarray(np.stack([centred, block[:, 0] * rows.intercept]) @ block[:, 1:])

        runs = list(blocks(slice(0, rows.length), block_length(rows.width)))
        with np.errstate(all="ignore"):
            found = sum(in_parallel(products, runs, 20 * rows.length * rows.width, "Reading rows"))
        probe = self.y @ mix
        expected = [np.append(probe @ self.x * self.x_scale, probe @ self.y), self.weight * offset]
        lengths = np.sqrt(np.append(self.x_squares * self.x_scale**2, self.y_squares))
        lengths += np.sqrt(self.weight) * (abs(offset) + 1e-5 * abs(rows.shift))  # for rounding
        slack = 1e-9 * np.outer([abs(mix) @ lengths[-len(mix) :], np.sqrt(self.weight)], lengths)
        return bool((np.abs(found - np.array(expected)) <= slack).all())

    @property
    def df_total(self) -> int:
        """The number of observations, less one for an intercept."""
        return self.nobs - (self.weight > 0)

    @property
    def max_rank(self) -> int:
        """The rank, or for wide data a bound on it that costs nothing to find."""
        n, p = self.x.shape
        return self.full.rank if p <= n else min(self.df_total, n)

    @lazy
    def y_squares(self) -> Array:
        """The total sum of squares of each response."""
        return squares(self.y.T)

    @lazy
    def wide(self) -> bool:
        """Whether there are enough predictors to fit any response exactly."""
        return bool(np.count_nonzero(self.x_squares) >= self.df_total)

    @lazy
    def testable(self) -> bool:
        """Whether the full model leaves enough residuals to estimate the error variance."""
        if self.full.df < MIN_TEST_DF:
            return False
        # Repeated rows leave degrees of freedom with no error in them.
        interpolates = (squares(self.full.resid.T) <= 1e-16 * self.y_squares).all()
        return not (interpolates and self.full.rank > self.full.df and not self.invertible)

    @lazy
    def invertible(self) -> bool:
        """Whether x is a triangle of full rank, so that no decomposition is needed."""
        p = self.x.shape[1]
        if not (self.triangular and 0 < p <= self.df_total):
            return False
        return least_singular_value(self.x[:p], self._rounding) > 1

    @lazy
    def square_x(self) -> Array:
        """X turned to have no more columns than rows: L in X = L Q', which keeps X X'."""
        n, p = self.x.shape
        if p <= n:
            return self.x
        return compress_block(self.x.T).root.T

    @lazy
    def full(self) -> FullModel:
        """The least-squares fit."""
        n, p = self.x.shape
        if self.invertible:
            return FullModel(self.x[:p], self.y[:p], self.y[p:], self.df_total - p)
        if p > n == self.df_total and least_singular_value(self.square_x.T) > self._rounding_norm:
            return FullModel(self.x, self.y, self.y[:0], 0)
        u = self._range
        z = u.T @ self.y
        return FullModel(u.T @ self.x, z, self.y - u @ z, self.df_total - len(z))

    @lazy
    def spectrum(self) -> Spectrum:
        """The singular value decomposition."""
        x, z = self.full.x, self.full.z
        square = self.square_x if x is self.x else x
        values, u = np.linalg.eigh(square @ square.T)
        if not len(x) or values[0] > 1e-5 * values[-1]:
            s, u = np.sqrt(values[::-1]), np.ascontiguousarray(u[:, ::-1])
        else:  # the eigenvalues of a square have lost too many digits
            u, s, axes = np.linalg.svd(square, full_matrices=False)
            if square is x:
                return Spectrum(s, axes, u.T @ z)
        return Spectrum(s, (u / s).T @ x, u.T @ z)

    @lazy
    def inverse_root(self) -> Array:
        """(m, p) rows G with G'G the pseudo-inverse of A."""
        if self.invertible:
            return invert_triangle(self.full.x).T
        return self.spectrum.axes / self.spectrum.s[:, None]

    @lazy
    def least_squares(self) -> Array:
        """(r, p) least-squares coefficients of least norm, for the scaled predictors."""
        z = self.full.z if self.invertible else self.spectrum.z
        return (z.T @ self.inverse_root) * (self.x_squares > 0)

    @lazy
    def _rounding(self) -> Array:
        """The length of what rounding alone can put in each column."""
        own = resolution(min(self.x.shape)) * np.sqrt(self.x_squares)
        from_mean = 4 * EPS * np.sqrt(self.weight) * np.abs(self.x_mean) / self.x_scale
        return np.where(own > 0, own + from_mean, 1.0)

    @property
    def _rounding_norm(self) -> float:
        return float(np.linalg.norm(self._rounding[self.x_squares > 0])) or 1.0

    @lazy
    def _range(self) -> Array:
        """An orthonormal basis of the range of x."""
        n, p = self.x.shape
        # Where columns can be judged one by one, the rank does not depend on their units.
        relative = self.square_x / self._rounding_norm if p > n else self.x / self._rounding
        u, s, _ = np.linalg.svd(relative, full_matrices=False)
        return u[:, s > 1][:, : self.df_total]


def unit_of_constant(value: Array, intercept: bool) -> Array:
    """Return what a constant column is scaled by: with no intercept to absorb it, its own size."""
    return np.where(intercept | (value == 0), 1.0, np.abs(value))


@unbuffered()
def _centre(constant: Array, data: Array) -> tuple[Array, Array]:
    """Return the means, and the data off the constant, in place and in one row fewer.

    A reflection turns the constant onto the first row, which is then dropped. Unlike
    subtracting the means, this leaves no dependent row behind.
    """
    norm = np.copysign(np.linalg.norm(constant), constant[0])
    along = constant @ data / norm
    rest = constant[1:]
    if rest.any():
        step = (along + data[0]) / (norm + constant[0])
        data[1:] -= outer(rest, step)
    return along / norm, data[1:]


@unbuffered()
def restore_rows(constant: Array, centred: Array, out: Array) -> None:
    """Undo the reflection that centred a problem, giving one centred row per observation."""
    norm = np.copysign(np.linalg.norm(constant), constant[0])
    along = constant[1:] @ centred / norm
    out[0] = -along
    np.subtract(centred, outer(constant[1:], along / (norm + constant[0])), out=out[1:])
