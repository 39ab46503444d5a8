"""Who is in the study, who is not, and what the audit found."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eegdx.core.figures import new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text, Verdict
from eegdx.core.words import counted, listed, score_above_chance
from eegdx.data.grouping import UNGROUPED, Grouping
from eegdx.data.ingest import recording_notes
from eegdx.data.target import Target
from eegdx.data.variables import ALSO_PHYSIOLOGY, Scope, variable_name

_QUALITY = {
    "n_epochs": "Epochs kept",
    "epochs_rejected": "Epochs rejected",
    "channels_interpolated": "Channels interpolated",
    "components_removed": "Components removed",
    "alpha_peak": "Alpha peak (Hz)",
}
_MOST_NAMED = 12
_FEW_SUBJECTS = 100
"""In two equal classes. With fewer, a difference of 0.7 standard deviations is missed in over a quarter of cohorts."""


@dataclass(frozen=True)
class Audited:
    """`table` is `audit.csv`."""

    table: pd.DataFrame
    scope: Scope
    target: Target
    grouping: Grouping = UNGROUPED

    @property
    def flagged(self) -> pd.DataFrame:
        return self.table[self.table.flagged.astype(bool)]

    @property
    def tested(self) -> list[str]:
        return [name for name in self.table.variable if name not in (*self.scope.constant, *self.scope.unknown)]


def cohort_sentence(labels: pd.Series, target: Target, grouping: Grouping = UNGROUPED) -> str:
    people = counted(grouping.people(labels.index).nunique(), "subject")
    who = f"{counted(len(labels), grouping.noun)} of {people}" if "subject" in grouping else people
    if target.is_regression:
        spread = f" (SD {labels.std():.3g})" if len(labels) > 1 else ""
        return f"{who}, whose {target.spoken} has a mean of {labels.mean():.3g}{spread}."
    counts = [f"“{name}” (n = {(labels == number).sum()})" for number, name in enumerate(target.classes)]
    positive = f" The positive class is “{target.classes[1]}”." if target.is_binary else ""
    return f"{who}, whose {target.spoken} is {listed(counts, 'or')}.{positive}"


def audit_verdicts(recordings: pd.DataFrame, audit: Audited, labels: pd.Series) -> list[Verdict]:
    verdicts = [_flags(audit) if len(audit.flagged) else _no_flag(audit, labels)]
    if labels.nunique() < 2:
        verdicts = [Verdict("Audit: every subject has the same label, so nothing was tested.")]
    if copies := len(_copies(recordings)):
        text = (
            f"Audit: the study leaves out {counted(copies, 'subject')} for having the same signal as another subject."
        )
        verdicts.append(Verdict(text, "warning"))
    verdicts += [Verdict(f"Audit: {note}", "warning") for note in recording_notes(recordings)]
    if untested := audit.scope.untested:
        more = [f"{len(untested) - _MOST_NAMED} more"] if len(untested) > _MOST_NAMED else []
        names = listed([*untested[:_MOST_NAMED], *more])
        verdicts.append(Verdict(f"Audit: columns that were not tested: {names}. List any confound in data.confounds."))
    return verdicts


def cohort_section(recordings: pd.DataFrame, audit: Audited, labels: pd.Series) -> Section:
    used, excluded = recordings[recordings.status == "used"], recordings[recordings.status == "excluded"]
    flow = [
        ("Found", len(recordings), recordings.subject.nunique()),
        *((f"Excluded: {why}", len(rows), rows.subject.nunique()) for why, rows in excluded.groupby("reason")),
    ]
    flow = [flow[0], *sorted(flow[1:], key=lambda row: -row[1])]
    if len(flow) > 13:
        rest = excluded[~("Excluded: " + excluded.reason).isin([row[0] for row in flow[:12]])]
        flow[12:] = [("Excluded for other reasons, listed in recordings.csv", len(rest), rest.subject.nunique())]
    flow.append(("Used", len(used), used.subject.nunique()))
    blocks: list[Block] = [
        Text(cohort_sentence(labels, audit.target, audit.grouping)),
        Table(
            "flow",
            "From recordings found to subjects used.",
            pd.DataFrame(flow, columns=["Step", "Recordings", "Subjects"]),
        ),
        *audit_verdicts(recordings, audit, labels),
        Table(
            "audit",
            "How well each variable predicts the target alone. Flags are corrected for the number of tests.",
            audit.table[audit.table.variable.isin(audit.tested)],
            rows=60,
        ),
    ]
    lists = {
        "The same for every subject": audit.scope.constant,
        "Known for no subject, and so not tested": audit.scope.unknown,
        "Columns of the table that were not tested": audit.scope.untested,
    }
    blocks += [Text(f"{title}: {listed(names)}.") for title, names in lists.items() if names]
    if len(copies := _copies(recordings)):
        blocks.append(
            Table("duplicates", "The same signal under two subjects.", copies[["subject", "duplicate_of", "reason"]])
        )
    return Section("Cohort and audit", "cohort", blocks)


def quality_section(recordings: pd.DataFrame, target: Target) -> Section:
    by_class = not target.is_regression and "label" in recordings
    groups = pd.Series("all", recordings.index)
    if by_class:
        groups = recordings.label.where(
            recordings.label.isin(target.classes) | recordings.label.isna(), "other classes"
        )
        groups = groups.fillna("no label")
    is_used = recordings.status == "used"
    figures = {name: title for name, title in _QUALITY.items() if name in recordings and recordings[name].notna().any()}
    used = recordings.loc[is_used, list(figures)].astype(float).groupby(groups)
    summary = is_used.groupby(groups).agg(Recordings="size", Excluded=lambda kept: int((~kept).sum()))
    lost = recordings.subject.where(~recordings.subject.isin(recordings.subject[is_used]))
    summary["Subjects lost"] = lost.groupby(groups).nunique()
    table = summary.join(used.mean().round(1).rename(columns=figures)).rename_axis("Class").reset_index()
    varying = {name: title for name, title in figures.items() if recordings.loc[is_used, name].nunique() > 1}
    blocks: list[Block] = [
        Text("If one class loses more recordings, epochs or channels than another, cleaning can itself separate them."),
        Table("quality", "Exclusions, and means over the recordings that were used.", table),
    ]
    if varying:
        figure, axes = new_figure(len(varying), columns=4, size=(2.8, 2.6))
        for ax, (name, title) in zip(axes, varying.items(), strict=True):
            for place, (_, values) in enumerate(used[name]):
                spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
                ax.scatter(place + spread, values.sort_values(), s=10, alpha=0.7)
            ax.set_xticks(range(used.ngroups), list(used.groups), rotation=0 if used.ngroups < 3 else 45)
            ax.set(xlabel=target.name if by_class else "Recordings", ylabel=title, xlim=(-0.6, used.ngroups - 0.4))
        points = recordings.loc[is_used, list(varying)].assign(group=groups).sort_values(["group", *varying])
        blocks.append(Plot("quality_by_class", "A point for each recording that was used.", figure, points))
    return Section("Signal quality", "quality", blocks)


def _flags(audit: Audited) -> Verdict:
    """A variable can be flagged and still predict nothing, since the flag comes from a test of dependence."""
    flagged, target = audit.flagged, audit.target.spoken
    scores = {row.variable: score_above_chance(row.metric, row.value) for row in flagged.itertuples()}
    named = {name: f"{variable_name(name)} ({score})" for name, score in scores.items() if score}
    predictions = {
        "with no brain signal, from {}": [text for name, text in named.items() if name not in ALSO_PHYSIOLOGY],
        "from {}, which can come from the equipment, but can also be physiology": [
            text for name, text in named.items() if name in ALSO_PHYSIOLOGY
        ],
    }
    parts: list[str] = []
    for how, variables in predictions.items():
        if variables:
            parts.append(f"{'It can also' if parts else f'{target} can'} be predicted {how.format(listed(variables))}.")
    if weak := [variable_name(name) for name in scores if name not in named]:
        start = "It also goes" if parts else f"{target} goes"
        parts.append(f"{start} with {listed(weak)}, though too weakly to be predicted that way.")
    return Verdict(f"Audit: {' '.join(parts)} A model may be using that.", "warning")


def _no_flag(audit: Audited, labels: pd.Series) -> Verdict:
    tested = [*map(variable_name, audit.tested)]
    text = (
        f"Audit: {listed(tested)} {'were' if len(tested) > 1 else 'was'} tested, and none was flagged."
        if tested
        else "Audit: no variable varies, so none was tested."
    )
    if audit.scope.unknown:
        text += f" No subject has a value for {listed(map(variable_name, audit.scope.unknown), 'or')}."
    smallest = 0.5 if audit.target.is_regression else labels.value_counts(normalize=True).min()
    if 4 * smallest * (1 - smallest) * len(labels) < _FEW_SUBJECTS:
        text += (
            f" With {len(labels)} {audit.grouping.noun}s the audit has little power, and can miss a large difference."
        )
    return Verdict(text)


def _copies(recordings: pd.DataFrame) -> pd.DataFrame:
    copies = recordings[recordings.duplicate_of.notna() & (recordings.duplicate_of != recordings.subject)]
    return copies.drop_duplicates("subject")
