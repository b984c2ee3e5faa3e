"""What a result is made of."""

from dataclasses import dataclass, fields

from sigmodels.core.arrays import Array
from sigmodels.data.selection import Census
from sigmodels.data.weighting import Weighting
from sigmodels.formula.design import Design
from sigmodels.inference.estimate import Estimate
from sigmodels.inference.fit import Directions, Fit, Validation
from sigmodels.inference.latent import Latent, Monitor
from sigmodels.inference.quality import Quality
from sigmodels.inference.uncertainty import Uncertainty


@dataclass(frozen=True)
class About:
    """How a fit was made, for its summary."""

    title: str
    selection: str
    alpha: float
    cov_type: str
    scaled: bool
    response_cov: str
    noise_variance: float | None
    design: Design
    weighting: Weighting
    census: Census


@dataclass(frozen=True)
class Snapshot:
    """Every part of a ``Fit``, computed, and with nothing of the training rows in it."""

    estimate: Estimate
    directions: Directions
    quality: Quality
    coefficients: Uncertainty
    means: Uncertainty
    observations: Uncertainty
    latent: Latent
    monitor: Monitor
    se_ratio: Array | None
    validation: Validation | None

    @classmethod
    def of(cls, fit: "Fit | Snapshot") -> "Snapshot":
        """Finish a fit. Cross-validation that was never needed is run only if it is cheap."""
        if isinstance(fit, Snapshot):
            return fit
        parts = {part.name: getattr(fit, part.name) for part in fields(cls)[:-1]}
        return cls(**parts, validation=fit.validation_if_cheap)
