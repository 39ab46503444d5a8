"""Chooses how a network is computed. Both paths use the same weights, and differ only by rounding.

The plain path calls the published layers one after another. The fast path does far less arithmetic, in about three
times as many operations. That suits a CPU, whereas a GPU spends a small network's step on launching operations.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn

PathName = Literal["plain", "fast"]
_forced: PathName | None = None


def is_plain(x: Tensor) -> bool:
    """Whether the batch `x` takes the plain path: off the CPU, and in an export, whose runtime may have no FFT."""
    if _forced is not None:
        return _forced == "plain"
    return not x.is_cpu or torch.compiler.is_exporting() or torch.jit.is_tracing()


def is_cpu_training(layer: nn.Module, x: Tensor) -> bool:
    """Whether our own CPU code may stand in for `layer`. In eval mode the layer itself runs, as Captum's hooks need."""
    return layer.training and x.is_cpu and not is_plain(x) and not torch.compiler.is_compiling()


def full_precision_on_cpu(x: Tensor) -> AbstractContextManager[Any]:
    """The fast path puts channels last, where oneDNN's bf16 convolution can loop for ever."""
    return nullcontext() if is_plain(x) else torch.autocast("cpu", enabled=False)


@contextmanager
def using(path: PathName) -> Iterator[None]:
    """Make this process's networks take `path` on any device, for the length of the block."""
    global _forced
    before, _forced = _forced, path
    try:
        yield
    finally:
        _forced = before
