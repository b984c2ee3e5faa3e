"""spectrum(): what it learns, that each fold learns it again, and what is tested."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal, stats
from sklearn.model_selection import KFold

import sigmodels as sg
from sigmodels.formula.views import View
from sigmodels.steps import band_weights
from tests.support import close, dataset

BLOCK = "nm1 + ... + nm60"


def spectra(n=40, seed=0):
    """Three peaks under scatter. y and u are the heights of the first two."""
    rng, axis = np.random.default_rng(seed), np.arange(1, 61)
    heights, peaks = rng.uniform(1, 2, (n, 3)), np.exp(-((axis - [[15], [30], [45]]) ** 2) / 18)
    x = heights @ peaks + rng.normal(0, 0.3, (n, 2)) @ [np.ones(60), axis / 60]
    frame = pd.DataFrame(x + rng.normal(0, 0.02, x.shape), columns=[f"nm{j}" for j in axis])
    y, u = heights[:, :2].T + rng.normal(0, 0.02, (2, n))
    return frame.assign(y=y, u=u, t=rng.normal(size=n), w=rng.uniform(1, 3, n))


def test_each_column_is_what_its_label_says_and_the_weight_is_on_the_peak():
    res = sg.sr(f"y ~ spectrum({BLOCK})", data := spectra())
    weights = res.band_weights
    views = weights.view.unique().tolist()
    assert views[:2] == ["x", "snv(x)"] and len(views) == 6
    written = sg.pls("y ~ " + " + ".join(v.replace("x", BLOCK) for v in views), data, ncomp=0)
    assert written.params.index.equals(res.params.index)
    close(res.predict(data), written.model.exog @ res.params)
    assert abs(int(weights.channel[weights.weight.idxmax()][2:]) - 15) < 8
    assert views[-1] in " ".join(str(res.summary()).split())


def test_a_step_of_the_weights_is_mackays(monkeypatch):
    monkeypatch.setattr(band_weights, "STEPS", 1)
    x, y = spectra(30).iloc[:, :62].to_numpy()[:, [*range(60), 61]], spectra(30)[["y"]].to_numpy()
    x, y, start = x - x.mean(axis=0), y - y.mean(), np.linspace(1, 2, 61)
    found = band_weights.band_weights(x, y, 29, start, [slice(0, 60)])
    a, penalty = x * start, band_weights.support(x * start, y, 29).weight ** -2
    inverse = np.linalg.inv(a.T @ a + penalty * np.eye(61))
    b, g = inverse @ a.T @ y[:, 0], np.diag(inverse @ a.T @ a).copy()
    u, damping = penalty * b**2 / (y[:, 0] @ (y[:, 0] - a @ b) / 29), 0.35 * g[:60].mean()
    u[:60], g[:60] = (ndimage.gaussian_filter1d(each[:60], 2) + damping for each in (u, g))
    close(found, start * np.sqrt(u / g), 1e-6)


def test_a_row_with_a_large_error_counts_for_less_in_the_learning():
    data = spectra(30).assign(y=lambda d: d.y + (d.index == 4))
    x, y = (
        each - each.mean(axis=0) for each in (data.iloc[:, :60].to_numpy(), data[["y"]].to_numpy())
    )
    hat = (
        x @ np.linalg.inv(x.T @ x + band_weights.support(x, y, 29).weight ** -2 * np.eye(60)) @ x.T
    )
    errors = np.abs(y - hat @ y)[:, 0] / np.sqrt(1 - hat.diagonal())
    expected = np.minimum(2 * np.median(errors) / 0.6745 / errors, 1)
    close(band_weights.row_weights(x, y, 29) ** 2, expected, 1e-6)
    assert expected[4] < 0.5


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"y ~ spectrum({BLOCK})", {}),
        (f"y + u ~ 0 + fixed(t) + spectrum(msc({BLOCK}))", {"weights": "w"}),
        ("y ~ t + spectrum(nm1 + ... + nm25) + w + spectrum(nm26 + ... + nm60)", {}),
    ],
)
def test_each_fold_learns_from_scratch(formula, options):
    data, fit = spectra(), partial(sg.sr, formula, ncomp=3, **options)
    folds = KFold(4).split(data)
    expected = [fit(data.iloc[train]).predict(data.iloc[test]) for train, test in folds]
    close(fit(data, cv=4).cv.predictions, pd.concat(expected), 1e-5)


@pytest.mark.parametrize("fit", [sg.sr, sg.ridge])
def test_a_shuffled_response_is_not_predicted(fit):
    data, rng = spectra(), np.random.default_rng(0)
    fits = [fit(f"y ~ spectrum({BLOCK})", data.assign(y=rng.permutation(data.y))) for _ in range(6)]
    assert np.mean([res.cv.q2.y[res.ncomp] for res in fits]) < 0.02
    assert sum(res.directions.pvalue[1] < 0.05 for res in fits) <= 1


@pytest.mark.parametrize("n", [40, 150])
def test_terms_and_sets_are_tested_on_the_spectrum_as_given(n):
    data = spectra(n).assign(y=lambda d: d.y + d.w)
    res = sg.sr(f"y ~ fixed(t) + spectrum({BLOCK}) + w", data)
    plain = sg.sr(f"y ~ fixed(t) + ({BLOCK}) + w", data, scale=False)
    pd.testing.assert_frame_equal(
        res.anova().reset_index(drop=True), plain.anova().reset_index(drop=True)
    )
    close(res.t_test("t").conf_int(), plain.t_test("t").conf_int())
    pd.testing.assert_frame_equal(res.significant_sets(), plain.significant_sets())
    assert res.bse.drop("t").isna().all() and ["w"] in res.significant_sets().predictors.tolist()


def test_replicates_teach_no_more_than_their_means():
    data = spectra(25)
    once, thrice = (
        sg.sr(f"y ~ spectrum({BLOCK})", d, ncomp=3) for d in (data, pd.concat([data] * 3))
    )
    assert thrice.settings["groups"]["count"] == 25
    close(thrice.band_weights.weight, once.band_weights.weight, 1e-5)


@settings(max_examples=5)
@given(st.integers(0, 100), st.floats(1e-4, 1e4))
def test_units_and_the_order_of_rows_change_nothing(seed, unit):
    data = spectra(seed=seed)
    other = data.sample(frac=1, random_state=seed) * unit
    one, two = (sg.ridge(f"y ~ spectrum({BLOCK})", each) for each in (data, other))
    close(two.predict(data * unit) / unit, one.predict(data), 1e-5)


@pytest.mark.parametrize("fit", [sg.sr, sg.ridge, sg.pls, sg.pcr, sg.sparse_pls])
def test_it_is_stored_updated_and_compared(fit, tmp_path):
    data, new = spectra(30), spectra(8, seed=1)
    res = fit(f"y + u ~ spectrum(without({BLOCK}, nm50 + ... + nm56))", data, cv=3, max_ncomp=4)
    assert "breaks=[49]" in res._about.design.expressions[0].code
    res.save(tmp_path / "model.json")
    for other in sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res)):
        assert str(other.summary()) == str(res.summary())
        close(other.get_prediction(new).summary_frame(), res.get_prediction(new).summary_frame())
        close(other.diagnostics(new), res.diagnostics(new), 1e-7)
    assert sg.compare(res, res.update(ncomp=0)).rmsecv.xs("y", level=1).is_monotonic_increasing


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        (f"snv(spectrum({BLOCK}))", {}, "whole term"),
        (f"t:spectrum({BLOCK})", {}, "whole term"),
        ("fixed(spectrum(nm1 + ... + nm9)) + t", {}, "whole term"),
        ("spectrum(nm1 + nm2 + nm3)", {}, "at least 5 channels"),
        ("spectrum(t)", {}, "block of columns"),
        (f"spectrum({BLOCK})", {"scale": True}, "its own scaling"),
        (f"spectrum({BLOCK})", {"cov_type": "jackknife"}, "no jackknife"),
        (f"spectrum(0 * ({BLOCK}))", {}, "flat spectrum"),
    ],
)
def test_what_is_refused(term, options, message):
    with pytest.raises(ValueError, match=message):
        sg.sr(f"y ~ {term}", spectra(), **options)


def test_awkward_rows_and_responses():
    data, formula = spectra(), f"y ~ spectrum({BLOCK})"
    gappy = data.assign(nm7=data.nm7.mask(data.index == 3))
    close(sg.sr(formula, gappy).params, sg.sr(formula, data.drop(index=3)).params)
    assert sg.sr(formula, data).predict(gappy).isna().tolist() == (data.index == 3).tolist()
    for each in data.assign(y=2.0), data[:5]:
        assert np.isfinite(sg.sr(formula, each).get_prediction(data).summary_frame()).all(axis=None)
    x = data.iloc[:, :60].to_numpy()
    close(sg.sr("y ~ spectrum(x)", {"x": x, "y": data.y}).params, sg.sr(formula, data).params)
    with pytest.raises(ValueError, match="in memory"):
        sg.sr(formula, [spectra(3000)] * 3)


def test_it_halves_the_error_on_meat():
    meat = dataset("tecator").drop_duplicates()
    terms = "spectrum(x001 + ... + x100)", "x001 + ... + x100"
    ours, plain = sg.compare([sg.sr(f"fat ~ {t}", meat[:140]) for t in terms], new=meat[140:]).rmsep
    assert ours < plain / 2


def test_the_other_transforms():
    data = spectra()
    x, axis = data.iloc[:, :60].to_numpy(), np.arange(60)
    trend = np.polynomial.polynomial.polyval(axis, np.polynomial.polynomial.polyfit(axis, x.T, 2))
    lines = np.polynomial.polynomial.polyfit(x.mean(axis=0), x.T, 1)
    for term, function, expected in [
        ("detrend({})", sg.detrend, x - trend),
        ("detrend({}, 1)", partial(sg.detrend, order=1), signal.detrend(x)),
        ("normalize({})", sg.normalize, x / np.sqrt(np.sum(x**2, axis=1))[:, None]),
        (
            "normalize({}, 'area')",
            partial(sg.normalize, norm="l1"),
            x / abs(x).sum(axis=1)[:, None],
        ),
        ("msc({})", sg.msc, ((x.T - lines[0]) / lines[1]).T),
    ]:
        close(function(x), expected)
        close(sg.sr(f"y ~ {term.format(BLOCK)}", data, ncomp=1).predictors(data[:3]), expected[:3])
    close(sg.msc(x[:2], reference=x.mean(axis=0)), expected[:2])
    apart = sg.sr("y ~ detrend(nm1 + ... + nm20 + nm41 + ... + nm60, 1)", data).predictors()
    close(apart, np.hstack([signal.detrend(x[:, :20]), signal.detrend(x[:, 40:])]))


def test_channels_that_are_all_noise_do_not_drown_the_rest():
    meat = sg.datasets.tecator().drop_duplicates()
    noisy = meat.copy()
    noisy.iloc[:, 3:18] += np.random.default_rng(0).normal(0, 5, (193, 15))
    whole, trimmed = (
        sg.sr(f"fat ~ {term}", noisy[:40]).validate(noisy[40:]).table.rmsep.item()
        for term in ("spectrum(x001 + ... + x100)", "x016 + ... + x100")
    )
    assert whole < 1.5 * trimmed


def test_directions_past_those_of_the_folds_gain_nothing():
    res = sg.sr(f"y ~ spectrum({BLOCK})", spectra(21), ncomp=20)
    assert res.directions.tau[20] == 0
    assert "Directions" in str(res.summary())


def test_a_view_that_ends_in_snv_is_scipys_z_score_of_the_derivative():
    x = np.random.default_rng(0).normal(size=(5, 30)).cumsum(axis=1)
    expected = stats.zscore(signal.savgol_filter(x, 7, 2, deriv=1), axis=1, ddof=1)
    close(View(window=7, deriv=1, snv_after=1).of(x, []), expected)
