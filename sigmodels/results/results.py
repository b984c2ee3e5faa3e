"""The result that every fit function returns."""

import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import pandas as pd

from sigmodels.caller import callers_names, warn_caller
from sigmodels.choosing import Data, chosen_model
from sigmodels.data.description import Description
from sigmodels.data.memory import InMemory
from sigmodels.data.selection import RowCounts
from sigmodels.data.weighting import Weighting
from sigmodels.families.model import GeneralizedModel
from sigmodels.linalg.threads import with_suited_blas
from sigmodels.model.monitoring import ALARM
from sigmodels.model.sequence import FitSequence, Method
from sigmodels.model.terms import pvalue_at
from sigmodels.options import Options
from sigmodels.reports import tidy
from sigmodels.reports.region import Region
from sigmodels.results.coefficients import Hypotheses
from sigmodels.results.diagnostics import Diagnostics
from sigmodels.results.findings import Tests
from sigmodels.results.forecast import Forecasts
from sigmodels.results.observations import GeneralizedObservations, Observations
from sigmodels.results.recalibration import recalibrate
from sigmodels.results.statistics import Statistics
from sigmodels.results.statsmodels import Ordinary, Specification, no_such_member
from sigmodels.results.validation import Validation
from sigmodels.storage import document, files, pickles
from sigmodels.storage.document import Stored
from sigmodels.storage.files import FilePath
from sigmodels.tables.table import name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary


