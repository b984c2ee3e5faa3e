"""The training sets of many folds at once, without a copy of the data for each.

Short data keeps its rows, and masks make one matrix product serve every fold. Tall data
keeps its cross-products, and each fold takes away those of the rows that it holds out.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import reduce

import numpy as np

from sigmodels.crossval.folds import Folds
from sigmodels.linalg.arrays import (
    LOST_IN_SQUARES,
    UNSEEN,
    Array,
    Mask,
    qr_triangle,
    ratio,
    squares,
    stack,
    thin_product,
    thin_solve,
    times,
)
from sigmodels.linalg.compress import Compression, gram_root
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares, unit_of_constant
from sigmodels.linalg.rows import Rows, as_slice, block_length, blocks
from sigmodels.path.kernel import NormalEquations, Product


class FoldBatch(ABC):
    """B folds of the rows [Z | X | Y], each rid of Z and scaled by its own training rows."""

    squared = True
    held: Array | None = None  # the (B, f - 1, r) coefficients at which fixed terms are held

    def __init__(self, rows: Rows, folds: Folds, members: slice, power: float) -> None:
        self.rows, self.power, self.members = rows, power, members
        self._lengths = folds.lengths[members]
        self._numbers = folds.test_rows[folds.edges[members.start] : folds.edges[members.stop]]
        self.nobs = folds.n_train[members]
        self._z, self._x, self._y = slice(0, rows.n_fixed), rows.x, rows.y

    def _set_moments(
        self, sums: Array, whole: Array, raw_squares: Array, rounded_at: Array
    ) -> None:
        """Derive each fold's regressions on Z and its spreads, from Z's products with all.

        ``whole`` has those products for all the rows.
        """
        self._whole_z, self._own_z = whole[:, : len(whole)], sums[..., : len(whole)]
        on_leading = regress(sums, whole)
        spread = raw_squares - np.sum(sums * on_leading, axis=1)
        self._on_fixed = on_leading[:, self._z]
        self._squares = spread if self.rows.n_fixed else raw_squares
        self._absent: Mask = self._squares <= LOST_IN_SQUARES * rounded_at
        self._squares[self._absent] = 0.0
        self.sd: Array | None = None
        if self.power:
            sd = np.sqrt(np.abs(spread) / np.maximum(self.nobs - 1, 1)[:, None])
            unit = unit_of_constant(on_leading[:, 0] * ~self._absent, self.rows.n_fixed)
            self.sd = (
                np.where(spread <= LOST_IN_SQUARES * rounded_at, unit, sd)[:, self._x] ** self.power
            )

    def in_original_units(self, coefs: Array) -> Array:
        """Undo the scaling of (B, J, r, p) coefficients."""
        return coefs if self.sd is None else coefs / self.sd[:, None, None]

    def equations(self) -> NormalEquations:
        """Return the folds' normal equations."""
        r, p = self.rows.n_responses, self.rows.n_predictors
        identity = np.tile(np.eye(min(r, p)), (len(self.nobs), 1, 1))
        if r <= p:
            cross = self._multiplier(self._y, self._x)(identity)
        else:
            cross = self._multiplier(self._x, self._y)(identity).mT
        equations = NormalEquations(
            product=self._multiplier(self._x, self._x),
            cross=cross * ~self._absent[:, self._y, None],
            x_squares=self._squares[:, self._x],
            y_squares=self.y_squares,
            squared=self.squared,
        )
        if self.held is not None:
            equations = equations.with_rows(*self._held_rows)
        absent = self._absent[:, self._x]
        if self.sd is None and not absent.any():
            return equations
        return equations.scaled(~absent * (1.0 if self.sd is None else self.sd))

    @property
    def y_squares(self) -> Array:
        """Each fold's (B, r) total sums of squares."""
        return self._squares[:, self._y]

    @lazy
    def problems(self) -> list[LeastSquares]:
        """Each fold as a problem of its own."""
        problems, data = [], slice(self._x.start, None)
        for member, nobs in enumerate(self.nobs):
            block = self._training_rows(member)
            block[:, data] *= ~self._absent[member, data]
            rows, block = self._with_independent_z(block)
            root = block if self.squared else None
            problems.append(LeastSquares.of(rows.replaced_by(block, int(nobs)), self.power, root))
        if self.held is None:
            return problems
        return [ols.with_rows(x, y) for ols, x, y in zip(problems, *self._held_rows)]

    @lazy
    def _held_rows(self) -> tuple[Array, Array]:
        """What taking Z out removed from X, and from what the held terms leave of Y."""
        z, on_terms = self._own_z, self._on_fixed[:, 1:]
        values, axes = np.linalg.eigh(z[:, 1:, 1:] - z[:, 1:, :1] * self._z_means)
        root = np.sqrt(np.maximum(values, 0.0))[..., None] * axes.mT
        x = on_terms[..., self._x] * ~self._absent[:, None, self._x]
        return root @ x, root @ (on_terms[..., self._y] - self.held)

    @property
    def _z_means(self) -> Array:
        return ratio(self._own_z[:, :1, 1:], self._own_z[:, :1, :1])

    def _with_independent_z(self, block: Array) -> tuple[Rows, Array]:
        """Replace Z by a basis for it, if a fold lacks part: say, a level held out whole."""
        rows, f = self.rows, self.rows.n_fixed
        if f:
            root = np.linalg.cholesky(self._whole_z)
            u, s, _ = np.linalg.svd(thin_solve(root, block[:, :f].T).T, full_matrices=False)
            if (kept := int(np.sum(s**2 > UNSEEN))) < f:
                block = np.hstack([u[:, : max(kept, 1)], block[:, f:]])
                rows = replace(rows, shift=np.zeros(block.shape[1] - 1), n_fixed=kept)
                block = qr_triangle(block) if self.squared else block
        return rows, block

    def errors(self, coefs: Array) -> tuple[Array, Array]:
        """Return the sum and the sum of squares of the held-out errors of (B, J, r, p) fits."""
        errors = self._errors(coefs)
        return np.vecdot(errors, self._held_out[:, None, None, :, 0]), squares(errors)

    def residuals(self, coef: Array) -> Array:
        """Return the held-out errors of (B, J, r, p) fits as (J, n, r), fold after fold."""
        return np.asarray(self._errors(coef).transpose(1, 0, 3, 2)[:, self._is_row])

    def _errors(self, coefs: Array) -> Array:
        batch, counts, r, p = coefs.shape
        rows, flat = self._held_out.mT, coefs.reshape(batch, counts * r, p)
        fitted = flat @ rows[:, self._x] + thin_product(self._fixed_coefs(flat), rows[:, self._z])
        return np.asarray(rows[:, None, self._y] - fitted.reshape(batch, counts, r, -1))

    def _fixed_coefs(self, slopes: Array) -> Array:
        """Return the (B, J r, f) coefficients of Z that go with (B, J r, p) slopes."""
        on_fixed, counts = self._on_fixed.mT, slopes.shape[1] // self.rows.n_responses
        of_slopes = np.vecdot(slopes[:, :, None], self._on_fixed[:, None, :, self._x])
        coefs = np.tile(on_fixed[:, self._y], (counts, 1)) - of_slopes
        if self.held is not None:
            shift = np.tile(self.held.mT, (counts, 1)) - coefs[..., 1:]
            coefs += np.concatenate([-shift @ self._z_means.mT, shift], axis=2)
        return np.asarray(coefs)

    @lazy
    def _is_row(self) -> Mask:
        return np.arange(self._lengths.max()) < self._lengths[:, None]

    @lazy
    def _held_out(self) -> Array:
        """The (B, longest, width) held-out rows, padded with zeros."""
        rows = self.rows.read(as_slice(self._numbers))
        if self._is_row.all():
            by_fold = rows.reshape(*self._is_row.shape, -1)
            return by_fold if by_fold.shape[1] > 4 else np.ascontiguousarray(by_fold)
        held_out = np.zeros((*self._is_row.shape, self.rows.width))
        held_out[self._is_row] = rows
        return held_out

    @abstractmethod
    def _multiplier(self, source: slice, target: slice) -> Product:
        """Return what multiplies vectors by the cross-products, off Z, of two sets of columns."""

    @abstractmethod
    def _training_rows(self, member: int) -> Array:
        """Return fresh rows with one fold's cross-products."""


