"""The training sets of many folds at once, without a copy of the data for each.

Short data keeps its rows, and masks make one matrix product serve every fold. Tall data
keeps its cross-products, and each fold takes away those of the rows that it holds out.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from sigmodels.core.arrays import Array, Mask, squares, stack, times
from sigmodels.core.columns import block_length, blocks, count
from sigmodels.core.compress import Compression, gram_root
from sigmodels.core.folds import Folds
from sigmodels.core.problem import Problem
from sigmodels.core.rows import Rows
from sigmodels.core.system import System


class FoldBatch(ABC):
    """B folds of the rows [1 | X | Y], each centred and scaled by its own training rows."""

    squared = True

    def __init__(self, rows: Rows, folds: Folds, members: Sequence[int], scale: bool) -> None:
        self.rows, self.scale = rows, scale
        self.tests = [folds.tests[fold] for fold in members]
        self.nobs = folds.sizes[members, 0]
        self._x = slice(1, 1 + rows.n_predictors)
        self._y = slice(1 + rows.n_predictors, rows.width)

    def _set_moments(self, sums: Array, raw_squares: Array, rounded_at: Array) -> None:
        """Derive each fold's means and spreads from its (B, 1 + p + r) sums."""
        mean = sums / sums[:, :1]
        spread = raw_squares - sums * mean
        flat = spread <= 1e-13 * rounded_at
        self._mean = mean * self.rows.intercept
        self._squares = spread if self.rows.intercept else raw_squares
        self._absent: Mask = self._squares <= 1e-13 * rounded_at
        self._squares[self._absent] = 0.0
        sd = np.sqrt(np.abs(spread) / np.maximum(self.nobs - 1, 1)[:, None])
        self.sd = np.where(flat | (not self.scale), 1.0, sd)[:, self._x]

    def system(self) -> System:
        """Return the folds' normal equations."""
        r = self.rows.n_responses
        cross = self._product(np.broadcast_to(np.eye(r), (len(self.tests), r, r)), self._y)
        system = System(
            product=lambda w: self._product(w, self._x),
            cross=cross * ~self._absent[:, self._y, None],
            x_squares=self._squares[:, self._x],
            y_squares=self._squares[:, self._y],
            squared=self.squared,
        )
        absent = self._absent[:, self._x]
        return system.scaled(self.sd * ~absent) if self.scale or absent.any() else system

    def problems(self) -> list[Problem]:
        """Return each fold as a problem of its own."""
        problems = []
        for member, nobs in enumerate(self.nobs):
            block = self._training_rows(member)
            block[:, 1:] *= ~self._absent[member, 1:]
            rows = self.rows.replaced_by(block, int(nobs))
            problems.append(Problem.of(rows, self.scale, block if self.squared else None))
        return problems

    def errors(self, coefs: Array) -> tuple[Array, Array]:
        """Return the sum and the sum of squares of the held-out errors of (B, J, r, p) fits."""
        errors = self._contrasts(coefs) @ self._held_out.mT
        sums = np.vecdot(errors, self._held_out[:, None, :, 0])
        return sums.reshape(coefs.shape[:3]), squares(errors).reshape(coefs.shape[:3])

    def residuals(self, coef: Array) -> Array:
        """Return the held-out errors of (B, r, p) fits, a row each, fold after fold."""
        errors = self._held_out @ self._contrasts(coef[:, None]).mT
        return errors[self._is_row]

    def intercepts(self, coef: Array) -> Array:
        """Return the (B, r) intercepts that go with (B, r, p) coefficients."""
        mean = self._mean[:, 1:] + self.rows.shift
        p = self.rows.n_predictors
        return np.asarray(mean[:, p:] - np.vecdot(coef, mean[:, None, :p]))

    def _contrasts(self, coefs: Array) -> Array:
        """Return (B, J r, 1 + p + r) vectors whose product with a row is its error."""
        contrasts = np.zeros((*coefs.shape[:3], self.rows.width))
        np.negative(coefs, out=contrasts[..., self._x])
        contrasts[..., self._y] = np.eye(self.rows.n_responses)
        contrasts = contrasts.reshape(len(coefs), -1, self.rows.width)
        contrasts[..., 0] = -np.vecdot(contrasts, self._mean[:, None])
        return contrasts

    @cached_property
    def _is_row(self) -> Mask:
        lengths = np.array([count(test) for test in self.tests])
        return np.arange(lengths.max()) < lengths[:, None]

    @cached_property
    def _held_out(self) -> Array:
        """The (B, longest, 1 + p + r) held-out rows, padded with zeros."""
        held_out = np.zeros((*self._is_row.shape, self.rows.width))
        held_out[self._is_row] = self.rows.read(row_numbers(self.tests))
        return held_out

    @abstractmethod
    def _product(self, vectors: Array, columns: slice) -> Array:
        """Multiply (B, any, columns) vectors by the centred cross-products with X."""

    @abstractmethod
    def _training_rows(self, member: int) -> Array:
        """Return fresh rows with one fold's cross-products."""


def row_numbers(selections: Sequence[slice | np.ndarray]) -> np.ndarray:
    """Join selections of rows into one array."""
    return np.concatenate(
        [
            np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
            for rows in selections
        ]
    )


