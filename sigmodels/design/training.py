"""A table in memory, made ready for fitting."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Array, Index, Mask
from sigmodels.core.columns import Columns
from sigmodels.core.whitening import Dense, Independent, Whitener
from sigmodels.design import row_arguments
from sigmodels.design.encoding import Design
from sigmodels.design.formula import Formula, parse
from sigmodels.design.gaps import Gaps, screen
from sigmodels.design.learning import learn, survey
from sigmodels.design.table import Table


@dataclass(frozen=True)
class Request:
    """The arguments that say which rows to use and how to weigh them; see ``sigmodels.sr``."""

    formula: str
    caller: Mapping[str, Any]
    weights: Any = None
    sigma: Any = None
    cv: Any = None
    subset: Any = None
    missing: str = "drop"

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "raise"):
            raise ValueError(f'missing must be "drop" or "raise"; got {self.missing!r}')
        if self.weights is not None and self.sigma is not None:
            raise ValueError("weights and sigma both describe the errors' variances; give only one")

    @property
    def sigma_kind(self) -> str | None:
        """What ``sigma`` is: "ar1", "formula", "variances", "matrix", or None."""
        if self.sigma is None:
            return None
        if isinstance(self.sigma, str):
            return "ar1" if self.sigma == "ar1" else "formula" if "~" in self.sigma else "variances"
        return "matrix" if np.ndim(self.sigma) == 2 else "variances"

    @property
    def can_trust(self) -> bool:
        """Whether a first try that meets a gap will waste little, and leave nothing used up."""
        return self.sigma is None and not isinstance(self.cv, Iterator)

    def parse(self, table: Table) -> Formula:
        """Read the formula, keeping the columns of weights and folds out of ``.``."""
        reserved = [name for name in (self.weights, self.sigma, self.cv) if isinstance(name, str)]
        return parse(self.formula, table, self.caller, reserved)

    def precisions(self, table: Table) -> Array | None:
        """Return each row's given precision, if there are any."""
        if self.weights is not None:
            return row_arguments.precisions(self.weights, table, "weights")
        if self.sigma_kind == "variances":
            return row_arguments.precisions(self.sigma, table, "sigma", variances=True)
        return None


@dataclass(frozen=True)
class Weighting:
    """What was assumed of P, and how to find a new row's weight.

    Attributes
    ----------
    kind : {"none", "weights", "variances", "matrix", "ar1", "formula"}
    column : str or None
        The column that held the weights or variances.
    constant : float or None
        The weight of every row, where they all have the same.
    design, centre : Design and array, or None
        For a variance formula: its encoding, and the covariates at which the variance is s^2.
    labels, estimates, standard_errors
        The parameters of P that were estimated.
    """

    kind: Literal["none", "weights", "variances", "matrix", "ar1", "formula"] = "none"
    column: str | None = None
    constant: float | None = 1.0
    design: Design | None = None
    centre: Array | None = None
    labels: list[str] = field(default_factory=list)
    estimates: Array = field(default_factory=lambda: np.zeros(0))
    standard_errors: Array = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def given(cls, request: Request, precisions: Array | None) -> "Weighting":
        """Describe ``weights``, or ``sigma`` as variances."""
        if precisions is None:
            return cls()
        source = request.sigma if request.weights is None else request.weights
        column = source if isinstance(source, str) else None
        equal = column is None and np.ptp(precisions) <= 1e-12 * precisions[0]
        kind: Any = request.sigma_kind or "weights"
        return cls(kind, column, float(precisions[0]) if equal else None)

    def of_new_rows(self, table: Table, weights: Any) -> Array:
        """Return new rows' weights: those passed, or else those that the fit implies."""
        if weights is not None:
            scalar = np.ndim(weights) == 0 and not isinstance(weights, str)
            return row_arguments.precisions(
                [weights] * len(table) if scalar else weights, table, "weights"
            )
        if self.column is not None:
            argument = "weights" if self.kind == "weights" else "sigma"
            return row_arguments.precisions(self.column, table, argument, self.kind == "variances")
        if self.design is not None:
            z = self.design.encode(table)
            screen(z, self.design.x_labels, table)
            return np.exp(-z.read(slice(0, len(table)), self.centre) @ self.estimates)
        if self.constant is None:
            raise ValueError(
                "the training rows had unequal variances, so an interval for a new row needs its "
                "weight (1 / variance, on the same scale): pass weights= as an array or a number"
            )
        return np.full(len(table), self.constant)


@dataclass(frozen=True)
class Census:
    """The numbers of rows left out, by cause."""

    outside_subset: int
    missing: int
    weightless: int


