"""Scores of a fold's own training subjects by models that were not fitted on them. Thresholds are set on these."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.data.dataset import Dataset
from eegdx.evaluation.clinical.table import INNER_FOLDS, VALIDATION
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, scorable_folds
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate

HeldOut = dict[str, list[float]]
"""`scores` and `labels`."""

_FOLDS = 5
_MOST_SECONDS = 15.0
"""Of one core, for all of a model's inner folds, unless `nested` asks for them at any cost."""


def held_out_scores(study: TrainedStudy, model: str, nested: bool) -> tuple[list[HeldOut], str]:
    """For each fold, and how they were got. None if that is too slow, unless a network has a single test set."""
    learner, first = study.learners[model], study.folds[0]
    fits = _FOLDS * len(study.folds)
    if nested or fits * learner.fit_seconds(len(first.train + first.validation), study.data) <= _MOST_SECONDS:
        inner = partial(_inner_scores, study.learners, model, study.data, study.context)
        tasks, by = {f"inner/{fold.index}": partial(inner, fold) for fold in study.folds}, INNER_FOLDS
    elif len(study.folds) == 1 and learner.trains_network and first.validation:
        tasks, by = {"validation": partial(_validation_scores, study.stored(model)[0], study.data)}, VALIDATION
    else:
        return [], ""
    found = list(study.compute(tasks, f"Thresholds of {model}", [model]).values())
    # A fold that trains on one site has no inner folds.
    return (found, by) if nested or all(own["scores"] for own in found) else ([], "")


def _inner_scores(
    learners: Mapping[str, Learner], model: str, data: Dataset, context: FitContext, fold: Fold
) -> HeldOut:
    own, context = data.select(sorted(fold.train + fold.validation)), replace(context, seed=context.seed + fold.index)
    parts = cross_validate(learners[model], own, scorable_folds(own, _FOLDS, context.seed), context, learners)
    return _held_out(Predictions.pooled(parts), own) if parts else {"scores": [], "labels": []}


def _validation_scores(stored: StoredFold, data: Dataset) -> HeldOut:
    return _held_out(stored.model().predict(data.select(stored.fold.validation).blinded()), data)


def _held_out(predictions: Predictions, data: Dataset) -> HeldOut:
    return {"scores": predictions.score.tolist(), "labels": data.labels.loc[list(predictions.subjects)].tolist()}
