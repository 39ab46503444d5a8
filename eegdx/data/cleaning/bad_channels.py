"""Finds bad channels, and gives the matrix that rebuilds them from the others."""

from collections.abc import Sequence

import mne
import numpy as np
from numpy.typing import NDArray
from scipy import stats

from eegdx.core.numbers import evenly_spaced, median_row
from eegdx.data.cleaning.settings import MAINS, BadChannels
from eegdx.data.montages import EARS, mne_info
from eegdx.data.reading.source import Samples
from eegdx.data.store import SignalInfo

Mask = NDArray[np.bool_]

_USUAL_REFERENCES = ("Cz", "FCz", "CPz", "Fz", "Pz", "AFz", *EARS)
_FADED = 0.7
_SD_PER_MAD = 1.482602218505602
_HEAD_CENTRE = (0.0, 0.0, 0.04)
_FEWEST_TO_COMPARE = 4
_LEAST_LOG_VARIANCE_SPREAD = 0.6
_LEAST_EXCESS_KURTOSIS = 5.0
_SHARED_CORRELATION = 0.8
_SPREAD_IF_UNRELATED = 0.45
_UNRELATED_CORRELATION, _RELATED_CORRELATION = 0.35, 0.5
_RHYTHMS = slice(2, 40)
"""In Hz, which are the steps of a second's spectrum. Drift and mains lie outside."""
_LIKE_POWER = 4
_LEAST_POWER = 1e-12
_QUIET_SHARE = 0.7
_SECONDS_FOR_MAINS = 9
_LEAST_MAINS_SHARE = 0.25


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


