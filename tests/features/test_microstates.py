from dataclasses import replace

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from pycrostates.cluster import ModKMeans
from pycrostates.io import ChData
from pycrostates.segmentation import RawSegmentation, compute_transition_matrix

from eegdx.features import FeatureSet, Microstates
from eegdx.features.families.microstates import backfit, sequence_parameters
from tests.datasets import store
from tests.features.signals import SIGNAL, cohort, sine

FEATURES = FeatureSet(families=(Microstates(n_peaks=2000),), statistics=("mean",))
INFO = mne.create_info(list(SIGNAL.ch_names), SIGNAL.sfreq, "eeg").set_montage("colin27_1020")

# Dipolar maps near the classic A to D, but not the gradients that the library orders by.
MAPS = np.array([[1, 0.6, 0.2], [-1, 0.7, 0], [0.1, 1, -0.3], [0, 0.2, 1]]) @ np.transpose(SIGNAL.positions)
MAPS -= MAPS.mean(axis=1, keepdims=True)
MAPS /= np.linalg.norm(MAPS, axis=1, keepdims=True)


def simulate(rng, n_epochs=10):
    """States that last a cycle of 8 Hz, during which the map changes its sign, in the subject's own proportions."""
    states = rng.choice(4, (n_epochs, 16), p=rng.dirichlet([3] * 4)).repeat(16, axis=1)
    epochs = 40 * MAPS[states].swapaxes(1, 2) * sine(8, phase=np.pi / 16)
    return epochs + rng.normal(size=epochs.shape), states


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    epochs, states = zip(*(simulate(np.random.default_rng(seed)) for seed in range(20)), strict=True)
    return cohort(tmp_path_factory.mktemp("cache"), [[("eyes_closed", e)] for e in epochs]), np.array(states)


@pytest.mark.parametrize("seed", range(4))
def test_maps_from_training_subjects_recover_the_coverage_of_others(planted, seed):
    data, states = planted
    order = np.random.default_rng(seed).permutation(20)
    train, test = (data.select(np.array(data.subjects)[part]) for part in np.split(order, 2))
    fitted = FEATURES.fit(train, seed)
    assert np.abs((fitted.learned.arrays[0] * MAPS).sum(axis=1)).min() > 0.99
    coverage = fitted.table(test).filter(like="coverage").to_numpy()
    for state in range(4):
        assert np.corrcoef(coverage[:, state], (states[order[10:]] == state).mean(axis=(1, 2)))[0, 1] > 0.95


def test_maps_and_parameters_equal_pycrostates(planted):
    data, _ = planted
    recording = data.recordings["s0"][0]
    maps = FEATURES.fit(data.select(["s0"]), 0).learned.arrays[0]
    joined = np.hstack(recording.epochs()).astype(float)
    joined -= joined.mean(axis=0)
    power = joined.std(axis=0)
    peaks = [t for t in range(1, len(power) - 1) if power[t - 1] < power[t] > power[t + 1] and 0 < t % 256 < 255]
    reference = ModKMeans(4, n_init=10, random_state=0)
    reference.fit(ChData(joined[:, peaks], INFO), verbose="ERROR")
    similarity = np.abs(maps @ reference.cluster_centers_.T)
    assert similarity.max(axis=1).min() > 0.9999

    raw = mne.io.RawArray(joined, INFO, verbose=False)
    labels = reference.predict(raw, reject_edges=False, verbose="ERROR").labels
    states = backfit(maps, recording, 256).ravel()
    assert_array_equal(states[peaks], similarity.argmax(axis=0)[labels[peaks]])

    expected = RawSegmentation(states, raw, maps, list("ABCD")).compute_parameters()
    values = sequence_parameters(states[None], 4, 128)[0]
    assert_allclose(values[:12], [expected[f"{s}_{p}"] for p in ("timecov", "occurrences", "meandurs") for s in "ABCD"])
    assert_allclose(values[12:], compute_transition_matrix(states, 4, ignore_repetitions=False).ravel())


def test_samples_take_the_nearest_peak_and_an_unseen_state_has_no_duration(tmp_path):
    epochs = np.zeros((3, 19, 256))
    epochs[0, :, 10], epochs[0, :, 117], epochs[2, :, 50] = MAPS[0], -MAPS[2], MAPS[1]
    states = backfit(MAPS, store(tmp_path, epochs), 256)
    assert_array_equal(states, [[0] * 64 + [2] * 192, [-1] * 256, [1] * 256])
    with np.errstate(all="ignore"):
        values = sequence_parameters(states, 4, 128)
    assert_allclose(values[0, :12], [0.25, 0, 0.75, 0, 0.5, 0, 0.5, 0, 0.5, np.nan, 1.5, np.nan])
    assert np.isnan(values[1]).all()


def test_a_fit_depends_on_its_own_subjects_signals_alone(planted):
    data, _ = planted
    train = data.select(data.subjects[:6])
    fitted = FEATURES.fit(train, 0)
    # Another set of settings with the same columns, so that nothing comes from memory.
    again = replace(FEATURES, segment=1.0).fit(train.select(train.subjects[::-1]).blinded(), 0)
    assert_array_equal(again.learned.arrays, fitted.learned.arrays)
    assert not np.array_equal(FEATURES.fit(data, 0).learned.arrays, fitted.learned.arrays)
    assert_frame_equal(again.table(data.select(["s9"])), fitted.table(data).loc[["s9"]])


def test_maps_are_saved_with_the_model(planted, tmp_path):
    data, _ = planted
    fitted = FEATURES.fit(data.select(data.subjects[:6]), 0)
    fitted.save(tmp_path)
    assert_frame_equal(replace(FEATURES, segment=0.5).load(tmp_path).table(data), fitted.table(data))
    assert FEATURES.index(SIGNAL).learned.all()


@pytest.mark.parametrize("n_states", [2, 6])
def test_other_numbers_of_states_cover_all_time(planted, n_states):
    data = planted[0].select(["s0", "s1"])
    table = replace(FEATURES, families=(Microstates(n_states=n_states),)).fit(data, 0).table(data)
    assert table.shape[1] == 3 * n_states + n_states**2
    assert_allclose(table.filter(like="coverage").sum(axis=1), 1, rtol=1e-6)
