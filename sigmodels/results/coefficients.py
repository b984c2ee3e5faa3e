"""The coefficients, with their standard errors, p-values and intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.inference.cov_types import UNBIASED
from sigmodels.inference.distributions import t_pvalue, t_quantile
from sigmodels.inference.uncertainty import t_statistics
from sigmodels.linalg.arrays import Array, refuse_if_huge
from sigmodels.linalg.lazy import lazy
from sigmodels.results.view import View


class Coefficients(View):
    """The part of a result that concerns its coefficients.

    ``params`` are shrunk, and so biased. By default the standard errors, tests and intervals are
    about the true coefficients: they are exactly those of ``params_unbiased``. Where predictors
    outnumber rows only fixed terms have an unbiased estimate, and the rest get NaN.
    """

    @property
    def params(self) -> Any:
        """The coefficients that predictions use, in original units, with ``Intercept`` first."""
        return self._by_response(self._model.equation.params().T, self._terms)

    @property
    def params_unbiased(self) -> Any:
        """The estimates that the default tests are of: least squares', or a mixed model's.

        Where there is none, it has least squares' solution of least norm.
        """
        found = self._model.equation.unbiased(self._model.quality.least_squares).T
        if self.cov_type in UNBIASED:
            found = np.where(np.isnan(self._tested), found, self._tested)
        return self._by_response(found, self._terms)

    @property
    def coef(self) -> Array:
        """The slopes as an array, shaped as one row's predictors and then as its responses.

        Beside an N-way array, any fixed terms are left out.
        """
        design, shape = self._about.design, self._about.design.x_shape
        coef = self._model.equation.params()[self._shown, int(design.intercept) :]
        coef, shape = (coef[:, -math.prod(shape) :], shape) if shape[1:] else (coef, coef.shape[1:])
        return coef.T.reshape(shape + (design.y_shape if len(coef) > 1 else ()))

    @property
    def cov_type(self) -> str:
        """The covariance behind ``bse``, with "auto" resolved."""
        return self._model.cov_type

    @property
    def use_t(self) -> bool:
        """Whether tests use t and F, rather than the normal and chi-square."""
        return self._model.coefficients.use_t

    @property
    def shrinks(self) -> bool:
        """Whether ``params`` differ from the estimates that their standard errors belong to."""
        moved = abs(self._model.equation.params().T - self._tested) > 1e-9 * self._se
        return bool(moved[:, self._shown].any())

    @property
    def bse(self) -> Any:
        """The standard errors of ``params_unbiased``; under some ``cov_type``, of ``params``."""
        return self._by_response(self._se, self._terms)

    @property
    def tvalues(self) -> Any:
        """Those estimates over their standard errors."""
        return self._by_response(self._tvalues, self._terms)

    @property
    def pvalues(self) -> Any:
        """The two-sided p-values of ``tvalues``."""
        factors, df = self._model.coefficients.t_null(self._model.equation)
        return self._by_response(t_pvalue(self._tvalues / np.sqrt(factors.T), df.T), self._terms)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients' 1 - ``alpha`` confidence intervals, in columns 0 and 1.

        By default each is centred on ``params_unbiased``, and need not hold the shrunk ``params``.
        It is NaN where the rows cannot tell that predictor's effect from the others'.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.conf_int().loc["x040"].round(1).tolist()
        [114.9, 130.1]
        """
        factors, df = self._model.coefficients.t_null(self._model.equation)
        half = (np.sqrt(factors) * t_quantile(alpha, df)).T * self._se
        limits = self._tested - half, self._tested + half
        return self._frame(np.stack(limits, axis=2), self._terms, [0, 1])

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance behind ``bse``; with several responses, by (response, term).

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> round(res.cov_params().loc["x040", "x040"].item() ** 0.5 / res.bse["x040"].item(), 6)
        1.0
        """
        size = len(self._shown) * len(self._terms)
        refuse_if_huge("the covariance", (size, size), "use bse, or t_test for some of the terms")
        matrix = self._model.coefficients.covariance_matrix(self._model.equation, self._shown)
        unknown = np.isnan(self._se.T[self._shown].ravel())
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame(matrix, self._parameters, self._parameters, copy=False)

    @lazy
    def _tested(self) -> Array:
        """(terms, r) estimates that the covariance belongs to."""
        return self._model.coefficients.params(self._model.equation).T

    @lazy
    def _se(self) -> Array:
        """Their standard errors."""
        return self._model.coefficients.standard_errors(self._model.equation).T

    @lazy
    def _tvalues(self) -> Array:
        return t_statistics(self._tested, self._se) + 0 * self._se

    @lazy
    def _parameters(self) -> pd.Index:
        if len(self._shown) == 1:
            return self._terms
        return pd.MultiIndex.from_product([self._responses, self._terms])
