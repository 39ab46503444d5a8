"""A fitted tabular pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.io.files import write_json
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Kind, Predictions
from eegdx.evaluation.weighted import Floats
from eegdx.learning.calibration import UNCALIBRATED, Calibration
from eegdx.learning.importance import TREE_SHAP, Importance
from eegdx.learning.learner import Model, Selection
from eegdx.tabular.calibration import Correction
from eegdx.tabular.estimators import classifier_kind, estimator_outputs, is_trees, is_xgboost
from eegdx.tabular.inputs import Inputs
from eegdx.tabular.sharing import check_inputs, without_subjects
from eegdx.tabular.storage import save_estimators, save_xgboost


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
    shrinkage: Sequence[float] | None = None
    """This and `odds` are those of `Correction`."""
    calibration: Calibration = UNCALIBRATED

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
        outputs = self._uncalibrated(self._matrix(data))
        return self.calibration.predictions(Predictions.from_outputs(data.subjects, self.kind, outputs))

    def outputs(self, values: Floats) -> Floats:
        """`Predictions.outputs` for rows like those of `table`."""
        return self.calibration.probabilities(self._uncalibrated(values))

    def held_out(self) -> Predictions | None:
        return self.calibration.held_out

    def selection(self) -> Selection:
        return Selection(frozenset(self.selected), frozenset(self.names), frozenset(self.candidates))

    def feature_importance(self, data: Dataset) -> Importance | None:
        """Of trees: the mean absolute SHAP value over subjects and classes, for the features that they use."""
        if not is_trees(type(self.estimator)):
            return None
        table = self.table(data)
        contributions = self.shap_values(table.to_numpy())
        sizes = pd.Series(np.abs(contributions).mean((0, 1)), table.columns)
        # The table is standardised, so this turns the sign for subjects who lie below the training mean.
        trend = (np.sign(table) * contributions[:, -1]).mean()
        return Importance(sizes[sizes > 0].to_dict(), TREE_SHAP, trend[sizes > 0].to_dict())

    def shap_values(self, values: Floats) -> Floats:
        """(subjects, outputs, features). Two classes have one output, that of the second."""
        if is_xgboost(type(self.estimator)):
            from xgboost import DMatrix

            with_bias = self.estimator.get_booster().predict(DMatrix(values), pred_contribs=True, strict_shape=True)
            contributions = with_bias[..., :-1]
        else:
            import shap

            contributions = np.atleast_3d(shap.TreeExplainer(self.estimator).shap_values(values)).transpose(0, 2, 1)
        kept = self.shrinkage[0] if self.shrinkage else 1
        return kept * np.asarray(contributions[:, -1:] if len(self.classes) == 2 else contributions, dtype=float)

    def save(self, folder: Path) -> None:
        self.inputs.save(folder)
        self.calibration.save(folder)
        if self.steps:
            save_estimators(folder / "steps.skops", list(self.steps), self.packages)
        if is_xgboost(type(self.estimator)):
            save_xgboost(folder / "estimator.ubj", self.estimator)
        else:
            save_estimators(folder / "estimator.skops", [self.estimator], self.packages)
        write_json(
            folder / "tabular.json",
            {key: getattr(self, key) for key in ("names", "classes", "n_outputs", "odds", "shrinkage")},
        )

    def for_export(self) -> Model:
        check_inputs(self.inputs)
        return replace(self, calibration=self.calibration.for_export(), **without_subjects(self.steps, self.estimator))

    def categories(self) -> Mapping[str, Sequence[str]]:
        return {**self.inputs.covariates.categories, **self.inputs.confounds.categories}

    def spreads(self) -> Mapping[str, tuple[float, float]]:
        return self.inputs.spreads

    def _uncalibrated(self, values: Floats) -> Floats:
        outputs = estimator_outputs(self.estimator, values, self.classes, self.n_outputs)
        return Correction(self.odds, self.shrinkage).applied(outputs)

    def _matrix(self, data: Dataset) -> Floats:
        return after_steps(self.inputs.transform(data), self.steps)


def after_steps(values: Floats, steps: Sequence[Any]) -> Floats:
    for step in steps:
        values = np.asarray(step.transform(values))
    return values
