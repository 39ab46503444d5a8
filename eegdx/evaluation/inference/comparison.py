"""Tests for the difference between two models that were tested on the same subjects, and Mantel's test."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from eegdx.data.target import Target
from eegdx.evaluation import weighted
from eegdx.evaluation.inference.intervals import unexplained
from eegdx.evaluation.metrics.scoring import resampled
from eegdx.evaluation.metrics.table import metrics_of
from eegdx.evaluation.predictions import Predictions

_MOST_ORDERS = math.factorial(8)


@dataclass(frozen=True)
class Difference:
    """`first` minus `second`, with its 95% interval and two-sided p-value."""

    first: float
    second: float
    difference: float
    low: float
    high: float
    p_value: float
    test: str


def compare_models(
    first: Sequence[Predictions],
    second: Sequence[Predictions],
    labels: pd.Series,
    target: Target,
    metric: str,
    seed: int,
) -> Difference:
    """By resampling the subjects, or their groups where those are the units.

    Both models have tested the same subjects. Their folds may differ: each is scored in its own, and the test takes the
    larger correction of the two.
    """
    entry = metrics_of(target)[metric]
    samples = [resampled(Predictions.pooled(per_fold), labels, seed) for per_fold in (first, second)]
    units = samples[0].counts.shape[1]
    draws = [entry.values(sample) for sample in samples]
    a, b = float(draws[0][0]), float(draws[1][0])
    # Models that agree on every subject may yet differ on the next, which would move a metric by about this much.
    scale = max(a, b) if math.isinf(entry.limits[1]) else 1
    step = scale / units
    # Overlapping training sets double the variance at chance, as in Nadeau and Bengio's 1/n + 1/(n - 1). A locked test
    # has no overlap to correct, and compares the two fitted models.
    overlap = float(np.mean([unexplained(_signal(sample)) for sample in samples]))
    if not (first[0].owners.any() and second[0].owners.any()):
        overlap *= 1.5  # Under leave-one-out every subject trains every other's model.
    if max(len(first), len(second)) > 1:
        factor, test = 1 + overlap, "corrected bootstrap"
    else:
        factor, test = 1.0, "paired bootstrap"
    error = math.sqrt(factor * pd.Series(draws[0] - draws[1])[1:].var() + step**2)
    student = stats.t(units - 1, scale=error)
    margin = float(student.ppf(0.975))
    reach = 1 if entry.limits == (0, 1) else math.inf  # Two shares differ by at most 1.
    low, high = np.clip([a - b - margin, a - b + margin], -reach, reach).tolist()
    return Difference(a, b, a - b, low, high, float(2 * student.sf(abs(a - b))), test)


def among(per_fold: Sequence[Predictions], subjects: Collection[str]) -> list[Predictions]:
    """The predictions for these subjects alone, of the folds that tested any of them."""
    wanted = set(subjects)
    parts = [part.select(np.array([subject in wanted for subject in part.subjects])) for part in per_fold]
    return [part for part in parts if part.subjects]


def _signal(sample: weighted.Sample) -> float:
    if sample.rows.kind == "value":
        return float(weighted.correlation(sample)[0])
    return float(2 * weighted.auc(sample)[0] - 1)


def mantel(
    first: ArrayLike, second: ArrayLike, method: Literal["pearson", "spearman"] = "pearson", seed: int = 0
) -> tuple[float, float]:
    """The correlation of two symmetric matrices over their pairs, and its one-sided p-value.

    Pairs that share a group are not independent, so the groups are reordered: in every way up to eight groups.
    """
    n_groups = len(np.asarray(first))
    rows, columns = np.triu_indices(n_groups, 1)
    x, y = (np.asarray(matrix, dtype=float)[rows, columns] for matrix in (first, second))
    if not (np.ptp(x) > 0 and np.ptp(y) > 0):
        return math.nan, math.nan
    x, y = (stats.zscore(stats.rankdata(values) if method == "spearman" else values) for values in (x, y))
    square = np.zeros((n_groups, n_groups))
    square[rows, columns] = square[columns, rows] = x
    if math.factorial(n_groups) <= _MOST_ORDERS:
        orders = np.array(list(itertools.permutations(range(n_groups))))
    else:
        orders = np.tile(np.arange(n_groups), (_MOST_ORDERS, 1))
        orders[1:] = np.random.default_rng(seed).permuted(orders[1:], axis=1)
    correlations = square[orders[:, rows], orders[:, columns]] @ y / len(y)
    return float(correlations[0]), float(np.mean(correlations >= correlations[0] - 1e-9))
