"""Parts and altered copies of subjects' recordings. Any kind of model can score them as if they were subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from eegdx.core.io.cache import cache_array
from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.weighted import Floats
from eegdx.screening.appearance import bands

Row = tuple[str, tuple[CleanRecording, ...]]
_PARTS, _LEAST_PART = 5, 2
_FEWEST_PARTS = 2
_MOST_FILTERED = 40


@dataclass(frozen=True)
class Variants:
    data: Dataset
    owners: np.ndarray
    """For each row of `data`, the subject from whom it was made."""

    @classmethod
    def of(cls, data: Dataset, rows: Sequence[Row]) -> Self:
        """`rows` give each variant's owner and recordings. It has its owner's covariates."""
        owners = [owner for owner, _ in rows]
        ids = pd.Index([str(number) for number in range(len(rows))], name="subject", dtype=str)
        recordings = {name: recordings for name, (_, recordings) in zip(ids, rows, strict=True)}
        covariates = data.covariates.loc[owners].set_axis(ids)
        made = Dataset(pd.Series(np.nan, ids), covariates, recordings, data.target, data.signal)
        return cls(made, np.array(owners, dtype=object))

    def belonging_to(self, subjects: Sequence[str]) -> Self:
        chosen = pd.Index(self.owners).isin(subjects)
        return replace(self, data=self.data.select(self.data.labels.index[chosen]), owners=self.owners[chosen])

    def variances_of_mean(self, values: Floats) -> dict[str, Floats]:
        """By owner, the squared standard error of the mean of `values`, which have a row for each variant."""
        places = pd.Series(self.owners).groupby(self.owners).indices
        return {str(owner): values[rows].var(axis=0, ddof=1) / len(rows) for owner, rows in places.items()}


def in_parts(data: Dataset, folder: Path) -> Variants:
    """Cut each subject's recordings into up to five stretches. A subject with too few epochs has none.

    Neighbouring epochs stay together, since they are alike, and a drift such as drowsiness should count.
    """
    rows: list[Row] = []
    for subject in data.subjects:
        recordings = data.recordings[subject]
        count = min(_PARTS, min(recording.n_epochs for recording in recordings) // _LEAST_PART)
        if count < _FEWEST_PARTS:
            continue
        for stretches in zip(*(np.array_split(recording.epochs(), count) for recording in recordings), strict=True):
            rows.append((subject, _stored(recordings, stretches, folder / f"part-{len(rows)}")))
    return Variants.of(data, rows)


def filtered(data: Dataset, gains: Mapping[str, Sequence[Floats]], folder: Path) -> Variants:
    """For each subject, a variant for each of their `gains`, which are in dB by condition, channel and band.

    A long recording is represented by evenly spaced epochs.
    """
    signal = data.signal
    rows: list[Row] = []
    for subject, filters in gains.items():
        recordings = data.recordings[subject]
        spectra = [np.fft.rfft(part.epochs()[evenly_spaced(part.n_epochs, _MOST_FILTERED)]) for part in recordings]
        conditions = [signal.conditions.index(part.condition) for part in recordings]
        for gain in filters:
            epochs = [_amplified(lines, gain[place], signal) for lines, place in zip(spectra, conditions, strict=True)]
            rows.append((subject, _stored(recordings, epochs, folder / f"filtered-{len(rows)}")))
    return Variants.of(data, rows)


def _amplified(spectra: np.ndarray, decibels: Floats, signal: SignalInfo) -> np.ndarray:
    lines = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq)
    in_band = np.array([(lines >= low) & (lines < high) for low, high in bands(signal).values()])
    factors = 10 ** (decibels @ in_band / 20)
    epochs = np.fft.irfft(spectra * factors.astype(np.float32), signal.n_times)
    if signal.reference == "average":  # Unequal gains undo the reference, and no model has met such a signal.
        epochs -= epochs.mean(axis=1, keepdims=True)
    return epochs


def _stored(
    originals: Sequence[CleanRecording], epochs: Sequence[np.ndarray], stem: Path
) -> tuple[CleanRecording, ...]:
    stored = []
    for number, (original, values) in enumerate(zip(originals, epochs, strict=True)):
        folder = stem.with_name(f"{stem.name}-{number}")
        folder.mkdir(parents=True)
        cache_array(folder / "epochs.npy", np.asarray(values, np.float32))
        stored.append(replace(original, folder=folder, n_epochs=len(values)))
    return tuple(stored)
