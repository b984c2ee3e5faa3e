"""scikit-learn estimators over the fit functions."""

from typing import Any

import numpy as np
import pandas as pd

from sigmodels import fitting
from sigmodels.linalg.arrays import Array
from sigmodels.options import check_choice
from sigmodels.tables.table import Table

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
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


class _Estimator(BaseEstimator):
    """The arguments that both estimators have, and the call that they make."""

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._finite == "allow-nan"
        return tags

    @property
    def _finite(self) -> Any:
        imputes = isinstance(self.options, dict) and self.options.get("missing") == "impute"
        return "allow-nan" if imputes else True

    def _fit(self, left: str, X: Array, y: Any, precision: Any, groups: Any) -> Any:
        check_choice("method", self.method, METHODS)
        arguments = self.get_params(deep=False)
        function, options = getattr(fitting, arguments.pop("method")), arguments.pop("options")
        if self.scale is None:
            del arguments["scale"]
        weights = None if precision is None else np.asarray(precision)
        groups = None if groups is None else np.asarray(groups)
        arguments |= {"weights": weights, "groups": groups}
        table, name = self._table(X), "y"
        while name in table:
            name += "_"
        table.adopt(name, y)
        right = "." if hasattr(self, "feature_names_in_") else "X"
        self.results_ = function(
            f"{left.format(name)} ~ {right}", table, **arguments | (options or {})
        )
        self.ncomp_ = self.results_.ncomp
        return self.results_

    def _table(self, X: Array) -> Table:
        """Return the predictors under a frame's own names, or as the one term ``X``."""
        names = getattr(self, "feature_names_in_", None)
        return Table.of({"X": X} if names is None else pd.DataFrame(X, columns=names))

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, ensure_all_finite=self._finite))


class SignificanceRegressor(MultiOutputMixin, RegressorMixin, _Estimator):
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
        The fit, with its summary, intervals and diagnostics. Its terms are a frame's own columns,
        or else the one array ``X``.
    coef_, intercept_, ncomp_
        As in scikit-learn's linear models, and the number of components kept.

    Examples
    --------
    >>> import sigmodels as sg
    >>> meat = sg.datasets.tecator().drop_duplicates()
    >>> from sigmodels.sklearn import SignificanceRegressor
    >>> SignificanceRegressor(ncomp=10).fit(meat.filter(like="x"), meat.fat).coef_.shape
    (100,)
    """

    def fit(
        self, X: Any, y: Any, precision: Any = None, groups: Any = None
    ) -> "SignificanceRegressor":
        """Fit the model.

        ``precision`` is the fit functions' ``weights``. It is not scikit-learn's
        ``sample_weight``, under which a weight of 2 would count in the tests as two rows.
        ``groups`` labels rows that belong together.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sigmodels.sklearn import SignificanceRegressor
        >>> SignificanceRegressor().fit(*load_diabetes(return_X_y=True)).ncomp_
        2
        """
        X, y = validate_data(
            self,
            X,
            y,
            multi_output=True,
            y_numeric=True,
            ensure_min_samples=3,
            ensure_all_finite=self._finite,
        )
        params = (
            self._fit("{}", X, y, precision, groups).params.to_numpy().reshape(-1, *y.shape[1:])
        )
        self.intercept_, self.coef_ = params[0], params[1:].T
        return self

    def predict(self, X: Any) -> Array:
        """Predict the responses.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sigmodels.sklearn import SignificanceRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> SignificanceRegressor().fit(X, y).predict(X[:2]).round().tolist()
        [206.0, 65.0]
        """
        X = self._checked(X)
        if not (self.options or {}).keys().isdisjoint(("missing", "family")):
            return np.asarray(self.results_.predict(self._table(X))).reshape(
                -1, *self.coef_.shape[:-1]
            )
        return np.asarray(X @ self.coef_.T + self.intercept_)


class SignificanceClassifier(ClassifierMixin, _Estimator):
    """Discriminant analysis by Significance Regression, or by another of the methods.

    Parameters
    ----------
    method, ncomp, select, alpha, max_ncomp, cv, scale, response_cov, options
        As for ``SignificanceRegressor``.

    Attributes
    ----------
    results_ : ClassResults
        The fit, with its summary and its cross-validated confusion matrix.
    classes_, ncomp_
        The classes in order, and the number of components kept.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sigmodels.sklearn import SignificanceClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> SignificanceClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def fit(
        self, X: Any, y: Any, precision: Any = None, groups: Any = None
    ) -> "SignificanceClassifier":
        """Fit the model. ``precision`` and ``groups`` are as for the regressor.

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> from sigmodels.sklearn import SignificanceClassifier
        >>> SignificanceClassifier().fit(*load_wine(return_X_y=True)).classes_.tolist()
        [0, 1, 2]
        """
        X, y = validate_data(self, X, y, ensure_min_samples=3, ensure_all_finite=self._finite)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class")
        if "family" in (self.options or {}):
            raise ValueError("the classifier takes no family; for that, use the regressor")
        levels = pd.Categorical.from_codes(codes, self.classes_)
        result = self._fit("C({})", X, levels, precision, groups)
        if len(result.classes) < len(self.classes_):
            raise ValueError("a class has no row that can be used, or two differ only by spaces")
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each row's calibrated probability of each class.

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> from sigmodels.sklearn import SignificanceClassifier
        >>> X, y = load_wine(return_X_y=True)
        >>> SignificanceClassifier().fit(X, y).predict_proba(X[:1]).round(1).tolist()
        [[1.0, 0.0, 0.0]]
        """
        X = self._checked(X)
        if len(empty := np.flatnonzero(np.isnan(X).all(axis=1))):
            raise ValueError(f"row {empty[0]} of X is all NaN, so it cannot be classified")
        return np.asarray(self.results_.predict_proba(self._table(X)))

    def predict(self, X: Any) -> Array:
        """Return the likeliest classes.

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> from sigmodels.sklearn import SignificanceClassifier
        >>> X, y = load_wine(return_X_y=True)
        >>> SignificanceClassifier().fit(X, y).predict(X[::80]).tolist()
        [0, 1, 2]
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
