"""The variables that the audit tests by default: those measured in the files, and age, sex and site in the table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from eegdx.core.words import capitalised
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
    "recorded_reference": "were recorded against different references",
    "rejected_share": "lost different shares of their epochs in cleaning",
    "interpolated_channels": "differ in the number of interpolated channels",
    "overall_amplitude": "differ in overall amplitude, which can be the amplifier or physiology",
    "rolloff_in_band": "differ in how the spectrum falls at the top of the band, which can be a filter or physiology",
    "rolloff_above_band": "differ in how the spectrum falls above the band, which can be a filter or physiology",
    "signal_faults": "differ in bridged electrodes, misplaced labels, interference or coarse quantisation",
    "muscle_activity": "differ in muscle activity, which is not brain signal",
    "blink_rate": "differ in how often they blink, which is not brain signal",
    "signal_rank": "differ in the number of independent signals that their channels hold",
}
"""For each variable, how the groups differ if it is flagged.

All are only indirect signs of how a recording was made.
"""
CHANGE_IN, BASELINE = "change_in_", "baseline_rating"
"""How the name of a target that is a change begins, and the covariate that holds the rating it starts from."""
TRIAL_COUNTS = ("trials_kept", "fewest_trials_kept")
"""Only studies of evoked responses have these: the clean trials of all events, and those of the rarest event."""
TEXTS = ("file_format", "header_equipment", "header_prefilter", "channel_labels", "recorded_reference", "signal_faults")
ALSO_PHYSIOLOGY = ("overall_amplitude", "rolloff_in_band", "rolloff_above_band", "muscle_activity")
_NAMES = {
    "trials_kept": "number of trials",
    "fewest_trials_kept": "number of trials of the rarest event",
    "signal_faults": "faults in the signal",
    "signal_rank": "rank of the signal",
    "n_channels": "number of channels",
    "sfreq": "sampling rate",
    "mains_power": "mains interference",
    "header_equipment": "equipment stated in the header",
    "header_prefilter": "filtering stated in the header",
    "channel_labels": "set of channel labels",
    "interpolated_channels": "number of interpolated channels",
    "rejected_share": "share of epochs rejected",
    "rolloff_in_band": "roll-off in the band",
    "rolloff_above_band": "roll-off above the band",
}
_UNITS = {
    "sfreq": "Hz",
    "duration": "s",
    "blink_rate": "per minute",
    **dict.fromkeys(("mains_power", *ALSO_PHYSIOLOGY), "dB"),
}

MIXED_REFERENCES = (
    "The channels have different references, and no channel ties those together, so comparisons between channels, "
    "such as left against right, are distorted. Export with one reference, or with a channel such as A2-A1."
)
MIXED_EYES = (
    "Events mark both eyes open and eyes closed, and the two are pooled. "
    "Set data.conditions to eyes_closed or eyes_open, and give such files no condition of their own."
)
FAULTS = {
    "bridged": "Some electrodes are bridged: they carry one signal, as when gel joins them, so connectivity between "
    "them is false.",
    "misplaced": "Channels that their labels call neighbours are not alike, and in another order they would be, so "
    "the labels may not be in the order of the signals. Check the export and the wiring, and correct the names with "
    "data.channel_map.",
    "interference": "A sharp, steady rhythm with harmonics runs through the signal, as from equipment or a tremor. "
    "Cleaning leaves it in, so the power and connectivity at those frequencies may not be the brain's.",
    "coarse": "The values are stored in coarse steps, which add noise at the top of the band. Export with a narrower "
    "physical range, or as BDF.",
}
"""The notes on faults in one recording's signal. In `recordings.csv`, the channels follow each."""

_ROLES = {
    "age": "age ages ageyears ageyrs alter edad idade età âge leeftijd",
    "sex": "sex gender male female geschlecht sexo sexe sesso geslacht",
    "site": "site siteid centre center clinic hospital institution lab laboratory location dataset device "
    "amplifier amp machine equipment system scanner headset manufacturer zentrum standort gerät centro",
}
_ANY_ROLE = "eeg scan recording acquisition study participant subject patient the of"
_QUALIFIERS = {
    "age": "year years yr yrs y month months jahre in at time visit baseline bl interview assessment test testing "
    "consent enrolment enrollment inclusion admission screening group",
    "sex": "at is biological assigned birth code m f",
    "site": "id code name number no nr type model",
}
"""Words that do not change a column's role. Any other word does: `Months in hospital` is an outcome, and not a site."""


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What the audit could not test, or was not asked to."""

    constant: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    """The variables for which no subject has a value."""
    untested: tuple[str, ...] = ()
    """The table's other columns."""


