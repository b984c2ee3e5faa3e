"""The directions, the fit to the training rows, and cross-validation."""

from typing import Any

import numpy as np
import pandas as pd

from sigmodels.caller import callers_module
from sigmodels.linalg.arrays import Array
from sigmodels.results.base import ResultsBase, Unavailable

_DIRECTIONS = pd.Index(["tau", "df", "pvalue", "retained", "x_explained", "y_explained"])


class Statistics(ResultsBase):
    """The part of a result that measures its fit."""

    @property
    def ncomp(self) -> int:
        """The number of components kept."""
        return self._model.equation.ncomp

    @property
    def directions(self) -> pd.DataFrame:
        """Each component's test, up to and including the first one that is not kept.

        The columns are ``tau``, ``df``, ``pvalue``, ``retained``, and the cumulative shares of
        variance ``x_explained`` and ``y_explained``.
        """
        found = self._model.directions
        numbers = pd.RangeIndex(1, len(found.tau) + 1, name="direction")
        values = (
            found.tau,
            found.df,
            found.pvalue,
            np.arange(len(numbers)) < self.ncomp,
            *found[3:5],
        )
        frame = pd.DataFrame({j: np.array(each) for j, each in enumerate(values)}, copy=False)
        frame.index, frame.columns = numbers, _DIRECTIONS.copy()  # far quicker than by name
        return frame

    @property
    def direction_test(self) -> str:
        """The test behind ``directions``, in words."""
        return self._model.directions.test

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._about.row_counts.used

    @property
    def k_constant(self) -> int:
        """1 if there is an intercept, else 0."""
        return int(self._about.design.intercept)

    @property
    def fittedvalues(self) -> Any:
        """The fitted values of the rows used."""
        return self._by_response(self._rows.fitted, self._rows.index)

    @property
    def resid(self) -> Any:
        """The residuals of the rows used, observed minus fitted."""
        return self._by_response(self._rows.observed - self._rows.fitted, self._rows.index)

    @property
    def wresid(self) -> Any:
        """The whitened residuals."""
        return self._by_response(self._rows.whitened_resid, self._rows.index)

    @property
    def ssr(self) -> Any:
        """The sum of squared whitened residuals."""
        # Its F test would take a shrunk fit's residuals for least squares', and could be negative.
        if callers_module() == "statsmodels.stats.anova" and self.df_model != self.rank:
            raise TypeError("anova_lm is for least squares; use sg.anova(small, big), or res.ols")
        return self._per_response(self._model.quality.rss)

    @property
    def rmsec(self) -> Any:
        """The root mean squared error of calibration, after whitening: that of ``ssr / nobs``."""
        return self._per_response(np.sqrt(self._model.quality.rss / self.nobs))

    @property
    def tss(self) -> Any:
        """The total sum of squares, after whitening; uncentred if there is no intercept."""
        return self._per_response(self._model.quality.tss)

    @property
    def rank(self) -> int:
        """The rank of the predictors."""
        return self._model.quality.rank

    @property
    def rsquared(self) -> Any:
        """R-squared after whitening; uncentred if there is no intercept."""
        return self._per_response(1 - _share(self._model.quality.rss, self._model.quality.tss))

    @property
    def rsquared_adj(self) -> Any:
        """R-squared adjusted for ``df_model``."""
        quality = self._model.quality
        total = self.nobs - self.k_constant
        left = _share(quality.rss * total, quality.tss * (total - quality.df_model))
        return self._per_response(1 - left)

    @property
    def df_model(self) -> Any:
        """The effective degrees of freedom of the fit, without the intercept."""
        return self._per_response(self._model.quality.df_model)

    @property
    def df_resid(self) -> Any:
        """The effective degrees of freedom of the residuals."""
        return self._per_response(self._model.quality.df_resid)

    @property
    def scale(self) -> Any:
        """The variance of the errors."""
        return self._per_response(self._model.quality.scale)

    @property
    def mse_resid(self) -> Any:
        """``ssr`` over ``df_resid``."""
        return self._per_response(_share(self._model.quality.rss, self._model.quality.df_resid))

    @property
    def resid_pearson(self) -> Any:
        """The whitened residuals over the root of ``scale``."""
        sd = np.sqrt(self._model.quality.scale)
        return self._by_response(_share(self._rows.whitened_resid, sd), self._rows.index)

    @property
    def llf(self) -> Any:
        """The normal log likelihood; for an envelope, that of X and Y together."""
        return self._criterion(1.0, 0.0)

    @property
    def aic(self) -> Any:
        """Akaike's criterion, with the effective degrees of freedom."""
        return self._criterion(-2.0, 2.0)

    @property
    def bic(self) -> Any:
        """Schwarz's criterion, with the effective degrees of freedom."""
        return self._criterion(-2.0, np.log(self.nobs))

    @property
    def sigma_params(self) -> pd.DataFrame:
        """The parameters of an estimated ``sigma``, with their standard errors."""
        weighting = self._about.weighting
        columns = {"estimate": weighting.estimates, "std_error": weighting.standard_errors}
        return pd.DataFrame(columns, weighting.labels)

    @property
    def se_ratio(self) -> Any:
        """For an envelope, each slope's asymptotic standard error by least squares over its own."""
        if self._model.se_ratio is None:
            raise Unavailable("se_ratio belongs to a fit by envelope")
        return self._by_response(self._model.se_ratio.T, self._predictors)

    @property
    def prediction_error(self) -> Any:
        """The root mean squared error of prediction (RMSEP) to expect for a new row.

        It comes from cross-validation or, with ample rows, from ``scale``. It is NaN where
        cross-validation has not been run and would be slow.
        """
        return self._per_response(self._model.prediction_error)

    @property
    def response_range(self) -> pd.DataFrame:
        """Each response's ``min`` and ``max`` in the rows used; NaN for data in chunks."""
        values = self._model.response_range.T[self._shown]
        return pd.DataFrame(values, self._responses, ["min", "max"])

    @property
    def cv(self) -> "CrossValidated":
        """The cross-validation, with ``rmsep``, ``q2`` and ``predictions``; run on first use."""
        try:
            return CrossValidated(self)
        except ValueError as error:
            raise Unavailable(*error.args) from None

    def _criterion(self, factor: float, penalty: float) -> Any:
        quality = self._model.quality
        values = factor * quality.llf + penalty * quality.n_parameters
        return float(values[0]) if len(values) == 1 else self._per_response(values)


