"""Partial least squares: the paper's appendix B, and de Jong's SIMPLS."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigmodels.inference.effective_df import by_finite_differences
from sigmodels.linalg.arrays import Array, ratio
from sigmodels.methods.significance import SR
from sigmodels.model.sequence import Method
from sigmodels.path.kernel import Regressor
from sigmodels.path.paths import Separate


def nipals(fit: Regressor) -> Iterator[Array]:
    """Yield the w whose score has most covariance with a unit mix of the residuals."""
    while True:
        yield leading_combination(fit.gradient) @ fit.gradient


def simpls(fit: Regressor) -> Iterator[Array]:
    """Yield the w of most covariance with Y among those whose scores are orthogonal."""
    cross = fit.equations.cross
    loadings = cross[:, :0]
    while True:
        yield leading_combination(cross) @ cross
        new = _off(_off(fit.loading, loadings), loadings)
        new = ratio(new, np.linalg.norm(new, axis=-1, keepdims=True))
        loadings = np.concatenate([loadings, new], axis=1)
        # X'Y and the gradient differ by loadings alone, and the gradient carries less rounding.
        cross = _off(_off(fit.gradient, loadings), loadings)


def leading_combination(rows: Array) -> Array:
    """Return the (B, 1, r) unit vector c that makes c' ``rows`` longest."""
    if rows.shape[1] <= rows.shape[2]:
        c = np.linalg.eigh(rows @ rows.mT)[1][:, :, -1:].mT
    else:  # with many responses, the other product is the smaller
        c = (rows @ np.linalg.eigh(rows.mT @ rows)[1][:, :, -1:]).mT
        c = ratio(c, np.linalg.norm(c, axis=-1, keepdims=True))
    largest = np.take_along_axis(c, np.abs(c).argmax(axis=-1, keepdims=True), axis=-1)
    return np.asarray(c * np.sign(largest))


def _off(vectors: Array, basis: Array) -> Array:
    return vectors - (vectors @ basis.mT) @ basis


def partial_least_squares(variant: str, n_responses: int) -> Method:
    """Return a variant of PLS. With one response they are all Significance Regression."""
    title = {"nipals": "NIPALS", "simpls": "SIMPLS", "oat": "one response at a time"}[variant]
    pls = replace(SR, title=f"Partial Least Squares ({title})", whitens=False)
    if n_responses == 1:
        return pls
    if variant == "oat":
        return replace(pls, path_type=Separate)
    directions = nipals if variant == "nipals" else simpls
    return replace(pls, directions=directions, effective_df=by_finite_differences, converges=False)
