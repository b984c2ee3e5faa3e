"""The report on a test set."""

from typing import TYPE_CHECKING, Any

from sigmodels.results.classes import ClassesValidated
from sigmodels.results.validation import Validated

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary


class Validation(Validated):
    """A model's errors on new rows. Errors are predicted minus observed.

    Attributes
    ----------
    table : DataFrame
        For each response: ``n``, the rows with a reference value and a prediction; ``rmsep``;
        ``bias``, the mean error; ``sep``, the errors' sd; ``slope``, of observed on predicted;
        ``rpd``, the observed sd over ``sep``; ``r2``, the share of variance explained; the share
        of rows inside their intervals, ``coverage``; and that past a T2 or Q limit, ``flagged``.
    pvalues : DataFrame
        Of the tests that the ``bias`` is 0, that the ``slope`` is 1, and that the ``sep`` is no
        more than the calibration expects.
    observed, predicted, flagged : DataFrames
        For each row and response.
    outliers, unpredicted : Index
        The rows whose reference values lie far off the others' line; and those with no prediction,
        which count as flagged.
    pvalues_without_outliers : DataFrame
        Of the tests of ``bias`` and ``slope`` on the other rows, and of any ``skill`` at all. The
        summary's advice goes by these too.
    skipped : int
        The rows that lack every reference value, or a predictor.
    samples : float
        How many independent samples the rows are worth; the tests count these.
    alpha, limit : float
        The levels of the intervals and tests, and of the T2 and Q limits.
    """

    def summary(self, digits: int = 4) -> "Summary":
        """Report the figures, the tests and the error by number of components.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> [table.title for table in res.validate(meat[120:]).summary().tables]
        ['Validation', 'Errors', 'P-values', 'RMSEP by number of directions']
        """
        from sigmodels.reports.summary import summarise_validation

        return summarise_validation(self, digits)

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw predicted against observed on ``ax``; or a figure that has ``rmsep`` too.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.validate(meat[120:]).plot().savefig("validation.png")
        """
        from sigmodels.reports.plots import plot_validation

        return plot_validation(self, ax)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())


class ClassesValidation(ClassesValidated):
    """How well a model classifies new rows.

    Attributes
    ----------
    table : DataFrame
        One row: ``n``, the rows with a class and a prediction; ``accuracy``;
        ``balanced_accuracy``, the classes' mean sensitivity; ``log_loss``; ``brier``, summed over
        the classes; and the share ``flagged`` by a T2 or Q limit.
    confusion : DataFrame
        How often each class was taken for each.
    observed, predicted, probabilities
        For each row.
    skipped : int
        The rows that lack a class or a prediction.
    """

    def summary(self, digits: int = 4) -> "Summary":
        """Report the figures and the confusion matrix.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> [table.title for table in res.validate(meat[120:]).summary().tables]
        ['Validation', 'Figures', 'Confusion matrix']
        """
        from sigmodels.reports.summary import summarise_classes

        return summarise_classes(self, digits)

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw the confusion matrix.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> res.validate(meat[120:]).plot().savefig("confusion.png")
        """
        from sigmodels.reports.plots import plot_confusion

        return plot_confusion(self, ax)

    def __repr__(self) -> str:
        return f"{self.table}\n\n{self.confusion}"

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())
