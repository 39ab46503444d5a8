"""What every layout gives: recordings, each beside the row that describes it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from eegdx.core.io.ledger import is_ours
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.levels import Levels
from eegdx.data.layouts.names import condition_name, session_key, without_zeros
from eegdx.data.layouts.rows import KEY_NAMES, about_subjects, column_or_blank, stacked, with_ids_of, with_sessions_of
from eegdx.data.reading.files import (
    ARRAY_SUFFIXES,
    FOLDER_SUFFIXES,
    GENERIC_SUFFIXES,
    is_recording,
    suffix_of,
)
from eegdx.data.reading.readers.signal_table import holds_signal
from eegdx.data.settings import Block, DataSettings
from eegdx.data.tables.values import fold

NO_FILE = "The table has a row, but there is no file."
NO_ROW = "There is a file, but the table has no row."


@dataclass(frozen=True)
class Listing:
    """`rows` is a sheet with one row for each recording. A file that several rows describe is listed once for each."""

    recordings: Sequence[Recording]
    rows: pd.DataFrame
    exclusions: Sequence[Exclusion] = ()
    blocks: dict[str, Block] = field(default_factory=dict)
    """The conditions that events mark in this layout."""
    levels: dict[Path, Levels] = field(default_factory=dict)
    """For each file, what the codes in its row mean. Cohorts that are joined may use codes differently."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several listings as one. If they share a table, a row with files in any of them is not missing its files."""
        with_files = {subject for part in parts for subject in part.subjects} if len(parts) > 1 else set()
        return cls(
            [recording for part in parts for recording in part.recordings],
            stacked([part.rows for part in parts]),
            [each for part in parts for each in part.exclusions if each.path or each.subject not in with_files],
            {name: block for part in parts for name, block in part.blocks.items()},
            {path: levels for part in parts for path, levels in part.levels.items()},
        )

    def explained_by(self, levels: Levels) -> Self:
        return replace(self, levels={recording.path: levels for recording in self.recordings if levels})

    def keep(self, mask: Iterable[bool], reason: str | None) -> Self:
        """Keep the recordings in `mask`.

        The others are listed as excluded for `reason`, or silently dropped if it is None.
        """
        kept = np.fromiter(mask, bool)
        left = [
            self._with_row(excluded(self.recordings[n], reason), n) for n in np.flatnonzero(~kept).tolist() if reason
        ]
        return replace(
            self,
            recordings=[each for each, keep in zip(self.recordings, kept, strict=True) if keep],
            rows=self.rows[kept],
            exclusions=[*self.exclusions, *left],
        )

    def mapped(self, change: Callable[[Recording], Iterable[Recording | Exclusion]]) -> Self:
        """Each recording is replaced by what `change` makes of it."""
        results = [(place, result) for place, each in enumerate(self.recordings) for result in change(each)]
        kept = [(place, result) for place, result in results if isinstance(result, Recording)]
        return replace(
            self,
            recordings=[recording for _, recording in kept],
            rows=self.rows.iloc[[place for place, _ in kept]],
            exclusions=[*self.exclusions, *(self._with_row(r, n) for n, r in results if isinstance(r, Exclusion))],
        )

    def excluding(self, exclusions: Iterable[Exclusion]) -> Self:
        return replace(self, exclusions=[*self.exclusions, *exclusions])

    @property
    def subjects(self) -> list[str]:
        return [recording.subject for recording in self.recordings]

    @property
    def sessions(self) -> list[str]:
        """Each recording's session, from its file's name or else from its row."""
        stated = column_or_blank(self.rows, "session")
        return [each.session or cell for each, cell in zip(self.recordings, stated, strict=True)]

    @property
    def owners(self) -> list[str]:
        """For each recording, the id of the subject, session or recording that has its label."""
        return [recording.owner for recording in self.recordings]

    def _with_row(self, exclusion: Exclusion, place: int) -> Exclusion:
        return replace(exclusion, row=self.rows.iloc[place].to_dict())


def excluded(recording: Recording, reason: str) -> Exclusion:
    return Exclusion(recording.subject, recording.path, reason, recording.condition, session=recording.session)


def is_signal(path: Path, settings: DataSettings) -> bool:
    """Whether a file holds a signal. A text file must be a long table of numbers, and not one of subjects or events."""
    suffix = suffix_of(path.name)
    if suffix not in GENERIC_SUFFIXES or path.name.startswith("."):
        return is_recording(path)
    return suffix in ARRAY_SUFFIXES or holds_signal(path, [*KEY_NAMES, *settings.columns.values(), "onset"])


def signal_files(folder: Path, settings: DataSettings) -> list[Path]:
    """All signal files under a folder. Broken links are included, so that reading them reports the cause."""
    paths, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        names += [name for name in folders if suffix_of(name) in FOLDER_SUFFIXES]
        inner = (Path(parent, name) for name in sorted(folders) if name[0] != "." and name not in names)
        # Our own studies and cache may lie among the recordings, and hold arrays and tables too.
        folders[:] = [f.name for f in inner if os.path.realpath(f) not in seen and not _is_study(f)]
        present = set(names)
        paths += [Path(parent, name) for name in sorted(names) if f"{name}.sum" not in present]
    recordings = set(filter(is_recording, paths))
    if recordings and not (settings.units or settings.sfreq):
        return [path for path in paths if path in recordings]
    # A table or an array with a recording's name holds its events or its results.
    stems = set(map(_stem, recordings))
    return [
        path
        for path in paths
        if path in recordings or (_stem(path) not in stems and is_signal(path, settings) and not is_ours(path))
    ]


def _is_study(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("study.json", "signatures.json"))


def _stem(path: Path) -> str:
    return path.name.lower().removesuffix(suffix_of(path.name))


def join(files: Sequence[Recording], rows: pd.DataFrame) -> Listing:
    """Pair files with rows by subject, and by session and condition where both sides state them."""
    if stated := {file.condition for file in files} - {""}:
        rows = about_subjects(rows, stated)
    rows = with_sessions_of(with_ids_of(rows, [file.subject for file in files]), files)
    subjects, sessions = list(rows["subject"]), column_or_blank(rows, "session")
    conditions = [condition_name(cell) for cell in column_or_blank(rows, "condition")]
    by_subject = defaultdict(list)
    for place, subject in enumerate(subjects):
        by_subject[fold(subject)].append(place)
    recordings, places, rowless = [], [], []
    for file in files:
        matches = [
            place
            for place in by_subject.get(fold(file.subject), [])
            if _agree(session_key(file.session), session_key(sessions[place]))
            and _agree(file.condition, conditions[place])
        ]
        if not matches:
            rowless.append(file)
        for place in matches:
            recordings.append(replace(file, subject=subjects[place], condition=file.condition or conditions[place]))
            places.append(place)
    fileless = sorted(set(range(len(rows))) - set(places))
    near = {without_zeros(subjects[place]) for place in fileless}
    exclusions = [Exclusion(subjects[n], None, NO_FILE, conditions[n], rows.iloc[n].to_dict()) for n in fileless]
    for file in rowless:
        alike = fold(file.subject) not in by_subject and without_zeros(file.subject) in near
        exclusions.append(excluded(file, f"{NO_ROW} One id differs only in leading zeros." if alike else NO_ROW))
    return Listing(recordings, rows.iloc[places], exclusions)


def _agree(ours: str, theirs: str) -> bool:
    return not ours or not theirs or ours == theirs
