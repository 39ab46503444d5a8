"""The one fold loop. It hands a learner the training and validation subjects, and its model the blinded test ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset, places
from eegdx.evaluation.inference.permutation import rebalanced
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.learning.learner import FitContext, Learner, Model


class FittedFold(NamedTuple):
    number: int
    """The learner's place in the list."""
    fold: Fold
    model: Model
    test: Dataset

    def predictions(self) -> Predictions:
        return self.model.predict(self.test).grouped(self.test.grouping)


def fit_folds(
    learners: Sequence[Learner],
    data: Dataset,
    folds: Sequence[Fold],
    context: FitContext | Callable[[int, Fold], FitContext | None],
    others: Mapping[str, Learner] | None = None,
) -> Iterator[FittedFold]:
    """Every learner on one fold after another, with the seed counted up by the fold.

    A function in place of `context` gives that of each learner and fold, or None to pass over that fit. `others` holds
    the learners that these need by name, which are then fitted too.
    """
    for fold in folds:
        # All get the same objects, so that they can share what they prepare from them.
        train, validation = data.select(fold.train), data.select(fold.validation)
        test = data.select(fold.test).blinded()
        for number, learner in enumerate(learners):
            if callable(context):
                own = context(number, fold)
            else:
                peers = {n: fit_fold((others or {})[n], data, fold, context, others) for n in learner.needs()}
                own = replace(context, seed=context.seed + fold.index, peers=peers)
            if own:
                yield FittedFold(number, fold, learner.fit(train, validation, own), test)


def fit_fold(
    learner: Learner, data: Dataset, fold: Fold, context: FitContext, others: Mapping[str, Learner] | None = None
) -> Model:
    return next(fit_folds([learner], data, [fold], context, others)).model


def cross_validate(
    learner: Learner,
    data: Dataset,
    folds: Sequence[Fold],
    context: FitContext,
    others: Mapping[str, Learner] | None = None,
) -> list[Predictions]:
    return [fitted.predictions() for fitted in fit_folds([learner], data, folds, context, others)]


class RelabelledFold(NamedTuple):
    """The arguments of `Learner.refit` for one fold."""

    train: Dataset
    test: Dataset
    labellings: Sequence[pd.Series]


def refit_fold(
    learner: Learner, data: Dataset, fold: Fold, labellings: Sequence[pd.Series], context: FitContext
) -> list[Predictions]:
    """What the learner predicts for the fold's test subjects under each labelling, with the seed of `fit_folds`."""
    seed, share = context.seed + fold.index, len(fold.validation) / len(fold.train + fold.validation)
    own = replace(context, seed=seed, validation_fraction=share)
    return learner.refit(*relabel_fold(data, fold, labellings, seed), own)


def relabel_fold(data: Dataset, fold: Fold, labellings: Sequence[pd.Series], seed: int) -> RelabelledFold:
    """The labellings are cut down to the fold's training subjects, and given the balance of their true labels."""
    train = data.select(fold.train + fold.validation)
    truth, index = train.labels.to_numpy(), train.labels.index
    own = [rebalanced(row, truth, data.target, seed) for row in label_matrix(labellings, train.subjects)]
    return RelabelledFold(train, data.select(fold.test).blinded(), [pd.Series(row, index, copy=False) for row in own])


def label_matrix(labellings: Sequence[pd.Series], subjects: Sequence[str]) -> np.ndarray:
    """A row for each labelling, and a column for each subject."""
    index = labellings[0].index
    aligned = (each if each.index.is_(index) else each.loc[index] for each in labellings)
    return np.array([each.to_numpy() for each in aligned])[:, places(index, subjects)]
