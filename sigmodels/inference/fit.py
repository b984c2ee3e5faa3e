"""A chosen model and everything that follows from it, each part computed on first use."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sigmodels.core.arrays import Array, Index, ratio, squares, times
from sigmodels.core.crossval import CrossValidation
from sigmodels.core.lazy import lazy
from sigmodels.core.method import Method
from sigmodels.core.problem import Problem
from sigmodels.core.sample import Dataset
from sigmodels.core.trace import SharedTrace
from sigmodels.inference import envelopes, intervals, selection, uncertainty
from sigmodels.inference.estimate import Estimate
from sigmodels.inference.latent import Latent, Monitor
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.quality import Quality, assess
from sigmodels.inference.restriction import Restriction
from sigmodels.inference.ridge import Ridge
from sigmodels.inference.sensitivity import Sensitivity, sensitivity
from sigmodels.inference.significance import DirectionTests
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.options import Options


@dataclass(frozen=True)
class Directions:
    """The tests of the directions, and the shares of X and Y explained up to each."""

    tau: Array
    df: Array
    pvalue: Array
    x_explained: Array
    y_explained: Array
    test: str


@dataclass(frozen=True)
class Validation:
    """The (depth + 1, r) cross-validated mean squared errors, and the folds in words.

    ``se`` is the standard error of their roots, as the one-sigma rule takes it.
    """

    mse: Array
    description: str
    se: Array


class Work:
    """A method's work on a sample, which every count and ``cov_type`` can share."""

    def __init__(self, sample: Dataset, method: Method, noise: NoiseModel) -> None:
        self.sample, self.method, self.noise = sample, method, noise
        problem = sample.problem
        mixing = noise.mixing(problem) if method.whitens and problem.y.shape[1] > 1 else None
        self.start = Restriction(problem, method, SharedTrace(method, problem, mixing), mixing, 0)

    @lazy
    def tests(self) -> DirectionTests:
        """The tests of the directions."""
        return DirectionTests(self.start, self.noise)

    @lazy
    def cv(self) -> CrossValidation:
        """The folds' fits."""
        sample = self.sample.by_fold()
        metric = partial(self.noise.fold_mixing, self.start.problem)
        return CrossValidation(sample, self.method, metric if self.start.mixing else None)


