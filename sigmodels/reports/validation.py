"""The report on a test set."""

from typing import TYPE_CHECKING, Any

from sigmodels.results.classes import ClassesValidated
from sigmodels.results.validation import Validated

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary


class Validation(Validated):
    """What ``Results.validate`` returns: the members of ``Validated``, with a summary and plots."""

    def summary(self, digits: int = 4) -> "Summary":
        """Report the figures, the tests and the error at each count, and say what they show."""
        from sigmodels.reports.summary import summarise_validation

        return summarise_validation(self, digits)

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw predicted against observed on ``ax``; or a figure, with the error by count too."""
        from sigmodels.reports.plots import plot_validation

        return plot_validation(self, ax)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())


class ClassesValidation(ClassesValidated):
    """The like for classes."""

    def summary(self, digits: int = 4) -> "Summary":
        """Report the figures and the confusion matrix."""
        from sigmodels.reports.summary import summarise_classes

        return summarise_classes(self, digits)

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw the confusion matrix."""
        from sigmodels.reports.plots import plot_confusion

        return plot_confusion(self, ax)

    def __repr__(self) -> str:
        return f"{self.table}\n\n{self.confusion}"

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())
