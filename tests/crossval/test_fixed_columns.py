"""Fixed terms, in the fit, its folds, its predictions and its files."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import sigmodels as sg
from tests.support import arrays, close, collinear, dataset, every_method


def trial(n, p, r=1, seed=0):
    frame = collinear(n, p, r, seed)
    frame["g"] = np.resize(["a", "b", "c"], n)
    frame["year"] = 2000 + np.sin(np.arange(n)) + frame.x1
    frame["rare"] = 1e-9 * (np.arange(n) == 3)  # so one fold lacks it
    return frame.assign(y1=frame.y1 + 4 * (frame.g == "b") + frame.year - 2000)


def by_residuals(fit, z, x, y, **options):
    z = z / np.linalg.norm(z, axis=0).clip(1e-300)
    off = np.eye(len(z)) - z @ np.linalg.pinv(z)
    res = fit("y ~ 0 + x", {"x": off @ x, "y": off @ y}, ncomp=2, scale=False, **options)
    return res.params.to_numpy().reshape(x.shape[1], -1)


@pytest.mark.parametrize(
    ("n", "p", "k"), [(20, 30, 4), (20, 8, 4), (90, 5, 4), (44, 5, 44), (50, 5, 25)]
)
@pytest.mark.parametrize("fit", [sg.sr, sg.pcr])
@pytest.mark.parametrize("fixed", ["fixed(g + year + rare)", "0 + fixed(g)", "0 + fixed(year)"])
def test_the_fit_and_its_folds_are_those_of_the_residuals_on_z(n, p, k, fit, fixed):
    frame = trial(n, p)
    res = fit(f"y1 ~ {fixed} + x1 + ... + x{p}", frame, ncomp=2, scale=False, cv=k)
    (x, y), z = arrays(frame), np.array(patsy.dmatrix(fixed.replace("fixed", ""), frame))
    unit = np.linalg.norm(z, axis=0)

    def params(rows):
        slopes = by_residuals(fit, z[rows], x[rows], y[rows])
        if "rare" in fixed and 3 not in rows:  # then it is fitted to that row
            own = np.linalg.pinv(z[rows, :-1]) @ (y - x @ slopes)[rows]
            return np.vstack([own, (y[3] - x[3] @ slopes - z[3, :-1] @ own) / z[3, -1], slopes])
        return np.vstack(
            [np.linalg.pinv(z[rows] / unit) @ (y - x @ slopes)[rows] / unit[:, None], slopes]
        )

    whole, design = params(np.arange(n)), np.hstack([z, x])
    np.testing.assert_allclose(res.params, whole[:, 0], rtol=1e-6)
    close(res.predict(frame), design @ whole, 1e-7)
    close(res.get_prediction(frame).predicted_mean, design @ whole, 1e-7)
    errors = np.vstack(
        [
            y[test] - design[test] @ params(np.delete(np.arange(n), test))
            for test in np.array_split(np.arange(n), k)
        ]
    )
    close(res.cv.resid, errors, 1e-6)
    close(res.cv.rmsep.loc[2], np.sqrt(np.mean(errors**2)), 1e-6)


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
