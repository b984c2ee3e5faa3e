"""Do the default tests and intervals hold their level? Run: python -m tests.studies.calibration

Prints tables of vignettes/validation/. The real data needs ../shared.
"""

import argparse
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import sigmodels as sg
from tests.studies.designs import DESIGNS
from tests.studies.markdown import table
from tests.support import METHODS, SHARED

REAL = {
    "gasoline": ("gasoline", "octane ~ ."),
    "Tecator fat": ("tecator", "fat ~ x001 + ... + x100"),
    "Tecator, 3 responses": ("tecator", "water + fat + protein ~ x001 + ... + x100"),
    "corn oil": ("corn", "oil ~ nm1100 + ... + nm2498"),
    "corn moisture": ("corn", "moisture ~ nm1100 + ... + nm2498"),
    "corn protein": ("corn", "protein ~ nm1100 + ... + nm2498"),
    "corn starch": ("corn", "starch ~ nm1100 + ... + nm2498"),
    "corn, 4 responses": ("corn", "moisture + oil + protein + starch ~ nm1100 + ... + nm2498"),
    "tetracycline": ("tetracycline", "concentration ~ nm450 + ... + nm550"),
    "wheat protein": ("wheatprotein", "protein ~ nm1680 + ... + nm2310"),
    "LDPE, 5 responses": ("ldpe", "conv + mn + mw + lcb + scb ~ . - fault"),
}
FITS = {**METHODS, "ridge": sg.ridge, "sparse_pls": sg.sparse_pls}
# With one response these are sr itself, so they are tried with several.
LIKE_SR = ("nipals", "simpls", "oat", "sr_factors")
# For these, a truth along d principal axes is not a truth of d directions.
NO_DIMENSION = ("pcr", "restricted", "stepwise", "ridge", "sparse_pls")
METHOD_JOBS = [
    (m, i) for m in FITS if m != "sr" for i in ((22, 23, 24) if m in LIKE_SR else (2, 8, 11, 22))
]


def column(frame, name):
    return (
        frame.xs(name, axis=1, level=1) if frame.columns.nlevels > 1 else frame[[name]]
    ).to_numpy()


def covered(frame, kind, values):
    return np.mean(
        (column(frame, f"{kind}_ci_lower") <= values)
        & (values <= column(frame, f"{kind}_ci_upper"))
    )


def textbook_coverage(res, new, y):
    """The usual PLS interval: directions fixed, and n - k - 1 degrees of freedom."""
    df = res.nobs - res.ncomp - 1
    variance = (
        np.atleast_1d(res.ssr)
        / max(df, 1)
        * (1 / np.reshape(new["w"], (-1, 1)) + column(res.diagnostics(new), "leverage"))
    )
    errors = y - res.predict(new).to_numpy().reshape(y.shape)
    return np.mean(np.abs(errors) <= stats.t.isf(0.025, max(df, 1)) * np.sqrt(variance))


def rejects(res, number):
    return res.update(ncomp=number - 1).directions.pvalue.get(number, 1.0) < 0.05


def replicate(design, fit, rivals, seed):
    rng = np.random.default_rng(seed)
    train, new, beta = design.draw(rng)
    res = fit("y ~ x", train, **design.options)
    frame = res.get_prediction(new).summary_frame()
    found = {"new": covered(frame, "obs", new["y"]), "means": covered(frame, "mean", new["mean"])}
    found["direction 1"] = rejects(
        fit("y ~ x", design.draw(rng, null=True)[0], ncomp=0, **design.options), 1
    )
    if design.dimension:
        found["direction d+1"] = rejects(res, design.dimension + 1)
    if (beta == 0).any() and res.cov_type == "classical":
        found["zeros"] = np.mean(res.pvalues.to_numpy()[1:].reshape(beta.shape)[beta == 0] < 0.05)
    if res.cov_type == "classical":
        found["region"] = res.conf_region().contains(beta)
    if rivals:
        halves = (
            column(frame, f"{kind}_ci_upper") - column(frame, "mean") for kind in ("mean", "obs")
        )
        found["mean width / new"] = np.median(np.divide(*halves))
        if "weights" not in design.options:
            new["w"] = np.ones(len(new["w"]))
        plain = res if "sigma" not in design.options else fit("y ~ x", train)
        found["new, textbook"] = textbook_coverage(plain, new, new["y"])
        if res.cov_type == "classical":
            full = res.update(ncomp=design.p).get_prediction(new).summary_frame()
            found["new, least squares"] = covered(full, "obs", new["y"])
            widths = [
                np.median(column(f, "obs_ci_upper") - column(f, "mean"), axis=0)
                for f in (frame, full)
            ]
            found["width / least squares"] = np.mean(widths[0] / widths[1])
    return found


def simulate(job, replicates, seed):
    method, number = job
    design = DESIGNS[number]
    run = partial(replicate, design, FITS[method or "sr"], method is None)
    found = pd.DataFrame([run([seed, number, i]) for i in range(replicates)]).astype(float).mean()
    found = found.drop("direction d+1", errors="ignore") if method in NO_DIMENSION else found
    return {
        **({"method": method} if method else {}),
        "design": design.name,
        "n x p": f"{design.n} x {design.p}",
        **found,
    }


def split_real(name, replicates, seed):
    file, formula = REAL[name]
    data = pd.read_csv(SHARED / "data" / f"{file}.csv").drop(columns="train", errors="ignore")
    data = data.drop_duplicates().copy() if file == "tecator" else data.copy()
    rng, found = np.random.default_rng(seed), defaultdict(list)
    for _ in range(replicates):
        train, test = (
            data.iloc[rows]
            for rows in np.split(rng.permutation(len(data)), [round(0.8 * len(data))])
        )
        res = sg.sr(formula, train)
        y = test[np.atleast_1d(res.model.endog_names)].to_numpy()
        frame = res.get_prediction(test).summary_frame()
        found["errors"].append(y - column(frame, "mean"))
        found["halves"].append(column(frame, "obs_ci_upper") - column(frame, "mean"))
        found["textbook"].append(textbook_coverage(res, test.assign(w=1.0), y))
        if res.cov_type == "classical":
            full = res.update(ncomp=len(res.params) - 1).get_prediction(test).summary_frame()
            found["least squares"].append(covered(full, "obs", y))
    errors, halves = np.vstack(found["errors"]), np.vstack(found["halves"])
    coverage = np.mean(np.abs(errors) <= halves, axis=0)
    width = np.median(halves, axis=0) / (1.96 * np.sqrt(np.mean(errors**2, axis=0)))
    rivals = {key: np.mean(found[key]) for key in ("textbook", "least squares") if found[key]}
    return {
        "data": name,
        "coverage": coverage.mean(),
        "worst response": coverage.min(),
        "half-width": width.max(),
        **rivals,
    }


def quietly():
    threadpool_limits(1)
    warnings.filterwarnings("ignore", "ncomp=")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["simulated", "real", "methods"])
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    jobs = {
        "simulated": (simulate, [(None, i) for i in range(len(DESIGNS))], args.replicates),
        "real": (split_real, list(REAL), args.replicates // 5),
        "methods": (simulate, METHOD_JOBS, args.replicates // 2),
    }
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for part in args.parts:
            run, cases, replicates = jobs[part]
            frame = pd.DataFrame(
                pool.map(partial(run, replicates=replicates, seed=args.seed), cases)
            )
            first = ["method", "design", "n x p", "direction 1", "direction d+1", "zeros", "region"]
            print(
                table(frame[list(dict.fromkeys([c for c in first if c in frame] + list(frame)))]),
                flush=True,
            )


if __name__ == "__main__":
    main()
