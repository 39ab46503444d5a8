"""Cleans one recording.

Interpolation, re-referencing and ICA each mix channels linearly. They are fitted first and multiplied into one matrix,
which is then applied a block at a time, so that a long recording is never in memory at its own rate.
"""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import mne
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from eegdx.core.errors import RecordingError
from eegdx.core.io.files import digest
from eegdx.core.words import first_few
from eegdx.data.cleaning.amplifier import Limits, without_calibration
from eegdx.data.cleaning.artefacts import artefact_measures
from eegdx.data.cleaning.bad_channels import (
    Mask,
    faint_channels,
    in_seconds,
    interpolation_matrix,
    loose_electrodes,
    outlying_channels,
    recording_reference,
)
from eegdx.data.cleaning.epochs import Epochs, accepted, cut, epoch_onsets, measure
from eegdx.data.cleaning.excerpt import Component, Excerpt, middle, traces
from eegdx.data.cleaning.faults import bridged_groups, coarse_steps, covariances, misplaced_channels, steady_rhythm
from eegdx.data.cleaning.filters import filtered, resampled
from eegdx.data.cleaning.settings import MAINS, Cleaning
from eegdx.data.cleaning.spectra import RawSpectrum, alpha_peak
from eegdx.data.cleaning.trials import TrialCutter
from eegdx.data.cohort import Recording
from eegdx.data.duplicates.landmarks import Landmarks
from eegdx.data.montages import EGI_NETS
from eegdx.data.reading import Reading
from eegdx.data.reading.scalp import Scalp
from eegdx.data.reading.source import Samples
from eegdx.data.reading.stretches import Part
from eegdx.data.reading.units import microvolt_factors
from eegdx.data.store import SignalInfo
from eegdx.data.variables import FAULTS, MIXED_EYES, MIXED_REFERENCES

_THREADS = ThreadpoolController()
_CLIPPED_SHARE_OF_SAMPLES = 0.01
_CLIPPED_SHARE_OF_EPOCHS = 0.25
_MOST_VALUES_KEPT_FILTERED = 2**23
_MOST_NAMED = 6


@dataclass(frozen=True)
class CleaningResult:
    """The result of cleaning one recording. Every field except `epochs` can be stored as JSON."""

    epochs: Epochs
    quality: dict[str, Any]
    variables: dict[str, Any]
    mains_power: dict[str, float | None]
    landmarks: list[str]
    corrections: list[str]


def clean(
    recording: Recording, reading: Reading, cleaning: Cleaning, signal: SignalInfo, excerpt: Excerpt | None = None
) -> CleaningResult:
    """`excerpt` is filled in as far as cleaning gets."""
    # On one thread, sums are taken in one order, and the epochs do not depend on how the work is spread.
    with warnings.catch_warnings(action="ignore"), mne.use_log_level("error"), _THREADS.limit(limits=1):
        try:
            return _Pipeline(Scalp(recording, reading, signal), cleaning, signal).run(
                reading.units, excerpt or Excerpt()
            )
        except (ValueError, ArithmeticError) as error:
            raise RecordingError(f"Cleaning failed on this recording's values ({type(error).__name__}).") from error


