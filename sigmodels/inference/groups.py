"""Rows that belong together, turned into rows that are independent.

The model is fitted to every row. Its tests, and the uncertainty of its coefficients, come from
these. Replicates share one response and its error, so only their means are evidence. In other
groups the errors are taken to be equally correlated, and are whitened.
"""

from dataclasses import dataclass

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.folds import Folds
from sigmodels.inference.error_model import MAX_CORRELATION, Likelihood
from sigmodels.linalg.arrays import Array, column_squares, squares
from sigmodels.linalg.compress import compress_block
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Rows
from sigmodels.linalg.tolerances import EXACT_FIT

CLEAR_GAIN = 6.6  # in deviance: a test at 0.5% of a correlation that is not negative


@dataclass(frozen=True, kw_only=True)
class Units(Dataset):
    """Independent rows that stand for some groups.

    Attributes
    ----------
    independent : Rows
    x_scale : (p,) array
        That of the fit to every row.
    design_effect : float
        The variance of the mean of every row, over what it would be were they independent.
    n_groups : int
    """

    independent: Rows
    x_scale: Array
    design_effect: float
    n_groups: int

    @property
    def rows(self) -> Rows:
        """The independent rows."""
        return self.independent

    unwhitened = rows

    @property
    def folds(self) -> Folds:
        """They are never cross-validated."""
        raise NotImplementedError

    @property
    def log_det(self) -> float:
        """0, since no likelihood is reported from them."""
        return 0.0

    @lazy
    def ols(self) -> LeastSquares:
        """Least squares on them."""
        return LeastSquares.of(self.independent).scaled(self.x_scale)


def units_of(data: Dataset) -> Units | None:
    """Return independent rows; or None if there are no groups, or only folds with no effect."""
    if data.groups is None or (codes := data.groups.codes).max() + 1 == len(codes):
        return None
    from scipy.optimize import minimize_scalar

    rows, sizes = data.rows, np.bincount(codes)
    within = rows.all()[order := np.argsort(codes, kind="stable")]
    starts, constant = np.cumsum(sizes) - sizes, data.constant[order]
    unit = constant / np.repeat(np.sqrt(np.add.reduceat(constant**2, starts)), sizes, axis=0)
    between = np.add.reduceat(unit * within, starts)
    within -= unit * np.repeat(between, sizes, axis=0)
    within *= column_squares(within) > EXACT_FIT**2 * column_squares(between)

    def whitened(rho: float) -> Rows:
        means = between / np.sqrt(1 - rho + rho * sizes)[:, None]
        if rho == 1:
            return rows.replaced_by(means, len(sizes))
        return rows.replaced_by(np.vstack([means, within / np.sqrt(1 - rho)]), rows.nobs)

    def deviance(rho: float) -> float:
        log_det = np.log(1 - rho + rho * sizes).sum() + (rows.nobs - len(sizes)) * np.log1p(-rho)
        return likelihood.deviance(LeastSquares.of(whitened(rho)).scaled(data.ols.x_scale), log_det)

    rho = 1.0
    if (squares(within[:, rows.y].T) > 1e-20 * data.ols.y_squares).any():
        within = compress_block(within).root if len(within) > rows.width else within
        likelihood = Likelihood(rows, data.power)
        found = minimize_scalar(deviance, bounds=(0, MAX_CORRELATION), options={"xatol": 1e-3})
        if (
            data.groups.origin == "fold"
            and deviance(0.0) - found.fun < CLEAR_GAIN * rows.n_responses
        ):
            return None
        rho = float(found.x)
    return Units(
        options=data.options,
        power=data.power,
        independent=whitened(rho),
        x_scale=data.ols.x_scale,
        design_effect=float(1 - rho + rho * (sizes @ sizes) / rows.nobs),
        n_groups=len(sizes),
    )
