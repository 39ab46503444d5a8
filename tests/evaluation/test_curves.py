import numpy as np
import pytest
from sklearn.metrics import roc_curve

from eegdx.evaluation.metrics.curves import roc_corners


@pytest.mark.parametrize("levels", [1, 2, 3, 8, 10**6])
def test_the_corners_of_a_roc_curve_are_those_of_scikit_learn(levels):
    generator = np.random.default_rng(levels)
    for size in range(2, 40):
        positive = np.r_[True, False, generator.random(size - 2) < 0.4]
        score = generator.integers(levels, size=size) / levels
        np.testing.assert_array_equal(roc_corners(positive, score), roc_curve(positive, score)[:2])
