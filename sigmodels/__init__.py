"""Significance Regression, PLS, PCR and envelopes from R-style formulas."""

from sigmodels import datasets
from sigmodels.comparison import anova, compare
from sigmodels.fitted.families import ClassResults, GeneralizedResults
from sigmodels.fitted.loading import load, upgrade
from sigmodels.fitted.results import Results, _unpickle  # noqa: F401
from sigmodels.fitted.separate import SeparateResults, side_by_side  # noqa: F401
from sigmodels.fitting import (
    continuum,
    envelope,
    pcr,
    pls,
    restricted,
    ridge,
    sparse_pls,
    sr,
    sr_factors,
    stepwise,
)
from sigmodels.formula.spectra import detrend, msc, normalize, savgol, snv
from sigmodels.version import __version__

__all__ = [
    "ClassResults",
    "GeneralizedResults",
    "Results",
    "SeparateResults",
    "__version__",
    "anova",
    "compare",
    "continuum",
    "datasets",
    "detrend",
    "envelope",
    "load",
    "msc",
    "normalize",
    "pcr",
    "pls",
    "restricted",
    "ridge",
    "savgol",
    "snv",
    "sparse_pls",
    "sr",
    "sr_factors",
    "stepwise",
    "upgrade",
]
