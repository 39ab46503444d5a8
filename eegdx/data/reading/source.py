"""What the reader of every format provides, and the sizes beyond which a header is not believed."""

import filecmp
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from statistics import mode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError
from eegdx.core.files import digest

Samples = NDArray[np.float64]
"""Channels by time."""

OTHER_UNIT = "other"

MAX_CHANNELS = 2048
MAX_SFREQ = 100_000
MAX_DAYS = 14
MAX_VALUES = 10**11

_MOMENT = re.compile(r"\b\d{1,4}([-./])(\d\d?|[a-z]{3})\1\d{2,4}\b|\b\d\d?:\d\d(:\d\d)?\b|\0")


class Channel(NamedTuple):
    """`unit` is V, mV, uV, nV or `OTHER_UNIT`, or empty if the file gives none."""

    label: str
    unit: str
    sfreq: float
    is_eeg: bool = True
    is_bad: bool = False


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
    """An open file. Opening reads no samples."""

    header: Header
    files: tuple[Path, ...]

    @abstractmethod
    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        """Samples in each channel's own unit, counted at the commonest rate of these channels."""

    @abstractmethod
    def annotations(self) -> list[Annotation]: ...

    @abstractmethod
    def pieces(self) -> list[Piece]: ...

    def sfreq(self, channels: Sequence[int]) -> float:
        return mode(self.header.channels[index].sfreq for index in channels)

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


def check_content(path: Path, role: str = "file") -> None:
    """Name the cause when a file stands only in place of its content."""
    if not path.exists():
        if path.is_symlink():
            raise RecordingError(f"The {role} is a link to nothing. In a git-annex or DataLad dataset, get it first.")
        raise RecordingError(f"The {role} does not exist.")
    if not path.is_file():
        raise RecordingError(f"The {role} is a folder or a device.")
    with path.open("rb") as file:
        start = file.read(200)
    if not start:
        raise RecordingError(f"The {role} is empty.")
    if start.startswith(b"version https://git-lfs"):
        raise RecordingError(f"The {role} is a Git LFS pointer. Fetch its content with `git lfs pull`.")
    if b"annex/objects/" in start:
        raise RecordingError(f"The {role} is a git-annex pointer. Fetch its content with `datalad get`.")


def companion(header: Path, named: str, suffix: str, role: str) -> Path:
    """The file that belongs to a header. Renaming files by hand leaves the old name inside the header."""
    stated = header.with_name(PureWindowsPath(named).name or header.stem + suffix)
    twin = header.with_suffix(stated.suffix or suffix)
    if not twin.exists() and not twin.is_symlink():
        return stated
    if stated.is_file() and not stated.samefile(twin) and not filecmp.cmp(stated, twin, shallow=False):
        raise RecordingError(
            f"The header names one {role}, and a different one has the header's own name. "
            "Correct the name inside the header, or remove the wrong file."
        )
    return twin


def voltage_unit(text: str) -> str:
    """The unit, however it is spelt. A prefix outside ASCII is a micro sign in one encoding or another."""
    text = text.strip("\0 []").lower().replace("volts", "v").replace("volt", "v")
    if not text.endswith("v"):
        return OTHER_UNIT if text else ""
    prefix = text[:-1].strip()
    known = {"": "V", "m": "mV", "milli": "mV", "u": "uV", "micro": "uV", "n": "nV", "nano": "nV"}
    return known.get(prefix, OTHER_UNIT) if prefix.isascii() else "uV"


def masked_words(texts: Iterable[object]) -> str:
    """A digest of each word but dates and times. Header text can hold names, so it is compared and never kept."""
    words = {word for text in texts for word in _MOMENT.sub(" ", str(text).casefold()).split()}
    return " ".join(sorted(digest(word)[:8] for word in words - {"x", "n/a", "none"}))


def days_since_1970(year: int, month: int, day: int) -> int | None:
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return None
