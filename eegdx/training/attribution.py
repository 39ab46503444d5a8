"""Integrated Gradients per channel."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import Tensor, nn

from eegdx.data.dataset import Dataset
from eegdx.learning.importance import INTEGRATED_GRADIENTS, Gradients, Importance
from eegdx.training.devices import full_float32
from eegdx.training.modules import SubjectModule

_DOUBLINGS = 4
_BATCH = 64
_NO_GRADIENT = re.compile("requires? grad|grad_fn|used in the graph|derivative for|inplace operation")
_ROUNDING = 1e-3
"""Errors are relative to the change in output, but at least to this many standard deviations of the target."""


def channel_importance(module: SubjectModule, data: Dataset, settings: Gradients) -> Importance:
    """The mean absolute attribution of a sample in each channel, with every subject counting the same.

    A network that cannot be explained gives a `failure`. Any other error, such as too little memory, is raised.
    """
    found, importances, worst = partial(Importance, method=INTEGRATED_GRADIENTS), [], 0.0
    # cuDNN's recurrent layers have no gradient in eval mode.
    recurrent = any(isinstance(layer, nn.RNNBase) for layer in module.eval().modules())
    with torch.inference_mode(False), full_float32(cudnn=not recurrent):
        for subject in data.subjects:
            pairs = module.attribution_inputs(data, subject, settings.epochs_per_subject)
            like = module.network.scaling.target_std
            inputs, baselines = ([part.to(like) for part in side] for side in zip(*pairs, strict=True))
            try:
                importance, error = _converged(module, inputs, baselines, settings)
            except RuntimeError as cause:
                if not _NO_GRADIENT.search(str(cause)):
                    raise
                return found({}, error=1.0, failure="torch cannot take its gradient with respect to the signal")
            if not error <= settings.tolerance:
                failure = f"its attributions miss the change in its output by {error:.0%}"
                return found({}, error=float(np.nan_to_num(error)), failure=failure)
            importances.append(importance)
            worst = max(worst, error)
    return found(dict(zip(data.signal.ch_names, np.mean(importances, axis=0).tolist(), strict=True)), error=worst)


def _scores(module: SubjectModule, *inputs: Tensor) -> Tensor:
    """The outputs to explain: a value, the log-odds, or centred logits, since a shift of all logits changes nothing."""
    outputs: Tensor = module(*inputs)
    if outputs.shape[1] == 2:
        return outputs[:, 1:] - outputs[:, :1]
    return outputs if outputs.shape[1] == 1 else outputs - outputs.mean(1, keepdim=True)


def _converged(
    module: SubjectModule, inputs: Sequence[Tensor], baselines: Sequence[Tensor], settings: Gradients
) -> tuple[list[float], float]:
    """One subject's importances and completeness error. The steps are doubled until the error is small enough."""
    batches = list(zip(*(part.split(_BATCH) for part in inputs), strict=True))
    with torch.no_grad():
        changes = torch.cat([_scores(module, *batch) for batch in batches]) - _scores(module, *baselines)
    size = changes.abs().mean().clamp(min=_ROUNDING * module.network.scaling.target_std)
    for doubling in range(_DOUBLINGS + 1):
        parts = [_integrated(module, b, baselines, changes.shape[1], settings.steps << doubling) for b in batches]
        sums, sizes = (torch.cat(part) for part in zip(*parts, strict=True))
        if (error := float((sums - changes).abs().mean() / size)) <= settings.tolerance:
            break
    return sizes.mean((0, 1)).tolist(), error


@torch.enable_grad()
def _integrated(
    module: SubjectModule, inputs: tuple[Tensor, ...], baselines: Sequence[Tensor], n_scores: int, steps: int
) -> tuple[Tensor, Tensor]:
    """The attributions' sums (epochs, outputs), and their size (epochs, outputs, channels)."""
    method, sums, sizes = IntegratedGradients(partial(_scores, module)), [], []
    for score in range(n_scores):
        parts = method.attribute(inputs, tuple(baselines), score, n_steps=steps, internal_batch_size=_BATCH)
        sums.append(torch.stack([part.detach().flatten(1).sum(1) for part in parts]).sum(0))
        sizes.append(module.by_channel([part.detach().abs() for part in parts]))
    return torch.stack(sums, dim=1), torch.stack(sizes, dim=1)
