"""Neuroscan's continuous files, which share the suffix `.cnt` with ANT Neuro's.

MNE's reader cannot tell 16 bits from 32 in many real files, and stops at an accent in the patient's name, at a file
that is cut short and at a rejected block with no end. So the samples are mapped directly. Tests compare the samples and
events with MNE's.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError
from eegdx.data.reading.readers.ant import Ant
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


def _record(size: int, **fields: tuple[int, str]) -> np.dtype[Any]:
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "offsets": offsets, "formats": formats, "itemsize": size})


_SETUP = _record(
    900,
    date=(225, "S10"),
    n_channels=(370, "<u2"),
    sfreq=(376, "<u2"),
    has_low_pass=(438, "u1"),
    has_high_pass=(439, "u1"),
    n_times=(864, "<i4"),
    high_pass=(869, "<f4"),
    low_pass=(875, "<f4"),
    event_table=(886, "<u4"),
    block_bytes=(894, "<i4"),
)
_ELECTRODE = _record(
    75,
    label=(0, "S10"),
    bad_in_old_versions=(4, "u1"),
    bad=(14, "u1"),
    baseline=(47, "<i2"),
    sensitivity=(59, "<f4"),
    calibration=(71, "<f4"),
)
_EVENT_BYTES = {1: 8, 2: 19, 3: 19}
_REJECT, _ACCEPT, _PAUSE = 0xC, 0xD, 0xE
_LARGEST_FILE = 2**32
_FRAMES_FOR_WIDTH = 4096


def open_cnt(path: Path, reading: Reading) -> Source:
    """The first bytes decide, since ANT's library can end the process on a file that is not ANT's."""
    with path.open("rb") as file:
        is_ant = file.read(4) in (b"RIFF", b"RF64")
    return Ant(path) if is_ant else Neuroscan(path)


class Neuroscan(Source):
    def __init__(self, path: Path) -> None:
        self.files, size = (path,), path.stat().st_size
        if size >= _LARGEST_FILE:
            raise RecordingError("A Neuroscan header cannot describe a file of 4 GB or more. Export it as EDF.")
        setup = np.fromfile(path, _SETUP, 1)[0]
        n_channels, self._sfreq = int(setup["n_channels"]), float(setup["sfreq"])
        check_size(n_channels, self._sfreq)
        self._electrodes = np.fromfile(path, _ELECTRODE, n_channels, offset=_SETUP.itemsize)
        self._start = _SETUP.itemsize + n_channels * _ELECTRODE.itemsize
        # A recording that was broken off has no event table.
        self._end = int(setup["event_table"]) if self._start < setup["event_table"] <= size else size
        content = np.memmap(path, "u1", "r", self._start, self._end - self._start)
        claimed, block_bytes = max(int(setup["n_times"]), 0), int(setup["block_bytes"])
        width = _sample_bytes(content, n_channels, claimed, block_bytes)
        self._frame_bytes = n_channels * width
        self._blocks = _blocks(content, n_channels, width, block_bytes)
        n_stored = len(self._blocks) * self._blocks.shape[2]
        duration = min(claimed or n_stored, n_stored) / self._sfreq
        check_size(n_channels, self._sfreq, duration)
        channels = tuple(_channel(electrode, self._sfreq) for electrode in self._electrodes)
        self.header = Header("Neuroscan", channels, duration, _date(setup["date"]), "", _filters(setup))

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        chosen, length = list(channels), self._blocks.shape[2]
        blocks = self._blocks[start // length : -(-stop // length), chosen]
        counts = blocks.swapaxes(0, 1).reshape(len(chosen), -1)[:, start % length :][:, : stop - start]
        electrodes = self._electrodes[chosen, None]
        microvolts = electrodes["sensitivity"].astype(float) * electrodes["calibration"] / 204.8
        return np.ascontiguousarray((counts - electrodes["baseline"].astype(float)) * microvolts)

    def annotations(self) -> list[Annotation]:
        events, end = self._events(), self.header.duration
        notes = []
        for place, (onset, mark, name) in enumerate(events):
            if mark == _REJECT:
                accepted = next((time for time, later, _ in events[place:] if later == _ACCEPT), end)
                notes.append(Annotation(onset, min(accepted, end) - onset, f"BAD_{name}"))
            elif mark != _ACCEPT:
                notes.append(Annotation(onset, 0.0, name))
        return notes

    def pieces(self) -> list[Piece]:
        # An event is dated to the sample before its place in the file, and a pause follows that sample.
        joins = (round(onset * self._sfreq) + 1 for onset, mark, _ in self._events() if mark == _PAUSE and onset)
        return self._cut_at(join / self._sfreq for join in joins)

    def _events(self) -> list[tuple[float, int, str]]:
        """Each event's onset, its mark for accepting, rejecting or pausing, and its name as MNE gives it."""
        with self.files[0].open("rb") as file:
            file.seek(self._end)
            kind, length = struct.unpack("<BI4x", file.read(9).ljust(9, b"\0"))
            if kind not in _EVENT_BYTES:
                return []
            table = file.read(min(length, self.files[0].stat().st_size))
        events = []
        for at in range(0, len(table) - _EVENT_BYTES[kind] + 1, _EVENT_BYTES[kind]):
            stimulus, key, flags, position = struct.unpack_from("<HBBI", table, at)
            sample = position if kind == 3 else (position - self._start) // self._frame_bytes
            mark, button = divmod(flags, 16)
            name = f"KeyPad Response {button}" if button else f"Keyboard Response {key}" if key else str(stimulus)
            events.append((max(sample - 1, 0) / self._sfreq, mark, name))
        return [event for event in events if event[0] < self.header.duration]


