"""The one fold loop. It hands a learner the training and validation subjects, and its model the blinded test ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from eegdx.data.dataset import Dataset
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
        return self.model.predict(self.test)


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
