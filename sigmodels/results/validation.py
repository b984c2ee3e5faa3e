"""How well a model predicts rows that it has not seen, by the figures of ISO 12099."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sigmodels.inference.distributions import ScaledF
from sigmodels.results.members import Members
from sigmodels.results.prediction import on_response_scale
from sigmodels.results.reference_rows import ReferenceRows

FURTHER = 5  # counts past one that was chosen, whose errors are shown too


class Validated:
    """The figures of a ``Validation``, which describes them and adds the reports."""

    def __init__(
        self, result: Members, new: Any, alpha: float, limit: float, weights: Any, groups: Any
    ) -> None:
        self.result, self.alpha, self.limit = result, alpha, limit
        self._rows = rows = ReferenceRows.of(result, new, groups)
        labels, shown = rows.needed.labels, result._shown
        prediction = result.get_prediction(rows.needed, weights)

        def framed(values: Any) -> pd.DataFrame:
            return pd.DataFrame(
                np.reshape(values, (len(labels), len(shown))), labels, result.responses
            )

        self.observed, self.predicted = (
            framed(rows.observed[:, shown]),
            framed(rows.predicted[:, shown]),
        )
        errors = self.predicted - self.observed
        known, n = errors.notna(), errors.count()
        if n.min() < 2:
            raise ValueError(
                f"{n.idxmin()!r} has a reference value and a prediction in {n.min()} of the "
                f"{len(errors)} new rows; at least 2 are needed"
            )
        limits, y = prediction.conf_int(obs=True, alpha=alpha).to_numpy(), self.observed.to_numpy()
        inside, flags = framed((limits[:, ::2] <= y) & (y <= limits[:, 1::2])), np.nan * y
        if rows.whole is not None:
            found = result.diagnostics(rows.whole, limit).to_numpy(float)
            unjudged = np.isnan(found[:, 3::6]) & self.predicted.notna().to_numpy()  # if sparse
            flags[:] = np.where(unjudged, np.nan, found[:, 5::6])
        self.flagged, line = framed(flags), rows.line(1.0 * rows.known)
        observed, sep = self.observed[known], errors.std()
        self.table = pd.DataFrame(
            {
                "n": n,
                "rmsep": np.sqrt((errors**2).mean()),
                "bias": errors.mean(),
                "sep": sep,
                "slope": np.where(line.spread > 0, line.slope, np.nan)[shown],
                "rpd": observed.std() / sep,
                "r2": 1 - (errors**2).mean() / observed.var(ddof=0),
                "coverage": inside.sum() / n,
                "flagged": self.flagged.where(self.observed.notna()).mean(),
            }
        ).rename_axis("response")
        expected = (framed(prediction.se_obs.to_numpy())[known] ** 2).mean()
        nulls = map(partial(ScaledF, 1), line.n[shown] - 1, result._model.observations.df[shown])
        pvalues = {"bias": line.bias_pvalue[shown], "slope": line.slope_pvalue[shown]}
        pvalues["sep"] = np.array([null.sf(f) for null, f in zip(nulls, sep**2 / expected)])
        self.pvalues = pd.DataFrame(pvalues, self.table.index)
        self.skipped, self.samples = int((~known.any(axis=1)).sum()), float(line.n[shown].max())
        self.unpredicted = labels[self.predicted.isna().any(axis=1).to_numpy()]
        wrong = rows.gross_errors(prediction) & (result._family == "gaussian")
        self.outliers = labels[wrong.any(axis=1)]
        rest = rows.line(1.0 * (rows.known & ~wrong))
        found = {"bias": rest.bias_pvalue, "slope": rest.slope_pvalue, "skill": rest.skill_pvalue}
        self.pvalues_without_outliers = pd.DataFrame(found).iloc[shown].set_axis(self.table.index)

    @property
    def rmsep(self) -> pd.DataFrame:
        """The RMSEP for each number of components from 0, to a few past one that was chosen.

        A stored or recalibrated model has only its own number.
        """
        model = self.result._model
        equations = {model.equation.ncomp: model.equation}
        if model.is_live:
            options, fits = model.options, model.fits
            last = model.fit.count + FURTHER * (options.ncomp is None)
            last = min(max(options.max_ncomp or last, model.fit.count), fits.ols.max_rank)
            counts = range(fits.at(last).count + 1)
            equations = {k: model.equation_at(k) for k in counts}
        rows, shown, found = self._rows, self.result._shown, {}
        for count, equation in equations.items():
            more = (equation.coef.any(axis=0) > model.equation.coef.any(axis=0)).any()
            if (
                new := rows.whole if more else rows.needed
            ) is not None:  # a sparse model may lack them
                assert new.table is not None
                about = self.result._about.design, self.result._family
                predicted = on_response_scale(*about, equation.predict(new.x), new.table)
                errors = pd.DataFrame(predicted - rows.observed).where(rows.known)
                found[count] = np.sqrt((errors**2).mean()).to_numpy()[shown]
        return pd.DataFrame(found, self.result.responses).T.rename_axis("ncomp")