@dataclass(frozen=True)
class Training:
    """The rows that a fit uses.

    Attributes
    ----------
    design, weighting, census
        See their classes.
    columns : Columns
        [X | Y].
    whitener : Whitener or None
        For a P that was given.
    covariates : (n, j) array or None
        Those of a variance formula, centred.
    all_rows, used : Index and (n,) array
        The labels of all the data's rows, and the positions of those used.
    guards : list
        What keeps ``columns`` safe from the user's edits.
    index : Index
        The labels of the rows used.
    reencode : callable or None
        Gives [X | Y] with the transforms learned from some of the rows only.
    """

    design: Design
    weighting: Weighting
    census: Census
    columns: Columns
    whitener: Whitener | None
    covariates: Array | None
    all_rows: pd.Index
    used: Index
    guards: list[object]
    index: pd.Index
    reencode: Callable[[Index], Columns] | None


def prepare(request: Request, whole: Table, trusting: bool = False) -> Training:
    """Learn the design, and cut the weights and ``sigma`` with the rows.

    If ``trusting``, a formula of plain columns is taken to have no gaps, which saves a pass.
    """
    formula, kind = request.parse(whole), request.sigma_kind
    variance = (
        parse(request.sigma, whole, request.caller, one_sided=True) if kind == "formula" else None
    )
    precisions = request.precisions(whole)
    table, chosen = whole, np.arange(len(whole))
    if request.subset is not None:
        chosen = row_arguments.subset_rows(request.subset, whole, request.caller)
        chosen = np.sort(chosen) if kind == "ar1" else chosen
        table = whole.take(chosen)

    lost, wanted = Gaps(table, request.missing), np.ones(len(table), bool)
    if precisions is not None:
        precisions = precisions[chosen]
        lost.add(np.isnan(precisions), "weights" if kind is None else "sigma")
        wanted = precisions != 0
    if variance is not None:
        survey(variance, table, lost, wanted)  # for its gaps
    learned = learn(formula, table, lost, wanted, trusting)
    rows = learned.rows
    used = chosen if rows.all() else chosen[rows]

    whitener: Whitener | None = None
    weighting, covariates = Weighting("ar1" if kind == "ar1" else "none"), None
    if precisions is not None:
        whitener, weighting = (
            Independent(precisions[rows] ** -0.5),
            Weighting.given(request, precisions[rows]),
        )
    elif kind == "matrix":
        matrix = row_arguments.covariance_matrix(request.sigma, whole)[np.ix_(used, used)]
        whitener = Dense(row_arguments.cholesky(matrix, "sigma"))
        weighting = Weighting.given(request, 1 / matrix.diagonal())
    elif variance is not None:
        weighting, covariates = _variance_model(variance, table, lost, rows)

    census = Census(
        max(len(whole) - len(table), 0), int(lost.rows.sum()), int((~wanted & ~lost.rows).sum())
    )
    all_rows = whole.index.copy()
    index = all_rows if len(used) == len(whole) and request.subset is None else all_rows[used]
    reencode = _reencoder(learned.design, table, rows)
    return Training(
        design=learned.design,
        weighting=weighting,
        census=census,
        columns=learned.columns,
        whitener=whitener,
        covariates=covariates,
        all_rows=all_rows,
        used=used,
        guards=table.guards,
        index=index,
        reencode=reencode,
    )


def _variance_model(
    formula: Formula, table: Table, lost: Gaps, rows: Mask
) -> tuple[Weighting, Array]:
    learned = learn(formula, table, lost, rows)
    z = (
        learned.columns.read(slice(0, len(learned.columns)))
        if learned.columns.pieces
        else np.zeros((1, 0))
    )
    centre = z.mean(axis=0)
    spread = np.ptp(z, axis=0)
    if not z.size or not spread.all() or np.linalg.matrix_rank((z - centre) / spread) < len(centre):
        raise ValueError(f"the terms of sigma={formula.text!r} must vary, and not be collinear")
    labels = [str(label) for label in learned.design.x_labels]
    return Weighting("formula", None, None, learned.design, centre, labels), z - centre


def _reencoder(design: Design, table: Table, rows: Mask) -> Callable[[Index], Columns] | None:
    if not any(expression.learns_per_fold for expression in design.expressions):
        return None
    kept = table.take(np.flatnonzero(rows)).frozen()

    def reencode(train: Index) -> Columns:
        own = design.relearned(kept, train)
        return Columns([*own.encode(kept).pieces, *design.encode(kept, responses=True).pieces])

    return reencode
