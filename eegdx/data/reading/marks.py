"""What annotations say about the signal: stretches to skip, joins, and whether the eyes are open."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from eegdx.data.cohort import Span
from eegdx.data.reading.source import Annotation

EYES = EYES_CLOSED, EYES_OPEN = "eyes_closed", "eyes_open"


class _Procedure(NamedTuple):
    """`abbreviations` are patterns. `seconds` is how long it is taken to last if nothing marks its end."""

    words: tuple[str, ...]
    abbreviations: tuple[str, ...] = ()
    seconds: float = math.inf


_PROCEDURES = (
    _Procedure(("hyperventilation", "hv"), ("hpn", "hvt"), 180),
    # On its own, `photo` is a picture in a task.
    _Procedure(("photic",), (r"photo(?=[\W_]*(?:[\d.]+ ?hz|stim|start|end|stop))", "ips"), 180),
)
# `cal` is a calibration, except in names such as `mental_cal`, where it is a calculation.
_NO_EEG = (
    _Procedure(("calibration",), (r"(?<![a-z][ _-])cal(?![ _-]task)",), 0),
    _Procedure(("impedance",), (), 0),
)
# BrainVision gives an instant the length of one sample.
_INSTANT_SECONDS = 0.1
# Some systems give every note a second or two.
_NOTE_SECONDS = 2
_LONGEST_SILENCE_SECONDS = 300
_STARTS = re.compile(r"start(s|ed|ing)?|begin(s|n|ning)?|began|begun|onset|anfang|début")
_ENDS = re.compile(r"end(s|e|ed)?|stop(s|p|ped)?|offset|finish(ed)?|done|completed?|fin")
_AFTER = re.compile(r"post|recovery")
_DENIALS = re.compile(r"no|not|without|refused|declined|omitted|deferred|skipped|unable|contraindicated|keine?")
_FILLERS = re.compile(
    r"comment|stimulus|stim(ulation)?|activation|event|marker|note|annotation|of|the|test|check|is|n|a"
    r"|hz|min(ute)?s?|s(ec(ond)?s?)?"
)
_JOIN = re.compile(
    r"(.*/)?\s*((edge |bad )?boundary|-99|discontinuity|new segment|(segment: *)?rec start.*"
    r"|recording (resumed|paused))\s*(/.*)?",
    re.IGNORECASE,
)
_EYES = {
    EYES_CLOSED: r"eyes? ?closed?|closed? ?eyes|augen (zu|geschlossen)|yeux fermés|ojos cerrados",
    EYES_OPEN: r"eyes? ?open(ed)?|open ?eyes|augen (auf|offen|geöffnet)|yeux ouverts|ojos abiertos",
}


def skipped_spans(annotations: Sequence[Annotation], words: Iterable[str]) -> Iterator[Span]:
    """The spans of the procedures to skip.

    Clinics often mark them with instants, such as `HV start`, `Photic 6 Hz` and `Post HV`, and not with a duration.
    """
    for procedure in _procedures(words):
        marks = sorted((note, role) for note in annotations if (role := _role(note, procedure)) not in ("", "remark"))
        spans = [(note.onset, note.onset + note.duration) for note, _ in marks]
        instants = [(note.onset, role) for note, role in marks if role != "stretch"]
        # Clinics calibrate before and after a recording, so two such marks do not enclose one stretch.
        spans += _up_to_ends(instants) if procedure in _NO_EEG else _between_marks(instants, procedure)
        yield from (span for span in spans if procedure not in _NO_EEG or span[1] - span[0] >= _INSTANT_SECONDS)


def remarks(annotations: Sequence[Annotation], words: Iterable[str]) -> list[float]:
    """The times of the notes that only mention a procedure."""
    procedures = [procedure for procedure in _procedures(words) if procedure not in _NO_EEG]
    return [note.onset for each in procedures for note in annotations if _role(note, each) == "remark"]


def is_join(text: str) -> bool:
    """Whether an annotation marks a discontinuity.

    Converters copy such marks between formats, so all kinds count in every format.
    """
    return bool(_JOIN.fullmatch(text))


def eye_state(text: str) -> str | None:
    """The eye state that an event's name starts with, as in `Eyes Closed: every 500 ms`.

    None if the event ends that state.
    """
    words = _words(text)
    phrase = " ".join(words)
    if any(_ENDS.fullmatch(word) or _DENIALS.fullmatch(word) for word in words):
        return None
    return next((state for state, form in _EYES.items() if re.match(rf"(comment )?({form})\b", phrase)), None)


def _procedures(words: Iterable[str]) -> list[_Procedure]:
    wanted = dict.fromkeys(word.strip().lower() for word in words)
    found = []
    for word in wanted:
        known = next((each for each in _PROCEDURES if word in each.words), _Procedure((word,)))
        found.append(known._replace(words=tuple(name for name in known.words if name in wanted)))
    return [*dict.fromkeys(found), *(_NO_EEG if found else ())]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", text).lower())


def _role(note: Annotation, procedure: _Procedure) -> str:
    """`stretch`, `start`, `end`, `after`, `during`, `named` or `remark`, or nothing for a note on something else."""
    forms = [*(rf"{short}(?![a-z])" for short in procedure.abbreviations), *map(re.escape, procedure.words)]
    if not (found := re.search(rf"(?<![a-z])(?:post|start|end|stop)?({'|'.join(forms)})", note.text, re.IGNORECASE)):
        return ""
    if procedure.words == ("bad",) or note.duration > _NOTE_SECONDS:
        return "stretch"
    role = _role_in_words(note.text, found)
    return role if note.duration < _INSTANT_SECONDS or role in ("start", "end", "after") else "stretch"


def _role_in_words(text: str, found: re.Match[str]) -> str:
    rest = _words(text[found.end() :])
    # The rest of a word that only starts with the one sought, as in `hyperventilating`.
    if rest and text[found.end()].islower() and not (_STARTS.fullmatch(rest[0]) or _ENDS.fullmatch(rest[0])):
        rest = rest[1:]
    before, after = ([w for w in side if not _FILLERS.fullmatch(w)] for side in (_words(text[: found.start(1)]), rest))
    beside, alone = [*before[-1:], *after[:1]], [] if before else after
    # In `Photic end, no driving`, the word `no` refers to a finding, and not to the procedure.
    is_settled = any(_STARTS.fullmatch(word) or _ENDS.fullmatch(word) for word in after[:1])
    if any(map(_DENIALS.fullmatch, [*before[-2:], *([] if is_settled else after[:2])])):
        return "remark"
    if any(map(_AFTER.fullmatch, beside)):
        return "after"
    # In a longer note, `on` and `off` are ordinary words.
    if any(map(_ENDS.fullmatch, beside)) or alone == ["off"]:
        return "end"
    if any(map(_STARTS.fullmatch, beside)) or alone == ["on"]:
        return "start"
    if before:
        return "remark"
    return "during" if after or re.search(r"\d", text) else "named"


def _up_to_ends(marks: Sequence[tuple[float, str]]) -> Iterator[Span]:
    for (first, opening), (last, closing) in pairwise(marks):
        if closing == "end" and (opening == "start" or (opening != "end" and last - first <= _LONGEST_SILENCE_SECONDS)):
            yield first, last


def _between_marks(marks: Sequence[tuple[float, str]], procedure: _Procedure) -> Iterator[Span]:
    opened: Span | None = None
    latest = -math.inf
    for place, (onset, role) in enumerate(marks):
        # A start and its end belong together however far apart they are. Other marks do not.
        awaited = role == "end" or (opened is not None and opened[1] > onset)
        if opened and not awaited and onset - latest > _LONGEST_SILENCE_SECONDS:
            yield opened
            opened = None
        if role == "after" and not opened and place and onset - latest <= _LONGEST_SILENCE_SECONDS:
            opened = latest, latest
        first, last = opened or (onset, onset)
        if role == "end":
            yield first, onset
            opened = None
        elif role == "after":
            opened = first, onset
        elif role == "start" or (role == "named" and not opened and math.isfinite(procedure.seconds)):
            opened = first, onset + procedure.seconds
        else:
            opened = first, max(last, onset)
        latest = onset
    if opened:
        yield opened
