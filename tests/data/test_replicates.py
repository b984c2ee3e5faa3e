"""Rows that belong together: found only where they are, and honoured by every option."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import signal
from sklearn.model_selection import KFold, ShuffleSplit

import sigmodels as sg
from tests.studies import replicates as study
from tests.support import arrays, close, collinear, dataset

SAMPLES = np.repeat(np.arange(30), 3)


def scans(seed=0, p=5, noise=0.05):
    """Return 30 samples, scanned 3 times, whose response is unrelated to them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, p))[SAMPLES] + noise * rng.normal(size=(90, p))
    return pd.DataFrame(x).add_prefix("x").assign(y1=rng.normal(size=30)[SAMPLES])


@pytest.mark.parametrize("predictors", list(study.PREDICTORS)[:6])
def test_order_and_rounding_are_not_taken_for_replicates(predictors):
    rates = list(study.false_finds(predictors, trials=30).values())[1:]
    assert np.mean(rates) <= 0.01


@pytest.mark.parametrize("case", [("as scanned", 0.1), ("sorted", 0.02), ("shuffled", 0.0)])
def test_true_replicates_are_found_whatever_the_response(case):
    dataset("regression/table_credit.csv.gz")
    assert min(list(study.true_finds(case, trials=20).values())[2:]) >= 0.9


def test_sorted_files_with_rounded_responses_are_fitted_as_they_are():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 200)
    college = dataset("regression/table_college.csv.gz")
    drift = np.cumsum(rng.normal(size=(300, 3)), axis=0)
    for data in (
        {"x": x, "y": np.round(x + 2 * rng.normal(size=200))},
        {"x": drift, "y": np.maximum(drift.sum(axis=1).round(), 0)},
        college.sort_values(college.select_dtypes("number").columns[1]),
    ):
        assert sg.sr("y ~ .", data).settings["groups"] == "none"


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_panels_rows_that_happen_to_agree_are_no_replicates(noise):
    rng, person = np.random.default_rng(0), np.arange(900) // 2
    x = rng.normal(size=(450, 20))[person] + noise * rng.normal(size=(900, 20))
    res = sg.sr("y ~ x", {"x": x, "y": rng.poisson(0.3, 900)}, family="poisson", ncomp=1)
    assert res.settings["groups"] == "none"


def test_only_the_rows_that_are_linked_are_merged():
    data = scans()
    data["y1"] = data.y1.clip(lower=data.y1.quantile(0.3))  # nine samples share a limit
    for rows in (data, data.sample(frac=1, random_state=0)):
        assert sg.sr("y1 ~ .", rows).settings["groups"] == {"count": 30, "origin": "found"}


def test_replicates_are_found_among_very_many_rows():
    rng, sample = np.random.default_rng(0), np.random.default_rng(1).permutation(12_000) // 2
    data = {"x": rng.normal(size=(6000, 3))[sample], "y": rng.integers(2, size=6000)[sample]}
    assert 6000 <= sg.sr("y ~ x", data, ncomp=1).settings["groups"]["count"] < 6100


@pytest.mark.parametrize("fit", [sg.sr, sg.pls])
def test_scans_of_random_classes_are_at_chance(fit):
    fits = [fit("C(y1 > 0) ~ .", scans(seed, 60)) for seed in range(6)]
    assert np.mean([res.cv.accuracy for res in fits]) < 0.7
    assert np.median([res.directions.pvalue[1] for res in fits]) > 0.1


@pytest.mark.parametrize("cv", ["loo", 5])
def test_a_number_of_folds_counts_samples(cv):
    data = scans(p=60).sample(frac=1, random_state=0)
    found, given = (sg.pls("y1 ~ .", data, cv=cv, ncomp=8, groups=g) for g in (None, data.y1))
    close(found.cv.rmsep, given.cv.rmsep)
    assert sg.pls("y1 ~ .", data, cv=cv, ncomp=8, groups=False).cv.rmsep.iloc[8, 0] < 0.5


@pytest.mark.parametrize("cv", [KFold(4), ShuffleSplit(3, random_state=0), np.arange(90) % 5])
def test_folds_that_part_replicates_are_refused(cv):
    with pytest.raises(ValueError, match=r"repeats of 30 samples.*number of folds.*groups=False"):
        sg.sr("y1 ~ .", scans(), cv=cv)
    assert sg.sr("y1 ~ .", scans(), cv=cv, groups=False).nobs == 90
    assert sg.sr("y1 ~ .", scans(), cv=KFold(5)).settings["groups"]["count"] == 30


