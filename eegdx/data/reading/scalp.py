"""The study's channels in one recording, read a block at a time."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from eegdx.core.errors import RecordingError
from eegdx.data.channels import Wiring, wiring_of
from eegdx.data.cohort import Recording
from eegdx.data.montages import EGI_NETS, electrode_positions, study_channel
from eegdx.data.reading.formats import blaming_the_file, open_source
from eegdx.data.reading.listed_channels import disagreement
from eegdx.data.reading.marks import eye_state, is_join, remarks, skipped_spans
from eegdx.data.reading.photic import photic_spans
from eegdx.data.reading.references import Derivation, Weights, derive_electrodes, derive_pairs
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Samples
from eegdx.data.reading.stretches import (
    Part,
    event_samples,
    fill_short_gaps,
    gappy_rows,
    live_parts,
    sample_ranges,
    unseen_joins,
)
from eegdx.data.store import SignalInfo

SampleRange = tuple[int, int]

BLOCK_VALUES = 2**25
_SHORTEST_BLOCK_SECONDS = 120


class Scalp:
    """`names` are those of the study's channels that the file gives, in the study's order.

    `weights` makes them from the rows that `read` gives, and `own` says which rows hold each one's own electrodes.
    """

    def __init__(self, recording: Recording, reading: Reading, signal: SignalInfo) -> None:
        self._source = open_source(recording.path, reading)
        self.header = self._source.header
        self._wiring = self._wired(recording, reading, signal)
        self.montage = self._wiring.montage
        labels = [channel.label for channel in self.header.channels]
        self.disagreement = disagreement(labels, [name for name, _ in recording.stated_channels], reading)
        self.derivation = derivation = self._derived(signal)
        self.names = [name for name in signal.ch_names if name in derivation.own]
        if not _has_positions(self.names, self._wiring.montage, signal):
            raise RecordingError("The file comes from another kind of cap, where the same names mean other positions.")

        parts = (derivation.own, derivation.shifts)
        self._rows = list(dict.fromkeys(i for part in parts for name in self.names for i in part.get(name, ())))
        own, shifts = (self._matrix(part) for part in parts)
        self.own, self.weights = own != 0, own + shifts
        channels = [self.header.channels[index] for index in self._rows]
        self.units = [channel.unit for channel in channels]
        self.sfreq = self._source.sfreq(self._rows)
        # A derived pair, or a reference that the file does not store, has only the study's name.
        self.marked_bad = self.own @ self._marked(recording) | [name in recording.bad_channels for name in self.names]
        self._lost = np.zeros(len(self._rows), bool)

        with blaming_the_file():
            notes, pieces = self._source.annotations(), self._source.pieces()
            skips_photic = "photic" in (word.strip().lower() for word in reading.skip_annotations)
            flashes = photic_spans(self._source, self._labels()) if skips_photic else []
        skipped = [*recording.bad_spans, *skipped_spans(notes, reading.skip_annotations), *flashes]
        joins = unseen_joins(pieces, [*recording.joins, *(n.onset for n in notes if is_join(n.text))], self.sfreq)
        ranges = sample_ranges(pieces, recording.spans, [*skipped, *joins], self.sfreq)
        self._pieces = pieces
        self.events = event_samples(pieces, recording.trials.onsets if recording.trials else (), self.sfreq)
        self.n_wanted = sum(stop - start for start, stop in sample_ranges(pieces, recording.spans, [], self.sfreq))
        self._block_length = max(BLOCK_VALUES / len(self._rows), _SHORTEST_BLOCK_SECONDS * self.sfreq)
        # With an overlap of one sample less than a trial, each trial lies wholly in exactly one block.
        overlap = int(np.ptp(signal.trial_limits(self.sfreq))) if signal.is_evoked else 0
        self.blocks = [block for start, stop in ranges for block in self._divided(start, stop, overlap)]
        self.n_wanted += sum(stop - start for start, stop in self.blocks) - sum(stop - start for start, stop in ranges)
        states = {eye_state(text) for text in {note.text for note in notes}} - {None}
        self.mixes_eyes = recording.spans is None and (recording.mixes_eyes or len(states) > 1)

        uncut = sample_ranges(pieces, recording.spans, skipped, self.sfreq)
        mentions = [(onset, onset) for onset in remarks(notes, reading.skip_annotations)]
        found = {
            "references": shifts.any() or not self.own.any(axis=1).all(),
            "joins": ranges != uncut,
            "remarks": sample_ranges(pieces, recording.spans, [*skipped, *mentions], self.sfreq) != uncut,
        }
        self.corrections = {*self._source.corrections, *(name for name, is_found in found.items() if is_found)}

    def survey(self, blocks: list[SampleRange], most_lost: int) -> dict[SampleRange, list[Part]]:
        """Read all the blocks or, in a long recording, an evenly spaced selection that fits in memory.

        Up to `most_lost` channels that lack many samples are marked as bad, and are zero in all that is read.
        """
        stride = math.ceil(sum(stop - start for start, stop in blocks) / (2 * self._block_length))
        stored = {block: self._stored(block) for block in blocks[stride // 2 :: stride]}
        # Every channel would need a row that ties two references together.
        is_shared = (self.weights != 0).sum(axis=0) > self.own.sum(axis=0)
        self._lost = gappy_rows(list(stored.values()), self.sfreq, is_shared, most_lost - self.marked_bad.sum())
        self.marked_bad |= self.own @ self._lost
        if any(np.isfinite(samples[self._lost]).mean(axis=1).max(initial=0) >= 0.5 for samples in stored.values()):
            self.corrections.add("gaps")
        return {block: self._parts(block, samples) for block, samples in stored.items()}

    def read(self, block: SampleRange) -> list[Part]:
        """The unbroken parts of a block, in the file's units."""
        return self._parts(block, self._stored(block))

    def clock(self, sample: int) -> float:
        """The time of a stored sample on the file's clock, which runs on through pauses."""
        onset, start, _ = [piece for piece in self._pieces if round(piece.start * self.sfreq) <= sample][-1]
        return onset + sample / self.sfreq - start

    def _parts(self, block: SampleRange, samples: Samples) -> list[Part]:
        samples[self._lost] = 0
        if fill_short_gaps(samples, self.sfreq):
            self.corrections.add("gaps")
        return live_parts(Part(block[0], samples), self.sfreq)

    def _stored(self, block: SampleRange) -> Samples:
        leads = self._wiring.leads
        with blaming_the_file():
            samples = self._source.read(self._rows, *block)
            for first, row in zip(self._rows, samples, strict=True):
                for twin in (i for i, lead in enumerate(leads) if i != first and lead == leads[first]):
                    if not np.array_equal(row, self._source.read([first, twin], *block)[1], equal_nan=True):
                        raise RecordingError(self._twins(first, twin))
        return samples

    def _wired(self, recording: Recording, reading: Reading, signal: SignalInfo) -> Wiring:
        # A file with a part of a net is taken to be from the study's net.
        nets = EGI_NETS.values() if any(name.startswith("E") for name in signal.ch_names) else ()
        net = next((net for net in nets if _has_positions(list(signal.ch_names), net, signal)), None)
        wiring = wiring_of(self.header.channels, reading, recording.non_eeg_channels, recording.stated_channels, net)
        if not any(wiring.names):
            raise RecordingError(wiring.problem)
        return wiring

    def _derived(self, signal: SignalInfo) -> Derivation:
        if signal.is_bipolar:
            derivation = derive_pairs(self._wiring, signal.ch_names)
        elif self._wiring.is_bipolar:
            raise RecordingError(
                "The file holds bipolar pairs, and the study's channels are electrodes. Export it with one reference, "
                "or list the pairs in data.channels to make a study of them."
            )
        else:
            derivation = derive_electrodes(self._wiring, signal.ch_names, signal.reference == "average")
        if not any(derivation.own.values()):
            raise RecordingError("The file has none of the study's channels.")
        return derivation

    def _matrix(self, weights: Mapping[str, Weights]) -> Samples:
        return np.array([[weights.get(name, {}).get(index, 0.0) for index in self._rows] for name in self.names])

    def _labels(self) -> Sequence[str]:
        return self._wiring.labels or [channel.label for channel in self.header.channels]

    def _marked(self, recording: Recording) -> list[bool]:
        marked, channels = {name.casefold() for name in recording.bad_channels}, self.header.channels
        labels = self._labels()
        return [
            channels[i].is_bad or bool(marked & {labels[i].casefold(), str(self._wiring.names[i]).casefold()})
            for i in self._rows
        ]

    def _twins(self, first: int, twin: int) -> str:
        labels = [channel.label for channel in self.header.channels]
        count = labels[: twin + 1].count(labels[twin])
        key = f"{labels[twin]}#{count}" if labels.count(labels[twin]) > 1 else labels[twin]
        return (
            f"{labels[first]} (channel {first + 1}) and {labels[twin]} (channel {twin + 1}) both stand for "
            f"{self._wiring.names[first] or 'one lead'}, and their signals differ. "
            f"To keep the first, put `{key}: ignore` in data.channel_map."
        )

    def _divided(self, start: int, stop: int, overlap: int) -> list[SampleRange]:
        edges = np.linspace(start, stop, math.ceil((stop - start) / self._block_length) + 1)
        return [(max(first - overlap, start), last) for first, last in pairwise(edges.round().astype(int).tolist())]


def _has_positions(names: list[str], montage: str, signal: SignalInfo) -> bool:
    expected = [signal.positions[signal.ch_names.index(name)] for name in names]
    is_known = all(study_channel(name, montage) == name for name in names)
    return is_known and np.allclose(electrode_positions(tuple(names), montage), expected, atol=1e-3)
