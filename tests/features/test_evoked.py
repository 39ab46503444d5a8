"""Features of evoked responses, against planted components."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eegdx.core.errors import UserError
from eegdx.data.cohort import Trials
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording
from eegdx.features import EvokedComponent, FeatureSet
from tests.datasets import BINARY, make_signal

RESTING = replace(make_signal(("Fz", "Cz", "Pz")), sfreq=128.0, conditions=("deviant", "standard"))
SIGNAL = RESTING.locked_to(Trials((), (-0.2, 0.8), (-0.2, 0.0)))


def bump(microvolts, latency, width=0.03):
    return microvolts * np.exp(-0.5 * ((SIGNAL.times - latency) / width) ** 2)


def features_of(folder, runs, features=None):
    """One subject, from runs of (event, trials, wave)."""
    recordings = []
    for number, (event, count, wave) in enumerate(runs):
        (folder / str(number)).mkdir(exist_ok=True)
        np.save(folder / str(number) / "epochs.npy", np.tile(wave, (count, SIGNAL.n_chans, 1)).astype(np.float32))
        recordings.append(CleanRecording(folder / str(number), event, count))
    data = Dataset(pd.Series({"s": 0}), pd.DataFrame(index=["s"]), {"s": tuple(recordings)}, BINARY, SIGNAL)
    return (features or FeatureSet(preset="erp")).fit(data, 0).table(data).iloc[0]


def test_components_are_measured_on_the_difference_of_pooled_runs(tmp_path):
    shared = bump(-5, 0.11, 0.01) + bump(4, 0.3)
    mismatch = bump(-3, 0.181, 0.015)
    runs = [
        ("deviant", 3, shared + mismatch + bump(8, 0.4137)),
        ("deviant", 1, shared + mismatch),
        ("standard", 9, shared),
    ]
    row = features_of(tmp_path, runs)
    assert row["p300_latency.parietal.deviant-standard.pooled"] == pytest.approx(413.7, abs=0.3)
    assert row["mmn_latency.frontal.deviant-standard.pooled"] == pytest.approx(181, abs=0.5)
    assert row["n100_latency.central.standard.pooled"] == pytest.approx(110, abs=0.5)
    area = 6 * 0.03 * np.sqrt(2 * np.pi)
    assert row["p300_amplitude.parietal.deviant-standard.pooled"] == pytest.approx(area / 0.35, rel=0.01)


def test_a_component_and_a_contrast_of_ones_own(tmp_path):
    family = EvokedComponent(component="N400", window=(0.3, 0.5), polarity="negative", granularity=("channel",))
    features = FeatureSet(families=(family,), contrast=("standard", "deviant"))
    row = features_of(tmp_path, [("deviant", 2, bump(2, 0.4)), ("standard", 2, bump(0, 0.4))], features)
    assert row["n400_latency.Cz.standard-deviant.pooled"] == pytest.approx(400, abs=0.5)
    assert np.isnan(row["n400_latency.Cz.deviant.pooled"])


def test_amplitudes_in_steps_follow_the_wave(tmp_path):
    runs = [("deviant", 2, 10 * SIGNAL.times), ("standard", 2, np.ones(SIGNAL.n_times))]
    row = features_of(tmp_path, runs, FeatureSet(preset="erp_waveform")).filter(like="central.deviant-standard")
    np.testing.assert_allclose(row, 10 * np.arange(0.025, 0.8, 0.05) - 1, atol=0.04)


def test_what_cannot_be_measured_says_why():
    with pytest.raises(UserError, match="locked to events"):
        FeatureSet(preset="erp").check(RESTING)
    with pytest.raises(UserError, match="the study's events are: deviant, standard"):
        FeatureSet(preset="erp", contrast=("target", "standard")).check(SIGNAL)
    with pytest.raises(UserError, match="needs a window and a polarity"):
        EvokedComponent(component="n170")
    absences = FeatureSet(preset="erp").absences(RESTING.locked_to(Trials((), (-0.1, 0.4), None)))
    assert absences.name.str.startswith("p300").all() and "reaches outside the epochs" in absences.reason[0]
