"""Thresholds that aim at a stated specificity or sensitivity. An output above the threshold is a positive result."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats

Fixed = Literal["specificity", "sensitivity"]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Aim:
    fixed: Fixed
    level: float

    def concerns(self, positive: Flags) -> Flags:
        """The rows of the class that the aim is about."""
        return positive if self.fixed == "sensitivity" else ~positive

    def threshold(self, scores: Floats, positive: Flags) -> float:
        """NaN if nobody is of the class that the aim is about.

        A new subject falls below the i-th of n outputs with a chance of i / (n + 1). Weibull's quantile allows for
        that, while the usual one would miss the aim in every small sample.
        """
        concerned = scores[self.concerns(positive)]
        if not len(concerned):
            return np.nan
        if self.fixed == "specificity":
            return float(np.quantile(concerned, self.level, method="weibull"))
        # Just below, so that subjects who tie with it count towards the aim.
        return float(np.nextafter(np.quantile(concerned, 1 - self.level, method="weibull"), -np.inf))

    def from_other_folds(self, pooled: Predictions, positive: Flags) -> Floats:
        """For each fold, from the test subjects of the other folds of its repeat."""
        folds, repeats, scores = pooled.fold_numbers, _repeats(pooled), pooled.score
        others = ((folds != fold) & (repeats == repeats[folds == fold][0]) for fold in np.unique(folds))
        return np.array([self.threshold(scores[rows], positive[rows]) for rows in others])

    def from_all_folds(self, pooled: Predictions, positive: Flags) -> float:
        repeats = _repeats(pooled)
        by_repeat = [self.threshold(pooled.score[repeats == n], positive[repeats == n]) for n in np.unique(repeats)]
        return float(np.mean(by_repeat))


@dataclass(frozen=True)
class StudyThreshold:
    """What a study hands on to an evaluation on another cohort."""

    model: str
    aim: Aim
    value: float


def decided(pooled: Predictions, thresholds: Floats) -> Predictions:
    """At subject level, with the decisions that each fold's threshold gives."""
    called = pooled.score > thresholds[pooled.fold_numbers]
    return replace(pooled, predicted=called.astype(int), epoch_outputs=None, epoch_rows=None)


def _repeats(pooled: Predictions) -> NDArray[np.intp]:
    """A repeat tests every subject once."""
    subjects = pd.Series(pooled.subjects)
    return subjects.groupby(subjects).cumcount().to_numpy()
