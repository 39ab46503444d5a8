"""Folds inside a fold's own training subjects. Tuning, calibration and thresholds are all settled on these."""

from collections.abc import Sequence
from dataclasses import replace

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.evaluation.splits import Fold, scorable_folds


class TooFewSubjectsError(UserError):
    """Some subjects of every kind cannot be held out. Only a count raises it."""


def inner_folds(data: Dataset, count: int, seed: int, may_divide_sites: bool = False) -> Sequence[Fold]:
    """Up to `count` folds that keep groups whole.

    Where that is impossible, as with a single training site, `may_divide_sites` keeps only each person whole.
    """
    folds = scorable_folds(data, count, seed)
    if not folds and may_divide_sites and data.grouping.has_large_groups:
        by_person = replace(data, grouping=data.grouping.without_groups())
        folds = scorable_folds(by_person, count, seed)
    if not folds:
        raise too_few(data)
    return folds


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
