"""Outputs of a fold's own training subjects by models that were not fitted on them. Thresholds are set on these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.data.dataset import Dataset
from eegdx.evaluation.codes import INNER_FOLDS, VALIDATION
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate
from eegdx.learning.inner_folds import InnerFolds, TooFewSubjectsError
from eegdx.learning.protocols import averaged_members

HeldOut = dict[str, list[float]]
"""`scores` and `labels`."""

_FOLDS = 5
_MOST_SECONDS = 15.0
"""Of one core, for all of a model's inner folds, unless `nested` asks for them at any cost."""


def held_out_scores(study: TrainedStudy, model: str, nested: bool) -> tuple[list[HeldOut], str]:
    """For each fold, and how they were got. None if that is too slow, unless a network has a single test set."""
    kept = _from_calibration(study, model)
    if all(kept):
        return kept, INNER_FOLDS
    learner, first = study.learners[model], study.folds[0]
    fit_seconds = learner.fit_seconds(len(first.train + first.validation), study.data)
    if nested or _FOLDS * len(study.folds) * fit_seconds <= _MOST_SECONDS:
        # New fits are not calibrated, so their outputs cannot serve a fold that is.
        per_fold = [old or new for old, new in zip(kept, _from_inner_folds(study, model), strict=True)]
        source = INNER_FOLDS
    elif len(study.folds) == 1 and learner.trains_network and first.validation:
        task = partial(_validation_scores, study.stored(model)[0], study.data)
        per_fold, source = _computed(study, model, {"validation": task}), VALIDATION
    else:
        return [], ""
    if nested or all(held_out["scores"] for held_out in per_fold):
        return per_fold, source
    return [], ""


def _from_calibration(study: TrainedStudy, model: str) -> list[HeldOut]:
    """The outputs that calibrated each fold's model. They are empty for a fold whose model was not."""
    if not study.learners[model].calibrates:
        return [{} for _ in study.folds]
    per_fold = [stored.held_out() for stored in study.stored(model)]
    return [{} if predictions is None else _held_out(predictions, study.data) for predictions in per_fold]


def _from_inner_folds(study: TrainedStudy, model: str) -> list[HeldOut]:
    members = averaged_members(model, study.learners)
    # With more classes an output is the largest probability, and the mean of those is not the ensemble's.
    if members and study.data.target.n_outputs <= 2:
        by_member = [_from_inner_folds(study, member) for member in members]
        return [_mean(by_fold) for by_fold in zip(*by_member, strict=True)]
    task = partial(_inner_scores, study.learners, model, study.data, study.context)
    return _computed(study, model, {f"inner/{fold.index}": partial(task, fold) for fold in study.folds})


def _computed(study: TrainedStudy, model: str, tasks: Mapping[str, Callable[[], HeldOut]]) -> list[HeldOut]:
    return list(study.compute(tasks, f"Thresholds of {model}", [model]).values())


def _mean(members: Sequence[HeldOut]) -> HeldOut:
    scores = np.mean([member["scores"] for member in members], axis=0)
    return {"scores": scores.tolist(), "labels": members[0]["labels"]}


def _inner_scores(
    learners: Mapping[str, Learner], model: str, data: Dataset, context: FitContext, fold: Fold
) -> HeldOut:
    train = data.select(sorted(fold.train + fold.validation))
    context = replace(context, seed=context.seed + fold.index)
    try:
        inner = InnerFolds(train, _FOLDS, context.seed)
    except TooFewSubjectsError:  # As in a fold that trains on one site.
        return {"scores": [], "labels": []}
    per_fold = cross_validate(learners[model], train, inner.folds, context, learners)
    return _held_out(Predictions.pooled(per_fold), train)


def _validation_scores(stored: StoredFold, data: Dataset) -> HeldOut:
    return _held_out(stored.model().predict(data.select(stored.fold.validation).blinded()), data)


def _held_out(predictions: Predictions, data: Dataset) -> HeldOut:
    return {"scores": predictions.score.tolist(), "labels": data.labels.loc[list(predictions.subjects)].tolist()}
