"""The kinds of result, as reports tell them apart."""

from typing import TYPE_CHECKING, TypeGuard

from sigmodels.families.discriminant import CLASS_FAMILIES
from sigmodels.families.families import FAMILIES

if TYPE_CHECKING:
    from sigmodels.results.classes import ClassResults
    from sigmodels.results.generalized import GeneralizedResults
    from sigmodels.results.results import Results


def has_classes(result: "Results") -> "TypeGuard[ClassResults]":
    """Say whether the response is a factor."""
    return result.settings["family"] in CLASS_FAMILIES


def is_generalized(result: "Results") -> "TypeGuard[GeneralizedResults]":
    """Say whether the response is a proportion or a count."""
    return result.settings["family"] in FAMILIES
