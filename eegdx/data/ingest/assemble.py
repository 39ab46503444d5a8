"""Cleans every recording of a cohort, and decides which subjects the study has."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.errors import RecordingError, UserError
from eegdx.core.tasks import Runner, run_here
from eegdx.data.cleaning import Cleaning
from eegdx.data.cohort import Cohort, Exclusion, Recording
from eegdx.data.dataset import Dataset
from eegdx.data.duplicates import Signature
from eegdx.data.grouping import Grouping
from eegdx.data.ingest.copies import Row, exclude_copies
from eegdx.data.ingest.entries import Cleaned, cached_recording, clean_recording
from eegdx.data.ingest.plan import nothing_usable, plan_signal
from eegdx.data.reading import Reading
from eegdx.data.review.codes import review_code
from eegdx.data.review.marks import review_marks
from eegdx.data.review.record import REASON
from eegdx.data.store import SignalInfo
from eegdx.data.variables import MEASURED, TEXTS, TRIAL_COUNTS

_QUALITY = ("epochs_rejected", "fraction_kept", "channels_interpolated", "components_removed", "alpha_peak")
"""The numeric quality columns of `recordings.csv`."""

_LEADING = ("subject", "path", "status", "reason", "n_epochs", "condition", "session", "label")
_LOSSES = ("seconds_skipped", "epochs_clipped")
_COLUMNS = (*_LEADING, *_QUALITY, "interpolated", "components", "duplicate_of", *_LOSSES, "reference", "notes")


@dataclass(frozen=True)
class Ingested:
    """`recordings` accounts for every file and row; `signatures` covers the subjects of `data`."""

    data: Dataset
    recordings: pd.DataFrame
    signatures: dict[str, list[Signature]]
    sources: Sequence[Recording] = ()
    """What the first rows of `recordings` were read from. The other rows were excluded before any file was opened."""


def ingest(
    cohort: Cohort,
    reading: Reading,
    cleaning: Cleaning,
    cache: Path,
    run: Runner = run_here,
    signal: SignalInfo | None = None,
) -> Ingested:
    """Clean every recording and build the dataset.

    If no subject is left, this raises `UserError` with the commonest reasons. Give `signal` to clean the recordings to
    the channels and rate of a finished study.
    """
    signal = signal or plan_signal(cohort, reading, cleaning, cache)
    marks = review_marks(cohort, reading, signal, cache, run)
    marked = (mark.applied_to(recording) for mark, recording in zip(marks, cohort.recordings, strict=True))
    cohort = replace(cohort, recordings=tuple(marked))
    settings = (reading, cleaning, signal, cache)
    rows = [_attempt(cached_recording, recording, *settings) for recording in cohort.recordings]
    if pending := [position for position, row in enumerate(rows) if not row.cleaned and not row.reason]:
        tasks = [partial(_attempt, clean_recording, cohort.recordings[position], *settings) for position in pending]
        for position, row in zip(pending, run(tasks, "Cleaning recordings"), strict=True):
            rows[position] = row

    exclude_copies(rows, cohort)
    # These are cleaned too, so that their copies are found and their pages still show them.
    for row, mark in zip(rows, marks, strict=True):
        if mark.exclude:
            row.exclude(REASON)
    used = _complete_subjects(rows, cohort)
    if not used:
        raise nothing_usable(row.reason for row in rows)
    if lost := {row.recording.dataset for row in rows} - {row.recording.dataset for row in rows if not row.reason}:
        reasons = (row.reason for row in rows if row.recording.dataset == min(lost))
        raise UserError(
            f"In the cohort {min(lost)}: {nothing_usable(reasons)}\nCorrect that, or take it out of data.path."
        )
    variables = subject_variables(used).rename_axis(cohort.labels.index.name)
    table = cohort.subjects.loc[variables.index]
    signs = [name for name in MEASURED if name != "duration" or name not in table]
    if signal.is_evoked:
        counts = _trial_counts(used)
        variables = variables.join(counts)
        signs += list(counts)
    variables["header_equipment"] = _shared_words(variables["header_equipment"])
    data = Dataset(
        labels=cohort.labels.loc[variables.index],
        # A column of the cohort's own keeps its meaning: its `duration` may be that of the illness.
        covariates=table.join(variables.drop(columns=table.columns, errors="ignore")),
        recordings={subject: tuple(cleaned.recording for cleaned in own) for subject, own in used.items()},
        target=cohort.target,
        signal=signal,
        signs=tuple(signs),
        grouping=Grouping.of(cohort.relations, cohort.labels.loc[variables.index]),
    )
    signatures = {subject: [cleaned.signature for cleaned in own] for subject, own in used.items()}
    recordings, unopened = _recordings_table(rows, cohort), [""] * len(cohort.exclusions)
    recordings["review_code"] = [review_code(row.recording, reading, cache) for row in rows] + unopened
    if reading.review_paths:
        recordings["review"] = [mark.in_words() for mark in marks] + unopened
    return Ingested(data, recordings, signatures, cohort.recordings)


def subject_variables(recordings: Mapping[str, Sequence[Cleaned]]) -> pd.DataFrame:
    """The audit's variables for each subject: a number's mean over their recordings, or all the words of a text."""
    subjects = [subject for subject, own in recordings.items() for _ in own]
    table = pd.DataFrame([cleaned.variables for own in recordings.values() for cleaned in own], subjects)
    numbers = table.drop(columns=list(TEXTS)).astype(float).groupby(level=0, sort=False).mean()
    texts = table[list(TEXTS)].groupby(level=0).agg(lambda own: "+".join(sorted(set(" ".join(own).split()))) or None)
    return numbers.join(texts)[list(MEASURED)]


def _trial_counts(recordings: Mapping[str, Sequence[Cleaned]]) -> pd.DataFrame:
    """An average of fewer trials is noisier, and a model can tell people apart by that alone."""
    runs = [(subject, part.recording) for subject, parts in recordings.items() for part in parts]
    table = pd.DataFrame([(subject, run.condition, run.n_epochs) for subject, run in runs])
    by_event = table.groupby([0, 1])[2].sum().astype(float).unstack()
    total, fewest = TRIAL_COUNTS
    counts = pd.DataFrame({total: by_event.sum(axis=1), fewest: by_event.min(axis=1)})
    return counts if len(by_event.columns) > 1 else counts[[total]]


def _shared_words(texts: pd.Series) -> pd.Series:
    """Drop the words that only one subject has, such as a case number, since they would hide what subjects share."""
    words = texts.fillna("").str.split("+")
    counts = Counter(word for own in words for word in own)
    return words.map(lambda own: "+".join(word for word in own if counts[word] > 1) or None)


def _attempt(step: Callable[..., Cleaned | None], recording: Recording, *settings: Any) -> Row:
    try:
        return Row(recording, step(recording, *settings))
    except RecordingError as error:
        return Row(recording, None, str(error))
    except OSError as error:
        error.filename = error.filename or str(recording.path)
        raise


def _complete_subjects(rows: Sequence[Row], cohort: Cohort) -> dict[str, list[Cleaned]]:
    """The recordings of the subjects who have every condition, in the order of the conditions."""
    usable = defaultdict(list)
    for row in rows:
        if not row.reason:
            usable[row.recording.owner].append(row)
    used, kind = {}, Grouping(cohort.relations).noun
    for subject in cohort.labels.index:
        own = usable[subject]
        if kind == "recording":  # Each stands alone, and a model is not told its condition.
            if cleaned := [row.cleaned.under(cohort.conditions[0]) for row in own if row.cleaned]:
                used[subject] = cleaned
        elif lacking := [c for c in cohort.conditions if all(row.recording.condition != c for row in own)]:
            for row in own:
                row.exclude(f"The {kind} has no usable recording of the condition {', '.join(lacking)}.")
        else:
            own.sort(key=lambda row: cohort.conditions.index(row.recording.condition))
            used[subject] = [row.cleaned for row in own if row.cleaned]
    return used


def _recordings_table(rows: Sequence[Row], cohort: Cohort) -> pd.DataFrame:
    classes = cohort.target.classes
    labels = {subject: classes[int(label)] for subject, label in cohort.labels.dropna().items()} if classes else {}

    def record(item: Recording | Exclusion, reason: str, n_epochs: int) -> dict[str, Any]:
        return {
            "subject": item.subject,
            "path": str(item.path or ""),
            "status": "excluded" if reason else "used",
            "reason": reason,
            "n_epochs": n_epochs,
            "condition": item.condition,
            "session": item.session,
        }

    records = [
        record(row.recording, row.reason, 0 if row.reason else row.n_epochs)
        | {"duplicate_of": row.duplicate_of}
        | {"label": labels.get(row.recording.owner, ""), "observation": row.recording.observation}
        | (row.cleaned.quality if row.cleaned else {})
        for row in rows
    ]
    records += [
        record(each, each.reason, 0) | {"label": labels.get(each.subject, each.label)} for each in cohort.exclusions
    ]
    columns = [*_COLUMNS, "observation"] if "subject" in cohort.relations else list(_COLUMNS)
    table = pd.DataFrame(records, columns=columns).astype(dict.fromkeys((*_QUALITY, *_LOSSES), float))
    return table.fillna(dict.fromkeys(("interpolated", "components", "duplicate_of", "reference", "notes"), ""))
