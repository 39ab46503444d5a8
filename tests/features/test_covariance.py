from dataclasses import replace

import numpy as np
import pytest
from pyriemann.tangentspace import TangentSpace as Reference
from scipy.signal import csd
from scipy.spatial.distance import pdist

from eegdx.features import FeatureSet, Layout, TangentSpace
from eegdx.features.families.covariance import band_covariances
from eegdx.features.presets import PRESETS
from eegdx.tabular import LinearLearner
from tests.datasets import store
from tests.features.signals import SIGNAL, at, cohort, dense_signal, noise, sine
from tests.tables import fit

TANGENT = FeatureSet(preset="tangent")
LAYOUT = Layout(SIGNAL, PRESETS["tangent"].bands, {}, 2.0)


def mixed(seed, rank=19, n_epochs=20):
    """Under the average reference, with only `rank` sources left."""
    mixing = np.eye(19) + np.random.default_rng(seed).normal(0, 0.1, (19, 19))
    epochs = mixing[:, :rank] @ noise(n_epochs, seed)[:, :rank]
    return epochs - epochs.mean(axis=1, keepdims=True)


def subjects(folder, all_epochs, signal=SIGNAL):
    return cohort(folder, [[("eyes_closed", epochs)] for epochs in all_epochs], signal)


def test_covariances_are_the_cross_spectrum_summed_over_each_band(tmp_path):
    epochs = mixed(0)
    freqs, cross = csd(epochs[:, :, None], epochs[:, None], 128, nperseg=256)
    expected = [cross[..., LAYOUT.bins(band, freqs)].real.sum(axis=-1).mean(axis=0) / 2 for band in LAYOUT.bands]
    np.testing.assert_allclose(band_covariances(store(tmp_path, epochs), LAYOUT), expected, atol=1e-6)


def test_distances_between_subjects_are_those_of_pyriemann_at_full_rank(tmp_path):
    data = subjects(
        tmp_path, [mixed(seed) + noise(20, 9 + seed) for seed in range(8)], replace(SIGNAL, reference="native")
    )
    features = FeatureSet(families=(TangentSpace(shrinkage=1e-9),), bands={"alpha": (8, 13)})
    alpha = np.array([band_covariances(own[0], LAYOUT)[2] for own in data.recordings.values()])
    expected = pdist(Reference().fit_transform(alpha))
    np.testing.assert_allclose(pdist(features.fit(data, 0).table(data)), expected, rtol=1e-3)


def test_recordings_of_low_rank_give_bounded_values(tmp_path):
    data = subjects(tmp_path, [mixed(seed, rank) for seed, rank in enumerate([19, 18, 9, 4, 19, 12])])
    fitted = TANGENT.fit(data, 0)
    assert fitted.table(data).shape == (6, 6 * 18 * 19 // 2) and fitted.table(data).abs().to_numpy().max() < 4


def test_a_dense_montage_is_reduced_to_components(tmp_path):
    signal = dense_signal()
    data = subjects(tmp_path, [noise(2, seed, signal=signal) for seed in range(3)], signal)
    table = TANGENT.fit(data, 0).table(data)
    assert table.shape == (3, 6 * 32 * 33 // 2) and np.isfinite(table.to_numpy()).all()
    assert len(TANGENT.located_index(signal)) == 6 * 129


def strongest(folder, all_epochs, features=TANGENT, standardise=False):
    data = subjects(folder, all_epochs, replace(SIGNAL, reference="native"))
    found = fit(LinearLearner(features=features, standardise=standardise), data).feature_importance(data)
    index = features.located_index(data.signal).set_index("name")
    assert list(found.values) == list(index.index)
    names = sorted(found.values, key=found.values.get)[-2:]
    return {tuple(index.loc[name, ["band", "channel"]]) for name in names}, [
        found.trend[n] / found.values[n] for n in names
    ]


@pytest.mark.parametrize(
    "features", [TANGENT, replace(TANGENT, keep={"band": ("theta", "alpha")}), FeatureSet(preset="spectrum")]
)
def test_patterns_point_to_planted_power(tmp_path, features):
    all_epochs = [noise(20, seed) for seed in range(24)]
    for patient in all_epochs[1::2]:
        patient[:, at("O1", "C4")] += [sine(10.25, 0.5), sine(12.25, 0.5)]
    places, signs = strongest(tmp_path, all_epochs, features, standardise=features.preset == "spectrum")
    assert {band for band, _ in places} == {"alpha"} and {channel for _, channel in places} <= {"O1", "C4"}
    assert min(signs) > 0.8


def test_patterns_point_to_planted_coupling_that_changes_no_power(tmp_path):
    all_epochs = [noise(20, seed) for seed in range(24)]
    for number, epochs in enumerate(all_epochs):
        epochs[:, at("F3", "P4")] += [sine(6, 0.5), sine(6, 0.5, np.pi * (number % 2))]
    places, signs = strongest(tmp_path, all_epochs)
    assert places == {("theta", "F3"), ("theta", "P4")} and max(np.abs(signs)) < 0.2
