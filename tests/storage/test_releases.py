"""Whatever a release stored opens whole, and gives the numbers that the release gave."""

import io
import json
import tarfile

import numpy as np
import pandas as pd
import pytest

import sigmodels as sg
from sigmodels.tables.table import COPY_ON_WRITE
from tests.fixtures.release import cube, numbers
from tests.support import ROOT

with tarfile.open(ROOT / "tests" / "fixtures" / "0.1.0.tar.xz") as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
EXPECTED = json.loads(FILES["expected.json"])


@pytest.mark.parametrize("name", EXPECTED)
def test_what_0_1_0_stored_opens_whole(name, tmp_path):
    path, saved = tmp_path / name, name.endswith(".json")
    if not (saved or COPY_ON_WRITE):
        pytest.skip("pandas 2 cannot read what pandas 3 has pickled")
    path.write_bytes(FILES[name])
    data = pd.read_csv(io.BytesIO(FILES[f"{name[:4]}.csv"]), parse_dates=["day"])
    res = sg.load(path, {"cube": cube}) if saved else sg.upgrade(path)
    found = numbers(res, name.removesuffix(".json"), data, rows=not saved)
    if res.cov_type == "classical":  # 0.1.0 gave least squares' own, which are now t_test's
        size = res.params.size
        exact, shape = res.t_test(np.eye(size)), (-1, len(res.params))
        moved = res.params.to_numpy().ravel(order="F") - exact.effect
        found["bse"] = exact.sd.reshape(shape).T.ravel()
        found["pvalues"] = exact.pvalue.reshape(shape).T.ravel()
        found["conf_int"] = exact.conf_int().reshape(*shape, 2).swapaxes(0, 1).ravel()
        found["cov_params"] = (res.cov_params() - np.outer(moved, moved))[:2].to_numpy().ravel()
    for key, expected in EXPECTED[name].items():
        if key in ("terms", "cov_type"):
            assert found[key] == expected
        else:
            if key in ("bse", "pvalues", "conf_int", "cov_params") and res.rank < len(res.vip):
                expected = np.where(np.isnan(found[key]), np.nan, expected)  # undetermined
            size = np.abs(expected).max(initial=0, where=np.isfinite(expected))
            np.testing.assert_allclose(found[key], expected, 1e-10, 1e-10 * size, err_msg=key)
    assert f"{res.nobs} used" in str(res.summary())