def in_seconds(parts: Sequence[Samples], sfreq: float) -> Samples:
    """Channels by seconds by time, with each second's mean removed."""
    length = min(round(sfreq), max(part.shape[1] for part in parts))
    seconds = np.hstack([part[:, : part.shape[1] // length * length] for part in parts])
    seconds = seconds.reshape(len(seconds), -1, length)
    seconds -= seconds.mean(axis=2, keepdims=True)
    return seconds


def outlying_channels(seconds: Samples, settings: BadChannels) -> Mask:
    """Which channels are outliers in variance, kurtosis or correlation, against the reference that they have."""
    bad = np.zeros(len(seconds), bool)
    if len(seconds) < _FEWEST_TO_COMPARE:
        return bad
    log_variance = np.log(_typical_power(seconds))
    if settings.variance_z:
        bad |= np.abs(robust_z(log_variance, _LEAST_LOG_VARIANCE_SPREAD)) > settings.variance_z
    if settings.kurtosis_z:
        kurtosis = stats.kurtosis(seconds.reshape(len(seconds), -1), axis=1)
        bad |= (stats.zscore(kurtosis) > settings.kurtosis_z) & (
            kurtosis - np.median(kurtosis) > _LEAST_EXCESS_KURTOSIS
        )
    if not bad.any() and not settings.min_correlation:
        return bad
    correlation = _correlations(seconds)
    # Strong alpha and blinks stand out too, but they reach a second electrode at a like size, and a fault does not.
    alike = np.abs(log_variance[:, None] - log_variance) < np.log(_LIKE_POWER)
    bad &= ~((correlation > _SHARED_CORRELATION) & alike).any(axis=1)

    # Where electrodes lie so far apart that the typical one fails, correlation says nothing about a fault.
    if settings.min_correlation and np.median(correlation.max(axis=1)) > settings.min_correlation:
        bad |= correlation.max(axis=1) < settings.min_correlation
    return bad


def loose_electrodes(seconds: Samples, sfreq: float, settings: BadChannels) -> Mask:
    """The outliers once all that the channels share is taken out, which is the same under any stored reference."""
    if len(seconds) < _FEWEST_TO_COMPARE:
        return np.zeros(len(seconds), bool)
    seconds = _against_quiet_average(seconds)
    loose = _standing_out(seconds, settings)
    # Every electrode picks up another amount of mains, so no reference cancels it.
    if (hum := _mains(seconds, sfreq)) is not None:
        loose |= _standing_out(_against_quiet_average(seconds - hum), settings)
    return loose


def faint_channels(seconds: Samples, settings: BadChannels) -> Mask:
    """The channels whose variance is too low."""
    scores = robust_z(np.log(_typical_power(seconds)), _LEAST_LOG_VARIANCE_SPREAD)
    return scores < -(settings.variance_z or np.inf)


def _standing_out(seconds: Samples, settings: BadChannels) -> Mask:
    outlying = outlying_channels(seconds, settings)
    if outlying.any():
        # An electrode that is close to the average is quiet against it, and sound.
        outlying &= ~faint_channels(seconds, settings)
    # A channel that is like no other is a fault at a lesser size than one that may carry alpha or blinks.
    power = _typical_power(seconds)
    loud = np.log(power / np.median(power)) > _SPREAD_IF_UNRELATED * (settings.variance_z or np.inf)
    if loud.any():
        likeness = _correlations(seconds).max(axis=1)
        outlying |= loud & (likeness < _UNRELATED_CORRELATION) & (np.median(likeness) > _RELATED_CORRELATION)
    for channel in np.flatnonzero(outlying & loud).tolist():
        outlying[channel] = not _has_local_rhythm(seconds, channel)
    return outlying


def _has_local_rhythm(seconds: Samples, channel: int) -> bool:
    """Whether the channel is loud in only a part of the spectrum, and there in step with another. Noise is neither."""
    spectra = np.fft.rfft(seconds * np.hanning(seconds.shape[2]))
    power = np.maximum(np.mean(np.abs(spectra) ** 2, axis=1), _LEAST_POWER)
    if np.median((power[channel] / np.median(power, axis=0))[_RHYTHMS]) > _LIKE_POWER:
        return False
    correlations = np.mean(spectra * spectra[channel].conj(), axis=1).real / np.sqrt(power * power[channel])
    where_loud = np.abs(correlations[:, _RHYTHMS] @ power[channel, _RHYTHMS]) / power[channel].sum()
    return bool(np.delete(where_loud, channel).max() > _RELATED_CORRELATION)


def _correlations(seconds: Samples) -> Samples:
    """The size of each channel's correlation with each other one."""
    return np.asarray(np.abs(np.corrcoef(seconds.reshape(len(seconds), -1))) - np.eye(len(seconds)))


def _typical_power(seconds: Samples) -> Samples:
    """The median second is free of blinks and movements, which are for ICA and epoch rejection to deal with."""
    return np.maximum(median_row(np.einsum("cst,cst->sc", seconds, seconds)), _LEAST_POWER)


def _against_quiet_average(seconds: Samples) -> Samples:
    """The loudest channels are left out of the average, or it would spread their noise over the others."""
    seconds = seconds - seconds.mean(axis=0)
    quiet = np.zeros(len(seconds))
    quiet[np.argsort(_typical_power(seconds))[: round(_QUIET_SHARE * len(seconds))]] = 1
    seconds -= np.tensordot(quiet / quiet.sum(), seconds, 1)
    return seconds


def _mains(seconds: Samples, sfreq: float) -> Samples | None:
    """The mains in each second, or None if there is too little of it to hide a fault."""
    times = np.arange(seconds.shape[2]) / sfreq
    # A wave on either side of the frequency takes up its drift.
    frequencies = [mains + offset for mains in MAINS for offset in (-0.5, 0, 0.5) if mains + 1 < sfreq / 2]
    if not frequencies:
        return None
    phases = 2 * np.pi * np.outer(times, frequencies)
    waves = np.linalg.qr(np.hstack([np.sin(phases), np.cos(phases)]))[0]
    some = seconds[:, evenly_spaced(seconds.shape[1], _SECONDS_FOR_MAINS)]
    if np.median(_typical_power(some @ waves) / _typical_power(some)) < _LEAST_MAINS_SHARE:
        return None
    return np.asarray(seconds @ waves @ waves.T)


def robust_z(values: NDArray[np.floating], least_spread: float) -> NDArray[np.floating]:
    """z-scores from the median and the MAD.

    `least_spread` keeps a slight difference from counting as an outlier among nearly equal values.
    """
    deviations = values - median_row(values)
    return deviations / max(_SD_PER_MAD * float(median_row(np.abs(deviations))), least_spread)


def interpolation_matrix(signal: SignalInfo, bad: Sequence[str]) -> Samples:
    """Spherical splines, as a matrix over the study's channels."""
    if not bad:
        return np.eye(signal.n_chans)
    identity = mne.io.RawArray(np.eye(signal.n_chans), mne_info(signal, signal.sfreq))
    identity.info["bads"] = list(bad)
    matrix: Samples = identity.interpolate_bads(origin=_HEAD_CENTRE).get_data()
    return matrix
