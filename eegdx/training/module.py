"""The LightningModule that trains a network on one fold."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from eegdx.models.network import Network
from eegdx.training.adversary import AdversarialHead
from eegdx.training.datamodule import EpochDataModule, TrainingBatch, ValidationBatch
from eegdx.training.history import History
from eegdx.training.learner import NeuralLearner
from eegdx.training.scoring import ValidationScores, weighted_loss


def new_network(data: EpochDataModule) -> Network:
    torch.manual_seed(data.seed)
    network = Network(data.learner.network, data.train.signal, data.train.target)
    network.scaling.load_state_dict(data.scaling.state_dict())
    return network


def new_optimizer(
    learner: NeuralLearner, weights: Iterable[Tensor], device: torch.device, scaled: bool = False
) -> torch.optim.AdamW:
    """A fused optimiser would get `scaled` gradients, those of float16, before they could be clipped."""
    wanted = device.type == "cpu" if learner.speed.fused_optimizer is None else learner.speed.fused_optimizer
    fused = wanted and not scaled
    return torch.optim.AdamW(weights, learner.learning_rate, weight_decay=learner.weight_decay, fused=fused or None)


def cosine(number: int, n_passes: int) -> float:
    """The share of the learning rate that a pass gets."""
    return (1 + math.cos(math.pi * number / n_passes)) / 2


def seed_dropout(number: int, rank: int = 0) -> None:
    """Masks depend on the pass alone, so stacked folds can share them. The seed decides which epochs they fall on."""
    torch.manual_seed((rank << 20) + number)


def compiled(function: Callable[..., Any], learner: NeuralLearner) -> Callable[..., Any]:
    if learner.speed.compile is None:
        return function
    options: dict[str, Any] = {"dynamic": False, **learner.speed.compile}
    return torch.compile(function, **options)


class NetworkModule(LightningModule):
    """Logs `train_loss` and the `validation_` scores once a pass, for callbacks and loggers to use."""

    def __init__(self, data: EpochDataModule, identity: Mapping[str, str]) -> None:
        super().__init__()
        self.data, self.learner, self.identity = data, data.learner, identity
        self.network = new_network(data)
        self.history = History()
        self.adversary: nn.Module | None = None
        if self.learner.adversary:
            signal = data.train.signal
            with torch.no_grad():
                width = self.network.eval().embed(torch.zeros(2, signal.n_chans, signal.n_times)).shape[1]
            self.adversary = AdversarialHead(self.learner.adversary, data.train, width)
            self.network.train()
        self._outputs = compiled(self.network.body.__call__, self.learner)
        self._losses: list[Tensor] = []
        self._scores: dict[str, float] = {}

    def forward(self, microvolts: Tensor) -> Tensor:
        return self.network(microvolts)

    def configure_optimizers(self) -> Any:
        scaled = self.trainer.precision == "16-mixed"
        optimizer = new_optimizer(self.learner, self.parameters(), self.device, scaled)
        n_passes = self.trainer.max_epochs or 1
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda number: cosine(number, n_passes))]

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        # Lightning refuses to clip for a fused optimiser under any mixed precision, though bf16 scales nothing.
        if gradient_clip_val:
            clip = nn.utils.clip_grad_value_ if gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            clip(optimizer.param_groups[0]["params"], gradient_clip_val, foreach=self.device.type != "mps")

    def on_train_epoch_start(self) -> None:
        seed_dropout(self.current_epoch, self.global_rank)

    def training_step(self, batch: TrainingBatch) -> Tensor:
        penalty = 0.0
        if self.adversary is None:
            outputs = self._outputs(batch.signals)
        else:
            outputs, embedding = self.network.outputs_and_embedding(batch.signals)
            penalty = self.adversary(embedding, batch.rows, batch.labels)
        loss = weighted_loss(outputs, batch.labels, batch.weights, self.learner.focal_gamma)
        self._losses.append(loss.detach())
        return loss + penalty

    def on_validation_epoch_start(self) -> None:
        self._validation = ValidationScores(self.data, self.device)

    def validation_step(self, batch: ValidationBatch) -> None:
        self._validation.update(self.network.body(batch.signals), batch.places)

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self._validation.sums = self.trainer.strategy.reduce(self._validation.sums, reduce_op="sum")
            self._scores = self._validation.compute()
            self.log_dict(self._scores)

    def on_train_epoch_end(self) -> None:
        if not self._losses:  # Lightning ends a pass again when it resumes under `max_steps`.
            return
        loss = float(self.trainer.strategy.reduce(torch.stack(self._losses).mean()))
        self.log("train_loss", loss)
        row = {"epoch": self.current_epoch, "train_loss": loss} | self._scores
        self._losses, self._scores = [], {}
        min_passes = self.trainer.min_epochs or 0
        self.history.record(row, self.network.state_dict(), self.learner, min_passes)
        self.trainer.should_stop |= self.history.stopped

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Lightning forgets a request to stop, and would train one more pass on resuming.
        stopped = self.trainer.should_stop and self.current_epoch + 1 >= (self.trainer.min_epochs or 0)
        checkpoint.update(history=vars(self.history) | {"stopped": stopped}, identity=dict(self.identity))
        checkpoint["whole_pass"] = not self._losses

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = History(**checkpoint["history"])
