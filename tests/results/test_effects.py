"""Coefficients' rows, tests of terms, and statsmodels' names, against statsmodels itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.diagnostic import linear_rainbow

import sigmodels as sg
from tests.support import ar1_matrix, arrays, close, collinear, dataset, every_method


def trial(n=90, p=4, r=1, seed=0):
    rng = np.random.default_rng([seed, 1])
    data = collinear(n, p, r, seed, noise=3)
    data = data.assign(g=rng.choice(list("abc"), n), h=rng.choice(["u", "v"], n))
    return data.assign(
        y1=data.y1 + 2 * (data.g == "b"), w=rng.uniform(1, 3, n), k=np.arange(n) // 6
    )


@given(st.integers(0, 10**6), st.integers(0, 5), st.sampled_from([0.01, 0.05, 0.3]))
def test_a_row_is_least_squares_own(seed, ncomp, alpha):
    data = collinear(25, 6, seed=seed, noise=3)
    res = sg.sr("y1 ~ fixed(x1) + x2 + ... + x6", data, ncomp=ncomp)
    ols = smf.ols("y1 ~ x1 + x2 + x3 + x4 + x5 + x6", data).fit()
    low, high = res.conf_int(alpha).to_numpy().T
    close(res.conf_int(alpha), ols.conf_int(alpha))
    close(res.cov_params(), ols.cov_params())
    close(res.params["x1"], ols.params["x1"])
    theirs = np.c_[ols.params, ols.bse, ols.tvalues, ols.pvalues, ols.conf_int(alpha)]
    np.testing.assert_allclose(res.tidy(alpha).iloc[:, 2:], np.c_[res.params, theirs], 1e-8)
    assert ((res.pvalues < alpha) == ((low > 0) | (high < 0))).all()
    close(res.t_test("x1 = x2").tvalue, ols.t_test("x1 = x2").tvalue)
    close(res.f_test("x1 = 1, x2").pvalue, ols.f_test("x1 = 1, x2").pvalue)


def test_a_real_effect_is_found_though_shrinking_gives_it_the_wrong_sign():
    data = collinear(200, 2).assign(x2=lambda d: d.x1 + 0.2 * d.x2)
    data["y1"] = 5 * data.x1 - 3 * data.x2 + np.sin(np.arange(200))
    res = sg.sr("y1 ~ .", data, ncomp=1)
    assert res.params["x2"] > 0 > res.conf_int().loc["x2", 1] and res.pvalues["x2"] < 1e-6
    shown = dict(zip(res.summary().tables[-1].head, res.summary().tables[-1].body[-1]))
    assert float(shown["shrunk"]) > 0 > float(shown["least squares"])


@every_method
@pytest.mark.parametrize(
    "right", ["g * x1 + x2 + x3", "g * h + x1 * x2 + x3", "g + bs(x1, 4) + x2"]
)
def test_anova_is_of_type_2_whatever_the_count(fit, right):
    data = trial()
    theirs = sm.stats.anova_lm(smf.wls(f"y1 ~ {right}", data, data.w.to_numpy() > 0).fit(), typ=2)
    found = fit(f"y1 ~ {right}", data, ncomp=1).anova().loc[theirs.index[:-1]]
    close(found[["df", "statistic"]], theirs[["df", "F"]][:-1])
    np.testing.assert_allclose(found.pvalue, theirs["PR(>F)"][:-1], 1e-8)


def test_a_range_is_one_term_and_models_are_compared_by_what_one_adds():
    data = trial()
    small, big = (
        smf.wls(f, data, weights=data.w).fit() for f in ("y1 ~ g+x1", "y1 ~ g+x1+x2+x3+x4")
    )
    f, pvalue, df = big.compare_f_test(small)
    ours = [sg.sr(f"y1 ~ g + x1{more}", data, weights="w") for more in ("", " + x2 + ... + x4")]
    close(sg.anova(*ours), [df, big.df_resid, f, pvalue])
    written = sg.sr("y1 ~ g + x1 + (x2 + ... + x4)", data, weights="w").anova()
    close(written.loc["x2 + ... + x4"], [df, big.df_resid, f, pvalue])
    with pytest.raises(ValueError, match="all the terms of the smaller"):
        sg.anova(sg.sr("y1 ~ h", data, weights="w"), ours[1])
    with pytest.raises(ValueError, match="rows"):
        sg.anova(sg.sr("y1 ~ g", data[1:], weights="w"), ours[1])
    with pytest.raises(KeyError, match="not one of the terms"):
        ours[0].anova("x9")


def test_a_smaller_model_may_be_coded_otherwise():
    data, formulas = trial(), ("y1 ~ I(x1 + x2) + I(g == 'b')", "y1 ~ x1 + x2 + g")
    small, big = (smf.ols(each, data).fit() for each in formulas)
    found = sg.anova(*(sg.sr(each, data) for each in formulas))
    close(found[["statistic", "pvalue", "df"]], big.compare_f_test(small))


def test_dependent_terms_are_tested_on_what_they_add():
    data = trial().assign(x5=lambda d: d.x1 + d.x2)
    found = sg.sr("y1 ~ x1 + (x2 + ... + x5)", data).anova()
    small, big = (smf.ols(f, data).fit() for f in ("y1 ~ x1", "y1 ~ x1 + x2 + x3 + x4"))
    assert found.df.iloc[0] == 0 and np.isnan(found.pvalue.iloc[0])
    close(found.iloc[1][["statistic", "pvalue", "df"]], big.compare_f_test(small))


def test_several_responses_are_tested_together_as_in_manova():
    data = trial(r=3)
    res = sg.sr("y1 + y2 + y3 ~ g + x1 + x2", data)
    theirs = MANOVA.from_formula("y1 + y2 + y3 ~ g + x1 + x2", data).mv_test()
    for term in ("g", "x1", "x2"):
        row = theirs[term]["stat"].loc["Hotelling-Lawley trace"]
        close(res.anova().loc[term], row[["Num DF", "Den DF", "F Value", "Pr > F"]])
        close(res.anova().pvalue[term], row["Pr > F"])
    close(res.f_test("x2 = 0").pvalue, row["Pr > F"])
    close(res["y2"].anova(), sg.sr("y2 ~ g + x1 + x2", data).anova())


ROBUST = [
    *((f"HC{i}", {}) for i in range(4)),
    ("cluster", {}),
    ("cluster", {"use_correction": False}),
    ("HAC", {"maxlags": 3}),
    ("HAC", {"maxlags": 0, "use_correction": True}),
]


@pytest.mark.parametrize(("kind", "keywords"), ROBUST)
@pytest.mark.parametrize("weighted", [False, True])
def test_robust_errors_are_statsmodels(kind, keywords, weighted):
    data, formula = trial(), "y1 ~ g + x1 + x2 + x3"
    keywords = {**keywords, "groups": data.k} if kind == "cluster" else keywords
    weights = data.w**weighted
    theirs = smf.wls(formula, data, weights=weights).fit(cov_type=kind, cov_kwds=keywords or None)
    res = sg.sr(formula, data, weights=weights, cov_type=kind, cov_kwds=keywords, ncomp=3)
    close(res.cov_params(), theirs.cov_params())
    close(res.ols.bse, theirs.bse)
    allowed_for_bias = res.get_prediction().se_mean / theirs.get_prediction().se_mean
    assert 0.98 < allowed_for_bias.min() <= allowed_for_bias.max() < 1.25
    close(res.anova().statistic["g"], theirs.f_test("g[T.b], g[T.c]").fvalue)
    close(res.anova().pvalue[["x1", "x2"]], res.pvalues[["x1", "x2"]])
    close(res.f_test("g[T.b], g[T.c]").pvalue, res.anova().pvalue["g"])
    close(res.update(ncomp=1).t_test("x1").pvalue, res.pvalues["x1"])
    assert (res.pvalues >= theirs.pvalues).all()


def test_statsmodels_names():
    data, formula = trial(), "y1 ~ g * h + x1 + x2"
    res = sg.sr(formula, data, weights="w", ncomp=4)
    theirs = smf.wls(formula, data, weights=data.w).fit()
    for name in ("fvalue", "f_pvalue", "mse_resid", "resid_pearson", "condition_number"):
        close(getattr(res, name), getattr(theirs, name))
    close(res.predict(exog=data[:3]), theirs.predict(exog=data[:3]))
    for use_f in (True, False):
        ours, other = (
            each.wald_test("x1, x2 = 1", use_f=use_f, scalar=True) for each in (res, theirs)
        )
        close([ours.statistic, ours.pvalue], [other.statistic, other.pvalue])
    table = theirs.wald_test_terms(scalar=True).table
    close(res.wald_test_terms().table.loc[table.index], table)
    pairs = theirs.t_test_pairwise("g").result_frame
    pd.testing.assert_frame_equal(res.t_test_pairwise("g").result_frame, pairs)
    assert str(res.summary(title="Trial 7")).startswith("Trial 7")


def test_tools_that_assume_least_squares_are_sent_to_its_result():
    data, formula = trial(), "y1 ~ g * x1 + np.exp(x2 / 9) + x3"
    res, theirs = sg.sr(formula, data, ncomp=1), smf.ols(formula, data).fit()
    close(res.ols.params[theirs.params.index], theirs.params)
    close(res.ols.predict(data[:4]), theirs.predict(data[:4]))
    close(linear_rainbow(res.ols), linear_rainbow(theirs))
    table = sm.stats.anova_lm(theirs, typ=2)
    close(sm.stats.anova_lm(res.ols, typ=2).F[table.index[:-1]], table.F[:-1])
    with pytest.raises(AttributeError, match=r"res\.ols"):
        res.get_influence()
    x, y = arrays(data)
    p = ar1_matrix(len(x), 0.5)
    close(
        sg.sr("y1 ~ x1+...+x4", data, sigma=p).ols.bse, sm.GLS(y, sm.add_constant(x), p).fit().bse
    )


@pytest.mark.parametrize("p", [4, 120])
@pytest.mark.parametrize("options", [{}, {"groups": "k"}, {"cov_type": "HAC"}], ids=str)
def test_findings_survive_storage(p, options, tmp_path):
    data = trial(p=p, r=2)
    res = sg.sr(f"y1 + y2 ~ g + fixed(w) + x1 + ... + x{p}", data, **options)
    sets, summary = res.significant_sets(), str(res.summary())
    res.save(tmp_path / "model.json")
    for other in sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res)):
        assert str(other.summary()) == summary
        pd.testing.assert_frame_equal(other.anova(), res.anova())
        pd.testing.assert_frame_equal(other.significant_sets(), sets)
        pd.testing.assert_frame_equal(other.conf_int(), res.conf_int())
        with pytest.raises(ValueError, match="ask for it, then save"):
            other.significant_sets(0.2)


def test_a_fixed_term_is_listed_however_many_predictors_there_are():
    data = trial(60, 300).assign(y1=lambda d: d.x1 + 5 * d.w + np.sin(d.k * d.w))
    res = sg.sr("y1 ~ fixed(w) + x1 + ... + x300", data)
    (table,) = (t for t in res.summary(max_terms=0).tables if t.title.startswith("Fixed terms"))
    assert table.body[0][0] == "w" and res.pvalues["w"] < 1e-10
    assert res.bse.drop("w").isna().all() and np.isnan(res.t_test("x1").pvalue)
    with pytest.raises(ValueError, match="only fixed terms"):
        res.conf_region()
    assert res.conf_region(terms=["w"]).contains([5.0])


@pytest.mark.parametrize("p", [3, 60])
def test_a_term_that_varies_only_among_replicates_has_no_test(p):
    data = collinear(30, p)
    both = pd.concat([data.assign(probe="a"), (data + 0.01).assign(y1=data.y1, probe="b")])
    res = sg.sr("y1 ~ .", both, groups=np.tile(np.arange(30), 2))
    assert np.isnan(res.pvalues["probe[T.b]"]) and res.anova().df["probe"] == 0


def test_the_mixed_model_with_nothing_to_shrink_is_least_squares():
    res = sg.sr("y1 ~ fixed(x1) + g", trial(), cov_type="mixed")
    close(res.bse[1:], res.ols.bse[1:])


def test_a_plain_analysis_of_variance():
    res, theirs = sg.sr("y1 ~ g + h", trial()), smf.ols("y1 ~ g + h", trial()).fit()
    pd.testing.assert_frame_equal(
        *(each.t_test_pairwise("g").result_frame for each in (res, theirs))
    )
    close(res.f_test("g[T.b], h[T.v]").pvalue, theirs.f_test("g[T.b], h[T.v]").pvalue)


def test_chance_copies_in_a_factorial_are_not_replicates():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.choice(["a", "b"], (120, 4)), columns=list("ghkm"))
        data["y"] = np.round(rng.normal(0, 5, 120) + 20 * (seed % 2) * (data.g == "a"))
        assert sg.sr("y ~ .", data).settings["groups"] == "none"


def test_a_factor_whose_levels_are_the_clusters_has_no_robust_test():
    res = sg.sr("y1 ~ fixed(C(k) + w)", trial(), groups="k")
    assert res.pvalues.filter(like="C(k)").isna().mean() > 0.5 and np.isfinite(res.pvalues["w"])
    alone = sg.sr("y1 ~ g", trial(), groups="g")
    assert alone.pvalues.isna().all() and alone.anova().pvalue.isna().all()
    assert np.isnan(alone.t_test("g[T.b]").pvalue) and "cannot be tested" in str(alone.summary())


def departures(data, **options):
    found = sg.sr("y1 ~ fixed(t) + x1 + x2", data, **options).findings().departures
    return {each["kind"]: each for each in found}


def test_the_summary_reports_what_is_wrong_with_the_errors_and_only_that():
    rng, clean = np.random.default_rng(5), collinear(300, 2, noise=0).assign(t=np.arange(300) % 2)
    e, level = rng.normal(size=300), (clean.y1 - clean.y1.mean()) / clean.y1.std()
    drifting = pd.Series(e).ewm(alpha=0.3).mean()
    cases = {
        "autocorrelation": (drifting, {"cov_type": "HAC"}),
        "variance by level": (e * np.exp(level / 2), {"cov_type": "HC3"}),
        "variance by fixed terms": (e * (1 + 2 * clean.t), {"cov_type": "HC3"}),
        "outlier": (e + 9 * (clean.index == 17), {"subset": clean.index != 17}),
    }
    found = {}
    for kind, (errors, remedy) in cases.items():
        data = clean.assign(y1=clean.y1 + errors)
        found[kind] = departures(data)[kind]
        assert kind not in departures(data, **remedy)
    assert "row 17" in str(sg.sr("y1 ~ .", data).summary())
    close(
        found["outlier"]["size"],
        smf.ols("y1 ~ t+x1+x2", data).fit().outlier_test().iloc[17, 0],
        0.02,
    )
    close(found["autocorrelation"]["size"], drifting.autocorr(), 0.03)
    close(found["variance by fixed terms"]["size"], 3, 0.15)
    assert not departures(clean.assign(y1=clean.y1 + e))
    assert "sorted" in departures(clean.assign(y1=clean.y1 + 5 * e).sort_values("y1"))


def test_digits_and_markdown():
    data = collinear(p=2).rename(columns={"x1": "a|b *c* <i>"})
    res = sg.sr("y1 ~ .", data)
    assert f"{res.params['x2']:#.7g}" in str(res.summary(digits=7))
    lines = res.summary().as_markdown().splitlines()
    assert any(line.startswith(r"| a\|b \*c\* \<i\> | ") for line in lines)
    assert "| :-- | --: | --: | --: | --: | --: | --: |" in lines


def test_a_placebo_given_to_whole_chicks():
    chicks, rng = dataset("awkward/chickweight"), np.random.default_rng(0)
    pvalues = [
        sg.sr(
            "weight ~ fixed(placebo) + Time + C(Diet)",
            chicks.assign(placebo=rng.permutation(51)[chicks.Chick] % 2),
            groups="Chick",
            ncomp=1,
        )
        .t_test("placebo")
        .pvalue
        for _ in range(100)
    ]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.1 and np.mean(np.less(pvalues, 0.5)) > 0.35


def _treated_meat(n):
    meat = sg.datasets.tecator().drop_duplicates().sample(n, random_state=0)
    return meat.assign(t=(t := np.arange(n) % 2), y=meat.protein + t)


def test_an_effect_is_not_lost_as_the_rows_pass_the_predictors():
    formula = "y ~ fixed(t) + x001 + ... + x100"
    fits = {n: sg.sr(formula, _treated_meat(n)) for n in (100, 104, 112, 115)}
    assert [res.cov_type for res in fits.values()] == ["mixed"] * 4
    close(fits[115].bse[2:], fits[115].ols.bse[2:], 1e-5)
    for n in 104, 112:
        low, high = fits[n].conf_int().loc["t"]
        assert low < 1 < high and high - low < 1.3 * np.ptp(fits[100].conf_int().loc["t"])
    for res in fits[104].update(cov_type="classical"), fits[104].update(ncomp=100):
        close(res.t_test("t = 0").sd, res.ols.bse["t"], 1e-5)


def test_a_block_is_not_tested_on_a_few_residuals():
    res = sg.sr("y ~ x001 + ... + x100", _treated_meat(102))
    assert res.cov_type == "classical" and res.anova().pvalue.iloc[0] < 1e-6
    close(res.fvalue, res.ols.fvalue, 1e-3)


@pytest.mark.parametrize("left", ["y1", "y1 + y2"])
def test_type_3_test_of_a_factor_with_a_column_for_each_level(left):
    data = collinear(60, 3, 2).assign(g=np.arange(60) % 20)
    found = sg.sr(f"{left} ~ x1 + x2 + C(g)", data).wald_test_terms().table
    expected = sg.sr(f"{left} ~ x1 + x2 + fixed(C(g))", data).wald_test_terms().table
    close(found.loc["C(g)"], expected.loc["C(g)"])


def test_habits_from_other_software_work_or_say_what_to_write():
    data = collinear(60, 3).assign(g=np.resize(["a", "b", "c"], 60), batch=np.arange(60) // 5)
    data.loc[4, "x1"] = np.nan
    res = sg.sr(formula := "y1 ~ g + x1 + x2", data)
    assert res.conf_region(terms="g").center.index.tolist() == ["g[T.b]", "g[T.c]"]
    clustered = res.fit(cov_type="cluster", cov_kwds={"groups": data.dropna().batch})
    close(clustered.bse, sg.sr(formula, data, groups="batch").bse)
    for message, call in {
        "write ncomp=": lambda: sg.pls(formula, data, n_components=2),
        "x_loadings": lambda: res.loadings,
        "write snv": lambda: sg.sr("y1 ~ SNV(x1 + ... + x3)", data),
        "polyorder": lambda: sg.savgol(np.ones((2, 9)), 5, 1, 2),
        "fit its GLM": lambda: sg.sr("I(y1 > 0) ~ x2", data, family="binomial").get_margeff,
    }.items():
        with pytest.raises((TypeError, AttributeError, ValueError), match=message):
            call()


def test_a_known_variance_keeps_its_exact_tests_on_few_residuals():
    res = sg.sr("y ~ fixed(t) + x001 + ... + x100", _treated_meat(104), noise_variance=0.4)
    exact = res.update(cov_type="classical")
    assert res.cov_type == "classical"
    pd.testing.assert_frame_equal(res.anova(), exact.anova())


@pytest.mark.parametrize(
    ("left", "family"), [("C(y > 18)", "gaussian"), ("np.round(np.exp(y / 4))", "poisson")]
)
def test_a_generalised_model_is_not_called_mixed_on_few_residuals(left, family):
    data = _treated_meat(35)
    res = sg.sr(f"{left} ~ fixed(t) + x001 + ... + x031", data, family=family, ncomp=2)
    assert res.cov_type == "classical"


def test_no_added_row_doubles_a_fixed_terms_interval():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(70, 30)), 1.0 * (np.arange(70) % 2)
    y = x @ rng.normal(size=30) / 4 + t + rng.normal(size=70)
    fits = [sg.sr("y ~ fixed(t) + x", {"x": x[:n], "t": t[:n], "y": y[:n]}) for n in range(28, 70)]
    widths = np.array([np.ptp(res.conf_int().loc["t"]) for res in fits])
    assert np.max(widths[1:] / widths[:-1]) < 2
    assert [res.cov_type for res in fits] == ["mixed"] * 34 + ["classical"] * 8
    close([res.params["t"] for res in fits], [res.t_test("t").effect[0] for res in fits])