def variable_name(column: str) -> str:
    """A column as a sentence names it."""
    return _NAMES.get(column, column.replace("_", " "))


def variable_title(column: str, measured: bool) -> str:
    """A column as a table or an axis names it. One that was `measured` in the files has a known unit."""
    return capitalised(variable_name(column)) + (f" ({_UNITS[column]})" if measured and column in _UNITS else "")


def role_of(column: str) -> str | None:
    """`Age (years)` is age, and `Gender` is sex. `Age at onset` is neither: it describes the illness."""
    outside, _, inside = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)).replace("[", "(").partition("(")
    if re.search("onset|diagnos|episode", inside):
        return None
    words = set(re.findall(r"[^\W\d_]+", outside)) - set(_ANY_ROLE.split())
    for role, names in _ROLES.items():
        if (left := words - set(_QUALIFIERS[role].split())) and left <= set(names.split()):
            return role
    return None


def audited_columns(covariates: pd.DataFrame, declared: Sequence[str], target: Target) -> tuple[list[str], Scope]:
    """The columns to test, and the scope of the audit.

    Other columns are not tested, since a symptom rating or a drug is related to the diagnosis without being a confound.
    """
    own = [str(name) for name in covariates if name not in MEASURED and name != target.name]
    usual = [*baseline_columns(covariates, target), *_usual_columns(covariates, target)]
    measured = [*MEASURED, *(name for name in TRIAL_COUNTS if name in covariates)]
    chosen = list(dict.fromkeys([*declared, *usual, *(name for name in measured if name != target.name)]))
    unknown = tuple(name for name in chosen if covariates[name].isna().all())
    return chosen, Scope(
        constant=tuple(name for name in chosen if is_constant(covariates[name])),
        unknown=unknown,
        untested=tuple(name for name in own if name not in chosen),
    )


def columns_with_role(covariates: pd.DataFrame, target: Target, role: str) -> list[str]:
    """The table's columns of age, sex or site that vary and are not what is predicted, with the plainest name first."""
    own = [name for name in _usual_columns(covariates, target) if role_of(name) == role]
    return sorted((name for name in own if covariates[name].nunique() > 1), key=role.__ne__)


def baseline_columns(covariates: pd.DataFrame, target: Target) -> list[str]:
    """The column of the baseline rating, if the target is a change from it."""
    return [BASELINE] if target.name.startswith(CHANGE_IN) and BASELINE in covariates else []


def age_and_sex(covariates: pd.DataFrame, target: Target) -> dict[str, str]:
    """For each role, its column, if most subjects have a value.

    A mostly empty one would make age or sex look useless.
    """
    known = covariates.loc[:, covariates.notna().mean() > 0.5]
    return {role: own[0] for role in ("age", "sex") if (own := columns_with_role(known, target, role))}


def why_no_proof(sign: str) -> str:
    """A sentence on why passing a test against one of `MEASURED` does not rule out a confound."""
    kind = "can be physiology, or only" if sign in ALSO_PHYSIOLOGY else "is only"
    return (
        f"{capitalised(variable_name(sign))} {kind} a sign of the set-up, so this test alone cannot rule out a "
        "confound."
    )


def is_constant(column: pd.Series) -> bool:
    """Whether everyone has the same value. A column that is missing for some subjects is not constant."""
    return bool(column.notna().all()) and column.nunique() == 1


def _usual_columns(covariates: pd.DataFrame, target: Target) -> list[str]:
    own = [str(name) for name in covariates if name not in MEASURED and name != target.name]
    predicted = {role_of(target.name)} - {"site"}
    return [name for name in own if role_of(name) not in {None, *predicted} and not is_free_text(covariates[name])]


def is_free_text(column: pd.Series) -> bool:
    """Whether a text column has nearly as many categories as subjects, as with ages such as `34 y`.

    A test of it could find nothing.
    """
    return not pd.api.types.is_numeric_dtype(column) and column.nunique() > max(FEW, column.count() / 2)
