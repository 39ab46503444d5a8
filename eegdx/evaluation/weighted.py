"""Every metric as a function of how often each subject counts.

Rows are first summed per subject. All bootstrap draws are then a few matrix products, however many epochs there are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegdx.data.target import Target
from eegdx.evaluation.predictions import Kind

CALIBRATION_BINS = 10
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Scored:
    """Rows (subjects or epochs) beside their labels. `owners` gives each row's column in a matrix of counts."""

    kind: Kind
    truth: NDArray[Any]
    outputs: Floats
    predicted: NDArray[Any]
    owners: NDArray[np.intp]
    folds: NDArray[np.intp]
    by_site: bool = False

    @property
    def cross_validated(self) -> bool:
        return bool(self.folds.any())

    def totals(self, counts: Floats, values: Any, cells: Any = 0, n_cells: int = 1) -> Floats:
        """The sum of `values` in each cell under each draw: (draws, n_cells)."""
        weights = np.broadcast_to(values, self.owners.shape)
        sums = np.bincount(self.owners * n_cells + cells, weights, counts.shape[1] * n_cells)
        return counts @ sums.reshape(-1, n_cells)

    def mean(self, counts: Floats, values: Floats) -> Floats:
        return ratio(self.totals(counts, values), self.totals(counts, 1.0))[:, 0]


def all_metrics(rows: Scored, target: Target, counts: Floats) -> dict[str, Floats]:
    """`counts` is (draws, subjects). Each metric has a value per draw, NaN where it is undefined."""
    if target.is_regression:
        return regression_metrics(rows, counts)
    decisions = confusion_metrics(confusion(rows, counts), target)
    return {"auc": auc(rows, counts)} | decisions | _probability_metrics(rows, counts)


def regression_metrics(rows: Scored, counts: Floats) -> dict[str, Floats]:
    errors = rows.predicted - rows.truth
    truth, predicted = rows.truth - rows.truth.mean(), rows.predicted - rows.predicted.mean()
    covariance = rows.mean(counts, truth * predicted) - rows.mean(counts, truth) * rows.mean(counts, predicted)
    spread = _variance(rows, counts, rows.truth)
    return {
        "r2": 1 - ratio(rows.mean(counts, errors**2), spread),
        "mae": rows.mean(counts, np.abs(errors)),
        "r": np.clip(ratio(covariance, np.sqrt(spread * _variance(rows, counts, rows.predicted))), -1, 1),
    }


def confusion(rows: Scored, counts: Floats) -> Floats:
    """Counts of shape (draws, true class, predicted class)."""
    n_classes = rows.outputs.shape[1]
    cells = rows.truth * n_classes + rows.predicted
    return rows.totals(counts, 1.0, cells, n_classes**2).reshape(-1, n_classes, n_classes)


def confusion_metrics(matrices: Floats, target: Target) -> dict[str, Floats]:
    hits = np.diagonal(matrices, axis1=1, axis2=2)
    present, called = matrices.sum(axis=2), matrices.sum(axis=1)
    total = present.sum(axis=1, keepdims=True)
    recall = ratio(hits, present)
    one_against_rest = {
        "sensitivity": recall,
        "specificity": 1 - ratio(called - hits, total - present),
        "precision": ratio(hits, called),
        "f1": ratio(2 * hits, present + called),
    }
    return {
        "balanced_accuracy": recall.mean(axis=1),
        "accuracy": ratio(hits.sum(axis=1), total[:, 0]),
        **{name: value[:, 1] if target.is_binary else value.mean(axis=1) for name, value in one_against_rest.items()},
        "macro_f1": one_against_rest["f1"].mean(axis=1),
        **{f"recall_{name}": recall[:, number] for number, name in enumerate(target.classes)},
    }


def auc(rows: Scored, counts: Floats) -> Floats:
    """Of the positive class, or the mean of each class against the rest."""
    areas = [_class_auc(rows, counts, number) for number in scored_classes(rows.outputs.shape[1])]
    return np.mean(areas, axis=0)


def compared_within(folds: NDArray[np.intp], positive: NDArray[np.bool_], by_site: bool = False) -> NDArray[np.intp]:
    """The groups in which an AUC ranks rows: each fold by itself, since its model has a scale of its own.

    If some fold lacks a side, as under leave-one-out, all rows are one group. Sites are not pooled for that reason,
    since their differences would then count. A site that lacks a side simply has no AUC.
    """
    positives = np.bincount(folds, positive)[folds]
    mixed = (positives > 0) & (positives < np.bincount(folds)[folds])
    return folds if mixed.all() or (by_site and mixed.any()) else np.zeros_like(folds)


