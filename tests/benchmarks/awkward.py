"""Missing values, gross errors and classes, beside process-improve and scikit-learn.

Ours is the default call, which chooses its own count. process-improve is given a count, and
makes a single fit. ``LogisticRegressionCV`` is given scaled predictors.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from process_improve.multivariate.methods import PLS, PRM
from sklearn.linear_model import LogisticRegressionCV

import sigmodels as sg
from tests.benchmarks.timing import clock, frame
from tests.studies.accuracy import task
from tests.studies.awkward import labelled, numeric, spoiled, with_gaps
from tests.studies.markdown import table

TASKS = [
    "table_seatpos",
    "table_yield",
    "spectra_gasoline",
    "spectra_tecator_fat",
    "spectra_tablets",
]
CLASSES = ["wine", "breast_cancer", "alzheimer", "colon", "srbct", "forages"]


def tall(n, p):
    return frame(n, p).rename(columns={"y0": "y"})


def regressions():
    rng = np.random.default_rng(0)
    for name, data in [
        *((name, numeric(task(name))) for name in TASKS),
        ("simulated", tall(100_000, 50)),
    ]:
        data = data.loc[:, data.std() > 0]
        count = max(sg.sr("y ~ .", data).ncomp, 1)
        for job, rows, options, peer in [
            ("gaps", with_gaps(data, rng), {"missing": "impute"}, PLS),
            ("robust", spoiled(data, "responses", rng), {"robust": True}, PRM),
        ]:
            x, y = rows.drop(columns="y"), rows[["y"]]
            yield job, name, rows, options, partial(peer(count).fit, x, y)


def classifications():
    large = [tall(n, p) for n, p in [(100_000, 50), (5000, 500)]]
    made = [
        ("simulated", d.assign(y=pd.qcut(d.y, k, labels=list("abcd")[:k])))
        for d in large
        for k in (2, 4)
    ]
    for name, data in [*((name, labelled(name)) for name in CLASSES), *made]:
        x, codes = numeric(data.drop(columns="y")), pd.factorize(data.y)[0]
        peer = partial(
            LogisticRegressionCV(scoring="neg_log_loss").fit,
            ((x - x.mean()) / x.std()).to_numpy(),
            codes,
        )
        yield f"{codes.max() + 1} classes", name, data, {}, peer
        if codes.max() == 1:
            yield "binomial", name, data, {"family": "binomial"}, peer


def main():
    warnings.simplefilter("ignore")
    rows = []
    for job, name, data, options, peer in [*regressions(), *classifications()]:
        ours = clock(partial(sg.sr, "y ~ .", data, **options), budget=0.5)[0]
        theirs = clock(peer, ours, budget=0.5)[0]
        shape = f"{len(data)} x {data.shape[1] - 1}"
        rows.append(
            {
                "job": job,
                "data": name,
                "n x p": shape,
                "ours, ms": 1e3 * ours,
                "peer, ms": 1e3 * theirs,
                "ratio": theirs / ours,
            }
        )
    print(table(pd.DataFrame(rows).sort_values("job", kind="stable"), ".1f"))


if __name__ == "__main__":
    main()
