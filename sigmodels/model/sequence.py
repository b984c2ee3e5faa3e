"""What a method is, and its fits to one data set, by their number of directions."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.validation import CrossValidation
from sigmodels.inference.effective_df import EffectiveDf, with_fixed_directions
from sigmodels.inference.equation import Equation
from sigmodels.inference.groups import Units, units_of
from sigmodels.inference.linear_model import LinearModel
from sigmodels.inference.mixed_model import MixedModel
from sigmodels.inference.noise import ErrorCovariance, NoiseModel
from sigmodels.inference.ridge import MANY_ROWS, Reference, Ridge
from sigmodels.inference.uncertainty import t_statistics
from sigmodels.linalg.arrays import EXACT_FIT, Array, ratio
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.model.held import Held
from sigmodels.model.quality import Quality, normal_likelihood
from sigmodels.options import ROBUST, Options
from sigmodels.path.paths import Fit, Projected, Rule

LEAST_CLUSTERS = 10  # with fewer labelled folds, their rows are taken as equally correlated
FEW_REPEATS = 1.5  # a design effect, under which a named covariance may overlook repeated rows


class DirectionTest(NamedTuple):
    """A test statistic, its degrees of freedom, its p-value, and the test in words."""

    tau: float
    df: float
    pvalue: float
    test: str


@dataclass(frozen=True, kw_only=True)
class Method(Rule):
    """A rule for the directions, and the inference that suits it.

    Attributes
    ----------
    title : str
        Its name in a summary.
    test, robust_test : callables
        Test the direction that would follow a fit; the second under a robust ``cov_type``.
    selectors : mapping
        For each value of ``select`` that it offers, what chooses the count.
    effective_df : callable
        Gives a fit's degrees of freedom and its linearized covariance.
    default_selector : str
        What ``select="auto"`` means: a selector, or "checked" for the checked test.
    whitens : bool
        Whether the rule is to see the responses whitened, or as given.
    scales : bool
        Whether ``scale`` has a meaning for it.
    scaling_margin : float
        By how much, in log likelihood, ``scale="auto"`` must gain before it scales.
    holds_fixed : bool
        Whether fixed terms are held at their tested estimate.
    sparse : bool
        Whether it leaves predictors out, so that new rows need not have them.
    tuned, tuning : callables
        Give the method with any constants that it takes from the data; and those of the fit with
        some count, in words.
    validation : callable
        Gives its cross-validation.
    likelihood : callable
        Gives the log likelihood and the number of parameters.
    most_directions : callable
        Gives how many can be tested.
    monitored : callable
        Gives the fit in whose components T2 and Q are measured.
    se_ratio : callable
        Gives least squares' standard errors over its own, where theory has them.
    """

    title: str
    test: Callable[["FitSequence", Fit], DirectionTest]
    robust_test: Callable[["FitSequence", Fit], DirectionTest]
    selectors: Mapping[str, Callable[["FitSequence", Options], int]]
    effective_df: Callable[[Fit], EffectiveDf]
    default_selector: str = "checked"
    whitens: bool = True
    scales: bool = True
    scaling_margin: float = 1.5
    tuned: Callable[["FitSequence"], "Method"] = lambda fits: fits.untuned
    tuning: Callable[[int], str] = lambda ncomp: ""
    validation: Callable[["FitSequence"], CrossValidation] = lambda f: f.validation_of(f.method)
    holds_fixed: bool = True
    sparse: bool = False
    likelihood: Callable[[Fit, EffectiveDf, float], tuple[Array, Array]] = normal_likelihood
    most_directions: Callable[[LeastSquares], int] = lambda ols: ols.rank
    monitored: Callable[["FitSequence", Fit], Fit] = lambda fits, fit: fit
    se_ratio: Callable[[Fit], Array | None] = lambda fit: None


class FitSequence:
    """A method's fits with 0, 1, 2, ... directions, their tests and their cross-validation.

    Each is computed once, when first asked for, and is shared by every choice of a model.
    """

    def __init__(
        self, data: Dataset, method: Method, noise: NoiseModel, held: Held | None = None
    ) -> None:
        if data.power and not method.scales:
            raise ValueError(f"scale has no meaning for {method.title}, which is in original units")
        if data.options.cov_type in ROBUST and not data.in_memory:
            raise ValueError(f'cov_type="{data.options.cov_type}" needs the data in memory')
        if (
            data.options.cov_type == "cluster"
            and data.groups is None
            and not isinstance(data, Units)
        ):
            raise ValueError('cov_type="cluster" needs the clusters; pass them as groups=')
        self.data, self.noise, self.ols, self.held = data, noise, data.ols, held
        self.untuned: Method = method
        self.method: Method = method.tuned(self)
        whitening = (
            noise.whitening(self.ols) if method.whitens and self.ols.y.shape[1] > 1 else None
        )
        problem = self.ols if held is None else self.ols.with_rows(*held.rows(self.ols))
        self._fitted_at = Fit.first(problem, self.method, whitening).at
        self._tests: dict[int, DirectionTest] = {}
        self._effective_df: dict[int, EffectiveDf] = {}  # only the latest: one can be large

    def at(self, ncomp: int) -> Fit:
        """Return a fit. Even if fixed terms are held, it is seen with them taken out of X."""
        fit = self._fitted_at(ncomp)
        if self.held is None:
            return fit
        fit = replace(fit, ols=self.ols)
        return (
            fit
            if self._holds(fit)
            else Projected(fit.ols, fit.rule, fit.whitening, fit.path, fit.ncomp)
        )

    def tested_at(self, ncomp: int) -> Fit:
        """Return the best fit along the same directions, which is what a test must improve on."""
        fit = self.at(ncomp)
        if self.held is None or not fit.ncomp:
            return fit
        return Projected(fit.ols, fit.rule, fit.whitening, fit.path, fit.ncomp)

    def equation_of(self, fit: Fit) -> Equation:
        """Put a fit in original units."""
        equation = Equation.of(fit, self.data.rows)
        return self.held.applied_to(equation) if self.held and self._holds(fit) else equation

    def _holds(self, fit: Fit) -> bool:
        """Say whether fixed terms are held in a fit. In least squares itself they need not be."""
        return self.held is not None and (self.ols.wide or not fit.complete)

    def _as_fitted(self, fit: Fit) -> Fit:
        return self._fitted_at(fit.ncomp) if self._holds(fit) else fit

    def fixed_terms(self) -> Held:
        """Return the estimates of the fixed terms that the default tests are about."""
        fits = self.without_cov_type()
        fits = fits.before_tuning or fits
        tested = fits if fits.robust else fits.independent
        mixed = tested.least_squares_is_weak
        model = tested.mixed_model.of_fixed_terms if mixed else tested.linear_model
        return Held(model, self.data.rows.n_fixed, fits.data if tested is fits else None)

    @property
    def least_squares_is_weak(self) -> bool:
        """Whether the predictors use up over half of the rows, or all of them.

        Least squares' variance for a fixed term is then over twice what the noise alone would give.
        The mixed model's does not grow as the rows fall to the number of predictors. It is for
        normal errors of unknown variance, so other models keep least squares while they can.
        """
        ols, data = self.ols, self.data
        if self.noise.variance and not self.robust and ols.rank == np.count_nonzero(ols.x_squares):
            return False
        normal = data.options.family == "gaussian" and self.noise.variance is None
        return ols.wide or (normal and data.in_memory and ols.df_resid < ols.rank)

    @property
    def given(self) -> Dataset:
        """The data with the user's own responses."""
        return self.data

    def test(self, number: int) -> DirectionTest:
        """Test direction ``number``, counting from 1."""
        if number == 1 and self.data.untuned is not None and self.before_tuning:
            first = self.before_tuning.test(number)
            return first._replace(test=f"{first.test}, on the spectrum as given")
        if self.data.untuned is not None or self.method.test is held_out_test:
            return held_out_test(self, self.at(number - 1))
        if self.units is not None and self.robust is None:
            if number > self.method.most_directions(self.units.ols):
                return DirectionTest(np.nan, np.nan, np.nan, "the groups are too few for a test")
            return self.independent.test(number)
        if number not in self._tests:
            test = self.method.test if self.robust is None else self.method.robust_test
            self._tests[number] = test(self, self.tested_at(number - 1))
        return self._tests[number]

    def for_choice_of_scaling(self, outcome: DirectionTest) -> DirectionTest:
        """Allow, in a test that depends on the scaling, for one that y picked from three."""
        picked = self.data.power or not self.method.scaling_margin
        if not (picked and self.data.options.scale == "auto"):
            return outcome
        name = f"{outcome.test}, times 3 for the choice of scaling"
        return outcome._replace(pvalue=min(3 * outcome.pvalue, 1.0), test=name)

    def without_cov_type(self) -> "FitSequence":
        """Return the same fits with the tests that they would have by default."""
        if self.data.options.cov_type == "auto":
            return self
        return self._retested(replace(self.data.options, cov_type="auto", cov_kwds=None))

    def _retested(self, options: Options) -> Self:
        other = copy(self)
        other.data, other._tests = self.data.with_options(options), {}
        for stale in ("robust", "linear_model", "mixed_model", "before_tuning", "_of_units"):
            vars(other).pop(stale, None)
        return other

    def effective_df(self, fit: Fit) -> EffectiveDf:
        """Return how a fit moves with y."""
        if (found := self._effective_df.get(fit.ncomp)) is None:
            given = fit.complete or not fit.ncomp
            found = (with_fixed_directions if given else self.method.effective_df)(
                self._as_fitted(fit)
            )
            self._effective_df = {fit.ncomp: found}
        return found

    def quality(self, fit: Fit) -> Quality:
        """Return how well a fit does on its own rows."""
        effective_df, fit = self.effective_df(fit), self._as_fitted(fit)
        likelihood = self.method.likelihood(fit, effective_df, self.data.log_det)
        return Quality.of(
            self.ols, fit, effective_df, self.noise, self.data.rows.intercept, *likelihood
        )

    @lazy
    def units(self) -> Units | None:
        """Independent rows, if the data's own belong together in groups."""
        return units_of(self.data)

    @lazy
    def before_tuning(self) -> "FitSequence | None":
        """If the columns were tuned to y, the fits to the data before that, which tests need."""
        if self.data.untuned is None:
            return None
        return self._fitted_to(self.data.untuned[0])

    @property
    def independent(self) -> "FitSequence":
        """The method's fits to rows that are independent: these, unless there are groups."""
        return self if self.units is None else self._of_units

    @lazy
    def _of_units(self) -> "FitSequence":
        assert self.units is not None
        return self._fitted_to(self.units.with_options(self.data.options))

    def _fitted_to(self, data: Dataset) -> "FitSequence":
        return FitSequence(data, self._settled, self.noise)

    @property
    def _settled(self) -> Method:
        """The method with the constants that it took from this data, to keep on any other."""
        return replace(self.method, tuned=Method.tuned)

    @lazy
    def robust(self) -> str | None:
        """The robust ``cov_type`` in force, if any. For replicates it is their means'."""
        kind, groups, units = self.data.options.cov_type, self.data.groups, self.units
        if kind == "cluster":
            return None if groups is None else kind
        if self.tests_means:
            return None
        if kind != "auto":
            return kind if kind in ROBUST else None
        many = units is not None and not units.replicates and units.n_groups >= LEAST_CLUSTERS
        if groups and not groups.replicates and (groups.origin == "given" or many):
            return "cluster"
        return "HC3" if self.data.has_sampling_weights else None

    @property
    def tests_means(self) -> bool:
        """Whether the rows are replicates, too many for any ``cov_type`` to take as they are."""
        groups, units = self.data.groups, self.units
        if groups is None or units is None or not units.replicates:
            return False
        return groups.origin != "found" or units.design_effect >= FEW_REPEATS

    @lazy
    def linear_model(self) -> LinearModel:
        """Least squares on all the terms, for tests about their true coefficients."""
        if self.robust is not None:
            self.data.verify()
        return LinearModel.of(self.data, self._null_equation, self.noise, self.robust)

    @lazy
    def mixed_model(self) -> MixedModel:
        """What stands in for that where it leaves no residuals."""
        self.data.verify()
        return MixedModel.of(self.data, self._null_equation, self.noise, self.robust)

    @property
    def _null_equation(self) -> Equation:
        return Equation.of(self.at(0), self.data.rows)

    @lazy
    def cv(self) -> CrossValidation:
        """The folds' fits."""
        return self.method.validation(self)

    def validation_of(self, method: Method) -> CrossValidation:
        """Return those of any method."""
        whitens = method.whitens and self.ols.y.shape[1] > 1
        data = self.data.by_fold()
        whitening = self.noise.fold_whitening(data) if whitens else None
        held = None if self.held is None else self.held.in_folds(data)
        return CrossValidation(data, method, whitening, held)

    @lazy
    def error_covariance(self) -> ErrorCovariance | None:
        """What tau is measured against, if least squares or the user can say."""
        return self.noise.of_full_model(self.ols) if self.noise.is_estimable(self.ols) else None

    @lazy
    def ridge(self) -> Ridge:
        """The ridge model of the same data."""
        return Ridge.of(self.ols, self.noise.known_variances)

    @lazy
    def reference(self) -> Reference:
        """The ridge fit that should predict best."""
        return Reference.of(self.data, self.units, self.noise.known_variances)

    @property
    def response_weights(self) -> Array:
        """Weights for the responses' squared errors, so that units do not matter unless pooled."""
        shape = self.noise.shape
        return ratio(1.0, self.ols.y_squares if shape is None else shape.diagonal())

    def overall_error(self, errors: Array) -> Array:
        """Combine (..., r) squared errors: by their geometric mean, unless they are pooled.

        In a plain mean, a response that cannot be predicted would outvote all that can.
        """
        weights = self.response_weights
        if self.noise.pooled or np.count_nonzero(weights) <= 1:
            return errors @ weights
        relative = np.maximum(errors * weights, EXACT_FIT**2 / self.ols.nobs)
        return np.exp(np.log(relative[..., weights > 0]).mean(axis=-1))

    @property
    def needs_check(self) -> bool:
        """Whether the test's count is to be checked by cross-validation.

        The test cannot see the directions that held terms call for, since it takes them out of X.
        """
        independent = self.ols.nobs if self.units is None else self.units.n_groups
        few = self.ols.wide or independent < MANY_ROWS * self.ols.rank or self.held is not None
        return self.data.untuned is not None or (few and self.data.has_folds)


def held_out_test(fits: FitSequence, before: Fit) -> DirectionTest:
    """Test by t that the next direction lowers the folds' errors.

    It serves where columns were picked or weighed by y, which would flatter any test on the rows
    that did so. A useless direction raises the errors, so it is conservative.
    """
    errors = fits.cv.fold_sse(before.ncomp + 1) @ fits.response_weights
    # Folds have fewer rows, and may run out of directions first. They then gain nothing.
    old, new = errors.take([before.ncomp, before.ncomp + 1], axis=1, mode="clip").T
    gains = ratio(old - new, old + new)
    # Folds that are repeated hold out the same rows, and are worth no more than one round.
    df, name = (
        len(gains) / (fits.cv.folds.rounds.max() + 1) - 1,
        "t test of the gain in held-out error",
    )
    if df < 1:
        return DirectionTest(np.nan, np.nan, np.nan, name)
    t = float(t_statistics(gains.mean(), gains.std(ddof=1) / np.sqrt(df + 1)))
    return DirectionTest(t, df, float(scipy.special.stdtr(df, -t)), name)
