"""The size and power of the first direction's test. Run: python -m tests.studies.first_test

Prints tables of vignettes/validation/. It needs ../shared.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

import sigmodels as sg
from tests.studies import designs
from tests.studies.accuracy import task
from tests.studies.calibration import quietly
from tests.studies.markdown import table

SHAPES = [
    *[("table_concrete", 40), ("table_hitters", 100), ("table_yield", 176)],
    *[("table_solubility", 600), ("spectra_tecator_fat", 150)],
    *[("table_yield", 58), ("table_yield", 60), ("spectra_kernels", 102), ("omics_yeast", 112)],
    *[("spectra_gasoline", 60), ("omics_eye", 120), ("omics_riboflavin", 71)],
    ("omics_permeability", 165),
]
P, SHOWN = 60, [50, 60, 61, 62, 65, 70, 80, 90, 105, 120, 121, 135]


@cache
def real(name):
    return pd.get_dummies(task(name).drop(columns="y"), drop_first=True).to_numpy(dtype=float)


def errors(rng, kind, n, r):
    """Several responses' errors have correlation 0.5."""
    e = rng.normal(size=(n, r)) if kind == "normal" else rng.standard_t(3, (n, r))
    return e @ np.linalg.cholesky((1 + np.eye(r)) / 2).T


def rejects(x, y):
    return sg.sr("y ~ x", {"x": x, "y": y}, ncomp=0).directions.pvalue[1] < 0.05


def size(shape, replicates):
    (name, n), rng = shape, np.random.default_rng(0)
    row = {"predictors": name, "n x p": f"{n} x {real(name).shape[1]}"}
    for r, kind in product([1, 4], ["normal", "t3"]):
        draws = (rng.permutation(real(name))[:n] for _ in range(replicates))
        row[f"r = {r}, {kind}"] = np.mean([rejects(x, errors(rng, kind, n, r)) for x in draws])
    return row


def power(case, replicates):
    """Each sample grows a row at a time, so neighbouring sizes differ only by that row."""
    (name, truth, r, signal), sizes, found = case, range(SHOWN[0], SHOWN[-1] + 1), []
    for rng in map(np.random.default_rng, range(replicates)):
        if name == "AR(0.9)":
            x = designs.autoregressive(rng, SHOWN[-1], P)
        else:
            columns = np.linspace(0, real(name).shape[1] - 1, P).astype(int)
            x = rng.permutation(real(name))[: SHOWN[-1], columns]
        u = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[0]
        basis = {"random": x - x.mean(axis=0), "components 3-6": u[:, 2:6], "even": u}[truth]
        mean = basis @ rng.normal(size=(basis.shape[1], r))
        y = signal * mean / mean.std(axis=0) + errors(rng, "normal", len(x), r)
        found.append([rejects(x[:n], y[:n]) for n in sizes])
    curve = pd.Series(np.mean(found, axis=0), sizes)
    fall = 1 - curve / curve.cummax()
    return {
        "predictors": name,
        "truth": truth,
        "r": r,
        **{str(n): curve[n] for n in SHOWN},
        "worst fall to 90": fall.loc[: 1.5 * P].max(),
        "after": fall.loc[1.5 * P :].max(),
    }


POWERS = [
    *[("AR(0.9)", "random", 1, 0.6), ("AR(0.9)", "random", 4, 0.3)],
    *[("spectra_kernels", "random", 1, 0.45), ("spectra_kernels", "components 3-6", 1, 2.0)],
    *[("spectra_kernels", "components 3-6", 4, 1.5), ("omics_yeast", "random", 1, 0.7)],
    ("AR(0.9)", "even", 1, 2.0),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["size", "power"])
    parser.add_argument("--replicates", type=int, default=1500)
    args = parser.parse_args()
    jobs = {
        "size": (partial(size, replicates=args.replicates), SHAPES, ".3f"),
        "power": (partial(power, replicates=args.replicates // 5), POWERS, ".2f"),
    }
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for run, cases, spec in map(jobs.get, args.parts):
            print(table(pd.DataFrame(pool.map(run, cases)), spec), flush=True)


if __name__ == "__main__":
    main()
