"""The fit functions."""

import sys
from collections import ChainMap
from collections.abc import Hashable
from copy import deepcopy
from numbers import Real
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Array
from sigmodels.core.method import Method
from sigmodels.core.problem import Problem
from sigmodels.design.blocks import Product
from sigmodels.design.encoding import Design
from sigmodels.design.table import Table
from sigmodels.design.training import Request
from sigmodels.inference.fit import Select
from sigmodels.inference.uncertainty import CovType
from sigmodels.methods import continuum as power
from sigmodels.methods.envelope import ENVELOPE
from sigmodels.methods.factors import FACTORS
from sigmodels.methods.pcr import PCR
from sigmodels.methods.pls import partial_least_squares
from sigmodels.methods.restricted import restricted_to
from sigmodels.methods.significance import SR
from sigmodels.methods.stepwise import STEPWISE
from sigmodels.methods.tensor_factors import tensor_factors
from sigmodels.options import Options, check_choice
from sigmodels.pipeline import MethodMaker, fit_model
from sigmodels.results.results import Results


class Shared(TypedDict, total=False):
    """The arguments of ``sr``, which the other fit functions share."""

    ncomp: int | None
    select: Select
    alpha: float
    max_ncomp: int | None
    cv: Any
    scale: bool
    weights: Any
    sigma: Any
    noise_variance: float | None
    response_cov: Any
    cov_type: CovType
    subset: Any
    missing: Literal["drop", "raise"]


def sr(
    formula: str,
    data: Any,
    *,
    ncomp: int | None = None,
    select: Select = "auto",
    alpha: float = 0.10,
    max_ncomp: int | None = None,
    cv: Any = None,
    scale: bool = False,
    weights: Any = None,
    sigma: Any = None,
    noise_variance: float | None = None,
    response_cov: Any = "auto",
    cov_type: CovType = "auto",
    subset: Any = None,
    missing: Literal["drop", "raise"] = "drop",
) -> Results:
    """Fit a Significance Regression.

    Each direction is the most significant one that is orthogonal to those before. With one
    response this is PLS; with several, they are stacked into one.

    Parameters
    ----------
    formula : str
        As in patsy, plus ``y1 + y2`` on the left, ``.`` for all other columns, ``x1 + ... + x10``
        for a range, backticks around unusual names, and ``snv()``, ``msc()`` and ``savgol()``.
    data : DataFrame, mapping, Dask DataFrame or iterable of DataFrames
        In a mapping of names to arrays, a 2-D or N-D array is one term.
    ncomp : int, optional
        A fixed number of directions; 0 is the mean model.
    select : {"auto", "test", "cv", "onesigma", "aic", "bic"}
        How to choose that number. "test" stops at the first direction with p >= ``alpha``.
        "auto" is the test if least squares leaves 5 degrees of freedom or ``noise_variance`` is
        given, and otherwise "cv", the least cross-validated error.
    alpha : float
        The level of the test.
    max_ncomp : int, optional
        The most directions to consider. Without it the search goes on while it gains.
    cv : int, "loo", str, array, splitter or iterable of (train, test), optional
        A number of consecutive folds (10 by default), leave-one-out, a column or array of fold
        labels, or a scikit-learn splitter.
    scale : bool
        Divide the predictors by their standard deviations, again in each fold. Coefficients are
        always in original units.
    weights : str, array or Series, optional
        Precisions, as in weighted least squares. A Series is aligned by its index.
    sigma : array, "ar1" or str, optional
        P in Var(e) = s^2 P: variances (or their column) or a matrix; or, to be estimated, "ar1"
        or a formula such as ``"~ z"`` for the log variance.
    noise_variance : float, optional
        s^2, if it is known. Tests then use the chi-square and the normal.
    response_cov : "auto", "pooled" or (r, r) array
        The covariance of a row's errors across responses: estimated; one variance for all, as in
        the paper; or given up to the factor s^2.
    cov_type : {"auto", "classical", "posterior", "linearized", "small_bias", "jackknife"}
        The covariance behind tests and intervals. Only "auto" aims to hold the stated level for
        coefficients, means and new observations alike.
    subset : str, boolean array or index labels, optional
        The rows to use; as text, a condition such as ``"train == 1"``.
    missing : {"drop", "raise"}
        What to do about rows with gaps.

    Returns
    -------
    Results

    Examples
    --------
    >>> import sigmodels as sg
    >>> res = sg.sr("fat ~ x001 + ... + x100", sg.datasets.tecator(), ncomp=10)
    >>> round(res.rsquared, 3)
    0.962
    """
    arguments = {name: value for name, value in locals().items() if name in Shared.__annotations__}
    return _fit("sr", lambda design, problem: SR, formula, data, arguments)


def pls(
    formula: str,
    data: Any,
    *,
    method: Literal["nipals", "simpls", "oat"] = "nipals",
    **shared: Unpack[Shared],
) -> Results:
    """Fit partial least squares, picking directions from the responses as they are given.

    Parameters
    ----------
    formula, data, **shared
        As for ``sr``.
    method : {"nipals", "simpls", "oat"}
        With one response they agree. With several, "oat" fits one at a time, with the same count.

    Returns
    -------
    Results
    """
    check_choice("method", method, ("nipals", "simpls", "oat"))
    return _fit(
        "pls",
        lambda design, _: partial_least_squares(method, len(design.y_labels)),
        formula,
        data,
        shared,
    )


