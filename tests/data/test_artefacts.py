"""The audit's measures of muscle activity, blinks and rank, and signals that are already cleaned."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from eegdx.data.audit import audit
from eegdx.data.cleaning import Cleaning
from eegdx.data.ingest import ingest
from eegdx.data.reading import Reading
from eegdx.evaluation.grading.covariates import adjusted_names, signal_signs
from tests.datasets import EIGHT, NINETEEN
from tests.recordings import brain, cleaned, cohort_of, epochs_of, write, write_eeglab

MEASURES = ["muscle_activity", "blink_rate", "signal_rank"]
TIMES = np.arange(20 * 256) / 256
FRONT, TEMPLES = (np.isin(NINETEEN, names)[:, None] for names in (["Fp1", "Fp2"], ["T7", "T8", "F7", "F8"]))


def band_noise(seed, low, high, *shape):
    sections = signal.butter(4, (low, high), "bandpass", fs=256, output="sos")
    samples = signal.sosfilt(sections, np.random.default_rng(seed).normal(size=(*shape, len(TIMES))))
    return samples / samples.std()


def without_components(data, count):
    axes = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)[0][:, 3 : 3 + count]
    return data - axes @ (axes.T @ data)


PLANTED = {
    "muscle_activity": lambda data, seed: data + 8 * TEMPLES * band_noise(seed, 20, 100, 19),
    "blink_rate": lambda data, seed: data + 120 * FRONT * np.exp(-(((TIMES % 2 - 1) / 0.08) ** 2)),
    "signal_rank": lambda data, seed: without_components(data, 4),
}


def measures_of(path, data):
    variables = cleaned(write(path, data, NINETEEN)).variables
    return np.array([variables[name] for name in MEASURES])


def test_the_measures_equal_what_was_planted(tmp_path):
    data = brain(channels=NINETEEN)
    plain = measures_of(tmp_path / "plain.edf", data)
    muscle, blinks, rank = (measures_of(tmp_path / f"{name}.edf", PLANTED[name](data, 0)) for name in MEASURES)
    assert plain[1:].tolist() == [0, 18]
    assert muscle[0] > plain[0] + 3
    assert blinks[1] == pytest.approx(30, rel=0.2)
    assert rank[2] == 14


@pytest.mark.parametrize("change", ["gain", "alpha", "frontal slowing"])
def test_the_brain_and_the_gain_leave_the_measures_alone(tmp_path, change):
    data = brain(channels=NINETEEN)
    changed = {
        "gain": 3 * data,
        "alpha": data + 20 * np.isin(NINETEEN, ["O1", "O2", "Pz"])[:, None] * band_noise(0, 9, 11),
        "frontal slowing": data + 25 * FRONT * band_noise(0, 1.5, 5),
    }[change]
    assert_allclose(measures_of(tmp_path / "b.edf", changed), measures_of(tmp_path / "a.edf", data), atol=0.7)


@pytest.mark.slow
@pytest.mark.parametrize("planted", MEASURES)
def test_the_audit_names_the_difference_and_the_grade_takes_it_for_a_sign(tmp_path, planted):
    paths = []
    for seed in range(20):
        data = brain(seed, channels=NINETEEN)
        paths.append(write(tmp_path / f"{seed:02}.edf", PLANTED[planted](data, seed) if seed % 2 else data, NINETEEN))
    data = ingest(cohort_of(paths), Reading(), Cleaning(), tmp_path / "cache").data
    report = audit(data.covariates[MEASURES], data.labels, data.target, 0)
    flagged = report.variable[report.flagged].tolist()
    assert flagged == [planted]
    assert (signal_signs(data, flagged), adjusted_names(data, (), flagged)) == ([planted], [])


@pytest.mark.parametrize("name", ["a-epo.fif", "a_epo.fif.gz", "a.fif"])
def test_epochs_in_fif_read_as_epochs_in_eeglab_do(tmp_path, name):
    trials = brain().reshape(8, 5, 1024).swapaxes(0, 1) + 300 * np.arange(5)[:, None, None]
    epochs = mne.EpochsArray(1e-6 * trials, mne.create_info(list(EIGHT), 256, "eeg"), tmin=-1, verbose="error")
    epochs.save(tmp_path / name, verbose="error")
    expected = epochs_of(write_eeglab(tmp_path / "a.set", trials.transpose(1, 2, 0)))
    assert expected.shape == (10, 8, 256)
    assert_allclose(epochs_of(tmp_path / name), expected, atol=1e-3)


def test_without_a_filter_clean_epochs_come_out_as_they_went_in(tmp_path):
    trials = brain().reshape(8, 10, 512).swapaxes(0, 1)
    epochs = mne.EpochsArray(1e-6 * trials, mne.create_info(list(EIGHT), 256, "eeg"), verbose="error")
    epochs.save(tmp_path / "a-epo.fif", verbose="error")
    untouched = Cleaning(filter=None, sfreq=None, reference="native")
    assert_allclose(epochs_of(tmp_path / "a-epo.fif", Reading(channels=EIGHT), untouched), trials, atol=1e-4)
