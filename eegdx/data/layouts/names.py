"""One name for a condition or a session, however a table or a file spells it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from eegdx.data.reading.files import suffix_of
from eegdx.data.reading.marks import EYES_CLOSED, EYES_OPEN
from eegdx.data.tables.values import fold

RESTING = ("rest", "resting", "restingstate", "resting_state")
"""Conditions that do not say whether the eyes were open."""

_REST = r"(?:rs|rest|resting|restingstate)?"
_SPELLINGS = {
    EYES_CLOSED: re.compile(rf"{_REST}(?:ec|(?:eyes?)?closed?|closedeyes){_REST}"),
    EYES_OPEN: re.compile(rf"{_REST}(?:eo|(?:eyes?)?open(?:ed)?|openeyes){_REST}"),
}
_PHRASES = {
    EYES_CLOSED: re.compile(r"eyes?[\W_]?closed?|closed[\W_]?eyes"),
    EYES_OPEN: re.compile(r"eyes?[\W_]?open|open[\W_]?eyes"),
}
# BIDS's label of the subject, and hexadecimal ids, in which `ec` is a number.
_OTHER_IDS = re.compile(r"(?i)sub-[^\W_]+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f]+\d)[0-9a-f]{8,}")
# `s01ec` and `ec2` state a condition, and `ec017` is an id.
_NUMBERED_WORD = re.compile(r"(?:[a-z]*\d+)?([a-z]+)\d?")
_PROCESSING = r"raw|clean(?:ed)?|filt(?:ered)?|ica|(?:pre)?proc(?:essed)?|epochs?|epoched|export(?:ed)?"
_FILLER = re.compile(rf"{_REST}|{_PROCESSING}|eeg|run|ses|session|visit|pre|post|eyes?|closed|open|ec|eo")


def condition_name(text: str) -> str:
    """`EC`, `restEC` and `Eyes closed` are all eyes_closed. Any other name is put in lower case, with underscores."""
    words = re.findall(r"[^\W_]+", fold(text))
    return next((name for name, form in _SPELLINGS.items() if form.fullmatch("".join(words))), "_".join(words))


def eyes_named(name: str, ids: Sequence[str], is_folder: bool = False) -> list[str]:
    """The eye state in the name of a file or folder, as in `p1_EC.edf`. A name with both states neither.

    `EC`, `open` and the like count only as words of their own, and not as part of one of the subject's `ids`.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    states = {state for state, phrase in _PHRASES.items() if phrase.search(fold(spaced))}
    for subject in filter(None, ids):
        name = re.sub(rf"(?i)(?<![^\W_]){re.escape(subject)}(?![^\W_])", "_", name)
    name = _OTHER_IDS.sub("_", name if is_folder else name[: len(name) - len(suffix_of(name))])
    words = re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z\d])(?=E[CO](?![A-Za-z])|Open|Closed)", " ", name)))
    for word, following in pairwise([*words, ""]):
        match = _NUMBERED_WORD.fullmatch(word)
        state = condition_name(match[1]) if match else ""
        # As in `open_label` or `closed_loop`, or a folder `EC_project`.
        qualifies_next = following.isalpha() and not _FILLER.fullmatch(following)
        if state in _SPELLINGS and not (qualifies_next and (is_folder or word in ("open", "close", "closed"))):
            states.add(state)
    return list(states) if len(states) == 1 else []


def session_key(session: str) -> str:
    return without_zeros(fold(session).removeprefix("ses-"))


def without_zeros(text: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", fold(text))


def natural(text: str) -> list[str | int]:
    """A sort key under which visit 2 comes before visit 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", text))]
