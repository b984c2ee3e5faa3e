"""Outer products of one vector for each mode."""

from functools import reduce

import numpy as np

from sigmodels.linalg.arrays import Array


def mode_vectors(tensor: Array) -> list[Array]:
    """Return each mode's leading singular vector, signed to agree with the tensor."""
    unfoldings = (
        np.moveaxis(tensor, j, 0).reshape(size, -1) for j, size in enumerate(tensor.shape)
    )
    vectors = [np.linalg.svd(matrix, full_matrices=False)[0][:, 0] for matrix in unfoldings]
    vectors = [v * np.sign(v[np.abs(v).argmax()]) for v in vectors]
    vectors[0] = vectors[0] * (np.sign(flat_outer(vectors) @ tensor.ravel()) or 1.0)
    return vectors


def flat_outer(vectors: list[Array]) -> Array:
    """Return the outer product, flattened."""
    return np.asarray(reduce(np.multiply.outer, vectors, np.ones(1)).ravel())
