"""Ridge regression, as a method with a single direction: its own coefficients.

Its scores are then the fitted values, which is the "target projection" of chemometrics.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sigmodels.inference.covariance import Covariance
from sigmodels.inference.effective_df import EffectiveDf
from sigmodels.inference.ridge import shrinkage
from sigmodels.linalg.arrays import Array, ratio, squares
from sigmodels.methods.pcr import PCR
from sigmodels.methods.significance import SR
from sigmodels.model.sequence import FitSequence, Method
from sigmodels.path.kernel import Eigenbasis, Regressor
from sigmodels.path.paths import Directions, Fit, Path, ResponseWhitening, Source


class Shrunken(Path):
    """The mean model and then one fit, which is given whole: it is not least squares along it."""

    def __init__(
        self, directions: Directions, source: Source, whitening: ResponseWhitening | None
    ) -> None:
        assert isinstance(source, Eigenbasis)
        super().__init__(directions, source, None)
        self._coef = next(self._directions) @ source.axes

    def reach(self, ncomp: int) -> int:
        """Return 1 at most."""
        return min(ncomp, int(self._coef.any()))

    def coefs(self, counts: Sequence[int]) -> Array:
        """Return the (B, len(counts), r, p) coefficients."""
        return np.asarray(self._coef[:, None] * np.minimum(counts, 1)[:, None, None])

    def weights(self, ncomp: int) -> Array:
        """Return each response's coefficients, at unit length."""
        coef = self._coef[0, :, None][:, : self.reach(ncomp)]
        return ratio(coef, np.sqrt(squares(coef))[..., None])


def ridge_with(penalty: float | None) -> Method:
    """Return the method with this penalty, or with the reference's pair for each response."""

    def tuned(fits: FitSequence) -> Method:
        r = fits.ols.y.shape[1]
        penalties = fits.reference.penalties if penalty is None else np.full((1, r), penalty)
        shown = ", ".join(f"{each:.3g}" for each in np.exp(np.log(penalties).mean(axis=0))[:3])
        chosen = " as given" if penalty is not None else ", by likelihood and held-out error"
        return replace(
            method,
            directions=partial(_coefficients, penalties),
            effective_df=partial(_effective_df, penalties),
            tuning=lambda ncomp: f"penalty {shown}{', ...' * (r > 3)}{chosen}",
        )

    method = replace(
        SR,
        title="Ridge Regression",
        path_type=Shrunken,
        spectral=True,
        whitens=False,
        converges=False,
        shrinks=True,
        selectors={**SR.selectors, "all": lambda fits, options: int(options.max_ncomp != 0)},
        default_selector="all",
        monitored=_axes_kept,
        most_directions=lambda ols: min(ols.rank, 1),
        scaling_margin=0.0 if penalty is None else np.inf,  # a given penalty is in X's own units
    )
    return replace(method, tuned=tuned)


def _coefficients(penalties: Array, fit: Regressor) -> Iterator[Array]:
    """Yield (A + penalty I)^-1 X'y in the eigenbasis. The folds keep the whole fit's penalties."""
    s, z = fit.equations.eigenbasis.s, fit.equations.eigenbasis.z
    yield ratio(shrinkage(s, penalties) * z, s[:, None])


def _axes_kept(fits: FitSequence, fit: Fit) -> Fit:
    """Return as many principal components as the fit has degrees of freedom.

    Off its one direction lies nearly all the variance of X, beside which no fault would show.
    """
    ncomp = max(round(fits.effective_df(fit).df_model.max()), 1)
    return Fit.first(fits.ols, PCR["variance"], None).at(ncomp) if fit.ncomp else fit


def _effective_df(penalties: Array, fit: Fit) -> EffectiveDf:
    s, axes, _ = fit.ols.svd
    kept = shrinkage(s, penalties)
    df_resid = fit.ols.df_resid + squares(1 - kept)
    df_t = ratio(df_resid**2, fit.ols.df_resid + squares((1 - kept) ** 2))
    return EffectiveDf(
        kept.sum(axis=1), df_resid, df_t, lambda noise: Covariance.kronecker(noise, axes, kept / s)
    )
