"""Interrupts, threads, forks and debuggers change no answer."""

import inspect
import os
import pickle
import random
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sigmodels as sg
from tests.support import METHODS, close, collinear, every_method, with_intervals

PACKAGE = os.path.dirname(sg.__file__)
WIDE = collinear(24, 30, 2, noise=3)
READS = [
    lambda res: res.cv.rmsep,
    lambda res: res.update(select="cv").params,
    lambda res: res.update(ncomp=3).x_weights,
    lambda res: res.update(select="test").directions.pvalue,
    lambda res: res.get_prediction(WIDE[:3]).se_obs,
    lambda res: res.update(ncomp=2, cov_type="jackknife").bse,
]


def interrupted(work, after):
    """Raise KeyboardInterrupt at the package's line number ``after``. Return the lines run."""
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        lines += event == "line"
        if event == "line" and lines == after:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return lines


@pytest.mark.parametrize("name", ["sr", "simpls", "pcr", "stepwise"])
def test_interrupts_at_random_moments(name):
    def start():
        return METHODS[name]("y1 + y2 ~ .", WIDE, ncomp=1, cv=3)

    rng, expected = random.Random(0), [read(start()) for read in READS]
    lengths = [interrupted(lambda: read(res), 0) for read in READS for res in [start()]]  # noqa: B023
    for _ in range(50):
        res, which = start(), rng.randrange(len(READS))
        after = rng.randint(1, lengths[which])
        assert interrupted(lambda: READS[which](res), after) >= after  # noqa: B023
        for read, answer in zip(READS, expected):
            close(read(res), answer, 1e-9)


def test_an_interrupt_at_any_line_leaves_blas_as_it_was():
    from sigmodels.linalg.threads import in_parallel, workers

    with threadpool_limits(2):
        before = threadpool_info()
        for after in range(1, interrupted(lambda: in_parallel(abs, [1, 2], 1e9, ""), 0) + 1):
            interrupted(lambda: in_parallel(abs, [1, 2], 1e9, ""), after)
            assert threadpool_info() == before
            with threadpool_limits(1):
                assert workers() == 1


@every_method
def test_threads_share_a_result(fit):
    options = {"ncomp": 1, "cv": 3, "max_ncomp": 3 if fit is sg.envelope else None}
    expected = [read(fit("y1 + y2 ~ .", WIDE, **options)) for read in READS]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        res = fit("y1 + y2 ~ .", WIDE, **options)
        with ThreadPoolExecutor(8) as pool:
            for found, answer in zip(pool.map(lambda read: read(res), READS * 4), expected * 4):
                close(found, answer, 1e-9)
    finally:
        sys.setswitchinterval(interval)


def test_fits_at_once_leave_the_users_limits_in_force():
    data = collinear(20_000, 40)
    for limit in (2, 1, 2):
        with threadpool_limits(limit), ThreadPoolExecutor(8) as pool:
            fits = [pool.submit(sg.sr, "y1 ~ .", data) for _ in range(8)]
            here = sg.sr("y1 ~ .", data)
            for fit in fits:
                close(fit.result().params, here.params, 1e-10)
            assert {each["num_threads"] for each in threadpool_info()} == {limit}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_a_thread_fits():
    script = """
import os, signal, threading, sigmodels as sg
from tests.support import collinear
data, done = collinear(40, 60), threading.Event()
def work():
    return sg.sr("y1 ~ .", data).get_prediction(data).se_obs.sum()
def loop():
    while not done.is_set():
        work()
expected, thread = work(), threading.Thread(target=loop)
thread.start()
codes = []
for _ in range(15):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(int(abs(work() - expected) > 1e-9))
    codes.append(os.waitpid(child, 0)[1])
done.set()
print(set(codes))
"""
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    found = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root, timeout=60)
    assert found.strip() == "{0}"


def test_a_debugger_that_reads_each_frame():
    def trace(frame, event, _):
        _ = frame.f_locals
        return trace

    sys.settrace(trace)
    try:
        res = sg.sr("y1 ~ x1 + np.abs(x2)", WIDE, ncomp=1)
    finally:
        sys.settrace(None)
    assert res.ncomp == 1


def test_members_that_a_result_lacks(tmp_path):
    live = sg.sr("y1 ~ .", collinear(1000))
    live.save(tmp_path / "model.json")
    streamed = sg.sr("y1 ~ .", iter([collinear(1000)] * 2))
    for res in (live, sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(live)), streamed):
        members = dict(inspect.getmembers(res))
        assert "params" in members and not hasattr(res, "modes") and not hasattr(res, "se_ratio")
        assert "formula" in dict(inspect.getmembers(res.model))
    assert not hasattr(streamed, "resid") and not hasattr(streamed, "cv")


@pytest.mark.parametrize(("n", "p", "r"), [(30, 1500, 1), (30, 700, 2), (900, 400, 3)])
def test_cov_params_takes_at_most_twice_the_answer(n, p, r):
    res = sg.sr(f"y1 + ... + y{r} ~ .", collinear(n, p, r), ncomp=2)
    res = with_intervals(res)
    bse = res.bse
    tracemalloc.start()
    matrix = res.cov_params().to_numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * matrix.nbytes
    close(np.sqrt(matrix.diagonal()), bse.to_numpy().ravel(order="F"))
    contrast = np.cos(np.arange(len(matrix)))
    close(contrast @ matrix @ contrast, res.t_test(contrast).sd ** 2)