def pcr(
    formula: str,
    data: Any,
    *,
    order: Literal["variance", "significance"] = "variance",
    **shared: Unpack[Shared],
) -> Results:
    """Fit principal components regression.

    Parameters
    ----------
    formula, data, **shared
        As for ``sr``. In order of variance, ``select="auto"`` is cross-validation.
    order : {"variance", "significance"}
        Take the components by their variance, or by their own tau. The p-values of the latter
        allow for the ranking.

    Returns
    -------
    Results
    """
    check_choice("order", order, tuple(PCR))
    return _fit("pcr", lambda design, problem: PCR[order], formula, data, shared)


def restricted(formula: str, data: Any, *, basis: Any, **shared: Unpack[Shared]) -> Results:
    """Fit least squares with the slopes restricted to the span of a given basis.

    Parameters
    ----------
    formula, data, **shared
        As for ``sr``, without ``scale``. By default every column of the basis is kept.
    basis : (p, k) array or DataFrame
        W, in the predictors' original units. A frame's rows are matched to the terms by label.

    Returns
    -------
    Results
    """

    def method(design: Design, problem: Problem) -> Method:
        if (problem.x_scale != 1).any():
            raise ValueError("scale has no meaning for restricted: the basis is in original units")
        return restricted_to(_basis(basis, design.x_labels))

    basis = deepcopy(basis)  # update() will read it again
    return _fit("restricted", method, formula, data, shared)


def stepwise(formula: str, data: Any, **shared: Unpack[Shared]) -> Results:
    """Fit forward stepwise regression, with p-values that allow for the search.

    Parameters
    ----------
    formula, data, **shared
        As for ``sr``. Each direction is one column of the design matrix.

    Returns
    -------
    Results
    """
    return _fit("stepwise", lambda design, problem: STEPWISE, formula, data, shared)


def continuum(formula: str, data: Any, *, gamma: float = 1.0, **shared: Unpack[Shared]) -> Results:
    """Fit continuum power regression: PLS with the singular values of X raised to a power.

    Parameters
    ----------
    formula, data, **shared
        As for ``sr``.
    gamma : float
        0 is least squares, 1 is PLS, and ``np.inf`` is principal components regression.
        Several responses are whitened first, so to match ``pls`` use ``response_cov="pooled"``.

    Returns
    -------
    Results
    """
    if not (isinstance(gamma, Real) and gamma >= 0):
        raise ValueError(f"gamma must be a number, 0 or more; got {gamma!r}")
    return _fit(
        "continuum",
        lambda design, _: power.continuum(gamma, len(design.y_labels)),
        formula,
        data,
        shared,
    )


def sr_factors(formula: str, data: Any, **shared: Unpack[Shared]) -> Results:
    """Find the most significant factors: pairs of an input vector and an output vector.

    Parameters
    ----------
    formula, data, **shared
        As for ``sr``. Where a side of the formula is one N-way array, its vectors are outer
        products of a vector for each mode.

    Returns
    -------
    Results
        The factors are in ``x_weights``, ``y_weights``, ``scores`` and, if N-way, ``modes``.
    """

    def method(design: Design, problem: Problem) -> Method:
        if len(design.x_shape) > 1 or len(design.y_shape) > 1:
            return tensor_factors(design.x_shape, design.y_shape, problem.invertible)
        for block in (*design.predictors, *design.responses):
            if isinstance(block, Product) and any(len(v.shape) > 1 for v in block.variables):
                raise ValueError(
                    "for sr_factors, an N-way array must stand alone on its side of the formula"
                )
        return FACTORS

    return _fit("sr_factors", method, formula, data, shared)


def envelope(formula: str, data: Any, **shared: Unpack[Shared]) -> Results:
    """Fit the maximum-likelihood predictor envelope.

    Where the rows are too few for the likelihood, the predictors are first reduced to as many
    principal components as use half the degrees of freedom.

    Parameters
    ----------
    formula, data, **shared
        As for ``sr``, with ``ncomp`` the envelope's dimension. ``select`` may be "bic" (the
        default), "aic", "lrt" (at level ``alpha``), "cv" or "onesigma".

    Returns
    -------
    Results
        ``llf``, ``aic`` and ``bic`` are for X and Y together. The asymptotic standard errors are
        those of ``cov_type="linearized"``, and ``se_ratio`` sets least squares' against them.
    """
    return _fit("envelope", lambda design, problem: ENVELOPE, formula, data, shared)


def _fit(name: str, method: MethodMaker, formula: str, data: Any, arguments: Any) -> Results:
    if unknown := sorted(arguments.keys() - Shared.__annotations__.keys()):
        raise TypeError(f"{name}() got an unexpected keyword argument {unknown[0]!r}")
    frame = sys._getframe(2)  # a formula may use the caller's own functions and constants
    caller = ChainMap(frame.f_locals, frame.f_globals)
    options = {key: value for key, value in arguments.items() if key in Options.__annotations__}
    request = {key: value for key, value in arguments.items() if key not in options}
    return fit_model(method, data, Request(formula, caller, **request), Options(**options))


def _basis(basis: Any, terms: list[Hashable]) -> Array:
    if isinstance(basis, pd.DataFrame | pd.Series) and not isinstance(basis.index, pd.RangeIndex):
        basis = basis.iloc[Table(pd.DataFrame(columns=basis.index)).positions(terms)]
    matrix = np.array(basis, dtype=float)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != len(terms):
        raise ValueError(
            f"basis needs a row for each of the {len(terms)} predictors; it is {matrix.shape}"
        )
    if not np.isfinite(matrix).all():
        raise ValueError("basis has missing or infinite entries")
    return matrix
