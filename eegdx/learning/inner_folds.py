"""Folds inside a fold's own training subjects. Tuning, calibration and thresholds are all settled on these."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import scorable_folds
from eegdx.learning.folds import fold_sides, training_labellings
from eegdx.learning.learner import Model


class TooFewSubjectsError(UserError):
    """Some subjects of every kind cannot be held out. Only a count raises it."""


class InnerFolds:
    """Up to `count` folds that keep groups whole.

    Where that is impossible, as with a single training site, `may_divide_sites` keeps only each person whole.
    """

    def __init__(self, data: Dataset, count: int, seed: int, may_divide_sites: bool = False) -> None:
        self.data = data
        self.seed = seed
        self.folds = scorable_folds(data, count, seed)
        if not self.folds and may_divide_sites and data.grouping.has_large_groups:
            by_person = replace(data, grouping=data.grouping.without_groups())
            self.folds = scorable_folds(by_person, count, seed)
        if not self.folds:
            raise too_few(data)

    @cached_property
    def sides(self) -> list[tuple[Dataset, Dataset]]:
        """Always the same objects, so that learners can share what they prepare from them."""
        return [fold_sides(self.data, fold) for fold in self.folds]

    def predictions(self, fit: Callable[[Dataset], Model]) -> Predictions:
        """For every subject, from the model that `fit` gave without them."""
        return Predictions.pooled([fit(train).predict(test) for train, test in self.sides])

    def relabelled(self, labellings: Sequence[pd.Series]) -> Iterator[tuple[Dataset, Dataset, list[pd.Series]]]:
        """For each fold, the first three arguments of `Learner.refit`."""
        for train, test in self.sides:
            yield train, test, training_labellings(train, labellings, self.seed)


def check_groups_suffice(data: Dataset) -> None:
    if "group" in data.grouping and (count := len(data.grouping.group_sizes)) < 3:
        raise UserError(
            f"split.group has {count} groups, so a fold trains on one, and tuning or screening would have to divide "
            "it. Add groups, or use a model with fixed settings."
        )


def too_few(data: Dataset) -> TooFewSubjectsError:
    if "group" in data.grouping:
        return TooFewSubjectsError(
            f"A fold's training subjects are of {data.grouping.table.group[data.subjects].nunique()} group(s), too few "
            "to hold out some of every kind for tuning while split.group keeps them whole. Add groups, or use a model "
            "with fixed settings."
        )
    return TooFewSubjectsError(
        f"A fold's {len(data)} training subjects are too few to hold out some of every kind for tuning. "
        "Add subjects or folds, or use a model with fixed settings."
    )
