"""Memory, threads, imports and the layers."""

import io
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sigmodels as sg
from sigmodels.linalg import threads
from sigmodels.tables.table import COPY_ON_WRITE
from tests.support import close, collinear


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not COPY_ON_WRITE, reason="before pandas 3 a fit must copy the data")
def test_tall_data_is_not_copied():
    data = collinear(400_000, 50)
    data.iloc[7, 3] = np.nan
    with threadpool_limits(2):
        assert (
            peak_bytes(lambda: sg.sr("y1 ~ .", data, weights=np.ones(400_000), select="cv"))
            < data.size * 8 / 4
        )


@pytest.mark.parametrize(
    ("n", "p", "options"),
    [
        (20, 8000, {}),
        (20, 8000, {"scale": True}),
        (8000, 5, {"sigma": "ar1"}),
        (8000, 5, {"sigma": "~ x1"}),
    ],
)
def test_nothing_is_square_in_the_long_side(n, p, options):
    data = collinear(n, p)

    def work():
        res = sg.sr("y1 ~ .", data, **options)
        return str(res.summary()), res.get_prediction(data).summary_frame(), res.diagnostics()

    assert peak_bytes(work) < 8000**2 * 8 / 6


def test_thread_limits_are_respected_and_left_as_they_were(monkeypatch):
    data = collinear(40_000, 30)
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: sg.sr("y1 ~ .", data), range(6)))
    assert threadpool_info() == before
    monkeypatch.setattr("sigmodels.linalg.threads.ThreadPoolExecutor", None)
    with threadpool_limits(1):
        close(sg.sr("y1 ~ .", data).params, fits[0].params, 1e-12)
        assert {library["num_threads"] for library in threadpool_info()} == {1}


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_in_a_terminal_only(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(threads, "QUIET_SECONDS", -1.0)
    assert list(threads.progress(range(5), "Working", 5)) == [0, 1, 2, 3, 4]
    assert ("Working" in screen.getvalue()) == terminal


def test_a_fit_and_its_summary_import_nothing_slow():
    script = """
import sys, sigmodels as sg
str(sg.sr("fat ~ x001 + ... + x100", sg.datasets.tecator()).summary())
slow = "scipy.stats", "statsmodels.api", "matplotlib", "sklearn", "dask", "tqdm"
print([name for name in slow if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
