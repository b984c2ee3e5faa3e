"""How well a model predicts rows that it has not seen, by the figures of ISO 12099."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.families.calibration import Logit
from sigmodels.families.discriminant import Discriminant, confusion_and_brier
from sigmodels.inference.distributions import ScaledF
from sigmodels.linalg.arrays import Array, Index
from sigmodels.results.prediction import on_response_scale
from sigmodels.results.reference_rows import ReferenceRows
from sigmodels.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary

    from sigmodels.results.classes import ClassResults
    from sigmodels.results.results import Results

FURTHER = 5  # counts past one that was chosen, whose errors are shown too


class Validation:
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

    def __init__(
        self, result: "Results", new: Any, alpha: float, limit: float, weights: Any, groups: Any
    ) -> None:
        self.result, self.alpha, self.limit = result, alpha, limit
        self._rows = rows = ReferenceRows.of(result, new, groups)
        labels, shown = rows.needed.labels, result._shown
        prediction = result.get_prediction(rows.needed, weights)

        def framed(values: Any) -> pd.DataFrame:
            return pd.DataFrame(
                np.reshape(values, (len(labels), len(shown))), labels, result.responses
            )

        self.observed, self.predicted = (
            framed(rows.observed[:, shown]),
            framed(rows.predicted[:, shown]),
        )
        errors = self.predicted - self.observed
        known, n = errors.notna(), errors.count()
        if n.min() < 2:
            raise ValueError(
                f"{n.idxmin()!r} has a reference value and a prediction in {n.min()} of the "
                f"{len(errors)} new rows; at least 2 are needed"
            )
        limits, y = prediction.conf_int(obs=True, alpha=alpha).to_numpy(), self.observed.to_numpy()
        inside, flags = framed((limits[:, ::2] <= y) & (y <= limits[:, 1::2])), np.nan * y
        if rows.whole is not None:
            found = result.diagnostics(rows.whole, limit).to_numpy(float)
            unjudged = np.isnan(found[:, 3::6]) & self.predicted.notna().to_numpy()  # if sparse
            flags[:] = np.where(unjudged, np.nan, found[:, 5::6])
        self.flagged, line = framed(flags), rows.line(1.0 * rows.known)
        observed, sep = self.observed[known], errors.std()
        self.table = pd.DataFrame(
            {
                "n": n,
                "rmsep": np.sqrt((errors**2).mean()),
                "bias": errors.mean(),
                "sep": sep,
                "slope": np.where(line.spread > 0, line.slope, np.nan)[shown],
                "rpd": observed.std() / sep,
                "r2": 1 - (errors**2).mean() / observed.var(ddof=0),
                "coverage": inside.sum() / n,
                "flagged": self.flagged.where(self.observed.notna()).mean(),
            }
        ).rename_axis("response")
        expected = (framed(prediction.se_obs.to_numpy())[known] ** 2).mean()
        nulls = map(partial(ScaledF, 1), line.n[shown] - 1, result._model.observations.df[shown])
        pvalues = {"bias": line.bias_pvalue[shown], "slope": line.slope_pvalue[shown]}
        pvalues["sep"] = np.array([null.sf(f) for null, f in zip(nulls, sep**2 / expected)])
        self.pvalues = pd.DataFrame(pvalues, self.table.index)
        self.skipped, self.samples = int((~known.any(axis=1)).sum()), float(line.n[shown].max())
        self.unpredicted = labels[self.predicted.isna().any(axis=1).to_numpy()]
        wrong = rows.gross_errors(prediction) & (result._family == "gaussian")
        self.outliers = labels[wrong.any(axis=1)]
        rest = rows.line(1.0 * (rows.known & ~wrong))
        found = {"bias": rest.bias_pvalue, "slope": rest.slope_pvalue, "skill": rest.skill_pvalue}
        self.pvalues_without_outliers = pd.DataFrame(found).iloc[shown].set_axis(self.table.index)

    @property
    def rmsep(self) -> pd.DataFrame:
        """The RMSEP for each number of components from 0, to a few past one that was chosen.

        A stored or recalibrated model has only its own number.
        """
        model = self.result._model
        equations = {model.equation.ncomp: model.equation}
        if model.is_live:
            options, fits = model.options, model.fits
            last = model.fit.ncomp + FURTHER * (options.ncomp is None)
            last = min(max(options.max_ncomp or last, model.fit.ncomp), fits.ols.max_rank)
            counts = range(fits.at(last).ncomp + 1)
            equations = {k: model.equation_at(k) for k in counts}
        rows, shown, found = self._rows, self.result._shown, {}
        for ncomp, equation in equations.items():
            more = (equation.coef.any(axis=0) > model.equation.coef.any(axis=0)).any()
            if (
                new := rows.whole if more else rows.needed
            ) is not None:  # a sparse model may lack them
                assert new.table is not None
                about = self.result._about.design, self.result._family
                predicted = on_response_scale(*about, equation.predict(new.x), new.table)
                errors = pd.DataFrame(predicted - rows.observed).where(rows.known)
                found[ncomp] = np.sqrt((errors**2).mean()).to_numpy()[shown]
        return pd.DataFrame(found, self.result.responses).T.rename_axis("ncomp")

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


class ClassesValidation:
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

    def __init__(self, result: "ClassResults", new: Any, limit: float) -> None:
        self.result, self.limit = result, limit
        self._rows, self._whole = result._needed_and_whole(table := Table.of(new))
        self.observed, self.probabilities = result.observed(table), result.predict_proba(self._rows)
        self.predicted = result._named(chances := self.probabilities.to_numpy(), table.index)
        self._known = known = (self.observed.notna() & self.predicted.notna().to_numpy()).to_numpy()
        if not known.any():
            raise ValueError(f"none of the {len(known)} new rows has both a class and a prediction")
        self._codes: Index = result.classes.get_indexer(self.observed[known])
        counts, brier = confusion_and_brier(chances[known], self._codes)
        self.skipped = int(np.sum(~known))
        self.confusion, flagged = confusion_frame(counts, result.classes), np.nan
        if self._whole is not None:
            flagged = (
                result.diagnostics(self._whole, limit)
                .flagged[self.observed.notna().to_numpy()]
                .mean()
            )
        figures = {
            "n": known.sum(),
            "accuracy": counts.trace() / counts.sum(),
            "balanced_accuracy": (counts.diagonal() / self.confusion.sum(axis=1)).mean(),
            "log_loss": self._loss(
                result._model.equation.predict(self._rows.x), result._classes.logit
            ),
            "brier": brier,
            "flagged": flagged,
        }
        self.table = pd.DataFrame([figures], pd.Index([self.observed.name], name="response"))

    @property
    def log_loss(self) -> pd.Series:
        """The log loss by number of components; a stored model has only its own number."""
        model, found = self.result._model, {self.result.ncomp: self.table.log_loss.iloc[0]}
        if isinstance(model, Discriminant) and self._whole is not None:
            for ncomp in range(len(model.classes.log_loss)):
                linear = model.equation_at(ncomp).predict(self._whole.x)
                found[ncomp] = self._loss(linear, model.logit_at(ncomp).matrix)
        return pd.Series(found, name="log_loss").sort_index().rename_axis("ncomp")

    def _loss(self, linear: Array, logit: Array) -> float:
        logs = Logit(logit).log_probabilities(linear[self._known])
        return float(-logs[np.arange(len(logs)), self._codes].mean())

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


def confusion_frame(counts: Array, classes: pd.Index) -> pd.DataFrame:
    """Label a confusion matrix."""
    return pd.DataFrame(counts.astype(int), classes.rename("observed"), classes.rename("predicted"))
