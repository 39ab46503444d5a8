"""GSTS's screening of model families, nested inside the fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.files import read_json, write_json
from eegdx.data.dataset import Dataset
from eegdx.evaluation.ranking import kept_by_rule, ranking
from eegdx.learning.ensemble import Ensemble, EnsembleModel
from eegdx.learning.learner import FitContext, Learner
from eegdx.learning.trials import best_of, fold_scores, inner_folds, run_trials
from eegdx.learning.tuned import Tuned

_FILE = "screened.json"


@dataclass(frozen=True)
class ScreenedModel(EnsembleModel):
    kept: Mapping[str, str]
    """The families in `members`, each with the name of its best settings."""

    def save(self, folder: Path) -> None:
        super().save(folder)
        write_json(folder / _FILE, self.kept)


@dataclass(frozen=True, kw_only=True)
class Screened(Learner):
    """Averages the families that, over the inner folds, rank well on average and are in the top two at least once.

    A family that is `Tuned` is tuned on the same inner folds, and enters with its best settings.
    """

    averages: ClassVar[bool] = True

    families: dict[str, Learner]
    folds: int = 5
    max_mean_rank: float = 3.0

    def __post_init__(self) -> None:
        if not self.families:
            raise UserError("Screened has no families. Name one or more learners.")
        if self.folds < 2:
            raise UserError(f"Screened's folds is {self.folds}. Set 2 or more.")

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> ScreenedModel:
        data = train.joined(validation)
        folds = inner_folds(data, self.folds, context.seed)
        choices = {name: self._choices(name) for name in self.families}
        learners = [learner for family in choices.values() for learner in family.values()]
        results = iter(run_trials(learners, data, folds, context))
        best, scores = {}, {}
        for name, family in choices.items():
            by_choice = {choice: fold_scores(next(results), data) for choice in family}
            best[name] = best_of({choice: float(np.mean(found)) for choice, found in by_choice.items()})
            scores[name] = by_choice[best[name]]
        kept = {name: best[name] for name in kept_by_rule(ranking(pd.DataFrame(scores)), self.max_mean_rank)}
        return ScreenedModel(self._ensemble(kept).fit(train, validation, replace(context, peers={})).members, kept)

    def load(self, folder: Path) -> ScreenedModel:
        kept = read_json(folder / _FILE)
        return ScreenedModel(self._ensemble(kept).load(folder).members, kept)

    def wrapped(self) -> Sequence[Learner]:
        return list(self.families.values())

    def screened_families(self) -> Sequence[str]:
        return list(self.families)

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        return super().fit_seconds(subjects, data) * (self.folds + 1)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        Ensemble(members=tuple(self.families), learners=self.families).check(data, trainer)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        families = "; ".join(f"{name}: {learner.in_words(trainer)}" for name, learner in self.families.items())
        return (
            f"the mean of the families with a mean rank of at most {self.max_mean_rank:g}, and a place in the top two, "
            f"over {self.folds} inner folds of the training subjects ({families})"
        )

    def _choices(self, name: str) -> Mapping[str, Learner]:
        family = self.families[name]
        return family.choices if isinstance(family, Tuned) else {"as set": family}

    def _ensemble(self, kept: Mapping[str, str]) -> Ensemble:
        learners = {name: self._choices(name)[choice] for name, choice in kept.items()}
        return Ensemble(members=tuple(kept), learners=learners)
