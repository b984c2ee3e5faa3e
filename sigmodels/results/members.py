"""All the labelled members of a result, from which its reports are made."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from sigmodels.data.selection import RowCounts
from sigmodels.data.weighting import Weighting
from sigmodels.formula.terms import terms_of
from sigmodels.results.diagnostics import Diagnostics
from sigmodels.results.findings import Tests
from sigmodels.results.forecast import Forecasts
from sigmodels.results.hypotheses import Hypotheses
from sigmodels.results.least_squares import Ordinary
from sigmodels.results.statistics import Statistics
from sigmodels.results.view import Unavailable, View
from sigmodels.tables.table import name_of

_ELSEWHERE = {  # what other software calls some members
    "loadings": "x_loadings",
    "n_components": "ncomp",
    "q2": "cv.q2",
    "rmsecv": "cv.rmsep, or prediction_error",
    "rmsep": "validate(new), or prediction_error",
}


class Members(Statistics, Hypotheses, Tests, Forecasts, Diagnostics, Ordinary):
    """A result, without its reports."""

    def __getitem__(self, response: Hashable) -> Self:
        """Return the view of one response."""
        names = [name_of(label) for label in self._responses]
        if name_of(response) not in names:
            raise KeyError(f"{response!r} is not one of the responses {names}")
        return replace(self, _response=self._shown[names.index(name_of(response))])

    __iter__ = None  # indexing is by name, so Python must not iterate by 0, 1, 2

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return _missing(self, name, "res.ols")

    @property
    def model(self) -> "Specification":
        """The formula, names and design matrix, where statsmodels' tools look for them."""
        return Specification(self)

    @property
    def responses(self) -> pd.Index:
        """The labels of the responses."""
        return self._responses.copy()

    @property
    def settings(self) -> dict[str, Any]:
        """The method's ``title``, the ``selection`` of ``ncomp``, and the main options."""
        return dict(self._model.settings)

    @property
    def row_counts(self) -> RowCounts:
        """The numbers of rows ``used``, ``missing``, ``rejected``, ``filled`` and so on."""
        return self._about.row_counts

    @property
    def weights(self) -> pd.Series:
        """Each row's weight under ``robust=True``, from 1 down to 0 for one that was rejected."""
        rows = self._rows
        index, values = getattr(rows, "robust_weights", (rows.index, 1.0))  # 0.1.0 kept none
        return pd.Series(values, index.copy(), name="weight", copy=True)

    @property
    def rejected(self) -> pd.Index:
        """The labels of the rows that were rejected as gross errors."""
        return (weights := self.weights).index[weights == 0]

    @property
    def weighting(self) -> Weighting:
        """What was assumed of the errors' variances, as a ``kind`` and any ``column``."""
        return self._about.weighting

    @property
    def can_update(self) -> bool:
        """Whether it still has its data, as one that was saved or pickled has not."""
        return self._model.is_live

    @property
    def has_rows(self) -> bool:
        """Whether it has ``resid`` and the like; one loaded, or fitted in chunks, has not."""
        return self._observations is not None


def _missing(owner: Any, name: str, instead: str) -> Any:
    """Raise a member's own reason for being unavailable, or point to statsmodels' result."""
    if name.startswith("_") or hasattr(type(owner), name):
        return object.__getattribute__(owner, name)
    if name in ("predict_proba", "classes", "confusion"):
        raise Unavailable(
            f"{name!r} is for classes, and this response was read as numbers; write C(y) ~ for "
            'classes, or use family="binomial"'
        )
    advice = f"For statsmodels' own members, and any tool that assumes least squares, use {instead}"
    if name in _ELSEWHERE:
        advice = f"Use {_ELSEWHERE[name]}"
    elif getattr(owner, "_family", "gaussian") != "gaussian":
        advice = "For statsmodels' own members, fit its GLM to res.model.endog and res.model.exog"
    raise AttributeError(f"this result has no {name!r}. {advice}", name=name, obj=owner)


class Specification:
    """A result's model, under statsmodels' names."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.formula = view._about.design.formula
        self.k_responses = len(view._about.design.y_labels)
        self.response_names = [view._about.design.y_labels[j] for j in view._shown]
        self.endog_names = self.response_names if view._shown[1:] else self.response_names[0]
        self.k_constant = int(view._about.design.intercept)
        self.has_offset = bool(view._about.design.offsets)
        self.k_fixed = len(view._about.design.z_labels)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return _missing(self, name, "res.ols.model")

    @property
    def exog_names(self) -> list[Hashable]:
        """The terms' labels."""
        return self._view._about.design.labels

    @property
    def term_columns(self) -> dict[Hashable, list[int]]:
        """The positions among those of each term's columns, as ``anova`` names the terms."""
        return {name: term.columns for name, term in terms_of(self._view._about.design).items()}

    @property
    def exog_std(self) -> np.ndarray:
        """The whitened predictors' standard deviations about their fit to the fixed terms."""
        return self._view._model.equation.x_length / np.sqrt(self._view._about.row_counts.used - 1)

    @property
    def exog(self) -> np.ndarray:
        """The design matrix, with its constant."""
        return self._view._exog

    @property
    def endog(self) -> np.ndarray:
        """The responses."""
        observed = self._view._rows.observed[:, self._view._shown]
        return observed if observed.shape[1] > 1 else observed[:, 0]

    @property
    def weights(self) -> np.ndarray:
        """The rows' weights; with correlated errors, 1 / the variance given the rows before."""
        rows = self._view._live_rows
        return np.ones(len(rows.index)) if rows.whitener is None else rows.whitener.sd**-2.0
