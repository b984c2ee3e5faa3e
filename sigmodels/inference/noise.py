"""The covariance of the errors across responses, and the whitening that it calls for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sigmodels.crossval.batches import FoldBatch
from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.residuals import training_residuals
from sigmodels.inference.distributions import (
    ScaledF,
    correlated_f_sum,
    hotelling_lawley,
    roy_sf,
    wishart_root_sf,
)
from sigmodels.linalg.arrays import DEPENDENT_RESPONSES, EXACT_FIT, Array, ratio, squares
from sigmodels.linalg.least_squares import MIN_TEST_DF, LeastSquares
from sigmodels.path.paths import ResponseWhitening


@dataclass(frozen=True)
class NoiseModel:
    """What is assumed of the errors of one row.

    Attributes
    ----------
    shape : (r, r) array or None
        Their covariance up to a factor s^2; None if it is all to be estimated.
    variance : float or None
        s^2, if it is known.
    inflation, extra_variance : float
        Where P was estimated, or gaps were filled: the factor that this puts on the coefficients'
        variance, and the relative variance that it adds to the estimate of that variance.
    """

    shape: Array | None
    variance: float | None
    inflation: float = 1.0
    extra_variance: float = 0.0

    @property
    def pooled(self) -> bool:
        """Whether one variance, known or not, serves all the responses."""
        return self.shape is not None

    @property
    def known_variances(self) -> Array | None:
        """Each response's error variance, if that is known."""
        if self.variance is None or self.shape is None:
            return None
        return self.variance * self.shape.diagonal()

    def reduced_df(self, df: float, r: int) -> float:
        """Return Satterthwaite's degrees of freedom for the full model's error covariance."""
        if not self.extra_variance or np.isinf(df):
            return df
        copies, least = (r, r + MIN_TEST_DF - 1) if self.shape is None else (1, 1)
        return max(1 / (1 / df + copies * self.extra_variance / 2), min(df, least))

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

    def is_estimable(self, ols: LeastSquares) -> bool:
        """Say whether tau can be measured against the full model's error variance."""
        return self.variance is not None or ols.residual_support != "none"

    def of_full_model(self, ols: LeastSquares) -> "ErrorCovariance":
        """Return the error covariance that the least-squares residuals give."""
        return self.error_covariance(ols, ols.resid, ols.df_resid)

    def error_covariance(self, ols: LeastSquares, resid: Array, df: int) -> "ErrorCovariance":
        """Return that from any full model's residuals, allowing for an estimated P."""
        noise = self.estimate(ols, resid * self.inflation**0.5, df)
        return replace(noise, df=self.reduced_df(noise.df, noise.rank))

    def of_residuals(self, ols: LeastSquares, resid: Array, df: int) -> tuple[Array, Array]:
        """Return likewise the (r, r) error covariance and its (r,) degrees of freedom."""
        floor = np.diag(EXACT_FIT * np.sqrt(ols.y_squares))
        noise, dfs = self.covariance(np.vstack([resid * self.inflation**0.5, floor]), df)
        return noise, np.full(len(dfs), self.reduced_df(dfs[0], len(dfs)))

    def whitening(self, ols: LeastSquares) -> ResponseWhitening:
        """Return the whitening under which directions are chosen."""
        if self.shape is not None:
            root = np.linalg.cholesky(self.shape, upper=True)
            return ResponseWhitening(np.linalg.inv(root), root)
        if ols.has_residuals:
            return self.of_full_model(ols).whitening
        return _scaling(np.sqrt(ols.y_squares))

    def fold_whitening(self, data: Dataset) -> Callable[[FoldBatch], ResponseWhitening]:
        """Return what gives that whitening, up to a turn and a factor, for a batch of folds."""
        if self.shape is not None:
            return lambda _: self.whitening(data.ols)
        if not data.ols.has_residuals:  # so neither has any part of it
            return lambda batch: _scaling(np.sqrt(batch.y_squares))
        if (roots := training_residuals(data)) is not None:
            back = roots / np.sqrt(data.ols.df_resid)
            return lambda batch: ResponseWhitening(
                np.linalg.inv(back[batch.members]), back[batch.members]
            )
        return self._whitening_of_each

    def _whitening_of_each(self, batch: FoldBatch) -> ResponseWhitening:
        each = [self.whitening(ols) for ols in batch.problems]
        return ResponseWhitening(
            np.stack([m.forward for m in each]), np.stack([m.back for m in each])
        )

    def estimate(self, ols: LeastSquares, resid: Array, df: int) -> "ErrorCovariance":
        """Return the error covariance that some residuals give."""
        if self.shape is not None:
            return self._pooled(ols, resid, df)
        # Responses that are constant, or sums of others, add no dimension.
        lengths = np.sqrt(ols.y_squares)
        _, s, vt = np.linalg.svd(ratio(ols.y, lengths), full_matrices=False)
        s, vt = s[s > DEPENDENT_RESPONSES, None], vt[s > DEPENDENT_RESPONSES]
        if len(s) and df >= len(s) + MIN_TEST_DF - 1:
            return _whitened(
                resid, df, ResponseWhitening(ratio(vt / s, lengths).T, s * vt * lengths)
            )
        return _scaled(resid, df, lengths)

    def _pooled(self, ols: LeastSquares, resid: Array, df: int) -> "ErrorCovariance":
        white, r, variance = self.whitening(ols), resid.shape[1], self.variance
        if variance is None:
            floor = EXACT_FIT**2 * np.sum((ols.y @ white.forward) ** 2)
            variance = max(np.sum((resid @ white.forward) ** 2), floor) / (df * r) or 1.0
        whitening = ResponseWhitening(
            white.forward / np.sqrt(variance), white.back * np.sqrt(variance)
        )
        return ErrorCovariance("pooled", whitening, r, np.inf if self.variance else df * r, r)


