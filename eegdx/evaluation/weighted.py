"""The sums from which metrics are made, as functions of how often each subject counts.

Rows are first summed per subject. All bootstrap draws are then a few matrix products, however many epochs there are.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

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
    uncalibrated: Floats | None = None

    @classmethod
    def alone(cls, kind: Kind, truth: NDArray[Any], outputs: Floats, predicted: NDArray[Any]) -> Self:
        """The rows of one test set, under a single owner."""
        dtype = float if kind == "value" else int
        zeros = np.zeros(len(truth), dtype=np.intp)
        return cls(kind, truth.astype(dtype), outputs, predicted.astype(dtype), zeros, zeros)

    @classmethod
    def one_of_each(cls, n_classes: int) -> Self:
        classes = np.arange(n_classes)
        return cls.alone("probability", classes, np.eye(n_classes), classes)

    @property
    def cross_validated(self) -> bool:
        return bool(self.folds.any())

    @property
    def ranking(self) -> Floats:
        return self.outputs if self.uncalibrated is None else self.uncalibrated

    @property
    def n_classes(self) -> int:
        return int(self.outputs.shape[1])

    @property
    def errors(self) -> Floats:
        return self.predicted - self.truth


class Confusion:
    """Matrices of shape (draws, true class, predicted class), and their sums for each draw and class."""

    def __init__(self, matrices: Floats) -> None:
        self.matrices = matrices
        self.hits = np.diagonal(matrices, axis1=1, axis2=2)
        self.present = matrices.sum(axis=2)
        self.called = matrices.sum(axis=1)
        self.total = self.present.sum(axis=1, keepdims=True)
        self.recall = ratio(self.hits, self.present)
        self.specificity = 1 - ratio(self.called - self.hits, self.total - self.present)
        self.precision = ratio(self.hits, self.called)
        self.f1 = ratio(2 * self.hits, self.present + self.called)


class Sample:
    """Rows under several draws. `counts` is (draws, subjects), and by default one draw that takes everyone once."""

    def __init__(self, rows: Scored, counts: Floats | None = None) -> None:
        self.rows = rows
        self.counts = np.ones((1, rows.owners.max(initial=0) + 1)) if counts is None else counts

    def totals(self, values: Any, cells: Any = 0, n_cells: int = 1) -> Floats:
        """The sum of `values` in each cell under each draw: (draws, n_cells)."""
        weights = np.broadcast_to(values, self.rows.owners.shape)
        sums = np.bincount(self.rows.owners * n_cells + cells, weights, self.counts.shape[1] * n_cells)
        return self.counts @ sums.reshape(-1, n_cells)

    def mean(self, values: Floats, weights: Floats | float = 1.0) -> Floats:
        return ratio(self.totals(weights * values), self.totals(weights))[:, 0]

    def variance(self, values: Floats) -> Floats:
        centred = values - values[0]
        square = self.mean(centred**2)
        variance = square - self.mean(centred) ** 2
        return np.where(variance > 1e-12 * square, variance, 0.0)  # Rounding must not make a constant vary.

    @cached_property
    def confusion(self) -> Confusion:
        n_classes = self.rows.n_classes
        cells = self.rows.truth * n_classes + self.rows.predicted
        return Confusion(self.totals(1.0, cells, n_classes**2).reshape(-1, n_classes, n_classes))

    def guessed(self) -> Self:
        """With the confusion matrix of someone who names each class as often as the model does, but at random."""
        shares = self.confusion.matrices[0] / len(self.rows.truth)
        guess = copy(self)
        guess.confusion = Confusion(np.outer(shares.sum(axis=1), shares.sum(axis=0))[None])
        return guess


def auc(sample: Sample) -> Floats:
    """Of the positive class, or the mean of each class against the rest."""
    areas = [_class_auc(sample.rows, sample.counts, number) for number in scored_classes(sample.rows.n_classes)]
    return np.mean(areas, axis=0)


def correlation(sample: Sample) -> Floats:
    rows = sample.rows
    truth = rows.truth - rows.truth.mean()
    predicted = rows.predicted - rows.predicted.mean()
    covariance = sample.mean(truth * predicted) - sample.mean(truth) * sample.mean(predicted)
    spread = np.sqrt(sample.variance(rows.truth) * sample.variance(rows.predicted))
    return np.clip(ratio(covariance, spread), -1, 1)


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
    groups = [folds == fold for fold in np.unique(folds)]
    return [inside for inside in groups if 0 < positive[inside].mean() < 1]


def equal_class_weights(truth: NDArray[Any]) -> Floats:
    """Weights that sum to 1. Models are trained as if classes were equally common, so probabilities are judged so."""
    counts = np.bincount(truth)
    return np.asarray(1 / counts[truth] / np.count_nonzero(counts))


def squared_errors(rows: Scored) -> Floats:
    misses = rows.outputs - np.eye(rows.n_classes)[rows.truth]
    return np.asarray((misses[:, scored_classes(rows.n_classes)] ** 2).sum(axis=1))


def scored_classes(n_classes: int) -> range:
    return range(1, 2) if n_classes == 2 else range(n_classes)


def confidence(rows: Scored) -> tuple[Floats, NDArray[np.bool_], NDArray[np.intp]]:
    """The probability that calibration judges (the positive class's, else the highest), its outcome and its bin."""
    judged = np.ones_like(rows.truth) if rows.n_classes == 2 else rows.outputs.argmax(axis=1)
    probability = rows.outputs[np.arange(len(judged)), judged]
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], probability)
    return probability, rows.truth == judged, bins


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def known_mean(scores: Floats) -> Floats:
    """Along the last axis, of the metrics that are defined."""
    return ratio(np.nansum(scores, axis=-1), np.isfinite(scores).sum(axis=-1).astype(float))


def _class_auc(rows: Scored, counts: Floats, number: int) -> Floats:
    score, positive = rows.ranking[:, number], rows.truth == number
    if positive.all() or not positive.any() or np.isnan(score).any():
        return np.full(len(counts), np.nan)
    groups = comparisons(rows, positive)
    by_group = [_pairs(score[inside], positive[inside], rows.owners[inside], counts) for inside in groups]
    won, pairs = np.sum(by_group, axis=0)
    return ratio(won, pairs)


def _pairs(score: Floats, positive: NDArray[np.bool_], owners: NDArray[np.intp], counts: Floats) -> Floats:
    """The pairs in the right order and all pairs, under each draw, as shares of the pairs that the rows hold."""
    order = np.argsort(score[~positive])
    negatives = score[~positive][order]
    rivals, rival_of_row = np.unique(owners[~positive][order], return_inverse=True)
    leaders, sizes = np.unique(owners[positive], return_counts=True)
    by_owner = score[positive][np.argsort(owners[positive])]
    wins = np.empty((len(leaders), len(rivals)))
    for row, scores in enumerate(np.split(by_owner, sizes.cumsum()[:-1])):
        # Along the sorted negatives, the number of this subject's rows above them falls in steps. A tie is half a step.
        steps = np.r_[0, negatives.searchsorted(scores), negatives.searchsorted(scores, "right"), len(negatives)]
        above = np.repeat(np.arange(2 * len(scores), -1, -1) / 2, np.diff(np.sort(steps)))
        wins[row] = np.bincount(rival_of_row, above, len(rivals))
    won = (counts[:, leaders] @ wins * counts[:, rivals]).sum(axis=1)
    pairs = (counts[:, leaders] @ sizes) * (counts[:, rivals] @ np.bincount(rival_of_row))
    return np.array([won, pairs]) / (len(by_owner) * len(negatives))
