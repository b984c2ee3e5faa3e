"""Every argument that the fit functions share, checked before any work is done."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np

Select = Literal["auto", "test", "cv", "onesigma", "aic", "bic", "lrt"]
Robust = Literal["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
CovType = Literal[
    "auto", "small_bias", "linearized", "classical", "mixed", "posterior", "jackknife", Robust
]
Family = Literal["gaussian", "binomial", "poisson"]
Scale = bool | Literal["auto", "pareto"]

ROBUST = get_args(Robust)
COV_KEYWORDS = {
    "cluster": ("groups", "use_correction", "df_correction"),
    "HAC": ("maxlags", "use_correction", "kernel"),
}

# The power of its standard deviation by which each predictor is divided.
POWERS: dict[Scale, float] = {False: 0.0, "auto": 0.0, "pareto": 0.5, True: 1.0}

# What ``update`` can change: choices among the fits already made, and what calls for new ones.
CHOICES = ("ncomp", "select", "alpha", "max_ncomp", "cov_type")
REFITS = ("cv", "scale", "noise_variance", "response_cov", "cov_kwds")


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The arguments of ``sigmodels.sr``, which describes them."""

    own_defaults: ClassVar[bool] = False  # or else those that give R's numbers

    ncomp: int | None = None
    select: Select = "auto"
    alpha: float = 0.10
    max_ncomp: int | None = None
    cv: Any = None
    groups: Any = None
    scale: Scale = False
    weights: Any = None
    sigma: Any = None
    noise_variance: float | None = None
    response_cov: Any = "auto"
    cov_type: CovType = "auto"
    cov_kwds: Mapping[str, Any] | None = None
    subset: Any = None
    missing: Literal["drop", "raise", "impute"] = "drop"
    robust: bool = False
    family: Family = "gaussian"

    @classmethod
    def given(cls, arguments: Mapping[str, Any]) -> Self:
        """Return the options that some arguments come to."""
        return cls(**arguments)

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
        check_choice("missing", self.missing, ("drop", "raise", "impute"))
        check_choice("family", self.family, get_args(Family))
        if not isinstance(self.robust, bool | np.bool_):
            raise TypeError(f"robust must be True or False, not {self.robust!r}")
        check_level(self.alpha)
        self._check_cov_kwds()
        if not isinstance(self.scale, bool | np.bool_):
            check_choice("scale", self.scale, ("auto", "pareto"), ", True or False")
        if self.weights is not None and self.sigma_kind not in (None, "ar1"):
            raise ValueError("weights and sigma both describe the errors' variances; give only one")
        if np.ndim(self.response_cov) != 2:
            check_choice("response_cov", self.response_cov, ("auto", "pooled"), ", or a matrix")
        object.__setattr__(self, "response_cov", deepcopy(self.response_cov))  # safe from edits
        variance = self.noise_variance
        if variance is not None and not (isinstance(variance, Real) and 0 < variance < np.inf):
            raise ValueError(
                f"noise_variance must be one positive number, not {variance!r}; for responses that "
                "differ, give their covariance as response_cov, with noise_variance=1"
            )

    def refuse_unless_normal(self, what: str) -> None:
        """Refuse the options that are about normal errors, for ``what`` has none."""
        if self.robust:
            raise ValueError(f"robust=True judges errors by their sd, which {what} does not have")
        if self.sigma is not None:
            raise ValueError(
                f"the variance of {what} follows from its mean, so there is no sigma; for rows "
                'that are correlated use groups= or cov_type="HAC"'
            )

    def _check_cov_kwds(self) -> None:
        """Check them, and take any ``groups`` among them as the fit's own."""
        keywords, allowed = dict(self.cov_kwds or {}), COV_KEYWORDS.get(self.cov_type, ())
        if unknown := sorted(keywords.keys() - set(allowed)):
            raise ValueError(
                f'cov_type="{self.cov_type}" has no keyword {unknown[0]!r}'
                + f"; it takes {', '.join(allowed)}" * bool(allowed)
            )
        lags = keywords.get("maxlags", 0)
        if isinstance(lags, bool) or not (isinstance(lags, Integral) and int(lags) >= 0):
            raise ValueError(f"maxlags must be a whole number, 0 or more; got {lags!r}")
        check_choice("kernel", keywords.get("kernel", "bartlett"), ("bartlett",))
        if "groups" in keywords:
            groups = keywords.pop("groups")
            same = groups is self.groups or np.array_equal(groups, self.groups)
            if self.groups is not None and not same:
                raise ValueError("the clusters are given twice; pass them as groups= alone")
            object.__setattr__(self, "groups", groups)
        object.__setattr__(self, "cov_kwds", keywords)

    @property
    def published(self) -> bool:
        """Whether the method is to be the paper's, and nothing else."""
        return False

    @property
    def sigma_kind(self) -> str | None:
        """What ``sigma`` is: "ar1", "formula", "variances", "matrix", or None."""
        if self.sigma is None:
            return None
        if isinstance(self.sigma, str):
            return "ar1" if self.sigma == "ar1" else "formula" if "~" in self.sigma else "variances"
        return "matrix" if np.ndim(self.sigma) == 2 else "variances"

    @property
    def response_cov_kind(self) -> str:
        """What ``response_cov`` comes to: "auto", "pooled" or "matrix"."""
        if not isinstance(self.response_cov, str):
            return "matrix"
        return self.response_cov if self.noise_variance is None else "pooled"

    @property
    def reserved(self) -> list[str]:
        """The columns that hold weights, folds and the like, which ``.`` leaves out."""
        given = self.weights, self.sigma, self.cv, self.groups
        return [name for name in given if isinstance(name, str)]

    @property
    def validates(self) -> bool:
        """Whether cross-validation is sure to be needed."""
        asked = self.select in ("cv", "onesigma") or (self.select == "auto" and self.cv is not None)
        return self.ncomp is None and asked

    @property
    def finds_replicates(self) -> bool:
        """Whether to look for rows that belong together. The paper's own method does not."""
        return self.groups is None and not self.published

    def needs_new_fits(self, changes: Mapping[str, Any]) -> bool:
        """Say whether some changes alter the fits or their tests, not only the choice of one."""
        other = self.updated(changes)
        kinds = {self.cov_type, other.cov_type}
        retested = len(kinds) > 1 and (
            self.groups is not None or self.cv is not None or kinds & {*ROBUST}
        )
        return bool(changes.keys() & REFITS or retested)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Return other options. Asking anew for a choice frees a fixed count."""
        changes = dict(changes)
        if unknown := sorted(changes.keys() - {*CHOICES, *REFITS}):
            allowed = ", ".join((*CHOICES, *REFITS, "subset"))
            raise TypeError(f"update cannot change {unknown[0]!r}, only {allowed}")
        if changes.keys() & {"select", "alpha", "max_ncomp"}:
            changes.setdefault("ncomp", None)
        if self.max_ncomp is not None and (changes.get("ncomp") or 0) > self.max_ncomp:
            changes.setdefault("max_ncomp", None)
        if changes.get("cov_type", self.cov_type) != self.cov_type:
            changes.setdefault("cov_kwds", None)
        if "groups" in (changes.get("cov_kwds") or {}):
            changes["groups"] = None
        return replace(self, **changes)


def check_choice(name: str, value: Any, choices: Sequence[str], otherwise: str = "") -> None:
    """Refuse a value that is not one of the choices."""
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} must be one of {listed}{otherwise}; got {value!r}")


def check_level(alpha: float) -> None:
    """Refuse a significance level outside (0, 1)."""
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie strictly between 0 and 1, such as 0.05; got {alpha!r}")
