"""How often replicates are found, where there are some and where not.

Run: python -m tests.studies.replicates. It needs ../shared.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import signal

from sigmodels.data.replicates import find_replicates
from sigmodels.linalg.rows import Columns
from tests.studies.accuracy import task
from tests.studies.calibration import quietly
from tests.studies.designs import autoregressive
from tests.studies.markdown import table


@cache
def real(name):
    data = task(name)
    data = data[~data.drop(columns="y").duplicated()]
    return data.drop(columns="y").select_dtypes("number").to_numpy(float)


def slow(rng, n, p):
    x = signal.lfilter([1], [1, -rng.choice([0.9, 0.99, 1])], rng.normal(size=(n, p)), axis=0)
    return np.cumsum(x, axis=0) if rng.random() < 0.3 else x


def real_rows(rng, n, p):
    name = rng.choice(["table_college", "table_credit", "spectra_kernels", "spectra_tecator_fat"])
    return rng.permutation(real(name))[:n]


PREDICTORS = {
    "a ramp": lambda rng, n, p: np.linspace(0, 10, n)[:, None] ** np.arange(1, min(p, 3) + 1),
    "slow series": slow,
    "close predictors": lambda rng, n, p: rng.normal(size=(n, 1)) + 0.05 * rng.normal(size=(n, p)),
    "independent": lambda rng, n, p: rng.normal(size=(n, p)),
    "skewed": lambda rng, n, p: np.exp(1.5 * autoregressive(rng, n, p)),
    "five-point scales": lambda rng, n, p: autoregressive(rng, n, p).round().clip(-2, 2),
    "real": real_rows,
}
RESPONSES = {
    "rounded": lambda rng, y: np.round(y * rng.choice([1, 3, 10])),
    "censored": lambda rng, y: np.maximum(y, np.quantile(y, rng.uniform(0.1, 0.7))),
    "zero-inflated": lambda rng, y: np.exp(y).round(1) * (rng.random(len(y)) < 0.5),
    "counts": lambda rng, y: np.round(np.exp(1 + y.clip(max=4))),
    "two, rounded": lambda rng, y: np.round(y * rng.choice([1, 3, 10])),
    "classes": lambda rng, y: 1.0 * (y > np.median(y)),
}


def signal_in(rng, x, noise):
    y = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9)) @ rng.uniform(0, 1, x.shape[1])
    y = y / y.std() + noise * rng.normal(size=len(x))
    return y / y.std()


def without_replicates(rng, predictors, response):
    """Return rows as they came, or sorted by the response or by a predictor."""
    x = PREDICTORS[predictors](rng, rng.choice([30, 100, 200, 600]), rng.choice([1, 2, 6, 30]))
    y = RESPONSES[response](rng, signal_in(rng, x, rng.choice([0, 0.1, 0.7])))
    order = np.argsort([np.arange(len(y)), y, x[:, 0]][rng.integers(3)], kind="stable")
    if response.startswith("two"):
        y = np.column_stack(
            [y, RESPONSES[response](rng, signal_in(rng, x * rng.choice([-1, 1], x.shape[1]), 0.1))]
        )
    return x[order], y[order]


def with_replicates(rng, response, noise, order):
    """Return 2 to 10 scans of each sample, a few of which have lost one."""
    samples, p = rng.choice([15, 30, 100]), rng.choice([8, 200])
    x = real_rows(rng, samples, p) if rng.random() < 0.5 else autoregressive(rng, samples, p)
    y = signal_in(rng, x, 0.4)
    y = {"continuous": y, "rounded": np.round(3 * y), "classes": 1.0 * (y > 0)}[response]
    scans = rng.choice([2, 3, 5, 10]) - (rng.random(samples) < 0.1) * rng.integers(2)
    sample = np.repeat(np.argsort(y) if order == "sorted" else np.arange(samples), scans)
    sample = rng.permutation(sample) if order == "shuffled" else sample
    return x[sample] + noise * x.std(axis=0) * rng.normal(size=x[sample].shape), y[sample], sample


def groups_of(x, y, response):
    return find_replicates(Columns([x]), y.reshape(len(y), -1), response == "classes")


def false_finds(predictors, trials=400):
    rng, row = np.random.default_rng(1), {"predictors": predictors}
    for name in RESPONSES:
        found = [groups_of(*without_replicates(rng, predictors, name), name) for _ in range(trials)]
        row[name] = np.mean([each is not None for each in found])
    return row


def true_finds(case, trials=200):
    """They count as found if the groups are within a fifth of the samples in number."""
    (order, noise), rng = case, np.random.default_rng(1)
    row = {"order": order, "scan noise": noise}
    for name in ("continuous", "rounded", "classes"):
        draws = (with_replicates(rng, name, noise, order) for _ in range(trials))
        pairs = [(groups_of(x, y, name), sample) for x, y, sample in draws]
        row[name] = np.mean(
            [g is not None and abs((g.max() + 1) / (s.max() + 1) - 1) <= 0.2 for g, s in pairs]
        )
    return row


def main():
    cases = product(["as scanned", "sorted", "shuffled"], [0.0, 0.02, 0.1, 0.3])
    with ProcessPoolExecutor(initializer=quietly) as pool:
        print(table(pd.DataFrame(pool.map(false_finds, PREDICTORS))))
        print(table(pd.DataFrame(pool.map(true_finds, cases))))


if __name__ == "__main__":
    main()
