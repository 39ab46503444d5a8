"""XGBoost, or any scikit-learn estimator, on subject-level features."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from eegdx.core.config.components import Component
from eegdx.core.config.settings import EXECUTION
from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.predictions import Predictions
from eegdx.features import FeatureSet
from eegdx.learning import FitContext, Learner
from eegdx.learning.calibration import Calibration
from eegdx.learning.folds import label_matrix
from eegdx.learning.learner import Ability
from eegdx.tabular.calibration import (
    INNER_FOLDS,
    ODDS_IN_WORDS,
    SHRINKING_IN_WORDS,
    Correction,
    calibration_folds,
    needs_odds,
    unless_too_few,
)
from eegdx.tabular.cost import pipeline_seconds
from eegdx.tabular.estimators import (
    Boosting,
    build,
    check_component,
    check_estimator,
    check_splits_by_group,
    check_takes_table,
    classifier_kind,
    fit_weighted,
    in_words,
    is_trees,
    is_xgboost,
)
from eegdx.tabular.inputs import Inputs, covariate, features_by_kind, features_in_words
from eegdx.tabular.model import TabularModel
from eegdx.tabular.native import native_fit
from eegdx.tabular.preparation import Preparation, Prepared
from eegdx.tabular.residuals import Residualisation
from eegdx.tabular.storage import load_estimators, packages_of

_joined = lru_cache(1)(Dataset.joined)
"""The same object for each estimator that tuning tries, so that they share its preparation."""


@dataclass(frozen=True, kw_only=True)
class TabularLearner(Learner):
    """Trees, or any scikit-learn estimator, on one row of features for each subject.

    It imputes medians, residualises, standardises, runs `steps` and fits `estimator`, all on the fold's training
    subjects.
    """

    calibrates: ClassVar[bool] = True

    estimator: Component | None = None
    """A scikit-learn classifier or regressor. By default XGBoost with the settings in `boosting`."""
    boosting: Boosting = Boosting()
    """The settings of the default estimator."""
    features: FeatureSet | None = None
    """The features to train on. Null takes the study's."""
    steps: tuple[Component, ...] = ()
    """Selectors or other scikit-learn transformers, by `class_path`, which run in turn before the estimator.

    Their arguments `task` and `granularity` are filled in.
    """
    residualise: Residualisation | None = None
    """Regresses confounds out of the features, inside each fold. Null leaves them as they are."""
    with_covariates: tuple[str, ...] = ()
    """Columns of the subjects' table to train on, beside the EEG features or, with `eeg: false`, alone."""
    eeg: bool = True
    """Whether it trains on the EEG features. False trains on `with_covariates` alone."""
    shrink: bool = True
    """Whether inner folds calibrate the default trees' probabilities, or draw their predicted ratings to the mean."""
    threads: int = field(default=1, metadata=EXECUTION)
    """The threads that the estimator may use in one fit."""

    def __post_init__(self) -> None:
        if not self.eeg and not self.with_covariates:
            raise UserError("eeg is false and with_covariates is empty, which leaves nothing to train on. Set one.")
        if not self.eeg and self.residualise:
            raise UserError("eeg is false, so residualise has no features to work on. Leave it out.")
        if self.estimator is not None and self.boosting != Boosting():
            raise UserError(
                f"boosting sets the default estimator, but estimator is {self.estimator.class_path}. "
                "Put those settings in its init_args, or leave estimator out."
            )
        if self.threads < 1:
            raise UserError(f"threads is {self.threads}. Set 1 or more.")

    @property
    def feature_set(self) -> FeatureSet | None:
        return (self.features or FeatureSet()) if self.eeg else None

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> TabularModel:
        data, seed = _joined(train, validation), context.seed

        def uncorrected(subjects: Dataset) -> TabularModel:
            return self._fitted(self._preparation.fit(subjects, seed), seed)

        corrects = self._needs_correction(data)
        calibrates = context.calibrate and self._shrinks and not data.target.is_regression
        with self._explaining_failure(data):
            model = uncorrected(data)
            if not (corrects or calibrates):
                return model
            with unless_too_few(data, self._parts(data), seed):
                held_out = calibration_folds(data, seed).predictions(uncorrected)
                correction = Correction.fit(held_out, data) if corrects else Correction()
                model = replace(model, odds=correction.odds, shrinkage=correction.shrinkage)
                if calibrates:
                    corrected = correction.applied(held_out.outputs)
                    held_out = Predictions.from_outputs(held_out.subjects, held_out.kind, corrected)
                    model = replace(model, calibration=Calibration.fit(held_out, data))
        return model

    def refit(
        self, train: Dataset, test: Dataset, labellings: Sequence[pd.Series], context: FitContext
    ) -> list[Predictions]:
        """Gathers and standardises the features once, and fits the steps and the estimator for each labelling."""
        seed = context.seed
        with self._explaining_failure(train):
            refitted = self._refitted(train, test, labellings, seed)
            if not self._needs_correction(train):
                return refitted
            with unless_too_few(train, self._parts(train), seed):
                per_fold = [
                    self._refitted(*fold, seed) for fold in calibration_folds(train, seed).relabelled(labellings)
                ]
                for row, labels in enumerate(labellings):
                    held_out = Predictions.pooled([fold[row] for fold in per_fold])
                    outputs = Correction.fit(held_out, train.relabelled(labels)).applied(refitted[row].outputs)
                    refitted[row] = Predictions.from_outputs(test.subjects, refitted[row].kind, outputs)
        return refitted

    def load(self, folder: Path) -> TabularModel:
        stored, packages = read_json(folder / "tabular.json"), self._packages
        component = self._component(regression=not stored["classes"])
        if is_xgboost(component.cls):
            estimator = build(component, 0, self.threads)
            estimator.load_model(bytearray((folder / "estimator.ubj").read_bytes()))
        else:
            [estimator] = load_estimators(folder / "estimator.skops", packages)
        steps = load_estimators(folder / "steps.skops", packages) if self.steps else []
        inputs, calibration = Inputs.load(folder, self.feature_set), Calibration.load(folder)
        return TabularModel(inputs, steps, estimator, packages=packages, calibration=calibration, **stored)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        if self.feature_set is not None:
            self.feature_set.check(data.signal)
        for name in self.covariates():
            covariate(data.covariates, name)
        if data.target.name in self.with_covariates:
            raise UserError(f"with_covariates lists {data.target.name}, which is the target. Take it out.")
        named = [*self.steps, self.estimator] if self.estimator else self.steps
        for component in named:
            check_takes_table(component)
        for step in self.steps:
            check_component(step, "transform")
        if self.estimator is not None:
            check_estimator(self.estimator, data)
        for component in named:
            check_splits_by_group(component, data)

    def prepare(self, recording: CleanRecording, signal: SignalInfo, trainer: Mapping[str, Any]) -> None:
        if self.feature_set is not None:
            self.feature_set.prepare(recording, signal)

    def covariates(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.with_covariates, *(self.residualise.confounds if self.residualise else ())]))

    def abilities(self) -> set[Ability]:
        abilities: set[Ability] = {"table", "features"} if self.eeg else {"table"}
        if self.estimator is None or is_trees(self.estimator.cls):
            abilities |= {"trees", "feature_importance"}
        return abilities

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        parts = self._parts(data)
        once = partial(pipeline_seconds, parts, self.feature_set, len(self.with_covariates), signal=data.signal)
        seconds = once(subjects)
        if self._needs_correction(data):
            seconds += INNER_FOLDS * once(subjects * (1 - 1 / INNER_FOLDS))
        return seconds

    def as_regression(self) -> Self | None:
        return None if self.estimator or self.steps or self.covariates() else replace(self, shrink=False)

    def gives_probabilities(self) -> bool:
        return self.estimator is None or classifier_kind(self.estimator.build()) == "probability"

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        inputs = [features_in_words(self.feature_set, self.residualise)] if self.feature_set else []
        return (
            f"{in_words(self.estimator) if self.estimator else self.boosting.in_words()} on "
            f"{' and '.join([*inputs, *self.with_covariates])}, after "
            f"{listed(['median imputation', 'standardisation', *map(in_words, self.steps)])}, "
            "with any classes weighted equally"
        )

    def corrections(self, data: Dataset) -> Sequence[str]:
        if not self._needs_correction(data):
            return []
        return [SHRINKING_IN_WORDS if data.target.is_regression else ODDS_IN_WORDS]

    def predictors(self, signal: SignalInfo) -> Mapping[str, Sequence[str]]:
        by_kind = features_by_kind(self.feature_set, signal) if self.feature_set else {}
        if self.with_covariates:
            by_kind["of the table's columns"] = list(self.with_covariates)
        return by_kind

    def caveats(self) -> Sequence[str]:
        if not self.with_covariates:
            return []
        return [f"{'also trained on' if self.eeg else 'no EEG, only'} {', '.join(self.with_covariates)}"]

    def _component(self, regression: bool) -> Component:
        return self.estimator or self.boosting.component(regression)

    def _parts(self, data: Dataset) -> list[Component]:
        return [*self.steps, self._component(data.target.is_regression)]

    @property
    def _preparation(self) -> Preparation:
        return Preparation(self.feature_set, self.with_covariates, self.residualise, self.steps)

    @cached_property
    def _packages(self) -> list[str]:
        return packages_of([self.estimator, *self.steps])

    @property
    def _shrinks(self) -> bool:
        return self.shrink and self.estimator is None

    def _needs_correction(self, data: Dataset) -> bool:
        """Whether it is also fitted in inner folds, to shrink predicted ratings or to allow for unequal classes."""
        if data.target.is_regression:
            return self._shrinks
        return needs_odds(self.estimator, data)

    @contextmanager
    def _explaining_failure(self, data: Dataset) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            names = " then ".join(part.class_path for part in self._parts(data))
            reason = str(error).partition("\n")[0]
            raise UserError(f"{names} cannot be fitted on {len(data)} subjects: {reason}") from error

    def _refitted(self, train: Dataset, test: Dataset, labellings: Sequence[pd.Series], seed: int) -> list[Predictions]:
        """Without the correction from inner folds."""
        target, subjects = train.target, test.subjects
        native = native_fit(self._component(target.is_regression), self.estimator is None, target, seed, self.threads)
        labels = label_matrix(labellings, sorted(train.subjects))
        refitted = []
        for prepared, test_values in self._preparation.refit(train, test, labels, seed):
            if native and len(prepared.classes) == len(target.classes):
                kind, outputs = native(prepared.values, prepared.labels, prepared.weights, test_values)
            else:
                model = self._fitted(prepared, seed)
                kind, outputs = model.kind, model.outputs(test_values.copy())
            refitted.append(Predictions.from_outputs(subjects, kind, outputs))
        return refitted

    def _fitted(self, prepared: Prepared, seed: int) -> TabularModel:
        target = prepared.data.target
        component = self._component(target.is_regression)
        estimator = build(component, seed, self.threads)
        fit_weighted(estimator, prepared.values.copy(), prepared.labels, prepared.data, seed)
        if not is_xgboost(component.cls):
            estimator.predict(prepared.values[:1].copy())  # Nearest neighbours check their settings only here.
        return TabularModel(
            prepared.inputs,
            prepared.steps,
            estimator,
            prepared.names,
            prepared.classes,
            target.n_outputs,
            self._packages,
        )
