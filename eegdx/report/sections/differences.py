"""Another lab's cohort beside the study's own."""

from collections.abc import Sequence

import pandas as pd

from eegdx.core.figures import class_colour, draw_spectrum, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.small_cells import WHY_WITHHELD
from eegdx.data.target import Target
from eegdx.results.cohort import CohortProfile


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
