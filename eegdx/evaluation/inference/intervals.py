"""95% intervals for scores, which hold their level in small samples and near a perfect score.

Resampling fails there: a sample without a mistake has none in any draw. These intervals take the variance that a score
would have at each candidate value, from the number of subjects. `python -m benchmarks.validity` measures them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eegdx.data.target import Target
from eegdx.evaluation import weighted
from eegdx.evaluation.weighted import Floats, Scored

Interval = tuple[float, float]
Bounded = tuple[float, float, float]
"""A value, and the ends of its interval."""
Cells = tuple[Floats, Floats, Floats]
"""For each group in which subjects are compared: its weight, and its numbers of positives and negatives."""

NO_INTERVAL = (np.nan, np.nan)
_Z = 1.96
_SMALL_SAMPLES = 1.25
"""A factor on the variance. Without it, the few values that a small sample can give leave gaps in the coverage."""
_SHARED_TRAINING = 1.1
"""Added to that in cross-validation, where subjects train each other's models. It fades as the signal grows."""


def metric_intervals(rows: Scored, target: Target, draws: Floats) -> dict[str, Interval]:
    """`draws` holds the bootstrap's counts, after a first row of ones."""
    if target.is_regression:
        return _regression(rows, draws)
    values = {name: float(value[0]) for name, value in weighted.all_metrics(rows, target, draws[:1]).items()}
    cells = [_fold_cells(rows, number) for number in weighted.scored_classes(len(target.classes))]
    found = {"auc": auc_interval(values["auc"], cells, rows.cross_validated)} | _decisions(rows, target, values)
    return found | (_probabilities(rows, values) if rows.kind == "probability" else {})


def two_class_intervals(rows: Scored) -> dict[str, Bounded]:
    """Only AUC, sensitivity and specificity, for callers that need them for many thresholds or subgroups."""
    auc = float(weighted.auc(replace(rows, owners=np.zeros_like(rows.owners)), np.ones((1, 1)))[0])
    bounds = NO_INTERVAL if np.isnan(auc) else auc_interval(auc, [_fold_cells(rows, 1)], rows.cross_validated)
    found = {"auc": (auc, *bounds)}
    for name, number in (("sensitivity", 1), ("specificity", 0)):
        own = rows.truth == number
        value = float(np.mean(rows.predicted[own] == number)) if own.any() else np.nan
        found[name] = (value, *share_interval(value, effective_subjects(rows.owners[own]), rows.cross_validated))
    return found


def auc_interval(value: float, classes: Sequence[Cells], cross_validated: bool) -> Interval:
    """Newcombe's score interval (2006, method 5), for a weighted mean of AUCs over cells, and then over classes."""

    def variance(auc: float) -> float:
        shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
        each = [np.sum(weights**2 * (1 + ((m + k) / 2 - 1) * shape) / (m * k)) for weights, m, k in classes]
        # A pair of subjects in the wrong order lowers the AUC of two classes.
        return auc * (1 - auc) * float(np.mean(each)) * min(1, 2 / len(classes))

    return _score_interval(value, variance, cross_validated)


def correlation_interval(value: float, subjects: float, cross_validated: bool, variance: float = 0.0) -> Interval:
    """Fisher's interval. `variance` is an estimate on his scale, which counts where it exceeds the normal theory's."""
    if np.isnan(value):
        return NO_INTERVAL
    if subjects <= 3:
        return -1.0, 1.0
    margin = _Z * np.sqrt(variance_factor(cross_validated, value) * np.fmax(variance, 1 / (subjects - 3)))
    low, high = np.tanh(_fisher(value) + np.array([-margin, margin]))
    return float(min(low, value)), float(max(high, value))


def unexplained(signal: float) -> float:
    """How much of a model rests on the noise in its training set. `signal` is 0 at chance and 1 for a perfect score."""
    return 1 - signal**2 if signal > 0 else 1.0


def effective_subjects(owners: NDArray[np.intp], weights: Floats | None = None) -> float:
    """Kish's count. The rows of one owner, such as epochs, repeats or relatives, are taken to agree."""
    totals = np.bincount(owners, weights)
    return float(totals.sum() ** 2 / (totals**2).sum()) if len(owners) else 0.0


def class_sizes(owners: NDArray[np.intp], positive: NDArray[np.bool_], cells: NDArray[Any]) -> tuple[Floats, Floats]:
    """The subjects of each class, in each of the cells that hold both."""
    sides = (positive, ~positive)
    sizes = np.array([[effective_subjects(owners[side & (cells == c)]) for side in sides] for c in np.unique(cells)])
    m, k = sizes[sizes.all(axis=1)].T
    return m, k


def variance_factor(cross_validated: bool, signal: float) -> float:
    return _SMALL_SAMPLES + cross_validated * _SHARED_TRAINING * unexplained(signal)


def _score_interval(value: float, variance: Callable[[float], float], cross_validated: bool) -> Interval:
    """All values from 0 to 1 from which `value` lies within 1.96 of their own standard errors."""
    if np.isnan(value):
        return NO_INTERVAL

    def bound(outside: float) -> float:
        inside = value
        for _ in range(30):
            middle = (inside + outside) / 2
            if (value - middle) ** 2 <= _Z**2 * variance_factor(cross_validated, 2 * middle - 1) * variance(middle):
                inside = middle
            else:
                outside = middle
        return inside

    return bound(0.0), bound(1.0)


