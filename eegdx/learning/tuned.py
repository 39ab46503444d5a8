"""Nested tuning: the choice among settings or learners is part of the fit, so it never sees a test subject."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from eegdx.core.errors import UserError
from eegdx.core.files import read_json, write_json
from eegdx.core.settings import describe, parse
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, SplitSettings, inner_split
from eegdx.learning.learner import FitContext, Learner, Model
from eegdx.learning.trials import fold_scores, inner_folds, too_few, trial, trial_folder

_FILE = "tuned.json"
_HELD_OUT = SplitSettings().validation_fraction


@dataclass(frozen=True)
class TunedModel(Model):
    """`model` is the fit of the choice named `chosen`. `scores` holds every choice's inner AUC, or R²."""

    model: Model
    chosen: str
    scores: Mapping[str, float]
    as_decision: bool
    threshold: float | None

    def predict(self, data: Dataset) -> Predictions:
        return self._finished(self.model.predict(data))

    def test(self, data: Dataset, context: FitContext) -> Predictions:
        return self._finished(self.model.test(data, context))

    def save(self, folder: Path) -> None:
        inner = _model_folder(folder, isinstance(self.model, TunedModel))
        inner.mkdir(parents=True, exist_ok=True)
        self.model.save(inner)
        write_json(folder / _FILE, {name: value for name, value in vars(self).items() if name != "model"})

    def _finished(self, predictions: Predictions) -> Predictions:
        if self.threshold is not None:
            predictions = replace(predictions, predicted=(predictions.score > self.threshold).astype(np.intp))
        if self.as_decision and predictions.kind == "probability":
            # Other folds may choose a model without probabilities, and pooled folds must agree on what zero means.
            logs = np.log(np.maximum(predictions.outputs, 1e-12))
            return Predictions(
                predictions.subjects, "decision", logs - logs.mean(axis=1)[:, None], predictions.predicted
            )
        return predictions


