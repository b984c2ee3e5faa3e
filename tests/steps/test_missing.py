"""missing="impute"."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sigmodels as sg
from sigmodels.sklearn import SignificanceRegressor
from sigmodels.steps.imputation import Imputer
from tests.support import arrays, close, collinear, dataset, every_method


def holed(data, share=0.1, seed=0):
    gaps = np.random.default_rng(seed).random(data.shape) < share
    return data.mask(gaps & ~data.columns.str.startswith("y"))


def spectra(n=60, p=40, seed=0):
    rng = np.random.default_rng(seed)
    amounts = rng.normal(size=(n, 4))
    x = (
        15
        + 5 * np.linspace(0, 1, p)
        + amounts @ np.cos(np.outer([1, 2, 3, 4], np.linspace(0, 3, p)))
        + 0.01 * rng.normal(size=(n, p))
    )
    frame = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(p)])
    return frame.assign(y=amounts[:, 0] + 0.05 * rng.normal(size=n))


def ridge_fill(others, row, scale):
    """Regress a row's missing cells on its others, in plain algebra."""
    gap, gram = np.isnan(row), (others / scale).T @ (others / scale) + np.eye(len(row))
    slopes = np.linalg.solve(gram[np.ix_(~gap, ~gap)], gram[np.ix_(~gap, gap)])
    return (row / scale)[~gap] @ slopes * scale[gap]


@pytest.mark.parametrize(("n", "p", "share"), [(50, 6, 0.3), (12, 40, 0.1), (8, 60, 0.4)])
def test_a_new_row_is_filled_by_ridge_regression(n, p, share):
    x = arrays(collinear(n + 5, p))[0]
    imputer, new = Imputer.of(x[:n]), arrays(holed(collinear(n + 5, p), share))[0][n:]
    centred, slopes = x[:n] - x[:n].mean(axis=0), np.arange(1.0, p + 1)
    precision = np.linalg.inv((centred / imputer.scale).T @ (centred / imputer.scale) + np.eye(p))
    variances = imputer.variances(np.isnan(new), slopes[None])[:, 0]
    for row, filled, variance in zip(new, imputer.fill(new), variances):
        gap = np.isnan(row)
        close(
            (filled - imputer.centre)[gap], ridge_fill(centred, row - imputer.centre, imputer.scale)
        )
        assert np.array_equal(filled[~gap], row[~gap])
        weights = (slopes * imputer.error_scale)[gap]
        close(variance, weights @ np.linalg.solve(precision[np.ix_(gap, gap)], weights))


def test_a_training_row_is_filled_from_the_other_rows():
    x = arrays(collinear(200, 300))[0]
    x, gaps = x - x.mean(axis=0), np.zeros((200, 300), bool)
    gaps[0, :20] = True
    imputer, _ = Imputer._of_complete(x, gaps)
    moved = imputer._corrections(x, gaps, own=True)
    # Leaving the row out moves the mean too, which a row of 200 hardly does.
    close(
        (x + moved)[gaps],
        ridge_fill(
            x[1:] - x[1:].mean(axis=0),
            np.where(gaps, np.nan, x)[0] - x[1:].mean(axis=0),
            imputer.scale,
        )
        + x[1:, :20].mean(axis=0),
        1e-3,
    )


def test_the_variance_of_a_filled_cell_is_its_error():
    x = arrays(collinear(4000, 6))[0]
    gaps = np.random.default_rng(1).random((2000, 6)) < 0.15
    imputer, slopes = Imputer.of(x[:2000]), np.ones((1, 6))
    errors = (imputer.fill(np.where(gaps, np.nan, x[2000:])) - x[2000:]) @ slopes.T
    close(np.mean(errors**2), imputer.variances(gaps, slopes).mean(), 0.12)


