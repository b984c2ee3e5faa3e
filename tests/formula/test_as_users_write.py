"""Formulas, labels and tables as other software makes them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import sigmodels as sg
from sigmodels.sklearn import SignificanceClassifier, SignificanceRegressor
from tests.support import close, collinear, dataset

MEAT = sg.datasets.tecator().drop_duplicates()[:60]


@pytest.mark.parametrize("term", ["snv(. - water)", "spectrum(. - water)", "msc(log(. - water))"])
def test_a_lab_value_among_the_channels_is_refused(term):
    with pytest.raises(ValueError, match=r"includes 'protein'.*\. - protein"):
        sg.sr(f"fat ~ {term}", MEAT)


def test_a_spectrum_must_have_its_channels_in_order():
    names, x = MEAT.filter(like="x").columns, MEAT.filter(like="x").to_numpy()
    shuffled = pd.DataFrame(np.random.default_rng(0).permutation(x.T).T, columns=names)
    with pytest.raises(ValueError, match="no more alike than any others"):
        sg.sr("y ~ spectrum(.)", shuffled.assign(y=MEAT.fat.to_numpy()))


@pytest.mark.parametrize("deriv", [1, 2])
def test_a_derivative_is_with_respect_to_an_uneven_axis(deriv, tmp_path):
    axis, sizes = (1e7 / np.linspace(10_000, 4000, 200)).round(3), np.arange(1.0, 13)[:, None]
    data = pd.DataFrame(sizes * np.sin(axis / 500), columns=axis).assign(y=np.cos(sizes))
    sg.pls(f"y ~ savgol(., 5, 3, deriv={deriv})", data, ncomp=1).save(tmp_path / "model.json")
    expected = sizes * np.sin(axis / 500 + deriv * np.pi / 2) / 500**deriv
    close(sg.load(tmp_path / "model.json").predictors(data), expected, 0.01)


def test_channels_are_matched_however_their_numbers_are_written():
    one, other = (dataset(f"field/sugarcane_micronir_{i}.csv.gz") for i in (1, 2))
    assert not one.columns.equals(other.columns)
    for right in ("`900` + ... + `1700`", "snv(`900` + ... + `1700`)"):
        res = sg.pls(f"CP ~ {right}", one, ncomp=3)
        close(res.predict(other), res.predict(other.set_axis(one.columns, axis=1)))
    plain = collinear(30, 12).set_axis(["y", *range(960, 1080, 10)], axis=1)
    written = plain.rename(columns=lambda c: c if c == "y" else f"{c:.2E}")
    res, same = (sg.sr("y ~ `960` + ... + `1050`", data) for data in (plain, written))
    close(same.params, res.params)
    close(res.predict(written), same.predict(plain))
    with pytest.raises(ValueError, match="no column '960'"):
        res.predict(plain.rename(columns={960: 960.9}))


def test_a_level_is_the_same_whatever_the_form_of_its_letters_and_spaces():
    data = collinear(60, 2).assign(g=np.resize(["lot A", "m²", "B1"], 60))
    odd = data.assign(g=data.g.replace({"lot A": "lot\u00a0A", "B1": "\uff22\uff11"}))
    res, mixed = (sg.sr("y1 ~ .", each) for each in (data, pd.concat([odd[:20], data[20:]])))
    assert mixed.params.index.equals(res.params.index) and "g[T.m²]" in res.params
    close(mixed.params, res.params)
    close(res.predict(odd), sg.sr("y1 ~ .", odd).predict(data))


@pytest.mark.parametrize("fit", [sg.sr, sg.ridge, sg.sr_factors])
@pytest.mark.parametrize(
    "right", ["x1 * {} + x2 + ... + x9", "(x1 + ... + x9) * {}", "x1 + h * {}"]
)
@pytest.mark.parametrize(("n", "levels"), [(18, "abc"), (90, "ab"), (90, "abc")])
def test_the_reference_level_of_an_interaction_changes_no_prediction(fit, right, n, levels):
    data = collinear(n, 9, noise=3).assign(g=np.resize([*levels], n), h=np.arange(n) % 5 < 2)
    data["y1"] += data.x1 * (data.g == "b")
    factors = "g", "C(g, Treatment('b'))"
    close(*(fit(f"y1 ~ {right.format(g)}", data).fittedvalues for g in factors), 1e-6)


def test_a_small_interaction_keeps_its_names_and_tests_in_memory_and_in_chunks():
    data = collinear(900, 4).assign(g=np.resize(list("abc"), 900))
    formula, chunks = "y1 ~ x1 + x2 + x3 + x4 + x2 * g", [data[:450], data[450:]]
    theirs = smf.ols(formula, data).fit()
    for res in (sg.sr(formula, data), sg.sr(formula, chunks)):
        close(res.pvalues[theirs.params.index], theirs.pvalues, 1e-7)
        close(res.params["x2:g[T.b]"], theirs.params["x2:g[T.b]"])


@pytest.mark.parametrize("options", [{}, {"sigma": "ar1"}, {"missing": "impute"}, {"robust": True}])
def test_an_offset_in_a_linear_model_is_added_to_every_prediction(options, tmp_path):
    data = collinear(80, 3).assign(z=np.arange(80) / 4)
    data["y1"] += data.z
    res = sg.sr("y1 ~ x1 + x2 + x3 + offset(z)", data[:60], **options)
    plain, new = sg.sr("I(y1 - z) ~ x1 + x2 + x3", data[:60], **options), data[60:]
    close(res.conf_int(), plain.conf_int())
    close(res.ols.params, plain.ols.params)
    close(res.resid, plain.resid)
    close(res.fittedvalues + res.resid, data.y1[:60])
    close(res.cv.predictions - data.z[:60], plain.cv.predictions)
    close(res.validate(new).table.rmsep, plain.validate(new).table.rmsep)
    res.save(tmp_path / "model.json")
    res = sg.load(tmp_path / "model.json")
    close(
        res.recalibrate(new, "slope").predict(new) - new.z,
        plain.recalibrate(new, "slope").predict(new),
    )
    for name in ["get_prediction"] + ["forecast"] * ("sigma" in options):
        found, expected = (getattr(each, name)(new).conf_int(obs=True) for each in (res, plain))
        close(found.sub(new.z, axis=0), expected)


@pytest.mark.parametrize("fit", [sg.sr, sg.pls, sg.pcr, sg.ridge, sg.stepwise, sg.sparse_pls])
def test_the_mean_model_is_rs(fit):
    data = collinear(30, 2)
    res, theirs = fit("y1 ~ 1", data), smf.ols("y1 ~ 1", data).fit()
    close(res.conf_int(), theirs.conf_int())
    close(fit("y1 ~ 1", data, missing="impute").conf_int(), theirs.conf_int())
    assert res.plot().axes[0].get_title() == "Coefficients"
    close(res.get_prediction(data).summary_frame(), theirs.get_prediction(data).summary_frame())
    assert (
        "Intercept" in str(res.summary()) and sg.anova(res, sg.sr("y1 ~ x1", data)).df.item() == 1
    )


def test_an_arrow_dictionary_has_sorted_levels_and_a_former_index_is_a_column():
    data = collinear(80, 2).assign(y1=lambda d: np.where(d.y1 > d.y1.median(), "yes", "no"))
    expected = sg.sr("y1 ~ x1 + x2", data, family="binomial").params
    for ascending in (True, False):
        table = pa.Table.from_pandas(data.sort_values("y1", ascending=ascending).set_index("x1"))
        table = table.set_column(0, "y1", table["y1"].dictionary_encode())
        close(sg.sr("y1 ~ x1 + x2", table, family="binomial").params, expected, 1e-6)


def test_polars_needs_no_pyarrow_and_may_have_columns_of_any_type(monkeypatch):
    data = collinear(40, 2).assign(g=np.resize(["b", "a"], 40), k=np.arange(40) % 7)
    frame = pl.DataFrame({name: data[name].tolist() for name in data}).with_columns(
        pl.col("k").cast(pl.Int128),
        pl.col("g").cast(pl.Categorical),
        pair=pl.concat_arr("x1", "x2"),
    )
    expected = sg.sr("y1 ~ .", data).params
    monkeypatch.setattr(pl.DataFrame, "to_pandas", None)
    monkeypatch.setattr(pl.Series, "to_pandas", None)
    close(sg.sr("y1 ~ . - pair", frame, weights=pl.Series(np.ones(40))).params, expected)
    with pytest.raises(ValueError, match="- pair"):
        sg.sr("y1 ~ .", frame)


def test_the_estimators_keep_a_frames_names():
    data = collinear(60, 3, 2).rename(columns={"x1": "y", "x2": "902 nm"})
    x, y = data.iloc[:, 2:], data.iloc[:, :2]
    for model in (
        SignificanceRegressor().fit(x, y.y1),
        SignificanceRegressor().fit(x, y),
        SignificanceClassifier().fit(x, y.y1 > 3),
    ):
        assert model.results_.params.index.tolist() == ["Intercept", "y", "902 nm", "x3"]
        close(model.results_.predict(x.iloc[:, ::-1]), model.predict(x))


def test_statsmodels_anova_is_right_or_refused():
    data = collinear(60, 4)
    formulas = "y1 ~ x1 + x2", "y1 ~ x1 + x2 + x3 + x4"
    with pytest.raises(TypeError, match=r"sg\.anova"):
        anova_lm(*(sg.sr(formula, data, ncomp=1) for formula in formulas))
    found = anova_lm(*(sg.sr(formula, data, ncomp=k) for formula, k in zip(formulas, (2, 4))))
    close(found.F[1], anova_lm(*(smf.ols(formula, data).fit() for formula in formulas)).F[1])


def test_classes_from_cut_are_still_intervals_once_loaded(tmp_path):
    data = collinear(60, 3).assign(y1=lambda d: pd.cut(d.y1, 3))
    (res := sg.sr("y1 ~ .", data)).save(tmp_path / "model.json")
    loaded = sg.load(tmp_path / "model.json")
    assert loaded.classes.equals(res.classes) and loaded.predict(data).equals(res.predict(data))


def test_a_dask_frame_is_told_where_it_is_taken():
    data = collinear(30, 2)
    with pytest.raises(TypeError, match=r"compute\(\).*map_partitions"):
        sg.sr("y1 ~ .", data).get_prediction(dd.from_pandas(data, 2))
