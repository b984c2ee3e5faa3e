"""A recalibration's intervals and limits, against plain algebra."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import sigmodels as sg
from sigmodels.results.reference_rows import Line
from tests.support import arrays, close, collinear


def drifted(noise, rows=12, gain=1.3, p=6):
    data = collinear(50 + rows, p).assign(w=lambda d: np.linspace(1, 2, len(d)))
    res = sg.sr(f"y1 ~ x1 + ... + x{p}", data[:50], ncomp=3, weights="w")
    new = data[50:].copy()
    new.iloc[:, 1:-1] += 0.5
    return res, new.assign(y1=gain * res.predict(new) + 2 + noise * np.cos(np.arange(rows) ** 2))


@pytest.mark.parametrize("noise", [0.01, 9])
@pytest.mark.parametrize("kind", ["bias", "slope"])
def test_the_interval_is_the_models_own_resized_plus_the_lines(noise, kind):
    res, new = drifted(noise, gain=1.3 if kind == "slope" else 1.0)
    model, predicted, w = res.recalibrate(new, kind), res.predict(new), new.w
    line = sm.WLS(new.y1, sm.add_constant(predicted), w).fit()
    slope = line.params.iloc[1]
    if kind == "bias":
        line, slope = sm.WLS(new.y1 - predicted, np.ones(12), w).fit(), 1.0
    # The model's own variance, with the rows' mean moved to its centre.
    x, centre = arrays(new)[0], np.average(res.model.exog[:, 1:], 0, res.model.weights)
    moved = new.copy()
    moved.iloc[:, 1:-1] = x - x.mean(axis=0) + centre
    own, least = res.get_prediction(moved).se_obs ** 2, res._model.observations.noise * slope**2
    factor = max(np.sum(line.resid**2 / own) / line.df_resid, least[0] / np.median(own * w))
    variance = max(line.scale, least[0])
    added = variance / w.sum()
    if kind == "slope":
        spread = np.sum(w * (predicted - (middle := np.average(predicted, weights=w))) ** 2)
        apart = (predicted - predicted.mean()) ** 2 + (middle - predicted.mean()) ** 2
        added = added + variance * apart / spread
    found = model.get_prediction(new)
    close(found.se_obs**2, factor * own + added)
    close(
        found.conf_int(True)[1] - found.predicted_mean,
        stats.t.isf(0.025, line.df_resid) * found.se_obs,
    )
    close(model.prediction_error**2, variance * (1 + len(line.params) / 12))
    close(
        model.get_prediction(new, weights=1.0).se_mean,
        model.get_prediction(new, weights=1.0).se_obs,
    )
    close(model.y_loadings, slope * res.y_loadings)
    bias = np.average(predicted - new.y1, weights=w)
    said = f"from 12 samples, for bias {bias:.4g}" + f" and slope {slope:.4g}" * (kind == "slope")
    assert model.settings["recalibrated"] == said


def test_the_limits_rise_with_the_new_rows_medians():
    res, new = drifted(1, 15)
    new.iloc[:, 1:-1] *= 2
    after, before = res.recalibrate(new).diagnostics(new, 0.01), res.diagnostics(new, 0.01).iloc[0]
    usual = res.diagnostics(new, 0.5).iloc[0]
    close(res.recalibrate(new).transform(new).mean() + 1, np.ones(3))
    for name in ("t2", "q"):
        factor = after[name].median() * 15 / 14 / usual[f"{name}_limit"] * 16 / 15
        close(after[f"{name}_limit"].iloc[0], factor * before[f"{name}_limit"])


@pytest.mark.parametrize(
    ("rows", "gain", "noise", "sloped"),
    [
        (10, 1.3, 0.1, 1),
        (9, 1.3, 0.1, 0),
        (30, -1, 0.1, 0),
        (30, 0.95, 1, 0),
        (200, 0.6, 0.1, 1),
        (200, 0.4, 0.1, 0),
    ],
)
def test_when_a_slope_is_corrected_unasked(rows, gain, noise, sloped):
    res, new = drifted(noise, rows, gain)
    assert ("slope" in res.recalibrate(new).settings["recalibrated"]) == sloped


def test_a_line_of_too_few_samples_has_no_test():
    x, y = np.array([[1.0], [2.0], [4.0]]), np.array([[2.0], [2.5], [6.0]])
    for n, tests in (3, [True, True]), (2, [True, False]), (1, [False, False]):
        line = Line.of(x[:n], y[:n], np.ones((n, 1)), np.array([n]))
        assert np.isfinite([*line.bias_pvalue, *line.slope_pvalue]).tolist() == tests
        if n > 1:
            close(line.bias_pvalue, stats.ttest_rel(x[:n], y[:n]).pvalue)
    close(
        Line.of(x, y, x**0, np.array([3])).slope_pvalue,
        sm.OLS(y, sm.add_constant(x)).fit().t_test("x1=1").pvalue,
    )
    assert np.isnan(Line.of(0 * x, y, x**0, np.array([3])).slope_pvalue).all()
