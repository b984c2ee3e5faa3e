"""The one test of whether any signal is left, against dense algebra and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sigmodels as sg
from sigmodels.inference.kurtosis import allowing_for_kurtosis
from tests import dense
from tests.support import arrays, close, collinear, dataset, left_of


def setting(n, p, r, seed=0, noise=6.0):
    frame = collinear(n, p, r, seed, noise)
    for j in range(2, r + 1):
        frame[f"y{j}"] += frame.y1 * j / 2
    return frame, f"{left_of(frame)} ~ .", dense.Data(*arrays(frame))


def assert_is_ratio(row, statistic, share=1.0):
    np.testing.assert_allclose(row[["tau", "df"]].astype(float), [statistic, 1], 1e-3, 2e-3)
    close(row.pvalue, min(stats.chi2.sf(row.tau, 1) / 2 / share, 1))


@pytest.mark.parametrize(("fit", "r"), [(sg.sr, 1), (sg.pls, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_wide_data_has_the_restricted_likelihood_ratio(fit, r, seed):
    frame, formula, data = setting(18, 30, r, seed)
    res = fit(formula, frame, ncomp=3, scale=False)
    for k in range(4):
        scores = data.x @ res.x_weights.to_numpy()[:, :k]
        assert_is_ratio(res.directions.loc[k + 1], dense.likelihood_ratio(data.x, data.y, scores))


def test_stacked_responses_share_the_scores_nearest_to_their_own():
    frame, formula, data = setting(24, 30, 2, noise=2)
    res = sg.sr(formula, frame, ncomp=1, scale=False)
    fitted = data.x @ res.params.to_numpy()[1:]
    common = np.linalg.svd(fitted / np.linalg.norm(fitted, axis=0))[0][:, :1]
    assert_is_ratio(res.directions.loc[2], dense.likelihood_ratio(data.x, data.y - fitted, common))


def test_the_level_is_shared_by_the_residual_degrees_of_freedom():
    decided = set()
    for seed in range(12):
        frame, formula, data = setting(28, 16, 1, seed, noise=3 + seed)
        (x, y), row = arrays(frame), sg.sr(formula, frame, scale=False).directions.loc[1]
        theirs, ratio = sm.OLS(y, sm.add_constant(x)).fit(), dense.likelihood_ratio(data.x, data.y)
        by_f, by_ratio = theirs.f_pvalue * 16 / 11, stats.chi2.sf(ratio, 1) / 2 * 16 / 5
        if by_f < by_ratio:
            close(row[["tau", "df", "pvalue"]], [16 * theirs.fvalue, 16, min(by_f, 1)])
        else:
            assert_is_ratio(row, ratio, 5 / 16)
        decided.add(by_f < by_ratio)
    assert decided == {True, False}


def test_with_twice_as_many_rows_it_is_the_f_test():
    frame, formula, _ = setting(21, 10, 1)
    (x, y), res = arrays(frame), sg.sr(formula, frame)
    theirs = sm.OLS(y, sm.add_constant(x)).fit()
    close([res.directions.pvalue[1], res.f_pvalue], [theirs.f_pvalue] * 2)


@pytest.mark.parametrize("n", [8, 12, 13, 14, 15, 20, 25, 60])
@pytest.mark.parametrize("r", [1, 3])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"scale": True}], ids=str)
def test_one_hypothesis_has_one_pvalue(n, r, options):
    frame = collinear(n, 12, r, noise=5) * np.append(np.ones(r), np.geomspace(1, 50, 12))
    res = sg.sr(f"{left_of(frame)} ~ x1 + ... + x12", frame, **options)
    close(res.anova().pvalue.iloc[0], res.directions.pvalue[1])
    if r == 1:
        close(res.f_pvalue, res.directions.pvalue[1])


def test_no_added_row_loses_a_plain_signal():
    meat = dataset("regression/spectra_tecator_fat.csv.gz").iloc[:, :31]
    pvalues = [sg.sr("y ~ .", meat[:n], ncomp=0).directions.pvalue[1] for n in range(28, 40)]
    assert max(pvalues) < 1e-4


@given(st.integers(0, 10**6), st.sampled_from([12, 22, 25, 34]))
def test_mixing_the_responses_changes_nothing(seed, n):
    (x, y), rng = arrays(collinear(n, 20, 3, seed, noise=6)), np.random.default_rng(seed)
    found = [
        sg.sr("y ~ x", {"x": x, "y": y @ mix}, ncomp=0, scale=False).directions.loc[1]
        for mix in (np.eye(3), np.eye(3) + rng.uniform(0, 0.3, (3, 3)))
    ]
    if found[0].df == found[1].df == 1 or n == 34:
        close(found[1].pvalue, found[0].pvalue, 1e-6)


def test_more_responses_than_half_the_rows_give_way_to_their_leading_components():
    frame, formula, data = setting(11, 30, 9, noise=1)
    leading = np.linalg.svd(data.y / np.linalg.norm(data.y, axis=0))[0][:, :5]
    row = sg.sr(formula, frame, ncomp=0, scale=False).directions.loc[1]
    assert_is_ratio(row, dense.likelihood_ratio(data.x, leading))


def test_it_allows_for_the_choice_of_scaling():
    frame = collinear(20, 30, noise=3) * np.append(1, np.geomspace(1, 1e4, 30))
    chosen, given = (sg.sr("y1 ~ .", frame, scale=scale, ncomp=3) for scale in ("auto", True))
    assert chosen.settings["scale"] == "unit variance"
    close(chosen.directions.pvalue, np.minimum(3 * given.directions.pvalue, 1))
    assert sg.sr("y1 ~ x1 + x30", frame).directions.pvalue[1] == pytest.approx(
        sg.pls("y1 ~ x1 + x30", frame).directions.pvalue[1]
    )


@pytest.mark.parametrize("r", [1, 2])
def test_the_allowance_for_kurtosis_is_the_variance_under_shuffling(r):
    rng = np.random.default_rng(0)
    x, y = rng.standard_t(2, (200, 30)), 1.0 * (np.arange(200)[:, None] // 8 == np.arange(r))
    u, weights = np.linalg.qr(x - x.mean(axis=0))[0], np.linspace(0.2, 1, 30)

    def orthonormal(a):
        return np.linalg.qr(a - a.mean(axis=-2, keepdims=True))[0]

    def spread(responses):
        return np.var(np.sum((orthonormal(responses).mT @ u) ** 2 @ weights, axis=1))

    shuffled = y[rng.permuted(np.tile(np.arange(200), (10_000, 1)), axis=1)]
    pvalue = allowing_for_kurtosis(stats.norm.sf(3), orthonormal(y), u, weights, 199)
    widening = spread(shuffled) / spread(rng.normal(size=shuffled.shape))
    close((3 / stats.norm.isf(pvalue)) ** 2, widening, 0.1)


@pytest.mark.parametrize("n", [26, 27, 28, 80])
def test_a_wild_response_in_a_row_of_high_leverage_is_no_signal(n):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(n, 25)), rng.normal(size=n)
    x[0], y[0] = 8 * x[0], 12
    row = sg.sr("y ~ x", {"x": x, "y": y}, ncomp=0, scale=False).directions.loc[1]
    plain = sm.OLS(y, sm.add_constant(x)).fit().f_pvalue if n == 80 else stats.norm.sf(row.tau**0.5)
    assert row.pvalue > 10 * plain
