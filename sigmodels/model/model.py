"""A chosen model and everything that follows from it, each part computed on first use."""

from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from sigmodels.inference.equation import Equation
from sigmodels.inference.uncertainty import Estimates, Uncertainty
from sigmodels.linalg.arrays import Array, Index, ratio, squares, times
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.threads import with_suited_blas
from sigmodels.model import cov_types, intervals, selection
from sigmodels.model.latent import Latent
from sigmodels.model.monitoring import Monitor, measured
from sigmodels.model.quality import Quality
from sigmodels.model.sequence import DirectionTest, FitSequence, held_out_test
from sigmodels.options import ROBUST, Options
from sigmodels.path.paths import Fit

LEAST_TO_HOLD_OUT = 8  # rows; fewer have no quantiles worth the name

# What a model that is not live has, beside any ``validation``.
STORED_PARTS = [
    *("settings", "findings", "equation", "directions", "quality", "latent", "monitor"),
    *("coefficients", "means", "observations", "se_ratio", "prediction_error"),
    "response_range",
]


class Directions(NamedTuple):
    """The tests of the directions, and the shares of X and Y explained up to each."""

    tau: Array
    df: Array
    pvalue: Array
    x_explained: Array
    y_explained: Array
    test: str


class Validation(NamedTuple):
    """(depth + 1, r) held-out mean squared errors, their roots' standard errors, and the folds."""

    mse: Array
    se: Array
    folds: str


