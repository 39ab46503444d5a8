"""A table with a row per recording, which gives each file's path."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.listing import NO_FILE, Listing
from eegdx.data.layouts.names import condition_name, id_key
from eegdx.data.layouts.rows import column_or_blank
from eegdx.data.reading.files import SUFFIXES, is_plain_folder, is_recording, suffix_of
from eegdx.data.tables.values import fold


class NoFilesError(UserError):
    """None of a table's files exists. `exclusions` has one for each row."""

    def __init__(self, message: str, exclusions: Sequence[Exclusion] = ()) -> None:
        super().__init__(message)
        self.exclusions = exclusions


def list_table(rows: pd.DataFrame, folder: Path) -> Listing:
    """Paths in `rows` are relative to `folder`. Other files in the same folders are no part of the cohort."""
    if "path" not in rows:
        raise UserError(
            f"The table has no column 'path', only {quoted(rows.columns, 30)}. Map it, as in --data.columns.path "
            "'EEG file', or set data.path to the folder of recordings and data.table to the table."
        )
    if rows.empty:
        raise UserError("The table has a header but no rows. Add a row for each recording.")
    contents = functools.cache(_contents)

    def locate(cell: str) -> Path:
        """Find a file, allowing for backslashes, another letter case, a hidden suffix and a number's lost zeros."""
        path = folder / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (which leaves ~unknown alone)
        if os.path.lexists(path) and not is_plain_folder(path):
            return path
        found = Path(path.anchor)
        for part in path.parts[1:]:
            names = contents(found)
            alike = [part] if part == ".." or part in names.get(fold(part), []) else names.get(fold(part), [])
            if not alike:
                suffixed = [name for suffix in SUFFIXES for name in names.get(fold(part) + suffix, [])]
                alike = [name for name in suffixed if is_recording(found / name)] or suffixed
            if not alike and id_key(part).isdigit():
                numbered = [name for spellings in names.values() for name in spellings if _number(name) == id_key(part)]
                alike = [name for name in numbered if is_recording(found / name)]
            if len(alike) != 1:
                return path
            found /= alike[0]
        return found

    columns = (column_or_blank(rows, column) for column in ("subject", "path", "condition", "session"))
    recordings = [
        Recording(subject, locate(cell) if cell else folder, condition_name(condition), session)
        for subject, cell, condition, session in zip(*columns, strict=True)
    ]
    exists = [os.path.lexists(each.path) and not is_plain_folder(each.path) for each in recordings]
    listing = Listing(recordings, rows).keep(exists, NO_FILE)
    listing = replace(
        listing, exclusions=[replace(e, path=None) if e.path == folder else e for e in listing.exclusions]
    )
    if not any(exists):
        raise NoFilesError(
            f"None of the table's files exists: {rows.index[0]} gives {rows['path'].iloc[0]!r}, and there is no "
            f"{recordings[0].path}. Write paths relative to {folder}, or in full.",
            listing.exclusions,
        )
    for place, recording in zip(listing.rows.index, listing.recordings, strict=True):
        if fold(recording.subject) in ("", "n/a", "#n/a"):
            raise UserError(f"There is a file but no subject in {place}. Write the subject's id on each of their rows.")
    return listing


def _number(name: str) -> str:
    return id_key(name[: len(name) - len(suffix_of(name))])


def _contents(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for path in folder.glob("*"):
        names.setdefault(fold(path.name), []).append(path.name)
    return names
