"""A small convolutional transformer: EEGNet's first block, then timm's transformer blocks."""

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from eegdx.models.cpu_layers import Dropout, use_fast_dropout
from eegdx.models.front_end import FrontEnd


class CompactConformer(FrontEnd):
    """CONFOUND's small conformer: EEGNet's first block, and then transformer blocks from the library timm.

    Each patch of samples becomes a token of width F1 × D, and the outputs are read from the tokens' mean.

    Args:
        F1: The number of temporal filters.
        D: The number of spatial filters for each temporal one.
        kernel_length: The length of the temporal filters, in samples.
        patch_length: The number of samples in a token.
        num_layers: The number of transformer blocks.
        num_heads: The number of attention heads. F1 × D must be a multiple of it.
        mlp_ratio: The width of each block's hidden layer, as a multiple of the token's.
        drop_prob: The dropout probability.
    """

    def __init__(
        self,
        n_chans: int,
        n_outputs: int,
        n_times: int,
        *,
        F1: int = 16,
        D: int = 2,
        kernel_length: int = 64,
        patch_length: int = 8,
        num_layers: int = 2,
        num_heads: int = 4,
        mlp_ratio: float = 2.0,
        drop_prob: float = 0.3,
    ) -> None:
        super().__init__(n_chans, F1, D, kernel_length, max_norm=1.0, momentum=0.1, eps=1e-3)
        width, n_patches = F1 * D, (n_times + 1 - kernel_length % 2) // patch_length
        if n_patches < 1:
            raise ValueError(f"epochs of {n_times} samples are too short. Use longer epochs or shorter patches")
        if width % num_heads:
            raise ValueError(f"F1 × D is {width}, which {num_heads} heads cannot share. Make it a multiple of them")
        self.norm, self.activation = nn.BatchNorm2d(width), nn.ELU()
        self.pool, self.dropout = nn.AvgPool2d((1, patch_length)), Dropout(drop_prob)
        self.positions = nn.Parameter(nn.init.trunc_normal_(torch.empty(n_patches, width), std=0.02))
        blocks = [Block(width, num_heads, mlp_ratio, qkv_bias=True, proj_drop=drop_prob) for _ in range(num_layers)]
        self.transformer = nn.Sequential(*blocks, nn.LayerNorm(width))
        use_fast_dropout(self.transformer)
        self.final_layer = nn.Linear(width, n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.first_block(x, self.norm, self.activation, self.pool)
        tokens = self.dropout(patches.squeeze(2).transpose(1, 2)) + self.positions
        return self.final_layer(self.transformer(tokens).mean(1))
