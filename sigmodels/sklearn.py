"""A scikit-learn estimator over the fit functions."""

from typing import Any

import numpy as np

from sigmodels import fitting
from sigmodels.linalg.arrays import Array
from sigmodels.options import check_choice

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "this needs scikit-learn: install sigmodels with its [sklearn] extra"
    ) from error

METHODS = (
    "sr",
    "pls",
    "pcr",
    "restricted",
    "stepwise",
    "continuum",
    "sr_factors",
    "envelope",
    "ridge",
    "sparse_pls",
)


class SignificanceRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Significance Regression, or another of the methods, for pipelines and grid searches.

    Parameters
    ----------
    method : str
        The name of a fit function.
    ncomp, select, alpha, max_ncomp, cv, scale, response_cov
        As for ``sigmodels.sr``. A ``scale`` of None is the method's own default.
    options : dict, optional
        Any other arguments of the fit function, such as ``{"gamma": 0.5}``.

    Attributes
    ----------
    results_ : Results
        The fit of ``y ~ X``, with its summary, intervals and diagnostics.
    coef_, intercept_, ncomp_
        As in scikit-learn's linear models, and the number of directions kept.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator()
    >>> SignificanceRegressor(ncomp=10).fit(meat.filter(like="x"), meat.fat).coef_.shape
    (100,)
    """

    def __init__(
        self,
        method: str = "sr",
        *,
        ncomp: int | None = None,
        select: str = "auto",
        alpha: float = 0.10,
        max_ncomp: int | None = None,
        cv: Any = None,
        scale: Any = None,
        response_cov: Any = "auto",
        options: dict[str, Any] | None = None,
    ) -> None:
        self.method, self.ncomp, self.select, self.alpha = method, ncomp, select, alpha
        self.max_ncomp, self.cv, self.scale = max_ncomp, cv, scale
        self.response_cov, self.options = response_cov, options

    def fit(
        self, X: Any, y: Any, precision: Any = None, groups: Any = None
    ) -> "SignificanceRegressor":
        """Fit the model.

        ``precision`` is the fit functions' ``weights``. It is not scikit-learn's
        ``sample_weight``, under which a weight of 2 would count in the tests as two rows.
        ``groups`` labels rows that belong together.
        """
        check_choice("method", self.method, METHODS)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=3)
        arguments = self.get_params(deep=False)
        function, options = getattr(fitting, arguments.pop("method")), arguments.pop("options")
        if self.scale is None:
            del arguments["scale"]
        weights = None if precision is None else np.asarray(precision)
        groups = None if groups is None else np.asarray(groups)
        self.results_ = function(
            "y ~ X", {"X": X, "y": y}, weights=weights, groups=groups, **arguments, **options or {}
        )
        params = self.results_.params.to_numpy().reshape(-1, *y.shape[1:])
        self.intercept_, self.coef_, self.ncomp_ = params[0], params[1:].T, self.results_.ncomp
        return self

    def predict(self, X: Any) -> Array:
        """Predict the responses."""
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_)
