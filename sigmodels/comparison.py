"""Several fits side by side, cross-validated on the same folds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.core.whitening import Independent
from sigmodels.inference.fit import Fit
from sigmodels.results.results import Results

MEASURES = ["method", "ncomp", "df_model", "rsquared", "rmsecv", "q2"]


def compare(
    *fits: Results | Sequence[Results] | Mapping[Hashable, Results],
    cv: Any = None,
    **named: Results,
) -> pd.DataFrame:
    """Tabulate fits of the same rows and responses, each cross-validated at its own count.

    Parameters
    ----------
    *fits, **named : Results
        The fits: one by one, in a list, in a mapping from names, or as keywords.
    cv : optional
        The folds, as for ``sr``. By default, the first fit's.

    Returns
    -------
    DataFrame
        A row for each fit, and for each response if there are several. Where the fits differ in
        their weights, ``rmsecv`` and ``q2`` are unweighted. A count that was itself chosen on
        these folds looks a little better than it is.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat, formula = sg.datasets.tecator(), "fat ~ x001 + ... + x100"
    >>> table = sg.compare(pls=sg.pls(formula, meat, ncomp=5), pcr=sg.pcr(formula, meat, ncomp=5))
    >>> table.index.tolist()
    ['pls', 'pcr']
    """
    results = _named(fits, named)
    first = next(iter(results.values()))
    if not all(_same_rows(first, other) for other in results.values()):
        raise ValueError(
            "the fits must have the same rows and responses; look for rows dropped as missing"
        )
    if first._observations is not None:  # settle the folds once: a splitter may shuffle each time
        cv = _live(first if cv is None else first.update(ncomp=0, cv=cv)).work.sample.folds
    folds = {} if cv is None else {"cv": cv}
    refits = {name: result.update(ncomp=result.ncomp, **folds) for name, result in results.items()}
    if len({refit.cv.folds for refit in refits.values()}) > 1:
        raise ValueError("these fits to data in parts have different folds; pass cv=")
    alike = all(_same_weighting(first, other) for other in results.values())
    table = pd.concat(
        {name: _measures(refit, alike) for name, refit in refits.items()}, names=["fit"]
    )
    return table if len(first._shown) > 1 else table.droplevel("response")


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
            "compare takes the results of fit functions, such as compare(sr(...), pcr(...))"
        )
    results = {
        number if name is None else name: fit for number, (name, fit) in enumerate(pairs, start=1)
    }
    if len(results) < len(pairs):
        raise ValueError("two of the fits have the same name")
    return results


def _live(result: Results) -> Fit:
    if not isinstance(result._fit, Fit):
        raise ValueError("a saved or pickled result cannot be cross-validated; fit it again")
    return result._fit


def _same_rows(one: Results, other: Results) -> bool:
    _live(other)
    if one._observations is None or other._observations is None:
        return (
            one._observations is other._observations
            and one.nobs == other.nobs
            and one._responses.equals(other._responses)
            and np.allclose(
                one._fit.quality.tss[one._shown], other._fit.quality.tss[other._shown], atol=0
            )
        )
    return one._rows.index.equals(other._rows.index) and np.array_equal(
        one.model.endog, other.model.endog
    )


def _same_weighting(one: Results, other: Results) -> bool:
    if one._observations is None:
        return one._about.weighting.column == other._about.weighting.column
    sd = [
        np.ones(1) if r._live_rows.whitener is None else r._live_rows.whitener.sd
        for r in (one, other)
    ]
    if np.allclose(sd[0], sd[1], rtol=1e-10, atol=0):
        return True
    if any(not isinstance(r._live_rows.whitener, Independent | None) for r in (one, other)):
        raise ValueError(
            "fits whose errors correlate differently hold out different things to predict"
        )
    return False


def _measures(result: Results, whitened: bool) -> pd.DataFrame:
    table = result.glance().set_index("response")
    if whitened:
        for name, by_count in (("rmsecv", result.cv.rmsep), ("q2", result.cv.q2)):
            table[name] = by_count.loc[result.ncomp]
    else:
        observed = result._rows.observed[:, result._shown]
        mse = np.mean(result._live_rows.held_out_errors[1][:, result._shown] ** 2, axis=0)
        table["rmsecv"], table["q2"] = np.sqrt(mse), 1 - mse / observed.var(axis=0)
    return table[MEASURES]
