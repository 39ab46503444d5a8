"""XGBoost, or any scikit-learn estimator, on subject-level features."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.core.files import read_json
from eegdx.core.settings import ADDED_LATER, EXECUTION
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats
from eegdx.features import FeatureSet
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import RelabelledFold, label_matrix, relabel_fold
from eegdx.learning.learner import Ability
from eegdx.tabular.calibration import count_independent, trusted_shares
from eegdx.tabular.cost import pipeline_seconds
from eegdx.tabular.estimators import (
    Boosting,
    build,
    check_component,
    check_estimator,
    check_takes_table,
    classifier_kind,
    fit_weighted,
    in_words,
    is_trees,
    is_xgboost,
    needs_odds,
    numbered_labels,
)
from eegdx.tabular.inner_folds import calibration_folds, check_splits_by_group, fit_step, grouped_cv, unless_too_few
from eegdx.tabular.inputs import Inputs, covariate, features_by_kind, features_in_words
from eegdx.tabular.model import TabularModel, after_steps, corrected
from eegdx.tabular.native import native_fit
from eegdx.tabular.priors import INNER_FOLDS, ODDS_IN_WORDS, odds_factors
from eegdx.tabular.residuals import Residualisation
from eegdx.tabular.storage import load_estimators, packages_of

_SHRINKING_IN_WORDS = (
    "The trees' predictions were shrunk towards the training mean, by the slope of the true values on the predictions "
    f"in {INNER_FOLDS} inner folds of the training subjects, times a James-Stein factor."
)


@dataclass(frozen=True, kw_only=True)
class TabularLearner(Learner):
    """Imputes, residualises, standardises, runs `steps` and fits `estimator`, all on the fold's own subjects."""

    estimator: Component | None = None
    """A scikit-learn classifier or regressor. By default XGBoost with the settings in `boosting`."""
    boosting: Boosting = Boosting()
    features: FeatureSet | None = None
    steps: tuple[Component, ...] = ()
    """scikit-learn transformers. Those with such arguments are given the `task` and each column's `granularity`."""
    residualise: Residualisation | None = None
    with_covariates: tuple[str, ...] = ()
    """Columns of the subjects' table to train on, beside the EEG features or, with `eeg: false`, alone."""
    eeg: bool = True
    shrink: bool = field(default=True, metadata=ADDED_LATER)
    """Draws the default trees' predicted scores towards the mean, as far as inner folds show them to be noise."""
    threads: int = field(default=1, metadata=EXECUTION)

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
        with self._explaining_failure(len(train) + len(validation), train.target):
            model = self._fitted(self._prepared(train, validation, context.seed), train.target, context.seed)
        if self._needs_correction(data := train.joined(validation)):
            with (
                unless_too_few(data, self._parts(data.target), context.seed),
                self._explaining_failure(len(data), data.target),
            ):
                parts = self._prepared_inside(train, validation, context.seed)
                held_out = [self._fitted(ready, data.target, context.seed).predict(test) for ready, test in parts]
                model = replace(model, **_correction(Predictions.pooled(held_out), data))
        return model

    def refit(
        self, train: Dataset, test: Dataset, labellings: Sequence[pd.Series], context: FitContext
    ) -> list[Predictions]:
        """Gathers and standardises the features once, and fits the steps and the estimator for each labelling."""
        seed, fold = context.seed, RelabelledFold(train, test, labellings)
        with self._explaining_failure(len(train), train.target):
            found = self._refitted(fold, seed)
        if not self._needs_correction(train):
            return found
        with unless_too_few(train, self._parts(train.target), seed), self._explaining_failure(len(train), train.target):
            inside = self._relabelled_inside(train, label_matrix(labellings, train.subjects), seed)
            held_out = map(Predictions.pooled, zip(*(self._refitted(part, seed) for part in inside), strict=True))
            for row, held in enumerate(held_out):
                outputs = corrected(found[row].outputs, **_correction(held, train.relabelled(labellings[row])))
                found[row] = Predictions.from_outputs(test.subjects, found[row].kind, outputs)
        return found

    def load(self, folder: Path) -> TabularModel:
        stored, packages = read_json(folder / "tabular.json"), self._packages
        component = self._component(regression=not stored["classes"])
        if is_xgboost(component.cls):
            estimator = build(component, 0, self.threads)
            estimator.load_model(bytearray((folder / "estimator.ubj").read_bytes()))
        else:
            [estimator] = load_estimators(folder / "estimator.skops", packages)
        steps = load_estimators(folder / "steps.skops", packages) if self.steps else []
        return TabularModel(Inputs.load(folder, self.feature_set), steps, estimator, packages=packages, **stored)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        if self.feature_set is not None:
            self.feature_set.check(data.signal)
        for name in self.covariates():
            covariate(data.covariates, name)
        if data.target.name in self.with_covariates:
            raise UserError(f"with_covariates lists {data.target.name}, which is the target. Take it out.")
        for component in filter(None, (*self.steps, self.estimator)):
            check_takes_table(component)
        for step in self.steps:
            check_component(step, "transform")
        if self.estimator is not None:
            check_estimator(self.estimator, data)
        for component in filter(None, (*self.steps, self.estimator)):
            check_splits_by_group(component, data)

    def prepare(self, recording: CleanRecording, signal: SignalInfo, trainer: Mapping[str, Any]) -> None:
        if self.feature_set is not None:
            self.feature_set.prepare(recording, signal)

    def covariates(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.with_covariates, *(self.residualise.confounds if self.residualise else ())]))

    def abilities(self) -> set[Ability]:
        found: set[Ability] = {"table", "features"} if self.eeg else {"table"}
        trees = self.estimator is None or is_trees(self.estimator.cls)
        return found | {"trees", "feature_importance"} if trees else found

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        parts = [*self.steps, self._component(regression=False)]
        once = partial(pipeline_seconds, parts, self.feature_set, len(self.with_covariates), signal=data.signal)
        return once(subjects) + self._needs_correction(data) * INNER_FOLDS * once(subjects * (1 - 1 / INNER_FOLDS))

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
        return [_SHRINKING_IN_WORDS if data.target.is_regression else ODDS_IN_WORDS] * self._needs_correction(data)

    def predictors(self, signal: SignalInfo) -> Mapping[str, Sequence[str]]:
        found = features_by_kind(self.feature_set, signal) if self.feature_set else {}
        return found | ({"of the table's columns": list(self.with_covariates)} if self.with_covariates else {})

    def caveats(self) -> Sequence[str]:
        if not self.with_covariates:
            return []
        return [f"{'also trained on' if self.eeg else 'no EEG, only'} {', '.join(self.with_covariates)}"]

    def _component(self, regression: bool) -> Component:
        return self.estimator or self.boosting.component(regression)

    def _parts(self, target: Target) -> list[Component]:
        return [*self.steps, self._component(target.is_regression)]

    @cached_property
    def _packages(self) -> list[str]:
        return packages_of([self.estimator, *self.steps])

    def _needs_correction(self, data: Dataset) -> bool:
        """Whether it is also fitted in inner folds, to shrink predicted scores or to allow for unequal classes."""
        if data.target.is_regression:
            return self.shrink and self.estimator is None
        return needs_odds(self.estimator, data)

    @contextmanager
    def _explaining_failure(self, subjects: int, target: Target) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            parts = self._parts(target)
            reason = str(error).partition("\n")[0]
            raise UserError(
                f"{' then '.join(part.class_path for part in parts)} cannot be fitted on {subjects} subjects: {reason}"
            ) from error

    def _refitted(self, fold: RelabelledFold, seed: int) -> list[Predictions]:
        """Without the correction from inner folds."""
        target, subjects, found = fold.train.target, fold.test.subjects, []
        native = native_fit(self._component(target.is_regression), self.estimator is None, target, seed, self.threads)
        labels = label_matrix(fold.labellings, sorted(fold.train.subjects))
        for ready, tested in self._prepared_for_each(fold.train, fold.test, labels, seed):
            if native and len(ready.classes) == len(target.classes):
                kind, outputs = native(ready.values, ready.labels, ready.weights, tested)
            else:
                model = self._fitted(ready, target, seed)
                kind, outputs = model.kind, model.outputs(tested.copy())
            found.append(Predictions.from_outputs(subjects, kind, outputs))
        return found

    def _fitted(self, ready: "_Prepared", target: Target, seed: int) -> TabularModel:
        component = self._component(target.is_regression)
        estimator = build(component, seed, self.threads)
        fit_weighted(
            estimator,
            ready.values.copy(),
            ready.labels,
            ready.weights,
            ready.given_weights,
            partial(grouped_cv, estimator, ready.data, seed),
        )
        if not is_xgboost(component.cls):
            estimator.predict(ready.values[:1].copy())  # Nearest neighbours check their settings only here.
        return TabularModel(
            ready.inputs, ready.steps, estimator, ready.names, ready.classes, target.n_outputs, self._packages
        )

    def _preparation_key(self, *arguments: object) -> object:
        hashable = (each.tobytes() if isinstance(each, np.ndarray) else each for each in arguments)
        return repr((self.feature_set, self.steps, self.residualise, self.with_covariates)), *hashable

    # Tuning tries one estimator after another on the same subjects, and selection costs far more than most of them.
    @cached(LRUCache(1), key=_preparation_key, lock=Lock())
    def _prepared(self, train: Dataset, validation: Dataset, seed: int) -> "_Prepared":
        return self._prepare(train.joined(validation), seed)

    @cached(LRUCache(1), key=_preparation_key, lock=Lock())
    def _prepared_inside(self, train: Dataset, validation: Dataset, seed: int) -> list[tuple["_Prepared", Dataset]]:
        data = train.joined(validation)
        return [
            (self._prepare(data.select(fold.train + fold.validation), seed), data.select(fold.test).blinded())
            for fold in calibration_folds(data, INNER_FOLDS, seed)
        ]

    @cached(LRUCache(1), key=_preparation_key, lock=Lock())
    def _relabelled_inside(self, train: Dataset, labels: np.ndarray, seed: int) -> list[RelabelledFold]:
        labellings = [pd.Series(row, train.labels.index) for row in labels]
        return [relabel_fold(train, fold, labellings, seed) for fold in calibration_folds(train, INNER_FOLDS, seed)]

    @cached(LRUCache(1 + INNER_FOLDS), key=_preparation_key, lock=Lock())
    def _prepared_for_each(
        self, train: Dataset, test: Dataset, labels: np.ndarray, seed: int
    ) -> list[tuple["_Prepared", Floats]]:
        """With the test subjects' matrix. `labels` has a row for each labelling, in the order of the sorted ids."""
        data, inputs, values = self._standardised(train, seed)
        tested = inputs.transform(test)
        relabelled = (replace(data, labels=pd.Series(row, data.labels.index, copy=False)) for row in labels)
        prepared = (self._through_steps(each, inputs, values, seed) for each in relabelled)
        return [(ready, after_steps(tested.copy(), ready.steps)) for ready in prepared]

    def _prepare(self, data: Dataset, seed: int) -> "_Prepared":
        return self._through_steps(*self._standardised(data, seed), seed)

    def _standardised(self, data: Dataset, seed: int) -> tuple[Dataset, Inputs, Floats]:
        """All the preparation that no label enters."""
        # In a fixed order, the fit does not depend on who was set aside for validation.
        data = data.select(sorted(data.subjects))
        fitted = None if self.feature_set is None else self.feature_set.fit(data, seed)
        return data, *Inputs.fit(data, fitted, self.with_covariates, self.residualise, seed)

    def _through_steps(self, data: Dataset, inputs: Inputs, values: Floats, seed: int) -> "_Prepared":
        classes, labels = numbered_labels(data)
        names, steps = inputs.names, []
        for step in self.steps:
            steps.append(build(step, seed, **self._runtime(step, names, data)))
            values = fit_step(steps[-1], values.copy(), labels, data, seed)  # A step may work in place.
            names = _names_out(steps[-1], names, values)
        given = None if data.weights is None else data.weights.to_numpy()
        return _Prepared(inputs, steps, names, classes, values, labels, data.training_weights().to_numpy(), given, data)

    def _runtime(self, step: Component, names: Sequence[str], data: Dataset) -> dict[str, Any]:
        runtime: dict[str, Any] = {}
        if step.accepts("granularity"):
            known = {}
            if self.feature_set is not None:
                index = self.feature_set.index(data.signal)
                known = dict(zip(index["name"].tolist(), index["granularity"].tolist(), strict=True))
            runtime["granularity"] = np.array([known.get(name, "other") for name in names])
        if step.accepts("task"):
            runtime["task"] = data.target.task
        return runtime


