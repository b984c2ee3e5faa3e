"""The user's code, as seen from inside the package."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping
from typing import Any


def warn_caller(message: str) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, stacklevel=_depth() + 1)


def callers_names() -> Mapping[str, Any]:
    """Return the variables that the user's own line can see."""
    frame = sys._getframe(_depth())
    return ChainMap(frame.f_locals, frame.f_globals)


def callers_module() -> str:
    """Return the name of the module that called into the package."""
    return str(sys._getframe(_depth()).f_globals.get("__name__", ""))


def _depth() -> int:
    """Return how many calls above our caller the first one from outside the package is."""
    depth = 0
    while sys._getframe(depth + 1).f_globals.get("__name__", "").startswith("sigmodels."):
        depth += 1
    return depth
