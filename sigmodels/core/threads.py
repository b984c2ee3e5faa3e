"""Threads over blocks of work, inside whatever limit the user has set on BLAS."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from sigmodels.core.progress import progress

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

WORTH_THREADS = 4e7  # floating-point operations; less is done before a pool has started


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _thread_counts() -> list[int]:
    return [library.num_threads for library in _blas()]


class _SerialBlas:
    """Holds BLAS at one thread. The limit is process-wide, so the last one out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[int] = []

    def allowance(self) -> int:
        """Return the number of threads that the user allows BLAS."""
        with self._lock:
            return min(self._before if self._holders else _thread_counts(), default=1)

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._before = _thread_counts()
                for library in _blas():
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            for library, count in zip(_blas(), self._before) if not self._holders else ():
                library.set_num_threads(count)


serial_blas = _SerialBlas()


def workers() -> int:
    """Return how many threads may be started: as many as BLAS is allowed, and none by a worker."""
    return 1 if threading.current_thread().name.startswith(__name__) else serial_blas.allowance()


def suited_blas(length: int, width: int) -> AbstractContextManager[None]:
    """Hold BLAS at one thread, unless the compressed problem is large enough to need more.

    Its idle threads spin for a tenth of a second, so it must not be woken just before ours start.
    """
    return nullcontext() if min(length, width) * width > 2**19 else serial_blas


def in_parallel(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], flops: float, label: str
) -> Iterator[Outcome]:
    """Yield ``work(task)`` for each task in order, on threads if ``flops`` repays them."""
    count = min(len(tasks), workers()) if flops > WORTH_THREADS else 1
    if len(tasks) == 1:
        yield work(tasks[0])
        return
    if count <= 1:
        yield from progress(map(work, tasks), label, len(tasks))
        return
    with serial_blas, ThreadPoolExecutor(count, __name__) as pool:
        try:
            yield from progress(pool.map(work, tasks), label, len(tasks))
        finally:
            pool.shutdown(cancel_futures=True)
