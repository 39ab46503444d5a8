"""A regularised linear model on subject-level features, which needs no tuning and refits in no time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from eegdx.core.errors import UserError
from eegdx.core.io.files import replacing
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Codes
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats, ratio
from eegdx.features import FeatureSet
from eegdx.learning import FitContext, Learner
from eegdx.learning.calibration import UNCALIBRATED, Calibration, count_independent
from eegdx.learning.folds import label_matrix
from eegdx.learning.importance import PATTERNS, Importance
from eegdx.learning.learner import Ability, Model, Selection
from eegdx.tabular.cost import ridge_seconds
from eegdx.tabular.estimators import numbered_labels
from eegdx.tabular.inputs import Inputs, covariate, features_by_kind, features_in_words
from eegdx.tabular.residuals import Residualisation
from eegdx.tabular.ridge import Ridge, RidgeFits
from eegdx.tabular.sharing import check_inputs

_FILE = "linear.npz"


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """`weights` and `patterns` have a row for each standardised feature, and a column for each class or the value.

    A class that training lacked has an intercept of minus infinity.
    """

    inputs: Inputs
    weights: Floats
    intercepts: Floats
    patterns: Floats
    """Each feature's correlation with the outputs of the training subjects."""
    calibration: Calibration = UNCALIBRATED
    """It has no share, since the weights are calibrated already."""

    def predict(self, data: Dataset) -> Predictions:
        return _predictions(data, self.inputs.transform(data) @ self.weights + self.intercepts)

    def held_out(self) -> Predictions | None:
        return self.calibration.held_out

    def feature_importance(self, data: Dataset) -> Importance:
        """Patterns (Haufe et al., 2014), since a weight can be large on a feature that only cancels noise."""
        assert self.inputs.features is not None
        outputs = self.patterns.T[-1:] if len(self.intercepts) == 2 else self.patterns.T
        located = [self.inputs.features.locate(row, self.inputs.scaling.spread, data.signal) for row in outputs]
        sizes = pd.concat([table["size"] for table in located], axis=1).mean(axis=1)
        return Importance(sizes.to_dict(), PATTERNS, located[-1]["signed"].to_dict())

    def selection(self) -> Selection:
        names = frozenset(self.inputs.names)
        return Selection(names, names, names)

    def categories(self) -> Mapping[str, Sequence[str]]:
        return self.inputs.confounds.categories

    def spreads(self) -> Mapping[str, tuple[float, float]]:
        return self.inputs.spreads

    def save(self, folder: Path) -> None:
        self.inputs.save(folder)
        self.calibration.save(folder)
        with replacing(folder / _FILE) as partial:
            np.savez(partial, weights=self.weights, intercepts=self.intercepts, patterns=self.patterns)

    def for_export(self) -> Model:
        check_inputs(self.inputs)
        return replace(self, calibration=self.calibration.for_export())


