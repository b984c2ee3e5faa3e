"""AR(1) errors in groups and with weights, lagged terms, and forecasts."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import signal

import sigmodels as sg
from sigmodels.results.forecast import Last, carried, excess_by_horizon
from tests.support import close, collinear, dataset, every_method

FORMULA = "y1 ~ x1 + x2 + x3"


def series(n=300, rho=0.8, groups=1, seed=0):
    """Return series whose rows take turns, with unequal weights."""
    data, rng = collinear(n, 3, seed=seed, noise=0.0), np.random.default_rng(seed + 1)
    errors = signal.lfilter([1], [1, -rho], rng.normal(size=(n // groups, groups)), axis=0).ravel()
    weights = rng.uniform(0.5, 2, n)
    return data.assign(y1=data.y1 + errors / np.sqrt(weights), w=weights, g=np.arange(n) % groups)


def covariance(data, rho):
    time, g, sd = (
        data.groupby("g").cumcount().to_numpy(),
        data.g.to_numpy(),
        data.w.to_numpy() ** -0.5,
    )
    return rho ** abs(time[:, None] - time) * (g[:, None] == g) * np.outer(sd, sd)


@pytest.mark.parametrize("groups", [1, 3])
def test_the_fit_is_gls_and_the_forecast_is_the_best_linear_predictor(groups):
    data = series(groups=groups)
    data.loc[[50, 51, 268, 269], "y1"] = np.nan
    options = {"sigma": "ar1", "weights": "w", "groups": "g" if groups > 1 else None, "ncomp": 3}
    res = sg.sr(FORMULA, data[:270], **options)
    rho = res.sigma_params.estimate.item()
    p, x = covariance(data, rho), sm.add_constant(data[["x1", "x2", "x3"]]).to_numpy()
    used = np.flatnonzero(data.y1[:270].notna())
    theirs = sm.GLS(data.y1[used], x[used], p[np.ix_(used, used)]).fit()
    close(res.params, theirs.params)
    close(res.bse, theirs.bse, 0.02)
    assert abs(rho - 0.8) < 0.15
    for row in (270, 272, 275, 290):
        for one_step in (False, True):
            known = np.append(used, np.arange(270, row if one_step else 270))
            carry = np.linalg.solve(p[np.ix_(known, known)], p[known, row])
            mean = x[row] @ theirs.params + carry @ (data.y1[known] - x[known] @ theirs.params)
            left = x[row] - carry @ x[known]
            variance = (
                theirs.scale * (p[row, row] - carry @ p[known, row])
                + left @ theirs.cov_params() @ left
            )
            found = res.forecast(data[270:], one_step=one_step)
            close(found.predicted_mean[row], mean)
            close(found.se_obs[row], np.sqrt(variance), 0.04)


def test_an_unseen_series_has_nothing_to_carry_over():
    data = series(groups=3)
    res, new = sg.sr(FORMULA, data, sigma="ar1", groups="g"), data[:3].assign(g=["new", 1.0, "new"])
    same = np.isclose(res.forecast(new).summary_frame(), res.get_prediction(new).summary_frame())
    assert same.all(axis=1).tolist() == [True, False, True]
    assert "3, each a series of its own" in str(res.summary())
    with pytest.raises(ValueError, match="groups="):
        sg.sr(FORMULA, data, sigma="ar1", groups=data.g).forecast(new)


@every_method
def test_a_stored_model_forecasts_alike_and_holds_no_row(fit, tmp_path):
    data = series(90).assign(y2=lambda d: d.y1[::-1].to_numpy())
    res = fit("y1 + y2 ~ x1 + x2 + x3", data[:80], sigma="ar1")
    res.save(tmp_path / "model.json")
    for other in (sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        for one_step in (False, True):
            close(
                *(
                    each.forecast(data[80:], one_step=one_step).summary_frame()
                    for each in (other, res)
                )
            )
    assert not res._history["tail"]


@pytest.mark.parametrize("sigma", [None, "ar1"])
@pytest.mark.parametrize(
    "term",
    [
        "x1.shift(2)",
        "x1.diff().shift(1)",
        "x1.rolling(4).mean()",
        "x1.groupby(g).shift(1)",
        "`a b`.shift(1)",
        "gappy.ffill()",
        "np.log(w).diff(periods=2)",
        "y1.shift(1)",
    ],
)
def test_lags_are_saved_and_reach_back_into_the_training_rows(term, sigma, tmp_path):
    data = series(90, groups=3).assign(gappy=lambda d: d.x3.where(d.index % 9 == 0))
    data["a b"], data["g"] = data.x3, pd.to_datetime(data.g, unit="D")
    res = sg.sr(f"y1 ~ x2 + {term}", data, sigma=sigma, subset=data.index < 80)
    res.save(tmp_path / "model.json")
    loaded = sg.load(tmp_path / "model.json")
    pd.testing.assert_series_equal(loaded.predict(data), res.predict(data))
    carried = res.sigma_params.estimate.sum() ** np.arange(1, 11) * res.resid.iloc[-1]
    close(loaded.forecast(data[80:]).predicted_mean, res.predict(data)[80:] + carried)


def test_a_lagged_response_that_is_not_known_gives_one_step():
    data = series(90)
    res = sg.sr("y1 ~ x1 + y1.shift(1)", data[:80])
    found = res.forecast(data[80:].drop(columns="y1")).predicted_mean
    assert found.notna().tolist() == [True] + [False] * 9
    close(found[80], res.predict(data)[80])


def test_refusals(tmp_path):
    data = series()
    for res in (sg.sr(FORMULA, data), sg.sr(FORMULA, data, sigma="ar1").recalibrate(data)):
        with pytest.raises(ValueError, match="get_prediction"):
            res.forecast(data)
    with pytest.raises(ValueError, match="several rows"):
        sg.sr(FORMULA, data, sigma="ar1", groups=np.arange(300))
    for term in ("x1.rolling(3).skew()", "x1.shift(1).pipe(np.exp)"):
        with pytest.raises(ValueError, match="saved formula cannot"):
            sg.sr(f"y1 ~ {term}", data).save(tmp_path / "model.json")


def test_doubt_about_rho_widens_a_forecast_after_a_large_error():
    steps, none = np.array([[1.0], [2.0], [5.0]]), np.zeros((3, 1))
    variance = carried(Last(steps, none + 4, none), 0.7, 0.01, np.zeros(1), none)[1]
    rhos = np.random.default_rng(0).normal(0.7, 0.01, 100_000)
    close(variance, np.var(4 * rhos**steps, axis=1), 0.02)


def test_the_variance_of_a_forecast_is_that_of_simulated_ones():
    """Two rows' fitted values err together, so much of the error in b cancels."""
    rho, likeness, steps = 0.9, 0.8, np.array([[1.0], [3.0]])
    last = Last(steps, np.zeros((2, 1)), np.full((2, 1), 4.0))
    _, variance, to_come = carried(last, rho, 0.0, np.array([likeness]), np.full((2, 1), 9.0))
    shocks = np.random.default_rng(0).normal(size=(2, 200_000, 4))
    shocks[0, :, 1:] *= np.sqrt(1 - likeness**2)
    shocks[1, :, 1:] *= np.sqrt(1 - rho**2)
    fitted, noise = (signal.lfilter([1], [1, -c], e) for c, e in zip((likeness, rho), shocks))
    for i, h in enumerate([1, 3]):
        close(variance[i], np.var(3 * fitted[:, h] - rho**h * 2 * fitted[:, 0]), 0.02)
        close(to_come[i], np.var(noise[:, h] - rho**h * noise[:, 0]), 0.02)


