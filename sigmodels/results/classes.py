"""The result of a model whose response is a factor."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.data.sources import is_dask
from sigmodels.families.calibration import Logit
from sigmodels.families.discriminant import Classes, Discriminant, likeliest
from sigmodels.formula.design import variables_in
from sigmodels.linalg.arrays import Array
from sigmodels.model.monitoring import ALARM
from sigmodels.results.base import Unavailable, labels
from sigmodels.results.results import Results
from sigmodels.results.statistics import CrossValidated
from sigmodels.results.validation import ClassesValidation, confusion_frame
from sigmodels.tables.table import Table


class ClassResults(Results):
    """A fit whose response is a factor.

    ``params`` are of each class's indicator; with two classes, of the second's. Where
    ``settings["family"]`` is "logistic", they are its log odds.
    """

    @property
    def classes(self) -> pd.Index:
        """The classes, in the order of ``predict_proba``."""
        return labels(self._about.design.classes or [])

    @property
    def observed_name(self) -> str:
        """The response, as the formula has it."""
        return variables_in(self._about.design.responses)[0].name

    @property
    def class_sizes(self) -> pd.Series:
        """The number of training rows in each class."""
        return pd.Series(self._classes.sizes.astype(int), self.classes)

    def predict(self, new: Any = None, *, exog: Any = None) -> Any:
        """Return the likeliest class of each new or training row; NaN if it lacks a predictor.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> res.predict(meat[120:123]).tolist()
        [True, False, True]
        """
        chances = self.predict_proba(exog if new is None else new)
        return self._named(chances.to_numpy(), chances.index)

    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """Return each row's probabilities, with a column for each class.

        They are for a population with the training rows' shares of the classes.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> res.predict_proba(meat[120:122]).round(1)
             False  True
        129    0.0    1.0
        130    1.0    0.0
        """
        linear, index = self._linear(new)
        chances = np.exp(Logit(self._classes.logit).log_probabilities(linear))
        return pd.DataFrame(chances, index.copy(), self.classes)

    def forecast(self, new: Any) -> pd.DataFrame:  # type: ignore[override]
        """Return the probabilities of the rows that follow, with lags into the training rows.

        Examples
        --------
        >>> import sigmodels as sg
        >>> from statsmodels.datasets import macrodata
        >>> quarters = macrodata.load_pandas().data
        >>> res = sg.sr("C(unemp > 6) ~ unemp.shift(1) + infl", quarters[:200])
        >>> res.forecast(quarters[200:])[True].round(1).tolist()
        [1.0, 1.0, 1.0]
        """
        return self.predict_proba(self._following(new))

    def decision_function(self, new: Any = None) -> pd.DataFrame:
        """Return what ``params`` give for each row, before that is made into probabilities.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> (res.decision_function(meat[120:123]) > 0).squeeze().tolist()
        [True, False, True]
        """
        linear, index = self._linear(new)
        return pd.DataFrame(linear, index.copy(), labels(self._about.design.y_labels))

    def observed(self, new: Any = None) -> Any:
        """Return the classes of new rows, or of the training rows.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> res.observed(meat[120:123]).tolist()
        [True, False, True]
        """
        if new is None:
            return self._named(_indicators(self._rows.observed), self._rows.index)
        y = self._about.design.encode(table := Table.of(new), responses=True)
        return self._named(_indicators(y.read(slice(0, len(y)))), table.index)

    def diagnostics(self, new: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return each row's leverage, T2 and Q, with their limits, and whether it is ``flagged``.

        If each class has components of its own, a row is judged by those of its likeliest class.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> grade = meat.fat.map(lambda fat: "lean" if fat < 10 else "mid" if fat < 25 else "fat")
        >>> res = sg.sr("grade ~ x001 + ... + x100", meat.assign(grade=grade))
        >>> res.diagnostics(meat[:2].assign(x040=meat.x040[:2] + [0, 0.5]), 0.01).flagged.tolist()
        [False, True]
        """
        rows = None if new is None else self._new_rows(new)
        return self._of_likeliest(super().diagnostics(rows, alpha), rows)

    def contributions(self, new: Any = None, statistic: Literal["t2", "q"] = "q") -> pd.DataFrame:
        """Return each predictor's share of the T2 or Q that ``diagnostics`` gives.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> spiked = meat[120:121].assign(x040=lambda rows: rows.x040 + 0.1)
        >>> res.contributions(spiked).idxmax(axis=1).tolist()
        ['x040']
        """
        rows = None if new is None else self._new_rows(new)
        return self._of_likeliest(super().contributions(rows, statistic), rows)

    def validate(self, new: Any, limit: float = ALARM) -> ClassesValidation:  # type: ignore[override]
        """Measure how well a test set is classified.

        Parameters
        ----------
        new : DataFrame or dict
            Rows that the model has not seen, with their classes.
        limit : float
            The level of the T2 and Q limits.

        Returns
        -------
        ClassesValidation
            With ``table``, ``confusion``, ``log_loss``, ``summary()`` and ``plot()``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> res.validate(meat[120:]).table.accuracy.item() > 0.9
        True
        """
        return ClassesValidation(self, new, limit)

    @property
    def confusion(self) -> pd.DataFrame:
        """How often a held-out row of each class was taken for each."""
        return confusion_frame(self._classes.confusion, self.classes)

    @property
    def cv(self) -> "ClassesCrossValidated":
        """The cross-validation."""
        return ClassesCrossValidated(self)

    def get_prediction(self, new: Any = None, weights: Any = None, *, exog: Any = None) -> Any:
        """Refuse, since a class has no interval."""
        raise Unavailable(
            'a class has no interval; use predict_proba(), or for two classes family="binomial"'
        )

    @property
    def ols(self) -> Any:
        """Not available."""
        raise Unavailable("statsmodels' least squares takes no factor; fit a 0/1 column instead")

    @property
    def _classes(self) -> Classes:
        model: Any = self._model
        return model.classes

    def _linear(self, new: Any) -> tuple[Array, pd.Index]:
        if is_dask(new):
            raise TypeError("classes are predicted in memory; use map_partitions(res.predict)")
        if new is None and not self._model.is_live:
            return self._rows.linear, self._rows.index
        rows = self._new_rows(new, self._needed(intervals=False))
        return self._model.equation.predict(rows.x), rows.labels

    def _of_likeliest(self, frame: pd.DataFrame, new: Any) -> pd.DataFrame:
        """Take from a frame with columns for each class those of each row's own."""
        if frame.columns.nlevels == 1:
            return frame
        own = self.predict_proba(new).to_numpy().argmax(axis=1)
        values = frame.to_numpy(float).reshape(len(frame), len(self.classes), -1)
        first = frame.iloc[:, : values.shape[2]].droplevel(0, axis=1)
        found = pd.DataFrame(values[np.arange(len(own)), own], first.index, first.columns)
        return found.astype(first.dtypes)

    def _named(self, chances: Array, index: pd.Index) -> pd.Series:
        """Label the greatest of each row."""
        codes = np.where(np.isnan(chances[:, 0]), -1, likeliest(chances))
        return (
            pd.Series(self.classes).reindex(codes).set_axis(index.copy()).rename(self.observed_name)
        )


