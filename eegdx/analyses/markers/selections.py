"""What the tabular models inside a study's model selected in each fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.analyses.models import for_each_fold, suitable_models, tabular_learners
from eegdx.learning import Learner


@dataclass(frozen=True)
class Selections:
    """What each fold selected.

    `widths` counts the estimator's inputs, which may be principal components and not features. `members` names the
    models that an ensemble kept.
    """

    selected: Sequence[set[str]]
    widths: Sequence[int]
    members: Sequence[Sequence[str]]
    n_candidates: int

    def shares(self) -> pd.Series:
        """The share of folds that chose each feature, highest first. Features that none chose are left out."""
        chosen = pd.Series(sorted(name for names in self.selected for name in names), dtype=object)
        return (chosen.value_counts(sort=False) / len(self.selected)).sort_values(ascending=False, kind="stable")

    def stability(self) -> float:
        from eegdx.tabular.scores import adjusted_jaccard  # Its module imports SciPy's statistics.

        return adjusted_jaccard(self.selected, self.n_candidates)

    def mean_width(self) -> float:
        return float(np.mean(self.widths)) or np.nan


def selections(study: TrainedStudy, model: str) -> Selections:
    folds = for_each_fold(study, model, _read, "selection/", f"Reading {model}")
    selected, widths, members, candidates = zip(*folds, strict=True)
    return Selections([set(names) for names in selected], widths, members, max(candidates))


def selecting_models(names: Sequence[str], learners: Mapping[str, Learner]) -> list[str]:
    """The named models, each of which must select features. Without names, every model that does."""
    refusal = "The model {} selects no features, since it has no steps. Name one with a selector."
    return suitable_models(names, learners, _selects, refusal)


def _selects(learner: Learner) -> bool:
    return any(inner.steps for inner in tabular_learners(learner))


def _read(stored: StoredFold) -> tuple[Any, ...]:
    selected, inputs, candidates, members = stored.model().selection()
    return sorted(selected), len(inputs), members, len(candidates)