@pytest.mark.parametrize("gap", [1, 2])
def test_the_excess_at_each_horizon_is_that_of_the_errors_own_autocorrelation(gap):
    ar = [1, -1.3, 0.4]
    acf = sm.tsa.ArmaProcess(ar).acf(9)
    errors = signal.lfilter([1], ar, np.random.default_rng(0).normal(size=40_000))[::gap, None]
    rows, rho, h = np.arange(len(errors)), acf[1], np.arange(gap, 9, gap)
    found = excess_by_horizon(errors, np.maximum(rows - 1, 0), gap * np.minimum(rows, 1), rho)
    expected = (1 - 2 * rho**h * acf[h] + rho ** (2 * h)) / (1 - rho ** (2 * h))
    close(found[h - 1, 0], expected / expected[0], 0.06)


@pytest.mark.parametrize("every", [2, 8, 16])
def test_a_plants_forecasts_hold_their_level_between_lab_results(every):
    data = dataset("field/debutanizer.csv.gz")
    lags = " + ".join(f"u{j}.shift({lag})" for j in range(1, 8) for lag in range(1, 25, 3))
    res, new = sg.sr(f"y ~ {lags}", data[:1197], sigma="ar1"), data[1197:]
    found = res.forecast(new.assign(y=new.y[::every]), one_step=True).conf_int(obs=True)
    assert new.y.between(found[0], found[1]).mean() > 0.88
    plain, robust = (sg.sr(f"y ~ {lags}", data[:1197], cov_type=kind) for kind in ("auto", "HAC"))
    close(robust.params, plain.params)


@pytest.mark.parametrize(("every", "rho"), [(2, 0.9), (4, 0.9), (8, 0.9), (3, -0.8)])
def test_rho_has_its_sign_where_results_come_every_few_rows(every, rho):
    for seed in range(6):
        data = series(800, rho, seed=seed)
        res = sg.sr(FORMULA, data.assign(y1=data.y1[::every]), sigma="ar1", weights="w")
        assert abs(res.sigma_params.estimate.item() - rho) < 0.12
