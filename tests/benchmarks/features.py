"""Every public feature, small and large, in ms, on shapes that no target names."""

import argparse
import pickle
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import sigmodels as sg
from tests.benchmarks.timing import clock, frame
from tests.studies.markdown import table

SHAPES = [(90, 250), (3000, 60), (300_000, 60), (20_000, 400), (400, 3000), (200, 50_000)]


def fits(n, p):
    """Yield each kind of fit, making its data only when it is reached."""
    data = frame(n, p)
    yield "sr", partial(sg.sr, "y0 ~ .", data)
    yield "select=cv", partial(sg.sr, "y0 ~ .", data, select="cv")
    yield "select=bic", partial(sg.sr, "y0 ~ .", data, select="bic")
    yield "scale=True", partial(sg.sr, "y0 ~ .", data, scale=True)
    yield "weights", partial(sg.sr, "y0 ~ .", data, weights=np.linspace(1, 2, n))
    yield "sigma=ar1", partial(sg.sr, "y0 ~ .", data, sigma="ar1")
    yield "sigma=~x0", partial(sg.sr, "y0 ~ .", data, sigma="~ x0")
    yield (
        "a block per column, as from read_csv",
        partial(sg.sr, "y0 ~ .", pd.concat([data[c].copy() for c in data], axis=1)),
    )
    yield (
        "1% of rows with gaps",
        partial(sg.sr, "y0 ~ .", data.assign(y0=data.y0.mask(np.arange(n) % 100 == 7))),
    )
    yield (
        "a factor of 8 levels",
        partial(sg.sr, "y0 ~ .", data.assign(g=np.resize(list("abcdefgh"), n))),
    )
    yield (
        "a mapping of arrays",
        partial(sg.sr, "y ~ x", {"y": data.y0.to_numpy(), "x": data.to_numpy()[:, 1:]}),
    )
    yield "snv()", partial(sg.sr, "y0 ~ snv(.)", data)
    yield "ill-conditioned spectra", partial(sg.sr, "y0 ~ .", frame(n, p, kind="spectra"))
    yield "pcr", partial(sg.pcr, "y0 ~ .", data)
    yield "stepwise", partial(sg.stepwise, "y0 ~ .", data)
    yield "ridge", partial(sg.ridge, "y0 ~ .", data)
    yield "sparse_pls", partial(sg.sparse_pls, "y0 ~ .", data)
    if n * p < 10**7:
        yield "spectrum()", partial(sg.sr, "y0 ~ spectrum(.)", data)
    yield "cov_type=HC3", partial(sg.sr, "y0 ~ .", data, cov_type="HC3")
    yield "groups of 10 rows", partial(sg.sr, "y0 ~ .", data, groups=np.arange(n) // 10)
    yield "continuum", partial(sg.continuum, "y0 ~ .", data, gamma=0.5)
    yield "restricted", partial(sg.restricted, "y0 ~ .", data, basis=np.eye(p, 10))
    if min(n // 2, p) <= 100:
        yield "envelope", partial(sg.envelope, "y0 ~ .", data)
    data = frame(n, p, r=20)
    for fit in (sg.sr, sg.pls, sg.sr_factors):
        yield f"{fit.__name__}, 20 responses", partial(fit, "y0 + ... + y19 ~ .", data)
    yield "the same sr, and its summary", lambda: str(sg.sr("y0 + ... + y19 ~ .", data).summary())


def uses(n, p, folder):
    data = frame(n, p)
    fit, one = partial(sg.sr, "y0 ~ .", data), data[:1].copy()
    yield "sr and first summary()", lambda: str(fit().summary())
    yield "sr and first get_prediction, one row", lambda: fit().get_prediction(one).summary_frame()
    yield "sr and first diagnostics, one row", lambda: fit().diagnostics(one)
    yield "sr and anova", lambda: fit().anova()
    yield "sr and significant_sets", lambda: fit().significant_sets()
    res = fit()
    yield "validate, all rows", partial(res.validate, data)
    yield "predict, one row", partial(res.predict, one)
    yield "predict, all rows", partial(res.predict, data)
    yield "get_prediction, one row", lambda: res.get_prediction(one).summary_frame()
    yield "get_prediction, all rows", lambda: res.get_prediction(data).summary_frame()
    yield "diagnostics, all rows", partial(res.diagnostics, data)
    yield "pickle", partial(pickle.dumps, res)
    yield "save", partial(res.save, folder / "model.json")
    yield "load", partial(sg.load, folder / "model.json")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shapes", nargs="*", type=lambda text: tuple(map(int, text.split("x"))), default=SHAPES
    )
    parser.add_argument("--only", default="")
    args, columns = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for n, p in args.shapes:
            cases = (case for part in (fits(n, p), uses(n, p, Path(folder))) for case in part)
            columns[f"{n} x {p}"] = {
                name: 1e3 * clock(work, 0, 0.2)[0] for name, work in cases if args.only in name
            }
    print(table(pd.DataFrame(columns).rename_axis("feature").reset_index(), ",.1f"))


if __name__ == "__main__":
    main()
