"""Minimal-feature screening: small models on the features that each fold's trees rank highest in training."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.analyses.models import able, for_each_fold
from eegdx.core.config.components import Component
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import intervals
from eegdx.evaluation.predictions import Kind, Predictions
from eegdx.learning.calibration import UNCALIBRATED
from eegdx.tabular.estimators import build, fit_weighted, is_trees
from eegdx.tabular.scores import explained_share


def screen(study: TrainedStudy, model: str, sizes: Sequence[int]) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The metrics for each estimator and size, and the share of folds that chose each feature.

    None if some fold has no trees, or no more features than the smallest size.
    """
    data = study.data
    task = partial(screen_fold, data=data, sizes=sizes)
    folds = for_each_fold(study, model, task, f"screening {model} {sizes} ", f"Screening the features of {model}")
    if not all(folds) or not (sizes := [k for k in sizes if all(str(k) in fold["outputs"] for fold in folds)]):
        return None
    kind: Kind = "value" if data.target.is_regression else "probability"
    scores = {}
    for estimator in folds[0]["outputs"][str(sizes[0])]:
        for k in sizes:
            outputs = zip(study.folds, (fold["outputs"][str(k)][estimator] for fold in folds), strict=True)
            predictions = Predictions.pooled([Predictions.from_outputs(fold.test, kind, own) for fold, own in outputs])
            scores[estimator, k] = intervals(
                predictions.grouped(data.grouping), data.labels, data.target, study.context.seed
            )
    counts = {f"top_{k}": pd.Series([name for f in folds for name in f["ranking"][:k]]).value_counts() for k in sizes}
    chosen = (pd.DataFrame(counts).fillna(0) / len(folds)).sort_values(list(counts), ascending=False, kind="stable")
    return pd.concat(scores, names=["estimator", "k"]).reset_index(), chosen.rename_axis("feature").reset_index()


def screen_fold(stored: StoredFold, data: Dataset, sizes: Sequence[int]) -> dict[str, Any] | None:
    model: Any = stored.model().innermost()
    if not is_trees(type(getattr(model, "estimator", None))):
        return None
    train, regression = data.select(sorted(stored.fold.train + stored.fold.validation)), data.target.is_regression
    values, held_out = (model.table(part).to_numpy() for part in (train, data.select(stored.fold.test).blinded()))
    labels = train.labels.to_numpy(dtype=float) if regression else np.searchsorted(model.classes, train.labels)
    # Trees may use fewer than k features. The rest follow by how much of the target each explains alone.
    alone = explained_share(values, labels, np.ones((1, len(train)), dtype=bool), regression)[0]
    order = np.lexsort((-alone, -np.abs(model.shap_values(values)).mean((0, 1))))
    linear = (
        {"ridge regression": Component("sklearn.linear_model.RidgeCV", {"alphas": np.logspace(-1, 4, 11).tolist()})}
        if regression
        else {"logistic regression": Component("sklearn.linear_model.LogisticRegression", {"max_iter": 1000})}
    )
    estimators = linear | {"XGBoost": able(stored.learner, "trees")[0].boosting.component(regression)}

    def outputs(component: Component, columns: np.ndarray) -> np.ndarray:
        estimator = build(component, stored.context.seed)
        fit_weighted(estimator, values[:, columns], labels, train, stored.context.seed)
        plain = replace(model, estimator=estimator, odds=None, shrinkage=None, calibration=UNCALIBRATED)
        return plain.outputs(held_out[:, columns])

    return {
        "ranking": [model.names[column] for column in order[: max(sizes)]],
        "outputs": {
            str(k): {name: outputs(component, order[:k]) for name, component in estimators.items()}
            for k in sizes
            if k < len(order)
        },
    }