class Fit:
    """The model that some settings choose from a method's work.

    Attributes
    ----------
    selection : str
        How the count was chosen: "fixed", "all", or a value of ``select`` other than "auto".
    restriction : Restriction
        The fit with that count.
    """

    def __init__(self, work: Work, settings: Options) -> None:
        self.work, self.settings = work, settings
        if settings.select == "lrt" and work.method.test != "likelihood_ratio":
            raise ValueError('select="lrt" is for envelope; use select="test"')
        self.selection = self._selection()
        self.restriction = work.start.at(min(self._choose(), work.start.problem.max_rank))
        self.estimate = Estimate.of(self.restriction)
        uncertainty.check_possible(settings.cov_type, self.restriction, work.noise)
        if settings.cov_type == "jackknife" and work.cv.folds.trains is not None:
            raise ValueError("the jackknife needs folds that hold out each row exactly once")

    def _selection(self) -> str:
        if self.settings.ncomp is not None:
            return "fixed"
        if self.settings.select != "auto":
            return self.settings.select
        if self.work.method.default_selection != "auto":
            return self.work.method.default_selection
        known = self.work.noise.variance is not None
        return "test" if known or self.work.start.problem.testable else "cv"

    def _choose(self) -> int:
        work, settings, problem = self.work, self.settings, self.work.start.problem
        cap = problem.max_rank if settings.max_ncomp is None else settings.max_ncomp
        match self.selection:
            case "fixed" | "all":
                return cap if settings.ncomp is None else settings.ncomp
            case "test" | "lrt":
                limit = min(cap, problem.full.rank)
                return selection.by_test(work.start, work.tests, settings.alpha, limit)
            case "aic" | "bic":
                penalty = 2.0 if self.selection == "aic" else np.log(problem.nobs)
                return selection.by_information(work.start, work.noise, penalty, settings.max_ncomp)
        self.validation = self._validate(settings.max_ncomp, 0)
        mse, weights = self.validation.mse, selection.response_weights(work.start, work.noise)
        if self.selection == "cv":
            return selection.least_error(mse, weights)
        return selection.one_sigma(mse, work.cv.standard_errors(len(mse) - 1), weights)

    @lazy
    def validation(self) -> Validation:
        """The cross-validated errors, at least as far as the count kept."""
        self.work.sample.verify()
        ncomp, limit = self.settings.ncomp, self.settings.max_ncomp
        return self._validate(ncomp if limit is None else limit, self.estimate.count)

    def _validate(self, limit: int | None, least: int) -> Validation:
        work = self.work
        mse = selection.search_folds(
            work.cv, selection.response_weights(work.start, work.noise), limit, least
        )
        se = work.cv.standard_errors(len(mse) - 1)
        # Folds have fewer rows, and may run out of directions first. They then stay as they are.
        if len(mse) <= max(limit or 0, least):
            depth = work.start.trace.reach(min(max(limit or 0, least), work.start.problem.max_rank))
            padding = [(0, max(depth + 1 - len(mse), 0)), (0, 0)]
            mse, se = (np.pad(each, padding, mode="edge") for each in (mse, se))
        return Validation(mse, work.cv.folds.description, se)

    @lazy
    def directions(self) -> Directions:
        """The table of directions, through the first one not kept."""
        fit, problem = self.restriction, self.restriction.problem
        rank = problem.full.rank if fit.method.nested else len(envelopes.joint_model(fit)[0].s)
        numbers = range(1, min(fit.count + 1, rank) + 1)
        fits = [fit.at(number) for number in numbers]
        tau, df, pvalue = np.array([self.work.tests(n) for n in numbers], float).reshape(-1, 3).T
        weights = selection.response_weights(fit, self.work.noise)
        unexplained = np.array([squares(each.resid.T) @ weights for each in fits])
        y_explained = 1 - ratio(unexplained, problem.y_squares @ weights)
        x_explained = ratio(_x_explained(fits), problem.x_squares.sum())
        return Directions(tau, df, pvalue, x_explained, y_explained, self.work.tests.description)

    @lazy
    def sensitivity(self) -> Sensitivity:
        """The effective degrees of freedom."""
        return sensitivity(self.restriction)

    @lazy
    def quality(self) -> Quality:
        """The fit to the training rows."""
        return assess(self.restriction, self.sensitivity, self.work.noise, self.work.sample.log_det)

    @lazy
    def coefficients(self) -> Uncertainty:
        """The uncertainty of the coefficients."""
        fit, noise, kind = self.restriction, self.work.noise, self.settings.cov_type
        if kind == "auto":
            kind = "classical" if uncertainty.identified(fit.problem, noise) else "posterior"
        if kind == "linearized":
            return self._linearized
        if kind == "jackknife":
            self.work.sample.verify()
            variances = noise.covariance(fit.resid, self.sensitivity.df_resid)[0]
            return uncertainty.jackknife(fit, self.work.cv.coefs(fit.count), variances, noise)
        if kind == "posterior":
            return uncertainty.posterior(fit, self._ridge, noise)
        return (uncertainty.classical if kind == "classical" else uncertainty.small_bias)(
            fit, noise
        )

    @lazy
    def means(self) -> Uncertainty:
        """The uncertainty of a predicted mean."""
        fit = self.restriction
        if self._one_covariance_serves:
            return self.coefficients
        if self.coefficients.kind == "classical":
            return intervals.for_means_by_least_squares(fit, self._ridge, self.coefficients)
        return intervals.for_means_without_residuals(fit, self.observations, self.work.noise)

    @lazy
    def observations(self) -> Uncertainty:
        """The uncertainty of a new observation."""
        fit, work = self.restriction, self.work
        if self._one_covariance_serves:
            return self.coefficients
        if not intervals.needs_validation(fit.problem, work.noise):
            return intervals.for_observations(fit, self._ridge, work.noise)
        if not work.sample.in_memory:
            raise ValueError(
                f"with fewer than {intervals.AMPLE_ROWS} rows for each predictor, the default "
                'intervals need the data in memory; or use update(cov_type="classical")'
            )
        work.sample.verify()
        optimism = np.ones(len(fit.coef))
        if self.selection == "cv":
            weights = selection.response_weights(fit, work.noise)
            optimism = selection.optimism(work.cv, len(self.validation.mse) - 1, weights)
        return intervals.validated(fit, self._ridge, work.noise, work.sample, work.cv, optimism)

    @property
    def _one_covariance_serves(self) -> bool:
        """Whether the user has named one, or the fit is least squares and its own are exact."""
        exact = self.restriction.complete and self.coefficients.kind == "classical"
        return self.settings.cov_type != "auto" or exact

    @lazy
    def _ridge(self) -> Ridge:
        noise, fit = self.work.noise, self.restriction
        known = None if noise.variance is None else noise.covariance(fit.resid, 1.0)[0].diagonal()
        return Ridge.of(fit.problem, known)

    @lazy
    def latent(self) -> Latent:
        """The scores' space."""
        return Latent.of(self.restriction)

    @lazy
    def monitor(self) -> Monitor:
        """The spread of ordinary rows."""
        problem = self.restriction.problem
        x = problem.x
        if self.work.sample.unwhitened is not self.work.sample.rows:
            self.work.sample.verify()
            plain = Problem.of(self.work.sample.unwhitened, scale=False)
            shift = np.sqrt(plain.weight) * (plain.x_mean - problem.x_mean)
            x = np.vstack([plain.x, shift]) / problem.x_scale
        return Monitor.of(self.latent, x, problem.nobs)

    @lazy
    def se_ratio(self) -> Array | None:
        """For an envelope, (r, p) asymptotic standard errors of least squares over its own."""
        is_envelope = self.work.method.dependence == "likelihood"
        return envelopes.standard_error_ratio(self.restriction) if is_envelope else None

    @property
    def validation_if_cheap(self) -> Validation | None:
        """The cross-validation, unless it is yet to be run and would be slow or need the data."""
        # With many responses, each fold would have to find their covariance anew.
        few = self.restriction.mixing is None or len(self.estimate.coef) <= 30
        cheap = self.work.sample.in_memory and self.work.method.nested and few
        return self.validation if cheap or "validation" in vars(self) else None

    def held_out_errors(self) -> tuple[Index, Array]:
        """Return the rows held out in cross-validation, and their whitened errors."""
        self.work.sample.verify()
        return self.work.cv.residuals(self.estimate.count)

    @lazy
    def _linearized(self) -> Uncertainty:
        return uncertainty.linearized(self.restriction, self.sensitivity, self.work.noise)


def _x_explained(fits: list[Restriction]) -> Array:
    """Return the sum of squares of X in each fit's scores, averaged over the responses."""

    def cumulative(fit: Restriction) -> Array:
        x = fit.problem.x
        return np.append(0.0, squares(times(times(fit.rotations, x.T), x)).mean(axis=0).cumsum())

    if fits and fits[0].method.nested:
        return cumulative(fits[-1])[[fit.count for fit in fits]]
    return np.array([cumulative(fit)[-1] for fit in fits])
