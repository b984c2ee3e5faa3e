"""The small least-squares problem on which every method works."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.linalg import qr

from sigmodels.linalg.arrays import (
    EPS,
    EXACT_FIT,
    Array,
    column_squares,
    ratio,
    require_finite,
    resolution,
    squares,
    thin_product,
    thin_solve,
    unbuffered,
)
from sigmodels.linalg.compress import (
    IN_CACHE,
    compress,
    invert_triangle,
    least_singular_value,
    root_of,
)
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Rows, Selection, block_length, blocks, merge
from sigmodels.linalg.threads import in_parallel, with_serial_blas

MIN_TEST_DF = 5  # the fewest residual degrees of freedom on which an F test is worth making
LARGE = 256


class SVD(NamedTuple):
    """X = U diag(s) axes, with the m positive singular values descending, and z = U'Y."""

    s: Array
    axes: Array
    z: Array


class Eigen(NamedTuple):
    """X's singular values and left vectors U, and U'Y, from the eigenvectors of X X'.

    That is several times quicker than an SVD, but leaves the smallest values with few digits.
    """

    s: Array
    u: Array
    z: Array


@dataclass(frozen=True)
class LeastSquares:
    """Rows with the cross-products of whitened X and Y, once Z has been taken from them.

    Where Z is the intercept, that is centring, and the regressions on Z are the means.

    Attributes
    ----------
    x, y : (rows, p) and (rows, r) arrays
        X is scaled if that was asked. Columns that Z explains are exactly 0.
    x_squares, x_sd, x_scale : (p,) arrays
        The diagonal of A = X'X; each predictor's standard deviation, and what it was divided by.
    x_on_fixed, y_on_fixed : (f, p) and (f, r) arrays
        The regressions on Z, as the rows have shifted it, in original units.
    fixed_root : (f, f) array
        A triangle with the cross-products of Z.
    constant : array
        The first column of the rows that this was made from: as a rule, the whitened constant.
    nobs : int
        n.
    triangular : bool
        Whether [x y] is upper triangular.
    n_added : int
        The number of rows that are no observations, and yet may raise the rank.
    """

    x: Array
    y: Array
    x_squares: Array
    x_sd: Array
    x_scale: Array
    x_on_fixed: Array
    y_on_fixed: Array
    fixed_root: Array
    constant: Array
    nobs: int
    triangular: bool
    n_added: int = field(default=0, kw_only=True)

    @classmethod
    def of(cls, rows: Rows, power: float = 0.0, root: Array | None = None) -> "LeastSquares":
        """Take Z from rows, or from their triangular ``root``, and divide X by sd^``power``."""
        if root is None and rows.length > rows.width and not stays_in_rows(rows):
            root = compress(rows.read, rows.width, [slice(0, rows.length)]).root
        block, f, lead = rows.all() if root is None else root.copy(), rows.n_fixed, rows.x.start
        as_given, constant = None if f else merge([block[:, 1:]]), block[:, 0].copy()
        with np.errstate(invalid="ignore", over="ignore"):
            top = _reflect(block, lead) if root is None else block[:lead]
            data = block[lead:, lead:]
            spread = column_squares(data)
        require_finite(spread)
        on_fixed = thin_solve(top[:, :lead], top[:, lead:])
        on_fixed[0] += rows.shift[lead - 1 :]
        sizes = (
            np.sqrt(column_squares(a))
            for a in (thin_product(top[:, :lead], on_fixed), top[:, lead:])
        )
        flat = spread <= (4 * EPS * next(sizes) + EXACT_FIT * next(sizes)) ** 2
        p, sd = rows.n_predictors, np.sqrt(spread / max(rows.nobs - 1, 1))
        sd = np.where(flat, unit_of_constant(on_fixed[0], f), sd)[:p]
        scale = sd**power
        if as_given is None:
            data[:, flat] = spread[flat] = 0.0
        else:
            data, spread = as_given, squares(as_given.T)
        if power:
            data[:, :p] /= scale
        return cls(
            x=data[:, :p],
            y=data[:, p:],
            x_squares=spread[:p] / scale**2,
            x_sd=sd,
            x_scale=scale,
            x_on_fixed=on_fixed[:f, :p],
            y_on_fixed=on_fixed[:f, p:],
            fixed_root=top[:f, :f],
            constant=constant,
            nobs=rows.nobs,
            triangular=root is not None,
        )

    def scaled(self, scale: Array) -> Self:
        """Return the problem with each predictor, in its original units, divided by ``scale``."""
        factor = self.x_scale / scale
        if (factor == 1).all():
            return self
        other = replace(
            self, x=self.x * factor, x_squares=self.x_squares * factor**2, x_scale=scale
        )
        if "in_range" in vars(self):  # the range of X, and so its rank, is not changed
            vars(other)["invertible"] = self.invertible
            x, y = self.triangle
            vars(other)["triangle"] = other.x if x is self.x else x * factor, y
            x, y, resid = self.in_range
            vars(other)["in_range"] = other.x if x is self.x else x * factor, y, resid
        return other

    def with_rows(self, x: Array, y: Array) -> Self:
        """Return the problem with more rows, in original units, that are no new observations."""
        added = self.n_added + len(x)
        x = np.vstack([self.x, x * (self.x_squares > 0) / self.x_scale])
        y = np.vstack([self.y, y])
        return replace(self, x=x, y=y, x_squares=column_squares(x), triangular=False, n_added=added)

    @property
    def df_total(self) -> int:
        """The number of observations, less that of the fixed columns."""
        return self.nobs - len(self.fixed_root)

    @property
    def rank(self) -> int:
        """The rank m of X."""
        return len(self.in_range[1])

    @property
    def max_rank(self) -> int:
        """The rank, or a bound on it if that would take a decomposition."""
        n, p = self.x.shape
        return self.rank if self.triangular else min(self.df_total + self.n_added, n, p)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return max(self.df_total - self.rank, 0)

    @property
    def resid(self) -> Array:
        """(any, r) rows with the cross-products of the residuals."""
        return self.in_range[2]

    @property
    def mean_weight(self) -> float:
        """The mean square of that column: as a rule, the mean precision of a row."""
        return float(squares(self.constant)) / self.nobs

    @lazy
    def y_squares(self) -> Array:
        """The total sum of squares of each response."""
        return squares(self.y.T)

    @lazy
    def wide(self) -> bool:
        """Whether there are enough predictors to fit any response exactly."""
        return bool(np.count_nonzero(self.x_squares) >= self.df_total)

    @lazy
    def residual_support(self) -> Literal["enough", "few", "none"]:
        """Whether the residuals can estimate the error variance: well, poorly or not at all."""
        if self.df_resid >= MIN_TEST_DF:
            # Repeated rows leave degrees of freedom with no error in them.
            interpolates = (squares(self.resid.T) <= 1e-16 * self.y_squares).all()
            if not (interpolates and self.rank > self.df_resid and not self.invertible):
                return "enough"
        return "none" if self.wide else "few"

    @property
    def has_residuals(self) -> bool:
        """Whether they are "enough". A large X that could leave none is not searched for a few."""
        hopeless = np.count_nonzero(self.x_squares) > self.df_total - MIN_TEST_DF
        return not (hopeless and self.df_total > LARGE) and self.residual_support == "enough"

    @lazy
    def invertible(self) -> bool:
        """Whether X has a triangle of full rank, so that no decomposition is needed."""
        n, p = self.x.shape
        if not 0 < p <= min(self.df_total, n) or not (self.triangular or n > p):
            return False
        return least_singular_value(self.triangle[0][:p], self._rounding) > 1

    @lazy
    def triangle(self) -> tuple[Array, Array]:
        """X and Y as the upper triangle of [X Y], unless they are wide."""
        n, p = self.x.shape
        if self.triangular or n <= p:
            return self.x, self.y
        block = np.empty((max(n, p + self.y.shape[1]), p + self.y.shape[1]), order="F")
        block[:n, :p], block[:n, p:], block[n:] = self.x, self.y, 0.0
        root = root_of(block)[:n]
        return root[:, :p], root[:, p:]

    @lazy
    def square_x(self) -> Array:
        """X turned to have no more columns than rows: L in X = L Q', which keeps X X'."""
        n, p = self.x.shape
        return self.x[:, :n] if p <= n or not n else root_of(self.x.T).T

    @lazy
    def in_range(self) -> tuple[Array, Array, Array]:
        """(m, p) X and (m, r) Y in an orthonormal basis of the range of X, and the rest of Y."""
        n, p = self.x.shape
        x, y = self.triangle
        if self.invertible:
            return x[:p], y[:p], y[p:]
        rounding = float(np.linalg.norm(self._rounding[self.x_squares > 0])) or 1.0
        if (
            p > n == self.df_total + self.n_added > 0
            and least_singular_value(self.square_x.T) > rounding
        ):
            return self.x, self.y, self.y[:0]
        # Where columns can be judged one by one, the rank does not depend on their units.
        relative = self.square_x / rounding if p > n else x / self._rounding
        u = _range_of(relative)[:, : self.df_total + self.n_added]
        z = u.T @ y
        return u.T @ x, z, y - u @ z

    @lazy
    def svd(self) -> SVD:
        """The singular value decomposition."""
        x, z, _ = self.in_range
        square = self.square_x if x is self.x else x
        known = vars(self).get("spectrum")
        hopeless = known is not None and len(x) and known.s[-1] ** 2 < 1e-6 * known.s[0] ** 2
        values, u = (np.zeros(1), x) if hopeless else np.linalg.eigh(square @ square.T)
        if not len(x) or values[0] > 1e-5 * values[-1]:
            s, u = np.sqrt(values[::-1]), np.ascontiguousarray(u[:, ::-1])
        else:  # the eigenvalues of a square have lost too many digits
            u, s, axes = np.linalg.svd(square, full_matrices=False)
            if square is x:
                return SVD(s, axes, u.T @ z)
        return SVD(s, (u / s).T @ x, u.T @ z)

    @lazy
    def spectrum(self) -> Eigen:
        """Enough of the decomposition for anything that a penalty damps."""
        x, y = self.triangle
        values, u = np.linalg.eigh(x @ x.T)
        values, u = values[::-1][: self.rank], np.ascontiguousarray(u[:, ::-1][:, : self.rank])
        if len(values) and values[-1] < 1e-14 * values[0]:  # too few digits are left even for that
            u, s, _ = np.linalg.svd(
                vars(self).get("square_x", x) if x is self.x else x, full_matrices=False
            )
            u, values = u[:, : self.rank], s[: self.rank] ** 2
        return Eigen(np.sqrt(values), u, u.T @ y)

    def scores(self, rows: Rows, exact: bool) -> tuple[Array, Array, Array]:
        """Return every row's orthonormal Z, its U by ``svd`` or ``spectrum``, and its Y."""
        (s, u, _), f = self.svd if exact else self.spectrum, rows.n_fixed
        in_rows = self.triangle[0] is self.x and not self.triangular
        if in_rows and f == 1 and not exact:  # U needs only its constant put back
            out = np.empty((rows.length, len(s) + rows.n_responses))
            restore_rows(self.constant, np.hstack([u, self.y]), out)
            return self.constant[:, None] / self.fixed_root, out[:, : len(s)], out[:, len(s) :]
        fixed, x, y = self.split(rows, slice(0, rows.length))
        return fixed, x @ (u if exact else (u / s).T @ self.triangle[0]).T / s, y

    @lazy
    def inverse_root(self) -> Array:
        """(m, p) rows G with G'G the pseudo-inverse of A."""
        if self.invertible:
            return invert_triangle(self.in_range[0]).T
        return self.svd.axes / self.svd.s[:, None]

    @property
    def effects(self) -> Array:
        """(m, r) Y along the orthonormal scores X G'."""
        return self.in_range[1] if self.invertible else self.svd.z

    @lazy
    def coef(self) -> Array:
        """(r, p) least-squares coefficients of least norm, for the scaled predictors."""
        return (self.effects.T @ self.inverse_root) * (self.x_squares > 0)

    def split(self, rows: Rows, at: Selection) -> tuple[Array, Array, Array]:
        """Read some whitened rows as this problem sees them: orthonormal Z, X and Y."""
        block, p = rows.read(at), len(self.x_scale)
        z = block[:, : rows.n_fixed]
        rest = block[:, rows.x.start :] - thin_product(z, self._offsets(rows))
        return thin_solve(self.fixed_root.T, z.T).T, rest[:, :p] / self.x_scale, rest[:, p:]

    def describes(self, rows: Rows) -> bool:
        """Say whether some rows still have the products with Z and Y that made this problem."""
        r, offsets = rows.n_responses, self._offsets(rows)
        mix = ratio(np.cos(np.arange(r)), np.sqrt(self.y_squares))

        def products(at: Selection) -> Array:
            block = rows.read(at)
            z, data = block[:, : rows.n_fixed], block[:, rows.x.start :]
            return np.asarray(np.vstack([(data[:, -r:] - z @ offsets[:, -r:]) @ mix, z.T]) @ data)

        runs = list(blocks(slice(0, rows.length), block_length(rows.width)))
        with np.errstate(all="ignore"):
            found = sum(in_parallel(products, runs, 20 * rows.length * rows.width, "Reading rows"))
        probe, root = self.y @ mix, self.fixed_root
        expected = np.vstack(
            [np.append(probe @ self.x * self.x_scale, probe @ self.y), root.T @ root @ offsets]
        )
        lengths = np.sqrt(np.append(self.x_squares * self.x_scale**2, self.y_squares))
        lengths += np.sum(
            abs(root) @ (abs(offsets) + 1e-5 * abs(rows.shift[-len(lengths) :])), axis=0
        )
        slack = 1e-9 * np.outer([abs(mix) @ lengths[-r:], *np.sqrt(column_squares(root))], lengths)
        return bool((abs(found - expected) <= slack).all())

    def _offsets(self, rows: Rows) -> Array:
        """Return the regressions on Z of X and Y as they are in some shifted rows."""
        offsets = np.hstack([self.x_on_fixed, self.y_on_fixed])
        offsets[:1] -= rows.shift[rows.x.start - 1 :]
        return offsets

    @lazy
    def _rounding(self) -> Array:
        """The length of what rounding alone can put in each column."""
        own = resolution(min(self.x.shape)) * np.sqrt(self.x_squares)
        taken = np.sqrt(column_squares(thin_product(self.fixed_root, self.x_on_fixed)))
        return np.where(own > 0, own + 4 * EPS * taken / self.x_scale, 1.0)


