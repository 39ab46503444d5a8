"""Who is in the study, who is not, and what the audit found."""

import pandas as pd

from eegdx.core.findings import Block, Section, Table, Text, Verdict
from eegdx.core.words import counted, first_few, listed
from eegdx.data.grouping import UNGROUPED, Grouping
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.data.variables import ALSO_PHYSIOLOGY, FAULTS, MIXED_EYES, MIXED_REFERENCES, variable_name
from eegdx.evaluation.metrics.table import score_above_chance
from eegdx.report.screen import Passage
from eegdx.report.sections.demographics import Characteristics
from eegdx.report.sections.eeg import eeg_section
from eegdx.report.sections.flow import flow_blocks
from eegdx.results.cohort import Description
from eegdx.results.tables import Audited

_AUDIT = (
    "The audit asks whether something other than brain activity, such as age or the way that the files were recorded, "
    "predicts the target. A model could do well by using that instead."
)
_NOTE_NAMES = {
    MIXED_REFERENCES: "mixed references",
    MIXED_EYES: "eyes open and closed pooled",
    FAULTS["bridged"]: "bridged electrodes",
    FAULTS["misplaced"]: "channel labels that may be out of order",
    FAULTS["interference"]: "rhythmic interference",
    FAULTS["coarse"]: "coarsely stored values",
}
_MOST_NAMED = 12
_FEW_SUBJECTS = 100
"""In two equal classes. With fewer, a difference of 0.7 standard deviations is missed in over a quarter of cohorts."""


def cohort_sentence(labels: pd.Series, target: Target, grouping: Grouping = UNGROUPED) -> str:
    people = counted(grouping.people(labels.index).nunique(), "subject")
    who = f"{counted(len(labels), grouping.noun)} of {people}" if "subject" in grouping else people
    if target.is_regression:
        spread = f" (SD {labels.std():.3g})" if len(labels) > 1 else ""
        return f"{who}, whose {target.spoken} has a mean of {labels.mean():.3g}{spread}."
    counts = [f"“{name}” (n = {(labels == number).sum()})" for number, name in enumerate(target.classes)]
    positive = f" The positive class is “{target.classes[1]}”." if target.is_binary else ""
    return f"{who}, whose {target.spoken} is {listed(counts, 'or')}.{positive}"


def exclusion_lines(recordings: pd.DataFrame) -> list[str]:
    count = int((recordings.status == "excluded").sum())
    verb = "is" if count == 1 else "are"
    return [f"{count} of {len(recordings)} recordings {verb} excluded; recordings.csv says why."] if count else []


def cohort_passage(labels: pd.Series, target: Target, grouping: Grouping, recordings: pd.DataFrame) -> Passage:
    lines = [cohort_sentence(labels, target, grouping), *exclusion_lines(recordings)]
    return Passage(lines, [" ".join(lines)])


def recording_notes(recordings: pd.DataFrame) -> list[str]:
    """A sentence for each kind of note on the used recordings."""
    used = recordings[recordings.status == "used"]
    return [
        f"In {count} of {len(used)} recordings, {note[0].lower()}{note[1:]}"
        for note, count in _note_counts(used).items()
    ]


def audit_verdicts(recordings: pd.DataFrame, audit: Audited, labels: pd.Series) -> list[Verdict]:
    notes = [Verdict(f"Audit: {note}", "warning") for note in recording_notes(recordings)]
    return [_outcome(audit, labels), *_on_copies(recordings), *notes, *_on_untested(audit)]


def audit_passages(recordings: pd.DataFrame, audit: Audited, labels: pd.Series) -> list[Passage]:
    """The audit's verdicts for the terminal. The brief forms name every flag and fault, and explain none."""
    used = recordings[recordings.status == "used"]
    faults = [f"{_NOTE_NAMES[note]} in {count}" for note, count in _note_counts(used).items()]
    brief_notes = [f"Audit: {listed(faults)} of {len(used)} recordings."] if faults else []
    untested = audit.scope.untested
    brief_untested = [f"Audit: columns that were not tested: {first_few(untested, 2)}."] if untested else []
    return [
        Passage([_outcome(audit, labels).text], _brief_outcome(audit, labels)),
        Passage([verdict.text for verdict in _on_copies(recordings)]),
        Passage([f"Audit: {note}" for note in recording_notes(recordings)], brief_notes),
        Passage([verdict.text for verdict in _on_untested(audit)], brief_untested),
    ]


