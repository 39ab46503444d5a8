"""From a fold's subjects to the matrix that an estimator is fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from eegdx.core.config.components import Component
from eegdx.data.dataset import Dataset
from eegdx.evaluation.weighted import Floats
from eegdx.features import FeatureSet
from eegdx.tabular.calibration import INNER_FOLDS
from eegdx.tabular.estimators import build, grouped_cv, numbered_labels
from eegdx.tabular.inputs import Inputs
from eegdx.tabular.model import after_steps
from eegdx.tabular.residuals import Residualisation


class Prepared(NamedTuple):
    """`values` has a row for each subject of `data`, and a column for each of `names`."""

    data: Dataset
    inputs: Inputs
    steps: Sequence[Any]
    names: Sequence[str]
    classes: Sequence[int]
    values: Floats
    labels: np.ndarray
    weights: Floats


def _cache_key(preparation: "Preparation", *arguments: object) -> object:
    hashable = (value.tobytes() if isinstance(value, np.ndarray) else value for value in arguments)
    return repr(preparation), *hashable


@dataclass(frozen=True)
class Preparation:
    """The results for one fold and its inner folds are kept.

    Tuning tries one estimator after another on the same subjects, and selection costs far more than most of them.
    """

    features: FeatureSet | None
    covariates: Sequence[str]
    residualise: Residualisation | None
    steps: Sequence[Component]

    @cached(LRUCache(1 + INNER_FOLDS), key=_cache_key, lock=Lock())
    def fit(self, data: Dataset, seed: int) -> Prepared:
        data, inputs, values = self._standardised(data, seed)
        return self._through_steps(data, inputs, values, seed)

    @cached(LRUCache(1 + INNER_FOLDS), key=_cache_key, lock=Lock())
    def refit(self, train: Dataset, test: Dataset, labels: np.ndarray, seed: int) -> list[tuple[Prepared, Floats]]:
        """For each row of `labels`, which are in the order of the sorted ids. Each comes with the test matrix."""
        data, inputs, values = self._standardised(train, seed)
        test_values = inputs.transform(test)
        results = []
        for row in labels:
            relabelled = replace(data, labels=pd.Series(row, data.labels.index, copy=False))
            prepared = self._through_steps(relabelled, inputs, values, seed)
            results.append((prepared, after_steps(test_values.copy(), prepared.steps)))
        return results

    def _standardised(self, data: Dataset, seed: int) -> tuple[Dataset, Inputs, Floats]:
        """All the preparation that no label enters."""
        # In a fixed order, the fit does not depend on who was set aside for validation.
        data = data.select(sorted(data.subjects))
        features = None if self.features is None else self.features.fit(data, seed)
        inputs, values = Inputs.fit(data, features, self.covariates, self.residualise, seed)
        return data, inputs, values

    def _through_steps(self, data: Dataset, inputs: Inputs, values: Floats, seed: int) -> Prepared:
        classes, labels = numbered_labels(data)
        names, steps = inputs.names, []
        for component in self.steps:
            step = build(component, seed, **self._runtime_arguments(component, names, data))
            values = _fit_step(step, values.copy(), labels, data, seed)  # A step may work in place.
            names = _names_out(step, names, values)
            steps.append(step)
        return Prepared(data, inputs, steps, names, classes, values, labels, data.training_weights().to_numpy())

    def _runtime_arguments(self, step: Component, names: Sequence[str], data: Dataset) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        if step.accepts("granularity"):
            granularities = {}
            if self.features is not None:
                index = self.features.index(data.signal)
                granularities = dict(zip(index["name"].tolist(), index["granularity"].tolist(), strict=True))
            arguments["granularity"] = np.array([granularities.get(name, "other") for name in names])
        if step.accepts("task"):
            arguments["task"] = data.target.task
        return arguments


def _fit_step(step: Any, values: Floats, labels: np.ndarray, data: Dataset, seed: int) -> Floats:
    """A step that takes `groups` and has no folds, such as a stable selector, is given the independent units."""
    from sklearn.utils.validation import has_fit_parameter

    units = data.grouping.units(data.subjects)
    arguments = {}
    if units is not None and has_fit_parameter(step, "groups") and "cv" not in step.get_params(deep=False):
        arguments["groups"] = units[:, 0]
    with grouped_cv(step, data, seed):
        return np.asarray(step.fit_transform(values, labels, **arguments))


def _names_out(step: Any, names: Sequence[str], values: Floats) -> list[str]:
    if hasattr(step, "get_feature_names_out"):
        return list(step.get_feature_names_out(np.array(names, dtype=object)))
    return [f"{type(step).__name__.lower()}{number}" for number in range(values.shape[1])]
