"""GSTS's screening of model families, nested inside the fold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json, write_json
from eegdx.data.dataset import Dataset
from eegdx.evaluation.ranking import kept_by_rule, ranking
from eegdx.learning.ensemble import Ensemble, EnsembleModel
from eegdx.learning.inner_folds import InnerFolds, check_groups_suffice
from eegdx.learning.learner import FitContext, Learner
from eegdx.learning.trials import best_of, fold_scores, run_trials
from eegdx.learning.tuned import Tuned

_KEPT, _SCORES = "screened.json", "inner_scores.json"


@dataclass(frozen=True)
class ScreenedModel(EnsembleModel):
    kept: Mapping[str, str]
    """The families in `members`, each with the name of its best settings."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """The mean inner AUC, or R², of every family that was tried. A loaded model leaves them on disk."""

    def save(self, folder: Path) -> None:
        super().save(folder)
        write_json(folder / _KEPT, self.kept)
        if self.scores:
            write_json(folder / _SCORES, self.scores)


@dataclass(frozen=True, kw_only=True)
class Screened(Learner):
    """Averages the families that, over the inner folds, rank well on average and are in the top two at least once.

    A family that is `Tuned` is tuned on the same inner folds, and enters with its best settings.
    """

    averages: ClassVar[bool] = True

    families: dict[str, Learner]
    """The models to rank, by name, each with a `class_path`."""
    every_family: dict[str, Any] | None = None
    """Settings that are given to every family, such as its `steps` or its `features`."""
    folds: int = 5
    """The number of inner folds, which divide each fold's training subjects."""
    max_mean_rank: float = 3.0
    """A family is kept only if its mean rank over the inner folds is at most this."""

    def __post_init__(self) -> None:
        if not self.families:
            raise UserError("Screened has no families. Name one or more learners.")
        if self.folds < 2:
            raise UserError(f"Screened's folds is {self.folds}. Set 2 or more.")

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> ScreenedModel:
        data = train.joined(validation)
        folds = InnerFolds(data, self.folds, context.seed).folds
        choices = {name: self._choices(name) for name in self._candidates(data)}
        learners = [learner for family in choices.values() for learner in family.values()]
        results = iter(run_trials(learners, data, folds, context))
        best, scores = {}, pd.DataFrame()
        for name, family in choices.items():
            by_choice = {choice: fold_scores(next(results), data) for choice in family}
            best[name] = best_of({choice: float(np.mean(per_fold)) for choice, per_fold in by_choice.items()})
            scores[name] = by_choice[best[name]]
        kept = {name: best[name] for name in self._kept(scores)}
        members = self._ensemble(kept).fit(train, validation, replace(context, peers={})).members
        return ScreenedModel(members, kept, {name: float(scores[name].mean(skipna=False)) for name in choices})

    def load(self, folder: Path) -> ScreenedModel:
        kept = read_json(folder / _KEPT)
        return ScreenedModel(self._ensemble(kept).load(folder).members, kept)

    def inner_scores(self, folder: Path) -> dict[str, float]:
        """`ScreenedModel.scores` of the model that is stored there."""
        return dict(read_json(folder / _SCORES))

    def prescreened(self, kept: Mapping[str, Sequence[str]]) -> "Prescreened":
        settings = {setting.name: getattr(self, setting.name) for setting in fields(Screened)}
        return Prescreened(**settings, kept={fold: tuple(names) for fold, names in kept.items()})

    def wrapped(self) -> Sequence[Learner]:
        return list(self._families.values())

    def screened_families(self) -> Sequence[str]:
        return list(self.families)

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        return super().fit_seconds(subjects, data) * (self.folds + 1)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        check_groups_suffice(data)
        Ensemble(members=tuple(self.families), learners=self._families).check(data, trainer)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        families = "; ".join(f"{name}: {learner.in_words(trainer)}" for name, learner in self._families.items())
        return f"the mean of the families {self._rule()} ({families})"

    def _rule(self) -> str:
        return (
            f"with a mean rank of at most {self.max_mean_rank:g}, and a place in the top two, "
            f"over {self.folds} inner folds of the training subjects"
        )

    def _candidates(self, data: Dataset) -> Sequence[str]:
        return list(self.families)

    def _kept(self, scores: pd.DataFrame) -> Sequence[str]:
        return kept_by_rule(ranking(scores), self.max_mean_rank)

    @cached_property
    def _families(self) -> dict[str, Learner]:
        return {name: _with_settings(family, self.every_family) for name, family in self.families.items()}

    def _choices(self, name: str) -> Mapping[str, Learner]:
        family = self._families[name]
        return family.choices if isinstance(family, Tuned) else {"as set": family}

    def _ensemble(self, kept: Mapping[str, str]) -> Ensemble:
        learners = {name: self._choices(name)[choice] for name, choice in kept.items()}
        return Ensemble(members=tuple(kept), learners=learners)


@dataclass(frozen=True, kw_only=True)
class Prescreened(Screened):
    """Tunes and averages the families that a screening over several tasks has kept. A `Grid` makes it."""

    kept: dict[str, tuple[str, ...]]
    """For each of the cohort's given folds, the families that were chosen without that fold's subjects."""

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        return math.inf  # A refit under shuffled labels could not repeat the screening.

    def _rule(self) -> str:
        return "that ranked well over all paradigms and targets, in the training subjects alone"

    def _candidates(self, data: Dataset) -> Sequence[str]:
        given = data.grouping.table["given"]
        held_out = set(given) - set(given[data.subjects])
        if len(held_out) != 1:
            raise ValueError("Only training subjects that lack exactly one of the given folds have a screening.")
        return self.kept[held_out.pop()]

    def _kept(self, scores: pd.DataFrame) -> Sequence[str]:
        return list(scores)


def _with_settings(learner: Learner, settings: dict[str, Any] | None) -> Learner:
    if not settings:
        return learner
    if isinstance(learner, Tuned):
        candidates = {name: _with_settings(inner, settings) for name, inner in learner.candidates.items()}
        varied = learner.learner and _with_settings(learner.learner, settings)
        return replace(learner, learner=varied, candidates=candidates)
    return Tuned(learner=learner, variants={"changed": settings}).choices["changed"]
