"""Binomial and Poisson models, against statsmodels and their definitions."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import sigmodels as sg
from sigmodels.families.families import Binomial
from sigmodels.families.scoring import leave_one_out, scoring
from tests.support import METHODS, arrays, close, collinear, dataset, every_method

THEIRS = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}
families = pytest.mark.parametrize("family", THEIRS)


def outcomes(family, n=400, p=4, seed=0):
    data, rng = collinear(n, p, seed=seed), np.random.default_rng(seed + 1)
    eta, t = (data.y1 - data.y1.mean()) / data.y1.std(), rng.uniform(1, 3, n)
    y = (
        rng.binomial(1, special.expit(eta))
        if family == "binomial"
        else rng.poisson(t * np.exp(eta / 2))
    )
    return data.assign(y1=y, t=t)


@families
@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"restricted"}))
@pytest.mark.parametrize("n", [400, 45])
def test_every_direction_is_maximum_likelihood(name, family, n):
    data, formula = outcomes(family, n), "y1 ~ x1 + x2 + x3 + x4"
    res = METHODS[name](f"{formula} + offset(np.log(t))", data, family=family, ncomp=4)
    model = smf.glm(formula, data, family=THEIRS[family](), offset=np.log(data.t))
    theirs = model.fit(tol=1e-13)
    if family == "poisson" and theirs.pearson_chi2 > theirs.df_resid:
        theirs = model.fit(scale="X2", tol=1e-13)
    for member in (
        "params",
        "bse",
        "deviance",
        "null_deviance",
        "pearson_chi2",
        "resid_deviance",
        "resid_pearson",
        "scale",
        "fittedvalues",
        "df_resid",
    ):
        close(getattr(res, member), getattr(theirs, member), 1e-7)
    close(res.llf, model.fit().llf)
    close(res.aic, model.fit().aic)
    if family == "binomial":
        close(res.pvalues, theirs.pvalues, 1e-7)
        close(
            res.get_prediction(data).summary_frame().iloc[:, :4],
            theirs.get_prediction(data, offset=np.log(data.t)).summary_frame(),
            1e-7,
        )


def test_real_counts_and_births():
    for file, formula, family in [
        ("quine", "Days ~ Eth * Sex + Age + Lrn", "poisson"),
        ("birthwt", "low ~ age + lwt + C(race) + smoke + ht", "binomial"),
    ]:
        data = dataset(f"awkward/{file}")
        theirs = smf.glm(formula, data, family=THEIRS[family]()).fit()
        res = sg.pls(formula, data, family=family, ncomp=len(theirs.params) - 1, noise_variance=1)
        close(res.params, theirs.params)
        close(res.conf_int(), theirs.conf_int(), 1e-5)


def test_shares_have_trials_as_weights():
    data, rng = outcomes("binomial", 100), np.random.default_rng(0)
    data["n"] = rng.integers(5, 30, 100)
    data["s"] = rng.binomial(data.n, special.expit(data.x1 / 3))
    res = sg.sr(
        "I(s / n) ~ x1 + x2", data, family="binomial", weights="n", ncomp=2, noise_variance=1
    )
    theirs = smf.glm("s + I(n - s) ~ x1 + x2", data, family=THEIRS["binomial"]()).fit()
    close([*res.params, *res.bse, res.llf], [*theirs.params, *theirs.bse, theirs.llf])
    frame = res.get_prediction(data).summary_frame()
    plain = stats.binom.ppf([[0.025], [0.975]], data.n, frame["mean"]).T
    assert abs(frame.iloc[:, 4:].to_numpy() * data[["n"]].to_numpy() - plain).max() < 1.001


@families
def test_robust_covariances_are_statsmodels(family):
    data, groups = outcomes(family), np.arange(400) // 8
    model = smf.glm("y1 ~ x1 + x2", data, family=THEIRS[family]())
    res = sg.sr("y1 ~ x1 + x2", data, family=family, ncomp=2, cov_type="HC0")
    close(res.bse, model.fit(cov_type="HC0").bse, 1e-6)
    res = sg.sr("y1 ~ x1 + x2", data, family=family, ncomp=2, groups=groups)
    close(res.bse, model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse, 1e-6)


@families
def test_fewer_directions_are_maximum_likelihood_on_their_scores(family):
    data = outcomes(family)
    res = sg.sr("y1 ~ . - t", data, family=family, ncomp=2)
    theirs = sm.GLM(data.y1, sm.add_constant(res.scores), THEIRS[family]()).fit()
    close(res.fittedvalues, theirs.fittedvalues, 1e-7)
    close(res.update(ncomp=0).fittedvalues, np.full(400, data.y1.mean()))
    close(res.predict(data, which="linear"), THEIRS[family]().link(res.predict(data)))


def test_the_first_test_is_raos():
    data = outcomes("poisson")
    res = sg.sr("y1 ~ . - t + offset(np.log(t))", data, family="poisson", noise_variance=1)
    null = sm.GLM(data.y1.values, np.ones(400), THEIRS["poisson"](), exposure=data.t.values).fit()
    close(res.directions.tau[1], null.score_test(exog_extra=arrays(data)[0])[0], 1e-6)


@families
def test_separated_outcomes_get_firths_estimate(family):
    data = outcomes(family, 30, 2)
    data["y1"] = (data.x1 > data.x1.median()) if family == "binomial" else data.y1
    data["rare"] = 1.0 * (np.arange(30) < 4)
    data.loc[:3, "y1"] = data.y1.dtype.type(0)
    res = sg.pls("y1 ~ x1 + rare", data, family=family, ncomp=2)
    model = sm.GLM(1.0 * data.y1, res.model.exog, THEIRS[family]())
    best = optimize.minimize(
        lambda b: -model.loglike(b, 1) - np.linalg.slogdet(-model.hessian(b, 1))[1] / 2,
        np.zeros(3),
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-12, "maxiter": 5000},
    )
    close(res.params, best.x, 1e-3)
    assert np.isfinite(res.conf_int()).all(axis=None)


@families
@pytest.mark.parametrize("p", [6, 80])
def test_ridge_with_a_penalty_maximises_the_penalised_likelihood(family, p):
    data = outcomes(family, 50, p)
    res = sg.ridge("y1 ~ . - t", data, family=family, penalty=5.0)
    close((data.y1 - res.fittedvalues) @ res.model.exog, 5.0 * np.append(0, res.coef), 2e-3)


def test_one_step_without_a_row_is_nearly_the_fit_without_it():
    x, y = arrays(outcomes("binomial", 80, 10))
    own, penalty = Binomial(y[:, 0] * 1.0, np.ones(80), np.zeros(80)), np.full(10, 8.0)
    fit = scoring(x, own, np.zeros(10), penalty, 1e-8)
    without = [
        x[i]
        @ scoring(np.delete(x, i, 0), own.take(np.arange(80) != i), fit.coef, penalty, 1e-8).coef
        for i in range(80)
    ]
    close(leave_one_out(x, own, fit.eta, penalty)[0] - fit.eta, without - fit.eta, 0.05)


@families
def test_cross_validation_is_the_deviance_of_each_folds_own_fit(family):
    data, folds, formula = outcomes(family), np.arange(400) % 3, "y1 ~ . - t + offset(np.log(t))"
    res = sg.sr(formula, data, family=family, ncomp=2, cv=folds, groups=False, scale=True)
    held_out = np.empty(400)
    for own in (folds == fold for fold in range(3)):
        held_out[own] = sg.sr(formula, data[~own], family=family, ncomp=2, scale=True).predict(
            data[own]
        )
    close(res.cv.predictions, held_out, 2e-3)
    close(res.cv.rmsep.iloc[2] ** 2, THEIRS[family]().deviance(data.y1, held_out) / 400, 1e-4)


def test_with_many_rows_the_folds_take_the_working_fit_as_it_is():
    data, folds = outcomes("binomial", 9000, 8), np.arange(9000) % 3
    res = sg.sr("y1 ~ . - t", data, family="binomial", ncomp=4, cv=folds, groups=False, scale=False)
    own = sg.sr("y1 ~ . - t", data[folds > 0], family="binomial", ncomp=4, scale=False)
    close(res.cv.predictions[folds == 0], own.predict(data[folds == 0]), 2e-3)


@every_method
@families
@pytest.mark.parametrize("shape", [(120, 5), (30, 50)], ids=str)
def test_every_member_works_and_is_saved(fit, family, shape, tmp_path):
    data = outcomes(family, *shape).drop(columns="t")
    res = fit("y1 ~ .", data, family=family)
    frame = res.get_prediction(data).summary_frame()
    assert np.isfinite(frame).all(axis=None) and np.isfinite(res.params).all()
    assert (frame.iloc[:, 2:] >= 0).all(axis=None) and (frame.mean_ci_lower <= frame["mean"]).all()
    assert np.isfinite([*res.leverage, *res.studentized_resid, *res.cv.rmsep.y1]).all()
    close(res.validate(data).table.rmsep, np.sqrt(np.mean(res.resid**2)))
    res.save(tmp_path / "model.json")
    for other in (sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        close(other.get_prediction(data).summary_frame(), frame)
        assert str(other.summary()) == str(res.summary())


def test_overdispersed_counts_have_intervals_that_hold(tmp_path):
    data, rng = outcomes("poisson", 3000), np.random.default_rng(0)
    data["y1"] = rng.poisson(rng.gamma(data.t * np.exp(3 + data.x1 / 5) / 4, 4))
    res = sg.sr("y1 ~ x1 + x2 + offset(np.log(t))", data[:1000], family="poisson")
    res.save(tmp_path / "model.json")
    frame = sg.load(tmp_path / "model.json").get_prediction(data[1000:]).summary_frame()
    close(res.scale, 5, 0.15)
    assert 0.94 < data.y1[1000:].between(frame.obs_ci_lower, frame.obs_ci_upper).mean() < 0.97
    close(res.predict(data.assign(t=2 * data.t)), 2 * res.predict(data))


@given(st.integers(0, 10**6), st.sampled_from([4, 50]))
def test_swapping_success_and_failure_changes_only_signs(seed, p):
    data = outcomes("binomial", 40, p, seed).drop(columns="t")
    one, other = (
        sg.sr("y1 ~ .", d, family="binomial", ncomp=2) for d in (data, data.assign(y1=1 - data.y1))
    )
    close(other.params, -one.params, 1e-5)


def test_a_level_with_no_events_is_not_made_certain():
    data = outcomes("binomial", 80, 12).assign(g=["rare"] * 3 + ["common"] * 77)
    data.loc[:2, "y1"] = 0
    assert 0.01 < sg.sr("y1 ~ . - t", data, family="binomial").predict(data[:3]).mean() < 0.3


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x1 ~ x2", {"family": "poisson"}, "must be 0 or more, but 'x1' is"),
        ("y1 ~ x2", {"family": "binomial"}, "0 or 1, or a share"),
        ("I(0 * y1) ~ x2", {"family": "poisson"}, "in every row"),
        ("y1 + t ~ x2", {"family": "binomial"}, "cbind.successes, failures"),
        ("C(y1) ~ x2", {"family": "poisson"}, "leave out family"),
        ("y1 ~ x2", {"family": "poisson", "sigma": "ar1"}, "no sigma"),
        ("y1 ~ x2", {"family": "poisson", "cov_type": "jackknife"}, "for a linear model"),
        ("y1 ~ spectrum(.)", {"family": "poisson"}, "takes no family"),
        ("C(y1 > 2) ~ x1 + offset(t)", {}, "classes take no offset"),
        ("y1 ~ x1:offset(t)", {"family": "poisson"}, "term of its own"),
        ("y1 ~ x1", {"family": "gamma"}, "family must be one of"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        sg.sr(formula, outcomes("poisson"), **options)


def test_a_wild_new_row_gets_a_wide_interval():
    data = outcomes("poisson")
    frame = (
        sg.sr("y1 ~ x1", data, family="poisson")
        .get_prediction(data[:4].assign(x1=[-999, 60, 200, 999]))
        .summary_frame()
    )
    assert (frame.obs_ci_lower <= frame["mean"]).all()
    assert frame.obs_ci_upper[0] > 5 * frame["mean"][0] > 1e20


def test_a_few_events_do_not_make_noise_significant():
    data = outcomes("poisson", 80).assign(y1=1 * (np.arange(80) == 3))
    res = sg.sr("y1 ~ . - t", data, family="poisson")
    assert res.scale == 1 and res.t_test(np.eye(5)[1:]).pvalue.min() > 0.01


def test_a_new_share_has_the_variance_asked_for():
    levels = (np.arange(2000)[:, None] + 0.5) / 2000
    shares = Binomial.quantiles(levels, *np.array([[0.3], [0.03], [25.0]]))
    close([shares.mean(), 10 * shares.var()], [0.3, 0.3], 0.005)


@pytest.mark.parametrize("fit", [sg.sr, sg.pls])
def test_later_tests_are_raos_at_the_fit_that_is_reported(fit):
    votes = sm.datasets.anes96.load_pandas().data
    formula = "vote ~ fixed(selfLR) + ClinLR + DoleLR + PID + age + educ + income"
    res = fit(formula, votes, family="binomial", ncomp=3)
    x = res.model.exog
    for count in 1, 2, 3:
        mean = res.update(ncomp=count).predict().to_numpy()
        score = x.T @ (votes.vote - mean)
        rao = score @ np.linalg.solve(x.T * (mean * (1 - mean)) @ x, score)
        close(res.directions.tau[count + 1], rao, 1e-5)


def test_the_summary_says_that_outcomes_are_separated():
    data = outcomes("binomial", 40, 2)
    fits = (
        sg.sr("y1 ~ fixed(x1 + x2)", each, family="binomial")
        for each in (data, data.assign(y1=data.x1 > data.x1.median()))
    )
    mixed, apart = (" ".join(str(res.summary()).split()) for res in fits)
    assert "separate the outcomes" not in mixed
    assert "separate the outcomes" in apart and "tested on groups" not in apart


@families
def test_a_term_has_raos_score_test(family):
    data = outcomes(family).assign(offset=lambda d: np.log(d.t))
    res = sg.sr("y1 ~ x1 + x2 + x3 + offset(offset)", data, family=family, noise_variance=1)
    null = smf.glm("y1 ~ x1 + x3", data, family=THEIRS[family](), offset=data.offset).fit(tol=1e-13)
    theirs = null.score_test(data[["x2"]].to_numpy())
    close(res.anova().statistic["x2"], theirs.statistic, 1e-6)
    smaller = sg.sr("y1 ~ x1 + x3 + offset(offset)", data, family=family, noise_variance=1)
    close(sg.anova(smaller, res).statistic.iloc[-1], theirs.statistic, 1e-6)


def test_a_region_is_what_raos_test_does_not_reject():
    data = outcomes("binomial", 80, 2)
    res, inside = sg.sr("y1 ~ x1 + x2", data, family="binomial"), set()
    x = arrays(data)[0]
    for step in np.linspace(0.3, 3, 28):
        point = step * res.params_unbiased.to_numpy()[1:]
        null = sm.GLM(data.y1, np.ones(80), sm.families.Binomial(), offset=x @ point).fit()
        expected = null.score_test(x).pvalue.item() > 0.05
        assert res.conf_region().contains(point) == expected
        inside.add(expected)
    assert inside == {True, False}


def test_classes_that_are_nearly_separable_are_plainly_different():
    data = dataset("field/cachexia.csv.gz")
    res = sg.sr("y ~ .", np.log(data.iloc[:, 3:]).assign(y=data["Muscle loss"]))
    assert res.f_pvalue == pytest.approx(res.directions.pvalue[1]) and res.f_pvalue < 1e-5


def test_very_skewed_counts_are_not_related_to_skewed_predictors():
    rng, rejected = np.random.default_rng(0), np.zeros(2)
    for _ in range(60):
        x, y = rng.lognormal(size=(100, 12)), rng.poisson(rng.lognormal(0, 2, 100))
        res = sg.sr("y ~ x", {"x": x, "y": y}, family="poisson", ncomp=0)
        rejected += [len(res.significant_sets()) > 0, not res.conf_region().contains(np.zeros(12))]
    assert rejected.max() <= 6
