"""Fixed terms, in the fit, its folds, its predictions and its files."""

from functools import partial

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import sigmodels as sg
from tests.support import arrays, close, collinear, dataset, every_method

pooled = partial(sg.sr, response_cov="pooled")


def trial(n, p, r=1, seed=0):
    frame = collinear(n, p, r, seed)
    frame["g"] = np.resize(["a", "b", "c"], n)
    frame["year"] = 2000 + np.sin(np.arange(n)) + frame.x1
    frame["rare"] = 1e-9 * (np.arange(n) == 3)  # so one fold lacks it
    return frame.assign(y1=frame.y1 + 4 * (frame.g == "b") + frame.year - 2000)


def fitted_to(fit, z, x, y):
    """Return the coefficients of z and of x, with x fitted in the space that z leaves."""
    off = np.eye(len(z)) - z @ np.linalg.pinv(z)
    slopes = fit("y ~ 0 + x", {"x": off @ x, "y": off @ y}, ncomp=2, scale=False).params.to_numpy()
    slopes = slopes.reshape(x.shape[1], -1)
    return np.vstack([np.linalg.pinv(z) @ (y - x @ slopes), slopes])


def assert_folds_refit(res, frame, design, y, k, params):
    n = len(design)
    whole = params(np.arange(n))
    np.testing.assert_allclose(res.params.to_numpy().reshape(whole.shape), whole, rtol=1e-6)
    close(res.predict(frame), design @ whole, 1e-7)
    close(res.get_prediction(frame).predicted_mean, design @ whole, 1e-7)
    close(res.ssr, np.sum((y - design @ whole) ** 2, axis=0))
    tests = np.array_split(np.arange(n), k)
    errors = np.vstack([y[at] - design[at] @ params(np.delete(np.arange(n), at)) for at in tests])
    close(res.cv.resid, errors, 1e-6)
    close(res.cv.rmsep.loc[2], np.sqrt(np.mean(errors**2, axis=0)), 1e-6)


SHAPES = [(30, 8, 4), (90, 5, 4), (44, 5, 44), (50, 5, 25)]


@pytest.mark.parametrize(("n", "p", "k"), [(20, 30, 4), *SHAPES])
@pytest.mark.parametrize("fit", [sg.sr, sg.pcr])
@pytest.mark.parametrize("fixed", ["0 + fixed(g)", "0 + fixed(year)"])
def test_with_no_intercept_the_fit_is_that_of_the_residuals_on_z(n, p, k, fit, fixed):
    frame = trial(n, p)
    res = fit(f"y1 ~ {fixed} + x1 + ... + x{p}", frame, ncomp=2, scale=False, cv=k)
    (x, y), z = arrays(frame), np.array(patsy.dmatrix(fixed.replace("fixed", ""), frame))
    assert_folds_refit(
        res, frame, np.hstack([z, x]), y, k, lambda at: fitted_to(fit, z[at], x[at], y[at])
    )


@pytest.mark.parametrize(("n", "p", "k"), SHAPES)
@pytest.mark.parametrize(("fit", "r"), [(sg.sr, 1), (sg.pcr, 1), (sg.pls, 2), (pooled, 2)])
def test_fixed_terms_are_held_at_least_squares_in_the_fit_and_in_each_fold(n, p, k, fit, r):
    frame = trial(n, p, r)
    formula = f"y1 + y{r} ~ fixed(g + year) + x1 + ... + x{p}"
    res = fit(formula, frame, ncomp=2, scale=False, cv=k)
    (x, y), z = arrays(frame), np.array(patsy.dmatrix("g + year", frame))
    design = np.hstack([z, x])

    def params(at):
        held = np.linalg.lstsq(design[at], y[at])[0][1:4]
        rest = fitted_to(fit, z[at, :1], x[at], y[at] - z[at, 1:] @ held)
        return np.vstack([rest[:1], held, rest[1:]])

    assert_folds_refit(res, frame, design, y, k, params)


def test_a_level_that_a_fold_lacks_keeps_the_whole_fits_estimate():
    frame = trial(40, 4)
    res = sg.sr("y1 ~ fixed(rare) + x1 + ... + x4", frame, ncomp=4, cv="loo")
    assert abs(res.cv.resid[3]) < 1e-4 < abs(res.cv.resid[4])


@pytest.mark.parametrize("left", ["y1", "y1 + y2"])
def test_a_direction_is_tested_beyond_the_fixed_terms_and_the_directions_before(left):
    frame = trial(60, 6, 2)
    res = pooled(f"{left} ~ fixed(year) + x1 + ... + x6", frame, ncomp=2, scale=False)
    (x, y), z = arrays(frame), np.c_[np.ones(60), frame.year]
    r, off = len(res.responses), np.eye(60) - z @ np.linalg.pinv(z)
    x, y = np.kron(np.eye(r), off @ x), (off @ y[:, :r]).ravel(order="F")
    span = np.column_stack([res.update(ncomp=k).coef[1:].ravel(order="F") for k in (1, 2)])
    before, full = (np.linalg.lstsq(each, y)[1].item() for each in (x @ span, x))
    close(res.directions.tau[3], (before - full) / full * r * 52)


def test_a_fixed_term_does_not_take_up_what_shrinking_leaves():
    rng, found = np.random.default_rng(0), []
    for _ in range(30):
        x = rng.normal(size=(200, 6)) * [9, 9, 9, 9, 9, 1]
        t = 1.0 * (x[:, 5] + rng.normal(size=200) > 0)
        data = {"x": x, "t": t, "y": x[:, 0] + x[:, 5] + rng.normal(size=200)}
        found.append(sg.sr("y ~ fixed(t) + x", data, ncomp=2, scale=False).params["t"])
    assert abs(np.mean(found)) < 0.1


