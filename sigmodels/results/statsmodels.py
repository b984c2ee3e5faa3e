"""What statsmodels' users and tools look for in a result: ``model``, and ``ols``."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import patsy

from sigmodels.formula.blocks import Plain
from sigmodels.formula.design import Design, refuse_reach, terms_of
from sigmodels.formula.variable import Observed, Variable
from sigmodels.inference.groups import Units
from sigmodels.inference.sandwich import Lags
from sigmodels.linalg.arrays import Index, refuse_if_huge
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Independent
from sigmodels.options import ROBUST
from sigmodels.results.base import ResultsBase, Unavailable
from sigmodels.tables.table import Table

_ELSEWHERE = {  # what other software calls some members
    "loadings": "x_loadings",
    "n_components": "ncomp",
    "q2": "cv.q2",
    "rmsecv": "cv.rmsep, or prediction_error",
    "rmsep": "validate(new), or prediction_error",
}


class Ordinary(ResultsBase):
    """The part of a result that is ordinary least squares."""

    @lazy
    def ols(self) -> Any:
        """The OLS, WLS or GLS result of statsmodels, with the same rows, terms and robust errors.

        Pass this, and not the restricted fit, to any tool that assumes least squares, such as
        ``anova_lm`` or ``acorr_breusch_godfrey``. Its p-values lack our small-sample corrections.
        Replicates are given to it as their means, as they are to our own tests.
        """
        from statsmodels.regression.linear_model import GLS, OLS, WLS

        if len(self._shown) > 1:
            raise Unavailable(f"statsmodels fits one response; use res[{self._responses[0]!r}].ols")
        rows, design, whitener = self._live_rows, self._about.design, self._rows.whitener
        fits, kind, n = self._model.fits, self._model.cov_type, len(rows.index)
        y = self._by_response(rows.observed - rows.offset[:, None], rows.index)
        x = pd.DataFrame(self._exog, rows.index, list(map(str, design.labels)))
        groups, weights = fits.data.groups, pd.Series(rows.precisions, rows.index)
        keywords = dict(self._model.options.cov_kwds or {})
        if groups is not None and isinstance(units := self._model.evidence.data, Units):
            if units.replicates:
                y, x, weights = _means(y, x, weights, groups.codes)
            else:
                kind = "cluster"
        elif groups is not None and kind == "HAC" and groups.origin in ("given", "series"):
            kind, order = "hac-panel", np.argsort(groups.codes, kind="stable")
            y, x, weights = y.iloc[order], x.iloc[order], weights.iloc[order]
            correction = keywords.get("use_correction", True) and "hac"
            keywords |= {"groups": groups.codes[order], "use_correction": correction}
        if whitener is None:
            model = OLS(y, x)
        elif isinstance(whitener, Independent):
            model = WLS(y, x, weights=weights.to_numpy())
        else:
            if not y.index.equals(rows.index):
                raise Unavailable("statsmodels has no GLS for these groups; see params_unbiased")
            refuse_if_huge("statsmodels' covariance of the errors", (2, n, n), "use fewer rows")
            white = rows.whiten(np.eye(n))
            model = GLS(y, x, sigma=np.linalg.inv(white.T @ white))
        model.formula = design.formula
        # statsmodels would drop the description from a pickle, and look for a frame to remake it.
        model.data.__getstate__ = partial(_state_of, model.data)
        model.data.model_spec = model.data.design_info = _DesignInfo(design)  # its names by version
        if groups is not None and kind == "cluster":
            keywords["groups"] = groups.codes
        if kind in ("HAC", "hac-panel") and "maxlags" not in keywords:
            sandwich = None if fits.ols.wide else self._model.evidence.linear_model.sandwich
            lags = sandwich and sandwich.dependence
            keywords["maxlags"] = lags.length - 1 if isinstance(lags, Lags) else None
        robust = kind in (*ROBUST, "hac-panel")
        return model.fit(cov_type=kind, cov_kwds=keywords) if robust else model.fit()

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


def _state_of(data: Any) -> dict[str, Any]:
    return dict(vars(data))


def _means(
    y: pd.Series, x: pd.DataFrame, weights: pd.Series, codes: Index
) -> tuple[pd.Series, pd.DataFrame, pd.Series]:
    """Return each group's weighted mean and mean weight, under the label of its first row."""
    first, totals = np.unique(codes, return_index=True)[1], weights.groupby(codes).sum().to_numpy()
    means = x.mul(weights.to_numpy(), axis=0).groupby(codes).sum().div(totals, axis=0)
    index = y.index[first]
    return y.iloc[first], means.set_axis(index), pd.Series(totals / np.bincount(codes), index)


class _DesignInfo(patsy.DesignInfo):
    """The columns as patsy would describe them. Unlike its own description, this pickles."""

    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(list(map(str, design.labels)), *_as_patsy(design))

    def __reduce__(self) -> tuple[Any, ...]:
        return _DesignInfo, (self._design,)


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


def _as_patsy(design: Design) -> tuple[Any, Any]:
    """Describe the factors and terms as patsy would, for statsmodels to find them."""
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
    return infos, codings


def no_such_member(owner: Any, name: str, instead: str) -> Any:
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

    def __init__(self, view: ResultsBase) -> None:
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
            return no_such_member(self, name, "res.ols.model")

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
