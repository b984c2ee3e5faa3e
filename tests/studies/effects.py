"""Do tests of effects, terms and sets hold their level? Run: python -m tests.studies.effects

Prints tables of vignettes/validation/. The real spectra need ../shared.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

import sigmodels as sg
from tests.studies import designs
from tests.studies.accuracy import task
from tests.studies.calibration import quietly
from tests.studies.markdown import table


@cache
def _real(name):
    return task(f"spectra_{name}").drop(columns="y").to_numpy()


def predictors(rng, kind, n, p):
    simulated = {"independent": designs.independent, "AR(0.9)": designs.autoregressive}
    if kind in simulated:
        return simulated[kind](rng, n, p)
    x = _real(kind)
    return rng.permutation(x)[:n, np.linspace(0, x.shape[1] - 1, p).astype(int)]


def truth(rng, kind, x, signal):
    """Return coefficients at random places, whose mean response has the sd ``signal``."""
    beta, p = np.zeros(x.shape[1]), x.shape[1]
    if kind == "dense":
        beta = rng.normal(size=p)
    elif kind == "band":
        width = min(10, p // 3)
        beta[(start := rng.integers(p - width + 1)) : start + width] = 1.0
    elif kind != "none":
        count = {"one": 1, "sparse": 3}[kind]
        beta[rng.choice(p, count, replace=False)] = [1, -0.7, 0.5][:count]
    return beta * signal / np.std(x @ beta) if beta.any() else beta


def labelled(design, **others):
    return {"predictors": design[0], "n x p": f"{design[1]} x {design[2]}", **others}


def treatment(case, rng):
    """The treatment is given at random, or mostly by what the predictors do to the response."""
    design, kind, confounded = case
    x = predictors(rng, *design)
    if kind == "the 30 most like it":
        given = rng.normal(size=len(x)) > 0
        standard = (x - x.mean(axis=0)) / x.std(axis=0)
        likeness = standard.T @ given
        mean = standard @ (np.sign(likeness) * (abs(likeness) >= np.sort(abs(likeness))[-30]))
        mean *= 2 / mean.std()
    else:
        mean = x @ truth(rng, kind, x, 2.0)
        given = confounded * (mean - mean.mean()) / 2 + rng.normal(size=len(x)) > 0
    y = mean + given + rng.normal(size=len(x))
    res = sg.sr("y ~ fixed(t) + x", {"x": x, "t": given * 1.0, "y": y}, ncomp=0)
    low, high = res.conf_int().loc["t"]
    return labelled(design, truth=kind, confounded="yes" if confounded else "no"), {
        "covered": low <= 1 <= high,
        "power": res.pvalues["t"] < 0.05,
        "half-width": (high - low) / 2,
        "mean error": abs(res.params["t"] - 1),
    }


def sets(case, rng):
    design, kind, signal = case
    x = predictors(rng, *design)
    beta = truth(rng, kind, x, signal)
    frame = pd.DataFrame(x).assign(y=x @ beta + rng.normal(size=len(x)))
    found = sg.sr("y ~ .", frame).significant_sets().predictors
    true = [members for members in found if beta[members].any()]
    return labelled(design, truth=kind, signal=f"{signal:g}"), {
        "family-wise error": len(true) < len(found),
        "any found": bool(true),
        "within 30": any(len(members) <= 30 for members in true),
        "alone": any(len(members) == 1 for members in true),
    }


def robust(case, rng):
    """Nothing matters. The fixed term and the predictors share the errors' structure."""
    errors, cov_type, n, p, count = case
    groups = np.sort(rng.choice(count, n, p=rng.dirichlet(np.full(count, 8)))) if count else None
    x, t, e = designs.autoregressive(rng, n, p, 0.7), rng.normal(size=n), rng.normal(size=n)
    if errors == "unequal variance":
        t = 1.0 * (rng.permutation(n) < n / 4)
        e *= (1 + 2 * t) * np.exp(0.5 * x[:, 0])
    elif errors == "AR(0.7)":
        both = designs.autoregressive(rng, p + 2, n, 0.7).T
        x, t, e = both[:, 2:] + 0.5 * x, both[:, 0], both[:, 1]
    else:
        x, t = x + rng.normal(size=(count, p))[groups], 1.0 * (groups % 2)
        slopes = (errors == "clusters, own slopes") * x[:, 0]
        e += rng.normal(size=count)[groups] + rng.normal(size=count)[groups] * slopes
    data, found = {"x": x, "t": t, "y": e}, {}
    for name, options in [("", {"cov_type": cov_type, "groups": groups}), (", ignored", {})]:
        res = sg.sr("y ~ fixed(t) + x", data, ncomp=0, **options)
        found[f"direction 1{name}"] = res.directions.pvalue[1] < 0.05
        found[f"fixed term{name}"] = res.t_test("t = 0").pvalue < 0.05
        if not name:
            found["anova of x"] = res.anova("x").pvalue.iloc[0] < 0.05
    size = f"{n} x {p}" + f", {count} clusters" * bool(count)
    return {"errors": errors, "cov_type": cov_type, "n x p": size}, found


TALL = [("AR(0.9)", 100, 10), ("AR(0.9)", 40, 30), ("independent", 100, 20), ("kernels", 200, 25)]
WIDE = [
    ("independent", 100, 300),
    ("AR(0.9)", 50, 200),
    ("gasoline", 60, 401),
    ("cassava", 100, 700),
]
NEARLY_WIDE = [("AR(0.9)", 60, 55), ("kernels", 105, 100)]
TRUTHS = ["sparse", "dense", "band"]
SHAPES = [(40, 3), (100, 10), (60, 200)]
PARTS = {
    "treatment": (
        treatment,
        [
            *product([TALL[0], *WIDE[:3], *NEARLY_WIDE], TRUTHS, [0, 1]),
            *product([*WIDE[:3], *NEARLY_WIDE], ["the 30 most like it"], [1]),
        ],
        1,
    ),
    "sets": (
        sets,
        [
            *product([TALL[0], TALL[3], *WIDE], ["none"], [0]),
            *product([TALL[0], TALL[3], *WIDE[:3]], ["one", "band"], [2]),
            *product(WIDE[2:], ["sparse", "band"], [20, 100]),
            (WIDE[2], "band", 10),
        ],
        1,
    ),
    "robust": (
        robust,
        [
            *(("unequal variance", kind, *s, 0) for kind in ("HC0", "HC3") for s in SHAPES),
            *(
                (errors, "cluster", *shape)
                for errors in ("clusters", "clusters, own slopes")
                for shape in [(100, 3, 10), (200, 20, 10), (300, 10, 40), (80, 200, 10)]
            ),
            *(("AR(0.7)", "HAC", *s, 0) for s in [*SHAPES, (500, 5)]),
        ],
        2,
    ),
}


def run(simulate, replicates, seed, numbered):
    number, case = numbered
    found = [simulate(case, np.random.default_rng([seed, number, i])) for i in range(replicates)]
    return {**found[0][0], **pd.DataFrame([row for _, row in found]).astype(float).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for simulate, cases, share in map(PARTS.get, args.parts):
            each = partial(run, simulate, int(share * args.replicates), args.seed)
            print(table(pd.DataFrame(pool.map(each, enumerate(cases)))), flush=True)


if __name__ == "__main__":
    main()
