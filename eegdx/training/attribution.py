"""Integrated Gradients per channel, and the callbacks that run it in a fold's test loop."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from captum.attr import IntegratedGradients
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn

from eegdx.core.numbers import evenly_spaced
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.models.network import Network
from eegdx.training.attribution_records import ChannelRecord, Gradients
from eegdx.training.epochs import EpochReader
from eegdx.training.model import TestingModule

_DOUBLINGS = 4
_BATCH = 64
_NO_GRADIENT = re.compile("requires? grad|grad_fn|used in the graph|derivative for|inplace operation")
_ROUNDING = 1e-3
"""A change in output that is too small to measure an error against."""


class IntegratedGradientsCallback(Callback):
    """Saves the test subjects' attributions with the fold, and logs them. It takes the fields of `Gradients`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = Gradients(**settings)

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not isinstance(module, TestingModule):
            return
        context = module.context
        try:
            record = channel_attribution(module.network, module.data, self.settings)
        except Exception as error:  # It must not cost the fold its predictions.
            log.warning("Attribution failed (%s), and is left to the analysis to try again.", type(error).__name__)
            return
        if context.folder:
            self.settings.save(context.folder, record)
        if context.log and record["importance"]:
            values = {f"ig/{channel}": value for channel, value in record["importance"].items()}
            context.log(values | {"ig/completeness_error": record["completeness_error"]})


class AgreementCallback(Callback):
    """Saves and logs CMA with those of `partners` that have been through this fold. It follows the callback above.

    Each model saves its attributions before it looks for the others', so of two that end together one finds both.
    """

    def __init__(self, partners: Sequence[str], **settings: Any) -> None:
        self.partners, self.settings = partners, Gradients(**settings)

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not isinstance(module, TestingModule) or not (fold := module.context.folder):
            return
        if own := self.settings.load(fold):
            partners = {name: self.settings.load(fold.parents[1] / name / fold.name) for name in self.partners}
            found = self.settings.save_agreement(fold, own, partners)
            if found and module.context.log:
                module.context.log({f"cma/{name}": values["spearman"] for name, values in found.items()})


def channel_attribution(network: Network, data: Dataset, settings: Gradients) -> ChannelRecord:
    """The mean absolute attribution of a sample in each channel, with every subject counting the same.

    A network that cannot be explained gives a `failure`. Any other error, such as too little memory, is raised.
    """

    def failed(reason: str, error: float = 1.0) -> ChannelRecord:
        return ChannelRecord(importance={}, subjects=len(data), completeness_error=error, failure=reason)

    reader, scores, importances, worst = EpochReader([data], data.signal), _Scores(network), [], 0.0
    for numbers in reader.numbers(data):
        chosen = numbers[evenly_spaced(len(numbers), settings.epochs_per_subject)]
        epochs = network.scaling(reader.read(chosen).to(network.scaling.channel_mean.device))
        try:
            importance, error = _converged(scores, epochs, settings)
        except RuntimeError as cause:
            if not _NO_GRADIENT.search(str(cause)):
                raise
            return failed("torch cannot take its gradient with respect to the signal")
        if not error <= settings.tolerance:
            return failed(f"its attributions miss the change in its output by {error:.0%}", float(np.nan_to_num(error)))
        importances.append(importance * float(network.scaling.target_std))
        worst = max(worst, error)
    mean = dict(zip(data.signal.ch_names, np.mean(importances, axis=0).tolist(), strict=True))
    return ChannelRecord(importance=mean, subjects=len(data), completeness_error=worst, failure="")


class _Scores(nn.Module):
    """The value, the log-odds, or each logit less their mean: what all logits share changes no prediction."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.body = network.body
        self.eval()

    def forward(self, standardised: Tensor) -> Tensor:
        outputs: Tensor = self.body(standardised)
        if outputs.shape[1] == 2:
            return outputs[:, 1:] - outputs[:, :1]
        return outputs if outputs.shape[1] == 1 else outputs - outputs.mean(1, keepdim=True)


def _converged(scores: _Scores, epochs: Tensor, settings: Gradients) -> tuple[np.ndarray, float]:
    """One subject's importances and completeness error. The baseline is each channel's training mean: here, 0."""
    with torch.no_grad():
        changes = torch.cat([scores(batch) for batch in epochs.split(_BATCH)]) - scores(torch.zeros_like(epochs[:1]))
    for doubling in range(_DOUBLINGS + 1):
        parts = [_integrated(scores, b, changes.shape[1], settings.steps << doubling) for b in epochs.split(_BATCH)]
        sums, sizes = (torch.cat(part) for part in zip(*parts, strict=True))
        error = float((sums - changes).abs().mean() / changes.abs().mean().clamp(min=_ROUNDING))
        if error <= settings.tolerance:
            break
    return sizes.mean((0, 1)).double().cpu().numpy(), error


def _integrated(scores: _Scores, epochs: Tensor, n_scores: int, steps: int) -> tuple[Tensor, Tensor]:
    """The attributions' sums (epochs, scores), and their mean size (epochs, scores, channels)."""
    method = IntegratedGradients(scores)
    # cuDNN's recurrent layers have no gradient in eval mode.
    recurrent = any(isinstance(layer, nn.RNNBase) for layer in scores.modules())
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=not recurrent, allow_tf32=False):
        each = [method.attribute(epochs, 0.0, n, n_steps=steps, internal_batch_size=_BATCH) for n in range(n_scores)]
    values = torch.stack(each, dim=1).detach()
    return values.sum((2, 3)), values.abs().mean(3)
