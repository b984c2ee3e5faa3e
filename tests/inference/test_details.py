"""Small pieces of the inference that no larger comparison would notice."""

import numpy as np
import pytest
from scipy import stats

import sigmodels as sg
from sigmodels.inference.groups import within_groups
from sigmodels.inference.monitoring import _moments
from sigmodels.inference.wald import t_statistics
from tests.support import close, collinear


def test_a_standard_error_of_zero():
    found = t_statistics(np.array([0.0, -2.0, 1.0, 3.0, 1.0]), np.array([0.0, 0.0, 0.0, 2.0, 1.0]))
    assert found.tolist() == [0.0, -np.inf, np.inf, 1.5, 1.0]


def test_a_pooled_variance_has_every_responses_degrees_of_freedom():
    res = sg.sr("y1 + y2 + y3 ~ .", collinear(12, 4, 3), response_cov="pooled", ncomp=12 // 3)
    one = res.t_test("y1:x1")
    assert one.df_denom == 3 * 7
    close(one.pvalue, 2 * stats.t.sf(abs(one.tvalue), 21))


def test_the_summary_says_whether_the_error_variance_was_known():
    assert sg.sr("y1 ~ .", collinear()).settings["noise_variance"] == "estimated"
    assert sg.sr("y1 ~ .", collinear(), noise_variance=2).settings["noise_variance"] == 2


@pytest.mark.parametrize("df", [2, 3, 6])
def test_the_moments_of_q_are_unbiased_or_with_too_few_rows_plain(df):
    rng, variances = np.random.default_rng(0), np.array([1.0, 0.8, 0.5, 0.5, 0.4] * 4)
    draws = rng.normal(size=(2000, df, 20)) * np.sqrt(variances)
    found = np.mean([_moments(each, df, 1.0) for each in draws], axis=0)
    values = np.linalg.eigvalsh(draws @ draws.mT / df) if df < 3 else variances[None]
    close(found[:2] / [np.mean(np.sum(values**j, axis=1)) for j in (1, 2)], [1, 1], 0.08)
    close(found[2], np.mean(np.sum(values**3, axis=1)), 1e-9 if df < 3 else 2.0 / (df - 2))


@pytest.mark.parametrize("rho", [0.4, 1])
def test_whitening_within_weighted_groups(rho):
    codes, root = np.array([0, 1, 0, 2, 1, 0]), np.sqrt(np.arange(1.0, 7))[:, None]
    white = within_groups(np.eye(6), root, codes, rho)
    sizes, unit = (
        np.bincount(codes),
        root[:, 0] / np.sqrt(np.bincount(codes, root[:, 0] ** 2))[codes],
    )
    covariance = (1 - rho) * np.eye(6) + rho * (codes[:, None] == codes) * np.outer(
        unit, unit
    ) * sizes[codes]
    close(white @ covariance @ white.T, np.eye(3) if rho == 1 else (1 - rho) * np.eye(6))
