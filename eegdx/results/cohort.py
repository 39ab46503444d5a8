"""A cohort in summary, as a study stores it for the report."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from eegdx.data.target import ANSWERS, Target
from eegdx.data.variables import variable_title

MOST_OTHER_COLUMNS = 60
_DATES = {"date", "dob", "birthday", "birthdate", "datum", "geburtsdatum", "fecha"}
_SPANS = {"age", "days", "weeks", "months", "years", "since", "to"}
SET_UP = (
    *("sfreq", "n_channels", "duration", "file_format", "recorded_reference", "overall_amplitude", "mains_power"),
    *("rolloff_in_band", "rolloff_above_band", "rejected_share", "interpolated_channels"),
)


@dataclass(frozen=True, kw_only=True)
class Description:
    """It holds no id. A group is a class, or in regression one side of the median."""

    groups: list[str]
    confounds: list[str]
    signs: list[str]
    """The variables that were measured in the files."""
    members: pd.DataFrame
    """For each label: a number for its `person`, its `group` as a place in `groups`, and the `label` itself."""
    variables: pd.DataFrame
    """With the same rows."""
    spectra: pd.DataFrame
    band_power: pd.DataFrame
    predictors: pd.DataFrame
    waveforms: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Empty unless the epochs are locked to events."""

    def as_json(self) -> dict[str, Any]:
        return {name: part if isinstance(part, list) else part.to_dict("list") for name, part in vars(self).items()}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        parts: dict[str, Any] = {
            k: part if isinstance(part, list) else pd.DataFrame(part) for k, part in content.items()
        }
        return cls(**parts)


@dataclass(frozen=True, kw_only=True)
class CohortProfile:
    """`spectra` holds the mean and the standard deviation in dB at each frequency, by class."""

    details: dict[str, str]
    frequencies: tuple[float, ...]
    spectra: dict[str, tuple[tuple[float, ...], tuple[float, ...]]]

    def titled(self) -> dict[str, str]:
        """The details under the names that readers see. Those of the set-up are stored as the audit names them."""
        titles = {name: variable_title(name, measured=True) for name in SET_UP}
        return {titles.get(name, name): value for name, value in self.details.items()}


def label_groups(values: pd.Series, target: Target) -> tuple[list[str], np.ndarray]:
    """The names of the groups by which the report goes, and each label's place among them."""
    labels = values.to_numpy()
    if not target.is_regression:
        return [*map(target.class_name, target.classes)], labels.astype(int)
    if not len(lower := labels[labels < labels.max()]):
        return [f"{target.spoken} of {labels[0]:.4g}"], np.zeros(len(labels), int)
    cut = min(np.median(labels), lower.max())
    return [f"{target.spoken} {side} {cut:.4g}" for side in "≤>"], (labels > cut).astype(int)


def holds_answers(column: pd.Series) -> bool:
    return bool(column.dropna().astype(str).str.casefold().isin(ANSWERS).all())


def names_a_date(name: str) -> bool:
    """Dates reach the report as numbers, so only the name tells. `Age at scan date` names none."""
    words = set(words_in(name))
    return bool(words & _DATES) and not words & _SPANS


def words_in(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())
