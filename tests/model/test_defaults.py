"""The default scaling, count and ridge fit, and rows in groups, against dense algebra."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.linear_model import Ridge

import sigmodels as sg
from tests import dense
from tests.studies.designs import Design, decaying, envelope
from tests.support import arrays, close, collinear, dataset, left_of

NAMES = {0: "none", 0.5: "pareto", 1: "unit variance"}


def in_units(n, p, r, seed, spread):
    frame = collinear(n, p, r, seed, noise=3)
    return frame * np.append(np.ones(r), np.geomspace(1, spread, p))


@pytest.mark.parametrize(("n", "p", "r"), [(30, 6, 1), (20, 30, 1), (30, 8, 2)])
def test_the_scaling_is_the_most_likely(n, p, r):
    chosen = set()
    for seed, spread in enumerate([1, 2, 3, 5, 8, 20, 100]):
        frame = in_units(n, p, r, seed, spread)
        (x, y), formula = arrays(frame), f"{left_of(frame)} ~ ."
        problems = {g: dense.Data(x / x.std(axis=0, ddof=1) ** g, y) for g in NAMES}
        evidence = {
            g: np.mean([dense.Ridge(d, j).log_evidence for j in range(r)])
            for g, d in problems.items()
        }
        for fit, margin in [(sg.ridge, 0), (sg.sr, 1.5)]:
            power = max(NAMES, key=lambda g: evidence[g] - margin * (g > 0))
            assert fit(formula, frame).settings["scale"] == NAMES[power]
        chosen.add(power)
    assert len(chosen) > 1


@pytest.mark.parametrize("n", [20, 90])
def test_pareto_scaling_is_done_again_in_each_fold(n):
    frame = in_units(n, 5, 1, 0, 30)
    res = sg.pls("y1 ~ .", frame, scale="pareto", ncomp=2, cv=2)
    by_hand = []
    for train, test in ((frame[n // 2 :], frame[: n // 2]), (frame[: n // 2], frame[n // 2 :])):
        units = np.append(1, train.std()[1:] ** 0.5)
        by_hand.extend(sg.pls("y1 ~ .", train / units, ncomp=2).predict(test / units))
    close(res.cv.predictions, by_hand)


def reference(data, j, y, groups=None, likely=None):
    """Return the reference's coefficients, its two penalties and its held-out error."""
    ridge = dense.Ridge(data, j)
    if groups is None and data.n >= 10 * data.p:
        mse = ridge.generalised_errors(ridge.y)
    else:
        mse = ridge.held_out_errors(y, np.arange(data.n) if groups is None else groups)
    penalties = likely or ridge.penalty, ridge.grid[mse.argmin()]
    return (
        np.mean([data.inverse(each) @ data.x.T @ ridge.y for each in penalties], axis=0),
        penalties,
        mse.min(),
    )


@pytest.mark.parametrize(
    ("n", "p", "r", "pooled"), [(20, 30, 1, 0), (26, 18, 1, 0), (30, 12, 2, 0), (30, 12, 2, 1)]
)
def test_the_test_stands_unless_its_error_is_5_percent_above_the_least(n, p, r, pooled):
    outcomes, options = set(), {"scale": False, "response_cov": "pooled" if pooled else "auto"}
    for seed in range(10):
        frame = collinear(n, p, r, seed, noise=1.6**seed / 2)
        formula, y = f"{left_of(frame)} ~ .", arrays(frame)[1]
        errors = np.zeros((9, r))
        for i in range(n):
            fold = sg.sr(formula, frame.drop(index=i), ncomp=0, groups=False, **options)
            coefs = [fold.update(ncomp=k).params.to_numpy() for k in range(9)]
            errors += (np.append(1, frame.iloc[i, r:]) @ np.reshape(coefs, (9, -1, r)) - y[i]) ** 2
        overall = errors.mean(axis=1) if pooled else stats.gmean(errors, axis=1)
        res = sg.sr(formula, frame, max_ncomp=8, **options)
        tested = res.update(select="test", max_ncomp=8).ncomp
        stands = overall[tested] <= 1.05 * overall.min()
        assert res.ncomp == (tested if stands else overall.argmin())
        assert (f"the test gives {tested}" in " ".join(str(res.summary()).split())) != stands
        outcomes.add(stands)
        if len(outcomes) == 2 and seed > 2:
            return
    pytest.fail("the test was never overruled, or never stood")


def test_with_ten_rows_for_each_predictor_the_test_is_not_checked():
    for n, checked in (49, True), (50, False):
        frame = collinear(n, 5, noise=0.5)
        res = sg.sr("y1 ~ .", frame, alpha=1e-300)
        assert res.update(select="test", alpha=1e-300).ncomp == 0 and bool(res.ncomp) == checked


