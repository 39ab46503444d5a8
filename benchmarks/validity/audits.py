"""D: cohorts of 40 EDF files with no effect of the diagnosis, in which the patients differ in one other thing."""

import tempfile
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
from scipy import signal

from eegdx.core.tasks import run_here
from eegdx.data.simulation import Simulation
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.signals import record
from eegdx.study.config import load_config
from eegdx.study.steps.opening import open_on_files

CHANNELS = ("Fp1", "Fp2", "T7", "C3", "C4", "T8", "O1", "O2")
FAULTS = {
    "a gain of 1.25": {"overall_amplitude"},
    "a 35 Hz low-pass that no header states": {"rolloff_in_band", "rolloff_above_band"},
    "a 70 Hz low-pass that no header states": {"rolloff_above_band"},
    "prefilter text": {"header_prefilter"},
    "equipment text": {"header_equipment"},
    "channel labels": {"channel_labels"},
    "movements": {"rejected_share"},
    "a dead electrode": {"interpolated_channels"},
    "age": {"Age (years)"},
    "sex": {"Gender"},
    "site": {"centre"},
}
"""Each with the variables that name it."""


def audited(seed, fault=None, subjects=40):
    with tempfile.TemporaryDirectory() as folder:
        table = write_cohort(Path(folder), seed, fault, subjects)
        config = load_config([{"data.path": str(table), "out": f"{folder}/study", "cache": f"{folder}/cache"}])
        flagged = set(open_on_files(config, run_here, check_models=False).manifest.confounds)
    return {"named": bool(flagged & FAULTS[fault])} if fault else {"flagged": bool(flagged)}


def write_cohort(folder, seed, fault=None, subjects=40):
    """Both classes are spread over two amplifiers and over ages, unless that is the fault."""
    confounding = {"age_confound": 1.5 * (fault == "age"), "site_confound": 0.8 * (fault == "site")}
    simulation = Simulation(subjects=subjects, effect=0, channels=CHANNELS, seconds=20, seed=seed, **confounding)
    rng, rows = np.random.default_rng(seed), []
    for person in draw_people(simulation):
        own, name = fault if person.group else None, f"p{person.number:02}"
        _write(folder / f"{name}.edf", record(person, "eyes_closed", simulation), person, own, rng)
        sex = "MF"[bool(rng.random() < 0.1 + 0.8 * person.group)] if fault == "sex" else person.sex
        rows.append((name, f"{name}.edf", simulation.classes[person.group], person.age, sex, person.site, person.score))
    columns = ["subject", "path", "diagnosis", "Age (years)", "Gender", "centre", "BDI"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def _write(path, samples, person, fault, rng):
    if fault == "a gain of 1.25":
        samples = 1.25 * samples
    elif fault and "low-pass" in fault:
        samples = signal.sosfilt(signal.butter(4, int(fault.split()[1]), fs=250, output="sos"), samples)
    elif fault == "movements":
        samples[:, rng.choice(samples.shape[1], 3)] += rng.normal(0, 2000, (len(samples), 3))
    elif fault == "a dead electrode" and rng.random() < 0.8:
        samples[3] = 0
    labels = [{"T7": "T3", "T8": "T4"}.get(name, name) if fault == "channel labels" else name for name in CHANNELS]
    prefilter = "HP:0.1Hz LP:100Hz N:50Hz" if fault == "prefilter text" else "HP:0.1Hz LP:100Hz"
    signals = [
        edfio.EdfSignal(row, 250, label=label, physical_dimension="uV", prefiltering=prefilter)
        for row, label in zip(samples, labels, strict=True)
    ]
    recording = edfio.Recording(
        startdate=person.recorded.date(),
        equipment_code="Ward_B_amplifier" if fault == "equipment text" else "Ward_A_amplifier",
        additional=[f"case{person.number}"],
    )
    edfio.Edf(signals, recording=recording).write(path)