@dataclass(frozen=True, kw_only=True)
class LinearLearner(Learner):
    """Ridge regression on the classes or the rating, with its penalty and calibration found inside the fold."""

    calibrates: ClassVar[bool] = True

    features: FeatureSet | None = None
    """The features to train on. Null takes the study's."""
    standardise: bool = True
    """Set false for features that share one unit and whose scale means something, as in the tangent space."""
    residualise: Residualisation | None = None
    """Regresses confounds out of the features, inside each fold. Null leaves them as they are."""

    @property
    def feature_set(self) -> FeatureSet:
        return self.features or FeatureSet()

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> LinearModel:
        data, inputs, values, ridge = self._prepared(train.joined(validation), context.seed)
        coefficients, intercepts, _, [held_out] = _solved(ridge, data, data.labels.to_numpy()[None])
        weights = self._scales(inputs)[:, None] * ridge.axes @ coefficients[0]
        patterns = _correlations(values, values @ weights, data.training_weights().to_numpy())
        model = LinearModel(inputs, weights, intercepts[0], patterns)
        if not context.calibrate or data.target.is_regression:
            return model
        return replace(model, calibration=Calibration(held_out=_predictions(data, held_out)))

    def refit(
        self, train: Dataset, test: Dataset, labellings: Sequence[pd.Series], context: FitContext
    ) -> list[Predictions]:
        data, inputs, _, ridge = self._prepared(train, context.seed)
        fits = _solved(ridge, data, label_matrix(labellings, data.subjects))
        scores = inputs.transform(test) * self._scales(inputs) @ ridge.axes @ fits.coefficients
        return [_predictions(test, outputs) for outputs in scores + fits.intercepts[:, None]]

    def load(self, folder: Path) -> LinearModel:
        with np.load(folder / _FILE) as stored:
            return LinearModel(Inputs.load(folder, self.feature_set), calibration=Calibration.load(folder), **stored)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        self.feature_set.check(data.signal)
        for name in self.covariates():
            covariate(data.covariates, name)

    def prepare(self, recording: CleanRecording, signal: SignalInfo, trainer: Mapping[str, Any]) -> None:
        self.feature_set.prepare(recording, signal)

    def covariates(self) -> Sequence[str]:
        return self.residualise.confounds if self.residualise else ()

    def abilities(self) -> set[Ability]:
        return {"features", "linear", "feature_importance"}

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        return ridge_seconds(subjects, data.target.n_outputs)

    def as_regression(self) -> Self | None:
        return None if self.residualise else self

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        preparation = "median imputation and standardisation" if self.standardise else "median imputation"
        return (
            f"ridge regression on {features_in_words(self.feature_set, self.residualise)}, after {preparation}, "
            "with any classes weighted equally, and with its penalty "
            "and calibration taken from leave-one-out predictions within the training subjects"
        )

    def predictors(self, signal: SignalInfo) -> Mapping[str, Sequence[str]]:
        return features_by_kind(self.feature_set, signal)

    def _scales(self, inputs: Inputs) -> Floats:
        """`Inputs` always standardises, so these factors undo that."""
        return np.ones(len(inputs.names)) if self.standardise else inputs.scaling.spread

    def _prepared(self, data: Dataset, seed: int) -> tuple[Dataset, Inputs, Floats, Ridge]:
        # In a fixed order, the fit does not depend on who was set aside for validation.
        data = data.select(sorted(data.subjects if data.weights is None else data.weights.index[data.weights > 0]))
        groups = _left_out_together(data)
        inputs, values = Inputs.fit(data, self.feature_set.fit(data, seed), (), self.residualise, seed)
        weights = np.ones(len(data)) if data.weights is None else data.weights.to_numpy(dtype=float)
        return data, inputs, values, Ridge(values * self._scales(inputs), weights, groups)


def _left_out_together(data: Dataset) -> Codes:
    """Whole groups, or people where the training subjects are all of one group."""
    for grouping in (data.grouping, data.grouping.without_groups()):
        codes = grouping.together(data.subjects)
        codes = np.arange(len(data)) if codes is None else codes
        if codes.any():
            return codes
    raise UserError("A fold has only one person to train on. Use more folds or subjects.")


def _solved(ridge: Ridge, data: Dataset, labels: np.ndarray) -> RidgeFits:
    """With a column for every class of the target, also for one that these subjects lack."""
    if data.target.is_regression:
        return ridge.regress(labels.astype(float), count_independent(data))
    present, _ = numbered_labels(data)
    fits = ridge.classify(np.searchsorted(present, labels), len(present))
    columns = np.eye(data.target.n_outputs)[present]
    lacking = np.where(columns.any(axis=0), 0, -np.inf)
    intercepts, held_out = fits.intercepts @ columns + lacking, fits.held_out @ columns + lacking
    return RidgeFits(fits.coefficients @ columns, intercepts, fits.penalties, held_out)


def _predictions(data: Dataset, scores: Floats) -> Predictions:
    if scores.shape[1] == 1:
        return Predictions.from_outputs(data.subjects, "value", scores)
    return Predictions.from_outputs(data.subjects, "probability", softmax(scores, axis=1))


def _correlations(values: Floats, scores: Floats, weights: Floats) -> Floats:
    roots = np.sqrt(weights)[:, None]
    values = (values - np.average(values, axis=0, weights=weights)) * roots
    scores = (scores - np.average(scores, axis=0, weights=weights)) * roots
    lengths = np.outer(np.linalg.norm(values, axis=0), np.linalg.norm(scores, axis=0))
    return np.nan_to_num(ratio(values.T @ scores, lengths))
