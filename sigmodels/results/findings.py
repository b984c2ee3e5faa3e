"""Which terms and predictors matter, and whether the errors are as the tests assume."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.data.memory import InMemory
from sigmodels.families.model import GeneralizedModel
from sigmodels.formula.design import Term, terms_of
from sigmodels.inference import assumptions
from sigmodels.inference.assumptions import BLUNDERS
from sigmodels.inference.linear_model import Test
from sigmodels.linalg.arrays import EXACT_FIT, TINY, Array, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.threads import with_suited_blas
from sigmodels.model.model import Model
from sigmodels.model.terms import (
    Hypothesis,
    overall_tests,
    seconds_for_test,
    significant_sets,
    tests_of,
)
from sigmodels.options import ROBUST, check_level
from sigmodels.results.base import ResultsBase, Unavailable, labels
from sigmodels.results.observations import Observations, fixed_scores

MOST_TERMS = 20  # with more, a summary tests only those of several columns
QUICK = 0.2  # seconds; what should take longer is found only on request


class Findings(NamedTuple):
    """What a summary reports beside the directions and the coefficients.

    Attributes
    ----------
    terms : DataFrame
        The rows of ``anova`` that say more than the coefficients' own tests do.
    sets : DataFrame or None
        ``significant_sets``, if they were asked for.
    departures : list
        For each clear and large departure from the assumptions, its ``response``, and its ``kind``,
        ``size`` and ``row``.
    """

    terms: pd.DataFrame
    sets: pd.DataFrame | None
    departures: list[dict[str, Any]]


class Tests(ResultsBase):
    """The part of a result that tests terms, sets of predictors and assumptions."""

    def anova(self, terms: Sequence[Hashable] | None = None) -> pd.DataFrame:
        """Test each term, given all others but the interactions that contain it (type II).

        The tests are about the true coefficients, whatever the number of components kept, and
        follow a robust ``cov_type``. A range or block is one term. With several responses in view
        each test is of them all, by the Hotelling-Lawley trace. A term that holds all the shrunk
        predictors has the first direction's test. A generalised model's tests are Rao's score.

        Parameters
        ----------
        terms : sequence, optional
            The terms to test; by default, all.

        Returns
        -------
        DataFrame
            ``df``, ``df_resid``, the F ``statistic`` and its ``pvalue``, by term. With few rows a
            block may instead show a likelihood ratio, on 1 and infinite df. Where predictors
            outnumber rows and the shrunk terms are over 20, those of one column have NaN.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> sg.sr("protein ~ water + x001 + ... + x100", meat).anova().statistic.round(1).to_dict()
        {'water': 12.8, 'x001 + ... + x100': 23.4}
        """
        known, view, own = self._model.findings["terms"], self._view, self._model_terms
        names = list(own if terms is None else [terms] if isinstance(terms, str) else terms)
        if unknown := [name for name in names if name not in own]:
            raise KeyError(f"{unknown[0]!r} is not one of the terms {list(own)[:8]}")
        if new := [name for name in names if (view, name) not in known]:
            asked = [Hypothesis(*(np.array(part, np.intp) for part in own[name])) for name in new]
            tests = self._tests(asked, [view], "anova")[:, 0]
            known.update({(view, name): test for name, test in zip(new, tests)})
        return table_of_tests([known[view, name] for name in names], names)

    def test_against(self, small: "Tests") -> pd.DataFrame:
        """Test what this model adds to a smaller one of the same rows, as ``sg.anova`` does.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.test_against(sg.sr("fat ~ x010 + x040", meat)).statistic.round(1).to_dict()
        {'x070 + x100': 53.9}
        """
        terms = [name for name in self._model_terms if name not in small._model_terms]
        terms[:0] = ["Intercept"] * (self._about.design.intercept > small._about.design.intercept)
        name = " + ".join(map(str, terms if len(terms) <= 6 else [terms[0], "...", terms[-1]]))
        if self._has_more_columns_than(small):
            added = Hypothesis(np.flatnonzero(~self._terms.isin(small._terms)))
            return table_of_tests(self._tests([added], [self._view], "test")[:, 0], [name])
        fits = self._live("test").evidence
        if self._model.fits.data.untuned is not None:
            raise ValueError("each fit learns its own spectrum(); test a term with anova() of one")
        if self._observations is not None and not fits.ols.wide:  # the columns may be recoded
            own, theirs = self._exog, small._exog
            lengths = np.linalg.norm(own, axis=0).clip(TINY)
            coding = np.linalg.lstsq(own / lengths, theirs)[0] / lengths[:, None]
            if np.allclose(own @ coding, theirs, atol=1e-7 * np.abs(theirs).max(axis=0)):
                full = self._model.evidence_under(np.arange(0), coding=coding).linear_model
                return table_of_tests(full.tests(full.beyond_span(coding), [self._view]), [name])
        raise ValueError("the larger model must have all the terms of the smaller, and more")

    def _has_more_columns_than(self, small: "Tests") -> bool:
        if not set(small._terms) < set(self._terms):
            return False
        shared = self._terms.get_indexer(small._terms)
        return self._observations is None or np.allclose(self._exog[:, shared], small._exog, atol=0)

    def significant_sets(self, alpha: float = 0.05) -> pd.DataFrame:
        """Find the smallest sets of predictors that can be shown to matter.

        In each set at least one true coefficient is not 0, given all the other terms. The chance
        that this is false for any set is at most ``alpha``. A spectrum's sets are bands. Fixed
        terms are not among the predictors: see ``anova``.

        Returns
        -------
        DataFrame
            ``predictors``, a list of labels; ``size``; and the family-wise ``pvalue``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> sets = sg.sr("protein ~ x001 + ... + x100", meat).significant_sets()
        >>> [(band[0], band[-1]) for band in sets.predictors]
        [('x039', 'x044'), ('x090', 'x100')]
        """
        check_level(alpha)
        known, key = self._model.findings["sets"], (self._view, alpha)
        if key not in known:
            model = self._live("significant_sets")
            shape = model.evidence.ols.x.shape
            known[key] = with_suited_blas(lambda: significant_sets(model, *key), *shape)
        predictors = [self._predictors[members].tolist() for members, _ in known[key]]
        return pd.DataFrame(
            {
                "predictors": pd.Series(predictors, dtype=object),
                "size": np.array(list(map(len, predictors)), int),
                "pvalue": np.array([pvalue for _, pvalue in known[key]], float),
            }
        )

    @property
    def fvalue(self) -> Any:
        """Least squares' F statistic for all the terms; NaN if predictors outnumber rows."""
        return self._per_response(self._overall[:, 2])

    @property
    def f_pvalue(self) -> Any:
        """The p-value of the test of all the terms.

        It is that of ``fvalue`` with twice as many rows as predictors, unless the response has very
        heavy tails. With no fixed terms and one response, it is always the first direction's.
        """
        return self._per_response(self._overall[:, 3])

    def findings(self, alpha: float = 0.05, sets: bool = False) -> Findings:
        """Return what the summary reports of terms, sets and assumptions.

        Parameters
        ----------
        alpha : float
            The sets' family-wise error rate.
        sets : bool
            Whether to look for them.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> [departure["kind"] for departure in res.findings().departures]
        ['autocorrelation']
        """
        model, view, terms = self._model, self._view, self._model_terms
        untested = np.isnan(model.coefficients.params(model.equation).sum(axis=0))
        untested &= len(terms) <= MOST_TERMS
        names = [n for n, (columns, _) in terms.items() if columns[1:] or untested[columns].any()]
        known = model.findings["terms"]
        names = [n for n in names[:MOST_TERMS] if model.is_live or (view, n) in known]
        found = [
            {**each, "response": self._about.design.y_labels[each["response"]]}
            for each in self._departures
            if each["response"] in self._shown or each["kind"] in BLUNDERS
        ]
        return Findings(self.anova(names), self.significant_sets(alpha) if sets else None, found)

    def _settle_findings(self) -> None:
        """Find now what a stored result should have, as far as that is quick."""
        if self._model.is_live:
            _, count = (self.findings(), self._overall), len(self._model_terms)
            if count <= 1000 and self._is_quick(min(count, MOST_TERMS)):
                self.anova()
            if self._is_quick(3 + np.log2(len(self._predictors) + 1) ** 2 / 2):  # the usual count
                self.significant_sets()

    def _is_quick(self, n_tests: float) -> bool:
        return self._model.is_live and n_tests * seconds_for_test(self._model) < QUICK

    @property
    def _view(self) -> int | None:
        return self._response if len(self._model.equation.coef) > 1 else None

    @lazy
    def _model_terms(self) -> dict[Hashable, Term]:
        return terms_of(self._about.design)

    def _tests(self, hypotheses: list[Hypothesis], views: list[int | None], what: str) -> Array:
        model, f = self._live(what), len(self._about.design.z_labels)
        shrunk = sum(min(term.columns, default=0) >= f for term in self._model_terms.values())
        return with_suited_blas(
            lambda: tests_of(model, hypotheses, views, shrunk), *model.evidence.ols.x.shape
        )

    def _live(self, what: str) -> Model:
        if not self._model.is_live:
            raise Unavailable(f"this result was stored without that {what}; ask for it, then save")
        return self._model

    @property
    def _overall(self) -> Array:
        known = self._model.findings
        if "overall" not in known:
            model = self._live("F test")
            shape = model.evidence.ols.x.shape
            known["overall"] = with_suited_blas(lambda: overall_tests(model), *shape)
        return np.asarray(known["overall"])

    @property
    def _departures(self) -> list[dict[str, Any]]:
        known, rows = self._model.findings, self._observations
        if "departures" not in known:
            normal = self._model.settings["family"] == "gaussian"
            correlated = self._about.weighting.kind in ("ar1", "matrix")
            # A blunder would be blamed on something else by every other check.
            found = list(self._about.blunders) if isinstance(self._about, InMemory) else []
            if rows and normal and not found:
                found += departures(self._model, rows, correlated)
            if isinstance(self._model, GeneralizedModel) and self._model.separated:
                found.append({"response": 0, "kind": "separation", "size": 0.0, "row": ""})
            known["departures"] = found
        return list(known["departures"])


