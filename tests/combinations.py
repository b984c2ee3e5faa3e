"""Random combinations of a fit function, terms, response, options, shape and use.

Each must work or be clearly refused, and a change that is irrelevant must change nothing.
"""

import pickle
import re
import tempfile
import traceback
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import sigmodels as sg
from tests.support import METHODS, collinear

FITS = {**METHODS, "ridge": sg.ridge}
OWN_DEFAULTS = "sr", "ridge", "sr_factors", "sparse_pls"
SHAPES = {  # rows and predictors
    "tiny": [(4, 1), (5, 3), (7, 2), (9, 6)],
    "near square": [(12, 10), (13, 12), (16, 12), (22, 20)],
    "wide": [(10, 24), (18, 30)],
    "rank-deficient": [(14, 8), (30, 6), (15, 14)],
    "tall": [(40, 3), (60, 8), (110, 5)],
    "scanned": [(12, 6), (12, 30)],
}
RESPONSES = {
    "y1": {},
    "y1 + y2": {},
    "y1 + y2 + y3": {},
    "np.round(y1)": {},
    "two": {},
    "three": {},
    "yes": {"family": "binomial"},
    "cbind(good, bad)": {"family": "binomial"},
    "count": {"family": "poisson"},
}
BLOCKS = ["{}"] * 6 + ["snv({})", "msc({})", "spectrum({})", "np.log(({}) + 50)", "standardize({})"]
TERMS = [""] * 4 + [" + g", " + fixed(t)", " + fixed(g)", " + t * g", " + fixed(t + g)", " + 0"]
TERMS += [" + offset(t / 9)", " + t.shift(1)", " + cr(t, df=3)"]
OPTIONS = [
    *({"cov_type": kind} for kind in ("HC0", "HC3", "HAC", "classical", "mixed", "posterior")),
    *({"cov_type": kind} for kind in ("small_bias", "linearized", "jackknife")),
    *({"select": kind} for kind in ("test", "cv", "onesigma", "bic")),
    *({"cv": cv} for cv in (3, "loo", "batch")),
    *({"sigma": sigma} for sigma in ("ar1", "~ t", "w")),
    *({"ncomp": count} for count in (0, 1, 3, 40)),
    *({"scale": scale} for scale in (True, "pareto")),
    *[{"weights": "w"}, {"groups": "batch"}, {"missing": "impute"}] * 2,
    *({"robust": True}, {"noise_variance": 4.0}, {"response_cov": "pooled"}, {"subset": "w < 2.8"}),
]


@dataclass(frozen=True)
class Case:
    fit: str
    left: str
    right: str
    options: dict
    shape: str
    data: pd.DataFrame
    new: pd.DataFrame

    def fitted(self):
        return FITS[self.fit](f"{self.left} ~ {self.right}", self.data, **self.options)

    def both(self, change):
        return replace(self, data=change(self.data), new=change(self.new))

    def __str__(self):
        return (
            f"{self.fit}({self.left} ~ {self.right}, {self.options}), {self.shape} {len(self.data)}"
        )


