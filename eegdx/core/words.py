"""Numbers and names as they stand in a sentence."""

from collections.abc import Iterable
from itertools import repeat


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalised(text: str) -> str:
    """For the start of a sentence. A first word with capitals of its own, such as pH, stays as it is."""
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first.islower() else text


def first_few(items: Iterable[str], most: int, separator: str = ", ") -> str:
    """The first `most` items, and how many more there are."""
    every = list(items)
    return separator.join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def quoted(values: Iterable[object], most: int = 8) -> str:
    """The first few of a user's values, each in quotes and cut to a readable length."""
    return first_few((repr(str(value)[:60]) for value in values), most)


def with_p(models: Iterable[str], p_values: Iterable[float], remarks: Iterable[str] | None = None) -> str:
    rows = zip(models, p_values, repeat("") if remarks is None else remarks, strict=False)
    return listed(f"{model} ({p_text(p)}{remark})" for model, p, remark in rows)


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if round(p_value, 3) < 0.1 else 2}f}"
