"""The fits of responses that each have gaps of their own, side by side."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial, wraps
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import pandas as pd

from sigmodels.results.base import Unavailable, labels
from sigmodels.results.prediction import Prediction
from sigmodels.results.results import Results
from sigmodels.results.statistics import CrossValidated
from sigmodels.results.validation import Validation
from sigmodels.storage import files
from sigmodels.tables.table import name_of

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary


class Apart:
    """The like parts of several fits, one for each response. ``part["y1"]`` is one of them."""

    def __init__(self, parts: Sequence[Any], responses: pd.Index) -> None:
        self._parts, self.responses = list(parts), responses

    def __getitem__(self, response: Hashable) -> Any:
        names = list(map(name_of, self.responses))
        if name_of(response) not in names:
            raise KeyError(f"{response!r} is not one of the responses {names}")
        return self._parts[names.index(name_of(response))]

    __iter__ = None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)
            raise Unavailable(
                f"these responses have their own rows, so ask for {name!r} of one of them, as in "
                f"res[{self.responses[0]!r}]"
            )

    def _beside(self, values: list[Any]) -> Any:
        """Label values as a result with several responses does."""
        if not isinstance(values[0], pd.Series | pd.DataFrame):
            return pd.Series(values, self.responses)
        if all(each.index.equals(values[0].index) for each in values):
            return pd.concat(values, axis=1, keys=self.responses)
        if not all(each.index.is_unique for each in values):
            raise Unavailable("the rows' labels repeat, so ask for this of one response at a time")
        return pd.concat(values, axis=1, keys=self.responses, sort=True)

    def _below(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        """Stack tables, under a level of responses unless they name their own."""
        if "response" in (*frames[0].columns, *frames[0].index.names):
            return pd.concat(frames)
        return pd.concat(frames, keys=self.responses, names=["response"])


def _members(join: Callable[..., Any], names: str, of: type) -> Callable[[Any], Any]:
    """Give a class each named member of its parts, joined in some way."""

    def method(name: str, original: Any) -> Any:
        @wraps(original)
        def each(self: Apart, *args: Any, **named: Any) -> Any:
            return join(self, [getattr(part, name)(*args, **named) for part in self._parts])

        return each

    def value(name: str, self: Apart) -> Any:
        return join(self, list(map(attrgetter(name), self._parts)))

    def decorate(kind: Any) -> Any:
        for name in names.split():
            original = getattr(of, name, None)
            own = method(name, original) if callable(original) else property(partial(value, name))
            setattr(kind, name, own)
        return kind

    return decorate


def _as(kind: type[Apart]) -> Callable[[Apart, list[Any]], Apart]:
    return lambda whole, parts: kind(parts, whole.responses)


def _columns(whole: Apart, frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, axis=1)


@_members(Apart._beside, "predicted_mean se_mean se_obs conf_int summary_frame", Prediction)
class Predictions(Apart):
    """Each response's predictions and intervals."""


@_members(_columns, "rmsep se q2", CrossValidated)
@_members(Apart._beside, "predictions resid folds", CrossValidated)
class CrossValidations(Apart):
    """Each response's cross-validation."""


@_members(Apart._below, "table pvalues", Validation)
@_members(_columns, "rmsep observed predicted flagged", Validation)
class Validations(Apart):
    """Each response's errors on a test set."""

    def summary(self, digits: int = 4) -> "Summary":
        """Report on each in turn."""
        from sigmodels.reports.summary import joined

        return joined([part.summary(digits) for part in self._parts])

    def plot(self, ax: Any = None) -> Any:
        """Draw the first response."""
        return self._parts[0].plot(ax)

    def __repr__(self) -> str:
        return repr(self._below([part.table for part in self._parts]))


_BESIDE = """
    params params_unbiased bse tvalues pvalues conf_int predict observed fittedvalues resid wresid
    ssr tss rsquared rsquared_adj df_model df_resid scale llf aic bic fvalue f_pvalue rank cov_type
    prediction_error vip selectivity_ratio leverage studentized_resid scores transform x_weights
    x_loadings x_rotations diagnostics contributions weights rmsec
"""


@_members(Apart._beside, _BESIDE, Results)
@_members(Apart._below, "directions anova significant_sets sigma_params augment", Results)
@_members(lambda whole, frames: pd.concat(frames, ignore_index=True), "tidy glance", Results)
@_members(lambda whole, frames: pd.concat(frames), "response_range", Results)
@_members(_as(Predictions), "get_prediction forecast", Results)
@_members(_as(CrossValidations), "cv", Results)
@_members(_as(Validations), "validate", Results)
@_members(lambda whole, parts: side_by_side(parts, whole.nobs), "update recalibrate", Results)
class SeparateResults(Apart):
    """A fit for each response, to every row that has it.

    ``missing="impute"`` gives this where the responses are missing in different rows. ``res["y1"]``
    is a whole result. The other members have an entry or a column for each response, as they do
    when the responses are fitted together. There are no tests across the responses.

    Attributes
    ----------
    nobs : int
        The number of rows that have any response.
    """

    nobs: int

    @property
    def ncomp(self) -> int:
        """The greatest number of components kept for any response."""
        return max(int(part.ncomp) for part in self._parts)

    def summary(self, *args: Any, **named: Any) -> "Summary":
        """Summarise each fit in turn, with the arguments of ``Results.summary``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> meat.loc[:50, "fat"] = None
        >>> res = sg.sr("fat + water ~ x001 + ... + x100", meat, missing="impute")
        >>> res.summary().tables[0].title
        'Responses, each fitted to every row that has it'
        """
        from sigmodels.reports.summary import joined, overview

        return joined([overview(self._parts), *(p.summary(*args, **named) for p in self._parts)])

    def plot(self, *args: Any, **named: Any) -> Any:
        """Draw the first response, as ``Results.plot`` does.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> meat.loc[:50, "fat"] = None
        >>> res = sg.sr("fat + water ~ x001 + ... + x100", meat, missing="impute")
        >>> res.plot("predicted").get_title()
        'Predicted against observed: fat'
        """
        return self._parts[0].plot(*args, **named)

    def save(self, path: files.FilePath) -> None:
        """Write all the models to one file, for ``load``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> meat.loc[:50, "fat"] = None
        >>> res = sg.sr("fat + water ~ x001 + ... + x100", meat, missing="impute")
        >>> res.save("both.json")
        >>> sg.load("both.json").glance().nobs.tolist()
        [145, 193]
        """
        files.write(path, [part._stored() for part in self._parts], self.nobs)

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {part!r}" for name, part in zip(self.responses, self._parts))

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    def __reduce__(self) -> tuple[Any, ...]:
        return side_by_side, (self._parts, self.nobs)


def side_by_side(parts: Sequence[Results], nobs: int) -> SeparateResults:
    """Join the fits of single responses, which between them use ``nobs`` rows."""
    whole = SeparateResults(parts, labels([part.responses[0] for part in parts]))
    whole.nobs = nobs
    return whole


side_by_side.__module__ = "sigmodels"  # a name in pickles, which must never move
