"""Signals with a planted truth, and writers that save them as amplifiers and toolboxes do."""

from datetime import date

import edfio
import mne
import numpy as np
import pandas as pd
import pybv
import scipy.io

from eegdx.data.cleaning import Cleaning
from eegdx.data.cohort import Cohort, Recording
from eegdx.data.ingest import clean_recording, plan_signal
from eegdx.data.reading import Reading
from tests import vendors
from tests.datasets import BINARY, EIGHT, make_signal


def brain(seed=0, seconds=20, sfreq=256, channels=EIGHT, highest=None, bursts=False):
    """Microvolts: 1/f sources with broad scalp patterns, a posterior 10 Hz rhythm, and a little sensor noise.

    With `highest`, nothing lies above that frequency, and one seed gives the same signal at every rate. With
    `bursts` the sources wax and wane, as real ones do; without that they are Gaussian, and no ICA can part them.
    """
    rng = np.random.default_rng(seed)
    positions = np.array(make_signal(channels, montage=_montage(channels)).positions)
    centres = rng.normal(size=(30, 3))
    centres *= 0.08 / np.linalg.norm(centres, axis=1, keepdims=True)
    centres[:, 2] = np.abs(centres[:, 2]) + 0.03
    centres[0] = (0, -0.08, 0.06)
    patterns = np.exp(-((np.linalg.norm(positions[:, None] - centres, axis=2) / 0.08) ** 2))
    n_times = round(seconds * sfreq)
    frequencies = np.arange(round(seconds * (highest or sfreq / 2))) / seconds
    gains = np.tile(1 / np.maximum(frequencies, 1) ** 0.7, (30 + len(channels), 1))
    gains[0] = 1.5 * np.exp(-(((frequencies - 10) / 0.5) ** 2))
    gains[30:] = 0.015
    spectra = gains * (rng.normal(size=gains.shape) + 1j * rng.normal(size=gains.shape))
    sources = 4 * np.fft.irfft(spectra, n_times) * n_times / np.sqrt(4 * seconds)
    if bursts:
        seconds_passed = np.arange(n_times) / sfreq
        levels = np.exp(rng.normal(-0.25, 0.5, (30, 2 * int(seconds) + 1)))
        sources[:30] *= [np.interp(2 * seconds_passed, np.arange(len(row)), row) for row in levels]
    return patterns @ sources[:30] + sources[30:]


def blinks(seed, seconds, sfreq, channels):
    """Microvolts to add: a 150 µV bump about every three seconds, which falls away from the forehead."""
    rng = np.random.default_rng(seed)
    times = np.arange(round(seconds * sfreq)) / sfreq
    course = sum(np.exp(-(((times - at) / 0.1) ** 2)) for at in rng.uniform(1, seconds - 1, int(seconds / 3)))
    distances = np.linalg.norm(np.array(make_signal(channels).positions) - (0, 0.12, 0), axis=1)
    pattern = np.exp(-distances / 0.035)
    return 150 * np.outer(pattern / pattern.max(), course)


def _montage(channels):
    return "GSN-HydroCel-129" if "E1" in channels else "colin27_1005"


def write_edf(path, data, labels=EIGHT, sfreq=256, annotations=(), unit="uV", limit=800, extra=(), **header):
    """BDF if the path says so."""
    file, signal = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    signals = [
        signal(row, sfreq, label=label, physical_dimension=unit, physical_range=(-limit, limit))
        for row, label in zip(data, labels, strict=True)
    ]
    header.setdefault("recording", edfio.Recording(startdate=date(2020, 1, 2)))
    file([*signals, *extra], annotations=[edfio.EdfAnnotation(*a) for a in annotations], **header).write(path)
    return path


def write_brainvision(path, data, labels=EIGHT, sfreq=256):
    pybv.write_brainvision(
        data=data * 1e-6, sfreq=sfreq, ch_names=list(labels), fname_base=path.stem, folder_out=path.parent
    )
    return path


def write_eeglab(path, data, labels=EIGHT, sfreq=256, events=(), fdt=False, struct=False):
    """`data` is channels by time, or channels by time by trials. Events are (type, latency in samples from 1)."""
    fields = {
        "nbchan": float(len(labels)),
        "pnts": float(data.shape[1]),
        "trials": float(data.shape[2] if data.ndim == 3 else 1),
        "srate": float(sfreq),
        "chanlocs": np.array([(label, "") for label in labels], [("labels", object), ("type", object)]),
        "event": np.array(list(events), [("type", object), ("latency", object)]) if events else np.zeros((0, 0)),
        "data": path.with_suffix(".fdt").name if fdt else data.astype(np.float32),
    }
    if fdt:
        data.astype("<f4").ravel(order="F").tofile(path.with_suffix(".fdt"))
    scipy.io.savemat(path, {"EEG": fields} if struct else fields, appendmat=False)
    return path


def write_fif(path, data, labels=EIGHT, sfreq=256):
    raw = mne.io.RawArray(data * 1e-6, mne.create_info(list(labels), sfreq, "eeg"), first_samp=1000, verbose="error")
    raw.save(path, verbose="error")
    return path


def write(path, data, labels=EIGHT, sfreq=256):
    writers = {".vhdr": write_brainvision, ".set": write_eeglab, ".fif": write_fif, **vendors.WRITERS}
    return writers.get(path.suffix, write_edf)(path, data, labels, sfreq)


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)
    return path


def cohort_of(recordings, labels=None, **fields):
    """Paths stand for eyes-closed recordings of subjects named after them."""
    recordings = tuple(r if isinstance(r, Recording) else Recording(r.stem, r, "eyes_closed") for r in recordings)
    subjects = pd.Index(dict.fromkeys(recording.subject for recording in recordings), name="subject")
    values = pd.Series(np.arange(len(subjects)) % 2 if labels is None else labels, subjects)
    conditions = tuple(dict.fromkeys(recording.condition for recording in recordings))
    return Cohort(recordings, pd.DataFrame(index=subjects), values, BINARY, conditions, **fields)


def cleaned(path, reading=None, cleaning=None, **fields):
    """One file, cleaned as a study of its own."""
    reading, cleaning = reading or Reading(), cleaning or Cleaning()
    recording = Recording("s", path, "eyes_closed", **fields)
    signal = plan_signal(cohort_of([recording]), reading, cleaning)
    return clean_recording(recording, reading, cleaning, signal, path.parent / "cache")


def epochs_of(path, reading=None, cleaning=None, **fields):
    return np.array(cleaned(path, reading, cleaning, **fields).recording.epochs())


def error(epochs, expected):
    """The size of the difference, as a share of the signal's."""
    assert epochs.shape == expected.shape
    return np.linalg.norm(epochs - expected) / np.linalg.norm(expected)


def copies(ingested):
    """Each subject who was excluded as a copy, with the subject whose signal it has."""
    table = ingested.recordings.query("duplicate_of != '' and duplicate_of != subject")
    return dict(zip(table.subject, table.duplicate_of, strict=True))
