"""What a table's codes mean, as a BIDS sidecar explains them under `Levels`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from eegdx.core.progress import log
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key
from eegdx.data.tables.text import decoded
from eegdx.data.tables.values import value_key

Meanings = dict[str | float, str]
"""By each code's `value_key`."""
Levels = dict[str, Meanings]
"""By each column's key."""


def levels_beside(tables: Iterable[Path | None], settings: DataSettings) -> Levels:
    """From the JSON file that has each table's name. A later table's explanation of a column is used."""
    levels: Levels = {}
    for table in filter(None, tables):
        for column, description in _described(table.with_suffix(".json"), settings).items():
            codes = description.get("Levels", description.get("levels")) if isinstance(description, dict) else None
            if isinstance(codes, dict):
                levels[column_key(column)] = {value_key(code): _text(meaning) for code, meaning in codes.items()}
    mapped = {column_key(ours): levels.get(column_key(theirs), {}) for ours, theirs in settings.columns.items()}
    return {column: meanings for column, meanings in (levels | mapped).items() if meanings}


def meaning_of(levels: Levels, column: str, cell: object) -> str:
    """An empty text if the cell is not explained."""
    return levels.get(column_key(column), {}).get(value_key(cell), "")


def _described(sidecar: Path, settings: DataSettings) -> Mapping[str, Any]:
    if not sidecar.is_file():
        return {}
    try:
        content = json.loads(decoded(sidecar.read_bytes(), settings.event_encoding), strict=False)
    except (OSError, ValueError) as error:
        log.warning("%s cannot be read (%s), so what it says of the table's codes is not used.", sidecar, error)
        return {}
    return content if isinstance(content, dict) else {}


def _text(meaning: object) -> str:
    """BIDS allows a text, or an object with a description and a link."""
    if isinstance(meaning, dict):
        meaning = meaning.get("Description")
    return " ".join(meaning.split()) if isinstance(meaning, str) else ""
