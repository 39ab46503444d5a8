"""Any architecture, made to take microvolts and to answer in the target's own units."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target


class Scaling(nn.Module):
    """Means and standard deviations from the training subjects. A classification's target keeps 0 and 1."""

    channel_mean: Tensor
    channel_std: Tensor
    target_mean: Tensor
    target_std: Tensor

    def __init__(self, n_chans: int) -> None:
        super().__init__()
        self.register_buffer("channel_mean", torch.zeros(n_chans, 1))
        self.register_buffer("channel_std", torch.ones(n_chans, 1))
        self.register_buffer("target_mean", torch.zeros(()))
        self.register_buffer("target_std", torch.ones(()))

    def forward(self, microvolts: Tensor) -> Tensor:
        return (microvolts - self.channel_mean).div_(self.channel_std)

    def restore(self, outputs: Tensor) -> Tensor:
        return outputs * self.target_std + self.target_mean


class Network(nn.Module):
    """From epochs in microvolts to logits, or to values of shape (batch, 1). `body` takes standardised epochs."""

    def __init__(self, architecture: Component, signal: SignalInfo, target: Target) -> None:
        super().__init__()
        architecture.check(nn.Module)
        self.scaling = Scaling(signal.n_chans)
        self.body: nn.Module = architecture.build(**_shape_arguments(architecture, signal, target))
        self._try_out(architecture.class_path, signal, target)

    def forward(self, microvolts: Tensor) -> Tensor:
        return self.scaling.restore(self.body(self.scaling(microvolts)))

    def embed(self, microvolts: Tensor) -> Tensor:
        """The input of the last layer, of shape (batch, width)."""
        return self.outputs_and_embedding(self.scaling(microvolts))[1]

    def outputs_and_embedding(self, standardised: Tensor) -> tuple[Tensor, Tensor]:
        """The last layer is `final_layer`, as Braindecode names it, or else the last one to run that has weights."""
        inputs: list[Tensor] = []
        final = getattr(self.body, "final_layer", None)
        weighted = [layer for layer in self.body.modules() if list(layer.parameters(recurse=False))]
        layers = [final] if isinstance(final, nn.Module) and list(final.parameters()) else weighted
        hooks = [layer.register_forward_pre_hook(lambda _, given: inputs.extend(given[:1])) for layer in layers]
        try:
            return self.body(standardised), inputs[-1].flatten(1)
        finally:
            for hook in hooks:
                hook.remove()

    def _try_out(self, name: str, signal: SignalInfo, target: Target) -> None:
        """Fail before any training. This also gives lazy layers their shapes."""
        shape = (2, signal.n_chans, signal.n_times)
        try:
            with torch.no_grad():
                outputs = self.body.eval()(torch.randn(shape))
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            raise UserError(
                f"The network {name} fails on a batch of shape {shape}: {error}. "
                "Change its init_args, or the epochs' length or sampling rate."
            ) from error
        found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if found != (2, target.n_outputs):
            raise UserError(
                f"The network {name} returns {found} for a batch of shape {shape}. "
                f"It must return a tensor of shape {(2, target.n_outputs)}: a row of logits, or one value, per epoch."
            )
        self.body.train()


def _shape_arguments(architecture: Component, signal: SignalInfo, target: Target) -> dict[str, Any]:
    """Those of Braindecode's names for the input and output that the constructor takes."""
    channels = [
        {"ch_name": name, "loc": np.pad(position, (0, 9))}
        for name, position in zip(signal.ch_names, signal.positions, strict=True)
    ]
    known = {
        "n_chans": signal.n_chans,
        "n_outputs": target.n_outputs,
        "n_times": signal.n_times,
        "sfreq": signal.sfreq,
        "chs_info": channels,
    }
    taken: set[str] = set()
    for cls in architecture.cls.__mro__:
        if cls is nn.Module:
            break
        parameters = inspect.signature(cls).parameters.values()
        taken |= {parameter.name for parameter in parameters}
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return {name: value for name, value in known.items() if name in taken}
