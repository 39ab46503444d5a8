"""Folds that keep people and groups whole. They depend on the cohort and the seed, and never on the order of rows."""

from eegdx.evaluation.splits.folds import Fold, Folds, row_names, unseen_categories
from eegdx.evaluation.splits.making import (
    can_split,
    check_split,
    inner_split,
    make_folds,
    scorable_folds,
    split_dataset,
)
from eegdx.evaluation.splits.schemes import SplitSettings

__all__ = [
    "Fold",
    "Folds",
    "SplitSettings",
    "can_split",
    "check_split",
    "inner_split",
    "make_folds",
    "row_names",
    "scorable_folds",
    "split_dataset",
    "unseen_categories",
]
