"""The deliberately hard regression problems of the paper's appendix D."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmodels.linalg.arrays import Array


@dataclass(frozen=True)
class Simulation:
    """One simulated problem.

    Attributes
    ----------
    train, test : DataFrame
        Columns ``y1, ...`` and ``x1, ...``. The test responses have no noise.
    coef : DataFrame
        The true coefficients, with a column for each response. There is no intercept.
    formula : str
        All the responses on all the predictors.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    coef: pd.DataFrame
    formula: str


def simulate(
    n_train: int = 30,
    n_test: int = 100,
    n_inputs: int = 10,
    n_outputs: int = 4,
    *,
    n_independent: int = 3,
    decades: float = 5.0,
    noise: float = 0.5,
    seed: int | np.random.Generator | None = None,
) -> Simulation:
    """Draw a problem from the paper's simulation study; the defaults are the paper's.

    The spreads of the inputs' principal components, and the coefficients on them, are drawn
    independently and evenly in order of magnitude. So some large variances barely matter.

    Parameters
    ----------
    n_train, n_test, n_inputs, n_outputs : int
        The sizes.
    n_independent : int
        The number of inputs left unrotated, and so independent of the rest.
    decades : float
        The orders of magnitude that spreads and coefficients cover.
    noise : float
        The errors' standard deviation. The test responses have a root mean square of 1.
    seed : int or Generator, optional

    Returns
    -------
    Simulation

    Examples
    --------
    >>> import sigmodels as sg
    >>> problem = sg.datasets.simulate(seed=0)
    >>> problem.formula, problem.train.shape
    ('y1 + ... + y4 ~ x1 + ... + x10', (30, 14))
    """
    if min(n_train, n_test, n_inputs, n_outputs) < 1 or not 0 <= n_independent <= n_inputs:
        raise ValueError("the sizes must be positive, and n_independent from 0 to n_inputs")
    rng = np.random.default_rng(seed)
    spreads = 10 ** rng.uniform(0, decades, n_inputs)
    effects = 10 ** rng.uniform(0, decades, (n_inputs, n_outputs))
    rotation = np.eye(n_inputs)
    u, _, vt = np.linalg.svd(rng.uniform(size=(n_inputs - n_independent,) * 2))
    rotation[n_independent:, n_independent:] = u @ vt.T

    x_train, x_test = (
        rng.standard_normal((n, n_inputs)) * spreads @ rotation for n in (n_train, n_test)
    )
    coef = rotation.T @ effects
    coef /= np.sqrt(np.mean((x_test @ coef) ** 2))
    y_train = x_train @ coef + noise * rng.standard_normal((n_train, n_outputs))

    inputs, outputs = (
        [f"{letter}{j + 1}" for j in range(n)] for letter, n in (("x", n_inputs), ("y", n_outputs))
    )

    def frame(x: Array, y: Array) -> pd.DataFrame:
        return pd.DataFrame(np.hstack([y, x]), columns=outputs + inputs)

    formula = " ~ ".join(
        " + ... + ".join(dict.fromkeys([side[0], side[-1]])) for side in (outputs, inputs)
    )
    return Simulation(
        frame(x_train, y_train),
        frame(x_test, x_test @ coef),
        pd.DataFrame(coef, inputs, outputs),
        formula,
    )
