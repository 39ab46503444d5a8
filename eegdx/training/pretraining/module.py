"""The LightningModule that trains a network without labels."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eegdx.core.config.settings import describe, parse
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.training.batches.datamodules import Batch, EpochDataModule
from eegdx.training.modules import EpochModule
from eegdx.training.pretraining.objectives import Objectives

_BAND_EDGES = (1, 4, 6, 8, 10, 13, 20, 30, 45)
_FLOOR = 1e-6
"""Added to the power of a standardised signal, so that a flat channel has a logarithm."""


class PretrainingModule(EpochModule):
    """Trains `network` on a `PairDataModule`. The arguments after `objectives` are those of `EpochModule`.

    The network's own last layer gives the outputs of both objectives, so any architecture can be trained. It logs
    `contrastive_loss` and `masked_loss` beside their weighted sum, `train_loss`.
    """

    def __init__(
        self, network: Any = None, *, objectives: Objectives | Mapping[str, Any] | None = None, **arguments: Any
    ) -> None:
        super().__init__(network, **arguments)
        self.objectives = parse(Objectives, objectives, "objectives")
        self.hparams["objectives"] = describe(self.objectives)
        self._parts: dict[str, list[Tensor]] = defaultdict(list)

    def build(self, signal: SignalInfo, target: Target) -> None:
        self.register_buffer("bands", band_means(signal), persistent=False)
        super().build(signal, outputs_of(self.objectives, signal))

    def adapt(self, data: EpochDataModule) -> None:
        data.target = outputs_of(self.objectives, data.signal)
        super().adapt(data)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        assert batch.labels is not None
        objectives = self.objectives
        inputs = self.network.prepared(batch.signals, batch.augment)
        if objectives.masked:
            inputs = inputs * visible(inputs, objectives.hidden_share)
        outputs = (self._compiled or self.network.body)(inputs).to(inputs.dtype)
        loss = outputs.new_zeros(())
        with torch.autocast(outputs.device.type, enabled=False):
            if objectives.contrastive:
                part = contrastive_loss(
                    outputs[:, : objectives.width], batch.rows, batch.labels, objectives.temperature
                )
                self._parts["contrastive_loss"].append(part.detach())
                loss = loss + objectives.contrastive * part
            if objectives.masked:
                spectra = relative_spectra(self.network.scaling(batch.signals), self.get_buffer("bands"))
                part = functional.mse_loss(outputs[:, objectives.width :], spectra)
                self._parts["masked_loss"].append(part.detach())
                loss = loss + objectives.masked * part
        return loss

    def end_pass(self) -> dict[str, float]:
        if not (row := super().end_pass()):
            return {}
        reduce = self.trainer.strategy.reduce
        parts = {name: float(reduce(torch.stack(losses).mean())) for name, losses in self._parts.items()}
        self._parts.clear()
        self.log_dict(parts)
        return row | parts


def outputs_of(objectives: Objectives, signal: SignalInfo) -> Target:
    """A name for each output of the network: the projection, and then each channel's bands."""
    projection = [f"projection {number}" for number in range(objectives.width)]
    bands = range(band_means(signal).shape[1])
    powers = [f"{channel} band {band}" for channel in signal.ch_names for band in bands]
    return Target("pretraining", "classification", (*projection, *powers))


def contrastive_loss(projections: Tensor, people: Tensor, cohorts: Tensor, temperature: float) -> Tensor:
    """InfoNCE, in which every other epoch of the same person is a match.

    Only people of the same cohort are rivals. Others could be told apart by their amplifier.
    """
    directions = functional.normalize(projections)
    others = ~torch.eye(len(people), dtype=torch.bool, device=people.device)
    rivals = (cohorts[:, None] == cohorts) & others
    matches = (people[:, None] == people) & others
    similarities = directions @ directions.T / temperature
    total = similarities.masked_fill(~rivals, -torch.inf).logsumexp(1)
    return (total - (similarities * matches).sum(1) / matches.sum(1)).mean()


def visible(epochs: Tensor, hidden_share: float) -> Tensor:
    """A mask of shape (batch, 1, time) that is false in one random stretch of each epoch."""
    size, _, n_times = epochs.shape
    length = max(1, round(hidden_share * n_times))
    starts = torch.randint(n_times - length + 1, (size, 1, 1), device=epochs.device)
    times = torch.arange(n_times, device=epochs.device)
    return (times < starts) | (times >= starts + length)


def band_means(signal: SignalInfo) -> Tensor:
    """The matrix that averages an epoch's spectrum over each band. Bands that the filters do not pass are left out."""
    frequencies = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq)
    passed = (frequencies >= signal.band[0]) & (frequencies <= signal.band[1])
    bands = np.digitize(frequencies, _BAND_EDGES[1:-1])
    members = np.eye(len(_BAND_EDGES) - 1)[bands] * passed[:, None]
    members = members[:, members.any(0)]
    return torch.tensor(members / members.sum(0), dtype=torch.float32)


def relative_spectra(epochs: Tensor, bands: Tensor) -> Tensor:
    """The log power of each channel and band, less the epoch's mean, which is its gain, and less the batch's mean."""
    window = torch.hann_window(epochs.shape[-1], dtype=epochs.dtype, device=epochs.device)
    spectra = torch.fft.rfft(epochs * window, norm="ortho")
    power = spectra.real.square() + spectra.imag.square()
    levels = (power @ bands.to(power) + _FLOOR).log().flatten(1)
    levels = levels - levels.mean(1, keepdim=True)
    return levels - levels.mean(0)
