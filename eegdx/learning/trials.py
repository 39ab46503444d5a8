"""Score learners on subjects that are held out from a fold's own training subjects."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eegdx.core.errors import UserError
from eegdx.core.files import discard
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import headline
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, SplitSettings, make_folds
from eegdx.learning.learner import FitContext, Learner

_PREDICTIONS = "inner.npz"


def inner_folds(data: Dataset, folds: int, seed: int) -> list[Fold]:
    """Fewer than `folds` if the smallest class is too small to be tested in each."""
    if data.target.is_regression:
        most = len(data) // 2
    else:
        most = int(np.bincount(data.labels.to_numpy(dtype=int), minlength=data.target.n_outputs).min())
    if most < 2:
        raise too_few(data)
    return make_folds(data.labels, data.target, SplitSettings(folds=min(folds, most)), seed)


def trial(learner: Learner, data: Dataset, fold: Fold, context: FitContext, name: str) -> Predictions:
    """Predictions for the inner fold's test subjects. A dear trial resumes, and is not run twice."""
    folder = trial_folder(context, name) if learner.uses_trainer() else None
    if folder and (folder / _PREDICTIONS).exists():
        return Predictions.load(folder / _PREDICTIONS)
    # The fold's peers were trained on the subjects that are scored here.
    inner = FitContext(seed=context.seed, folder=folder and folder / "fit", trainer=context.trainer)
    model = learner.fit(data.select(fold.train), data.select(fold.validation), inner)
    predictions = model.predict(data.select(fold.test).blinded())
    if folder:
        predictions.save(folder / _PREDICTIONS)
        discard(folder / "fit")
    return predictions


def trial_folder(context: FitContext, name: str) -> Path | None:
    return context.folder and context.folder / "trials" / name


def fold_scores(per_fold: Sequence[Predictions], data: Dataset) -> list[float]:
    """AUC, or R² against the variance of all of `data`, since that of a few subjects is unsteady."""
    if not data.target.is_regression:
        return [headline(predictions, data.labels, data.target) for predictions in per_fold]
    errors = [np.mean((p.predicted - data.labels[list(p.subjects)].to_numpy()) ** 2) for p in per_fold]
    return [float(1 - error / data.labels.var(ddof=0)) for error in errors]


def too_few(data: Dataset) -> UserError:
    return UserError(
        f"A fold's {len(data)} training subjects are too few to hold out some of every kind for tuning. "
        "Add subjects or folds, or use a model with fixed settings."
    )
