"""Test sets, recalibration, refits without outliers, and the limits that find them."""

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import sigmodels as sg
from tests.support import ar1_matrix, arrays, close, collinear, dataset, every_method

mpl.use("Agg")


def parted(p=6, r=1, n=50):
    data = collinear(n + 30, p, r)
    return data[:n], data[n:].assign(y1=lambda d: 1.2 * d.y1 + 1)


@every_method
def test_the_figures_of_a_test_set(fit):
    train, test = parted(r=2)
    test = test.assign(y1=test.y1.mask(test.index == 55))
    res = fit("y1 + y2 ~ .", train, ncomp=2)
    found, known = res.validate(test, alpha=0.2, limit=0.1), test.dropna()
    frame = res["y1"].get_prediction(known).summary_frame(0.2)
    e, line = frame["mean"] - known.y1, sm.OLS(known.y1, sm.add_constant(frame["mean"])).fit()
    expected = [29, np.sqrt(np.mean(e**2)), e.mean(), e.std(), line.params["mean"]]
    expected += [known.y1.std() / e.std(), 1 - np.mean(e**2) / np.var(known.y1)]
    expected += [known.y1.between(frame.obs_ci_lower, frame.obs_ci_upper).mean()]
    close(found.table.loc["y1"], [*expected, res["y1"].diagnostics(known, 0.1).flagged.mean()])
    assert found.table.columns.tolist() == [
        "n",
        "rmsep",
        "bias",
        "sep",
        "slope",
        "rpd",
        "r2",
        "coverage",
        "flagged",
    ]
    assert found.table.n["y2"] == 30
    tests = stats.ttest_1samp(e, 0).pvalue, line.t_test("mean = 1").pvalue
    np.testing.assert_allclose(found.pvalues.loc["y1", :"slope"], tests)
    for k in range(3):
        close(found.rmsep.loc[k], res.update(ncomp=k).validate(test).table.rmsep)
    close(res["y2"].validate(test).table, res.validate(test).table.loc["y2"])


def test_the_report_says_what_is_wrong():
    train, test = parted()
    res = sg.sr("y1 ~ .", train, ncomp=6)
    text = str(res.validate(test).summary())
    assert "The bias of y1 is significant" in text and "slope of y1 differs" in text
    clean = res.validate(collinear(80)[50:])
    assert "y1 is" not in str(clean.summary()) and "6 (kept)" in str(clean.summary())
    ratio = clean.table.sep["y1"] ** 2 / np.mean(res.get_prediction(test).se_obs ** 2)
    close(clean.pvalues.sep, stats.f.sf(ratio, 29, 43))
    with pytest.raises(ValueError, match="in 1 of the 1 new rows"):
        res.validate(test[:1])
    with pytest.raises(ValueError, match="no column 'y1'"):
        res.validate(test.drop(columns="y1"))


@pytest.mark.parametrize("p", [6, 80])
@pytest.mark.parametrize("kind", ["bias", "slope"])
def test_a_recalibration_is_the_regression_on_the_predictions(p, kind, tmp_path):
    train, test = parted(p)
    res = sg.sr("y1 ~ .", train, select="cv")
    few = test[:12].assign(y1=lambda d: d.y1 + 3 * res.prediction_error * np.cos(d.index))
    res.recalibrate(few, kind).save(tmp_path / "model.json")
    model = sg.load(tmp_path / "model.json")
    x, new = (sm.add_constant(res.predict(each)) for each in (few, test))
    if kind == "slope":
        expected = sm.OLS(few.y1, x).fit().get_prediction(new).summary_frame()
    else:
        line = sm.OLS(few.y1 - x.y1, x.const).fit()
        expected = line.get_prediction(new.const).summary_frame().add(new.y1, axis=0)
    found = model.get_prediction(test).summary_frame()
    close(found["mean"], expected["mean"])
    widths = [(each["mean"] - each.obs_ci_lower) for each in (found, expected)]
    assert 0.9 < widths[0].mean() / widths[1].mean() < 1.15
    close(model.predict(test), sm.add_constant(arrays(test)[0]) @ model.params)
    assert "from 12 samples, for bias" in str(model.summary()) and model.bse.isna().all()


