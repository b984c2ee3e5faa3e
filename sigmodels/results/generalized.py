"""The result of a binomial or Poisson model, where it differs from a linear one's."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.families.families import FAMILIES, Outcomes
from sigmodels.linalg.arrays import Array
from sigmodels.options import check_choice
from sigmodels.results.base import NewRows, ResultsBase, Unavailable
from sigmodels.results.prediction import Prediction
from sigmodels.results.results import Results


class GeneralizedResults(Results):
    """A fit with ``family="binomial"`` or ``"poisson"``.

    ``params`` are on the scale of the link, and predictions on that of the response. ``ssr`` and
    ``tss`` are deviances, so ``rsquared`` is the share of deviance explained, and ``cv.rmsep`` the
    root of the mean held-out deviance. ``scale`` is the dispersion.
    """

    def predict(
        self, new: Any = None, *, exog: Any = None, which: Literal["mean", "linear"] = "mean"
    ) -> Any:
        """Predict the probability or the mean count; or its log odds or log, with any offset.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("I(fat > 20) ~ x010 + x040 + x070", meat, family="binomial")
        >>> res.predict(meat[:3]).round(2).tolist()
        [0.36, 1.0, 0.0]
        """
        check_choice("which", which, ("mean", "linear"))
        if which == "mean":
            return super().predict(new, exog=exog)
        rows = self._new_rows(exog if new is None else new, self._needed(intervals=False))
        linear = self._model.equation.predict(rows.x) + self._offset(rows)
        return self._by_response(linear, rows.labels)

    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """Return a binomial model's probabilities of a failure and of a success.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("I(fat > 20) ~ x010 + x040 + x070", meat, family="binomial")
        >>> res.predict_proba(meat[:2]).round(2)
              0     1
        0  0.64  0.36
        1  0.00  1.00
        """
        if self._model.settings["family"] != "binomial":
            raise Unavailable("predict_proba is for classes, or for a binomial model")
        chance = self.predict(new)
        return pd.concat([1 - chance, chance], axis=1, keys=self._about.design.classes or [0, 1])

    @property
    def deviance(self) -> float:
        """Twice the log likelihood that a perfect fit would gain."""
        return float(self.ssr)

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept and the offset alone."""
        return float(self.tss)

    @property
    def resid_pearson(self) -> Any:
        """The residuals over the standard deviations that the family gives them."""
        return self.wresid

    @property
    def pearson_chi2(self) -> float:
        """The sum of squares of ``resid_pearson``."""
        return float(np.sum(self._rows.whitened_resid**2))

    @property
    def resid_deviance(self) -> Any:
        """The signed roots of the rows' deviances."""
        model: Any = self._live("resid_deviance")
        own = model.fits.problem.outcomes.deviances(model.fits.solution(model.fit.ncomp).eta)
        return np.sign(self.resid) * np.sqrt(own)

    @property
    def params_unbiased(self) -> Any:
        """The estimates of every term by maximum likelihood, or by Firth's where events are few."""
        return self._by_response(self._tested, self._terms)

    @property
    def ols(self) -> Any:
        """Not available."""
        raise Unavailable("this is no least-squares fit; for every term, see params_unbiased")

    @property
    def _studentized(self) -> Array:
        left = np.maximum(1 - self._rows.leverage, 1e-12) * self._model.quality.scale
        return np.asarray(self._rows.whitened_resid / np.sqrt(left))

    def _prediction(self, rows: NewRows, precisions: Array, moments: Array) -> Prediction:
        linear, of_mean, variance, df = moments
        family = FAMILIES[self._model.settings["family"]]
        parts = linear + self._offset(rows), np.sqrt(of_mean), variance, precisions[:, None], df
        return LinkPrediction(self, rows.labels, family, *parts)


class LinkPrediction(Prediction):
    """Predictions whose intervals are made on the scale of the link, and taken back from it."""

    def __init__(
        self,
        view: ResultsBase,
        index: pd.Index,
        family: type[Outcomes],
        eta: Array,
        se: Array,
        variance: Array,
        weights: Array,
        df: Array,
    ) -> None:
        self._family, self._eta, self._se, self._weights = family, eta, se, weights
        slope = family.variance(mean := family.mean(eta))
        with np.errstate(divide="ignore", over="ignore"):
            noise = view._model.observations.noise * slope / weights
            se_obs = np.sqrt(noise + slope**2 * np.expm1(np.minimum(variance, 4.0)))
        super().__init__(view, index, mean, slope * se, se_obs, df)
        self._se_mean = slope * se

    def _table(self, alpha: float) -> Array:
        family, half = self._family, self._quantile(alpha) * self._se
        levels = np.array([[alpha / 2], [1 - alpha / 2]])
        moments = (each[:, 0] for each in (self._mean, self._se_obs**2, self._weights))
        with np.errstate(all="ignore"):
            new = family.quantiles(levels, *moments)[..., None]
        own = family.mean(self._eta - half), family.mean(self._eta + half)
        return np.stack([self._mean, self._se_mean, *own, *new], axis=2)
