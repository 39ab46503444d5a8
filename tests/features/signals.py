"""Signals with known answers, and a short way from epochs to a family's values."""

import mne
import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.features import Epochs, Layout
from eegdx.features.presets import PRESETS
from tests.datasets import BINARY, NINETEEN, make_signal, store

SIGNAL = make_signal(NINETEEN, sfreq=128.0, n_times=256)
TIMES = np.arange(256) / 128
BANDS = PRESETS["general"].bands


def at(*channels):
    return [NINETEEN.index(channel) for channel in channels]


def dense_signal(montage="GSN-HydroCel-129", **settings):
    return make_signal(mne.channels.make_standard_montage(montage).ch_names, montage=montage, **settings)


def noise(n_epochs=6, seed=0, exponent=0.0, signal=SIGNAL):
    """Independent channels whose spectra fall as 1 / f ** exponent; with exponent 0, white noise of 1 µV."""
    white = np.random.default_rng(seed).normal(size=(n_epochs, signal.n_chans, signal.n_times))
    freqs = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq)
    return np.fft.irfft(np.fft.rfft(white) * np.maximum(freqs, freqs[1]) ** (-exponent / 2), signal.n_times)


def sine(frequency, amplitude=1.0, phase=0.0):
    return amplitude * np.sin(2 * np.pi * frequency * TIMES + phase)


def measured(family, epochs, signal=SIGNAL, segment=2.0):
    """The family's rows, with a column for each feature."""
    layout = Layout(signal, BANDS, PRESETS["general"].regions, segment)
    with np.errstate(all="ignore"):
        return pd.DataFrame(family.compute(Epochs(epochs, layout)), columns=[f.name for f in family.features(layout)])


def by_channel(values, measure):
    return values[[f"{measure}.{channel}" for channel in NINETEEN]].to_numpy()


def cohort(folder, subjects, signal=SIGNAL):
    """`subjects` holds, for each subject, a list of (condition, epochs)."""
    recordings = {
        f"s{number}": tuple(store(folder, epochs, condition) for condition, epochs in visits)
        for number, visits in enumerate(subjects)
    }
    labels = pd.Series(np.arange(len(subjects)) % 2, index=list(recordings))
    return Dataset(labels, pd.DataFrame(index=labels.index), recordings, BINARY, signal)
