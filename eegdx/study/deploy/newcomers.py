"""Read and clean the recordings that `predict` is given, and account for every input that fails."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.core.errors import RecordingError, UserError
from eegdx.core.progress import progress
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Cleaned, clean_recording, subject_variables
from eegdx.data.layouts import read_unlabelled
from eegdx.data.layouts.listing import excluded
from eegdx.screening.setups import Setups, read_setups
from eegdx.study.deploy.bundle import ModelBundle


@dataclass(frozen=True)
class Newcomers:
    data: Dataset
    """The subjects whose recordings could be cleaned."""
    cleaned: Mapping[str, Sequence[Cleaned]]
    """The recordings of each of them, in the order of `data`."""
    sources: Sequence[Recording]
    setups: Setups
    inputs: pd.DataFrame
    """A row for each of those subjects, under their id, and one for each failure, under an empty id.

    It has `path`, after `subject` if a table or folder named the subjects, and `failure`, which gives the reason.
    """


def read_newcomers(
    bundle: ModelBundle,
    paths: Sequence[Path],
    cache: Path,
    names: Mapping[str, str] | None = None,
    labels: Sequence[str] = (),
) -> Newcomers:
    """`names` are shown in place of the paths of temporary files. Codes in the columns `labels` are put into words."""
    if bundle.config.data.review:
        raise UserError(
            "data.review applies only to a cohort that is audited, fitted or evaluated. Leave it out, and give only "
            "the files to use."
        )
    signal = bundle.facts.signal
    failed: list[Exclusion] = []
    recordings, covariates = read_unlabelled(paths, bundle.config.data, signal.conditions, failed, labels)
    cleaned = _clean(bundle, recordings, cache, failed)
    inputs = _inputs(paths, recordings, failed)
    for path, name in (names or {}).items():
        inputs["path"] = [text.replace(path, name) for text in inputs.path]
    if inputs.empty:
        raise UserError("There is no recording to assess. Give signal files, a table or a cohort's folder.")
    subjects = pd.Index(inputs.index[inputs.failure == ""], name="subject")
    covariates = covariates.reindex(subjects)
    if cleaned:
        measured = subject_variables(cleaned)
        covariates = covariates.join(measured.drop(columns=covariates.columns, errors="ignore"))
    epochs = {subject: tuple(part.recording for part in cleaned[subject]) for subject in subjects}
    data = Dataset(pd.Series(np.nan, subjects), covariates, epochs, bundle.facts.target, signal)
    used = [recording for recording in _unbroken(recordings, failed) if recording.owner in cleaned]
    setups = read_setups(used, bundle.config.data, cache)
    return Newcomers(data, {subject: cleaned[subject] for subject in subjects}, recordings, setups, inputs)


def _clean(
    bundle: ModelBundle, recordings: Sequence[Recording], cache: Path, failed: list[Exclusion]
) -> dict[str, list[Cleaned]]:
    """The clean recordings of those who have every condition, in the study's order. `failed` gains all the others."""
    config, signal = bundle.config, bundle.facts.signal
    usable: dict[str, list[tuple[Recording, Cleaned]]] = defaultdict(list)
    for recording in progress(recordings, "Cleaning recordings", len(recordings)):
        try:
            cleaned = clean_recording(recording, config.data, config.cleaning, signal, cache)
        except RecordingError as error:
            failed.append(excluded(recording, str(error)))
        else:
            usable[recording.owner].append((recording, cleaned))
    complete = {}
    for owner, pairs in usable.items():
        conditions = {recording.condition for recording, _ in pairs}
        lacking = [name for name in signal.conditions if name not in conditions]
        if lacking:
            reason = f"The {config.data.label_per} has no usable {lacking[0]} recording."
            failed += [excluded(recording, reason) for recording, _ in pairs]
        else:
            pairs.sort(key=lambda pair: signal.conditions.index(pair[0].condition))
            complete[owner] = [cleaned for _, cleaned in pairs]
    return complete


def _unbroken(recordings: Sequence[Recording], failed: Sequence[Exclusion]) -> list[Recording]:
    broken = {(failure.subject, failure.path, failure.condition) for failure in failed}
    return [part for part in recordings if (part.subject, part.path, part.condition) not in broken]


def _inputs(paths: Sequence[Path], recordings: Sequence[Recording], failed: Sequence[Exclusion]) -> pd.DataFrame:
    """See `Newcomers.inputs`. Files keep the order in which they were given, and a cohort is in order of subject."""
    by_owner = defaultdict(list)
    for recording in _unbroken(recordings, failed):
        by_owner[recording.owner].append(recording)
    rows = []
    for owner, used in by_owner.items():
        files = "; ".join(dict.fromkeys(str(recording.path) for recording in used))
        rows.append((owner, used[0].subject, used[0].observation, files, ""))
    reasons: dict[tuple[str, str], str] = {}
    for failure in failed:  # A file that holds two conditions fails once.
        reasons.setdefault((failure.subject, str(failure.path or "")), failure.reason)
    rows += [("", subject, "", path, reason) for (subject, path), reason in reasons.items()]
    places = {str(path): place for place, path in enumerate(dict.fromkeys(paths))}
    rows.sort(key=lambda row: (places.get(row[1], len(places)), row[1]))
    table = pd.DataFrame(rows, columns=["id", "subject", "observation", "path", "failure"])
    is_single_file = table.subject.isin(list(places))
    table["path"] = table.path.mask(is_single_file, table.subject)
    if not any(recording.observation for recording in recordings):
        table = table.drop(columns="observation")
    if is_single_file.all():
        table = table.drop(columns="subject")
    return table.set_index("id")
