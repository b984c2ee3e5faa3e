"""Data in memory, made ready for fitting."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.crossval.dataset import Dataset, Groups
from sigmodels.crossval.folds import Folds
from sigmodels.data.blunders import find_blunders
from sigmodels.data.folds import fold_maker, is_count, is_labels, is_leave_one_out, labels_as_codes
from sigmodels.data.replicates import find_replicates
from sigmodels.data.screening import Screening
from sigmodels.data.selection import RowCounts
from sigmodels.data.series import Series, Tail
from sigmodels.data.weighting import Weighting, noise_model
from sigmodels.formula.design import Design
from sigmodels.formula.parser import Formula
from sigmodels.formula.tuning import spectrum_terms
from sigmodels.inference.error_model import ErrorEstimates
from sigmodels.inference.noise import NoiseModel
from sigmodels.linalg.arrays import Array, Index, Mask
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Columns, Independent, Rows, Whitener, rescaled
from sigmodels.options import POWERS, Options
from sigmodels.tables import row_arguments
from sigmodels.tables.table import Table


class Source(NamedTuple):
    """The user's table, uncopied; the formulas; the arguments on its rows; what prepares them."""

    table: Table
    formula: Formula
    variance: Formula | None
    arguments: dict[str, Any]
    prepare: Callable[["Source", Options, Mapping[str, Any]], "InMemory"]


