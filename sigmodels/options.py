"""The fit functions' options, checked before any work is done."""

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
import pandas as pd

from sigmodels.core.method import Method
from sigmodels.design.row_arguments import cholesky
from sigmodels.inference.distributions import check_level
from sigmodels.inference.fit import Select, Settings
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.uncertainty import CovType


@dataclass(frozen=True)
class Options:
    """The options that ``Results.update`` can change; see ``sigmodels.sr``."""

    ncomp: int | None = None
    select: Select = "auto"
    alpha: float = 0.10
    max_ncomp: int | None = None
    scale: bool = False
    noise_variance: float | None = None
    response_cov: Any = "auto"
    cov_type: CovType = "auto"

    def __post_init__(self) -> None:
        for name in ("ncomp", "max_ncomp"):
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, Integral)):
                raise TypeError(f"{name} must be a whole number or None, not {value!r}")
            if value is not None and value < 0:
                raise ValueError(f"{name} must be 0 or more, not {value}")
        if self.ncomp is not None and self.max_ncomp is not None and self.ncomp > self.max_ncomp:
            raise ValueError(f"ncomp={self.ncomp} is more than max_ncomp={self.max_ncomp}")
        check_choice("select", self.select, get_args(Select))
        check_choice("cov_type", self.cov_type, get_args(CovType))
        check_level(self.alpha)
        if not isinstance(self.scale, bool | np.bool_):
            raise TypeError(f"scale must be True or False, not {self.scale!r}")
        if np.ndim(self.response_cov) != 2:
            check_choice("response_cov", self.response_cov, ("auto", "pooled"), ", or a matrix")
        object.__setattr__(self, "response_cov", deepcopy(self.response_cov))  # safe from edits
        variance = self.noise_variance
        if variance is not None and not (isinstance(variance, Real) and 0 < variance < np.inf):
            raise ValueError(
                f"noise_variance must be one positive number, not {variance!r}; for responses that "
                "differ, give their covariance as response_cov, with noise_variance=1"
            )

    @property
    def response_cov_kind(self) -> str:
        """What ``response_cov`` comes to: "auto", "pooled" or "matrix"."""
        if not isinstance(self.response_cov, str):
            return "matrix"
        return self.response_cov if self.noise_variance is None else "pooled"

    def updated(self, changes: Mapping[str, Any]) -> "Options":
        """Return other options. Asking anew for a choice frees a fixed count."""
        allowed, changes = [part.name for part in fields(self)], dict(changes)
        if unknown := sorted(changes.keys() - set(allowed)):
            raise TypeError(f"update cannot change {unknown[0]!r}, only cv, {', '.join(allowed)}")
        if changes.keys() & {"select", "alpha", "max_ncomp"}:
            changes.setdefault("ncomp", None)
        if self.max_ncomp is not None and (changes.get("ncomp") or 0) > self.max_ncomp:
            changes.setdefault("max_ncomp", None)
        return replace(self, **changes)

    def settings(self, method: Method) -> Settings:
        """Return the choices to be made of a method's work."""
        if self.select == "lrt" and method.test != "likelihood_ratio":
            raise ValueError('select="lrt" is for envelope; use select="test"')
        return Settings(self.ncomp, self.select, self.alpha, self.max_ncomp, self.cov_type)

    def noise_model(self, responses: Sequence[Hashable]) -> NoiseModel:
        """Return what is assumed of the errors of these responses."""
        r, given = len(responses), self.response_cov
        if self.response_cov_kind != "matrix":
            pooled = r == 1 or self.response_cov_kind == "pooled"
            return NoiseModel(np.eye(r) if pooled else None, self.noise_variance)
        if isinstance(given, pd.DataFrame) and set(given.index) == set(given.columns) == set(
            responses
        ):
            given = given.loc[list(responses), list(responses)]
        shape = np.array(given, dtype=float)
        if shape.shape != (r, r):
            raise ValueError(f"response_cov has shape {shape.shape}, but there are {r} responses")
        cholesky(shape, "response_cov")
        return NoiseModel(shape, self.noise_variance)


def check_choice(name: str, value: Any, choices: Sequence[str], otherwise: str = "") -> None:
    """Refuse a value that is not one of the choices."""
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} must be one of {listed}{otherwise}; got {value!r}")