def table_of_tests(tests: Any, terms: Sequence[Hashable]) -> pd.DataFrame:
    """Label some ``Test`` by their terms."""
    values = np.array(tests, float).reshape(-1, len(Test._fields))
    return pd.DataFrame(values, labels(terms).rename("term"), Test._fields)


def departures(model: Model, rows: Observations, correlated: bool) -> Iterator[dict[str, Any]]:
    """Yield those that nothing allows for; ``correlated`` says that the weighting does."""
    errors, df = rows.whitened_resid, model.quality.df_resid
    if df.min() < len(errors) / 2:  # so close a fit hides what its errors are like
        if not model.is_validated or model.fits.cv.folds.trains is not None:
            return
        at, held_out = model.fits.cv.residuals(model.fit.ncomp)
        errors, df = held_out[np.argsort(at)], np.full(len(df), len(at))
    correlated = correlated or model.fits.units is not None or model.cov_type in ("HAC", "cluster")
    lead, fixed = int(model.equation.intercept), errors[:, :0]
    if len(model.equation.fixed_root) > lead:
        fixed = fixed_scores(rows.x, model.equation)[:, lead:]
    for j, e in enumerate(errors.T):
        if df[j] < 5 or squares(e) <= (100 * EXACT_FIT) ** 2 * model.quality.tss[j]:
            continue
        found = list(assumptions.outlier(e, df[j]))
        if not correlated:
            found += assumptions.autocorrelation(e, rows.observed[:, j])
        if model.cov_type not in ROBUST:
            found += assumptions.unequal_variance(e, rows.fitted[:, j], fixed)
        for each in found:
            row = rows.named(each.row) if each.kind == "outlier" else ""
            yield {"response": j, "kind": each.kind, "size": each.size, "row": row}
