"""What annotations say about the signal: stretches to skip, joins, and whether the eyes are open."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from eegdx.data.cohort import Span
from eegdx.data.reading.source import Annotation

EYES = EYES_CLOSED, EYES_OPEN = "eyes_closed", "eyes_open"


class _Procedure(NamedTuple):
    """`abbreviations` and `stems` are patterns. `seconds` is how long it is taken to last if nothing marks its end.

    A stem starts the procedure's name in some language. Like every pattern here, it is written without accents.
    """

    words: tuple[str, ...]
    abbreviations: tuple[str, ...] = ()
    seconds: float = math.inf
    stems: tuple[str, ...] = ()


_HYPERVENTILATION = _Procedure(
    ("hyperventilation", "hv"),
    ("hpn", "hvt", "гв"),
    180,
    ("h?[iy]per[ -]?[vw]ent[iy]l", "h?[iy]perpn", "over[ -]?breath", "mehratm", "гипервент", "гіпервент", "υπεραερ",
     "υπερπνο"),
)  # fmt: skip
_PHOTIC = _Procedure(
    ("photic",),
    # On its own, `photo` is a picture in a task, and `flash` a stimulus. `fs 256 Hz` is a sampling rate.
    (r"(?:ph|f)oto(?=[\W_]*(?:[\d.]+ ?hz|stim|start|end|stop))", "ips", "sli", "eli", "fei", "р?фс",
     r"(?:flash|blitz|flits|fs)(?=[\W_]*(?:[1-5]?\d|60)(?:[.,]\d+)? ?hz)"),
    180,
    ("(?:ph|f)oto[ -]?(?:e?s[zt]t?[iy]m|reiz)", "(?:ph|f)oti(?:c|k|que|sch|sk)", "e?stim[a-z]* lumin[eo]",
     "(?:fl[ai][ck]ker|blitz)[ -]?l[iy]", "licht(?:reiz|flits|stim)", "flits(?:stim|prik)", "ljusstim", "lysstim",
     "vilkkuvalo", "strob(?:e|osc)", "фотостим", "φωτοδιεγ", "φωτικ", "φωτειν[^ ]* ερεθ"),
)  # fmt: skip
_PROCEDURES = (_HYPERVENTILATION, _PHOTIC)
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
_START_WORDS = (
    r"start(s|ed|ing)?|begin(s|n|ning)?|began|begun|onset|anfang|debut|inici[oa]r?|comienzo|comeco|inizio|poczatek"
    r"|zacatek|kezdete?|inceput|alku|начало|початок|εναρξη|αρχη"
)
_END_WORDS = (
    r"end(s|e|ed)?|stop(s|p|ped)?|offset|finish(ed)?|done|completed?|fin(e|al)?|fim|arret|termin[eo]|beendet|einde?"
    r"|slutt?|koniec|konec|vege|sfarsit|loppu|конец|окончание|кінець|τελο[ςσ]|ληξη"
)
_STARTS, _ENDS = re.compile(_START_WORDS), re.compile(_END_WORDS)
_RECOVERY = re.compile(r"recovery|recupera[a-z]*|recupero|erholung|herstel|aterhamtning|восстановление")
_AFTER = re.compile(rf"post?|nach|apres|dopo|despues|apos|na|po|efter|etter|после|{_RECOVERY.pattern}")
_DENIALS = re.compile(
    r"no|not|without|refused|declined|omitted|deferred|skipped|unable|contraindicated|keine?|nicht|ohne|pas|sans|non"
    r"|senza|sin|sem|nao|geen|niet|zonder|ingen|ikke|ej|bez|brak|nie|не|нет|без|χωρι[ςσ]"
)
_FILLERS = re.compile(
    r"comment|stimulus|e?st[iy]m([uo]la[a-z]+)?|activation|event|marker|note|annotation|of|the|test|check|is|n|a"
    r"|hz|гц|min(ute?o?)?s?|мин|s(ec(ond)?s?)?|d[aeiou]?|de[lr]|della?|l[ae]?|van|intermit[a-z]+"
)
# The rest of a word after its stem, up to a word that is written on to it.
_EDGE = "(?!start|end|stop|begin|anfang)"
_ENDING = rf"(?:(?:{_EDGE}(?-i:[^\W\d_A-Z]))+|(?:{_EDGE}[^\W\d_])*)"
_JOIN = re.compile(
    r"(.*/)?\s*((edge |bad )?boundary|-99|discontinuity|new segment|(segment: *)?rec start.*"
    r"|recording (resumed|paused))\s*(/.*)?",
    re.IGNORECASE,
)
_EYES = {
    EYES_CLOSED: r"eyes? ?closed?|closed? ?eyes|augen (zu|geschlossen)|yeux fermes|ojos cerrados|occhi chiusi"
    r"|olhos fechados|ogen (dicht|gesloten)|oczy zamkniete|глаза закрыты",
    EYES_OPEN: r"eyes? ?open(ed)?|open ?eyes|augen (auf|offen|geoffnet)|yeux ouverts|ojos abiertos|occhi aperti"
    r"|olhos abertos|ogen open|oczy otwarte|глаза открыты",
}


def skipped_spans(annotations: Sequence[Annotation], words: Iterable[str]) -> Iterator[Span]:
    """The spans of the procedures to skip.

    Clinics often mark them with instants, such as `HV start`, `Photic 6 Hz` and `Post HV`, and not with a duration.
    """
    recoveries = [note.onset for note in annotations if _is_recovery(note.text)]
    for procedure in _procedures(words):
        marks = sorted((note, role) for note in annotations if (role := _role(note, procedure)) not in ("", "remark"))
        spans = [(note.onset, note.onset + note.duration) for note, _ in marks]
        instants = [(note.onset, role) for note, role in marks if role != "stretch"]
        if procedure.stems == _HYPERVENTILATION.stems:
            instants = _with_recoveries(instants, recoveries)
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
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", _unaccented(text))
    return re.findall(r"[^\W\d_]+", spaced.lower())


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))


def _is_recovery(text: str) -> bool:
    if not _RECOVERY.search(_unaccented(text).lower()):
        return False
    return all(_RECOVERY.fullmatch(word) or _FILLERS.fullmatch(word) for word in _words(text))


def _with_recoveries(marks: list[tuple[float, str]], recoveries: Iterable[float]) -> list[tuple[float, str]]:
    """A bare `recovery` ends the hyperventilation that is going on, and otherwise says nothing."""
    for onset in sorted(recoveries):
        time, role = max((mark for mark in marks if mark[0] < onset), default=(-math.inf, "end"))
        if role != "end" and onset - time <= _LONGEST_SILENCE_SECONDS:
            marks = sorted([*marks, (onset, "after")])
    return marks


@cache
def _pattern(procedure: _Procedure) -> re.Pattern[str]:
    forms = [
        *(stem + _ENDING for stem in procedure.stems),
        *(rf"{short}(?![a-zа-я])" for short in procedure.abbreviations),
        *(re.escape(_unaccented(word)) for word in procedure.words),
    ]
    return re.compile(rf"(?<![a-zа-я])(?:post|start|end|stop)?({'|'.join(forms)})", re.IGNORECASE)


def _role(note: Annotation, procedure: _Procedure) -> str:
    """`stretch`, `start`, `end`, `after`, `during`, `counted`, `named` or `remark`, or nothing for another note."""
    text = _unaccented(note.text)
    if not (found := _pattern(procedure).search(text)):
        return ""
    if procedure.words == ("bad",) or note.duration > _NOTE_SECONDS:
        return "stretch"
    role = _role_in_words(text, found)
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
    if after:
        return "during"
    return "counted" if re.search(r"\d", text) else "named"


def _up_to_ends(marks: Sequence[tuple[float, str]]) -> Iterator[Span]:
    for (first, opening), (last, closing) in pairwise(marks):
        if closing == "end" and (opening == "start" or (opening != "end" and last - first <= _LONGEST_SILENCE_SECONDS)):
            yield first, last


def _between_marks(marks: Sequence[tuple[float, str]], procedure: _Procedure) -> Iterator[Span]:
    opened: Span | None = None
    latest = -math.inf
    # `HV 1` is the first minute of three, whereas each rate of flashes has a mark of its own.
    openers = ("named", "counted") if procedure.stems == _HYPERVENTILATION.stems else ("named",)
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
        elif role == "start" or (role in openers and not opened and math.isfinite(procedure.seconds)):
            opened = first, onset + procedure.seconds
        else:
            opened = first, max(last, onset)
        latest = onset
    if opened:
        yield opened
