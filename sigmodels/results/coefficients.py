"""The coefficients, with their standard errors, p-values and intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.inference.distributions import t_pvalue, t_quantile
from sigmodels.inference.wald import t_statistics
from sigmodels.linalg.arrays import Array, refuse_if_huge
from sigmodels.linalg.lazy import lazy
from sigmodels.results.view import View


class Coefficients(View):
    """The part of a result that concerns its coefficients.

    Restriction biases ``params``, so a valid interval has to come from an unbiased estimate. By
    default each interval is the least that holds both that estimate's interval and ``params``, and
    the p-values agree with those intervals. Where predictors outnumber rows only fixed terms have
    an unbiased estimate, and the rest get NaN.
    """

    @property
    def params(self) -> Any:
        """The coefficients that predictions use, in original units, with ``Intercept`` first."""
        return self._by_response(self._model.equation.params().T, self._terms)

    @property
    def params_unbiased(self) -> Any:
        """The least-squares estimates, of least norm where they are not unique."""
        equation = self._model.equation
        return self._by_response(
            equation.with_fixed(self._model.quality.least_squares).T, self._terms
        )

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
        return bool(np.nan_to_num(self._shrinkage[:, self._shown]).any())

    @property
    def bse(self) -> Any:
        """Each coefficient's root mean squared error, from its standard error and its shrinkage."""
        return self._by_response(np.hypot(self._se, self._shrinkage), self._terms)

    @property
    def tvalues(self) -> Any:
        """The unbiased estimates over their standard errors; 0 if ``params`` differ in sign."""
        return self._by_response(self._tvalues, self._terms)

    @property
    def pvalues(self) -> Any:
        """The two-sided p-values of ``tvalues``."""
        factors, df = self._model.coefficients.t_null(self._model.equation)
        return self._by_response(t_pvalue(self._tvalues / np.sqrt(factors.T), df.T), self._terms)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients' 1 - ``alpha`` confidence intervals, in columns 0 and 1.

        By default each is an unbiased estimate's interval, stretched if need be to hold ``params``.
        It is NaN where the rows cannot tell that predictor's effect from the others'.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.conf_int().loc["x040"].round(1).tolist()
        [114.9, 130.1]
        """
        half, params = self._half_widths(alpha), self._model.equation.params().T
        limits = (
            np.minimum(self._unbiased - half, params),
            np.maximum(self._unbiased + half, params),
        )
        return self._frame(np.stack(limits, axis=2), self._terms, [0, 1])

    def cov_params(self) -> pd.DataFrame:
        """Return the mean squared error matrix; with several responses, by (response, term).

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
        if (moved := self._shrinkage.T[self._shown].ravel()).any():
            for row, each in zip(matrix, moved):  # in place, since it may be large
                row += each * moved
        unknown = np.isnan(self._se.T[self._shown].ravel())
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame(matrix, self._parameters, self._parameters, copy=False)

    @lazy
    def _unbiased(self) -> Array:
        """(terms, r) estimates that the covariance belongs to."""
        return self._model.coefficients.params(self._model.equation).T

    @lazy
    def _se(self) -> Array:
        """Their standard errors."""
        return self._model.coefficients.standard_errors(self._model.equation).T

    @lazy
    def _shrinkage(self) -> Array:
        """How far ``params`` are from them, rounding aside."""
        moved = self._model.equation.params().T - self._unbiased
        return moved * (np.abs(moved) > 1e-9 * self._se)

    @lazy
    def _tvalues(self) -> Array:
        opposed = np.sign(self._model.equation.params().T) != np.sign(self._unbiased)
        return np.where(opposed, 0 * self._se, t_statistics(self._unbiased, self._se))

    def _half_widths(self, alpha: float) -> Array:
        factors, df = self._model.coefficients.t_null(self._model.equation)
        return np.asarray((np.sqrt(factors) * t_quantile(alpha, df)).T * self._se)

    @lazy
    def _parameters(self) -> pd.Index:
        if len(self._shown) == 1:
            return self._terms
        return pd.MultiIndex.from_product([self._responses, self._terms])
