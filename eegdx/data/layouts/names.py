"""One name for a condition or a session, however a table or a file spells it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import pandas as pd

from eegdx.data.reading.files import suffix_of
from eegdx.data.reading.marks import EYES_CLOSED, EYES_OPEN
from eegdx.data.tables.values import as_numbers, fold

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
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(\D*)")
_PROCESSING = r"raw|clean(?:ed)?|filt(?:ered)?|ica|(?:pre)?proc(?:essed)?|epochs?|epoched|export(?:ed)?"
# REDCap adds its arm to the name of every event.
_ARM = re.compile(r"_arm_\d+$| \(arm \d+.*\)$")
_NUMERIC_ID = re.compile(r"^((?:.*/)?sub-|)0*([0-9]+)(?:\.0)?$")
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
    return without_zeros(_ARM.sub("", fold(session).removeprefix("ses-")))


def id_key(subject: str) -> str:
    """Equal for ids that are one number, such as `007`, and the `7` or `7.0` that a spreadsheet makes of it."""
    return _NUMERIC_ID.sub(r"\1\2", fold(subject))


def same_numbers(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """For each of our ids that they write with other zeros, their spelling. If either has both 1 and 01, none fits."""
    spellings: dict[str, tuple[dict[str, str], dict[str, str]]] = defaultdict(lambda: ({}, {}))
    for side, subjects in enumerate((ours, theirs)):
        for subject in subjects:
            spellings[id_key(subject)][side][fold(subject)] = subject
    pairs = {}
    for in_ours, in_theirs in spellings.values():
        if len(in_ours) == len(in_theirs) == 1 and in_ours.keys() != in_theirs.keys():
            pairs[next(iter(in_ours))] = next(iter(in_theirs.values()))
    return pairs


def without_zeros(text: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", fold(text))


def natural(text: str) -> list[str | int]:
    """A sort key under which visit 2 comes before visit 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", text))]


def lowest_numbered(names: Sequence[str]) -> str | None:
    """The first of some visits, if the numbers in their names tell."""
    return lowest_placed(_numbers(names))


def lowest_placed(places: Mapping[str, float | None]) -> str | None:
    """The name with the lowest place, if every name has a place and only one has that."""
    known = {name: place for name, place in places.items() if place is not None}
    if not known or len(known) < len(places):
        return None
    lowest = [name for name, place in known.items() if place == min(known.values())]
    return lowest[0] if len(lowest) == 1 else None


def _numbers(names: Sequence[str]) -> dict[str, float | None]:
    """The numbers of names that differ in nothing else. `6m` and `1y` have none."""
    plain = as_numbers(pd.Series(names, names, object))
    if (plain.abs() < 10_000).all():
        return dict(plain)
    matches = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(matches) < len(names) or len({(match[1], match[3]) for match in matches}) > 1:
        return {}
    return {match[0]: float(match[2]) for match in matches}
