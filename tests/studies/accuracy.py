"""How well do the defaults predict real data? Run: python -m tests.studies.accuracy

Prints tables of vignettes/validation/. It needs ../shared.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import sigmodels as sg
from tests.studies.calibration import column, quietly
from tests.studies.designs import autoregressive
from tests.studies.markdown import table
from tests.support import SHARED, reference


def task(name):
    return pd.read_csv(SHARED / "data" / "regression" / f"{name}.csv.gz").copy()


def several(name):
    return pd.read_csv(SHARED / "data" / "responses" / f"{name}.csv.gz").copy()


def splits(data, tests):
    return [(data.drop(index=rows), data.loc[rows]) for rows in tests]


def score(pairs, fit=sg.sr, **options):
    """Return the RMSEP, the 95% intervals' coverage, and their half-width over 1.96 RMSEP."""
    errors, halves = [], []
    for train, test in pairs:
        frame = fit("y ~ .", train, **options).get_prediction(test).summary_frame()
        errors.extend(test.y - frame["mean"])
        halves.extend(frame.obs_ci_upper - frame["mean"])
    rmsep = np.sqrt(np.mean(np.square(errors)))
    return rmsep, np.mean(np.abs(errors) <= halves), np.mean(halves) / (1.96 * rmsep)


def real(name):
    data, peers = task(name), reference("accuracy")[name]
    pairs, row = (
        splits(data, peers["test_rows"]),
        {"task": name, "n x p": f"{len(data)} x {data.shape[1] - 1}"},
    )
    row["PLS"] = peers["rmsep"]["pls"] / peers["yardstick"]
    for fit in (sg.sr, sg.ridge):
        rmsep, row[f"{fit.__name__} coverage"], row[f"{fit.__name__} width"] = score(pairs, fit)
        row[fit.__name__] = rmsep / peers["yardstick"]
    orders = [
        [(arrange(train), test) for train, test in pairs]
        for arrange in (lambda d: d.sort_values("y"), lambda d: d.sample(frac=1, random_state=0))
    ]
    (ordered, covered, _), (shuffled, _, _) = map(score, orders)
    return row | {"sorted / shuffled": ordered / shuffled, "sorted coverage": covered}


def errors_and_halves(pairs, **options):
    """Return the errors and the 95% intervals' half-widths, with a column for each response."""
    errors, halves = [], []
    for train, test in pairs:
        names = list(train.filter(regex=r"^y\d*$"))
        res = sg.sr(f"{' + '.join(names)} ~ .", train, **options)
        frame = res.get_prediction(test).summary_frame()
        errors.append(test[names].to_numpy() - column(frame, "mean"))
        halves.append(column(frame, "obs_ci_upper") - column(frame, "mean"))
    return np.vstack(errors), np.vstack(halves)


def rms(errors):
    return np.sqrt(np.mean(errors**2, axis=0))


def responses(name):
    data, peers = several(name), reference("accuracy_responses")[name]
    pairs = splits(data, peers["test_rows"])
    errors, halves = errors_and_halves(pairs)
    ordered = errors_and_halves([(train.sort_values("y1"), test) for train, test in pairs])[0]
    r, rmsep = errors.shape[1], stats.gmean(rms(errors))
    return {
        "task": name,
        "n x p, responses": f"{len(data)} x {data.shape[1] - r}, {r}",
        "sr": rmsep / peers["yardstick"],
        "PLS2, scaled": peers["rmsep"]["pls2_scaled"] / peers["yardstick"],
        "PLS1, scaled": peers["rmsep"]["pls1_scaled"] / peers["yardstick"],
        "coverage": np.mean(abs(errors) <= halves),
        "width": stats.gmean(halves.mean(axis=0)) / (1.96 * rmsep),
        "sorted / in file order": stats.gmean(rms(ordered)) / rmsep,
    }


def beside_noise(name):
    """A second response is pure noise. The error is the real one's."""
    data, tests = task(name), reference("accuracy")[name]["test_rows"]
    noisy = data.assign(y2=np.random.default_rng(0).normal(size=len(data)))
    alone, beside = (rms(errors_and_halves(splits(each, tests))[0])[0] for each in (data, noisy))
    return {"task": name, "RMSEP beside noise / alone": beside / alone}


def growing(n):
    """Rows are added past the 100 channels of the wheat kernels."""
    data, rng = task("spectra_kernels"), np.random.default_rng(0)
    orders = [data.iloc[rng.permutation(len(data))] for _ in range(40)]
    return {"rows": n, "RMSEP": score([(each[:n], each[130:]) for each in orders])[0]}


def entered_twice(n):
    data, rng = task("spectra_tablets"), np.random.default_rng(0)
    orders = [data.iloc[rng.permutation(len(data))] for _ in range(8)]
    plain, doubled = (score([(pd.concat([d[:n], d[:k]]), d[n:]) for d in orders]) for k in (0, 10))
    return {"rows": n, "RMSEP ratio": doubled[0] / plain[0], "coverage": doubled[1]}


def scanned(rng, samples, scans, p, noise, beta):
    x = autoregressive(rng, samples, p)
    y = x @ beta + rng.normal(size=samples)
    x = np.repeat(x, scans, axis=0) + noise * rng.normal(size=(samples * scans, p))
    return pd.DataFrame(x).add_prefix("x").assign(y=np.repeat(y, scans))


def replicates(case):
    (samples, scans), p, noise = case
    rng, pairs, means = np.random.default_rng(0), [], []
    for _ in range(100):
        beta = np.convolve(rng.normal(size=p), np.hanning(7), "same")
        beta *= 2.5 / np.std(autoregressive(rng, 500, p) @ beta)
        pairs.append(
            (scanned(rng, samples, scans, p, noise, beta), scanned(rng, 50, 1, p, noise, beta))
        )
        means.append(
            (pairs[-1][0].groupby(np.arange(samples * scans) // scans).mean(), pairs[-1][1])
        )
    row, averaged = (
        {"samples x scans": f"{samples} x {scans}", "p": p, "scan noise": noise},
        score(means)[0],
    )
    for name, groups in [("labelled", np.repeat(np.arange(samples), scans)), ("not", None)]:
        rmsep, row[f"{name}: coverage"], _ = score(pairs, groups=groups)
        row[f"{name}: RMSEP / averaged"] = rmsep / averaged
    return row


def with_averages(frame):
    """Add the geometric mean, the median and the greatest value of each column."""
    numbers = frame.select_dtypes("number")
    averages = numbers.agg([stats.gmean, "median", "max"])
    averages.insert(0, "task", ["geometric mean", "median", "greatest"])
    return pd.concat([frame, averages]).fillna("")


def main():
    jobs = {
        "real": (real, list(reference("accuracy"))),
        "responses": (responses, list(reference("accuracy_responses"))),
        "noise": (beside_noise, list(reference("accuracy"))),
        "growing": (growing, range(95, 131, 5)),
        "twice": (entered_twice, [100, 300, 500]),
        "replicates": (
            replicates,
            list(product([(20, 3), (30, 5), (25, 20)], [8, 200], [0.02, 0.3])),
        ),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(jobs))
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for part in parser.parse_args().parts:
            frame = pd.DataFrame(pool.map(*jobs[part]))
            if part == "real":
                frame = frame[
                    ["task", "n x p", "sr", "ridge", "PLS", *frame.filter(like=" ").columns[1:]]
                ]
            frame = with_averages(frame) if "task" in frame else frame
            if part == "noise":
                frame = frame[-3:].rename(columns={"task": "over the 30 tasks"})
            print(table(frame), flush=True)


if __name__ == "__main__":
    main()
