"""How well a model predicts rows that it has not seen, by the figures of ISO 12099."""

from typing import Any

import numpy as np
import pandas as pd

from sigmodels.inference.distributions import ScaledF, t_pvalue
from sigmodels.inference.equation import Equation
from sigmodels.inference.recalibration import Line
from sigmodels.inference.wald import t_statistics
from sigmodels.results.members import Members

FURTHER = 5  # counts past one that was chosen, whose errors are shown too


class Validated:
    """A model's errors on new rows. Errors are predicted less observed.

    Attributes
    ----------
    table : DataFrame
        For each response: ``n``, the rows with a reference value and a prediction; ``rmsep``;
        ``bias``, the mean error; ``sep``, the errors' sd; ``slope``, of observed on predicted;
        ``rpd``, the observed sd over ``sep``; ``r2``, 1 less the share of variance left; the share
        of rows inside their intervals, ``coverage``; and that past a T2 or Q limit, ``flagged``.
    pvalues : DataFrame
        Of the tests that the ``bias`` is 0, that the ``slope`` is 1, and that the ``sep`` is no
        more than the calibration expects.
    observed, predicted, flagged : DataFrames
        For each row and response.
    skipped : int
        The rows that lack every reference value, or a predictor.
    alpha, limit : float
        The levels of the intervals and tests, and of the T2 and Q limits.
    """

    def __init__(self, result: Members, new: Any, alpha: float, limit: float, weights: Any) -> None:
        self.result, self.alpha, self.limit = result, alpha, limit
        self._new = new = result._fullest_rows(new)
        prediction, responses = result.get_prediction(new, weights), result.responses

        def framed(values: Any) -> pd.DataFrame:
            return pd.DataFrame(np.reshape(values, (len(new.labels), -1)), new.labels, responses)

        self.observed = framed(result.observed(new).to_numpy())
        self.predicted = framed(prediction.predicted_mean.to_numpy())
        errors = self.predicted - self.observed
        known, n = errors.notna(), errors.count()
        if n.min() < 2:
            raise ValueError(
                f"{n.idxmin()!r} has a reference value and a prediction in {n.min()} of the "
                f"{len(errors)} new rows; at least 2 are needed"
            )
        limits = prediction.conf_int(obs=True, alpha=alpha).to_numpy()
        inside = framed(
            (limits[:, ::2] <= self.observed) & (self.observed <= limits[:, 1::2]).to_numpy()
        )
        self.flagged = framed(np.full(known.shape, np.nan))
        if not new.partial:
            flags = result.diagnostics(new, limit).to_numpy()[:, 5::6].astype(bool)
            self.flagged = framed(np.broadcast_to(flags, known.shape))
        line = Line.of(self.predicted.to_numpy(), self.observed.to_numpy(), 1.0 * known.to_numpy())
        observed, sep = self.observed[known], errors.std()
        self.table = pd.DataFrame(
            {
                "n": n,
                "rmsep": np.sqrt((errors**2).mean()),
                "bias": errors.mean(),
                "sep": sep,
                "slope": np.where(line.spread > 0, line.slope, np.nan),
                "rpd": observed.std() / sep,
                "r2": 1 - (errors**2).mean() / observed.var(ddof=0),
                "coverage": inside.sum() / n,
                "flagged": self.flagged.where(known).astype(float).mean(),
            }
        ).rename_axis("response")
        expected = (framed(prediction.se_obs.to_numpy())[known] ** 2).mean()
        df = result._model.observations.df[result._shown]
        self.pvalues = pd.DataFrame(
            {
                "bias": t_pvalue(
                    t_statistics(errors.mean().to_numpy(), (sep / np.sqrt(n)).to_numpy()),
                    n.to_numpy() - 1,
                ),
                "slope": line.slope_pvalue,
                "sep": [ScaledF(1, m - 1, d).sf(f) for f, m, d in zip(sep**2 / expected, n, df)],
            },
            self.table.index,
        )
        self.skipped = int((~known.any(axis=1)).sum())

    @property
    def rmsep(self) -> pd.DataFrame:
        """The RMSEP at each count from 0, to a few past one that was chosen.

        A stored or recalibrated model has only its own count.
        """
        model = self.result._model
        equations = {model.equation.ncomp: model.equation}
        if model.is_live:
            options, fits = model.options, model.fits
            last = model.fit.count + FURTHER * (options.ncomp is None)
            last = fits.at(
                min(max(options.max_ncomp or last, model.fit.count), fits.ols.max_rank)
            ).count
            equations = {k: Equation.of(fits.at(k), fits.data.rows) for k in range(last + 1)}
        observed, found = self.observed.where(self.predicted.notna()), {}
        for count, equation in equations.items():
            used = equation.coef.any(axis=0)
            if self._new.partial and (used > model.equation.coef.any(axis=0)).any():
                continue  # a sparse model was given only its own columns
            errors = observed - equation.predict(self._new.x)[:, self.result._shown]
            found[count] = np.sqrt((errors**2).mean())
        return pd.DataFrame(found).T.rename_axis("ncomp")
