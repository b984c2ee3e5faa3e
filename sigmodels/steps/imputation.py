"""Filling a row's missing cells from its other cells, by ridge regression on the other rows.

One precision matrix serves every pattern of gaps. With O = (X'X + penalty)^-1, the ridge fit of
the cells M from the rest is the x_M that minimises x'O x, and its error covariance goes as
O_MM^-1. The responses have no part in the filling, so it cannot make up a relation with them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sigmodels.inference.ridge import ridge_of_columns, sampling_step
from sigmodels.linalg.arrays import LOST_IN_SQUARES, TINY, Array, Index, Mask, column_squares, ratio
from sigmodels.linalg.lazy import lazy

MOST_STEPS = 8
SETTLED = 0.5  # a step that moves the cells by less than this share of their error is the last
LEAST_SEEN = 10  # values of a column; with fewer, its coefficient adds more error than it takes
SELDOM = 300  # values of a column, among the rows that are learned from
WILD = 12.0  # times the range of the middle 80% of a column
PROBED_CELLS = 2**16  # that are held out to choose the penalty


@dataclass(frozen=True)
class Imputer:
    """What some rows teach about the others.

    Attributes
    ----------
    centre, scale : (p,) arrays
        Columns less their centre, over their scale, have a penalty of 1.
    root : (k, p) array
        B, with O = I - B'B.
    error_scale : (p,) array
        D, with which the error covariance of the cells M is D O_MM^-1 D, in original units.
    ignored : (p,) array
        1 for a column that was seen too seldom to learn its effect. It is always its centre.
    """

    centre: Array
    scale: Array
    root: Array
    error_scale: Array
    ignored: Array

    @classmethod
    def of(cls, x: Array, n_fixed: int = 0) -> "Imputer":
        """Learn from (n, p) rows with NaN for gaps, by filling each from the others in turn.

        The first ``n_fixed`` columns are never ignored.
        """
        seen = np.sum(~np.isnan(x), axis=0)
        ignored = (seen < min(LEAST_SEEN, seen.max() / 2)) & (np.arange(len(seen)) >= n_fixed)
        x = x[_sample(x)]
        x = x[_tame(x)]
        gaps = np.isnan(x)
        lacking = gaps.sum(axis=0)
        centre = ratio(np.where(gaps, 0.0, x).sum(axis=0), len(x) - lacking)
        x, gaps = np.where(gaps | ignored, centre, x), gaps & ~ignored
        sd = np.sqrt(ratio(column_squares(x - centre), len(x) - lacking))
        varies = sd > LOST_IN_SQUARES * abs(centre)
        scale = sd = np.where(varies, sd, 1.0)
        for step in range(MOST_STEPS):
            centre = x.mean(axis=0)
            scaled = (x - centre) * varies / scale
            found, errors = cls._of_complete(scaled, gaps)
            imputer = cls(
                centre, found.scale * scale, found.root, found.error_scale * scale, 1.0 * ignored
            )
            moved = found._corrections(scaled, gaps, own=True)
            settled = ratio(column_squares(moved), errors).sum() <= SETTLED**2 * lacking.sum()
            if not moved.any() or (step and settled):
                break
            x = x + moved * scale
            # Filled cells lack their noise. As in EM, it is added to their column's squares.
            penalty = np.median((imputer.scale / sd)[varies]) ** 2
            scale = np.sqrt(penalty * sd**2 + lacking * errors * scale**2)
        return imputer

    @classmethod
    def _of_complete(cls, x: Array, gaps: Mask) -> tuple["Imputer", Array]:
        """Choose the penalty that best gives known cells; return their mean squared errors too."""
        (n, p), tall, zeros = x.shape, len(x) > x.shape[1], np.zeros(x.shape[1])
        values, vectors = np.linalg.eigh(x.T @ x if tall else x @ x.T)
        kept = values > LOST_IN_SQUARES * values[-1]
        values, vectors = values[kept], vectors[:, kept]
        if not len(values):
            return cls(zeros, np.ones(p), np.zeros((0, p)), zeros, zeros), zeros
        axes = np.ascontiguousarray(vectors.T) if tall else (vectors / np.sqrt(values)).T @ x
        at = slice(0, n, max(n // max(PROBED_CELLS // p, 100), 1))
        rows, seen, along = x[at], ~gaps[at], x[at] @ axes.T
        axes_squared, counts = axes**2, np.maximum(seen.sum(axis=0), 1)
        floor = 1e-12 * column_squares(x) / n + TINY

        def errors_at(penalty: float) -> tuple[Array, Array]:
            """Return the errors of predicting each cell from its row, by the other rows."""
            share = values / (values + penalty)
            pull, diagonal = rows - (along * share) @ axes, 1 - share @ axes_squared
            left = np.maximum(1 - 1 / n - along**2 @ (1 / (values + penalty)), 1e-12)[:, None]
            errors = pull / (left * diagonal + pull**2 / penalty) * seen
            return column_squares(errors) / counts, diagonal

        penalties = values[-1] * 10.0 ** np.arange(1, -11, -0.5)
        penalties = penalties[penalties > values[0] / 300]  # less would change only the rounding
        found: dict[int, tuple[Array, Array]] = {}

        def loss(i: int) -> float:
            if i not in found:
                found[i] = errors_at(penalties[i])
            return float(np.log(found[i][0] + floor).sum())

        best = min(range(0, len(penalties), 4), key=loss)
        for step in (2, 1):
            best = min({best, max(best - step, 0), min(best + step, len(penalties) - 1)}, key=loss)
        (errors, diagonal), penalty = found[best], penalties[best]
        errors = np.where(seen.any(axis=0), errors, column_squares(x) / n)
        root = np.sqrt(values / (values + penalty))[:, None] * axes
        return cls(zeros, zeros + np.sqrt(penalty), root, np.sqrt(errors * diagonal), zeros), errors

    def fill(self, x: Array) -> Array:
        """Return rows with their gaps filled. A row that is all gaps stays so."""
        gaps = np.isnan(x)
        gaps = (gaps | (self.ignored > 0)) & ~gaps.all(axis=1, keepdims=True)
        if not gaps.any():
            return x
        x, at = np.where(gaps, self.centre, x), np.flatnonzero(gaps.any(axis=1))
        x[at] += self._corrections(x[at], gaps[at], own=False)
        return x

    def variances(self, gaps: Mask, slopes: Array) -> Array:
        """Return the (n, r) variances that filling adds to the products with (r, p) slopes."""
        out, weights = np.zeros((len(gaps), len(slopes))), (slopes * self.error_scale).T
        for rows, cells in self._batches(gaps):
            out[rows] = np.sum(weights[cells] * self._solve(cells, weights[cells]), axis=1)
        return out

    def _corrections(self, x: Array, gaps: Mask, own: bool) -> Array:
        """Return what takes the gaps' cells to their fit; each of its ``own`` rows is left out."""
        if not gaps.any():
            return np.zeros(x.shape)
        out, x = np.zeros(x.shape), (x - self.centre) / self.scale
        pull = x - (x @ self.root.T) @ self.root
        left = np.maximum(1 - 1 / len(x) - np.vecdot(x, pull), 1e-12)
        for rows, cells in self._batches(gaps):
            mine = pull[rows[:, None], cells]
            step = self._solve(cells, mine[..., None])[..., 0]
            if own:  # by Sherman and Morrison
                step /= (left[rows] + np.vecdot(mine, step))[:, None]
            out[rows[:, None], cells] = -step
        return out * self.scale

    def _batches(self, gaps: Mask) -> Iterator[tuple[Index, Index]]:
        """Yield rows with the same number of gaps, and where those are."""
        counts = gaps.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            rows, size = np.flatnonzero(counts == count), count * len(self.root) + 1
            for part in np.array_split(rows, min(len(rows) * size // 2**21 + 1, len(rows))):
                yield part, np.nonzero(gaps[part])[1].reshape(len(part), count)

    def _solve(self, cells: Index, right: Array) -> Array:
        """Return O_MM^-1 ``right`` for each row's cells M, in the smaller of two dimensions."""
        (k, p), m = self.root.shape, cells.shape[1]
        if m <= k and p <= 2 * k:
            return np.linalg.solve(self._precision[cells[:, :, None], cells[:, None]], right)
        part = self._by_column[cells]
        if m <= k:
            return np.linalg.solve(np.eye(m) - part @ part.mT, right)
        return np.asarray(
            right + part @ np.linalg.solve(np.eye(k) - part.mT @ part, part.mT @ right)
        )

    @lazy
    def _by_column(self) -> Array:
        return np.ascontiguousarray(self.root.T)

    @lazy
    def _precision(self) -> Array:
        return np.asarray(np.eye(self.root.shape[1]) - self.root.T @ self.root)


def pilot_slopes(x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    """Return ridge's (r, p) slopes, and the held-out errors of the rows that it learned from."""
    at = slice(0, len(x), sampling_step(x))
    root = np.sqrt(weights[at])[:, None]
    x, y = ((a[at] - a[0] - np.average(a[at] - a[0], 0, weights[at])) * root for a in (x, y))
    x = ratio(x, length := np.sqrt(column_squares(x)))
    ridge, values, u = ridge_of_columns(x, y, len(x) - 1)
    z, totals = u.T @ y, values[:, None] + ridge.penalty
    left = np.maximum(1 - 1 / len(x) - u**2 @ (values[:, None] / totals), 1e-12)
    return ratio((u @ (z / totals)).T @ x, length), (y - u @ (z * values[:, None] / totals)) / left


def relative_variances(
    imputer: Imputer, gaps: Mask, slopes: Array, errors: Array, weights: Array
) -> Array:
    """Return (2, n) variances that filling adds to the training rows, as shares of their own.

    The first is each row's own. The second comes from the imputer's errors, which the rows that
    it fills have in common, and which grow as it has fewer rows to learn from (Gourieroux and
    Monfort, 1981).
    """
    seen = np.maximum(1 - gaps.mean(axis=0), 1 / len(gaps))
    both = imputer.variances(gaps, np.vstack([slopes, slopes / np.sqrt(seen)])) * weights[:, None]
    added, in_all = np.split(both, 2, axis=1)
    # The variance of a complete row is the one that makes the errors most likely.
    tried = np.geomspace(1e-3, 1, 40)[:, None] * np.mean(errors**2, axis=0) + TINY
    totals = tried[:, None] + added[:: sampling_step(gaps)]
    best = np.argmin(np.sum(np.log(totals) + errors**2 / totals, axis=1), axis=0)
    return np.asarray(np.mean([added, in_all - added] / tried[best, np.arange(len(best))], axis=2))


def _sample(x: Array) -> Mask:
    """Choose enough rows to learn from, with all those that have a column which is seldom there."""
    step, seen = sampling_step(x), ~np.isnan(x)
    rare = seen[:, seen[::step].sum(axis=0) < SELDOM].any(axis=1)
    return np.asarray(rare | (np.arange(len(x)) % step == 0)) & seen.any(axis=1)


def _tame(x: Array) -> Mask:
    """Pass over a few rows with wild cells, such as a sensor's code for a fault."""
    known = x[:: len(x) // 200 + 1]
    order, counts = np.sort(known, axis=0), np.sum(~np.isnan(known), axis=0)
    low, high = (
        order[(share * np.maximum(counts - 1, 0)).astype(int), np.arange(x.shape[1])]
        for share in (0.1, 0.9)
    )
    wild = ((abs(x - (low + high) / 2) > WILD * (high - low)) & (high > low)).any(axis=1)
    return np.asarray(~wild | (wild.mean() > 0.2))
