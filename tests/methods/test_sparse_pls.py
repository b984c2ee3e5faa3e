"""Sparse PLS against its definition, and what any sparse model needs of new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold

import sigmodels as sg
from sigmodels.methods.sparse_pls import SPARSITIES
from tests.support import arrays, close, collinear


def sparse(n=40, p=60, seed=0):
    data = collinear(n, p, seed=seed)
    return data.assign(y1=2 * data.x3 - data.x20 + np.random.default_rng(1).normal(size=n))


def by_definition(x, y, sparsity, count):
    x, y = x - x.mean(axis=0), y.ravel() - y.mean()
    coef, active = np.zeros(x.shape[1]), np.zeros(x.shape[1], bool)
    for k in range(1, count + 1):
        weights = np.abs(x.T @ (y - x @ coef))
        active |= weights >= sparsity * weights.max()
        coef[active] = PLSRegression(k, scale=False).fit(x[:, active], y).coef_[0]
    return coef


@pytest.mark.parametrize("sparsity", [0, 0.5, 0.9])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_is_chun_and_keles(sparsity, count):
    res = sg.sparse_pls("y1 ~ .", data := sparse(), ncomp=count, sparsity=sparsity, scale=False)
    close(res.coef, by_definition(*arrays(data), sparsity, count))


def test_each_fold_has_the_sparsity_that_the_others_prefer():
    (x, y), folds = arrays(data := sparse()), list(KFold(5).split(np.zeros(40)))
    res = sg.sparse_pls("y1 ~ .", data, ncomp=3, cv=5, scale=False)

    def errors(sparsity, train, test):
        coef = by_definition(x[train], y[train], sparsity, 3)
        return y[test, 0] - y[train].mean() - (x[test] - x[train].mean(axis=0)) @ coef

    found = np.array([[errors(each, *fold) for fold in folds] for each in SPARSITIES])
    sse = np.sum(found**2, axis=2)
    expected = found[np.argmin(sse.sum(axis=1)[:, None] - sse, axis=0), range(5)].ravel()
    close(res.cv.resid, expected)
    close(res.cv.rmsep.y1[3], np.sqrt(np.mean(expected**2)))
    close(res.coef, by_definition(x, y, SPARSITIES[sse.sum(axis=1).argmin()], 3))
    close(sg.sparse_pls("y1 ~ .", data, cv=5, scale=False).update(ncomp=3).params, res.params)


def test_a_direction_is_tested_by_its_gain_in_the_folds():
    res = sg.sparse_pls("y1 ~ .", sparse(), ncomp=2, cv=8)
    before, after = (
        np.sum(res.update(ncomp=k).cv.resid.to_numpy().reshape(8, 5) ** 2, axis=1) for k in (1, 2)
    )
    expected = stats.ttest_1samp((before - after) / (before + after), 0, alternative="greater")
    close(
        res.directions.loc[2, ["tau", "df", "pvalue"]].astype(float), [expected[0], 7, expected[1]]
    )


@pytest.mark.parametrize("fit", [sg.sparse_pls, sg.stepwise])
@pytest.mark.parametrize("n", [40, 1500])
def test_new_rows_need_only_the_columns_used(fit, n, tmp_path):
    data = sparse(n).assign(g=np.resize(["a", "b"], n))
    res = fit("y1 ~ fixed(g) + np.abs(x60) + x1 + ... + x59", data, ncomp=2)
    used = ["g", *(name for name in data.columns if res.params.get(name, 0))]
    assert {"x3", "x20"} <= set(used) and len(used) < 12
    res.save(tmp_path / "model.json")
    for model in res, sg.load(tmp_path / "model.json"):
        expected = model.get_prediction(data).summary_frame()
        close(expected["mean"], res.model.exog @ res.params)
        for new in data[used], data.assign(x59=np.nan):
            close(model.predict(new), expected["mean"])
            close(model.get_prediction(new).summary_frame(), expected)
        partial, whole = (model.validate(each).table for each in (data[[*used, "y1"]], data))
        pd.testing.assert_frame_equal(partial, whole.assign(flagged=np.nan))
        dead = data.assign(x59=np.nan)
        pd.testing.assert_frame_equal(model.validate(dead).table, partial)
        close(model.augment(dead)["mean"], expected["mean"])
        assert "q" not in model.augment(data[used])
        with pytest.raises(ValueError, match="no column 'x3'"):
            model.predict(data.drop(columns="x3"))


def test_a_sparse_models_interval_is_sized_by_its_held_out_errors():
    res = sg.stepwise("y1 ~ .", data := sparse(), ncomp=2)
    z = res.model.exog[:, res.params != 0]
    leverage = np.diag(z @ np.linalg.pinv(z))
    squared = res.cv.resid**2
    variance = squared.mean() * (1 + leverage) / (1 + leverage.mean())
    found = res.get_prediction(data)
    close(found.se_obs**2, variance)
    df = min(2 * 40 * squared.mean() ** 2 / squared.var(ddof=0), 37)
    close(found.conf_int(obs=True)[1] - res.fittedvalues, stats.t.isf(0.025, df) * variance**0.5)