def regress(products: Array, whole: Array) -> Array:
    """Return each fold's regressions on Z, from Z's products in it and in all rows; Z comes first.

    What a fold has not seen, such as a level that it holds out whole, is taken from the rows held
    out. Their errors are then those within that level, however the factor is coded.
    """
    if not (f := len(whole)):
        return products
    if f == 1:
        return np.asarray(
            np.where(
                products[..., :1] > UNSEEN * whole[0, 0],
                ratio(products, products[..., :1]),
                whole / whole[0, 0],
            )
        )
    to_unit = np.linalg.inv(np.linalg.cholesky(whole[:, :f]))
    shares, turn = np.linalg.eigh(to_unit @ products[..., :f] @ to_unit.T)
    turn, shares = turn.mT @ to_unit, shares[..., None]
    return np.asarray(
        turn.mT @ np.where(shares > UNSEEN, ratio(turn @ products, shares), turn @ whole)
    )


class Masked(FoldBatch):
    """Folds as masks over rows that are held in ``block``, centred as a whole."""

    squared = False

    def __init__(
        self, rows: Rows, block: Array, folds: Folds, members: slice, power: float
    ) -> None:
        super().__init__(rows, folds, members, power)
        self._block = block
        if folds.trains is None:
            self._counts = np.ones((len(self.nobs), len(block)))
            self._counts[np.repeat(np.arange(len(self.nobs)), self._lengths), self._numbers] = 0.0
        else:  # a bootstrap may fit a row more than once
            trains = (folds.train(fold, len(block)) for fold in range(len(folds))[members])
            self._counts = stack([np.bincount(t, minlength=len(block)) * 1.0 for t in trains])
        raw_squares = self._counts @ block**2
        self._leading = self._counts[:, None] * block[:, : rows.x.start].T
        whole = block[:, : rows.x.start].T @ block
        self._set_moments(times(self._leading, block), whole, raw_squares, raw_squares)

    def _multiplier(self, source: slice, target: slice) -> Product:
        inward, outward = self._block[:, source].T, self._block[:, target]
        counts, z = self._counts[:, None], self._leading[:, self._z]
        on_fixed = self._on_fixed[:, None, :, source]

        def product(vectors: Array) -> Array:
            scores = times(vectors, inward)
            scores *= counts
            scores -= thin_product(np.vecdot(vectors[:, :, None], on_fixed), z)
            return times(scores, outward)

        return product

    def _training_rows(self, member: int) -> Array:
        return np.repeat(self._block, self._counts[member].astype(int), axis=0)


