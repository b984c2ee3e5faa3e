"""A chosen generalised model. Its equation and its uncertainty are on the scale of the link."""

from dataclasses import replace

import numpy as np

from sigmodels.families.sequence import GeneralizedFits
from sigmodels.inference.equation import Equation
from sigmodels.inference.uncertainty import Estimates, Uncertainty
from sigmodels.linalg.arrays import Array, Index, thin_solve
from sigmodels.linalg.lazy import lazy
from sigmodels.model import cov_types, intervals
from sigmodels.model.model import Model
from sigmodels.model.quality import Quality
from sigmodels.model.sequence import FitSequence
from sigmodels.options import ROBUST, Options


class GeneralizedModel(Model):
    """The fit that some options choose, with its likelihood maximised where that is safe."""

    fits: GeneralizedFits
    is_linear = False

    def __init__(self, fits: GeneralizedFits, options: Options) -> None:
        offered = options.cov_type in ("auto", "classical", *ROBUST)
        if not offered or (options.cov_type == "classical" and fits.wide):
            raise ValueError(
                f'cov_type="{options.cov_type}" is for a linear model, or needs more rows; use '
                '"auto", or a robust one such as "HC3". Two classes get a linear model from pls()'
            )
        super().__init__(fits, options)
        self.equation = self.equation_at(self.fit.ncomp)

    def equation_at(self, ncomp: int) -> Equation:
        """Return the equation with any number of directions."""
        fits, given = self.fits, self.fits.given
        working, coef = Equation.of(fits.at(ncomp), fits.data.rows), fits.solution(ncomp).coef
        plain = Equation.of(replace(fits.at(0), ols=given.ols), given.rows)
        own, slopes = np.split(coef[:, None], [len(plain.fixed_root)])
        slopes = slopes / plain.x_scale[:, None]
        on_fixed = (
            thin_solve(plain.fixed_root, own) + (working.x_on_fixed - plain.x_on_fixed) @ slopes
        )
        return replace(working, coef=slopes.T, y_on_fixed=on_fixed)

    @property
    def separated(self) -> bool:
        """Whether the fit is Firth's, because the likelihood has no finite maximum."""
        return bool(np.any(self.fits.solution(self.fit.ncomp).firth_adjustment))

    @lazy
    def evidence(self) -> FitSequence:
        """The fits to the working problem at an unbiased estimate, which a complete fit is."""
        fits = self.fits
        if self.fit.complete and fits.penalty and not fits.wide:
            return self._independent(fits.evidence_at(fits.solution(self.fit.ncomp)))
        return self._independent(fits.before_tuning)

    def evidence_under(
        self, held: Index, values: Array | float = 0.0, coding: Array | None = None
    ) -> FitSequence:
        """Return the fits to the working problem at the null's fit, where a test is Rao's score."""
        if self.fits.wide and coding is None and np.all(held >= self.fits.data.rows.n_fixed):
            return self.evidence  # which has no predictor in it either
        return self._independent(self.fits.under(held, values, coding))

    @lazy
    def quality(self) -> Quality:
        """The fit to the training rows. Its ``scale`` is the dispersion."""
        quality = self.fits.quality(self.fit)
        if self.fits.wide:
            return quality
        scale = self.evidence.linear_model.errors[0].diagonal()
        return replace(quality, scale=np.where(np.isclose(scale, 1, 1e-12), 1.0, scale))

    @lazy
    def prediction_error(self) -> Array:
        """NaN, since the errors have no one size."""
        return np.array([np.nan])

    @lazy
    def coefficients(self) -> Estimates:
        """Wald's uncertainty of the coefficients; where they outnumber the rows, of fixed terms."""
        if self.fits.wide:
            return cov_types.of_fixed_terms(self._at_pilot, self.cov_type, mixed=True)
        model = self.evidence.linear_model
        return Estimates.of(self.cov_type, model, model.estimable)

    @lazy
    def means(self) -> Uncertainty | Estimates:
        """That of a linear predictor: ridge's, or with ample events the unbiased estimate's."""
        if self.fits.wide or (self.fits.penalty and not (self.fit.complete or self.fits.robust)):
            units = self.fits.units
            return self._about_ridge(self.fits.least_penalty, units.design_effect if units else 1.0)
        model = self.evidence.linear_model
        known = Estimates.for_means(self.cov_type, model)
        moved = self.equation.params() - model.effects.T @ model.duals
        return replace(known, root=np.concatenate([known.root, moved[None]]))

    @lazy
    def observations(self) -> Uncertainty:
        """That which a new observation has from its linear predictor, and its dispersion."""
        return self._about_ridge(self.fits.penalty)

    @property
    def _at_pilot(self) -> FitSequence:
        return self._independent(self.fits.evidence_at(self.fits.pilot))

    def _about_ridge(self, penalty: float, design_effect: float = 1.0) -> Uncertainty:
        fits, scale = self.fits, self.equation.x_scale
        coef, variance = self.equation.coef * scale, np.array([fits.dispersion * design_effect])
        return intervals.about_ridge(
            fits.ols, coef, variance, np.array([penalty]), np.array([np.inf])
        )