class Results(Statistics, Hypotheses, Tests, Forecasts, Diagnostics, Ordinary):
    """A fitted model, with statsmodels' names and meanings.

    With one response, values are numbers and Series. With several they have an entry or a column
    for each, and ``res["y1"]`` is the view of one. Whatever was not needed to choose the model is
    computed on first use.

    A *direction* is a component. *Whitened* means rescaled by the ``weights`` or ``sigma``, if any.
    """

    @classmethod
    def of(cls, data: Data, source: Method | FitSequence, options: Options) -> "Results":
        """Choose a model from a method's fits, or from fits already made, and label it."""
        model = with_suited_blas(
            partial(chosen_model, data, source, options), data.rows.length, data.rows.width
        )
        data = cast(Data, model.fits.given)
        if options.ncomp is not None and (ncomp := model.fit.ncomp) < options.ncomp:
            why = (
                "the rank of the predictors"
                if ncomp >= data.ols.rank
                else "where the method has no more"
            )
            warn_caller(f"ncomp={options.ncomp} is too many; stopped at {ncomp}, {why}")
        if not isinstance(data, InMemory):
            return cls(model, data)
        if isinstance(model, GeneralizedModel):
            return cls(model, data, GeneralizedObservations(data, model))
        return cls(model, data, Observations(data, model))

    def __getitem__(self, response: Hashable) -> Self:
        """Return the view of one response."""
        names = [name_of(label) for label in self._responses]
        if name_of(response) not in names:
            raise KeyError(f"{response!r} is not one of the responses {names}")
        return replace(self, _response=self._shown[names.index(name_of(response))])

    __iter__ = None  # indexing is by name, so Python must not iterate by 0, 1, 2

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return no_such_member(self, name, "res.ols")

    @property
    def model(self) -> Specification:
        """The formula, names and design matrix, where statsmodels' tools look for them."""
        return Specification(self)

    @property
    def responses(self) -> pd.Index:
        """The labels of the responses."""
        return self._responses.copy()

    @property
    def settings(self) -> dict[str, Any]:
        """The method's ``title``, the ``selection`` of ``ncomp``, and the main options."""
        return dict(self._model.settings)

    @property
    def row_counts(self) -> RowCounts:
        """The numbers of rows ``used``, ``missing``, ``rejected``, ``filled`` and so on."""
        return self._about.row_counts

    @property
    def weights(self) -> pd.Series:
        """Each row's weight under ``robust=True``, from 1 down to 0 for one that was rejected."""
        rows = self._rows
        index, values = getattr(rows, "robust_weights", (rows.index, 1.0))  # 0.1.0 kept none
        return pd.Series(values, index.copy(), name="weight", copy=True)

    @property
    def rejected(self) -> pd.Index:
        """The labels of the rows that were rejected as gross errors."""
        return (weights := self.weights).index[weights == 0]

    @property
    def weighting(self) -> Weighting:
        """What was assumed of the errors' variances, as a ``kind`` and any ``column``."""
        return self._about.weighting

    @property
    def can_update(self) -> bool:
        """Whether it still has its data, as one that was saved or pickled has not."""
        return self._model.is_live

    @property
    def has_rows(self) -> bool:
        """Whether it has ``resid`` and the like; one loaded, or fitted in chunks, has not."""
        return self._observations is not None

    def fit(self, **changes: Any) -> "Results":
        """Return this result, for the habit of ``smf.ols(...).fit()``; with arguments, ``update``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.fit(cov_type="HC3").cov_type
        'HC3'
        """
        return self.update(**changes) if changes else self

    def update(self, **changes: Any) -> "Results":
        """Return the result of other settings, from the work already done.

        Parameters
        ----------
        **changes
            Any of ``ncomp``, ``select``, ``alpha``, ``max_ncomp``, ``cov_type``, ``cov_kwds``,
            ``cv``, ``scale``, ``noise_variance`` and ``response_cov``. A new ``select``,
            ``alpha`` or ``max_ncomp`` frees a fixed ``ncomp``. Or ``subset``, which fits again
            to those of the rows that are in it, as in ``subset=~res.diagnostics().flagged``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> [round(res.update(ncomp=k).rsquared, 2) for k in (1, 3, 5)]
        [0.24, 0.83, 0.94]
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
        limit: float = ALARM,
        *,
        weights: Any = None,
        groups: Any = None,
    ) -> Validation:
        """Measure the errors on a test set.

        Parameters
        ----------
        new : DataFrame or dict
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
            With ``table``, ``pvalues``, ``rmsep``, ``summary()`` and ``plot()``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.validate(meat[120:]).table.loc["fat", ["rmsep", "coverage"]].round(2).to_dict()
        {'rmsep': 2.49, 'coverage': 0.93}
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
        new : DataFrame or dict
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

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> drifted = meat[120:].assign(fat=meat.fat + 5)
        >>> corrected = res.recalibrate(drifted[::4])
        >>> [round(fit.validate(drifted).table.bias.item()) for fit in (res, corrected)]
        [-5, 0]
        """
        self._settle()
        model = recalibrate(self, new, kind, weights, groups)
        return Results(model, self._description, None, self._response)

    def conf_region(self, alpha: float = 0.05, terms: Sequence[Hashable] | None = None) -> Region:
        """Return the coefficients' joint 1 - ``alpha`` confidence region, an ellipsoid.

        Parameters
        ----------
        alpha : float
            The share of samples whose region misses the truth.
        terms : sequence, optional
            The coefficients or whole terms that it is for. By default, all slopes.

        Returns
        -------
        Region
            With ``center``, ``axes``, ``contains()``, ``summary()`` and ``plot()``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.conf_region(terms=["x010", "x040"]).contains([0, 0])
        False
        """
        from sigmodels.reports.prose import assumed_errors

        wald, estimate, chosen = self._joint(terms)
        pvalue = None if self._model.is_linear else partial(pvalue_at, self._model, chosen)
        model = "the family's variance" if self._family != "gaussian" else None
        assumed = model or f"a linear model with {assumed_errors(self)}"
        return Region(wald, estimate, alpha, pvalue, self.cov_type, assumed)

    def summary(
        self,
        alpha: float = 0.05,
        max_terms: int | None = 20,
        *,
        title: str | None = None,
        digits: int = 4,
        sets: bool = False,
    ) -> "Summary":
        """Summarise the fit, as text or by ``as_html``, ``as_latex``, ``as_markdown``, ``as_csv``.

        Parameters
        ----------
        alpha : float
            The intervals have level 1 - ``alpha``, and the sets this family-wise error rate.
        max_terms : int or None
            The most predictors to list for each response: those with the largest effect per
            standard deviation. A block or factor of over 20 columns, and over this many, has one
            test and no rows. None lists every coefficient, response and direction.
        title : str, optional
            In place of the method's name.
        digits : int
            The significant digits of each estimate.
        sets : bool
            Whether to search for the ``significant_sets``, and list them.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> [table.title for table in res.summary(title="Fat").tables][:2]
        ['Fat', 'Check before use']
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
            coefficients (0.05), and for the limits of scores and outliers (0.01); ``sets`` for
            coefficients, as in ``summary``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.plot("predicted", new=meat[120:]).figure.savefig("predicted.png")
        """
        from sigmodels.reports.plots import plot

        with_cv = self.has_rows or self.settings["validated"]
        return plot(self, kind, ax, options, with_cv)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients as a long frame, with a row for each response and term.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.tidy()[["term", "estimate", "conf_low", "conf_high"]].round(1)
                term  estimate  conf_low  conf_high
        0  Intercept      41.4      36.6       46.1
        1       x010    -114.5    -121.6     -107.4
        2       x040     122.5     114.9      130.1
        3       x070     -28.0     -34.1      -21.9
        4       x100       6.7      -0.4       13.9
        """
        return tidy.tidy(self, alpha)

    def glance(self) -> pd.DataFrame:
        """Return the measures of fit, with a row for each response.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.glance()[["response", "nobs", "ncomp", "rsquared"]].round(2)
          response  nobs  ncomp  rsquared
        0      fat   120     14      0.98
        """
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
        among them by default only if those are 20 or fewer. A row is ``flagged`` if it exceeds the
        ``alpha`` limit of T2 or of Q.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.augment(meat[120:122])[["fat", "mean", "flagged"]].round(1)
              fat  mean  flagged
        129  29.8  24.3    False
        130   5.9   3.4     True
        """
        read = self._about.design.columns_read
        dropped = () if (len(read) <= 20 if predictors is None else predictors) else read
        rows = None if new is None else self._needed_and_whole(new)
        return tidy.augment(self, rows, alpha, weights, dropped)

    def save(self, path: FilePath) -> None:
        """Write the model as JSON, atomically and without its training rows, for ``load``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.save("fat.json")
        >>> sg.load("fat.json").ncomp == res.ncomp
        True
        """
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
        from sigmodels.results.loading import _unpickle  # which knows every kind of result

        plain = document.written(*self._stored())
        rows = self._rows.kept() if self.has_rows else None
        return _unpickle, (pickles.picklable_document(plain), rows)

    def __copy__(self) -> "Results":
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Results":
        return replace(self)  # nothing in a result ever changes, so its parts can be shared
