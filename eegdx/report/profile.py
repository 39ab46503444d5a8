"""A cohort in summary, by which two can be compared. It holds nothing of a single subject."""

from dataclasses import dataclass

import pandas as pd

from eegdx.core.figures import draw_spectrum, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.data.dataset import Dataset
from eegdx.data.variables import role_of, variable_title
from eegdx.evaluation.appearance import Views, decibels, frequencies
from eegdx.evaluation.clinical.subgroups import FEWEST_PEOPLE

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
    covariates = data.covariates[~people.duplicated()]
    groups = pd.Series(_EVERYONE, data.labels.index)
    details = {"Subjects": str(people.nunique())}
    if target.is_regression:
        details[f"Target: {target.name}"] = _summary(data.labels[~people.duplicated()])
    else:
        groups = data.labels.map(dict(enumerate(target.classes)))
        details |= {f"Class: {name}": str(people[groups == name].nunique()) for name in target.classes}
    for role in ("age", "sex"):
        if columns := [name for name in covariates if role_of(str(name)) == role]:
            details[role.capitalize()] = _summary(covariates[columns[0]])
    details |= {name: _summary(covariates[name]) for name in _SET_UP if name in data.signs}
    spectra = {}
    for name, own in pd.DataFrame(decibels(views, data.signal), data.labels.index).groupby(groups):
        if len(rows := own.groupby(people).mean()) >= FEWEST_PEOPLE:
            # In half decibels: an exact mean, less that of a fold which lacks one subject, would give that subject.
            mean, spread = (tuple(((2 * each).round() / 2).tolist()) for each in (rows.mean(), rows.std()))
            spectra[str(name)] = (mean, spread)
    return CohortProfile(details=details, frequencies=tuple(frequencies(data.signal).tolist()), spectra=spectra)


def differences_section(study: CohortProfile | None, external: CohortProfile, notes: list[Block]) -> Section:
    profiles = {"External cohort": external} if study is None else {"Study": study, "External cohort": external}
    table = pd.DataFrame({name: profile.titled() for name, profile in profiles.items()}).fillna("not known")
    caption = f"Subjects and set-up: the mean and standard deviation, or the values that {FEWEST_PEOPLE} or more share."
    blocks = [*notes, Table("cohorts", caption, table.rename_axis("Detail").reset_index(), rows=80, folded=False)]
    if study is None:
        blocks.append(Text("The study holds no summary of its cohort to compare with. Its `fit` command adds one."))
    if any(profile.spectra for profile in profiles.values()):
        blocks.append(_spectra(profiles))
    return Section("How the cohorts differ", "quality", blocks)


def _summary(column: pd.Series) -> str:
    if len(known := column.dropna()) < FEWEST_PEOPLE:
        return f"known for fewer than {FEWEST_PEOPLE}" if len(known) else "not known"
    if pd.api.types.is_numeric_dtype(known):
        return f"{known.iloc[0]:g}" if known.nunique() == 1 else f"{_rounded(known.mean())} ± {_rounded(known.std())}"
    counts = known.value_counts()
    shared = [f"{value} ({count})" for value, count in counts[counts >= FEWEST_PEOPLE].items()]
    rare = counts[counts < FEWEST_PEOPLE].sum()
    return ", ".join([*shared, f"others ({rare})"] if rare else shared)


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _spectra(profiles: dict[str, CohortProfile]) -> Plot:
    points = pd.concat(
        pd.DataFrame({"cohort": cohort, "group": group, "frequency": profile.frequencies, "mean": mean, "sd": spread})
        for cohort, profile in profiles.items()
        for group, (mean, spread) in profile.spectra.items()
    )
    groups = points.groupby("group", sort=False)
    figure, axes = new_figure(groups.ngroups)
    for ax, (group, rows) in zip(axes, groups, strict=True):
        for number, cohort in enumerate(profiles):
            draw_spectrum(ax, rows[rows.cohort == cohort], number, cohort)
        ax.set_title(str(group))
        ax.set_ylim((points["mean"] - points.sd).min() - 1, (points["mean"] + points.sd).max() + 1)
    axes[0].legend(frameon=False, fontsize="small")
    caption = "The spectrum of the clean epochs over all channels: the subjects' mean and one standard deviation."
    return Plot("spectra", caption, figure, points)
