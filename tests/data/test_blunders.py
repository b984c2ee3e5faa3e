"""Gaps and gross errors where they meet other features."""

import numpy as np
import pandas as pd
import pytest

import sigmodels as sg
from tests.support import SHARED, close, collinear, dataset


@pytest.mark.parametrize(
    ("written", "beforehand"),
    [("np.log(.)", "."), ("snv(np.log(.))", "snv(.)"), ("center(-np.log(1 / (.)))", "center(.)")],
)
def test_cells_are_filled_on_the_scale_that_the_formula_gives_them(written, beforehand, tmp_path):
    logged = collinear(100, 8)
    logged.iloc[:, 1:] = logged.iloc[:, 1:].mask(np.random.default_rng(0).random((100, 8)) < 0.1)
    raw = np.exp(logged).assign(y1=logged.y1)
    sg.sr(f"y1 ~ {written}", raw[:80], missing="impute").save(tmp_path / "model.json")
    found = sg.load(tmp_path / "model.json").get_prediction(raw[80:])
    expected = sg.sr(f"y1 ~ {beforehand}", logged[:80], missing="impute").get_prediction(
        logged[80:]
    )
    close(found.summary_frame(), expected.summary_frame(), 1e-7)


@pytest.mark.parametrize("seen", [2, 3, 9])
def test_a_column_that_is_seldom_seen_is_as_if_left_out(seen):
    data = collinear(150, 5).assign(z=np.random.default_rng(1).normal(size=150))
    train, new = data[:100].assign(z=data.z[:seen]), data[100:]
    found, without = (sg.sr(f, train, missing="impute") for f in ("y1 ~ .", "y1 ~ . - z"))
    assert found.params["z"] == 0
    close(*(res.get_prediction(new).summary_frame() for res in (found, without)), 1e-6)


def test_a_missing_term_of_the_variance_gives_the_mean_variance():
    rng = np.random.default_rng(0)
    a, x = rng.normal(size=(2, 2000))
    data = pd.DataFrame({"a": a, "x": x, "y": x + np.exp(a / 2) * rng.normal(size=2000)})
    data.loc[::20, "a"] = np.nan
    res = sg.sr("y ~ x", data, missing="impute", sigma="~ a")
    sd = res.get_prediction(pd.DataFrame({"x": 0.0, "a": [np.nan, 0.0]})).se_obs
    assert res.nobs == 2000
    close(sd[0] / sd[1], np.exp(res.sigma_params.estimate.item() ** 2 / 4), 0.05)


def spoilt(kind, column, n):
    data = collinear(n, 4) + 20
    if kind == "totals":
        data.loc[n - 1] = data[:-1].sum()
    elif kind == "wild":
        data.loc[17, column] *= 1000
    else:
        data.loc[::5, column] = kind
    return data


@pytest.mark.parametrize("n", [40, 3000])
@pytest.mark.parametrize("column", ["y1", "x2"])
@pytest.mark.parametrize("kind", [-200, -999, 9999, "totals", "wild"])
def test_a_number_that_is_no_measurement_is_named(kind, column, n, tmp_path):
    words = {"totals": f"row {n - 1} are the totals", "wild": f"'{column}' in row 17"}
    words = words.get(kind, f"'{column}' is {kind} in")
    with pytest.warns(UserWarning, match=words):
        sg.pls("y1 ~ .", spoilt(kind, column, n), ncomp=1).save(tmp_path / "model.json")
    res = sg.load(tmp_path / "model.json")
    assert words in " ".join(str(res.summary()).split()) and len(res.findings().departures) == 1


def test_a_negative_code_is_named_beside_values_that_range_further():
    data = collinear(200, 3).assign(y1=np.random.default_rng(0).uniform(2, 1500, 200))
    with pytest.warns(UserWarning, match="'y1' is -200"):
        sg.sr("y1 ~ .", data.assign(y1=data.y1.mask(data.index % 5 == 0, -200)))


@pytest.mark.filterwarnings("error")
def test_real_tables_raise_no_such_alarm():
    dataset("regression/table_credit.csv.gz")
    for path in (SHARED / "data" / "regression").glob("table_*"):
        if "yield" not in path.name:
            assert sg.pls("y ~ .", pd.read_csv(path), ncomp=1).nobs > 20


def test_a_curve_is_not_taken_for_gross_errors():
    data = dataset("regression/table_credit.csv.gz")
    res = sg.sr("y ~ .", data[:300], robust=True)
    found = res.validate(data[300:]).table.iloc[0]
    assert len(res.rejected) <= 6 and found.coverage >= 0.9
    close(res.prediction_error, found.rmsep, 0.2)
    data.loc[[10, 150], "y"] += 2000
    assert {10, 150} <= set(sg.sr("y ~ .", data[:300], robust=True).rejected)


@pytest.mark.parametrize("units", [1e-4, 1, 1e4])
def test_a_wild_value_is_found_among_many_skewed_columns_whatever_its_units(units):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 150))).add_prefix("x").assign(y=rng.normal(size=200))
    data.iloc[1, :-1] = 40.0 + rng.normal(size=150)  # so that every column is worth a look
    data.loc[3, "x70"] = 1e5
    with pytest.warns(UserWarning, match="x70"):
        sg.pls("y ~ .", data.assign(x70=data.x70 * units), ncomp=1)
