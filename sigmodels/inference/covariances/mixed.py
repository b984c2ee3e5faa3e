"""The fixed terms' uncertainty, with the predictors as a random effect.

Without residuals no interval for one shrunk coefficient holds its level, so none is given.
"""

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
