"""Makes a cohort's folds by its scheme, each with its validation subjects."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import UNGROUPED, Grouping
from eegdx.data.target import Target
from eegdx.evaluation.splits.checks import check_fold, check_splittable
from eegdx.evaluation.splits.drawing import hold_out
from eegdx.evaluation.splits.folds import Fold, Folds
from eegdx.evaluation.splits.schemes import SplitSettings


def make_folds(
    labels: pd.Series, target: Target, settings: SplitSettings, seed: int, grouping: Grouping = UNGROUPED
) -> Folds:
    check_splittable(labels, target, settings, grouping)
    labels = labels.sort_index()
    values, groups = labels.to_numpy(), grouping.together(labels.index)
    given = grouping.table["given"].loc[labels.index].to_numpy() if settings.column else np.full(len(labels), "")
    folds = Folds(list(labels.index))
    for repeat in range(settings.repeats):
        # A stream of its own keeps the test sets the same whatever the validation fraction.
        outer, inner = np.random.default_rng([seed, repeat]).spawn(2)
        for development, test in settings.splitter.split(labels, target, grouping, outer):
            held = given[development] == "validation"
            if not held.any():
                whole = None if groups is None else groups[development]
                held = hold_out(values[development], target, settings.validation_fraction, inner, whole)
            folds.add(repeat, development[~held], development[held], test)
            if groups is not None or settings.column:
                check_fold(folds[-1], labels, target, settings, grouping)
    return folds


def split_dataset(data: Dataset, settings: SplitSettings, seed: int) -> Folds:
    return make_folds(data.labels, data.target, settings, seed, data.grouping)


def check_split(labels: pd.Series, target: Target, settings: SplitSettings, seed: int, grouping: Grouping) -> None:
    """Before the recordings are read. Whether groups or given folds can work shows only in making the folds."""
    if settings.group or settings.column:
        make_folds(labels, target, settings, seed, grouping)
    else:
        check_splittable(labels, target, settings, grouping)


def can_split(data: Dataset, settings: SplitSettings, seed: int) -> bool:
    try:
        split_dataset(data, settings, seed)
    except UserError:
        return False
    return True


def inner_split(
    labels: pd.Series, target: Target, fraction: float, seed: int, grouping: Grouping = UNGROUPED
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Training and validation subjects. Both hold every class; where they cannot, nobody is held out."""
    labels = labels.sort_index()
    groups = grouping.together(labels.index)
    held = hold_out(labels.to_numpy(), target, fraction, np.random.default_rng(seed), groups)
    return tuple(labels.index[~held]), tuple(labels.index[held])


def scorable_folds(data: Dataset, folds: int, seed: int) -> Sequence[Fold]:
    """Up to `folds` folds that each test every class, or in regression two rows. Empty if not even two can."""
    groups, labels = data.grouping.together(data.subjects), data.labels.to_numpy()
    owners = np.arange(len(data)) if groups is None else groups
    if data.target.is_regression:
        most = min(len(np.unique(owners)), len(data) // 2)
    else:
        most = min(len(np.unique(owners[labels == number])) for number in range(data.target.n_outputs))
    for count in range(min(folds, most), 1, -1):
        if groups is None:
            return split_dataset(data, SplitSettings(folds=count), seed)
        with suppress(UserError):  # Whole groups do not always add up to folds that hold every class.
            candidate = split_dataset(data, SplitSettings(folds=count), seed)
            if all(data.labels[list(fold.test)].nunique() >= data.target.n_outputs for fold in candidate):
                return candidate
    return []
