"""ANT Neuro's files, read with the maker's library.

MNE's reader also asks for the patient's date of birth, which ends the process if the file has no such record.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from eegdx.core.errors import RecordingError
from eegdx.data.reading.source import (
    Annotation,
    Channel,
    Header,
    Piece,
    Samples,
    Source,
    check_size,
    days_since_1970,
    masked_words,
    voltage_unit,
)


class Ant(Source):
    def __init__(self, path: Path) -> None:
        if not find_spec("antio"):
            raise RecordingError("ANT Neuro's files need the package antio. Run `pip install antio`.")
        from antio import parser, read_cnt

        self.files, self._file = (path,), read_cnt(path)
        self._sfreq = float(self._file.get_sample_frequency())
        check_size(self._file.get_channel_count(), self._sfreq)
        duration = self._file.get_sample_count() / self._sfreq
        check_size(self._file.get_channel_count(), self._sfreq, duration)
        labels, units, *_ = parser.read_info(self._file)
        channels = tuple(Channel(a, voltage_unit(unit), self._sfreq) for a, unit in zip(labels, units, strict=True))
        day = parser.read_meas_date(self._file)
        date = days_since_1970(day.year, day.month, day.day) if day else None
        self.header = Header("ANT", channels, duration, date, masked_words(parser.read_device_info(self._file)))

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        return np.ascontiguousarray(self._file.get_samples_as_nparray(start, stop)[list(channels)], dtype=float)

    def annotations(self) -> list[Annotation]:
        from antio.parser import read_triggers

        onsets, lengths, texts, _, outages = read_triggers(self._file)
        marks = list(zip(onsets, lengths, texts, strict=True))
        for lost in outages["start"]:
            regained = min((sample for sample in outages["stop"] if sample >= lost), default=lost)
            marks.append((lost, regained - lost, "BAD_disconnection"))
        return sorted(Annotation(onset / self._sfreq, length / self._sfreq, text) for onset, length, text in marks)

    def pieces(self) -> list[Piece]:
        return self._cut_at(note.onset for note in self.annotations() if note.text == "BAD_disconnection")
