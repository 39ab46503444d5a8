from dataclasses import replace

import mne
import numpy as np
import pytest
import specparam
from numpy.testing import assert_allclose
from scipy import signal, stats

from eegdx.features import (
    AperiodicLine,
    Asymmetry,
    BandPower,
    FeatureSet,
    LogSpectrum,
    MeanFrequency,
    PowerDynamics,
    PowerRatio,
    SpectralEntropy,
    SpectralModel,
    SpectrumShape,
)
from tests.features.signals import BANDS, SIGNAL, at, by_channel, measured, noise, sine


def reference_power(epochs):
    freqs, psd = signal.welch(epochs, 128, nperseg=256)
    return {band: psd[..., (freqs >= low) & (freqs < high)].sum(axis=-1) / 2 for band, (low, high) in BANDS.items()}


@pytest.mark.parametrize(("sfreq", "n_times", "segment"), [(128, 256, 2), (250, 500, 1), (125, 501, 1), (500, 500, 2)])
def test_power_equals_mnes(sfreq, n_times, segment):
    info = replace(SIGNAL, sfreq=sfreq, n_times=n_times)
    epochs = noise(exponent=1, signal=info) + 100
    length = min(segment * sfreq, n_times)
    psd, freqs = mne.time_frequency.psd_array_welch(
        epochs, sfreq, n_fft=length, n_overlap=length // 2, window="hann", verbose=False
    )
    power = {band: psd[..., (freqs >= lo) & (freqs < hi)].sum(axis=-1) * freqs[1] for band, (lo, hi) in BANDS.items()}
    values = measured(BandPower(scales=("absolute", "log", "relative")), epochs, info, segment)
    for band, expected in power.items():
        assert_allclose(by_channel(values, f"absolute_power.{band}"), expected)
        assert_allclose(by_channel(values, f"log_power.{band}"), np.log10(expected))
        assert_allclose(by_channel(values, f"relative_power.{band}"), expected / sum(power.values()))


def test_sines_have_their_known_power_ratio_and_frequency():
    epochs = np.broadcast_to(sine(6, 4) + sine(10.5, 10) + sine(20, 2), (2, 19, 256))
    assert_allclose(measured(BandPower(scales=("absolute",)), epochs)["absolute_power.alpha.O1"], 50)
    assert_allclose(measured(MeanFrequency(), epochs), 10.5)
    ratios = measured(PowerRatio(ratios=("theta/beta", "delta+theta/alpha+beta")), epochs)
    assert_allclose(ratios[["ratio.theta/beta.Cz", "ratio.delta+theta/alpha+beta.Cz"]].iloc[0], [4, 8 / 52])
    assert_allclose(measured(PowerRatio(log=True), epochs)["log_ratio.alpha/beta.Cz"], np.log10(25))


def test_regions_and_the_scalp_average_their_channels():
    epochs = noise()
    values = measured(BandPower(granularity=("region", "global")), epochs)
    expected = np.log10(reference_power(epochs)["theta"])
    assert_allclose(values["log_power.theta.temporal"], expected[:, at("T7", "T8", "P7", "P8")].mean(axis=1))
    assert_allclose(values["log_power.theta.scalp"], expected.mean(axis=1))


def test_twice_the_amplitude_on_the_right_gives_ln_4():
    epochs = np.repeat(noise()[:, :1], 19, axis=1)
    epochs[:, at("Fp2", "F4", "F8", "C4", "T8", "P4", "P8", "O2")] *= 2
    family = Asymmetry(between=("pairs", "all_pairs", "regions", "hemispheres"))
    values = measured(family, epochs)
    assert values.shape[1] == 5 * (8 + 1 + 5 + 1)
    assert_allclose(values, np.log(4))
    assert_allclose(measured(replace(family, scales=("log",)), epochs), np.log10(4))
    assert_allclose(measured(replace(family, scales=("relative",)), epochs), 0, atol=1e-12)


def test_asymmetries_equal_scipys():
    epochs = noise()
    power = reference_power(epochs)["alpha"]
    right = power[:, at("Fp2", "F4", "F8", "C4", "T8", "P4", "P8", "O2")]
    left = power[:, at("Fp1", "F3", "F7", "C3", "T7", "P3", "P7", "O1")]
    values = measured(Asymmetry(between=("pairs", "all_pairs", "regions", "hemispheres")), epochs)
    assert_allclose(values["asymmetry.alpha.F8-F7"], np.log(right / left)[:, 2])
    assert_allclose(values["asymmetry.alpha.frontal"], np.log(right / left)[:, :3].mean(axis=1))
    assert_allclose(values["asymmetry.alpha.all_pairs"], np.log(right / left).mean(axis=1))
    assert_allclose(values["asymmetry.alpha.hemispheres"], np.log(right.mean(axis=1) / left.mean(axis=1)))