def test_a_response_of_noise_does_not_outvote_a_real_one():
    meat = dataset("regression/spectra_tecator_fat.csv.gz")
    meat["noise"] = np.random.default_rng(0).normal(size=len(meat))
    alone = sg.sr("y ~ . - noise", meat[:140]).predict(meat[140:])
    beside = sg.sr("y + noise ~ .", meat[:140]).predict(meat[140:]).y
    assert np.std(beside - meat.y) < 1.15 * np.std(alone - meat.y)


@pytest.mark.parametrize("fit", [sg.sr, sg.pcr, sg.stepwise])
@pytest.mark.parametrize("n", [12, 40, 200])
def test_cov_type_changes_the_fit_only_if_the_test_is_asked_for(fit, n):
    differs = False
    for seed in range(5):
        frame = collinear(n, 8, seed=seed, noise=0)
        frame.y1 += np.random.default_rng(9).normal(size=n) * frame.x1**2
        plain = fit("y1 ~ .", frame)
        for res in fit("y1 ~ .", frame, cov_type="HC3"), plain.update(cov_type="HC3"):
            close(res.params, plain.params)
        tested = res.update(select="test")
        assert tested.directions.retained.equals(tested.directions.pvalue < 0.1)
        differs |= tested.ncomp != plain.ncomp
    assert differs


def test_the_interval_allows_for_the_count_having_been_checked():
    frame = collinear(30, 20, seed=8, noise=4)
    res = sg.sr("y1 ~ .", frame, scale=False)
    squared = np.array([res.update(ncomp=k).cv.resid ** 2 for k in range(len(res.cv.rmsep))])
    chosen = (squared.sum(axis=1, keepdims=True) - squared).argmin(axis=0)
    optimism = squared[chosen, np.arange(30)].sum() / squared.sum(axis=1).min()
    widths = [each.get_prediction().se_obs.mean() for each in (res, res.update(ncomp=res.ncomp))]
    assert res.settings["selection"] == "test" and optimism > 1.05
    close(widths[0] / widths[1], np.sqrt(optimism), 0.02)


def test_held_out_errors_cannot_choose_a_penalty_that_explodes():
    data = dataset("regression/spectra_kernels.csv.gz")
    rng = np.random.default_rng(0)
    for shuffled in (data.iloc[rng.permutation(len(data))] for _ in range(40)):
        assert np.std(sg.ridge("y ~ .", shuffled[:100]).predict(shuffled[100:]) - shuffled.y) < 0.8


