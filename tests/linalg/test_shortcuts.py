"""Each route that large problems take, against the plain one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, cross_val_predict

import sigmodels as sg
from sigmodels.crossval.residuals import training_residuals
from sigmodels.linalg.compress import root_of
from sigmodels.linalg.leading import Leading
from tests.benchmarks.timing import frame
from tests.support import arrays, close, collinear


def stacked_fit(x, y, count):
    """Restrict the stacked regression to its Krylov space, along the principal axes.

    The responses share each eigenvalue, and so its shrinkage. Stacked literally, rounding would
    tell the copies apart.
    """
    u, s, axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    z = (u.T @ (y - y.mean(axis=0)))[s > 1e-9]
    s, axes, size = s[s > 1e-9], axes[s > 1e-9], np.linalg.norm(z, axis=1)
    vectors = [s * size]
    for _ in range(count):
        basis = np.linalg.qr(np.column_stack(vectors))[0]
        vectors.append(s**2 * basis[:, -1])
    along = basis @ np.linalg.lstsq(s[:, None] * basis, size)[0]
    return axes.T @ ((along / size)[:, None] * z)


@pytest.mark.parametrize("shape", [(170, 400), (400, 170)])
@pytest.mark.parametrize("count", [1, 5, 20, 60])
def test_several_responses_need_no_decomposition(shape, count):
    data = frame(*shape, 3)
    res = sg.sr("y0 + y1 + y2 ~ .", data, ncomp=count, scale=False, response_cov=np.eye(3))
    close(res.params[1:], stacked_fit(*arrays(data), count), 1e-7)
    assert ("svd" in vars(res._model.fits.ols)) == (count == 60)


@pytest.mark.parametrize("shape", [(40, 300), (300, 70), (2000, 40)])
def test_nor_do_their_folds(shape):
    data = frame(*shape, 2)
    options = {"scale": False, "response_cov": np.eye(2), "select": "cv", "cv": 4}
    res = sg.sr("y0 + y1 ~ .", data, **options).update(ncomp=8)
    (x, y), expected = arrays(data), []
    for train, test in KFold(4).split(x):
        slopes = stacked_fit(x[train], y[train], 8)
        expected.extend((x[test] - x[train].mean(axis=0)) @ slopes + y[train].mean(axis=0))
    close(res.cv.predictions, expected)


@pytest.mark.parametrize("kind", ["collinear", "spectra"])
@pytest.mark.parametrize(("n", "p", "folds"), [(140, 300, 140), (200, 135, 200), (300, 70, 10)])
def test_folds_from_cross_products_are_scikit_learns(n, p, folds, kind):
    data = frame(n, p, kind=kind)
    res = sg.pls("y0 ~ .", data, cv=folds, scale=False, max_ncomp=6).update(ncomp=6)
    peer = PLSRegression(6, scale=False)
    close(res.cv.predictions, cross_val_predict(peer, *arrays(data), cv=KFold(folds)))


@pytest.mark.parametrize("shape", [(300, 400), (500, 280)])
def test_the_leading_axes_choose_as_all_of_them_do(shape, monkeypatch):
    data = frame(*shape, kind="spectra")
    data.iloc[:, 1:] *= np.geomspace(1, 300, shape[1])
    quick = sg.sr("y0 ~ .", data, ncomp=5)
    assert "spectrum" not in vars(quick._model.fits.ols)
    monkeypatch.setattr(Leading, "sketch", lambda ols: None)
    close(quick.params, sg.sr("y0 ~ .", data, ncomp=5).params)


def test_they_are_not_trusted_where_the_rest_matter(monkeypatch):
    data = frame(400, 300, kind="independent")
    data.iloc[:, 1:] *= np.geomspace(1, 3, 300)
    found = sg.sr("y0 ~ .", data, ncomp=5)
    assert "spectrum" in vars(found._model.fits.ols)
    monkeypatch.setattr(Leading, "sketch", lambda ols: None)
    close(found.params, sg.sr("y0 ~ .", data, ncomp=5).params)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 80), st.integers(0, 300), st.integers(0, 9), st.integers(0, 99))
def test_a_root_keeps_small_singular_values(q, extra, decades, seed):
    rng, s = np.random.default_rng(seed), np.geomspace(1, 10.0**-decades, q)
    u, v = (np.linalg.qr(rng.normal(size=(length, q)))[0] for length in (q + extra, q))
    root = root_of(u * s @ v)
    assert np.array_equal(root, np.triu(root))
    assert np.allclose(np.linalg.svd(root, compute_uv=False), s, rtol=1e-4, atol=0)


def test_the_rank_of_many_dependent_columns():
    data = collinear(300, 90)
    data = data.assign(**{f"x{91 + j}": data.x1 - j * data[f"x{j + 2}"] for j in range(7)})
    res, (x, y) = sg.sr("y1 ~ .", data, ncomp=90), arrays(data)
    assert res._model.fits.ols.rank == 90
    x = np.column_stack([np.ones(300), x])
    close(res.fittedvalues, x @ np.linalg.lstsq(x, y)[0])


def test_envelope_folds_that_share_their_search_are_refits():
    data = collinear(120, 5, 2)
    data.iloc[7, 2:] *= 6  # too influential to follow the others
    res = sg.envelope("y1 + y2 ~ .", data, cv="loo", select="cv").update(ncomp=3)
    rows = [1, 7, 50, 118]
    refits = [
        sg.envelope("y1 + y2 ~ .", data.drop(i), ncomp=3).predict(data.loc[[i]]) for i in rows
    ]
    close(res.cv.predictions.iloc[rows], np.vstack(refits), 1e-4)


@pytest.mark.parametrize("folds", [7, 80])
def test_the_folds_residuals_need_no_fits(folds):
    data = collinear(80, 14, 3).assign(x15=1.0 * (np.arange(80) == 4))  # which one fold lacks
    data["y2"] *= 1e6
    roots = training_residuals(sg.sr("y1 + y2 + y3 ~ .", data, cv=folds)._model.fits.data)
    for root, (train, _) in zip(roots, KFold(folds).split(data), strict=True):
        x, y = (a - a.mean(axis=0) for a in arrays(data.iloc[train]))
        resid = y - x @ np.linalg.lstsq(x, y)[0]
        assert np.allclose(root.T @ root, resid.T @ resid, rtol=1e-7)
