"""Data to try the methods on."""

from sigmodels.datasets.meat import tecator
from sigmodels.datasets.simulation import Simulation, simulate

__all__ = ["Simulation", "simulate", "tecator"]
