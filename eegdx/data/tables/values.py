"""What a column of text means: numbers, dates or categories."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError

MISSING = frozenset({"", "n/a", "#n/a", "nan"})
# What R, pandas, SPSS, databases and people put in an empty cell.
_BLANKS = frozenset({"na", "<na>", "n.a", "n.a.", "null", "#null!", "-", "--", "---", "–", "—", ".", "?"})
# `None` can be a diagnosis, so it is missing only among numbers.
NO_NUMBER = MISSING | _BLANKS | {"none"}
FEW = 10

_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]{1,2})?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    r"|\d\d?[-. ]+[a-z]+[-., ]+\d\d(?:\d\d)?|[a-z]+ \d\d?,? \d{4})"
    r"(?:[ t]\d\d?:\d\d.*)?"
)
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_SERIAL_OF_1970 = 25569
_SERIAL_OF_2100 = 73051
_FORMULA_ERRORS = ("#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!")


@functools.lru_cache(4096)
def fold(text: str) -> str:
    """Normalise letter case, spacing and Unicode, so that two spellings of one value are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("−", "-").casefold().split())


def value_key(value: Any) -> str | float:
    """A key for comparing a config's value with a cell.

    YAML reads a bare yes or no as a boolean, so those match too.
    """
    text = _category(str(value))
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return {"yes": "true", "no": "false"}.get(text, text)


def value_text(value: object) -> str:
    """A cell's value as a name. Numbers are read as floats, and a whole one must not gain a decimal point."""
    return f"{value + 0.0:.15g}" if isinstance(value, float) else str(value)


def as_text(cells: pd.Series, meant: Iterable[Any] = ()) -> pd.Series:
    """Each value in its commonest spelling, with NaN for missing.

    Those in `meant` are kept even if they look like blanks.
    """
    counts = Counter(cells)
    blanks = _BLANKS - {_category(str(value)) for value in meant} - ({"-"} if "+" in counts else set())
    spelling: dict[str, Any] = dict.fromkeys((*MISSING, *blanks, *_FORMULA_ERRORS), np.nan)
    for cell in sorted(counts, key=lambda cell: (-counts[cell], len(cell), cell)):
        spelling.setdefault(_category(cell), " ".join(unicodedata.normalize("NFC", cell).split()))
    return _mapped(cells, {cell: spelling[_category(cell)] for cell in counts}, object)


def as_numbers(cells: pd.Series) -> pd.Series:
    """NaN wherever a cell is no number. `1,234` is one only if the column shows the comma to be its decimal mark."""
    numerals = {cell: text for cell in set(cells) if _NUMBER.fullmatch(text := fold(cell))}
    marks = {mark for text in numerals.values() if not _THOUSANDS.fullmatch(text) for mark in ".," if mark in text}
    numbers = {
        cell: float(text.replace(",", "."))
        for cell, text in numerals.items()
        if not _THOUSANDS.fullmatch(text) or (marks or {"."}) == {text[-4]}
    }
    return _mapped(cells, numbers, float)


def as_days(cells: pd.Series) -> pd.Series:
    """Days since 1970, or NaN. 01/02/2024 is a date only if the column shows which part is the day.

    A spreadsheet's serial number for a day from 1970 to 2099, and a number like 20240131, are dates too.
    """
    dates = {cell: re.sub(r"\W+", " ", match[1]) for cell in set(cells) if (match := _DATE.fullmatch(fold(cell)))}

    def read(*formats: str) -> dict[str, int]:
        days = {}
        for (cell, text), form in itertools.product(dates.items(), formats):
            with suppress(ValueError):
                days[cell] = (datetime.strptime(text, form) - datetime(1970, 1, 1)).days
        return days

    day_first, month_first = read("%d %m %Y"), read("%m %d %Y")
    fitting = [days for days in (day_first, month_first) if days.keys() == day_first.keys() | month_first.keys()]
    agreed = fitting[0] if len(fitting) == 1 else dict(day_first.items() & month_first.items())
    numbers = as_numbers(cells)
    serials = np.floor(numbers.where(numbers.between(_SERIAL_OF_1970, _SERIAL_OF_2100))) - _SERIAL_OF_1970
    dates |= {cell: f"{cell[:4]} {cell[4:6]} {cell[6:]}" for cell in set(cells) if re.fullmatch(r"(19|20)\d{6}", cell)}
    days = _mapped(cells, agreed | read(*_PLAIN_DATES), float)
    return days.where(days.notna().to_numpy(), serials.to_numpy())


def holds_dates(cells: pd.Series) -> bool:
    """Whether any cell is written as a date."""
    return any(_DATE.fullmatch(fold(cell)) for cell in set(cells))


def interpret(cells: pd.Series, remedy: str | None = None) -> pd.Series:
    """Floats if at least half of the cells are numbers or dates, else text.

    With a `remedy` to offer, a cell that does not fit is refused. Without one it counts as missing.
    """
    texts = {cell: text for cell in set(cells) if (text := fold(cell)) not in NO_NUMBER}
    filled = [texts[cell] for cell in cells if cell in texts]
    # Spreadsheets turn some of a column's dates into serial numbers, and leave the others as text.
    if holds_dates(cells) and as_days(cells).count() == len(filled):
        return as_days(cells)
    for form, convert in ((_NUMBER, as_numbers), (_DATE, as_days)):
        if 2 * sum(bool(form.fullmatch(text)) for text in filled) >= len(filled) > 0:
            values = convert(cells)
            if remedy:
                refuse_unread(cells, values, remedy)
            return values
    if remedy and len(texts) > FEW and 2 * sum(text[0].isdigit() for text in filled) > len(filled):
        # Values such as `34 y` would otherwise become as many categories as there are subjects.
        refuse_unread(cells, as_numbers(cells), remedy)
    return as_text(cells)


def refuse_unread(cells: pd.Series, values: pd.Series, remedy: str) -> None:
    unread = [(place, cell) for place, cell in cells[values.isna().to_numpy()].items() if fold(cell) not in NO_NUMBER]
    if not unread:
        return
    place, cell = unread[0]
    problem = "is not a plain number or a date like 2024-01-31. Correct the cell"
    if _THOUSANDS.fullmatch(fold(cell)):
        problem = "could be a fraction or thousands. Write it with a decimal point and no other separator"
    elif _DATE.fullmatch(fold(cell)):
        problem = "is an ambiguous date. Write it like 2024-01-31"
    others = f" ({len(set(unread)) - 1} more cells are like it)" if len(set(unread)) > 1 else ""
    raise UserError(
        f"{cells.name!r} is {cell[:60]!r} in {place}, which {problem}{others}, "
        f"or list the value in data.missing. {remedy}"
    )


def _category(text: str) -> str:
    return fold(text).rstrip(".,; ")


def _mapped(cells: pd.Series, meanings: dict[str, Any], dtype: type) -> pd.Series:
    return pd.Series([meanings.get(cell, np.nan) for cell in cells], cells.index, dtype, cells.name)
