"""Simulated people as labs with another gain, filter and reference would record them."""

from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from scipy.signal import butter, sosfilt

from eegdx.data.simulation import Simulation
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.signals import record

SFREQ = 128


@dataclass(frozen=True)
class Equipment:
    """`band` is that of a first-order filter, in Hz. The reference is the mean of its electrodes."""

    gain: float
    band: tuple[float, float]
    reference: tuple[str, ...]

    def recorded(self, signal: np.ndarray) -> np.ndarray:
        reference = signal[[Simulation.channels.index(name) for name in self.reference]].mean(axis=0)
        return self.gain * sosfilt(butter(1, self.band, "bandpass", fs=SFREQ, output="sos"), signal - reference)


LABS = {"home": None, "A": Equipment(0.4, (3, 20), ("T7", "T8")), "B": Equipment(2.0, (0.5, 12), ("C3", "C4"))}


def write_lab(folder: Path, lab: str, subjects: int, seed: int) -> Path:
    """The cohort's table. A seed gives the same people in every lab, and no header tells the labs apart."""
    if (table := folder / "cohort.csv").exists():
        return table
    folder.mkdir(parents=True, exist_ok=True)
    simulation = Simulation(subjects=subjects, seconds=30, sfreq=SFREQ, conditions=("eyes_closed",), seed=seed)
    rows = []
    for person in draw_people(simulation):
        microvolts = record(person, "eyes_closed", simulation)
        if equipment := LABS[lab]:
            microvolts = equipment.recorded(microvolts)
        path = folder / f"{person.number}_raw.fif"
        info = mne.create_info(list(simulation.channels), SFREQ, "eeg")
        mne.io.RawArray(1e-6 * microvolts, info).save(path, overwrite=True)
        rows.append({"subject": f"s{person.number}", "path": path, "diagnosis": simulation.classes[person.group]})
    pd.DataFrame(rows).to_csv(table, index=False)
    return table
