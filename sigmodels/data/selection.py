"""Which rows a fit uses: the subset, less those with gaps or no weight."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.formula.expression import Expression
from sigmodels.formula.outline import Key, Outline, Values
from sigmodels.formula.parser import Formula
from sigmodels.formula.variable import Observed, factor_response, gaps, observe
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.rows import Columns
from sigmodels.options import Options
from sigmodels.tables import cells, row_arguments
from sigmodels.tables.gaps import screen
from sigmodels.tables.table import Table

LEAST_ROWS = 3


@dataclass(frozen=True)
class RowCounts:
    """The numbers of rows used and left out.

    ``wasted`` counts those of the ``missing`` that had a response and a weight, and ``lacking``
    each variable's gaps. ``rejected`` are the gross errors, and ``filled`` those of the rows used
    that had missing predictors.
    """

    used: int = 0
    outside_subset: int = 0
    missing: int = 0
    weightless: int = 0
    rejected: int = 0
    filled: int = 0
    wasted: int = 0
    lacking: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def check(self, whole: bool = True) -> None:
        """Refuse too few rows; or, if these are the ``whole`` data, the loss of most of them."""
        total, worst = (
            self.used + self.missing + self.weightless + self.rejected,
            self.lacking.most_common(5),
        )
        counts = ", ".join(f"{name!r} in {count}" for name, count in worst)
        name = worst[0][0] if worst else ""
        name = name if name.endswith(")") else cells.quoted(name)
        if worst and worst[0][1] == total:
            raise ValueError(f"{worst[0][0]!r} is empty; fill it, or leave it out with - {name}")
        if self.used < LEAST_ROWS and not (whole and self.wasted >= LEAST_ROWS):
            raise ValueError(
                f"a fit needs {LEAST_ROWS} rows, but {self.used} of {total} are usable"
                + f"; values are missing for {counts}" * bool(worst)
            )
        if whole and self.wasted > self.used:
            raise ValueError(
                f"missing values would leave only {self.used} of {self.used + self.wasted} rows. "
                f'Most are missing for {counts}. Keep the rows with missing="impute"; leave such '
                f"terms out, as with - {name}; or pick those few rows yourself, with "
                "data.dropna() or subset="
            )


class RowSelection:
    """The rows of one table that can be used, which become fewer as variables are read.

    Attributes
    ----------
    table : Table
        The subset.
    positions : (n,) array
        Where its rows are in the whole table.
    precisions : (n,) array or None
        Their weights.
    trust : (n,) array or None
        Their robust weights, which are given for the whole table.
    """

    def __init__(
        self, whole: Table, options: Options, caller: Mapping[str, Any], trust: Array | None = None
    ) -> None:
        self.whole, self._raises = whole, options.missing == "raise"
        self._is_linear = options.family == "gaussian"
        self._fixes_factors, self._imputes = options.own_defaults, options.missing == "impute"
        self.table, self.positions = whole, np.arange(len(whole))
        if options.subset is not None:
            chosen = row_arguments.subset_rows(options.subset, whole, caller)
            self.positions = np.sort(chosen) if options.sigma_kind == "ar1" else chosen
            self.table = whole.take(self.positions)
        self._lost, self._lacking = np.zeros(len(self.table), bool), Counter[str]()
        self._answered, self._wanted = self._lost.copy(), ~self._lost
        self._described = self._lost.copy()
        self.precisions: Array | None = None
        if options.weights is not None or options.sigma_kind == "variances":
            argument = "sigma" if options.weights is None else "weights"
            given = row_arguments.precisions(getattr(options, argument), whole, argument)
            self.precisions = given[self.positions]
            self._drop(np.isnan(self.precisions), {argument: np.isnan(self.precisions).sum()})
            self._wanted = self.precisions != 0
        self.trust = None if trust is None else trust[self.positions]
        if self.trust is not None:
            self._wanted &= self.trust > 0

    @property
    def usable(self) -> Mask:
        """Whether each row of the subset is still to be used."""
        return self._wanted & ~self._lost

    @property
    def row_counts(self) -> RowCounts:
        """The rows so far left out."""
        used, missing = int(self.usable.sum()), int(self._lost.sum())
        rejected = 0 if self.trust is None else int(np.sum(self.trust == 0))
        return RowCounts(
            used=used,
            outside_subset=max(len(self.whole) - len(self.table), 0),
            missing=missing,
            weightless=len(self.table) - used - missing - rejected,
            rejected=rejected,
            wasted=int(np.sum(self._lost & self._wanted & self._answered)) if missing else 0,
            lacking=self._lacking.copy(),
        )

    def outline(self, formula: Formula) -> Outline:
        """Tell the kinds of a formula's terms."""
        whole = bool(formula.responses)  # and not that of a variance
        return Outline.of(
            formula,
            self.table,
            self.usable,
            self._fixes_factors and whole,
            self._imputes and bool(formula.terms),
            self._is_linear,
        )

    def count_trials(self, trials: Expression) -> None:
        """Weigh each row by its number of trials. One with none has no share, and is left out."""
        counts = observe(trials, self.table, None, False, self.refuse_undefined)
        assert not isinstance(counts, Observed)
        if (counts < 0).any():
            raise ValueError("cbind(successes, failures) takes counts, which cannot be negative")
        self.precisions = counts * (1.0 if self.precisions is None else self.precisions)
        self._wanted &= counts != 0

    def lacks_some_responses(self, formula: Formula) -> bool:
        """Say whether any row has some of a formula's responses, but not all."""
        outline, usable = self.outline(replace(formula, terms=[], offsets=[])), self.usable
        self.screen(outline)
        return bool((usable & self._lost & self._answered).any())

    def survey(self, formula: Formula, whole: bool = True) -> tuple[Outline, Values]:
        """Read a formula's variables for the first time, and let its transforms learn."""
        return self.study(self.outline(formula), whole)

    def study(self, outline: Outline, whole: bool = True) -> tuple[Outline, Values]:
        """Do the same for a formula that has been outlined."""
        values = self.screen(outline)
        if outline.imputes and outline.formula.responses:
            self._drop(~self._described, {"every predictor": np.sum(~self._described)})
        self.row_counts.check(whole)
        if learners := outline.learners:
            rows = [(self.table, self.usable)]
            outline = outline.having_learned(
                {k: e.learn(lambda: rows) for k, e in learners.items()}
            )
            values |= self.evaluate_learners(outline)
            self.row_counts.check(whole)
        return outline.of_kinds(values), values

    def screen(self, outline: Outline) -> Values:
        """Drop the rows with gaps, and return the variables that have nothing to learn."""
        for left in (False, True):
            if names := outline.plain_columns(left):
                columns = Columns(self.table.numeric(names))
                rows, counts = screen(columns, names, self.table)
                lacking = {names[j]: counts[j] for j in np.flatnonzero(counts)}
                self._note(
                    outline,
                    left,
                    rows,
                    lacking,
                    columns.read(np.flatnonzero(rows)) if left or outline.imputes else None,
                )
        learners = outline.learners
        for (_, left), expression in learners.items():
            rows = expression.gaps_before_learning(self.table)
            self._note(outline, left, rows, {expression.name: rows.sum()}, None)
        return {k: self._evaluate(outline, k, None) for k in outline.variables if k not in learners}

    def evaluate_learners(self, outline: Outline) -> Values:
        """Return the other variables, once they have learned, in the rows still to be used."""
        return {key: self._evaluate(outline, key, self.usable) for key in outline.learners}

    def refuse_undefined(self, rows: Index, why: str) -> None:
        """Refuse rows for which a transform has no value, unless they are left out anyway."""
        if len(rows := rows[self.usable[rows]]):
            raise ValueError(
                f"{why} in {cells.rows_named(self.table.index, rows)}; correct the data, or leave "
                "such rows out with subset="
            )

    def _evaluate(self, outline: Outline, key: Key, rows: Mask | None) -> Array | Observed:
        variable, (_, left) = outline.variables[key], key
        if outline.categorical is None:
            value = observe(variable.source, self.table, rows, None, self.refuse_undefined)
            if left and isinstance(value, Observed):
                if not value.declared and all(isinstance(each, bool) for each in value.found):
                    value = np.append(np.array(value.found, float), np.nan)[value.codes]
                elif outline.formula.responses != [key[0]]:
                    raise factor_response(variable.name)
                elif not value.declared:
                    found = pd.Series(value.found, dtype=object).reindex(value.codes)
                    cells.refuse_identifier(found, variable.name)
        else:
            value = variable.values(self.table, self.refuse_undefined, rows)
        lost = gaps(value) if rows is None else gaps(value) & rows
        if lost.all() and outline.categorical is None and isinstance(variable.source, Expression):
            _refuse_valueless(variable.source, self.table)
        known = None if isinstance(value, Observed) else value[lost]
        count = lost.sum()
        if outline.imputes and not left and known is not None:  # each row may have some gap
            count = np.isnan(known).all(axis=tuple(range(1, known.ndim))).sum()
        self._note(outline, left, lost, {variable.name: count}, known)
        return value

    def _note(
        self,
        outline: Outline,
        left: bool,
        rows: Mask,
        counts: Mapping[str, Any],
        values: Array | None,
    ) -> None:
        """Drop the rows that have gaps among these values, unless those are to be filled."""
        has_some = ~rows
        if values is not None:
            has_some[rows] = ~np.isnan(values).all(axis=tuple(range(1, values.ndim)))
        if left:
            self._answered |= has_some
        elif outline.imputes:
            self._described |= has_some & bool(outline.formula.responses)
            self._lacking |= Counter({name: int(count) for name, count in counts.items()})
            return
        self._drop(rows, counts)

    def _drop(self, rows: Mask, counts: Mapping[str, Any]) -> None:
        if not rows.any():
            return
        if self._raises:
            row = cells.label_of(self.table.index, int(rows.argmax()))
            raise ValueError(
                f"{max(counts, key=counts.__getitem__)!r} has missing values, and row {row} is the "
                'first with one; use missing="drop" to leave such rows out, or "impute"'
            )
        self._lost |= rows
        self._lacking |= Counter({name: int(count) for name, count in counts.items()})


def _refuse_valueless(expression: Expression, table: Table) -> None:
    if expression.reach == "all" and len(table):
        raise ValueError(
            f"{expression.name} has no value in any row. It is given whole columns, missing "
            "values included, so skip those, as in x.median() or np.nanmedian(x)"
        )
