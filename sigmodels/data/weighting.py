"""What is assumed of the errors: P across the rows, and their covariance across the responses."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.formula.design import Design
from sigmodels.inference.noise import NoiseModel
from sigmodels.linalg.arrays import Array
from sigmodels.options import Options
from sigmodels.tables import row_arguments
from sigmodels.tables.gaps import screen
from sigmodels.tables.table import Table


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
    block_slopes : list of arrays
        For each block that is filled before it is transformed, the responses' slopes on it.
    rejected : list of int
        The positions in the data of the rows that ``robust=True`` left out.
    """

    kind: Literal["none", "weights", "variances", "matrix", "ar1", "formula"] = "none"
    column: str | None = None
    constant: float | None = 1.0
    design: Design | None = None
    centre: Array | None = None
    labels: list[str] = field(default_factory=list)
    estimates: Array = field(default_factory=lambda: np.zeros(0))
    standard_errors: Array = field(default_factory=lambda: np.zeros(0))
    block_slopes: list[Array] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)

    @classmethod
    def given(cls, options: Options, precisions: Array | None) -> "Weighting":
        """Describe ``weights``, or ``sigma`` as variances."""
        if precisions is None:
            return cls()
        source = options.sigma if options.weights is None else options.weights
        column = source if isinstance(source, str) else None
        equal = column is None and np.ptp(precisions) <= 1e-12 * precisions[0]
        kind: Any = options.sigma_kind or "weights"
        return cls(kind, column, float(precisions[0]) if equal else None)

    def of_new_rows(self, table: Table, weights: Any) -> Array:
        """Return new rows' weights: those passed, or else those that the fit implies."""
        if weights is not None:
            scalar = np.ndim(weights) == 0 and not isinstance(weights, str)
            return row_arguments.precisions(
                [weights] * len(table) if scalar else weights, table, "weights"
            )
        if self.column is not None:
            argument = "sigma" if self.kind == "variances" else "weights"
            return row_arguments.precisions(self.column, table, argument)
        if self.design is not None:
            z = self.design.encode(table)
            screen(z, self.design.x_labels, table)
            centred = z.read(slice(0, len(table)), self.centre)
            if (imputer := self.design.imputer) is None:
                return np.exp(-centred @ self.estimates)
            # The mean of a variance whose log is uncertain, as it is where a term was filled.
            doubt = imputer.variances(self.design.gaps(table), self.estimates[None])[:, 0]
            return np.asarray(np.exp(-np.nan_to_num(centred) @ self.estimates - doubt / 2))
        if self.constant is None:
            raise ValueError(
                "the training rows had unequal variances, so an interval for a new row needs its "
                "weight (1 / variance, on the same scale): pass weights= as an array or a number"
            )
        return np.full(len(table), self.constant)

    def filling_variances(self, design: Design, table: Table, params: Array) -> Array:
        """Return the (n, r) variances that new rows' predictions gain from their filled cells."""
        variances = np.zeros((len(table), len(params)))
        for (imputer, block), slopes in zip(design.filled_blocks(table), self.block_slopes):
            gaps = np.isnan(block)
            variances += imputer.variances(gaps & ~gaps.all(axis=1, keepdims=True), slopes)
        if design.imputer is not None:
            slopes = np.pad(params, [(0, 0), (0, len(design.fixed))])  # none for the references
            slopes = slopes[:, design.imputed + design.intercept]
            variances += design.imputer.variances(design.gaps(table), slopes)
        return variances


def noise_model(options: Options, responses: Sequence[Hashable]) -> NoiseModel:
    """Return what is assumed of the errors of one row's responses."""
    r, given = len(responses), options.response_cov
    if options.response_cov_kind != "matrix":
        pooled = r == 1 or options.response_cov_kind == "pooled"
        return NoiseModel(np.eye(r) if pooled else None, options.noise_variance)
    if isinstance(given, pd.DataFrame) and set(given.index) == set(given.columns) == set(responses):
        given = given.loc[list(responses), list(responses)]
    shape = np.array(given, dtype=float)
    if shape.shape != (r, r):
        raise ValueError(f"response_cov has shape {shape.shape}, but there are {r} responses")
    row_arguments.cholesky(shape, "response_cov")
    return NoiseModel(shape, options.noise_variance)
