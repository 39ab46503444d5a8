"""A cohort in summary, by which two can be compared. It holds nothing of a single subject."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eegdx.core.figures import class_colour, draw_spectrum, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.small_cells import (
    FEWEST_PEOPLE,
    WHY_WITHHELD,
    WITHHELD,
    are_few,
    common_values,
    small_groups,
    withheld_cells,
)
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.data.variables import role_of, variable_title
from eegdx.report.description import label_groups
from eegdx.screening.appearance import Views, decibels, frequencies

_SET_UP = (
    *("sfreq", "n_channels", "duration", "file_format", "recorded_reference", "overall_amplitude", "mains_power"),
    *("rolloff_in_band", "rolloff_above_band", "rejected_share", "interpolated_channels"),
)
_EVERYONE = "all subjects"


@dataclass(frozen=True, kw_only=True)
class CohortProfile:
    """`spectra` holds the mean and the standard deviation in dB at each frequency, by class."""

    details: dict[str, str]
    frequencies: tuple[float, ...]
    spectra: dict[str, tuple[tuple[float, ...], tuple[float, ...]]]

    def titled(self) -> dict[str, str]:
        """The details under the names that readers see. Those of the set-up are stored as the audit names them."""
        titles = {name: variable_title(name, measured=True) for name in _SET_UP}
        return {titles.get(name, name): value for name, value in self.details.items()}


def profile_of(data: Dataset, views: Views) -> CohortProfile:
    """A person counts once, so that a few people's many recordings cannot pass for a crowd."""
    people, target = data.grouping.people(data.subjects), data.target
    classes = label_groups(data.labels, target)[1]
    groups = pd.Series(_EVERYONE, data.labels.index)
    details = {"Subjects": str(people.nunique())}
    if target.is_regression:
        details[f"Target: {target.name}"] = _summary(data.labels, people, classes)
    else:
        groups = data.labels.map(dict(enumerate(target.classes)))
        details |= {f"Class: {name}": str(people[groups == name].nunique()) for name in target.classes}
    for role in ("age", "sex"):
        if columns := [name for name in data.covariates if role_of(str(name)) == role]:
            details[role.capitalize()] = _summary(data.covariates[columns[0]], people, classes)
    details |= {name: _summary(data.covariates[name], people, classes) for name in _SET_UP if name in data.signs}
    spectra = {}
    for name, own in pd.DataFrame(decibels(views, data.signal), data.labels.index).groupby(groups):
        if len(rows := own.groupby(people).mean()) >= FEWEST_PEOPLE:
            # In half decibels: an exact mean, less that of a fold which lacks one subject, would give that subject.
            mean, spread = (tuple(((2 * each).round() / 2).tolist()) for each in (rows.mean(), rows.std()))
            spectra[str(name)] = (mean, spread)
    return CohortProfile(details=details, frequencies=tuple(frequencies(data.signal).tolist()), spectra=spectra)


def differences_section(
    study: CohortProfile | None, external: CohortProfile, notes: list[Block], target: Target
) -> Section:
    profiles = {"This cohort": external} if study is None else {"Study": study, "This cohort": external}
    table = pd.DataFrame({name: profile.titled() for name, profile in profiles.items()}).fillna("not known")
    caption = f"Subjects and set-up: the mean and standard deviation, or counts. {WHY_WITHHELD}"
    blocks = [*notes, Table("cohorts", caption, table.rename_axis("Detail").reset_index(), rows=80, folded=False)]
    if study is None:
        blocks.append(Text("The study holds no summary of its cohort to compare with. Its `fit` command adds one."))
    if any(profile.spectra for profile in profiles.values()):
        blocks.append(_spectra(profiles, target.classes))
    return Section("How the cohorts differ", "quality", blocks)


def _summary(column: pd.Series, people: pd.Series, classes: np.ndarray) -> str:
    """The report gives the same variables by class, so no total here may undo what it withholds."""
    rows = pd.DataFrame({"person": people.to_numpy(), "label": classes, "value": column.to_numpy()})
    by_class = rows.drop_duplicates(["person", "label"]).dropna()
    known = rows.drop_duplicates("person").dropna()
    if known.empty:
        return "not known"
    if are_few(known.person):
        return f"known for fewer than {FEWEST_PEOPLE}"
    withheld = {value for value, _ in withheld_cells(by_class.person, by_class.value, by_class.label)}
    if pd.api.types.is_numeric_dtype(column):
        if known.value.nunique() == 1:
            return f"{known.value.iloc[0]:g}"
        is_coded = known.value.nunique() == 2  # The mean of two values gives their counts.
        if small_groups(by_class.person, by_class.label) or (is_coded and withheld):
            return WITHHELD
        return f"{_rounded(known.value.mean())} ± {_rounded(known.value.std())}"
    common = common_values(known.person, known.value)
    parts = {str(value): known.value[known.value == value] for value in common}
    if len(rare := known.value[~known.value.isin(common)]):
        parts["others"] = rare
    return ", ".join(f"{name} ({WITHHELD if withheld & set(part) else len(part)})" for name, part in parts.items())


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _spectra(profiles: dict[str, CohortProfile], classes: Sequence[str]) -> Plot:
    points = pd.concat(
        pd.DataFrame({"cohort": cohort, "group": group, "frequency": profile.frequencies, "mean": mean, "sd": spread})
        for cohort, profile in profiles.items()
        for group, (mean, spread) in profile.spectra.items()
    )
    groups = points.groupby("group", sort=False)
    figure, axes = new_figure(groups.ngroups)
    for ax, (group, rows) in zip(axes, groups, strict=True):
        for number, cohort in enumerate(profiles):
            draw_spectrum(ax, rows[rows.cohort == cohort], class_colour(group, classes), number, cohort)
        ax.set_title(str(group))
        ax.set_ylim((points["mean"] - points.sd).min() - 1, (points["mean"] + points.sd).max() + 1)
    axes[0].legend(frameon=False, fontsize="small")
    caption = "The spectrum of the clean epochs over all channels: the subjects' mean and one standard deviation."
    return Plot("spectra", caption, figure, points)
