"""What a study's models predict when they are fitted again on shuffled labels, in the study's own folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.core.io.files import digest
from eegdx.data.dataset import Dataset
from eegdx.evaluation.inference.permutation import shuffled
from eegdx.evaluation.predictions import Kind, decide
from eegdx.evaluation.splits import Fold
from eegdx.evaluation.weighted import Floats
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import refit_fold
from eegdx.learning.protocols import averaged_members

_KEPT = ("outputs", "predicted")
_ROUND = 200
_MOST_TASKS = 16
"""For one block of shuffles. Under leave-one-out, a task then takes several folds."""
_BLOCK_SECONDS = 60
"""The most that one call of `Learner.refit` is projected to take, which bounds its memory and what a crash loses."""


@dataclass(frozen=True)
class Refits:
    """Labels are shuffled inside `cells`. The study keeps each result, so tests with the same cells share them."""

    study: TrainedStudy
    cells: pd.Series
    permutations: int
    what: str

    def rounds(self) -> list[range]:
        return [range(start, min(start + _ROUND, self.permutations)) for start in range(0, self.permutations, _ROUND)]

    def labels(self, numbers: range) -> pd.DataFrame:
        """A row for each shuffle. They are drawn a round at a time, and so are the same for every model."""
        data, start = self.study.data, numbers.start - numbers.start % _ROUND
        drawn = shuffled(data.labels, self.cells, self.study.context.seed, range(start, start + _ROUND), data.grouping)
        return drawn.loc[numbers]

    def predictions(self, model: str, numbers: range) -> tuple[Floats, Floats]:
        """For each shuffle of a round, the `outputs` and `predicted` of the pooled folds."""
        study = self.study
        if members := averaged_members(model, study.learners):
            outputs = np.mean([self.predictions(member, numbers)[0] for member in members], axis=0)
            kind: Kind = "value" if study.data.target.is_regression else "probability"
            return outputs, np.array([decide(kind, shuffle) for shuffle in outputs])
        blocks = self._computed(model, numbers)
        outputs, predicted = (
            np.concatenate([np.hstack([part[name] for part in block]) for block in blocks]).astype(float)
            for name in _KEPT
        )
        return outputs, predicted

    def _computed(self, model: str, numbers: range) -> list[list[Any]]:
        """For each block of shuffles, the results of its tasks in the order of the folds."""
        study, labels = self.study, self.labels(numbers)
        task = partial(_refitted, study.learners[model], study.data, study.context)
        size = max(1, int(_BLOCK_SECONDS / max(self._fit_seconds(model), 1e-6)))
        step = -(-len(study.folds) // _MOST_TASKS)
        parts = [study.folds[start : start + step] for start in range(0, len(study.folds), step)]
        blocks = [labels.iloc[start : start + size] for start in range(0, len(labels), size)]
        keys = [f"refits/{block.index[0]}/{digest(block.sort_index(axis=1).to_numpy())}" for block in blocks]
        tasks = {
            f"{key}/{folds[0].index}": partial(task, folds, block)
            for key, block in zip(keys, blocks, strict=True)
            for folds in parts
        }
        results = study.compute(tasks, f"Permuting {model} {self.what}", [model])
        return [[results[f"{key}/{folds[0].index}"] for folds in parts] for key in keys]

    def _fit_seconds(self, model: str) -> float:
        fold = self.study.folds[0]
        return self.study.learners[model].fit_seconds(len(fold.train) + len(fold.validation), self.study.data)


def _refitted(
    learner: Learner, data: Dataset, context: FitContext, folds: Sequence[Fold], labels: pd.DataFrame
) -> dict[str, Any]:
    labellings = [pd.Series(row, labels.columns, copy=False) for row in labels.to_numpy()]
    per_fold = [refit_fold(learner, data, fold, labellings, context) for fold in folds]
    return {
        name: np.concatenate([[getattr(shuffle, name) for shuffle in fold] for fold in per_fold], axis=1).tolist()
        for name in _KEPT
    }
