"""The real tasks with 100 or more predictors, beside the fastest peer that can do each job.

Each figure is the peer's time over ours. It needs ../shared.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import sigmodels as sg
from tests.benchmarks.peers import NCOMP, race
from tests.benchmarks.timing import clock
from tests.studies.accuracy import task
from tests.studies.markdown import table
from tests.support import reference

FOR_FORMULA = 1.5e-3  # seconds allowed to a fixed count, since the peers are handed arrays


def with_three_responses(data):
    """Add two responses, each y plus a random mix of the predictors and some noise."""
    x, rng = data.iloc[:, 1:].to_numpy(), np.random.default_rng(0)
    mixes = stats.zscore(x @ rng.normal(size=(x.shape[1], 2))) + 0.3 * rng.normal(size=(len(x), 2))
    more = pd.DataFrame(mixes * data.y.std() + data[["y"]].to_numpy(), columns=["y2", "y3"])
    return pd.concat([more, data], axis=1).copy()


def fitted(fit, formula, data, **options):
    res = fit(formula, data, **options)
    assert len(res.params)  # have the labelled coefficients made
    return res


def reported(data, summary):
    res = sg.sr("y ~ .", data)
    return summary and str(res.summary()), res.get_prediction(data[:20]).summary_frame()


def same_job(formula, data, folds, r=1):
    """Return our time for PLS, and that of the fastest peer whose answer agrees."""
    options = {"cv": folds, "max_ncomp": NCOMP} if folds else {"ncomp": NCOMP}
    seconds, res = clock(partial(fitted, sg.pls, formula, data, **options), budget=0.3)
    error = np.linalg.norm(res.cv.rmsep.iloc[-1]) if folds else np.sqrt(res.ssr / len(data))
    return seconds, min(race(data, folds, error, r).values(), default=np.nan)


def pls(data):
    jobs = [("y ~ .", data, folds) for folds in (10, len(data), 0)]
    ten, loo, fixed = (same_job(*job) for job in jobs)
    three = same_job("y + y2 + y3 ~ .", with_three_responses(data), 10, 3)
    return {
        "peer, ms": 1e3 * ten[1],
        "pls": ten[1] / ten[0],
        "pls, 3 y": three[1] / three[0],
        "loo": loo[1] / loo[0],
        "fixed": (fixed[1] + FOR_FORMULA) / fixed[0],
    }


def sr(data):
    three, several = with_three_responses(data), "y + y2 + y3 ~ ."
    peer, peer3 = same_job("y ~ .", data, 10)[1], same_job(several, three, 10, 3)[1]

    def ours(*call, **options):
        return clock(partial(*call, **options), budget=0.3)[0]

    return {
        "peer, ms": 1e3 * peer,
        "sr": peer / ours(fitted, sg.sr, "y ~ .", data),
        "and intervals": peer / ours(reported, data, summary=False),
        "and summary": peer / ours(reported, data, summary=True),
        "sr by cv, 3 y": peer3 / ours(fitted, sg.sr, several, three, select="cv"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(reference("accuracy")))
    parser.add_argument("--sorted", action="store_true", help="by the response")
    parser.add_argument("--only", choices=["pls", "sr"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for timed in (each for each in (pls, sr) if args.only in (None, each.__name__)):
        rows = []
        for name in args.tasks:
            if (data := task(name)).shape[1] > 100:
                data = data.sort_values("y", ignore_index=True) if args.sorted else data
                row = {"task": name.split("_", 1)[1], "n x p": f"{len(data)} x {data.shape[1] - 1}"}
                rows.append(row | timed(data[["y", *data.columns.drop("y")]].astype(float).copy()))
        found = pd.DataFrame(rows)
        found.loc[len(found)] = ["geometric mean", "", *np.exp(np.log(found.iloc[:, 2:]).mean())]
        print(table(found, ".2f"), flush=True)


if __name__ == "__main__":
    main()
