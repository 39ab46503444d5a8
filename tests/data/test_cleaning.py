import tracemalloc
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from ruamel.yaml import YAML
from scipy import signal

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import RecordingError, UserError
from eegdx.data.cleaning import BadChannels, Cleaning, Ica, Rejection
from eegdx.data.cleaning.spectra import RawSpectrum
from eegdx.data.ingest import plan_signal
from eegdx.data.reading import Reading, scalp
from tests.datasets import EIGHT, NINETEEN
from tests.recordings import blinks, brain, cleaned, cohort_of, epochs_of, write

IN_ORDER = Reading(channels=NINETEEN)


def recipe(name):
    config = YAML(typ="safe").load(Path(__file__).parents[2] / "configs" / "cleaning" / f"{name}.yaml")
    return parse(Cleaning, config["cleaning"])


def as_epochs(samples, n_times):
    return samples[:, : samples.shape[1] // n_times * n_times].reshape(len(samples), -1, n_times).swapaxes(0, 1)


def power(epochs, sfreq, low, high):
    frequencies, density = signal.periodogram(epochs, sfreq, "hann")
    return density[..., (frequencies >= low) & (frequencies <= high)].mean(axis=0).sum(axis=-1)


@pytest.mark.parametrize(("sfreq", "seconds"), [(95, 7), (128, 8)])
def test_the_raw_spectrum_is_the_median_of_scipys_periodograms(sfreq, seconds):
    drifting = 5000 + np.random.default_rng(0).normal(0, 10, (3, sfreq * seconds)).cumsum(axis=1)
    frequencies, density = signal.periodogram(as_epochs(drifting, sfreq), sfreq, "hann", detrend="linear")
    expected = [frequencies, 10 * np.log10(np.median(density, axis=0)).mean(axis=0)]
    assert_allclose(RawSpectrum([drifting], sfreq).decibels(np.ones(3)), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["confound", "marker", "gsts", "emdd"])
def test_recipes_round_trip(name):
    assert parse(Cleaning, describe(recipe(name))) == recipe(name)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"band": [45, 1]}, "cleaning.band"),
        ({"epoch_seconds": 0}, "cleaning.epoch_seconds"),
        ({"rejection": {"peak_to_peak": -1}}, "cleaning.rejection.peak_to_peak"),
        ({"bad_channels": {"max_fraction": 25}}, "cleaning.bad_channels.max_fraction"),
        ({"ica": {"threshold": 0.5}, "reference": "native"}, "cleaning.reference"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(UserError, match=named):
        parse(Cleaning, settings)


def test_the_default_equals_the_same_steps_in_mne(tmp_path):
    data = brain(channels=NINETEEN)
    raw = mne.io.RawArray(data - data.mean(axis=1, keepdims=True), mne.create_info(list(NINETEEN), 256, "eeg"))
    raw.set_montage("colin27_1005").info["bads"] = ["C3"]
    raw.filter(1, 45, h_trans_bandwidth=4).interpolate_bads(origin=(0, 0, 0.04)).set_eeg_reference().resample(128)
    epochs = epochs_of(write(tmp_path / "a.set", data, NINETEEN), IN_ORDER, bad_channels=("C3",))
    assert_allclose(epochs[:-1], as_epochs(raw.get_data(), 256)[:-1], atol=0.1)


def test_marker_is_a_butterworth_filter_on_the_native_reference(tmp_path):
    data = brain(seconds=70, sfreq=250)
    path = write(tmp_path / "a.set", data, [f"EEG_{number}" for number in range(1, 9)], 250)
    reading = Reading(channels=EIGHT, channel_map={f"EEG_{n}": name for n, name in enumerate(EIGHT, 1)})
    expected = signal.filtfilt(*signal.butter(4, (1, 40), "bandpass", fs=250), data)
    assert_allclose(epochs_of(path, reading, recipe("marker"))[2:-2], as_epochs(expected, 500)[2:-2], atol=0.02)


def test_emdd_takes_the_central_four_seconds_of_half_overlapping_windows(tmp_path):
    path = write(tmp_path / "a.set", brain(seconds=31))
    cleaning = replace(recipe("emdd"), ica=None)
    whole = np.hstack(epochs_of(path, cleaning=replace(cleaning, epoch_seconds=1, step_seconds=1, margin_seconds=0)))
    expected = [whole[:, (start + 1) * 256 : (start + 5) * 256] for start in range(0, 26, 3)]
    assert_allclose(epochs_of(path, cleaning=cleaning), expected)


def test_gsts_on_an_egi_net_with_its_flat_reference(tmp_path):
    names = (*(f"E{number}" for number in range(1, 129)), "Cz")
    data = brain(sfreq=500, channels=names, highest=60)
    data -= data[-1]
    data[40] = 0
    result = cleaned(write(tmp_path / "a.set", data, names, 500), cleaning=recipe("gsts"))
    assert result.recording.epochs().shape == (5, 129, 400)
    assert result.quality["interpolated"] == "E41"


@pytest.mark.parametrize(
    ("mains", "cleaning"), [(50, Cleaning()), (60, Cleaning(band=(1, 70), notch=(60,), sfreq=256))]
)
def test_mains_is_measured_and_removed(tmp_path, mains, cleaning):
    data = brain()
    hum = np.outer(np.arange(8) * 5, np.sin(2 * np.pi * mains * np.arange(data.shape[1]) / 256))
    quiet, humming = (cleaned(write(tmp_path / f"{n}.set", data + n * hum), cleaning=cleaning) for n in (0, 1))
    assert abs(quiet.variables["mains_power"]) < 3 and humming.variables["mains_power"] > 25
    assert_allclose(humming.recording.epochs()[1:-1], quiet.recording.epochs()[1:-1], atol=0.15)
    assert quiet.quality["alpha_peak"] == pytest.approx(10, abs=0.5)


def test_the_band_is_bound_by_the_files_rate(tmp_path):
    cohort = cohort_of([write(tmp_path / "a.edf", brain(sfreq=128), sfreq=128)])
    assert plan_signal(cohort, Reading(), recipe("emdd")).band == (0.1, 57.6)


@pytest.mark.parametrize(
    "rejection",
    [
        Rejection(robust_z=None),
        Rejection(peak_to_peak=None),
        *(
            Rejection(**{"peak_to_peak": None, "robust_z": None, name: limit})
            for name, limit in (("amplitude", 200), ("variance_z", 4))
        ),
    ],
)
def test_each_rule_rejects_the_planted_epoch_and_a_dropout(tmp_path, rejection):
    data = brain(seconds=60)
    data[0, 21 * 256 : 21 * 256 + 64] += 500 * np.sin(np.arange(64))
    data[1, 40 * 256 : 42 * 256] = 0
    result = cleaned(write(tmp_path / "a.set", data), cleaning=Cleaning(rejection=rejection))
    assert (result.recording.n_epochs, result.quality["epochs_rejected"]) == (28, 2)
    assert np.abs(result.recording.epochs()).max() < 100


def test_too_few_clean_epochs(tmp_path):
    with pytest.raises(RecordingError, match=r"Only 0 of 10 epochs are clean, and cleaning\.min_epochs is 5"):
        cleaned(write(tmp_path / "a.set", brain()), cleaning=Cleaning(rejection=Rejection(peak_to_peak=1)))


@pytest.mark.parametrize("fault", ["loud", "faint", "popping", "unrelated"])
def test_each_kind_of_bad_channel_is_rebuilt_and_blinks_are_not_one(tmp_path, fault):
    rng = np.random.default_rng(0)
    data = brain(channels=NINETEEN) + blinks(0, 20, 256, NINETEEN)
    row, spoilt = NINETEEN.index("C3"), data.copy()
    noise = rng.normal(size=data.shape[1])
    pops = 900 * (rng.random(data.shape[1]) < 0.001)
    spoilt[row] = {
        "loud": 10 * data[row],
        "faint": data[row] / 20,
        "popping": data[row] + pops,
        "unrelated": 20 * noise,
    }[fault]
    cleaning = Cleaning(bad_channels=recipe("confound").bad_channels, rejection=Rejection(robust_z=None))
    result, sound = (
        cleaned(write(tmp_path / f"{n}.set", d, NINETEEN), IN_ORDER, cleaning) for n, d in enumerate((spoilt, data))
    )
    assert (result.quality["interpolated"], sound.quality["interpolated"]) == ("C3", "")
    assert np.corrcoef(result.recording.epochs()[:, row].ravel(), sound.recording.epochs()[:, row].ravel())[0, 1] > 0.9


def test_unrelated_channels_and_strong_alpha_are_no_fault(tmp_path):
    data = np.random.default_rng(0).normal(0, 5, (8, 5120))
    data[-2:] += 60 * np.sin(2 * np.pi * 10 * np.arange(5120) / 256)
    cleaning = Cleaning(bad_channels=BadChannels(kurtosis_z=3, min_correlation=0.4))
    assert cleaned(write(tmp_path / "a.set", data), cleaning=cleaning).quality["interpolated"] == ""


@pytest.mark.slow
def test_a_long_recording_is_never_in_memory_at_its_own_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(scalp, "BLOCK_VALUES", 0)
    monkeypatch.setattr(scalp, "_SHORTEST_BLOCK_SECONDS", 4)
    data = np.tile(brain(seconds=10, sfreq=2048), 16)
    path = write(tmp_path / "a.edf", data, sfreq=2048)
    cleaning = Cleaning(band=(4, 45))
    cleaned(write(tmp_path / "imports.edf", brain()))
    tracemalloc.start()
    result = cleaned(path, cleaning=cleaning)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.recording.n_epochs == 80
    assert peak < data.nbytes / 2


@pytest.mark.slow
def test_confound_removes_blinks_and_a_bad_channel_and_keeps_alpha(tmp_path):
    # Gaussian sources have no one decomposition, and the result would depend on the machine's rounding.
    data = brain(seconds=90, channels=NINETEEN, bursts=True)
    spoilt = data + blinks(0, 90, 256, NINETEEN)
    spoilt[NINETEEN.index("C3")] = np.random.default_rng(0).normal(0, 200, data.shape[1])
    path = write(tmp_path / "a.set", spoilt, NINETEEN)
    keep_all = replace(recipe("confound"), rejection=Rejection(peak_to_peak=None, robust_z=None))
    truth = epochs_of(write(tmp_path / "truth.set", data, NINETEEN), IN_ORDER, replace(keep_all, ica=None))
    before = epochs_of(path, IN_ORDER, replace(keep_all, ica=None))
    result = cleaned(path, IN_ORDER, recipe("confound"))
    after = result.recording.epochs()

    assert result.quality["interpolated"] == "C3" and "eye" in result.quality["components"]
    assert after.shape == truth.shape
    forehead, back = [0, 1], [6, 7]
    assert (power(after - truth, 256, 0.5, 4) < 0.05 * power(before - truth, 256, 0.5, 4))[forehead].all()
    assert_allclose(power(after, 256, 9, 11)[back], power(truth, 256, 9, 11)[back], rtol=0.1)
    assert result.quality["alpha_peak"] == pytest.approx(10, abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("sfreq", [64, 95])
def test_ica_removes_blinks_below_100_samples_a_second(tmp_path, sfreq):
    data = brain(seconds=60, sfreq=sfreq, channels=NINETEEN, bursts=True) + blinks(0, 60, sfreq, NINETEEN)
    result = cleaned(write(tmp_path / "a.set", data, NINETEEN, sfreq), IN_ORDER, Cleaning(ica=Ica()))
    assert "eye" in result.quality["components"]


def test_max_epochs_keeps_the_first_clean_epochs(tmp_path):
    data = brain(seconds=30)
    data[0, 600:620] += 2000
    path = write(tmp_path / "a.set", data)
    every = epochs_of(path)
    assert 6 < len(every) < 15
    assert epochs_of(path, cleaning=Cleaning(max_epochs=6)).tobytes() == every[:6].tobytes()


@pytest.mark.slow
def test_ica_is_bound_by_rank_and_by_nyquist_and_repeats_exactly(tmp_path, capfd):
    data = brain(seconds=70, sfreq=128) + blinks(0, 70, 128, EIGHT)
    data[4] = data[5]
    (tmp_path / "again").mkdir()
    first, second = (
        epochs_of(
            write(folder / "a.set", data, sfreq=128), cleaning=replace(recipe("confound"), ica=Ica(remove=("eye",)))
        )
        for folder in (tmp_path, tmp_path / "again")
    )
    assert np.isfinite(first).all() and first.shape[1:] == (8, 256)
    assert first.tobytes() == second.tobytes()
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_class_probabilities_equal_mne_icalabels():
    from mne_icalabel.iclabel import iclabel_label_components

    from eegdx.data.cleaning.iclabel import class_probabilities

    data = brain(channels=NINETEEN) + blinks(0, 20, 256, NINETEEN)
    raw = mne.io.RawArray(1e-6 * data, mne.create_info(list(NINETEEN), 256, "eeg")).set_montage("colin27_1005")
    ica = mne.preprocessing.ICA(6, method="picard", random_state=0).fit(raw.set_eeg_reference())
    assert_allclose(class_probabilities(raw, ica), iclabel_label_components(raw, ica), atol=1e-4)
