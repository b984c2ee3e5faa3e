"""Scores, importance, leverage and monitoring."""

import numpy as np
import pytest
import statsmodels.api as sm

import sigmodels as sg
from tests.support import arrays, close, collinear, dataset, every_method


@every_method
@pytest.mark.parametrize("scale", [False, True])
def test_statistics_follow_from_the_scores(fit, scale):
    data, new = collinear(r=2), collinear(5, r=2, seed=1)
    res = fit("y1 + y2 ~ .", data, ncomp=2, scale=scale)["y2"]
    x, _ = arrays(data)
    sd = x.std(axis=0, ddof=1) if res.settings["scale"] != "none" else 1
    x, later = ((a - x.mean(axis=0)) / sd for a in (x, arrays(new)[0]))
    t, loadings = res.scores.to_numpy(), res.x_loadings.to_numpy()
    close(t.T @ t, np.diag(np.sum(t**2, axis=0)))
    close(loadings, np.linalg.lstsq(t, x, rcond=None)[0].T)
    close(res.fittedvalues, t @ res.y_loadings.iloc[0] + data.y2.mean())
    t_new, table = later @ res.x_rotations.to_numpy(), res.diagnostics(new)
    close(res.transform(new), t_new)
    close(table.t2, np.sum(t_new**2 / t.var(axis=0, ddof=1), axis=1))
    close(table.q, np.sum((later - t_new @ loadings.T) ** 2, axis=1))
    for statistic in ("t2", "q"):
        close(res.contributions(new, statistic).sum(axis=1), table[statistic])


def test_vip_and_selectivity_ratio():
    data = collinear()
    res, x = sg.pls("y1 ~ .", data, ncomp=3), arrays(data)[0]
    gains = res.directions.y_explained[:3].diff().fillna(res.directions.y_explained[1])
    close(res.vip, np.sqrt(6 * res.x_weights**2 @ gains / gains.sum()))
    r2 = np.array([np.corrcoef(column, res.fittedvalues)[0, 1] ** 2 for column in x.T])
    close(res.selectivity_ratio, r2 / (1 - r2))


def test_leverage_and_studentized_residuals_are_statsmodels_with_all_directions():
    data, w = collinear(), np.linspace(1, 3, 60)
    x, y = arrays(data)
    theirs = sm.OLS(y[:, 0] * w**0.5, sm.add_constant(x) * w[:, None] ** 0.5).fit().get_influence()
    res = sg.sr("y1 ~ .", data, ncomp=6, weights=w)
    close(res.leverage, theirs.hat_matrix_diag)
    close(res.studentized_resid, theirs.resid_studentized_internal)


@pytest.mark.parametrize(("n", "p"), [(100, 10), (40, 100)])
def test_false_alarms(n, p):
    rates = []
    for seed in range(40):
        data = collinear(n + 200, p, seed=seed)
        res = sg.pls("y1 ~ .", data[:n], ncomp=2)
        tables = res.diagnostics(), res.diagnostics(data[n:])
        rates.append(
            [np.mean(table[s] > table[f"{s}_limit"]) for table in tables for s in ("t2", "q")]
        )
    assert (np.mean(rates, axis=0) < 0.08).all() and np.mean(rates, axis=0)[3] > 0.02


def test_ldpes_fault_is_caught():
    data = dataset("ldpe")
    res = sg.pls(
        "conv + mn + mw + lcb + scb ~ . - fault", data, subset="fault == 0", scale=True, ncomp=3
    )
    table = res.diagnostics(data[50:], alpha=0.01)
    assert table.q.is_monotonic_increasing and (table.q > table.q_limit)[-2:].all()
    assert res.contributions(data[50:]).iloc[-1].idxmax() == "z2"


def test_limits_are_for_rows_as_they_come_whatever_their_weights():
    data = collinear(3000)
    table = sg.sr("y1 ~ .", data, ncomp=2, weights=np.exp(-data.x1)).diagnostics()
    assert 0.03 < np.mean(table.t2 > table.t2_limit) < 0.07
    assert 0.03 < np.mean(table.q > table.q_limit) < 0.07
