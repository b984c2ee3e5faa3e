"""The members of a model whose response is a factor."""

from typing import Any

import numpy as np
import pandas as pd

from sigmodels.data.sources import is_dask
from sigmodels.formula.design import variables_in
from sigmodels.inference.calibration import Logit
from sigmodels.inference.discriminant import Classes, Discriminant
from sigmodels.linalg.arrays import Array, Index
from sigmodels.results.members import Members
from sigmodels.results.statistics import CrossValidated
from sigmodels.results.view import Unavailable, labels
from sigmodels.tables.table import Table


class ClassMembers(Members):
    """The part of a result that tells classes."""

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

    def _named(self, chances: Array, index: pd.Index) -> pd.Series:
        """Label the greatest of each row."""
        codes = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        return (
            pd.Series(self.classes).reindex(codes).set_axis(index.copy()).rename(self.observed_name)
        )


class ClassesCrossValidated(CrossValidated):
    """The cross-validation of classes."""

    def __init__(self, view: ClassMembers) -> None:
        super().__init__(view)
        self._result = view

    @property
    def log_loss(self) -> pd.Series:
        """The held-out rows' mean of -log(probability of their class), by number of components."""
        losses = self._result._classes.log_loss
        return pd.Series(
            losses, pd.RangeIndex(len(losses), name="ncomp"), name="log_loss", copy=True
        )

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


class ClassesValidated:
    """The figures of a ``ClassesValidation``, which describes them and adds the reports."""

    def __init__(self, result: ClassMembers, new: Any, limit: float) -> None:
        self.result, self.limit = result, limit
        self._rows, self._whole = result._needed_and_whole(table := Table.of(new))
        self.observed, self.probabilities = result.observed(table), result.predict_proba(self._rows)
        self.predicted = result._named(chances := self.probabilities.to_numpy(), table.index)
        self._known = known = (self.observed.notna() & self.predicted.notna().to_numpy()).to_numpy()
        if not known.any():
            raise ValueError(f"none of the {len(known)} new rows has both a class and a prediction")
        self._codes: Index = result.classes.get_indexer(self.observed[known])
        k, chances, self.skipped = len(result.classes), chances[known], int(np.sum(~known))
        counts = np.bincount(self._codes * k + chances.argmax(axis=1), minlength=k * k).reshape(
            k, k
        )
        self.confusion, flagged = confusion_frame(counts, result.classes), np.nan
        if self._whole is not None:
            flags = result.diagnostics(self._whole, limit).to_numpy(float)[known, 5::6]
            flagged = flags.mean()
        figures = {
            "n": known.sum(),
            "accuracy": counts.trace() / counts.sum(),
            "balanced_accuracy": (counts.diagonal() / self.confusion.sum(axis=1)).mean(),
            "log_loss": self._loss(
                result._model.equation.predict(self._rows.x), result._classes.logit
            ),
            "brier": np.sum((chances - np.eye(k)[self._codes]) ** 2, axis=1).mean(),
            "flagged": flagged,
        }
        self.table = pd.DataFrame([figures], pd.Index([self.observed.name], name="response"))

    @property
    def log_loss(self) -> pd.Series:
        """The log loss by number of components; a stored model has only its own number."""
        model, found = self.result._model, {self.result.ncomp: self.table.log_loss.iloc[0]}
        if isinstance(model, Discriminant) and self._whole is not None:
            for count in range(len(model.classes.log_loss)):
                linear = model.equation_at(count).predict(self._whole.x)
                found[count] = self._loss(linear, model.logit_at(count).matrix)
        return pd.Series(found, name="log_loss").sort_index().rename_axis("ncomp")

    def _loss(self, linear: Array, logit: Array) -> float:
        logs = Logit(logit).log_probabilities(linear[self._known])
        return float(-logs[np.arange(len(logs)), self._codes].mean())


def confusion_frame(counts: Array, classes: pd.Index) -> pd.DataFrame:
    """Label a confusion matrix."""
    return pd.DataFrame(counts.astype(int), classes.rename("observed"), classes.rename("predicted"))


def _indicators(y: Array) -> Array:
    return y if y.shape[1] > 1 else np.hstack([1 - y, y])
