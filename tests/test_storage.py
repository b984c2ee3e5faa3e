"""Saved and pickled models."""

import base64
import json
import math  # noqa: F401 (a formula uses it)
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

import sigmodels as sg
from tests.support import ROOT, close, collinear

FIXTURES = ROOT / "tests" / "fixtures"
FORMULA = (
    "y1 + np.log(y2 + 50) ~ msc(x1 + ... + x4) + C(g, Sum) * center(x5)"
    " + cr(x6, df=3) + bs(z, df=3) + I(x5 * k)"
)


def frame():
    return collinear(80, 6, 2).assign(g=np.tile(["a", "b", "é", "b"], 20), z=np.linspace(0, 1, 80))


@pytest.fixture
def saved(tmp_path):
    sg.sr("y1 ~ np.exp(x1) + x2", frame()).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_new_process_gets_the_same(tmp_path):
    k, data = 2.5, frame()  # noqa: F841
    res = sg.sr(FORMULA, data, sigma="~ z")
    res.save(tmp_path / "model.json")
    joblib.dump(res, tmp_path / "model.joblib")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(res))
    data.to_pickle(tmp_path / "data")
    script = """
import pickle, joblib, pandas as pd, sigmodels as sg
data = pd.read_pickle("data")
models = sg.load("model.json"), joblib.load("model.joblib"), pickle.load(open("model.pickle", "rb"))
out = [(m.get_prediction(data).summary_frame(), m.diagnostics(data), m.summary()) for m in models]
pd.to_pickle(out, "out")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for intervals, diagnostics, summary in pd.read_pickle(tmp_path / "out"):
        close(intervals, res.get_prediction(data).summary_frame(), 1e-12)
        close(diagnostics, res.diagnostics(data), 1e-12)
        assert str(summary) == str(res.summary())


def test_format_1_opens_whole():
    res, expected = (
        sg.load(FIXTURES / "format1.json"),
        pd.read_csv(FIXTURES / "format1_expected.csv"),
    )
    found = res.augment(expected.loc[expected.response == "y1", "x1":"z"])
    close(found.loc[:, "mean":], expected.loc[:, "mean":], 1e-10)
    assert (res.ncomp, res.nobs, len(res.tidy()), len(res.cv.rmsep)) == (3, 80, 34, 4)
    assert "log variance ~ z" in str(res.summary())


@pytest.mark.parametrize("p", [4, 60])
def test_no_training_row_is_saved(tmp_path, p):
    data = collinear(37, p).set_axis([f"patient{i}" for i in range(37)])
    sg.sr("y1 ~ .", data).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    arrays = json.loads(text)["arrays"]
    assert "patient" not in text and not any(37 in array["shape"] for array in arrays)
    assert not np.isin(
        data, np.frombuffer(b"".join(base64.b64decode(array["base64"]) for array in arrays))
    ).any()
    with pytest.raises(ValueError, match="no training rows"):
        _ = sg.load(tmp_path / "model.json").resid


def test_a_pickle_keeps_each_rows_results_but_not_the_frame():
    data = collinear(2000, 60).assign(secret="do not ship")
    res = sg.sr("y1 ~ . - secret", data, ncomp=2)
    blob = pickle.dumps(res)
    assert b"do not ship" not in blob and len(blob) < 0.3 * 2000 * 60 * 8
    pd.testing.assert_frame_equal(pickle.loads(blob).augment(), res.augment())
    assert (
        pickle.loads(pickle.dumps(sg.sr("y1 ~ I(x1 * math.pi)", data))).predict(data).notna().all()
    )


def test_the_callers_own_function_must_be_passed(tmp_path):
    def cube(x):
        return x**3

    res = sg.sr("y1 ~ cube(x1) + x2", frame())
    res.save(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"functions=\{'cube'"):
        sg.load(tmp_path / "model.json")
    close(sg.load(tmp_path / "model.json", {"cube": cube}).predict(frame()), res.fittedvalues)


@pytest.mark.parametrize(
    "call",
    [
        "open('ran', 'w')",
        "__import__('pathlib').Path('ran').touch()",
        "np.save('ran', 1)",
        "np.exp.__class__",
        "(lambda: 1)()",
        "eval",
    ],
)
@pytest.mark.parametrize("field", ["code", "formula"])
def test_code_in_a_file_is_refused(saved, call, field, monkeypatch):
    monkeypatch.chdir(saved.parent)
    before = '"code": "np.exp(' if field == "code" else '"formula": "y1 ~ np.exp('
    assert before in saved.read_text()
    saved.write_text(
        saved.read_text().replace(
            before,
            before.replace("np.exp(", f"{call}(") if field == "formula" else f"{before}{call} + ",
        )
    )
    with pytest.raises(ValueError, match=r"known transform|cannot use|more than arithmetic"):
        sg.load(saved)
    assert [path.name for path in saved.parent.iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3"),
        (lambda text: text.replace('"coef"', '"other"'), "damaged"),
        (lambda text: "[1]", "not a saved"),
    ],
)
def test_spoilt_files_are_refused(saved, spoil, message):
    saved.write_text(spoil(saved.read_text()))
    with pytest.raises(ValueError, match=message):
        sg.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before = saved.read_text()
    with pytest.raises(ValueError, match="function of your own"):
        sg.sr("y1 ~ x1.clip(0)", frame()).save(saved)

    def full_disk(_):
        raise OSError("no space")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        sg.sr("y1 ~ x1", frame()).save(saved)
    assert saved.read_text() == before and len(list(saved.parent.iterdir())) == 1
