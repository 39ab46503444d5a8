"""Stand-ins for the torch kernels that take most of a training step on a CPU. Elsewhere they defer to torch."""

import math

import torch
from torch import Tensor, nn


def elu(layer: nn.Module, x: Tensor) -> Tensor:
    """`layer`, an `nn.ELU`, without its slow `expm1`. In eval mode the layer itself runs, as Captum's hooks need."""
    if not (layer.training and x.is_cpu):
        return layer(x)
    positive = x.relu()
    return ((x - positive).mul_(math.log2(math.e)).exp2() + positive).sub_(1)


class Dropout(nn.Dropout):
    """Takes four decisions from each random number, where torch takes one. `p` counts in steps of 1 / 65,536."""

    def __init__(self, p: float, channels_last: bool = False) -> None:
        super().__init__(p)
        self.channels_last = channels_last

    def forward(self, x: Tensor) -> Tensor:
        dropped = round(self.p * 2**16)
        if not (self.training and x.is_cpu and 0 < dropped < 2**16) or torch.compiler.is_compiling():
            return super().forward(x)
        numbers = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = (numbers[: x.numel()] >= dropped - 2**15).view(torch.uint8)
        mask = kept.to(x.dtype).mul_(2**16 / (2**16 - dropped))
        return x * (mask.view(x.movedim(1, -1).shape).movedim(-1, 1) if self.channels_last else mask.view(x.shape))


def use_fast_dropout(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Dropout:
                setattr(parent, name, Dropout(layer.p))
