"""The fit functions."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from numbers import Real
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar, cast

import numpy as np
import pandas as pd

from sigmodels.caller import callers_names, warn_caller
from sigmodels.choosing import Data
from sigmodels.data.chunks import InChunks, in_chunks
from sigmodels.data.memory import InMemory
from sigmodels.data.preparation import in_memory, read, responses_apart
from sigmodels.data.sources import source_of
from sigmodels.data.tuned import tuned
from sigmodels.formula.blocks import Product
from sigmodels.formula.tuning import spectrum_terms
from sigmodels.inference.assumptions import BLUNDERS
from sigmodels.linalg.arrays import Array
from sigmodels.methods import continuum as power
from sigmodels.methods.envelope.method import ENVELOPE
from sigmodels.methods.factors import FACTORS
from sigmodels.methods.pcr import PCR
from sigmodels.methods.pls import partial_least_squares
from sigmodels.methods.restricted import restricted_to
from sigmodels.methods.ridge import ridge_with
from sigmodels.methods.significance import significance_regression
from sigmodels.methods.sparse_pls import sparse_pls_with
from sigmodels.methods.stepwise import STEPWISE
from sigmodels.methods.tensor_factors import tensor_factors
from sigmodels.model.sequence import Method
from sigmodels.options import Options, Scale, check_choice
from sigmodels.results.loading import kind_of
from sigmodels.results.results import Results
from sigmodels.results.separate import side_by_side
from sigmodels.tables.table import Table, positions_among

Keywords = ParamSpec("Keywords")
Own = TypeVar("Own", bound=Options)

_SPELT = {  # other software's arguments
    "n_components": "ncomp=",
    "validation": "cv=",
    "var_weights": "weights=",
    "offset": "offset(z) in the formula",
    "exposure": "offset(np.log(t)) in the formula",
}


def _with_keywords_of(
    kind: Callable[Keywords, Own],
) -> Callable[
    [Callable[[str, Any, Own], Results]], Callable[Concatenate[str, Any, Keywords], Results]
]:
    """Let a fit function be called, and be shown by ``help``, with each option as a keyword."""

    def decorate(function: Callable[[str, Any, Own], Results]) -> Any:
        own, keywords = inspect.signature(function), inspect.signature(kind).parameters

        @wraps(function)
        def with_keywords(formula: str, data: Any, **options: Any) -> Results:
            if unknown := sorted(options.keys() - keywords.keys()):
                hint = f"; write {_SPELT[unknown[0]]}" if unknown[0] in _SPELT else ""
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}{hint}"
                )
            return function(formula, data, kind.given(options))  # type: ignore[attr-defined]

        parameters = [*list(own.parameters.values())[:2], *keywords.values()]
        vars(with_keywords)["__signature__"] = own.replace(parameters=parameters)
        return with_keywords

    return decorate


def _fit(method: Callable[[Data], Method], formula: str, data: Any, options: Options) -> Results:
    """Take the one path from a formula and data to a result."""
    caller = callers_names()  # a formula may use the caller's own functions and constants
    try:
        if (source := source_of(data)) is not None:
            data = in_chunks(formula, source, options, caller)  # which gathers them if they are few
        if isinstance(data, InChunks):
            if spectrum_terms(data.design):
                raise ValueError("spectrum() needs the data in memory")
            parts: list[Data] = [data]
        else:
            sources = responses_apart(
                read(formula, Table.of(data), options, caller), options, caller
            )
            if sources[1:] and isinstance(options.cv, Iterator):
                options = replace(options, cv=list(options.cv))
            parts = [tuned(in_memory(each, options, caller)) for each in sources]
    except RecursionError:
        raise ValueError(
            "a term of the formula is too long; write a sum as np.sum(a + ... + z, axis=1)"
        ) from None
    results = [
        kind_of(options.family, part.design).of(part, method(part), part.options) for part in parts
    ]
    for found in (each for part in parts if isinstance(part, InMemory) for each in part.blunders):
        warn_caller(BLUNDERS[found["kind"]].format(**found))
    if len(results) == 1:
        return results[0]
    used = np.concatenate([part.used for part in parts if isinstance(part, InMemory)])
    return cast(Results, side_by_side(results, len(np.unique(used))))


@dataclass(frozen=True, kw_only=True, eq=False)
class _OwnDefaults(Options):
    own_defaults = True
    scale: Scale = "auto"


_AS_PUBLISHED = {
    "scale": False,
    "select": "test",
    "response_cov": "pooled",
    "cov_type": "small_bias",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class _SROptions(_OwnDefaults):
    method: Literal["auto", "paper"] = "auto"

    @classmethod
    def given(cls, arguments: Mapping[str, Any]) -> Self:
        check_choice("method", method := arguments.get("method", "auto"), ("auto", "paper"))
        if method == "paper" and arguments.get("family", "gaussian") != "gaussian":
            raise ValueError('method="paper" is a linear model; for a family, leave it out')
        return cls(**{**_AS_PUBLISHED, **arguments} if method == "paper" else arguments)

    @property
    def published(self) -> bool:
        return self.method == "paper"


@_with_keywords_of(_SROptions)
def sr(formula: str, data: Any, options: _SROptions) -> Results:
    """Fit a Significance Regression.

    The response is regressed on a few components, or directions. Each is the most significant
    combination of the predictors, given those before. With one response this is PLS, with a test
    for each component; several responses are stacked into one.

    Parameters
    ----------
    formula : str
        ``"y ~ a + b"``, as in R. Write ``y1 + y2`` on the left for several responses, ``.`` for all
        other columns, ``x1 + ... + x10`` for a range, and backticks around unusual names. A block
        of columns may be inside ``snv()`` and the like, or ``spectrum()``, which chooses the
        preprocessing. Terms in ``fixed()`` are not shrunk; nor are factors, in ``sr``,
        ``sr_factors``, ``ridge`` and ``sparse_pls``. A response that is a factor gives a
        discriminant analysis.
    data : DataFrame, dict, Dask DataFrame or iterable of DataFrames
        A frame may be pandas', polars' or Arrow's. In a dict of arrays, one with two or more
        dimensions is one term. An iterable is read in chunks.
    ncomp : int, optional
        A fixed number of components; 0 predicts the mean.
    select : {"auto", "test", "cv", "onesigma", "aic", "bic"}, default "auto"
        How to choose that number. "test" stops at the first component with p >= ``alpha``, and "cv"
        takes the least cross-validated error. "auto" is the test, unless its cross-validated mean
        squared error is over 5% above the least; with ``cv`` given, it is "cv".
    alpha : float, default 0.10
        The level of the test.
    max_ncomp : int, optional
        The most components to consider. Without it the search goes on while it gains.
    cv : int, "loo", str, array, splitter or iterable of (train, test), optional
        The folds of cross-validation: a number of consecutive ones, leave-one-out, a column or
        array of labels, or a scikit-learn splitter. By default, leave-one-out under 100 rows, and
        otherwise 10 folds with short runs of rows in each.
    groups : str, array, Series or False, optional
        Labels of rows that belong together, such as scans of one sample. Folds, tests and
        intervals then count groups. By default replicates are looked for; False turns that off.
    scale : "auto", bool or "pareto"
        True divides the predictors by their standard deviations, and "pareto" by the square roots
        of those, again in each fold. "auto" lets the data choose. It is the default of ``sr``,
        ``sr_factors``, ``ridge`` and ``sparse_pls``, and False is that of the others. Coefficients
        are always in the original units.
    weights : str, array or Series, optional
        Each row's 1 / variance, as in weighted least squares. A Series is aligned by its index.
    sigma : array, "ar1" or str, optional
        For generalised least squares, the errors' covariance up to a factor: a matrix, or each
        row's variance, or the column that holds those. To estimate it, pass "ar1" for rows in time
        order, or a formula such as ``"~ z"`` for the log variance. "ar1" runs within any
        ``groups``, and may have ``weights`` too.
    noise_variance : float, optional
        The errors' variance, if it is known; one for all the responses. Tests then use the
        chi-square and normal distributions.
    response_cov : "auto", "pooled" or array, default "auto"
        The covariance of a row's errors across the responses: estimated; one variance for all, as
        in the paper; or a matrix, up to a factor.
    cov_type : str, default "auto"
        The covariance behind tests and intervals. "HC0" to "HC3" allow for unequal variances,
        "cluster" for ``groups``, and "HAC" for time order. "small_bias" is the paper's. The others
        are "classical", "mixed", "posterior", "linearized" and "jackknife". It changes the fit
        only with ``select="test"``.
    cov_kwds : dict, optional
        As in statsmodels: ``groups`` for "cluster", ``maxlags`` for "HAC", ``use_correction``.
    subset : str, boolean array or index labels, optional
        The rows to use; as text, a condition such as ``"train == 1"``.
    missing : {"drop", "raise", "impute"}, default "drop"
        What to do about rows with missing values. "impute" fills a predictor from the rest of its
        row, in new rows too, and fits each response to every row that has it.
    robust : bool, default False
        Whether to reject gross errors, in the responses or the predictors. See ``weights`` and
        ``rejected`` in the result.
    family : {"gaussian", "binomial", "poisson"}, default "gaussian"
        The last two are generalised linear models, with logit and log links, and may have an
        ``offset()``. The dispersion of counts and shares is estimated, unless ``noise_variance=1``.
    method : {"auto", "paper"}, default "auto"
        "paper" is the published method and nothing else: ``scale=False``, ``select="test"`` by the
        F test alone, ``response_cov="pooled"``, ``cov_type="small_bias"``, and no search for
        replicates. Any argument given beside it still holds. Only ``sr`` has it.

    Returns
    -------
    Results
        Or ``ClassResults``, ``GeneralizedResults`` or ``SeparateResults``.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
    >>> res.ncomp, round(res.prediction_error, 1)
    (14, 2.6)
    >>> res.predict(meat[120:123]).round(1).tolist()
    [24.3, 3.4, 42.9]
    """
    return _fit(lambda d: significance_regression(d.rows.n_responses), formula, data, options)


@dataclass(frozen=True, kw_only=True, eq=False)
class _PLSOptions(Options):
    method: Literal["nipals", "simpls", "oat"] = "nipals"


@_with_keywords_of(_PLSOptions)
def pls(formula: str, data: Any, options: _PLSOptions) -> Results:
    """Fit partial least squares (PLS), with the numbers that R's pls package gives.

    Nothing is scaled unless asked, and several responses are taken in their own units.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``.
    method : {"nipals", "simpls", "oat"}, default "nipals"
        With one response they agree. With several, "oat" fits them one at a time (PLS1), each with
        the same number of components.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.pls("fat ~ x001 + ... + x100", meat, cv="loo", max_ncomp=15)
    >>> res.ncomp, round(res.prediction_error, 2)
    (13, 2.38)
    """
    check_choice("method", variant := options.method, ("nipals", "simpls", "oat"))
    return _fit(
        lambda d: partial_least_squares(variant, d.rows.n_responses), formula, data, options
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class _PCROptions(Options):
    order: Literal["variance", "significance"] = "variance"


@_with_keywords_of(_PCROptions)
def pcr(formula: str, data: Any, options: _PCROptions) -> Results:
    """Fit principal components regression (PCR).

    Parameters
    ----------
    formula, data, **options
        As for ``sr``. In order of variance, ``select="auto"`` is cross-validation.
    order : {"variance", "significance"}
        Take the components by their variance, or by their own tau. The p-values of the latter
        allow for the ranking.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> round(sg.pcr("fat ~ x001 + ... + x100", meat, ncomp=5).rsquared, 2)
    0.93
    """
    check_choice("order", order := options.order, tuple(PCR))
    return _fit(lambda _: PCR[order], formula, data, options)


@dataclass(frozen=True, kw_only=True, eq=False)
class _RestrictedOptions(Options):
    basis: Any


@_with_keywords_of(_RestrictedOptions)
def restricted(formula: str, data: Any, options: _RestrictedOptions) -> Results:
    """Fit least squares with the slopes restricted to the span of a given basis.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``, without ``scale``. By default every column of the basis is kept.
    basis : (p, k) array or DataFrame
        W, in the predictors' original units. A frame's rows are matched to the terms by label.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.restricted("fat ~ x030 + x040 + x050", meat, basis=[1, -2, 1])
    >>> res.params.round(1).to_dict()
    {'Intercept': 21.8, 'x030': -98.1, 'x040': 196.3, 'x050': -98.1}
    """

    def method(dataset: Data) -> Method:
        if dataset.untuned is not None:
            raise ValueError(
                "a basis is for columns that are known, so it cannot go with spectrum()"
            )
        return restricted_to(_basis(options.basis, dataset.design.x_labels))

    return _fit(method, formula, data, options)


@dataclass(frozen=True, kw_only=True, eq=False)
class _RidgeOptions(_OwnDefaults):
    penalty: float | None = None


@_with_keywords_of(_RidgeOptions)
def ridge(formula: str, data: Any, options: _RidgeOptions) -> Results:
    """Fit ridge regression, with its penalty chosen from the data.

    It has one component, along its own coefficients; ``df_model`` says how flexible it is.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``.
    penalty : float, optional
        What is added to the diagonal of X'X; with it, ``scale="auto"`` does not scale. By default
        each response gets the mean of two fits, at the penalty that the marginal likelihood
        favours and at that of least leave-one-out error.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.ridge("protein ~ x001 + ... + x100", meat)
    >>> round(res.df_model), round(res.rsquared, 2)
    (22, 0.97)
    """
    penalty = options.penalty
    if penalty is not None and not (isinstance(penalty, Real) and 0 < penalty < np.inf):
        raise ValueError(f"penalty must be a positive number or None; got {penalty!r}")
    return _fit(lambda _: ridge_with(penalty), formula, data, options)


@dataclass(frozen=True, kw_only=True, eq=False)
class _SparseOptions(_OwnDefaults):
    sparsity: float | None = None


@_with_keywords_of(_SparseOptions)
def sparse_pls(formula: str, data: Any, options: _SparseOptions) -> Results:
    """Fit Chun and Keles's sparse PLS, which uses only some of the predictors.

    New rows need only those predictors. The number of components is chosen by cross-validation.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``.
    sparsity : float, optional
        Each component lets in the predictors whose weight is at least this share of the largest;
        0 is plain PLS. By default, cross-validation chooses it.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.sparse_pls("fat ~ snv(x001 + ... + x100)", meat, ncomp=1, sparsity=0.98)
    >>> res.params[res.params != 0].index.tolist()
    ['Intercept', 'snv(x040)', 'snv(x041)']
    """
    sparsity = options.sparsity
    if sparsity is not None and not (isinstance(sparsity, Real) and 0 <= float(sparsity) <= 1):
        raise ValueError(f"sparsity must be a number from 0 to 1, or None; got {sparsity!r}")
    return _fit(lambda _: sparse_pls_with(sparsity), formula, data, options)


@_with_keywords_of(Options)
def stepwise(formula: str, data: Any, options: Options) -> Results:
    """Fit forward stepwise regression, with p-values that allow for the search.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``. Each component is a single predictor.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.stepwise("fat ~ x001 + ... + x100", meat, ncomp=3)
    >>> res.params[res.params != 0].index.tolist()
    ['Intercept', 'x014', 'x041', 'x048']
    """
    return _fit(lambda _: STEPWISE, formula, data, options)


@dataclass(frozen=True, kw_only=True, eq=False)
class _ContinuumOptions(Options):
    gamma: float = 1.0


@_with_keywords_of(_ContinuumOptions)
def continuum(formula: str, data: Any, options: _ContinuumOptions) -> Results:
    """Fit continuum power regression: PLS with the singular values of X raised to a power.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``.
    gamma : float
        0 is least squares, 1 is PLS, and ``np.inf`` is principal components regression.
        Several responses are whitened first, so to match ``pls`` use ``response_cov="pooled"``.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> formula = "fat ~ x001 + ... + x100"
    >>> [round(sg.continuum(formula, meat, gamma=g, ncomp=3).rsquared, 2) for g in (0.5, 1, 2)]
    [0.91, 0.83, 0.7]
    """
    if not (isinstance(gamma := options.gamma, Real) and gamma >= 0):
        raise ValueError(f"gamma must be a number, 0 or more; got {gamma!r}")
    return _fit(lambda d: power.continuum(gamma, d.rows.n_responses), formula, data, options)


@_with_keywords_of(_OwnDefaults)
def sr_factors(formula: str, data: Any, options: _OwnDefaults) -> Results:
    """Find the most significant factors: paired combinations of predictors and of responses.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``. Where a side of the formula is one N-way array, its vectors are outer
        products of a vector for each mode.

    Returns
    -------
    Results
        The factors are in ``x_weights``, ``y_weights``, ``scores`` and, if N-way, ``modes``.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.sr_factors("water + fat + protein ~ x001 + ... + x100", meat, ncomp=2)
    >>> res.y_weights[1].round(2).to_dict()
    {'water': -0.42, 'fat': 0.8, 'protein': -0.42}
    """

    def method(dataset: Data) -> Method:
        design = dataset.design
        if len(design.x_shape) > 1 or len(design.y_shape) > 1:
            return tensor_factors(design.x_shape, design.y_shape, dataset.ols.invertible)
        for block in (*design.predictors, *design.responses):
            if isinstance(block, Product) and any(len(v.shape) > 1 for v in block.variables):
                raise ValueError(
                    "for sr_factors, an N-way array must stand alone on its side of the formula"
                )
        return FACTORS

    return _fit(method, formula, data, options)


@_with_keywords_of(Options)
def envelope(formula: str, data: Any, options: Options) -> Results:
    """Fit the maximum-likelihood predictor envelope.

    Where the rows are too few for the likelihood, the predictors are first reduced to as many
    principal components as use half the degrees of freedom.

    Parameters
    ----------
    formula, data, **options
        As for ``sr``, with ``ncomp`` the envelope's dimension. ``select`` may be "bic", "aic",
        "lrt" (at level ``alpha``), "cv" or "onesigma". "auto" is BIC, but no more than "lrt" gives.

    Returns
    -------
    Results
        ``llf``, ``aic`` and ``bic`` are for X and Y together. The asymptotic standard errors are
        those of ``cov_type="linearized"``, and ``se_ratio`` sets least squares' against them.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> res = sg.envelope("fat ~ x010 + x040 + x070 + x100", meat, ncomp=2)
    >>> round(res.rsquared, 2)
    0.91
    """
    return _fit(lambda _: ENVELOPE, formula, data, options)


def _basis(basis: Any, terms: list[Hashable]) -> Array:
    if isinstance(basis, pd.DataFrame | pd.Series) and not isinstance(basis.index, pd.RangeIndex):
        basis = basis.iloc[positions_among(basis.index, terms)]
    matrix = np.array(basis, dtype=float)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != len(terms):
        raise ValueError(
            f"basis needs a row for each of the {len(terms)} predictors; it is {matrix.shape}"
        )
    if not np.isfinite(matrix).all():
        raise ValueError("basis has missing or infinite entries")
    return matrix
