"""EEGNet's first block, which a CPU computes in a cheaper order."""

from operator import attrgetter
from typing import cast

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn import functional

from eegdx.models import cpu_kernels, paths
from eegdx.models.cpu_kernels import mix


class FrontEnd(nn.Module):
    """Base of the networks that open with temporal filters, a batch norm, and `D` spatial filters per temporal one.

    All three are linear, so the fast path changes their order. The channels are mixed first, and the long temporal
    filters then run, by FFT, on F1 × D signals in place of F1 × n_chans. The batch norm's input is never computed: its
    mean and variance follow exactly from the epochs' sums and power spectrum. Weights have Braindecode's names.
    """

    def __init__(
        self, n_chans: int, F1: int, D: int, kernel_length: int, max_norm: float, momentum: float, eps: float
    ) -> None:
        super().__init__()
        self.D, self.max_norm = D, max_norm
        self.conv_temporal = nn.Conv2d(1, F1, (1, kernel_length), padding=(0, kernel_length // 2), bias=False)
        self.bnorm_temporal = nn.BatchNorm2d(F1, momentum=momentum, eps=eps)
        # The key of a torch parametrization, without one: a parametrized module cannot be pickled.
        weight = nn.ParameterDict({"original": nn.init.xavier_uniform_(torch.empty(F1 * D, 1, n_chans, 1))})
        self.conv_spatial = nn.ModuleDict({"parametrizations": nn.ModuleDict({"weight": weight})})

    def is_plain(self, x: Tensor) -> bool:
        """The fast path never calls the first batch norm, so it cannot share statistics between devices."""
        return paths.is_plain(x) or isinstance(self.bnorm_temporal, nn.SyncBatchNorm)

    def first_block(self, x: Tensor, norm: nn.BatchNorm2d, activation: nn.ELU, pool: nn.AvgPool2d) -> Tensor:
        """The filters, and then the three given layers. The result has the shape (batch, F1 × D, 1, pooled time)."""
        if self.is_plain(x):
            filtered = self.bnorm_temporal(self.conv_temporal(x.unsqueeze(1)))
            mixed = functional.conv2d(filtered, self._spatial()[:, None, :, None], groups=filtered.shape[1])
            return pool(activation(norm(mixed)))
        # Half precision has no FFT for most lengths, and too few digits for a variance.
        with torch.autocast(x.device.type, enabled=False):
            signals, margin, offset = self._filtered(x.to(self.conv_temporal.weight.dtype))
            if cpu_kernels.can_run(x, norm, activation, pool):
                return cpu_kernels.norm_elu_pool(signals, norm, pool_length(pool), margin, offset).unsqueeze(2)
            # With channels last in memory, batch norm, pooling and depthwise convolution are several times faster.
            signals = signals[..., margin[0] : signals.shape[2] - margin[1]].transpose(1, 2).contiguous() + offset
        return pool(activation(norm(signals.unsqueeze(1).permute(0, 3, 1, 2))))

    def _filtered(self, x: Tensor) -> tuple[Tensor, tuple[int, int], Tensor]:
        """The filtered signals, how many samples to drop at either end, and the constant to add to each.

        As with Braindecode's padding, a kernel of even length leaves one sample more than the input has.
        """
        temporal, spatial, norm = self.conv_temporal.weight.flatten(1), self._spatial(), self.bnorm_temporal
        full, cropped = x.shape[-1] + temporal.shape[1] - 1, (temporal.shape[1] - 1) // 2
        n_fft = fft_length(full)
        response = torch.fft.rfft(temporal.flip(1), n_fft)
        if norm.training:
            spectra = torch.view_as_real(padded_spectra(x, n_fft)).flatten(2)
            mean, variance = self._batch_statistics(x, spectra, temporal, response)
        else:
            mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        gain = norm.weight * torch.rsqrt(variance + norm.eps)
        offset = (norm.bias - gain * mean).repeat_interleave(self.D) * spatial.sum(1)
        response = (response * gain[:, None]).repeat_interleave(self.D, 0)
        if norm.training and cpu_kernels.can_run(x, norm):
            signals = cpu_kernels.MixAndFilter.apply(spatial, spectra, response)
        elif norm.training:
            signals = torch.fft.irfft(torch.view_as_complex(mix(spatial, spectra).unflatten(2, (-1, 2))) * response)
        else:
            signals = torch.fft.irfft(padded_spectra(mix(spatial, x), n_fft) * response)
        return signals, (cropped, n_fft - full + cropped), offset

    def _spatial(self) -> Tensor:
        weight = attrgetter("parametrizations.weight.original")(self.conv_spatial).flatten(1)
        length = weight.norm(dim=1, keepdim=True)
        return torch.where(length > self.max_norm, weight * self.max_norm / (length + 1e-7), weight)

    def _batch_statistics(
        self, x: Tensor, spectra: Tensor, temporal: Tensor, response: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Mean and variance of each temporal filter's output: those of the full convolution, less its cropped edges."""
        norm, n_times, length = self.bnorm_temporal, x.shape[-1], temporal.shape[1]
        signals, spectra, cropped = x.flatten(0, 1), spectra.flatten(0, 1), (length - 1) // 2
        power = cpu_kernels.SumOfSquares.apply(spectra) if cpu_kernels.can_run(x, norm) else spectra.square().sum(0)
        power = power[::2] + power[1::2]
        # By Parseval's theorem, where each frequency stands for its negative too, except the first and the last.
        power = torch.cat([power[:1] / 2, power[1:-1], power[-1:] / 2]) / (len(power) - 1)
        energy = torch.view_as_real(response).square().flatten(1) @ power.repeat_interleave(2)
        total = spectra[:, 0].sum() * temporal.sum(1)
        if cropped:
            # Output j of either edge is the sum over i ≤ j of samples[i] * taps[j - i].
            samples = torch.stack([signals[:, :cropped], signals[:, -cropped:].flip(1)])
            taps = functional.pad(torch.stack([temporal.flip(1), temporal])[..., :cropped], (cropped - 1, 0))
            filters = taps.unfold(2, cropped, 1).flip(3)[..., : samples.shape[2]]
            total = total - (filters.sum(2) * samples.sum(1, keepdim=True)).sum((0, 2))
            products = (filters.flatten(1, 2) @ (samples.mT @ samples)).view_as(filters)
            energy = energy - (products * filters).sum((0, 2, 3))
        count = len(signals) * (n_times + length - 1 - 2 * cropped)
        mean = total / count
        variance = (energy / count - mean.square()).clamp(min=0)
        cpu_kernels.track(norm, mean, variance, count)
        return mean, variance


def pool_length(pool: nn.AvgPool2d) -> int:
    return cast(tuple[int, int], pool.kernel_size)[1]


def padded_spectra(signals: Tensor, n_fft: int) -> Tensor:
    # The FFT's own padding would first fill the whole array with zeros.
    return torch.fft.rfft(torch.cat([signals, signals.new_zeros(*signals.shape[:2], n_fft - signals.shape[2])], 2))


@torch.compiler.assume_constant_result
def fft_length(n_samples: int) -> int:
    return int(2 * next_fast_len((n_samples + 1) // 2, real=True))
