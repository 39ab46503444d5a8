"""Who is in the study, who is not, and what the audit found."""

import numpy as np
import pandas as pd

from eegdx.core.figures import new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text, Verdict
from eegdx.core.words import metric_name
from eegdx.data.target import Target

_QUALITY = {
    "n_epochs": "Epochs kept",
    "epochs_rejected": "Epochs rejected",
    "channels_interpolated": "Channels interpolated",
    "components_removed": "Components removed",
    "alpha_peak": "Alpha peak (Hz)",
}


def cohort_sentence(labels: pd.Series, target: Target) -> str:
    if target.is_regression:
        return f"{len(labels)} subjects; {target.name} has mean {labels.mean():.3g} and SD {labels.std():.3g}."
    counts = ", ".join(f"{(labels == number).sum()} {name}" for number, name in enumerate(target.classes))
    positive = f" The positive class is {target.classes[1]}." if target.is_binary else ""
    return f"{len(labels)} subjects by {target.name}: {counts}.{positive}"


def audit_verdicts(recordings: pd.DataFrame, audit: pd.DataFrame, target: Target) -> list[Verdict]:
    flagged = audit[audit.flagged.astype(bool)]
    listed = ", ".join(f"{r.variable} ({metric_name(r.metric)} {r.value:.2f})" for r in flagged.itertuples())
    if listed:
        text = f"Audit: {target.name} can be predicted with no brain signal, from {listed}. A model may be using that."
        verdicts = [Verdict(text, "warning")]
    else:
        verdicts = [Verdict(f"Audit: no variable that is not brain signal was found to predict {target.name}.", "good")]
    if copies := len(_copies(recordings)):
        text = f"Audit: {copies} subject(s) were excluded for having the same signal as another subject."
        verdicts.append(Verdict(text, "warning"))
    return verdicts


def cohort_section(recordings: pd.DataFrame, audit: pd.DataFrame, labels: pd.Series, target: Target) -> Section:
    used, excluded = recordings[recordings.status == "used"], recordings[recordings.status == "excluded"]
    flow = [
        ("Found", len(recordings), recordings.subject.nunique()),
        *((f"Excluded: {why}", len(rows), rows.subject.nunique()) for why, rows in excluded.groupby("reason")),
    ]
    flow = [flow[0], *sorted(flow[1:], key=lambda row: -row[1])]
    if len(flow) > 13:
        rest = excluded[~("Excluded: " + excluded.reason).isin([row[0] for row in flow[:12]])]
        flow[12:] = [("Excluded for other reasons, listed in recordings.csv", len(rest), rest.subject.nunique())]
    flow.append(("Used", len(used), len(labels)))
    blocks: list[Block] = [
        Text(cohort_sentence(labels, target)),
        Table(
            "flow",
            "From recordings found to subjects used.",
            pd.DataFrame(flow, columns=["Step", "Recordings", "Subjects"]),
        ),
        *audit_verdicts(recordings, audit, target),
        Table(
            "audit",
            "How well each variable predicts the target alone. Flags are corrected for the number of tests.",
            audit,
        ),
    ]
    if len(copies := _copies(recordings)):
        blocks.append(
            Table("duplicates", "The same signal under two subjects.", copies[["subject", "duplicate_of", "reason"]])
        )
    return Section("Cohort and audit", "cohort", blocks)


def quality_section(recordings: pd.DataFrame, target: Target) -> Section:
    by_class = not target.is_regression and "label" in recordings
    groups = recordings.label.fillna("no label") if by_class else pd.Series("all", recordings.index)
    is_used = recordings.status == "used"
    figures = {name: title for name, title in _QUALITY.items() if name in recordings and recordings[name].notna().any()}
    used = recordings.loc[is_used, list(figures)].astype(float).groupby(groups)
    summary = is_used.groupby(groups).agg(Recordings="size", Excluded=lambda kept: int((~kept).sum()))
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


def _copies(recordings: pd.DataFrame) -> pd.DataFrame:
    copies = recordings[recordings.duplicate_of.notna() & (recordings.duplicate_of != recordings.subject)]
    return copies.drop_duplicates("subject")
