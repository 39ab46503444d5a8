"""A plain folder of recordings, joined to a clinic's own sheet by the files' names."""

import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath

import pandas as pd

from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.kinds.table import NoFilesError, list_table
from eegdx.data.layouts.listing import NO_ROW, Listing, join, signal_files
from eegdx.data.layouts.names import condition_name, without_zeros
from eegdx.data.layouts.rows import about_subjects, column_or_blank
from eegdx.data.reading.files import SUFFIXES
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import DataSettings
from eegdx.data.tables.values import fold

_SUFFIX = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})$")
_PARTS = {"*": "[^/]*", "{condition}": "(?P<condition>[^/]+?)", "{session}": "(?P<session>[^/]+?)"}


def list_folder(folder: Path, rows: pd.DataFrame, settings: DataSettings) -> Listing:
    files = signal_files(folder, settings)
    if not files:
        message = f"{folder} holds no recording in a format that is read. Check data.path."
        raise NoFilesError(message, join([], rows).exclusions)
    pattern = settings.pattern
    names = FileNames(pattern, set(map(fold, rows["subject"])))
    results = [names.read(path, folder) for path in files]
    if "condition" not in settings.columns:
        rows = about_subjects(rows, {*EYES, *map(condition_name, settings.conditions), *(r.condition for r in results)})
    if pattern == "{subject}" and (listing := _by_file_column(folder, files, rows)):
        return listing
    listing = join([each for each in results if isinstance(each, Recording)], rows)
    if not listing.recordings:
        raise NoFilesError(
            f"No file in {folder} matches a subject of the table under the pattern {pattern!r}. One file is "
            f"{files[0].relative_to(folder).as_posix()!r}, and the first id is {next(iter(rows['subject']), '')!r}. "
            "Set data.pattern, as in '{subject}_{condition}.edf'. Ids are text, so 1 is not 001.",
            listing.exclusions,
        )
    return listing.excluding(each for each in results if isinstance(each, Exclusion))


class FileNames:
    """Reads file names by a pattern. An id can hold the pattern's own separators, so the table's ids guide it."""

    def __init__(self, pattern: str, ids: set[str]) -> None:
        pattern = fold(pattern).replace("\\", "/")
        self.ids, self.unpadded, self.depth = ids, set(map(without_zeros, ids)), pattern.count("/") + 1
        self.with_suffix = bool(_SUFFIX.search(pattern))
        before, after = pattern.removesuffix(".*").split("{subject}")
        # A wildcard must not match part of an id, or the file of subject 12 could go to subject 1.
        self.before = re.compile(_regex(before[:-1]) + r"([^/]*[\W_])?" if before.endswith("*") else _regex(before))
        self.after = re.compile(r"([\W_][^/]*?)??" + _regex(after[1:]) if after.startswith("*") else _regex(after))

    def read(self, path: Path, folder: Path) -> Recording | Exclusion:
        name = fold("/".join(path.relative_to(folder).parts[-self.depth :]))
        name = name if self.with_suffix else _SUFFIX.sub("", name)
        starts = {place: match for place in range(len(name)) if (match := self.before.fullmatch(name[:place]))}
        ends = {place: match for place in range(len(name) + 1) if (match := self.after.fullmatch(name[place:]))}
        fits = [
            (i, j) for i in starts for j in ends if i < j and "/" not in name[i:j] and not _splits_number(name, i, j)
        ]
        if not fits:
            return Exclusion("", path, "The file's name does not fit data.pattern.")
        known = [(i, j) for i, j in fits if name[i:j] in self.ids]
        alike = [(i, j) for i, j in fits if without_zeros(name[i:j]) in self.unpadded]
        if not known and not alike and len(fits) > 1:
            return Exclusion("", path, NO_ROW)
        i, j = max(known or alike or fits, key=lambda fit: fit[1] - fit[0])
        if any(name[start:end] not in name[i:j] for start, end in known):
            return Exclusion("", path, "The file's name fits several subjects under data.pattern.")
        parts = starts[i].groupdict() | ends[j].groupdict()
        return Recording(name[i:j], path, condition_name(parts.get("condition", "")), parts.get("session", ""))


def _splits_number(name: str, *places: int) -> bool:
    return any(0 < place < len(name) and name[place - 1 : place + 1].isdigit() for place in places)


def _regex(pattern: str) -> str:
    return "".join(_PARTS.get(part, re.escape(part)) for part in re.split(r"(\*|\{\w+\})", pattern))


def _by_file_column(folder: Path, files: list[Path], rows: pd.DataFrame) -> Listing | None:
    """List the files that a column of the sheet names, if it has one. A bare name is looked for in all subfolders."""
    places = defaultdict(set)
    for path in files:
        for name in (fold(path.name), _SUFFIX.sub("", fold(path.name))):
            places[name].add(path)
    # In a clinic's sheet, `file` can be a case number.
    if not any(places[fold(PureWindowsPath(cell).name)] for cell in column_or_blank(rows, "path")):
        return None
    paths = [str(*found) if len(found := places[fold(cell)]) == 1 else cell for cell in rows["path"]]
    return list_table(rows.assign(path=paths), folder)
