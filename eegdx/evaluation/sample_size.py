"""How many independent subjects give an interval of a wanted width, by the very intervals that a study reports."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from eegdx.core.errors import require
from eegdx.evaluation.inference.intervals import auc_interval, correlation_interval, share_interval
from eegdx.evaluation.weighted import scored_classes

PLANNED_METRICS = ("auc", "balanced_accuracy", "sensitivity", "specificity", "r")
_FEWEST, _MOST = 10, 10**9
_FOLDS = 5


def subjects_needed(
    metric: str, expected: float, width: float, shares: Sequence[float] = (0.5, 0.5), cross_validated: bool = True
) -> int:
    """The fewest subjects in all, from 10 up, whose 95% interval around the score `expected` is no wider than `width`.

    `shares` are those of the classes, with the positive one last. The study has five folds, or is one test set.
    """
    require("metric", metric, metric in PLANNED_METRICS, f"one of {', '.join(PLANNED_METRICS)}")
    least = -1 if metric == "r" else 0
    require("expected", expected, least <= expected <= 1, f"a score from {least} to 1")
    check_width(width)
    valid = len(shares) > 1 and min(shares) > 0 and bool(np.isclose(sum(shares), 1))
    require("shares", shares, valid, "a share above 0 for each class, adding up to 1")

    def is_enough(subjects: int) -> bool:
        return planned_width(metric, expected, subjects, shares, cross_validated) <= width

    return _FEWEST + bisect_left(range(_FEWEST, _MOST), True, key=is_enough)


def check_width(width: float) -> None:
    require("width", width, 0.001 <= width < 1, "the interval's whole width, from 0.001 to below 1, such as 0.1")


def planned_width(metric: str, expected: float, subjects: int, shares: Sequence[float], cross_validated: bool) -> float:
    sizes = subjects * np.asarray(shares, dtype=float)
    judged = sizes[list(scored_classes(len(sizes)))]
    if metric == "r":
        low, high = correlation_interval(expected, subjects, cross_validated)
    elif metric == "auc":
        each = np.ones(_FOLDS) / _FOLDS if cross_validated else np.ones(1)
        low, high = auc_interval(expected, [(each, each * m, each * (subjects - m)) for m in judged], cross_validated)
    else:
        counted = {"balanced_accuracy": sizes, "sensitivity": judged, "specificity": subjects - judged}[metric]
        low, high = share_interval(expected, counted, cross_validated)
    return high - low
