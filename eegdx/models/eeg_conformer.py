"""Song et al., "EEG Conformer: convolutional transformer for EEG decoding and visualization"."""

import braindecode.models
import braindecode.modules
import torch
from torch import Tensor, nn
from torch.nn import functional

from eegdx.models import paths
from eegdx.models.cpu_layers import Dropout, elu, use_fast_dropout


class EEGConformer(braindecode.models.EEGConformer):
    """Braindecode's EEGConformer on a fast path, with the same weights and outputs.

    Its temporal and spatial convolutions are linear, so they run as one, and no signal per filter and channel is made.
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
            temporal, spatial, norm, activation, pool, dropout = self.patch_embedding.shallownet
            mixing = spatial.weight.squeeze(3)
            kernel = torch.einsum("ofc,fk->ock", mixing, temporal.weight.flatten(1))
            channels_last = x.transpose(1, 2).contiguous().unsqueeze(1).permute(0, 3, 1, 2)
            x = functional.conv2d(channels_last, kernel.unsqueeze(2), mixing.sum(2) @ temporal.bias + spatial.bias)
            tokens = self.patch_embedding.projection(dropout(pool(elu(activation, norm(x)))))
        return self.final_layer(self.fc(self.transformer(tokens)))


class _Attention(nn.Module):
    """Braindecode's attention with our dropout. Torch's fused CPU kernel has no dropout, and its fallback is slow."""

    def __init__(self, stock: braindecode.modules.MultiHeadAttention) -> None:
        super().__init__()
        self.keys, self.queries, self.values = stock.keys, stock.queries, stock.values
        self.projection, self.num_heads, self.dropout = stock.projection, stock.num_heads, Dropout(stock.att_drop)

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = (
            layer(x).unflatten(2, (self.num_heads, -1)).transpose(1, 2)
            for layer in (self.queries, self.keys, self.values)
        )
        if paths.is_cpu_training(self, x):
            mixed = self.dropout((queries * queries.shape[-1] ** -0.5 @ keys.mT).softmax(-1)) @ values
        else:
            share = self.dropout.p if self.training else 0.0
            mixed = functional.scaled_dot_product_attention(queries, keys, values, dropout_p=share)
        return self.projection(mixed.transpose(1, 2).flatten(2))
