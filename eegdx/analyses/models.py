"""What analyses ask about a study's models."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.core.errors import UserError
from eegdx.data.store import SignalInfo
from eegdx.evaluation.predictions import Predictions
from eegdx.features.columns import INDEX_COLUMNS
from eegdx.learning.learner import Ability, Learner
from eegdx.tabular import TabularLearner


def chosen_models(names: Sequence[str], learners: Mapping[str, Learner]) -> list[str]:
    if not learners:
        raise UserError("This analysis needs a model, and the study has none. Add one under models.")
    if unknown := [name for name in names if name not in learners]:
        raise UserError(f"An analysis's models names {unknown[0]}, but the study's models are: {', '.join(learners)}.")
    return list(dict.fromkeys(names or learners))


def suitable_models(
    names: Sequence[str], learners: Mapping[str, Learner], suits: Callable[[Learner], bool], refusal: str
) -> list[str]:
    """The named models, each of which must suit. Without names, all that do. `refusal` has {} for one that does not."""
    chosen = chosen_models(names, learners)
    suitable = [name for name in chosen if suits(learners[name])]
    if not suitable or (names and suitable != chosen):
        raise UserError(refusal.format(next(name for name in chosen if name not in suitable)))
    return suitable


def for_each_fold(
    study: TrainedStudy, model: str, task: Callable[[StoredFold], Any], key: str, description: str
) -> list[Any]:
    """What `study.compute` gives for each of a model's folds. It keeps a result under `key` and the fold's number."""
    tasks = {f"{key}{stored.fold.index}": partial(task, stored) for stored in study.stored(model)}
    return list(study.compute(tasks, description, [model]).values())


def out_of_fold(study: TrainedStudy, model: str) -> Predictions:
    return Predictions.pooled([stored.predictions() for stored in study.stored(model)])


def subject_scores(study: TrainedStudy) -> pd.DataFrame:
    """`value, low, high, chance` at subject level, by model and metric."""
    metrics = study.metrics()
    return metrics[metrics.level == "subject"].set_index(["model", "metric"])[["value", "low", "high", "chance"]]


def tested_subjects(study: TrainedStudy) -> list[str]:
    return sorted({subject for fold in study.folds for subject in fold.test})


def able(learner: Learner, ability: Ability) -> list[Any]:
    """Those of the learners that a fold's model may come from which have this ability."""
    return [leaf for leaf in learner.leaves(through_averages=False) if ability in leaf.abilities()]


def tabular_learners(learner: Learner) -> list[TabularLearner]:
    return [cast(TabularLearner, leaf) for leaf in learner.leaves() if "table" in leaf.abilities()]


def features_of(study: TrainedStudy, model: str) -> pd.DataFrame:
    """The `feature_index` of the tabular learners inside one of the study's models."""
    return feature_index(tabular_learners(study.learners[model]), study.data.signal)


def feature_index(learners: Iterable[TabularLearner], signal: SignalInfo) -> pd.DataFrame:
    """By name, every feature that these learners may train on and that this montage can measure."""
    sets = {repr(features): features for learner in learners if (features := learner.feature_set)}
    indices = [
        features.index(signal).set_index("name").drop(features.absences(signal).name) for features in sets.values()
    ]
    index = pd.concat(indices) if indices else pd.DataFrame(columns=list(INDEX_COLUMNS)).set_index("name")
    return index[~index.index.duplicated()]
