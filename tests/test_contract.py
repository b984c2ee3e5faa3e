"""What every method must do, through the one interface."""

import copy
import inspect
import pickle
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import sigmodels as sg
from sigmodels.sklearn import METHODS as FIT_FUNCTIONS
from tests.support import (
    METHODS,
    ar1_matrix,
    arrays,
    close,
    collinear,
    every_method,
    left_of,
    with_intervals,
)

shapes = pytest.mark.parametrize(
    "shape", [(60, 6, 1), (60, 6, 3), (24, 40, 1), (24, 40, 2)], ids=str
)


def outputs(res, new):
    frames = [
        res.params,
        res.bse,
        res.conf_int(),
        res.directions,
        res.x_weights,
        res.x_loadings,
        res.vip,
        res.selectivity_ratio,
        res.measures,
    ]
    return [
        *frames,
        res.get_prediction(new).summary_frame(),
        res.diagnostics(new),
        res.contributions(new, "t2"),
        res.transform(new),
    ]


@every_method
@shapes
def test_every_member_works(fit, shape):
    data, (n, p, r) = collinear(*shape), shape
    res = fit(f"{left_of(data)} ~ .", data)
    assert res.bse.isna().all(axis=None) == (p > n) and "nan" not in str(res.summary()).split()
    res, (x, y) = with_intervals(res), arrays(data)
    assert res.params.shape == ((p + 1,) if r == 1 else (p + 1, r))
    assert res.nobs == n and res.directions.retained.sum() == res.ncomp
    close(res.predict(data), sm.add_constant(x) @ res.params.to_numpy())
    close(res.fittedvalues + res.resid, y)
    for found in [
        *outputs(res, data),
        res.cv.rmsep,
        res.cv.predictions,
        res.cov_params(),
        res.leverage,
        res.studentized_resid,
        res.scores,
    ]:
        assert np.isfinite(found.to_numpy(dtype=float)).all()
    close(np.sqrt(np.diag(res.cov_params())), res.bse.to_numpy().ravel(order="F"), 1e-6)
    assert max(map(len, str(res.summary()).splitlines())) <= 100
    assert (len(res.tidy()), len(res.glance()), len(res.augment())) == ((p + 1) * r, r, n * r)
    assert res["y1"].conf_region(terms=["x1", "x2"]).axes.shape == (2, 2)


@every_method
@shapes
def test_every_selection_and_covariance(fit, shape):
    data = collinear(*shape)
    res = fit(f"{left_of(data)} ~ .", data, ncomp=2)
    tested, least = (res.update(select=select, max_ncomp=5) for select in ("test", "cv"))
    assert (tested.directions.pvalue < 0.1).tolist()[:5] == tested.directions.retained.tolist()[
        :5
    ] or fit is METHODS["restricted"]
    assert least.ncomp == np.log(least.cv.rmsep).mean(axis=1).idxmin()
    assert least.update(select="onesigma").ncomp <= least.ncomp
    assert least.update(select="bic").ncomp <= least.update(select="aic").ncomp
    for cov_type in ["small_bias", "linearized", "posterior", "jackknife"] + ["classical"] * (
        shape[1] < 10
    ):
        other = res.update(cov_type=cov_type)
        assert other.cov_type == cov_type and other.params.equals(res.params)
        one = other["y1"]
        close(one.t_test("x1 = 0").pvalue, one.pvalues["x1"], 1e-6)
        close(one.f_test("x1 = 0").pvalue, one.pvalues["x1"] if one.bse["x1"] else 1.0, 1e-6)
        close(one.get_prediction(data[:1]).se_mean, one.t_test(one.model.exog[0]).sd, 1e-6)
        assert (cov_type in str(other.summary(max_terms=None))) == (cov_type != "classical")


@pytest.mark.parametrize(
    ("name", "r"), [(n, r) for n in METHODS for r in (1, 2) if (n, r) != ("sr", 2)]
)
def test_is_the_restriction_regressor_on_its_directions_after_whitening(name, r):
    data, p = collinear(50, 6, r), ar1_matrix(50, 0.6)
    res = METHODS[name](f"{left_of(data)} ~ .", data, ncomp=2, sigma=p)
    x, y = arrays(data)
    w = res["y1"].x_weights.to_numpy()
    close(res["y1"].params[1:], w @ sm.GLS(y[:, 0], sm.add_constant(x @ w), p).fit().params[1:])


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"restricted"}))
@pytest.mark.parametrize("r", [1, 2])
def test_all_directions_are_least_squares_and_none_is_the_mean(name, r):
    data = collinear(r=r)
    x, y = arrays(data)
    res, theirs = (
        METHODS[name](f"{left_of(data)} ~ .", data, ncomp=6),
        sm.OLS(y[:, 0], sm.add_constant(x)).fit(),
    )
    close(res["y1"].params, theirs.params)
    close(res["y1"].get_prediction(data).summary_frame(), theirs.get_prediction().summary_frame())
    close(res.update(ncomp=0).fittedvalues, np.broadcast_to(y.mean(axis=0), y.shape))


