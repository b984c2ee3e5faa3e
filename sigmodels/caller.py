"""The user's code, as seen from inside the package."""

import sys
import warnings


def warn_caller(message: str) -> None:
    """Warn at the user's own line, however deep the call has gone."""
    level = 2
    while sys._getframe(level - 1).f_globals.get("__name__", "").startswith("sigmodels."):
        level += 1
    warnings.warn(message, stacklevel=level)