class _Pipeline:
    def __init__(self, scalp: Scalp, cleaning: Cleaning, signal: SignalInfo) -> None:
        self.trials = TrialCutter(scalp.events, scalp.sfreq, signal) if signal.is_evoked else None
        if self.trials:  # Channels are judged on all of the signal, in pieces as long as a trial.
            seconds = (signal.n_times - 1) / signal.sfreq
            cleaning = replace(cleaning, epoch_seconds=seconds, step_seconds=None, margin_seconds=0)
        self.scalp, self.cleaning, self.signal = scalp, cleaning, signal
        self.missing = [name for name in signal.ch_names if name not in scalp.names]
        self.most_bad = cleaning.bad_channels.most_interpolated(signal)
        self.corrections = scalp.corrections
        if cleaning.reference == "auto" and signal.reference == "native":
            self.corrections.add("few channels")

    def run(self, units: str | None, excerpt: Excerpt) -> CleaningResult:
        scalp, signal = self.scalp, self.signal
        self._check_header()
        blocks = [block for block in scalp.blocks if self._onsets(block[1] - block[0]).size]
        loaded = scalp.survey(blocks, self.most_bad - len(self.missing))
        spectrum = RawSpectrum(self._usable(loaded.values(), "is flat, or is not made of numbers"), scalp.sfreq)
        if spectrum.flat.all():
            raise RecordingError("The signal is flat, or is not made of numbers.")
        factors = microvolt_factors(scalp.units, spectrum.amplitudes(), units)
        eeg = partial(self._eeg, factors=factors, live=~spectrum.flat)
        loaded = {block: eeg(block_parts) for block, block_parts in loaded.items()}
        parts = self._usable(loaded.values(), "is the same on all channels, as in a calibration")
        if "calibration" in self.corrections:
            spectrum = RawSpectrum(parts, scalp.sfreq)
        limits, weights = Limits(parts), scalp.weights * factors
        shown = self._begin(excerpt, loaded.values(), weights)
        excerpt.spectrum = spectrum.decibels(factors)
        # Filtering and mixing are both linear, so one pass of the filter serves the bad channels and the epochs.
        is_short = len(loaded) == len(blocks) and sum(part.size for part in parts) <= _MOST_VALUES_KEPT_FILTERED
        passed = [self._filtered(part) for part in parts] if is_short else []
        seconds = in_seconds([weights @ part for part in passed or map(self._filtered, parts)], scalp.sfreq)
        bad = self._with_clipped(self._bad_channels(seconds, scalp.own @ spectrum.flat), parts, limits)
        faults = self._electrode_faults(seconds, ~bad) | self._coarse_steps(parts, spectrum, factors)
        del seconds
        interpolated = [n for n in signal.ch_names if n in self.missing or bad[scalp.names.index(n)]]
        excerpt.bad_channels = interpolated
        if len(interpolated) > self.most_bad:
            raise RecordingError(self._too_many("are missing or bad", interpolated))
        mixing, excerpt.components = self._mixing(parts, weights, interpolated)
        components = Counter(component.kind for component in excerpt.components)
        del parts

        landmarks = Landmarks(signal.ch_names, scalp.names, weights, scalp.sfreq)
        used = weights[~bad].any(axis=0) & ~spectrum.flat
        chunks, measures, flats, clips, starts = [], [], [], [], []
        n_read = sum(stop - start for start, stop in set(scalp.blocks) - set(blocks))
        for block in blocks:
            for start, part in loaded.pop(block, None) or eeg(scalp.read(block)):
                n_read += part.shape[1]
                if not (onsets := self._onsets(part.shape[1])).size:
                    continue
                landmarks.add(part)
                samples = mixing @ (passed.pop(0) if is_short else self._filtered(part))
                if self.trials:
                    events = self.trials.within(start, start + part.shape[1])
                    onsets, rate = self.trials.onsets(events), scalp.sfreq
                    epochs = self.trials.cut(samples, events)
                else:
                    samples, rate = resampled(samples, scalp.sfreq, signal.sfreq, signal.band[1]), signal.sfreq
                    epochs = cut(samples, onsets, rate, signal.n_times)
                starts.append(scalp.clock(start) + onsets)
                if start == shown:
                    excerpt.after = traces(signal.ch_names, samples, rate, middle(part, scalp.sfreq))
                chunks.append(epochs.astype(np.float32))
                measures.append(measure(epochs))
                flats.append((np.ptp(self._unfiltered_epochs(part[used], onsets), axis=2) == 0).any(axis=1))
                clips.append(self._clipped(limits.reached(part)[used], onsets).any(axis=1))
        flat, clipped = np.concatenate(flats), np.concatenate(clips)
        keep = accepted(np.concatenate(measures), flat | clipped, self.cleaning.rejection)
        every = [epoch for chunk in chunks for epoch in chunk]
        excerpt.note_epochs(np.concatenate(starts), every, keep, signal)
        if clipped.any() and (keep != accepted(np.concatenate(measures), flat, self.cleaning.rejection)).any():
            self.corrections.add("clipping")
        if keep.sum() < self.cleaning.min_epochs:
            cause = (
                f" {clipped.sum()} are clipped at the limits of the amplifier or the export." if clipped.any() else ""
            )
            raise RecordingError(
                f"Only {keep.sum()} of {len(keep)} epochs are clean, "
                f"and cleaning.min_epochs is {self.cleaning.min_epochs}.{cause}"
            )
        kept = np.stack(list(compress(every, keep))[: self.cleaning.max_epochs])
        quality = {
            "epochs_rejected": int((~keep).sum()),
            "epochs_clipped": int(clipped.sum()),
            "seconds_skipped": round(max(scalp.n_wanted - n_read, 0) / scalp.sfreq, 2),
            "fraction_kept": round(float(keep.mean()) * min(n_read / scalp.n_wanted, 1), 4),
            "reference": " and ".join(scalp.derivation.references),
            "notes": " ".join(self._notes(faults)),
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
            "recorded_reference": " ".join(scalp.derivation.references),
            "rejected_share": round(float(1 - keep.mean()), 4),
            "interpolated_channels": len(interpolated),
            "overall_amplitude": spectrum.overall_amplitude(signal.band, factors),
            "rolloff_in_band": spectrum.rolloff((0.55 * top, 0.75 * top), (0.85 * top, top)),
            "rolloff_above_band": spectrum.rolloff((0.75 * top, top), (1.15 * top, np.inf)),
            "signal_faults": " ".join(faults),
            **artefact_measures(list(compress(every, ~(flat | clipped))), signal),
        }
        mains = {str(frequency): spectrum.mains_power(frequency) for frequency in MAINS}
        return CleaningResult(kept, quality, variables, mains, landmarks.encoded(), sorted(self.corrections))

    def _begin(self, excerpt: Excerpt, blocks: Iterable[list[Part]], weights: Samples) -> int:
        """The excerpt shows the middle of the longest part, whose start is returned."""
        start, samples = max((part for block in blocks for part in block), key=lambda part: part.samples.size)
        seconds = middle(samples, self.scalp.sfreq)
        excerpt.onset = self.scalp.clock(start) + seconds
        excerpt.before = traces(self.scalp.names, samples, self.scalp.sfreq, seconds, weights)
        return start

    def _notes(self, faults: Mapping[str, str]) -> list[str]:
        """Notes on the problems that affect this recording's values and that cleaning could not correct."""
        notes = {MIXED_REFERENCES: self.scalp.derivation.is_mixed, MIXED_EYES: self.scalp.mixes_eyes}
        general = [note for note, applies in notes.items() if applies]
        if self.scalp.disagreement:
            general.append(self.scalp.disagreement)
        return [*general, *(f"{FAULTS[fault]} Channels: {channels}." for fault, channels in faults.items())]

    def _check_header(self) -> None:
        scalp, cleaning = self.scalp, self.cleaning
        if len(self.missing) > self.most_bad:
            raise RecordingError(self._too_many("are missing from the file", self.missing))
        if scalp.sfreq <= 2.1 * self.signal.band[1]:
            raise RecordingError(
                f"Sampled at {scalp.sfreq:g} Hz, the file cannot hold the study's band up to "
                f"{self.signal.band[1]:g} Hz. Lower cleaning.band to include it."
            )
        if self.trials:
            self.trials.require(cleaning.min_epochs, scalp.blocks)
            return
        lengths = [stop - start for start, stop in scalp.blocks]
        if (possible := sum(self._onsets(length).size for length in lengths)) < cleaning.min_epochs:
            raise RecordingError(
                f"The recording is too short: {sum(lengths) / scalp.sfreq:.4g} s are usable, at most "
                f"{max(lengths, default=0) / scalp.sfreq:.4g} s of them unbroken. That gives {possible} epochs of "
                f"{cleaning.epoch_seconds:g} s, and cleaning.min_epochs is {cleaning.min_epochs}. "
                + self._remedy_for_shortness(possible)
            )

    def _remedy_for_shortness(self, epochs: int) -> str:
        if epochs:
            return f"To use it, set --cleaning.min_epochs {epochs}."
        needed = self.cleaning.epoch_seconds + 2 * self.cleaning.margin_seconds
        return f"Even one epoch needs {needed:g} s, as set by cleaning.epoch_seconds and cleaning.margin_seconds."

    def _usable(self, blocks: Iterable[list[Part]], fault: str) -> list[Samples]:
        if not (parts := [part for block in blocks for _, part in block if self._onsets(part.shape[1]).size]):
            raise RecordingError(f"The signal {fault}.")
        return parts

    def _eeg(self, parts: Sequence[Part], factors: Samples, live: Mask) -> list[Part]:
        kept = [each for part in parts for each in without_calibration(part, factors, live, self.scalp.sfreq)]
        if sum(part.samples.size for part in kept) < sum(part.samples.size for part in parts):
            self.corrections.add("calibration")
        return kept

    def _bad_channels(self, seconds: Samples, flat: Mask) -> Mask:
        """`seconds` holds every channel of the file, filtered."""
        names, bad = np.array(self.scalp.names), flat | self.scalp.marked_bad
        sfreq, settings = self.scalp.sfreq, self.cleaning.bad_channels
        # A reference electrode that the file does not store has no samples. It can be loose like any other.
        stored = ~bad & self.scalp.own.any(axis=1)
        if not stored.any():
            return np.ones_like(bad)
        as_stored, loose = np.zeros_like(bad), np.zeros_like(bad)
        as_stored[stored] = outlying_channels(_rows(seconds, stored), settings)
        if self.signal.is_bipolar:
            return bad | as_stored
        loose[~bad] = loose_electrodes(_rows(seconds, ~bad), sfreq, settings)
        # A dead input stays near 0 whatever the others do, and only the stored values show that.
        if as_stored.any():
            loose[stored] |= as_stored[stored] & faint_channels(seconds[stored], settings)

        if self.signal.reference == "average" and flat.any() and (good := stored & ~loose).any():
            unmarked = names[flat & ~self.scalp.marked_bad].tolist()
            samples = seconds[good].reshape(good.sum(), -1)
            reference = recording_reference(unmarked, names[good].tolist(), samples, self.signal)
            # EGI's amplifiers always record against the vertex.
            if not reference and "Cz" in unmarked and self.scalp.montage in EGI_NETS.values():
                reference = "Cz"
                self.corrections.add("vertex")
                tested = good | (names == reference)
                loose[tested] |= loose_electrodes(seconds[tested], sfreq, settings) & ~good[tested]
            bad &= names != reference
        if (loose != as_stored).any():
            self.corrections.add("loose electrodes")
        return bad | loose

    def _electrode_faults(self, seconds: Samples, good: Mask) -> dict[str, str]:
        """Bridges, misplaced labels and interference among the good channels, each with those that it affects."""
        if self.signal.is_bipolar or not good.any():
            return {}
        names, faults = np.array(self.scalp.names)[good], {}
        seconds = _rows(seconds, good)
        if groups := bridged_groups(covariances(seconds)):
            faults["bridged"] = "; ".join(", ".join(names[group]) for group in groups)
        positions = np.array([self.signal.positions[self.signal.ch_names.index(name)] for name in names])
        if (misplaced := misplaced_channels(seconds, positions)).size:
            faults["misplaced"] = first_few(names[misplaced].tolist(), _MOST_NAMED)
        if frequency := steady_rhythm(seconds, self.signal.band):
            faults["interference"] = f"most of them, at {frequency:g} Hz"
        return faults

    def _coarse_steps(self, parts: Sequence[Samples], spectrum: RawSpectrum, factors: Samples) -> dict[str, str]:
        top = self.signal.band[1]
        steps = coarse_steps(parts, factors, spectrum.densities(2 / 3 * top, top, factors), self.scalp.sfreq)
        if not (coarse := self.scalp.own @ (steps > 0)).any():
            return {}
        names = first_few(np.array(self.scalp.names)[coarse].tolist(), _MOST_NAMED)
        return {"coarse": f"{names}, in steps of {np.median(steps[steps > 0]):.2g} µV"}

    def _with_clipped(self, bad: Mask, parts: Sequence[Samples], limits: Limits) -> Mask:
        """Also mark channels that often clip as bad.

        If that would make too many bad channels, they are kept, and their clipped epochs are dropped instead.
        """
        epochs = np.concatenate([self._clipped(limits.reached(part), self._onsets(part.shape[1])) for part in parts])
        both: Mask = bad | self.scalp.own @ (epochs.mean(axis=0) > _CLIPPED_SHARE_OF_EPOCHS)
        if both.sum() == bad.sum() or both.sum() + len(self.missing) > self.most_bad:
            return bad
        self.corrections.add("clipping")
        return both

    def _clipped(self, at_limit: Mask, onsets: Samples) -> Mask:
        """Whether each channel is clipped in each epoch, as (epochs, channels)."""
        return np.asarray(self._unfiltered_epochs(at_limit, onsets).mean(axis=2) > _CLIPPED_SHARE_OF_SAMPLES)

    def _mixing(
        self, parts: Sequence[Samples], weights: Samples, bad: Sequence[str]
    ) -> tuple[Samples, list[Component]]:
        """The matrix from the file's channels in its units to the study's clean channels in microvolts."""
        present = [self.signal.ch_names.index(name) for name in self.scalp.names]
        mixing = interpolation_matrix(self.signal, bad)[:, present] @ weights
        if self.signal.reference == "average":
            mixing -= mixing.mean(axis=0)
        if not self.cleaning.ica or self.signal.is_bipolar:
            return mixing, []
        from eegdx.data.cleaning.ica import artefact_removal  # ICLabel imports torch.

        removal, components = artefact_removal(
            [mixing @ part for part in parts], self.scalp.sfreq, self.cleaning.notch, self.signal, self.cleaning.ica
        )
        return removal @ mixing, components

    def _onsets(self, n_samples: int) -> Samples:
        return epoch_onsets(n_samples / self.scalp.sfreq, self.cleaning)

    def _filtered(self, samples: Samples) -> Samples:
        return filtered(samples, self.scalp.sfreq, self.signal.band, self.cleaning.notch, self.cleaning.filter)

    def _unfiltered_epochs(self, rows: NDArray[Any], onsets: Samples) -> NDArray[Any]:
        return cut(rows, onsets, self.scalp.sfreq, round(self.cleaning.epoch_seconds * self.scalp.sfreq))

    def _too_many(self, fault: str, names: Sequence[str]) -> str:
        listed = first_few(names, 12)
        limit = (
            "a bipolar pair cannot be interpolated. To do without it, list the other pairs in data.channels"
            if self.signal.is_bipolar
            else f"cleaning.bad_channels.max_fraction lets {self.most_bad} be interpolated"
        )
        return f"{len(names)} of the study's {self.signal.n_chans} channels {fault} ({listed}), and {limit}."


def _rows(seconds: Samples, chosen: Mask) -> Samples:
    """As `seconds[chosen]`, without the copy in the usual case."""
    return seconds if chosen.all() else seconds[chosen]
