"""Data ready for any method, whether it is in memory or came in parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Index
from sigmodels.core.folds import Folds
from sigmodels.core.rows import Rows
from sigmodels.core.sample import Sample
from sigmodels.core.whitening import Whitener
from sigmodels.design.encoding import Design
from sigmodels.design.folds import fold_maker, is_leave_one_out
from sigmodels.design.streaming import Streamed
from sigmodels.design.table import Table
from sigmodels.design.training import Census, Training, Weighting
from sigmodels.inference.error_model import ErrorEstimates, estimate_ar1, estimate_log_variance
from sigmodels.inference.fit import Fit
from sigmodels.results.observations import Observations


@dataclass(frozen=True)
class InMemory:
    """Training rows, with P settled."""

    training: Training
    make_folds: Callable[[], Folds]
    rows: Rows
    whitener: Whitener | None
    estimated: ErrorEstimates | None

    @classmethod
    def of(cls, training: Training, make_folds: Callable[[], Folds], scale: bool) -> "InMemory":
        """Take P as it was given, or estimate it."""
        design, whitener, estimated = training.design, training.whitener, None
        rows = Rows.of(training.columns, len(design.y_labels), design.intercept)
        if training.weighting.kind == "ar1":
            gaps = np.diff(training.used, prepend=training.used[0])
            whitener, estimated = estimate_ar1(rows, gaps, scale)
        elif training.covariates is not None:
            whitener, estimated = estimate_log_variance(rows, training.covariates, scale)
        return cls(training, make_folds, rows, whitener, estimated)

    @property
    def description(self) -> tuple[Design, Weighting, Census]:
        """What a result records of the data."""
        weighting = self.training.weighting
        if self.estimated is not None:
            weighting = replace(
                weighting,
                labels=weighting.labels or ["rho"],
                estimates=self.estimated.values,
                standard_errors=self.estimated.standard_errors,
            )
        return self.training.design, weighting, self.training.census

    def rescaled(self, scale: bool) -> "InMemory":
        """Return the data for another ``scale``, on which an estimate of P can depend."""
        return InMemory.of(self.training, self.make_folds, scale)

    def with_folds(self, cv: Any) -> "InMemory":
        """Return the data with other folds."""
        if isinstance(cv, str) and not is_leave_one_out(cv):
            raise ValueError(f"a result does not keep the data's columns; pass cv=data[{cv!r}]")
        table = Table(pd.DataFrame(index=self.training.all_rows))
        return replace(self, make_folds=fold_maker(cv, table, self.training.used))

    def sample(self, scale: bool, validates: bool) -> Sample:
        """Return the whitened rows."""
        whitener = self.whitener
        return Sample(
            self.rows.whitened(whitener),
            scale,
            self.make_folds,
            log_det=0.0 if whitener is None else 2 * float(np.log(whitener.sd).sum()),
            validates=validates,
            relearn=None if self.training.reencode is None else self._relearn,
            unwhitened=None if whitener is None else self.rows,
        )

    def observations(self, fit: Fit) -> Observations:
        """Return what a fit says of each row."""
        return Observations(self.training, self.whitener, fit)

    def _relearn(self, train: Index) -> Rows:
        assert self.training.reencode is not None
        rows = Rows.of(self.training.reencode(train), self.rows.n_responses, self.rows.intercept)
        return rows.whitened(self.whitener)


@dataclass(frozen=True)
class InParts:
    """Rows that were compressed where they lay. The members are those of ``InMemory``."""

    streamed: Streamed
    cv: Any
    estimated: None = None

    @property
    def description(self) -> tuple[Design, Weighting, Census]:
        """What a result records of the data."""
        return self.streamed.design, self.streamed.weighting, self.streamed.digest.census

    def rescaled(self, scale: bool) -> "InParts":
        """Return the same data, since P is never estimated from parts."""
        return self

    def with_folds(self, cv: Any) -> "InParts":
        """Return the data with other folds."""
        return replace(self, cv=cv)

    def sample(self, scale: bool, validates: bool) -> Sample:
        """Return a few whitened rows that stand for all."""

        def by_fold() -> Sample:
            rows, folds = self.streamed.by_fold(self.cv)
            return Sample(rows, scale, lambda: folds, validates=True)

        return Sample(
            self.streamed.rows(),
            scale,
            lambda: by_fold().folds,
            log_det=self.streamed.digest.log_det,
            regroup=by_fold,
            unwhitened=self.streamed.unweighted_rows(),
        )

    def observations(self, fit: Fit) -> None:
        """Return nothing: the rows are gone."""


Prepared = InMemory | InParts
