"""Fit and predict in memory, for the many small fits of tuning, permutations and subsamples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.learning.learner import FitContext, Learner, Model


def fit_fold(
    learner: Learner, data: Dataset, fold: Fold, context: FitContext, others: Mapping[str, Learner] | None = None
) -> Model:
    """`others` holds the learners that this one needs by name. They are fitted too."""
    peers = {name: fit_fold((others or {})[name], data, fold, context, others) for name in learner.needs()}
    context = replace(context, seed=context.seed + fold.index, peers=peers)
    return learner.fit(data.select(fold.train), data.select(fold.validation), context)


def cross_validate(
    learner: Learner,
    data: Dataset,
    folds: Sequence[Fold],
    context: FitContext,
    others: Mapping[str, Learner] | None = None,
) -> list[Predictions]:
    return [
        fit_fold(learner, data, fold, context, others).predict(data.select(fold.test).blinded()).grouped(data.grouping)
        for fold in folds
    ]
