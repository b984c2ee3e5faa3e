"""Rows that belong together, turned into rows that are independent.

The model is fitted to every row. Its tests, and the uncertainty of its coefficients, come from
these. Replicates share one response and its error, so only their means are evidence. In other
groups the errors are taken to be equally correlated, and are whitened.
"""

from dataclasses import dataclass

import numpy as np

from sigmodels.crossval.dataset import Dataset, Groups
from sigmodels.crossval.folds import Folds
from sigmodels.inference.error_model import (
    CLEAR_GAIN,
    MAX_CORRELATION,
    ErrorEstimates,
    Likelihood,
    estimate_log_variance,
)
from sigmodels.linalg.arrays import Array, Index, column_squares, squares
from sigmodels.linalg.compress import root_of
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Independent, Rows

STEP = 1e-3  # to which the correlation is found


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
    rho : float
        The correlation of the errors in a group.
    """

    independent: Rows
    x_scale: Array
    design_effect: float
    n_groups: int
    rho: float

    @property
    def replicates(self) -> bool:
        """Whether each group has a single response, so that its mean is all that is kept."""
        return self.rho == 1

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


class Equicorrelated:
    """Rows parted into group means and the rest, which are independent at any correlation."""

    def __init__(self, rows: Rows, constant: Array, codes: Index, power: float) -> None:
        self._rows, self._power, self.sizes = rows, power, np.bincount(codes)
        order, sizes = np.argsort(codes, kind="stable"), self.sizes
        within, constant, starts = rows.all()[order], constant[order], np.cumsum(sizes) - sizes
        unit = constant / np.repeat(np.sqrt(np.add.reduceat(constant**2, starts)), sizes, axis=0)
        self._between = np.add.reduceat(unit * within, starts)
        within -= unit * np.repeat(self._between, sizes, axis=0)
        within *= column_squares(within) > 1e-20 * column_squares(self._between)
        self._varies = bool(within[:, rows.y].any())
        compressible = self._varies and len(within) > rows.width
        self._within = root_of(within) if compressible else within

    def whitened(self, rho: float) -> Rows:
        """Return independent rows; with a correlation of 1, the means alone."""
        means = self._between / np.sqrt(1 - rho + rho * self.sizes)[:, None]
        if rho == 1:
            return self._rows.replaced_by(means, len(means))
        both = np.vstack([means, self._within / np.sqrt(1 - rho)])
        return self._rows.replaced_by(both, self._rows.nobs)

    def most_likely(self) -> tuple[float, float]:
        """Return the correlation of greatest restricted likelihood, and its gain in deviance."""
        if not self._varies:
            return 1.0, np.inf
        from scipy.optimize import minimize_scalar

        likelihood, sizes = Likelihood(self._rows, self._power), self.sizes

        def deviance(rho: float) -> float:
            log_det = np.log(1 - rho + rho * sizes).sum() + np.sum(sizes - 1) * np.log1p(-rho)
            ols = LeastSquares.of(self.whitened(rho)).scaled(likelihood.plain.x_scale)
            return likelihood.deviance(ols, log_det, exact=False)

        if (none := deviance(0.0)) <= deviance(STEP):  # a search is slowest at its bound
            return 0.0, 0.0
        found = minimize_scalar(deviance, bounds=(0, MAX_CORRELATION), options={"xatol": STEP})
        return float(found.x), none - found.fun


def within_groups(a: Array, constant: Array, codes: Index, rho: float) -> Array:
    """Whiten rows whose errors have this correlation in a group; at 1, return the groups' means.

    ``constant`` is the (n, 1) column along which a mean is taken.
    """
    sizes = np.bincount(codes)
    unit = constant / np.sqrt(np.bincount(codes, squares(constant)))[codes, None]
    totals = np.zeros((len(sizes), a.shape[1]))
    np.add.at(totals, codes, unit * a)
    if rho == 1:
        return np.asarray(totals / np.sqrt(sizes)[:, None])
    kept = np.sqrt((1 - rho) / (1 - rho + rho * sizes))
    return np.asarray(a - unit * (totals * (1 - kept[:, None]))[codes])


def estimate_log_variance_of_samples(
    rows: Rows, z: Array, power: float, groups: Groups | None
) -> tuple[Independent, ErrorEstimates]:
    """Estimate g in log P = z g. Replicates share one error, so they count as their mean."""
    if groups is not None and groups.replicates:
        ones = np.ones((len(z), 1))
        means = within_groups(np.hstack([z, rows.all()]), ones, groups.codes, 1.0)
        own = means[:, : z.shape[1]] - means[:, : z.shape[1]].mean(axis=0)
        if np.linalg.matrix_rank(own / z.std(axis=0), 0.1) == z.shape[1]:  # or z is of the scans
            samples = rows.replaced_by(means[:, z.shape[1] :], len(means))
            found = estimate_log_variance(samples, own, power)[1]
            return Independent(np.exp(z @ found.values / 2)), found
    return estimate_log_variance(rows, z, power)


def units_of(data: Dataset) -> Units | None:
    """Return independent rows; or None if there are no groups that could matter."""
    if "units" not in vars(data):  # both the scaling and the tests ask
        vars(data)["units"] = _units(data)
    units: Units | None = vars(data)["units"]
    return units


def _units(data: Dataset) -> Units | None:
    if (groups := data.groups) is None or groups.number == len(codes := groups.codes):
        return None
    if groups.origin == "series" or groups.are_stray(data.ols):
        return None
    parted = Equicorrelated(data.rows, data.constant, codes, data.power)
    (rho, gain), sizes = (1.0, np.inf) if groups.replicates else parted.most_likely(), parted.sizes
    if groups.origin == "fold" and gain < CLEAR_GAIN * data.rows.n_responses:
        return None
    return Units(
        options=data.options,
        power=data.power,
        has_sampling_weights=data.has_sampling_weights,
        independent=parted.whitened(rho),
        x_scale=data.ols.x_scale,
        design_effect=float(1 - rho + rho * (sizes @ sizes) / len(codes)),
        n_groups=len(sizes),
        rho=rho,
    )
