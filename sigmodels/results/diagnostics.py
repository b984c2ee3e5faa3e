"""Scores, loadings, importance, leverage, and the monitoring statistics T2 and Q."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.linalg.arrays import Array, ratio, squares
from sigmodels.linalg.tensors import mode_vectors
from sigmodels.results.observations import fixed_scores, project
from sigmodels.results.view import Unavailable, View


class Diagnostics(View):
    """The part of a result that concerns its latent space.

    Under ``sr`` and ``pls(method="oat")`` each response has a space of its own, so with several
    in view these frames have a first level of columns for the response.
    """

    @property
    def x_weights(self) -> pd.DataFrame:
        """The directions W, of unit length, for the predictors as scaled."""
        return self._by_direction(self._model.latent.weights)

    @property
    def x_rotations(self) -> pd.DataFrame:
        """W*, which gives the scores directly from the centred and scaled predictors."""
        return self._by_direction(self._model.latent.rotations)

    @property
    def x_loadings(self) -> pd.DataFrame:
        """The regression P of the centred and scaled predictors on the scores."""
        return self._by_direction(self._model.latent.loadings)

    @property
    def y_loadings(self) -> pd.DataFrame:
        """The regression of each response on the scores."""
        return pd.DataFrame(
            self._model.latent.y_loadings[self._shown], self._responses, self._numbers
        )

    @property
    def y_weights(self) -> pd.DataFrame:
        """The unit output vectors c of ``sr_factors``; for other methods, unit ``y_loadings``."""
        latent = self._model.latent
        c = latent.y_loadings if latent.outputs is None else latent.outputs.T
        return pd.DataFrame(
            ratio(c, np.sqrt(squares(c.T)))[self._shown], self._responses, self._numbers
        )

    @property
    def modes(self) -> dict[str, list[pd.DataFrame]]:
        """For N-way factors, each mode's vectors, under "inputs" and "outputs"."""
        latent, design = self._model.latent, self._about.design
        if latent.outputs is None:
            raise Unavailable("modes belong to a fit by sr_factors with at least one factor")

        def by_mode(vectors: Array, shape: tuple[int, ...]) -> list[pd.DataFrame]:
            found = zip(*(mode_vectors(vector.reshape(shape)) for vector in vectors))
            return [pd.DataFrame(np.column_stack(mode), columns=self._numbers) for mode in found]

        return {
            "inputs": by_mode(latent.weights[0], design.x_shape),
            "outputs": by_mode(latent.outputs, design.y_shape),
        }

    @property
    def scores(self) -> pd.DataFrame:
        """The training rows' scores T, which are orthogonal."""
        return self.transform(None)

    def transform(self, new: Any) -> pd.DataFrame:
        """Return the scores of new rows."""
        scores, _, index = self._project(new)
        return self._frame(scores, index, self._numbers)

    @property
    def vip(self) -> Any:
        """Each predictor's variable importance in projection; their mean square is 1."""
        return self._by_response(self._model.latent.vip.T, self._predictors)

    @property
    def selectivity_ratio(self) -> Any:
        """Each predictor's variance explained by the fitted values, over its variance left."""
        return self._by_response(self._model.latent.selectivity.T, self._predictors)

    @property
    def measures(self) -> Any:
        """Cook and Forzani's signal, noise and collinearity, for the span of the directions.

        They are the variance of X in that span, its variance off it, and the sum of the variance
        inflation factors of an orthonormal basis for it.
        """
        return self._by_response(
            self._model.latent.measures.T, pd.Index(["signal", "noise", "collinearity"])
        )

    @property
    def leverage(self) -> Any:
        """The training rows' hat values, with the directions taken as given."""
        return self._by_response(self._rows.leverage, self._rows.index)

    @property
    def studentized_resid(self) -> Any:
        """The whitened residuals over their standard errors, with the directions taken as given."""
        return self._by_response(self._studentized, self._rows.index)

    def diagnostics(self, new: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return each row's leverage, Hotelling's T2 and Q, with limits for the last two.

        Parameters
        ----------
        new : DataFrame or mapping, optional
            By default the training rows, which have limits of their own.
        alpha : float
            The share of ordinary rows that should pass each limit.
        """
        model, training = self._model, new is None
        new = None if training else self._new_rows(new)
        scores, q, index = self._project(new)
        if training:
            leverage = self._rows.leverage
        else:
            leverage = model.latent.leverage(scores.swapaxes(0, 1)).T
            leverage += squares(fixed_scores(new.x, model.equation))[:, None]
        columns = {
            "leverage": leverage + 0 * q,
            "t2": squares(scores.swapaxes(0, 1) @ model.monitor.whitener).T + 0 * q,
            "t2_limit": np.full_like(q, model.monitor.t2_limit(alpha, training)),
            "q": q,
            "q_limit": np.broadcast_to(model.monitor.q_limit(alpha, training), q.shape),
        }
        return self._frame(np.stack(list(columns.values()), axis=2), index, list(columns))

    def contributions(self, new: Any = None, statistic: Literal["t2", "q"] = "q") -> pd.DataFrame:
        """Return each predictor's share of each row's T2 or Q; a row sums to its statistic."""
        if statistic not in ("t2", "q"):
            raise ValueError(f'statistic must be "t2" or "q", not {statistic!r}')
        equation, latent = self._model.equation, self._model.latent
        x, index, _ = self._new_rows(new)

        def shares(_: Array, centred: Array) -> Array:
            scaled = centred / equation.x_scale
            if statistic == "q":
                return latent.residuals(scaled).swapaxes(0, 1) ** 2
            white = self._model.monitor.whitener.mT @ latent.rotations
            return np.asarray((scaled @ white.mT @ white * scaled).swapaxes(0, 1))

        return self._frame(equation.map(x, shares), index, self._predictors)

    @property
    def _numbers(self) -> pd.Index:
        return pd.RangeIndex(1, self._model.equation.ncomp + 1, name="direction")

    @property
    def _studentized(self) -> Array:
        left = np.maximum(1 - self._rows.leverage, 0.0)
        variances = left * ratio(self._model.quality.rss, left.sum(axis=0))
        return ratio(self._rows.whitened_resid, np.sqrt(variances))

    def _by_direction(self, vectors: Array) -> pd.DataFrame:
        return self._frame(np.moveaxis(vectors, 2, 0), self._predictors, self._numbers)

    def _project(self, new: Any) -> tuple[Array, Array, pd.Index]:
        if new is None:
            return *self._rows.projection, self._rows.index
        x, index, _ = self._new_rows(new)
        return *project(x, self._model.equation, self._model.latent), index
