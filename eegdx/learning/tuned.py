"""Nested tuning: the choice among settings or learners is part of the fit, so it never sees a test subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from eegdx.core.config.settings import assigned, parse
from eegdx.core.config.walk import dotted
from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json, write_json, write_text
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, SplitSettings, inner_split
from eegdx.evaluation.weighted import known_mean
from eegdx.learning.folds import label_matrix
from eegdx.learning.inner_folds import InnerFolds, check_groups_suffice, too_few
from eegdx.learning.learner import FitContext, Learner, Model, Selection, Tuning
from eegdx.learning.protocols import gives_probabilities
from eegdx.learning.trials import best_of, fold_scores, refit_scores, run_trials, trial_folder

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
    subfolder: str
    """Empty, so that the winner's files lie where they would without tuning, unless it may tune again inside."""
    inner_threshold: float | None = None
    """The cut-off with the best inner balanced accuracy, whether or not the model decides by it."""

    def predict(self, data: Dataset) -> Predictions:
        return _finished(self.model.predict(data), self.threshold, self.as_decision)

    def test(self, data: Dataset, context: FitContext) -> Predictions:
        return _finished(self.model.test(data, context), self.threshold, self.as_decision)

    def save(self, folder: Path) -> None:
        inner = folder / self.subfolder
        inner.mkdir(parents=True, exist_ok=True)
        self.model.save(inner)
        write_json(folder / _FILE, {name: value for name, value in vars(self).items() if name != "model"})

    def for_export(self) -> Model:
        return replace(self, model=self.model.for_export())

    def categories(self) -> Mapping[str, Sequence[str]]:
        return self.model.categories()

    def spreads(self) -> Mapping[str, tuple[float, float]]:
        return self.model.spreads()

    def innermost(self) -> Model:
        return self.model.innermost()

    def selection(self) -> Selection:
        return self.model.selection()

    def tuning(self) -> Tuning:
        cut = self.inner_threshold if self.threshold is None else self.threshold
        return Tuning(self.chosen, self.scores, None if cut is None else replace(self, threshold=cut))

    def placed(self, trainer: Mapping[str, Any]) -> Self:
        return replace(self, model=self.model.placed(trainer))


