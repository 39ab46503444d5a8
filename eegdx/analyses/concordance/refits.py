"""The fits behind CTEC, on the subjects' own recordings and on each other's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eegdx.analyses.attribution.networks import explained, mean_importance
from eegdx.analyses.concordance.measures import Importances, null_measures
from eegdx.data.dataset import Dataset
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import fit_folds
from eegdx.learning.importance import Gradients, channel_agreement


@dataclass(frozen=True)
class Task:
    learner: Learner
    data: Dataset
    folds: Sequence[Fold]


@dataclass(frozen=True)
class TreeRefits:
    """`target` holds every subject, and `age` those who have one."""

    target: Task
    age: Task
    features: Sequence[str]
    context: FitContext

    def importances(self, permutation: int | None = None) -> tuple[Importances, Importances]:
        recordings = _dealt(self.target.data, self.context.seed, permutation).recordings
        return self._explained(self.target, recordings), self._explained(self.age, recordings)

    def observed(self) -> list[np.ndarray]:
        return [task.by_fold for task in self.importances()]

    def nulls(
        self, observed: tuple[Importances, Importances], cma: Mapping[str, float], sizes: Sequence[int], block: range
    ) -> list[list[list[float]]]:
        return [null_measures(observed, self.importances(number), cma, sizes) for number in block]

    def _explained(self, task: Task, recordings: Mapping) -> Importances:
        data, rows = replace(task.data, recordings=recordings), []
        for fitted in fit_folds([task.learner], data, task.folds, self.context):
            used = found.values if (found := fitted.model.innermost().feature_importance(fitted.test)) else {}
            rows.append([used.get(name, 0.0) for name in self.features])
        return Importances(np.array(rows))


def permuted_agreement(
    tasks: Sequence[Task], context: FitContext, settings: Gradients, permutation: int
) -> dict[str, float]:
    """CMA of two networks that were both trained on the same noise."""
    means = []
    for task in tasks:
        fits = fit_folds([task.learner], _dealt(task.data, context.seed, permutation), task.folds, context)
        means.append(mean_importance([explained(fitted.model, fitted.test, settings) for fitted in fits]))
    return channel_agreement(*means) if all(means) else channel_agreement({}, {})


def _dealt(data: Dataset, seed: int, permutation: int | None) -> Dataset:
    """Dealing the recordings anew permutes both targets at once, and keeps their links to each other and the folds."""
    if permutation is None:
        return data
    subjects = sorted(data.subjects)
    order = np.random.default_rng([seed, permutation]).permutation(len(subjects))
    return replace(data, recordings={s: data.recordings[subjects[n]] for s, n in zip(subjects, order, strict=True)})
