"""A method's generalised fits with 0, 1, 2, ... directions, their tests and their validation."""

from dataclasses import replace
from typing import Self

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.folds import Folds
from sigmodels.families.families import Outcomes
from sigmodels.families.problem import AMPLE_EVENTS, Pilot, Problem
from sigmodels.families.scoring import EXACT, Solution
from sigmodels.families.validation import HeldOutDeviance
from sigmodels.inference.groups import units_of
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.ridge import Reference, shrinkage
from sigmodels.inference.scaling import most_likely_scaling
from sigmodels.linalg.arrays import Array, Index, orthonormal_basis, ratio
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import MIN_TEST_DF
from sigmodels.model.quality import Quality
from sigmodels.model.sequence import DirectionTest, FitSequence, Method, held_out_test
from sigmodels.options import Options
from sigmodels.path.paths import Fit, Listed, listed

FEW_EVENTS = 5  # for each column; with fewer, the likelihood's maximum is too biased to test


class GeneralizedFits(FitSequence):
    """The fits to the working problem at a pilot estimate.

    Attributes
    ----------
    problem : Problem
    pilot : Solution
    penalty, least_penalty : float
        As in ``Pilot``; 0 where the events are ample.
    wide : bool
        Whether the predictors could fit any outcomes exactly, once repeated rows count as one.
    dispersion : float
        The variance, over what the family alone gives.
    """

    def __init__(self, data: Dataset, method: Method, outcomes: Outcomes) -> None:
        options, everything = data.options, slice(0, data.rows.length)
        z, x, _ = data.ols.split(data.unwhitened, everything)
        self._given, self.problem = data, Problem(z, x * (data.ols.x_squares > 0), outcomes)
        if options.scale == "auto" and method.scales:
            power = most_likely_scaling(self._at(self.problem.null), method.scaling_margin).power
            self._given = data = data.scaled(power, None)
            self.problem = replace(self.problem, x=self.problem.x / data.ols.x_scale)
        problem, penalty = self.problem, getattr(options, "penalty", None)
        units = units_of(data) if data.groups and data.groups.replicates else None
        own = (units or data).ols
        self.wide = own.wide or (own.df_resid >= MIN_TEST_DF and own.residual_support != "enough")
        events = outcomes.events * own.nobs / data.ols.nobs
        self._events = events / max(data.ols.rank + data.rows.n_fixed, 1)
        if penalty:
            pilot = Pilot(problem.ridge(penalty, problem.ridge(penalty)), penalty, penalty)
        elif self._events >= AMPLE_EVENTS or not data.ols.rank:
            pilot = Pilot(problem.full(data.ols.inverse_root))
        else:
            pilot = problem.best_ridge(_folds_of_groups(data))
        self.pilot, self.penalty, self.least_penalty = pilot
        self._known = options.noise_variance or (None if outcomes.can_disperse else 1.0)
        self.dispersion = self._known or max(self._pearson(), 1.0 * outcomes.whole)
        self._solutions: dict[int, Solution] = {}
        super().__init__(self._at(self.pilot), method, NoiseModel(np.eye(1), self.dispersion))

    @property
    def given(self) -> Dataset:
        """The data with the user's own responses."""
        return self._given

    def solution(self, ncomp: int) -> Solution:
        """Return the coefficients of the problem's z and x with ``ncomp`` directions."""
        if ncomp not in self._solutions:
            own = [self.at(ncomp)], self.penalty, self.method.sparse, EXACT
            self._solutions[ncomp] = next(self.problem.restricted(*own))
        return self._solutions[ncomp]

    def test(self, number: int) -> DirectionTest:
        """Make the method's own test on the working problem of the fit before: Rao's score test."""
        if self.method.test is held_out_test:
            return super().test(number)
        if number not in self._tests:
            before = self.solution(number - 1)
            noise = self._noise_at(before, has_predictors=number > 1)
            found = FitSequence(self._at(before), self._replaying(number), noise).test(number)
            self._tests[number] = found._replace(test=f"{found.test}, on the working residuals")
        return self._tests[number]

    def _replaying(self, ncomp: int) -> Method:
        """Return the method with its first directions as they are here.

        Left to find them again in another working problem, it would test a better fit than ours.
        """
        method = self._settled
        if ncomp == 1 or method.shrinks or not method.path_type.nested:
            return method
        return replace(
            method,
            directions=listed(self.at(ncomp).weights[0]),
            path_type=Listed,
            isotropic=False,
            spectral=False,
            converges=False,
        )

    def quality(self, fit: Fit) -> Quality:
        """Return how well a fit does, with deviances for sums of squares."""
        outcomes, eta = self.problem.outcomes, self.solution(fit.ncomp).eta
        constant = np.ones((len(eta), int(self.data.rows.intercept)))
        null = Problem(constant, self.problem.x, outcomes).null.eta
        found, df = super().quality(fit), self.effective_df(fit).df_model
        if self.penalty and not (self.method.sparse or (fit.complete and not self.wide)):
            df = np.minimum(df, shrinkage(self.ols.svd.s, self.reference.penalties).sum())
        fixed = self.data.rows.n_fixed - self.data.rows.intercept
        return replace(
            found,
            rss=outcomes.deviances(eta).sum(keepdims=True),
            tss=outcomes.deviances(null).sum(keepdims=True),
            df_model=df + fixed,
            n_parameters=df + self.data.rows.n_fixed,
            df_resid=np.maximum(self.ols.df_total - df, 0.0),
            llf=np.sum(
                outcomes.weights * outcomes.kernel(eta) + outcomes.log_constant(), keepdims=True
            ),
        )

    @lazy
    def unbiased(self) -> Solution:
        """The estimate that tests of the coefficients are about; if it is wide, the null fit."""
        if self.wide:
            return self.problem.null
        if not self.penalty:
            return self.pilot
        return self.problem.full(self.ols.inverse_root, firth=self._events < FEW_EVENTS)

    @lazy
    def before_tuning(self) -> FitSequence:
        """The fits to the working problem there."""
        return self.evidence_at(self.unbiased)

    def evidence_at(self, at: Solution) -> FitSequence:
        """Return those at any estimate."""
        return FitSequence(self._at(at), self._settled, self._noise_at(at, not self.wide))

    def under(self, held: Index, values: Array | float, coding: Array | None) -> FitSequence:
        """Return those at the fit of a null model, which if the data is wide has no predictors."""
        rows, outcomes = self._given.unwhitened, self.problem.outcomes
        exog = self._given.exog
        free = np.setdiff1d(np.arange(rows.n_fixed if self.wide else exog.shape[1]), held)
        null = exog[:, free] if coding is None else exog @ coding
        offset = outcomes.offset + np.sum(exog[:, held] * values, axis=1)
        problem = Problem(_span_of(null), exog[:, :0], replace(outcomes, offset=offset))
        has_predictors = free.max(initial=-1) >= rows.n_fixed or bool(np.any(values))
        working = self._given.with_response(*problem.working(problem.null))
        return FitSequence(working, self._settled, self._noise_at(problem.null, has_predictors))

    def _noise_at(self, at: Solution, has_predictors: bool) -> NoiseModel:
        """Return the dispersion as known, unless it is to be estimated from the working residuals.

        With no predictor fitted it is, since F is nearer than chi-square to a permutation test of
        the rows, unless those are a table of frequencies. Otherwise a few events can be fitted so
        closely that it would come out far below 1.
        """
        known, outcomes = self.data.options.noise_variance, self.problem.outcomes
        tabulated = (
            not (outcomes.can_disperse or self.data.has_sampling_weights)
            and outcomes.weights.max() > 1
        )
        if has_predictors or tabulated:
            score, weights = outcomes.scores(at.eta)
            df = self.ols.df_total if self.wide else self.ols.df_resid
            close = outcomes.whole and np.sum(score**2 / weights) <= df
            known = self._known or (1.0 if close else None)
        return NoiseModel(np.eye(1), known)

    @lazy
    def reference(self) -> Reference:
        """The ridge fit that should predict best: the pilot, if that is one."""
        if not self.penalty:
            return Reference.of(self.data, self.units, self.noise.known_variances)
        return Reference(np.full((2, 1), self.penalty))

    @property
    def needs_check(self) -> bool:
        """Whether the events, and not just the rows, are few for the predictors."""
        return self._events < AMPLE_EVENTS

    def _retested(self, options: Options) -> Self:
        other = super()._retested(options)
        other._given = self._given.with_options(options)
        return other

    @lazy
    def cv(self) -> HeldOutDeviance:
        """The folds' fits."""
        return HeldOutDeviance(
            self._given, self.problem.outcomes, self.method, self.pilot, self.penalty
        )

    def _at(self, solution: Solution) -> Dataset:
        return self._given.with_response(*self.problem.working(solution))

    def _pearson(self) -> float:
        score, weights = self.problem.outcomes.scores(self.pilot.eta)
        if not self.penalty:
            return float(ratio(np.sum(score**2 / weights), self._given.ols.df_resid)) or 1.0
        leverage, groups = self.problem.held_out(self.pilot, self.penalty)[1], self._given.groups
        if groups is not None and groups.replicates:  # each is fitted by the others too
            leverage = np.bincount(groups.codes, leverage)[groups.codes]
        left = 1 - leverage
        seen = left > 1e-6
        return float(ratio(np.sum(score[seen] ** 2 / (weights * left)[seen]), seen.sum())) or 1.0


def _span_of(columns: Array) -> Array:
    """Return an orthonormal basis. Beside a constant, large means are taken out to keep digits."""
    constant = (columns == columns[0]).all(axis=0) & (columns[0] != 0)
    return orthonormal_basis(columns - columns[0] * (constant.any() & ~constant))


def _folds_of_groups(data: Dataset) -> Folds | None:
    """Return a few, if rows would otherwise be predicted from their own replicates."""
    if data.groups is None:
        return None
    rows = data.unwhitened
    block = rows.all()
    return Folds.balanced(block[:, rows.x], block[:, rows.y], data.groups.codes, most=5)
