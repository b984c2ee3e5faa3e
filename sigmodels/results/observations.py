"""What a fit says of each of its own rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmodels.core.arrays import Array, Index, ratio, squares
from sigmodels.core.columns import Columns
from sigmodels.core.lazy import lazy
from sigmodels.data.memory import InMemory
from sigmodels.inference.estimate import Estimate
from sigmodels.inference.fit import Fit
from sigmodels.inference.latent import Latent


def project(x: Columns, estimate: Estimate, latent: Latent) -> tuple[Array, Array]:
    """Return rows' (n, d, k) scores, and their (n, d) squared distances Q off the scores' space."""

    def both(centred: Array) -> Array:
        scaled = centred / estimate.x_scale
        q = squares(latent.residuals(scaled))[..., None]
        return np.concatenate([latent.scores(scaled), q], axis=2).swapaxes(0, 1)

    found = x.map(both, estimate.x_mean, cost=6 * latent.score_squares.size)
    return found[..., :-1], found[..., -1]


class Observations:
    """The training rows' fitted values, scores and so on, each computed on first use."""

    def __init__(self, data: InMemory, fit: Fit) -> None:
        self.index, self.whitener = data.index, data.whitener
        self._data, self._fit = data, fit
        self._x, self._y = data.columns.split(len(fit.estimate.x_mean))

    @property
    def x(self) -> Columns:
        """The predictors."""
        self._data.verify()
        return self._x

    @lazy
    def observed(self) -> Array:
        """(n, r) responses."""
        self._data.verify()
        return self._y.read(slice(0, len(self._y)))

    @lazy
    def fitted(self) -> Array:
        """(n, r) fitted values."""
        estimate = self._fit.estimate
        return self.x.times(estimate.coef.T, estimate.x_mean) + estimate.y_mean

    @property
    def precisions(self) -> Array:
        """(n,) reciprocals of the diagonal of P."""
        return np.ones(len(self.index)) if self.whitener is None else 1 / self.whitener.variances

    @lazy
    def whitened_resid(self) -> Array:
        """(n, r) residuals times P^(-1/2)."""
        return self._whiten(self.observed - self.fitted)

    @lazy
    def projection(self) -> tuple[Array, Array]:
        """The scores and Q."""
        return project(self.x, self._fit.estimate, self._fit.latent)

    @lazy
    def leverage(self) -> Array:
        """(n, d) diagonal of the whitened hat matrix, with the directions taken as given."""
        scores = self.projection[0]
        n, d, k = scores.shape
        white = self._whiten(np.column_stack([np.ones(n), scores.reshape(n, d * k)]))
        own = self._fit.latent.leverage(white[:, 1:].reshape(n, d, k).swapaxes(0, 1))
        return own.T + ratio(white[:, :1] ** 2, self._fit.estimate.weight)

    @lazy
    def held_out_errors(self) -> tuple[Index, Array]:
        """The rows held out in cross-validation, in order, and their errors in original units."""
        rows, errors = self._fit.held_out_errors()
        order = np.argsort(rows, kind="stable")
        rows, errors = rows[order], errors[order]
        return rows, errors if self.whitener is None else errors * self.whitener.sd[rows, None]

    def _whiten(self, values: Array) -> Array:
        if self.whitener is None:
            return values
        return self.whitener.whiten(lambda rows: np.array(values[rows]))(slice(0, len(values)))


@dataclass(frozen=True)
class KeptObservations:
    """What a pickle keeps of the training rows: the results for each, but not the predictors."""

    index: pd.Index
    observed: Array
    fitted: Array
    whitened_resid: Array
    projection: tuple[Array, Array]
    leverage: Array
