"""BrainVision: a header, a data file and a marker file. MNE reads them, once it is settled which belong together."""

import re
from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np

from eegdx.core.errors import RecordingError
from eegdx.data.reading.fif import stated_filters
from eegdx.data.reading.source import (
    Annotation,
    Channel,
    Header,
    Piece,
    Samples,
    Source,
    check_content,
    check_size,
    companion,
    days_since_1970,
    masked_words,
    voltage_unit,
)

_MAX_HEADER_BYTES = 2**24


class BrainVision(Source):
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            # Undecodable bytes are kept, so that a Latin-1 micro sign is still seen to be one.
            text = file.read(_MAX_HEADER_BYTES).decode(errors="surrogateescape")
        if not _entry(text, "NumberOfChannels"):
            raise RecordingError("The file is not a BrainVision header.")
        n_channels, interval = int(_entry(text, "NumberOfChannels")), float(_entry(text, "SamplingInterval"))
        sfreq, claimed = 1e6 / interval if interval else 0, int(_entry(text, "DataPoints") or 0)
        check_size(n_channels, sfreq, claimed * interval / 1e6)

        data = companion(path, _entry(text, "DataFile"), ".eeg", "data file")
        check_content(data, "data file")
        markers = companion(path, _entry(text, "MarkerFile"), ".vmrk", "marker file")
        self._markers = markers if markers.is_symlink() or (markers.is_file() and markers.stat().st_size) else None
        if self._markers:
            check_content(markers, "marker file")
        self.files = (path, data, markers) if self._markers else (path, data)
        overrides = {"data_fname": str(data.absolute()), "marker_fname": False}
        self._raw = mne.io.read_raw_brainvision(path, overrides=overrides, verbose="error")
        check_size(n_channels, sfreq, self._raw.duration)
        if _entry(text, "DataOrientation") == "VECTORIZED" and claimed not in (0, self._raw.n_times):
            raise RecordingError("The data file is cut short. It holds one channel after another, so none is in place.")

        rows = [_entry(text, f"Ch{number + 1}").split(",") for number in range(n_channels)]
        # The format defines a missing unit as microvolts.
        channels = tuple(Channel(row[0], voltage_unit("".join(row[3:4]) or "uV"), sfreq) for row in rows)
        equipment = masked_words(re.findall(r"(?im)^(?:; *Data created.*|.*Recorder.*|Amplifier.*)", text))
        duration, prefilter = float(self._raw.n_times / sfreq), stated_filters(self._raw.info)
        self.header = Header("BrainVision", channels, duration, self._date(), equipment, prefilter)

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        to_volts = np.array([self._raw.info["chs"][index]["range"] for index in channels])
        samples: Samples = self._raw.get_data(list(channels), start, stop, verbose="error") / to_volts[:, None]
        return samples

    def annotations(self) -> list[Annotation]:
        if not self._markers:
            return []
        with mne.use_log_level("error"):
            notes = mne.read_annotations(self._markers, self._raw.info["sfreq"])
        return list(map(Annotation, notes.onset, notes.duration, notes.description))

    def pieces(self) -> list[Piece]:
        joins = ("New Segment/", "DC Correction/")
        return self._cut_at(note.onset for note in self.annotations() if note.text.startswith(joins))

    def _date(self) -> int | None:
        markers = self._markers.read_bytes() if self._markers else b""
        match = re.search(rb"=New Segment,.*,(\d{4})(\d\d)(\d\d)\d{12}", markers)
        return days_since_1970(*map(int, match.groups())) if match else None


def _entry(text: str, key: str) -> str:
    match = re.search(rf"^{key} *=(.*)", text, re.MULTILINE | re.IGNORECASE)
    return match[1].strip() if match else ""