class _Prepared(NamedTuple):
    inputs: Inputs
    steps: Sequence[Any]
    names: Sequence[str]
    classes: Sequence[int]
    values: Floats
    labels: np.ndarray
    weights: Floats
    given_weights: Floats | None
    data: Dataset


def _correction(held_out: Predictions, data: Dataset) -> dict[str, Any]:
    """`TabularModel`'s `odds` or `shrinkage`."""
    subjects = list(held_out.subjects)
    weights = data.training_weights()[subjects].to_numpy()
    if not data.target.is_regression:
        return {"odds": odds_factors(held_out.outputs, weights)}
    values, folds = data.labels[subjects].to_numpy(dtype=float), held_out.fold_numbers
    # Each inner model's own mean leans away from the subjects that it lacked, so it is taken out.
    means = np.array([np.average(values[folds != f], weights=weights[folds != f]) for f in range(folds.max() + 1)])
    [share] = trusted_shares((held_out.score - means[folds])[None], values[None], weights, count_independent(data))
    return {"shrinkage": [float(share), float(np.average(values, weights=weights))]}


def _names_out(step: Any, names: Sequence[str], values: Floats) -> list[str]:
    if hasattr(step, "get_feature_names_out"):
        return list(step.get_feature_names_out(np.array(names, dtype=object)))
    return [f"{type(step).__name__.lower()}{number}" for number in range(values.shape[1])]
