"""Scores within strata, and their distribution when labels are shuffled within those strata.

With everyone in one stratum these are the ordinary scores, and the shuffles test against chance.
"""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from eegdx.evaluation.metrics import bootstrap_counts
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.strata import Codes
from eegdx.evaluation.weighted import Floats, ratio, scored_classes

Metric = Literal["auc", "balanced_accuracy", "accuracy", "r2", "r"]
_AT_ONCE = 200


def shuffled(labels: pd.Series, groups: pd.Series, seed: int, number: int) -> pd.Series:
    """The `number`th shuffle of labels within strata. Subjects in no stratum keep theirs."""
    groups = groups.sort_index()
    [order] = _orders(groups.to_numpy(), 1, np.random.default_rng([seed, number]))
    result = labels.copy()
    result.loc[groups.index] = labels.loc[groups.index].to_numpy()[order]
    return result


def score_within(predictions: Predictions, labels: pd.Series, groups: pd.Series, metric: Metric) -> float:
    """`auc` and `r` compare subjects of the same stratum only. Subjects in no stratum are left out."""
    rows, owners = _rows(predictions, groups)
    truth = labels.loc[groups.index].to_numpy(dtype=float)
    return float(_scores(predictions, rows, truth[None, owners], groups.to_numpy()[owners], metric)[0])


def fixed_score_null(
    predictions: Predictions, labels: pd.Series, groups: pd.Series, metric: Metric, permutations: int, seed: int
) -> Floats:
    """The scores of unchanged predictions against shuffled labels. A subject's repeats all get the same label."""
    groups = groups.sort_index()
    rows, owners = _rows(predictions, groups)
    truth, codes, rng = labels.loc[groups.index].to_numpy(dtype=float), groups.to_numpy(), np.random.default_rng(seed)
    sizes = np.diff([*range(0, permutations, _AT_ONCE), permutations])
    shuffles = (truth[_orders(codes, size, rng)][:, owners] for size in sizes)
    return np.concatenate([_scores(predictions, rows, each, codes[owners], metric) for each in shuffles])


def interval_within(
    predictions: Predictions, labels: pd.Series, groups: pd.Series, metric: Metric, seed: int
) -> tuple[float, float]:
    """The 95% interval of `score_within`, from resampling subjects."""
    groups = groups.sort_index()
    rows, owners = _rows(predictions, groups)
    truth, codes = labels.loc[groups.index].to_numpy(dtype=float)[owners], groups.to_numpy()[owners]
    draws = (np.repeat(np.arange(len(rows)), n[owners].astype(int)) for n in bootstrap_counts(len(groups), seed))
    scores = pd.Series([_scores(predictions, rows[d], truth[None, d], codes[d], metric)[0] for d in draws])
    low, high = scores.quantile([0.025, 0.975])
    return float(low), float(high)


def p_value(observed: float, null: ArrayLike) -> float:
    """One-sided. Ties and undefined scores count against the model."""
    scores = np.asarray(null, dtype=float)
    return float((1 + np.sum(~(scores < observed - 1e-9))) / (1 + len(scores)))


def _rows(predictions: Predictions, groups: pd.Series) -> tuple[Codes, Codes]:
    """The rows whose subjects are in a stratum, and those subjects' places in `groups`."""
    places = groups.index.get_indexer(pd.Index(predictions.subjects))
    return np.flatnonzero(places >= 0), places[places >= 0]


def _orders(codes: Codes, count: int, rng: np.random.Generator) -> Codes:
    orders = np.empty((count, len(codes)), dtype=np.intp)
    orders[:, np.argsort(codes, kind="stable")] = np.argsort(codes + rng.random(orders.shape), axis=1)
    return orders


def _scores(predictions: Predictions, rows: Codes, truths: Floats, codes: Codes, metric: Metric) -> Floats:
    """A score for each row of `truths`. These are shuffles of each other within strata, so they share their counts."""
    outputs, predicted = predictions.outputs[rows], predictions.predicted[rows]
    if not len(rows):
        return np.full(len(truths), np.nan)
    if metric == "auc":
        return _mean(_auc(outputs[:, k], truths == k, codes) for k in scored_classes(outputs.shape[1]))
    if metric == "r":
        truths, centred = truths - _stratum_means(truths[0], codes), predicted - _stratum_means(predicted, codes)
        return ratio(truths @ centred, np.linalg.norm(truths, axis=1) * np.linalg.norm(centred))
    if metric == "r2":
        return 1 - ratio(((truths - predicted) ** 2).mean(axis=1), truths.var(axis=1))
    hits = truths == predicted
    if metric == "accuracy":
        return np.asarray(hits.mean(axis=1))
    return _mean((hits & (truths == k)).sum(axis=1) / (truths[0] == k).sum() for k in np.unique(truths[0]))


def _auc(score: Floats, positive: NDArray[np.bool_], codes: Codes) -> Floats:
    """The mean of the strata's AUCs under van Elteren's weights: positives times negatives, over their sum."""
    sizes, positives = np.bincount(codes), np.bincount(codes, positive[0])
    weight = (positives * (sizes - positives) / np.maximum(sizes, 1)).sum()
    _, places, ties = np.unique(
        codes * len(codes) + np.unique(score, return_inverse=True)[1], return_inverse=True, return_counts=True
    )
    ranks = (ties.cumsum() - ties / 2)[places]
    return 0.5 + ratio(positive @ ((ranks - _stratum_means(ranks, codes)) / sizes[codes]), weight)


def _stratum_means(values: NDArray[Any], codes: Codes) -> Floats:
    # Measured from a member of the stratum, the mean of equal values is exactly that value.
    anchors = np.zeros(codes.max() + 1)
    anchors[codes] = values
    return anchors[codes] + np.bincount(codes, values - anchors[codes])[codes] / np.bincount(codes)[codes]


def _mean(per_class: Iterable[Floats]) -> Floats:
    """Over the classes for which the score is defined."""
    scores = np.array(list(per_class))
    return ratio(np.nansum(scores, axis=0), np.isfinite(scores).sum(axis=0).astype(float))
