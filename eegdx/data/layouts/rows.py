"""Sheets about subjects, with the column names that eegdx knows."""

import re
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.cohort import Recording
from eegdx.data.layouts.names import condition_name, id_key, same_numbers, session_key
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key, find_column, read_sheet, require_column
from eegdx.data.tables.values import MISSING, NO_NUMBER, fold, value_key

_OTHER_NAMES = {
    "subject": (
        *("participant_id", "subject_id", "participants_ID", "TDBRAIN_ID"),
        *("patient_id", "participant", "id", "record_id"),
    ),
    "session": ("session_id",),
    "condition": (),
    "path": ("file", "filename", "file_name", "filepath", "file_path"),
}
KEYS = tuple(_OTHER_NAMES)
KEY_NAMES = tuple(name for key in ("subject", "path") for name in (key, *_OTHER_NAMES[key]))
"""The columns that show a table to be about subjects."""

_VISIT_COLUMNS = (
    *("visit", "visit_id", "visit_number", "visit_no", "visit_name", "timepoint", "time_point"),
    *("ses", "session_number", "session_no", "session_name", "wave", "redcap_event_name", "event_name", "eventname"),
)
# A date of birth or of a diagnosis does not say when a recording was made.
_OCCASION = r"(?:acq|acquisition|eeg|exam|examination|measurement|recording|scan|session|test|visit)"
_DATE_COLUMN = re.compile(rf"(?:{_OCCASION} ?)?date(?: ?time)?|date (?:of )?{_OCCASION}|acq time")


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
    if record := find_column(rows, "record_id"):
        rows["subject"] = _on_every_row(rows["subject"], rows[record])
    if settings.missing:
        codes = {value_key(code) for code in settings.missing}
        values = [column for column in rows if column not in KEYS]
        rows[values] = rows[values].map(lambda cell: "" if value_key(cell) in codes else cell).astype(object)
    for column in rows.columns.intersection(["session", "condition"]):
        rows[column] = rows[column].map(lambda cell: "" if fold(cell) in MISSING else cell)
    return rows


def _on_every_row(subjects: pd.Series, records: pd.Series) -> pd.Series:
    """In REDCap, a study's own id is a field like any other, and stands in only one row of its record."""
    stated = subjects.where(~subjects.map(fold).isin(NO_NUMBER) & (records != ""))
    by_record = stated.groupby(records)
    return subjects.mask(stated.isna() & (by_record.transform("nunique") == 1), by_record.transform("first"))


def path_column(sheet: pd.DataFrame, settings: DataSettings) -> str | None:
    """The column that `read_rows` takes for the files' paths."""
    mapped = [theirs for ours, theirs in settings.columns.items() if ours.lower() == "path"]
    return find_column(sheet, *mapped, "path", *_OTHER_NAMES["path"])


def visit_column(rows: pd.DataFrame) -> str | None:
    return find_column(rows, *_VISIT_COLUMNS)


def visit_cells(rows: pd.DataFrame) -> list[str]:
    """The visit that each row names, or an empty text."""
    names = zip(column_or_blank(rows, "session"), filled_cells(rows, visit_column(rows)), strict=True)
    return [session or visit for session, visit in names]


def date_column(rows: pd.DataFrame) -> str | None:
    return next((column for column in rows if _DATE_COLUMN.fullmatch(column_key(column))), None)


def filled_cells(rows: pd.DataFrame, column: str | None) -> list[str]:
    """A column's cells, with an empty text for each that is missing."""
    if column is None:
        return [""] * len(rows)
    return ["" if fold(str(cell)) in NO_NUMBER else str(cell) for cell in rows[column]]


def with_ids_of(rows: pd.DataFrame, subjects: Iterable[str]) -> pd.DataFrame:
    """Give back the zeros that a spreadsheet took from ids that are numbers."""
    spelling = same_numbers(rows["subject"], subjects)
    if not spelling:
        return rows
    return rows.assign(subject=[spelling.get(fold(subject), subject) for subject in rows["subject"]]).astype(object)


def with_sessions_of(rows: pd.DataFrame, files: Sequence[Recording]) -> pd.DataFrame:
    """A column such as `visit` gives the sessions, if it has the names that the files have."""
    column = None if "session" in rows else visit_column(rows)
    cells = filled_cells(rows, column)
    sessions = {session_key(file.session) for file in files if file.session}
    if not sessions or not sessions <= set(map(session_key, cells)):
        return rows
    return rows.assign(session=cells).astype(object)


def with_missing_visits(rows: pd.DataFrame, files: Sequence[Recording]) -> pd.DataFrame:
    """Add an empty row for the visit of each of these files, if the sheet has only other visits of that person."""
    if "session" not in rows:
        return rows
    visits = {(id_key(row.subject), session_key(row.session)) for row in rows[["subject", "session"]].itertuples()}
    spelling = {id_key(subject): subject for subject in rows["subject"]}
    added = {}
    for file in files:
        person, session = id_key(file.subject), session_key(file.session)
        if session and person in spelling and visits.isdisjoint([(person, session), (person, "")]):
            added[f"the visit {file.session} of {file.subject}"] = (spelling[person], file.session)
            visits.add((person, session))
    return stacked([rows, pd.DataFrame(added.values(), list(added), ["subject", "session"])]) if added else rows


def beside(rows: pd.DataFrame, more: pd.DataFrame, target: str) -> pd.DataFrame:
    """Join two sheets about the same subjects. Where both have a value, the one in `more` is used.

    An empty cell of the target in `more` stays empty, since a rating in `rows` may be from another visit.
    """
    more = with_ids_of(more, rows["subject"])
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
        if column_key(column) != column_key(target):
            theirs = theirs.mask(theirs.fillna("").map(fold).isin(MISSING) & ours.notna())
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
