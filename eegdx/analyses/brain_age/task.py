"""Age as a second target for a study's subjects and models."""

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.splits import SplitSettings

MIN_SUBJECTS = 10


def with_age_as_target(data: Dataset, column: str) -> Dataset:
    """The subjects who have an age."""
    if column == data.target.name:
        raise UserError(f"The study's target is {column} already. Remove this analysis, or set another data.target.")
    if column not in data.covariates:
        raise UserError(
            f"The analysis needs the column {column!r}, which the cohort lacks. "
            f"Set its age to one of: {', '.join(data.covariates)}."
        )
    ages = data.covariates[column].dropna()
    if len(ages) and not pd.api.types.is_numeric_dtype(ages):
        raise UserError(f"The column {column} holds text, such as {ages.iloc[0]!r}. Give ages as numbers.")
    if len(ages) < MIN_SUBJECTS or ages.nunique() < 2:
        raise UserError(
            f"{len(ages)} subjects have a value of {column}, with {ages.nunique()} different one(s). Predicting it "
            f"needs {MIN_SUBJECTS} or more subjects of different ages. Fill in the column, or remove this analysis."
        )
    return data.relabelled(ages.astype(float), Target(column, "regression"))


def k_folds(split: SplitSettings) -> SplitSettings:
    """A locked test would leave most subjects untested, and leave-one-out models barely differ from each other."""
    return split if split.scheme == "kfold" else SplitSettings(validation_fraction=split.validation_fraction)
