"""The paper's Tables 1 to 3, on its own design. Run: python -m tests.studies.paper"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import sigmodels as sg
from tests.studies.markdown import table

# RMS MSE, its rank, RMS PRESS and its rank, as printed. The scan garbles Table 2's row for SR.
PRINTED = {
    1: {
        "OLS": (860, 3.0, 0.36, 3.0),
        "PLScv": (8.0, 1.4, 0.19, 1.4),
        "SRcv": (1.1, 1.3, 0.19, 1.4),
    },
    2: {
        "OLS": (860, 3.0, 0.36, None),
        "SR, 90%": (0.9, None, 0.27, None),
        "SRcv": (1.1, 1.2, 0.19, 1.2),
    },
    3: {
        "OLS": (860, 3.0, 0.36, 2.8),
        "SR, crude": (0.9, 1.4, 0.25, 1.7),
        "SRcv": (1.1, 1.2, 0.19, 1.2),
    },
}


def example(seed):
    """Return each method's relative error in the coefficients, and its error in prediction."""
    problem = sg.datasets.simulate(seed=np.random.default_rng(seed))
    formula = problem.formula + " - 1"  # the paper's model has no intercept
    tested = sg.sr(formula, problem.train, method="paper", cv=10)
    full = tested.update(ncomp=10)
    directions = full.directions
    fits = {
        "OLS": full,
        "PLScv": sg.pls(formula, problem.train, cv=10, response_cov="pooled"),
        "SRcv": tested.update(select="cv"),
        "SR, 90%": tested,
        "SR, crude": tested.update(ncomp=int(np.cumprod(directions.tau > directions.df + 1).sum())),
        "default": sg.sr(formula, problem.train),
    }
    truth, x = problem.coef.to_numpy(), problem.test[problem.coef.index].to_numpy()
    errors = {name: fit.coef - truth for name, fit in fits.items()}
    return {
        name: (np.linalg.norm(e) / np.linalg.norm(truth), np.sqrt(np.mean((x @ e) ** 2)))
        for name, e in errors.items()
    }


def study(seed, examples, pool):
    start = time.perf_counter()
    found = list(pool.map(example, [[seed, i] for i in range(examples)], chunksize=25))
    mse, press = (
        pd.DataFrame([{name: pair[j] for name, pair in each.items()} for each in found])
        for j in (0, 1)
    )
    return mse, press, time.perf_counter() - start


def printed_beside(number, mse, press):
    names = list(PRINTED[number])
    columns = {}
    for label, errors in (("RMS MSE", mse[names]), ("RMS PRESS", press[names])):
        columns[label] = errors.mean()
        columns[f"{label} rank"] = errors.round(10).rank(axis=1, method="min").mean()
    rows = [
        [
            name,
            *(
                f"{ours[name]:.3g} ({'?' if theirs is None else theirs})"
                for ours, theirs in zip(columns.values(), PRINTED[number][name])
            ),
        ]
        for name in names
    ]
    return pd.DataFrame(rows, columns=[f"Table {number}", *columns])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=5)
    args, rows = parser.parse_args(), []
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for seed in range(args.seeds):
            mse, press, seconds = study(seed, args.examples, pool)
            for number in PRINTED if not seed else ():
                print(table(printed_beside(number, mse, press)))
            for label, errors in (("RMS MSE", mse), ("RMS PRESS", press)):
                summary = {
                    name: f"{errors[name].mean():.3g} / {errors[name].median():.3g}"
                    for name in errors
                }
                rows.append({"mean / median": label, "seed": seed, **summary})
            print(
                f"seed {seed}: {seconds:.1f} s; "
                f"PLScv's worst RMS MSE {mse.PLScv.max():.0f}, SRcv's {mse.SRcv.max():.0f}\n"
            )
    print(table(pd.DataFrame(rows).sort_values(["mean / median", "seed"])))


if __name__ == "__main__":
    main()
