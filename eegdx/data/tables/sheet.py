"""From a CSV, TSV or xlsx file to cells of text.

A sheet is a DataFrame of stripped text, with "" for an empty cell. Its index says where each row stands, for messages.
"""

import csv
import datetime
import functools
import io
import itertools
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.words import quoted
from eegdx.data.tables.text import encoding_of
from eegdx.data.tables.values import fold

WORKBOOKS = (".xlsx", ".xlsm")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
Grid = list[list[str]]

_HEADER_ROWS = 100
_WESTERN = "Windows-1252"
_CODE_PAGES = "cp1250 for Central Europe, cp1251 for Cyrillic or cp932 for Shift-JIS"


def read_sheet(
    path: Path,
    keys: Collection[str],
    worksheet: str | None = None,
    name: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The table under the first row that holds one of the column names in `keys`."""
    name = name or path.name
    if not path.is_file():
        raise UserError(f"The table {path} does not exist. Check the path.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".sav"):
        raise UserError(f"{name} is in a format that is not read. Save it as xlsx or CSV.")
    try:
        is_workbook = path.suffix.lower() in WORKBOOKS
        grid, top = _from_workbook(path, keys, worksheet) if is_workbook else _from_text(path, keys, encoding)
    except OSError as error:
        raise UserError(f"{path} cannot be opened: {error.strerror}.") from error
    header, rows = grid[top], {}
    for number, row in enumerate(grid[top + 1 :], top + 2):
        if any(row[len(header) :]):
            raise UserError(
                f"Row {number} of {name} has {len(row)} cells under {len(header)} column names, so its values may "
                "be misaligned. Put quotes round a value that holds the separator, or name the extra column."
            )
        padded = (row + [""] * len(header))[: len(header)]
        if any(padded) and padded != header:
            rows[f"row {number} of {name}"] = padded
    cells = np.array(list(rows.values()), object).reshape(len(rows), len(header))
    names = _column_names(cells, header)
    return pd.DataFrame(cells[:, list(names)], list(rows), list(names.values()), dtype=object)


def find_column(sheet: pd.DataFrame, *names: str) -> str | None:
    """The sheet's spelling of the first of `names` that it has."""
    keys = {column: column_key(column) for column in sheet.columns}
    for name in names:
        wanted = column_key(name)
        for column, key in keys.items():
            if key == wanted:
                return str(column)
        if twins := [column for column, key in keys.items() if key.startswith(f"{wanted} (column ")]:
            raise UserError(
                f"The table has several columns called {name!r}, and they differ: {quoted(twins)}. Rename one of them."
            )
    return None


def require_column(sheet: pd.DataFrame, name: str, setting: str) -> str:
    if column := find_column(sheet, name):
        return column
    raise UserError(
        f"{setting} names the column {name!r}, which the cohort does not have. "
        f"Set it to one of {quoted(sheet.columns, 30)}."
    )


@functools.lru_cache(4096)
def column_key(name: str) -> str:
    return fold(re.sub(r"[_\-]", " ", name))


def _from_text(path: Path, keys: Collection[str], encoding: str | None) -> tuple[Grid, int]:
    lines = list(io.StringIO(_text(path, encoding), newline=""))
    found = []
    for separator in [each for each in "\t;,|" if any(each in line for line in lines)] or ",":
        with suppress(csv.Error):
            rows = csv.reader(lines[:_HEADER_ROWS], delimiter=separator, skipinitialspace=True)
            grid = [[_stripped(cell) for cell in row] for row in rows]
            if (top := _header_row(grid, keys)) is not None:
                found.append((sum(map(bool, grid[top])), separator, len(grid[top])))
    if found:
        _, separator, width = max(found, key=lambda each: each[0])
        grid = list(_records(lines, separator, width, path.name))
        if (top := _header_row(grid, keys)) is not None:
            return grid, top
    raise _no_header(path, keys)


def _text(path: Path, code_page: str | None) -> str:
    content = path.read_bytes()
    encoding = encoding_of(content, code_page or _WESTERN)
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise UserError(
            f"{path.name} cannot be read as {encoding}. Save it as UTF-8, or set data.encoding, as in {_CODE_PAGES}."
        ) from error
    if encoding == _WESTERN and not code_page:
        log.warning(
            "%s is read as %s. If that is wrong, set data.encoding, as in %s.", path.name, encoding, _CODE_PAGES
        )
    return text


def _records(lines: Sequence[str], separator: str, width: int, name: str) -> Iterator[list[str]]:
    """A cell in quotes can hold line breaks, but a stray quote must not swallow the rows below it."""
    place = 0
    for number in itertools.count(1):
        if place == len(lines):
            return
        rest = (lines[index] for index in range(place, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            row = [_stripped(cell) for cell in next(reader)]
        except csv.Error:
            row = None
        taken = lines[place : place + reader.line_num]
        alone = [_cells(line, separator) for line in taken] if row is None or len(taken) > 1 else []
        whole = [len(cells) == width for cells in alone if any(cells)]
        n_broken = sum("\n" in cell or "\r" in cell for cell in row or ())
        # The stray quote's own cell can hold the separator, and rows can leave out their last, empty cells.
        are_short_rows = len(alone) > 2 and len(alone[0]) > 1 and len(set(map(len, alone))) == 1
        swallows = are_short_rows or (any(whole[1:]) and len(alone[0]) >= width)
        if row is not None and (n_broken > 1 or not swallows):
            yield row
            place += len(taken)
        elif len(taken) == 1 or (row is None and len(alone[0]) == width) or (len(whole) > 2 and all(whole)):
            yield alone[0]
            place += 1
        else:
            raise UserError(
                f'Row {number} of {name} opens a cell with " and does not close it in that line, so the rows below '
                "may be part of the cell. Remove the quote, or the cell's line breaks."
            )


def _cells(line: str, separator: str) -> list[str]:
    """Split one line into cells. An unclosed quote is read as an ordinary character."""
    line = line.rstrip("\r\n")
    cells = next(csv.reader([f"{line}\n"], delimiter=separator, skipinitialspace=True), [])
    if cells and cells[-1].endswith("\n"):
        cells[-1:] = cells[-1].split(separator)
    return [_stripped(cell) for cell in cells]


def _from_workbook(path: Path, keys: Collection[str], worksheet: str | None) -> tuple[Grid, int]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise UserError(
            f"{path.name} cannot be read as a workbook. Save it again as xlsx, with no password."
        ) from error
    pages = [page for page in book.worksheets if page.sheet_state == "visible"]
    if worksheet is not None:
        pages = [page for page in book.worksheets if fold(page.title) == fold(worksheet)]
        if not pages:
            raise UserError(f"data.sheet is {worksheet!r}, but {path.name} has only {quoted(book.sheetnames)}.")
    grids = {page.title: _grid(page) for page in pages}
    found = {title: (grid, top) for title, grid in grids.items() if (top := _header_row(grid, keys)) is not None}
    if len(found) > 1:
        raise UserError(f"{path.name} has tables on the worksheets {quoted(found)}. Set data.sheet to one of them.")
    if not found:
        raise _no_header(path, keys)
    return next(iter(found.values()))


def _grid(page: Any) -> Grid:
    grid = [[_as_shown(cell) for cell in row] for row in page.iter_rows()]
    for merged in page.merged_cells.ranges:
        # One subject's id or diagnosis is often merged down over the rows of their recordings.
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return grid


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float) and float(value).is_integer():
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    if isinstance(value, float) and re.fullmatch(r"-?\d{1,3}\.\d{3}", str(value)):
        return f"{value}0"  # So that it is not mistaken for thousands, in a column where some cells are typed text.
    return "" if value is None else _stripped(str(value))


def _stripped(cell: str) -> str:
    return cell.replace("\ufeff", "").replace("\u200b", "").strip()


def _header_row(grid: Grid, keys: Collection[str]) -> int | None:
    wanted = {column_key(key) for key in keys}
    found = [number for number, row in enumerate(grid[:_HEADER_ROWS]) if wanted & {column_key(cell) for cell in row}]
    # One such word alone in its row is a title, unless nothing better follows.
    return min(found, key=lambda number: sum(map(bool, grid[number])) < 2, default=None)


def _no_header(path: Path, keys: Iterable[str]) -> UserError:
    return UserError(
        f"{path.name} has no header with a column {quoted(keys, 3)}. "
        "If that column has another name, map it, as in --data.columns.subject 'Patient no'."
    )


def _column_names(cells: NDArray[np.object_], header: Sequence[str]) -> dict[int, str]:
    """Name the columns, and drop unnamed and repeated ones.

    Different columns with the same name are kept, and are refused if they are used.
    """
    places: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        twins = places.get(column_key(name), [])
        if name and not any(np.array_equal(cells[:, place], cells[:, twin]) for twin in twins):
            places.setdefault(column_key(name), []).append(place)
    return {
        place: " ".join(header[place].split()) + (f" (column {place + 1})" if len(twins) > 1 else "")
        for twins in places.values()
        for place in twins
    }
