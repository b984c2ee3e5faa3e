"""Agreement with the stored results of R pls, plsdof and SIMCA."""

import numpy as np
import pytest

import sigmodels as sg
from tests.support import METHODS, close, dataset, formula_of, reference

SETS = ["gasoline", "tetracycline", "tecator_fat", "oliveoil", "tecator_multi"]


def load(name):
    ref = reference(f"pls_{name}")
    data = dataset(ref["data"])
    return (
        ref,
        data if ref["rows"] == "all" else data.query(ref["rows"]),
        formula_of(ref["y_columns"], ref["x_columns"]),
    )


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("theirs", ["oscorespls", "simpls", "svdpc"])
def test_r_pls(name, scale, theirs):
    ref, data, formula = load(name)
    single, suffix = len(ref["y_columns"]) == 1, "_scaled" if scale else "_unscaled"
    fit = METHODS[
        {"oscorespls": "sr" if single else "nipals", "simpls": "simpls", "svdpc": "pcr"}[theirs]
    ]
    # R's simpls loses digits on Tecator. With one response it should equal oscorespls.
    expected = ref["fits"][("oscorespls" if single and theirs == "simpls" else theirs) + suffix]
    # With several, it misses least squares by 2e-8 on olive oil when all directions are kept.
    own_accuracy = {("simpls", "tecator_multi"): 1e-4, ("simpls", "oliveoil"): 1e-7}
    tolerance = own_accuracy.get((theirs, name), 1e-8)
    res = fit(formula, data, ncomp=ref["ncomp"], scale=scale, groups=False)
    for k, coef in expected["coef"].items():
        params = res.update(ncomp=int(k)).params.to_numpy()
        close(
            params[1:], np.array(coef) / (np.array(ref["x_sd"])[:, None] if scale else 1), tolerance
        )
        close(params[0], expected["intercept"][int(k) - 1], 100 * tolerance)  # R's cancels
    close(
        res.directions.x_explained[: ref["ncomp"]],
        np.cumsum(expected["explvar_x_percent"]) / 100,
        tolerance,
    )
    for key, cv in (("cv10", 10), ("loo", "loo")):
        rmsep = res.update(cv=cv).cv.rmsep
        first = int(cv == 10)  # R's value for no components is always leave-one-out
        np.testing.assert_allclose(
            rmsep[first:], expected[key]["rmsep_cv"][first:], rtol=max(tolerance, 1e-6)
        )


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("key", "cv"), [("cv10", 10), ("loo", "loo")])
def test_r_pls_jackknife(name, key, cv):
    ref, data, formula = load(name)
    jack = ref["fits"]["oscorespls_unscaled"][key]["jack"]
    res = sg.pls(formula, data, ncomp=jack["ncomp"], cv=cv, cov_type="jackknife", groups=False)
    close(res.bse[1:], jack["se"], 1e-7)
    if "p" in jack:
        close(res.pvalues[1:], jack["p"], 1e-6)


@pytest.mark.parametrize("name", SETS[:3])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(("key", "cv"), [("cv10", 10), ("loo", "loo")])
def test_r_pls_one_sigma(name, scale, key, cv):
    ref, data, formula = load(name)
    res = sg.sr(
        formula, data, select="onesigma", cv=cv, scale=scale, max_ncomp=ref["ncomp"], groups=False
    )
    assert (
        res.ncomp
        == ref["fits"]["oscorespls_scaled" if scale else "oscorespls_unscaled"][key]["onesigma"]
    )


def test_plsdof_jacobian():
    ref = reference("plsdof_tecator20_fat")
    expected = ref["jacobian"]
    start = sg.sr(
        formula_of(["fat"], ref["x_columns"]), dataset("tecator"), scale=True, cov_type="linearized"
    )
    for k in range(11):
        res = start.update(ncomp=k)
        close(res.df_model + 1, np.clip(expected["dof_uncapped"][k], k + 1, 21), 1e-7)
        close(res.scale, expected["sigmahat"][k] ** 2, 1e-7)
        if k:
            close(res.cov_params().iloc[1:, 1:], expected["covariance"][str(k)], 1e-6)
            close(res.bse[1:] ** 2, np.diag(expected["covariance"][str(k)]), 1e-6)
    assert start.update(select="bic", max_ncomp=10).ncomp == expected["bic_ncomp"]


def test_simca_ldpe():
    ref, data = reference("simca_ldpe"), dataset("ldpe")
    data[ref["y_columns"]] /= data[ref["y_columns"]].std()
    res = sg.pls(formula_of(ref["y_columns"], ref["x_columns"]), data, ncomp=6, scale=True)
    signs = np.sign(np.sum(res.x_weights.to_numpy() * ref["W"], axis=0))
    for found, key in [
        (res.scores, "T"),
        (res.x_weights, "W"),
        (res.x_loadings, "P"),
        (res.x_rotations, "R"),
        (res.y_loadings, "C"),
    ]:
        np.testing.assert_allclose(found * signs, ref[key], atol=1e-4)
    close(res.diagnostics().t2, ref["Hotellings_T2_A6"], 1e-4)


def test_the_primers_tetracycline_result():
    ref, data = reference("cook_tetracycline"), dataset("tetracycline")
    held_out = data.query("train == 0")

    def mse(columns, scale):
        res = sg.pls(
            formula_of(["concentration"], columns), data, ncomp=4, subset="train == 1", scale=scale
        )
        return np.mean((held_out.concentration - res.predict(held_out)) ** 2)

    assert mse(ref["by_p"]["101"]["columns"], False) == pytest.approx(0.004960326, abs=5e-10)
    for case in ref["by_p"].values():
        close(np.sqrt(mse(case["columns"], True)), case["rmsep_scaled"])


def test_shipped_tecator_is_the_public_one():
    close(sg.datasets.tecator(), dataset("tecator").drop(columns="train"), 1e-15)