@every_method
@shapes
def test_survives_saving_pickling_and_copying(fit, shape, tmp_path):
    data, new = collinear(*shape), collinear(5, *shape[1:], seed=1)
    res = fit(f"{left_of(data)} ~ .", data)
    res.save(tmp_path / "model.json")
    for other in (
        sg.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(res)),
        copy.deepcopy(res),
    ):
        assert str(other.summary()) == str(res.summary())
        for mine, theirs in zip(outputs(other, new), outputs(res, new)):
            pd.testing.assert_frame_equal(pd.DataFrame(mine), pd.DataFrame(theirs), rtol=1e-9)


seeds, methods = st.integers(0, 10**6), st.sampled_from(sorted(METHODS.keys() - {"restricted"}))


@given(seeds, methods, st.sampled_from([5, 40]), st.integers(-9, 9), st.integers(-9, 9))
def test_units_and_origins_change_nothing(seed, name, p, x_power, y_power):
    data = collinear(30, p, seed=seed)
    units = np.append(10.0**y_power, np.full(p, 10.0**x_power))
    one, other = (METHODS[name]("y1 ~ .", each, ncomp=2) for each in (data, (data + 100) * units))
    close(other.params[1:] * units[1:] / units[0], one.params[1:], 1e-5)
    close(other.directions.pvalue + 1, one.directions.pvalue + 1, 1e-5)
    close(with_intervals(other).tvalues[1:], with_intervals(one).tvalues[1:], 1e-5)


@given(seeds, methods)
def test_the_order_of_rows_and_columns_changes_nothing(seed, name):
    data = collinear(40, 5, 2, seed=seed)
    shuffled = data.sample(frac=1, random_state=seed).iloc[:, ::-1]
    fit = partial(METHODS[name], cv="loo") if name == "sparse_pls" else METHODS[name]
    one, other = fit("y1 + y2 ~ .", data), fit("y2 + y1 ~ .", shuffled)
    close(other.params.loc[one.params.index, ["y1", "y2"]], one.params, 1e-5)


@given(
    seeds,
    st.sampled_from(["sr", "sr_factors", "stepwise", "envelope", "oat", "pcr"]),
    st.sampled_from([5, 40]),
)
def test_a_responses_units_change_nothing_else(seed, name, p):
    data = collinear(30, p, 3, seed=seed)
    one, other = (
        METHODS[name]("y1 + y2 + y3 ~ .", d, max_ncomp=3)
        for d in (data, data.assign(y2=data.y2 * 1e6))
    )
    assert one.ncomp == other.ncomp
    close(other.params / [1, 1e6, 1], one.params, 1e-5)
    close(other.directions.pvalue + 1, one.directions.pvalue + 1, 1e-5)
    close(
        other["y1"].get_prediction(data).summary_frame(),
        one["y1"].get_prediction(data).summary_frame(),
        1e-5,
    )


@given(seeds, st.sampled_from([6, 50]))
def test_scaling_undoes_the_predictors_units(seed, p):
    data = collinear(30, p, seed=seed)
    units = np.append(1, 10 ** np.random.default_rng(seed).uniform(-6, 6, p))
    one, other = (sg.sr("y1 ~ .", each, scale=True) for each in (data, data * units))
    close(
        other.get_prediction(data * units).summary_frame(),
        one.get_prediction(data).summary_frame(),
        1e-6,
    )


@given(seeds, st.floats(1e-6, 1e6))
def test_the_size_of_the_weights_changes_nothing(seed, size):
    data = collinear(30, 50, seed=seed).assign(w=np.linspace(1, 5, 30))
    one, other = (
        sg.sr("y1 ~ .", d, weights="w").get_prediction(d).summary_frame()
        for d in (data, data.assign(w=data.w * size))
    )
    close(other, one, 1e-6)


@pytest.mark.parametrize("name", FIT_FUNCTIONS)
def test_help_shows_every_argument(name):
    function = getattr(sg, name)
    shown = inspect.signature(function).parameters
    assert (
        list(shown)[:4] == ["formula", "data", "ncomp", "select"] and shown["alpha"].default == 0.1
    )
    assert all(
        re.search(
            rf"^(\w+, )*{each}\b", inspect.getdoc(function) + inspect.getdoc(sg.sr), re.MULTILINE
        )
        for each in shown
    )
