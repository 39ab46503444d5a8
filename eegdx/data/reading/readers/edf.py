"""EDF and BDF, with their + variants.

MNE's reader misreads units, hides pauses, upsamples to the fastest channel and parses the patient fields, so the
records are mapped directly. Tests compare the samples with MNE's.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError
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
    is_trigger,
    masked_words,
    number_in,
    voltage_unit,
)

_SIGNAL_FIELDS = {
    "label": 16,
    "transducer": 80,
    "unit": 8,
    "physical_min": 8,
    "physical_max": 8,
    "digital_min": 8,
    "digital_max": 8,
    "filters": 80,
    "samples": 8,
}
_ANNOTATION_LIST = re.compile(rb"([+-]\d+[.,]?\d*)(?:\x15(\d*[.,]?\d+|\d+\.|))?\x14([^\0]*)")
# Nihon Kohden leaves out the zero byte that ends a list, so that the next list's time looks like a note.
_UNENDED_LIST = re.compile(rb"(?<=\x14)(?=[+-]\d+\.\d+(?:\x15[\d.]*)?\x14[^\0\x14])")
_BIOSEMI_RESUMED = 1 << 16


class Edf(Source):
    def __init__(self, path: Path, reading: Reading) -> None:
        with path.open("rb") as file:
            fixed = file.read(256).decode("latin-1")
            # The version field is no guide: some headsets put a date there.
            if not re.fullmatch(r"[\0 ]*-?\d+[\0 ]*", fixed[252:]) or len(fixed) < 256:
                raise RecordingError("The file does not start with an EDF or BDF header.")
            n_signals = int(number_in(fixed[252:]))
            check_size(n_signals)
            self._offset = 256 * (n_signals + 1)
            if path.stat().st_size <= self._offset:
                raise RecordingError("The file is cut short before its first sample.")
            self._fields = {
                name: [file.read(width).decode("latin-1").strip("\0 ") for _ in range(n_signals)]
                for name, width in _SIGNAL_FIELDS.items()
            }
        self.files = (path,)
        self._encoding = reading.event_encoding
        says_bdf = "BIOSEMI" in fixed[:8].upper() or fixed[192:].startswith(("24BIT", "BDF"))
        self._width = 3 if says_bdf or (path.suffix.lower() == ".bdf" and not fixed.startswith("0")) else 2
        self._has_pauses = fixed[195:197] == "+D"
        self._seconds = number_in(fixed[244:252])
        counts = [int(number_in(text)) for text in self._fields["samples"]]
        labels = self._fields["label"]
        self._texts = [i for i, label in enumerate(labels) if re.fullmatch("(?i)[eb]df annotations?", label)]
        self._signals = [i for i in range(n_signals) if i not in self._texts]
        if not self._signals:
            raise RecordingError("The file holds annotations and no signal.")
        if not self._seconds > 0 or min(counts) < 0 or not max(counts):
            raise RecordingError("The header claims records without length or without samples.")
        channels = tuple(
            Channel(labels[i], voltage_unit(self._fields["unit"][i]), round(counts[i] / self._seconds, 9))
            for i in self._signals
        )
        self._edges = np.cumsum([0, *counts]) * self._width
        # The count in the header is -1 in a recording that was never closed, and too high in one that was cut short.
        self._n_records = int((path.stat().st_size - self._offset) // self._edges[-1])
        stated = int(match[0]) if (match := re.match(r" *\d+", fixed[236:244])) else 0
        claimed = max(stated, self._n_records) * self._seconds
        check_size(len(channels), max(channel.sfreq for channel in channels), claimed)
        if not self._n_records:
            raise RecordingError("The file is cut short before the end of its first record.")
        self.header = Header(
            "EDF" if self._width == 2 else "BDF",
            channels,
            self._n_records * self._seconds,
            _start_date(fixed),
            masked_words([_equipment(fixed), *(self._fields["transducer"][i] for i in self._signals)]),
            masked_words(re.sub(r"\s*:\s*", ":", self._fields["filters"][i]) for i in self._signals),
        )

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        per_record = round(self.sfreq(channels) * self._seconds)
        first, last = start // per_record, -(-stop // per_record)
        records = self._records()[first:last]
        samples = np.empty((len(channels), len(records) * per_record))
        for row, channel in zip(samples, channels, strict=True):
            values = self._physical(records, self._signals[channel])
            if len(values) != len(row):
                from scipy.signal import resample_poly  # Slow to import, and seldom needed.

                values = resample_poly(values, len(row), len(values), padtype="line")
            row[:] = values
        return samples[:, start - first * per_record : stop - first * per_record]

    def annotations(self) -> list[Annotation]:
        found = [
            Annotation(number_in(onset.decode()), number_in(duration.decode() or "0"), event_name(text, self._encoding))
            for signal in self._texts
            for record in self._bytes(self._records(), signal)
            for onset, duration, texts in _ANNOTATION_LIST.findall(_UNENDED_LIST.sub(b"\0", record.tobytes()))
            for text in texts.split(b"\x14")
            if text
        ]
        origin = self._record_onset(self._bytes(self._records(), self._texts[0])[0]) if found else None
        return [note._replace(onset=note.onset - (origin or 0)) for note in found]

    def pieces(self) -> list[Piece]:
        if not self._has_pauses or not self._texts:
            return self._cut_at(self._resumptions())
        onsets = np.array([self._record_onset(r) for r in self._bytes(self._records(), self._texts[0])], dtype=float)
        if np.isnan(onsets).mean() > 0.5:
            raise RecordingError("The file says that it has pauses, but not when each record starts.")
        # A record whose time is flawed is taken to follow the one before. Any pause then shows at the next.
        for record in np.flatnonzero(np.isnan(onsets)):
            onsets[record] = onsets[record - 1] + self._seconds if record else 0
        half_sample = 0.5 / max(channel.sfreq for channel in self.header.channels)
        firsts = [0, *np.flatnonzero(np.abs(np.diff(onsets) - self._seconds) > half_sample) + 1]
        return [
            Piece(onsets[first] - onsets[0], first * self._seconds, last * self._seconds)
            for first, last in zip(firsts, [*firsts[1:], self._n_records], strict=True)
        ]

    def _trigger_codes(self, channel: int) -> Samples | None:
        signal = self._signals[channel]
        if not is_trigger(self._fields["label"][signal]):
            return None
        if not self._is_status(signal):
            return self._physical(self._records(), signal).round()
        codes = self._digital(self._records(), signal) & 0xFFFF
        # Trigger lines with nothing plugged in stay high.
        return (codes & ~(np.bitwise_and.reduce(codes) & 0xFF00)).astype(float)

    def _is_status(self, signal: int) -> bool:
        """BioSemi's channel, whose low 16 bits are triggers and whose others are the amplifier's state."""
        fields = {name: column[signal] for name, column in self._fields.items()}
        unscaled = fields["physical_max"] == fields["digital_max"] or fields["unit"] == "Boolean"
        return self._width == 3 and fields["label"].lower() == "status" and (unscaled or "Trig" in fields["transducer"])

    def _resumptions(self) -> list[float]:
        """Where BioSemi went on saving after a pause."""
        found: list[float] = []
        for signal in filter(self._is_status, self._signals):
            flags = self._digital(self._records(), signal) & _BIOSEMI_RESUMED
            found += ((np.flatnonzero(np.diff(flags) > 0) + 1) * self.header.duration / len(flags)).tolist()
        self.corrections = ("pauses",) if found else ()
        return found

    def _records(self) -> NDArray[np.uint8]:
        return np.asarray(np.memmap(self.files[0], np.uint8, "r", self._offset, (self._n_records, self._edges[-1])))

    def _bytes(self, records: NDArray[np.uint8], signal: int) -> NDArray[np.uint8]:
        return records[:, self._edges[signal] : self._edges[signal + 1]]

    def _digital(self, records: NDArray[np.uint8], signal: int) -> NDArray[np.int32]:
        stored = self._bytes(records, signal).reshape(-1, self._width)
        # Placed in the high bytes of a 32-bit word, 16 and 24 bits alike keep their sign.
        words = np.zeros((len(stored), 4), np.uint8)
        words[:, -self._width :] = stored
        return words.view("<i4").ravel() >> (32 - 8 * self._width)

    def _physical(self, records: NDArray[np.uint8], signal: int) -> Samples:
        low, high, digital_low, digital_high = (
            number_in(self._fields[name][signal])
            for name in ("physical_min", "physical_max", "digital_min", "digital_max")
        )
        gain = (high - low) / (digital_high - digital_low) if digital_high != digital_low else 0.0
        return (self._digital(records, signal) - digital_low) * gain + low

    @staticmethod
    def _record_onset(record: NDArray[np.uint8]) -> float | None:
        match = _ANNOTATION_LIST.match(record.tobytes())
        return number_in(match[1].decode()) if match and match[3].startswith(b"\x14") else None


def _equipment(fixed: str) -> str:
    """The header's equipment text.

    In EDF+ it follows the date and the codes of the investigation and the technician. In plain EDF the whole field is
    free text.
    """
    text = fixed[88:168]
    return " ".join(text.split()[4:]) if text.startswith("Startdate") else text


def _start_date(fixed: str) -> int | None:
    match = re.fullmatch(r"([ \d]\d)\D([ \d]\d)\D([ \d]\d)", fixed[168:176])
    # The first day that the format can hold stands for a date that was removed.
    if not match or match[0] == "01.01.85":
        return None
    day, month, year = map(int, match.groups())
    return days_since_1970(year + (1900 if year >= 85 else 2000), month, day)
