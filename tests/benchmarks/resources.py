"""A summary beside statsmodels', the memory of a fit, and the time to import."""

import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import sigmodels as sg
from tests.benchmarks.timing import clock, frame
from tests.studies.markdown import table


def summaries(n, p):
    data = frame(n, p)
    formula = "y0 ~ " + " + ".join(data.columns[1:])
    ours = clock(lambda: str(sg.sr(formula, data).summary()))[0]
    theirs = clock(lambda: str(smf.ols(formula, data).fit().summary()))[0]
    return [f"fit and summary, {n} x {p}, ms", 1e3 * ours, "smf.ols", 1e3 * theirs, ours / theirs]


def memory():
    data = frame(1_000_000, 100)
    tracemalloc.start()
    sg.sr("y0 ~ .", data)
    peak, size = tracemalloc.get_traced_memory()[1], data.size * 8
    tracemalloc.stop()
    return ["extra peak memory, 1000000 x 100, MB", peak / 1e6, "the data", size / 1e6, peak / size]


def imports():
    def seconds(modules):  # -P takes the installed copy, with its bytecode, not the checkout
        script = f"import time; t = time.perf_counter(); import {modules}; "
        script += "print(time.perf_counter() - t)"
        return float(subprocess.check_output([sys.executable, "-P", "-c", script]))

    ours, theirs = np.median(
        [[seconds("sigmodels"), seconds("pandas, scipy.linalg, patsy")] for _ in range(11)], axis=0
    )
    return ["import, ms", 1e3 * ours, "pandas, scipy.linalg, patsy", 1e3 * theirs, ours / theirs]


def envelope():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 50)) * np.sqrt([30, 10, 3, *np.geomspace(0.1, 20, 47)])
    data = {
        "x": x @ np.linalg.qr(rng.normal(size=(50, 50)))[0],
        "y": x[:, :3].sum(axis=1) + rng.normal(size=500),
    }
    calls = {rule: {"select": rule} for rule in ("lrt", "bic", "aic")} | {"all": {"ncomp": 49}}
    found = {rule: clock(partial(sg.envelope, "y ~ x", data, **o)) for rule, o in calls.items()}
    rows = [[rule, res.ncomp, seconds] for rule, (seconds, res) in found.items()]
    print(table(pd.DataFrame(rows, columns=["envelope by", "dimension", "seconds"]), ".2f"))


if __name__ == "__main__":
    rows = [summaries(100, 10), summaries(100_000, 100), memory(), imports()]
    print(
        table(
            pd.DataFrame(rows, columns=["measure", "ours", "against", "its", "ours / its"]), ",.2f"
        )
    )
    envelope()
