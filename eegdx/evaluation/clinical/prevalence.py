"""What a test is worth among people of whom a stated share is ill. A cohort's own share was set by recruitment."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from eegdx.evaluation.inference.intervals import Bounded
from eegdx.evaluation.weighted import Floats


def predictive_values(sensitivity: Bounded, specificity: Bounded, prevalence: float) -> dict[str, Bounded]:
    """By Bayes' rule. Each rises with a likelihood ratio, whose interval it takes over."""
    odds = prevalence / (1 - prevalence)
    return {
        "ppv": _posterior(odds, sensitivity, _complement(specificity)),
        "npv": _posterior(1 / odds, specificity, _complement(sensitivity)),
    }


def at_prevalence(probability: ArrayLike, prevalence: float) -> Floats:
    """A probability that assumes equally common classes, as a risk among people with this prevalence."""
    balanced = np.asarray(probability, dtype=float)
    return np.asarray(balanced * prevalence / (balanced * prevalence + (1 - balanced) * (1 - prevalence)))


def net_benefit(probability: Floats, positive: NDArray[np.bool_], prevalence: float, risks: Floats) -> pd.Series:
    """Vickers and Elkin's net benefit of acting on everyone whose risk at this prevalence reaches each of `risks`."""
    acted = at_prevalence(probability, prevalence)[:, None] >= risks
    hits = prevalence * acted[positive].mean(axis=0)
    false_alarms = (1 - prevalence) * acted[~positive].mean(axis=0)
    return pd.Series(hits - false_alarms * risks / (1 - risks), risks)


def _complement(share: Bounded) -> Bounded:
    value, low, high = share
    return 1 - value, 1 - high, 1 - low


def _posterior(odds: float, right: Bounded, wrong: Bounded) -> Bounded:
    """`right` and `wrong` are how often the result is given rightly and wrongly."""
    if not right[0] + wrong[0] > 0:  # The result was never given, or a class is absent.
        return np.nan, np.nan, np.nan
    low, high = odds * _least_ratio(right, wrong), _least_ratio(wrong, right) / odds
    return odds * right[0] / (odds * right[0] + wrong[0]), low / (1 + low), 1 / (1 + high)


def _least_ratio(top: Bounded, bottom: Bounded) -> float:
    """Donner and Zou's MOVER bound for a ratio, from the intervals of its two independent parts."""
    if not top[1]:
        return 0.0
    product = top[0] * bottom[0]
    upper = top[1] * (2 * top[0] - top[1])
    lower = bottom[2] * (2 * bottom[0] - bottom[2])
    return float(upper / (product + np.sqrt(max(product**2 - upper * lower, 0))))
