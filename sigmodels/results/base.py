"""The base of a result: its parts, and the labelling of arrays that have a response axis."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.data.chunks import InChunks
from sigmodels.data.description import Description
from sigmodels.data.memory import InMemory
from sigmodels.linalg.arrays import Array, Mask
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Columns
from sigmodels.model.model import Model
from sigmodels.results.observations import Observations
from sigmodels.tables.gaps import screen
from sigmodels.tables.table import Table


class NewRows(NamedTuple):
    """Encoded rows, their labels, and their table unless they are the training rows."""

    x: Columns
    labels: pd.Index
    table: Table | None

    @property
    def frame(self) -> pd.DataFrame:
        """Their own columns."""
        return pd.DataFrame(index=self.labels) if self.table is None else self.table.frame


class Unavailable(AttributeError, ValueError):
    """Raised for a member that this result cannot have, so that ``hasattr`` says False."""


@dataclass(eq=False, repr=False)
class ResultsBase:
    """A fit, seen for all its responses or for one.

    With one response in view, values are numbers and Series. With several they gain a last axis:
    Series and frames with an entry or a column for each response.
    """

    _model: Model
    _about: InMemory | InChunks | Description
    _observations: Observations | None = None
    _response: int | None = None

    @lazy
    def _shown(self) -> list[int]:
        """The responses in view."""
        r = len(self._model.equation.coef)
        return list(range(r)) if self._response is None else [self._response]

    @lazy
    def _responses(self) -> pd.Index:
        return labels([self._about.design.y_labels[j] for j in self._shown])

    @lazy
    def _predictors(self) -> pd.Index:
        return labels(self._about.design.x_labels)

    @lazy
    def _terms(self) -> pd.Index:
        return labels(self._about.design.labels)

    @property
    def _rows(self) -> Observations:
        if self._observations is None:
            raise Unavailable(
                "this result holds no training rows, being loaded from a file or fitted on data "
                "in chunks; pass data to predict(), diagnostics() or augment() instead"
            )
        return self._observations

    @property
    def _live_rows(self) -> Observations:
        rows = self._rows
        if not self._model.is_live:
            raise Unavailable(
                "a pickled result does not hold its predictors; pass the data, or refit"
            )
        return rows

    @property
    def _exog(self) -> Array:
        x = self._live_rows.x
        return np.hstack(
            [np.ones((len(x), int(self._about.design.intercept))), x.read(slice(0, len(x)))]
        )

    def _new_rows(self, new: Any, needed: Mask | None = None) -> NewRows:
        """Encode new data, or the predictors ``needed`` of it; with None give the training rows."""
        if isinstance(new, NewRows):
            return new
        if new is None:
            return NewRows(self._live_rows.x, self._rows.index, None)
        table = Table.of(new)
        x = (design := self._about.design).encode(table, needed=needed)
        screen(x, design.labels[design.intercept :], table)
        return NewRows(x, table.index, table)

    def _needed(self, intervals: bool) -> Mask | None:
        """Return the predictors that a sparse model needs of new rows; None if that is all."""
        model = self._model
        sparse = model.fits.method.sparse if model.is_live else model.settings["sparse"]
        if not sparse or self._about.design.imputer is not None:  # which draws on every column
            return None
        needed = model.equation.coef.any(axis=0)
        if intervals:
            needed = needed | model.means.involved | model.observations.involved
        return None if needed.all() else np.asarray(needed)

    def _needed_and_whole(self, new: Any) -> tuple[NewRows, NewRows | None]:
        """Encode the predictors that intervals need; and all of them, if the data has them."""
        needed = self._new_rows(table := Table.of(new), mask := self._needed(intervals=True))
        if mask is None:
            return needed, needed
        has_all = all(name in table for name in self._about.design.columns_read)
        return needed, self._new_rows(table) if has_all else None

    def _observed(self, table: Table) -> Array:
        """Return new rows' (n, r) responses, with NaN for those that are not in view."""
        shown = np.isin(np.arange(len(self._model.equation.coef)), self._shown)
        y = self._about.design.encode(table, responses=True, needed=shown)
        return np.where(shown, y.read(slice(0, len(y))), np.nan)

    @property
    def _family(self) -> str:
        model = self._model
        return str(model.options.family if model.is_live else model.settings["family"])

    def _per_response(self, values: Array) -> Any:
        """Label (r,) values."""
        if len(self._shown) == 1:
            return float(values[self._shown[0]])
        return pd.Series(values, index=self._responses, copy=True)

    def _by_response(self, values: Array, index: pd.Index) -> Any:
        """Label (n, r) values; (n, 1) values that the responses share stay one Series."""
        index = index.copy()  # or renaming it would reach the result, and the user's frame
        if values.shape[1] == 1 or len(self._shown) == 1:
            column = self._shown[0] if values.shape[1] > 1 else 0
            name = self._about.design.y_labels[self._shown[0]] if len(self._shown) == 1 else None
            return pd.Series(values[:, column], index=index, name=name, copy=True)
        return pd.DataFrame(values, index=index, columns=self._responses, copy=True)

    def _frame(
        self, values: Array, index: pd.Index, columns: Sequence[Hashable] | pd.Index
    ) -> pd.DataFrame:
        """Label (n, r, c) values, under a level of responses if several are in view."""
        (n, r, c), index = values.shape, index.copy()
        if r == 1 or len(self._shown) == 1:
            return pd.DataFrame(
                values[:, self._shown[0] if r > 1 else 0], index, columns, copy=True
            )
        codes = np.divmod(np.arange(r * c), max(c, 1))  # far quicker than from_product
        nested = pd.MultiIndex(
            [self._responses, columns],
            codes,
            names=[None, getattr(columns, "name", None)],
            verify_integrity=False,
        )
        return pd.DataFrame(np.reshape(values, (n, r * c)), index, nested, copy=True)


def labels(values: Sequence[Hashable]) -> pd.Index:
    """Make an index that keeps each label as it is."""
    return pd.Index(values, tupleize_cols=False)
