"""Augmentation of whole batches. The random choices are drawn on the CPU, and can be applied on any device."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eegdx.data.store import SignalInfo
from eegdx.models.cpu_kernels import Array, arrays, kernel
from eegdx.training.batches.transforms import Mixture, Transforms
from eegdx.training.settings import Augmentation

NOISE_WINDOWS = 2**20


class Changes(NamedTuple):
    """For each epoch: a gain per channel, a shift in samples, and where its noise starts."""

    gains: Tensor
    shifts: Tensor
    noise_starts: Tensor


class Augmenter:
    def __init__(self, settings: Augmentation, signal: SignalInfo) -> None:
        settings = settings.keeping_latency() if signal.is_evoked else settings
        self._settings, self._n_chans, self._n_times = settings, signal.n_chans, signal.n_times
        self._max_shift = min(round(settings.time_shift * signal.sfreq), signal.n_times - 1)
        # Drawing fresh noise costs half as much as a training step of EEGNet. Windows into one long draw cost a copy.
        length = NOISE_WINDOWS + signal.n_chans * signal.n_times if settings.noise else 0
        self._noise = settings.noise * torch.randn(length, generator=torch.Generator().manual_seed(0))
        self.transforms = Transforms(settings.transforms, signal)

    def draw(self, size: int, rng: np.random.Generator) -> Changes:
        scaling = 1 + self._settings.amplitude_scaling * rng.uniform(-1, 1, (size, 1, 1))
        kept = rng.random((size, self._n_chans, 1)) >= self._settings.channel_dropout
        return Changes(
            torch.from_numpy(scaling * kept).float(),
            torch.from_numpy(rng.integers(-self._max_shift, self._max_shift + 1, size)),
            torch.from_numpy(rng.integers(NOISE_WINDOWS, size=size)),
        )

    def apply(self, signals: Tensor, changes: Changes) -> Tensor:
        # The kernel checks no index, so it gets only a batch of the shape that the changes were drawn for.
        as_drawn = signals.shape == (len(changes.shifts), self._n_chans, self._n_times)
        if not (as_drawn and signals.is_cpu and signals.dtype == torch.float32) or signals.requires_grad:
            return self.apply_in_torch(signals, changes)
        _augment(*arrays(signals, *changes, self._noise.to(signals), changed := signals.new_empty(signals.shape)))
        return changed

    def apply_in_torch(self, signals: Tensor, changes: Changes) -> Tensor:
        """The same on any device, in several passes over the batch."""
        gains, shifts, noise_starts = (part.to(signals.device, non_blocking=signals.is_cuda) for part in changes)
        size, n_chans, n_times = signals.shape
        if margin := self._max_shift:
            wrapped = torch.cat([signals[..., -margin:], signals, signals[..., :margin]], dim=-1)
            starts = torch.arange(size * n_chans, device=signals.device).view(size, n_chans) * wrapped.shape[-1]
            signals = _windows(wrapped.view(-1), starts + margin - shifts[:, None], n_times).view_as(signals)
        if not self._settings.noise:
            return signals * gains
        self._noise = self._noise.to(signals)
        return _windows(self._noise, noise_starts, n_chans * n_times).view_as(signals).addcmul_(signals, gains)


@dataclass
class BatchAugmentation:
    """All changes to one batch. After the call, `mixture` says which epochs were mixed, if any were."""

    augmenter: Augmenter
    changes: Changes
    mixture: Mixture | None = None

    def __call__(self, signals: Tensor) -> Tensor:
        changed = self.augmenter.apply(signals, self.changes)
        # Where the noise starts is random, and differs between batches and between devices.
        changed, self.mixture = self.augmenter.transforms(changed, seed=self.changes.noise_starts)
        return changed


@kernel
def _augment(signals: Array, gains: Array, shifts: Array, noise_starts: Array, noise: Array, changed: Array) -> None:
    size, n_chans, n_times = signals.shape
    for epoch in range(size):
        shift = shifts[epoch] % n_times
        for channel in range(n_chans):
            row, result, gain = signals[epoch, channel], changed[epoch, channel], gains[epoch, channel, 0]
            wrapped, later = row[n_times - shift :], result[shift:]
            for t in range(shift):
                result[t] = gain * wrapped[t]
            for t in range(n_times - shift):
                later[t] = gain * row[t]
            if len(noise):
                window = noise[noise_starts[epoch] + channel * n_times :]
                for t in range(n_times):
                    result[t] += window[t]


def _windows(values: Tensor, starts: Tensor, length: int) -> Tensor:
    # Indexing reads the overlapping view in place, where index_select would first copy all of it.
    return values.unfold(0, length, 1)[starts]
