"""A progress bar for long work, where a person is watching."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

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
