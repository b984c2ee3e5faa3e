"""The binomial and Poisson families, each with its canonical link."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.linalg.arrays import Array, Index

LEAST_VARIANCE = 1e-12  # so that a row which is fitted all but exactly keeps a finite residual


def are_whole(values: Array) -> bool:
    """Say whether some values are whole numbers."""
    return bool(np.allclose(values, np.round(values), 0, 1e-6))


@dataclass(frozen=True)
class Outcomes(ABC):
    """The (n,) responses, prior weights and offsets. A linear predictor eta includes its offset."""

    y: Array
    weights: Array
    offset: Array

    @staticmethod
    @abstractmethod
    def mean(eta: Array) -> Array:
        """Invert the link."""

    @staticmethod
    @abstractmethod
    def link(mean: Array) -> Array:
        """Return the linear predictor."""

    @staticmethod
    @abstractmethod
    def variance(mean: Array) -> Array:
        """Return that of a row of weight 1, which is also the slope of the mean in eta."""

    @staticmethod
    @abstractmethod
    def cumulant(eta: Array) -> Array:
        """Return b(eta), where the log likelihood is y eta - b(eta) and a constant."""

    @abstractmethod
    def saturated(self) -> Array:
        """Return the most that y eta - b(eta) can be."""

    @abstractmethod
    def log_constant(self) -> Array:
        """Return that constant, times the weights."""

    @abstractmethod
    def jeffreys(self, mean: Array) -> Array:
        """Return what Firth's penalty adds to a row's residual, for each unit of its leverage."""

    @staticmethod
    @abstractmethod
    def quantiles(levels: Array, mean: Array, variance: Array, weights: Array) -> Array:
        """Return those of a new observation with this mean and variance."""

    @property
    @abstractmethod
    def events(self) -> float:
        """The number of rows that the outcomes are worth to a fit."""

    @property
    def can_disperse(self) -> bool:
        """Whether they can vary more than the family allows."""
        return True

    @property
    def whole(self) -> bool:
        """Whether they stand for whole numbers, which seldom vary less than the family allows."""
        return are_whole(self.y * self.weights) or are_whole(self.y)

    def take(self, rows: Index | slice) -> Self:
        """Return some of them."""
        return replace(self, y=self.y[rows], weights=self.weights[rows], offset=self.offset[rows])

    def deviances(self, eta: Array) -> Array:
        """Return each row's; eta may have leading axes."""
        return np.maximum(2 * self.weights * (self.saturated() - self.kernel(eta)), 0.0)

    def kernel(self, eta: Array) -> Array:
        """Return the part of the log likelihood that depends on eta, for a weight of 1."""
        return np.asarray(self.y * eta - self.cumulant(eta))

    def scores(self, eta: Array) -> tuple[Array, Array]:
        """Return the log likelihood's slope in each eta, and minus its curvature."""
        mean = self.mean(eta)
        variance = np.maximum(self.variance(mean), LEAST_VARIANCE)
        return self.weights * (self.y - mean), self.weights * variance

    def start(self) -> Array:
        """Return an eta that is near the mean model's."""
        level = self.offset - np.average(self.offset, weights=self.weights)
        mean = (self.weights @ self.y + 0.5 * self.weights.min()) / (
            self.weights.sum() + self.weights.min()
        )
        return np.asarray(self.link(mean) + level)


class Binomial(Outcomes):
    """Shares of successes, with the numbers of trials as weights; logit link."""

    @staticmethod
    def mean(eta: Array) -> Array:
        """Return the probability."""
        return np.asarray(scipy.special.expit(eta))

    @staticmethod
    def link(mean: Array) -> Array:
        """Return the log odds."""
        return np.asarray(scipy.special.logit(mean))

    @staticmethod
    def variance(mean: Array) -> Array:
        """Return p (1 - p)."""
        return np.asarray(mean * (1 - mean))

    @staticmethod
    def cumulant(eta: Array) -> Array:
        """Return log(1 + e^eta)."""
        return np.asarray(np.maximum(eta, 0.0) + np.log1p(np.exp(-np.abs(eta))))

    def saturated(self) -> Array:
        """Return minus the entropy of y."""
        return np.asarray(-scipy.special.entr(self.y) - scipy.special.entr(1 - self.y))

    def log_constant(self) -> Array:
        """Return the log of the binomial coefficient."""
        n, successes = self.weights, self.weights * self.y
        return np.asarray(-np.log1p(n) - scipy.special.betaln(successes + 1, n - successes + 1))

    def jeffreys(self, mean: Array) -> Array:
        """Return half a success less the mean of one trial."""
        return 0.5 - mean

    @staticmethod
    def quantiles(levels: Array, mean: Array, variance: Array, weights: Array) -> Array:
        """Use the beta-binomial."""
        from scipy.stats import betabinom

        n, mean = np.maximum(np.round(weights), 1), mean.clip(1e-12, 1 - 1e-12)
        shared = (variance * n / (mean * (1 - mean)) - 1) / np.maximum(n - 1, 1)
        size = 1 / shared.clip(1e-7, 0.999) - 1
        found = 1.0 * (levels > 1 - mean) + 0 * mean
        if (many := (n > 1) & np.isfinite(n + mean)).any():
            found[:, many] = betabinom.ppf(
                levels, *(a[many] for a in (n, mean * size, size - mean * size))
            )
        return np.asarray(found / n)

    @property
    def events(self) -> float:
        """The number of the rarer outcome; of shares, which may vary more, at most one a row."""
        most = len(self.y) if self.can_disperse else np.inf
        return float(min(self.weights @ self.y, self.weights @ (1 - self.y), most))

    @property
    def can_disperse(self) -> bool:
        """Whether they are shares, since a single trial cannot."""
        return bool(((self.y > 0) & (self.y < 1)).any())


class Poisson(Outcomes):
    """Counts; log link."""

    @staticmethod
    def mean(eta: Array) -> Array:
        """Return e^eta, short of overflow."""
        return np.asarray(np.exp(np.minimum(eta, 300.0)))

    cumulant = mean

    @staticmethod
    def link(mean: Array) -> Array:
        """Return the log."""
        return np.asarray(np.log(mean))

    @staticmethod
    def variance(mean: Array) -> Array:
        """Return the mean."""
        return mean

    def saturated(self) -> Array:
        """Return y log y - y."""
        return np.asarray(-scipy.special.entr(self.y) - self.y)

    def log_constant(self) -> Array:
        """Return -log y!."""
        return np.asarray(-self.weights * scipy.special.gammaln(self.y + 1))

    def jeffreys(self, mean: Array) -> Array:
        """Return half a count."""
        return 0.5 + 0 * mean

    @staticmethod
    def quantiles(levels: Array, mean: Array, variance: Array, weights: Array) -> Array:
        """Use the negative binomial, for the count that a row of this weight stands for."""
        from scipy.stats import nbinom

        mean, variance = np.maximum(mean * weights, 1e-12), variance * weights**2
        spread = np.maximum(variance / mean, 1 + 1e-7)
        # Where counts are so large that they are as good as continuous, scipy's search may not end.
        found = scipy.special.gammaincinv(mean / spread, levels) * spread
        few = mean * spread < 1e9
        found[:, few] = nbinom.ppf(levels, (mean / (spread - 1))[few], 1 / spread[few])
        return np.asarray(found / weights)

    @property
    def events(self) -> float:
        """The number of rows with a count."""
        return float(np.count_nonzero(self.y))


FAMILIES: dict[str, type[Binomial] | type[Poisson]] = {"binomial": Binomial, "poisson": Poisson}