def centred(rows: Rows) -> tuple[Rows, Array]:
    """Read all rows into one block, shifted by their exact mean."""
    block, data = rows.all(), slice(rows.x.start, None)
    if rows.n_fixed:
        constant = block[:, 0]
        offset = constant @ block[:, data] / (constant @ constant)
        block[:, data] -= thin_product(constant[:, None], offset[None])
        rows = replace(rows, shift=rows.shift + np.pad(offset, (rows.n_fixed - 1, 0)))
    return rows.replaced_by(block, rows.nobs), block


class Downdated(FoldBatch):
    """Folds as the whole less the part held out."""

    def _set_whole(self, whole: Compression, sums: Array, raw_squares: Array) -> None:
        """Take the leading columns' products, and the squares, of the rows held out."""
        self._whole, all_squares = whole, whole.squares.sum(axis=0)
        total = whole.sums.sum(axis=0)
        self._set_moments(total - sums, total, all_squares - raw_squares, all_squares)

    def equations(self) -> NormalEquations:
        """Return the folds' normal equations."""
        return replace(super().equations(), graded=self._whole.basis is not None)

    def _training_rows(self, member: int) -> Array:
        whole = self._whole
        gram = whole.total - self._held_out_gram(member)
        if whole.basis is None:
            return gram_root(gram, np.sqrt(whole.total.diagonal()))
        return gram_root(gram, np.ones(len(gram))) @ whole.basis

    @abstractmethod
    def _held_out_gram(self, member: int) -> Array:
        """Return the cross-products held out, in the compression's coordinates."""


