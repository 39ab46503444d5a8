"""CONFOUND's features of one recording from eegdx, and from antropy, specparam and mne-connectivity, on one thread.

Run as `python -m benchmarks.features`. The recording is simulated: 26 channels, 2 minutes at 500 Hz, in 2 s epochs.
Times are CPU seconds, the least of three turns, after each side has compiled its kernels.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import antropy
import mne
import numpy as np
import pandas as pd
import specparam
from mne_connectivity import spectral_connectivity_epochs
from mne_features.feature_extraction import extract_features
from scipy.signal import welch
from threadpoolctl import threadpool_limits

from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.data.target import Target
from eegdx.features import BandPower, FeatureSet, Higuchi, SampleEntropy
from eegdx.features.families import kernels
from eegdx.features.presets import PRESETS

SFREQ = 500.0
REGIONS = {
    "frontal": ["Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8"],
    "central": ["FC3", "FCz", "FC4", "C3", "Cz", "C4", "CP3", "CPz", "CP4"],
    "temporal": ["T7", "T8", "P7", "P8"],
    "parietal": ["P3", "Pz", "P4"],
    "occipital": ["O1", "Oz", "O2"],
}
CHANNELS = [name for names in REGIONS.values() for name in names]
ROWS = {region: [CHANNELS.index(name) for name in names] for region, names in REGIONS.items()}
PAIRS = {name: name[:-1] + str(int(name[-1]) - 1) for name in CHANNELS if name[-1] in "248"}
BANDS = dict(PRESETS["confound"].bands)
NONLINEAR = {
    "sample_entropy": antropy.sample_entropy,
    "lempel_ziv": lambda signal: antropy.lziv_complexity(signal > np.median(signal), normalize=True),
    "higuchi": antropy.higuchi_fd,
    "dfa": antropy.detrended_fluctuation,
}
POSITIONS = [
    channel["loc"][:3] for channel in mne.create_info(CHANNELS, SFREQ, "eeg").set_montage("colin27_1020")["chs"]
]
SIGNAL = SignalInfo(tuple(CHANNELS), tuple(map(tuple, POSITIONS)), SFREQ, 1000, (0.5, 45.0), ("eyes_closed",))


def simulate() -> np.ndarray:
    """Mixed 1/f sources with an alpha peak, filtered from 0.5 to 45 Hz, as (epochs, channels, times) in µV."""
    rng = np.random.default_rng(0)
    freqs = np.fft.rfftfreq(60_000, 1 / SFREQ)
    amplitude = (1 + 3 * np.exp(-((freqs - 10) ** 2) / 2)) / np.maximum(freqs, 0.5) ** 0.7
    sources = np.fft.irfft(amplitude * (rng.normal(size=(26, len(freqs), 2)) @ [1, 1j]))
    mixed = mne.filter.filter_data(rng.normal(size=(26, 26)) @ sources, SFREQ, 0.5, 45, verbose=False)
    return (15 * mixed / mixed.std()).reshape(26, 60, 1000).transpose(1, 0, 2).astype(np.float32, order="C")


def with_eegdx(features: FeatureSet, epochs: np.ndarray) -> pd.Series:
    """Through the public interface and an empty cache, so that reading and writing the cache are timed too."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "epochs.npy"), epochs)
        recordings = {"one": (CleanRecording(Path(folder), "eyes_closed", len(epochs)),)}
        labels = pd.Series({"one": 0.0})
        data = Dataset(labels, pd.DataFrame(index=labels.index), recordings, Target("none", "regression", ()), SIGNAL)
        return features.fit(data, 0).table(data).iloc[0].set_axis(features.index(SIGNAL).feature)


