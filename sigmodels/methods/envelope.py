"""The maximum-likelihood predictor envelope (Cook, Helland and Su, 2013)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from sigmodels.core.arrays import Array, qr_triangle, ratio, stack
from sigmodels.core.method import Method
from sigmodels.core.path import Path
from sigmodels.core.system import Spectra
from sigmodels.methods.envelope_covariance import envelope_covariance
from sigmodels.methods.envelope_search import EnvelopeSearch


@dataclass(frozen=True)
class JointModel:
    """The normal model of X and Y together, in the eigenbasis of X.

    Attributes
    ----------
    s : (m,) array
        The singular values of the principal components that enter the likelihood.
    z, resid : (m, r) and (any, r) arrays
        The responses in and off the range of those components, turned so that Y'Y = I.
    back : (r, responses) array
        Takes them back to the responses as given.
    """

    s: Array
    z: Array
    resid: Array
    back: Array

    @classmethod
    def of(cls, spectra: Spectra, member: int = 0) -> "JointModel":
        """Take one of a batch, reduced by PCA if its likelihood would be unbounded."""
        s = spectra.s[member]
        m = int(np.count_nonzero(s))
        y = np.vstack([spectra.z[member].T[:m], spectra.resid[member].T])
        lengths = np.linalg.norm(y, axis=0)
        u, values, vt = np.linalg.svd(ratio(y, lengths), full_matrices=False)
        r = int(np.sum(values > 1e-9))
        if spectra.df[member] < r:
            m = max((m + spectra.df[member] - r) // 2, 0)
        resid = np.vstack([u[m:, :r], 1e-7 * np.eye(r)])  # keeps an exact fit's likelihood finite
        return cls(s[:m], u[:m, :r], resid, values[:r, None] * vt[:r] * lengths)

    def deviance(self, basis: Array) -> float:
        """Return twice the log likelihood lost, per row, by an envelope with this (m, u) basis."""
        scores, _ = np.linalg.qr(self.s[:, None] * basis)
        left = np.vstack([self.z - scores @ (scores.T @ self.z), self.resid])
        dependence = _log_gram(self.s[:, None] * basis) + _log_gram(basis / self.s[:, None])
        return max(_log_gram(left) - _log_gram(self.resid) + dependence, 0.0)

    def llf(self, basis: Array, nobs: int) -> float:
        """Return the joint log likelihood of an envelope."""
        size = len(self.s) + len(self.back)
        log_det = 2 * np.log(self.s).sum() + _log_gram(self.resid) + _log_gram(self.back.T)
        constant = size * (np.log(2 * np.pi / nobs) + 1)
        return float(-nobs / 2 * (constant + log_det + self.deviance(basis)))

    def n_parameters(self, u: int) -> int:
        """Count the parameters, leaving out the means of X as Renvlp does."""
        m, r = self.z.shape
        return r + r * (r + 1) // 2 + m * (m + 1) // 2 + r * u

    def covariance_root(self, basis: Array, nobs: int) -> Array:
        """Return (L, responses, m) rows whose cross-products are the asymptotic covariance."""
        root = envelope_covariance(self.s, self.z, self.resid, basis, nobs)
        return np.asarray(self.back.T @ np.moveaxis(root, 2, 0))


def _log_gram(columns: Array) -> float:
    """Return log |C'C|, without squaring C."""
    return float(2 * np.log(np.abs(qr_triangle(columns).diagonal())).sum())


def most_likely_subspace(path: Path) -> Iterator[Array]:
    """Yield the basis that minimises log|G'S_(X|Y) G| + log|G'S_X^-1 G|, for u = 1, 2, ..."""
    spectra = path.system.eigenbasis
    batch, width = spectra.s.shape
    models = [JointModel.of(spectra, member) for member in range(batch)]
    if not all(model.z.size for model in models):
        return
    searches = [EnvelopeSearch(model.s, model.z, model.resid) for model in models]
    for u in count(1):
        if all(u > len(model.s) for model in models):
            return
        bases = (search.basis(min(u, len(model.s))) for search, model in zip(searches, models))
        yield stack([stack([basis], width)[0].T for basis in bases])


ENVELOPE = Method(
    "Predictor Envelope",
    most_likely_subspace,
    test="likelihood_ratio",
    dependence="likelihood",
    spectral=True,
    whitens=False,
    nested=False,
    unsigned=True,
    default_selection="bic",
)
