"""The manual's examples run, and print what it shows."""

import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.manual import PAGES, rendered

NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_page_is_current(page, tmp_path):
    shown, fresh = page.read_text(encoding="utf-8"), rendered(page, tmp_path)
    plt.close("all")
    assert NUMBER.sub("0", fresh).split() == NUMBER.sub("0", shown).split(), (
        "run python -m tests.manual"
    )
    # The last digit may differ from one BLAS to another.
    np.testing.assert_allclose(
        *(np.array(NUMBER.findall(text), float) for text in (fresh, shown)), rtol=0.01, atol=0.011
    )
    for target in re.findall(r"\]\(([^)#:]+)[)#]", shown):
        assert (page.parent / target).exists(), target


def test_the_first_command():
    printed = subprocess.check_output([sys.executable, "-m", "sigmodels"], text=True)
    assert "RMSECV" in printed and "predicted" in printed and len(printed.splitlines()) <= 40