def test_a_slope_is_corrected_only_on_good_evidence():
    train, test = parted()
    res = sg.sr("y1 ~ .", train)
    assert "slope" in res.recalibrate(test).settings["recalibrated"]
    for few in test[:6], collinear(80)[50:]:
        close(res.recalibrate(few).params[1:], res.params[1:])
    close(res.recalibrate(test).recalibrate(test).params, res.recalibrate(test).params)
    with pytest.raises(ValueError, match="at least 3"):
        res.recalibrate(test[:2])


def test_a_slope_is_not_taken_from_a_narrow_range():
    train, _ = parted(n=200)
    narrow = collinear(600)[200:].sort_values("y1")[190:220]
    res = sg.sr("y1 ~ .", train)
    assert res.validate(narrow).pvalues.slope["y1"] < 1e-6
    close(res.recalibrate(narrow).params[1:], res.params[1:])


def test_after_recalibration_an_odd_row_is_still_less_certain_and_teaches_nothing():
    train, test = parted(40, n=30)
    res, spiked = (
        sg.sr("y1 ~ .", train, ncomp=5),
        test.assign(x7=test.x7 + 300 * (test.index == 31)),
    )
    with pytest.warns(UserWarning, match="row 31 are far"):
        corrected = res.recalibrate(spiked)
    close(corrected.params, res.recalibrate(test.drop(index=31)).params)
    se = corrected.get_prediction(spiked).se_obs
    assert se[31] > 5 * se.median() and corrected.diagnostics(spiked, 0.001).flagged.sum() == 1


@pytest.mark.parametrize(("samples", "labelled"), [(4, False), (12, False), (12, True)])
def test_scans_of_one_sample_count_once(samples, labelled):
    train, test = (each.assign(id=each.index) for each in parted())
    res = sg.sr("y1 ~ . - id", train, groups="id" if labelled else None)
    once, scans = test[:samples], pd.concat([test[:samples]] * 5)
    scans = scans.assign(y1=scans.y1 + labelled * 1e-9 * np.arange(len(scans)))
    close(*(res.validate(each).pvalues[["bias", "slope"]] for each in (scans, once)), 1e-4)
    close(*(res.recalibrate(e).get_prediction(test).summary_frame() for e in (scans, once)), 0.02)
    assert res.validate(scans, groups=False).samples == 5 * samples


def test_one_response_needs_only_its_own_reference_values():
    train, test = parted(r=2)
    res, own = sg.sr("y1 + y2 ~ .", train), test.drop(columns="y2")
    close(res["y1"].validate(own).table, res.validate(test).table.loc["y1"])
    close(res["y1"].recalibrate(own).predict(own), res.recalibrate(test).predict(own).y1)


