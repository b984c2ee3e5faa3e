"""The fixed terms' uncertainty, with the predictors as a random effect.

Without residuals no interval for one shrunk coefficient holds its level, so none is given.
"""

from dataclasses import replace

import numpy as np

from sigmodels.inference.estimates import Estimates
from sigmodels.inference.sequence import FitSequence
from sigmodels.path.fit import Fit


def find(fits: FitSequence, fit: Fit) -> Estimates:
    """Return the estimates of the fixed terms but the intercept, which depends on every slope."""
    kind, rows = fits.robust or "mixed", fits.data.rows
    known = np.arange(rows.n_fixed) >= rows.intercept
    if not known.any():
        return Estimates.none(kind, rows.n_responses)
    model = fits.mixed_model.of_fixed_terms
    return Estimates.of(kind, model, known & model.estimable)


def of_fixed_terms(fits: FitSequence, fit: Fit, kind: str) -> Estimates:
    """Return the same under any unbiased ``kind``, by least squares if that leaves residuals."""
    rows = fits.data.rows
    if kind == "mixed" or fits.ols.wide:
        return find(fits, fit)
    model, f = fits.linear_model, rows.n_fixed
    model = replace(model, duals=model.duals[:, :f], unseen=model.unseen[:f])
    return Estimates.of(kind, model, (np.arange(f) >= rows.intercept) & model.estimable)
