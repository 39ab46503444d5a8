"""Chooses how a network is computed. Both paths use the same weights, and differ only by rounding.

The plain path calls the published layers one after another. The fast path does far less arithmetic, in more
operations: three times as many for EEGNet. That suits a CPU, whereas a GPU spends such a step on launching them.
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


def may_replace(x: Tensor, *layers: nn.Module) -> bool:
    """Whether our own CPU loops may stand in for these layers.

    In eval mode the layers themselves run if gradients are taken or a hook watches them, as Captum's methods need.
    """
    if is_plain(x) or not x.is_cpu or torch.compiler.is_compiling():
        return False
    if all(layer.training for layer in layers):
        return True
    return not torch.is_grad_enabled() and not any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)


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