def stays_in_rows(rows: Rows) -> bool:
    """Say whether a few passes over the rows cost less than compressing them."""
    q = rows.width
    return q > 64 and rows.length < 8 * q and rows.length * q <= IN_CACHE


def _range_of(a: Array) -> Array:
    """Return an orthonormal basis for the singular vectors whose values are over 1."""
    if min(a.shape) > 64:  # pivoting shows a clear gap several times sooner
        q, r, _ = with_serial_blas(
            partial(qr, a, mode="economic", pivoting=True, check_finite=False),
            a.size * min(a.shape),
        )
        rank = int(np.sum(abs(r.diagonal()) > 1))
        if rank and np.linalg.norm(r[rank:]) < 1 < least_singular_value(r[:rank, :rank]):
            return np.asarray(q[:, :rank])
    u, s, _ = np.linalg.svd(a, full_matrices=False)
    return np.asarray(u[:, s > 1])


def unit_of_constant(value: Array, n_fixed: int) -> Array:
    """Return what a constant column is scaled by: with no intercept to absorb it, its own size."""
    return np.where((n_fixed > 0) | (value == 0), 1.0, np.abs(value))


@unbuffered()
def restore_rows(constant: Array, centred: Array, out: Array) -> None:
    """Undo the reflection that centred a problem, giving one centred row per observation."""
    norm = np.copysign(np.linalg.norm(constant), constant[0])
    along = constant[1:] @ centred / norm
    out[0] = -along
    np.subtract(
        centred, thin_product(constant[1:, None], along[None] / (norm + constant[0])), out=out[1:]
    )


@unbuffered()
def _reflect(block: Array, count: int) -> Array:
    """Take a block's first columns from the others, in place, and return the rows of their QR.

    A reflection turns each onto a row of its own, which is then set aside. Unlike subtracting
    the means, this leaves no dependent row behind.
    """
    top = np.zeros((count, block.shape[1]))
    for j in range(count):
        column, rest = block[j:, j], block[j:, j + 1 :]
        top[j, j] = norm = np.copysign(np.linalg.norm(column), column[0])
        top[j, j + 1 :] = along = column @ rest / norm
        if column[1:].any():
            rest[1:] -= thin_product(column[1:, None], (along + rest[0])[None] / (norm + column[0]))
    return top
