import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.utils.base import invsqrtm, logm
from pyriemann.utils.mean import mean_riemann
from pyriemann.utils.tangentspace import upper

from eegdx.features.matrices import as_matrices, as_vectors, inverse_root, logarithm, riemannian_mean


def covariances(size):
    """Of very unequal scale, so that the mean takes several steps."""
    generator = np.random.default_rng(size)
    samples = generator.normal(size=(9, size, size + 2)) * np.exp(generator.normal(size=(9, size, 1)))
    return samples @ samples.mT


@pytest.mark.parametrize("size", [1, 2, 18])
@pytest.mark.parametrize("tolerance", [0.05, 1e-3])
def test_the_mean_is_that_of_pyriemann(size, tolerance):
    matrices = covariances(size)
    assert_allclose(riemannian_mean(matrices, tolerance), mean_riemann(matrices, tol=tolerance), atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 18])
def test_functions_and_vectors_are_those_of_pyriemann(size):
    matrices = covariances(size)
    assert_allclose(logarithm(matrices), logm(matrices), atol=1e-9)
    assert_allclose(inverse_root(matrices), invsqrtm(matrices), atol=1e-9)
    assert_allclose(as_vectors(matrices), upper(matrices))
    assert_allclose(as_matrices(upper(matrices)), matrices)
