"""Cleans one recording.

Interpolation, re-referencing and ICA each mix channels linearly. They are fitted first and multiplied into one matrix,
which is then applied a block at a time, so that a long recording is never in memory at its own rate.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np
from threadpoolctl import ThreadpoolController

from eegdx.core.errors import RecordingError
from eegdx.core.files import digest
from eegdx.data.cleaning.bad_channels import Mask, interpolation_matrix, outlying_channels, recording_reference
from eegdx.data.cleaning.epochs import Epochs, accepted, cut, epoch_onsets, measure
from eegdx.data.cleaning.filters import filtered, resampled
from eegdx.data.cleaning.settings import Cleaning
from eegdx.data.cleaning.spectra import MAINS, RawSpectrum, alpha_peak
from eegdx.data.cohort import Recording
from eegdx.data.duplicates.landmarks import Landmarks
from eegdx.data.reading import Reading
from eegdx.data.reading.scalp import Block, Scalp
from eegdx.data.reading.source import Samples
from eegdx.data.reading.units import microvolt_factors
from eegdx.data.store import SignalInfo

_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Outcome:
    """All but the epochs is plain data."""

    epochs: Epochs
    quality: dict[str, Any]
    variables: dict[str, Any]
    mains_power: dict[str, float | None]
    landmarks: list[str]


def clean(recording: Recording, reading: Reading, cleaning: Cleaning, signal: SignalInfo) -> Outcome:
    # On one thread, sums are taken in one order, and the epochs do not depend on how the work is spread.
    with warnings.catch_warnings(action="ignore"), mne.use_log_level("error"), _THREADS.limit(limits=1):
        try:
            return _Pipeline(Scalp(recording, reading, signal), cleaning, signal).run(reading.units)
        except (ValueError, ArithmeticError) as error:
            raise RecordingError(f"Cleaning failed on this recording's values ({type(error).__name__}).") from error


class _Pipeline:
    def __init__(self, scalp: Scalp, cleaning: Cleaning, signal: SignalInfo) -> None:
        self.scalp, self.cleaning, self.signal = scalp, cleaning, signal
        self.missing = [name for name in signal.ch_names if name not in scalp.names]
        self.most_bad = int(cleaning.bad_channels.max_fraction * signal.n_chans)

    def run(self, units: str | None) -> Outcome:
        scalp, signal = self.scalp, self.signal
        self._check_header()
        blocks = [block for block in scalp.blocks if self._onsets(block[1] - block[0]).size]
        loaded = {block: self._read(block) for block in scalp.spread(blocks)}
        parts = [part for block_parts in loaded.values() for part in block_parts]
        spectrum = RawSpectrum(parts, scalp.sfreq) if parts else None
        if spectrum is None or spectrum.flat.all():
            raise RecordingError("The signal is flat, or is not made of numbers.")
        factors = microvolt_factors(scalp.units, spectrum.amplitudes(), units)
        bad = self._bad_channels(parts, factors, spectrum.flat)
        interpolated = [n for n in signal.ch_names if n in self.missing or bad[scalp.names.index(n)]]
        if len(interpolated) > self.most_bad:
            raise RecordingError(self._too_many("are missing or bad", interpolated))
        mixing, components = self._mixing(parts, factors, interpolated)
        del parts

        landmarks = Landmarks(signal.ch_names, scalp.names, factors, scalp.sfreq)
        chunks, measures, flat = [], [], []
        for block in blocks:
            for part in loaded.pop(block, None) or self._read(block):
                landmarks.add(part)
                onsets = self._onsets(part.shape[1])
                samples = resampled(self._filtered(mixing @ part), scalp.sfreq, signal.sfreq, signal.band[1])
                epochs = cut(samples, onsets, signal.sfreq, signal.n_times)
                chunks.append(epochs.astype(np.float32))
                measures.append(measure(epochs))
                flat.append(self._has_flat_channel(part[~bad & ~spectrum.flat], onsets))
        keep = accepted(np.concatenate(measures), np.concatenate(flat), self.cleaning.rejection)
        if keep.sum() < self.cleaning.min_epochs:
            raise RecordingError(
                f"Only {keep.sum()} of {len(keep)} epochs are clean, "
                f"and cleaning.min_epochs is {self.cleaning.min_epochs}."
            )
        kept = np.stack([epoch for epoch, ok in zip((e for chunk in chunks for e in chunk), keep, strict=True) if ok])
        quality = {
            "epochs_rejected": int((~keep).sum()),
            "fraction_kept": round(float(keep.mean()), 4),
            "channels_interpolated": len(interpolated),
            "interpolated": " ".join(interpolated),
            "components_removed": components.total(),
            "components": ", ".join(f"{count} {name}" for name, count in sorted(components.items())),
            "alpha_peak": alpha_peak(kept, signal),
        }
        top = signal.band[1]
        variables = {
            "recording_date": scalp.header.recording_date,
            "n_channels": len(scalp.header.channels),
            "sfreq": scalp.sfreq,
            "duration": scalp.header.duration,
            "file_format": scalp.header.file_format,
            "header_equipment": scalp.header.equipment,
            "header_prefilter": scalp.header.prefilter,
            "channel_labels": digest(sorted({channel.label for channel in scalp.header.channels})),
            "rejected_share": round(float(1 - keep.mean()), 4),
            "interpolated_channels": len(interpolated),
            "overall_amplitude": spectrum.overall_amplitude(signal.band, factors),
            "rolloff_in_band": spectrum.rolloff((0.55 * top, 0.75 * top), (0.85 * top, top)),
            "rolloff_above_band": spectrum.rolloff((0.75 * top, top), (1.15 * top, np.inf)),
        }
        return Outcome(kept, quality, variables, {str(f): spectrum.mains_power(f) for f in MAINS}, landmarks.encoded())

    def _check_header(self) -> None:
        scalp, cleaning = self.scalp, self.cleaning
        if len(self.missing) > self.most_bad:
            raise RecordingError(self._too_many("are missing from the file", self.missing))
        if scalp.sfreq <= 2.1 * self.signal.band[1]:
            raise RecordingError(
                f"Sampled at {scalp.sfreq:g} Hz, the file cannot hold the study's band up to "
                f"{self.signal.band[1]:g} Hz. Lower cleaning.band to include it."
            )
        lengths = [stop - start for start, stop in scalp.blocks]
        if (possible := sum(self._onsets(length).size for length in lengths)) < cleaning.min_epochs:
            raise RecordingError(
                f"The recording is too short: {sum(lengths) / scalp.sfreq:.4g} s are usable, at most "
                f"{max(lengths, default=0) / scalp.sfreq:.4g} s of them unbroken. That gives {possible} epochs of "
                f"{cleaning.epoch_seconds:g} s, and cleaning.min_epochs is {cleaning.min_epochs}."
            )

    def _bad_channels(self, parts: Sequence[Samples], factors: Samples, flat: Mask) -> Mask:
        names, bad = np.array(self.scalp.names), flat | self.scalp.marked_bad
        if bad.all():
            return bad
        tested = ~bad
        samples = np.hstack([self._filtered(part[tested] * factors[tested, None]) for part in parts])
        bad[tested] = outlying_channels(samples, self.scalp.sfreq, self.cleaning.bad_channels)
        if self.cleaning.reference == "average" and flat.any() and not bad.all():
            unmarked = names[flat & ~self.scalp.marked_bad].tolist()
            reference = recording_reference(unmarked, names[~bad].tolist(), samples[~bad[tested]], self.signal)
            bad &= names != reference
        return bad

    def _mixing(self, parts: Sequence[Samples], factors: Samples, bad: Sequence[str]) -> tuple[Samples, Counter[str]]:
        """The matrix from the file's channels in its units to the study's clean channels in microvolts."""
        present = [self.signal.ch_names.index(name) for name in self.scalp.names]
        mixing = interpolation_matrix(self.signal, bad)[:, present] * factors
        if self.cleaning.reference == "average":
            mixing -= mixing.mean(axis=0)
        if not self.cleaning.ica:
            return mixing, Counter()
        from eegdx.data.cleaning.ica import artefact_removal  # ICLabel imports torch.

        removal, components = artefact_removal(
            [mixing @ part for part in parts], self.scalp.sfreq, self.cleaning.notch, self.signal, self.cleaning.ica
        )
        return removal @ mixing, components

    def _read(self, block: Block) -> list[Samples]:
        return [part for part in self.scalp.read(block) if self._onsets(part.shape[1]).size]

    def _onsets(self, n_samples: int) -> Samples:
        return epoch_onsets(n_samples / self.scalp.sfreq, self.cleaning)

    def _filtered(self, samples: Samples) -> Samples:
        return filtered(samples, self.scalp.sfreq, self.signal.band, self.cleaning.notch, self.cleaning.filter)

    def _has_flat_channel(self, unfiltered: Samples, onsets: Samples) -> Mask:
        epochs = cut(unfiltered, onsets, self.scalp.sfreq, round(self.cleaning.epoch_seconds * self.scalp.sfreq))
        return np.asarray((np.ptp(epochs, axis=2) == 0).any(axis=1))

    def _too_many(self, fault: str, names: Sequence[str]) -> str:
        listed = ", ".join(names[:12]) + (" and more" if len(names) > 12 else "")
        return (
            f"{len(names)} of the study's {self.signal.n_chans} channels {fault} ({listed}), "
            f"and cleaning.bad_channels.max_fraction lets {self.most_bad} be interpolated."
        )
