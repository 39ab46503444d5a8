"""The numbers behind the performance figures, at subject level."""

import numpy as np
import pandas as pd

from eegdx.data.target import Target
from eegdx.evaluation import weighted
from eegdx.evaluation.metrics import scored
from eegdx.evaluation.predictions import Predictions


def roc(predictions: Predictions, labels: pd.Series, target: Target) -> pd.DataFrame:
    """`class, fpr, tpr, threshold`: one curve for the positive class, or one for each class against the rest."""
    from sklearn.metrics import roc_curve  # Slow to import, and splits and metrics do without it.

    rows = scored(predictions, labels)
    points = [
        (target.classes[number], *point)
        for number in weighted.scored_classes(len(target.classes))
        if 0 < np.mean(rows.truth == number) < 1
        for point in zip(*roc_curve(rows.truth == number, rows.outputs[:, number]), strict=True)
    ]
    return pd.DataFrame(points, columns=["class", "fpr", "tpr", "threshold"])


def confusion(predictions: Predictions, labels: pd.Series, target: Target) -> pd.DataFrame:
    """`label, predicted, count, share` for every pair of classes, by label. `share` is of the label's rows."""
    counts = weighted.confusion(scored(predictions, labels), np.ones((1, 1)))[0]
    shares = weighted.ratio(counts, counts.sum(axis=1, keepdims=True))
    pairs = pd.MultiIndex.from_product([target.classes, target.classes], names=["label", "predicted"])
    return pd.DataFrame({"count": counts.ravel().astype(int), "share": shares.ravel()}, pairs).reset_index()


def calibration(predictions: Predictions, labels: pd.Series, target: Target) -> pd.DataFrame:
    """`predicted, observed, count` for each occupied tenth of probability. Empty without probabilities."""
    if target.is_regression or predictions.kind != "probability":
        return pd.DataFrame(columns=["predicted", "observed", "count"], dtype=float)
    probability, outcome, bins = weighted.confidence(scored(predictions, labels))
    grouped = pd.DataFrame({"predicted": probability, "observed": outcome}).groupby(bins)
    return grouped.mean().assign(count=grouped.size()).reset_index(drop=True)
