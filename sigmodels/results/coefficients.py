"""The coefficients, and the tests, intervals and regions that are about their true values."""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import patsy

from sigmodels.formula.blocks import Product
from sigmodels.formula.design import terms_of
from sigmodels.formula.syntax import is_number
from sigmodels.inference.distributions import t_pvalue, t_quantile
from sigmodels.inference.uncertainty import Wald, effects_of, t_statistics
from sigmodels.linalg.arrays import Array, Index, refuse_if_huge, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.model.cov_types import UNBIASED
from sigmodels.options import ROBUST
from sigmodels.results.base import ResultsBase, Unavailable
from sigmodels.tables.table import name_of, positions_among


class Coefficients(ResultsBase):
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


if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults


class Hypotheses(Coefficients):
    """The part of a result that tests its coefficients.

    By default the tests are least squares' own, whatever the number of directions kept. Where
    predictors outnumber rows, they give NaN for anything but fixed terms.
    """

    def t_test(self, r_matrix: Any) -> "ContrastResults":
        """Test linear hypotheses one at a time.

        Parameters
        ----------
        r_matrix : str, array or tuple
            As in statsmodels: ``"x1 = x2, x3 = 0"``, a matrix R, or (R, q) for R b = q. With
            several responses, terms are named ``y1:x1`` and ordered as in ``cov_params``; a
            hypothesis that names no response is made of each.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.t_test("x010 + x040 = 0").conf_int().round(1).tolist()
        [[2.0, 14.0]]
        """
        from statsmodels.stats.contrast import ContrastResults

        contrasts, values = self._hypothesis(r_matrix)
        about, equation = self._model.coefficients, self._model.equation
        effect = effects_of(equation, about, contrasts)
        effect[about.undetermined(equation, contrasts)] = np.nan
        sd = np.sqrt(squares(about.contrast_root(equation, contrasts))) + 0 * effect
        t = t_statistics(effect - values, sd)
        if not self.use_t:
            return ContrastResults(effect=effect, statistic=t, sd=sd, distribution="norm")
        nulls = [about.wald_null(each[None], 1) for each in contrasts]
        df, spread = np.array([(null.error_df, np.sqrt(null.scale)) for null in nulls]).T
        same = (df == df[0]).all()
        found = ContrastResults(effect=effect, t=t, sd=sd, df_denom=df[0] if same else df)
        found.pvalue, found.dist_args = np.squeeze(t_pvalue(t / spread, df)), (df, 0.0, spread)
        return found

    def f_test(self, r_matrix: Any) -> "ContrastResults":
        """Test linear hypotheses, given as for ``t_test``, all together.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> round(float(res.f_test("x070 = 0, x100 = 0").fvalue), 1)
        53.9
        """
        return self.wald_test(r_matrix)

    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True
    ) -> "ContrastResults":
        """Test linear hypotheses together, by F or, if not ``use_f``, by its chi-square limit.

        The statistic is always a number; ``scalar`` is accepted for statsmodels' sake.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> round(float(res.wald_test("x070 = 0, x100 = 0", use_f=False).statistic), 1)
        107.9
        """
        from statsmodels.stats.contrast import ContrastResults

        contrasts, values = self._hypothesis(r_matrix)
        wald = Wald.of(self._model.equation, self._model.coefficients, contrasts)
        statistic, null = wald.statistic(values), wald.null
        if not (self.use_t if use_f is None else use_f):
            return ContrastResults(
                statistic=statistic, df_denom=null.df, distribution="chi2", dist_args=(null.df,)
            )
        shown = statistic / (null.df if self.cov_type in ROBUST else null.scale)
        found = ContrastResults(F=shown, df_num=null.df, df_denom=null.error_df)
        found.pvalue = np.squeeze(null.sf(statistic))
        return found

    def wald_test_terms(self, skip_single: bool = False, scalar: bool = True) -> "WaldTestResults":
        """Test that each term's own coefficients are 0 (type III), as statsmodels does.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out terms of one column.
        scalar : bool
            As for ``wald_test``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.wald_test_terms().table.statistic.round().to_dict()
        {'Intercept': 292.0, 'x010': 1015.0, 'x040': 1008.0, 'x070': 82.0, 'x100': 3.0}
        """
        from statsmodels.stats.contrast import WaldTestResults

        design = self._about.design
        terms: dict[Hashable, list[int]] = {"Intercept": [0]} if design.intercept else {}
        terms |= {name: term.columns for name, term in terms_of(design, ranges=False).items()}
        levels = {name: len(b.variables[0].levels or []) for name, b in self._factors.items()}
        rows, r = {}, len(self._shown)
        for name, columns in terms.items():
            if len(columns) > skip_single:
                picked = self._picking(np.array(columns))[0]
                if design.intercept and len(columns) == levels.get(name):  # only differences count
                    picked = np.vstack([np.diff(y, axis=0) for y in np.split(picked, r)])
                found = self.wald_test(picked)
                df = (found.df_num, found.df_denom) if self.use_t else (found.df_denom,)
                rows[name] = found.statistic, float(found.pvalue), *df
        names = ["statistic", "pvalue", "df_constraint", "df_denom"][: 3 + self.use_t]
        table = pd.DataFrame(list(rows.values()), list(rows), names)
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)

    def t_test_pairwise(
        self, term_name: str, method: Any = "hs", alpha: float = 0.05
    ) -> "MultiCompResult":
        """Compare each pair of a factor's levels, as statsmodels does.

        Parameters
        ----------
        term_name : str
            The factor, as ``anova`` names it.
        method : str or list of str
            The corrections for multiple tests, as in statsmodels' ``multipletests``.
        alpha : float
            Their level.

        Examples
        --------
        >>> import sigmodels as sg
        >>> from statsmodels.datasets import grunfeld
        >>> res = sg.sr("invest ~ firm + value + capital", grunfeld.load_pandas().data)
        >>> len(res.t_test_pairwise("firm").result_frame)  # pairs of 11 firms
        55
        """
        from statsmodels.stats.contrast import MultiCompResult, t_test_multi

        if len(self._shown) > 1:
            raise ValueError(
                f"compare the levels for one response, as in res[{self._responses[0]!r}]"
            )
        design, factors = self._about.design, self._factors
        if term_name not in factors:
            raise ValueError(f"{term_name!r} is not one of the factors {list(factors)}")
        levels = factors[term_name].variables[0].levels or []
        coding = np.hstack([c for (c,) in factors[term_name].codings if c is not None])
        pairs = list(combinations(range(len(levels)), 2))
        contrasts = np.zeros((len(pairs), len(self._terms)))
        contrasts[:, terms_of(design)[term_name].columns] = [
            coding[j] - coding[i] for i, j in pairs
        ]
        names = [f"{levels[j]}-{levels[i]}" for i, j in pairs]
        frame = t_test_multi(self, contrasts, method=method, alpha=alpha, contrast_names=names)
        return MultiCompResult(
            result_frame=frame,
            contrasts=contrasts,
            term=term_name,
            contrast_labels=names,
            term_encoding_matrix=coding,
        )

    @property
    def _factors(self) -> dict[Hashable, Product]:
        """The main effects of factors, by name."""
        products = (b for b in self._about.design.right if isinstance(b, Product) and b.categorical)
        return {b.variables[0].name: b for b in products if len(b.variables) == 1}

    def _joint(self, terms: Sequence[Hashable] | None) -> tuple[Wald, pd.Series, Index]:
        """Return the joint inference on some terms, their restricted estimates and positions."""
        design = self._about.design
        chosen = np.arange(int(design.intercept), len(self._terms))
        if terms is not None:
            whole, named = terms_of(design), list[Hashable]()
            for name in [terms] if isinstance(terms, str) else terms:
                named.extend(self._terms[whole[name].columns] if name in whole else [name])
            chosen = positions_among(self._terms, named)
        rows, at = self._picking(chosen)
        wald = Wald.of(self._model.equation, self._model.coefficients, self._spread(rows))
        if np.isnan(wald.effect).any():
            raise Unavailable(
                "with this many predictors for the rows, only fixed terms have a region that holds "
                'its level; name those as terms=, or use update(cov_type="posterior")'
            )
        point = self._model.equation.params()[self._shown].ravel()[at]
        return wald, pd.Series(point, self._parameters[at]), chosen

    def _picking(self, chosen: Index) -> tuple[Array, Index]:
        """Return rows that pick some terms for each response in view, and their positions."""
        at = (np.arange(len(self._shown))[:, None] * len(self._terms) + chosen).ravel()
        width = len(self._model.equation.coef) * len(self._terms)
        refuse_if_huge("the region", (len(at), width), "pass terms= for some of them")
        rows = np.zeros((len(at), len(self._parameters)))
        rows[np.arange(len(at)), at] = 1.0
        return rows, at

    def _spread(self, rows: Array) -> Array:
        """Turn rows over the parameters in view into (c, r, terms) contrasts."""
        shape = len(rows), len(self._model.equation.coef), len(self._terms)
        if self._response is None:
            return rows.reshape(shape)
        contrasts = np.zeros(shape)
        contrasts[:, self._response] = rows
        return contrasts

    def _hypothesis(self, r_matrix: Any) -> tuple[Array, Array]:
        terms, r = list(map(str, self._terms)), len(self._shown)
        names = [f"{y}:{term}" for y in self._responses for term in terms] if r > 1 else terms
        try:
            rows, values = _constraint(r_matrix, names)
        except ValueError as error:
            try:
                rows, values = _constraint(r_matrix, terms)
            except ValueError:
                raise error from None
            rows, values = np.kron(np.eye(r), rows), np.tile(values, r)
        return self._spread(rows), values


def _constraint(r_matrix: Any, names: list[str]) -> tuple[Array, Array]:
    """Return R and q, for R b = q."""
    written = [r_matrix] if isinstance(r_matrix, str) else r_matrix
    spellings = dict(zip(names, range(len(names))))
    if isinstance(written, list | tuple) and all(isinstance(w, str) for w in written):
        names, r_matrix = (
            [unicodedata.normalize("NFC", t) for t in each] for each in (names, written)
        )
        spellings = _spellings(names, r_matrix)
    try:
        constraint = patsy.constraint.linear_constraint(r_matrix, list(spellings))
    except (patsy.PatsyError, ValueError) as error:
        raise ValueError(
            f"cannot read the hypothesis over {len(names)} parameters, named as in "
            f"{list(spellings)[:3]}: {error}"
        ) from None
    rows = np.zeros((len(constraint.coefs), len(names)))
    np.add.at(rows.T, list(spellings.values()), constraint.coefs.T)
    return rows, constraint.constants[:, 0]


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
