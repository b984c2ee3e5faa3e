"""Ridge regression as a normal model, with its penalty weighed by marginal likelihood.

With coefficients drawn from N(0, s^2 / penalty), each z = U'y is N(0, s^2 (1 + S^2 / penalty)).
This model has something to say even where least squares leaves no residuals.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.linalg.arrays import Array, column_squares, squares
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.tolerances import LOST_IN_SQUARES

GRID_POINTS = 80


@dataclass(frozen=True)
class Ridge:
    """The posterior on a grid of L penalties.

    Attributes
    ----------
    penalties : (L,) array
    shrinkage : (L, m) array
        S^2 / (S^2 + penalty).
    variances, probabilities : (L, r) arrays
        Each response's error variance at each penalty, and the posterior of that penalty.
    penalty, variance : (r,) arrays
        The posterior geometric mean of the penalty, and the error variance there.
    evidence : (r,) array
        The log marginal likelihood, up to a constant.
    df : int
        The number of independent errors.
    """

    penalties: Array
    shrinkage: Array
    variances: Array
    probabilities: Array
    penalty: Array
    variance: Array
    evidence: Array
    df: int

    @classmethod
    def of(
        cls,
        ols: LeastSquares,
        known: Array | None = None,
        like: LeastSquares | None = None,
        exact: bool = True,
    ) -> "Ridge":
        """Fit each response, with its error variance if ``known``, on the prior of ``like``.

        Unless ``exact``, the quicker decomposition is used, which will do for making choices.
        """
        s, _, z = ols.svd if exact else ols.spectrum
        grid = None if like is None else _prior(like.svd.s**2, *_pure_error(like), like.y_squares)
        return cls.along(s**2, z, *_pure_error(ols), ols.y_squares, known, grid)

    @classmethod
    def along(
        cls,
        values: Array,
        z: Array,
        pure: Array,
        df: int,
        totals: Array,
        known: Array | None = None,
        grid: tuple[Array, Array] | None = None,
    ) -> "Ridge":
        """Fit z along axes with these eigenvalues; ``pure`` is the part of ``totals`` off them."""
        penalties, prior = grid or _prior(values, pure, df, totals)
        df += len(z)
        left = penalties[:, None] / (values + penalties[:, None])
        rss = left @ z**2 + pure
        misfit = df * np.log(np.where(rss > 0, rss, 1.0)) if known is None else rss / known
        log_posterior = (np.log(prior) + np.log(left).sum(axis=1) / 2)[:, None] - misfit / 2
        evidence = np.logaddexp.reduce(log_posterior)
        probabilities = np.exp(log_posterior - evidence)
        penalty = np.exp(np.log(penalties) @ probabilities)
        variances = rss / max(df, 1)
        variance = (np.sum(z**2 / (1 + values[:, None] / penalty), axis=0) + pure) / max(df, 1)
        if known is not None:
            variances, variance = np.broadcast_to(known, rss.shape), known
        return cls(penalties, 1 - left, variances, probabilities, penalty, variance, evidence, df)

    def mean(self, values: Array) -> Array:
        """Average (L, ...) values over each response's posterior, giving (r, ...)."""
        return np.tensordot(self.probabilities, values, axes=(0, 0))


def penalty_grid(values: Array, closeness: float = 1.0) -> Array:
    """Return penalties from one that fits nearly all of every axis to one that fits nearly none."""
    return np.geomspace(values[-1] * closeness / 300, values[0] * 300, GRID_POINTS)


def sampling_step(x: Array) -> int:
    """Return the step between rows that leaves enough of them for a pilot fit."""
    return max(len(x) // max(3000, 20 * x.shape[1]), 1)


def ridge_of_columns(x: Array, y: Array, df: int) -> tuple[Ridge, Array, Array]:
    """Return the model of columns with ``df`` dimensions, and X X' as eigenvalues and vectors."""
    tall = x.shape[1] < len(x)
    values, vectors = np.linalg.eigh(x.T @ x if tall else x @ x.T)
    rank = min(np.sum(values > LOST_IN_SQUARES * values[-1] / 10), df)
    values, vectors = values[::-1][:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])
    u = x @ vectors / np.sqrt(values) if tall else vectors
    z = u.T @ y
    rest = column_squares(y - u @ z) * (rank < df)
    return Ridge.along(values, z, rest, df - rank, squares(y.T)), values, u


def least_noise(ols: LeastSquares) -> Array:
    """Return a lower 95% likelihood bound on each response's error variance.

    Only noise keeps z the same size as S shrinks. The bound uses the minor half of the components
    alone, so that large ones which happen to be irrelevant cannot vouch for the rest.
    """
    minor = slice(len(ols.svd.s) // 2, None)
    values, z = ols.svd.s[minor] ** 2, ols.svd.z[minor]
    pure, df = _pure_error(ols)
    df += len(z)
    penalties = _prior(ols.svd.s**2, *_pure_error(ols), ols.y_squares)[0][:, None]
    left = penalties / (values + penalties)
    rss = left @ z**2 + pure
    deviance = df * np.log(np.where(rss > 0, rss, 1.0)) - np.log(left).sum(axis=1, keepdims=True)
    room = deviance.min(axis=0) + scipy.special.ndtri(0.95) ** 2 - deviance
    # At each penalty that is not ruled out, spend the deviance left on a smaller variance.
    lowest = rss / max(df, 1) * np.exp(-np.sqrt(2 * np.abs(room) / max(df, 1)))
    return np.asarray(np.where(room >= 0, lowest, np.inf).min(axis=0))


def _pure_error(ols: LeastSquares) -> tuple[Array, int]:
    """Return least squares' RSS and degrees of freedom, unless they come from repeated rows."""
    real = ols.residual_support != "none"
    return squares(ols.resid.T) * real, ols.df_resid * real


def _prior(values: Array, pure: Array, df: int, totals: Array) -> tuple[Array, Array]:
    """Return penalties, and a prior on them that is uniform in log(1 + df fitted)."""
    values = values if len(values) else np.ones(1)
    # Where least squares fits closely, so must the least penalty.
    closeness = np.min(pure[pure > 0] / totals[pure > 0] / df, initial=1.0) if df else 1.0
    penalties = penalty_grid(values, closeness)
    kept, left = (part / (values + penalties[:, None]) for part in (values, penalties[:, None]))
    density = np.sum(kept * left, axis=1) / (1 + kept.sum(axis=1))
    return penalties, density / density.sum()
