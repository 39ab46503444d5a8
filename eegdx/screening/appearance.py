"""What a subject's clean EEG looks like, in the few respects that tell one lab's recordings from another's."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from eegdx.core.numbers import evenly_spaced, median_row
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.weighted import Floats

VERSION = 2
"""Raise it with every change to what is computed here."""
Views = dict[str, Floats]
"""`level`, `spectrum`, `map` and `correlations`, each with a row per subject and the conditions side by side.

`seconds` has the length of clean signal behind each condition.
"""

_MOST_EPOCHS, _MOST_CHANNELS, _MOST_STEPS = 150, 32, 100
_BAND_EDGES = (0, 4, 8, 13, 30, np.inf)
_BAND_NAMES = ("delta", "theta", "alpha", "beta", "gamma")
_SHRINKAGE = 0.05
_TINY = 1e-12


def appearance(data: Dataset) -> Views:
    """The level is the mean log10 power, and the spectrum and the map of power are measured from it."""
    parts = _parts(by_condition(data), data.signal)
    views = {name: part.reshape(len(data), -1) for name, part in parts.items() if name != "bands"}
    return views | {"seconds": _clean_seconds(data)}


def _clean_seconds(data: Dataset) -> Floats:
    signal = data.signal
    epochs = np.zeros((len(data), len(signal.conditions)))
    for row, subject in enumerate(data.subjects):
        for recording in data.recordings[subject]:
            epochs[row, signal.conditions.index(recording.condition)] += recording.n_epochs
    return epochs * signal.n_times / signal.sfreq


def by_condition(data: Dataset) -> Floats:
    """What `measured` gives, by subject and condition."""

    def mean_of(recordings: Sequence[CleanRecording], condition: str) -> Floats:
        return np.asarray(np.mean([measured(r, data.signal) for r in recordings if r.condition == condition], axis=0))

    return np.array([[mean_of(data.recordings[s], name) for name in data.signal.conditions] for s in data.subjects])


def powers(values: Floats, signal: SignalInfo) -> tuple[Floats, Floats]:
    """From values of `measured`: the spectrum in dB of 1 µV²/Hz, and power by channel and band in dB of 1 µV²."""
    parts = _parts(values, signal)
    return 10 * (parts["level"] + parts["spectrum"]), 10 * parts["bands"].reshape(
        *values.shape[:-1], signal.n_chans, -1
    )


def bands(signal: SignalInfo) -> dict[str, tuple[float, float]]:
    """The usual bands with their edges in Hz, as far as the filters pass them and an epoch resolves them."""
    lines = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq)
    edges = pairwise(np.clip(_BAND_EDGES, *signal.band).tolist())
    named = zip(_BAND_NAMES, edges, strict=True)
    return {name: (low, high) for name, (low, high) in named if ((lines >= low) & (lines < high)).any()}


def measured(recording: CleanRecording, signal: SignalInfo) -> Floats:
    """One recording's views and its band power end to end, from the cache if it has them."""
    return recording.derived("appearance", VERSION, partial(_measure, recording, signal))


def is_measured(recording: CleanRecording) -> bool:
    return recording.derived_path("appearance", VERSION).exists()


def frequencies(signal: SignalInfo) -> Floats:
    """The middle of each step of the spectrum, in Hz."""
    lines = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq)
    return np.array([lines[step].mean() for step in _steps(signal)])


def decibels(views: Views, signal: SignalInfo) -> Floats:
    """Each subject's power density over all channels and conditions, in dB of 1 µV²/Hz."""
    spectra = views["spectrum"].reshape(len(views["level"]), len(signal.conditions), -1)
    return np.asarray(10 * (spectra.mean(axis=1) + views["level"].mean(axis=1, keepdims=True)))


def _parts(values: Floats, signal: SignalInfo) -> dict[str, Floats]:
    sizes = [1, len(_steps(signal)), signal.n_chans, signal.n_chans * len(bands(signal))]
    names = ("level", "spectrum", "map", "bands", "correlations")
    return dict(zip(names, np.split(values, np.cumsum(sizes), axis=-1), strict=True))


def _steps(signal: SignalInfo) -> list[NDArray[np.intp]]:
    """The Fourier lines in each step of 1 Hz, or in wider steps across a very wide band."""
    lines, (low, high) = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq), signal.band
    inside = np.flatnonzero((lines >= low) & (lines < high))
    numbers = (lines[inside] - low) // np.ceil((high - low) / _MOST_STEPS)
    return [inside[numbers == number] for number in np.unique(numbers)] or [np.array([max(1, lines.searchsorted(low))])]


def _measure(recording: CleanRecording, signal: SignalInfo) -> Floats:
    epochs = recording.epochs()[evenly_spaced(recording.n_epochs, _MOST_EPOCHS)]
    window, steps = np.hanning(signal.n_times), _steps(signal)
    fourier = np.fft.rfft(epochs * window)
    density = median_row(np.abs(fourier) ** 2) * 2 / (signal.sfreq * window @ window)
    power = np.log10(np.column_stack([density[:, step].mean(axis=1) for step in steps]) + _TINY)
    level, inside = power.mean(), np.concatenate(steps)
    chosen = fourier[:, evenly_spaced(signal.n_chans, _MOST_CHANNELS)][:, :, inside]
    correlations = _correlations(chosen, inside * signal.sfreq / signal.n_times)
    lines = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq)
    sums = [density[:, (lines >= low) & (lines < high)].sum(axis=1) * lines[1] for low, high in bands(signal).values()]
    by_band = np.log10(np.transpose(sums) + _TINY).ravel()
    return np.concatenate([[level], power.mean(axis=0) - level, power.mean(axis=1) - level, by_band, correlations])


def _correlations(fourier: NDArray[np.complex128], lines: Floats) -> Floats:
    """The matrix logarithm of the channels' correlations, which brings out the ties between neighbours.

    Every band and every epoch counts the same, so that neither alpha nor an artefact decides.
    """
    n_chans = fourier.shape[1]
    covariance = _TINY * np.eye(n_chans)
    for low, high in pairwise(_BAND_EDGES):
        band = fourier[:, :, (lines >= low) & (lines < high)]
        band = band / np.sqrt((np.abs(band) ** 2).sum(axis=(1, 2), keepdims=True) + _TINY)
        rows = band.swapaxes(0, 1).reshape(n_chans, -1)
        covariance += (rows @ rows.conj().T).real
    scales = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales) + _SHRINKAGE * np.eye(n_chans))
    return np.asarray(((vectors * np.log(values)) @ vectors.T)[np.triu_indices(n_chans, 1)])
