"""EEGNet's first block, computed in a cheaper order."""

from operator import attrgetter

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn


class FrontEnd(nn.Module):
    """Base of the networks that open with temporal filters, a batch norm, and `D` spatial filters per temporal one.

    All three are linear, so the channels are mixed first and the long filters run, by FFT, on F1 × D signals in place
    of F1 × n_chans. The signals that the batch norm would see never exist: their mean and variance follow exactly from
    the input's sums and power spectrum. Weights are named as in Braindecode's EEGNet.
    """

    def __init__(
        self, n_chans: int, F1: int, D: int, kernel_length: int, max_norm: float, momentum: float, eps: float
    ) -> None:
        super().__init__()
        self.D, self.max_norm, self.momentum = D, max_norm, momentum
        self.conv_temporal = nn.Conv2d(1, F1, (1, kernel_length), bias=False)
        self.bnorm_temporal = nn.BatchNorm2d(F1, momentum=momentum, eps=eps)
        # The key of a torch parametrization, without one: a parametrized module cannot be pickled.
        weight = nn.ParameterDict({"original": nn.init.xavier_uniform_(torch.empty(F1 * D, 1, n_chans, 1))})
        self.conv_spatial = nn.ModuleDict({"parametrizations": nn.ModuleDict({"weight": weight})})

    def filtered(self, x: Tensor) -> Tensor:
        """(batch, F1 × D, 1, time). As with Braindecode's padding, a kernel of even length adds one sample."""
        # Half precision has no FFT for most lengths, and too few digits for a variance.
        with torch.autocast(x.device.type, enabled=False):
            temporal, spatial, norm = self.conv_temporal.weight.flatten(1), self._spatial(), self.bnorm_temporal
            x = x.to(temporal.dtype)
            full = x.shape[-1] + temporal.shape[1] - 1
            cropped = (temporal.shape[1] - 1) // 2
            n_fft = _fft_length(full)
            response = torch.fft.rfft(temporal.flip(1), n_fft)
            if norm.training:
                spectrum = torch.view_as_real(torch.fft.rfft(x, n_fft)).flatten(2)
                mean, variance = self._batch_statistics(x, spectrum, temporal, response)
                mixed = torch.view_as_complex(_mix(spatial, spectrum).unflatten(2, (-1, 2)))
            else:
                mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
                mixed = torch.fft.rfft(_mix(spatial, x), n_fft)
            gain = norm.weight * torch.rsqrt(variance + norm.eps)
            offset = (norm.bias - gain * mean).repeat_interleave(self.D) * spatial.sum(1)
            signals = torch.fft.irfft(mixed * (response * gain[:, None]).repeat_interleave(self.D, 0), n_fft)
            # With channels last in memory, batch norm, pooling and depthwise convolution are several times faster.
            signals = signals[..., cropped : full - cropped].transpose(1, 2).contiguous() + offset
            return signals.unsqueeze(1).permute(0, 3, 1, 2)

    def _spatial(self) -> Tensor:
        weight = attrgetter("parametrizations.weight.original")(self.conv_spatial).flatten(1)
        length = weight.norm(dim=1, keepdim=True)
        return torch.where(length > self.max_norm, weight * self.max_norm / (length + 1e-7), weight)

    def _batch_statistics(
        self, x: Tensor, spectrum: Tensor, temporal: Tensor, response: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Mean and variance of each temporal filter's output: those of the full convolution, less its cropped edges."""
        n_times, length = x.shape[-1], temporal.shape[1]
        cropped = (length - 1) // 2
        signals = x.flatten(0, 1)
        power = spectrum.flatten(0, 1).square().sum(0).unflatten(0, (-1, 2)).sum(1)
        power = power * torch.view_as_real(response).square().sum(-1)
        total = spectrum[..., 0].sum() * temporal.sum(1)
        energy = (2 * power.sum(1) - power[:, 0] - power[:, -1]) / (2 * (power.shape[1] - 1))
        if cropped:
            edges = (signals[:, :cropped], temporal.flip(1)), (signals[:, -cropped:].flip(1), temporal)
            for samples, taps in edges:
                # Output j of an edge is the sum over i ≤ j of samples[i] * taps[j - i].
                steps = torch.arange(cropped, device=x.device)
                lags = steps[:, None] - steps[: samples.shape[1]]
                filters = taps[:, lags.clamp(min=0)] * (lags >= 0)
                total = total - filters.sum(1) @ samples.sum(0)
                energy = energy - (filters @ (samples.T @ samples) * filters).sum((1, 2))
        count = len(signals) * (n_times + length - 1 - 2 * cropped)
        mean = total / count
        variance = (energy / count - mean.square()).clamp(min=0)
        with torch.no_grad():
            for name, value in (("running_mean", mean), ("running_var", variance * count / (count - 1))):
                self.bnorm_temporal.get_buffer(name).mul_(1 - self.momentum).add_(self.momentum * value)
            self.bnorm_temporal.get_buffer("num_batches_tracked").add_(1)
        return mean, variance


def _mix(spatial: Tensor, signals: Tensor) -> Tensor:
    # `spatial @ signals` would copy the signals into transposed order.
    return torch.bmm(spatial.expand(len(signals), -1, -1), signals)


@torch.compiler.assume_constant_result
def _fft_length(n_samples: int) -> int:
    return int(2 * next_fast_len((n_samples + 1) // 2, real=True))