@pytest.mark.parametrize(
    "cov_type", ["classical", "HC3", "HAC", "small_bias", "linearized", "posterior", "jackknife"]
)
def test_every_covariance_counts_a_frame_given_twice_once(cov_type):
    once = collinear(40, 4, noise=3)
    twice, options = pd.concat([once, once]), {"cov_type": cov_type, "ncomp": 2, "scale": False}
    single, double = (sg.sr("y1 ~ .", data, **options) for data in (once, twice))
    close(double.bse[1:], single.bse[1:], 1e-6)
    close(double.bse, single.bse, 0.05)
    close(double.directions.pvalue, single.directions.pvalue, 1e-6)
    assert (double.get_prediction(once).se_obs / single.get_prediction(once).se_obs).min() > 0.8


@pytest.mark.parametrize("weights", [None, np.resize([1.0, 2.0, 5.0, 3.0], 90)])
def test_statsmodels_is_given_the_means_of_replicates(weights):
    res = sg.sr("y1 ~ .", scans(), groups=SAMPLES, weights=weights)
    close(res.ols.bse[1:], res.bse[1:])
    close(res.ols.pvalues[1:], res.pvalues[1:])
    again = pickle.loads(pickle.dumps(res.ols))
    close(again.predict(scans()[:3]), res.ols.predict(scans()[:3]))


@pytest.mark.parametrize(
    "options", [{"groups": np.arange(200) // 5}, {"cov_type": "HC3"}, {"cov_type": "HAC"}]
)
def test_a_constant_or_a_small_level_widens_only_its_own_rows_intervals(options, tmp_path):
    data = collinear(200, 4)
    data = data.assign(k=1.0, g=np.where(data.index < 8, "a", np.resize(["b", "c"], 200)))

    def widths(res):
        return res.get_prediction(data).conf_int().diff(axis=1)[1]

    plain, constant, level = (
        sg.sr(f"y1 ~ x1 + ... + x4 {more}", data, **options) for more in ("", "+ k", "+ g")
    )
    close(widths(constant), widths(plain), 1e-6)
    assert (widths(level) / widths(plain))[8:].median() < 1.25
    assert (widths(level) / widths(plain))[:8].median() > 2
    level.save(tmp_path / "model.json")
    close(widths(sg.load(tmp_path / "model.json")), widths(level))


def test_a_levels_mean_has_its_own_rows_degrees_of_freedom():
    data = collinear(48, 1).assign(g=np.where(np.arange(48) < 8, "a", "b"))
    found = sg.sr("y1 ~ g", data, cov_type="HC2").get_prediction(data).conf_int()
    for rows in (data[:8], data[8:]):
        close(found.loc[rows.index[0]], sm.stats.DescrStatsW(rows.y1).tconfint_mean())


def test_a_variance_formula_is_estimated_from_the_samples():
    data = scans().assign(z=np.random.default_rng(1).normal(size=30)[SAMPLES])
    means = data.groupby(SAMPLES).mean()
    close(*(sg.sr("y1 ~ . - z", each, sigma="~ z").sigma_params for each in (data, means)), 1e-6)


def panel(seed, units=20, dates=25):
    """Return series whose predictors and errors both persist, sorted by date."""
    noise = np.random.default_rng(seed).normal(size=(dates, units, 3))
    frame = pd.DataFrame(signal.lfilter([1], [1, -0.8], noise, axis=0).reshape(-1, 3))
    return frame.set_axis(["y1", "x1", "x2"], axis=1).assign(unit=np.tile(np.arange(units), dates))


def test_hac_runs_within_each_group_as_in_statsmodels():
    data = panel(0)[:-7]
    res = sg.sr("y1 ~ x1 + x2", data, groups="unit", cov_type="HAC", cov_kwds={"maxlags": 4})
    x, y = arrays(by_unit := data.sort_values("unit", kind="stable"))
    keywords = {"groups": by_unit.unit.to_numpy(), "maxlags": 4}
    close(res.bse, sm.OLS(y, sm.add_constant(x)).fit(cov_type="hac-panel", cov_kwds=keywords).bse)
    close(res.ols.bse, res.bse)
    fits = (sg.sr("y1 ~ x1 + x2", panel(s), groups="unit", cov_type="HAC") for s in range(40))
    assert np.mean([each.pvalues[1:] < 0.05 for each in fits]) < 0.11