class Masked(FoldBatch):
    """Folds as masks over rows that are held in ``block``, centred as a whole."""

    squared = False

    def __init__(
        self, rows: Rows, block: Array, folds: Folds, members: Sequence[int], scale: bool
    ) -> None:
        super().__init__(rows, folds, members, scale)
        self._block = block
        if folds.trains is None:
            self._counts = np.ones((len(members), len(block)))
            for counts, test in zip(self._counts, self.tests):
                counts[test] = 0.0
        else:  # a bootstrap may fit a row more than once
            trains = (folds.train(fold, len(block)) for fold in members)
            self._counts = stack([np.bincount(t, minlength=len(block)) * 1.0 for t in trains])
        raw_squares = self._counts @ block**2
        self._set_moments((self._counts * block[:, 0]) @ block, raw_squares, raw_squares)

    def _product(self, vectors: Array, columns: slice) -> Array:
        scores = times(vectors, self._block[:, columns].T)
        scores -= np.vecdot(vectors, self._mean[:, None, columns])[..., None] * self._block[:, 0]
        scores *= self._counts[:, None]
        return times(scores, self._block[:, self._x])

    def _training_rows(self, member: int) -> Array:
        return np.repeat(self._block, self._counts[member].astype(int), axis=0)


def centred(rows: Rows) -> tuple[Rows, Array]:
    """Read all rows into one block, shifted by their exact mean."""
    block = rows.all()
    if rows.intercept:
        constant = block[:, 0]
        offset = constant @ block[:, 1:] / (constant @ constant)
        block[:, 1:] -= np.outer(constant, offset)
        rows = replace(rows, shift=rows.shift + offset)
    return rows.replaced_by(block, rows.nobs), block


class Downdated(FoldBatch):
    """Folds as the whole less the part held out, in the coordinates of a compression."""

    def _set_whole(self, whole: Compression, sums: Array, raw_squares: Array, first: Array) -> None:
        """Take the held-out sums and squares, and the first row of their cross-products."""
        self._basis, self._total = whole.basis, whole.total
        all_squares = whole.squares.sum(axis=0)
        self._set_moments(whole.sums.sum(axis=0) - sums, all_squares - raw_squares, all_squares)
        self._sums = self._total[0] - first
        self._centres = self._sums / self._sums[:, :1] * self.rows.intercept

    def _product(self, vectors: Array, columns: slice) -> Array:
        target = self._x
        if self._basis is not None:
            target = slice(int(self.rows.intercept), None)
            vectors, columns = times(vectors, self._basis[target, columns].T), target
        product = times(vectors, self._total[columns, target])
        product -= self._held_out_product(vectors, columns, target)
        means = np.vecdot(vectors, self._centres[:, None, columns])
        product -= means[..., None] * self._sums[:, None, target]
        return product if self._basis is None else times(product, self._basis[target, self._x])

    def _training_rows(self, member: int) -> Array:
        gram = self._total - self._held_out_gram(member)
        if self._basis is None:
            return gram_root(gram, np.sqrt(self._total.diagonal()))
        return gram_root(gram, np.ones(len(gram))) @ self._basis

    @abstractmethod
    def _held_out_product(self, vectors: Array, columns: slice, target: slice) -> Array: ...

    @abstractmethod
    def _held_out_gram(self, member: int) -> Array: ...


class LessRows(Downdated):
    """Small folds, such as leave-one-out: a change of low rank."""

    def __init__(
        self, rows: Rows, whole: Compression, folds: Folds, members: Sequence[int], scale: bool
    ) -> None:
        super().__init__(rows, folds, members, scale)
        raw = self._held_out
        self._part = raw if whole.basis is None else times(raw, whole.inverse_basis)
        sums, first = ((part[:, None, :, 0] @ part)[:, 0] for part in (raw, self._part))
        self._set_whole(whole, sums, np.einsum("bij,bij->bj", raw, raw), first)

    def _held_out_product(self, vectors: Array, columns: slice, target: slice) -> Array:
        scores = vectors @ self._part[:, :, columns].mT
        part = self._part[:, :, target]
        return scores * part if part.shape[1] == 1 else scores @ part  # matmul is slow at rank 1

    def _held_out_gram(self, member: int) -> Array:
        return np.asarray(self._part[member].T @ self._part[member])


class LessGrams(Downdated):
    """Large folds, whose cross-products came with the pass over the data."""

    def __init__(
        self, rows: Rows, whole: Compression, folds: Folds, members: Sequence[int], scale: bool
    ) -> None:
        super().__init__(rows, folds, members, scale)
        own = slice(members[0], members[-1] + 1)
        self._grams = whole.grams[own]
        self._set_whole(whole, whole.sums[own], whole.squares[own], self._grams[:, 0])

    def errors(self, coefs: Array) -> tuple[Array, Array]:
        """Return the sums and sums of squares, without reading the rows again."""
        contrasts, first = self._contrasts(coefs), 1.0
        if self._basis is not None:
            contrasts, first = times(contrasts, self._basis.T), self._basis[0, 0]
        products = contrasts @ self._grams
        sse = np.maximum(np.vecdot(contrasts, products), 0.0)
        return first * products[..., 0].reshape(coefs.shape[:3]), sse.reshape(coefs.shape[:3])

    def residuals(self, coef: Array) -> Array:
        """Return the held-out errors, reading a block of rows at a time."""
        contrasts = self._contrasts(coef[:, None])
        length = block_length(self.rows.width)
        return np.vstack(
            [
                self.rows.read(rows) @ contrast.T
                for test, contrast in zip(self.tests, contrasts)
                for rows in blocks(test, length)
            ]
        )

    def _held_out_product(self, vectors: Array, columns: slice, target: slice) -> Array:
        return vectors @ self._grams[:, columns, target]

    def _held_out_gram(self, member: int) -> Array:
        return np.asarray(self._grams[member])
