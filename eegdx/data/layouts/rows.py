"""Sheets about subjects, with the column names that eegdx knows."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.layouts.names import session_key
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


def read_rows(path: Path, settings: DataSettings, name: str | None = None, mapped: bool = True) -> pd.DataFrame:
    """A sheet whose columns have the names that eegdx knows. With `mapped`, it must have all of `data.columns`."""
    columns = {ours.lower() if ours.lower() in KEYS else ours: theirs for ours, theirs in settings.columns.items()}
    usual = ["subject", *_OTHER_NAMES["subject"]]
    keys = usual if "subject" not in columns else [columns["subject"], *([] if mapped else usual)]
    sheet = read_sheet(path, keys, settings.sheet, name)
    sources = {
        ours: require_column(sheet, theirs, f"data.columns.{ours}")
        for ours, theirs in columns.items()
        if mapped or find_column(sheet, theirs)
    }
    # A clinic's column `condition` can be its diagnosis, and then says nothing of the eyes.
    taken = {*sources.values(), *(c for c in sheet if column_key(c) == column_key(settings.target))}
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
    """Two sheets about the same subjects as one. Where both have a column, that of `more` counts."""
    on = ["subject", *(["session"] if "session" in rows and "session" in more else [])]
    replaced = {column_key(column) for column in more if column not in on}

    def keyed(sheet: pd.DataFrame) -> pd.DataFrame:
        visits = zip(sheet["subject"], column_or_blank(sheet[on], "session"), strict=True)
        return sheet.assign(
            _key=[f"{fold(subject)}\n{session_key(session)}" for subject, session in visits], _at=sheet.index
        )

    left = keyed(rows[[column for column in rows if column_key(column) not in replaced]])
    both = left.merge(keyed(more), how="outer", on="_key", suffixes=("", "_more"))
    for column in on:
        both[column] = both[column].fillna(both.pop(f"{column}_more"))
    places = zip(both.pop("_at_more"), both.pop("_at"), strict=True)
    both.index = pd.Index([" or ".join(place for place in pair if isinstance(place, str)) for pair in places])
    return both.drop(columns="_key").fillna("").astype(object)


def stacked(sheets: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Sheets one under the other, whatever the letter case of their headers."""
    spelling: dict[str, str] = {}
    alike = [sheet.rename(columns=lambda name: spelling.setdefault(column_key(name), name)) for sheet in sheets]
    return pd.concat(alike).fillna("").astype(object)


def column_or_blank(rows: pd.DataFrame, column: str) -> list[str]:
    return list(rows[column]) if column in rows else [""] * len(rows)
