"""The sizes below which something counts as nothing. Each is relative to what it is part of."""

import numpy as np

EPS = float(np.finfo(float).eps)
LOST_IN_SQUARES = 1e-13  # of a variance that was found from cross-products
EXACT_FIT = 1e-11  # of a response's length: a residual this small is rounding
DEPENDENT_RESPONSES = 1e-9  # a singular value of responses of unit length
UNSEEN = 1e-9  # of a fixed column's sum of squares: with less, some rows know nothing of it
TINY = 1e-300  # not relative: it only keeps a logarithm finite


def resolution(width: int) -> float:
    """Return the size, relative to the columns, below which a singular value is taken as 0."""
    return LOST_IN_SQUARES * max(width, 100)
