"""Data in memory, made ready for fitting."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.crossval.dataset import Dataset, Groups
from sigmodels.crossval.folds import Folds
from sigmodels.data.folds import fold_maker, is_count, is_labels, is_leave_one_out, labels_as_codes
from sigmodels.data.replicates import find_replicates
from sigmodels.data.selection import LEAST_ROWS, RowCounts, RowSelection
from sigmodels.data.weighting import Weighting, noise_model
from sigmodels.formula.design import Design
from sigmodels.formula.outline import Outline, Values
from sigmodels.formula.parser import Formula, parse
from sigmodels.formula.tuning import spectrum_terms
from sigmodels.formula.variable import observe
from sigmodels.inference.error_model import ErrorEstimates, estimate_ar1, estimate_log_variance
from sigmodels.inference.noise import NoiseModel
from sigmodels.linalg.arrays import Array, Index, Mask, NotFinite
from sigmodels.linalg.columns import Columns
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Rows
from sigmodels.linalg.whitening import Dense, Independent, Whitener
from sigmodels.options import POWERS, Options
from sigmodels.tables import row_arguments
from sigmodels.tables.table import Table


class Source(NamedTuple):
    """The user's table, which is not copied; the formula; and the arguments about its rows."""

    table: Table
    formula: Formula
    variance: Formula | None
    arguments: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class InMemory(Dataset):
    """The rows that a fit uses.

    Attributes
    ----------
    design, weighting, row_counts
        See their classes.
    columns : Columns
        [Z | X | Y], without the intercept.
    whitener : Whitener or None
        For P, given or estimated.
    estimate_errors, estimated
        Where P is to be estimated: what does so for a given ``power``, and what it found.
    all_rows, used, index : Index, (n,) array and Index
        The labels of all the data's rows; and the positions and the labels of those used.
    make_folds : callable
        Gives the folds.
    reencode : callable or None
        Gives [Z | X | Y] with the transforms learned from some of the rows only.
    source, selected : Source and (any,) array
        What it was made from, and the positions of its ``subset`` there.
    guards : list
        What keeps ``columns`` safe from the user's edits. Empty if they are a copy.
    """

    design: Design
    weighting: Weighting
    row_counts: RowCounts
    columns: Columns
    whitener: Whitener | None
    estimate_errors: Callable[..., tuple[Whitener, ErrorEstimates]] | None
    estimated: ErrorEstimates | None = None
    all_rows: pd.Index
    used: Index
    index: pd.Index
    make_folds: Callable[[], Folds] | None = None
    reencode: Callable[[Index], Columns] | None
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
    def learns(self) -> bool:
        """Whether the encoding learns from the rows."""
        return self.reencode is not None

    @property
    def noise(self) -> NoiseModel:
        """What is assumed of the errors of one row."""
        noise, found = noise_model(self.options, self.design.y_labels), self.estimated
        return (
            noise
            if found is None
            else replace(noise, inflation=found.inflation, extra_variance=found.extra_variance)
        )

    def relearned(self, train: Index) -> Rows:
        """Return all the rows, as encoded by what some of them teach."""
        return self.unwhitened if self.reencode is None else self.rows_of(self.reencode(train))

    def refitted(self, train: Index) -> Rows:
        """Return those, whitened."""
        return self.relearned(train).whitened(self.whitener)

    def verify(self) -> None:
        """Refuse to go on if the user has written to the arrays behind their frame."""
        if self.guards and not self.ols.describes(self.rows):
            raise ValueError("the data has changed since it was fitted; fit it again")

    def updated(self, options: Options, new_folds: bool) -> "InMemory":
        """Return the data for other options."""
        self.verify()
        data = replace(self, options=options, power=POWERS[options.scale])
        regrouped = options.groups is not self.options.groups
        if regrouped:
            if isinstance(name := options.groups, str):
                raise ValueError(f"a result does not keep the data's columns; pass data[{name!r}]")
            whole = Table(pd.DataFrame(index=self.all_rows))
            data = replace(data, groups=_given_groups(options, whole, self.used))
        if new_folds or regrouped or options.finds_replicates != self.options.finds_replicates:
            if isinstance(cv := options.cv, str) and not is_leave_one_out(cv):
                raise ValueError(f"a result does not keep the data's columns; pass cv=data[{cv!r}]")
            data = data._with_groups_and_folds(Table(pd.DataFrame(index=self.all_rows)))
        return data if data.power == self.power else data._with_errors_estimated()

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
        return _prepared(source, replace(options, subset=kept), {})

    def _is_what(self, source: Source, options: Options, subset: Mask) -> bool:
        """Say whether a source still gives these rows."""
        now = _prepared(source, replace(options, subset=subset, cv=None), {})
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
        return replace(self, power=power)._with_errors_estimated()

    def _with_groups_and_folds(self, whole: Table) -> "InMemory":
        options, r = self.options, len(self.design.y_labels)
        groups = self.groups if self.groups and self.groups.origin == "given" else None
        if options.groups is None and is_labels(options.cv):
            groups = Groups(labels_as_codes(options.cv, whole, self.used, "cv"), "fold")
        elif options.finds_replicates and self.weighting.kind not in ("ar1", "matrix"):
            x, y = self.columns.split(self.columns.width - r)
            with np.errstate(invalid="ignore", over="ignore"):  # gaps may yet be found
                codes = find_replicates(x, y.read(slice(0, len(y))))
            groups = None if codes is None else Groups(codes, "found")
        make_folds = fold_maker(options.cv, whole, self.used, self.columns, r, groups)
        return replace(self, groups=groups, make_folds=make_folds)

    def _with_errors_estimated(self) -> "InMemory":
        if self.estimate_errors is None:
            return self
        whitener, found = self.estimate_errors(self.unwhitened, power=self.power)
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


