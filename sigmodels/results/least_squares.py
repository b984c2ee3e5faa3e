"""statsmodels' own least-squares result, for the rows and terms of a fit."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from sigmodels.formula.blocks import Plain
from sigmodels.formula.design import Design, refuse_reach
from sigmodels.formula.variable import Observed, Variable
from sigmodels.inference.sandwich import Lags
from sigmodels.linalg.arrays import refuse_if_huge
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Independent
from sigmodels.options import ROBUST
from sigmodels.results.view import Unavailable, View
from sigmodels.tables.table import Table


class Ordinary(View):
    """The part of a result that is ordinary least squares."""

    @lazy
    def ols(self) -> Any:
        """The OLS, WLS or GLS result of statsmodels, with the same rows, terms and robust errors.

        Pass this, and not the restricted fit, to any tool that assumes least squares, such as
        ``anova_lm`` or ``acorr_breusch_godfrey``. Its p-values lack our small-sample corrections.
        """
        from statsmodels.regression.linear_model import GLS, OLS, WLS

        if len(self._shown) > 1:
            raise Unavailable(f"statsmodels fits one response; use res[{self._responses[0]!r}].ols")
        rows, design, whitener = self._live_rows, self._about.design, self._rows.whitener
        n, names = len(rows.index), list(map(str, design.labels))
        data = (
            self._by_response(rows.observed, rows.index),
            pd.DataFrame(self._exog, rows.index, names),
        )
        if whitener is None:
            model = OLS(*data)
        elif isinstance(whitener, Independent):
            model = WLS(*data, weights=rows.precisions)
        else:
            refuse_if_huge("statsmodels' covariance of the errors", (2, n, n), "use fewer rows")
            white = rows.whiten(np.eye(n))
            model = GLS(*data, sigma=np.linalg.inv(white.T @ white))
        model.formula = design.formula
        model.data.model_spec = model.data.design_info = _as_patsy(design)  # its names by version
        if (kind := self._model.cov_type) not in ROBUST:
            return model.fit()
        fits, keywords = self._model.fits, dict(self._model.options.cov_kwds or {})
        if fits.data.groups is not None and kind == "cluster":
            keywords["groups"] = fits.data.groups.codes
        if kind == "HAC" and "maxlags" not in keywords and not fits.ols.wide:
            sandwich = fits.linear_model.sandwich
            assert sandwich is not None and isinstance(sandwich.dependence, Lags)
            keywords["maxlags"] = sandwich.dependence.length - 1
        return model.fit(
            cov_type=kind, cov_kwds={"maxlags": None, **keywords} if kind == "HAC" else keywords
        )

    @property
    def condition_number(self) -> float:
        """The greatest singular value of the whitened design matrix over its least."""
        if not self._model.is_live:
            raise Unavailable("a saved or pickled result does not hold its predictors")
        ols, equation = self._model.fits.ols, self._model.equation
        (f, p), root = equation.x_on_fixed.shape, equation.fixed_root
        if ols.rank < p:
            return np.inf
        lower = np.hstack([np.zeros((p, f)), ols.in_range[0] * ols.x_scale])
        return float(
            np.linalg.cond(np.vstack([np.hstack([root, root @ equation.x_on_fixed]), lower]))
        )


@dataclass(frozen=True, eq=False)
class _Factor:
    """One of our variables, as a factor that patsy can evaluate on new data."""

    variable: Variable
    origin = None

    def name(self) -> str:
        return self.variable.name

    def eval(self, state: Any, data: Any) -> Any:
        variable = self.variable
        refuse_reach([variable.source], "neighbours")
        values = variable.values(Table.of(data), lambda rows, why: None)
        if isinstance(values, Observed):
            return np.array([*(variable.levels or []), np.nan], object)[variable.codes(values)]
        return values.reshape(len(values), -1)


def _as_patsy(design: Design) -> patsy.DesignInfo:
    """Describe the columns as patsy would, which is how statsmodels finds terms and predicts."""
    infos: dict[_Factor, Any] = {}
    codings: Any = OrderedDict(
        {patsy.INTERCEPT: [patsy.SubtermInfo([], {}, 1)]} if design.intercept else {}
    )
    by_name: dict[str, _Factor] = {}

    def add(variables: list[Variable], contrasts: list[list[Any]]) -> None:
        factors = [by_name.setdefault(v.name, _Factor(v)) for v in variables]
        for factor, v in zip(factors, variables):
            infos[factor] = (
                patsy.FactorInfo(factor, "numerical", {}, num_columns=v.width)
                if v.levels is None
                else patsy.FactorInfo(factor, "categorical", {}, categories=v.levels)
            )
        subterms = []
        for coding in contrasts:
            coded = {
                f: patsy.ContrastMatrix(c, [""] * c.shape[1])
                for f, c in zip(factors, coding)
                if c is not None
            }
            widths = [v.width if c is None else c.shape[1] for v, c in zip(variables, coding)]
            subterms.append(patsy.SubtermInfo(factors, coded, int(np.prod(widths))))
        codings[patsy.Term(factors)] = subterms

    for block in design.right:
        if isinstance(block, Plain):
            for name in block.names:
                add([Variable(name)], [[None]])
        else:
            add(block.variables, block.codings)
    return patsy.DesignInfo(list(map(str, design.labels)), infos, codings)
