"""Functions of symmetric positive definite matrices, on the last two axes.

pyRiemann has these, but importing it brings Matplotlib and scikit-learn, and takes as long as ten fits of a fold.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from eegdx.features.epochs import Array

_MOST_STEPS = 50


def logarithm(matrices: Array) -> Array:
    return _of_eigenvalues(np.log, matrices)


def inverse_root(matrices: Array) -> Array:
    return _of_eigenvalues(lambda values: 1 / np.sqrt(values), matrices)


def riemannian_mean(matrices: Array, tolerance: float) -> Array:
    """Of (matrices, n, n), by gradient descent from their ordinary mean, in the steps that pyRiemann takes."""
    shares = np.full(len(matrices), 1 / len(matrices))
    mean: Array = np.average(matrices, axis=0, weights=shares)
    step, shortest = 1.0, np.inf
    for _ in range(_MOST_STEPS):
        root, whitening = _of_eigenvalues(np.sqrt, mean), inverse_root(mean)
        gradient = np.einsum("m,mij->ij", shares, logarithm(whitening @ matrices @ whitening))
        mean = root @ _of_eigenvalues(np.exp, step * gradient) @ root
        length = float(np.linalg.norm(gradient))
        if step * length < shortest:
            shortest = step * length
            step *= 0.95
        else:
            step *= 0.5
        if min(length, step) <= tolerance:
            break
    return mean


def as_vectors(matrices: Array) -> Array:
    """The upper triangles, weighted so that a vector is as long as its matrix."""
    rows, columns, weights = _triangle(matrices.shape[-1])
    return weights * matrices[..., rows, columns]


def as_matrices(vectors: Array) -> Array:
    """The inverse of `as_vectors`."""
    size = math.isqrt(2 * vectors.shape[-1])
    rows, columns, weights = _triangle(size)
    matrices = np.empty((*vectors.shape[:-1], size, size))
    matrices[..., rows, columns] = matrices[..., columns, rows] = vectors / weights
    return matrices


@cache
def _triangle(size: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Array]:
    rows, columns = np.triu_indices(size)
    return rows, columns, np.where(rows == columns, 1, np.sqrt(2))


def _of_eigenvalues(function: Callable[[Array], Array], matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray(vectors @ (function(values)[..., None] * vectors.mT))
