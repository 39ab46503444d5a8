"""What signal tables and arrays share: all their samples are in memory, and they state little else."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegdx.data.reading.readers.clock import Timing
from eegdx.data.reading.source import (
    OTHER_UNIT,
    Annotation,
    Channel,
    Header,
    Piece,
    Samples,
    Source,
    check_size,
    is_trigger,
    voltage_unit,
)

_UNIT = re.compile(r"[(\[_ ]([^\W\d_]?v|(?:micro|milli)?volts?)[)\]]?$", re.IGNORECASE)


class Matrix(Source):
    """`samples` are channels by time. Channels without labels are numbered from 1."""

    def __init__(
        self,
        path: Path,
        file_format: str,
        samples: NDArray[Any],
        labels: Sequence[str] | None,
        timing: Timing,
        notes: Sequence[Annotation] = (),
    ) -> None:
        self.files, self._samples, self._timing, self._notes = (path,), samples, timing, notes
        duration = samples.shape[1] / timing.sfreq
        check_size(len(samples), timing.sfreq, duration)
        labels = labels or [str(number + 1) for number in range(len(samples))]
        self.header = Header(file_format, tuple(Channel(a, _unit_in(a), timing.sfreq) for a in labels), duration)

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        return np.ascontiguousarray(self._samples[list(channels), start:stop], dtype=float)

    def annotations(self) -> list[Annotation]:
        return self.on_the_clock(self._notes)

    def pieces(self) -> list[Piece]:
        starts = [(0.0, 0.0), *((sample / self._timing.sfreq, onset) for sample, onset in self._timing.resumes)]
        stops = [*(start for start, _ in starts[1:]), self.header.duration]
        return [Piece(onset, start, stop) for (start, onset), stop in zip(starts, stops, strict=True)]

    def _trigger_codes(self, channel: int) -> Samples | None:
        return np.asarray(self._samples[channel], float) if is_trigger(self.header.channels[channel].label) else None


def _unit_in(label: str) -> str:
    """As in `Fp1 (uV)`. In `Fp1_AV` the last letters are the reference."""
    unit = voltage_unit(match[1]) if (match := _UNIT.search(label)) else ""
    return "" if unit == OTHER_UNIT else unit
