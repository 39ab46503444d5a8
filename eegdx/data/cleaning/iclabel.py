"""ICLabel's class probabilities.

mne-icalabel draws each component's scalp map pixel by pixel in Python, which takes longer than the ICA itself. Here
all maps come from one linear solve. The other features and the network are the library's, and a test compares the two.
"""

import mne
import numpy as np
from mne_icalabel.iclabel import features, run_iclabel
from numpy.typing import NDArray
from scipy.special import xlogy

CLASSES = ("brain", "muscle", "eye", "heart", "line_noise", "channel_noise", "other")
_PIXELS = 32
_HEAD_RADIUS = 0.5
_LAGS = 100


def class_probabilities(raw: mne.io.BaseRaw, ica: mne.preprocessing.ICA) -> NDArray[np.float32]:
    """Components by `CLASSES`."""
    patterns, _ = features._retrieve_eeglab_icawinv(ica)
    sources = features._compute_ica_activations(raw, ica)
    autocorrelation = features._eeg_autocorr_welch if raw.duration > 5 else features._eeg_autocorr
    inputs = (
        _scalp_maps(patterns, *features._mne_to_eeglab_locs(raw, ica.ch_names)),
        features._eeg_rpsd(raw, ica, sources),
        _every_lag(autocorrelation(raw, ica, sources)),
    )
    return np.asarray(run_iclabel(*(0.99 * values for values in inputs), backend="torch"))


def _every_lag(autocorrelations: NDArray[np.float32]) -> NDArray[np.float32]:
    """Below 100 samples a second, the library gives one lag too few for its network. The last one stands in for it."""
    return autocorrelations[:, np.minimum(np.arange(_LAGS), autocorrelations.shape[1] - 1)]


def _scalp_maps(
    patterns: NDArray[np.float64], radii: NDArray[np.float64], degrees: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Biharmonic splines on EEGLAB's flattened head, each scaled to a peak of 1."""
    squeeze = _HEAD_RADIUS / np.clip(1.02 * radii.max(), _HEAD_RADIUS, 1)
    electrodes = (squeeze * radii * np.exp(1j * np.deg2rad(degrees))).ravel()
    x, y = (
        np.linspace(min(-_HEAD_RADIUS, axis.min()), max(_HEAD_RADIUS, axis.max()), _PIXELS)
        for axis in (electrodes.real, electrodes.imag)
    )
    pixels = x[:, None] + 1j * y

    def green(points: NDArray[np.complex128]) -> NDArray[np.float64]:
        distances = np.abs(points[..., None] - electrodes)
        return np.asarray(xlogy(distances**2, distances) - distances**2)

    maps = green(pixels) @ np.linalg.lstsq(green(electrodes), patterns)[0]
    maps[np.abs(pixels) > _HEAD_RADIUS] = 0
    return np.asarray(maps / np.abs(maps).max(axis=(0, 1)), np.float32)[:, :, None, :]
