"""Filters whose response, in Hz, is the same at every sampling rate."""

from collections.abc import Sequence
from fractions import Fraction

import mne
import numpy as np
from scipy import signal

from eegdx.data.reading.source import Samples

# MNE's own choice, a quarter of the edge, would let half of 50 Hz mains through a 45 Hz low-pass.
_UPPER_TRANSITION_HZ = 4.0
_NOTCH_WIDTH_HZ = 1.0
_ALIAS_DECIBELS = 70
_LARGEST_STEP = 10_000


def filtered(
    samples: Samples, sfreq: float, band: tuple[float, float], notch: Sequence[float], kind: str | None
) -> Samples:
    """With no `kind` of band-pass, only the notches are applied."""
    if kind:
        samples = samples - samples.mean(axis=1, keepdims=True)
    for frequency in notch:
        if frequency + _NOTCH_WIDTH_HZ < sfreq / 2:
            samples = _both_ways(
                signal.tf2sos(*signal.iirnotch(frequency, frequency / _NOTCH_WIDTH_HZ, sfreq)), samples, sfreq
            )
    if not kind:
        return samples
    if kind == "butterworth":
        return _both_ways(signal.butter(4, band, "bandpass", fs=sfreq, output="sos"), samples, sfreq)
    transition = min(_UPPER_TRANSITION_HZ, 0.99 * (sfreq / 2 - band[1]))
    passed: Samples = mne.filter.filter_data(samples, sfreq, *band, h_trans_bandwidth=transition)
    return passed


def resampling_ratio(sfreq: float, target: float) -> tuple[int, int]:
    return Fraction(target / sfreq).limit_denominator(_LARGEST_STEP).as_integer_ratio()


def resampled(samples: Samples, sfreq: float, target: float, highest: float) -> Samples:
    """Polyphase, flat up to `highest`. Resampling by FFT would stretch time to fit a whole number of samples."""
    up, down = resampling_ratio(sfreq, target)
    if up == down:
        return samples
    slower, inner = min(sfreq, target), sfreq * up
    length, beta = signal.kaiserord(_ALIAS_DECIBELS, (slower - 2 * highest) / (inner / 2))
    taps = signal.firwin(length | 1, slower / 2, window=("kaiser", beta), fs=inner)
    return np.asarray(signal.resample_poly(samples, up, down, axis=1, window=taps, padtype="antireflect"))


def _both_ways(sections: Samples, samples: Samples, sfreq: float) -> Samples:
    padding = min(samples.shape[1] - 1, round(3 * sfreq))
    return np.ascontiguousarray(signal.sosfiltfilt(sections, samples, padlen=padding))
