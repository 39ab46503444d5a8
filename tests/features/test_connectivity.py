import numpy as np
import pytest
from mne_connectivity import spectral_connectivity_epochs
from numpy.testing import assert_allclose
from scipy.signal import coherence

from eegdx.features import Connectivity
from tests.features.signals import at, measured, noise

ALL = Connectivity(measures=("coherence", "plv", "dwpli"), over_pairs=("mean", "sd"), within=True)


@pytest.fixture(scope="module")
def mixed():
    sources = noise(n_epochs=12)
    return sources + np.roll(sources[:, :1], 3, axis=-1) + np.roll(sources[:, ::-1], 1, axis=-1)


@pytest.mark.parametrize(
    ("ours", "method", "power"), [("coherence", "coh", 2), ("plv", "plv", 1), ("dwpli", "wpli2_debiased", 1)]
)
def test_measures_equal_mne_connectivity(mixed, ours, method, power):
    spectra = spectral_connectivity_epochs(
        mixed, method=method, mode="fourier", sfreq=128, fmin=8, fmax=12.5, verbose=False
    ).get_data("dense")
    lower = np.tril((spectra**power).mean(axis=-1), -1)
    matrix = lower + lower.T
    between = matrix[np.ix_(at("C3", "Cz", "C4"), at("O1", "O2"))]
    values = measured(ALL, mixed).iloc[0]
    assert_allclose(values[f"{ours}.alpha.central-occipital"], between.mean())
    assert_allclose(values[f"{ours}_spread.alpha.central-occipital"], between.std(ddof=1))
    assert_allclose(values[f"{ours}.alpha.occipital-occipital"], matrix[*at("O1", "O2")])


def test_each_window_equals_scipy(mixed):
    values = measured(Connectivity(measures=("coherence",), within=True, window=6), mixed)
    windows = [[mixed[start : start + 6, channel].ravel() for channel in at("O1", "O2")] for start in (0, 3, 6)]
    expected = [coherence(*pair, 128, np.hanning(256), noverlap=0)[1][26:60].mean() for pair in windows]
    assert_allclose(values["coherence.beta.occipital-occipital"], expected)


def test_a_delayed_copy_is_fully_coupled_and_noise_is_not():
    epochs = noise(n_epochs=100)
    epochs[:, at("O2")] = np.roll(epochs[:, at("O1")], 3, axis=-1)
    values = measured(ALL, epochs).iloc[0]
    assert values[[f"{measure}.alpha.occipital-occipital" for measure in ALL.measures]].min() > 0.97
    assert values["coherence.beta.frontal-parietal"] == pytest.approx(1 / 100, rel=0.2)
    assert values["dwpli.beta.frontal-parietal"] == pytest.approx(0, abs=0.005)


def test_dwpli_ignores_a_shared_source():
    values = measured(ALL, noise(n_epochs=100) + 3 * noise(n_epochs=100, seed=1)[:, :1]).iloc[0]
    assert values["coherence.beta.frontal-parietal"] == pytest.approx(0.81, abs=0.02)
    assert values["dwpli.beta.frontal-parietal"] == pytest.approx(0, abs=0.01)


def test_one_epoch_gives_no_value():
    assert measured(ALL, noise(n_epochs=1)).isna().all(axis=None)


def test_a_channel_counts_only_in_the_epochs_where_it_is_not_flat(mixed):
    dropout = mixed.copy()
    dropout[:4, at("O1")] = 7
    pair = [f"{measure}.alpha.occipital-occipital" for measure in ALL.measures]
    assert_allclose(measured(ALL, dropout)[pair], measured(ALL, mixed[4:])[pair])
