"""The covariance of the errors across responses, and the whitening that it calls for."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares
from sigmodels.core.fold_batches import FoldBatch
from sigmodels.core.problem import MIN_TEST_DF, Problem
from sigmodels.core.trace import Mixing
from sigmodels.inference.distributions import (
    ScaledF,
    correlated_f_sum,
    hotelling_lawley,
    roy_sf,
    wishart_root_sf,
)

# An exact fit leaves rounding for residuals. Beside this floor, its lack of fit is nothing.
LEAST_RESIDUAL = 1e-11


@dataclass(frozen=True)
class NoiseModel:
    """What is assumed of the errors of one row.

    Attributes
    ----------
    shape : (r, r) array or None
        Their covariance up to a factor s^2; None if it is all to be estimated.
    variance : float or None
        s^2, if it is known.
    inflation, wobble : float
        Where P was estimated: the factor that this puts on the coefficients' variance, and the
        relative variance that it adds to the estimate of that variance.
    """

    shape: Array | None
    variance: float | None
    inflation: float = 1.0
    wobble: float = 0.0

    def reduced_df(self, df: float, r: int) -> float:
        """Return Satterthwaite's degrees of freedom for the full model's error covariance."""
        if not self.wobble or np.isinf(df):
            return df
        copies, least = (r, r + MIN_TEST_DF - 1) if self.shape is None else (1, 1)
        return max(1 / (1 / df + copies * self.wobble / 2), min(df, least))

    def covariance(self, resid: Array, df: Array | float) -> tuple[Array, Array]:
        """Return the (r, r) error covariance and its (r,) degrees of freedom."""
        df = np.broadcast_to(df, resid.shape[1])
        if self.shape is None:
            scaled = ratio(resid, np.sqrt(df))
            return scaled.T @ scaled, df * 1.0
        if self.variance is not None:
            return self.variance * self.shape, np.full(len(df), np.inf)
        total = float(np.sum(resid.T * np.linalg.solve(self.shape, resid.T)))
        return ratio(total, df.sum()) * self.shape, np.full(len(df), df.sum() * 1.0)

    def has_error_df(self, problem: Problem) -> bool:
        """Say whether tau can be measured against the full model's error variance."""
        return self.variance is not None or problem.testable or not problem.wide

    def of_full_model(self, problem: Problem) -> "Noise":
        """Return the yardstick for tau that the least-squares residuals give."""
        noise = self.estimate(problem, problem.full.resid * self.inflation**0.5, problem.full.df)
        return replace(noise, df=self.reduced_df(noise.df, noise.rank))

    def mixing(self, problem: Problem) -> Mixing:
        """Return the whitening under which directions are chosen."""
        if self.shape is not None:
            root = np.linalg.cholesky(self.shape, upper=True)
            return Mixing(np.linalg.inv(root), root)
        if problem.testable:
            return self.of_full_model(problem).mixing
        return _scaling(np.sqrt(problem.y_squares))

    def fold_mixing(self, whole: Problem, batch: FoldBatch) -> Mixing:
        """Return that whitening for each of a batch of folds of the ``whole``."""
        if self.shape is not None:
            return self.mixing(whole)
        if not whole.testable:  # so neither is any part of it
            return _scaling(np.sqrt(batch.y_squares))
        each = [self.mixing(problem) for problem in batch.problems]
        return Mixing(np.stack([m.forward for m in each]), np.stack([m.back for m in each]))

    def estimate(self, problem: Problem, resid: Array, df: int) -> "Noise":
        """Return the yardstick for tau that some residuals give."""
        if self.shape is not None:
            return self._pooled(problem, resid, df)
        # Responses that are constant, or sums of others, add no dimension.
        lengths = np.sqrt(problem.y_squares)
        _, s, vt = np.linalg.svd(ratio(problem.y, lengths), full_matrices=False)
        s, vt = s[s > 1e-9, None], vt[s > 1e-9]
        if len(s) and df >= len(s) + MIN_TEST_DF - 1:
            return _whitened(resid, df, Mixing(ratio(vt / s, lengths).T, s * vt * lengths))
        return _scaled(resid, df, lengths)

    def _pooled(self, problem: Problem, resid: Array, df: int) -> "Noise":
        white, r, variance = self.mixing(problem), resid.shape[1], self.variance
        if variance is None:
            floor = LEAST_RESIDUAL**2 * np.sum((problem.y @ white.forward) ** 2)
            variance = max(np.sum((resid @ white.forward) ** 2), floor) / (df * r) or 1.0
        mixing = Mixing(white.forward / np.sqrt(variance), white.back * np.sqrt(variance))
        return Noise("pooled", mixing, r, np.inf if self.variance else df * r, r)


def _whitened(resid: Array, df: int, orthonormal: Mixing) -> "Noise":
    """Whiten by the residuals' covariance, starting from ``orthonormal`` mixes of the responses."""
    rank, r = orthonormal.back.shape
    _, left, turn = np.linalg.svd(resid @ orthonormal.forward, full_matrices=False)
    sd = np.maximum(left, LEAST_RESIDUAL) / np.sqrt(df)
    mixing = Mixing(np.zeros((r, r)), np.zeros((r, r)))
    mixing.forward[:, :rank] = orthonormal.forward @ turn.T / sd
    mixing.back[:rank] = sd[:, None] * turn @ orthonormal.back
    return Noise("whitened", mixing, rank, df, rank)


def _scaled(resid: Array, df: int, lengths: Array) -> "Noise":
    """Scale each response, and count how many independent ones they are worth."""
    sd = np.maximum(np.sqrt(squares(resid.T)), LEAST_RESIDUAL * lengths)
    r, unit = max(int(np.count_nonzero(sd)), 1), ratio(resid, sd)
    # Sample correlations are too large by chance; this is Huynh and Feldt's remedy.
    overlap = (df * np.sum((unit.T @ unit) ** 2) - r**2) / max(df - 1, 1)
    return Noise("scaled", _scaling(sd / np.sqrt(df)), r, df, r**2 / np.clip(overlap, r, r**2))


@dataclass(frozen=True)
class Noise:
    """A yardstick for tau.

    Attributes
    ----------
    kind : {"pooled", "whitened", "scaled"}
        One variance was estimated (or known); or the whole covariance; or each variance alone.
    mixing : Mixing
        Takes the responses to errors of unit variance.
    rank : int
        The number of responses that count.
    df : float
        The degrees of freedom of the estimate.
    effective : float
        The number of independent responses that they are worth.
    """

    kind: Literal["pooled", "whitened", "scaled"]
    mixing: Mixing
    rank: int
    df: float
    effective: float

    def trace_null(self, n_free: float) -> ScaledF:
        """Return the null distribution of a whitened sum of squares on ``n_free`` df."""
        if self.kind == "pooled" or self.rank == 1:
            return ScaledF(n_free, n_free, self.df)
        if self.kind == "whitened":
            return hotelling_lawley(self.rank, n_free / self.rank, self.df)
        return correlated_f_sum(self.rank, self.effective, n_free / self.rank, self.df)

    def root_sf(self, root: float, q: int) -> float:
        """Return the tail of the largest root, with q degrees of freedom for each response."""
        if self.kind == "scaled":  # the trace bounds the root, whatever the correlations
            return self.trace_null(q * self.rank).sf(root)
        tail = wishart_root_sf if self.kind == "pooled" else roy_sf
        return tail(root, self.rank, q, self.df)


def _scaling(sd: Array) -> Mixing:
    identity = np.eye(sd.shape[-1])
    return Mixing(identity * ratio(1.0, sd)[..., None], identity * sd[..., None])
