"""How often a 5% test rejects a true null where features meet.

Run: python -m tests.studies.false_positives
"""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import special

import sigmodels as sg
from tests.data.test_replicates import SAMPLES, panel, scans
from tests.studies.calibration import quietly
from tests.studies.markdown import table


def sorted_and_rounded(rng):
    x = np.linspace(0, 10, 200)
    res = sg.sr("y ~ x", {"x": x, "y": np.round(x + 2 * rng.normal(size=200))})
    return {"the true slope": res.t_test("x = 1").pvalue}


def scans_of_random_classes(rng):
    res = sg.sr("C(y1 > 0) ~ x0 + ... + x39", scans(rng, 40), ncomp=0)
    return {"direction 1": res.directions.pvalue[1]}


def scans_of_noise(rng):
    data = scans(rng)
    found = {
        kind: sg.sr("y1 ~ .", data, ncomp=5, cov_type=kind).pvalues["x0"]
        for kind in ("small_bias", "jackknife", "HC3")
    }
    return found | {"res.ols": sg.sr("y1 ~ .", data, groups=SAMPLES, ncomp=1).ols.pvalues["x0"]}


def skewed_counts(rng):
    x, y = np.exp(rng.normal(size=(100, 12))), rng.negative_binomial(0.3, 0.02, 100)
    res = sg.sr("y ~ x", {"x": x, "y": y}, family="poisson", ncomp=0)
    inside = res.conf_region().contains(np.zeros(12))
    return {
        "anova": res.anova().pvalue.item(),
        "sets": len(res.significant_sets()) == 0,
        "region": inside,
    }


def survey_weights(rng):
    x, found = rng.normal(size=(200, 4)), {}
    data = {"x": x, "y": rng.binomial(1, special.expit(x[:, 1]))}
    for name, weights in (
        ("fractional", rng.uniform(0.5, 4, 200)),
        ("large", 100 * rng.lognormal(size=200)),
    ):
        res = sg.sr("y ~ x", data, family="binomial", weights=weights, ncomp=4)
        found[f"a slope, {name}"] = res.pvalues["x[0]"]
    noise = sg.sr(
        "y ~ x",
        data | {"y": rng.permutation(data["y"])},
        family="binomial",
        weights=weights,
        ncomp=0,
    )
    return found | {"direction 1": noise.directions.pvalue[1]}


def a_panel_by_date(rng):
    res = sg.sr("y1 ~ x1 + x2", panel(rng), groups="unit", cov_type="HAC", ncomp=2)
    return {"a slope": res.pvalues["x1"], "direction 1": res.directions.pvalue[1]}


def paired_wide_classes(rng):
    subject = np.arange(20) // 2
    x = rng.normal(size=(10, 200))[subject] + 0.5 * rng.normal(size=(20, 200))
    res = sg.sr("C(y) ~ x", {"x": x, "y": np.arange(20) % 2}, groups=subject, ncomp=0)
    return {"anova": res.anova().pvalue.item()}


def rates(case, trials=400):
    rng = np.random.default_rng(0)
    found = (pd.DataFrame([case(rng) for _ in range(trials)]).astype(float) < 0.05).mean()
    name = case.__name__.replace("_", " ")
    return pd.DataFrame({"data": name, "test of": found.index, "rejected": found.to_numpy()})


if __name__ == "__main__":
    cases = [sorted_and_rounded, scans_of_random_classes, scans_of_noise, skewed_counts]
    cases += [survey_weights, a_panel_by_date, paired_wide_classes]
    with ProcessPoolExecutor(initializer=quietly) as pool:
        print(table(pd.concat(pool.map(rates, cases))))