def drawn(rng):
    def one_of(choices):
        return list(choices)[rng.integers(len(choices))]

    n, p = one_of(SHAPES[shape := one_of(SHAPES)])
    data = collinear(n + 12, p, 3, seed=rng.integers(10**6), noise=one_of([0.5, 4]))
    data.loc[:, "x1":] += 3.0 * np.arange(p)  # a mean spectrum
    if shape == "rank-deficient":
        data[f"x{p}"] = data.x1 - 2 * data.x2
    level, rows = (data.y1 - data.y1.mean()) / data.y1.std(), np.arange(n + 12)
    data = data.assign(
        g=np.resize(list("abc"), n + 12),
        t=rng.normal(size=n + 12),
        w=np.append([1, 2, 1.5], rng.uniform(1, 3, n + 9)),
        batch=rows // 2,
        two=np.where(level > 0, "high", "low"),
        three=pd.qcut(level, 3, ["p", "q", "r"]).astype(str),
        yes=1 * (level > 0),
        good=rng.binomial(6, 1 / (1 + np.exp(-level))),
        bad=lambda d: 6 - d.good,
        count=rng.poisson(np.exp(1 + level / 2)),
    )
    train, new = data[:n].copy(), data[n:]
    if shape == "scanned":
        train = train.loc[train.index.repeat(3)].reset_index(drop=True)
        train.loc[:, "x1" : f"x{p}"] += 0.02 * rng.normal(size=(3 * n, p))
    options = dict(RESPONSES[left := one_of([*RESPONSES, "y1", "y1", "y1 + y2"])])
    for _ in range(one_of([0, 1, 1, 2, 2])):
        options |= one_of(OPTIONS)
    if "missing" in options and p > 2:
        train.loc[1::5, "x1"] = np.nan
    right = (one_of(BLOCKS).format(f"x1 + ... + x{p}") if p > 2 else "x1") + one_of(TERMS)
    return Case(one_of([*FITS, *["sr"] * 6]), left, right, options, shape, train, new)


def predictions(res, new):
    if hasattr(res, "classes"):
        return res.predict_proba(new).to_numpy()
    return np.reshape(res.predict(new).to_numpy(), (len(new), -1))


def complete(values, case):
    """Drop the first new row, if a lag leaves it no prediction."""
    return np.asarray(values, float)[int("shift" in case.right) :]


def summarise(res, case):
    text = " ".join(str(res.summary()).split())
    assert not re.search(r"\b(nan|inf)\b", text), "NaN in the summary"
    assert np.isfinite(res.params).all(axis=None), "NaN in params"
    if res.bse.iloc[res.k_constant :].isna().any(axis=None):
        assert "has no test where" in text, "NaN in bse, with no reason"
    if res.directions.pvalue.isna().any():
        assert "too few" in text, "NaN in the directions, with no reason"
    assert len(res.tidy()) == res.params.size and len(res.glance())


def give_intervals(res, case):
    assert np.isfinite(complete(predictions(res, case.new), case)).all(), "NaN in predictions"
    if hasattr(res, "classes"):
        return
    found, sd = res.get_prediction(case.new), np.ravel(res.observed(case.new).std())
    for obs in False, True:
        widths = np.diff(complete(found.conf_int(obs=obs), case))[:, ::2]
        assert np.isfinite(widths).all(), "NaN in intervals"
        if "family" not in case.options:  # whose limits are bounded, or are whole numbers
            assert (np.median(widths, axis=0) < 1000 * sd).all(), "intervals of 1,000 sd"
        if not (obs and "family" in case.options) and (res.ncomp or res.k_constant):
            assert (widths.max(axis=0) > 1e-6 * sd).all(), "intervals of no width"


def save(res, case):
    with tempfile.TemporaryDirectory() as folder:
        res.save(path := Path(folder) / "model.json")
        for again in sg.load(path), pickle.loads(pickle.dumps(res)):
            np.testing.assert_allclose(predictions(again, case.new), predictions(res, case.new))
            assert str(again.summary()) == str(res.summary()) or "robust" in case.options


def anova(res, case):
    pvalues = [*res.anova().pvalue, *np.ravel(res.f_pvalue), *res.significant_sets().pvalue]
    assert not (np.abs(np.subtract(pvalues, 0.5)) > 0.5).any(), "a p-value outside 0 to 1"


def diagnose(res, case):
    assert np.isfinite(res.diagnostics().to_numpy(float)).all(), "NaN in diagnostics"
    assert np.isfinite(complete(res.diagnostics(case.new), case)).all(), "NaN in diagnostics"
    assert len(res.contributions(case.new)) == len(case.new)


