"""Choosing subjects and visits by the values in their rows."""

import operator
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.errors import UserError
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import session_key
from eegdx.data.layouts.rows import column_or_blank
from eegdx.data.settings import DataSettings, Value
from eegdx.data.tables.sheet import column_key, require_column
from eegdx.data.tables.values import as_days, as_numbers, fold, interpret, listed, value_key

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_RULE = re.compile(r"(!=|>=|<=|>|<)\s*(.+)")


def selected(listing: Listing, settings: DataSettings) -> Listing:
    """Each rule is checked against all recordings, so that the order of the rules does not matter."""
    stated = column_or_blank(listing.rows, "session")
    sessions = [each.session or cell for each, cell in zip(listing.recordings, stated, strict=True)]
    rows = listing.rows.assign(subject=listing.subjects, session=list(map(session_key, sessions)))
    kept = np.ones(len(rows), bool)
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
        passes = _passes(rows[column], values, f"data.select.{name}")
        listing = listing.keep(passes[kept], f"Left out by data.select.{name}.")
        kept &= passes
    return listing


def holds(cells: pd.Series, value: Value, setting: str) -> NDArray[np.bool_]:
    """Where a column has this value. A value that it never has is most likely misspelt."""
    if not (found := _equal(cells, value)).any():
        raise UserError(
            f"{setting} names {str(value)!r}, which no recording has. "
            f"The column's values are {listed(sorted(set(cells) - {''}), 20)}."
        )
    return found


def _equal(cells: pd.Series, value: Value) -> NDArray[np.bool_]:
    key = (lambda each: fold(str(each))) if cells.name == "subject" else value_key
    wanted = key(value)
    return np.array([key(cell) == wanted for cell in cells], bool)


def _passes(cells: pd.Series, values: Sequence[Value], setting: str) -> NDArray[np.bool_]:
    """Any of the plain values, and all of the comparisons."""
    plain, passes = [], np.ones(len(cells), bool)
    for value in values:
        rule = _RULE.fullmatch(str(value))
        if not rule or _equal(cells, value).any():
            plain.append(holds(cells, value, setting))
        elif rule[1] == "!=":
            passes &= ~(holds(cells, rule[2], setting))
        else:
            limit = pd.Series([rule[2]])
            number, numbers = as_numbers(limit).fillna(as_days(limit)).item(), interpret(cells, f"{setting} needs it.")
            if np.isnan(number) or numbers.dtype != float:
                raise UserError(f"{setting} is {value!r}, but only numbers and dates compare. List the values to keep.")
            passes &= _COMPARISONS[rule[1]](numbers, number).to_numpy()
    return passes & np.any(plain, axis=0) if plain else passes