def test_dynamics_equal_a_regression_in_each_window():
    epochs = noise(n_epochs=9)
    power = np.log10(reference_power(epochs)["beta"][:, at("O1", "O2")]).mean(axis=1)
    values = measured(PowerDynamics(window=4), epochs)
    found = values[[f"window_{summary}_log_power.beta.occipital" for summary in ("mean", "sd", "slope")]]
    windows = [power[start : start + 4] for start in (0, 2, 4)]
    assert_allclose(found, [[w.mean(), w.std(ddof=1), stats.linregress([0, 2, 4, 6], w).slope] for w in windows])


def test_power_that_grows_tenfold_in_ten_seconds_has_that_slope():
    epochs = noise(n_epochs=1) * 10 ** (np.arange(0, 40, 2) / 20)[:, None, None]
    assert_allclose(measured(PowerDynamics(), epochs).filter(like="slope_log"), 0.1)


def test_line_and_entropy_equal_scipys():
    epochs = noise(exponent=1)
    psd = signal.welch(epochs[2, 3], 128, nperseg=256)[1][2:90]
    line = stats.linregress(np.log10(np.arange(1, 45, 0.5)), np.log10(psd))
    found = measured(AperiodicLine(), epochs).loc[2, ["line_exponent.F8", "line_offset.F8"]]
    assert_allclose(found, [-line.slope, line.intercept])
    entropy = measured(SpectralEntropy(bands=("broadband", "alpha")), epochs).loc[2]
    assert_allclose(entropy["spectral_entropy.F8"], stats.entropy(psd, base=88))
    assert_allclose(entropy["spectral_entropy.alpha.F8"], stats.entropy(psd[14:24], base=10))


def test_line_recovers_the_exponent():
    values = measured(AperiodicLine(), noise(n_epochs=20, exponent=1.5))
    assert by_channel(values, "line_exponent").mean() == pytest.approx(1.5, abs=0.05)


def test_a_sine_has_the_entropy_of_the_hann_window():
    values = measured(SpectralEntropy(), np.broadcast_to(sine(10), (1, 19, 256)))
    assert_allclose(values, stats.entropy([1, 4, 1], base=88))


def test_spectral_model_equals_specparam_and_finds_what_was_planted():
    epochs = 10 * noise(n_epochs=300, exponent=1.5)
    epochs[:, at("O1")] += sine(9.5, 4)
    values = measured(SpectralModel(), epochs).iloc[0]
    assert values["alpha_peak.O1"] == pytest.approx(9.5, abs=0.1)
    assert values["aperiodic_exponent.O1"] == pytest.approx(1.5, abs=0.1)
    assert values["aperiodic_offset.O1"] == pytest.approx(np.log10(100 / 64), abs=0.1)
    assert np.isnan(values["alpha_peak.Fz"])

    freqs, psd = signal.welch(epochs[:, at("O1")[0]], 128, nperseg=256)
    model = specparam.SpectralModel(peak_width_limits=(1, 8), max_n_peaks=6, min_peak_height=0.1, verbose=False)
    model.fit(freqs, psd.mean(axis=0), [1, 44.5])
    assert_allclose(values[["aperiodic_offset.O1", "aperiodic_exponent.O1"]], model.get_params("aperiodic"), rtol=1e-5)


def test_the_log_spectrum_is_the_median_of_welchs_in_steps_of_one_hertz():
    epochs = noise(7, exponent=1)
    epochs[0, 0] = 0
    freqs, psd = signal.welch(epochs, 128, nperseg=256)
    values = measured(LogSpectrum(), epochs)
    assert values.shape == (1, 44 * 19)
    for low in (1, 10, 44):
        power = psd[..., (low <= freqs) & (freqs < low + 1)].mean(axis=-1)
        expected = np.nanmedian(np.log10(np.where(power > 0, power, np.nan)), axis=0)
        np.testing.assert_allclose(by_channel(values, f"log_spectrum.{low}-{low + 1}Hz")[0], expected)


def test_the_shape_of_the_spectrum_is_the_log_spectrum_without_the_gain():
    epochs = noise(7, exponent=1)
    logs = measured(LogSpectrum(), epochs).to_numpy()
    np.testing.assert_allclose(measured(SpectrumShape(), 5 * epochs), logs - logs.mean(), atol=1e-5)


def test_the_log_spectrum_ends_with_the_filter():
    absent = FeatureSet(preset="spectrum").absences(replace(SIGNAL, band=(1.0, 40.0)))
    assert len(absent) == 5 * 19 and absent.reason[0].startswith("the step from 40 to 41 Hz reaches outside the filter")
