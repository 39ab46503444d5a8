"""Faster ELU and dropout for training on a CPU. In eval mode and on other devices, torch's own are used."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from eegdx.models import paths


def elu(layer: nn.Module, x: Tensor) -> Tensor:
    """`layer`, an `nn.ELU`, without its slow `expm1`."""
    if not paths.is_cpu_training(layer, x):
        return layer(x)
    positive = x.relu()
    return ((x - positive).mul_(math.log2(math.e)).exp2() + positive).sub_(1)


class Dropout(nn.Dropout):
    """Draws its mask from NumPy's faster generator, seeded by torch's. `p` is rounded to a multiple of 1 / 65,536."""

    def forward(self, x: Tensor) -> Tensor:
        dropped = round(self.p * 2**16)
        if not (paths.is_cpu_training(self, x) and 0 < dropped < 2**16):
            return super().forward(x)
        numbers = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-x.numel() // 4)).view(np.uint16)
        mask = np.multiply(numbers[: x.numel()] >= dropped, np.float32(2**16 / (2**16 - dropped)))
        return x * torch.from_numpy(mask).view(x.shape).to(x.dtype)


def use_fast_dropout(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Dropout:
                setattr(parent, name, Dropout(layer.p))
