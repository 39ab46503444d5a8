"""How many independent subjects give an interval of a wanted width, by the very intervals that a study reports."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from eegdx.core.errors import require
from eegdx.evaluation.inference import intervals
from eegdx.evaluation.metrics import METRICS, metrics_for
from eegdx.evaluation.weighted import Scored, scored_classes

_FEWEST, _MOST = 10, 10**9
_FOLDS = 5


def subjects_needed(
    metric: str, expected: float, width: float, shares: Sequence[float] = (0.5, 0.5), cross_validated: bool = True
) -> int:
    """The fewest subjects in all, from 10 up, whose 95% interval around the value `expected` is no wider than `width`.

    `shares` are those of the classes, with the positive one last. The study has five folds, or is one test set.
    """
    planned = metrics_for("planning")
    require("metric", metric, metric in planned, f"one of {', '.join(planned)}")
    least, most = METRICS[metric].limits
    require("expected", expected, least <= expected <= most, f"a value from {least} to {most}")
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
    kind = METRICS[metric].interval
    if isinstance(kind, intervals.Wilson):
        counted = [sizes[classes].sum() for classes in kind.denominators(Scored.one_of_each(len(sizes)))]
        low, high = intervals.share_interval(expected, counted, cross_validated)
    elif kind is intervals.newcombe:
        folds = np.ones(_FOLDS) / _FOLDS if cross_validated else np.ones(1)
        cells = [(folds, folds * sizes[k], folds * (subjects - sizes[k])) for k in scored_classes(len(sizes))]
        low, high = intervals.auc_interval(expected, cells, cross_validated)
    elif kind is intervals.fisher:
        low, high = intervals.correlation_interval(expected, subjects, cross_validated)
    else:
        raise ValueError(f"The width of the interval of {metric} does not follow from the number of subjects.")
    return high - low
