"""The simulated designs of the calibration study."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.signal import lfilter

import sigmodels as sg

N_NEW = 50


def independent(rng, n, p):
    return rng.normal(size=(n, p))


def autoregressive(rng, n, p, rho=0.9):
    shocks = rng.normal(size=(n, p))
    shocks[:, 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks, axis=1)


def decaying(rng, n, p):
    return rng.normal(size=(n, p)) * 4 / np.arange(1, p + 1) ** 0.8


def mixed_units(rng, n, p):
    return autoregressive(rng, n, p, 0.5) * np.geomspace(1e-2, 1e3, p)


def irrelevant(rng, n, p):
    """Three large sources of variance, in the last columns, beside the ones that matter."""
    x = autoregressive(rng, n, p, 0.7)
    x[:, p // 2 :] += (
        10 * rng.normal(size=(n, 3)) @ np.cos(np.outer([1, 2, 3], np.arange(p - p // 2)))
    )
    return x


@cache
def _tecator():
    return sg.datasets.tecator().drop_duplicates().filter(like="x").to_numpy()


def spectra(rng, n, p):
    return rng.permutation(_tecator())[:n, :: 100 // p]


def sparse(rng, x):
    beta = np.zeros(x.shape[1])
    beta[[0, 2, min(x.shape[1] // 2 - 1, 20)]] = [1, -0.7, 0.5]
    return beta / x.std(axis=0)


def dense(rng, x):
    return rng.normal(size=x.shape[1])


def bands(rng, x):
    """Two absorption bands against a baseline, and nothing elsewhere."""
    at = np.linspace(0, 1, x.shape[1])
    first, second = (np.maximum(1 - np.abs(at - centre) / 0.08, 0) for centre in (0.4, 0.7))
    return first / first.sum() - second / second.sum()


def envelope(d):
    """The truth lies along d principal axes of these very rows, so there are d directions."""

    def truth(rng, x):
        _, s, axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        return (axes[: 2 * d : 2] / s[: 2 * d : 2, None]).sum(axis=0)

    return truth


def normal(rng, z, r):
    return rng.normal(size=(len(z), r))


def heteroscedastic(rng, z, r):
    return normal(rng, z, r) * np.exp(0.6 * z)[:, None]


def serial(rng, z, r):
    """AR(1) training errors; each new row is far enough on to be independent of them."""
    errors = normal(rng, z, r)
    errors[:-N_NEW] = autoregressive(rng, r, len(z) - N_NEW, 0.7).T
    return errors


def correlated(rng, z, r):
    return normal(rng, z, r) @ np.linalg.cholesky(0.3 * np.eye(r) + 0.7).T


def heavy(rng, z, r):
    return rng.standard_t(4, size=(len(z), r)) / np.sqrt(2)


@dataclass(frozen=True)
class Design:
    name: str
    n: int
    p: int
    predictors: Callable
    truth: Callable
    errors: Callable = normal
    units: tuple = (1.0,)
    signal: float = 2.0  # the sd of the mean response, in error sds
    dimension: int | None = None
    options: dict = field(default_factory=dict)

    def draw(self, rng, null=False):
        """Return training data, new data with its true means, and the true coefficients."""
        n, r = self.n, len(self.units)
        x, z = self.predictors(rng, n + N_NEW, self.p), rng.normal(size=n + N_NEW)
        beta = self.truth(rng, x[:n])
        beta = 0 * beta if null or not beta.any() else beta * self.signal / np.std(x[:n] @ beta)
        beta = np.outer(beta, np.array(self.units) * np.linspace(1, 0.5, r))
        y = x @ beta + self.errors(rng, z, r) * self.units
        data = {"x": x, "y": y, "z": z, "w": np.exp(-1.2 * z), "mean": x @ beta}
        return {k: v[:n] for k, v in data.items()}, {k: v[n:] for k, v in data.items()}, beta


UNEQUAL = {"errors": correlated, "units": (1.0, 10.0, 0.1)}

DESIGNS = [
    *(
        Design(f"envelope, dimension {d}", 100, 12, decaying, envelope(d), dimension=d)
        for d in range(4)
    ),
    *(
        Design(f"envelope, dimension {d}", 50, 200, decaying, envelope(d), dimension=d)
        for d in range(4)
    ),
    Design("AR(0.9), sparse", 100, 10, autoregressive, sparse),
    Design("AR(0.9), sparse", 40, 30, autoregressive, sparse),
    Design("AR(0.9), sparse", 1000, 20, autoregressive, sparse),
    Design("AR(0.9), sparse", 50, 200, autoregressive, sparse),
    Design("independent, sparse", 50, 200, independent, sparse),
    Design("independent, dense", 60, 100, independent, dense),
    Design("mixed units", 100, 10, mixed_units, sparse),
    Design("large irrelevant sources", 100, 20, irrelevant, sparse),
    Design("large irrelevant sources", 50, 120, irrelevant, sparse),
    Design("Tecator spectra", 140, 50, spectra, bands, signal=5),
    Design("Tecator spectra", 60, 100, spectra, bands, signal=5),
    Design(
        "heteroscedastic, weights",
        100,
        10,
        autoregressive,
        sparse,
        heteroscedastic,
        options={"weights": "w"},
    ),
    Design(
        "heteroscedastic, estimated",
        100,
        10,
        autoregressive,
        sparse,
        heteroscedastic,
        options={"sigma": "~ z"},
    ),
    Design(
        "AR(1) errors, estimated", 100, 10, autoregressive, sparse, serial, options={"sigma": "ar1"}
    ),
    Design("3 unequal, correlated responses", 60, 10, autoregressive, sparse, **UNEQUAL),
    Design("3 unequal, correlated responses", 50, 200, autoregressive, sparse, **UNEQUAL),
    Design("3 such responses, dimension 2", 100, 12, decaying, envelope(2), dimension=2, **UNEQUAL),
    Design(
        "heteroscedastic, estimated",
        50,
        200,
        autoregressive,
        sparse,
        heteroscedastic,
        options={"sigma": "~ z"},
    ),
    Design(
        "AR(1) errors, estimated", 50, 200, autoregressive, sparse, serial, options={"sigma": "ar1"}
    ),
    Design("t(4) errors", 100, 10, autoregressive, sparse, heavy),
    Design("t(4) errors", 50, 200, autoregressive, sparse, heavy),
]
