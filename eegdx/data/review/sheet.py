"""The review sheet: its columns, and what its cells mean. A cell that could mean two things is refused."""

import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io.csv import csv_text
from eegdx.core.words import listed
from eegdx.data.cohort import Span
from eegdx.data.review.codes import as_code
from eegdx.data.tables.sheet import find_column, read_sheet
from eegdx.data.tables.values import NO_NUMBER, as_numbers, fold, holds_dates, value_key

COLUMNS = ("recording", "exclude", "bad_channels", "bad_seconds")

# A spreadsheet saves TRUE and FALSE in its own language.
_YES = {
    *(1.0, "x", "х", "×", "y", "true", "exclude", "excluded", "ja", "wahr", "waar", "sant", "sann", "sand", "tosi"),
    *("oui", "vrai", "si", "sí", "sì", "sim", "vero", "verdadero", "verdadeiro", "tak", "prawda", "pravda", "igaz"),
    *("да", "истина", "doğru"),
}
_NO = {
    *(0.0, "n", "false", "keep", "nein", "nee", "nej", "falsch", "onwaar", "falskt", "usann", "falsk", "epätosi"),
    *("non", "não", "faux", "falso", "nie", "fałsz", "nepravda", "hamis", "нет", "ложь", "yanliş", "yanlış"),
}
_EMPTY = NO_NUMBER - {"?"}
_TIME = r"(\d+(?:[.,]\d+)?|start|end) ?s?"
_STRETCH = re.compile(rf"(?:from )?{_TIME} ?(?:to|[-–—]) ?{_TIME}")
_BETWEEN_STRETCHES = re.compile(r"[;\r\n]|,\s|\band\b")
_EDGES = {"start": 0.0, "end": math.inf}
_LIKE_A_DATE = re.compile(r"\d{5}|\d+[-./ ]+[^\W\d]{3,}\.?|[^\W\d]{3,}[-./ ]+\d+|\d+[./]\d+\.|\d+/\d+|\d+[月월].*")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f]")
_COLUMN_WIDTH = 18
_EXAMPLE = "Write seconds from the file's start, as in '10 to 20; 45.5 to end'."


@dataclass(frozen=True)
class Entry:
    """One row. `place` says where it stands, and `exclude` is None if that cell is empty."""

    place: str
    code: str
    exclude: bool | None
    bad_channels: tuple[str, ...]
    bad_spans: tuple[Span, ...]

    @property
    def is_marked(self) -> bool:
        return bool(self.exclude or self.bad_channels or self.bad_spans)


def blank_sheet(findings: Mapping[str, str]) -> bytes:
    """A row for each code, with what the checks found. Excel needs the byte order mark to read it as Unicode."""
    return csv_text(_blank_table(findings)).encode("utf-8-sig")


def blank_workbook(findings: Mapping[str, str]) -> bytes:
    """It opens in columns whatever the locale's separator is, and its cells are text, so that 10-20 becomes no date."""
    import openpyxl

    table, book, content = _blank_table(findings), openpyxl.Workbook(), io.BytesIO()
    page = book.worksheets[0]
    for row in [list(table), *table.to_numpy().tolist()]:
        page.append([_CONTROL_CHARACTERS.sub("", text) or None for text in row])
    for column in page.columns:
        page.column_dimensions[column[0].column_letter].width = _COLUMN_WIDTH
        for cell in column:
            cell.number_format = "@"
    page.freeze_panes = "B2"
    book.save(content)
    return content.getvalue()


def _blank_table(findings: Mapping[str, str]) -> pd.DataFrame:
    table = pd.DataFrame({"recording": list(findings), "finding": list(findings.values())})
    return table.reindex(columns=[*COLUMNS, "comment", "finding"], fill_value="")


def read_entries(path: Path, encoding: str | None = None) -> list[Entry]:
    """The rows that have a code. The order of the rows and columns, and any further columns, do not matter."""
    if not path.is_file():
        raise UserError(f"data.review is {path}, which is not a file. Give the sheet that `audit` wrote, filled in.")
    entries = []
    for place, cells in _table(path, encoding).iterrows():
        entry = Entry(
            place=str(place),
            code=as_code(cells.recording),
            exclude=_decision(cells.exclude, str(place)),
            bad_channels=_channels(cells.bad_channels),
            bad_spans=_spans(cells.bad_seconds, str(place)),
        )
        if entry.code:
            entries.append(entry)
        elif entry.is_marked:
            raise UserError(
                f"'recording' is {cells.recording[:60]!r} in {place}, which is not a code. Copy the recording's ten "
                "letters from its page, or from review_code in recordings.csv."
            )
    return entries


def _table(path: Path, encoding: str | None) -> pd.DataFrame:
    sheet = read_sheet(path, COLUMNS, encoding=encoding)
    if any(";" in name for name in sheet.columns if name.startswith("finding")):
        raise UserError(
            f"{path.name} mixes commas and semicolons, as when a spreadsheet has shown each row in one cell. Fill "
            "in the blank xlsx sheet instead, or split the first column at its commas (Data, Text to Columns)."
        )
    columns = {name: find_column(sheet, name) for name in COLUMNS}
    if lacking := [name for name, column in columns.items() if not column]:
        raise UserError(
            f"The review sheet {path.name} has no column {lacking[0]!r}. It needs {listed(COLUMNS)}, even if empty."
        )
    return pd.DataFrame({name: sheet[column] for name, column in columns.items()})


def _decision(cell: str, place: str) -> bool | None:
    if fold(cell) in _EMPTY:
        return None
    if value_key(cell) not in _YES | _NO:
        raise UserError(f"'exclude' is {cell[:60]!r} in {place}, which is neither yes nor no. Write x, or nothing.")
    return value_key(cell) in _YES


def _channels(cell: str) -> tuple[str, ...]:
    if fold(cell) in _EMPTY:
        return ()
    return tuple(name for name in re.split(r"[\s,;/+&]+", cell.rstrip(".")) if name and name != "and")


def _spans(cell: str, place: str) -> tuple[Span, ...]:
    if fold(cell) in _EMPTY:
        return ()
    said = f"'bad_seconds' is {cell[:60]!r} in {place}"
    matches = [_STRETCH.fullmatch(fold(part)) for part in _BETWEEN_STRETCHES.split(cell.rstrip(".")) if part.strip()]
    times = [time for match in matches if match for time in match.groups()]
    if not all(matches):
        if holds_dates(pd.Series([cell])) or _LIKE_A_DATE.fullmatch(fold(cell)):
            raise UserError(f"{said}, which looks like a date. A spreadsheet makes one of 10-20. {_EXAMPLE}")
        raise UserError(f"{said}, which is not a list of stretches with a start and an end. {_EXAMPLE}")
    numbers = as_numbers(pd.Series(times, dtype=object))
    seconds = [_EDGES.get(time, float(number)) for time, number in zip(times, numbers, strict=True)]
    if any(map(math.isnan, seconds)):
        raise UserError(f"{said}, where a number could be a fraction or thousands. {_EXAMPLE}")
    spans = tuple(zip(seconds[::2], seconds[1::2], strict=True))
    if any(start >= stop for start, stop in spans):
        raise UserError(f"{said}, where a stretch does not end after its start. {_EXAMPLE}")
    return spans