@pytest.mark.filterwarnings("ignore:ncomp=")
@every_method
@pytest.mark.parametrize("right", ["g + year", "0 + g", "0 + year"])
def test_with_every_direction_it_is_least_squares(fit, right):
    frame = trial(40, 3).assign(w=np.linspace(1, 3, 40))
    theirs = smf.wls(f"y1 ~ {right} + x1 + x2 + x3", frame, weights=frame.w).fit()
    fixed = right.replace("g", "fixed(g)").replace("year", "fixed(year)")
    res = fit(f"y1 ~ {fixed} + x1 + x2 + x3", frame, weights="w", ncomp=3)
    assert list(res.params.index) == list(theirs.params.index)
    for name in ["params", "bse", "pvalues", "df_resid", "ssr"]:
        close(getattr(res, name), getattr(theirs, name))
    close(res.cov_params(), theirs.cov_params())
    close(res.get_prediction(frame).summary_frame(), theirs.get_prediction().summary_frame())
    weighted = theirs.model.wexog
    close(res.leverage, np.diag(weighted @ np.linalg.pinv(weighted)))
    if right == "g + year" and fit is not sg.envelope:
        for name in ["rsquared", "rsquared_adj", "df_model", "aic", "bic"]:
            close(getattr(res, name), getattr(theirs, name))


@pytest.mark.parametrize("fit", [sg.sr, sg.ridge, sg.sr_factors])
@pytest.mark.parametrize("left", ["y1", "y1 + y2"])
def test_a_model_of_fixed_terms_alone_is_least_squares(fit, left, tmp_path):
    frame = trial(30, 2, 2)
    res, theirs = fit(f"{left} ~ g + fixed(x1)", frame), smf.ols("y1 ~ g + x1", frame).fit()
    res.save(tmp_path / "model.json")
    for each in (res, sg.load(tmp_path / "model.json")):
        close(each["y1"].bse, theirs.bse)
        close(
            each["y1"].get_prediction(frame).summary_frame(),
            theirs.get_prediction().summary_frame(),
        )
        assert each.ncomp == 0 and "g[T.b]" in str(each.summary())
    assert len(res.augment()) == len(frame) * len(res.responses) and res.plot().axes


@given(st.integers(0, 99), st.sampled_from([4, 50]), st.sampled_from([3, 7, 20]))
def test_the_reference_level_changes_no_prediction(seed, p, levels):
    frame = trial(40, p, seed=seed).assign(g=np.append(np.arange(39) % (levels - 1), levels - 1))
    first, last = (
        sg.sr(f"y1 ~ C(g, Treatment({level})) + x1 + ... + x{p}", frame.sort_values("g"))
        for level in (0, levels - 1)
    )
    assert first.model.k_fixed == (levels if levels < 10 else 1)
    close(*(res.get_prediction(frame).summary_frame() for res in (first, last)), 1e-6)


def test_only_our_own_methods_fix_factors():
    frame = trial(40, 3)
    assert [f("y1 ~ g + x1", frame).model.k_fixed for f in (sg.sr, sg.pls, sg.pcr)] == [3, 1, 1]


def test_a_factor_nested_in_another_is_shrunk():
    res = sg.sr("weight ~ Time + C(Chick) + C(Diet)", dataset("awkward/chickweight"))
    assert res.model.k_fixed == 4 and len(res.params) == 4 + 50 + 1


def test_intervals_do_not_collapse_where_every_fold_holds_out_its_own_level():
    frame = trial(60, 20).assign(g=np.arange(60) // 15)
    plain, by_level = (
        sg.sr("y1 ~ C(g) + x1 + ... + x20", frame, ncomp=5, cv=cv) for cv in (None, frame.g)
    )
    close(by_level.get_prediction(frame).se_obs, plain.get_prediction(frame).se_obs, 0.15)


@pytest.mark.parametrize("right", ["g + fixed(year)", "0 + g", "C(k) + g:x1"])
def test_in_chunks(right):
    frame = trial(1500, 3).sort_values("g").assign(k=np.arange(1500) % 4)
    formula, parts = (
        f"y1 ~ x1 + {right} + x2 + x3",
        [frame[i : i + 400] for i in range(0, 1500, 400)],
    )
    whole, chunked = (sg.sr(formula, data, ncomp=1) for data in (frame, parts))
    pd.testing.assert_series_equal(chunked.params, whole.params, rtol=1e-7)
    close(chunked.bse, whole.bse)
    close(chunked.cv.rmsep, whole.cv.rmsep)
    close(*(each.diagnostics(frame)[["leverage", "t2", "q"]] for each in (chunked, whole)))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("fixed(x1 + I(2 * x1)) + x2", r"I\(2 \* x1\) is constant, or follows"),
        ("fixed(x1, x2)", "join the terms with"),
        ("fixed(x1):x2", "whole terms"),
        ("np.log(fixed(x1))", "around whole terms"),
        ("fixed(x1 + ... + x30)", "20 rows are too few for 31"),
    ],
)
def test_refusals(right, message):
    with pytest.raises(ValueError, match=message):
        sg.sr(f"y1 ~ {right}", trial(20, 30))


@every_method
@pytest.mark.parametrize("n", [14, 60])
def test_a_predictor_that_follows_from_a_factor_changes_nothing(fit, n):
    frame = trial(n, 10, 2).assign(level=lambda d: d.g.map({"a": 1.0, "b": 5.0, "c": 2.0}))
    formula = "y1 + y2 ~ fixed(g) + x1 + ... + x10"
    plain, res = (fit(formula + more, frame, ncomp=2, scale=False) for more in ("", " + level"))
    close(res.predict(frame), plain.predict(frame), 0.05)
    assert res.directions.pvalue.notna().all()
