"""What the reader of every format provides, and the sizes beyond which a header is not believed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError
from eegdx.core.io.files import digest
from eegdx.data.tables.text import decoded

Samples = NDArray[np.float64]
"""Channels by time."""

OTHER_UNIT = "other"

MAX_CHANNELS = 2048
MAX_SFREQ = 100_000
MAX_DAYS = 14
MAX_VALUES = 10**11

_TRIGGER = re.compile(
    r"(eeg\.)?(status|trig(ger)?s?|trg|sti ?\d+|stim|events?|markers?( ?channel|\d|valueint)?|elements|annotations)",
    re.IGNORECASE,
)
_MOMENT = re.compile(r"\b\d{1,4}([-./])(\d\d?|[a-z]{3})\1\d{2,4}\b|\b\d\d?:\d\d(:\d\d)?\b|\0")


class Channel(NamedTuple):
    """`unit` is V, mV, uV, nV or `OTHER_UNIT`, or empty if the file gives none.

    `reference` is for formats that state it apart from the label.
    """

    label: str
    unit: str
    sfreq: float
    is_eeg: bool = True
    is_bad: bool = False
    reference: str = ""


class Annotation(NamedTuple):
    onset: float
    duration: float
    text: str


class Piece(NamedTuple):
    """Seconds `start` to `stop` of the stored samples were recorded in one go, from `onset` on the file's clock."""

    onset: float
    start: float
    stop: float


@dataclass(frozen=True)
class Header:
    """All that is taken from a file's header; nothing about the patient. The date is in days since 1970.

    `equipment` and `prefilter` come from `masked_words`.
    """

    file_format: str
    channels: tuple[Channel, ...]
    duration: float
    recording_date: int | None = None
    equipment: str = ""
    prefilter: str = ""


class Source(ABC):
    """An open file. Opening reads no samples, unless they are text or a bare array."""

    header: Header
    files: tuple[Path, ...]
    corrections: tuple[str, ...] = ()
    """See `CleanRecording.marks`."""
    event_delay: float = 0.0
    """Seconds from an annotation to its event, in a file of trials whose annotations mark their starts."""

    @abstractmethod
    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        """Samples in each channel's own unit, counted at the commonest rate of these channels."""

    @abstractmethod
    def annotations(self) -> list[Annotation]: ...

    @abstractmethod
    def pieces(self) -> list[Piece]: ...

    def sfreq(self, channels: Sequence[int]) -> float:
        return mode(self.header.channels[index].sfreq for index in channels)

    def triggers(self) -> list[Annotation]:
        """An instant wherever a trigger channel changes to a code other than 0, named by that code."""
        found = []
        for index, channel in enumerate(self.header.channels):
            if (codes := self._trigger_codes(index)) is not None:
                codes = np.nan_to_num(codes)
                changes = np.flatnonzero((np.diff(codes, prepend=0) != 0) & (codes != 0)).tolist()
                found += [Annotation(sample / channel.sfreq, 0.0, f"{codes[sample]:.15g}") for sample in changes]
        return self.on_the_clock(found)

    def _trigger_codes(self, channel: int) -> Samples | None:
        return None

    def on_the_clock(self, notes: Sequence[Annotation]) -> list[Annotation]:
        """From seconds of the stored samples to the file's clock, which runs on through pauses."""
        pieces = self.pieces() if notes else []
        places = np.searchsorted([piece.start for piece in pieces], [note.onset for note in notes], "right") - 1
        return [
            note._replace(onset=note.onset + pieces[place].onset - pieces[place].start)
            for note, place in zip(notes, places, strict=True)
        ]

    def _cut_at(self, joins: Iterable[float]) -> list[Piece]:
        edges = sorted({0.0, self.header.duration, *(join for join in joins if 0 < join < self.header.duration)})
        return [Piece(start, start, stop) for start, stop in pairwise(edges)]


def check_size(n_channels: int, sfreq: float = 1, seconds: float = 0) -> None:
    """Refuse what a header claims before anything of that size is allocated."""
    claims = (
        (1 <= n_channels <= MAX_CHANNELS, f"{n_channels:,} channels; the limits are 1 and {MAX_CHANNELS:,}"),
        (0 < sfreq <= MAX_SFREQ, f"a sampling rate of {sfreq:g} Hz; it must be positive and at most {MAX_SFREQ:,} Hz"),
        (0 <= seconds <= MAX_DAYS * 86400, f"a length of {seconds / 86400:,.0f} days; the limit is {MAX_DAYS}"),
        (n_channels * sfreq * seconds <= MAX_VALUES, f"more values than the limit of {MAX_VALUES:,}"),
    )
    for believable, claim in claims:
        if not believable:
            raise RecordingError(f"The header claims {claim}.")


def number_in(text: str) -> float:
    """Parse a header's number, which may have zero padding, leftover text after that, or a decimal comma."""
    return float(text.strip("\0 ").partition("\0")[0].replace(",", "."))


@lru_cache(4096)
def event_name(content: bytes, encoding: str) -> str:
    return decoded(content, encoding)


def is_trigger(label: str) -> bool:
    return bool(_TRIGGER.fullmatch(label.strip()))


def voltage_unit(text: str) -> str:
    """The unit, however it is spelt. A prefix outside ASCII is a micro sign in one encoding or another."""
    text = text.strip("\0 []").lower().replace("volts", "v").replace("volt", "v")
    if not text.endswith("v"):
        return OTHER_UNIT if text else ""
    prefix = text[:-1].strip()
    known = {"": "V", "m": "mV", "milli": "mV", "u": "uV", "micro": "uV", "n": "nV", "nano": "nV"}
    return known.get(prefix, OTHER_UNIT) if prefix.isascii() else "uV"


def masked_words(texts: Iterable[object]) -> str:
    """Hash each word except dates and times.

    Header text can hold people's names, so it is compared but never stored.
    """
    words = {word for text in texts for word in _MOMENT.sub(" ", str(text).casefold()).split()}
    return " ".join(sorted(digest(word)[:8] for word in words - {"x", "n/a", "none"}))


def days_since_1970(year: int, month: int, day: int) -> int | None:
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return None
