"""What a method is: a rule for the next direction, and a few facts about that rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from sigmodels.core.arrays import Array
from sigmodels.core.path import Path

Rule = Callable[[Path], Iterator[Array]]
Layout = Literal["shared", "stacked", "separate"]
Test = Literal["lack_of_fit", "largest_root", "own", "best_remaining", "likelihood_ratio"]
Dependence = Literal["none", "polynomial", "smooth", "discrete", "likelihood"]


@dataclass(frozen=True)
class Method:
    """A restriction regressor.

    Attributes
    ----------
    title : str
        Its name in a summary.
    rule : callable
        Given a ``Path``, yields a (B, 1, p) direction for each step. It sees the path advance.
    layout : {"shared", "stacked", "separate"}
        Several responses share each direction; or they are stacked into one response (the
        paper's section 4.2); or each has directions of its own.
    test : str
        The null distribution that a direction's p-value must allow for.
    dependence : str
        How the directions depend on y, which sets the degrees of freedom that they cost.
    spectral : bool
        Whether the rule works in the eigenbasis of A.
    isotropic : bool
        Whether rotating the predictors rotates the fit, so that wide data may be reduced.
    whitens : bool
        Whether the rule is to see the responses whitened, or as given.
    nested : bool
        If not, the rule yields a whole (B, k, p) basis for each count k.
    unsigned : bool
        Whether the rule leaves each direction's sign to chance.
    default_selection : str
        What ``select="auto"`` means; "auto" leaves it to the data.
    """

    title: str
    rule: Rule
    layout: Layout = "shared"
    test: Test = "lack_of_fit"
    dependence: Dependence = "smooth"
    spectral: bool = False
    isotropic: bool = True
    whitens: bool = True
    nested: bool = True
    unsigned: bool = False
    default_selection: str = "auto"
