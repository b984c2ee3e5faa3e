"""Choosing how to scale the predictors, by how likely ridge regression makes the responses."""

from typing import TypeVar

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.groups import units_of
from sigmodels.inference.ridge import Ridge
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.threads import in_parallel

Data = TypeVar("Data", bound=Dataset)

ALIKE = 1.5  # standard deviations within this factor of each other are not worth evening out


def most_likely_scaling(data: Data, margin: float) -> Data:
    """Return the data with the g for which X / sd^g has the greatest marginal likelihood.

    X is left alone unless another wins by ``margin``, in the log and for the average response.
    """
    ols, varies = data.ols, data.ols.y_squares > 0
    sd = ols.x_sd[ols.x_squares > 0]
    if not (varies.any() and ols.rank > 1 and margin < np.inf) or sd.max() < ALIKE * sd.min():
        return data
    independent = (units_of(data) or data).ols
    (n, p), powers = independent.x.shape, (0.0, 0.5, 1.0)

    def tried(power: float) -> tuple[float, LeastSquares]:
        scaled = independent.scaled(ols.x_sd**power)
        return Ridge.of(scaled, exact=False).evidence[varies].mean() - margin * (power > 0), scaled

    evidence, problems = zip(*in_parallel(tried, powers, n * n * (p + 10 * n), "Scaling"))
    best = int(np.argmax(evidence))
    return (
        data.scaled(powers[best], problems[best] if independent is ols else None) if best else data
    )
