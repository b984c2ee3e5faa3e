"""sigmodels beside ikpls, scikit-learn, fastpls and R pls, in float64, on the same cores.

Our time is the public call on a DataFrame. The Python peers are handed arrays, and
scikit-learn is asked for the last count only. Every peer's RMSECV, or its
training error, must agree with ours before its time counts.
"""

import argparse
import contextlib
import io
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import fastpls
import numpy as np
import pandas as pd
from ikpls.fast_cross_validation.numpy import PLS as FastFolds
from ikpls.numpy import PLS as Ikpls
from sklearn.cross_decomposition import PLSRegression

import sigmodels as sg
from tests.benchmarks.timing import clock, frame
from tests.studies.markdown import table

NCOMP = 20
UNSCALED = {"scale_X": False, "scale_Y": False}
MODELS = {
    "ikpls 1": lambda x, y: fitted(Ikpls(1, **UNSCALED), x, y, NCOMP),
    "ikpls 2": lambda x, y: fitted(Ikpls(2, **UNSCALED), x, y, NCOMP),
    "fastpls": lambda x, y: fastpls.PLS(NCOMP, scaling="centering").fit(x, y),
    "scikit-learn": lambda x, y: PLSRegression(NCOMP, scale=False).fit(x, y),
}
TEN_FOLD_SHAPES = [
    (60, 401),
    (1000, 100),
    (500, 2000),
    (10_000, 500),
    (100_000, 200),
    (1_000_000, 100),
]
LOO_SHAPES = [(60, 401), (215, 100), (300, 1000), (5000, 200)]
FIXED_SHAPES = [(1_000_000, 100), (10_000, 500), (500, 5000)]


def fitted(model, *arguments):
    model.fit(*arguments)
    return model


def last_sse(y, predicted):
    """The squared error with all the components, from predictions for one count or for each."""
    return np.sum(
        (y - (predicted[-1] if np.ndim(predicted) == 3 else np.reshape(predicted, y.shape))) ** 2
    )


def by_loop(name, x, y, labels):
    sse = sum(
        last_sse(
            y[labels == f], MODELS[name](x[labels != f], y[labels != f]).predict(x[labels == f])
        )
        for f in range(labels[-1] + 1)
    )
    MODELS[name](x, y)
    return np.sqrt(sse / len(y))


def by_ikpls(kind, algorithm, jobs, x, y, labels):
    with contextlib.redirect_stdout(io.StringIO()):
        sse = kind(algorithm, **UNSCALED).cross_validate(
            x, y, NCOMP, labels, last_sse, n_jobs=jobs, verbose=0
        )
    MODELS[f"ikpls {algorithm}"](x, y)
    return np.sqrt(sum(sse.values()) / len(y))


def by_r(data, folds, r):
    with tempfile.NamedTemporaryFile() as file:
        data.to_numpy().T.tofile(file.name)
        sizes = map(str, (len(data), data.shape[1] - r, NCOMP, folds, r))
        printed = subprocess.check_output(
            ["Rscript", Path(__file__).with_name("pls.R"), file.name, *sizes]
        )
    return tuple(map(float, printed.split()))


def race(data, folds, expected, r=1):
    """Return each peer's time, but for those whose fits alone would take twice the best."""
    x, y = np.ascontiguousarray(data.iloc[:, r:]), np.ascontiguousarray(data.iloc[:, :r])
    single, times = {}, {}

    def enter(name, seconds, answer):
        if abs(answer - expected) > 1e-5 * expected + 1e-6 * y.std():
            print(f"{name} gives {answer:.8g}, not {expected:.8g}, at {data.shape}; it is left out")
        else:
            times[name] = seconds

    for name, fit in MODELS.items():
        own = np.asfortranarray(x) if name == "fastpls" else x
        if name == "fastpls" and folds:  # it scores only its last count, and so cannot choose one
            continue
        single[name], model = clock(partial(fit, own, y), min(single.values(), default=np.inf), 0.2)
        if not folds:
            rows = np.array_split(np.arange(len(y)), 20)
            enter(
                name,
                single[name],
                np.sqrt(sum(last_sse(y[at], model.predict(x[at])) for at in rows) / len(y)),
            )
    single["R pls"], answer = by_r(data, 0, r)
    if not folds:
        enter("R pls", single["R pls"], answer)
        return times

    labels = np.repeat(np.arange(folds), [len(part) for part in np.array_split(y, folds)])
    runs = [
        (
            single["ikpls 2"] * (folds if x.shape[1] > len(x) else 0),
            f"ikpls 2, fast CV, {jobs} job(s)",
            partial(by_ikpls, FastFolds, 2, jobs),
        )
        for jobs in (1, 2)
    ]
    for algorithm, jobs in ((1, 1), (1, 2), (2, 1), (2, 2)):
        floor = single[f"ikpls {algorithm}"] * folds / jobs
        runs.append(
            (floor, f"ikpls {algorithm}, {jobs} job(s)", partial(by_ikpls, Ikpls, algorithm, jobs))
        )
        if algorithm == 1:
            runs.append(
                (floor, f"ikpls 1, fast CV, {jobs} job(s)", partial(by_ikpls, FastFolds, 1, jobs))
            )
    runs.append((single["scikit-learn"] * folds, "scikit-learn", partial(by_loop, "scikit-learn")))
    for floor, name, run in sorted(
        [*runs, (single["R pls"] * folds, "R pls", None)], key=lambda entry: entry[0]
    ):
        best = min(times.values(), default=np.inf)
        if floor < 2 * best:
            enter(
                name,
                *(by_r(data, folds, r) if run is None else clock(partial(run, x, y, labels), best)),
            )
    return times


def row(job, data, seconds, times):
    fastest = min(times, key=times.get)
    shape = f"{len(data)} x {data.shape[1] - 1}"
    return {
        "job": job,
        "shape": shape,
        "ours, ms": 1e3 * seconds,
        "fastest peer": fastest,
        "its ms": 1e3 * times[fastest],
        "ratio": times[fastest] / seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kind", default="collinear", choices=["collinear", "independent", "spectra"]
    )
    parser.add_argument("--most-cells", type=float, default=np.inf)
    args, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for job, shapes in (
        ("10 folds", TEN_FOLD_SHAPES),
        ("leave-one-out", LOO_SHAPES),
        ("fixed count", FIXED_SHAPES),
    ):
        for n, p in (shape for shape in shapes if np.prod(shape) <= args.most_cells):
            data, folds = (
                frame(n, p, kind=args.kind),
                {"10 folds": 10, "leave-one-out": n, "fixed count": 0}[job],
            )
            options = (
                {"select": "cv", "cv": folds, "max_ncomp": NCOMP} if folds else {"ncomp": NCOMP}
            )
            seconds, res = clock(partial(ours, data, **options))
            times = race(data, folds, res.cv.rmsep.iloc[-1, 0] if folds else np.sqrt(res.ssr / n))
            rows.append(row(job, data, seconds, times))
    found = pd.DataFrame(rows)
    print(table(found, ".1f"))
    means = np.exp(np.log(found.ratio).groupby(found.job).mean())
    print(f"Geometric means: {means.round(1).to_dict()}\n")


def ours(data, **options):
    # The peers scale nothing, so nor do the jobs that are like for like.
    res = sg.sr("y0 ~ .", data, **options | ({"scale": False} if options else {}))
    assert len(res.params)  # have the labelled coefficients made
    return res


if __name__ == "__main__":
    main()
