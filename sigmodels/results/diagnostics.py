"""Scores, loadings, importance, leverage, and the monitoring statistics T2 and Q."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.data.memory import InMemory
from sigmodels.formula.tuning import spectrum_terms
from sigmodels.inference.covariance import psd_root
from sigmodels.linalg.arrays import Array, mode_vectors, ratio, squares
from sigmodels.model.monitoring import normal_t2
from sigmodels.results.base import ResultsBase, Unavailable
from sigmodels.results.observations import fixed_scores, project
from sigmodels.tables import row_arguments
from sigmodels.tables.table import Table


class Diagnostics(ResultsBase):
    """The part of a result that concerns its latent space.

    Under ``sr`` and ``pls(method="oat")`` each response has a space of its own, so with several
    in view these frames have a first level of columns for the response.
    """

    @property
    def x_weights(self) -> pd.DataFrame:
        """The components' weights W, of unit length, for the predictors as scaled."""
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
        """Return the scores of new rows.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.transform(meat[120:122])[[1, 2]].round(2)
        direction     1     2
        129        1.30 -0.20
        130       -1.63 -0.55
        """
        scores, _, index = self._project(new)
        return self._frame(scores, index, self._numbers)

    def predictors(self, new: Any = None) -> pd.DataFrame:
        """Return the shrunk predictors, as the formula makes them, of new or training rows.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ snv(x001 + ... + x100)", meat)
        >>> res.predictors(meat[:1]).iloc[0, :2].round(2).to_dict()
        {'snv(x001)': -1.3, 'snv(x002)': -1.3}
        """
        x, index, _ = self._new_rows(new)
        values = x.read(slice(0, len(x)))[:, x.width - len(self._predictors) :]
        return pd.DataFrame(values, index.copy(), self._predictors.copy())

    def per_row(self, values: Any, new: Any = None) -> pd.Series:
        """Line up an array, a Series or a column of ``new`` with its rows, or the training rows.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.per_row("water").head(3).tolist()
        [60.5, 46.0, 71.0]
        """
        if new is not None:
            return row_arguments.per_row(values, Table.of(new), "color")
        table, about = Table(pd.DataFrame(index=self._rows.index)), self._about
        if isinstance(about, InMemory) and (isinstance(values, str) or len(values) != len(table)):
            return row_arguments.per_row(values, about.source.table, "color").iloc[about.used]
        return row_arguments.per_row(values, table, "color")

    def score_ellipse(self, directions: Sequence[int], alpha: float = 0.05) -> pd.DataFrame:
        """Return points on the textbook 1 - ``alpha`` ellipse of Hotelling's T2 for two scores.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> res.score_ellipse([1, 2]).max().round(1).to_dict()
        {1: 12.5, 2: 0.8}
        """
        monitor, at = self._model.monitor, np.subtract(directions, 1)
        whitener = monitor.whitener[self._shown[0] if len(monitor.whitener) > 1 else 0]
        root = psd_root((sd := np.linalg.pinv(whitener)[:, at]).T @ sd)
        angles, radius = (
            np.linspace(0, 2 * np.pi, 200),
            normal_t2(monitor.nobs, 2, alpha, False) ** 0.5,
        )
        return pd.DataFrame(
            radius * (root @ [np.cos(angles), np.sin(angles)]).T, columns=directions
        )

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
        """Cook and Forzani's signal, noise and collinearity, for the span of the components.

        They are the variance of X in that span, its variance off it, and the sum of the variance
        inflation factors of an orthonormal basis for it.
        """
        return self._by_response(
            self._model.latent.measures.T, pd.Index(["signal", "noise", "collinearity"])
        )

    @property
    def leverage(self) -> Any:
        """The training rows' leverages (hat values), with the components taken as given."""
        return self._by_response(self._rows.leverage, self._rows.index)

    @property
    def studentized_resid(self) -> Any:
        """The whitened residuals over their standard errors, with the components taken as given."""
        return self._by_response(self._studentized, self._rows.index)

    def diagnostics(self, new: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return each row's leverage, Hotelling's T2 and Q, with limits for the last two.

        A row is ``flagged`` if it exceeds either, or has neither. The limits come from held-out
        training rows. For ``ridge``, both are of the principal components that it keeps.

        Parameters
        ----------
        new : DataFrame or dict, optional
            By default the training rows. Each of those has limits of its own, which it exceeds if
            it stands out when it is held out.
        alpha : float
            The share of ordinary rows that should exceed each limit.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> spiked = meat[120:122].assign(x040=lambda rows: rows.x040 + [0, 0.01])
        >>> res.diagnostics(spiked, alpha=0.01).flagged.tolist()
        [False, True]
        """
        model, training = self._model, new is None
        new = None if training else self._new_rows(new)
        scores, q, index = self._project(new)
        monitor, limits = model.monitor, model.monitor.at(alpha, training)
        if training:
            leverage, limits = self._rows.leverage, limits * self._rows.shares
            scores, q = self._rows.monitored
        else:
            leverage = model.latent.leverage(scores.swapaxes(0, 1)).T + 0 * q
            leverage += squares(fixed_scores(new.x, model.equation))[:, None]
            if monitor.space.rotations is not model.latent.rotations:
                scores, q = project(new.x, model.equation, monitor.space)
        found = monitor.statistics(scores, q)
        columns: dict[str, Any] = {
            "leverage": leverage,
            "t2": found[..., 0],
            "t2_limit": limits[..., 0],
        }
        # A row that has no statistics, being flat or partly missing, is no ordinary one either.
        columns |= {"q": q, "q_limit": limits[..., 1], "flagged": ~(found <= limits).all(axis=2)}
        values = np.stack(np.broadcast_arrays(*columns.values()), axis=2)
        frame = self._frame(values, index, list(columns))
        return frame.astype(dict.fromkeys(frame.columns[5::6], bool))

    @property
    def band_weights(self) -> pd.DataFrame:
        """The ``block``, ``view``, ``channel`` and ``weight`` of each column of ``spectrum()``.

        The ``weight`` is the sd that the column was given, with a greatest of 1.
        """
        equation, frames = self._model.equation, []
        for term in spectrum_terms(self._about.design):
            labels, views = self._predictors[term.columns], term.views
            channels = labels[: len(labels) // len(views)]
            names = np.repeat([view.label("x") for view in views], len(channels))
            sd = (equation.x_length / equation.x_scale)[term.columns]
            columns = {"block": term.block, "view": names, "channel": np.tile(channels, len(views))}
            frames.append(pd.DataFrame(columns | {"weight": sd}, labels))
        if not frames:
            raise Unavailable("band_weights belong to a fit with spectrum() in its formula")
        return (frame := pd.concat(frames)).assign(weight=ratio(frame.weight, frame.weight.max()))

    def contributions(self, new: Any = None, statistic: Literal["t2", "q"] = "q") -> pd.DataFrame:
        """Return each predictor's share of each row's T2 or Q; a row sums to its statistic.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x001 + ... + x100", meat[:120])
        >>> spiked = meat[120:121].assign(x040=lambda rows: rows.x040 + 0.01)
        >>> res.contributions(spiked, "q").idxmax(axis=1).tolist()
        ['x040']
        """
        if statistic not in ("t2", "q"):
            raise ValueError(f'statistic must be "t2" or "q", not {statistic!r}')
        equation, latent = self._model.equation, self._model.monitor.space
        x, index, _ = self._new_rows(new)

        def shares(_: Array, centred: Array) -> Array:
            scaled = centred / equation.x_scale
            if statistic == "q":
                return latent.residuals(scaled).swapaxes(0, 1) ** 2
            white = self._model.monitor.whitener.mT @ latent.rotations
            return np.asarray((scaled @ white.mT @ white * scaled).swapaxes(0, 1))

        found, spaces = equation.map(x, shares), len(self._model.latent.weights)
        return self._frame(found.repeat(spaces // found.shape[1], axis=1), index, self._predictors)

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