@dataclass(frozen=True, kw_only=True)
class InMemory(Dataset):
    """The rows that a fit uses.

    Attributes
    ----------
    design, weighting, row_counts
        See their classes.
    columns : Columns
        [Z | X | Y], without the intercept.
    offset : (n,) array or None
        The total of any ``offset()`` terms.
    whitener, known : Whitener or None
        For P; and for the part of it that is not left to ``estimate_errors``.
    inflation : float
        What the filling of gaps multiplies the coefficients' variance by.
    estimate_errors, estimated
        Where P is to be estimated: what does so for a given ``power``, and what it found.
    all_rows, used, index : Index, (n,) array and Index
        The labels of all the data's rows; and the positions and the labels of those used.
    make_folds : callable
        Gives the folds.
    reencode : callable or None
        Gives [Z | X | Y] with the transforms learned from some of the rows only.
    complete : array or None
        Where gaps were filled, which columns of [Z | X] had none.
    screening : Screening or None
        Under ``robust=True``, what gave the rows their weights.
    series, tail
        For AR(1) errors, the rows' order in time; for lagged terms, their columns' last values.
    source, selected : Source and (any,) array
        What it was made from, and the positions of its ``subset`` there.
    guards : list
        What keeps ``columns`` safe from the user's edits. Empty if they are a copy.
    """

    design: Design
    weighting: Weighting
    row_counts: RowCounts
    columns: Columns
    offset: Array | None
    whitener: Whitener | None
    known: Whitener | None
    inflation: float
    estimate_errors: Callable[..., tuple[Whitener, ErrorEstimates]] | None
    estimated: ErrorEstimates | None = None
    all_rows: pd.Index
    used: Index
    index: pd.Index
    make_folds: Callable[[], Folds] | None = None
    reencode: Callable[[Index], Columns] | None
    complete: Mask | None
    screening: Screening | None = None
    series: Series | None
    tail: Tail
    source: Source
    selected: Index
    guards: list[object]

    @lazy
    def unwhitened(self) -> Rows:
        """The rows as they came."""
        return self.rows_of(self.columns)

    @lazy
    def rows(self) -> Rows:
        """The whitened rows."""
        return self.unwhitened.whitened(self.whitener)

    @lazy
    def folds(self) -> Folds:
        """The folds."""
        assert self.make_folds is not None
        return self.make_folds()

    @property
    def log_det(self) -> float:
        """log |P|."""  # noqa: D403
        return 0.0 if self.whitener is None else 2 * float(np.log(self.whitener.sd).sum())

    @property
    def constant(self) -> Array:
        """(n, 1) whitened constant."""
        ones = Rows.of(Columns([np.empty((len(self.used), 0))]), 0, 1, True)
        return ones.whitened(self.whitener).all()

    @property
    def discrete(self) -> bool:
        """Whether each row is a class or a count."""
        return self.options.family != "gaussian" or self.design.classes is not None

    @property
    def learns(self) -> bool:
        """Whether the encoding, or the weights, learn from the rows."""
        return self.reencode is not None or self.screening is not None

    @property
    def noise(self) -> NoiseModel:
        """What is assumed of the errors of one row."""
        noise, found = noise_model(self.options, self.design.y_labels), self.estimated
        if found is None:
            return replace(noise, inflation=self.inflation)
        inflation = found.inflation * self.inflation
        return replace(noise, inflation=inflation, extra_variance=found.extra_variance)

    def relearned(self, train: Index) -> Rows:
        """Return all the rows, as encoded by what some of them teach."""
        return self.unwhitened if self.reencode is None else self.rows_of(self.reencode(train))

    def refitted(self, train: Index) -> Rows:
        """Return those, whitened."""
        rows = self.relearned(train).whitened(self.whitener)
        if self.screening is None:
            return rows
        return rows.whitened(Independent(self.screening.in_fold(self.used, train)))

    def with_response(self, y: Array, weights: Array) -> "InMemory":
        """Return the rows, scaled as they are, with another (n,) response and its precisions."""
        parts = {each.name: getattr(self, each.name) for each in fields(InMemory)}
        parts.update(columns=Columns([self._right, y]), whitener=Independent(weights**-0.5))
        parts.update(reencode=None, guards=[])
        return Working(**parts, x_scale=self.ols.x_scale)

    @property
    def exog(self) -> Array:
        """(n, f + p) columns [Z | X] as they came, with any intercept."""
        return np.hstack([np.ones((len(self.used), int(self.design.intercept))), self._right])

    @lazy
    def _right(self) -> Array:
        return self.columns.read(slice(0, len(self.used)))[:, : -len(self.design.y_labels)]

    @lazy
    def responses(self) -> Array:
        """(n, r) responses as they are fitted: in a linear model, less any offset."""
        y = self.columns.split(self.columns.width - len(self.design.y_labels))[1]
        return y.read(slice(0, len(y)))

    @property
    def observed(self) -> Array:
        """(n, r) responses as they came."""
        linear = self.offset is not None and self.options.family == "gaussian"
        return self.responses + self.offset[:, None] if linear else self.responses  # type: ignore[index]

    @property
    def classes(self) -> Index | None:
        """Each row's class, if the response is a factor or is binomial and 0 or 1."""
        if self.design.classes is None and self.options.family != "binomial":
            return None
        y = self.responses
        return y.argmax(axis=1) if y.shape[1] > 1 else (y[:, 0] > 0.5).astype(np.intp)

    @lazy
    def blunders(self) -> list[dict[str, Any]]:
        """Any numbers that look like no measurements, as departures from the assumptions."""
        design, found = self.design, []
        labels = [*design.labels[design.intercept :], *design.y_labels]
        for kind, column, row, value in find_blunders(self, self.columns):
            cell = f"{labels[column]!r} in {self.row_named(row)}"
            where = {"code": repr(labels[column]), "wild": cell, "totals": self.row_named(row)}
            found.append({"response": 0, "kind": kind, "size": value, "row": where[kind]})
        return found

    def row_named(self, row: int) -> str:
        """Name one of the rows used. A label of text could be a person's, so it is never given."""
        if pd.api.types.is_integer_dtype(self.index):
            return f"row {self.index[row]}"
        return f"the row at position {self.used[row]}"

    def verify(self) -> None:
        """Refuse to go on if the user has written to the arrays behind their frame."""
        if self.guards and not self.ols.describes(self.rows):
            raise ValueError("the data has changed since it was fitted; fit it again")

    def updated(self, options: Options, new_folds: bool) -> "InMemory":
        """Return the data for other options."""
        self.verify()
        data = replace(self, options=options, power=POWERS[options.scale])
        regrouped = options.groups is not self.options.groups
        if regrouped or new_folds:
            for name, value in (
                ("groups", options.groups if regrouped else None),
                ("cv", options.cv),
            ):
                if isinstance(value, str) and not is_leave_one_out(value):
                    raise ValueError(f"update() takes no column names; pass {name}=data[{value!r}]")
            whole = Table(pd.DataFrame(index=self.all_rows))
            groups = given_groups(options, whole, self.used) if regrouped else self.groups
            data = replace(data, groups=groups).with_groups_and_folds(whole)
        return data if data.power == self.power else data.with_errors_estimated()

    def subset(self, subset: Any, options: Options, caller: Mapping[str, Any]) -> "InMemory":
        """Return the data made anew from those of its rows that are in a further ``subset``."""
        old = self.source
        source = old._replace(table=old.table.as_it_is_now())
        own = not isinstance(subset, str | slice) and len(subset) == len(self.used)
        rows = Table(pd.DataFrame(index=self.index)) if own else source.table
        if isinstance(subset, pd.Series) and len(subset) > len(self.all_rows):
            raise ValueError("subset needs one value for each row, as from diagnostics().flagged")
        chosen = row_arguments.subset_rows(subset, rows, caller)
        kept = np.isin(np.arange(len(self.all_rows)), self.selected)
        options = replace(options, **old.arguments)
        if isinstance(options.cv, Folds):
            raise ValueError("these folds are for the rows before; pass cv= too")
        if not (source.table.index.equals(self.all_rows) and self._is_what(source, options, kept)):
            raise ValueError("the data has changed since it was fitted; fit it again with subset=")
        kept[np.setdiff1d(self.used, self.used[chosen] if own else chosen)] = False
        return source.prepare(source, replace(options, subset=kept), {})

    def _is_what(self, source: Source, options: Options, subset: Mask) -> bool:
        """Say whether a source still gives these rows."""
        now = source.prepare(source, replace(options, subset=subset, cv=None), {})
        if len(now.used) < len(self.used) or now.design.labels != self.design.labels:
            return False
        at = np.searchsorted(now.used, self.used).clip(max=len(now.used) - 1)
        given = self.estimated is None and self.whitener is not None
        if given and not np.allclose(now.precisions[at], self.precisions, atol=0):
            return False
        return np.allclose(now.columns.read(at), self.columns.read(slice(0, len(at))), 1e-9, 1e-300)

    def scaled(self, power: float, ols: LeastSquares | None) -> "InMemory":
        """Return the data at another scaling. Without residuals, an estimate of P depends on it."""
        if self.estimated is None or self.ols.residual_support == "enough":
            return super().scaled(power, ols)
        return replace(self, power=power).with_errors_estimated()

    def with_groups_and_folds(self, whole: Table) -> "InMemory":
        """Return the data with any replicates found, and with its ``cv`` read."""
        options, groups = self.options, self._groups(whole)
        learns = self.learns or options.robust or bool(spectrum_terms(self.design))
        make_folds = fold_maker(
            options.cv,
            whole,
            self.used,
            self.columns,
            self.design,
            groups,
            self.classes,
            learns or self.discrete,
        )
        if (
            groups
            and not is_count(options.cv)
            and make_folds().divide(groups.codes, groups.replicates)
        ):
            if groups.origin != "found":
                raise ValueError(
                    "cv splits some of the groups; leave it out, or use folds of whole groups"
                )
            if not groups.are_stray(LeastSquares.of(self.rows)):
                raise ValueError(
                    f"these {len(self.used)} rows look like repeats of {groups.number} samples, "
                    "and cv parts some of those, which would flatter the fit. Pass a number of "
                    "folds, which keeps them together; or groups=False, to take each as a sample"
                )
        return replace(self, groups=groups, make_folds=make_folds)

    def _groups(self, whole: Table) -> Groups | None:
        """Return those given; or else any replicates; or else any labelled folds."""
        options, given = self.options, self.groups
        if given is not None and given.origin == "series":
            return given
        if given is not None and given.origin == "given":
            return Groups.of(given.codes, "given", self.responses)
        found = folds = None
        if options.finds_replicates and self.weighting.kind not in ("ar1", "matrix"):
            x = self.columns.split(self.columns.width - len(self.design.y_labels))[0]
            if self.complete is not None and self.complete.mean() > 1 / 2:
                x = Columns([self._right[:, self.complete]])  # a filled cell is no scan's own
            with np.errstate(invalid="ignore", over="ignore"):  # gaps may yet be found
                codes = find_replicates(x, self.responses, self.design.classes is not None)
            found = None if codes is None else Groups(codes, "found", True)
        if options.groups is None and is_labels(options.cv):
            codes = labels_as_codes(options.cv, whole, self.used, "cv")
            folds = Groups.of(codes, "fold", self.responses)
            if folds.replicates or (found and found.are_stray(LeastSquares.of(self.rows))):
                return folds
        return found or folds

    def with_errors_estimated(self) -> "InMemory":
        """Return the data with P estimated, if it is to be."""
        if self.estimate_errors is None:
            return self
        rows, groups = (
            self.unwhitened.whitened(self.known),
            {} if self.series else {"groups": self.groups},
        )
        form, found = self.estimate_errors(rows, power=self.power, **groups)
        whitener = rescaled(form, None if self.known is None else self.known.sd)
        weighting = replace(
            self.weighting, estimates=found.values, standard_errors=found.standard_errors
        )
        return replace(self, whitener=whitener, weighting=weighting, estimated=found)

    @property
    def precisions(self) -> Array:
        """(n,) reciprocals of the diagonal of P."""
        return np.ones(len(self.used)) if self.whitener is None else 1 / self.whitener.variances

    def whiten(self, values: Array) -> Array:
        """Multiply (n, any) values by P^(-1/2)."""
        if self.whitener is None:
            return values
        return self.whitener.whiten(lambda rows: np.array(values[rows]))(slice(0, len(values)))

    def rows_of(self, columns: Columns) -> Rows:
        """Return some [Z | X | Y] of this design as rows."""
        design = self.design
        return Rows.of(columns, len(design.y_labels), len(design.z_labels), design.intercept)


@dataclass(frozen=True, kw_only=True)
class Working(InMemory):
    """The rows with the working response of a generalised model, at a scaling already settled."""

    x_scale: Array

    @lazy
    def ols(self) -> LeastSquares:
        """Least squares on all the rows."""
        return LeastSquares.of(self.rows).scaled(self.x_scale)


def given_groups(options: Options, whole: Table, used: Index) -> Groups | None:
    """Read the ``groups`` argument."""
    if options.groups is None or options.groups is False:
        return None
    return Groups(labels_as_codes(options.groups, whole, used, "groups"), "given")
