"""Choosing how to scale the predictors, by how likely ridge regression makes the responses."""

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.groups import units_of
from sigmodels.inference.ridge import log_evidence
from sigmodels.options import POWERS


def most_likely_power(data: Dataset, margin: float) -> float:
    """Return the g for which X / sd^g has the greatest marginal likelihood.

    X is left alone unless another wins by ``margin``, in the log and for the average response.
    """
    ols, sd = (units_of(data) or data).ols, data.ols.x_sd
    varies, active = ols.y_squares > 0, ols.x_squares > 0
    if not varies.any() or active.sum() < 2 or np.ptp(sd[active]) < 1e-6 * sd[active].max():
        return 0.0
    x, y, _ = ols.in_range
    powers, evidence = sorted(set(POWERS.values())), []
    for power in powers:
        # Eigenvalues lost to rounding are far below any penalty that could win.
        scaled = x / sd**power
        values, axes = np.linalg.eigh(scaled @ scaled.T)
        values = np.maximum(values, 1e-15 * values[-1])
        found = log_evidence(ols, values[::-1], (axes.T @ y)[::-1])
        evidence.append(found[varies].mean() - (margin if power else 0.0))
    return powers[int(np.argmax(evidence))]