def validate(res, case):
    assert "nan" not in str(res.validate(case.new).summary()).split(), "NaN in the validation"
    assert np.isfinite(res.cv.rmsep).all(axis=None), "NaN in the cross-validation"


def recalibrate(res, case):
    give_intervals(res.recalibrate(case.new), case)


def update(res, case):
    summarise(res.update(ncomp=min(res.ncomp + 1, max(res.rank - 1, 0))), case)


def forecast(res, case):
    found = res.forecast(case.new)
    assert np.isfinite(found if hasattr(res, "classes") else found.se_obs).all(axis=None)


def plot(res, case):
    plt.close(res.plot())


USES = [save, anova, diagnose, validate, recalibrate, update, forecast] * 4 + [plot]


def irrelevant_changes(case, rng):
    """Return, by name, the cases that should give the same answers as this one."""
    right, options, changes = case.right, case.options, {}
    if "+ 0" not in right:
        if case.fit != "restricted":
            changes["a constant column"] = replace(case, right=f"{right} + k").both(
                lambda d: d.assign(k=0.1)
            )
        if right.startswith("x1") and "offset" not in right:
            moved = ["x1"] + ["t"] * ("*" not in right)
            changes["an origin"] = case.both(lambda d: d.assign(**{c: d[c] + 300 for c in moved}))
    if options.get("scale") is True and right.startswith("x1") and case.fit != "restricted":
        changes["a column's units"] = case.both(lambda d: d.assign(x1=d.x1 * 50))
    if re.search(r"\bg\b", right):
        changes["a level's name"] = case.both(lambda d: d.assign(g=d.g + " lot"))
        if case.fit in OWN_DEFAULTS or "fixed" in right:
            changes["the reference"] = case.both(lambda d: d.assign(g=d.g.replace("a", "z")))
    in_order = "shift" in right or any(v in ("ar1", "HAC", 3) for v in options.values())
    if len(case.data) < 100 and not in_order:
        changes["sorting"] = replace(case, data=case.data.sort_values(rng.choice(["y1", "t"])))
    return changes


def answers(res, case):
    found = None if hasattr(res, "classes") else res.get_prediction(case.new)
    errors = np.array([] if found is None else [found.se_mean, found.se_obs])
    return predictions(res, case.new), errors, res.directions.pvalue.to_numpy()[:1]


def is_refusal(error):
    """Say whether the package itself raised an error, and did not just pass one on."""
    if "cannot evaluate" in str(error):
        error = error.__cause__
    last = traceback.extract_tb(error.__traceback__)[-1]
    own = "sigmodels" in Path(last.filename).parts and last.line.startswith("raise")
    return own and "overflow" not in str(error)


def tried(work):
    """Return the outcome, or the refusal."""
    try:
        return work()
    except (ValueError, AttributeError) as error:
        if is_refusal(error):
            return error
        raise


def check(seed):
    """Raise an error if a combination fails. Return it, and any refusal of its fit."""
    case = drawn(rng := np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", UserWarning)
        if isinstance(res := tried(case.fitted), Exception):
            return case, str(res)
        if not hasattr(res, "classes") and not np.all(res.tss):
            return case, None  # a constant response has no error, and so no interval
        summarise(res, case)
        give_intervals(res, case)
        tried(lambda: USES[rng.integers(len(USES))](res, case))
        # For the last few degrees of freedom, stepwise's columns tie in the fit or in its folds.
        ties = case.fit == "stepwise" and res.ncomp >= len(case.data) / 2
        if not ties and (changes := irrelevant_changes(case, rng)):
            other = changes[name := rng.choice(list(changes))]
            pairs = zip(answers(res, case), answers(other.fitted(), other))
            for what, (expected, found) in zip(("predictions", "intervals", "first test"), pairs):
                moved = np.nanmax(abs(found - expected), initial=0)
                assert moved < 2e-3 * np.nanmax(abs(expected), initial=1), (
                    f"{name} moved the {what}"
                )
    return case, None
