"""Several fits side by side: cross-validated on the same folds, or tested against each other."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.results.classes import ClassResults
from sigmodels.results.results import Results
from sigmodels.tables.table import Table

MEASURES = ["method", "ncomp", "df_model", "rsquared", "rmsecv", "q2"]


def compare(
    *fits: Results | Sequence[Results] | Mapping[Hashable, Results],
    cv: Any = None,
    new: Any = None,
    **named: Results,
) -> pd.DataFrame:
    """Tabulate the prediction errors of several fits of the same responses.

    Parameters
    ----------
    *fits, **named : Results
        The fits: one by one, in a list, in a dict by name, or as keywords.
    cv : optional
        The folds, as for ``sr``. By default, the first fit's. The fits need the same rows.
    new : DataFrame or dict, optional
        A test set, to use in place of folds. The fits may then have any training rows, or be
        saved ones, and the columns are those of ``validate``.

    Returns
    -------
    DataFrame
        A row for each fit, and for each response if there are several. ``rmsecv`` is the root mean
        squared error of cross-validation, and ``q2`` the share of variance that it explains; they
        are unweighted if the fits differ in their weights. A number of components that was itself
        chosen on these folds looks a little better than it is.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> formula = "fat ~ x001 + ... + x100"
    >>> fits = {"PLS": sg.pls(formula, meat, ncomp=5), "PCR": sg.pcr(formula, meat, ncomp=5)}
    >>> sg.compare(fits).rmsecv.round(2).to_dict()
    {'PLS': 3.32, 'PCR': 3.66}
    """
    results = _named(fits, named)
    first = next(iter(results.values()))
    if new is not None:
        if cv is not None:
            raise ValueError("pass folds as cv, or a test set as new, but not both")
        table = _validated(results, new)
        return table if len(table) > len(results) else table.droplevel("response")
    if not all(result.can_update for result in results.values()):
        raise ValueError("a saved or pickled result cannot be cross-validated; pass new=, or refit")
    if not all(_same_rows(first, other) for other in results.values()):
        raise ValueError(
            "the fits must have the same rows and responses; look for rows dropped as missing, or "
            "pass a test set as new="
        )
    families = {r.settings["family"] for r in results.values() if not isinstance(r, ClassResults)}
    if len(families) > 1:
        raise ValueError(
            "each family has its own held-out error; compare these on a test set, as new="
        )
    folds = {} if cv is None else {"cv": cv}
    if first.has_rows:  # settle the folds once: a splitter may shuffle each time
        folds = {"cv": first.update(ncomp=0, max_ncomp=0, **folds).cv.splits}
    refits = {name: result.update(ncomp=result.ncomp, **folds) for name, result in results.items()}
    if len({refit.cv.folds for refit in refits.values()}) > 1:
        raise ValueError("these fits to data in chunks have different folds; pass cv=")
    alike = all(_same_weighting(first, other) for other in results.values())
    table = pd.concat(
        {name: _measures(refit, alike) for name, refit in refits.items()}, names=["fit"]
    )
    return table if len(table) > len(results) else table.droplevel("response")


def anova(*fits: Results) -> pd.DataFrame:
    """Test what each model adds to the one before; or, given one fit, each of its terms.

    Parameters
    ----------
    *fits : Results
        Fits of the same rows, each with the terms of a smaller one and more. Each test follows the
        weighting and ``cov_type`` of the larger, and not its number of directions.

    Returns
    -------
    DataFrame
        As from ``Results.anova``, with a row for each larger model, named for the terms it adds.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> small, big = sg.sr("fat ~ x001", meat), sg.sr("fat ~ x001 + x050 + x100", meat)
    >>> sg.anova(small, big).statistic.round(1).to_dict()
    {'x050 + x100': 40.8}
    """
    ordered = sorted(_named(fits, {}).values(), key=lambda fit: len(fit.params))
    if len(ordered) == 1:
        return ordered[0].anova()
    if not all(fit.can_update for fit in ordered):
        raise ValueError("a saved or pickled result cannot be tested against another; fit it again")
    if not all(_same_rows(*pair) for pair in pairwise(ordered)):
        raise ValueError(
            "the fits must have the same rows and responses; look for rows dropped as missing"
        )
    return pd.concat([big.test_against(small) for small, big in pairwise(ordered)])


def _validated(results: Mapping[Hashable, Results], new: Any) -> pd.DataFrame:
    """Validate each fit on the rows that all of them can predict."""
    whole, (first, *others) = Table.of(new), results.values()
    if not all(first.responses.equals(other.responses) for other in others):
        raise ValueError("the fits must have the same responses")
    gaps = (pd.DataFrame(fit.predict(whole)).isna().to_numpy() for fit in results.values())
    shared = whole.take(np.flatnonzero(~np.hstack(list(gaps)).any(axis=1)))
    tables = {
        name: fit.validate(shared).table.assign(method=fit.settings["title"], ncomp=fit.ncomp)
        for name, fit in results.items()
    }
    table = pd.concat(tables, names=["fit"])
    return table[["method", "ncomp", *table.columns[:-2]]]


def _named(fits: Sequence[Any], named: Mapping[str, Results]) -> dict[Hashable, Results]:
    pairs: list[tuple[Hashable, Any]] = []
    for given in fits:
        if isinstance(given, Mapping):
            pairs.extend(given.items())
        else:
            pairs.extend(
                (None, fit) for fit in (given if isinstance(given, list | tuple) else [given])
            )
    pairs.extend(named.items())
    if not pairs or not all(isinstance(fit, Results) for _, fit in pairs):
        raise TypeError(
            "pass the results of fit functions, such as compare(sr(...), pcr(...)); of responses "
            'that were fitted apart, one at a time, as res["y1"]'
        )
    results = {
        number if name is None else name: fit for number, (name, fit) in enumerate(pairs, start=1)
    }
    if len(results) < len(pairs):
        raise ValueError("two of the fits have the same name")
    return results


def _same_rows(one: Results, other: Results) -> bool:
    if one.has_rows and other.has_rows:
        mine, theirs = one.observed(), other.observed()
        return mine.index.equals(theirs.index) and np.array_equal(mine, theirs)
    alike = one.nobs == other.nobs and one.responses.equals(other.responses)
    return one.has_rows == other.has_rows and alike and np.allclose(one.tss, other.tss, atol=0)


def _same_weighting(one: Results, other: Results) -> bool:
    if not one.has_rows:
        return one.weighting.column == other.weighting.column
    if np.allclose(one.model.weights, other.model.weights, rtol=1e-10, atol=0):
        return True
    if {one.weighting.kind, other.weighting.kind} & {"ar1", "matrix"}:
        raise ValueError(
            "fits whose errors correlate differently hold out different things to predict"
        )
    return False


def _measures(result: Results, whitened: bool) -> pd.DataFrame:
    table = result.glance().set_index("response")
    if isinstance(result, ClassResults):
        return table[["method", "ncomp", "log_loss", "accuracy", "brier"]]
    if whitened:
        table["rmsecv"], table["q2"] = (
            result.cv.rmsep.loc[result.ncomp],
            result.cv.q2.loc[result.ncomp],
        )
    else:
        mse = np.mean(result.cv.resid.to_numpy() ** 2, axis=0)
        table["rmsecv"], table["q2"] = np.sqrt(mse), 1 - mse / result.model.endog.var(axis=0)
    return table[MEASURES]