class CrossValidated:
    """A result's cross-validation.

    Its tables have a row for each number of components from 0. With a fixed ``ncomp`` they go that
    far, or to ``max_ncomp``.

    Attributes
    ----------
    folds : str
        The folds, in words.
    """

    def __init__(self, view: ResultsBase) -> None:
        validation = view._model.validation
        if validation is None:
            raise Unavailable(
                "this result was stored before it was cross-validated; read .cv, then save"
            )
        self._view, self._mse, self.folds = view, validation.mse, validation.folds
        self._se = validation.se

    @property
    def rmsep(self) -> pd.DataFrame:
        """The root mean squared error of cross-validation (RMSECV), after whitening."""
        return self._by_count(np.sqrt(self._mse))

    @property
    def se(self) -> pd.DataFrame:
        """The standard error by which ``select="onesigma"`` judges each ``rmsep``.

        It is the held-out errors' standard deviation over the root of the number of different
        rows held out. A model saved in format 1 has NaN.
        """
        return self._by_count(self._se)

    @property
    def q2(self) -> pd.DataFrame:
        """The share of the variance that is explained in held-out rows, 1 - PRESS / TSS."""
        model = self._view._model
        return self._by_count(
            1 - _share(self._mse * self._view._about.row_counts.used, model.quality.tss)
        )

    @property
    def predictions(self) -> Any:
        """Each held-out row's prediction, with the number of components kept."""
        own = self._view._live_rows
        rows, errors = own.held_out_errors
        return self._view._by_response(own.observed[rows] - errors, own.index[rows])

    @property
    def resid(self) -> Any:
        """Each held-out row's observed value minus its prediction."""
        rows, errors = self._view._live_rows.held_out_errors
        return self._view._by_response(errors, self._view._rows.index[rows])

    @property
    def splits(self) -> Any:
        """The folds themselves, to pass as ``cv`` to ``update`` of another fit to the same rows."""
        if not self._view._model.is_live:
            raise Unavailable("a saved or pickled result does not keep its folds")
        return self._view._model.fits.cv.folds

    def __repr__(self) -> str:
        return f"RMSECV, {self.folds}\n{self.rmsep}"

    def _by_count(self, values: Array) -> pd.DataFrame:
        counts = pd.RangeIndex(len(values), name="ncomp")
        return pd.DataFrame(values[:, self._view._shown], counts, self._view._responses)


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
