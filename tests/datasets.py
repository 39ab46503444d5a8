"""Datasets with a planted truth, written straight into a cache so that no file is read or cleaned."""

import mne
import numpy as np
import pandas as pd

from eegdx.core.io.files import digest
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.data.target import Target

EIGHT = ("Fp1", "Fp2", "F7", "F8", "P3", "P4", "O1", "O2")
NINETEEN = (*EIGHT, "F3", "Fz", "F4", "T7", "C3", "Cz", "C4", "T8", "P7", "Pz", "P8")
BINARY = Target("diagnosis", "classification", ("control", "patient"))


def make_signal(channels=EIGHT, sfreq=100.0, n_times=200, conditions=("eyes_closed",), montage="colin27_1020"):
    info = mne.create_info(list(channels), sfreq, "eeg").set_montage(montage)
    positions = tuple(tuple(channel["loc"][:3].tolist()) for channel in info["chs"])
    return SignalInfo(tuple(channels), positions, sfreq, n_times, (1.0, min(45.0, sfreq / 2)), tuple(conditions))


def store(folder, epochs, condition="eyes_closed"):
    entry = folder / digest(epochs.ravel()[:256])
    entry.mkdir(parents=True, exist_ok=True)
    np.save(entry / "epochs.npy", epochs.astype(np.float32))
    return CleanRecording(entry, condition, len(epochs))


def make_dataset(
    folder, n_subjects=24, effect=1.0, seed=0, target=BINARY, n_epochs=8, signal=None, planted=("O1", "O2")
):
    """White noise of 10 µV, plus 10 Hz in the planted channels, which grows by 8 µV times `effect` per label."""
    rng = np.random.default_rng(seed)
    signal = signal or make_signal()
    subjects = pd.Index([f"s{number:03}" for number in range(n_subjects)], name="subject")
    values = rng.uniform(0, 2, n_subjects) if target.is_regression else np.arange(n_subjects) % len(target.classes)
    labels = pd.Series(values, index=subjects)
    rows = [signal.ch_names.index(name) for name in planted]
    times = np.arange(signal.n_times) / signal.sfreq

    def record(label, condition):
        epochs = rng.normal(0, 10, (n_epochs, signal.n_chans, signal.n_times))
        phases = rng.uniform(0, 2 * np.pi, (n_epochs, 1, 1))
        epochs[:, rows] += (4 + 8 * effect * label) * np.sin(2 * np.pi * 10 * times + phases)
        return store(folder, epochs, condition)

    recordings = {s: tuple(record(label, c) for c in signal.conditions) for s, label in labels.items()}
    covariates = pd.DataFrame(
        {"age": rng.uniform(18, 70, n_subjects), "site": rng.choice(["a", "b"], n_subjects)}, subjects
    )
    return Dataset(labels, covariates, recordings, target, signal)
