"""Folds that advance together against folds fitted one by one."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import sigmodels as sg
from tests.support import ar1_matrix, arrays, close, collinear, every_method, left_of


def one_by_one(fit, formula, data, splits, k, **options):
    errors = []
    for train, test in splits:
        res = fit(formula, data.iloc[train], ncomp=k, **options)
        held_out = data.iloc[test]
        error = arrays(held_out)[1] - res.predict(held_out).to_numpy().reshape(len(test), -1)
        errors.append(
            error * np.sqrt(held_out[["w"]].to_numpy()) if "weights" in options else error
        )
    return np.vstack(errors)


SHAPES = {"wide": (24, 40, 4), "short": (24, 12, 4), "tall": (90, 6, 4), "many folds": (44, 6, 44)}


@every_method
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES.keys())
@pytest.mark.parametrize(("r", "options"), [(1, {}), (2, {"scale": True, "weights": "w"})])
def test_each_fold_is_a_fit_from_scratch(fit, shape, r, options):
    n, p, folds = shape
    data = collinear(n, p, r).assign(w=np.linspace(1, 3, n))
    formula = f"{left_of(data)} ~ x1 + ... + x{p}"
    res = fit(formula, data, ncomp=2, cv=folds, **options)
    errors = one_by_one(fit, formula, data, KFold(folds).split(data), 2, **options)
    close(res.cv.rmsep.loc[2], np.sqrt(np.mean(errors**2, axis=0)), 1e-6)
    weight = np.sqrt(data[["w"]].to_numpy()) if options else 1
    close(res.cv.predictions, arrays(data)[1] - errors / weight, 1e-6)


@pytest.mark.parametrize("fit", [sg.sr, sg.pcr])
@pytest.mark.parametrize("folds", [5, 150])
@pytest.mark.parametrize("right", ["x001 + ... + x012", "0 + x001 + ... + x012"])
@pytest.mark.parametrize("scale", [False, True])
def test_tall_ill_conditioned_folds(fit, folds, right, scale):
    data = sg.datasets.tecator()[:150].rename(columns={"fat": "y1"})
    res = fit(f"y1 ~ {right}", data, ncomp=10, cv=folds, scale=scale, groups=False)
    errors = one_by_one(fit, f"y1 ~ {right}", data, KFold(folds).split(data), 10, scale=scale)
    close(res.cv.rmsep.loc[10], np.sqrt(np.mean(errors**2)), 1e-6)


@pytest.mark.parametrize(
    "splitter",
    [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)],
)
@pytest.mark.parametrize("p", [5, 70])
def test_splitters(splitter, p):
    data = collinear(60, p)
    errors = one_by_one(sg.sr, "y1 ~ .", data, splitter.split(data), 3)
    for cv in (splitter, list(splitter.split(data))):
        close(sg.sr("y1 ~ .", data, ncomp=3, cv=cv).cv.rmsep.loc[3], np.sqrt(np.mean(errors**2)))


def test_labels_as_a_column_an_array_or_a_series():
    data = collinear().assign(batch=np.tile(list("abc"), 20))
    splits = [(np.flatnonzero(data.batch != b), np.flatnonzero(data.batch == b)) for b in "abc"]
    expected = np.sqrt(np.mean(one_by_one(sg.sr, "y1 ~ . - batch", data, splits, 3) ** 2))
    close(sg.sr("y1 ~ .", data, ncomp=3, cv="batch").cv.rmsep.loc[3], expected)
    for labels in (
        data.batch.to_numpy(),
        data.batch.tolist(),
        data.batch.sample(frac=1, random_state=0),
    ):
        close(sg.sr("y1 ~ . - batch", data, ncomp=3, cv=labels).cv.rmsep.loc[3], expected)


def test_a_full_sigma_splits_the_whitened_rows():
    data, p = collinear(40, 4), ar1_matrix(40, 0.7)
    x, y = arrays(data)
    white = np.linalg.solve(np.linalg.cholesky(p), np.column_stack([np.ones(40), x, y]))
    errors = [
        white[test, -1]
        - white[test, :-1] @ np.linalg.lstsq(white[train, :-1], white[train, -1], rcond=None)[0]
        for train, test in KFold(5).split(x)
    ]
    close(
        sg.sr("y1 ~ .", data, ncomp=4, cv=5, sigma=p).cv.rmsep.loc[4],
        np.sqrt(np.mean(np.square(errors))),
    )


def test_passing_folds_asks_for_cross_validation():
    res = sg.sr("y1 ~ .", collinear(40, 100), cv=10)
    assert res.ncomp == res.cv.rmsep["y1"].idxmin()
    assert "10 consecutive folds" in str(res.summary())
    assert res.update(max_ncomp=3).cv.rmsep.index.tolist() == [0, 1, 2, 3]
    close(res.cv.q2, 1 - res.cv.rmsep**2 / res.model.endog.var())


def test_the_search_has_no_fixed_cap():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 60)) * np.geomspace(1, 1e-4, 60)
    y = x @ np.geomspace(1, 1e4, 60) + 0.1 * rng.normal(size=300)
    assert sg.sr("y ~ x", {"x": x, "y": y}, select="cv", scale=False).ncomp > 50


def test_folds_too_many_to_keep_in_memory_give_the_same(monkeypatch):
    data = collinear(200, 30)
    kept = sg.sr("y1 ~ .", data, select="cv", cv="loo")
    monkeypatch.setattr("sigmodels.crossval.validation.KEEP_CELLS", 0)
    close(sg.sr("y1 ~ .", data, select="cv", cv="loo").cv.rmsep, kept.cv.rmsep)


@pytest.mark.parametrize(("n", "folds"), [(90, 5), (215, 5), (215, 43)])
@pytest.mark.parametrize("left", ["y1 + y2", "y1 + I(3 - y1)"])
def test_large_folds_of_several_responses(n, folds, left):
    data = sg.datasets.tecator()[:n].rename(columns={"fat": "y1", "protein": "y2"})
    formula = f"{left} ~ x001 + ... + x100"
    res = sg.sr(formula, data, cv=folds, select="cv", groups=False).update(ncomp=25)
    fits = [
        (sg.sr(formula, data.iloc[train], ncomp=25, groups=False), data.iloc[test])
        for train, test in KFold(folds).split(data)
    ]
    close(res.cv.predictions, np.vstack([fit.predict(held_out) for fit, held_out in fits]), 1e-6)
