"""Null distributions. Only ``scipy.special`` is used, since ``scipy.stats`` is slow to import."""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.linalg.arrays import TINY, Array
from sigmodels.options import check_level


def t_quantile(alpha: float, df: Array) -> Array:
    """Return the two-sided critical value of t; infinite df give the normal's."""
    check_level(alpha)
    return np.asarray(-scipy.special.stdtrit(np.minimum(df, 1e12), alpha / 2))


def t_pvalue(t: Array, df: Array) -> Array:
    """Return the two-sided p-value of t."""
    return np.asarray(2 * scipy.special.stdtr(np.minimum(df, 1e12), -np.abs(t)))


@dataclass(frozen=True)
class ScaledF:
    """The distribution of ``scale`` times F(``df``, ``error_df``); the latter may be infinite."""

    scale: float
    df: float
    error_df: float

    def sf(self, x: float) -> float:
        """Return the upper tail probability."""
        if np.isinf(self.error_df):
            return float(scipy.special.chdtrc(self.df, x / self.scale * self.df))
        return float(scipy.special.fdtrc(self.df, self.error_df, x / self.scale))

    def isf(self, alpha: float) -> float:
        """Return the critical value."""
        check_level(alpha)
        if np.isinf(self.error_df):
            return float(self.scale * scipy.special.chdtri(self.df, alpha) / self.df)
        return float(self.scale * scipy.special.fdtri(self.df, self.error_df, 1 - alpha))


def hotelling_lawley(r: int, q: float, nu: float) -> ScaledF:
    """Return McKeon's F for nu tr(H E^-1), with r responses and q and nu degrees of freedom."""
    if r == 1 or np.isinf(nu):
        return ScaledF(r * q, r * q, nu)
    if nu <= r + 3:  # the variance that McKeon matches is infinite; Pillai and Samson's F is not
        s = min(r, q)
        b = max(s * (nu - r - 1) + 2, 1.0)
        return ScaledF(nu * s * r * q / b, r * q, b)
    spread = (nu + q - r - 1) * (nu - 1) / ((nu - r - 3) * (nu - r))
    return _matched_f(r * q * nu / (nu - r - 1), r * q, spread)


def correlated_f_sum(r: int, effective: float, q: float, nu: float) -> ScaledF:
    """Approximate the sum of r variables q F(q, nu), worth ``effective`` independent ones."""
    if nu <= 4:  # no variance to match, so take the worst case: they are all the same
        return ScaledF(r * q, q, nu)
    relative_variance = 2 * (q + nu - 2) / (q * (nu - 4) * effective)
    return _matched_f(r * q * nu / (nu - 2), q * effective, relative_variance * q * effective / 2)


def _matched_f(mean: float, a: float, spread: float) -> ScaledF:
    """Return the scaled F(a, b) with this mean and a variance of 2 spread mean^2 / a."""
    b = 4 + (a + 2) / (spread - 1)
    return ScaledF(mean * (b - 2) / b, a, b)


def wilks_sf(statistic: float, r: int, q: int, nu: float) -> float:
    """Return the tail of minus the log of Wilks' lambda, by Rao's F."""
    power = np.sqrt((r**2 * q**2 - 4) / (r**2 + q**2 - 5)) if r * q > 2 else 1.0
    df = (nu - (r - q + 1) / 2) * power - r * q / 2 + 1
    return float(scipy.special.betainc(df / 2, r * q / 2, np.exp(-statistic / power)))


def roy_sf(root: float, r: int, q: int, nu: float) -> float:
    """Return the tail of Roy's largest root of nu H E^-1, by Johnstone's (2008) limit."""
    if min(r, q) == 1:
        return hotelling_lawley(r, q, nu).sf(root)
    total = nu + q - 1
    gamma = 2 * np.arcsin(np.sqrt((min(r, q) - 0.5) / total))
    phi = 2 * np.arcsin(np.sqrt((max(r, q) - 0.5) / total))
    centre = 2 * np.log(np.tan((phi + gamma) / 2))
    cube = 16 / (total**2 * np.sin(phi + gamma) ** 2 * np.sin(phi) * np.sin(gamma))
    return float(_tracy_widom_sf((np.log(max(root / nu, TINY)) - centre) / np.cbrt(cube)))


def wishart_root_sf(root: float, r: int, q: int, nu: float) -> float:
    """Return the tail of the largest root of H / s^2, with s^2 on ``nu`` degrees of freedom."""
    if min(r, q) == 1:
        return ScaledF(r * q, r * q, nu).sf(root)
    a, b = np.sqrt(r - 0.5), np.sqrt(q - 0.5)
    variances = 1.0 if np.isinf(nu) else scipy.special.chdtri(nu, (np.arange(200) + 0.5) / 200) / nu
    standard = (root * variances - (a + b) ** 2) / ((a + b) * np.cbrt(1 / a + 1 / b))
    return float(np.mean(_tracy_widom_sf(standard)))


def _tracy_widom_sf(x: Array) -> Array:
    """Use the shifted gamma with the first three moments of the Tracy-Widom law."""
    mean, variance, skewness = -1.2065335746, 1.6077810346, 0.2934645241
    shape, scale = 4 / skewness**2, np.sqrt(variance) * skewness / 2
    return np.asarray(scipy.special.gammaincc(shape, np.maximum((x - mean) / scale + shape, 0)))
