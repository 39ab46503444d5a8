"""Sheets about subjects, with the column names that eegdx knows."""

from collections.abc import Sequence, Set
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.layouts.names import condition_name, session_key
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key, find_column, read_sheet, require_column
from eegdx.data.tables.values import MISSING, fold, value_key

_OTHER_NAMES = {
    "subject": ("participant_id", "subject_id", "participants_ID", "TDBRAIN_ID", "patient_id", "participant", "id"),
    "session": ("session_id",),
    "condition": (),
    "path": ("file", "filename", "file_name", "filepath", "file_path"),
}
KEYS = tuple(_OTHER_NAMES)
KEY_NAMES = tuple(name for key in ("subject", "path") for name in (key, *_OTHER_NAMES[key]))
"""The columns that show a table to be about subjects."""


def read_rows(path: Path, settings: DataSettings, name: str | None = None, mapped: bool = True) -> pd.DataFrame:
    """A sheet whose columns have the names that eegdx knows. With `mapped`, it must have all of `data.columns`."""
    columns = {ours.lower() if ours.lower() in KEYS else ours: theirs for ours, theirs in settings.columns.items()}
    usual = ["subject", *_OTHER_NAMES["subject"]]
    keys = usual if "subject" not in columns else [columns["subject"], *([] if mapped else usual)]
    sheet = read_sheet(path, keys, settings.sheet, name, settings.encoding)
    sources = {
        ours: require_column(sheet, theirs, f"data.columns.{ours}")
        for ours, theirs in columns.items()
        if mapped or find_column(sheet, theirs)
    }
    # A clinic's column `condition` can be its diagnosis, and then says nothing of the eyes.
    labels = [] if settings.target_key else [c for c in sheet if column_key(c) == column_key(settings.target)]
    taken = {*sources.values(), *labels}
    for ours, others in _OTHER_NAMES.items():
        if ours not in sources and (source := find_column(sheet, ours, *others)) and source not in taken:
            sources[ours] = source
    if "subject" not in sources:
        raise UserError(f"data.target is {settings.target!r}, which is the column of subject ids. Set another column.")
    replaced = {column_key(ours) for ours in sources}
    kept = [c for c in sheet if column_key(c) not in replaced and c not in (sources["subject"], sources.get("path"))]
    rows = sheet[kept].rename(columns=lambda column: column.title() if column in KEYS else column)
    rows = pd.concat([pd.DataFrame({ours: sheet[source] for ours, source in sources.items()}), rows], axis=1)
    if settings.missing:
        codes = {value_key(code) for code in settings.missing}
        values = [column for column in rows if column not in KEYS]
        rows[values] = rows[values].map(lambda cell: "" if value_key(cell) in codes else cell).astype(object)
    for column in rows.columns.intersection(["session", "condition"]):
        rows[column] = rows[column].map(lambda cell: "" if fold(cell) in MISSING else cell)
    return rows


def beside(rows: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """Join two sheets about the same subjects. Where both have a cell, the one in `more` is used."""
    by_visit = "session" in rows and "session" in more

    def keyed(sheet: pd.DataFrame) -> pd.DataFrame:
        sessions = map(session_key, sheet["session"]) if by_visit else [""] * len(sheet)
        visits = [f"{fold(subject)}\n{session}" for subject, session in zip(sheet["subject"], sessions, strict=True)]
        return sheet.assign(_visit=visits, _place=sheet.index)

    spelling = {column_key(column): column for column in rows}
    more = more.rename(columns=lambda column: spelling.get(column_key(column), column))
    both = keyed(rows).merge(keyed(more), how="outer", on="_visit", suffixes=("", "\nmore"))
    for column in rows.columns.intersection(more.columns):
        ours, theirs = both[column], both.pop(f"{column}\nmore")
        both[column] = ours.fillna(theirs) if column == "subject" else theirs.fillna(ours)
    places = zip(both.pop("_place\nmore"), both.pop("_place"), strict=True)
    both.index = pd.Index([" or ".join(place for place in pair if isinstance(place, str)) for pair in places])
    return both.drop(columns="_visit").fillna("").astype(object)


def stacked(sheets: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Sheets one under the other, whatever the letter case of their headers."""
    spelling: dict[str, str] = {}
    alike = [sheet.rename(columns=lambda name: spelling.setdefault(column_key(name), name)) for sheet in sheets]
    return pd.concat(alike).fillna("").astype(object)


def about_subjects(rows: pd.DataFrame, conditions: Set[str]) -> pd.DataFrame:
    """Rename a column `condition` that holds none of these conditions.

    It then holds something else, such as a complaint or the arm of a trial, and is an ordinary covariate.
    """
    stated = set(map(condition_name, column_or_blank(rows, "condition"))) - {""}
    return rows if stated & conditions else rows.rename(columns={"condition": "Condition"})


def column_or_blank(rows: pd.DataFrame, column: str) -> list[str]:
    return list(rows[column]) if column in rows else [""] * len(rows)
