"""The one path from a formula and data to a result, which every fit function takes."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Index
from sigmodels.core.folds import Folds
from sigmodels.core.method import Method
from sigmodels.core.problem import Problem
from sigmodels.core.rows import Rows
from sigmodels.core.sample import Sample
from sigmodels.core.threads import suited_blas
from sigmodels.core.whitening import Independent, Whitener
from sigmodels.design.encoding import Design
from sigmodels.design.row_arguments import fold_maker
from sigmodels.design.sources import source_of
from sigmodels.design.streaming import Streamed, stream
from sigmodels.design.table import Table
from sigmodels.design.training import Census, Request, Training, Weighting, prepare
from sigmodels.inference.error_model import ErrorEstimates, estimate_ar1, estimate_log_variance
from sigmodels.inference.fit import Fit, Work
from sigmodels.options import Options
from sigmodels.results.observations import Observations
from sigmodels.results.record import About
from sigmodels.results.results import Results

MethodMaker = Callable[[Design, Problem], Method]


def fit_model(make_method: MethodMaker, data: Any, request: Request, options: Options) -> Results:
    """Encode the data, whiten and compress it, choose a model and label it."""
    source = source_of(data)
    if source is not None:
        data = stream(request, source)
    if isinstance(data, Streamed):
        parts = _InParts(data, data.design, data.weighting, data.digest.census, request.cv)
        return _result(parts, make_method, options, _work(parts, make_method, options))
    table, work = Table.of(data), None
    if request.can_trust:  # most data has no gaps, and compressing it will find any that there are
        with suppress(ValueError):
            ready = _InMemory.of(
                prepare(request, table, trusting=True), table, request.cv, options.scale
            )
            work = _work(ready, make_method, options)
    if work is None:
        ready = _InMemory.of(prepare(request, table), table, request.cv, options.scale)
        work = _work(ready, make_method, options)
    return _result(ready, make_method, options, work)


@dataclass(frozen=True)
class _InMemory:
    """Training rows, with P settled."""

    training: Training
    design: Design
    weighting: Weighting
    census: Census
    whitener: Whitener | None
    rows: Rows
    make_folds: Callable[[], Folds]
    estimated: ErrorEstimates | None

    @classmethod
    def of(cls, training: Training, table: Table, cv: Any, scale: bool) -> "_InMemory":
        design, weighting, whitener = training.design, training.weighting, training.whitener
        make_folds = fold_maker(cv, table, training.used)
        rows = Rows.of(training.columns, len(design.y_labels), design.intercept)
        found = None
        if weighting.kind in ("ar1", "formula"):
            if training.covariates is None:
                gaps = np.diff(training.used, prepend=training.used[0])
                whitener, found = estimate_ar1(rows, gaps, scale)
            else:
                whitener, found = estimate_log_variance(rows, training.covariates, scale)
            labels = weighting.labels or ["rho"]
            weighting = replace(
                weighting,
                labels=labels,
                estimates=found.values,
                standard_errors=found.standard_errors,
            )
        return cls(training, design, weighting, training.census, whitener, rows, make_folds, found)

    def with_folds(self, cv: Any) -> "_InMemory":
        table = Table(pd.DataFrame(index=self.training.all_rows))
        if isinstance(cv, str) and cv != "loo":
            raise ValueError(f"a result does not keep the data's columns; pass cv=data[{cv!r}]")
        return replace(self, make_folds=fold_maker(cv, table, self.training.used))

    def sample(self, scale: bool, validates: bool) -> Sample:
        relearn = None if self.training.reencode is None else self._relearn
        mixes_rows = not isinstance(self.whitener, Independent | None)
        log_det = 0.0 if self.whitener is None else 2 * float(np.log(self.whitener.sd).sum())
        rows = self.rows.whitened(self.whitener)
        return Sample(
            rows,
            scale,
            self.make_folds,
            log_det,
            validates,
            relearn,
            None,
            self.rows if mixes_rows else None,
        )

    def _relearn(self, train: Index) -> Rows:
        assert self.training.reencode is not None
        rows = Rows.of(self.training.reencode(train), self.rows.n_responses, self.rows.intercept)
        return rows.whitened(self.whitener)

    def observations(self, fit: Fit) -> Observations:
        return Observations(self.training, self.whitener, fit)


@dataclass(frozen=True)
class _InParts:
    """Rows that were compressed where they lay."""

    streamed: Streamed
    design: Design
    weighting: Weighting
    census: Census
    cv: Any

    def with_folds(self, cv: Any) -> "_InParts":
        return replace(self, cv=cv)

    def sample(self, scale: bool, validates: bool) -> Sample:
        def by_fold() -> Sample:
            rows, folds = self.streamed.by_fold(self.cv)
            return Sample(rows, scale, lambda: folds, validates=True)

        log_det = self.streamed.digest.log_det
        return Sample(
            self.streamed.rows(), scale, lambda: by_fold().folds, log_det, regroup=by_fold
        )

    def observations(self, fit: Fit) -> None:
        return None


def _work(ready: _InMemory | _InParts, make_method: MethodMaker, options: Options) -> Work:
    if not ready.design.x_labels:
        raise ValueError("the formula leaves no predictors; for the mean model, use ncomp=0")
    noise = options.noise_model(ready.design.y_labels)
    if isinstance(ready, _InMemory) and ready.estimated is not None:
        noise = replace(noise, inflation=ready.estimated.inflation, wobble=ready.estimated.wobble)
    sample = ready.sample(
        options.scale, options.ncomp is None and options.select in ("cv", "onesigma")
    )
    with suited_blas(sample.rows.length, sample.rows.width):
        return Work(sample, make_method(ready.design, sample.problem), noise)


def _result(
    ready: _InMemory | _InParts, make_method: MethodMaker, options: Options, work: Work
) -> Results:
    with suited_blas(work.sample.rows.length, work.sample.rows.width):
        fit = Fit(work, options.settings(work.method))
    if options.ncomp is not None and fit.estimate.count < options.ncomp:
        at_rank = fit.estimate.count >= work.start.problem.full.rank
        why = (
            "the rank of the predictors" if at_rank else "where the method has no further direction"
        )
        warnings.warn(
            f"ncomp={options.ncomp} is too many; stopped at {fit.estimate.count}, {why}",
            stacklevel=5,
        )
    about = About(
        title=work.method.title,
        selection=fit.selection,
        alpha=options.alpha,
        cov_type=options.cov_type,
        scaled=options.scale,
        response_cov=options.response_cov_kind,
        noise_variance=options.noise_variance,
        design=ready.design,
        weighting=ready.weighting,
        census=ready.census,
    )
    return Results(
        about, fit, ready.observations(fit), partial(_update, ready, make_method, options, work)
    )


def _update(
    ready: _InMemory | _InParts,
    make_method: MethodMaker,
    options: Options,
    work: Work,
    /,
    **changes: Any,
) -> Results:
    if "cv" in changes:
        ready = ready.with_folds(changes.pop("cv"))
        work = _work(ready, make_method, options.updated(changes))
    elif changes.keys() & {"scale", "noise_variance", "response_cov"}:
        work = _work(ready, make_method, options.updated(changes))
    return _result(ready, make_method, options.updated(changes), work)
