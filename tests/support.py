"""Data and comparisons that the tests share."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sigmodels as sg

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def shared(*parts):
    path = SHARED.joinpath(*parts)
    if not path.exists():
        (pytest.fail if os.environ.get("SIGMODELS_NEED_SHARED") else pytest.skip)(
            f"needs ../shared/{'/'.join(parts)}"
        )
    return path


def dataset(name):
    return pd.read_csv(shared("data", name if ".csv" in name else f"{name}.csv")).copy()


def reference(name):
    return json.loads(shared("reference", f"{name}.json").read_text())


def formula_of(responses, predictors):
    return f"{' + '.join(responses)} ~ {' + '.join(predictors)}"


def close(found, expected, tolerance=1e-8):
    """Assert agreement relative to the largest expected value."""
    found, expected = (np.squeeze(np.asarray(a, dtype=float)) for a in (found, expected))
    assert found.shape == expected.shape
    assert np.abs(found - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0)


def with_intervals(res):
    """Name a covariance if, as on wide data, the default gives the slopes none."""
    return res.update(cov_type="posterior") if res.cov_type == "mixed" else res


def collinear(n=60, p=6, r=1, seed=0, noise=1.0):
    """Return a frame of y1.., then correlated x1.. with unequal spreads and means."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    x = (x + 0.8 * np.roll(x, 1, axis=1)) * rng.uniform(0.5, 2, p) + rng.normal(size=p)
    y = x @ rng.normal(size=(p, r)) + 3 + noise * rng.normal(size=(n, r))
    columns = [f"y{j + 1}" for j in range(r)] + [f"x{j + 1}" for j in range(p)]
    return pd.DataFrame(np.hstack([y, x]), columns=columns)


def arrays(frame):
    return frame.filter(regex=r"^x\d").to_numpy(), frame.filter(regex=r"^y\d").to_numpy()


def left_of(frame):
    return " + ".join(frame.filter(regex=r"^y\d").columns)


def ar1_matrix(n, rho):
    return rho ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))


def restricted(formula, data, **options):
    """Call ``restricted`` on three smooth directions, however many predictors there are."""
    design = {
        k: v for k, v in options.items() if k in ("weights", "sigma", "subset", "cv", "missing")
    }
    terms = sg.pls(formula, data, ncomp=0, **design).x_weights.index
    options.pop("scale", None)
    basis = np.cos(np.outer(np.arange(len(terms)), np.arange(3)))
    return sg.restricted(formula, data, basis=basis, **options)


METHODS = {
    "sr": sg.sr,
    "nipals": sg.pls,
    "simpls": partial(sg.pls, method="simpls"),
    "oat": partial(sg.pls, method="oat"),
    "pcr": sg.pcr,
    "pcr_significance": partial(sg.pcr, order="significance"),
    "restricted": restricted,
    "stepwise": sg.stepwise,
    "continuum": partial(sg.continuum, gamma=0.5),
    "sr_factors": sg.sr_factors,
    "envelope": sg.envelope,
    "sparse_pls": partial(sg.sparse_pls, sparsity=0.6),
}
every_method = pytest.mark.parametrize("fit", METHODS.values(), ids=METHODS.keys())