@dataclass(frozen=True, kw_only=True)
class Tuned(Learner):
    """Fits the choice with the best inner AUC, or R². Where several are tied, it fits the first.

    The choices are `learner` under each of `variants` and each point of `grid`, and then `candidates`.
    """

    learner: Learner | None = None
    """The model whose settings are tuned, by `class_path`. It may be null if there are `candidates`."""
    grid: dict[str, Any] = field(default_factory=dict)
    """Dotted settings of `learner`, each with a list of values, such as `estimator.C: [0.1, 1]`."""
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Named groups of dotted settings of `learner` that change together."""
    candidates: dict[str, Learner] = field(default_factory=dict)
    """Further models to choose among, by name, each with a `class_path`."""
    inner: Literal["folds", "split"] = "folds"
    """`split` tests each choice once, on the fold's validation subjects, and keeps a winning network as it is."""
    folds: int = 5
    """The number of inner folds, which divide each fold's training subjects."""
    threshold: bool = False
    """Whether the cut-off between two classes is tuned too, for the best inner balanced accuracy."""

    def __post_init__(self) -> None:
        if self.learner is None and (self.grid or self.variants or not self.candidates):
            raise UserError("Tuned has no learner. Set learner with grid or variants, or set candidates alone.")
        if self.folds < 2:
            raise UserError(f"Tuned's folds is {self.folds}. Set 2 or more, or set inner to split.")
        for key, values in dotted(self.grid).items():
            if not isinstance(values, list | tuple) or not values:
                raise UserError(f"grid.{key} is {values!r}. Give a list of values to try.")

    @cached_property
    def choices(self) -> dict[str, Learner]:
        if self.learner is None:
            return self.candidates
        grid, choices = dotted(self.grid), {}
        for name, variant in (self.variants or {"": {}}).items():
            for values in product(*grid.values()):
                point = dict(zip(grid, values, strict=True))
                words = [name, *(f"{key}={value}" for key, value in point.items())]
                choices[", ".join(filter(None, words)) or "as set"] = _overridden(self.learner, dotted(variant) | point)
        if twice := choices.keys() & self.candidates.keys():
            raise UserError(f"Both a variant and a candidate are named {min(twice)}. Rename one.")
        return choices | self.candidates

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> TunedModel:
        if context.ckpt_path:
            raise UserError("A tuned model trains several networks, so --ckpt_path names none. Rerun without it.")
        data = train.joined(validation)
        if self.inner == "folds":
            folds = InnerFolds(data, self.folds, context.seed).folds
            results = dict(zip(self.choices, run_trials(self.wrapped(), data, folds, context), strict=True))
            networks: dict[str, Model] = {}
        else:
            results, networks = self._on_one_split(train, validation, context)
        scores = {name: float(np.mean(fold_scores(parts, data))) for name, parts in results.items()}
        chosen = best_of(scores)
        learner = self.choices[chosen]
        subfolder = "chosen" if learner.wrapped() else ""
        folder = context.folder and context.folder / subfolder
        model = networks.get(chosen) or learner.fit(train, validation, replace(context, folder=folder))
        if folder and chosen in networks and (trial := self._network_folder(chosen, context)):
            for curves in trial.glob("*.csv"):
                write_text(folder / curves.name, curves.read_text(encoding="utf-8"))
        needs_cut = self.threshold or (data.target.is_binary and np.isfinite(scores[chosen]))
        cut = _best_threshold(Predictions.pooled(results[chosen]), data.labels) if needs_cut else None
        threshold = cut if self.threshold else None
        return TunedModel(model, chosen, scores, not gives_probabilities(self), threshold, subfolder, cut)

    def refit(
        self, train: Dataset, test: Dataset, labellings: Sequence[pd.Series], context: FitContext
    ) -> list[Predictions]:
        """Each labelling makes its own choice. All use the same inner folds, which are then prepared only once."""
        if self.inner == "split":
            return super().refit(train, test, labellings, context)
        choices = self.wrapped()
        inner_context = replace(context, validation_fraction=_HELD_OUT)
        trials, scores = [], []  # By inner fold, choice and labelling.
        for inner_train, inner_test, inner_labellings in InnerFolds(train, self.folds, context.seed).relabelled(
            labellings
        ):
            by_choice = [learner.refit(inner_train, inner_test, inner_labellings, inner_context) for learner in choices]
            test_labels = label_matrix(labellings, inner_test.subjects)
            trials.append(by_choice)
            scores.append([refit_scores(refitted, test_labels) for refitted in by_choice])
        mean_scores = known_mean(np.transpose(scores)).round(12)
        winners = np.nan_to_num(mean_scores, nan=-np.inf).argmax(axis=1)
        as_decision = not gives_probabilities(self)
        by_row = {}
        for chosen in np.unique(winners):
            rows = np.flatnonzero(winners == chosen).tolist()
            refitted = choices[chosen].refit(train, test, [labellings[row] for row in rows], context)
            for row, predictions in zip(rows, refitted, strict=True):
                threshold = None
                if self.threshold:
                    held_out = Predictions.pooled([trial[chosen][row] for trial in trials])
                    threshold = _best_threshold(held_out, labellings[row])
                by_row[row] = _finished(predictions, threshold, as_decision)
        return [by_row[row] for row in sorted(by_row)]

    def load(self, folder: Path) -> TunedModel:
        stored = read_json(folder / _FILE)
        return TunedModel(self.choices[stored["chosen"]].load(folder / stored["subfolder"]), **stored)

    def wrapped(self) -> Sequence[Learner]:
        return list(self.choices.values())

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        if self.threshold and not data.target.is_binary:
            raise UserError(f"threshold is true, but {data.target.name} does not have two classes. Set it to false.")
        check_groups_suffice(data)
        super().check(data, trainer)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        kinds = [learner.in_words(trainer) for learner in filter(None, [self.learner, *self.candidates.values()])]
        varied = dict.fromkeys(key for settings in (self.grid, *self.variants.values()) for key in dotted(settings))
        winner = f"the best of {len(self.choices)} configurations"
        if varied:
            winner += f" (varying {', '.join(varied)})"
        if self.threshold:
            winner += ", and its threshold,"
        where = f"{self.folds} inner folds" if self.inner == "folds" else "one inner split"
        return f"{', or '.join(kinds)}; {winner} was chosen on {where} of the training subjects"

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        seconds = [learner.fit_seconds(subjects, data) for learner in self.wrapped()]
        rounds = self.folds if self.inner == "folds" else 1
        return rounds * sum(seconds) + max(seconds)

    def caveats(self) -> Sequence[str]:
        return list(dict.fromkeys(super().caveats()))

    def _on_one_split(
        self, train: Dataset, validation: Dataset, context: FitContext
    ) -> tuple[dict[str, list[Predictions]], dict[str, Model]]:
        data = train.joined(validation)
        inner, held = tuple(train.subjects), tuple(validation.subjects)
        if not held:
            inner, held = inner_split(data.labels, data.target, _HELD_OUT, context.seed, data.grouping)
        if not held:
            raise too_few(data)
        results, networks = {}, {}
        for name, learner in self.choices.items():
            if learner.trains_network:
                trial_context = replace(context, folder=self._network_folder(name, context), log=None, logger=None)
                networks[name] = learner.fit(data.select(inner), data.select(held), trial_context)
                results[name] = [networks[name].predict(data.select(held).blinded())]
        # Other learners train on their validation subjects, so they must not be given those that are scored.
        others = {name: learner for name, learner in self.choices.items() if name not in networks}
        sides = inner_split(data.labels[list(inner)], data.target, _HELD_OUT, context.seed, data.grouping)
        fold = Fold(0, 0, *sides, held)
        results |= zip(others, run_trials(list(others.values()), data, [fold], context), strict=True)
        return {name: results[name] for name in self.choices}, networks

    def _network_folder(self, name: str, context: FitContext) -> Path | None:
        return trial_folder(context, str(list(self.choices).index(name)))


