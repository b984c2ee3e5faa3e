"""The training sets of many folds at once, without a copy of the data for each.

Short data keeps its rows, and masks make one matrix product serve every fold. Tall data
keeps its cross-products, and each fold takes away those of the rows that it holds out.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import reduce

import numpy as np

from sigmodels.core.arrays import Array, Mask, outer, ratio, squares, stack, times
from sigmodels.core.columns import as_slice, block_length, blocks
from sigmodels.core.compress import Compression, gram_root
from sigmodels.core.folds import Folds
from sigmodels.core.lazy import lazy
from sigmodels.core.problem import Problem, unit_of_constant
from sigmodels.core.rows import Rows
from sigmodels.core.system import Product, System


class FoldBatch(ABC):
    """B folds of the rows [1 | X | Y], each centred and scaled by its own training rows."""

    squared = True

    def __init__(self, rows: Rows, folds: Folds, members: slice, scale: bool) -> None:
        self.rows, self.scale = rows, scale
        self._lengths = folds.lengths[members]
        self._numbers = folds.test_rows[folds.edges[members.start] : folds.edges[members.stop]]
        self.nobs = folds.n_train[members]
        self._x = slice(1, 1 + rows.n_predictors)
        self._y = slice(1 + rows.n_predictors, rows.width)

    def _set_moments(self, sums: Array, raw_squares: Array, rounded_at: Array) -> None:
        """Derive each fold's means and spreads from its (B, 1 + p + r) sums."""
        mean = sums / sums[:, :1]
        spread = raw_squares - sums * mean
        self._mean = mean * self.rows.intercept
        self._squares = spread if self.rows.intercept else raw_squares
        self._absent: Mask = self._squares <= 1e-13 * rounded_at
        self._squares[self._absent] = 0.0
        self.sd: Array | None = None
        if self.scale:
            sd = np.sqrt(np.abs(spread) / np.maximum(self.nobs - 1, 1)[:, None])
            unit = unit_of_constant(mean * ~self._absent, self.rows.intercept)
            self.sd = np.where(spread <= 1e-13 * rounded_at, unit, sd)[:, self._x]

    def in_original_units(self, coefs: Array) -> Array:
        """Undo the scaling of (B, J, r, p) coefficients."""
        return coefs if self.sd is None else coefs / self.sd[:, None, None]

    def system(self) -> System:
        """Return the folds' normal equations."""
        r = self.rows.n_responses
        cross = self._multiplier(self._y)(np.tile(np.eye(r), (len(self.nobs), 1, 1)))
        system = System(
            product=self._multiplier(self._x),
            cross=cross * ~self._absent[:, self._y, None],
            x_squares=self._squares[:, self._x],
            y_squares=self.y_squares,
            squared=self.squared,
        )
        absent = self._absent[:, self._x]
        if self.sd is None and not absent.any():
            return system
        return system.scaled(~absent * (1.0 if self.sd is None else self.sd))

    @property
    def y_squares(self) -> Array:
        """Each fold's (B, r) total sums of squares."""
        return self._squares[:, self._y]

    @lazy
    def problems(self) -> list[Problem]:
        """Each fold as a problem of its own."""
        problems = []
        for member, nobs in enumerate(self.nobs):
            block = self._training_rows(member)
            block[:, 1:] *= ~self._absent[member, 1:]
            rows = self.rows.replaced_by(block, int(nobs))
            problems.append(Problem.of(rows, self.scale, block if self.squared else None))
        return problems

    def errors(self, coefs: Array) -> tuple[Array, Array]:
        """Return the sum and the sum of squares of the held-out errors of (B, J, r, p) fits."""
        errors = self._errors(coefs)
        return np.vecdot(errors, self._held_out[:, None, None, :, 0]), squares(errors)

    def residuals(self, coef: Array) -> Array:
        """Return the held-out errors of (B, 1, r, p) fits, a row each, fold after fold."""
        return np.asarray(self._errors(coef)[:, 0].mT[self._is_row])

    def _errors(self, coefs: Array) -> Array:
        batch, counts, r, p = coefs.shape
        rows, mean = self._held_out.mT[:, None], self._mean[:, None]
        fitted = (coefs.reshape(batch, counts * r, p) @ rows[:, 0, self._x]).reshape(
            batch, counts, r, -1
        )
        intercepts = mean[..., self._y] - np.vecdot(coefs, mean[:, None, :, self._x])
        return np.asarray(rows[:, :, self._y] - fitted - intercepts[..., None] * rows[:, :, :1])

    @lazy
    def _is_row(self) -> Mask:
        return np.arange(self._lengths.max()) < self._lengths[:, None]

    @lazy
    def _held_out(self) -> Array:
        """The (B, longest, 1 + p + r) held-out rows, padded with zeros."""
        rows = self.rows.read(as_slice(self._numbers))
        if self._is_row.all():
            by_fold = rows.reshape(*self._is_row.shape, -1)
            return by_fold if by_fold.shape[1] > 4 else np.ascontiguousarray(by_fold)
        held_out = np.zeros((*self._is_row.shape, self.rows.width))
        held_out[self._is_row] = rows
        return held_out

    @abstractmethod
    def _multiplier(self, columns: slice) -> Product:
        """Return what multiplies (B, any, columns) vectors by the centred cross-products with X."""

    @abstractmethod
    def _training_rows(self, member: int) -> Array:
        """Return fresh rows with one fold's cross-products."""


