"""Envelopes against the best known likelihoods, Renvlp and simulation."""

import numpy as np
import pytest

import sigmodels as sg
from tests import oracle
from tests.support import close, collinear, dataset, formula_of, reference

SETS = [
    "wheatprotein",
    "fiberpaper",
    "concrete_slump",
    "ldpe_raw",
    "ldpe_std",
    "tecator10_protein",
    "tecator15_protein",
]


def load(name):
    ref = reference(f"xenv_{name}")
    data = dataset(ref["data"])
    data = (data - data.mean()) / data.std() if ref["standardised"] else data
    return ref, data, sg.envelope(formula_of(ref["y_columns"], ref["x_columns"]), data, ncomp=0)


@pytest.mark.parametrize("name", SETS)
def test_reaches_the_best_known_likelihood(name):
    ref, data, start = load(name)
    p, best = len(ref["x_columns"]), reference("envelope_best_known")[name]
    fits = [start.update(ncomp=u) for u in range(p + 1)]
    for u in range(1, p):
        assert fits[u].llf >= best[str(u)]["loglik"] - 0.01
        x, y = data[ref["x_columns"]].to_numpy(), data[ref["y_columns"]].to_numpy()
        assert fits[u].llf == pytest.approx(
            oracle.envelope_loglik(x, y, fits[u].x_weights.to_numpy()), abs=1e-4
        )
    assert (np.diff([fit.llf for fit in fits]) > -1e-6).all()
    for u in (0, p):
        close(
            [fits[u].llf, fits[u].aic, fits[u].bic],
            [ref["u_xenv"][key][u] for key in ("loglik", "aic", "bic")],
        )
    assert start.update(select="bic").ncomp == np.argmin([fit.bic for fit in fits])
    assert start.update(select="aic").ncomp == np.argmin([fit.aic for fit in fits])


def test_agrees_with_renvlp_where_that_finds_the_maximum():
    ref, _, start = load("wheatprotein")
    res = start.update(ncomp=1, cov_type="linearized")
    close(res.params[1:], ref["fits"]["1"]["beta"], 1e-4)
    corrected = reference("envelope_best_known")["wheatprotein"]["1"]["asySE_at_renvlp_gamma"]
    close(res.bse[1:] * np.sqrt(50), corrected, 1e-3)


def test_fifty_tecator_columns_and_wide_data():
    meat = sg.datasets.tecator()
    res = sg.envelope(formula_of(["protein"], meat.columns[3::2]), meat)
    assert 0 < res.ncomp < 50 and res.rsquared > 0.95
    wide = sg.envelope("protein ~ x001 + ... + x100", meat[:60])
    assert 0 < wide.ncomp <= 29 and np.std(meat.protein[60:120] - wide.predict(meat[60:120])) < 1.5


def simulated(rng, n, variances, u):
    x = rng.normal(size=(n, len(variances))) * np.sqrt(variances)
    turn = np.linalg.qr(np.cos(np.arange(len(variances) ** 2.0) ** 2).reshape(len(variances), -1))[
        0
    ]
    return {"x": x @ turn, "y": x[:, :u].sum(axis=1) + rng.normal(size=n)}


def test_standard_errors_match_simulation():
    rng = np.random.default_rng(0)
    fits = [
        sg.envelope(
            "y ~ x", simulated(rng, 1000, [5, 0.2, 0.3, 0.1], 1), ncomp=1, cov_type="linearized"
        )
        for _ in range(300)
    ]
    observed = np.std([fit.params[1:] for fit in fits], axis=0)
    np.testing.assert_allclose(np.mean([fit.bse[1:] for fit in fits], axis=0), observed, rtol=0.12)
    gain = np.std([fit.params_unbiased[1:] for fit in fits], axis=0) / observed
    np.testing.assert_allclose(np.mean([fit.se_ratio for fit in fits], axis=0), gain, rtol=0.15)
    assert "OLS ratio" in str(fits[0].summary())


def test_the_likelihood_ratio_test_finds_the_dimension():
    rng, variances = np.random.default_rng(0), [8, 2, *np.geomspace(0.1, 20, 10)]
    found = [
        sg.envelope("y ~ x", simulated(rng, 400, variances, 2), select="lrt", alpha=0.05).ncomp
        for _ in range(60)
    ]
    assert np.mean(np.equal(found, 2)) >= 0.85


def test_the_primers_measures():
    data = collinear()
    res = sg.pls("y1 ~ .", data, ncomp=3)
    w, covariance = res.x_weights.to_numpy(), data.iloc[:, 1:].cov().to_numpy()
    material = w.T @ covariance @ w
    inflation = np.diag(np.linalg.inv(material)) @ np.diag(material)
    close(res.measures, [np.trace(material), np.trace(covariance) - np.trace(material), inflation])
