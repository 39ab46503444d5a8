"""Signals as text, with a column for each channel among counters, gyroscopes and the like, as headsets export them."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eegdx.core.errors import RecordingError
from eegdx.data.reading.readers.clock import Times, is_time, timing
from eegdx.data.reading.readers.matrix import Matrix
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Annotation, Samples, is_trigger, voltage_unit
from eegdx.data.tables.sheet import column_key
from eegdx.data.tables.text import decoded
from eegdx.data.tables.values import as_numbers

_FEWEST_SAMPLES = 128
_PEEK_BYTES = 2**20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SPACES = r"\s+"
# Between spaces, `"EEG Fp1"`, `EEG Fp1` and `Time (s)` are each one name.
_WORDS = re.compile(r'"[^"]*"|(?:EEG (?=[A-Z]))?\S+(?: [(\[]\w+[)\]](?!\S))?')
_NUMBER = re.compile(r"[+−-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan", re.IGNORECASE)
# OpenBCI writes `%Sample Rate = 250 Hz`, and Emotiv `sampling rate:eeg_128;mot_32` or `sampling:128`.
_STATED_RATE = re.compile(
    r"\b(?:(?:sampl(?:e|ing)[ _]?(?:rate|frequency)|sfreq|fs)(?: ?[(\[]hz[)\]])? *[:=,;\t]|sampling *[:=])"
    r"[ \t]*(?:eeg_)?(\d+\.?\d*)(?![\d.]|,\d| ?(?:khz|ms))",
    re.IGNORECASE,
)
# Column names are cached and shown in messages, so a line with personal details must not be mistaken for them.
_NO_NAMES = re.compile(r"=|(?:title|name|patient|subject|dob|birth\w*) ?:", re.IGNORECASE)
_ABOUT_PEOPLE = ("name", "patient", "age", "sex", "gender", "diagnosis")
_STATED_LABELS = re.compile(r"\blabels:([^,]*)")


class _Shape(NamedTuple):
    separator: str
    first: int
    """The line of the first numbers."""
    width: int


class SignalTable(Matrix):
    def __init__(self, path: Path, reading: Reading) -> None:
        text = decoded(_content(path), reading.event_encoding)
        lines = text.split("\n", 200)[:200] if "\n" in text else text.split("\r", 200)[:200]
        if not (shape := _shape(lines)):
            raise RecordingError("The file holds no table of numbers, with commas, semicolons, tabs or spaces between.")
        table, top = _table(text, lines, shape)
        preamble = "\n".join(lines[: shape.first if top is None else top])
        if table.shape[1] > len(table):
            table = _turned(table)
        elif labels := _labels(lines, shape, top, preamble):
            table.columns = labels
        labels = [label if isinstance(label, str) else str(label + 1) for label in table.columns]
        table = table.set_axis(range(len(labels)), axis=1)

        numbers = table.apply(_numbers)
        clocks = [place for place, label in enumerate(labels) if is_time(label)]
        texts = [p for p, label in enumerate(labels) if is_trigger(label) and numbers[p].count() < table[p].count()]
        # Mind Monitor gives each event a row of its own, which is no sample.
        is_sample = numbers.drop(columns=clocks).notna().any(axis=1) | table[texts].isna().all(axis=1)
        is_sample &= numbers.notna().any(axis=1) | (not clocks)
        self._unread = [_unread(table[place], numbers[place]) for place in table]
        columns = ((_times(table[p][is_sample], numbers[p][is_sample]), p) for p in clocks)
        times, name = next(((t, labels[p] + unit) for (t, unit), p in columns if np.ptp(t) > 0), (None, ""))
        stated = _STATED_RATE.search(preamble)
        clock = timing(times, name, float(stated[1]) if stated else None, reading.sfreq)
        rows = (is_sample.cumsum() - is_sample).to_numpy()
        notes = [note for place in texts for note in _notes(table[place], rows / clock.sfreq)]
        numbers[texts] = np.nan
        super().__init__(path, "table", numbers[is_sample].to_numpy(float).T, labels, clock, notes)

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        for channel in channels:
            if cell := self._unread[channel]:
                raise RecordingError(
                    f"Channel {channel + 1} holds {cell[:20]!r}, which is not a plain number. "
                    "Save the table without thousands separators, and with minus signs in front."
                )
        return super().read(channels, start, stop)


def holds_signal(path: Path, other_keys: Collection[str]) -> bool:
    """Whether a text file is a long table of numbers, and has none of the columns that other tables are known by."""
    try:
        content = _content(path, _PEEK_BYTES)
    except (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, RecordingError):
        return False
    # Digits are the same in every encoding, once the zero bytes of UTF-16 are gone.
    lines = content.replace(b"\0", b"").decode(errors="ignore").splitlines()
    if not (shape := _shape(lines[:200])) or max(len(lines) - shape.first, shape.width) < _FEWEST_SAMPLES:
        return False
    above = [[cell for cell in _cells(line, shape.separator) if cell] for line in lines[: shape.first]]
    # A pair such as `Subject,S01` above the column names says whose signal it is.
    rows = [cells for cells in above if len(cells) > 2] or above
    names = {column_key(cell) for cells in rows for cell in cells}
    return not names & set(map(column_key, (*other_keys, *_ABOUT_PEOPLE)))


def _content(path: Path, size: int = -1) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
            if len(names) != 1:
                raise RecordingError(f"The archive holds {len(names)} files. Unpack it.")
            with archive.open(names[0]) as member:
                return member.read(size)
    with _OPENERS.get(suffix, open)(path, "rb") as file:
        return bytes(file.read(size))


def _cells(line: str, separator: str) -> list[str]:
    cells = _WORDS.findall(line) if separator == _SPACES else line.split(separator)
    if separator != _SPACES and '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True))
    return [cell.strip().strip("\"'\ufeff") for cell in cells]


def _shape(lines: list[str]) -> _Shape | None:
    """The first separator under which most lines are numbers. Commas come late, as they can be decimal marks."""
    for separator in ("\t", ";", ",", _SPACES):
        rows = {}
        for number, line in enumerate(lines):
            cells = _cells(line, separator)
            filled = [cell for cell in cells if cell]
            numeric = sum(bool(_NUMBER.fullmatch(cell)) for cell in filled)
            is_setting = len(filled) == 2 and numeric == 1 and not filled[0][0].isdigit()  # As `Sample rate,256` is.
            if 2 * numeric >= len(filled) > 0 and (len(cells) > 1 or separator == _SPACES) and not is_setting:
                rows[number] = len(cells)
        if rows and 2 * len(rows) > sum(bool(line.strip()) for line in lines[min(rows) :]):
            return _Shape(separator, min(rows), max(rows.values()))
    return None


def _table(text: str, lines: list[str], shape: _Shape) -> tuple[pd.DataFrame, int | None]:
    """The cells, and the line of the column names."""
    top, start, width = None, shape.first, shape.width
    for number in reversed(range(shape.first)):
        cells = _cells(lines[number], shape.separator)
        names = {cell for cell in cells if not _is_unit(cell)} - {""}
        if len(cells) >= shape.width - 1 and 2 * len(names) > shape.width and not _NO_NAMES.search(lines[number]):
            top, width = number, max(width, len(cells))
            break
    # Events can come before the first sample.
    while top is not None and start - 1 > top and lines[start - 1][:1].isdigit():
        start -= 1
    first = [cell for cell in _cells(lines[start], shape.separator) if cell]
    # pandas numbers the columns that have no names.
    if top is None and len(first) > 1 and first in ([str(n + base) for n in range(len(first))] for base in (0, 1)):
        start += 1
    has_commas = shape.separator != "," and any("," in line for line in lines[start:])
    table = pd.read_csv(
        io.StringIO(text),
        sep=shape.separator,
        header=None,
        names=range(width),
        usecols=range(width) if top is None else None,
        index_col=False,
        skiprows=start,
        decimal="," if has_commas else ".",
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if lines[start].count('"') > 1 else csv.QUOTE_NONE,
        low_memory=False,
    )
    if top is None:
        has_index = start > shape.first and len(first) < width and not _cells(lines[shape.first], shape.separator)[0]
        table = table.iloc[:, int(has_index) : None if table[width - 1].count() else -1]
    return table.set_axis(range(table.shape[1]), axis=1), top


def _labels(lines: list[str], shape: _Shape, top: int | None, preamble: str) -> list[str]:
    if top is None:
        labels = stated[1].split() if (stated := _STATED_LABELS.search(preamble)) else []
        return labels if len(labels) == shape.width else []
    labels = _cells(lines[top].lstrip("#% "), shape.separator)
    if shape.separator == _SPACES and not all(map(is_trigger, labels[shape.width :])):
        raise RecordingError(
            f"The line above the numbers has {len(labels)} words for {shape.width} columns, so they cannot be paired. "
            "Put quotes round names that hold spaces, or save the table with commas."
        )
    if len(labels) < shape.width:
        # Either each row ends in a separator, or it starts with a row name that has no heading, as R writes it.
        labels = ["", *labels] if _cells(lines[shape.first], shape.separator)[-1] else [*labels, ""]
    units = _cells(lines[top + 1], shape.separator) if top + 1 < shape.first else []
    if len(units) == len(labels):
        labels = [f"{a} ({u})" if _is_unit(u) else a for a, u in zip(labels, units, strict=True)]
    return labels


def _is_unit(cell: str) -> bool:
    """Whether a cell is only a unit, unlike `Fz [µV]`. In the wrong encoding, `µV` has up to four characters."""
    return voltage_unit(cell).endswith("V") and (cell.isascii() or len(cell.strip("[]")) <= 4)


def _turned(table: pd.DataFrame) -> pd.DataFrame:
    """Transpose a table that has a row for each channel, which may start with the channel's name."""
    if pd.api.types.is_numeric_dtype(table[0]):
        return table.T.reset_index(drop=True)
    return table.iloc[:, 1:].T.reset_index(drop=True).set_axis([str(name) for name in table[0]], axis=1)


