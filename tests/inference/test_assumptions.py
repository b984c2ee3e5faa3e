"""Each check of the errors speaks just when its test is clear and its effect is large."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import signal, stats

from sigmodels.inference import assumptions
from tests.support import close

seeds = range(120)


def test_autocorrelation():
    spoke = 0
    for rng in map(np.random.default_rng, seeds):
        n = rng.choice([30, 60, 400])
        e, y = (
            signal.lfilter([1], [1, -rng.uniform(-0.7, 0.7)], rng.normal(size=n)) + 5,
            rng.normal(size=n),
        )
        rho = sm.tsa.acf(e, nlags=1)[1]
        expected = abs(rho) > 0.3 and 2 * stats.norm.sf(abs(rho) * n**0.5) < 0.002
        for values, kind in (y, "autocorrelation"), (np.sort(y), "sorted"), (-np.sort(y), "sorted"):
            assert list(assumptions.autocorrelation(e, values)) == [
                (kind, pytest.approx(rho), 0)
            ] * int(expected)
        spoke += expected
    assert 20 < spoke < 100


def test_an_outlier():
    spoke = 0
    for rng in map(np.random.default_rng, seeds):
        e = rng.normal(size=(n := rng.choice([8, 30, 300])))
        e[3] = rng.uniform(-9, 9)
        t = e[row := np.abs(e).argmax()] / np.sqrt(np.sum(np.delete(e, row) ** 2) / (n - 3))
        expected = abs(t) > 4 and 2 * n * stats.t.sf(abs(t), n - 3) < 0.002
        assert list(assumptions.outlier(e, n - 2)) == [("outlier", pytest.approx(t), row)] * int(
            expected
        )
        spoke += expected
    assert 20 < spoke < 100


@pytest.mark.parametrize("kind", ["level", "fixed terms"])
def test_unequal_variance(kind):
    spoke = 0
    for rng in map(np.random.default_rng, seeds):
        z = rng.normal(size=(n := rng.choice([31, 91, 601]), 1 + (kind != "level")))
        e = rng.normal(size=n) * np.exp(rng.uniform(0, 0.6) * z[:, 0])
        fit = sm.OLS(abs(e), sm.add_constant(z)).fit()
        sizes = abs(e)[np.argsort(fit.fittedvalues)]
        ratio = sizes[-(n // 3 + 1) :].mean() / sizes[: n // 3 + 1].mean()
        expected = fit.f_pvalue < 0.002 and ratio > 1.5
        columns = (z[:, 0], z[:, :0]) if kind == "level" else (np.ones(n), z)
        found = list(assumptions.unequal_variance(e, *columns))
        assert found == [(f"variance by {kind}", pytest.approx(ratio), 0)] * int(expected)
        spoke += expected
    assert 20 < spoke < 100


def test_a_small_group_with_larger_errors():
    group, e = 1.0 * (np.arange(400) < 60), np.random.default_rng(0).normal(size=400)
    (found,) = assumptions.unequal_variance(e := e * (1 + 2 * group), np.ones(400), group[:, None])
    close(found.size, abs(e)[:60].mean() / abs(e)[60:].mean())
