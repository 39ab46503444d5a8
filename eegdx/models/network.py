"""Wraps any architecture, so that it takes microvolts and predicts in the target's own units."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target

Transform = Callable[[Tensor], Tensor]


class Standardiser(nn.Module):
    """Means and standard deviations from the training subjects. In classification the target is not scaled."""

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

    @property
    def is_fitted(self) -> bool:
        return bool(self.channel_mean.any() or self.channel_std.ne(1).any())

    def forward(self, microvolts: Tensor) -> Tensor:
        return (microvolts - self.channel_mean).div_(self.channel_std)

    def restore(self, outputs: Tensor) -> Tensor:
        return outputs.to(self.target_std.dtype) * self.target_std + self.target_mean


class Network(nn.Module):
    """From epochs in microvolts to logits, or to values of shape (batch, 1).

    `body` takes standardised epochs. With a pretrained `encoder`, it takes that encoder's embeddings. If `signal` is a
    number, it takes vectors of that width. Embeddings and vectors have the shape (batch, width, 1).
    """

    def __init__(
        self, body: Component | nn.Module, signal: SignalInfo | int, target: Target, encoder: nn.Module | None = None
    ) -> None:
        super().__init__()
        shape = (signal, 1) if isinstance(signal, int) else (signal.n_chans, signal.n_times)
        self.scaling, self.encoder = Standardiser(shape[0]), encoder
        if encoder:
            with torch.no_grad():
                signal = encoder.eval()(torch.zeros(1, *shape)).shape[1]
            encoder.train()
        self._batch_shape = (2, signal, 1) if isinstance(signal, int) else (2, *shape)
        if isinstance(body, Component):
            body.check(nn.Module)
        self.body = body.build(**_shape_arguments(body, signal, target)) if isinstance(body, Component) else body
        self._try_out(
            body.class_path if isinstance(body, Component) else type(body).__name__, self._batch_shape, target
        )

    def forward(self, microvolts: Tensor) -> Tensor:
        return self.scaling.restore(self.body(self.prepared(microvolts)))

    def prepared(self, microvolts: Tensor, augment: Transform | None = None, encode: Transform | None = None) -> Tensor:
        """What `body` takes. A pretrained encoder gets microvolts, and scales them in its own way.

        `encode` stands in for that encoder, as its compiled form does.
        """
        if self.encoder is None:
            return augment(self.scaling(microvolts)) if augment else self.scaling(microvolts)
        if augment:
            microvolts = augment(self.scaling(microvolts)) * self.scaling.channel_std + self.scaling.channel_mean
        return (encode or self.encoder)(microvolts)[:, :, None]

    @torch.no_grad()
    def embedding_width(self) -> int:
        return copy.deepcopy(self).eval().outputs_and_embedding(torch.zeros(self._batch_shape))[1].shape[1]

    def outputs_and_embedding(self, standardised: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the input of the last layer."""
        outputs, _, embedding = self._traced(standardised)
        return outputs, embedding.flatten(1)

    @torch.no_grad()
    def last_layer(self) -> str:
        """The name of `body`'s `final_layer`, as Braindecode calls it, or else of the last to run that has weights."""
        trial = copy.deepcopy(self).eval()
        _, last, _ = trial._traced(torch.zeros(self._batch_shape))
        return next(name for name, layer in trial.named_modules() if layer is last)

    def _traced(self, standardised: Tensor) -> tuple[Tensor, nn.Module, Tensor]:
        """The outputs, the last layer and its input."""
        calls: list[tuple[nn.Module, Tensor]] = []

        def note(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
            if given:
                calls.append((layer, given[0]))

        final = getattr(self.body, "final_layer", None)
        weighted = [layer for layer in self.body.modules() if list(layer.parameters(recurse=False))]
        layers = [final] if isinstance(final, nn.Module) and list(final.parameters()) else weighted
        hooks = [layer.register_forward_pre_hook(note) for layer in layers]
        try:
            return self.body(standardised), *calls[-1]
        finally:
            for hook in hooks:
                hook.remove()

    def _try_out(self, name: str, shape: tuple[int, ...], target: Target) -> None:
        """Run a trial batch, so that a wrong network fails before training. It also gives lazy layers a shape."""
        modes = {layer: layer.training for layer in self.body.modules()}
        try:
            with torch.no_grad():
                outputs = self.body.cpu().eval()(torch.randn(shape))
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
        for layer, mode in modes.items():
            layer.training = mode


class Embedding(nn.Module):
    """A trained network as an encoder: from microvolts to the input of its last layer."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, microvolts: Tensor) -> Tensor:
        return self.network.outputs_and_embedding(self.network.prepared(microvolts))[1]


def _shape_arguments(architecture: Component, signal: SignalInfo | int, target: Target) -> dict[str, Any]:
    """The arguments that describe the input and output, by Braindecode's names, if the constructor takes them."""
    known: dict[str, Any] = {"n_chans": signal, "n_outputs": target.n_outputs, "n_times": 1}
    if isinstance(signal, SignalInfo):
        places = zip(signal.ch_names, signal.positions, strict=True)
        known["chs_info"] = [{"ch_name": name, "loc": np.pad(position, (0, 9))} for name, position in places]
        known |= {"n_chans": signal.n_chans, "n_times": signal.n_times, "sfreq": signal.sfreq}
    taken: set[str] = set()
    for cls in architecture.cls.__mro__:
        if cls is nn.Module:
            break
        parameters = inspect.signature(cls).parameters.values()
        taken |= {parameter.name for parameter in parameters}
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return {name: value for name, value in known.items() if name in taken}
