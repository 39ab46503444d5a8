"""BrainVision: a header, a data file and a marker file.

MNE's reader ignores the byte order, lacks some layouts and stops at one flawed marker, so the samples are mapped
directly. Tests compare the samples and markers with MNE's.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import mne
import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError
from eegdx.data.reading.files import check_content, companion
from eegdx.data.reading.readers.raw import stated_filters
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
    event_name,
    masked_words,
    number_in,
    voltage_unit,
)

_MAX_HEADER_BYTES = 2**24
_NUMBER_TYPES = {"INT_16": "i2", "UINT_16": "u2", "INT_32": "i4", "IEEE_FLOAT_32": "f4"}
# A name should hold no comma, but typed comments do.
_MARKER = re.compile(
    rb"(?m)^Mk\d+ *=([^,\n]*),([^,\n]*(?:, *[^, \d\n][^,\n]*)*), *(\d+(?:\.\d*)?) *(?:,([^,\n]*)|\r?$)"
)


class BrainVision(Source):
    def __init__(self, path: Path, reading: Reading) -> None:
        with path.open("rb") as file:
            # Undecodable bytes are kept, so that a Latin-1 micro sign is still seen to be one.
            self._text = file.read(_MAX_HEADER_BYTES).decode(errors="surrogateescape")
        if not self._entry("NumberOfChannels"):
            raise RecordingError("The file is not a BrainVision header.")
        if self._entry("DataType").upper().startswith("FREQUENCY"):
            raise RecordingError("The file holds spectra. Export the signal in the time domain.")
        n_channels, interval = int(self._entry("NumberOfChannels")), number_in(self._entry("SamplingInterval"))
        sfreq, claimed = 1e6 / interval if interval else 0, int(self._entry("DataPoints") or 0)
        check_size(n_channels, sfreq, claimed * interval / 1e6)

        data = companion(path, self._entry("DataFile"), ".eeg", "data file")
        check_content(data, "data file")
        markers = companion(path, self._entry("MarkerFile"), ".vmrk", "marker file")
        self._markers = markers if markers.is_symlink() or (markers.is_file() and markers.stat().st_size) else None
        if self._markers:
            check_content(markers, "marker file")
        self.files = (path, data, markers) if self._markers else (path, data)
        self._encoding, self._n_channels, self._sfreq = reading.event_encoding, n_channels, sfreq
        self._by_channel = self._entry("DataOrientation").upper() == "VECTORIZED"
        self._is_big_endian = self._entry("UseBigEndianOrder").upper() == "YES"
        self.corrections = ("byte order",) if self._is_big_endian else ()
        n_times = self._stored.shape[1]
        check_size(n_channels, sfreq, n_times / sfreq)
        if self._by_channel and claimed not in (0, n_times):
            raise RecordingError(
                "The data file is cut short. It stores one channel after another, so none can be located."
            )

        rows = [(self._entry(f"Ch{number + 1}") + ",,,").split(",") for number in range(n_channels)]
        # The format defines a missing resolution as 1, and a missing unit as microvolts.
        self._resolutions = np.array([number_in(row[2].strip() or "1") for row in rows])
        channels = tuple(Channel(row[0], voltage_unit(row[3] or "uV"), sfreq, reference=row[1]) for row in rows)
        equipment = masked_words(re.findall(r"(?im)^(?:; *Data created.*|.*Recorder.*|Amplifier.*)", self._text))
        self.header = Header("BrainVision", channels, n_times / sfreq, self._date(), equipment, self._filters())

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        chosen = list(channels)
        return np.ascontiguousarray(self._stored[:, start:stop][chosen] * self._resolutions[chosen, None])

    def annotations(self) -> list[Annotation]:
        found = [
            Annotation(
                (float(position) - 1) / self._sfreq,
                int(length) / self._sfreq if length.strip().isdigit() else 0.0,
                event_name(kind + b"/" + name, self._encoding).replace(r"\1", ","),
            )
            for kind, name, position, length in _MARKER.findall(self._markers.read_bytes() if self._markers else b"")
        ]
        return [note for note in found if note.onset > 0 or not note.text.startswith("New Segment/")]

    def pieces(self) -> list[Piece]:
        joins = ("New Segment/", "DC Correction/")
        return self._cut_at(note.onset for note in self.annotations() if note.text.startswith(joins))

    @cached_property
    def _stored(self) -> NDArray[Any]:
        if self._entry("DataFormat").upper() == "ASCII":
            return self._from_text()
        kind = self._entry("BinaryFormat").upper()
        if kind not in _NUMBER_TYPES:
            raise RecordingError(f"The header's BinaryFormat is none of {', '.join(_NUMBER_TYPES)}.")
        dtype = np.dtype((">" if self._is_big_endian else "<") + _NUMBER_TYPES[kind])
        offset = int(self._entry("DataOffset") or 0)
        shape = self._n_channels, (self.files[1].stat().st_size - offset) // (dtype.itemsize * self._n_channels)
        return np.asarray(np.memmap(self.files[1], dtype, "r", offset, shape, "C" if self._by_channel else "F"))

    def _from_text(self) -> Samples:
        lines = self.files[1].read_text("latin-1").splitlines()[int(self._entry("SkipLines") or 0) :]
        comma = "." if self._entry("DecimalSymbol") == "," else " "
        rows = [cells for line in lines if (cells := line.replace(",", comma).split())]
        # Counted from the end, since the names in the columns to skip can hold spaces.
        width = min(map(len, rows)) - int(self._entry("SkipColumns") or 0) if self._by_channel else self._n_channels
        values = np.array([row[-width:] for row in rows if len(row) >= width], float)
        if self._by_channel and len(values) != self._n_channels:
            raise RecordingError("The data file does not hold a line of text for each channel.")
        return values if self._by_channel else values.T

    def _entry(self, key: str) -> str:
        match = re.search(rf"^{key} *=(.*)", self._text, re.MULTILINE | re.IGNORECASE)
        return match[1].strip() if match else ""

    def _filters(self) -> str:
        """The filters that MNE finds in the header's comment. If that fails, the file is still read."""
        layout = {"data_format": "BINARY", "binary_format": "INT_16", "data_orientation": "MULTIPLEXED"}
        overrides = {"data_fname": str(self.files[1].absolute()), "marker_fname": False, **layout}
        with suppress(Exception):
            return stated_filters(mne.io.read_raw_brainvision(self.files[0], overrides=overrides, verbose="error").info)
        return ""

    def _date(self) -> int | None:
        markers = self._markers.read_bytes() if self._markers else b""
        match = re.search(rb"=New Segment,.*,(\d{4})(\d\d)(\d\d)\d{12}", markers)
        return days_since_1970(*map(int, match.groups())) if match else None
