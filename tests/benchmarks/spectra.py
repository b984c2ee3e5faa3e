"""The time of a fit with spectrum(), beside AOM-Ridge's, on one split of each spectral task."""

import warnings
from functools import partial

import pandas as pd
from aom_nirs.ridge import AOMRidgeRegressor

import sigmodels as sg
from tests.benchmarks.timing import clock
from tests.studies.accuracy import splits, task
from tests.studies.markdown import table
from tests.support import reference


def timed(name):
    train, test = splits(task(name), reference("accuracy")[name]["test_rows"])[0]
    x, fit = train.drop(columns="y").to_numpy(), partial(sg.sr, "y ~ spectrum(.)", train)
    ours = clock(fit, budget=0.5)[0]
    theirs = clock(partial(AOMRidgeRegressor().fit, x, train.y.to_numpy()), ours, 0.5)[0]
    whole = clock(lambda: fit().get_prediction(test).summary_frame(), 0, 0)[0]
    return {
        "task": name.removeprefix("spectra_"),
        "n x p": "{} x {}".format(*x.shape),
        "fit, s": ours,
        "AOM-Ridge, s": theirs,
        "ratio": f"{theirs / ours:.1f}",
        "fit and first intervals, s": whole,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = [name for name in reference("accuracy") if name.startswith("spectra")]
    print(table(pd.DataFrame(map(timed, names))))
