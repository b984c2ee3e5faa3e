"""The benchmarks' data and clock."""

import time

import numpy as np
import pandas as pd

# Floors for the spread of the minor components: "spectra" is ill conditioned, "collinear" is not.
NOISE = {"collinear": 0.3, "spectra": 1e-5}


def frame(n, p, r=1, kind="collinear", seed=0):
    """Return responses y0.. and predictors x0.., which are 30 smooth sources plus noise."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((r + p, n))
    x, k = values[r:], np.arange(1, 31)
    sources = rng.standard_normal((30, n))
    if kind != "independent":
        x *= NOISE[kind]
        x += (
            np.cos(np.outer(np.linspace(0, np.pi, p), k))
            * 2
            / k ** (1 if kind == "collinear" else 2.5)
        ) @ sources + 1
        values[:r] += rng.standard_normal((r, 10)) @ sources[:10]
    else:
        values[:r] += rng.standard_normal((r, p)) @ x * 3 / np.sqrt(p)
    return pd.DataFrame(
        values.T, columns=[f"y{j}" for j in range(r)] + [f"x{j}" for j in range(p)], copy=False
    )


def clock(work, beat=np.inf, budget=0.6):
    """Return the best of several runs and the last answer. A hopeless contender runs just once."""
    time.sleep(0.2)  # lets the last contender's BLAS threads stop spinning
    times = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 30):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
        if sum(times) > 0.3 and min(times) > 2 * beat:
            break
    return min(times), answer
