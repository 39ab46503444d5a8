"""Cuts an epoch around each event."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError
from eegdx.data.cleaning.filters import resampled, resampling_ratio
from eegdx.data.reading.source import Samples
from eegdx.data.store import SignalInfo

Places = NDArray[np.int64]

_REACH = 24
"""How far the filter that resamples reaches at most, in samples of the slower rate."""
_AT_ONCE = 16


class TrialCutter:
    """`events` are sample numbers in a file whose rate is `sfreq`."""

    def __init__(self, events: Sequence[int], sfreq: float, signal: SignalInfo) -> None:
        self.events = np.unique(np.array(events, np.int64))
        self._sfreq, self._signal = sfreq, signal
        self._first, self._last = signal.trial_limits(sfreq)

    def within(self, start: int, stop: int) -> Places:
        """The events whose whole window lies between these samples, counted from `start`."""
        fits = (self.events + self._first >= start) & (self.events + self._last < stop)
        return self.events[fits] - start

    def require(self, fewest: int, blocks: Sequence[tuple[int, int]]) -> None:
        """Refuse a recording whose usable ranges of samples hold too few trials."""
        if (possible := sum(len(self.within(*block)) for block in blocks)) < fewest:
            first, last = self._signal.times[[0, -1]]
            raise RecordingError(
                f"Only {possible} of {len(self.events)} events have unbroken signal from {first:.3g} to {last:.3g} s "
                f"around them, and cleaning.min_epochs is {fewest}."
            )

    def onsets(self, events: Places) -> Samples:
        """The second at which each window starts."""
        return (events + self._first) / self._sfreq

    def cut(self, samples: Samples, events: Places) -> Samples:
        """Epochs by channels by time, at the study's rate and less their baselines."""
        if not len(events):
            return np.empty((0, len(samples), self._signal.n_times))
        batches = np.split(events, range(_AT_ONCE, len(events), _AT_ONCE))
        epochs = np.concatenate([self._resampled(samples, batch) for batch in batches])
        if self._signal.baseline:
            epochs -= epochs[..., self._signal.between(*self._signal.baseline)].mean(axis=2, keepdims=True)
        return epochs

    def _resampled(self, samples: Samples, events: Places) -> Samples:
        """Each epoch is resampled on a grid of its own, so that its event falls exactly on a sample."""
        signal = self._signal
        up, down = resampling_ratio(self._sfreq, signal.sfreq)
        reach = math.ceil(_REACH * self._sfreq / min(self._sfreq, signal.sfreq))
        # The two grids meet every `down` samples of the file.
        cycles_before = math.ceil((reach - self._first) / down)
        offsets = np.arange(-cycles_before * down, self._last + reach + 1)
        stretches = samples.take(events[:, None] + offsets, axis=1, mode="clip").swapaxes(0, 1)
        rows = resampled(stretches.reshape(-1, len(offsets)), self._sfreq, signal.sfreq, signal.band[1])
        start = cycles_before * up + round(signal.times[0] * signal.sfreq)
        return rows[:, start : start + signal.n_times].reshape(len(events), len(samples), -1)
