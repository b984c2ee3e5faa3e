"""False alarms of the T2 and Q limits at 5% and 1%. Run: python -m tests.studies.monitoring"""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import sigmodels as sg
from tests.studies.accuracy import splits, task
from tests.studies.calibration import quietly
from tests.studies.designs import DESIGNS
from tests.studies.markdown import table
from tests.support import SHARED, dataset, reference


def alarms(res, new):
    found = {}
    for rows, data in (("training", None), ("new", new)):
        tables = [res.diagnostics(data, alpha) for alpha in (0.05, 0.01)]
        for statistic in ("t2", "q"):
            found[f"{statistic.upper()}, {rows}"] = [
                np.mean(t[statistic] > t[f"{statistic}_limit"]) for t in tables
            ]
    return found


def summarise(name, runs):
    return {
        "data": name,
        **{
            key: "{:.3f} / {:.3f}".format(*np.mean([run[key] for run in runs], axis=0))
            for key in runs[0]
        },
    }


def on_real_data(name):
    data, row = task(name), {"task": name}
    formulas = {"": "y ~ .", ", spectrum()": "y ~ spectrum(.)"}
    for label, formula in list(formulas.items())[: 1 + name.startswith("spectra")]:
        pairs = splits(data, reference("accuracy")[name]["test_rows"])
        found = pd.concat(sg.sr(formula, train).diagnostics(test, 0.01) for train, test in pairs)
        row |= {f"{s.upper()}{label}": np.mean(found[s] > found[f"{s}_limit"]) for s in ("t2", "q")}
    return row


def second_instrument():
    tablets = dataset("awkward/tablets_two_instruments.csv.gz")
    (_, train), (_, test), _, (_, other) = tablets.groupby(["instrument", "set"])
    for term in ("nm600 + ... + nm1896", "spectrum(nm600 + ... + nm1896)"):
        res, draws = (
            sg.sr(f"assay ~ {term}", train),
            [other.sample(15, random_state=i) for i in range(40)],
        )
        tables = {
            "the same": [res.validate(test).table],
            "the second": [res.validate(other).table],
            "recalibrated": [res.recalibrate(d).validate(other.drop(d.index)).table for d in draws],
        }
        for name, each in tables.items():
            means = pd.concat(each)[["rmsep", "bias", "sep", "coverage", "flagged"]].mean()
            yield {"spectrum()": "yes" if "(" in term else "no", "instrument": name, **means}


def main():
    rng, rows = np.random.default_rng(0), []
    for design in (DESIGNS[i] for i in (2, 6, 8, 10, 11, 12, 15, 17)):
        draws = (design.draw(rng) for _ in range(400))
        runs = [alarms(sg.sr("y ~ x", train, ncomp=3), new) for train, new, _ in draws]
        rows.append(summarise(f"{design.name}, {design.n} x {design.p}", runs))
    print(table(pd.DataFrame(rows)))

    with ProcessPoolExecutor(initializer=quietly) as pool:
        names = [name for name in reference("accuracy") if len(task(name)) >= 150]
        print(table(pd.DataFrame(pool.map(on_real_data, names))))

    data = pd.read_csv(SHARED / "data" / "ldpe.csv")
    res = sg.pls(
        "conv + mn + mw + lcb + scb ~ . - fault", data, subset="fault == 0", scale=True, ncomp=3
    )
    found = res.diagnostics(data[50:], 0.01).assign(
        largest=res.contributions(data[50:]).idxmax(axis=1)
    )
    print(
        table(
            found.drop(columns=["leverage", "flagged"])
            .rename(index=lambda i: i + 1)
            .rename_axis("row")
            .reset_index(),
            ".1f",
        )
    )
    print(table(pd.DataFrame(second_instrument())))


if __name__ == "__main__":
    main()
