"""Trains a model again on another cleaning of the study's recordings, in the study's own folds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.robustness.variants import Variant
from eegdx.core.errors import UserError
from eegdx.core.io.disk import full_disk
from eegdx.core.io.files import digest
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate

_FEWEST = 2
"""Of each class, or of a rating's values, that every fold must train on and that the folds together must test."""


@dataclass(frozen=True)
class Repeat:
    """What became of one variant. It has the `predictions` of each fold that still tests someone, or a `note`."""

    variant: Variant
    predictions: Sequence[Predictions] = ()
    lost: pd.DataFrame | None = None
    """The rows of `recordings.csv` of the subjects who have dropped out, if the recordings were cleaned."""
    kept: Sequence[str] = ()
    note: str = ""
    has_failed: bool = False
    """Whether an error stopped it. That may not recur, so the next `fit` tries again."""


def repeat(study: TrainedStudy, model: str, variant: Variant) -> Repeat:
    if variant.obstacle:
        return Repeat(variant, note=variant.obstacle)
    try:
        return _repeat(study, model, variant)
    except UserError as error:
        if full_disk(error):
            raise
        log.warning("This variant could not be run. %s", error)
        return Repeat(variant, note=_for_sharing(error), has_failed=True)


def _repeat(study: TrainedStudy, model: str, variant: Variant) -> Repeat:
    ingested = study.recleaned(variant.over(study.cleaning), model)
    data, recordings = ingested.data, ingested.recordings
    owners = recordings["observation" if "observation" in recordings else "subject"]
    cleaned = Repeat(variant, lost=recordings[~owners.isin(data.subjects)], kept=data.subjects)
    folds = folds_among(study.folds, data.subjects)
    tested = {subject for fold in folds for subject in fold.test}
    if not all(_are_enough(subjects, data) for subjects in [tested, *(fold.train for fold in folds)]):
        return replace(cleaned, note="Too few subjects are left to train and test the model in the study's folds.")

    # An entry's name stands for its file and its cleaning.
    entries = {subject: [(one.folder.name, one.marks) for one in data.recordings[subject]] for subject in data.subjects}
    key, learners = digest(entries), study.learners
    task = partial(_predicted, learners[model], learners, data, study.context)
    tasks = {f"{key}/{fold.index}": partial(task, fold) for fold in folds}
    results = study.compute(tasks, f"Training {model}", [model]).values()
    predictions = [_restored(result).grouped(data.grouping) for result in results]
    if not all(np.isfinite(part.outputs).all() for part in predictions):
        return replace(cleaned, note="The model's training has diverged.")
    return replace(cleaned, predictions=predictions)


def folds_among(folds: Sequence[Fold], subjects: Collection[str]) -> list[Fold]:
    """Everyone keeps their role in every fold. A fold with nobody left to test is dropped."""
    is_kept = set(subjects).__contains__
    smaller = []
    for fold in folds:
        train, validation, test = (tuple(filter(is_kept, role)) for role in (fold.train, fold.validation, fold.test))
        if test:
            smaller.append(replace(fold, train=train, validation=validation, test=test))
    return smaller


def _are_enough(subjects: Collection[str], data: Dataset) -> bool:
    counts = data.labels[list(subjects)].value_counts()
    if data.target.is_regression:
        return len(counts) > _FEWEST
    return bool((counts >= _FEWEST).sum() == len(data.target.classes))


def _predicted(
    learner: Learner, others: Mapping[str, Learner], data: Dataset, context: FitContext, fold: Fold
) -> dict[str, Any]:
    """Without calibration, which costs further fits and changes no headline metric."""
    [predictions] = cross_validate(learner, data, [fold], context, others)
    return {"subjects": predictions.subjects, "kind": predictions.kind, "outputs": predictions.ranking.tolist()}


def _restored(result: Mapping[str, Any]) -> Predictions:
    return Predictions.from_outputs(result["subjects"], result["kind"], np.array(result["outputs"], dtype=float))


def _for_sharing(error: UserError) -> str:
    """The report names no path."""
    text = " ".join(str(error).split())
    if "/" in text or "\\" in text:
        return "The study's `fit` command gives the reason in the terminal."
    return text