class Masked(FoldBatch):
    """Folds as masks over rows that are held in ``block``, centred as a whole."""

    squared = False

    def __init__(self, rows: Rows, block: Array, folds: Folds, members: slice, scale: bool) -> None:
        super().__init__(rows, folds, members, scale)
        self._block = block
        if folds.trains is None:
            self._counts = np.ones((len(self.nobs), len(block)))
            self._counts[np.repeat(np.arange(len(self.nobs)), self._lengths), self._numbers] = 0.0
        else:  # a bootstrap may fit a row more than once
            trains = (folds.train(fold, len(block)) for fold in range(len(folds))[members])
            self._counts = stack([np.bincount(t, minlength=len(block)) * 1.0 for t in trains])
        raw_squares = self._counts @ block**2
        self._set_moments((self._counts * block[:, 0]) @ block, raw_squares, raw_squares)

    def _multiplier(self, columns: slice) -> Product:
        source, x = self._block[:, columns].T, self._block[:, self._x]
        mean = self._mean[:, None, columns]
        counts = self._counts[:, None]
        constant = counts * self._block[:, 0]

        def product(vectors: Array) -> Array:
            scores = times(vectors, source)
            scores *= counts
            scores -= np.vecdot(vectors, mean)[..., None] * constant
            return times(scores, x)

        return product

    def _training_rows(self, member: int) -> Array:
        return np.repeat(self._block, self._counts[member].astype(int), axis=0)


def centred(rows: Rows) -> tuple[Rows, Array]:
    """Read all rows into one block, shifted by their exact mean."""
    block = rows.all()
    if rows.intercept:
        constant = block[:, 0]
        offset = constant @ block[:, 1:] / (constant @ constant)
        block[:, 1:] -= outer(constant, offset)
        rows = replace(rows, shift=rows.shift + offset)
    return rows.replaced_by(block, rows.nobs), block


class Downdated(FoldBatch):
    """Folds as the whole less the part held out."""

    def _set_whole(self, whole: Compression, sums: Array, raw_squares: Array) -> None:
        """Take the (B, 1 + p + r) sums and squares of the rows held out."""
        self._whole, all_squares = whole, whole.squares.sum(axis=0)
        self._set_moments(whole.sums.sum(axis=0) - sums, all_squares - raw_squares, all_squares)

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
        self, rows: Rows, whole: Compression, folds: Folds, members: slice, scale: bool
    ) -> None:
        super().__init__(rows, folds, members, scale)
        raw = self._held_out
        constant = raw[..., :1]
        self._set_whole(whole, np.sum(constant * raw, axis=1), np.sum(raw**2, axis=1))
        self._part = raw
        if rows.intercept:
            # Rows that take away their own scatter about the mean, and the mean's move with it.
            first = whole.root[0]
            centred = raw - constant * first / first[0]
            own = squares(constant.mT)[..., None]
            extra = ratio(np.sqrt(1 / (1 - own / first[0] ** 2)) - 1, own)
            self._part = centred + extra * constant * (constant.mT @ centred)

    def _multiplier(self, columns: slice) -> Product:
        root = self._whole.root[int(self.rows.intercept) :]
        factors = [root[:, columns].T, root[:, self._x]]
        if self._whole.basis is None:  # well conditioned, so one product will do
            total, sums = self._whole.total, self._whole.total[0] * self.rows.intercept
            factors = [
                total[columns, self._x] - np.outer(sums[columns], sums[self._x] / total[0, 0])
            ]
        source, x = self._part[..., columns].mT, np.ascontiguousarray(self._part[..., self._x])

        def product(vectors: Array) -> Array:
            scores, whole = vectors @ source, reduce(times, factors, vectors)
            whole -= scores * x if x.shape[1] == 1 else scores @ x  # matmul is slow at rank 1
            return whole

        return product

    def _held_out_gram(self, member: int) -> Array:
        part = self._held_out[member]
        part = part if self._whole.basis is None else part @ self._whole.inverse_basis
        return np.asarray(part.T @ part)


class LessGrams(Downdated):
    """Large folds, whose cross-products came with the pass over the data."""

    def __init__(
        self, rows: Rows, whole: Compression, folds: Folds, members: slice, scale: bool
    ) -> None:
        super().__init__(rows, folds, members, scale)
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
        return np.vstack(
            [self.rows.read(rows) @ each.T for test, each in pairs for rows in blocks(test, length)]
        )

    def _contrasts(self, coefs: Array) -> Array:
        """Return (B, J r, 1 + p + r) vectors whose product with a row is its error."""
        contrasts = np.zeros((*coefs.shape[:3], self.rows.width))
        contrasts[..., self._x], contrasts[..., self._y] = -coefs, np.eye(self.rows.n_responses)
        contrasts = contrasts.reshape(len(coefs), -1, self.rows.width)
        contrasts[..., 0] = -np.vecdot(contrasts, self._mean[:, None])
        return contrasts

    def _multiplier(self, columns: slice) -> Product:
        total, basis, target = self._whole.total, self._whole.basis, self._x
        inward, outward = [], []
        if basis is not None:
            target = slice(int(self.rows.intercept), None)
            inward, outward, columns = [basis[target, columns].T], [basis[target, self._x]], target
        sums = (total[0] - self._grams[:, 0])[:, None]
        mean = sums[..., columns] / sums[..., :1] * self.rows.intercept

        def product(vectors: Array) -> Array:
            vectors = reduce(times, inward, vectors)
            result = (
                times(vectors, total[columns, target]) - vectors @ self._grams[:, columns, target]
            )
            result -= np.vecdot(vectors, mean)[..., None] * sums[..., target]
            return reduce(times, outward, result)

        return product

    def _held_out_gram(self, member: int) -> Array:
        return np.asarray(self._grams[member])
