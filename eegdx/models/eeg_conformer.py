"""Song et al., "EEG Conformer: convolutional transformer for EEG decoding and visualization"."""

import math

import braindecode.models
import braindecode.modules
import torch
from torch import Tensor, nn
from torch.nn import functional

from eegdx.models import cpu_attention, cpu_kernels, paths
from eegdx.models.cpu_layers import LEVELS, Dropout, use_fast_dropout
from eegdx.models.front_end import fft_length, padded_spectra


class EEGConformer(braindecode.models.EEGConformer):
    """Convolutions followed by a transformer: Braindecode's EEGConformer, with the same weights and outputs.

    Its temporal and spatial convolutions are linear, so a CPU runs them as one, by FFT, and makes no signal per filter
    and channel.

    Args:
        n_filters_time: The number of temporal filters, which is also the width of a token.
        filter_time_length: The length of those filters, in samples.
        pool_time_length: The number of samples that are averaged into a token.
        pool_time_stride: The samples from one token's start to the next.
        drop_prob: The dropout probability after the convolutions.
        num_layers: The number of transformer blocks.
        num_heads: The number of attention heads.
        att_drop_prob: The dropout probability in the transformer.
    """

    def __init__(
        self,
        n_chans: int,
        n_outputs: int,
        n_times: int,
        *,
        n_filters_time: int = 40,
        filter_time_length: int = 25,
        pool_time_length: int = 75,
        pool_time_stride: int = 15,
        drop_prob: float = 0.5,
        num_layers: int = 6,
        num_heads: int = 10,
        att_drop_prob: float = 0.5,
    ) -> None:
        if n_times < filter_time_length + pool_time_length - 1:
            raise ValueError(f"epochs of {n_times} samples are too short. Use longer epochs or a shorter pool")
        super().__init__(
            n_chans=n_chans,
            n_outputs=n_outputs,
            n_times=n_times,
            n_filters_time=n_filters_time,
            filter_time_length=filter_time_length,
            pool_time_length=pool_time_length,
            pool_time_stride=pool_time_stride,
            drop_prob=drop_prob,
            num_layers=num_layers,
            num_heads=num_heads,
            att_drop_prob=att_drop_prob,
        )
        use_fast_dropout(self)
        for attention, _ in self.transformer:
            attention.fn[1] = _Attention(attention.fn[1])

    def forward(self, x: Tensor) -> Tensor:
        if paths.is_plain(x):
            return super().forward(x)
        with paths.full_precision_on_cpu(x):
            tokens = self.patch_embedding.projection(self._patches(x))
        return self.final_layer(self.fc(self.transformer(tokens.contiguous())))

    def _patches(self, x: Tensor) -> Tensor:
        temporal, spatial, norm, activation, pool, dropout = self.patch_embedding.shallownet
        mixing = spatial.weight.squeeze(3)
        taps = torch.einsum("ofc,fk->ock", mixing, temporal.weight.flatten(1))
        offset = mixing.sum(2) @ temporal.bias + spatial.bias
        signals = _convolved(x.to(taps.dtype), taps.flip(2))
        start, stop = taps.shape[2] - 1, x.shape[2]
        if not cpu_kernels.can_run(x, norm, activation, pool):
            return dropout(pool(activation(norm(signals[:, :, None, start:stop] + offset[:, None, None]))))
        # The pools overlap. Each is the mean of shorter ones that do not.
        length, stride = pool.kernel_size[1], pool.stride[1]
        short = math.gcd(length, stride)
        means = cpu_kernels.norm_elu_pool(signals, norm, short, (start, signals.shape[2] - stop), offset)
        return dropout(functional.avg_pool1d(means, length // short, stride // short).unsqueeze(2))


def _convolved(x: Tensor, taps: Tensor) -> Tensor:
    """The circular convolution with `taps`, (outputs, channels, length). Only its start differs from a plain one."""
    n_fft = fft_length(x.shape[2])

    def by_frequency(signals: Tensor) -> Tensor:
        return padded_spectra(signals, n_fft).flatten(0, 1).T.contiguous().unflatten(1, signals.shape[:2])

    products = torch.bmm(by_frequency(x), by_frequency(taps).mT)
    return torch.fft.irfft(products.flatten(1).T.contiguous()).unflatten(0, products.shape[1:])


class _Attention(nn.Module):
    """Braindecode's attention, with our loops on a CPU."""

    def __init__(self, stock: braindecode.modules.MultiHeadAttention) -> None:
        super().__init__()
        self.keys, self.queries, self.values = stock.keys, stock.queries, stock.values
        self.projection, self.num_heads, self.dropout = stock.projection, stock.num_heads, Dropout(stock.att_drop)

    def forward(self, x: Tensor) -> Tensor:
        layers, dropped = (self.queries, self.keys, self.values), self.dropout.dropped_levels
        if paths.may_replace(x, *layers) and dropped < LEVELS:
            weight, bias = torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers])
            projected = functional.linear(x, weight, bias).unflatten(2, (3, self.num_heads, -1))
            return self.projection(cpu_attention.attend(projected, dropped).flatten(2))
        queries, keys, values = (layer(x).unflatten(2, (self.num_heads, -1)).transpose(1, 2) for layer in layers)
        share = self.dropout.p if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(queries, keys, values, dropout_p=share)
        return self.projection(mixed.transpose(1, 2).flatten(2))
