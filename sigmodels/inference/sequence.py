"""What a method is, and its fits to one data set, by their number of directions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.validation import CrossValidation
from sigmodels.inference.noise import NoiseModel, Yardstick
from sigmodels.inference.quality import Quality, normal_likelihood
from sigmodels.inference.ridge import Ridge
from sigmodels.inference.sensitivity import Sensitivity, with_fixed_directions
from sigmodels.linalg.arrays import Array, ratio
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.options import Options
from sigmodels.path.fit import Fit
from sigmodels.path.paths import Rule


class Verdict(NamedTuple):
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
    test : callable
        Tests the direction that would follow a fit.
    selectors : mapping
        For each value of ``select`` that it offers, what chooses the count.
    sensitivity : callable
        Gives a fit's degrees of freedom and its linearized covariance.
    default_selector : str
        What ``select="auto"`` means; "auto" leaves it to the data.
    whitens : bool
        Whether the rule is to see the responses whitened, or as given.
    scales : bool
        Whether ``scale`` has a meaning for it.
    likelihood : callable
        Gives the log likelihood and the number of parameters.
    most_directions : callable
        Gives how many can be tested.
    se_ratio : callable
        Gives least squares' standard errors over its own, where theory has them.
    """

    title: str
    test: Callable[["FitSequence", Fit], Verdict]
    selectors: Mapping[str, Callable[["FitSequence", Options], int]]
    sensitivity: Callable[[Fit], Sensitivity]
    default_selector: str = "auto"
    whitens: bool = True
    scales: bool = True
    likelihood: Callable[[Fit, Sensitivity, float], tuple[Array, Array]] = normal_likelihood
    most_directions: Callable[[LeastSquares], int] = lambda ols: ols.rank
    se_ratio: Callable[[Fit], Array | None] = lambda fit: None


class FitSequence:
    """A method's fits with 0, 1, 2, ... directions, their tests and their cross-validation.

    Each is computed once, when first asked for, and is shared by every choice of a model.
    """

    def __init__(self, data: Dataset, method: Method, noise: NoiseModel) -> None:
        if data.options.scale and not method.scales:
            raise ValueError(f"scale has no meaning for {method.title}, which is in original units")
        self.data, self.method, self.noise, self.ols = data, method, noise, data.ols
        mixing = noise.mixing(self.ols) if method.whitens and self.ols.y.shape[1] > 1 else None
        self.at = Fit.first(self.ols, method, mixing).at
        self._verdicts: dict[int, Verdict] = {}
        self._sensitivity: dict[int, Sensitivity] = {}  # only the latest: one can be large

    def test(self, number: int) -> Verdict:
        """Test direction ``number``, counting from 1."""
        if number not in self._verdicts:
            self._verdicts[number] = self.method.test(self, self.at(number - 1))
        return self._verdicts[number]

    def sensitivity(self, fit: Fit) -> Sensitivity:
        """Return how a fit moves with y."""
        if (found := self._sensitivity.get(fit.count)) is None:
            given = fit.complete or not fit.count
            found = (with_fixed_directions if given else self.method.sensitivity)(fit)
            self._sensitivity = {fit.count: found}
        return found

    def quality(self, fit: Fit) -> Quality:
        """Return how well a fit does on its own rows."""
        cost = self.sensitivity(fit)
        return Quality.of(
            fit, cost, self.noise, *self.method.likelihood(fit, cost, self.data.log_det)
        )

    @lazy
    def cv(self) -> CrossValidation:
        """The folds' fits."""
        whitening = partial(self.noise.fold_mixing, self.ols) if self.at(0).mixing else None
        return CrossValidation(self.data.by_fold(), self.method, whitening)

    @lazy
    def yardstick(self) -> Yardstick | None:
        """What tau is measured against, if least squares or the user can say."""
        return self.noise.of_full_model(self.ols) if self.noise.is_estimable(self.ols) else None

    @lazy
    def ridge(self) -> Ridge:
        """The ridge model of the same data."""
        noise = self.noise
        known = (
            None
            if noise.variance is None or noise.shape is None
            else noise.variance * noise.shape.diagonal()
        )
        return Ridge.of(self.ols, known)

    @property
    def response_weights(self) -> Array:
        """Weights for the responses' squared errors, so that units do not matter unless pooled."""
        shape = self.noise.shape
        return ratio(1.0, self.ols.y_squares if shape is None else shape.diagonal())