def in_memory(text: str, whole: Table, options: Options, caller: Mapping[str, Any]) -> InMemory:
    """Read the formula, choose the rows, encode them, and settle P."""
    formula = parse(text, whole, caller, options.reserved)
    variance = None
    if options.sigma_kind == "formula":
        variance = parse(options.sigma, whole, caller, one_sided=True)
    arguments = {"weights": options.weights, "sigma": options.sigma}
    return _prepared(Source(whole, formula, variance, arguments), options, caller)


def _prepared(source: Source, options: Options, caller: Mapping[str, Any]) -> InMemory:
    whole, formula, variance, _ = source
    selection = RowSelection(whole, options, caller)
    outline = selection.outline(formula)
    plain = (
        not (outline.special or formula.fixed) and options.sigma is None and is_count(options.cv)
    )
    if plain and selection.usable.all() and len(selection.table) >= LEAST_ROWS:
        # Most data has no gaps. Rather than spend a pass on looking, let the one that compresses
        # the rows stop at the first that it meets. Nothing has been drawn or fitted by then.
        data = _encoded(outline.of_kinds({}), {}, selection, options, source)
        try:
            _ = data.ols
            return data
        except NotFinite:
            pass
    if variance is not None:
        selection.survey(variance, whole=False)  # for its gaps
    return _encoded(*selection.study(outline), selection, options, source)


def _encoded(
    outline: Outline,
    values: Values,
    selection: RowSelection,
    options: Options,
    source: Source,
) -> InMemory:
    whole, rows, kind = selection.whole, selection.usable, options.sigma_kind
    design, _, columns = outline.encode(values, selection.table, rows)
    design.require_predictors()
    used = selection.positions if rows.all() else selection.positions[rows]
    whitener: Whitener | None = None
    weighting = Weighting()
    estimate_errors: Any = None
    if selection.precisions is not None:
        whitener = Independent(selection.precisions[rows] ** -0.5)
        weighting = Weighting.given(options, selection.precisions[rows])
    elif kind == "matrix":
        matrix = row_arguments.covariance_matrix(options.sigma, whole)[np.ix_(used, used)]
        whitener = Dense(row_arguments.cholesky(matrix, "sigma"))
        weighting = Weighting.given(options, 1 / matrix.diagonal())
    elif kind == "ar1":
        weighting = Weighting("ar1", labels=["rho"])
        estimate_errors = partial(estimate_ar1, gaps=np.diff(used, prepend=used[0]))
    elif source.variance is not None:
        weighting, z = _variance_model(source.variance, selection)
        estimate_errors = partial(estimate_log_variance, z=z)

    all_rows = whole.index.copy()
    return (
        InMemory(
            options=replace(options, weights=None, sigma=None, subset=None),
            power=POWERS[options.scale],
            design=design,
            weighting=weighting,
            row_counts=selection.row_counts,
            columns=columns,
            whitener=whitener,
            estimate_errors=estimate_errors,
            all_rows=all_rows,
            used=used,
            index=all_rows
            if len(used) == len(whole) and options.subset is None
            else all_rows[used],
            groups=_given_groups(options, whole, used),
            reencode=_reencoder(outline, values, selection.table, rows),
            source=source,
            selected=selection.positions,
            guards=selection.table.guards,
        )
        ._with_groups_and_folds(whole)
        ._with_errors_estimated()
    )


def _given_groups(options: Options, whole: Table, used: Index) -> Groups | None:
    if options.groups is None or options.groups is False:
        return None
    return Groups(labels_as_codes(options.groups, whole, used, "groups"), "given")


def _variance_model(formula: Formula, selection: RowSelection) -> tuple[Weighting, Array]:
    outline, values = selection.survey(formula, whole=False)
    design, _, columns = outline.encode(values, selection.table, selection.usable)
    z = columns.read(slice(0, len(columns))) if columns.width else np.zeros((1, 0))
    centre, spread = z.mean(axis=0), np.ptp(z, axis=0)
    if not z.size or not spread.all() or np.linalg.matrix_rank((z - centre) / spread) < len(centre):
        raise ValueError(f"the terms of sigma={formula.text!r} must vary, and not be collinear")
    if design.fixed or spectrum_terms(design):
        raise ValueError("the terms of sigma are never shrunk, so leave out fixed() and spectrum()")
    labels = [str(label) for label in design.x_labels]
    return Weighting("formula", None, None, design, centre, labels), z - centre


def _reencoder(
    outline: Outline, values: Values, table: Table, rows: Mask
) -> Callable[[Index], Columns] | None:
    """Return what encodes the rows again, with the predictors' scales learned from some of them."""
    learners = {k: e for k, e in outline.learners.items() if e.learns_per_fold and not k[1]}
    if not learners:
        return None
    names = [name for expression in learners.values() for name in expression.columns]
    kept = table.frozen([*names, *outline.plain_columns(False), *outline.plain_columns(True)])
    at = np.flatnonzero(rows)

    def reencode(train: Index) -> Columns:
        chunks = [(kept, np.bincount(at[train], minlength=len(kept)) > 0)]
        own = {
            key: observe(
                e.learn(lambda: chunks), kept, rows, key in (outline.categorical or {}), _refuse
            )
            for key, e in learners.items()
        }
        return outline.encode(values | own, kept, rows)[2]

    return reencode


def _refuse(rows: Index, why: str) -> None:
    raise ValueError(f"{why} in a fold of the cross-validation")
