"""Tests for the difference between two models that were scored on the same folds, and Mantel's test."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from eegdx.data.target import Target
from eegdx.evaluation import weighted
from eegdx.evaluation.metrics import bootstrap_counts, scored, scores
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold

_MOST_ORDERS = math.factorial(8)


@dataclass(frozen=True)
class Estimate:
    """A difference with its 95% interval and two-sided p-value."""

    difference: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True)
class Difference(Estimate):
    """`difference` is `first` minus `second`."""

    first: float
    second: float
    test: str


def corrected_t_test(differences: ArrayLike, test_to_train: float, repeats: int = 1) -> Estimate:
    """Nadeau and Bengio's test. Folds share training subjects, so their mean varies more than a t-test assumes.

    Repeats bring no new subjects, so they do not shrink that variance. Letting them doubles the false positives.
    """
    values = np.asarray(differences, dtype=float)
    return _estimate(values.mean(), (repeats / len(values) + test_to_train) * values.var(ddof=1), len(values) - 1)


def compare_models(
    first: Sequence[Predictions],
    second: Sequence[Predictions],
    folds: Sequence[Fold],
    labels: pd.Series,
    target: Target,
    metric: str,
    seed: int,
) -> Difference:
    """By the folds' scores where those exist and their differences vary, and else by resampling subjects."""
    if len(folds) > 1 and min(len(fold.test) for fold in folds) > 1:
        per_fold = np.array([[scores(part, labels, target)[metric] for part in parts] for parts in (first, second)])
        differences = per_fold[0] - per_fold[1]
        if np.ptp(differences) > 1e-12:
            share = sum(len(f.test) for f in folds) / sum(len(f.train) + len(f.validation) for f in folds)
            estimate = corrected_t_test(differences, share, len({fold.repeat for fold in folds}))
            return _difference(estimate, per_fold.mean(axis=1), "corrected t-test")
    subjects = pd.Index(sorted({subject for fold in folds for subject in fold.test}))
    counts = np.vstack([np.ones(len(subjects)), bootstrap_counts(len(subjects), seed)])
    draws = []
    for pooled in map(Predictions.pooled, (first, second)):
        rows = replace(scored(pooled, labels), owners=subjects.get_indexer(pd.Index(pooled.subjects)))
        draws.append(weighted.all_metrics(rows, target, counts)[metric])
    differences = pd.Series(draws[0] - draws[1])
    # For n folds of one subject, Nadeau and Bengio's 1/n + 1/(n - 1) is twice the usual variance. A locked test has no
    # overlap to correct, and compares the two fitted models.
    factor, test = (2, "corrected bootstrap") if len(folds) > 1 else (1, "paired bootstrap")
    estimate = _estimate(differences[0], factor * differences[1:].var(), len(subjects) - 1)
    return _difference(estimate, [draws[0][0], draws[1][0]], test)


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


def _estimate(difference: float, variance: float, degrees: int) -> Estimate:
    error = math.sqrt(variance)
    margin = float(stats.t.ppf(0.975, degrees)) * error
    p_value = 2 * stats.t.sf(abs(difference) / error, degrees) if error else float(abs(difference) < 1e-12)
    return Estimate(float(difference), float(difference - margin), float(difference + margin), float(p_value))


def _difference(estimate: Estimate, means: ArrayLike, test: str) -> Difference:
    first, second = np.asarray(means).tolist()
    return Difference(**vars(estimate), first=first, second=second, test=test)
