"""The one path from a formula and data to a result, which every fit function takes."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sigmodels.core.method import Method
from sigmodels.core.problem import Problem
from sigmodels.core.threads import with_suited_blas
from sigmodels.design.encoding import Design
from sigmodels.design.folds import fold_maker
from sigmodels.design.sources import source_of
from sigmodels.design.streaming import Streamed, stream
from sigmodels.design.table import Table
from sigmodels.design.training import Request, prepare
from sigmodels.inference.fit import Fit, Work
from sigmodels.options import Options
from sigmodels.prepared import InMemory, InParts, Prepared
from sigmodels.results.record import About
from sigmodels.results.results import Results

MethodMaker = Callable[[Design, Problem], Method]


def fit_model(make_method: MethodMaker, data: Any, request: Request, options: Options) -> Results:
    """Encode the data, whiten and compress it, choose a model and label it."""
    if (source := source_of(data)) is not None:
        data = stream(request, source)
    table = None if isinstance(data, Streamed) else Table.of(data)

    def start(trusting: bool) -> tuple[Prepared, Work]:
        ready: Prepared
        if table is None:
            ready = InParts(data, request.cv)
        else:
            training = prepare(request, table, trusting)
            ready = InMemory.of(
                training, fold_maker(request.cv, table, training.used), options.scale
            )
        return ready, _work(make_method, options, ready)

    started = None
    if request.can_trust:  # most data has no gaps, and compressing it will find any that there are
        with suppress(ValueError):
            started = start(trusting=True)
    return _result(make_method, options, *(started or start(trusting=False)))


def _work(make_method: MethodMaker, options: Options, ready: Prepared) -> Work:
    design, _, _ = ready.description
    if not design.x_labels:
        raise ValueError("the formula leaves no predictors; for the mean model, use ncomp=0")
    noise = options.noise_model(design.y_labels)
    if ready.estimated is not None:
        noise = replace(noise, inflation=ready.estimated.inflation, wobble=ready.estimated.wobble)
    validates = options.ncomp is None and options.select in ("cv", "onesigma")
    sample = ready.sample(options.scale, validates)
    return with_suited_blas(
        lambda: Work(sample, make_method(design, sample.problem), noise),
        sample.rows.length,
        sample.rows.width,
    )


def _result(make_method: MethodMaker, options: Options, ready: Prepared, work: Work) -> Results:
    rows, settings = work.sample.rows, options.settings(work.method)
    fit = with_suited_blas(lambda: Fit(work, settings), rows.length, rows.width)
    count = fit.estimate.count
    if options.ncomp is not None and count < options.ncomp:
        at_rank = count >= work.start.problem.full.rank
        why = "the rank of the predictors" if at_rank else "where the method has no more"
        warnings.warn(f"ncomp={options.ncomp} is too many; stopped at {count}, {why}", stacklevel=5)
    design, weighting, census = ready.description
    about = About(
        title=work.method.title,
        selection=fit.selection,
        alpha=options.alpha,
        cov_type=options.cov_type,
        scaled=options.scale,
        response_cov=options.response_cov_kind,
        noise_variance=options.noise_variance,
        design=design,
        weighting=weighting,
        census=census,
    )
    update = partial(_update, make_method, options, ready, work)
    return Results(about, fit, ready.observations(fit), update)


def _update(
    make_method: MethodMaker, options: Options, ready: Prepared, work: Work, /, **changes: Any
) -> Results:
    new_work = changes.keys() & {"cv", "scale", "noise_variance", "response_cov"}
    if "cv" in changes:
        ready = ready.with_folds(changes.pop("cv"))
    options = options.updated(changes)
    if "scale" in changes:
        ready = ready.rescaled(options.scale)
    return _result(
        make_method, options, ready, _work(make_method, options, ready) if new_work else work
    )
