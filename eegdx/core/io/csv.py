"""Our own CSV files. Text that a spreadsheet would run as a formula is stored behind an apostrophe."""

import csv
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.io.files import write_text
from eegdx.core.io.ledger import reading

_FORMULA = re.compile(r"['\s]*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def csv_text(table: pd.DataFrame) -> str:
    guarded = table.rename(columns=_guard)
    for column in guarded.select_dtypes(exclude=["number", "bool"]):
        guarded[column] = guarded[column].astype(object).map(_guard)
    # Spreadsheets in many locales split unquoted text at semicolons and tabs, which would start a new, unguarded cell.
    text = guarded.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()
    splittable = any(isinstance(cell, str) and re.search(r"[;\t\r]", cell) for cell in (*guarded.columns, *text))
    return guarded.to_csv(
        index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if splittable else csv.QUOTE_MINIMAL
    )


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_text(path, csv_text(table))


def csv_cell(text: str) -> str:
    """One escaped cell, for writing a table that is too large to hold in memory."""
    text = _guard(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', text) else text


def read_csv(path: Path, text: Collection[str] = ()) -> pd.DataFrame:
    """Undo `write_csv`. The `subject` column, and those named in `text`, stay text even if they look like numbers."""
    with reading(path):
        table = _parsed(path, text)
        return _unguarded(table) if b"'" in path.read_bytes() else table


def read_csv_in_parts(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    with reading(path), _parsed(path, (), chunksize=rows) as parts:
        yield from map(_unguarded, parts)


def _parsed(path: Path, text: Collection[str], **options: Any) -> Any:
    return pd.read_csv(
        path,
        dtype=dict.fromkeys(("subject", "observation", *text), str),
        keep_default_na=False,
        na_values=[""],
        **options,
    )


def _unguarded(table: pd.DataFrame) -> pd.DataFrame:
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map({cell: _unguard(cell) for cell in table[column].unique()})
    return table.rename(columns=_unguard)


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _unguard(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
