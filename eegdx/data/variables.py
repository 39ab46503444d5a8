"""What the audit tests unasked: the variables that are measured in the files, and age, sex and site in the table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from eegdx.data.tables.values import FEW, fold
from eegdx.data.target import Target

MEASURED = {
    "recording_date": "were recorded at different times",
    "n_channels": "were recorded with different numbers of channels",
    "sfreq": "were recorded at different sampling rates",
    "duration": "differ in duration",
    "file_format": "were stored in different file formats",
    "mains_power": "differ in mains interference",
    "header_equipment": "have different equipment in their files' headers",
    "header_prefilter": "have different filters in their files' headers",
    "channel_labels": "have different channel labels",
    "rejected_share": "lost different shares of their epochs in cleaning",
    "interpolated_channels": "differ in the number of interpolated channels",
    "overall_amplitude": "differ in overall amplitude, which can be the amplifier or physiology",
    "rolloff_in_band": "differ in how the spectrum falls at the top of the band, which can be a filter or physiology",
    "rolloff_above_band": "differ in how the spectrum falls above the band, which can be a filter or physiology",
}
"""Each with what it says of the groups that it tells apart. All are only signs of how a recording was made."""
TEXTS = ("file_format", "header_equipment", "header_prefilter", "channel_labels")
ALSO_PHYSIOLOGY = ("overall_amplitude", "rolloff_in_band", "rolloff_above_band")

_ROLES = {
    "age": "age ages alter edad idade eta età âge leeftijd",
    "sex": "sex gender male female geschlecht sexo sexe sesso geslacht",
    "site": "site centre center clinic hospital institution lab laboratory location dataset device amplifier amp "
    "machine equipment system scanner headset manufacturer zentrum standort gerät centro",
}
_QUALIFIERS = re.compile(
    r"years?|yrs?|y|months?|jahre|in|at|of|the|is|time|eeg|scan|recording|acquisition|visit|baseline|interview|"
    r"assessment|test|testing|study|participant|subject|patient|id|code|name|number|no|nr|type|model|group|"
    r"biological|assigned|birth|m|f"
)


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What the audit could not test, or was not asked to."""

    constant: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    """No subject has a value."""
    untested: tuple[str, ...] = ()
    """The table's other columns."""


def role_of(column: str) -> str | None:
    """`Age (years)` is age, and `Gender` is sex. `Age at onset` is neither: it describes the illness."""
    outside, _, inside = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)).replace("[", "(").partition("(")
    if re.search("onset|diagnos|episode", inside):
        return None
    words = {word for word in re.findall(r"[^\W\d_]+", outside) if not _QUALIFIERS.fullmatch(word)}
    return next((role for role, names in _ROLES.items() if words and words <= set(names.split())), None)


def audited_columns(covariates: pd.DataFrame, declared: Sequence[str], target: Target) -> tuple[list[str], Scope]:
    """Other columns are left alone, since a symptom score or a drug goes with the diagnosis and is no confound."""
    own = [str(name) for name in covariates if name not in MEASURED and name != target.name]
    predicted = {role_of(target.name)} - {"site"}
    usual = [name for name in own if role_of(name) not in {None, *predicted} and not _is_free_text(covariates[name])]
    chosen = list(dict.fromkeys([*declared, *usual, *(name for name in MEASURED if name != target.name)]))
    unknown = tuple(name for name in chosen if covariates[name].isna().all())
    return chosen, Scope(
        constant=tuple(name for name in chosen if is_constant(covariates[name])),
        unknown=unknown,
        untested=tuple(name for name in own if name not in chosen),
    )


def is_constant(column: pd.Series) -> bool:
    """A value that only some subjects have does vary."""
    return bool(column.notna().all()) and column.nunique() == 1


def _is_free_text(column: pd.Series) -> bool:
    """Ages such as `34 y` are as many categories as subjects, and a test of those could find nothing."""
    return not pd.api.types.is_numeric_dtype(column) and column.nunique() > max(FEW, column.count() / 2)