def share_interval(value: float, subjects: ArrayLike, cross_validated: bool) -> Interval:
    """Wilson's interval for a share of `subjects`, or for the mean of several shares."""
    if not (sizes := np.atleast_1d(subjects)).all():
        return NO_INTERVAL
    scale = float(np.sum(1 / sizes)) / len(sizes) ** 2
    return _score_interval(value, lambda share: share * (1 - share) * scale, cross_validated)


def _fold_cells(rows: Scored, number: int) -> Cells:
    folds = weighted.compared_within(rows.folds, rows.truth == number, rows.by_site)
    m, k = class_sizes(rows.owners, rows.truth == number, folds)
    repeats = len(np.unique(rows.owners * (folds.max() + 1) + folds)) / len(np.unique(rows.owners))
    return np.full(len(m), np.sqrt(repeats) / max(len(m), 1)), m, k


def _decisions(rows: Scored, target: Target, values: dict[str, float]) -> dict[str, Interval]:
    def interval(value: float, groups: Sequence[NDArray[np.bool_]]) -> Interval:
        return share_interval(value, [effective_subjects(rows.owners[group]) for group in groups], rows.cross_validated)

    numbers, judged = range(len(target.classes)), weighted.scored_classes(len(target.classes))
    denominators = {
        "balanced_accuracy": [rows.truth == number for number in numbers],
        "accuracy": [np.ones(len(rows.truth), bool)],
        "sensitivity": [rows.truth == number for number in judged],
        "specificity": [rows.truth != number for number in judged],
        "precision": [rows.predicted == number for number in judged],
        "macro_f1": [rows.truth == number for number in numbers],
    } | {f"recall_{name}": [rows.truth == number] for number, name in enumerate(target.classes)}
    found = {name: interval(values[name], groups) for name, groups in denominators.items()}
    if not target.is_binary:
        return found | {"f1": found["macro_f1"]}
    # F1 rises with a plain share: the hits among those who are positive or were called so.
    low, high = interval(values["f1"] / (2 - values["f1"]), [(rows.truth == 1) | (rows.predicted == 1)])
    return found | {"f1": (2 * low / (1 + low), 2 * high / (1 + high))}


def _probabilities(rows: Scored, values: dict[str, float]) -> dict[str, Interval]:
    weights = weighted.equal_class_weights(rows.truth)
    subjects, worst = effective_subjects(rows.owners, weights), 1 if rows.outputs.shape[1] == 2 else 2
    brier, losses = values["brier"] / worst, weighted.squared_errors(rows) / worst
    # The share of a coin's variance that these losses have. Two imagined coins stand for mistakes that were not met.
    spread = weights @ (losses - brier) ** 2 / max(brier * (1 - brier), 1e-12)
    low, high = share_interval(brier, subjects * (subjects + 2) / (subjects * spread + 2), rows.cross_validated)

    probability, outcome, bins = weighted.confidence(rows)
    variances = np.bincount(bins, (weights * (probability - outcome)) ** 2) / (weights**2).sum() / subjects
    # Noise widens the gap in every bin. Perfect probabilities would show a sum of half-normal gaps, of up to this size.
    noise = np.sqrt(2 / np.pi * variances).sum() + _Z * np.sqrt((1 - 2 / np.pi) * variances.sum())
    error = values["calibration_error"]
    lower, upper = share_interval(error, subjects, rows.cross_validated)
    return {"brier": (worst * low, worst * high), "calibration_error": (max(min(lower, error - noise), 0), upper)}


def _regression(rows: Scored, draws: Floats) -> dict[str, Interval]:
    """Each on a scale where it is near normal, with the larger of the bootstrap's variance and a theoretical floor."""
    from scipy.special import stdtrit  # Slow to import, and classes do without it.

    values, subjects = weighted.regression_metrics(rows, draws), effective_subjects(rows.owners)
    spread = stdtrit(max(subjects - 1, 1), 0.975)

    def around(errors: Floats, floor: float, inflation: float) -> Interval:
        if not errors[0] > 0:
            return NO_INTERVAL
        margin = spread * np.sqrt(inflation * max(_variance(np.log(errors[errors > 0])), floor))
        return float(errors[0] * np.exp(-margin)), float(errors[0] * np.exp(margin))

    # Under normal errors, the variances of log(1 - R²) and of log MAE. A model also misses the mean by about 1/n.
    floor = 4 * max(values["r2"][0], 0) / subjects + (2 / subjects) ** 2
    low, high = around(1 - values["r2"], floor, variance_factor(True, values["r"][0]) if rows.cross_validated else 1)
    mae = around(values["mae"], (np.pi / 2 - 1) / subjects, 1 + 0.7 * rows.cross_validated)
    r = correlation_interval(values["r"][0], subjects, rows.cross_validated, _variance(_fisher(values["r"])))
    return {"r2": (1 - high, 1 - low), "mae": mae, "r": r}


def _fisher(r: Any) -> Any:
    return np.arctanh(np.clip(r, -0.9999, 0.9999))


def _variance(draws: Floats) -> float:
    finite = draws[np.isfinite(draws)]
    return float(finite.var()) if len(finite) else 0.0