def with_libraries(epochs: np.ndarray) -> pd.Series:
    epochs = epochs.astype(float)
    freqs, psd = welch(epochs, SFREQ, nperseg=1000)
    power = {band: psd[..., (freqs >= low) & (freqs < high)].sum(axis=-1) / 2 for band, (low, high) in BANDS.items()}
    measures = {f"absolute_power.{band}": values for band, values in power.items()}
    measures |= {f"relative_power.{band}": values / sum(power.values()) for band, values in power.items()}
    measures["ratio.theta/low_beta+high_beta"] = power["theta"] / (power["low_beta"] + power["high_beta"])
    for name, function in NONLINEAR.items():
        measures[name] = np.apply_along_axis(function, -1, epochs)
    group = specparam.SpectralGroupModel(peak_width_limits=(1, 8), max_n_peaks=6, min_peak_height=0.1, verbose=False)
    group.fit(freqs, psd.mean(axis=0), [1, 44.5])
    measures["aperiodic_offset"], measures["aperiodic_exponent"] = group.get_params("aperiodic").T[:, None]
    measures["alpha_peak"] = specparam.data.periodic.get_band_peak_group(group, [7, 14])[None, :, 0]

    values = {}
    for name, measure in measures.items():
        values |= {f"{name}.{channel}": value for channel, value in zip(CHANNELS, measure.mean(axis=0), strict=True)}
        values |= {f"{name}.{region}": np.nanmean(measure[:, rows]) for region, rows in ROWS.items()}
    log_alpha = dict(zip(CHANNELS, np.log(power["alpha"]).mean(axis=0), strict=True))
    values |= {f"asymmetry.alpha.{right}-{left}": log_alpha[right] - log_alpha[left] for right, left in PAIRS.items()}
    lows, highs = np.transpose(list(BANDS.values()))
    lower_triangle = spectral_connectivity_epochs(
        epochs, method="wpli2_debiased", mode="fourier", sfreq=SFREQ, fmin=lows, fmax=highs - 0.5, faverage=True
    ).get_data("dense")
    for first, second in combinations_with_replacement(ROWS, 2):
        links = [lower_triangle[b, a] for a in ROWS[first] for b in ROWS[second] if b > a]
        values |= {f"dwpli.{band}.{first}-{second}": v for band, v in zip(BANDS, np.mean(links, axis=0), strict=True)}
    return pd.Series(values)


def with_mne_features(epochs: np.ndarray) -> np.ndarray:
    settings = {"pow_freq_bands__freq_bands": np.array(list(BANDS.values())), "pow_freq_bands__normalize": False}
    return extract_features(epochs.astype(float), SFREQ, ["pow_freq_bands", "samp_entropy", "higuchi_fd"], settings)


def race(*sides: Callable[[], Any], turns: int = 3) -> list[tuple[float, Any]]:
    seconds, results = np.empty((turns, len(sides))), []
    for turn in range(turns):
        results = []
        for number, side in enumerate(sides):
            start = time.process_time()
            results.append(side())
            seconds[turn, number] = time.process_time() - start
    return list(zip(seconds.min(axis=0), results, strict=True))


def main() -> None:
    epochs, confound = simulate(), FeatureSet(preset="confound", contrast=())
    (ours, values), (theirs, expected) = race(lambda: with_eegdx(confound, epochs), lambda: with_libraries(epochs))
    if set(values.index) != set(expected.index) or values.isna().ne(expected.isna()).any():
        raise SystemExit("The two sides give different features.")
    difference = (values - expected).abs()
    print(
        f"CONFOUND's {len(values)} features: eegdx {ours:.2f} s, libraries {theirs:.2f} s: {theirs / ours:.1f}× faster"
    )
    print(f"Largest difference: {difference.max():.1e}, in {difference.idxmax()} = {expected[difference.idxmax()]:.3g}")
    relative = difference / expected.abs()
    print(f"Largest relative difference: {relative.max():.1e}, in {relative.idxmax()}")

    shared = FeatureSet(families=(BandPower(scales=("absolute",)), SampleEntropy(), Higuchi()), bands=BANDS)
    with_mne_features(epochs[:1])
    (ours, _), (theirs, _) = race(lambda: with_eegdx(shared, epochs), lambda: with_mne_features(epochs), turns=1)
    print(
        f"Power, sample entropy, Higuchi: eegdx {ours:.2f} s, mne-features {theirs:.2f} s: {theirs / ours:.1f}× faster"
    )

    signals = epochs[:10].reshape(-1, 1000).astype(float)
    for name, function in NONLINEAR.items():
        kernel = getattr(kernels, name)
        (ours, _), (theirs, _) = race(partial(kernel, signals), partial(np.apply_along_axis, function, -1, signals))
        print(f"Kernel {name}: {theirs / ours:.1f}× faster than antropy")


if __name__ == "__main__":
    with threadpool_limits(1), mne.use_log_level("ERROR"):
        main()