class Model:
    """The fit that some options choose from a sequence.

    A model that was ``stored`` has every part already, and no sequence.

    Attributes
    ----------
    selection : str
        How the count was chosen: "fixed", or one of the method's selectors.
    fit : Fit
        The fit with that count.
    equation : Equation
        The same in original units.
    findings : dict
        The tests of terms, sets and assumptions that have been made so far.
    """

    is_linear = True  # in y itself, and not in a working response

    def __init__(self, fits: FitSequence, options: Options) -> None:
        self.fits, self.options = fits, options
        self.selection = self._selection()
        self.findings: dict[str, Any] = {"terms": {}, "sets": {}}
        self._tested: int | None = None
        # With every direction, fixed terms would go from the mixed model's to least squares'.
        spare = options.ncomp is None and fits.held and not fits.held.is_least_squares
        most = max(fits.ols.rank - 1, 1) if spare else fits.ols.max_rank
        self.fit = fits.at(min(self._count(), most))
        self.equation = fits.equation_of(self.fit)
        cov_types.check(options.cov_type, fits, self.fit)
        if options.cov_type in ("classical", "small_bias", "linearized") and fits.tests_means:
            cov_types.check(options.cov_type, fits.independent, fits.independent.at(self.fit.ncomp))
        if self.selection in ("cv", "onesigma"):
            self.validation = self._validated(self._searched, self._tested or 0)

    @property
    def _searched(self) -> int | None:
        """The greatest count that cross-validation tried, if that is not left to its errors."""
        return self.options.max_ncomp

    def _selection(self) -> str:
        fits, options = self.fits, self.options
        if options.select not in ("auto", *fits.method.selectors):
            raise ValueError(f'select="{options.select}" is for envelope; use select="test"')
        if options.ncomp is not None:
            return "fixed"
        select = fits.method.default_selector if options.select == "auto" else options.select
        if options.select == "auto" and options.cv is not None and select != "all":
            return "cv"
        return select

    def _count(self) -> int:
        if self.options.ncomp is not None:
            return self.options.ncomp
        selectors = self.fits.method.selectors
        if self.selection != "checked":
            return selectors[self.selection](self.fits, self.options)
        self._tested = selectors["test"](self.fits, self.options)
        ncomp = selection.checked_count(self.fits, self.options, self._tested)
        self.selection = "test" if ncomp == self._tested else "cv"
        return ncomp

    @classmethod
    def stored(cls, **parts: Any) -> "Model":
        """Return a model with these parts."""
        model = cls.__new__(cls)
        vars(model).update(parts)
        return model

    def equation_at(self, ncomp: int) -> Equation:
        """Return the equation with any number of directions."""
        return self.fits.equation_of(self.fits.at(ncomp))

    @property
    def is_live(self) -> bool:
        """Whether it still has its sequence of fits, and so its data."""
        return "fits" in vars(self)

    @lazy
    def settings(self) -> dict[str, Any]:
        """How it was made, in plain values."""
        return self._settings()

    def _settings(self) -> dict[str, Any]:
        options, groups = self.options, self.fits.units
        given = self.fits.data.groups
        origin, n_groups = given and given.origin, given and int(given.codes.max()) + 1
        return {
            "title": self.fits.method.title,
            "selection": self.selection,
            "alpha": float(options.alpha),
            "cov_type": options.cov_type,
            "tested_ncomp": "none" if self._tested is None else self._tested,
            "validated": self.is_validated,
            "tuning": self.fits.method.tuning(self.fit.ncomp),
            "sparse": self.fits.method.sparse,
            "recalibrated": "",
            "family": options.family,
            "robust": bool(options.robust),
            "imputes": options.missing == "impute",
            "scale": {0.0: "none", 0.5: "pareto", 1.0: "unit variance"}[self.fits.data.power],
            "scale_chosen": options.scale == "auto",
            "groups": {"count": n_groups, "origin": origin}
            if groups or origin == "series"
            else "none",
            "groups_column": options.groups if isinstance(options.groups, str) else "",
            "response_cov": options.response_cov_kind,
            "noise_variance": float(options.noise_variance or 0) or "estimated",
        }

    @lazy
    def validation(self) -> Validation | None:
        """The cross-validated errors, at least as far as the count kept."""
        self.fits.data.verify()
        ncomp, limit = self.options.ncomp, self.options.max_ncomp
        return self._validated(ncomp if limit is None else limit, self.fit.ncomp)

    @property
    def is_validated(self) -> bool:
        """Whether its cross-validation is reported unasked: it had a say, or is quick to run."""
        # With many responses, each fold would have to find their covariance anew.
        few = self.fit.whitening is None or len(self.fit.coef) <= 30
        quick = self.fit.rule.path_type.nested or self.fits.method.test is held_out_test
        return self._folds_had_a_say or (self.fits.data.in_memory and quick and few)

    @property
    def _folds_had_a_say(self) -> bool:
        checked = self._tested is not None and self.fits.needs_check
        return checked or self.selection in ("cv", "onesigma")

    @property
    def stored_validation(self) -> Validation | None:
        """The cross-validation, if it is reported or has been asked for."""
        return self.validation if "validation" in vars(self) or self.is_validated else None

    @lazy
    def response_range(self) -> Array:
        """(2, r) least and greatest responses; NaN for data in chunks."""
        data, r = self.fits.given, len(self.equation.coef)
        if not data.in_memory:
            return np.full((2, r), np.nan)
        data.verify()
        ends = np.array([data.observed.min(axis=0), data.observed.max(axis=0)])
        # They are rounded, since a saved model is to hold no row's own values.
        return np.array([[float(f"{end:.7g}") for end in row] for row in ends])

    @lazy
    def directions(self) -> Directions:
        """The table of directions, through the first one not kept."""
        fits, ols, weights = self.fits, self.fits.ols, self.fits.response_weights
        numbers = range(1, min(self.fit.ncomp + 1, fits.method.most_directions(ols)) + 1)
        each, tests = [fits.at(n) for n in numbers], [fits.test(n) for n in numbers]
        tau, df, pvalue = np.array([test[:3] for test in tests], float).reshape(-1, 3).T
        unexplained = np.array([squares(fit.resid.T) @ weights for fit in each])
        y_explained = 1 - ratio(unexplained, ols.y_squares @ weights)
        x_explained = ratio(_x_explained(each), ols.x_squares.sum())
        return Directions(tau, df, pvalue, x_explained, y_explained, _in_words(tests))

    @lazy
    def quality(self) -> Quality:
        """The fit to the training rows."""
        quality, fits = self.fits.quality(self.fit), self.fits
        if self._is_tuned or self.evidence is fits:
            return quality
        return replace(quality, least_squares=self.evidence.ols.coef / self.evidence.ols.x_scale)

    @lazy
    def prediction_error(self) -> Array:
        """(r,) expected root mean squared error of a new row of weight 1; NaN if slow to find."""
        fits, quality, ncomp = self.fits, self.quality, self.fit.ncomp
        if self.selection not in ("cv", "onesigma") and not intervals.needs_validation(fits):
            return np.sqrt(quality.scale * (1 + (quality.df_model + 1) / fits.ols.nobs))
        if not self.is_validated:
            return np.nan * quality.scale
        fits.data.verify()
        return np.sqrt(fits.cv.mse(ncomp)[-1])

    @property
    def cov_type(self) -> str:
        """The covariance of the coefficients, with "auto" resolved."""
        if not self.is_live:
            return self.coefficients.kind
        if self.options.cov_type != "auto":
            return self.options.cov_type
        return self.evidence.robust or ("mixed" if self.uses_mixed_model else "classical")

    @property
    def uses_mixed_model(self) -> bool:
        """Whether it stands in for least squares: for fixed terms, and on wide data for all."""
        fits, kind = self.evidence, self.options.cov_type
        rows, weak = fits.data.rows, fits.least_squares_is_weak
        if fits.ols.wide:
            return kind == "mixed" or kind in ROBUST or weak
        drowned = rows.n_fixed > rows.intercept and weak and not self.fit.complete
        return kind == "mixed" or (kind in ("auto", *ROBUST) and drowned)

    @lazy
    def coefficients(self) -> Uncertainty | Estimates:
        """The uncertainty of the coefficients."""
        if self.cov_type in cov_types.OF_SHRUNK:
            return self._of_shrunk
        if self._is_tuned:
            return cov_types.of_fixed_terms(self.evidence, self.cov_type, self.uses_mixed_model)
        if self.uses_mixed_model and self.cov_type != "classical":
            return cov_types.mixed(self.evidence, self.fit)
        return self._of_least_squares

    @property
    def _of_shrunk(self) -> Uncertainty:
        find, fits = cov_types.OF_SHRUNK[self.cov_type].find, self._independent(self.fits)
        if fits is self.fits:
            return find(fits, self.fit)
        assert self.fits.units is not None
        # The jackknife's folds hold out whole groups already.
        source = (
            (self.fits, self.fit)
            if find is cov_types.jackknife
            else (fits, fits.at(self.fit.ncomp))
        )
        found = find(*source)
        return replace(
            found, centre=self.fit.coef, noise=found.noise * self.fits.units.design_effect
        )

    @lazy
    def _of_least_squares(self) -> Uncertainty | Estimates:
        fits, units = self.evidence, self.fits.units
        found = cov_types.least_squares(fits, self.fit)
        if units is None or fits is self.fits or isinstance(found, Estimates):
            return found
        if self.fits.data.rows.n_fixed > self.equation.intercept:  # each has its own design effect
            return Estimates.of(found.kind, fits.linear_model, fits.linear_model.estimable)
        # The mean of every row is less certain than their number suggests.
        df = np.minimum(found.df, units.n_groups - 1.0) if units.design_effect > 2 else found.df
        return replace(found, noise=found.noise * units.design_effect, df=df)

    @property
    def evidence(self) -> FitSequence:
        """The fits that the coefficients' uncertainty comes from.

        Replicates count as their means. Other groups are allowed for by a robust covariance, or
        ignored by a named one. So are a few repeated rows, which with a given count are ignored by
        the default too, so that it stays least squares' own. Columns tuned to y are no evidence.
        """
        return self._independent(self.fits.before_tuning or self.fits)

    def evidence_under(
        self, held: Index, values: Array | float = 0.0, coding: Array | None = None
    ) -> FitSequence:
        """Return those from which to test a null model; in a linear model, always the same.

        The null has the parameters ``held`` at some ``values``, or is a ``coding`` of them.
        """
        return self.evidence

    def _independent(self, fits: FitSequence) -> FitSequence:
        if (units := fits.units) is None or fits.robust:
            return fits
        by_default = self.options.cov_type in ("auto", "mixed")
        overlooked = units.replicates and self.options.ncomp is not None
        return fits.independent if fits.tests_means or (by_default and not overlooked) else fits

    @lazy
    def means(self) -> Uncertainty | Estimates:
        """The uncertainty of a predicted mean."""
        if self._one_covariance_serves or self.cov_type in cov_types.OF_SHRUNK:
            return self.coefficients
        if self._has_least_squares and not self._is_sparse:
            fits, unbiased = self.evidence, self._of_least_squares
            if fits.robust is not None:
                unbiased = Estimates.for_means(fits.robust, fits.linear_model)
            return intervals.for_means_by_least_squares(self.fits, self.fit, unbiased)
        return intervals.for_means_without_residuals(self.fits, self.observations)

    @lazy
    def observations(self) -> Uncertainty:
        """The uncertainty of a new observation."""
        if self._one_covariance_serves:
            assert isinstance(self.coefficients, Uncertainty)
            return self.coefficients
        by_least = self._folds_had_a_say and self.selection != "onesigma"
        searched = self.validation if by_least else None
        find = intervals.for_sparse_observations if self._is_sparse else intervals.for_observations
        return find(self.fits, self.fit, searched and len(searched.mse) - 1)

    @lazy
    def latent(self) -> Latent:
        """The scores' space."""
        return Latent.of(self.fit)

    @lazy
    def monitor(self) -> Monitor:
        """The spread of ordinary rows, as they come and not whitened."""
        data, ols = self.fits.data, self.fits.ols
        x = ols.x
        if data.unwhitened is not data.rows:
            data.verify()
            plain = LeastSquares.of(data.unwhitened)
            x = (
                np.vstack([plain.x, plain.fixed_root @ (plain.x_on_fixed - ols.x_on_fixed)])
                / ols.x_scale
            )
        fit = self.fits.method.monitored(self.fits, self.fit)
        space, held = (self.latent, self.fits.held) if fit is self.fit else (Latent.of(fit), None)
        monitor = Monitor.of(space, x, min(ols.df_total + 1, ols.nobs))
        if ols.df_total < LEAST_TO_HOLD_OUT:
            return monitor
        data.verify()
        return with_suited_blas(partial(measured, monitor, data, fit, held), *ols.x.shape)

    @lazy
    def se_ratio(self) -> Array | None:
        """(r, p) standard errors of least squares over the method's own, if it has such."""
        return self.fits.method.se_ratio(self.fit)

    @property
    def _one_covariance_serves(self) -> bool:
        """Whether the user has named one, or the fit is least squares and its own are exact."""
        if self._independent(self.fits) is not self.fits:
            return False
        if self.cov_type == "classical" and not self._is_tuned:
            return self.options.cov_type != "auto" or self.fit.complete
        return self.cov_type in cov_types.OF_SHRUNK

    @property
    def _has_least_squares(self) -> bool:
        tall = not self.evidence.ols.wide and self.options.cov_type != "mixed"
        return (tall or self.cov_type == "classical") and not self._is_tuned

    @property
    def _is_sparse(self) -> bool:
        return self.fits.method.sparse and not self.fit.complete

    @property
    def _is_tuned(self) -> bool:
        return self.fits.data.untuned is not None

    def _validated(self, limit: int | None, least: int) -> Validation:
        fits, wanted = self.fits, max(limit or 0, least)
        mse = selection.searched_errors(fits, limit, least)
        se = fits.cv.standard_errors(len(mse) - 1)
        # Folds have fewer rows, and may run out of directions first. They then stay as they are.
        if len(mse) <= wanted:
            short = max(fits.at(min(wanted, fits.ols.max_rank)).ncomp + 1 - len(mse), 0)
            mse, se = (np.pad(each, [(0, short), (0, 0)], mode="edge") for each in (mse, se))
        return Validation(mse, se, fits.cv.folds.description)


def _in_words(tests: list[DirectionTest]) -> str:
    """Name the directions' test; if they have more than one, say which has which."""
    runs: dict[str, list[str]] = {}
    for test, run in groupby(range(1, len(tests) + 1), lambda number: tests[number - 1].test):
        first, *others = run
        runs.setdefault(test, []).append(f"{first}-{others[-1]}" if others else str(first))
    if len(runs) <= 1:
        return next(iter(runs), "there are none to test")
    return "; ".join(f"for {', '.join(numbers)}, the {test}" for test, numbers in runs.items())


def _x_explained(fits: list[Fit]) -> Array:
    """Return the sum of squares of X in each fit's scores, averaged over the responses."""

    def cumulative(fit: Fit) -> Array:
        x = fit.ols.x
        return np.append(0.0, squares(times(times(fit.rotations, x.T), x)).mean(axis=0).cumsum())

    if fits and fits[0].rule.path_type.nested:
        return cumulative(fits[-1])[[fit.ncomp for fit in fits]]
    return np.array([cumulative(fit)[-1] for fit in fits])