def test_fits_of_different_rows_are_compared_on_the_test_rows_that_all_can_predict():
    train, test = parted()
    fits = {"all": sg.sr("y1 ~ .", train), "some": sg.pcr("y1 ~ x1 + x2", train[:30], ncomp=1)}
    table = sg.compare(fits, new=test.assign(x6=test.x6.mask(test.index == 50)))
    for name, fit in fits.items():
        close(table.loc[name, "n":].astype(float), fit.validate(test[1:]).table)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        (".", {"select": "cv"}),
        ("msc(x1 + ... + x6) + C(x1 > 99)", {"weights": np.linspace(1, 2, 60), "ncomp": 2}),
        ("x1 + x2 + x3.shift(1)", {"sigma": "ar1"}),
        (".", {"sigma": ar1_matrix(60, 0.5), "subset": np.arange(60) > 5}),
        ("spectrum(x1 + ... + x6)", {"groups": np.arange(60) // 2}),
    ],
)
def test_a_subset_is_a_fresh_fit_to_the_rows_that_are_left(right, options):
    data = collinear().assign(x2=lambda d: d.x2.mask(d.index == 9))
    res, wanted = sg.sr(f"y1 ~ {right}", data, **options), data.y1 < data.y1.quantile(0.9)
    fresh = sg.sr(
        f"y1 ~ {right}", data, **options | {"subset": wanted & options.get("subset", True)}
    )
    rows, limit = res.resid.index, data.y1.quantile(0.9)  # noqa: F841
    for subset in wanted, wanted[rows], wanted[rows].to_numpy(), data.index[wanted], "y1 < @limit":
        other = res.update(subset=subset)
        close(other.params, fresh.params)
        close(other.cv.rmsep, fresh.cv.rmsep)
    assert other.update(subset=other.resid.index[2:]).nobs == fresh.nobs - 2
    data.loc[20, "x1"] += 1
    with pytest.raises(ValueError, match="has changed"):
        res.update(subset=wanted)


def test_a_subset_is_refused_once_the_weights_have_been_edited():
    res = sg.sr("y1 ~ .", collinear(), weights=(weights := np.linspace(1, 2, 60)))
    weights[5] = 9
    with pytest.raises(ValueError, match="has changed"):
        res.update(subset=res.resid.index[1:])


@pytest.mark.parametrize("p", [8, 90])
def test_the_limits_are_quantiles_of_held_out_rows(p):
    data = collinear(49, p)
    res, (x, y) = sg.sr("y1 ~ .", data, ncomp=2, scale=False), arrays(data)
    x, y, found = x - x.mean(axis=0), y - y.mean(), []
    order = np.argsort(np.sum((x / x.std(axis=0)) ** 2, axis=1))
    for test in (order[fold::10] for fold in range(10)):
        train = np.setdiff1d(range(49), np.arange(49)[test])
        a, w = x[train].T @ x[train], x[train].T @ y[train]
        t = x @ np.hstack([w, a @ w / np.trace(a)])
        t2 = (len(train) - 1) * np.sum(t @ np.linalg.inv(t[train].T @ t[train]) * t, axis=1)
        q = np.sum((x - t @ np.linalg.lstsq(t[train], x[train])[0]) ** 2, axis=1)
        found.extend(np.c_[t2, q][test] * 50 / 48)
    ordered = np.sort(found, axis=0)[::-1]

    def limits(alpha):
        return res.diagnostics(data, alpha)[["t2_limit", "q_limit"]].iloc[0]

    np.testing.assert_allclose(limits(0.1), ordered[4], 1e-6)
    slope = np.log(ordered[:5] / ordered[5]).mean(axis=0)
    np.testing.assert_allclose(limits(0.001), ordered[0] * 20**slope, 1e-6)
    np.testing.assert_allclose(limits(np.sqrt(0.1 * 0.2)), np.sqrt(limits(0.1) * limits(0.2)))


def test_gross_outliers_among_the_training_rows_are_flagged():
    data = collinear(100, 12)
    data.loc[[3, 40, 41, 77], "x5"] += 25
    table = sg.sr("y1 ~ .", data, ncomp=2, scale=False).diagnostics(alpha=0.01)
    assert {3, 40, 41, 77} <= set(table.index[table.flagged]) and table.flagged.sum() < 7
    assert table.flagged.equals((table.t2 > table.t2_limit) | (table.q > table.q_limit))


def test_augment_flags_rows_and_leaves_out_many_predictors():
    data = collinear(30, 40).assign(name="a")
    res = sg.sr("y1 ~ x1 + ... + x40", data)
    assert res.augment(data).columns[:4].tolist() == ["response", "y1", "name", "mean"]
    assert "x40" in res.augment(data, predictors=True) and "x1" in sg.sr("y1 ~ x1", data).augment(
        data
    )
    for new in None, data.assign(x1=data.x1 * np.arange(30)):
        assert res.augment(new, 0.1).flagged.equals(res.diagnostics(new, 0.1).flagged)


