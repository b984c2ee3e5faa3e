"""Significance Regression, PLS, PCR and envelopes from R-style formulas."""

from sigmodels import datasets
from sigmodels.comparison import compare
from sigmodels.design.spectra import savgol, snv
from sigmodels.fitting import continuum, envelope, pcr, pls, restricted, sr, sr_factors, stepwise
from sigmodels.results.results import Results, load

__version__ = "0.1.0"

__all__ = [
    "Results",
    "compare",
    "continuum",
    "datasets",
    "envelope",
    "load",
    "pcr",
    "pls",
    "restricted",
    "savgol",
    "snv",
    "sr",
    "sr_factors",
    "stepwise",
]
