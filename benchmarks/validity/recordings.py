"""Cohorts of simulated signals, for the designs in which the set-up or the amplitude matters.

Each cohort draws its people from one population, and makes a random half of them patients. So every recording is
simulated, cleaned and turned into features only once.
"""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal as filters

from benchmarks.validity.cohorts import classes
from eegdx.core.io.files import digest, read_json, write_json
from eegdx.data.cleaning.filters import filtered
from eegdx.data.cleaning.spectra import RawSpectrum
from eegdx.data.dataset import Dataset
from eegdx.data.simulation import Simulation
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.signals import directions, record
from eegdx.data.store import CleanRecording, SignalInfo
from tests.tables import BINARY

POPULATION = 300
CHANNELS = ("F3", "F4", "C3", "C4", "O1", "O2")
_SFREQ, _SECONDS, _BAND = 128, 20, (1.0, 45.0)


@dataclass(frozen=True)
class Take:
    """How a person is recorded, and what their illness does to the EEG."""

    effect: float = 0.0
    gain: float = 1.0
    low_pass: float | None = None
    amplifier: str | None = None
    """The simulator's site A or B. By default it is the person's own."""


@dataclass(frozen=True)
class KeptRecording(CleanRecording):
    """Reads each file once."""

    def epochs(self):
        return _epochs(self.folder)

    def derived(self, name, settings, compute):
        key = (self.folder, name, settings)
        if key not in _DERIVED:
            _DERIVED[key] = super().derived(name, settings, compute)
        return _DERIVED[key]


_DERIVED = {}


def cohort(seed, cache, patients=Take(), controls=Take(), share=1.0, n=60):
    """`share` of the patients are recorded as `patients` says, and the same share of the controls as `controls` says.

    The others are recorded as the other class is. The table names the site unless the design chooses the amplifier.
    """
    rng = np.random.default_rng(seed)
    labels, people = classes(rng, n), rng.choice(_people(), n, replace=False)
    takes = [patients if as_patient else controls for as_patient in labels == (rng.random(n) < share)]
    made = [_recorded(Path(cache), person, take) for person, take in zip(people, takes, strict=True)]
    subjects = pd.Index([f"s{number:03}" for number in range(n)], name="subject")
    rows = [{"age": person.age, "sex": person.sex, "site": person.site} for person in people]
    table = pd.DataFrame([row | signs for row, (_, signs) in zip(rows, made, strict=True)], subjects)
    recordings = {subject: (recording,) for subject, (recording, _) in zip(subjects, made, strict=True)}
    covariates = table.drop(columns="site") if patients.amplifier else table
    return Dataset(pd.Series(labels, subjects), covariates, recordings, BINARY, _signal())


@functools.cache
def _people():
    return draw_people(Simulation(subjects=POPULATION))


@functools.cache
def _signal():
    positions = tuple(map(tuple, (0.095 * directions(CHANNELS)).tolist()))
    return SignalInfo(CHANNELS, positions, float(_SFREQ), 2 * _SFREQ, _BAND, ("eyes_closed",))


@functools.cache
def _epochs(folder):
    return np.load(folder / "epochs.npy")


@functools.cache
def _recorded(cache, person, take):
    """The clean recording, and the audit's signs in it."""
    folder = cache / digest([person.number, vars(take)])
    if not (folder / "signs.json").exists():
        samples = _samples(person, take)
        clean = filtered(samples - samples.mean(axis=0), _SFREQ, _BAND, (), "butterworth")
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "epochs.npy", np.stack(np.split(clean, _SECONDS // 2, axis=1)).astype(np.float32))
        write_json(folder / "signs.json", _signs(samples))
    return KeptRecording(folder, "eyes_closed", _SECONDS // 2), read_json(folder / "signs.json")


def _samples(person, take):
    simulation = Simulation(
        channels=CHANNELS, effect_channels=CHANNELS[:2], effect=take.effect, seconds=_SECONDS, sfreq=_SFREQ, blinks=0
    )
    person = replace(person, group=1, severity=1.0, site=take.amplifier or person.site)
    samples = take.gain * record(person, "eyes_closed", simulation)
    if take.low_pass is None:
        return samples
    return filters.sosfilt(filters.butter(4, take.low_pass, fs=_SFREQ, output="sos"), samples)


def _signs(samples):
    spectrum, top = RawSpectrum([samples], _SFREQ), _BAND[1]
    return {
        "mains_power": spectrum.mains_power(50),
        "overall_amplitude": spectrum.overall_amplitude(_BAND, np.ones(len(samples))),
        "rolloff_in_band": spectrum.rolloff((0.55 * top, 0.75 * top), (0.85 * top, top)),
        "rolloff_above_band": spectrum.rolloff((0.75 * top, top), (1.15 * top, np.inf)),
    }
