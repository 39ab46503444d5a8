"""Simulated people as labs with another gain, filter or reference would record them."""

from collections.abc import Callable
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from scipy.signal import butter, sosfilt

from eegdx.data.simulation import Simulation
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.signals import record

SFREQ = 128


def _gain(signal: np.ndarray) -> np.ndarray:
    return 0.4 * signal


def _filter(signal: np.ndarray) -> np.ndarray:
    return sosfilt(butter(1, (3, 20), "bandpass", fs=SFREQ, output="sos"), signal)


def _reference(signal: np.ndarray) -> np.ndarray:
    """The mean of T7 and T8."""
    return signal - signal[[Simulation.channels.index(name) for name in ("T7", "T8")]].mean(axis=0)


LABS: dict[str, list[Callable[[np.ndarray], np.ndarray]]] = {
    "home": [],
    "gain": [_gain],
    "filter": [_filter],
    "reference": [_reference],
    "all three": [_gain, _filter, _reference],
}


def write_lab(folder: Path, lab: str, subjects: int, seed: int) -> Path:
    """The cohort's table. A seed gives the same people in every lab, and no header tells the labs apart."""
    if (table := folder / "cohort.csv").exists():
        return table
    folder.mkdir(parents=True, exist_ok=True)
    simulation = Simulation(subjects=subjects, seconds=30, sfreq=SFREQ, conditions=("eyes_closed",), seed=seed)
    rows = []
    for person in draw_people(simulation):
        microvolts = record(person, "eyes_closed", simulation)
        for change in LABS[lab]:
            microvolts = change(microvolts)
        path = folder / f"{person.number}_raw.fif"
        info = mne.create_info(list(simulation.channels), SFREQ, "eeg")
        mne.io.RawArray(1e-6 * microvolts, info).save(path, overwrite=True)
        rows.append({"subject": f"s{person.number}", "path": path, "diagnosis": simulation.classes[person.group]})
    pd.DataFrame(rows).to_csv(table, index=False)
    return table