@pytest.mark.parametrize(("n", "p"), [(20, 30), (30, 8), (60, 5), (30, 1)])
def test_ridge(n, p, tmp_path):
    frame = collinear(n, p, 2, noise=3)
    (x, y), res = arrays(frame), sg.ridge("y1 + y2 ~ .", frame, scale=False)
    data = dense.Data(x, y)
    for j, name in enumerate(["y1", "y2"]):
        coef, penalties, _ = reference(data, j, y[:, j])
        to_coef = np.mean([data.inverse(each) @ data.x.T for each in penalties], axis=0)
        hat, one = data.x @ to_coef, res.update(cov_type="linearized")[name]
        close(one.params[1:], coef)
        close([one.df_model, one.df_resid], [np.trace(hat), np.sum((np.eye(n - 1) - hat) ** 2)])
        close(one.cov_params().iloc[1:, 1:], one.scale * to_coef @ to_coef.T)
        close(one.scores @ one.y_loadings.T + y[:, j].mean(), one.fittedvalues)
    res.save(tmp_path / "model.json")
    for other in (sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        assert str(other.summary()) == str(res.summary()) and "penalty" in str(res.summary())
        close(
            other.get_prediction(frame).summary_frame(), res.get_prediction(frame).summary_frame()
        )
    assert sg.compare(res, sg.sr("y1 + y2 ~ .", frame)).method.iloc[0] == "Ridge Regression"


@pytest.mark.parametrize("p", [4, 40])
def test_ridge_at_a_given_penalty_is_scikit_learns(p):
    frame = collinear(30, p).assign(w=np.linspace(1, 3, 30))
    (x, y), res = arrays(frame), sg.ridge("y1 ~ .", frame, penalty=7.0, weights="w", cv=2)
    theirs = Ridge(7.0).fit(x, y[:, 0], frame.w)
    close(res.params, [theirs.intercept_, *theirs.coef_])
    close(res.cv.predictions[15:], Ridge(7.0).fit(x[:15], y[:15, 0], frame.w[:15]).predict(x[15:]))
    close(res.update(ncomp=0).params[1:] + 1, np.ones(p))


def scans(samples, p, sizes, seed=0):
    frame = collinear(samples, p, 1, seed, noise=2)
    groups = np.repeat(np.arange(samples), np.resize(sizes, samples))
    noise = np.random.default_rng(seed + 1).normal(size=(len(groups), p)) * 0.1
    return frame.iloc[groups].reset_index(drop=True) + np.column_stack([0 * groups, noise]), groups


@pytest.mark.parametrize("p", [4, 40])
@pytest.mark.parametrize("given_as", ["groups", "cv", None])
def test_replicates_are_tested_by_their_means(p, given_as):
    frame, groups = scans(20, p, [2, 3, 9])
    options = {"ncomp": 2, "scale": False}
    res = sg.sr("y1 ~ .", frame, **options, **({given_as: groups} if given_as else {}))
    means = sg.sr("y1 ~ .", frame.groupby(groups).mean(), **options)
    close(res.params, sg.sr("y1 ~ .", frame, groups=False, **options).params)
    close(res.directions[["tau", "pvalue"]], means.directions[["tau", "pvalue"]])
    assert res.cov_type == means.cov_type and res.settings["groups"]["count"] == 20
    if p == 4:
        close(res.params_unbiased[1:], means.params_unbiased[1:])
        close(res.conf_int()[1:], means.conf_int()[1:])
        x = arrays(frame)[0].mean(axis=0)
        variance = means.update(ncomp=4).scale * np.sum(np.bincount(groups) ** 2) / len(frame) ** 2
        close(res.t_test(np.append(1, x)).sd, np.sqrt(variance))


@pytest.mark.parametrize(("p", "sizes"), [(30, [2, 3]), (4, [12, 1])])
def test_with_replicates_whole_samples_are_left_out(p, sizes):
    frame, groups = scans(16, p, sizes)
    (x, y), n = arrays(frame), len(frame)
    data, between = (
        dense.Data(x, y),
        dense.Ridge(dense.Data(*arrays(frame.groupby(groups).mean())), 0),
    )
    coef, penalties, _ = reference(data, 0, y[:, 0], groups, between.penalty * n / 16)
    close(sg.ridge("y1 ~ .", frame, scale=False).params[1:], coef)

    res, ridge = sg.sr("y1 ~ .", frame, scale=False, ncomp=2, cv=groups), dense.Ridge(data, 0)
    ridge.use(stats.gmean(penalties))
    factors = 1 + np.concatenate(
        [ridge.held_out_leverage(groups != g, groups == g) for g in range(16)]
    )
    studentized, distance = res.cv.resid**2 / factors, res.params[1:].to_numpy() - ridge.coef
    measured = studentized.mean()
    variance = max(
        measured - np.mean((data.rows @ distance) ** 2 / factors), min(measured, between.variance)
    )
    new = data.rows[:3]
    error = (
        variance * (1 + ridge.leverage(new))
        + min(measured / between.variance, 1) * (new @ distance) ** 2
    )
    by_group = studentized.groupby(groups).mean()
    df = min(2 * 16 * by_group.mean() ** 2 / by_group.var(ddof=0), n - 1)
    found = res.get_prediction(frame[:3]).summary_frame()
    close(found.obs_ci_upper - found["mean"], stats.t.ppf(0.975, df) * np.sqrt(error), 1e-6)
    close(res.prediction_error, np.sqrt(np.mean(res.cv.resid**2)))


@pytest.mark.parametrize("size", [3, 12])
def test_a_few_labelled_folds_are_whitened_by_their_correlation(size):
    groups = np.repeat(np.arange(8), size)[1:]
    frame = collinear(len(groups), 3).assign(y1=lambda d: d.y1 + 3 * np.sin(groups * 2.0))
    x, y = arrays(frame)

    def gls(rho):
        return sm.GLS(
            y, sm.add_constant(x), (1 - rho) * np.eye(len(x)) + rho * (groups[:, None] == groups)
        ).fit()

    def deviance(rho):
        fit = gls(rho)
        log_dets = (np.linalg.slogdet(m)[1] for m in (fit.model.sigma, fit.normalized_cov_params))
        return fit.df_resid * np.log(fit.ssr) + next(log_dets) - next(log_dets)

    theirs = gls(optimize.minimize_scalar(deviance, bounds=(0, 0.999)).x)
    res = sg.sr("y1 ~ .", frame, cv=groups)
    slopes = res.t_test(np.eye(4)[1:])
    close(slopes.effect, theirs.params[1:], 1e-3)
    close(slopes.sd, theirs.bse[1:], 1e-2)
    close(res.directions.tau[1] / 3, theirs.fvalue, 1e-2)
    assert slopes.df_denom == 7
    assert sg.sr("y1 ~ .", frame, groups=groups).cov_type == "cluster"
    shuffled = np.random.default_rng(0).permutation(groups)
    close(sg.sr("y1 ~ .", frame, cv=shuffled, ncomp=3).bse, gls(0).bse)
    close(sg.sr("y1 ~ .", frame, groups=groups, cov_type="classical", ncomp=3).bse, gls(0).bse)


@given(st.integers(0, 10**6), st.sampled_from([5, 60]))
def test_replicates_are_found_in_any_order_and_units(seed, p):
    frame, _ = scans(15, p, [3, 4], seed % 100)
    shuffled = frame.sample(frac=1, random_state=seed) * np.geomspace(1, 1e4, p + 1)
    res = sg.sr("y1 ~ .", shuffled, ncomp=1)
    assert res.settings["groups"] == {"count": 15, "origin": "found"}
    folds = res.cv.splits
    assert sum(shuffled.y1.iloc[test].nunique() for test in folds.tests) == 15 == len(folds)


def test_ties_in_the_response_are_not_replicates_but_copies_are():
    frame = collinear(200, 6).assign(y1=lambda d: d.y1.round())
    for data in (frame, frame.assign(y1=frame.y1 > 3), frame.round(-1)):
        assert sg.sr("y1 ~ .", data).settings["groups"] == "none"
    assert sg.sr("y1 ~ .", pd.concat([frame, frame[:7]])).settings["groups"] == "none"  # harmless
    doubled = pd.concat([frame, frame[:15]])
    assert sg.sr("y1 ~ .", doubled).settings["groups"]["count"] == 200
    assert sg.sr("y1 ~ .", doubled).update(select="test").settings["groups"]["count"] == 200
    assert sg.sr("y1 ~ .", doubled, groups=False).settings["groups"] == "none"
    with pytest.raises(ValueError, match="splits some of the groups"):
        sg.sr("y1 ~ .", frame, groups=np.arange(200) // 2, cv=np.arange(200) % 5)


def test_default_folds_see_every_part_of_a_sorted_file():
    frame = collinear(100, 4).sort_values("y1")
    tests = sg.pls("y1 ~ .", frame, ncomp=1).cv.splits.tests
    assert tests[3].tolist() == [6, 7, 26, 27, 46, 47, 66, 67, 86, 87]


def test_the_expected_error_with_ample_rows_and_where_it_would_be_slow():
    res = sg.sr("y1 ~ .", collinear(200, 4), ncomp=2)
    close(res.prediction_error, np.sqrt(res.scale * (1 + (1 + res.df_model) / 200)))
    assert np.isnan(sg.envelope("y1 ~ .", collinear(30, 4)).prediction_error)


@pytest.mark.parametrize("fit", [sg.sr, sg.stepwise])
def test_degrees_of_freedom_can_be_reported(fit):
    cars = dataset("awkward/cars93").select_dtypes("number").dropna()
    start = fit(f"`{cars.columns[1]}` ~ .", cars.drop(columns=cars.columns[[0, 2]]), scale=False)
    for res in (start.update(ncomp=k) for k in range(start.rank + 1)):
        assert res.ncomp <= res.df_model <= res.rank
        close(res.aic, 2 * (res.df_model + 1) - 2 * res.llf)
        close(
            1 - res.rsquared_adj,
            (1 - res.rsquared) * (res.nobs - 1) / (res.nobs - 1 - res.df_model),
        )


def test_an_envelope_does_not_overshoot_with_many_predictors():
    design = Design("", 80, 30, decaying, envelope(1))
    fits = [
        sg.envelope("y ~ x", design.draw(np.random.default_rng(s))[0], max_ncomp=4)
        for s in range(5)
    ]
    assert (
        np.median([res.ncomp for res in fits])
        == 1
        < np.median([res.update(select="bic").ncomp for res in fits])
    )


@pytest.mark.parametrize("n", [40, 41, 44])
def test_nearly_square_and_nearly_singular_data_predicts_as_well_as_ridge(n):
    ratios = []
    for rng in map(np.random.default_rng, range(10)):
        turn = np.linalg.qr(rng.normal(size=(40, 40)))[0]
        sources = rng.normal(size=(n + 500, 40))
        x = sources * np.geomspace(1, 1e-9, 40) @ turn
        y = sources[:, :8].sum(axis=1) + 0.5 * rng.normal(size=len(x))
        fits = (fit("y ~ x", {"x": x[:n], "y": y[:n]}) for fit in (sg.sr, sg.ridge))
        ratios.append(np.divide(*(np.std(res.predict({"x": x[n:]}) - y[n:]) for res in fits)))
    assert np.mean(ratios) < 1.1 and max(ratios) < 1.3
