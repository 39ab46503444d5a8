"""Score learners on subjects that are held out from a fold's own training subjects."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from eegdx.core.io.ledger import discard, is_changed
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import headline
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.evaluation.weighted import Floats, known_mean, ratio, scored_classes
from eegdx.learning.folds import fit_folds
from eegdx.learning.learner import FitContext, Learner

_PREDICTIONS = "inner.npz"


def run_trials(
    learners: Sequence[Learner], data: Dataset, folds: Sequence[Fold], context: FitContext
) -> list[list[Predictions]]:
    """For each learner, its predictions in each inner fold. A network's trial resumes, and is not run twice."""
    done: dict[tuple[int, int], Predictions] = {}

    def folder_of(number: int, fold: Fold) -> Path | None:
        return trial_folder(context, f"{number}-{fold.index}") if learners[number].uses_trainer() else None

    def unless_done(number: int, fold: Fold) -> FitContext | None:
        folder = folder_of(number, fold)
        if folder and (folder / _PREDICTIONS).exists() and not is_changed(folder / _PREDICTIONS):
            done[number, fold.index] = Predictions.load(folder / _PREDICTIONS)
            return None
        # Without the fold's peers, which were trained on the subjects that are scored here.
        return FitContext(seed=context.seed, folder=folder and folder / "fit", trainer=context.trainer)

    for fitted in fit_folds(learners, data, folds, unless_done):
        done[fitted.number, fitted.fold.index] = predictions = fitted.predictions()
        if folder := folder_of(fitted.number, fitted.fold):
            predictions.save(folder / _PREDICTIONS)
            discard(folder / "fit")
    return [[done[number, fold.index] for fold in folds] for number in range(len(learners))]


def trial_folder(context: FitContext, name: str) -> Path | None:
    return context.folder and context.folder / "trials" / name


def fold_scores(per_fold: Sequence[Predictions], data: Dataset) -> list[float]:
    """AUC, or R² against the variance of all of `data`, since that of a few subjects is unsteady."""
    if not data.target.is_regression:
        return [headline(predictions, data.labels, data.target) for predictions in per_fold]
    errors = [np.mean((p.predicted - data.labels[list(p.subjects)].to_numpy()) ** 2) for p in per_fold]
    return [float(1 - error / data.labels.var(ddof=0)) for error in errors]


def refit_scores(refitted: Sequence[Predictions], labels: np.ndarray) -> Floats:
    """One fold's AUC, or its negative squared error, under each row of `labels`. NaN where the row has one class."""
    from scipy.stats import rankdata

    outputs = np.array([predictions.outputs for predictions in refitted])
    if refitted[0].kind == "value":
        return np.asarray(-((outputs[..., 0] - labels) ** 2).mean(axis=1))
    classes = list(scored_classes(outputs.shape[2]))
    inside = labels[..., None] == classes
    counts, ranks = inside.sum(axis=1), (rankdata(outputs[..., classes], axis=1) * inside).sum(axis=1)
    return known_mean(ratio(ranks - counts * (counts + 1) / 2, counts * (labels.shape[1] - counts)))


def best_of(scores: Mapping[str, float]) -> str:
    """In a tie, the first. A choice whose training diverged has no value, and loses."""
    return max(scores, key=lambda name: np.nan_to_num(scores[name], nan=-np.inf))
