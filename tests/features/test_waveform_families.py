import antropy
import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist

from eegdx.features import (
    DetrendedFluctuation,
    DifferentialEntropy,
    FuzzyEntropy,
    Higuchi,
    Hjorth,
    LempelZiv,
    PermutationEntropy,
    SampleEntropy,
)
from eegdx.features.families import kernels
from tests.features.signals import BANDS, TIMES, by_channel, measured, noise, sine


def fuzzy_entropy(signal):
    """Chen and colleagues' definition, term by term."""
    standardised, similarities = stats.zscore(signal), []
    for length in (2, 3):
        templates = sliding_window_view(standardised, length)[: len(signal) - 2]
        distances = pdist(templates - templates.mean(axis=1, keepdims=True), "chebyshev")
        similarities.append(np.exp(-(distances**2) / 0.2).mean())
    return np.log(similarities[0] / similarities[1])


REFERENCES = {
    SampleEntropy: antropy.sample_entropy,
    FuzzyEntropy: fuzzy_entropy,
    LempelZiv: lambda signal: antropy.lziv_complexity(signal > np.median(signal), normalize=True),
    Higuchi: antropy.higuchi_fd,
    DetrendedFluctuation: antropy.detrended_fluctuation,
    PermutationEntropy: lambda signal: antropy.perm_entropy(signal, normalize=True),
}


@pytest.mark.parametrize("family", REFERENCES)
def test_families_equal_their_references(family):
    epochs = 20 * noise(n_epochs=2, exponent=1.5)
    expected = np.apply_along_axis(REFERENCES[family], -1, epochs)
    assert_allclose(by_channel(measured(family(), epochs), family.name), expected, rtol=1e-7)


@pytest.mark.parametrize("family", REFERENCES)
@given(seed=st.integers(0, 999), n=st.integers(80, 300), smooth=st.integers(1, 60), quantised=st.booleans())
def test_any_length_and_ties_equal_the_references(family, seed, n, smooth, quantised):
    signal = np.convolve(np.random.default_rng(seed).normal(size=n + smooth - 1), np.ones(smooth), "valid")
    signal = np.round(3 * signal) if quantised else signal
    expected = REFERENCES[family](signal)
    assert_allclose(family().of_signals(signal[None]), expected if np.isfinite(expected) else np.nan, rtol=1e-6)


@given(pattern=st.lists(st.booleans(), min_size=1, max_size=40), n=st.integers(2, 200), flip=st.integers(0, 199))
def test_phrases_longer_than_a_word_are_counted_right(pattern, n, flip):
    sequence = np.resize(pattern, n)
    sequence[flip % n] ^= True
    assert kernels._phrases(sequence[None]) == antropy.lziv_complexity(sequence)


def test_lempel_and_zivs_own_example_has_six_phrases():
    assert kernels._phrases(np.array([[digit == "1" for digit in "0001101001000101"]])) == 6


@pytest.mark.parametrize(
    ("family", "white", "walk"),
    [
        (SampleEntropy, -np.log(2 * stats.norm.cdf(0.2 / np.sqrt(2)) - 1), None),
        (LempelZiv, 1, None),
        (Higuchi, 2, 1.5),
        (DetrendedFluctuation, 0.5, 1.5),
        (PermutationEntropy, 1, stats.entropy([2, 2, 1, 1, 1, 1], base=6)),
    ],
)
def test_white_noise_and_random_walks_have_their_known_values(family, white, walk):
    steps = np.random.default_rng(0).normal(size=(10, 4000))
    assert family().of_signals(steps).mean() == pytest.approx(white, abs=0.05)
    if walk:
        assert family().of_signals(steps.cumsum(axis=1)).mean() == pytest.approx(walk, abs=0.03)


@pytest.mark.parametrize("family", [SampleEntropy, FuzzyEntropy, PermutationEntropy])
def test_a_ramp_has_no_entropy(family):
    assert family().of_signals(TIMES[None]) == pytest.approx(0, abs=1e-9)


def test_hjorth_equals_antropy():
    epochs = noise(exponent=1)
    values = measured(Hjorth(), epochs)
    expected = [epochs.var(axis=-1), *antropy.hjorth_params(epochs)]
    assert_allclose([by_channel(values, f"hjorth_{name}") for name in Hjorth().parameters], expected)


def test_hjorth_of_a_band_is_that_of_the_sine_in_it():
    epochs = np.broadcast_to(sine(10.5, 4, np.pi / 2) + sine(20, 9, np.pi / 2), (1, 19, 256))
    values = measured(Hjorth(bands=("alpha",)), epochs).filter(like=".Cz").iloc[0]
    assert_allclose(values, [8, 2 * np.sin(np.pi * 10.5 / 128), 1], rtol=0.03)


def test_differential_entropy_of_gaussian_noise():
    values = measured(DifferentialEntropy(bands=("beta",)), 5 * noise(n_epochs=20))
    assert values.mean(axis=None) == pytest.approx(stats.norm(0, 5 * np.sqrt(17 / 64)).entropy(), abs=0.02)


def test_differential_entropy_equals_that_of_a_long_filtered_signal():
    """On a steep spectrum, where filtering an epoch would leak slow waves into gamma if it made a step at the ends."""
    walks = np.random.default_rng(0).normal(size=(19, 256 * 60)).cumsum(axis=1)
    values = measured(DifferentialEntropy(), walks.reshape(19, 60, 256).swapaxes(0, 1))
    for band, (low, high) in BANDS.items():
        sharp = {"l_trans_bandwidth": 0.2, "h_trans_bandwidth": 0.2}
        filtered = mne.filter.filter_data(walks, 128, low - 0.025, high - 0.225, **sharp, verbose=False)
        expected = stats.norm(0, filtered.reshape(19, 60, 256).std(axis=-1)).entropy().mean()
        assert by_channel(values, f"differential_entropy.{band}").mean() == pytest.approx(expected, abs=0.03)