def test_a_second_instrument_is_caught_and_then_allowed_for():
    tablets = dataset("awkward/tablets_two_instruments.csv.gz")
    (_, train), (_, test), _, (_, other) = tablets.groupby(["instrument", "set"])
    res = sg.sr("assay ~ nm600 + ... + nm1696", train)
    same, before = (res.validate(each).table.iloc[0] for each in (test, other))
    few = other.sample(15, random_state=0)
    after = res.recalibrate(few).validate(other.drop(few.index)).table.iloc[0]
    assert same.flagged < 0.05 and before.flagged > 0.95 and after.flagged < 0.05
    assert abs(after.bias) < abs(before.bias) / 2 and after.coverage > 0.9


def test_the_plots_show_the_numbers():
    meat = sg.datasets.tecator().drop_duplicates().assign(lean=lambda d: d.fat < 10)
    train, test = meat[:120], meat[120:]
    res = sg.sr("fat ~ without(snv(x001 + ... + x100), x050 + ... + x059)", train, ncomp=3)
    for kind in ("spectra", "vip", "coefficients", "loadings"):
        x = res.plot(kind).lines[0].get_xdata()
        assert np.flatnonzero(np.isnan(x)).tolist() == [49] and len(x) == 91
    close(np.delete(res.plot("vip").lines[0].get_ydata(), 49), res.vip)
    ax = res.plot("predicted", cv=True)
    close(ax.lines[0].get_xydata(), np.c_[train.fat, res.cv.predictions])
    assert f"RMSECV {res.cv.rmsep.fat[3]:.3f}" in str(list(ax.get_legend().get_texts()))
    for ax in res.plot("predicted", new=test), res.validate(test).plot().axes[0]:
        assert f"RMSEP {res.validate(test).table.rmsep.fat:.3f}" in str(
            list(ax.get_legend().get_texts())
        )
    assert res.plot("residuals").texts[0].get_text() == str(res.studentized_resid.abs().idxmax())
    ax, scores = res.plot("scores", color="lean"), res.scores[[1, 2]]
    close(ax.lines[1].get_xydata(), scores[train.lean])
    t2 = np.sum(ax.lines[2].get_xydata() ** 2 / scores.var().to_numpy(), axis=1)
    close(t2, np.full(200, 2 * (120**2 - 1) / (120 * 118) * stats.f.isf(0.01, 2, 118)))
    assert f"{res.directions.x_explained[1]:.1%}" in ax.get_xlabel()
    close(res.plot("scores", new=test, color=test.fat).collections[0].get_array(), test.fat)
    tuned = sg.sr("fat ~ spectrum(x001 + ... + x100)", train, ncomp=2, cv=3)
    own = tuned.band_weights.query("view == 'snv(x)'").weight
    close(tuned.plot("bands").lines[1].get_ydata(), 0.9 * own / own.max() - 1)
    assert len(tuned.plot().axes) == 8 and isinstance(tuned.predictors(), pd.DataFrame)
    plt.close("all")


def test_a_test_set_from_elsewhere_is_called_so():
    meat = sg.datasets.tecator().drop_duplicates()
    res, test = sg.sr("fat ~ x001 + ... + x100", meat[:120]), meat[120:]
    usual, spiked = (res.validate(d).summary().notes for d in (test, test.assign(x040=0.0)))
    assert "unlike" not in "".join(usual) and "unlike" in "".join(spiked)


def test_the_residual_plot_of_a_close_fit_shows_a_wrong_value():
    meat = sg.datasets.tecator().drop_duplicates()[:25].copy()
    meat.loc[8, "protein"] += 30
    ax = sg.sr("protein ~ x001 + ... + x100", meat, ncomp=18).plot("residuals")
    assert "held-out" in ax.get_ylabel() and np.abs(ax.lines[0].get_ydata()).max() > 2