def _numbers(column: pd.Series) -> pd.Series:
    is_numeric = pd.api.types.is_numeric_dtype(column)
    numbers = column.astype(float) if is_numeric else as_numbers(column.fillna("").astype(str))
    return numbers.where(np.isfinite(numbers))


def _unread(cells: pd.Series, numbers: pd.Series) -> str:
    """The first cell that is meant as a number and is no plain one."""
    if pd.api.types.is_numeric_dtype(cells):
        return ""
    left = cells[numbers.isna()].dropna().astype(str)
    return next(iter(left[left.str.fullmatch(r"[-+(]?\d[\d.,' \xa0\u202f]*[-)]?")]), "")


def _times(cells: pd.Series, numbers: pd.Series) -> tuple[Times, str]:
    """The numbers, or the seconds of dates and times of day with a word for that unit."""
    if 2 * numbers.count() > len(numbers):
        return numbers.ffill().bfill().to_numpy(float), ""
    parts = (
        cells.astype("str")
        .str.extract(r"(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)")
        .replace(",", ".", regex=True)
        .astype(float)
        .ffill()
        .bfill()
    )
    return np.unwrap(parts.to_numpy(float) @ [3600, 60, 1], period=86400), " s"


def _notes(cells: pd.Series, onsets: Times) -> list[Annotation]:
    """An annotation for each run of one text."""
    texts = cells.fillna("").astype(str).to_numpy()
    starts = np.flatnonzero(np.r_[True, texts[1:] != texts[:-1]])
    return [
        Annotation(float(onsets[first]), float(onsets[stop - 1] - onsets[first]), texts[first].strip())
        for first, stop in zip(starts, [*starts[1:], len(texts)], strict=True)
        if texts[first].strip()
    ]
