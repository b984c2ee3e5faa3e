"""The covariance of a matrix of coefficients, held in factors rather than as (r p) x (r p)."""

from dataclasses import dataclass, replace

import numpy as np

from sigmodels.linalg.arrays import LOST_IN_SQUARES, Array, ratio, refuse_if_huge, squares, times


@dataclass(frozen=True)
class Covariance:
    """The sum of three parts, for responses c and d.

    - ``correlation[c, d] * basis' diag(sd[c] * sd[d]) basis``;
    - ``correlation[c, d] * null_sd[c] * null_sd[d]`` off the basis, which is then orthonormal;
    - ``signs[l] * outer(terms[l, c], terms[l, d])``, summed over l.

    Attributes
    ----------
    basis, sd : (a, p) and (r, a) arrays
    correlation : (r, r) array
    null_sd : (r,) array
    terms, signs : (L, r, p) and (L,) arrays
    """

    basis: Array
    sd: Array
    correlation: Array
    null_sd: Array
    terms: Array
    signs: Array

    @classmethod
    def kronecker(cls, noise: Array, basis: Array, factors: Array | float = 1.0) -> "Covariance":
        """Return noise (x) basis'basis, with each response's basis rows times its ``factors``."""
        sd, (a, p) = np.sqrt(noise.diagonal()), basis.shape
        correlation = ratio(noise, np.outer(sd, sd))
        np.fill_diagonal(correlation, 1.0)
        by_row = sd[:, None] * np.ones(a) * factors
        return cls(basis, by_row, correlation, 0 * sd, np.zeros((0, len(sd), p)), np.zeros(0))

    @classmethod
    def of_terms(cls, noise: Array, terms: Array) -> "Covariance":
        """Return the cross-products of (L, r, p) terms."""
        return cls.kronecker(noise, np.zeros((0, terms.shape[2]))).plus(terms)

    def plus(self, terms: Array, between: Array | None = None) -> "Covariance":
        """Add terms' ``between`` terms, where the symmetric (L, L) ``between`` is I by default."""
        signs = np.ones(len(terms))
        if between is not None:
            values, vectors = np.linalg.eigh(between)
            terms = np.tensordot(vectors * np.sqrt(np.abs(values)), terms, axes=(0, 0))
            signs = np.sign(values)
        terms, signs = np.concatenate([self.terms, terms]), np.append(self.signs, signs)
        return replace(self, terms=terms, signs=signs)

    def times(self, factors: Array) -> "Covariance":
        """Multiply each response's variances by a factor."""
        sd = np.sqrt(factors)[:, None]
        return replace(
            self, sd=self.sd * sd, null_sd=self.null_sd * sd[:, 0], terms=self.terms * sd
        )

    def variances(self, x: Array | None = None) -> Array:
        """Return the (n, r) variances of x b for (n, p) rows x, or of b itself."""
        along = (self.basis.T if x is None else x @ self.basis.T) ** 2
        variances = along @ (self.sd**2).T
        if self.null_sd.any():
            off = (1.0 if x is None else squares(x)) - along.sum(axis=1)
            variances += np.outer(np.maximum(off, 0.0), self.null_sd**2)
        if len(self.terms):
            terms = self.terms if x is None else times(self.terms, x.T)
            variances += np.tensordot(self.signs, terms**2, axes=1).T
        return np.maximum(variances, 0.0)

    def with_slopes(self, x: Array, c: int, others: list[int]) -> Array:
        """Return the (n, others, p) covariances of response c's x b with other responses' b."""
        along = x @ self.basis.T
        found = times(along[:, None] * self.sd[c] * self.sd[others], self.basis)
        if self.null_sd.any():
            found += (
                (x - along @ self.basis)[:, None] * self.null_sd[c] * self.null_sd[others, None]
            )
        found *= self.correlation[c, others, None]
        own = x @ self.terms[:, c].T * self.signs
        return np.asarray(found + np.tensordot(own, self.terms, axes=1)[:, others])

    def among(self, x: Array, responses: list[int], own: Array) -> Array:
        """Return the (r, n, r, n) covariances of x b, plus errors with the factor ``own``."""
        along = x @ self.basis.T
        off = (x - along @ self.basis) * self.null_sd[responses, None, None]
        parts = np.concatenate([own, self.sd[responses, None] * along, off], axis=2)
        terms = (self.terms @ x.T)[:, responses]
        found = (
            np.tensordot(parts, parts, (2, 2))
            * self.correlation[np.ix_(responses, responses)][:, None, :, None]
        )
        return found + np.tensordot(self.signs[:, None, None] * terms, terms, (0, 0))

    def root(self, contrasts: Array, own: Array) -> Array:
        """Return columns F such that F F' is the covariance of (c, r, p) contrasts.

        To contrast i and response d is added an error with the factor ``own[i, d]``,
        correlated across responses as the rest is. That serves for the fixed columns.
        """
        c, r, p = contrasts.shape
        width = r * (1 + len(self.basis) + p * self.null_sd.any()) + len(self.terms)
        refuse_if_huge("the covariance's factor", (c, int(width)), "ask for fewer terms")
        along = times(contrasts, self.basis.T)
        parts = [own, along * self.sd]
        if self.null_sd.any():
            parts.append((contrasts - times(along, self.basis)) * self.null_sd[:, None])
        mixed = psd_root(self.correlation).T @ np.concatenate(parts, axis=2)
        terms = contrasts.reshape(c, r * p) @ self.terms.reshape(len(self.terms), r * p).T
        root = np.hstack([mixed.reshape(c, -1), terms[:, self.signs > 0]])
        less = terms[:, self.signs < 0]
        return psd_root(root @ root.T - less @ less.T) if less.size else root


def psd_root(matrix: Array) -> Array:
    """Return F with F F' equal to a positive semidefinite matrix."""
    sd = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    values, vectors = np.linalg.eigh(ratio(matrix, np.outer(sd, sd)))
    return np.asarray(
        sd[:, None] * vectors * np.sqrt(values * (values > LOST_IN_SQUARES * len(values)))
    )
