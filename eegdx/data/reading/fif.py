"""MNE's own format."""

from collections.abc import Sequence
from pathlib import Path

import mne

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
)


def stated_filters(info: mne.Info) -> str:
    """MNE fills in 0 and half the sampling rate where a file states none."""
    high_pass, low_pass = info["highpass"], info["lowpass"]
    return masked_words(
        [f"HP:{high_pass:g}" * bool(high_pass), f"LP:{low_pass:g}" * bool(low_pass < info["sfreq"] / 2)]
    )


class Fif(Source):
    def __init__(self, path: Path) -> None:
        self._raw = mne.io.read_raw_fif(path, verbose="error")
        info = self._raw.info
        sfreq, day = float(info["sfreq"]), info["meas_date"]
        check_size(info["nchan"], sfreq, self._raw.duration)
        self.files = (path, *self._raw.filenames[1:])
        channels = tuple(
            Channel(name, "V", sfreq, kind == "eeg", name in info["bads"])
            for name, kind in zip(info["ch_names"], self._raw.get_channel_types(), strict=True)
        )
        date = days_since_1970(day.year, day.month, day.day) if day else None
        equipment = masked_words((info["device_info"] or {}).values())
        self.header = Header("FIF", channels, float(self._raw.duration), date, equipment, stated_filters(info))

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        samples: Samples = self._raw.get_data(list(channels), start, stop, verbose="error")
        return samples

    def annotations(self) -> list[Annotation]:
        notes = self._raw.annotations
        return list(map(Annotation, notes.onset - self._raw.first_time, notes.duration, notes.description))

    def pieces(self) -> list[Piece]:
        return self._cut_at(note.onset for note in self.annotations() if note.text.lower().endswith("boundary"))
