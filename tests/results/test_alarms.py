"""Rows that should be flagged are, and a validation's advice suits what is wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest

import sigmodels as sg
from tests.support import arrays, close, collinear, dataset

MEAT = sg.datasets.tecator().drop_duplicates()


def test_ridge_monitors_the_axes_that_it_keeps(tmp_path):
    res, new = sg.ridge("fat ~ x001 + ... + x100", MEAT[:120]), MEAT[120:]
    res.save(tmp_path / "model.json")
    spiked = new.assign(x040=new.x040 + 0.02)
    assert sg.load(tmp_path / "model.json").diagnostics(spiked, 0.01).flagged.all()
    assert res.diagnostics(new, 0.01).flagged.mean() < 0.1
    assert res.contributions(spiked).idxmax(axis=1).eq("x040").all()

    data = collinear(40, 30, noise=6)
    res, x = sg.ridge("y1 ~ .", data, scale=False), arrays(data)[0]
    u, s, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    k = round(res.df_model)
    expected = [39 * np.sum(u[:, :k] ** 2, axis=1), np.sum((u * s)[:, k:] ** 2, axis=1)]
    close(res.diagnostics()[["t2", "q"]].T, expected)
    close(res.diagnostics(data)[["t2", "q"]].T, expected)


@pytest.mark.parametrize("fit", [sg.sr, sg.pls, sg.pcr, sg.ridge])
def test_a_faulty_training_row_is_judged_as_when_it_is_held_out(fit):
    whole = dataset("regression/spectra_gasoline.csv.gz")
    for seed in range(5):
        data = whole.sample(30, random_state=seed).reset_index(drop=True)
        channels = data.columns.drop("y")[60 * seed : 60 * seed + 5]
        data.loc[7, channels] += 20 * data[channels].std()
        found = (res := fit("y ~ .", data)).diagnostics()
        assert found.flagged[7] and found.flagged.sum() <= 5
        assert found.flagged.equals((found.t2 > found.t2_limit) | (found.q > found.q_limit))
    assert pickle.loads(pickle.dumps(res)).diagnostics().equals(found)


@pytest.mark.filterwarnings("ignore:snv")
def test_a_flat_or_partly_missing_spectrum_is_flagged():
    res, new = sg.sr("fat ~ snv(x001 + ... + x100)", MEAT[:120]), MEAT[:20].copy()
    new.loc[0, "x001":"x100"], new.loc[1, "x050"] = 3.0, np.nan
    assert res.diagnostics(new, 1e-4).flagged[:3].tolist() == [True, True, False]
    found = res.validate(new, limit=1e-4)
    assert found.table.flagged.item() == 0.1 and found.unpredicted.tolist() == [0, 1]
    assert "rows 0, 1, and each counts as flagged" in " ".join(str(found.summary()).split())


@pytest.mark.parametrize("wrap", [list, iter])
def test_limits_from_chunks_are_those_from_memory(wrap):
    rng = np.random.default_rng(0)
    data = collinear(12_000, 6) * np.sqrt(5 / rng.chisquare(5, (12_000, 1)))
    chunks = wrap(data[start : start + 1000] for start in range(0, 12_000, 1000))
    found, expected = (sg.pls("y1 ~ .", each, ncomp=2) for each in (chunks, data))
    found, expected = (res.diagnostics(data, 0.01) for res in (found, expected))
    close(found.iloc[0, 2:5:2] / expected.iloc[0, 2:5:2], [1, 1], 0.15)
    assert found.flagged.mean() < 0.025


def notes(validation):
    return " ".join(str(validation.summary()).split())


def test_wrong_reference_values_are_named_and_not_corrected_for():
    data = collinear(260, 4)
    res, new = sg.sr("y1 ~ .", data[:200]), data[200:].copy()
    new.loc[[203, 210, 222, 240, 250], "y1"] += 30
    found = res.validate(new)
    assert found.outliers.tolist() == [203, 210, 222, 240, 250] and found.pvalues.bias.item() < 0.05
    assert "rows 203, 210, 222, 240, 250" in notes(found) and "recalibrate" not in notes(found)
    assert "recalibrate()" in notes(res.validate(new.assign(y1=new.y1 + 2)))
    with pytest.warns(UserWarning, match="reference values in rows 203, 210"):
        corrected = res.recalibrate(new)
    close(corrected.params, res.recalibrate(new.drop(found.outliers)).params, 0.02)


def test_a_useless_model_is_said_to_have_no_skill():
    data = collinear(120, 20).assign(y1=np.random.default_rng(2).normal(size=120))
    found = sg.pls("y1 ~ .", data[:30], ncomp=8).validate(data[30:])
    assert found.pvalues.slope.item() < 0.05
    assert "no skill for y1" in notes(found) and "recalibrate" not in notes(found)


def test_recalibrating_does_not_depend_on_a_fixed_terms_origin():
    data = collinear(140, 4).assign(t=np.random.default_rng(1).normal(size=140))
    data["y1"] += 2 * data.t
    frames = []
    for rows in (data, data.assign(t=data.t + 300)):
        res, new = sg.sr("y1 ~ fixed(t) + x1 + ... + x4", rows[:100]), rows[100:]
        corrected = res.recalibrate(new.assign(y1=1.5 * new.y1), "slope")
        frames.append(pd.DataFrame(corrected.get_prediction(new).summary_frame()))
    close(*frames, 1e-7)