def cohort_sections(
    recordings: pd.DataFrame,
    audit: Audited,
    labels: pd.Series,
    signal: SignalInfo,
    description: Description | None,
    show_ids: bool,
) -> dict[str, Section]:
    """The people, the audit and the EEG, by the names of their folders."""
    people: list[Block] = [Text(cohort_sentence(labels, audit.target, audit.grouping))]
    people += flow_blocks(recordings, audit.target)
    audited: list[Block] = [Text(_AUDIT), *audit_verdicts(recordings, audit, labels)]
    if description is None:
        people.append(Text("Run the study's `fit` command again to add the demographics, spectra and scalp maps."))
    else:
        demographics = Characteristics(description, audit.target, show_ids)
        people[2:2] = demographics.tables()
        audited += demographics.flagged(list(audit.flagged.variable))
    if len(copies := _copies(recordings)):
        table = copies[["subject", "duplicate_of", "reason"]]
        people.append(Table("duplicates", "The same signal under two subjects.", table, folded=True))
    caption = (
        "How well each variable predicts the target alone. A useless one often falls below chance under "
        "cross-validation. Flags are corrected for the number of tests."
    )
    audited.append(Table("audit", caption, audit.table[audit.table.variable.isin(audit.tested)], rows=60, folded=True))
    lists = {
        "The same for every subject": [*map(variable_name, audit.scope.constant)],
        "Known for no subject, and so not tested": [*map(variable_name, audit.scope.unknown)],
    }
    if len(audit.scope.untested) > _MOST_NAMED:
        lists["Columns of the table that were not tested"] = list(audit.scope.untested)
    audited += [Text(f"{title}: {listed(names)}.") for title, names in lists.items() if names]
    return {
        "cohort": Section("The people", "cohort", people),
        "audit": Section("The audit", "cohort", audited),
        "quality": eeg_section(recordings, description, audit.target, signal),
    }


def _note_counts(used: pd.DataFrame) -> dict[str, int]:
    cells = used["notes"].dropna().astype(str) if "notes" in used else []
    counts = {note: sum(note in cell for cell in cells) for note in (MIXED_REFERENCES, MIXED_EYES, *FAULTS.values())}
    return {note: count for note, count in counts.items() if count}


def _outcome(audit: Audited, labels: pd.Series) -> Verdict:
    if labels.nunique() < 2:
        return Verdict("Audit: every subject has the same label, so nothing was tested.")
    return _flags(audit) if len(audit.flagged) else _no_flag(audit, labels)


def _brief_outcome(audit: Audited, labels: pd.Series) -> list[str] | None:
    if labels.nunique() < 2 or not audit.tested:
        return None
    if len(audit.flagged):
        names = listed(map(variable_name, audit.flagged.variable))
        return [f"Audit: {audit.target.spoken} is associated with {names}."]
    text = f"Audit: no flag in {counted(len(audit.tested), 'variable')}"
    if audit.scope.unknown:
        text += f" ({len(audit.scope.unknown)} more had no values)"
    if _has_little_power(audit, labels):
        text += f", but it has little power with {len(labels)} {audit.grouping.noun}s"
    return [f"{text}."]


def _on_copies(recordings: pd.DataFrame) -> list[Verdict]:
    copies = len(_copies(recordings))
    text = f"Audit: the study leaves out {counted(copies, 'subject')} for having the same signal as another subject."
    return [Verdict(text, "warning")] if copies else []


def _on_untested(audit: Audited) -> list[Verdict]:
    untested = audit.scope.untested
    if not untested:
        return []
    more = [f"{len(untested) - _MOST_NAMED} more"] if len(untested) > _MOST_NAMED else []
    names = listed([*untested[:_MOST_NAMED], *more])
    return [Verdict(f"Audit: columns that were not tested: {names}. List any confound in data.confounds.")]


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
        start = "It is also associated" if parts else f"{target} is associated"
        parts.append(f"{start} with {listed(weak)}, though too weakly to be predicted that way.")
    cleared = [variable_name(name) for name in scores if name in audit.cleared]
    if len(cleared) < len(scores):
        parts.append("A model may be using that.")
    if cleared:
        parts.append(f"For the primary model, the effect survives the conclusion's test against {listed(cleared)}.")
    return Verdict(f"Audit: {' '.join(parts)}", "warning" if len(cleared) < len(scores) else "neutral")


def _no_flag(audit: Audited, labels: pd.Series) -> Verdict:
    tested = [*map(variable_name, audit.tested)]
    text = (
        f"Audit: {listed(tested)} {'were' if len(tested) > 1 else 'was'} tested, and none was flagged."
        if tested
        else "Audit: no variable varies, so none was tested."
    )
    if audit.scope.unknown:
        text += f" No subject has a value for {listed(map(variable_name, audit.scope.unknown), 'or')}."
    if _has_little_power(audit, labels):
        text += (
            f" With {len(labels)} {audit.grouping.noun}s the audit has little power, and can miss a large difference."
        )
    return Verdict(text)


def _has_little_power(audit: Audited, labels: pd.Series) -> bool:
    smallest = 0.5 if audit.target.is_regression else labels.value_counts(normalize=True).min()
    return bool(4 * smallest * (1 - smallest) * len(labels) < _FEW_SUBJECTS)


def _copies(recordings: pd.DataFrame) -> pd.DataFrame:
    copies = recordings[recordings.duplicate_of.notna() & (recordings.duplicate_of != recordings.subject)]
    return copies.drop_duplicates("subject")
