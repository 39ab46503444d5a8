"""TreeSHAP on each fold's test subjects."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.analyses.attribution.kinds import is_trees
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.weighted import Floats
from eegdx.learning import Model, untuned
from eegdx.tabular import TabularModel
from eegdx.tabular.estimators import is_xgboost

INDEX = ["view", "family", "channel", "region", "band", "condition", "label"]


class FeatureRecord(TypedDict):
    """One fold, by feature, without those that no tree uses."""

    importance: dict[str, float]
    """The mean absolute SHAP value over subjects and classes."""
    trend: dict[str, float]
    """The mean SHAP value, with its sign turned for subjects who lie below the training mean."""
    subjects: int


def tree_model(model: Model) -> TabularModel | None:
    """None if tuning chose something else in this fold."""
    inner = untuned(model)
    return inner if isinstance(inner, TabularModel) and is_trees(type(inner.estimator)) else None


def shap_values(model: TabularModel, values: Floats) -> Floats:
    """(subjects, outputs, features). Two classes have one output, that of the second."""
    if is_xgboost(type(model.estimator)):
        from xgboost import DMatrix

        found = model.estimator.get_booster().predict(DMatrix(values), pred_contribs=True, strict_shape=True)[..., :-1]
    else:
        import shap

        found = np.atleast_3d(shap.TreeExplainer(model.estimator).shap_values(values)).transpose(0, 2, 1)
    return np.asarray(found[:, -1:] if len(model.classes) == 2 else found, dtype=float)


def feature_record(model: Model, data: Dataset) -> FeatureRecord | None:
    if (trees := tree_model(model)) is None:
        return None
    table = trees.table(data)
    found = shap_values(trees, table.to_numpy())
    importance = pd.Series(np.abs(found).mean((0, 1)), table.columns)
    trend = (np.sign(table) * found[:, -1]).mean()
    used = importance > 0
    return FeatureRecord(importance=importance[used].to_dict(), trend=trend[used].to_dict(), subjects=len(data))


def feature_records(study: TrainedStudy, model: str) -> list[FeatureRecord]:
    tasks = {
        f"shap {model} {stored.fold.index}": partial(_explain, stored, study.data.select(stored.fold.test).blinded())
        for stored in study.stored(model)
    }
    return [record for record in study.compute(tasks, f"TreeSHAP of {model}", [model]).values() if record]


def features_table(records: Sequence[FeatureRecord], index: pd.DataFrame, target: Target) -> pd.DataFrame:
    """A row per feature, the most important first. Covariates and components have the view `other`."""
    importance = pd.DataFrame([record["importance"] for record in records], dtype=float)
    names = index.index.union(importance.columns, sort=False).rename("feature")
    importance = importance.reindex(columns=names).fillna(0.0)
    weights = [record["subjects"] for record in records]
    mean = np.average(importance, axis=0, weights=weights)
    table = pd.DataFrame({"importance": mean, "share": mean / (mean.sum() or 1), "folds": (importance > 0).sum()})
    if len(target.classes) <= 2:
        trends = pd.DataFrame([record["trend"] for record in records], dtype=float).reindex(columns=names).fillna(0.0)
        trend, (down, up) = np.average(trends, axis=0, weights=weights), target.classes or ("lower", "higher")
        table["high_values_suggest"] = np.select(
            [mean == 0, trend > mean / 2, trend < -mean / 2], ["", up, down], "mixed"
        )
    table = table.join(index[INDEX].reindex(names).fillna({"view": "other"}).fillna(""))
    return table.sort_values("importance", ascending=False, kind="stable").reset_index()


def summed_by(features: pd.DataFrame, column: str) -> pd.DataFrame:
    """`features` counts the group's size, since a large group gathers importance by chance too."""
    groups = features[features[column] != ""].groupby(column)
    table = groups.agg(importance=("importance", "sum"), share=("share", "sum"), features=("feature", "size"))
    return table.sort_values("importance", ascending=False, kind="stable").reset_index()


def _explain(stored: StoredFold, test: Dataset) -> FeatureRecord | None:
    return feature_record(stored.model(), test)
