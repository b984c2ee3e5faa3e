"""What is particular to each method, against its definition."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, optimize, stats

import sigmodels as sg
from tests import oracle
from tests.support import arrays, close, collinear, dataset


def centred(data):
    return [a - a.mean(axis=0) for a in arrays(data)]


def test_one_at_a_time_is_each_response_alone():
    data = collinear(r=3)
    res = sg.pls("y1 + y2 + y3 ~ .", data, method="oat", ncomp=2, cov_type="linearized")
    for name in ("y1", "y2", "y3"):
        alone = sg.sr(f"{name} ~ x1 + ... + x6", data, ncomp=2, cov_type="linearized")
        for member in ("params", "bse", "df_model", "scores", "vip"):
            close(getattr(res[name], member), getattr(alone, member))


def test_pcr_tests_each_component_and_allows_for_ranking_them():
    data = collinear(noise=4)
    x, y = centred(data)
    u = np.linalg.svd(x, full_matrices=False)[0]
    each = sm.OLS(y, sm.add_constant(u)).fit()
    close(sg.pcr("y1 ~ .", data, ncomp=6).directions.pvalue, each.pvalues[1:])
    ranked, order = sg.pcr("y1 ~ .", data, order="significance"), np.argsort(each.pvalues[1:])
    adjusted = 1 - (1 - each.pvalues[1:][order]) ** np.arange(6, 0, -1)
    close(ranked.update(ncomp=6).directions.pvalue, adjusted)
    assert ranked.ncomp == np.argmax(adjusted >= 0.1)
    kept = u[:, order[: ranked.ncomp]]
    close(ranked.fittedvalues - data.y1.mean(), kept @ kept.T @ y)


def test_restricted_is_least_squares_on_the_basis():
    data, w = collinear(), np.random.default_rng(0).normal(size=(6, 2))
    x, y = arrays(data)
    theirs = sm.OLS(y, sm.add_constant(x @ w)).fit()
    res = sg.restricted("y1 ~ .", data, basis=w, cov_type="linearized")
    close(res.params[1:], w @ theirs.params[1:])
    close(res.cov_params().iloc[1:, 1:], w @ theirs.cov_params()[1:, 1:] @ w.T)
    labelled = pd.DataFrame(w, data.columns[1:]).iloc[::-1]
    for basis in (labelled, w[:, [0, 0, 1]]):
        other = sg.restricted("y1 ~ .", data, basis=basis)
        close(other.params, res.params)
        assert other.ncomp == 2
    with pytest.raises(ValueError, match="each of the 6 predictors"):
        sg.restricted("y1 ~ .", data, basis=w.T)


@pytest.mark.parametrize("p", [8, 70])
def test_stepwise_takes_the_best_predictor_each_time(p):
    data, chosen = collinear(p=p), []
    for _ in range(4):
        rest = [c for c in data.columns[1:] if c not in chosen]
        chosen.append(
            min(rest, key=lambda c: sm.OLS(data.y1, sm.add_constant(data[[*chosen, c]])).fit().ssr)
        )
    res = sg.stepwise("y1 ~ .", data, ncomp=4)
    assert res.x_weights.idxmax().tolist() == chosen
    assert (res.params[1:] != 0).sum() == 4
    if p > 60:
        assert res.df_model > 6  # the search costs more than the four predictors found


def test_continuum_runs_from_ols_through_pls_to_pcr():
    data = collinear()
    close(
        sg.continuum("y1 ~ .", data, gamma=0, ncomp=1).params, sg.sr("y1 ~ .", data, ncomp=6).params
    )
    close(
        sg.continuum("y1 ~ .", data, gamma=1, ncomp=3).params,
        sg.pls("y1 ~ .", data, ncomp=3).params,
    )
    for gamma in (200, np.inf):
        close(
            sg.continuum("y1 ~ .", data, gamma=gamma, ncomp=3).params,
            sg.pcr("y1 ~ .", data, ncomp=3).params,
        )
    x, _ = centred(data)
    u, s, _ = np.linalg.svd(x, full_matrices=False)
    powered = sg.pls("y ~ x", {"x": u * s**2.5, "y": data.y1}, ncomp=3)
    close(sg.continuum("y1 ~ .", data, gamma=2.5, ncomp=3).fittedvalues, powered.fittedvalues)


@pytest.mark.parametrize("response_cov", ["pooled", "auto"])
def test_each_factor_attains_the_maximum_of_tau(response_cov):
    data = collinear(50, 7, 3, noise=3)
    x, y = centred(data)
    unbiased, inverse = np.linalg.lstsq(x, y, rcond=None)[0], np.linalg.inv(x.T @ x)
    noise = (y - x @ unbiased).T @ (y - x @ unbiased) / 42
    noise = np.eye(3) * np.trace(noise) / 3 if response_cov == "pooled" else noise
    res = sg.sr_factors("y1 + y2 + y3 ~ .", data, ncomp=5, response_cov=response_cov)
    w, c = res.x_weights.to_numpy(), res.y_weights.to_numpy()
    close(w.T @ w, np.eye(5))
    for i in range(5):
        free = linalg.null_space(w[:, :i].T) if i else np.eye(7)
        effect = free.T @ unbiased
        most = linalg.eigvalsh(effect @ np.linalg.solve(noise, effect.T), free.T @ inverse @ free)[
            -1
        ]
        own = (w[:, i] @ unbiased @ c[:, i]) ** 2 / (
            w[:, i] @ inverse @ w[:, i] * (c[:, i] @ noise @ c[:, i])
        )
        close([own, res.directions.tau[i + 1]], [most, most])


def test_sr_returns_tensor_coefficients_in_their_shape():
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(80, 3, 4)), rng.normal(size=(3, 4, 2, 5))
    y = np.tensordot(x, truth, axes=2) + 0.01 * rng.normal(size=(80, 2, 5))
    res = sg.sr("Y ~ X", {"X": x, "Y": y})
    close(res.coef, truth, 0.01)
    assert res.params.loc["X[2,1]", "Y[1,3]"] == res.coef[2, 1, 1, 3]
    close(res.params, sg.sr("Y ~ X", {"X": x.reshape(80, -1), "Y": y.reshape(80, -1)}).params)


def test_an_n_way_factor_maximises_tau_among_outer_products():
    rng = np.random.default_rng(1)
    x = collinear(80, 12).iloc[:, 1:].to_numpy()
    y = x @ rng.normal(size=(12, 4)) + rng.normal(size=(80, 4))
    res = sg.sr_factors("Y ~ X", {"X": x.reshape(80, 3, 4), "Y": y.reshape(80, 2, 2)}, ncomp=2)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    unbiased, inverse = np.linalg.lstsq(x, y, rcond=None)[0], np.linalg.inv(x.T @ x)

    def tau(modes):
        w, c = np.kron(modes[:3], modes[3:7]), np.kron(modes[7:9], modes[9:])
        return (w @ unbiased @ c) ** 2 / (w @ inverse @ w * (c @ c))

    best = max(-optimize.minimize(lambda v: -tau(v), rng.normal(size=11)).fun for _ in range(5))
    close(
        tau(np.concatenate([mode[1] for side in res.modes.values() for mode in side])), best, 1e-6
    )


def test_bread():
    bread = dataset("bread")
    data = {"salt": bread.salt, "panel": bread.iloc[:, 1:].to_numpy().reshape(10, 11, 8)}
    assert sg.sr("salt ~ panel", data).coef.shape == (11, 8)
    assert sg.sr("panel ~ salt", data).coef.shape == (1, 11, 8)
    res = sg.sr_factors("salt ~ panel", data, ncomp=2)
    attributes, judges = res.modes["inputs"]
    for number in (1, 2):
        close(np.outer(attributes[number], judges[number]).ravel(), res.x_weights[number])
    u, _, vt = np.linalg.svd(np.tensordot(bread.salt - bread.salt.mean(), data["panel"], axes=1))
    close(res.x_weights[1], np.outer(u[:, 0], vt[0]).ravel())
    assert res.directions.pvalue[1] < 0.01 and res.cv.q2.salt[2] > 0.8


@pytest.mark.parametrize(
    ("fit", "r", "p"),
    [
        (sg.sr, 1, 6),
        (sg.sr, 3, 6),
        (sg.sr, 1, 40),
        (sg.pls, 3, 6),
        (sg.sr_factors, 2, 6),
        (lambda *a, **k: sg.continuum(*a, gamma=2, **k), 1, 6),
    ],
)
def test_linearization_is_the_jacobian(fit, r, p):
    x, y = arrays(collinear(25, p, r))

    def refit(values):
        return fit(
            "y ~ x", {"x": x, "y": values}, ncomp=2, response_cov="pooled", cov_type="linearized"
        )

    res = refit(y)
    slopes = oracle.jacobian(lambda values: refit(values).params.to_numpy(), y)
    hat = np.kron(np.eye(r), sm.add_constant(x)) @ slopes
    close(np.sum(res.df_model) + r, np.trace(hat), 1e-5)
    if r == 1 or fit is sg.sr:
        close(np.sum(res.df_resid), np.sum((np.eye(25 * r) - hat) ** 2), 1e-5)
        close(res.cov_params(), np.mean(res.scale) * slopes @ slopes.T, 1e-5)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_information_criteria_are_minimised(criterion):
    res = sg.sr("y1 ~ .", collinear(80, 12, noise=3), select=criterion)
    assert res.ncomp == np.argmin([getattr(res.update(ncomp=k), criterion) for k in range(13)])


def test_compare_uses_the_same_folds():
    data = collinear().assign(fold=np.arange(60) % 4)
    first, second = sg.sr("y1 ~ .", data, cv="fold"), sg.pcr("y1 ~ . - fold", data, ncomp=2)
    table = sg.compare(sr=first, pcr=second)
    expected = sg.pcr("y1 ~ .", data, ncomp=2, cv="fold").cv.rmsep.y1[2]
    close(table.rmsecv, [first.cv.rmsep.y1[first.ncomp], expected])
    close(sg.compare([second, first], cv=data.fold).rmsecv[1], expected)
    weighted = sg.sr("y1 ~ .", data, cv="fold", weights=np.linspace(1, 50, 60))
    close(
        sg.compare(first, weighted).rmsecv[2],
        np.sqrt(np.mean((data.y1 - weighted.cv.predictions) ** 2)),
    )
    with pytest.raises(ValueError, match="same rows"):
        sg.compare(first, sg.sr("y1 ~ .", data[1:]))


def test_simulate_follows_appendix_d():
    problem = sg.datasets.simulate(2000, seed=0)
    x, y = arrays(problem.test)
    close(y, x @ problem.coef.to_numpy())
    close(np.mean(y**2), 1)
    x, y = arrays(problem.train)
    assert stats.kstest((y - x @ problem.coef.to_numpy()).ravel() / 0.5, "norm").pvalue > 0.01
    correlations = np.abs(np.corrcoef(x.T) - np.eye(10))
    assert correlations[:3].max() < 0.1 and correlations[3:, 3:].max() > 0.5
    assert sg.datasets.simulate(seed=1).train.equals(sg.datasets.simulate(seed=1).train)
