"""One name for a condition or a session, however a table or a file spells it."""

import re

from eegdx.data.reading.marks import EYES_CLOSED, EYES_OPEN
from eegdx.data.tables.values import fold

_REST = r"(?:rs|rest|resting|restingstate)?"
_SPELLINGS = {
    EYES_CLOSED: re.compile(rf"{_REST}(?:ec|(?:eyes?)?closed?|closedeyes){_REST}"),
    EYES_OPEN: re.compile(rf"{_REST}(?:eo|(?:eyes?)?open(?:ed)?|openeyes){_REST}"),
}


def condition_name(text: str) -> str:
    """`EC`, `restEC` and `Eyes closed` are all eyes_closed. Any other name is put in lower case, with underscores."""
    words = re.findall(r"[^\W_]+", fold(text))
    return next((name for name, form in _SPELLINGS.items() if form.fullmatch("".join(words))), "_".join(words))


def session_key(session: str) -> str:
    return without_zeros(fold(session).removeprefix("ses-"))


def without_zeros(text: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", fold(text))


def natural(text: str) -> list[str | int]:
    """A sort key under which visit 2 comes before visit 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", text))]
