"""The formats that MNE reads as they are: its own, and those of clinical and research amplifiers."""

import io
import re
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

import mne

from eegdx.core.errors import RecordingError
from eegdx.data.reading.files import belonging_to, companion, suffix_of
from eegdx.data.reading.settings import Reading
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

_NAMES = {
    "Raw": "FIF",
    "RawNihon": "NihonKohden",
    "RawBCI2k": "BCI2000",
    "RawEximia": "Nexstim",
    "RawMff": "MFF",
}
"""Other formats are named after MNE's class. A name must be one word, because the audit compares words."""


def stated_filters(info: mne.Info) -> str:
    """MNE fills in 0 and half the sampling rate where a file states none."""
    high_pass, low_pass = info["highpass"], info["lowpass"]
    stated = {f"HP:{high_pass:g}": bool(high_pass), f"LP:{low_pass:g}": low_pass < info["sfreq"] / 2}
    return masked_words(text for text, is_stated in stated.items() if is_stated)


def mne_header(info: mne.Info, file_format: str, duration: float) -> Header:
    channels = tuple(
        Channel(name, "V", float(info["sfreq"]), kind == "eeg", name in info["bads"])
        for name, kind in zip(info["ch_names"], info.get_channel_types(), strict=True)
    )
    day = info["meas_date"]
    date = days_since_1970(day.year, day.month, day.day) if day else None
    equipment = masked_words((info["device_info"] or {}).values())
    return Header(file_format, channels, duration, date, equipment, stated_filters(info))


class MneFile(Source):
    def __init__(self, path: Path, reading: Reading) -> None:
        # Some readers print, and the standard output can be a table of predictions.
        with redirect_stdout(io.StringIO()):
            self._raw = _opened(path, reading)
        info, kind = self._raw.info, type(self._raw).__name__
        check_size(info["nchan"], info["sfreq"], self._raw.duration)
        named = [Path(name) for name in self._raw.filenames if name and Path(name).is_file()]
        beside = [file for file in belonging_to(path) if file.is_file()]
        self.files = (*beside, *(file for file in named if not any(map(file.samefile, beside))))
        self._kinds = self._raw.get_channel_types()
        self.header = mne_header(info, _NAMES.get(kind, kind.removeprefix("Raw")), float(self._raw.duration))

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        samples: Samples = self._raw.get_data(list(channels), start, stop, verbose="error")
        return samples

    def annotations(self) -> list[Annotation]:
        notes = self._raw.annotations
        return list(map(Annotation, notes.onset - self._raw.first_time, notes.duration, notes.description))

    def pieces(self) -> list[Piece]:
        return self._cut_at(note.onset for note in self.annotations() if note.text.lower().endswith("boundary"))

    def _trigger_codes(self, channel: int) -> Samples | None:
        return self.read([channel], 0, self._raw.n_times)[0] if self._kinds[channel] == "stim" else None


def _opened(path: Path, reading: Reading) -> mne.io.BaseRaw:
    suffix = suffix_of(path.name)
    if suffix == ".mefd" and not find_spec("pymef"):
        raise RecordingError("MEF3 files need the package pymef. Run `pip install pymef`.")
    if suffix == ".raw":  # The one suffix that `read_raw` does not know.
        return mne.io.read_raw_egi(path, verbose="error")
    if suffix == ".dat":  # `read_raw` would try Curry's reader first, and this one cannot read a part.
        return mne.io.read_raw_bci2k(path, preload=True, verbose="error")
    if suffix == ".lay":
        _check_data_file(path)
    options = {".data": {"ch_type": "eeg"}, ".eeg": {"encoding": reading.event_encoding}}.get(suffix, {})
    return mne.io.read_raw(path, verbose="error", **options)


def _check_data_file(layout: Path) -> None:
    """MNE opens the file that a Persyst layout names, which after renaming is none, or another person's."""
    match = re.search(r"(?im)^File *=(.*)", layout.read_text("latin-1"))
    named = match[1].strip() if match else ""
    data = companion(layout, named, ".dat", "data file")
    if not layout.with_name(Path(named).name or "none").is_file():
        raise RecordingError(
            "The layout's line `File=` does not name its data file. Write the data file's name there, without a folder."
            if data.exists()
            else "The data file does not exist."
        )