def _whitened(resid: Array, df: int, orthonormal: ResponseWhitening) -> "ErrorCovariance":
    """Whiten by the residuals' covariance, starting from ``orthonormal`` mixes of the responses."""
    rank, r = orthonormal.back.shape
    _, left, turn = np.linalg.svd(resid @ orthonormal.forward, full_matrices=False)
    sd = np.maximum(left, EXACT_FIT) / np.sqrt(df)
    whitening = ResponseWhitening(np.zeros((r, r)), np.zeros((r, r)))
    whitening.forward[:, :rank] = orthonormal.forward @ turn.T / sd
    whitening.back[:rank] = sd[:, None] * turn @ orthonormal.back
    return ErrorCovariance("whitened", whitening, rank, df, rank)


def _scaled(resid: Array, df: int, lengths: Array) -> "ErrorCovariance":
    """Scale each response, and count how many independent ones they are worth."""
    sd = np.maximum(np.sqrt(squares(resid.T)), EXACT_FIT * lengths)
    r, unit = max(int(np.count_nonzero(sd)), 1), ratio(resid, sd)
    # Sample correlations are too large by chance; this is Huynh and Feldt's remedy.
    overlap = (df * np.sum((unit.T @ unit) ** 2) - r**2) / max(df - 1, 1)
    return ErrorCovariance(
        "scaled", _scaling(sd / np.sqrt(df)), r, df, r**2 / np.clip(overlap, r, r**2)
    )


@dataclass(frozen=True)
class ErrorCovariance:
    """The estimated error covariance that standardises tau.

    Attributes
    ----------
    kind : {"pooled", "whitened", "scaled"}
        One variance was estimated (or known); or the whole covariance; or each variance alone.
    whitening : ResponseWhitening
        Takes the responses to errors of unit variance.
    rank : int
        The number of responses that count.
    df : float
        The degrees of freedom of the estimate.
    effective : float
        The number of independent responses that they are worth.
    """

    kind: Literal["pooled", "whitened", "scaled"]
    whitening: ResponseWhitening
    rank: int
    df: float
    effective: float

    @property
    def test_name(self) -> str:
        """What a test against it is called."""
        names = {"whitened": "Hotelling-Lawley test", "scaled": "df-corrected F test"}
        return "chi-square test" if np.isinf(self.df) else names.get(self.kind, "F test")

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


def _scaling(sd: Array) -> ResponseWhitening:
    identity = np.eye(sd.shape[-1])
    return ResponseWhitening(identity * ratio(1.0, sd)[..., None], identity * sd[..., None])
