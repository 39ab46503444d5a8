"""Corrections of a tabular model's outputs, from those of training subjects who were held out from its fit.

Class weights alone do not give probabilities for equally common classes: a flexible model memorises its few patients,
and assigns every new subject to the larger class. Slopes are found for many labellings at once, along the first axis.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats
from eegdx.learning.calibration import LEAST_SLOPE, count_independent, trusted_shares
from eegdx.learning.inner_folds import InnerFolds, TooFewSubjectsError
from eegdx.tabular.estimators import classifier_kind, fold_count, leaves_classes_equal

INNER_FOLDS = 3
_NEARLY_EQUAL = 1.2
"""Up to this ratio of class sizes the mean probability leans by about 0.05 at most, which is not worth more fits."""
_LEAST_PROBABILITY = 1e-4
ODDS_IN_WORDS = (
    f"Where one class was over {_NEARLY_EQUAL:g} times as large as another in training, the odds were rescaled to give "
    f"every class the same mean probability in {INNER_FOLDS} inner folds of the training subjects."
)
SHRINKING_IN_WORDS = (
    "The trees' predictions were shrunk towards the training mean, by the slope of the true values on the predictions "
    f"in {INNER_FOLDS} inner folds of the training subjects, times a James-Stein factor."
)
_SLOPE_SD = 2.0
"""Of the normal prior on a slope. It keeps the slope finite where a few subjects are separated perfectly."""
_STEEPEST, _BISECTIONS = 1000.0, 30
_warn_once = cache(log.warning)


class Correction(NamedTuple):
    odds: Sequence[float] | None = None
    """Factors on the classes' probabilities, if they were unequally common in training."""
    shrinkage: Sequence[float] | None = None
    """In regression: the share that is kept of a prediction's distance from the training mean, and that mean."""

    @classmethod
    def fit(cls, held_out: Predictions, data: Dataset) -> Self:
        subjects = list(held_out.subjects)
        weights = data.training_weights()[subjects].to_numpy()
        if not data.target.is_regression:
            return cls(odds=_odds_factors(held_out.outputs, weights))
        values, folds = data.labels[subjects].to_numpy(dtype=float), held_out.fold_numbers
        # Each inner model's own mean leans away from the subjects that it lacked, so it is taken out.
        training_sides = [folds != fold for fold in range(folds.max() + 1)]
        means = np.array([np.average(values[rows], weights=weights[rows]) for rows in training_sides])
        departures = held_out.score - means[folds]
        [share] = trusted_shares(departures[None], values[None], weights, count_independent(data))
        return cls(shrinkage=[float(share), float(np.average(values, weights=weights))])

    def applied(self, outputs: Floats) -> Floats:
        if self.shrinkage:
            share, mean = self.shrinkage
            return mean + share * (outputs - mean)
        return outputs if self.odds is None else _with_odds(outputs, np.asarray(self.odds))


def needs_odds(component: Component | None, data: Dataset) -> bool:
    """Whether probabilities are corrected for unequal classes. None stands for the default trees."""
    if data.target.is_regression:
        return False
    counts = data.labels.value_counts()
    if not counts.max() > _NEARLY_EQUAL * counts.min():
        return False
    if component is None:
        return True
    estimator = component.build()
    return classifier_kind(estimator) == "probability" and leaves_classes_equal(estimator)


@lru_cache(1)  # The estimators that tuning tries then share what is prepared for these folds.
def calibration_folds(data: Dataset, seed: int) -> InnerFolds:
    return InnerFolds(data, INNER_FOLDS, seed, may_divide_sites=True)


@contextmanager
def unless_too_few(data: Dataset, parts: Sequence[Component], seed: int) -> Iterator[None]:
    """Skips a correction if a count shows that `calibration_folds` are too small for `parts`. Other errors pass."""
    try:
        yield
    except (ValueError, UserError) as error:
        is_counted = isinstance(error, TooFewSubjectsError)
        if not is_counted and all(_suffice(train, parts) for train, _ in calibration_folds(data, seed).sides):
            raise
        _warn_once("Too few subjects can be held out to calibrate some predictions.")


def _suffice(data: Dataset, parts: Sequence[Component]) -> bool:
    """Whether there are as many subjects as the parts' settings ask for, and two of each class."""
    needed, needed_per_class = 2, 2
    for part in parts:
        for name, value in part.build().get_params().items():
            setting = name.rpartition("__")[2]
            if setting == "cv":
                needed_per_class = max(needed_per_class, fold_count(value))
            elif setting in ("n_neighbors", "n_components") and isinstance(value, int):
                needed = max(needed, value)
    smallest_class = len(data) if data.target.is_regression else data.labels.value_counts().min()
    return bool(len(data) >= needed and smallest_class >= needed_per_class)


def _odds_factors(probabilities: Floats, weights: Floats) -> list[float]:
    """A factor for each class, under which the weighted mean of these held-out probabilities is the same for all."""
    probabilities, factors = np.maximum(probabilities, _LEAST_PROBABILITY), np.ones(probabilities.shape[1])
    for _ in range(200):
        means = weights @ _with_odds(probabilities, factors) / weights.sum()
        if np.ptp(means) < 1e-12:
            break
        factors /= means
        factors /= factors.max()
    return list(factors.tolist())


def _with_odds(probabilities: Floats, factors: Floats) -> Floats:
    scaled = probabilities * factors
    return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))


def class_slopes(scores: Floats, members: np.ndarray, weights: Floats) -> Floats:
    """The factor that best turns held-out `scores` into logits. Both arrays are (labellings, subjects, classes)."""
    low, high = np.full(len(scores), LEAST_SLOPE), np.full(len(scores), _STEEPEST)
    weighted = scores * weights[..., None]
    for _ in range(_BISECTIONS):
        slopes = np.sqrt(low * high)
        gradients = ((members - softmax(scores * slopes[:, None, None], axis=2)) * weighted).sum(axis=(1, 2))
        rising = gradients > slopes / _SLOPE_SD**2
        low, high = np.where(rising, slopes, low), np.where(rising, high, slopes)
    return low
