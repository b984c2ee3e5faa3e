"""The result that every fit function returns: its members, reports and storage, joined."""

import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast

import pandas as pd

from sigmodels.caller import callers_names, warn_caller
from sigmodels.data.chunks import InChunks
from sigmodels.data.description import Description
from sigmodels.data.memory import InMemory
from sigmodels.inference.generalized.model import GeneralizedModel
from sigmodels.inference.model import Model
from sigmodels.inference.scaling import most_likely_scaling
from sigmodels.inference.sequence import FitSequence, Method
from sigmodels.linalg.threads import with_suited_blas
from sigmodels.options import Options
from sigmodels.reports import tidy
from sigmodels.reports.region import Region
from sigmodels.reports.validation import Validation
from sigmodels.results.members import Members
from sigmodels.results.observations import GeneralizedObservations, Observations
from sigmodels.results.recalibration import recalibrate
from sigmodels.storage import document, files, pickles
from sigmodels.storage.document import Stored
from sigmodels.storage.files import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary


Data = InMemory | InChunks
_KINDS: dict[str, type["Results"]] = {}  # by the family in a model's settings


class Results(Members):
    """A fitted model, with statsmodels' names and meanings.

    With one response, values are numbers and Series. With several they have an entry or a column
    for each, and ``res["y1"]`` is the view of one. Whatever was not needed to choose the model is
    computed on first use.

    ``params`` are shrunk, so by default their intervals are the least that hold both them and an
    unbiased estimate's interval. ``ols`` is statsmodels' own least-squares result.
    """

    def __init_subclass__(cls, families: Sequence[str] = ()) -> None:
        _KINDS.update(dict.fromkeys(families, cls))

    @classmethod
    def of(cls, data: Data, source: Method | FitSequence, options: Options) -> "Results":
        """Choose a model from a method's fits, or from fits already made, and label it."""
        model = with_suited_blas(
            partial(cls._chosen, data, source, options), data.rows.length, data.rows.width
        )
        data = cast(Data, model.fits.given)
        if options.ncomp is not None and (count := model.fit.count) < options.ncomp:
            why = (
                "the rank of the predictors"
                if count >= data.ols.rank
                else "where the method has no more"
            )
            warn_caller(f"ncomp={options.ncomp} is too many; stopped at {count}, {why}")
        if not isinstance(data, InMemory):
            return cls(model, data)
        if isinstance(model, GeneralizedModel):
            return cls(model, data, GeneralizedObservations(data, model))
        return cls(model, data, Observations(data, model))

    @staticmethod
    def _chosen(data: Data, source: Method | FitSequence, options: Options) -> Model:
        return Model(scaled_fits(data, source, options), options)

    def fit(self) -> "Results":
        """Return this result, for the habit of ``smf.ols(...).fit()``."""
        return self

    def update(self, **changes: Any) -> "Results":
        """Return the result of other settings, from the work already done.

        Parameters
        ----------
        **changes
            Any of ``ncomp``, ``select``, ``alpha``, ``max_ncomp``, ``cov_type``, ``cov_kwds``,
            ``cv``, ``scale``, ``noise_variance`` and ``response_cov``. A new ``select``,
            ``alpha`` or ``max_ncomp`` frees a fixed ``ncomp``. Or ``subset``, which fits anew
            those of the rows that are also in it, as in ``subset=~res.diagnostics().flagged``.
        """
        if isinstance(data := self._about, Description):
            raise ValueError(
                "a saved, pickled or recalibrated result cannot be updated; fit it again"
            )
        subset = changes.pop("subset", None)
        options, fits = self._model.options.updated(changes), self._model.fits
        if subset is not None:
            if not isinstance(data, InMemory):
                raise ValueError("data in chunks is not kept; fit it again with subset=")
            data = data.subset(subset, options, callers_names())
            if data.design.x_labels != self._about.design.x_labels and not fits.untuned.scales:
                raise ValueError("these rows have other predictors; fit them again with subset=")
            result = self.of(data, fits.untuned, data.options)
        elif self._model.options.needs_new_fits(changes):
            result = self.of(data.updated(options, "cv" in changes), fits.untuned, options)
        else:
            if options.ncomp is None and (
                options.validates or data.ols.residual_support != "enough"
            ):
                data.verify()  # the folds may be about to read the rows
            result = self.of(data, fits, options)
        return replace(result, _response=self._response)

    def validate(
        self,
        new: Any,
        alpha: float = 0.05,
        limit: float = 0.01,
        *,
        weights: Any = None,
        groups: Any = None,
    ) -> Validation:
        """Measure the errors on a test set.

        Parameters
        ----------
        new : DataFrame or mapping
            Rows that the model has not seen, with their reference values.
        alpha, limit : float
            The levels of the intervals and tests, and of the T2 and Q limits.
        weights : optional
            As for ``get_prediction``.
        groups : optional
            Labels of scans of one sample, which the tests count once. By default, the fit's column
            if ``new`` has it; otherwise replicates are looked for, unless this is False.

        Returns
        -------
        Validation
            With ``table``, ``pvalues``, ``rmsep`` by count, ``summary()`` and ``plot()``.
        """
        return Validation(self, new, alpha, limit, weights, groups)

    def recalibrate(
        self,
        new: Any,
        kind: Literal["auto", "bias", "slope"] = "auto",
        *,
        weights: Any = None,
        groups: Any = None,
    ) -> "Results":
        """Correct the model for another instrument, or for drift, from a few reference values.

        Parameters
        ----------
        new : DataFrame or mapping
            Ordinary rows from the new conditions, with their reference values.
        kind : {"auto", "bias", "slope"}
            Correct the bias, or the slope and the bias. "auto" corrects the slope too if there
            are 10 samples or more, with at least half the sd of the training rows, and it is
            positive and differs from 1 at the 5% level.
        weights, groups : optional
            As for ``validate``.

        Returns
        -------
        Results
            Like a loaded model. Its intervals are sized by these rows' errors, and its T2 and Q are
            measured from their centre.
        """
        self._settle()
        model = recalibrate(self, new, kind, weights, groups)
        return Results(model, self._description, None, self._response)

    def conf_region(self, alpha: float = 0.05, terms: Sequence[Hashable] | None = None) -> Region:
        """Return the joint 1 - ``alpha`` confidence ellipsoid.

        Parameters
        ----------
        alpha : float
            The share of samples whose region misses the truth.
        terms : sequence, optional
            The terms that it is for, in every response in view. By default, all the slopes.
        """
        return Region(*self._joint(terms), alpha)

    def summary(
        self,
        alpha: float = 0.05,
        max_terms: int | None = 20,
        *,
        title: str | None = None,
        digits: int = 4,
        sets: bool | None = None,
    ) -> "Summary":
        """Summarise the fit, as text or by ``as_html``, ``as_latex``, ``as_markdown``, ``as_csv``.

        Parameters
        ----------
        alpha : float
            The intervals have level 1 - ``alpha``, and the sets this family-wise error rate.
        max_terms : int or None
            The most predictors to list for each response: those with the largest effect per
            standard deviation. None lists every predictor, response and direction. Fixed terms
            are always listed.
        title : str, optional
            In place of the method's name.
        digits : int
            The significant digits of each estimate.
        sets : bool, optional
            Whether to list the ``significant_sets``; by default, if they are quick to find.
        """
        from sigmodels.reports.summary import summarise

        return summarise(self, alpha, max_terms, title, digits, sets)

    def plot(self, kind: str | None = None, ax: "Axes | None" = None, **options: Any) -> Any:
        """Draw a one-page overview and return its figure, or one plot and return its axes.

        Parameters
        ----------
        kind : str, optional
            "significance", "cv", "coefficients", "loadings", "predicted", "residuals", "scores",
            "outliers" (T2 against Q), "spectra", "vip", "bands" for ``spectrum()``, or for classes
            "confusion". Of several responses, the first is drawn.
        ax : matplotlib Axes, optional
        **options
            ``new``, data to add to predicted, scores and outliers, or to draw as spectra;
            ``cv=True`` for held-out predictions; ``color``, a column or a value for each row, for
            scores and spectra; ``directions`` for scores and loadings; ``alpha`` for
            coefficients, scores and outliers; ``sets`` for coefficients, as in ``summary``.
        """
        from sigmodels.reports.plots import plot

        with_cv = self.has_rows or self._model.validation_if_cheap is not None
        return plot(self, kind, ax, options, with_cv)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients as a long frame, with a row for each response and term."""
        return tidy.tidy(self, alpha)

    def glance(self) -> pd.DataFrame:
        """Return the measures of fit, with a row for each response."""
        return tidy.glance(self)

    def augment(
        self,
        new: Any = None,
        alpha: float = 0.05,
        weights: Any = None,
        *,
        predictors: bool | None = None,
    ) -> pd.DataFrame:
        """Return a long frame with a row for each response and row of the data.

        Training rows get their fitted values, residuals and diagnostics. New rows get predictions,
        1 - ``alpha`` intervals and diagnostics. They keep their own columns; the ``predictors``
        among them by default only if those are 20 or fewer. A row is ``flagged`` if it passes the
        ``alpha`` limit of T2 or of Q.
        """
        read = self._about.design.columns_read
        dropped = () if (len(read) <= 20 if predictors is None else predictors) else read
        rows = None if new is None else self._needed_and_whole(new)
        return tidy.augment(self, rows, alpha, weights, dropped)

    def save(self, path: FilePath) -> None:
        """Write the model as JSON, atomically and without its training rows, for ``load``."""
        files.write(path, [self._stored()], self.nobs)

    def _stored(self) -> Stored:
        self._settle()
        return Stored(self._model, self._description, self._response)

    def _settle(self) -> None:
        """Make the tests that a stored result needs for its summaries."""
        r, _ = len(self._model.equation.coef), self._history
        for response in {
            self._response,
            *(range(r) if 1 < r <= 6 and self._response is None else ()),
        }:
            replace(self, _response=response)._settle_findings()

    @property
    def _description(self) -> Description:
        return Description(self._about.design, self.weighting, self.row_counts)

    def __repr__(self) -> str:
        formula = textwrap.shorten(self._about.design.formula, 60)
        return f"<{self.settings['title']}: {formula}, ncomp={self.ncomp}, nobs={self.nobs}>"

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    def __reduce__(self) -> tuple[Any, ...]:
        plain = document.written(*self._stored())
        rows = self._rows.kept() if self.has_rows else None
        return _unpickle, (pickles.picklable_document(plain), rows)

    def __copy__(self) -> "Results":
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Results":
        return replace(self)  # nothing in a result ever changes, so its parts can be shared


def scaled_fits(data: Data, source: Method | FitSequence, options: Options) -> FitSequence:
    """Return a method's fits at the scaling that the options call for, unless they are made."""
    if isinstance(source, FitSequence):
        return source
    auto = options.scale == "auto" and source.scales and data.untuned is None
    scaled = most_likely_scaling(data, source.scaling_margin) if auto else data
    return FitSequence(scaled, source, scaled.noise)


def restored(stored: Stored, rows: Observations | None) -> Results:
    """Return the result that a stored model was."""
    kind = _KINDS.get(stored.model.settings["family"], Results)
    return kind(stored.model, stored.about, rows, stored.response)


def _unpickle(plain: dict[str, Any], rows: dict[str, Any] | None) -> Results:
    return restored(document.read(plain, {}), None if rows is None else Observations.stored(rows))


_unpickle.__module__ = "sigmodels"  # the one name in a pickle, which must never move
