"""The normal model of X and Y together, whose likelihood an envelope maximises."""

from dataclasses import dataclass

import numpy as np

from sigmodels.linalg.arrays import DEPENDENT_RESPONSES, Array, qr_triangle, ratio
from sigmodels.methods.envelope.covariance import envelope_covariance
from sigmodels.path.kernel import Eigenbasis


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
    def of(cls, eigenbasis: Eigenbasis, member: int = 0) -> "JointModel":
        """Take one of a batch, reduced by PCA if its likelihood would be unbounded."""
        s = eigenbasis.s[member]
        m = int(np.count_nonzero(s))
        y = np.vstack([eigenbasis.z[member].T[:m], eigenbasis.resid[member].T])
        lengths = np.linalg.norm(y, axis=0)
        u, values, vt = np.linalg.svd(ratio(y, lengths), full_matrices=False)
        r = int(np.sum(values > DEPENDENT_RESPONSES))
        if eigenbasis.df[member] < r:
            m = max((m + eigenbasis.df[member] - r) // 2, 0)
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