def comparisons(rows: Scored, positive: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
    """The rows of each group of `compared_within` that holds both sides."""
    folds = compared_within(rows.folds, positive, rows.by_site)
    return [inside for fold in np.unique(folds) if 0 < positive[inside := folds == fold].mean() < 1]


def equal_class_weights(truth: NDArray[Any]) -> Floats:
    """Weights that sum to 1. Models are trained as if classes were equally common, so probabilities are judged so."""
    counts = np.bincount(truth)
    return np.asarray(1 / counts[truth] / np.count_nonzero(counts))


def squared_errors(rows: Scored) -> Floats:
    n_classes = rows.outputs.shape[1]
    return np.asarray(((rows.outputs - np.eye(n_classes)[rows.truth])[:, scored_classes(n_classes)] ** 2).sum(axis=1))


def scored_classes(n_classes: int) -> range:
    return range(1, 2) if n_classes == 2 else range(n_classes)


def confidence(rows: Scored) -> tuple[Floats, NDArray[np.bool_], NDArray[np.intp]]:
    """The probability that calibration judges (the positive class's, else the highest), its outcome and its bin."""
    judged = np.ones_like(rows.truth) if rows.outputs.shape[1] == 2 else rows.outputs.argmax(axis=1)
    probability = rows.outputs[np.arange(len(judged)), judged]
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], probability)
    return probability, rows.truth == judged, bins


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def known_mean(scores: Floats) -> Floats:
    """Along the last axis, of the scores that are defined."""
    return ratio(np.nansum(scores, axis=-1), np.isfinite(scores).sum(axis=-1).astype(float))


def _variance(rows: Scored, counts: Floats, values: Floats) -> Floats:
    centred = values - values[0]
    square = rows.mean(counts, centred**2)
    variance = square - rows.mean(counts, centred) ** 2
    return np.where(variance > 1e-12 * square, variance, 0.0)  # Rounding must not make a constant vary.


def _class_auc(rows: Scored, counts: Floats, number: int) -> Floats:
    score, positive = rows.outputs[:, number], rows.truth == number
    if positive.all() or not positive.any() or np.isnan(score).any():
        return np.full(len(counts), np.nan)
    inside = comparisons(rows, positive)
    won, pairs = np.sum([_pairs(score[f], positive[f], rows.owners[f], counts) for f in inside], axis=0)
    return ratio(won, pairs)


def _pairs(score: Floats, positive: NDArray[np.bool_], owners: NDArray[np.intp], counts: Floats) -> Floats:
    """The pairs in the right order and all pairs, under each draw, as shares of the pairs that the rows hold."""
    order = np.argsort(score[~positive])
    negatives = score[~positive][order]
    rivals, rival_of_row = np.unique(owners[~positive][order], return_inverse=True)
    leaders, sizes = np.unique(owners[positive], return_counts=True)
    by_owner = score[positive][np.argsort(owners[positive])]
    wins = np.empty((len(leaders), len(rivals)))
    for row, own in enumerate(np.split(by_owner, sizes.cumsum()[:-1])):
        # Along the sorted negatives, the number of this subject's rows above them falls in steps. A tie is half a step.
        steps = np.sort(np.r_[0, negatives.searchsorted(own), negatives.searchsorted(own, "right"), len(negatives)])
        above = np.repeat(np.arange(2 * len(own), -1, -1) / 2, np.diff(steps))
        wins[row] = np.bincount(rival_of_row, above, len(rivals))
    won = (counts[:, leaders] @ wins * counts[:, rivals]).sum(axis=1)
    pairs = (counts[:, leaders] @ sizes) * (counts[:, rivals] @ np.bincount(rival_of_row))
    return np.array([won, pairs]) / (len(by_owner) * len(negatives))


def _probability_metrics(rows: Scored, counts: Floats) -> dict[str, Floats]:
    if rows.kind != "probability":
        return dict.fromkeys(("brier", "calibration_error"), np.full(len(counts), np.nan))
    weights = equal_class_weights(rows.truth)
    probability, outcome, bins = confidence(rows)
    gaps = rows.totals(counts, weights * (probability - outcome), bins, CALIBRATION_BINS)
    total = rows.totals(counts, weights)[:, 0]
    return {
        "brier": ratio(rows.totals(counts, weights * squared_errors(rows))[:, 0], total),
        "calibration_error": ratio(np.abs(gaps).sum(axis=1), total),
    }
