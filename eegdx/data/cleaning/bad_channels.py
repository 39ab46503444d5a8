"""Finds bad channels, and gives the matrix that rebuilds them from the others."""

from collections.abc import Sequence

import mne
import numpy as np
from numpy.typing import NDArray
from scipy import stats

from eegdx.data.cleaning.settings import BadChannels
from eegdx.data.montages import EARS, mne_info
from eegdx.data.reading.source import Samples
from eegdx.data.store import SignalInfo

Mask = NDArray[np.bool_]

_USUAL_REFERENCES = ("Cz", "FCz", "CPz", "Fz", "Pz", "AFz", *EARS)
_FADED = 0.7
_HEAD_CENTRE = (0.0, 0.0, 0.04)
_FEWEST_TO_COMPARE = 4
_LEAST_LOG_VARIANCE_SPREAD = 0.6
_LEAST_EXCESS_KURTOSIS = 5.0
_SHARED_CORRELATION = 0.8


def recording_reference(flat: Sequence[str], good: Sequence[str], samples: Samples, signal: SignalInfo) -> str | None:
    """Find the flat channel that is the amplifier's reference, if there is one.

    That channel is not bad, because re-referencing recovers its signal. It is told from a dead electrode by the good
    channels' `samples`, whose amplitude falls towards the reference.
    """
    candidates = [name for name in _USUAL_REFERENCES if name in flat]
    if not candidates:
        return None
    matrix = interpolation_matrix(signal, [name for name in signal.ch_names if name not in good])
    rows, columns = ([signal.ch_names.index(name) for name in names] for names in (candidates, good))
    sizes = np.median(np.abs(matrix[np.ix_(rows, columns)] @ samples), axis=1)
    return candidates[sizes.argmin()] if sizes.min() < _FADED * np.median(np.abs(samples)) else None


def outlying_channels(samples: Samples, sfreq: float, settings: BadChannels) -> Mask:
    """Which channels are outliers in variance, kurtosis or correlation. They must be filtered, and none flat."""
    bad = np.zeros(len(samples), bool)
    if len(samples) < _FEWEST_TO_COMPARE:
        return bad
    length = min(round(sfreq), samples.shape[1])
    seconds = samples[:, : samples.shape[1] // length * length].reshape(len(samples), -1, length)
    # The median second is free of blinks and movements, which are for ICA and epoch rejection to deal with.
    log_variance = np.log(np.median(seconds.var(axis=2), axis=1))
    correlation = np.abs(np.corrcoef(samples)) - np.eye(len(samples))

    if settings.variance_z:
        bad |= np.abs(robust_z(log_variance, _LEAST_LOG_VARIANCE_SPREAD)) > settings.variance_z
    if settings.kurtosis_z:
        kurtosis = stats.kurtosis(samples, axis=1)
        bad |= (stats.zscore(kurtosis) > settings.kurtosis_z) & (
            kurtosis - np.median(kurtosis) > _LEAST_EXCESS_KURTOSIS
        )
    # Strong alpha and blinks stand out too, but they reach a second electrode at a like size, and a fault does not.
    alike = np.abs(log_variance[:, None] - log_variance) < np.log(4)
    bad &= ~((correlation > _SHARED_CORRELATION) & alike).any(axis=1)

    # Where electrodes lie so far apart that the typical one fails, correlation says nothing about a fault.
    if settings.min_correlation and np.median(correlation.max(axis=1)) > settings.min_correlation:
        bad |= correlation.max(axis=1) < settings.min_correlation
    return bad


def robust_z(values: NDArray[np.floating], least_spread: float) -> NDArray[np.floating]:
    """z-scores from the median and the MAD.

    `least_spread` keeps a slight difference from counting as an outlier among nearly equal values.
    """
    spread = max(stats.median_abs_deviation(values, scale="normal"), least_spread)
    return (values - np.median(values)) / spread


def interpolation_matrix(signal: SignalInfo, bad: Sequence[str]) -> Samples:
    """Spherical splines, as a matrix over the study's channels."""
    if not bad:
        return np.eye(signal.n_chans)
    identity = mne.io.RawArray(np.eye(signal.n_chans), mne_info(signal, signal.sfreq))
    identity.info["bads"] = list(bad)
    matrix: Samples = identity.interpolate_bads(origin=_HEAD_CENTRE).get_data()
    return matrix
