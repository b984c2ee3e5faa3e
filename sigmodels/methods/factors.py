"""Significant factors w c': the paper's section 4.1.

With E = X(R~ - B) the lack of fit so far, tau(w c') is greatest, among w orthogonal to those
before, at c = E's leading right singular vector and w = X'E c. The eigenproblem of the paper's
Algorithm 2, as printed, reaches that maximum for the first factor only.
"""

from collections.abc import Iterator

from sigmodels.core.arrays import Array, ratio
from sigmodels.core.method import Method
from sigmodels.core.path import Path
from sigmodels.methods.pls import leading_combination


def most_significant_factor(path: Path) -> Iterator[Array]:
    """Yield the input vector of the rank-one direction with the greatest tau."""
    s = path.system.eigenbasis.s[:, None]
    while True:
        c = leading_combination(ratio(path.gradient, s))
        path.outputs.append(c)
        yield c @ path.gradient


FACTORS = Method(
    "Significance Regression factors", most_significant_factor, test="largest_root", spectral=True
)
