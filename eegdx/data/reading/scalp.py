"""The study's electrodes in one recording, read a block at a time."""

import math
from collections import defaultdict
from itertools import pairwise

import numpy as np

from eegdx.core.errors import RecordingError
from eegdx.data.channels import NO_SCALP_CHANNELS, electrode_positions, name_channels
from eegdx.data.cohort import Recording
from eegdx.data.reading.formats import blaming_the_file, open_source
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Samples
from eegdx.data.reading.stretches import live_parts, sample_ranges, skipped_spans
from eegdx.data.store import SignalInfo

Block = tuple[int, int]

BLOCK_VALUES = 2**25
_SHORTEST_BLOCK_SECONDS = 120


class Scalp:
    """`names` are those of the study's channels that the file has, in the study's order."""

    def __init__(self, recording: Recording, reading: Reading, signal: SignalInfo) -> None:
        self._source = open_source(recording.path)
        self.header = self._source.header
        montage, electrodes = name_channels(self.header.channels, reading, recording.non_eeg_channels)
        if not any(electrodes):
            raise RecordingError(NO_SCALP_CHANNELS)
        found = defaultdict(list)
        for index, electrode in enumerate(electrodes):
            found[electrode].append(index)
        self.names = [name for name in signal.ch_names if name in found]
        if not self.names:
            raise RecordingError("The file has none of the study's channels.")
        expected = [signal.positions[signal.ch_names.index(name)] for name in self.names]
        if not np.allclose(electrode_positions(tuple(self.names), montage), expected, atol=1e-3):
            raise RecordingError("The file comes from another kind of cap, on which the same names mean other places.")

        self._indices = [found[name] for name in self.names]
        firsts = [indices[0] for indices in self._indices]
        channels = [self.header.channels[index] for index in firsts]
        self.units = [channel.unit for channel in channels]
        self.sfreq = self._source.sfreq(firsts)
        marked = {name.casefold() for name in recording.bad_channels}
        self.marked_bad = np.array(
            [
                channel.is_bad or bool(marked & {channel.label.casefold(), name.casefold()})
                for channel, name in zip(channels, self.names, strict=True)
            ]
        )
        with blaming_the_file():
            skipped = [*recording.bad_spans, *skipped_spans(self._source.annotations(), reading.skip_annotations)]
            ranges = sample_ranges(self._source.pieces(), recording.spans, skipped, self.sfreq)
        self._block_length = max(BLOCK_VALUES / len(firsts), _SHORTEST_BLOCK_SECONDS * self.sfreq)
        self.blocks = [block for start, stop in ranges for block in self._divided(start, stop)]

    def read(self, block: Block) -> list[Samples]:
        """The unbroken parts of a block, in the file's units."""
        with blaming_the_file():
            samples = self._source.read([indices[0] for indices in self._indices], *block)
            for name, row, (first, *twins) in zip(self.names, samples, self._indices, strict=True):
                for twin in twins:
                    if not np.array_equal(row, self._source.read([first, twin], *block)[1], equal_nan=True):
                        labels = (f"{self.header.channels[i].label} (channel {i + 1})" for i in (first, twin))
                        raise RecordingError(
                            f"{' and '.join(labels)} both stand for {name}, and their signals differ. "
                            "Map one to `ignore` in data.channel_map, or remove it from the file."
                        )
        return live_parts(samples, self.sfreq)

    def spread(self, blocks: list[Block]) -> list[Block]:
        """All the blocks, or in a long recording an even choice that memory can hold."""
        stride = math.ceil(sum(stop - start for start, stop in blocks) / (2 * self._block_length))
        return blocks[stride // 2 :: stride]

    def _divided(self, start: int, stop: int) -> list[Block]:
        edges = np.linspace(start, stop, math.ceil((stop - start) / self._block_length) + 1)
        return list(pairwise(edges.round().astype(int).tolist()))
