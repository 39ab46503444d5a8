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
                fit_context = context(number, fold)
            else:
                peers = {name: fit_fold((others or {})[name], data, fold, context, others) for name in learner.needs()}
                fit_context = replace(context, seed=context.seed + fold.index, peers=peers)
            if fit_context:
                yield FittedFold(number, fold, learner.fit(train, validation, fit_context), test)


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


def fold_sides(data: Dataset, fold: Fold) -> tuple[Dataset, Dataset]:
    """The training and validation subjects together, and the blinded test subjects."""
    return data.select(fold.train + fold.validation), data.select(fold.test).blinded()


def refit_fold(
    learner: Learner, data: Dataset, fold: Fold, labellings: Sequence[pd.Series], context: FitContext
) -> list[Predictions]:
    """What the learner predicts for the fold's test subjects under each labelling, with the seed of `fit_folds`."""
    train, test = fold_sides(data, fold)
    context = replace(context, seed=context.seed + fold.index, validation_fraction=len(fold.validation) / len(train))
    return learner.refit(train, test, training_labellings(train, labellings, context.seed), context)


def training_labellings(train: Dataset, labellings: Sequence[pd.Series], seed: int) -> list[pd.Series]:
    """The labellings cut down to these subjects, and given the balance of their true labels."""
    truth, index = train.labels.to_numpy(), train.labels.index
    rows = label_matrix(labellings, train.subjects)
    return [pd.Series(rebalanced(row, truth, train.target, seed), index, copy=False) for row in rows]


def label_matrix(labellings: Sequence[pd.Series], subjects: Sequence[str]) -> np.ndarray:
    """A row for each labelling, and a column for each subject."""
    index = labellings[0].index
    aligned = (labels if labels.index.is_(index) else labels.loc[index] for labels in labellings)
    return np.array([labels.to_numpy() for labels in aligned])[:, places(index, subjects)]
