"""Cuts epochs and decides which to keep."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from eegdx.data.cleaning.bad_channels import Mask, robust_z
from eegdx.data.cleaning.settings import Cleaning, Rejection
from eegdx.data.reading.source import Samples

Epochs = NDArray[np.float32]

_LEAST_LOG_SPREAD = 0.1
_LEAST_VARIANCE = 1e-6
"""Below this variance an epoch is only rounding error, as when identical channels are average-referenced."""


def epoch_onsets(seconds: float, cleaning: Cleaning) -> NDArray[np.float64]:
    """The start of every epoch that fits, with its margins, into an unbroken stretch."""
    room = seconds - cleaning.epoch_seconds - 2 * cleaning.margin_seconds
    return cleaning.margin_seconds + np.arange(0, room + 1e-6, cleaning.step_seconds or cleaning.epoch_seconds)


def cut(samples: Samples, onsets: NDArray[np.float64], sfreq: float, n_times: int) -> Samples:
    """Epochs by channels by time."""
    windows = np.lib.stride_tricks.sliding_window_view(samples, n_times, axis=1).swapaxes(0, 1)
    # Rounding can put the last epoch a sample too late.
    return windows[np.round(onsets * sfreq).astype(int).clip(max=len(windows) - 1)]


def measure(epochs: Samples) -> Samples:
    """A row per epoch: the greatest absolute value, the greatest range and the mean variance of its channels."""
    highs, lows = epochs.max(axis=2), epochs.min(axis=2)
    return np.column_stack(
        [np.maximum(highs, -lows).max(axis=1), (highs - lows).max(axis=1), epochs.var(axis=2).mean(axis=1)]
    )


def accepted(measures: Samples, is_spoilt: Mask, rejection: Rejection) -> Mask:
    amplitude, peak_to_peak, variance = measures.T
    keep = ~is_spoilt & (variance > _LEAST_VARIANCE)
    keep &= (amplitude <= (rejection.amplitude or np.inf)) & (peak_to_peak <= (rejection.peak_to_peak or np.inf))
    if keep.sum() < 2:
        return keep
    # Outliers are judged among the epochs that are left, so that gross artefacts do not hide lesser ones.
    outlier = np.zeros(keep.sum(), bool)
    if rejection.variance_z:
        outlier |= stats.zscore(variance[keep]) > rejection.variance_z
    if rejection.robust_z:
        for values in (variance, peak_to_peak):
            outlier |= np.abs(robust_z(np.log(values[keep]), _LEAST_LOG_SPREAD)) > rejection.robust_z
    keep[keep] = ~outlier
    return keep
