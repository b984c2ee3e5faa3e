"""Significance Regression, PLS, PCR and envelopes from R-style formulas."""

from sigmodels import datasets
from sigmodels.comparison import anova, compare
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
from sigmodels.results.classes import ClassResults
from sigmodels.results.generalized import GeneralizedResults
from sigmodels.results.loading import _unpickle, load, upgrade  # noqa: F401
from sigmodels.results.results import Results
from sigmodels.results.separate import SeparateResults, side_by_side  # noqa: F401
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
