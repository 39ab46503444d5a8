"""How signal files are to be understood."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from eegdx.core.config.settings import EXECUTION
from eegdx.core.errors import UserError, require

Unit = Literal["V", "mV", "uV", "nV"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which channels to take from a file, and how.

    Args:
        channels: The study's electrodes, or its bipolar pairs, in order. Null takes the scalp channels that most
            recordings have.
        channel_map: Maps a file's channel name to its electrode, as in `EEG_1: Fp1`, or to `ignore`. `T4#2` is the
            second channel called T4.
        montage: The MNE montage that names and places the electrodes. By default 10-05, or the EGI net of the names.
        units: The unit of the numbers in files whose own unit is blank, or gives amplitudes that are implausible.
        skip_annotations: Stretches are left out if a word of their annotation starts with one of these, in any case.
        sfreq: The sampling rate, in Hz, of signal tables and arrays that state none.
        encoding: The encoding of tables and event names that are not in Unicode, such as cp1251.
        review: The filled-in sheet of a review by eye, or a list of them: recordings to exclude, bad channels and bad
            stretches. `audit` writes a blank one as private/review.csv and review.xlsx. A study's sheet is not
            applied to new files.
    """

    channels: tuple[str, ...] | None = None
    channel_map: dict[str, str] = field(default_factory=dict)
    montage: str | None = None
    units: Unit | None = None
    skip_annotations: tuple[str, ...] = ("bad", "hyperventilation", "hv", "photic")
    sfreq: float | None = None
    # What it changes shows in the labels, the columns and the stretches that are read.
    encoding: str | None = field(default=None, metadata=EXECUTION)
    # What it changes shows in the recordings that are used, and in their marks.
    review: tuple[str, ...] | str | None = field(default=None, metadata=EXECUTION)

    def __post_init__(self) -> None:
        if self.channels is not None and not self.channels:
            raise UserError("data.channels is empty. List the electrodes to use, or leave the setting out.")
        if not all(word.strip() for word in self.skip_annotations):
            raise UserError("data.skip_annotations holds an empty word, which would match everything. Remove it.")
        require("data.sfreq", self.sfreq, self.sfreq is None or 0 < self.sfreq < float("inf"), "a rate above 0, in Hz")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            require("data.encoding", self.encoding, False, "an encoding such as cp1250, cp1251, cp1252 or shift_jis")

    @property
    def review_paths(self) -> tuple[Path, ...]:
        paths = self.review if isinstance(self.review, tuple | list) else (self.review,)
        return tuple(Path(path).expanduser() for path in paths if path)

    @property
    def event_encoding(self) -> str:
        """The encoding of event names.

        Latin-1 can decode any bytes, so by default a name never makes a file unreadable.
        """
        return self.encoding or "latin_1"
