"""The one path from a formula and data to a result, which every fit function takes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sigmodels.core.caller import warn_caller
from sigmodels.core.method import Method
from sigmodels.core.threads import with_suited_blas
from sigmodels.data.chunks import InChunks, in_chunks
from sigmodels.data.memory import InMemory, in_memory
from sigmodels.data.sources import source_of
from sigmodels.inference.fit import Fit, Work
from sigmodels.options import REFITS, Options
from sigmodels.results.observations import Observations
from sigmodels.results.record import About
from sigmodels.results.results import Results
from sigmodels.tables.table import Table

Data = InMemory | InChunks
MethodMaker = Callable[[Data], Method]


def fit_model(
    make_method: MethodMaker, formula: str, data: Any, options: Options, caller: Mapping[str, Any]
) -> Results:
    """Encode the data, whiten and compress it, choose a model and label it."""
    if (source := source_of(data)) is not None:
        data = in_chunks(formula, source, options, caller)
    if not isinstance(data, InChunks):
        data = in_memory(formula, Table.of(data), options, caller)
    return _result(make_method, data, data.options, None)


def _result(make_method: MethodMaker, data: Data, options: Options, work: Work | None) -> Results:
    def choose() -> Fit:
        return Fit(work or Work(data, make_method(data), data.noise), options)

    fit = with_suited_blas(choose, data.rows.length, data.rows.width)
    count = fit.estimate.count
    if options.ncomp is not None and count < options.ncomp:
        at_rank = count >= data.problem.full.rank
        why = "the rank of the predictors" if at_rank else "where the method has no more"
        warn_caller(f"ncomp={options.ncomp} is too many; stopped at {count}, {why}")
    about = About(
        title=fit.work.method.title,
        selection=fit.selection,
        alpha=options.alpha,
        cov_type=options.cov_type,
        scaled=options.scale,
        response_cov=options.response_cov_kind,
        noise_variance=options.noise_variance,
        design=data.design,
        weighting=data.weighting,
        census=data.census,
    )
    rows = Observations(data, fit) if isinstance(data, InMemory) else None
    return Results(about, fit, rows, partial(_update, make_method, data, options, fit.work))


def _update(
    make_method: MethodMaker, data: Data, options: Options, work: Work, /, **changes: Any
) -> Results:
    options = options.updated(changes)
    if changes.keys() & REFITS:
        return _result(make_method, data.updated(options, "cv" in changes), options, None)
    if options.ncomp is None and (options.validates or not data.problem.testable):
        data.verify()
    return _result(make_method, data, options, work)
