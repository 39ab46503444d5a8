"""Undo another lab's gain and filters, so that its healthy people have the spectrum of the study's.

One filter serves all channels and conditions. It keeps the reference, and all ratios between places on the scalp.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegdx.core.io.cache import cache_array
from eegdx.core.io.files import digest
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.weighted import Floats
from eegdx.screening.appearance import frequencies

_SMOOTHING_STEPS = 1.5


def correction(home: Floats, spectra: Floats) -> Floats:
    """The gain in dB at each step of the spectrum that brings the mean of `spectra` to `home`.

    Equipment acts smoothly, whereas a few people's alpha peaks do not average out. A line is fitted around each step,
    since a mean would flatten a filter's slope at the edge of the band.
    """
    difference = home - spectra.mean(axis=0)
    steps = np.arange(len(difference))
    if len(steps) < 2:
        return np.asarray(difference)
    weights = np.exp(-((steps[:, None] - steps) ** 2) / (4 * _SMOOTHING_STEPS**2))  # `polyfit` squares them.
    return np.array([np.polyfit(steps - step, difference, 1, w=weights[step])[1] for step in steps])


def aligned(data: Dataset, gains: Mapping[str, Sequence[float]], scratch: Path) -> Dataset:
    """The dataset with these subjects' epochs filtered, each by their own gains. The new epochs lie in `scratch`."""
    recordings = dict(data.recordings)
    for subject, decibels in gains.items():
        recordings[subject] = tuple(_filtered(part, decibels, data.signal, scratch) for part in recordings[subject])
    return replace(data, recordings=recordings)


def _filtered(
    recording: CleanRecording, decibels: Sequence[float], signal: SignalInfo, scratch: Path
) -> CleanRecording:
    from scipy.fft import dct, idct  # Slow to import, and only a calibrated model needs it.

    # The cosine transform mirrors an epoch at its ends, where Fourier's would join one end to the other.
    lines = np.arange(signal.n_times) * signal.sfreq / (2 * signal.n_times)
    factors = 10 ** (np.interp(lines, frequencies(signal), decibels) / 20)
    epochs = idct(dct(recording.epochs()) * factors.astype(np.float32))
    folder = scratch / "aligned" / digest([recording.folder.name, decibels])
    cache_array(folder / "epochs.npy", epochs)
    return replace(recording, folder=folder)
