"""robust=True."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sigmodels as sg
from sigmodels.inference.ridge import ridge_of_columns
from sigmodels.steps import gross_errors
from tests.support import arrays, close, collinear, dataset, every_method

BAD = [3, 17, 40]


def mistyped(data, column="y1"):
    data = data.copy()
    data.loc[BAD, column] += 50 * data[column].std()
    return data


@every_method
def test_the_fit_is_that_of_the_other_rows(fit, tmp_path):
    data = mistyped(collinear(80, 6)).rename(index="sample {}".format)
    res = fit("y1 ~ .", data, robust=True)
    assert res.rejected.tolist() == [f"sample {i}" for i in BAD] and res.nobs == 77
    assert res.weights.index.equals(data.index) and res.row_counts.rejected == 3
    close(res.params, fit("y1 ~ .", data, weights=res.weights).params)
    for each in (res, pickle.loads(pickle.dumps(res))):
        assert "rejected rows sample 3, sample 17, sample 40" in str(each.summary())
    res.save(tmp_path / "model.json")
    assert "sample 3" not in (tmp_path / "model.json").read_text()
    assert "rejected the rows at positions 3, 17, 40" in str(
        sg.load(tmp_path / "model.json").summary()
    )


def test_errors_are_those_of_ridge_without_the_row(monkeypatch):
    monkeypatch.setattr(gross_errors, "MOST_EXCUSED", np.inf)
    (x, y), trusted = arrays(collinear(30, 40)), np.arange(30) > 4
    found = gross_errors._held_out_errors(np.ones((30, 1)), x, y, trusted)[0]
    centred = (each[trusted] - each[trusted].mean(axis=0) for each in (x, y))
    penalty = np.diag([0, *[ridge_of_columns(*centred, 24)[0].penalty[0]] * 40])
    a = np.column_stack([np.ones(30), x])
    for row in (0, 3, 10, 29):
        others = trusted & (np.arange(30) != row)
        inverse = np.linalg.inv(a[others].T @ a[others] + penalty)
        error = y[row] - a[row] @ inverse @ a[others].T @ y[others]
        close(found[row], error / np.sqrt(1 + a[row] @ inverse @ a[row]), 1e-6)


def test_a_clump_of_bad_leverage_cannot_vouch_for_itself():
    data = collinear(200, 5, noise=0.3)
    data.iloc[:20, 1:] = data.iloc[:20, 1:] * 0.1 + 12
    res = sg.sr("y1 ~ .", data, robust=True, ncomp=5)
    assert res.rejected.tolist() == list(range(20))
    close(res.params, sg.sr("y1 ~ .", data[20:], ncomp=5).params, 0.02)


def test_good_leverage_and_clean_rows_stay():
    data = collinear(200, 5, noise=0.3)
    data.iloc[0] = data.mean() + 4 * (data.iloc[1] - data.mean())
    data.loc[0, "y1"] = sg.sr("y1 ~ .", data[1:], ncomp=5).predict(data[:1]).item()
    res = sg.sr("y1 ~ .", data, robust=True)
    assert (
        res.weights.min() > 0.5
        and res.weights[0] == 1
        and "no row was rejected" in str(res.summary())
    )


def test_on_spectra_one_mistyped_value_does_no_harm():
    data = dataset("gasoline")
    wrong = data.assign(octane=data.octane.where(data.index != 7, 10 * data.octane))
    res = sg.sr("octane ~ snv(.)", wrong, robust=True)
    assert res.rejected.tolist() == [7] and res.prediction_error < 0.3


def test_scans_that_share_a_wrong_value_are_rejected_together():
    data = mistyped(collinear(50, 8)).loc[np.repeat(np.arange(50), 3)].reset_index(drop=True)
    data.iloc[:, 1:] += 0.01 * np.random.default_rng(0).normal(size=(150, 8))
    assert (sg.sr("y1 ~ .", data, robust=True).rejected // 3).tolist() == np.repeat(BAD, 3).tolist()


def test_an_error_in_any_response_rejects_the_row():
    res = sg.sr("y1 + y2 ~ .", mistyped(collinear(80, 6, 2), "y2"), robust=True)
    assert res.rejected.tolist() == BAD


def test_a_level_is_never_rejected_whole():
    data = collinear(80, 3).assign(g=["rare"] * 2 + ["a", "b"] * 39)
    data.loc[:1, "y1"] += [100, -100]
    assert sg.sr("y1 ~ .", data, robust=True).predict(data[:1]).notna().all()


@pytest.mark.parametrize(
    "y", [np.zeros(60), np.arange(60) < 5, collinear().x1], ids=["constant", "rare", "exact"]
)
def test_responses_with_no_noise_lose_no_rows(y):
    assert not len(sg.sr("y1 ~ .", collinear().assign(y1=1.0 * y), robust=True).rejected)


def test_each_fold_weighs_its_own_rows():
    data, folds = mistyped(collinear(90, 5)), np.arange(90) % 3
    data.loc[[4, 8, 22], "y1"] += [4.5, -5, 6]
    res = sg.pls("y1 ~ .", data, robust=True, ncomp=2, cv=folds, groups=False)
    kept = res.weights > 0
    own = sg.pls("y1 ~ .", data[(folds > 0) | ~kept], robust=True, ncomp=2).weights
    weights = own.reindex(data.index, fill_value=0) * kept
    assert not np.allclose(weights[folds > 0], res.weights[folds > 0])
    expected = sg.pls("y1 ~ .", data, weights=weights, ncomp=2).predict(data[kept & (folds == 0)])
    close(res.cv.predictions[expected.index], expected)


@given(st.integers(0, 10**6), st.sampled_from([5, 60]))
def test_units_and_order_change_no_weight(seed, p):
    data = mistyped(collinear(50, p, seed=seed))
    units = 10 ** np.random.default_rng(seed).uniform(-5, 5, p + 1)
    other = ((data + 30) * units).sample(frac=1, random_state=seed)
    one, two = (sg.sr("y1 ~ .", each, robust=True, ncomp=1).weights for each in (data, other))
    close(two.sort_index(), one, 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": "ar1"},
        {"sigma": "~ x1"},
        {"sigma": np.eye(80)},
        {"weights": np.linspace(1, 2, 80)},
        {"missing": "impute"},
        {"cv": iter([(np.arange(50), np.arange(50, 80))])},
        {"groups": np.arange(80) // 4},
    ],
    ids=lambda options: next(iter(options)),
)
def test_with_other_options(options):
    res = sg.sr("y1 ~ .", mistyped(collinear(80, 6)), robust=True, **options)
    assert res.rejected.tolist() == BAD and np.isfinite(res.cv.rmsep).all(axis=None)


def test_refusals():
    data = collinear()
    for given_data, options, message in [
        (data[:9], {}, "needs 11 samples"),
        ([data, data], {}, "in memory"),
        (data.assign(y1=data.y1.abs()), {"family": "poisson"}, "judges errors by their sd"),
        (data.assign(y1=pd.cut(data.y1, 3)), {}, "judges errors by their sd"),
    ]:
        with pytest.raises(ValueError, match=message):
            sg.sr("y1 ~ .", given_data, robust=True, **options)


@pytest.mark.parametrize("code", [999, 1e9, 3.4e38])
@pytest.mark.parametrize("sensor", ["x1", "x4"])
def test_a_sensors_code_for_a_fault_spoils_no_other_row(code, sensor):
    data = collinear(80, 4)
    data.loc[5, sensor] = code
    assert sg.sr("y1 ~ .", data, robust=True).rejected.tolist() == [5]
    data.loc[::6, sensor] = np.nan
    assert sg.sr("y1 ~ .", data, robust=True, missing="impute").rejected.tolist() == [5]


def test_a_rare_dummy_keeps_its_effect_and_factors_alone_will_do():
    data = collinear(80, 3).assign(rare=1.0 * (np.arange(80) < 6), g=list("ab") * 40)
    data["y1"] += 40 * data.rare
    assert not len(sg.sr("y1 ~ . - g", data, robust=True).rejected)
    assert (
        sg.sr(
            "y1 ~ g + fixed(rare)",
            mistyped(data[6:].reset_index()).assign(rare=data.x1),
            robust=True,
        ).rejected.tolist()
        == BAD
    )


def test_a_weight_falls_as_the_square_between_its_two_limits(monkeypatch):
    errors = np.append([3.4, 4.25, 5.1], np.resize([1.2816, 0, 0], 57))[
        :, None
    ]  # whose robust sd is 1
    monkeypatch.setattr(
        "sigmodels.steps.gross_errors._held_out_errors",
        lambda *_: (errors, np.arange(60.0)[:, None] % 7),
    )
    close(sg.sr("y1 ~ .", collinear(), ncomp=2, robust=True).weights[:4], [1, 0.25, 0, 1])
