"""Choosing how to scale the predictors, by how likely ridge regression makes the responses."""

from typing import TypeVar

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.inference.groups import units_of
from sigmodels.inference.ridge import Ridge
from sigmodels.linalg.leading import Leading
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.threads import in_parallel

Data = TypeVar("Data", bound=Dataset)
Problem = TypeVar("Problem", bound=LeastSquares)

POWERS = (0.0, 0.5, 1.0)
ALIKE = 1.5  # standard deviations within this factor of each other are not worth evening out


def most_likely_scaling(data: Data, margin: float) -> Data:
    """Return the data with the g for which X / sd^g has the greatest marginal likelihood.

    X is left alone unless another wins by ``margin``, in the log and for the average response.
    """
    ols, varies = data.ols, data.ols.y_squares > 0
    sd = ols.x_sd[ols.x_squares > 0]
    if not (varies.any() and len(sd) > 1 and margin < np.inf) or sd.max() < ALIKE * sd.min():
        return data
    independent = units_of(data) or data

    def best_for(problem: Problem) -> tuple[float, Problem, Ridge]:
        def tried(power: float) -> tuple[float, Problem, Ridge]:
            scaled = problem.scaled(ols.x_sd**power)
            return power, scaled, Ridge.of(scaled, exact=False)

        n, p = problem.rank, ols.x.shape[1]
        found = in_parallel(tried, POWERS, n * n * (p + 10 * n), "Scaling")
        return max(found, key=lambda each: each[2].evidence[varies].mean() - margin * (each[0] > 0))

    if (leading := Leading.sketch(independent.ols)) is not None:
        power, leading, ridge = best_for(leading)
        if leading.serves(ridge.penalty[varies]):
            return data.scaled(power, None) if power else data
    if independent.ols.rank < 2:
        return data
    power, scaled, _ = best_for(independent.ols)
    return data.scaled(power, scaled if independent is data else None) if power else data
