"""What a fit says of each of its own rows."""

from typing import Any, cast

import numpy as np

from sigmodels.data.memory import InMemory
from sigmodels.families.model import GeneralizedModel
from sigmodels.inference.equation import Equation
from sigmodels.linalg.arrays import Array, Index, squares
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Columns
from sigmodels.model.latent import Latent
from sigmodels.model.model import Model

STORED = ["index", "observed", "fitted", "whitened_resid", "projection", "leverage"]
STORED += ["linear", "robust_weights", "monitored", "shares"]


def project(x: Columns, equation: Equation, latent: Latent) -> tuple[Array, Array]:
    """Return rows' (n, d, k) scores, and their (n, d) squared distances Q off the scores' space."""

    def both(_: Array, centred: Array) -> Array:
        scaled = centred / equation.x_scale
        q = squares(latent.residuals(scaled))[..., None]
        return np.concatenate([latent.scores(scaled), q], axis=2).swapaxes(0, 1)

    found = equation.map(x, both, cost=6 * latent.score_squares.size)
    return found[..., :-1], found[..., -1]


def fixed_scores(x: Columns, equation: Equation) -> Array:
    """Return rows' (n, f) fixed columns, turned so that the training rows' are orthonormal."""
    f = len(equation.fixed_root)
    own = x.split(f - equation.intercept)[0]
    z = own.read(slice(0, len(x))) if own.width else np.empty((len(x), 0))
    return equation.fixed_scores(np.hstack([np.ones((len(x), int(equation.intercept))), z]))


class Observations:
    """The training rows' fitted values, scores and so on, each computed on first use."""

    def __init__(self, data: InMemory, model: Model) -> None:
        self.index, self.named, self.whitener = data.index, data.row_named, data.whitener
        self._data, self._model, self.whiten = data, model, data.whiten
        self._x = data.columns.split(model.equation.width)[0]

    @classmethod
    def stored(cls, parts: dict[str, Any]) -> "Observations":
        """Return the rows as a pickle keeps them: the results for each, but not the predictors."""
        rows = cls.__new__(cls)
        parts = {"monitored": parts["projection"], "shares": 1.0} | parts  # as before format 3
        vars(rows).update({name: parts[name] for name in STORED if name in parts})
        return rows

    def kept(self) -> dict[str, Any]:
        """Return what a pickle keeps."""
        return {name: getattr(self, name) for name in STORED if hasattr(self, name)}

    @property
    def x(self) -> Columns:
        """The right side, without its intercept."""
        self._data.verify()
        return self._x

    @lazy
    def observed(self) -> Array:
        """(n, r) responses."""
        self._data.verify()
        return self._data.observed

    @lazy
    def linear(self) -> Array:
        """(n, r) values of the equation."""
        return self._model.equation.predict(self.x)

    @lazy
    def fitted(self) -> Array:
        """(n, r) fitted values."""
        return self.linear + self.offset[:, None]

    @property
    def offset(self) -> Array:
        """(n,) totals of the offsets."""
        return np.zeros(len(self.index)) if self._data.offset is None else self._data.offset

    @lazy
    def robust_weights(self) -> tuple[Any, Array]:
        """The labels of the rows that were screened for gross errors, and their weights."""
        if (screening := self._data.screening) is None:
            return self.index, np.ones(len(self.index))
        return self._data.all_rows[screening.used], screening.weights

    @property
    def precisions(self) -> Array:
        """(n,) reciprocals of the diagonal of P."""
        return self._data.precisions

    @lazy
    def whitened_resid(self) -> Array:
        """(n, r) residuals times P^(-1/2)."""
        return self.whiten(self.observed - self.fitted)

    @lazy
    def projection(self) -> tuple[Array, Array]:
        """The scores and Q."""
        return project(self.x, self._model.equation, self._model.latent)

    @lazy
    def monitored(self) -> tuple[Array, Array]:
        """The same in the space that is monitored."""
        space = self._model.monitor.space
        same = space is self._model.latent
        return self.projection if same else project(self.x, self._model.equation, space)

    @lazy
    def shares(self) -> Array | float:
        """As in ``Monitor``."""
        return self._model.monitor.shares

    @lazy
    def leverage(self) -> Array:
        """(n, d) diagonal of the whitened hat matrix, with the directions taken as given."""
        scores = self.projection[0]
        n, d, k = scores.shape
        white = self.whiten(scores.reshape(n, d * k)).reshape(n, d, k).swapaxes(0, 1)
        fixed = self.whiten(fixed_scores(self.x, self._model.equation))
        return self._model.latent.leverage(white).T + squares(fixed)[:, None]

    @lazy
    def held_out_errors(self) -> tuple[Index, Array]:
        """The rows held out in cross-validation, in order, and their errors in original units."""
        self._data.verify()
        rows, errors = self._model.fits.cv.residuals(self._model.fit.ncomp)
        order = np.argsort(rows, kind="stable")
        rows, errors = rows[order], errors[order]
        return rows, errors if self.whitener is None else errors * self.whitener.sd[rows, None]


class GeneralizedObservations(Observations):
    """The rows of a binomial or Poisson model. They are whitened as in its working problem."""

    def __init__(self, data: InMemory, model: GeneralizedModel) -> None:
        super().__init__(data, model)
        self._outcomes = model.fits.problem.outcomes
        self.whiten = cast(InMemory, model.fits.data).whiten

    @lazy
    def fitted(self) -> Array:
        """(n, 1) means."""
        return self._outcomes.mean(self.linear + self.offset[:, None])

    @lazy
    def whitened_resid(self) -> Array:
        """(n, 1) Pearson residuals."""
        score, weights = self._outcomes.scores(self.linear[:, 0] + self.offset)
        return np.asarray(score / np.sqrt(weights))[:, None]
