"""Song et al., "EEG Conformer: convolutional transformer for EEG decoding and visualization"."""

import braindecode.models
import torch
from torch import Tensor
from torch.nn import functional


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

    def forward(self, x: Tensor) -> Tensor:
        temporal, spatial, norm, activation, pool, dropout = self.patch_embedding.shallownet
        mixing = spatial.weight.squeeze(3)
        kernel = torch.einsum("ofc,fk->ock", mixing, temporal.weight.flatten(1))
        x = functional.conv1d(x, kernel, mixing.sum(2) @ temporal.bias + spatial.bias).unsqueeze(2)
        tokens = self.patch_embedding.projection(dropout(pool(activation(norm(x)))))
        return self.final_layer(self.fc(self.transformer(tokens)))
