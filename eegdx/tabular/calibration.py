"""How far to trust a model's scores, judged by those of training subjects who were held out from its fit.

Slopes and shares are found for many labellings at once, along the first axis.
"""

import numpy as np
from scipy.special import softmax

from eegdx.data.dataset import Dataset
from eegdx.evaluation.weighted import Floats, ratio

LEAST_SLOPE = 0.05
"""A model with no evidence says next to nothing, but it still ranks the subjects, and never in reverse."""
_SLOPE_SD = 2.0
"""Of the normal prior on a slope. It keeps the slope finite where a few subjects are separated perfectly."""
_STEEPEST, _BISECTIONS = 1000.0, 30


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


def trusted_shares(predicted: Floats, values: Floats, weights: Floats, independent: int) -> Floats:
    """The share of a prediction's distance from the mean that is kept, from `LEAST_SLOPE` to 1.

    It is the slope of the true `values` on the held-out predictions, times the James-Stein factor 1 - 1/t², since a
    slope that is estimated from `independent` people is partly luck.
    """
    predicted, values = (each - np.average(each, axis=1, weights=weights)[:, None] for each in (predicted, values))
    shared, spread = (predicted * values) @ weights, np.square(predicted) @ weights
    explained = ratio(shared**2, spread * (np.square(values) @ weights))
    luck = ratio(1 - explained, explained * max(independent - 2, 1))
    return np.clip(np.nan_to_num(ratio(shared, spread) * np.maximum(1 - luck, 0)), LEAST_SLOPE, 1)


def count_independent(data: Dataset) -> int:
    """A person or a family is one observation. A site is held out whole, but each of its people counts."""
    units = data.grouping.units(data.subjects)
    return len(data) if units is None else len(np.unique(units[:, 0]))
