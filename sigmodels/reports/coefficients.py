"""The summary's tables of coefficients, terms and sets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.formula.ranges import wavelengths
from sigmodels.linalg.arrays import Array, Index
from sigmodels.model.cov_types import UNBIASED
from sigmodels.options import ROBUST
from sigmodels.reports.numbers import Writer, number, probability
from sigmodels.reports.prose import listed
from sigmodels.reports.text import TextTable

if TYPE_CHECKING:
    from sigmodels.results.results import Results

LARGE_BLOCK = 20  # columns; with more, a term has one test and no rows
LEFT_SIDES = {
    "binomial": "log odds of ",
    "logistic": "log odds of class ",
    "poisson": "log mean of ",
    "indicators": "indicator of class ",
}


def rows_to_list(result: Results, max_terms: int | None) -> tuple[Index, Index]:
    """Return the positions of the fixed and of the shrunk coefficients that may have a row."""
    model, most = result.model, np.inf if max_terms is None else max(max_terms, LARGE_BLOCK)
    blocks = [j for columns in model.term_columns.values() if len(columns) > most for j in columns]
    others = np.setdiff1d(np.arange(result.k_constant, len(model.exog_names)), blocks)
    fixed, shrunk = others[others < model.k_fixed], others[others >= model.k_fixed]
    if len(shrunk) > most:  # the columns of ".", each a term of its own
        is_spectrum = wavelengths([model.exog_names[j] for j in shrunk]) is not None
        shrunk = shrunk[
            : 0 if is_spectrum or result.bse.iloc[shrunk].isna().all(axis=None) else None
        ]
    return fixed, shrunk


def coefficient_tables(
    one: Results, rows: tuple[Index, Index], alpha: float, max_terms: int | None, write: Writer
) -> tuple[list[TextTable], list[TextTable]]:
    """Return one response's table of fixed terms, and that of the others, if they have rows."""
    (fixed, shrunk), model = rows, one.model
    name = f"{LEFT_SIDES.get(one.settings['family'], '')}{one.responses[0]}"
    sizes = abs(one.params.to_numpy()[shrunk]) * model.exog_std[shrunk - model.k_fixed]
    largest = np.sort(shrunk[np.argsort(-sizes, kind="stable")[:max_terms]])
    part = f" (the {len(largest)} of {len(shrunk)} with most effect per sd)"
    # The intercept follows from the other coefficients, and means little without them.
    if len(fixed) + len(shrunk) + one.k_constant == len(model.exog_names):
        intercept = np.arange(one.k_constant)
        if len(shrunk):
            largest = np.append(intercept, largest)
        else:
            fixed = np.append(intercept, fixed)
    title = f"Coefficients: {name}" + part * (len(shrunk) > len(largest))
    tested_by = "mixed model" if one.cov_type == "mixed" else "least squares"
    return (
        list(_table(one, f"Fixed terms: {name}", fixed, tested_by, alpha, write)),
        list(_table(one, title, largest, "least squares", alpha, write)),
    )


def _table(
    one: Results, title: str, at: Index, tested_by: str, alpha: float, write: Writer
) -> Iterator[TextTable]:
    if not len(at):
        return
    params, se, t, p = (
        each.to_numpy()[at] for each in (one.params, one.bse, one.tvalues, one.pvalues)
    )
    tested = np.where(np.isnan(se), np.nan, one.params_unbiased.to_numpy()[at])
    columns: dict[str, tuple[Array, Writer]] = {"estimate": (params, write)}
    if one.cov_type in UNBIASED and (abs(params - tested) > 1e-6 * se).any():
        plain = one.settings["family"] in ("gaussian", "indicators") and one.cov_type not in ROBUST
        columns = {"shrunk": (params, write), tested_by if plain else "unshrunk": (tested, write)}
    elif np.isnan(se).all():
        columns = {"shrunk": (params, write)}
    columns["std err"] = se, write
    if one.cov_type == "linearized" and hasattr(one, "se_ratio"):
        columns["OLS ratio"] = one.se_ratio.reindex(one.params.index).to_numpy()[at], write
    statistic, (lower, upper) = "t" if one.use_t else "z", one.conf_int(alpha).to_numpy()[at].T
    columns |= {
        statistic + _degrees_of_freedom(one, at[np.isfinite(se)]): (t, _statistic),
        f"P>|{statistic}|": (p, probability),
        f"[{alpha / 2:g}": (lower, write),
        f"{1 - alpha / 2:g}]": (upper, write),
    }
    cells = {k: map(how, v.tolist()) for k, (v, how) in columns.items() if not np.isnan(v).all()}
    yield TextTable(title, ["", *cells], list(zip(map(str, one.params.index[at]), *cells.values())))


def _statistic(t: float) -> str:
    return f"{t:z.2f}" if abs(t) < 1e5 else number(t, 2)


def _degrees_of_freedom(one: Results, at: Index) -> str:
    """Name those of some t tests. Robust ones each have their own."""
    if not (len(at) and one.use_t) or one.cov_type in ROBUST:
        return ""
    df = one.t_test(np.eye(1, len(one.params), at[-1])).df_denom
    return f" ({_count(df)} df)"


def term_table(tests: pd.DataFrame, write: Writer) -> Iterator[TextTable]:
    """List the terms' tests. With infinite residual df, each is a chi-square over its df."""
    rows = [
        [str(term), write(f), _count(df) + f", {_count(left)}" * (left < np.inf), probability(p)]
        if not np.isnan(p)
        else [str(term), "", "", "cannot be tested"]
        for term, (df, left, f, p) in zip(tests.index, tests.to_numpy().tolist())
    ]
    name = "F" if np.isfinite(tests.df_resid.dropna()).all() else "statistic"
    if rows:
        yield TextTable("Terms", ["Term", name, "df", "p-value"], rows)


def _count(df: float) -> str:
    return f"{df:.1f}".removesuffix(".0")


def set_table(result: Results, sets: pd.DataFrame, most: int | None) -> TextTable:
    """List the sets of predictors that matter."""
    position = {label: i for i, label in enumerate(result.model.exog_names)}

    def named(members: list[Any]) -> str:
        is_run = len(members) > 6 and position[members[-1]] - position[members[0]] < len(members)
        return f"{members[0]} to {members[-1]}" if is_run else listed(members)

    shown = sets.iloc[np.sort(np.argsort(sets.pvalue.to_numpy(), kind="stable")[:most])]
    rows = [[named(m), str(len(m)), probability(p)] for m, p in zip(shown.predictors, shown.pvalue)]
    title = "Sets of predictors that matter"
    title += f" ({len(shown)} of {len(sets)})" * (len(shown) < len(sets))
    return TextTable(title, [title, "size", "p-value"], rows or [["none was found", "", ""]])
