"""Record the numbers of a grid of methods, options and shapes, or compare with a record.

Before a change that should alter no number: ``python -m tests.studies.agreement record FILE``.
After it: ``python -m tests.studies.agreement compare FILE``.
"""

import pickle
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support import METHODS, ar1_matrix, collinear, left_of

SHAPES = [(200, 6, 1), (60, 8, 3), (24, 20, 1), (20, 40, 1), (20, 40, 2), (100, 90, 2)]
MEMBERS = "params bse pvalues directions x_weights x_loadings vip df_model df_resid llf leverage"


def variants(n):
    yield from [{}, {"scale": True}, {"weights": np.linspace(1, 3, n)}, {"sigma": "ar1"}]
    yield from [{"sigma": ar1_matrix(n, 0.5)}, {"sigma": "~ x1"}, {"noise_variance": 2.0}]
    yield from [{"response_cov": "pooled"}, {"select": "cv", "cv": "loo"}]
    yield from ({"select": select} for select in ("test", "onesigma", "aic", "bic"))
    for cov_type in ("small_bias", "linearized", "posterior", "jackknife"):
        yield {"cov_type": cov_type, "ncomp": 2}
    yield from ({"right": right} for right in ("0 + .", "msc(.)", "standardize(.)"))


def numbers():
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
                yield (n, p, r, name, i, key), np.asarray(value, dtype=float)
            yield (n, p, r, name, i, "summary"), str(res.summary())


def difference(found, expected):
    if isinstance(expected, str) or found.shape != expected.shape:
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
        errors = {key: difference(value, recorded[key]) for key, value in numbers()}
        off = {key: error for key, error in errors.items() if error > 1e-10}
        print(f"{len(off)} of {len(errors)} differ by over 1e-10; most: {max(errors.values()):.1e}")
        worst = pd.Series(off, dtype=float)
        print(worst.groupby(level=[4, 0, 1, 2]).max().to_string() if off else "")
