"""Subjects with their labels, covariates and clean epochs: all that a learner gets to see."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.grouping import UNGROUPED, Grouping
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.data.target import Target
from eegdx.data.variables import MEASURED


@dataclass(frozen=True, eq=False)
class Dataset:
    """Some subjects, with their labels, covariates and clean recordings. It is cheap to copy and to pickle."""

    labels: pd.Series
    """Each subject's class index or rating, by id. `covariates` and `weights` have the same index."""
    covariates: pd.DataFrame
    """The other columns, as floats or text, with NaN for missing. `recording_date` is in days since 1970."""
    recordings: Mapping[str, tuple[CleanRecording, ...]]
    """Each subject's recordings. `epochs()` of one gives an array of (epochs, channels, time) in µV."""
    target: Target
    """What is predicted, with its `name`, `classes` and `n_outputs`."""
    signal: SignalInfo
    """What all epochs share, such as `ch_names` and `sfreq`."""
    weights: pd.Series | None = None
    """If set, they multiply each subject's class weight in training."""
    signs: tuple[str, ...] = tuple(MEASURED)
    """The covariates that are only indirect signs of the recording set-up, such as line noise."""
    grouping: Grouping = UNGROUPED
    """Under `data.label_per`, the ids name sessions or recordings, and this says whose they are."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def subjects(self) -> list[str]:
        """The ids, in order."""
        return list(self.labels.index)

    def require_covariate(self, name: str, request: str) -> None:
        """Raise `UserError` if the column is missing.

        `request` starts the message, and names the setting that asks for it.
        """
        if name not in self.covariates:
            columns = ", ".join(self.covariates) or "none"
            raise UserError(f"{request}, which the cohort lacks. Its columns are: {columns}.")

    def select(self, subjects: Iterable[str]) -> Self:
        """These subjects alone."""
        chosen = list(subjects)
        return replace(
            self,
            labels=self.labels.take(places(self.labels.index, chosen)),
            covariates=self.covariates.take(places(self.covariates.index, chosen)),
            recordings={subject: self.recordings[subject] for subject in chosen},
            weights=None if self.weights is None else self.weights.take(places(self.weights.index, chosen)),
        )

    def joined(self, other: Self) -> Self:
        """The subjects of both."""
        if not len(other):
            return self
        return replace(
            self,
            labels=pd.concat([self.labels, other.labels]),
            covariates=pd.concat([self.covariates, other.covariates]),
            recordings={**self.recordings, **other.recordings},
            weights=None if self.weights is None else pd.concat([self.weights, other.weights]),
        )

    def relabelled(self, labels: pd.Series, target: Target | None = None) -> Self:
        """The subjects of `labels`, with those labels."""
        return replace(self.select(labels.index), labels=labels, target=target or self.target)

    def blinded(self) -> Self:
        """The same subjects with NaN for every label, as models get them for prediction."""
        return replace(self, labels=pd.Series(np.nan, index=self.labels.index), weights=None)

    def training_weights(self) -> pd.Series:
        """A weight per subject, with mean 1, under which every class counts the same."""
        weights = np.ones(len(self)) if self.weights is None else self.weights.to_numpy(dtype=float)
        if not self.target.is_regression:
            classes = np.unique(self.labels.to_numpy(), return_inverse=True)[1]
            weights = weights / np.bincount(classes, weights)[classes]
        return pd.Series(weights / weights.mean(), self.labels.index)


def places(index: pd.Index, subjects: Iterable[str]) -> np.ndarray:
    """Each subject's position. Inner folds select thousands of times, and this is several times faster than `loc`."""
    known = {subject: place for place, subject in enumerate(index.tolist())}
    return np.array([known[subject] for subject in subjects], dtype=np.intp)
