"""Importances by feature and by channel, over a study's folds. What callbacks have saved is not computed again."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.analyses.models import able, feature_index, for_each_fold
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.learning import Learner, Model
from eegdx.learning.importance import ChannelRecord, Gradients, channel_record

INDEX = ["view", "family", "channel", "region", "band", "condition", "label"]


class FeatureRecord(TypedDict):
    """One fold's `Importance`."""

    importance: dict[str, float]
    trend: dict[str, float]
    subjects: int
    method: str


def feature_records(study: TrainedStudy, model: str) -> list[FeatureRecord]:
    task = partial(_by_feature, study.data)
    records = for_each_fold(study, model, task, f"shap {model} ", f"Feature importances of {model}")
    return [record for record in records if record]


def of_commonest_method(records: Sequence[FeatureRecord]) -> list[FeatureRecord]:
    """Tuning may choose trees in one fold and a linear model in another, and their importances cannot be averaged."""
    methods = [record["method"] for record in records]
    commonest = max(methods, key=methods.count, default=None)
    return [record for record, method in zip(records, methods, strict=True) if method == commonest]


def importance_index(learner: Learner, signal: SignalInfo) -> pd.DataFrame:
    """By name, all that its models may give an importance for."""
    located = [leaf.feature_set.located_index(signal).set_index("name") for leaf in able(learner, "linear")]
    index = pd.concat([feature_index(able(learner, "trees"), signal), *located])
    return index[~index.index.duplicated()]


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
    table.attrs["method"] = records[0]["method"]
    table.attrs["bands"] = list(index.band.unique())  # From low to high, which the sorting below loses.
    return table.sort_values("importance", ascending=False, kind="stable").reset_index()


def summed_by(features: pd.DataFrame, column: str) -> pd.DataFrame:
    """`features` counts the group's size, since a large group gathers importance by chance too."""
    groups = features[features[column] != ""].groupby(column)
    table = groups.agg(importance=("importance", "sum"), share=("share", "sum"), features=("feature", "size"))
    return table.sort_values("importance", ascending=False, kind="stable").reset_index()


def _by_feature(data: Dataset, stored: StoredFold) -> FeatureRecord | None:
    test = data.select(stored.fold.test).blinded()
    if not (found := stored.model().innermost().feature_importance(test)):
        return None
    return FeatureRecord(importance={**found.values}, trend={**found.trend}, subjects=len(test), method=found.method)


def explained(model: Model, data: Dataset, settings: Gradients) -> ChannelRecord | None:
    """None for a model that gives no importances by channel, as when tuning chose trees in this fold."""
    found = model.innermost().channel_importance(data, settings)
    return channel_record(found, len(data)) if found else None


def channel_records(study: TrainedStudy, model: str, settings: Gradients) -> list[ChannelRecord | None]:
    """One for each fold."""
    folds = {f"channel gradients {settings.key} {model} {stored.fold.index}": stored for stored in study.stored(model)}
    records = {key: settings.load(stored.folder) for key, stored in folds.items()}
    tasks = {
        key: partial(_by_channel, stored, study.data.select(stored.fold.test).blinded(), settings)
        for key, stored in folds.items()
        if not records[key]
    }
    return list((records | study.compute(tasks, f"Channel importances of {model}", [model])).values())


def mean_importance(records: Sequence[ChannelRecord | None]) -> dict[str, float]:
    """By channel, over the test subjects of the folds that have attributions. Empty if none has."""
    usable = [record for record in records if record and record["importance"]]
    if not usable:
        return {}
    table = pd.DataFrame([record["importance"] for record in usable])
    mean = np.average(table, axis=0, weights=[record["subjects"] for record in usable])
    return dict(zip(table.columns, mean.tolist(), strict=True))


def method_of(records: Sequence[ChannelRecord | None]) -> str:
    return next(record["method"] for record in records if record and record["importance"])


def _by_channel(stored: StoredFold, test: Dataset, settings: Gradients) -> ChannelRecord | None:
    if record := explained(stored.model(), test, settings):
        settings.save(stored.folder, record)
    return record
