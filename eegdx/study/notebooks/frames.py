"""A DataFrame as a table's file. A study keeps a copy that is named after its content, so its config can run again."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io.durable import commit, staged
from eegdx.core.io.files import digest
from eegdx.data.layouts.kinds.detect import full_path
from eegdx.data.layouts.rows import path_column
from eegdx.data.reading.files import suffix_of
from eegdx.data.settings import DataSettings
from eegdx.data.tables.values import NO_NUMBER, fold
from eegdx.study.store.folder import PRIVATE
from eegdx.study.store.review_sheets import edited_sheets

_KEPT = Path(PRIVATE, "tables")


def cohort_text(frame: pd.DataFrame, settings: DataSettings) -> str:
    """A table of recordings. Its paths are relative to the working directory, which the file cannot rely on."""
    cells = _cells(frame)
    if column := path_column(cells, settings) or _column_of_files(cells):
        cells[column] = [cell if fold(cell) in NO_NUMBER else str(full_path(cell.strip())) for cell in cells[column]]
    return _csv(cells)


def sheet_text(frame: pd.DataFrame) -> str:
    """A table to join to a folder, in which any paths stay relative to that folder."""
    return _csv(_cells(frame))


def kept_path(text: str, folder: Path) -> Path:
    return full_path(folder) / _KEPT / f"frame-{digest(text)[:12]}.csv"


def keep(text: str, folder: Path) -> Path:
    """The copy is an input and not a result, so it stays out of the ledger and no step removes it."""
    path = kept_path(text, folder)
    content = text.encode("utf-8-sig")
    if not path.is_file() or path.read_bytes() != content:
        with staged(path) as partial:
            partial.write_bytes(content)
            commit(partial, path)
    return path


def moved_tables(stored: Mapping[str, Any], study: Path) -> dict[str, Any]:
    """Where the kept tables in a config's `data` are, since they move with their study. A child has its parent's."""
    moved: dict[str, Any] = {}
    if isinstance(sheets := stored.get("review"), list):
        moved["review"] = [_moved_sheet(Path(str(sheet)), study) for sheet in sheets]
    elif sheets:
        moved["review"] = _moved_sheet(Path(str(sheets)), study)
    for key in ("path", "table"):
        path = Path(str(stored.get(key)))
        if path.parent.parts[-2:] == _KEPT.parts:
            copies = (folder / _KEPT / path.name for folder in (full_path(study), *full_path(study).parents))
            moved[key] = str(next((copy for copy in copies if copy.is_file()), path))
    return moved


def _moved_sheet(path: Path, study: Path) -> str:
    """Only an edited sheet counts, since a study that took its review from another may hold a blank of that name."""
    if path.exists() or path.parent.name != PRIVATE:
        return str(path)
    copies = (sheet for folder in (full_path(study), *full_path(study).parents) for sheet in edited_sheets(folder))
    return str(next((copy for copy in copies if copy.name == path.name), path))


def _column_of_files(cells: pd.DataFrame) -> str | None:
    """For a column that settings which are not at hand may name, such as those of a stored study."""
    for column, texts in cells.items():
        if any(suffix_of(text) and os.path.lexists(full_path(text)) for text in texts):
            return str(column)
    return None


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that has a name is a column, as after `set_index("subject")`."""
    if frame.empty:
        raise UserError("The DataFrame is empty. Give one with a row for each recording or subject.")
    if isinstance(frame.columns, pd.MultiIndex):
        raise UserError("The DataFrame's columns have several levels. Give each column one name.")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    rows = [[_text(value) for value in row] for row in frame.astype(object).itertuples(index=False)]
    return pd.DataFrame(rows, columns=[_text(name) for name in frame.columns], dtype=object)


def _text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    # One missing value makes floats of a column's ids and codes.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return " ".join(str(value).splitlines())


def _csv(cells: pd.DataFrame) -> str:
    return cells.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_ALL)
