"""The numbers behind the performance figures. They are at subject level, unless a function takes a `level`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eegdx.data.target import Target
from eegdx.evaluation import weighted
from eegdx.evaluation.inference.intervals import roc_band
from eegdx.evaluation.metrics.scoring import Level, scored
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats, Sample

_MAX_EPOCH_RATES = 1001


def roc(predictions: Predictions, labels: pd.Series, target: Target, level: Level = "subject") -> pd.DataFrame:
    """`class, fpr, tpr`: one curve for the positive class, or one for each class against the rest.

    It is the mean of the folds' curves, so that its area is the AUC. A cohort can have a million epochs, so a curve
    over epochs with very many steps is read at evenly spaced false positive rates.
    """
    rows = scored(predictions, labels, level)
    points: list[tuple[str, float, float]] = []
    for number in weighted.scored_classes(len(target.classes)):
        positive, score = rows.truth == number, rows.ranking[:, number]
        if positive.all() or not positive.any():
            continue
        curves = [roc_corners(positive[inside], score[inside]) for inside in weighted.comparisons(rows, positive)]
        rates = np.unique(np.concatenate([fpr for fpr, _ in curves]))
        if level == "epoch" and len(rates) > _MAX_EPOCH_RATES:
            rates = np.linspace(0, 1, _MAX_EPOCH_RATES)
        rates = rates.repeat(2)
        sides = rates + np.resize([-1e-12, 1e-12], len(rates))  # A curve can rise straight up at a rate.
        heights = np.mean([np.interp(sides, fpr, tpr) for fpr, tpr in curves], axis=0).round(9)
        points += [(target.classes[number], *point) for point in zip(rates, heights, strict=True)]
    return pd.DataFrame(points, columns=["class", "fpr", "tpr"])


def roc_with_band(predictions: Predictions, labels: pd.Series, target: Target) -> pd.DataFrame:
    """`roc`, with the `low` and `high` ends of a pointwise 95% band."""
    rows = replace(scored(predictions, labels), owners=predictions.owners)
    points = roc(predictions, labels, target).assign(low=np.nan, high=np.nan)
    for name, curve in points.groupby("class"):
        positive = rows.truth == target.classes.index(str(name))
        band = roc_band(curve.fpr.to_numpy(), curve.tpr.to_numpy(), rows, positive)
        points.loc[curve.index, ["low", "high"]] = np.column_stack(band)
    return points


def roc_corners(positive: np.ndarray, score: Floats) -> tuple[Floats, Floats]:
    """The false and true positive rates of scikit-learn's `roc_curve`, which takes half a second to import."""
    distinct, ranks = np.unique(-score, return_inverse=True)
    steps = np.array([np.bincount(ranks[members], minlength=len(distinct)) for members in (~positive, positive)])
    is_corner = np.ones(len(distinct), bool)
    is_corner[1:-1] = np.diff(steps[:, 1:]).any(axis=0)
    false, true = np.pad(steps.cumsum(axis=1)[:, is_corner], [(0, 0), (1, 0)])
    return false / false[-1], true / true[-1]


def confusion(predictions: Predictions, labels: pd.Series, target: Target) -> pd.DataFrame:
    """`label, predicted, count, share` for every pair of classes, by label. `share` is of the label's rows."""
    counts = Sample(scored(predictions, labels)).confusion.matrices[0]
    shares = weighted.ratio(counts, counts.sum(axis=1, keepdims=True))
    pairs = pd.MultiIndex.from_product([target.classes, target.classes], names=["label", "predicted"])
    return pd.DataFrame({"count": counts.ravel().astype(int), "share": shares.ravel()}, pairs).reset_index()


def calibration(predictions: Predictions, labels: pd.Series, target: Target) -> pd.DataFrame:
    """`predicted, observed, count` for each occupied tenth of probability, with the classes weighted equally."""
    if target.is_regression or predictions.kind != "probability":
        return pd.DataFrame(columns=["predicted", "observed", "count"], dtype=float)
    rows = scored(predictions, labels)
    probability, outcome, bins = weighted.confidence(rows)
    weights = weighted.equal_class_weights(rows.truth)
    grouped = pd.DataFrame({"predicted": weights * probability, "observed": weights * outcome}).groupby(bins)
    means = grouped.sum().div(pd.Series(weights).groupby(bins).sum(), axis=0)
    return means.assign(count=grouped.size()).reset_index(drop=True)