class ClassesCrossValidated(CrossValidated):
    """The cross-validation of classes."""

    def __init__(self, view: ClassResults) -> None:
        super().__init__(view)
        self._result = view

    @property
    def log_loss(self) -> pd.Series:
        """The held-out log loss by number of components, from which that number is chosen.

        Unless the model is binomial, each includes a charge for calibrating the probabilities on
        the same rows, as in AIC. ``kept_log_loss`` needs none.
        """
        losses = self._result._classes.log_loss
        return pd.Series(
            losses, pd.RangeIndex(len(losses), name="ncomp"), name="log_loss", copy=True
        )

    @property
    def kept_log_loss(self) -> float:
        """The mean of -log(probability of the true class), over ``probabilities``."""
        return float(self._result._classes.kept_log_loss)

    @property
    def unvalidated(self) -> pd.Index:
        """The classes that some fold held out whole, so that it could not predict them."""
        return self._result.classes[self._result._classes.unseen > 0]

    @property
    def accuracy(self) -> float:
        """The share of held-out rows that were given their own class."""
        return float(np.trace(counts := self._result._classes.confusion) / counts.sum())

    @property
    def brier(self) -> float:
        """The held-out probabilities' mean squared error, summed over the classes."""
        return float(self._result._classes.brier)

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each held-out row's probabilities."""
        index, model = self._result._live_rows.index, self._result._model
        assert isinstance(model, Discriminant)
        rows, chances = model.held_out
        order = np.argsort(rows, kind="stable")
        return pd.DataFrame(chances[order], index[rows[order]], self._result.classes)

    @property
    def predictions(self) -> Any:
        """Each held-out row's likeliest class."""
        return self._result._named((chances := self.probabilities).to_numpy(), chances.index)

    def __repr__(self) -> str:
        return f"Log loss, {self.folds}\n{self.log_loss.to_frame()}"


def _indicators(y: Array) -> Array:
    return y if y.shape[1] > 1 else np.hstack([1 - y, y])
