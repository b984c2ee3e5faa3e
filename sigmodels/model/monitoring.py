"""T2 and Q: the spread of ordinary rows, and the limits that follow.

Real spectra are far from normal, and the rows that chose the directions lie closer to them than
new rows do. Neither matters to a quantile of held-out values.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.folds import DEFAULT_FOLDS, FEW_ROWS, Folds
from sigmodels.inference.distributions import ScaledF
from sigmodels.linalg.arrays import TINY, Array, column_squares, qr_triangle, ratio, squares, times
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.model.held import Held
from sigmodels.model.latent import Latent
from sigmodels.options import check_level
from sigmodels.path.paths import Fit

ALARM = 0.01  # the level of the limits in plots and in validation
ALPHAS = np.array([1 - 1e-6, 0.9, 0.5, 0.2, 0.1, 0.05, 0.025, 0.01, 0.005, 1e-3, 1e-4, 1e-6, 1e-12])


@dataclass(frozen=True)
class Monitor:
    """How ordinary rows spread in and off the latent space.

    Attributes
    ----------
    space : Latent
        The space: as a rule, that of the fit's own components.
    whitener : (d, k, k) array
        Takes scores to unit covariance, so that Hotelling's T2 is their squared length.
    q_moments : (d, 3) array
        Estimates of the sums of the first three powers of the residual eigenvalues.
    nobs : int
        The number of rows behind them, less that of any fixed columns beyond the first.
    limits : (2, d, 2, len(ALPHAS)) array or None
        Those of new and of training rows, for T2 and Q, as measured. Where the rows are not at
        hand, the limits are those for normal predictors.
    shares : (n, d, 2) array or 1
        Each training row's own statistics, over what they are when it is held out. Its limits are
        scaled by this, so that a fault is found though the fit has bent to take it in.
    """

    space: Latent
    whitener: Array
    q_moments: Array
    nobs: int
    limits: Array | None = None
    shares: Array | float = 1.0

    @classmethod
    def of(cls, latent: Latent, x: Array, nobs: int) -> "Monitor":
        """Measure the spread from rows x with the cross-products of ``nobs`` ordinary rows."""
        scores = latent.scores(x)
        lengths = np.sqrt(squares(scores.mT))[:, None]
        triangle = qr_triangle(ratio(scores, lengths))
        whitener = np.sqrt(nobs - 1) * ratio(np.linalg.pinv(triangle), lengths.mT)
        df = nobs - 1 - scores.shape[2]
        moments = [_moments(x - t @ p, df, np.sum(x**2)) for t, p in zip(scores, latent.loadings)]
        return cls(latent, whitener, np.array(moments), nobs)

    def statistics(self, scores: Array, q: Array) -> Array:
        """Return the (n, d, 2) T2 and Q of rows with these (n, d, k) scores."""
        t2 = squares(scores.swapaxes(0, 1) @ self.whitener).T + 0 * q
        return np.stack([t2, q], axis=2)

    def at(self, alpha: float, training: bool) -> Array:
        """Return the (d, 2) T2 and Q that a share ``alpha`` of ordinary rows exceed."""
        check_level(alpha)
        if self.limits is None:
            q = self._normal_q(alpha, training)
            t2 = normal_t2(self.nobs, self.whitener.shape[1], alpha, training)
            return np.column_stack([np.full(len(q), t2), q])
        place = np.interp(-np.log(alpha), -np.log(ALPHAS), np.arange(len(ALPHAS)))
        below, above = np.moveaxis(
            self.limits[int(training)][..., [int(place), math.ceil(place)]], 2, 0
        )
        return np.asarray(below ** (1 - place % 1) * above ** (place % 1))

    @property
    def table(self) -> Array:
        """The ``limits``, or those for normal predictors in that form."""
        found = [[self.at(alpha, training) for alpha in ALPHAS] for training in (False, True)]
        return np.moveaxis(np.array(found), 1, 3)

    def _normal_q(self, alpha: float, training: bool) -> Array:
        n, k = self.nobs, self.whitener.shape[1]
        first, second, third = self.q_moments.T
        # A training row's residual shrinks by its leverage; a new row's grows by as much, and
        # varies with it, and with the error in the estimate of the mean residual.
        df = max(n - k - 1, 1)
        if training:
            factor, extra_variance = df / n, 0.0
        else:
            spare = max(n - k - 2, 1)
            factor = (1 + 1 / n) * (1 + k / spare)
            extra_variance = 2 * k / ((n - 2) * max(spare - 2, 1))
            second, third = second * (1 + 1 / df), third * (1 + 1 / df) ** 3
        second, third = (
            second + extra_variance * first**2 / 2,
            third + 1.5 * extra_variance * first * second,
        )
        # Pearson's chi-square with the same three moments.
        shape = np.maximum(ratio(second**3, third**2), 1.0)
        standard = (scipy.special.chdtri(shape, alpha) - shape) / np.sqrt(shape)
        return np.asarray(factor * (first + standard * np.sqrt(second)))


def normal_t2(n: int, k: int, alpha: float, training: bool) -> float:
    """Return the limit of T2 for k normal scores, whose covariance n rows have given."""
    if not k:
        return 0.0
    if training:
        share = scipy.special.betaincinv(k / 2, max(n - k - 1, 1e-9) / 2, 1 - alpha)
        return float((n - 1) ** 2 / n * share)
    return ScaledF(k * (n**2 - 1) / (n * (n - k)), k, n - k).isf(alpha)


def _moments(resid: Array, df: int, total: float) -> tuple[float, float, float]:
    """Estimate tr(Sigma^j), j = 1, 2, 3, without bias, from a Wishart matrix on ``df``."""
    gram = resid @ resid.T if len(resid) < resid.shape[1] else resid.T @ resid
    a, b, c = np.trace(gram), np.sum(gram**2), np.sum(gram @ gram * gram)
    if df < 3:
        return a / max(df, 1), b / max(df, 1) ** 2, c / max(df, 1) ** 3
    second = (b - a**2 / df) / ((df - 1) * (df + 2))
    third = (
        (c - 3 * a * b / df + 2 * a**3 / df**2) * df / ((df - 1) * (df - 2) * (df + 2) * (df + 4))
    )
    return max(a / df, 1e-20 * total), max(second, 0.0), max(third, 0.0)


AMPLE_ROWS = 20  # for each predictor; with so many, a row held out is like any other
MOST_ROWS = 10_000
STRAY_RATIO, STRAY_SHARE = 5.0, 0.05  # how far a gross outlier stands apart, and how many there are


def measured(monitor: Monitor, data: Dataset, fit: Fit, held: Held | None) -> Monitor:
    """Return the monitor with limits from the rows themselves."""
    n, ols = data.sample.length, fit.ols
    _, x, y = ols.split(data.sample, np.arange(0, n, -(-n // MOST_ROWS)))
    own = held_out = _statistics(fit, x, slice(None))
    if data.in_memory and n < AMPLE_ROWS * x.shape[1] and n <= MOST_ROWS:
        codes = data.groups and data.groups.codes
        if (n if codes is None else codes.max() + 1) < FEW_ROWS:
            folds = Folds.balanced(x, y, codes)
        else:
            folds = Folds.of_runs(n, DEFAULT_FOLDS, True, codes)
        rows, parts = ols.split(data.rows, slice(0, n))[1:], []
        for fold, test in enumerate(folds.tests):
            train, own_x = folds.train(fold, n), x
            if data.untuned is not None:
                whole = LeastSquares.of(whitened := data.refitted(train))
                rows = whole.split(whitened, slice(0, n))[1:]
                own_x = whole.split(data.relearned(train), slice(0, n))[1]
            found = _statistics(_refit(fit, rows[0][train], rows[1][train], held), own_x, train)
            if data.untuned is not None:  # other views have other units
                found[:, 1] *= ratio(own[:, 1].mean(axis=1), found[:, 1, train].mean(axis=1))[
                    :, None
                ]
            parts.append(found[..., test])
        # Z was fitted to every row, so those held out lie nearer to it than new ones will.
        held_out = np.concatenate(parts, axis=2)[..., np.argsort(folds.test_rows)]
        held_out *= (2 * n - ols.df_total) / ols.df_total
        monitor = replace(monitor, shares=np.moveaxis(ratio(own, held_out) + (held_out == 0), 2, 0))
    # A gross outlier among the training rows would raise its own limit, but not one from the body.
    of_new = _quantiles(held_out)
    limits = np.stack([of_new, np.minimum(of_new, _from_the_body(held_out))])
    rounding = np.array([0.0, 1e-18 * squares(x).mean()])
    limits = np.maximum(limits * (1 + 1e-9), rounding[:, None])  # no tie is flagged
    return replace(monitor, limits=limits)


def _refit(fit: Fit, x: Array, y: Array, held: Held | None) -> Fit:
    nobs = len(x) + len(fit.ols.fixed_root)  # Z has been taken out already
    ols = replace(fit.ols, x=x, y=y, x_squares=column_squares(x), nobs=nobs, triangular=False)
    problem = ols if held is None else ols.with_rows(*held.rows(ols))
    return replace(Fit.first(problem, fit.rule, fit.whitening).at(min(fit.ncomp, len(x))), ols=ols)


def _statistics(fit: Fit, x: Array, train: slice | np.ndarray) -> Array:
    """Return the (d, 2, n) T2 and Q of rows x, among which are the ``train`` rows of the fit."""
    scores = x @ fit.rotations.mT
    loadings = times(times(fit.rotations, fit.ols.x.T), fit.ols.x)
    q = np.array([squares(x - t @ p) for t, p in zip(scores, loadings)])
    whitener = np.linalg.pinv(np.linalg.qr(scores[:, train], mode="r"))
    return np.stack([(scores[:, train].shape[1] - 1) * squares(scores @ whitener), q], axis=1)


def _quantiles(values: Array) -> Array:
    """Take the j-th largest of n to be passed j times in n + 1; past the largest, a Pareto tail."""

    def quantiles(row: Array) -> Array:
        n = len(logs := _without_strays(np.log(np.sort(row)[::-1] + TINY)))
        inside = logs[np.clip(ALPHAS * (n + 1), 1, n).astype(int) - 1]
        top = min(max(n // 10, 5), n - 1)
        slope = min(logs[:top].mean() - logs[top], 2.0)  # Hill's estimate
        return np.asarray(np.exp(inside + slope * np.maximum(-np.log(ALPHAS * (n + 1)), 0)))

    return np.apply_along_axis(quantiles, -1, values)


def _without_strays(logs: Array) -> Array:
    """Drop the first of some falling logs, if they stand far above all the rest.

    One faulty training row would otherwise set the limit, and hide every fault milder than itself.
    """
    steps = -np.diff(logs[: math.ceil(STRAY_SHARE * len(logs)) + 1])
    return logs[np.flatnonzero(steps > math.log(STRAY_RATIO)).max(initial=-1) + 1 :]


def _from_the_body(values: Array) -> Array:
    """Go on from the upper decile twice as fast as an exponential tail through the median."""
    median, decile = np.quantile(values, [0.5, 0.9], axis=-1)[..., None]
    return np.asarray(decile + 2 * (decile - median) / np.log(5) * np.log(0.1 / ALPHAS).clip(0))
