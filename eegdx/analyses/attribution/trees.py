"""Importances by feature, such as TreeSHAP, on each fold's test subjects."""

from collections.abc import Sequence
from functools import partial
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.learning.importance import TREE_SHAP

INDEX = ["view", "family", "channel", "region", "band", "condition", "label"]


class FeatureRecord(TypedDict):
    """One fold's `Importance`."""

    importance: dict[str, float]
    trend: dict[str, float]
    subjects: int
    method: NotRequired[str]


def feature_records(study: TrainedStudy, model: str) -> list[FeatureRecord]:
    tasks = {
        f"shap {model} {stored.fold.index}": partial(_explain, stored, study.data.select(stored.fold.test).blinded())
        for stored in study.stored(model)
    }
    return [record for record in study.compute(tasks, f"Feature importances of {model}", [model]).values() if record]


def features_table(records: Sequence[FeatureRecord], index: pd.DataFrame, target: Target) -> pd.DataFrame:
    """A row per feature, the most important first. Covariates and components have the view `other`."""
    importance = pd.DataFrame([record["importance"] for record in records], dtype=float)
    names = index.index.union(importance.columns, sort=False).rename("feature")
    importance = importance.reindex(columns=names).fillna(0.0)
    weights = [record["subjects"] for record in records]
    mean = np.average(importance, axis=0, weights=weights)
    table = pd.DataFrame({"importance": mean, "share": mean / (mean.sum() or 1), "folds": (importance > 0).sum()})
    if len(target.classes) <= 2 and any(record["trend"] or not record["importance"] for record in records):
        trends = pd.DataFrame([record["trend"] for record in records], dtype=float).reindex(columns=names).fillna(0.0)
        trend, (down, up) = np.average(trends, axis=0, weights=weights), target.classes or ("lower", "higher")
        table["high_values_suggest"] = np.select(
            [mean == 0, trend > mean / 2, trend < -mean / 2], ["", up, down], "mixed"
        )
    table = table.join(index[INDEX].reindex(names).fillna({"view": "other"}).fillna(""))
    table.attrs["method"] = records[0].get("method", TREE_SHAP)
    return table.sort_values("importance", ascending=False, kind="stable").reset_index()


def summed_by(features: pd.DataFrame, column: str) -> pd.DataFrame:
    """`features` counts the group's size, since a large group gathers importance by chance too."""
    groups = features[features[column] != ""].groupby(column)
    table = groups.agg(importance=("importance", "sum"), share=("share", "sum"), features=("feature", "size"))
    return table.sort_values("importance", ascending=False, kind="stable").reset_index()


def _explain(stored: StoredFold, test: Dataset) -> FeatureRecord | None:
    if not (found := stored.model().innermost().feature_importance(test)):
        return None
    return FeatureRecord(importance={**found.values}, trend={**found.trend}, subjects=len(test), method=found.method)