def _finished(predictions: Predictions, threshold: float | None, as_decision: bool) -> Predictions:
    if threshold is not None:
        predictions = replace(predictions, predicted=(predictions.score > threshold).astype(np.intp))
    if as_decision and predictions.kind == "probability":
        # Other folds may choose a model without probabilities, and pooled folds must agree on what zero means.
        logs = np.log(np.maximum(predictions.outputs, 1e-12))
        return Predictions(predictions.subjects, "decision", logs - logs.mean(axis=1)[:, None], predictions.predicted)
    return predictions


def _overridden(learner: Learner, overrides: Mapping[str, Any]) -> Learner:
    settings: Any = learner
    for key, value in overrides.items():
        settings = assigned(settings, key.split("."), value)
    return parse(Learner, settings, "learner")  # type: ignore[type-abstract]


def _best_threshold(predictions: Predictions, labels: pd.Series) -> float:
    """Of cuts with the same balanced accuracy, the nearest to the usual one."""
    positive = labels[list(predictions.subjects)].to_numpy() == 1
    usual, levels = 0.5 if predictions.kind == "probability" else 0.0, np.unique(predictions.score)
    cuts = np.r_[usual, (levels[1:] + levels[:-1]) / 2]
    called = predictions.score > cuts[:, None]
    gains = called[:, positive].mean(axis=1) - called[:, ~positive].mean(axis=1)
    return float(cuts[np.lexsort((np.abs(cuts - usual), -gains.round(12)))[0]])
