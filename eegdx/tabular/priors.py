"""Probabilities that assume equally common classes.

Class weights are not enough. A flexible model memorises its few patients, and assigns every new subject to the larger
class. So its odds are corrected by its predictions for subjects who were held out from the fold's training set.
"""

import numpy as np
import pandas as pd

from eegdx.evaluation.weighted import Floats

INNER_FOLDS = 3
_NEARLY_EQUAL = 1.2
"""Up to this ratio of class sizes the mean probability leans by about 0.05 at most, which is not worth more fits."""
_LEAST_PROBABILITY = 1e-4
ODDS_IN_WORDS = (
    f"Where one class was over {_NEARLY_EQUAL:g} times as large as another in training, the odds were rescaled to give "
    f"every class the same mean probability in {INNER_FOLDS} inner folds of the training subjects."
)


def are_unequal(labels: pd.Series) -> bool:
    counts = labels.value_counts()
    return bool(counts.max() > _NEARLY_EQUAL * counts.min())


def odds_factors(probabilities: Floats, weights: Floats) -> list[float]:
    """A factor for each class, under which the weighted mean of these held-out probabilities is the same for all."""
    probabilities, factors = np.maximum(probabilities, _LEAST_PROBABILITY), np.ones(probabilities.shape[1])
    for _ in range(200):
        means = weights @ with_odds(probabilities, factors) / weights.sum()
        if np.ptp(means) < 1e-12:
            break
        factors /= means
        factors /= factors.max()
    return list(factors.tolist())


def with_odds(probabilities: Floats, factors: Floats) -> Floats:
    scaled = probabilities * factors
    return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))
