"""A plain folder of recordings, described by the names of its files and folders and by a clinic's own sheet."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import pandas as pd

from eegdx.core.errors import RecordingError, UserError
from eegdx.core.progress import log
from eegdx.core.words import counted, quoted
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.kinds.table import NoFilesError, list_table
from eegdx.data.layouts.listing import NO_ROW, Listing, join, signal_files
from eegdx.data.layouts.names import condition_name, id_key, without_zeros
from eegdx.data.layouts.rows import about_subjects, column_or_blank, with_missing_visits
from eegdx.data.reading.files import SUFFIXES
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key, find_column
from eegdx.data.tables.values import fold

_SUFFIX = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})$")
_WILDCARDS = {"*": "[^/]*", "**/": "(?:[^/]+/)*"}
_NO_FIT = "The file's name does not fit data.pattern."
Fit = tuple[int, int]
"""Where an id starts and ends in a name."""


def list_folder(folder: Path, rows: pd.DataFrame, settings: DataSettings) -> Listing:
    files = signal_files(folder, settings)
    if not files:
        message = f"{folder} holds no recording in a format that is read. Check data.path."
        raise NoFilesError(message, join([], rows).exclusions)
    if rows.empty:
        raise UserError("The table has a header but no rows. Add a row for each subject.")
    pattern = settings.pattern
    names = FileNames(pattern, set(map(fold, rows["subject"])))
    results = [names.read(path, folder) for path in files]
    if "condition" not in settings.columns:
        rows = about_subjects(rows, {*EYES, *map(condition_name, settings.conditions), *(r.condition for r in results)})
    if pattern == "{subject}" and (listing := _by_file_column(folder, files, rows)):
        return listing
    named = [each for each in results if isinstance(each, Recording)]
    listing = join(named, rows)
    described = {id_key(subject) for subject in listing.subjects}
    if undescribed := [file for file in named if file.session and id_key(file.subject) not in described]:
        listing = join(named, with_missing_visits(rows, undescribed))
    if not listing.recordings:
        raise NoFilesError(
            f"No file in {folder} matches a subject of the table under the pattern {pattern!r}. One file is "
            f"{files[0].relative_to(folder).as_posix()!r}, and the first id is {next(iter(rows['subject']), '')!r}. "
            "Set data.pattern, as in '{subject}_{condition}.edf'. Ids are text, so P1 is not P001.",
            listing.exclusions,
        )
    listing = _with_fields(listing, names, folder, settings)
    return listing.excluding(each for each in results if isinstance(each, Exclusion))


def list_by_names(folder: Path, settings: DataSettings) -> Listing:
    """A folder without a table, in which the names of files and folders give the class and any other column."""
    files = signal_files(folder, settings)
    names = FileNames(settings.pattern, None)
    results = [names.read(path, folder) for path in files]
    recordings = [each for each in results if isinstance(each, Recording)]
    if not recordings:
        example = f"One file is {files[0].relative_to(folder).as_posix()!r}." if files else "It holds no recording."
        raise UserError(
            f"No file in {folder} fits the pattern {settings.pattern!r}. {example} "
            "Set data.pattern, as in '{diagnosis}/{subject}.edf', with **/ for any folders between."
        )
    places = [f"the name {recording.path.relative_to(folder).as_posix()}" for recording in recordings]
    rows = pd.DataFrame({"subject": [recording.subject for recording in recordings]}, places, dtype=object)
    listing = _with_distinct_ids(_with_fields(Listing(recordings, rows), names, folder, settings), settings)
    subjects = sorted(set(listing.subjects))
    log.info("data.pattern finds %s in the names: %s.", counted(len(subjects), "subject"), quoted(subjects, 3))
    return listing.excluding(each for each in results if isinstance(each, Exclusion))


def fitting_pattern(listing: Listing, folder: Path, settings: DataSettings) -> Listing:
    """BIDS names its subjects and conditions itself, so a pattern can only choose among its files and add columns."""
    if settings.pattern == "{subject}":
        return listing
    names = FileNames(settings.pattern, None)
    fits = [isinstance(names.read(each.path, folder), Recording) for each in listing.recordings]
    if any(fits):
        return _with_fields(listing.keep(fits, _NO_FIT), names, folder, settings)
    log.warning("data.pattern fits no file of the BIDS folder, and is not used there. Choose files with data.select.")
    return listing


def _with_fields(listing: Listing, names: "FileNames", folder: Path, settings: DataSettings) -> Listing:
    if not settings.pattern_columns:
        return listing
    for column in settings.pattern_columns:
        if find_column(listing.rows, column):
            raise UserError(f"Both data.pattern and the table give {column!r}. Put * in its place in the pattern.")
    fields = [names.fields(recording.path, folder) for recording in listing.recordings]
    columns = {column: [of_file[fold(column)] for of_file in fields] for column in settings.pattern_columns}
    return replace(listing, rows=listing.rows.assign(**columns).astype(object))


def _with_distinct_ids(listing: Listing, settings: DataSettings) -> Listing:
    """Labs often number each class from 1, and `HC/01.edf` and `MDD/01.edf` are then two people."""
    in_folders = settings.pattern.replace("\\", "/").rpartition("{subject}")[0].rpartition("/")[0]
    columns = [
        column
        for column in settings.pattern_columns
        if f"{{{column}}}" in in_folders or column_key(column) == column_key(settings.target)
    ]
    if not columns or settings.shared_ids == "same_person":
        return listing
    groups = ["/".join(cells) for cells in listing.rows[columns].itertuples(index=False)]
    if settings.shared_ids == "different_people":
        pairs = zip(groups, listing.recordings, strict=True)
        return replace(listing, recordings=[replace(file, subject=f"{group}/{file.subject}") for group, file in pairs])
    first_group: dict[str, str] = {}
    for subject, group in zip(listing.subjects, groups, strict=True):
        earlier = first_group.setdefault(fold(subject), group)
        if fold(earlier) != fold(group):
            raise UserError(
                f"data.pattern finds the id {subject!r} under both {earlier!r} and {group!r}. If that is the whole id, "
                "set data.shared_ids to different_people if each numbers its own subjects, or else to same_person."
            )
    return listing


class FileNames:
    """Reads file names by a pattern. An id can hold the pattern's own separators, so the table's ids guide it.

    Where there is no table, `ids` is None and the id is the shortest text that fits. A longer one could take in the
    number of a run, and make two people of one.
    """

    def __init__(self, pattern: str, ids: set[str] | None) -> None:
        pattern = fold(pattern).replace("\\", "/")
        self._has_table = ids is not None
        self._ids, self._unpadded = set(map(id_key, ids or ())), set(map(without_zeros, ids or ()))
        self._depth = None if "**/" in pattern else pattern.count("/") + 1
        self._with_suffix = bool(_SUFFIX.search(pattern))
        before, after = pattern.removesuffix(".*").split("{subject}")
        # A wildcard must not match part of an id, or the file of subject 12 could go to subject 1.
        boundary = r"[\W_]"
        if ids and all(subject[-1:].isdigit() for subject in ids if subject):
            boundary += r"|(?<=\d)(?:[^\W\d_]{3}|e[co](?![^\W_]))"  # A word, as in `17rest`, unlike the `b` of `17b`.
        self._before = re.compile(_regex(before[:-1]) + r"([^/]*[\W_])?" if before.endswith("*") else _regex(before))
        self._after = re.compile(f"(({boundary})[^/]*?)??{_regex(after[1:])}" if after[:1] == "*" else _regex(after))

    def read(self, path: Path, folder: Path) -> Recording | Exclusion:
        try:
            parts = self._parts(self._name(path, folder))
        except RecordingError as error:
            return Exclusion("", path, str(error))
        subject = parts["subject"] if self._has_table else _as_written(parts["subject"], path, folder)
        return Recording(subject, path, condition_name(parts.get("condition", "")), parts.get("session", ""))

    def fields(self, path: Path, folder: Path) -> dict[str, str]:
        """The text of each field, for a file that `read` accepts."""
        parts = self._parts(self._name(path, folder))
        return {field: _as_written(text, path, folder) for field, text in parts.items()}

    def _name(self, path: Path, folder: Path) -> str:
        parts = _inside(path, folder).parts
        name = fold("/".join(parts[-self._depth :] if self._depth else parts))
        return name if self._with_suffix else _SUFFIX.sub("", name)

    def _parts(self, name: str) -> Mapping[str, str]:
        starts = {place: match for place in range(len(name)) if (match := self._before.fullmatch(name, 0, place))}
        ends = {place: match for place in range(len(name) + 1) if (match := self._after.fullmatch(name, place))}
        fits = [
            (i, j) for i in starts for j in ends if i < j and "/" not in name[i:j] and not _splits_number(name, i, j)
        ]
        if not fits:
            raise RecordingError(_NO_FIT)
        i, j = self._in_table(name, fits) if self._has_table else min(fits, key=_length)
        return starts[i].groupdict() | ends[j].groupdict() | {"subject": name[i:j]}

    def _in_table(self, name: str, fits: Sequence[Fit]) -> Fit:
        known = [(i, j) for i, j in fits if id_key(name[i:j]) in self._ids]
        alike = [(i, j) for i, j in fits if without_zeros(name[i:j]) in self._unpadded]
        if not known and not alike and len(fits) > 1:
            raise RecordingError(NO_ROW)
        i, j = max(known or alike or fits, key=_length)
        if any(name[start:end] not in name[i:j] for start, end in known):
            raise RecordingError("The file's name fits several subjects under data.pattern.")
        return i, j


def _inside(path: Path, folder: Path) -> Path:
    """Several BIDS roots need not share a folder."""
    return path.relative_to(folder if path.is_relative_to(folder) else path.anchor)


def _length(fit: Fit) -> int:
    return fit[1] - fit[0]


def _as_written(text: str, path: Path, folder: Path) -> str:
    """A part of a name in the letter case that it has there."""
    name = _inside(path, folder).as_posix()
    as_word = re.search(rf"(?i)(?<![^\W_]){re.escape(text)}(?![^\W_])", name)
    match = as_word or re.search(f"(?i){re.escape(text)}", name)
    return match[0] if match else text


def _splits_number(name: str, *places: int) -> bool:
    return any(0 < place < len(name) and name[place - 1 : place + 1].isdigit() for place in places)


def _regex(pattern: str) -> str:
    parts = []
    for part in re.split(r"(\*\*/|\*|\{\w+\})", pattern):
        field = re.fullmatch(r"\{(\w+)\}", part)
        parts.append(f"(?P<{field[1]}>[^/]+?)" if field else _WILDCARDS.get(part, re.escape(part)))
    return "".join(parts)


def _by_file_column(folder: Path, files: list[Path], rows: pd.DataFrame) -> Listing | None:
    """List the files that a column of the sheet names, if it has one. A bare name is looked for in all subfolders."""
    places = defaultdict(set)
    for path in files:
        for name in (fold(path.name), id_key(_SUFFIX.sub("", path.name.lower()))):
            places[name].add(path)
    # In a clinic's sheet, `file` can be a case number.
    if not any(places[id_key(PureWindowsPath(cell).name)] for cell in column_or_blank(rows, "path")):
        return None
    paths = [str(*found) if len(found := places[id_key(cell)]) == 1 else cell for cell in rows["path"]]
    return list_table(rows.assign(path=paths), folder)
