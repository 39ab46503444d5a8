"""A loss that the settings name, fitted to the network's outputs and to the weights of subjects and classes."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.data.target import Target

LossFunction = Callable[[Tensor, Tensor], Tensor]

_CLASS_WEIGHTS = ("weight", "pos_weight")
_FOR_CLASSES = (nn.CrossEntropyLoss, nn.NLLLoss, nn.BCEWithLogitsLoss, nn.MultiMarginLoss)


class NamedLoss(nn.Module):
    """Calls `loss(outputs, labels)`: with logits and class indices, or with two vectors of standardised values.

    The loss may return a value for each epoch, or one for the batch. Epochs count by their weights in both cases.
    """

    def __init__(self, loss: Component | LossFunction, target: Target, class_weighted: bool) -> None:
        super().__init__()
        self.name = loss.class_path if isinstance(loss, Component) else getattr(loss, "__name__", type(loss).__name__)
        self.function = _built(loss, target) if isinstance(loss, Component) else loss
        self._check_task(target, class_weighted)
        self._try_out(target)

    def forward(self, outputs: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        outputs = outputs.to(weights.dtype)
        losses = self._call(outputs, labels)
        if losses.ndim:
            return (weights * losses).mean()
        # One number for the batch cannot be weighted afterwards, so each epoch's gradient is. For a loss that is a
        # mean over epochs, that is the gradient of the weighted mean.
        if outputs.requires_grad:
            outputs.register_hook(lambda gradient: gradient * weights[:, None])
        return losses

    def _call(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if labels.is_floating_point():
            return self.function(outputs[:, 0], labels)
        if isinstance(self.function, nn.BCEWithLogitsLoss):
            return self.function(outputs[:, 1] - outputs[:, 0], labels.to(outputs.dtype))
        if isinstance(self.function, nn.NLLLoss):
            return self.function(outputs.log_softmax(1), labels)
        return self.function(outputs, labels)

    def _check_task(self, target: Target, class_weighted: bool) -> None:
        if target.is_regression and isinstance(self.function, _FOR_CLASSES):
            raise UserError(f"loss {self.name} is for classes, but {target.name} is a number. Name another loss.")
        if isinstance(self.function, nn.BCEWithLogitsLoss) and target.n_outputs != 2:
            raise UserError(f"loss {self.name} is for two classes. Name torch.nn.CrossEntropyLoss.")
        has_weights = any(getattr(self.function, name, None) is not None for name in _CLASS_WEIGHTS)
        if class_weighted and has_weights and isinstance(self.function, _FOR_CLASSES):
            raise UserError(
                f"loss {self.name} has weights for the classes, and class_weighted would weight them again. "
                "Take the weights out, or set class_weighted to false if the model has that setting."
            )

    def _try_out(self, target: Target) -> None:
        size = target.n_outputs + 3  # So that no other axis can pass for that of the epochs.
        labels = torch.linspace(-1, 1, size) if target.is_regression else torch.arange(size) % target.n_outputs
        takes = f"It gets outputs and labels of shape ({size},)"
        if not target.is_regression:
            takes = f"It gets logits of shape {(size, target.n_outputs)} and class indices of shape ({size},)"
        try:
            with torch.enable_grad():
                outputs = torch.linspace(-2, 3, size * target.n_outputs).view(size, -1).requires_grad_()
                losses = copy.deepcopy(self).cpu()._call(outputs, labels)  # A copy, as a loss may keep statistics.
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            raise UserError(f"loss {self.name} fails on a trial batch: {error}. {takes}.") from error
        if not isinstance(losses, Tensor) or losses.shape not in ((), (size,)) or not losses.requires_grad:
            raise UserError(
                f"loss {self.name} must return a tensor with gradients: one value for each epoch, or one for the "
                f"batch. {takes}."
            )


def _built(loss: Component, target: Target) -> nn.Module:
    loss.check(nn.Module)
    runtime = {"reduction": "none", "n_outputs": target.n_outputs}
    runtime = {name: value for name, value in runtime.items() if loss.accepts(name)}
    arguments = dict(loss.init_args)
    for name in _CLASS_WEIGHTS:
        # A config cannot hold the tensor that torch asks for.
        if issubclass(loss.cls, _FOR_CLASSES) and isinstance(arguments.get(name), list | tuple | int | float):
            runtime[name] = torch.tensor(arguments.pop(name), dtype=torch.float32)
    built: nn.Module = Component(loss.class_path, arguments).build(**runtime)
    return built
