"""Faster dropout for training on a CPU. In eval mode and on other devices, torch's own is used."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from eegdx.models import paths

LEVELS = 2**16


def random_levels(shape: Sequence[int]) -> NDArray[np.uint16]:
    """Whole numbers below `LEVELS` from NumPy's faster generator, seeded by torch's."""
    count = math.prod(shape)
    generator = np.random.SFC64(int(torch.randint(2**62, ())) if count else 0)
    return generator.random_raw(math.ceil(count / 4)).view(np.uint16)[:count].reshape(shape)


class Dropout(nn.Dropout):
    """Draws its mask from `random_levels`, so `p` is rounded to a multiple of 1 / 65,536."""

    @property
    def dropped_levels(self) -> int:
        return round(self.p * LEVELS) if self.training else 0

    def forward(self, x: Tensor) -> Tensor:
        dropped = self.dropped_levels
        if not (0 < dropped < LEVELS and paths.may_replace(x, self)):
            return super().forward(x)
        mask = (random_levels(x.shape) >= dropped).astype(np.float32)
        mask *= np.float32(LEVELS / (LEVELS - dropped))
        return x * torch.from_numpy(mask).to(x.dtype)


def use_fast_dropout(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is nn.Dropout:
                setattr(parent, name, Dropout(layer.p))