@dataclass(frozen=True, kw_only=True)
class Tuned(Learner):
    """Fits the choice with the best inner AUC, or R²; of equals, the first.

    The choices are `learner` under each of `variants` and each point of `grid`, and then `candidates`.
    """

    learner: Learner | None = None
    grid: dict[str, Any] = field(default_factory=dict)
    """Dotted settings of `learner`, each with a list of values, such as `estimator.C: [0.1, 1]`."""
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Named groups of dotted settings of `learner` that change together."""
    candidates: dict[str, Learner] = field(default_factory=dict)
    inner: Literal["folds", "split"] = "folds"
    """`split` scores each choice once, on the fold's validation subjects, and keeps a winning network as it is."""
    folds: int = 5
    threshold: bool = False
    """Calls the positive class above the score that gave the best inner balanced accuracy."""

    def __post_init__(self) -> None:
        if self.learner is None and (self.grid or self.variants or not self.candidates):
            raise UserError("Tuned has no learner. Set learner with grid or variants, or set candidates alone.")
        if self.folds < 2:
            raise UserError(f"Tuned's folds is {self.folds}. Set 2 or more, or set inner to split.")
        for key, values in _flattened(self.grid).items():
            if not isinstance(values, list | tuple) or not values:
                raise UserError(f"grid.{key} is {values!r}. Give a list of values to try.")

    @cached_property
    def choices(self) -> dict[str, Learner]:
        grid, choices = _flattened(self.grid), {}
        for name, variant in (self.variants or {"": {}}).items() if self.learner else ():
            for values in product(*grid.values()):
                point = dict(zip(grid, values, strict=True))
                words = [name, *(f"{key}={value}" for key, value in point.items())]
                choices[", ".join(filter(None, words)) or "as set"] = self._overridden(_flattened(variant) | point)
        if twice := choices.keys() & self.candidates.keys():
            raise UserError(f"Both a variant and a candidate are named {min(twice)}. Rename one.")
        return choices | self.candidates

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> TunedModel:
        if context.ckpt_path:
            raise UserError("A tuned model trains several networks, so --ckpt_path names none. Rerun without it.")
        data = train.joined(validation)
        if self.inner == "folds":
            folds = inner_folds(data, self.folds, context.seed)
            results = self.cross_validated(data, folds, context)
            kept: dict[str, Model] = {}
        else:
            results, kept = self._on_one_split(train, validation, context)
        scores = {name: float(np.mean(fold_scores(parts, data))) for name, parts in results.items()}
        chosen = max(scores, key=lambda name: np.nan_to_num(scores[name], nan=-np.inf))
        learner = self.choices[chosen]
        folder = context.folder and _model_folder(context.folder, isinstance(learner, Tuned))
        model = kept.get(chosen) or learner.fit(train, validation, replace(context, folder=folder))
        threshold = _best_threshold(Predictions.pooled(results[chosen]), data) if self.threshold else None
        return TunedModel(model, chosen, scores, not self.gives_probabilities(), threshold)

    def cross_validated(
        self, data: Dataset, folds: Sequence[Fold], context: FitContext
    ) -> dict[str, list[Predictions]]:
        return {
            name: [trial(learner, data, fold, context, f"{number}-{fold.index}") for fold in folds]
            for number, (name, learner) in enumerate(self.choices.items())
        }

    def load(self, folder: Path) -> TunedModel:
        stored = read_json(folder / _FILE)
        learner = self.choices[stored["chosen"]]
        return TunedModel(learner.load(_model_folder(folder, isinstance(learner, Tuned))), **stored)

    def wrapped(self) -> Sequence[Learner]:
        return list(self.choices.values())

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        if self.threshold and not data.target.is_binary:
            raise UserError(f"threshold is true, but {data.target.name} does not have two classes. Set it to false.")
        super().check(data, trainer)

    def caveats(self) -> Sequence[str]:
        return list(dict.fromkeys(super().caveats()))

    def _on_one_split(
        self, train: Dataset, validation: Dataset, context: FitContext
    ) -> tuple[dict[str, list[Predictions]], dict[str, Model]]:
        data = train.joined(validation)
        inner, held = tuple(train.subjects), tuple(validation.subjects)
        if not held:
            inner, held = inner_split(data.labels, data.target, _HELD_OUT, context.seed)
        if not held:
            raise too_few(data)
        results, kept = {}, {}
        for number, (name, learner) in enumerate(self.choices.items()):
            if learner.trains_network:
                own = replace(context, folder=trial_folder(context, str(number)), log=None)
                kept[name] = learner.fit(data.select(inner), data.select(held), own)
                results[name] = [kept[name].predict(data.select(held).blinded())]
            else:
                # Other learners train on their validation subjects, so they must not be given those that are scored.
                roles = inner_split(data.labels[list(inner)], data.target, _HELD_OUT, context.seed)
                results[name] = [trial(learner, data, Fold(0, 0, *roles, held), context, str(number))]
        return results, kept

    def _overridden(self, overrides: Mapping[str, Any]) -> Learner:
        description = describe(self.learner)
        for key, value in overrides.items():
            description = _with(description, key.split("."), value)
        return parse(Learner, description, "learner")  # type: ignore[type-abstract]


def untuned(model: Model) -> Model:
    """The model that a tuned one chose. Any other model is returned as it is."""
    return untuned(model.model) if isinstance(model, TunedModel) else model


def _model_folder(folder: Path, is_tuned: bool) -> Path:
    """The winner's files lie where they would without tuning, unless it has a `tuned.json` of its own."""
    return folder / "chosen" if is_tuned else folder


def _best_threshold(predictions: Predictions, data: Dataset) -> float:
    """Of cuts with the same balanced accuracy, the nearest to the usual one."""
    positive = data.labels[list(predictions.subjects)].to_numpy() == 1
    usual, levels = 0.5 if predictions.kind == "probability" else 0.0, np.unique(predictions.score)
    cuts = np.r_[usual, (levels[1:] + levels[:-1]) / 2]
    called = predictions.score > cuts[:, None]
    gains = called[:, positive].mean(axis=1) - called[:, ~positive].mean(axis=1)
    return float(cuts[np.lexsort((np.abs(cuts - usual), -gains.round(12)))[0]])


def _flattened(overrides: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys, as the command line makes them, mean the same as dotted ones."""
    flat = {}
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and value and "class_path" not in value
        flat |= _flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _with(description: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    key, changed = path[0], copy.copy({} if description is None else description)
    if isinstance(changed, list) and key.isdecimal() and int(key) < len(changed):
        changed[int(key)] = _with(changed[int(key)], path[1:], value)
    elif not isinstance(changed, dict):
        raise UserError(f"Tuned cannot set {'.'.join(path)} inside {description!r}. Check the dotted key.")
    elif "class_path" in changed and key not in ("class_path", "init_args"):
        changed["init_args"] = _with(changed.get("init_args"), path, value)
    else:
        changed[key] = _with(changed.get(key), path[1:], value)
    return changed
