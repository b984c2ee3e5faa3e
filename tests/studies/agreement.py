"""Record the numbers of a grid of fits and of random combinations, or compare with a record.

Before a change that should alter no number: ``python -m tests.studies.agreement record FILE``.
After it: ``python -m tests.studies.agreement compare FILE``.
"""

import pickle
import sys
import warnings
from functools import partial
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd

from tests.combinations import drawn, predictions, tried
from tests.support import METHODS, ar1_matrix, collinear, left_of

SHAPES = [(200, 6, 1), (60, 8, 3), (24, 20, 1), (20, 40, 1), (20, 40, 2), (100, 90, 2)]
MEMBERS = "params bse pvalues directions x_weights x_loadings vip df_model df_resid llf leverage"
COMBINATIONS = 500
TOLERANCE = 1e-9


def variants(n):
    yield from [{}, {"scale": True}, {"weights": np.linspace(1, 3, n)}, {"sigma": "ar1"}]
    yield from [{"sigma": ar1_matrix(n, 0.5)}, {"sigma": "~ x1"}, {"noise_variance": 2.0}]
    yield from [{"response_cov": "pooled"}, {"select": "cv", "cv": "loo"}]
    yield from ({"select": select} for select in ("test", "onesigma", "aic", "bic"))
    for cov_type in ("small_bias", "linearized", "posterior", "jackknife"):
        yield {"cov_type": cov_type, "ncomp": 2}
    yield from ({"right": right} for right in ("0 + .", "msc(.)", "standardize(.)"))


def of_grid():
    for (n, p, r), (name, fit) in product(SHAPES, METHODS.items()):
        data = collinear(n, p, r)
        for i, options in enumerate(variants(n) if p < 90 or name in ("sr", "nipals") else ()):
            if name == "envelope" and options.get("cv") == "loo":
                continue
            formula = f"{left_of(data)} ~ {options.pop('right', '.')}"
            res = fit(formula, data, max_ncomp=4, **options)
            found = {member: getattr(res, member) for member in MEMBERS.split()}
            found |= {"intervals": res.get_prediction(data[:5], 1.0).summary_frame()}
            found |= {"diagnostics": res.diagnostics(data[:5]), "rmsecv": res.cv.rmsep}
            found |= {"cov_params": res.cov_params()}
            for key, value in found.items():
                yield (f"{name}, variant {i}, {n} x {p} x {r}", key), value
            yield (f"{name}, variant {i}, {n} x {p} x {r}", "summary"), str(res.summary())


def uses(res, new):
    """Return, by name, the calls whose answers are recorded."""
    return {
        **{name: partial(getattr, res, name) for name in ("params", "bse", "pvalues", "f_pvalue")},
        "directions": lambda: res.directions.pvalue,
        "summary": lambda: str(res.summary()),
        "predictions": lambda: predictions(res, new),
        "intervals": lambda: res.get_prediction(new).summary_frame(),
        "diagnostics": lambda: res.diagnostics(new),
        "rmsecv": lambda: res.cv.rmsep,
        "anova": lambda: res.anova().pvalue,
        "sets": lambda: res.significant_sets().pvalue,
        "forecast": lambda: res.forecast(new).predicted_mean,
        "recalibrated": lambda: predictions(res.recalibrate(new), new),
    }


def of_combinations():
    """Cover what the grid lacks: groups, sandwiches, families, gaps, factors and spectrum()."""
    for seed in range(COMBINATIONS):
        case = drawn(np.random.default_rng(seed))
        res = tried(case.fitted)
        calls = {"fit": case.fitted} if isinstance(res, Exception) else uses(res, case.new)
        for key, call in calls.items():
            try:
                yield (f"{seed}: {case}", key), call()
            except (ValueError, AttributeError) as error:
                yield (f"{seed}: {case}", key), str(error)


def numbers():
    for key, value in chain(of_grid(), of_combinations()):
        yield key, value if isinstance(value, str) else np.asarray(value, dtype=float)


def difference(found, expected):
    if isinstance(expected, str) or isinstance(found, str) or found.shape != expected.shape:
        return 0.0 if np.array_equal(found, expected) else np.inf
    if (np.isfinite(found) != np.isfinite(expected)).any():
        return np.inf
    finite = np.isfinite(expected)
    return np.abs(found - expected)[finite].max(initial=0) / np.abs(expected[finite]).max(
        initial=1e-300
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    action, path = sys.argv[1], Path(sys.argv[2])
    if action == "record":
        path.write_bytes(pickle.dumps(dict(numbers())))
    else:
        recorded = pickle.loads(path.read_bytes())
        errors = pd.Series({key: difference(new, recorded.get(key, "")) for key, new in numbers()})
        off = errors[errors > TOLERANCE].sort_values(ascending=False)
        print(f"{len(off)} of {len(errors)} differ by over {TOLERANCE}; most: {errors.max():.1e}")
        for (case, key), error in off.items():
            print(f"{error:.1e} in {key} of {case}")