@every_method
def test_every_method_keeps_the_rows_and_survives_saving(fit, tmp_path):
    data = holed(collinear(60, 6))
    res = fit("y1 ~ .", data, missing="impute")
    assert res.nobs == 60 and res.row_counts.filled == data.isna().any(axis=1).sum()
    close(res.predict(data), res.fittedvalues)
    assert f"in {res.row_counts.filled} rows, each filled" in str(res.summary())
    res.save(tmp_path / "model.json")
    for other in (sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        close(other.get_prediction(data).summary_frame(), res.get_prediction(data).summary_frame())


def test_complete_rows_give_the_plain_fit_and_still_fill_new_ones():
    data = collinear()
    plain, res = sg.sr("y1 ~ .", data), sg.sr("y1 ~ .", data, missing="impute")
    close(res.get_prediction(data).summary_frame(), plain.get_prediction(data).summary_frame())
    assert res.predict(holed(data)).notna().all() and plain.predict(holed(data)).isna().any()


@given(st.integers(0, 10**6), st.sampled_from([6, 80]))
def test_more_missing_gives_a_wider_interval_whatever_the_company(seed, p):
    data = holed(collinear(40, p, seed=seed), 0.05, seed)
    res, new = sg.sr("y1 ~ .", data, missing="impute", ncomp=3), collinear(1, p, seed=seed)
    new = pd.concat(
        [new.mask(np.broadcast_to(np.arange(p + 1) > p - k, new.shape)) for k in (0, 2, 4)]
    )
    frame = res.get_prediction(new).summary_frame()
    close(res.get_prediction(new[1:2]).summary_frame(), frame[1:2])
    assert (np.diff(res._filling_variances(sg.tables.table.Table(new))[:, 0]) > 0).all()


@given(st.integers(0, 10**6))
def test_units_and_order_change_nothing(seed):
    data = holed(collinear(40, 5, seed=seed), seed=seed)
    units = 10.0 ** np.array([0, 6, -6, 0, 3, 0])
    other = ((data + 100) * units).sample(frac=1, random_state=seed).iloc[:, ::-1]
    one, two = (sg.sr("y1 ~ .", d, missing="impute", scale=True, ncomp=2) for d in (data, other))
    close(two.fittedvalues.sort_index() - 100, one.fittedvalues, 1e-6)


def test_filled_rows_count_for_less_by_what_is_missing():
    data = collinear(2000, 4, noise=0.03)
    data.loc[:499, "x2"] = np.nan
    res = sg.sr("y1 ~ .", data, missing="impute", ncomp=4)
    close(res.scale, 0.03**2, 0.1)
    spread = res.resid[:500].var() / res.resid[500:].var()
    close(1 / res.model.weights[:500].mean(), spread, 0.1)
    share = 1 / spread  # of a complete row's weight; a quarter of the rows are filled
    close(res.bse.x1**2 / res.ols.bse.x1**2 - 1, share * (1 - share) / 3 / (3 + share), 0.15)
    frame = res.get_prediction(data).summary_frame()
    inside = (frame.obs_ci_lower <= data.y1) & (data.y1 <= frame.obs_ci_upper)
    assert 0.92 < inside[:500].mean() < 0.98 and 0.93 < inside[500:].mean() < 0.97


@pytest.mark.parametrize(
    "term", [".", "snv(.)", "savgol(np.log(.), deriv=1)", "msc(.)", "spectrum(.)"]
)
def test_a_spectrum_is_filled_before_it_is_transformed(term, tmp_path):
    data, new = spectra(), spectra(20, seed=1)
    whole = sg.sr(f"y ~ {term}", data, ncomp=4).predict(new)
    res, gappy = sg.sr(f"y ~ {term}", holed(data), missing="impute", ncomp=4), holed(new)
    assert res.nobs == 60 and abs(res.predict(gappy) - whole).max() < 0.1
    assert np.isfinite(res.cv.rmsep).all(axis=None)
    half = new.mask(np.broadcast_to(np.arange(41) < 36, new.shape))
    assert res.get_prediction(half).se_obs.mean() > res.get_prediction(new).se_obs.mean()
    res.save(tmp_path / "model.json")
    close(
        sg.load(tmp_path / "model.json").get_prediction(half).se_obs,
        res.get_prediction(half).se_obs,
        1e-6,
    )


@pytest.mark.parametrize("term", [".", "snv(.)"])
def test_each_fold_learns_to_fill_from_its_own_rows(term):
    data, folds = holed(spectra(40, 12), 0.2), np.arange(40) % 4
    data["y"] = np.random.default_rng(0).normal(size=40)
    res = sg.pls(f"y ~ {term}", data, missing="impute", ncomp=2, cv=folds, groups=False)
    raw = data.drop(columns="y").to_numpy()
    filled = Imputer.of(raw[folds > 0]).fill(raw)
    x, weights = filled if term == "." else sg.snv(filled), res.model.weights
    own = sg.pls("y ~ x", {"x": x, "y": data.y}, ncomp=2, weights=weights, subset=folds > 0)
    close(res.cv.predictions[folds == 0], own.predict({"x": x[folds == 0]}))


def test_factors_lags_arrays_and_indicators_are_filled_too():
    data = holed(collinear(80, 4)).assign(g=["a", "b", "c", None, "a"] * 16)
    res = sg.sr("y1 ~ g + x1 * x2 + x3.shift(1) + x4 + x4.isna()", data, missing="impute")
    assert res.nobs == 80 and res.predict(data).notna().all()
    assert "Fixed terms" in str(res.summary()) and res.diagnostics(data).notna().all(axis=None)
    assert (
        res.model.exog[:, res.model.exog_names.index("x4.isna()[T.True]")].sum()
        == data.x4.isna().sum()
    )
    x = arrays(holed(collinear(30, 200)))[0]
    assert sg.sr("y ~ x", {"x": x, "y": data.y1[:30]}, missing="impute").nobs == 30


def test_rows_with_nothing_to_go_on_are_dropped():
    data = holed(collinear())
    data.iloc[0, 1:] = data.iloc[1, 0] = np.nan
    res = sg.sr("y1 ~ .", data, missing="impute")
    assert res.nobs == 58 and res.predict(data).isna().tolist()[:3] == [True, False, False]
    close(
        res.update(subset="y1 > 0").params,
        sg.sr("y1 ~ .", data[data.y1 > 0], missing="impute").params,
    )
    with pytest.raises(ValueError, match="'x2' is empty"):
        sg.sr("y1 ~ .", data.assign(x2=np.nan), missing="impute")
    with pytest.raises(ValueError, match="'x2' is infinite"):
        res.predict(data.assign(x2=np.inf))
    with pytest.raises(ValueError, match="needs the data in memory"):
        sg.sr("y1 ~ .", [data, data], missing="impute")


def test_the_scikit_learn_regressor_takes_gaps():
    x, y = arrays(holed(collinear()))
    model = SignificanceRegressor(options={"missing": "impute"}).fit(x, y[:, 0])
    close(model.predict(x), model.results_.fittedvalues)


def test_each_response_uses_every_row_that_has_it(tmp_path):
    data = holed(collinear(80, 6, 3), 0.03)
    data.loc[:29, "y1"] = data.loc[20:59, "y2"] = np.nan
    res = sg.sr("y1 + y2 + y3 ~ .", data, missing="impute")
    res.save(tmp_path / "model.json")
    assert res.nobs == 80 and res.glance().nobs.tolist() == [50, 40, 80]
    for name in res.responses:
        own = sg.sr(f"{name} ~ x1 + ... + x6", data, missing="impute")
        close(res.params[name], own.params)
        close(res.resid[name].dropna(), own.resid)
        close(res.directions.loc[name].pvalue, own.directions.pvalue)
        close(res.validate(data).table.loc[name], own.validate(data).table)
        close(res.update(ncomp=1).cv.rmsep[name], own.update(ncomp=1).cv.rmsep)
        for each in (res, sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
            frame = each.get_prediction(data).summary_frame()
            close(frame[name], own.get_prediction(data).summary_frame())
            assert f"Coefficients: {name}" in str(each.summary())
    assert len(res.tidy()) == 21 and "y2" in str(res.validate(data).summary())
    with pytest.raises(AttributeError, match="of one of them"):
        res.conf_region()
    with pytest.raises(ValueError, match="one at a time"):
        sg.sr("y1 + y2 ~ x1", data, missing="impute", response_cov="pooled")
    with pytest.raises(ValueError, match="column of its own"):
        sg.sr("y ~ x", dict(zip("xy", arrays(data))), missing="impute")


def test_the_digester_keeps_all_its_rows():
    res = sg.sr("`Y-Kappa` ~ . - Observation", dataset("awkward/kamyr.csv.gz"), missing="impute")
    assert (res.nobs, res.row_counts.filled) == (301, 170)
