"""The makers' formats in which MNE's reading needs a correction."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from eegdx.core.errors import RecordingError
from eegdx.data.reading.readers.raw import MneFile
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Piece, Samples

_NEDF_BLOCK = 5
_NEXSTIM_PULSE = 1.0
"""Of a range of 50. The lines' noise is about a hundredth of this."""
_GAIN = re.compile(r"([-+]?[\d.]+(?:e[-+]?\d+)?)(|[muµn]?V|muV)", re.IGNORECASE)
_GAIN_MICROVOLTS = {"": 1.0, "muv": 1.0, "uv": 1.0, "µv": 1.0, "nv": 1e-3, "mv": 1e3, "v": 1e6}


class Nexstim(MneFile):
    """MNE gives microvolts and calls them volts. The three trigger lines are analogue."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self.header = replace(self.header, channels=tuple(ch._replace(unit="uV") for ch in self.header.channels))

    def _trigger_codes(self, channel: int) -> Samples | None:
        levels = super()._trigger_codes(channel)
        return None if levels is None else np.where(np.abs(levels) > _NEXSTIM_PULSE, channel + 1.0, 0.0)


class Nedf(MneFile):
    """MNE's reader is right only for a part that starts at one of the file's blocks, and before its last."""

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        first = max(start // _NEDF_BLOCK - 1, 0) * _NEDF_BLOCK
        return np.ascontiguousarray(super().read(channels, first, stop)[:, start - first :])


class Mef(MneFile):
    """MNE calls every channel a depth electrode, and misses pauses. MEF3 stores no types, so the labels decide."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self.header = replace(self.header, channels=tuple(ch._replace(is_eeg=True) for ch in self.header.channels))

    def pieces(self) -> list[Piece]:
        first = self.header.channels[0]
        _, counts, _, microseconds = self._raw._raw_extras[0]["session"].get_channel_toc(first.label)
        starts = (np.cumsum(counts) - counts) / first.sfreq
        onsets = (microseconds - microseconds[0]) / 1e6
        resumes = np.r_[True, np.abs(np.diff(onsets - starts)) > 1 / first.sfreq]
        stops = [*starts[resumes][1:].tolist(), self.header.duration]
        return list(map(Piece, onsets[resumes].tolist(), starts[resumes].tolist(), stops))


class Bci2000(MneFile):
    """MNE gives the stored counts, and leaves out the header's names, gains and offsets."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        with path.open("rb") as file:
            length = re.findall(rb"HeaderLen= *(\d+)", file.readline())[0]
            text = file.read(int(length) - file.tell()).decode("latin-1")
        count = self._kinds.count("eeg")
        names = [unquote(name).strip("%") for name in _listed(text, "ChannelNames")]
        gains = [_GAIN.fullmatch(gain) for gain in _listed(text, "SourceChGain")[:count]]
        stated = [float(gain[1]) * _GAIN_MICROVOLTS[gain[2].lower()] for gain in gains if gain]
        if 0 < len(stated) < count:
            raise RecordingError("The header's SourceChGain does not give a gain for every channel.")
        offsets = [0.0 if offset == "auto" else float(offset) for offset in _listed(text, "SourceChOffset")[:count]]
        self._gains, self._offsets = np.ones(len(self._kinds)), np.zeros(len(self._kinds))
        self._gains[: len(stated)], self._offsets[: len(offsets)] = stated, offsets

        channels = list(self.header.channels)
        for place in range(count):
            label = names[place] if place < len(names) and names[place] else str(place + 1)
            channels[place] = channels[place]._replace(label=label, unit="uV" if stated else "")
        self.header = replace(self.header, channels=tuple(channels))

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        chosen = list(channels)
        return (super().read(chosen, start, stop) - self._offsets[chosen, None]) * self._gains[chosen, None]


def _listed(header: str, parameter: str) -> list[str]:
    """A list's values follow their count, or their labels in braces. Defaults and a comment follow them."""
    match = re.search(rf"(?m)^\S+ +\w*list +{parameter}= *(?:(\d+)|\{{(.*?)\}})(.*)", header)
    return match[3].split()[: int(match[1]) if match[1] else len(match[2].split())] if match else []
