"""How well does spectrum() calibrate? Run: python -m tests.studies.spectra

Prints tables of vignettes/validation/. It needs ../shared.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import sigmodels as sg
from tests.studies import designs
from tests.studies.accuracy import score, splits, task
from tests.studies.calibration import quietly
from tests.studies.markdown import table
from tests.support import reference


def with_spectrum(fit, formula, data, **options):
    return fit("y ~ spectrum(.)", data, **options)


def accuracy(name):
    data, peers = task(name), reference("accuracy")[name]
    pairs, row = splits(data, peers["test_rows"]), {"task": name.removeprefix("spectra_")}
    found = {fit.__name__: score(pairs, partial(with_spectrum, fit)) for fit in (sg.sr, sg.ridge)}
    row |= {fit: each[0] / peers["yardstick"] for fit, each in found.items()}
    row["AOM-Ridge"] = peers["rmsep"]["aom_ridge"] / peers["yardstick"]
    for fit, (_, coverage, width) in found.items():
        row |= {f"{fit} coverage": coverage, f"{fit} width": width}
    return row


def shuffled(name):
    data, rng, found = task(name)[:150], np.random.default_rng(0), []
    fits = {
        "sr": partial(with_spectrum, sg.sr),
        "sr, count by CV": partial(with_spectrum, sg.sr, select="cv"),
        "ridge": partial(with_spectrum, sg.ridge),
        "sparse_pls": sg.sparse_pls,
    }
    for _ in range(20):
        results = {
            k: fit("y ~ .", data.assign(y=rng.permutation(data.y))) for k, fit in fits.items()
        }
        found.append({f"Q², {k}": res.cv.q2.y[res.ncomp] for k, res in results.items()})
        for k in ("sr", "sparse_pls"):
            found[-1][f"direction 1, {k}"] = results[k].directions.pvalue[1] < 0.05
    return {"task": name.removeprefix("spectra_"), **pd.DataFrame(found).astype(float).mean()}


def sparse(case):
    """There are 5 true columns among 500, and 60 rows."""
    from sklearn.linear_model import LassoCV

    (rho, signal), found = case, []
    for seed in range(60):
        rng, beta = np.random.default_rng(seed), np.zeros(500)
        x = designs.autoregressive(rng, 560, 500, rho)
        beta[rng.choice(500, 5, replace=False)] = rng.choice([-1, 1], 5) * signal / np.sqrt(5)
        y = x @ beta + rng.normal(size=560)
        res, lasso = sg.sparse_pls("y ~ x", {"x": x[:60], "y": y[:60]}), LassoCV(tol=1e-3)
        frame = res.get_prediction({"x": x[60:]}).summary_frame()
        errors = frame["mean"] - y[60:], lasso.fit(x[:60], y[:60]).predict(x[60:]) - y[60:]
        covered = np.mean((frame.obs_ci_lower <= y[60:]) & (y[60:] <= frame.obs_ci_upper))
        found.append([*np.mean(np.square(errors), axis=1), covered, np.count_nonzero(res.coef)])
    ours, theirs, coverage, count = np.mean(found, axis=0)
    return {
        "neighbours' correlation": f"{rho:g}",
        "signal": f"{signal:g}",
        "RMSEP / LassoCV's": np.sqrt(ours / theirs),
        "coverage": coverage,
        "columns used": f"{count:.0f}",
    }


def main():
    tasks = [name for name in reference("accuracy") if name.startswith("spectra")]
    jobs = {
        "accuracy": (accuracy, tasks),
        "shuffled": (
            shuffled,
            [f"spectra_{n}" for n in ("gasoline", "corn_oil", "kernels", "soil_n")],
        ),
        "sparse": (sparse, list(product([0, 0.5, 0.9], [1, 2, 4]))),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(jobs))
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for part in parser.parse_args().parts:
            frame = pd.DataFrame(pool.map(*jobs[part]))
            if part == "accuracy":
                parts = {
                    "geometric mean": frame,
                    "without corn": frame[~frame.task.str.contains("corn")],
                }
                means = [[name, *stats.gmean(rows.iloc[:, 1:])] for name, rows in parts.items()]
                frame = pd.concat([frame, pd.DataFrame(means, columns=frame.columns)])
            print(table(frame), flush=True)


if __name__ == "__main__":
    main()
