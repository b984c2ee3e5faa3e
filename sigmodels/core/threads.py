"""Threads over blocks of work, inside whatever limit the user has set on BLAS."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from sigmodels.core.progress import progress

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

WORTH_THREADS = 4e7  # floating-point operations; less is done before a pool has started


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def workers() -> int:
    """Return the number of threads that BLAS is allowed, which is our allowance too."""
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


class _SerialBlas:
    """Holds BLAS at one thread. The limit is process-wide, so the last one out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()


def in_parallel(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], flops: float, label: str
) -> Iterator[Outcome]:
    """Yield ``work(task)`` for each task in order, on threads if ``flops`` repays them."""
    count = min(len(tasks), workers()) if flops > WORTH_THREADS else 1
    if count <= 1:
        yield from progress(map(work, tasks), label, len(tasks))
        return
    with serial_blas, ThreadPoolExecutor(count) as pool:
        yield from progress(pool.map(work, tasks), label, len(tasks))
