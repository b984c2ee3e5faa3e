"""Work put off until it is needed, in ways that an interrupt or a second thread cannot spoil.

Nothing here takes a lock, since a fork could inherit it closed. Threads that ask for the same
thing at once may each compute it.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
Outcome = TypeVar("Outcome")


class lazy(Generic[Value]):
    """A property that is computed on first use, and kept only once it is whole."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


class Resumable(Generic[Value]):
    """A computation that advances in place, lent to one caller at a time.

    It is handed back only if the caller finishes. Whoever finds none to borrow starts afresh.
    """

    def __init__(self, start: Callable[[], Value]) -> None:
        self._start, self._idle = start, list[Value]()

    def use(self, work: Callable[[Value], Outcome]) -> Outcome:
        """Lend the computation to some work."""
        try:
            state = self._idle.pop()
        except IndexError:
            state = None
        outcome = work(state := self._start() if state is None else state)
        self._idle.append(state)
        return outcome
