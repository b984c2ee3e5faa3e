"""The result that every fit function returns."""

import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.results import tidy
from sigmodels.results.coefficients import Coefficients
from sigmodels.results.diagnostics import Diagnostics
from sigmodels.results.prediction import Predictions
from sigmodels.results.record import Snapshot
from sigmodels.results.statistics import Statistics
from sigmodels.results.view import View
from sigmodels.tables.table import name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary


class Results(Statistics, Coefficients, Predictions, Diagnostics):
    """A fitted model, with statsmodels' names and meanings.

    With one response, values are numbers and Series. With several they have an entry or a column
    for each, and ``res["y1"]`` is the view of one. Whatever was not needed to choose the model is
    computed on first use.
    """

    def __getitem__(self, response: Hashable) -> "Results":
        """Return the view of one response."""
        names = [name_of(label) for label in self._responses]
        if name_of(response) not in names:
            raise KeyError(f"{response!r} is not one of the responses {names}")
        return replace(self, _response=self._shown[names.index(name_of(response))])

    __iter__ = None  # indexing is by name, so Python must not iterate by 0, 1, 2

    @property
    def model(self) -> "Model":
        """The formula, names and design matrix, where statsmodels' tools look for them."""
        return Model(self)

    def fit(self) -> "Results":
        """Return this result, for the habit of ``smf.ols(...).fit()``."""
        return self

    def update(self, **changes: Any) -> "Results":
        """Return the result of other settings, from the work already done.

        Parameters
        ----------
        **changes
            Any of ``ncomp``, ``select``, ``alpha``, ``max_ncomp``, ``cov_type``, ``cv``,
            ``scale``, ``noise_variance`` and ``response_cov``. A new ``select``, ``alpha`` or
            ``max_ncomp`` frees a fixed ``ncomp``.
        """
        if self._refit is None:
            raise ValueError(
                "a saved or pickled result cannot be updated; fit it again from the data"
            )
        return replace(self._refit(**changes), _response=self._response)

    def summary(self, alpha: float = 0.05, max_terms: int | None = 20) -> "Summary":
        """Summarise the fit, as text or by ``as_html()``, ``as_latex()`` and ``as_csv()``.

        Parameters
        ----------
        alpha : float
            The coefficients' intervals have level 1 - ``alpha``.
        max_terms : int or None
            The most predictors to list for each response: those with the largest effect per
            standard deviation. None lists every predictor, response and direction.
        """
        from sigmodels.results.summary import summarise

        return summarise(self, alpha, max_terms)

    def plot(self, kind: str | None = None, ax: "Axes | None" = None, **options: Any) -> Any:
        """Draw a one-page overview and return its figure, or one plot and return its axes.

        Parameters
        ----------
        kind : str, optional
            "significance", "cv", "coefficients", "predicted", "residuals", "scores", "loadings"
            or "outliers" (T2 against Q). Of several responses, the first is drawn.
        ax : matplotlib Axes, optional
        **options
            ``alpha`` for coefficients and outliers; ``new``, data to add to predicted,
            scores and outliers; ``directions`` for scores and loadings.
        """
        from sigmodels.results.plots import plot

        return plot(self, kind, ax, options)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients as a long frame, with a row for each response and term."""
        return tidy.tidy(self, alpha)

    def glance(self) -> pd.DataFrame:
        """Return the measures of fit, with a row for each response."""
        return tidy.glance(self)

    def augment(self, new: Any = None, alpha: float = 0.05, weights: Any = None) -> pd.DataFrame:
        """Return a long frame with a row for each response and row of the data.

        Training rows get their fitted values, residuals and diagnostics. New rows keep their own
        columns, and get predictions, 1 - ``alpha`` intervals and diagnostics.
        """
        return tidy.augment(self, new, alpha, weights)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, atomically and without its training rows, for ``load``."""
        from sigmodels.storage import files

        files.write(path, self._about, Snapshot.of(self._fit), self._response)

    def __repr__(self) -> str:
        formula = textwrap.shorten(self._about.design.formula, 60)
        return f"<{self._about.title}: {formula}, ncomp={self.ncomp}, nobs={self.nobs}>"

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    def __reduce__(self) -> tuple[Any, ...]:
        from sigmodels.storage import document, pickles

        plain = document.written(self._about, Snapshot.of(self._fit), self._response)
        return pickles.pickled(plain, self._observations)

    def __copy__(self) -> "Results":
        return Results(*(getattr(self, part.name) for part in fields(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Results":
        return self.__copy__()  # nothing in a result ever changes, so its parts can be shared


class Model:
    """A result's model, under statsmodels' names."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.formula = view._about.design.formula
        self.exog_names = view._terms.tolist()
        self.endog_names = view._responses.tolist() if len(view._shown) > 1 else view._responses[0]
        self.k_constant = int(view._about.design.intercept)

    @property
    def exog(self) -> np.ndarray:
        """The design matrix, with its constant."""
        x = self._view._live_rows.x
        return np.hstack([np.ones((len(x), self.k_constant)), x.read(slice(0, len(x)))])

    @property
    def endog(self) -> np.ndarray:
        """The responses."""
        observed = self._view._rows.observed[:, self._view._shown]
        return observed if observed.shape[1] > 1 else observed[:, 0]


def load(path: str | PathLike[str], functions: Mapping[str, Any] | None = None) -> Results:
    """Read a model that ``Results.save`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
    functions : mapping, optional
        Any of your own functions that the formula calls, by name.

    Returns
    -------
    Results
        It predicts, summarises and diagnoses new rows as the original does. It has no training
        rows, and so no ``resid``, ``scores`` or ``update``.
    """
    from sigmodels.storage import files

    about, snapshot, response = files.read(path, functions or {})
    return Results(about, snapshot, None, None, response)
