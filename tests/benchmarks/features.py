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

# A usual size; ten times its rows, columns and responses; then some large ones.
SHAPES = ["300x40", "3000x40", "300x400", "300x40x10", "300000x60", "400x3000", "200x50000"]


def fits(n, p, r):
    """Yield each kind of fit, making its data only when it is reached."""
    data, left = frame(n, p, r), responses(r)
    formula, rows = f"{left} ~ .", np.arange(n)
    sr = partial(sg.sr, formula)
    yield "sr", partial(sr, data)
    yield "select=cv", partial(sr, data, select="cv")
    yield "select=bic", partial(sr, data, select="bic")
    yield "scale=True", partial(sr, data, scale=True)
    yield "weights", partial(sr, data, weights=np.linspace(1, 2, n))
    yield "sigma=ar1", partial(sr, data, sigma="ar1")
    yield "sigma=~x0", partial(sr, data, sigma="~ x0")
    yield "cov_type=HC3", partial(sr, data, cov_type="HC3")
    yield "groups of 10 rows", partial(sr, data, groups=rows // 10)
    yield "robust=True", partial(sr, data, robust=True)
    gaps = np.random.default_rng(0).random(data.shape) < 0.05 * (np.arange(r + p) >= r)
    yield "5% of cells imputed", partial(sr, data.mask(gaps), missing="impute")
    yield "1% of rows dropped", partial(sr, data.assign(y0=data.y0.mask(rows % 100 == 7)))
    yield "a factor of 8 levels", partial(sr, data.assign(g=np.resize(list("abcdefgh"), n)))
    blocks = pd.concat([data[c].copy() for c in data], axis=1)
    yield "a block per column, as from read_csv", partial(sr, blocks)
    yield "ill-conditioned spectra", partial(sr, frame(n, p, r, "spectra"))
    yield "snv()", partial(sg.sr, f"{left} ~ snv(.)", data)
    if n * p < 10**7:
        yield "spectrum()", partial(sg.sr, f"{left} ~ spectrum(.)", data)
    for fit in (sg.pls, sg.pcr, sg.stepwise, sg.ridge, sg.sparse_pls, sg.sr_factors):
        yield fit.__name__, partial(fit, formula, data)
    yield "continuum", partial(sg.continuum, formula, data, gamma=0.5)
    yield "restricted", partial(sg.restricted, formula, data, basis=np.eye(p, 10))
    if min(n // 2, p) <= 100:
        yield "envelope", partial(sg.envelope, formula, data)
    classes = data.iloc[:, r:].assign(y=pd.qcut(data.y0, max(r, 2)).cat.codes.astype(str))
    yield "classes, two or one for each response", partial(sg.sr, "y ~ .", classes)
    if r == 1:
        counts = data.assign(y0=np.random.default_rng(0).poisson(np.exp(data.y0 / data.y0.std())))
        yield "family=poisson", partial(sr, counts, family="poisson")


def responses(r):
    return " + ".join(f"y{j}" for j in range(r))


def uses(n, p, r, folder):
    data = frame(n, p, r)
    fit, one = partial(sg.sr, f"{responses(r)} ~ .", data), data[:1].copy()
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
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="rows x columns [x responses]")
    parser.add_argument("--only", default="")
    args, columns = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for shape in args.shapes:
            sizes = [*map(int, shape.split("x")), 1][:3]
            cases = (case for part in (fits(*sizes), uses(*sizes, Path(folder))) for case in part)
            columns[shape.replace("x", " x ")] = {
                name: 1e3 * clock(work, 0, 0.2)[0] for name, work in cases if args.only in name
            }
    print(table(pd.DataFrame(columns).rename_axis("feature").reset_index(), ",.1f"))


if __name__ == "__main__":
    main()
