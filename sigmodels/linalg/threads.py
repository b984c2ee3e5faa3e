"""Running long work: on how many threads, and with a progress bar.

That limit is shared by the whole process under some libraries, and is each thread's own under
others. So only the main thread ever lowers it or starts threads. A fit on any other thread is
already part of someone's parallel work, and leaves BLAS as it finds it.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")

QUIET_SECONDS = 2.0


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, with a bar in a terminal or notebook once they have taken a while."""
    remaining = iter(items)
    deadline = time.monotonic() + QUIET_SECONDS
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() > deadline and _watched():
            from tqdm.auto import tqdm

            yield from tqdm(remaining, desc=label, total=total, initial=done, leave=False)


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

WORTH_THREADS = 4e7  # floating-point operations; less is done before a pool has started
SERIAL_ANYWAY = 2.5e5  # on less, BLAS itself starts no threads

_users_limits: list[int] = []  # while we hold BLAS at one thread, what to put back


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limits() -> list[int]:
    return [library.num_threads for library in _blas().lib_controllers]


def _restore_limits() -> None:
    for library, limit in zip(_blas().lib_controllers if _users_limits else (), _users_limits):
        if library.num_threads != limit:
            library.set_num_threads(limit)
    _users_limits.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_limits)


def workers() -> int:
    """Return how many threads may be started: as many as the user allows BLAS."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    return min(_users_limits or _limits(), default=1)


def with_serial_blas(work: Callable[[], Outcome], flops: float) -> Outcome:
    """Do some work with BLAS held at one thread, unless it is too small to matter."""
    if flops < SERIAL_ANYWAY or _users_limits or workers() == 1:
        return work()
    try:
        try:
            _users_limits.extend(_limits())
            with _blas().limit(limits=1):
                return work()
        finally:
            _restore_limits()
    finally:  # once more, since an interrupt can strike in the middle of a clean-up
        _restore_limits()


def with_suited_blas(work: Callable[[], Outcome], length: int, width: int) -> Outcome:
    """Hold BLAS at one thread, unless the compressed problem is large enough to need more.

    Its idle threads spin for a tenth of a second, so it must not be woken just before ours start.
    """
    cells = min(length, width) * width
    return work() if cells > 2**19 else with_serial_blas(work, length * cells)


def in_parallel(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], flops: float, label: str
) -> list[Outcome]:
    """Return ``work(task)`` for each task, on threads if ``flops`` repays them."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    count = min(len(tasks), workers()) if flops > WORTH_THREADS else 1
    if count <= 1:
        return list(progress(map(work, tasks), label, len(tasks)))

    def on_threads() -> list[Outcome]:
        pool = ThreadPoolExecutor(count, initializer=_limit_this_thread)
        try:
            return list(progress(pool.map(work, tasks), label, len(tasks)))
        finally:
            pool.shutdown(cancel_futures=True)

    return with_serial_blas(on_threads, flops)


def _limit_this_thread() -> None:
    """Hold BLAS at one thread here too, where a limit is each thread's own."""
    for library in _blas().lib_controllers:
        own = library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
        if own and library.num_threads > 1:
            library.set_num_threads(1)