class LessRows(Downdated):
    """Small folds, such as leave-one-out: a change of low rank."""

    def __init__(
        self, rows: Rows, whole: Compression, folds: Folds, members: slice, power: float
    ) -> None:
        super().__init__(rows, folds, members, power)
        raw, top = self._held_out, whole.root[self._z]
        self._set_whole(
            whole, thin_product(raw[..., : rows.x.start].mT, raw), np.sum(raw**2, axis=1)
        )
        # Rows that take away their own scatter about the fit to Z, and that fit's move with it:
        # the residuals times (I - H)^(-1/2), where H = u u' is their part of Z's hat matrix.
        u = raw[..., self._z] @ np.linalg.inv(top[:, self._z])
        resid = raw - thin_product(u, top)
        h, axes = np.linalg.eigh(u.mT @ u)
        extra = ratio(np.sqrt(ratio(h < 1 - UNSEEN, abs(1 - h))) - 1, h)
        self._part = resid + thin_product(
            u @ axes * extra[:, None], thin_product((u @ axes).mT, resid)
        )

    def _multiplier(self, source: slice, target: slice) -> Product:
        top, root = np.split(self._whole.root, [self.rows.n_fixed])
        factors = [root[:, source].T, root[:, target]]
        diagonal = self._whole.diagonal if source == target else None
        if (
            self._whole.basis is None and diagonal is None
        ):  # well conditioned, so one product will do
            factors = [self._whole.total[source, target] - top[:, source].T @ top[:, target]]
        inward, outward = self._part[..., source].mT, np.ascontiguousarray(self._part[..., target])

        def product(vectors: Array) -> Array:
            whole = reduce(times, factors, vectors) if diagonal is None else vectors * diagonal
            whole -= thin_product(vectors @ inward, outward)
            return whole

        return product

    def _held_out_gram(self, member: int) -> Array:
        part = self._held_out[member]
        part = part if self._whole.basis is None else part @ self._whole.inverse_basis
        return np.asarray(part.T @ part)


class LessGrams(Downdated):
    """Large folds, whose cross-products came with the pass over the data."""

    def __init__(
        self, rows: Rows, whole: Compression, folds: Folds, members: slice, power: float
    ) -> None:
        super().__init__(rows, folds, members, power)
        self._grams, self._tests = whole.grams[members], folds.tests[members]
        self._set_whole(whole, whole.sums[members], whole.squares[members])

    def errors(self, coefs: Array) -> tuple[Array, Array]:
        """Return the sums and sums of squares, without reading the rows again."""
        contrasts, first, basis = self._contrasts(coefs), 1.0, self._whole.basis
        if basis is not None:
            contrasts, first = times(contrasts, basis.T), basis[0, 0]
        products = contrasts @ self._grams
        sse = np.maximum(np.vecdot(contrasts, products), 0.0)
        return first * products[..., 0].reshape(coefs.shape[:3]), sse.reshape(coefs.shape[:3])

    def residuals(self, coef: Array) -> Array:
        """Return the held-out errors, reading a block of rows at a time."""
        length = block_length(self.rows.width)
        pairs = zip(self._tests, self._contrasts(coef))
        errors = np.vstack(
            [self.rows.read(rows) @ each.T for test, each in pairs for rows in blocks(test, length)]
        )
        return errors.reshape(len(errors), *coef.shape[1:3]).swapaxes(0, 1)

    def _contrasts(self, coefs: Array) -> Array:
        """Return (B, J r, width) vectors whose product with a row is its error."""
        contrasts = np.zeros((*coefs.shape[:3], self.rows.width))
        contrasts[..., self._x], contrasts[..., self._y] = -coefs, np.eye(self.rows.n_responses)
        contrasts = contrasts.reshape(len(coefs), -1, self.rows.width)
        contrasts[..., self._z] = -self._fixed_coefs(-contrasts[..., self._x])
        return contrasts

    def _multiplier(self, source: slice, target: slice) -> Product:
        total, basis, z = self._whole.total, self._whole.basis, self._z
        inward, outward = [], []
        if basis is not None:
            rest = slice(z.stop, None)
            inward, outward, source, target = (
                [basis[rest, source].T],
                [basis[rest, target]],
                rest,
                rest,
            )
        sums, grams = total[z] - self._grams[:, z], self._grams[:, source, target]
        on_fixed = regress(sums, total[z])[:, None, :, source]

        def product(vectors: Array) -> Array:
            vectors = reduce(times, inward, vectors)
            result = times(vectors, total[source, target]) - vectors @ grams
            result -= thin_product(np.vecdot(vectors[:, :, None], on_fixed), sums[..., target])
            return reduce(times, outward, result)

        return product

    def _held_out_gram(self, member: int) -> Array:
        return np.asarray(self._grams[member])
