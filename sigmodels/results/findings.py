"""Which terms and predictors matter, and whether the errors are as the tests assume."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.formula.terms import Term, terms_of
from sigmodels.inference import assumptions
from sigmodels.inference.linear_model import Test
from sigmodels.inference.terms import Hypothesis, seconds_for_test, significant_sets, tests_of
from sigmodels.linalg.arrays import Array, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.threads import with_suited_blas
from sigmodels.linalg.tolerances import EXACT_FIT, TINY
from sigmodels.options import ROBUST, check_level
from sigmodels.results.observations import fixed_scores
from sigmodels.results.view import Unavailable, View, labels

MOST_TERMS = 20  # with more, a summary tests only those of several columns
QUICK = 0.2  # seconds; what should take longer is found only on request


class Findings(NamedTuple):
    """What a summary reports beside the directions and the coefficients.

    Attributes
    ----------
    terms : DataFrame
        The rows of ``anova`` that say more than the coefficients' own tests do.
    sets : DataFrame or None
        ``significant_sets``, unless that would be slow.
    departures : list
        For each clear and large departure from the assumptions, its ``response``, and its ``kind``,
        ``size`` and ``row``.
    """

    terms: pd.DataFrame
    sets: pd.DataFrame | None
    departures: list[dict[str, Any]]


class Tests(View):
    """The part of a result that tests terms, sets of predictors and assumptions."""

    def anova(self, terms: Sequence[Hashable] | None = None) -> pd.DataFrame:
        """Test each term, given all others but the interactions that contain it (type II).

        The tests are about the true coefficients, whatever the number of directions kept, and
        follow a robust ``cov_type``. A range or block is one term. With several responses in view
        each test is of them all, by the Hotelling-Lawley trace.

        Parameters
        ----------
        terms : sequence, optional
            The terms to test; by default, all.

        Returns
        -------
        DataFrame
            ``df``, ``df_resid``, the F ``statistic`` and its ``pvalue``, by term. Where predictors
            outnumber rows, a shrunk term has the best of a few tests, with its p-value adjusted
            for that; and if such terms are over 20, those of one column have NaN.
        """
        known, view = self._model.findings["terms"], self._view
        names = list(
            self._model_terms if terms is None else [terms] if isinstance(terms, str) else terms
        )
        if unknown := [name for name in names if name not in self._model_terms]:
            raise KeyError(f"{unknown[0]!r} is not one of the terms {list(self._model_terms)[:8]}")
        if new := [name for name in names if (view, name) not in known]:
            asked = [
                Hypothesis(*(np.array(part, np.intp) for part in self._model_terms[name]))
                for name in new
            ]
            known.update(
                zip(((view, name) for name in new), self._tests(asked, [view], "anova")[:, 0])
            )
        return table_of_tests([known[view, name] for name in names], names)

    def test_against(self, small: "Tests") -> pd.DataFrame:
        """Test what this model adds to a smaller one of the same rows, as ``sg.anova`` does."""
        own, theirs = self._about.design.labels, small._about.design.labels
        terms = [name for name in self._model_terms if name not in small._model_terms]
        name = " + ".join(map(str, terms if len(terms) <= 6 else [terms[0], "...", terms[-1]]))
        if set(theirs) < set(own) and self._spans(small, self._terms.get_indexer(theirs)):
            added = Hypothesis(np.flatnonzero(~self._terms.isin(theirs)))
            return table_of_tests(self._tests([added], [self._view], "")[:, 0], [name])
        fits = self._model.evidence
        if self._observations is not None and not fits.ols.wide:  # the columns may be recoded
            coding = (
                np.linalg.lstsq(
                    self._exog / (unit := np.linalg.norm(self._exog, axis=0).clip(TINY)),
                    small._exog,
                )[0]
                / unit[:, None]
            )
            if np.allclose(
                self._exog @ coding, small._exog, atol=1e-7 * np.abs(small._exog).max(axis=0)
            ):
                model = fits.linear_model
                found = model.tests(model.beyond_span(coding), [self._view])
                return table_of_tests(found, [name])
        raise ValueError("the larger model must have all the terms of the smaller, and more")

    def _spans(self, small: "Tests", columns: Any) -> bool:
        return self._observations is None or np.allclose(
            self._exog[:, columns], small._exog, atol=0
        )

    def significant_sets(self, alpha: float = 0.05) -> pd.DataFrame:
        """Find the smallest sets of predictors that can be shown to matter.

        In each set at least one true coefficient is not 0, given all the other terms. The chance
        that this is false for any set is at most ``alpha``. A spectrum's sets are bands. Fixed
        terms are not among the predictors: see ``anova``.

        Returns
        -------
        DataFrame
            ``predictors``, a list of labels; ``size``; and the family-wise ``pvalue``.
        """
        check_level(alpha)
        known, key, names = (
            self._model.findings["sets"],
            (self._view, alpha),
            self._about.design.x_labels,
        )
        if key not in known:
            model = self._live("significant_sets")
            shape = model.evidence.ols.x.shape
            known[key] = with_suited_blas(lambda: significant_sets(model, *key), *shape)
        sets = known[key]
        return pd.DataFrame(
            {
                "predictors": pd.Series(
                    [[names[j] for j in each] for each, _ in sets], dtype=object
                ),
                "size": np.array([len(each) for each, _ in sets], int),
                "pvalue": np.array([pvalue for _, pvalue in sets], float),
            }
        )

    @property
    def fvalue(self) -> Any:
        """Least squares' F statistic for all the terms; NaN if predictors outnumber rows."""
        return self._per_response(self._overall[:, 2])

    @property
    def f_pvalue(self) -> Any:
        """Its p-value."""
        return self._per_response(self._overall[:, 3])

    def findings(self, alpha: float = 0.05, sets: bool | None = None) -> Findings:
        """Return what the summary reports of terms, sets and assumptions.

        Parameters
        ----------
        alpha : float
            The sets' family-wise error rate.
        sets : bool, optional
            Whether to look for them; by default, if that is quick or has been done.
        """
        model, view, terms = self._model, self._view, self._model_terms
        names = [name for name, term in terms.items() if len(term.columns) > 1]
        if len(terms) <= MOST_TERMS and (names or len(self._shown) > 1):
            names = list(terms)
        names = [
            n for n in names[:MOST_TERMS] if model.is_live or (view, n) in model.findings["terms"]
        ]
        if sets is None:
            sets = (view, alpha) in model.findings["sets"] or self._is_quick(
                3 + 2 * np.log2(len(self._predictors) + 1) ** 2 / 4
            )
        departures = [dict(each) for each in self._departures if each["response"] in self._shown]
        for each in departures:
            each["response"] = self._about.design.y_labels[each["response"]]
        return Findings(
            self.anova(names), self.significant_sets(alpha) if sets else None, departures
        )

    def _settle_findings(self) -> None:
        """Find now what a stored result should have, as far as that is quick."""
        if self._model.is_live:
            _ = self.findings(), self._overall
            if len(self._model_terms) <= 1000 and self._is_quick(
                min(len(self._model_terms), MOST_TERMS)
            ):
                self.anova()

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

    def _live(self, what: str) -> Any:
        if not self._model.is_live:
            raise Unavailable(f"this result was stored without that {what}; ask for it, then save")
        return self._model

    @property
    def _overall(self) -> Array:
        known, r = self._model.findings, len(self._model.equation.coef)
        if "overall" not in known:
            everything = Hypothesis(np.arange(int(self._about.design.intercept), len(self._terms)))
            wide = self._live("F test").evidence.ols.wide
            known["overall"] = (
                np.full((r, 4), np.nan)
                if wide
                else self._tests([everything], list(range(r)), "")[0]
            )
        return np.asarray(known["overall"])

    @property
    def _departures(self) -> list[dict[str, Any]]:
        if "departures" not in (known := self._model.findings):
            known["departures"] = list(self._checked()) if self._observations is not None else []
        return list(known["departures"])

    def _checked(self) -> Iterator[dict[str, Any]]:
        model, rows, quality = self._model, self._rows, self._model.quality
        errors, df = rows.whitened_resid, quality.df_resid
        if df.min() < len(errors) / 2:  # so close a fit hides what its errors are like
            if model.validation_if_cheap is None or model.fits.cv.folds.trains is not None:
                return
            at, held_out = model.fits.cv.residuals(model.fit.count)
            errors, df = held_out[np.argsort(at)], np.full(len(df), len(at))
        robust = model.cov_type in ROBUST
        in_series = self._about.weighting.kind not in ("ar1", "matrix") and model.fits.units is None
        fixed = (
            fixed_scores(rows.x, model.equation)[:, int(model.equation.intercept) :]
            if self._about.design.fixed
            else errors[:, :0]
        )
        for j, e in enumerate(errors.T):
            if df[j] < 5 or squares(e) <= (100 * EXACT_FIT) ** 2 * quality.tss[j]:
                continue
            found = list(assumptions.outlier(e, df[j]))
            if in_series and model.cov_type not in ("HAC", "cluster"):
                found += assumptions.autocorrelation(e, rows.observed[:, j])
            if not robust:
                found += assumptions.unequal_variance(e, rows.fitted[:, j], fixed)
            for kind, size, row in found:
                # A label of text could be a person's name, which a saved model should not hold.
                numbered = pd.api.types.is_integer_dtype(rows.index)
                where = (
                    f"row {rows.index[row]}"
                    if numbered
                    else f"the row at position {rows.positions[row]}"
                )
                yield {
                    "response": j,
                    "kind": kind,
                    "size": size,
                    "row": where * (kind == "outlier"),
                }


def table_of_tests(tests: Any, terms: Sequence[Hashable]) -> pd.DataFrame:
    """Label some ``Test`` by their terms."""
    values = np.array(tests, float).reshape(-1, len(Test._fields))
    return pd.DataFrame(values, labels(terms).rename("term"), Test._fields)
