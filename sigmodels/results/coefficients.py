"""The coefficients, with their standard errors, intervals, tests and regions."""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import patsy

from sigmodels.formula.syntax import is_number
from sigmodels.inference.distributions import t_pvalue, t_quantile
from sigmodels.inference.wald import Wald, error_df, t_statistics
from sigmodels.linalg.arrays import Array, refuse_if_huge, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.results.view import View
from sigmodels.tables.table import name_of, positions_among

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults


class Coefficients(View):
    """The part of a result that concerns its coefficients."""

    @property
    def params(self) -> Any:
        """The restricted estimates, in original units, with ``Intercept`` first."""
        return self._by_response(self._model.equation.params().T, self._terms)

    @property
    def params_unbiased(self) -> Any:
        """The least-squares estimates, of least norm where they are not unique.

        Under ``cov_type="classical"``, the default where it is possible, ``bse``, ``tvalues``,
        ``pvalues`` and ``conf_int`` belong to these.
        """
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
        return self._model.coefficients.kind

    @property
    def use_t(self) -> bool:
        """Whether tests use t and F, rather than the normal and chi-square."""
        return bool(np.isfinite(self._model.coefficients.df).all())

    @property
    def bse(self) -> Any:
        """The standard errors."""
        return self._by_response(self._bse, self._terms)

    @property
    def tvalues(self) -> Any:
        """The estimates under test, over their standard errors."""
        return self._by_response(self._tvalues, self._terms)

    @property
    def pvalues(self) -> Any:
        """The two-sided p-values of ``tvalues``."""
        return self._by_response(self._pvalues, self._terms)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the 1 - ``alpha`` confidence intervals, in columns 0 and 1."""
        return self._frame(self._limits(alpha), self._terms, [0, 1])

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the estimates; with several responses, by (response, term)."""
        size = len(self._shown) * len(self._terms)
        refuse_if_huge("the covariance", (size, size), "use bse, or t_test for some of the terms")
        matrix = self._model.equation.covariance_matrix(self._model.coefficients, self._shown)
        return pd.DataFrame(matrix, self._parameters, self._parameters, copy=False)

    def t_test(self, r_matrix: Any) -> "ContrastResults":
        """Test linear hypotheses one at a time.

        Parameters
        ----------
        r_matrix : str, array or tuple
            As in statsmodels: ``"x1 = x2, x3 = 0"``, a matrix R, or (R, q) for R b = q. With
            several responses, terms are named ``y1:x1`` and ordered as in ``cov_params``.
        """
        from statsmodels.stats.contrast import ContrastResults

        contrasts, values = self._hypothesis(r_matrix)
        about, equation = self._model.coefficients, self._model.equation
        effect = np.tensordot(contrasts, equation.params(about), axes=2)
        sd = np.sqrt(squares(equation.contrast_root(about, contrasts)))
        t, df = t_statistics(effect - values, sd), error_df(about, contrasts)
        if not self.use_t:
            return ContrastResults(effect=effect, statistic=t, sd=sd, distribution="norm")
        return ContrastResults(effect=effect, t=t, sd=sd, df_denom=df if np.ptp(df) else df[0])

    def f_test(self, r_matrix: Any) -> "ContrastResults":
        """Test linear hypotheses, given as for ``t_test``, all together."""
        from statsmodels.stats.contrast import ContrastResults

        contrasts, values = self._hypothesis(r_matrix)
        wald = Wald.of(self._model.equation, self._model.coefficients, contrasts)
        statistic, null = wald.statistic(values), wald.null
        if not self.use_t:
            return ContrastResults(
                statistic=statistic, df_denom=null.df, distribution="chi2", dist_args=(null.df,)
            )
        return ContrastResults(F=statistic / null.scale, df_num=null.df, df_denom=null.error_df)

    def _joint(self, terms: Sequence[Hashable] | None) -> tuple[Wald, pd.Series]:
        """Return the joint inference on some terms, and their restricted estimates."""
        design = self._about.design
        chosen = np.arange(int(design.intercept), len(self._terms))
        if terms is not None:
            chosen = positions_among(self._terms, [terms] if isinstance(terms, str) else terms)
        at = (np.arange(len(self._shown))[:, None] * len(self._terms) + chosen).ravel()
        width = len(self._model.equation.coef) * len(self._terms)
        refuse_if_huge("the region", (len(at), width), "pass terms= for some of them")
        rows = np.zeros((len(at), len(self._parameters)))
        rows[np.arange(len(at)), at] = 1.0
        wald = Wald.of(self._model.equation, self._model.coefficients, self._spread(rows))
        point = self._model.equation.params()[self._shown].ravel()[at]
        return wald, pd.Series(point, self._parameters[at])

    @lazy
    def _tested(self) -> Array:
        return self._model.equation.params(self._model.coefficients).T

    @lazy
    def _bse(self) -> Array:
        return self._model.equation.standard_errors(self._model.coefficients).T

    @property
    def _tvalues(self) -> Array:
        return t_statistics(self._tested, self._bse)

    @property
    def _pvalues(self) -> Array:
        return t_pvalue(self._tvalues, self._model.coefficients.df)

    def _limits(self, alpha: float) -> Array:
        half = t_quantile(alpha, self._model.coefficients.df) * self._bse
        return np.stack([self._tested - half, self._tested + half], axis=2)

    @lazy
    def _parameters(self) -> pd.Index:
        if len(self._shown) == 1:
            return self._terms
        return pd.MultiIndex.from_product([self._responses, self._terms])

    def _spread(self, rows: Array) -> Array:
        """Turn rows over the parameters in view into (c, r, terms) contrasts."""
        shape = len(rows), len(self._model.equation.coef), len(self._terms)
        if self._response is None:
            return rows.reshape(shape)
        contrasts = np.zeros(shape)
        contrasts[:, self._response] = rows
        return contrasts

    def _hypothesis(self, r_matrix: Any) -> tuple[Array, Array]:
        several = len(self._shown) > 1
        names = [f"{each[0]}:{each[1]}" if several else str(each) for each in self._parameters]
        written = [r_matrix] if isinstance(r_matrix, str) else r_matrix
        is_text = isinstance(written, list | tuple) and all(isinstance(w, str) for w in written)
        if is_text:
            names, r_matrix = (
                [unicodedata.normalize("NFC", t) for t in each] for each in (names, written)
            )
            written = r_matrix
        spellings = _spellings(names, written) if is_text else dict(zip(names, range(len(names))))
        try:
            constraint = patsy.constraint.linear_constraint(r_matrix, list(spellings))
        except (patsy.PatsyError, ValueError) as error:
            raise ValueError(
                f"cannot read the hypothesis over {len(names)} parameters, named as in "
                f"{list(spellings)[:3]}: {error}"
            ) from None
        rows = np.zeros((len(constraint.coefs), len(names)))
        np.add.at(rows.T, list(spellings.values()), constraint.coefs.T)
        return self._spread(rows), constraint.constants[:, 0]


def _spellings(names: list[str], hypotheses: Sequence[str]) -> dict[str, int]:
    """Return how some hypotheses may spell each parameter. A bare number is only a number."""
    position = {name: i for i, name in enumerate(names)}
    position |= {
        name_of(float(n)): i for n, i in position.items() if n.endswith(".0") and is_number(n)
    }
    found = {f"`{name}`" if is_number(name) else name: i for i, name in enumerate(names)}
    for quoted in re.findall(r"(?:`[^`]*`|[\w.:\[\]])+", " ".join(hypotheses)):
        if "`" in quoted and quoted.replace("`", "") in position:
            found[quoted] = position[quoted.replace("`", "")]
    return found