def _blocks(content: NDArray[np.uint8], n_channels: int, width: int, block_bytes: int) -> NDArray[Any]:
    """Blocks by channels by samples. Old amplifiers wrote many samples of a channel in a row, and later ones one."""
    length = max(block_bytes // width, 1)
    whole = len(content) - len(content) % (n_channels * length * width)
    return np.asarray(content[:whole]).view(f"<i{width}").reshape(-1, n_channels, length)


def _sample_bytes(content: NDArray[np.uint8], n_channels: int, claimed: int, block_bytes: int) -> int:
    """The header does not state it, and its count of samples is often 0 or stale."""
    # A file of 32 bits that is cut in half has the size of a whole one of 16, so only this size settles the matter.
    if len(content) == 4 * n_channels * claimed:
        return 4
    blocks = _blocks(content, n_channels, 4, block_bytes)
    stride = max(len(blocks) // _FRAMES_FOR_WIDTH, 1)
    # The header's count may be followed by bytes that are not samples.
    blocks = blocks[: claimed // blocks.shape[2] or None]
    if blocks.shape[2] > 1:
        steps = np.diff(blocks[:_FRAMES_FOR_WIDTH].astype(float))
    else:
        steps = blocks[1::stride].astype(float) - blocks[:-1:stride]
    # Two values of 16 bits that are read as one jump by 65,536 whenever the second changes by a single count.
    changes = np.abs(steps[steps != 0])
    return 4 if changes.size and np.median(changes) < 2**15 else 2


def _channel(electrode: np.void, sfreq: float) -> Channel:
    label = electrode["label"].partition(b"\0")[0].decode("latin-1")
    # The old flag lies where a label has its fifth letter.
    is_bad = electrode["bad"] or (electrode["bad_in_old_versions"] and len(label) < 4)
    return Channel(label, "uV", sfreq, is_bad=bool(is_bad))


def _filters(setup: np.void) -> str:
    edges = {"HP": "high_pass", "LP": "low_pass"}
    return masked_words(
        f"{name}:{setup[edge]:g}" for name, edge in edges.items() if setup[f"has_{edge}"] and setup[edge] > 0
    )


def _date(text: bytes) -> int | None:
    for pattern in ("%m/%d/%y", "%m/%d/%Y"):
        with suppress(ValueError):
            day = datetime.strptime(text.partition(b"\0")[0].decode("latin-1"), pattern)
            return days_since_1970(day.year, day.month, day.day)
    return None
