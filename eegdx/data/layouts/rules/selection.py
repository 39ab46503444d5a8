"""Choosing subjects and visits by the values in their rows."""

import operator
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.layouts.levels import meaning_of
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import session_key
from eegdx.data.layouts.rules.entities import with_entities
from eegdx.data.settings import DataSettings, Value
from eegdx.data.tables.sheet import column_key, require_column
from eegdx.data.tables.values import as_days, as_numbers, fold, holds_dates, interpret, value_key

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_RULE = re.compile(r"(!=|>=|<=|>|<)\s*(.+)")


def selected(listing: Listing, settings: DataSettings) -> Listing:
    """Apply `data.select`. Each rule is checked against all recordings, so the order of the rules does not matter."""
    rows = with_entities(listing, settings.select).rows
    rows = rows.assign(subject=listing.subjects, session=list(map(session_key, listing.sessions)))
    chosen, kept = listing, np.ones(len(rows), bool)
    for name, rule in sorted(settings.select.items()):
        if rule is None:
            continue
        column = require_column(rows, name, "data.select")
        values = list(rule) if isinstance(rule, tuple | list) else [rule]
        if column == "session":
            values = [session_key(str(value)) for value in values]
        if column_key(name) == column_key(settings.target):
            merged = {value_key(new): old for new, old in settings.merged.items()}
            values = [each for value in values for each in merged.get(value_key(value), [value])]
        passes = _passes(_as_named(rows[column], listing, values), values, f"data.select.{name}")
        chosen = chosen.keep(passes[kept], f"Left out by data.select.{name}.")
        kept &= passes
    return chosen


def _as_named(cells: pd.Series, listing: Listing, values: Sequence[Value]) -> pd.Series:
    """Codes, with what they mean in their place wherever a rule names that."""
    named = {value_key(str(value).removeprefix("!=").strip()) for value in values} - set(map(value_key, cells))
    texts = []
    for recording, cell in zip(listing.recordings, cells, strict=True):
        meaning = meaning_of(listing.levels.get(recording.path, {}), str(cells.name), cell)
        texts.append(meaning if meaning and value_key(meaning) in named else cell)
    return pd.Series(texts, cells.index, object, cells.name)


def holds(cells: pd.Series, value: Value, setting: str) -> NDArray[np.bool_]:
    """Which cells have this value. If none has, it is refused as a likely misspelling."""
    if not (found := _equal(cells, value)).any():
        raise UserError(
            f"{setting} names {str(value)!r}, which no recording has. "
            f"The column's values are {quoted(sorted(set(cells) - {''}), 20)}."
        )
    return found


def _equal(cells: pd.Series, value: Value) -> NDArray[np.bool_]:
    key = (lambda each: fold(str(each))) if cells.name == "subject" else value_key
    wanted, alone = key(value), pd.Series([str(value)])
    same_day = (as_days(cells) == as_days(alone).item()).to_numpy() if holds_dates(alone) else False
    return np.array([key(cell) == wanted for cell in cells], bool) | same_day


def _passes(cells: pd.Series, values: Sequence[Value], setting: str) -> NDArray[np.bool_]:
    """Which cells equal one of the plain values, if there are any, and pass all of the comparisons."""
    plain, passes = [], np.ones(len(cells), bool)
    for value in values:
        rule = _RULE.fullmatch(str(value))
        if not rule or _equal(cells, value).any():
            plain.append(holds(cells, value, setting))
        elif rule[1] == "!=":
            passes &= ~(holds(cells, rule[2], setting))
        else:
            passes &= _COMPARISONS[rule[1]](*_comparable(cells, rule[2], f"{setting} is {value!r}")).to_numpy()
    return passes & np.any(plain, axis=0) if plain else passes


def _comparable(cells: pd.Series, text: str, rule: str) -> tuple[pd.Series, float]:
    """The column and the limit, both as numbers or both as days."""
    limit, remedy = pd.Series([text]), f"{rule}, so the cell must be readable."
    values, number = interpret(cells, remedy), as_numbers(limit).item()
    if values.dtype == float and (holds_dates(limit) or holds_dates(cells)):
        values, number = as_days(cells), as_days(limit).item()
        if np.isnan(number):
            raise UserError(f"{rule}, but {text!r} is not an unambiguous date. Write it like 2024-01-31.")
        if len(unread := cells[values.isna().to_numpy() & as_numbers(cells).notna().to_numpy()]):
            raise UserError(
                f"{rule}, but {cells.name!r} is {unread.iloc[0]!r} in {unread.index[0]}, which is not a date. "
                "Write it like 2024-01-31, or compare with a number."
            )
    if np.isnan(number) or values.dtype != float:
        raise UserError(f"{rule}, but only numbers and dates can be compared. List the values to keep.")
    return values, number
