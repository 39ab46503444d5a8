"""Refusals of a split that cannot work for this cohort, with what to set instead."""

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.grouping import UNGROUPED, Codes, Grouping
from eegdx.data.target import Target
from eegdx.evaluation.splits.folds import Fold
from eegdx.evaluation.splits.schemes import SplitSettings

MAX_FOLDS = 50_000


def check_splittable(
    labels: pd.Series, target: Target, settings: SplitSettings, grouping: Grouping = UNGROUPED
) -> None:
    if (settings.group and "group" not in grouping) or (settings.column and "given" not in grouping):
        raise ValueError("This split needs the cohort's grouping. Use split_dataset, or pass data.grouping.")
    if labels.nunique() < 2:
        if labels.empty:
            held = "no subject"
        elif target.is_regression:
            held = "one value"
        else:
            held = f"one class ({target.classes[int(labels.iloc[0])]})"
        raise UserError(
            f"The target {target.name} has {held}, so there is nothing to tell apart. "
            "Check data.target and data.select, and which recordings were excluded."
        )
    count = settings.count(len(labels), grouping)
    if count > MAX_FOLDS:
        raise UserError(
            f"The split has {count:,} folds, and the limit is {MAX_FOLDS:,}. Lower split.repeats or split.folds."
        )
    groups = grouping.together(labels.index)
    if groups is not None:
        _check_groups(labels, target, settings, grouping, groups)
    if settings.is_k_fold and len(labels) < settings.folds:
        raise UserError(
            f"There are {len(labels)} subjects, fewer than the {settings.folds} folds. "
            "Lower split.folds or add subjects."
        )
    if target.is_regression:
        if len(labels) < 4:
            raise UserError(f"There are {len(labels)} subjects, and a regression needs at least 4. Add subjects.")
        return
    counts = np.bincount(labels.to_numpy(dtype=int), minlength=len(target.classes))
    smallest = f"The class {target.classes[counts.argmin()]} has {counts.min()} subject(s)"
    if counts.min() < 2:
        raise UserError(
            f"{smallest}, so it cannot be both trained on and tested. "
            "Leave it out with data.select, or join it to another class with data.merge."
        )
    if settings.is_k_fold and counts.min() < settings.folds:
        raise UserError(
            f"{smallest}, fewer than the {settings.folds} folds, so some folds would not test it. "
            f"Set split.folds to {counts.min()} or split.scheme to loso, or leave the class out with data.select."
        )


def _check_groups(
    labels: pd.Series, target: Target, settings: SplitSettings, grouping: Grouping, groups: Codes
) -> None:
    if "group" in grouping:
        what, fewer = f"value(s) of {settings.group or 'split.group'}", "or split.scheme to by_group"
    else:
        what, fewer = "subject(s)", "or add subjects"
    count = int(groups.max()) + 1
    if count < 2:
        raise UserError(f"The cohort has 1 {what}, which no split may divide. Add subjects, or change split.group.")
    if settings.is_k_fold and count < settings.folds:
        raise UserError(
            f"The cohort has {count} {what}, fewer than the {settings.folds} folds. "
            f"Set split.folds to {count}, {fewer}."
        )
    for number, name in enumerate(target.classes):
        count = len(np.unique(groups[labels.to_numpy() == number]))
        if count == 1:
            raise UserError(
                f"The class {name} is found in 1 {what}, so it cannot be both trained on and tested. Add subjects of "
                "that class from elsewhere, leave it out with data.select, or change split.group."
            )
        if settings.is_k_fold and 0 < count < settings.folds and not grouping.by_site:
            raise UserError(
                f"The class {name} is found in {count} {what}, fewer than the {settings.folds} folds, so some folds "
                f"would not test it. Set split.folds to {count}, {fewer}."
            )


def check_fold(fold: Fold, labels: pd.Series, target: Target, settings: SplitSettings, grouping: Grouping) -> None:
    """Stratification rules these out, unless groups or the user's column tie its hands."""
    cause = f"split.column is {settings.column}" if settings.column else "Groups must stay whole"
    remedy = "Change that column." if settings.column else "Add groups, or change split.scheme or split.folds."
    if not fold.test:
        raise UserError(f"{cause}, and no test set that holds enough of every kind is left. {remedy}")
    sides = {"training": fold.train}
    if settings.count(len(labels), grouping) == 1:
        sides["test"] = fold.test
    for side, rows in sides.items():
        present = set(labels.loc[list(rows)])
        lacking = [name for number, name in enumerate(target.classes) if number not in present]
        if lacking or len(present) < 2:
            fault = f"no subject of the class {lacking[0]}" if lacking else f"fewer than two values of {target.name}"
            raise UserError(f"{cause}, and so the {side} set of fold {fold.index} has {fault}. {remedy}")
