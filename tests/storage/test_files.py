"""Saved and pickled models."""

import base64
import io
import json
import math  # noqa: F401 (a formula uses it)
import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

import sigmodels as sg
from tests.storage.test_releases import FILES
from tests.support import ROOT, close, collinear, dataset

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
    close(found.loc[:, "mean":"q"], expected.loc[:, "mean":], 1e-10)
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
        (lambda text: text.replace('"version": 3', '"version": 4'), "version 4"),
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


@pytest.mark.parametrize(
    "w", [np.array([1, 0, 2]), np.array([True, False, True]), [1, 0, 2], np.float32([1, 0, 2])]
)
def test_constants_come_back_as_they_were(w, tmp_path):
    res = sg.sr(
        "y1 ~ I((x1 + ... + x3) @ (2 * w)[-3:]) + I((x1 + ... + x3) @ (w + w)[:3] * x4)", frame()
    )
    res.save(tmp_path / "model.json")
    close(sg.load(tmp_path / "model.json").predict(frame()), res.fittedvalues, 1e-14)


def test_a_numpy_number_keeps_its_type(tmp_path):
    w = np.float32(0.1)  # noqa: F841
    res = sg.sr("y1 ~ I(x1 * (w * w))", frame())
    res.save(tmp_path / "model.json")
    close(sg.load(tmp_path / "model.json").predict(frame()), res.fittedvalues, 1e-14)


def test_integer_arrays_that_format_1_wrote_as_lists(tmp_path):
    text = FILES["0.1.0"]["tall-block_times_integers.json"].decode()
    for name, code in [("a", "** POWERS"), ("b", "** (2 * POWERS / 2)")]:
        (tmp_path / name).write_text(text.replace("_) ** POWERS", f"_) {code}"))
    data = pd.read_csv(io.BytesIO(FILES["0.1.0"]["tall.csv"]))
    close(sg.load(tmp_path / "b").predict(data), sg.load(tmp_path / "a").predict(data))


def fields(value):
    """Yield each object and key in a document."""
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(value, dict):
            yield value, key
        if isinstance(each, dict | list):
            yield from fields(each)


@pytest.mark.parametrize("version", [1, 3])
def test_any_field_null_or_missing_is_refused(version, tmp_path):
    path, k = tmp_path / "model.json", 2.5  # noqa: F841
    path.write_bytes((FIXTURES / "format1.json").read_bytes())
    if version == 3:
        sg.sr(FORMULA, frame(), sigma="~ z", ncomp=2).save(path)
    document, expected = json.loads(path.read_text()), sg.load(path).augment(frame())
    harmless = set()
    for holder, key in list(fields(document)):
        before = holder.pop(key)
        for change in ({}, {key: None})[: 1 + (before is not None)]:
            holder.update(change)
            path.write_text(json.dumps(document))
            try:
                found = sg.load(path)
            except ValueError:
                continue
            pd.testing.assert_frame_equal(found.augment(frame()), expected)
            harmless.add(key)
        holder[key] = before
    # Format 1 wrote null for a model that was not cross-validated, and named its records.
    assert harmless <= ({"validation", "record"} if version == 1 else set())


@pytest.mark.parametrize(
    "constant",
    [
        "9**9**9",
        "1 << 10**12",
        "[0] * 10**12",
        "I(9)**I(9**9)",
        "np.power(10**30, 10**9)",
        "((9**60)**60)**60",
    ],
)
def test_a_constant_that_would_never_be_worked_out_is_refused(saved, constant):
    saved.write_text(
        saved.read_text().replace('"code": "np.exp(', f'"code": "np.exp(({constant}) + ')
    )
    with pytest.raises(ValueError, match="too large"):
        sg.load(saved)


def test_ordinary_constants_are_not(tmp_path):
    res = sg.sr("y1 ~ I(x1 * 6.02 * 10**23 * 10**-23 + 2**0.5) + bs(z, knots=[0.5] * 1)", frame())
    res.save(tmp_path / "model.json")
    close(sg.load(tmp_path / "model.json").predict(frame()), res.fittedvalues)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
def test_saving_respects_the_destination(saved, monkeypatch):
    res, modes = sg.load(saved), []
    saved.chmod(0o400)
    with pytest.raises(PermissionError, match="read-only"):
        res.save(saved)
    os.mkfifo(saved.with_name("pipe"))
    with pytest.raises(ValueError, match="regular file"):
        res.save(saved.with_name("pipe"))
    saved.chmod(0o600)
    monkeypatch.setattr("os.fsync", lambda descriptor: modes.append(os.fstat(descriptor).st_mode))
    res.save(saved)
    assert [mode & 0o777 for mode in [*modes, saved.stat().st_mode]] == [0o600, 0o600]
    res.save(saved.with_name("m" * 250))
    close(sg.load(saved.with_name("m" * 250)).params, res.params)


def test_a_pickle_names_no_class_of_ours():
    res = sg.sr("y1 ~ snv(x1 + ... + x4) + z.clip(0.5) + I(x5 * math.pi) + g", frame())
    blob = pickle.dumps(res)
    assert b"sigmodels." not in blob
    pd.testing.assert_frame_equal(pickle.loads(blob).augment(frame()), res.augment(frame()))


@pytest.mark.parametrize(
    ("name", "formula"), [("gasoline", "octane ~ ."), (None, "y1 ~ ."), (None, "y1 + y2 ~ .")]
)
@pytest.mark.parametrize("fit", [sg.sr, sg.stepwise])
def test_a_wide_model_is_small_and_gives_the_same(name, formula, fit, tmp_path):
    data = dataset(name) if name else collinear(110, 2000, 2)
    res = fit(formula, data[10:], ncomp=5)
    res.save(tmp_path / "model.json")
    loaded = sg.load(tmp_path / "model.json")
    assert loaded.predict(data).equals(res.predict(data))
    for read in (
        lambda r: r.get_prediction(data).se_obs,
        lambda r: r.bse,
        lambda r: r.diagnostics(data).astype(float),
    ):
        np.testing.assert_allclose(read(loaded), read(res), rtol=1e-9)
    if fit is sg.sr and not name:
        assert (tmp_path / "model.json").stat().st_size < 8 * data[10:].size


@pytest.mark.parametrize("left", ["y1", "y1 + y2"])
def test_a_file_with_any_digit_changed_is_refused(left, tmp_path):
    data = collinear(30, 3, 2).assign(y2=lambda d: d.y2[5:])
    sg.sr(f"{left} ~ x1 + x2 + x3", data, missing="impute").save(path := tmp_path / "model.json")
    text = path.read_text()
    digits = [i for i, char in enumerate(text) if char.isdigit()]
    for i in [text.index('"version": 3') + 11, *np.random.default_rng(0).choice(digits, 150)]:
        path.write_text(f"{text[:i]}{(int(text[i]) - 1) % 10}{text[i + 1 :]}")
        with pytest.raises(ValueError, match=r"damaged|cut short|formula|term|version"):
            sg.load(path)
    path.write_text(json.dumps(json.loads(text), indent=2, sort_keys=True))
    assert sg.load(path).nobs == 30
