"""A fitted tabular pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.files import replacing, write_json
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Kind, Predictions
from eegdx.evaluation.weighted import Floats
from eegdx.learning import Model
from eegdx.tabular.estimators import classifier_kind, is_xgboost
from eegdx.tabular.inputs import Inputs
from eegdx.tabular.priors import with_odds
from eegdx.tabular.sharing import without_subjects
from eegdx.tabular.storage import save_estimators


@dataclass(frozen=True, eq=False)
class TabularModel(Model):
    """`estimator` takes the values of `table`, whose columns are `names`.

    Its class number i is the target's class `classes[i]`; these differ only if training lacked a class.
    """

    inputs: Inputs
    steps: Sequence[Any]
    estimator: Any
    names: Sequence[str]
    classes: Sequence[int]
    n_outputs: int
    packages: Sequence[str]
    odds: Sequence[float] | None = None
    """Factors on the classes' probabilities, if they were unequally common in training."""

    @property
    def kind(self) -> Kind:
        return classifier_kind(self.estimator) if self.classes else "value"

    @property
    def candidates(self) -> list[str]:
        """The features and covariates that the steps were given."""
        return self.inputs.names

    @property
    def selected(self) -> list[str]:
        """The candidates that reach the estimator as themselves: all without steps, and none after a PCA."""
        candidates = set(self.candidates)
        return [name for name in self.names if name in candidates]

    def table(self, data: Dataset) -> pd.DataFrame:
        return pd.DataFrame(self._matrix(data), data.labels.index, list(self.names))

    def predict(self, data: Dataset) -> Predictions:
        return Predictions.from_outputs(data.subjects, self.kind, self.outputs(self._matrix(data)))

    def outputs(self, values: Floats) -> Floats:
        """`Predictions.outputs` for rows like those of `table`."""
        if self.kind == "value":
            return np.asarray(self.estimator.predict(values), dtype=float).reshape(-1, 1)
        if self.kind == "probability":
            scores = self.estimator.predict_proba(values).astype(float)
            scores, absent = scores / scores.sum(axis=1, keepdims=True), 0.0  # XGBoost's sum to 1 only in float32.
        else:
            scores = self.estimator.decision_function(values)
            scores, absent = np.c_[-scores, scores] if scores.ndim == 1 else scores, float(np.finfo(np.float32).min)
        outputs = np.full((len(values), self.n_outputs), absent)
        outputs[:, list(self.classes)] = scores
        return outputs if self.odds is None else with_odds(outputs, np.asarray(self.odds))

    def save(self, folder: Path) -> None:
        self.inputs.save(folder)
        if self.steps:
            save_estimators(folder / "steps.skops", list(self.steps), self.packages)
        if is_xgboost(type(self.estimator)):
            with replacing(folder / "estimator.ubj") as partial:
                self.estimator.save_model(partial)
        else:
            save_estimators(folder / "estimator.skops", [self.estimator], self.packages)
        write_json(
            folder / "tabular.json", {key: getattr(self, key) for key in ("names", "classes", "n_outputs", "odds")}
        )

    def for_export(self) -> Model:
        return replace(self, **without_subjects(self.inputs, self.steps, self.estimator))

    def _matrix(self, data: Dataset) -> Floats:
        values = self.inputs.transform(data)
        for step in self.steps:
            values = np.asarray(step.transform(values))
        return values
