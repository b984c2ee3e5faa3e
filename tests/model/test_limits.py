"""The limits of T2 and Q where rows are ample, for training rows, and with spectrum()."""

import numpy as np
import pytest
from scipy import stats

import sigmodels as sg
from tests.steps.test_spectrum import BLOCK, spectra
from tests.support import close, collinear


def test_with_ample_rows_their_own_values_serve():
    res = sg.sr("y1 ~ .", data := collinear(199, 5), ncomp=2)
    own = res.diagnostics()[["t2", "q"]]
    for alpha, rank in (0.5, 100), (0.05, 10), (0.005, 1):
        limits = res.diagnostics(data, alpha)[["t2_limit", "q_limit"]].iloc[0]
        np.testing.assert_allclose(limits, np.sort(own, axis=0)[-rank])
    logs = np.log(np.sort(own, axis=0))
    tail = np.exp(logs[-1] + (logs[-19:].mean(axis=0) - logs[-20]) * np.log(5))
    np.testing.assert_allclose(res.diagnostics(data, 0.001)[["t2_limit", "q_limit"]].iloc[0], tail)


def test_training_rows_are_held_to_the_body_of_their_values():
    data = collinear(199, 5)
    data.iloc[:20, 1:] *= 1.2 ** np.arange(20)[:, None]
    found = sg.sr("y1 ~ .", data, ncomp=2).diagnostics(alpha=0.01)
    median, decile = found.q.quantile([0.5, 0.9])
    close(found.q_limit.iloc[0], decile + 2 * (decile - median) * np.log(10) / np.log(5))


def test_a_complete_fit_flags_no_row_for_its_rounding():
    found = sg.sr("y1 ~ .", data := collinear(), ncomp=6).diagnostics(data, 0.5)
    assert (found.q < found.q_limit).all() and found.q_limit.max() < 1e-12


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"groups": np.arange(60) // 2}], ids=str)
def test_spectrum_has_limits_from_folds_that_learn_anew(options):
    res = sg.sr(f"y ~ spectrum({BLOCK})", spectra(60), ncomp=3, **options)
    found = res.diagnostics(spectra(500, seed=1), 0.2)
    assert all(0.05 < np.mean(found[s] > found[f"{s}_limit"]) < 0.4 for s in ("t2", "q"))


def test_few_rows_have_the_textbook_limits():
    found = sg.sr("y1 ~ .", data := collinear(8, 4), ncomp=2).diagnostics(data)
    close(found.t2_limit.iloc[0], 2 * 63 / 48 * stats.f.isf(0.05, 2, 6))
    found = sg.sr("y1 ~ .", data := collinear(9, 4), ncomp=2).diagnostics(data)
    assert found.t2_limit.iloc[0] != pytest.approx(2 * 80 / 63 * stats.f.isf(0.05, 2, 7))


@pytest.mark.parametrize("faulty", [1, 3])
def test_faulty_training_rows_do_not_hide_milder_faults(faulty):
    meat = sg.datasets.tecator().drop_duplicates().sample(frac=1, random_state=0)
    train, test = meat[:120].copy(), meat[120:]
    for row in range(faulty):
        train.iloc[row, 20 + 10 * row] += 0.6
    res = sg.sr("protein ~ snv(x001 + ... + x100)", train, ncomp=6, scale=False)
    assert res.diagnostics(test, 0.01).flagged.mean() < 0.1
    assert res.diagnostics(test.assign(x080=test.x080 + 0.2), 0.01).flagged.mean() > 0.9


def test_only_values_that_stand_far_apart_are_left_out_of_a_limit():
    data = collinear(199, 5)
    data.iloc[0, 1:] *= 30
    res = sg.sr("y1 ~ .", data, ncomp=2)
    own = np.sort(res.diagnostics().t2)
    assert own[-1] > 5 * own[-2]
    close(res.diagnostics(data, 0.005).t2_limit.iloc[0], own[-2], 1e-2)


def test_rows_that_tie_with_their_limit_are_not_flagged():
    x = np.tile([[0.1, 0.1], [0.1, 0.7], [0.7, 0.1], [0.7, 0.7]], (12, 1))  # all have the same T2
    res = sg.pcr("y ~ x", {"x": x, "y": np.cos(np.arange(48))}, ncomp=2)
    assert not res.diagnostics().flagged.any()
