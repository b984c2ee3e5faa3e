"""Significance Regression: the paper's sections 3.2 and 4.2."""

from collections.abc import Iterator

from sigmodels.core.arrays import Array
from sigmodels.core.method import Method
from sigmodels.core.path import Path


def most_significant(path: Path) -> Iterator[Array]:
    """Yield the w, orthogonal to those before, that maximises tau = (w'r~)^2 / (s^2 w'A^-1 w).

    That is X'(y - X b): Algorithm 1, and by Theorem 2 the next PLS weight vector.
    """
    while True:
        yield path.gradient


SR = Method("Significance Regression", most_significant, "stacked", dependence="polynomial")
