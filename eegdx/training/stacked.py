"""Several folds in each training step, as one network with stacked weights.

These networks are too small to fill a GPU, where a step's time goes into launching kernels. Each fold keeps its own
batches, normalisation, clipping, optimiser state, early stopping and checkpoint, and ends as it would alone.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from eegdx.core.errors import UserError
from eegdx.learning.learner import FitJob
from eegdx.training.augmentation import Changes
from eegdx.training.checkpoints import identify, own_checkpoint, save_tensors
from eegdx.training.datamodule import EpochDataModule, Step
from eegdx.training.epochs import EpochReader
from eegdx.training.history import History
from eegdx.training.learner import NeuralLearner
from eegdx.training.model import NeuralModel
from eegdx.training.module import compiled, cosine, new_network, new_optimizer, seed_dropout
from eegdx.training.scoring import ValidationScores, weighted_loss
from eegdx.training.trainer import contained, devices_of, precision_of
from eegdx.training.trainer_settings import merged

CHECKPOINT = "stacked.ckpt"
HONOURED = {
    *("max_epochs", "min_epochs", "check_val_every_n_epoch", "gradient_clip_val"),
    *("accelerator", "devices", "precision", "enable_checkpointing"),
}


def check_stackable(learner: NeuralLearner, arguments: Mapping[str, Any]) -> None:
    devices = devices_of(arguments)
    obstacles = [f"trainer.{key}" for key, value in arguments.items() if key not in HONOURED and value]
    obstacles += ["an adversary"] * bool(learner.adversary) + ["several devices"] * (len(devices) > 1)
    obstacles += ["precision 16-mixed"] * (precision_of(arguments, devices[0]) == "16-mixed")
    if obstacles:
        raise UserError(
            f"speed.folds_at_once is {learner.speed.folds_at_once}, but stacked folds cannot train with "
            f"{' or '.join(obstacles)}. Set it to 1, or do without."
        )


def fit_stacked(learner: NeuralLearner, jobs: Sequence[FitJob]) -> list[NeuralModel]:
    arguments = merged(learner.trainer, jobs[0].context.trainer)
    check_stackable(learner, arguments)
    with contained():
        stack = _Stack(learner, jobs, arguments)
        for number in range(arguments["max_epochs"]):
            # After a kill, folds may be at different passes. Those that are ahead wait.
            if due := [fold for fold in stack.folds if len(fold.history.rows) == number and not fold.history.stopped]:
                stack.train_pass(due, number)
                for fold in due:
                    stack.end_pass(fold, number)
    signal, target = jobs[0].train.signal, jobs[0].train.target
    return [NeuralModel.from_weights(learner.network, signal, target, fold.history.weights) for fold in stack.folds]


class _Fold:
    """`vector` holds all the trainable weights of `network`, which are views into it."""

    def __init__(
        self, data: EpochDataModule, job: FitJob, identity: dict[str, str], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.data, self.context, self.identity = data, job.context, identity
        self.network = new_network(data).to(device, dtype)
        saved = own_checkpoint(job.context.folder / CHECKPOINT, identity) if job.context.folder else None
        self.history = History(**saved["history"]) if saved else History()
        self.optimizer_state: dict[str, Any] = saved["optimizer"] if saved else {}
        if saved:
            self.network.load_state_dict(saved["network"])
        weights = dict(self.network.body.named_parameters())
        self.trainable = {name: weight for name, weight in weights.items() if weight.requires_grad}
        frozen = {name: weight for name, weight in weights.items() if not weight.requires_grad}
        self.buffers = {**dict(self.network.body.named_buffers()), **frozen}
        self.vector = nn.Parameter(parameters_to_vector(self.trainable.values()).detach())
        vector_to_parameters(self.vector.detach(), self.trainable.values())
        self.total_loss = torch.zeros((), device=device, dtype=dtype)


class _Stack:
    def __init__(self, learner: NeuralLearner, jobs: Sequence[FitJob], arguments: Mapping[str, Any]) -> None:
        self.learner, self.arguments, self.device = learner, arguments, devices_of(arguments)[0]
        precision = precision_of(arguments, self.device)
        self.dtype = torch.float64 if precision == "64-true" else torch.float32
        self.autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bf16-mixed")
        self.reader = EpochReader((data for job in jobs for data in (job.train, job.validation)), jobs[0].train.signal)
        self.folds = []
        for job in jobs:
            data = EpochDataModule(learner, job.train, job.validation, job.context.seed, self.reader)
            self.folds.append(_Fold(data, job, identify(learner, job, arguments), self.device, self.dtype))
        if learner.speed.data_on_device:
            self.reader.hold_on(self.device)
        self.optimizer = new_optimizer(learner, [fold.vector for fold in self.folds], self.device)
        states = {number: fold.optimizer_state for number, fold in enumerate(self.folds) if fold.optimizer_state}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": states})
        self.losses = compiled(vmap(self._loss, randomness="same"), learner)

    def train_pass(self, folds: Sequence[_Fold], number: int) -> None:
        seed_dropout(number)
        self.optimizer.param_groups[0]["lr"] = self.learner.learning_rate * cosine(number, self.arguments["max_epochs"])
        self.folds[0].network.train()
        steps = {fold: fold.data.steps(number) for fold in folds}
        ends = sorted({fold.data.n_steps for fold in folds})
        # A fold with fewer steps than the others leaves the stack early.
        for start, end in zip([0, *ends], ends, strict=False):
            active = [fold for fold in folds if fold.data.n_steps >= end]
            buffers = {name: torch.stack([fold.buffers[name] for fold in active]) for name in active[0].buffers}
            mean = torch.stack([fold.network.scaling.channel_mean for fold in active])[:, None].float()
            std = torch.stack([fold.network.scaling.channel_std for fold in active])[:, None].float()
            total = torch.zeros(len(active), device=self.device, dtype=self.dtype)
            for _ in range(start, end):
                total += self._step(active, buffers, self._batch(active, [next(steps[f]) for f in active], mean, std))
            for place, fold in enumerate(active):
                fold.total_loss += total[place]
                for name, buffer in fold.buffers.items():
                    buffer.copy_(buffers[name][place])

    @torch.no_grad()
    def end_pass(self, fold: _Fold, number: int) -> None:
        row = {"epoch": number, "train_loss": float(fold.total_loss) / fold.data.n_steps}
        fold.total_loss.zero_()
        if len(fold.data.validation) and (number + 1) % self.arguments.get("check_val_every_n_epoch", 1) == 0:
            scores, body = ValidationScores(fold.data, self.device), fold.network.body.eval()
            with self.autocast:
                for signals, places in fold.data.validation_batches(self.device):
                    scores.update(body(signals.to(self.dtype)), places)
            row |= scores.compute()
        weights = fold.network.state_dict()
        fold.history.record(row, weights, self.learner, self.arguments["min_epochs"])
        fold.history.publish(fold.context)
        if fold.context.folder and self.arguments.get("enable_checkpointing", True):
            state = {"network": weights, "optimizer": self.optimizer.state[fold.vector], "history": vars(fold.history)}
            save_tensors(state | {"identity": fold.identity}, fold.context.folder / CHECKPOINT)

    def _batch(self, folds: Sequence[_Fold], steps: Sequence[Step], mean: Tensor, std: Tensor) -> list[Tensor]:
        """Signals, labels and weights, each with the folds as its first axis, from one gather."""
        signals = self.reader.read(np.concatenate([step.numbers for step in steps])).to(self.device)
        signals = (signals.unflatten(0, (len(folds), -1)) - mean).div_(std)
        changes = Changes(*(torch.cat(parts) for parts in zip(*(step.changes for step in steps), strict=True)))
        signals = self.folds[0].data.augmenter.apply(signals.flatten(0, 1), changes).view_as(signals)
        labels = torch.stack([fold.data.labels[step.rows] for fold, step in zip(folds, steps, strict=True)])
        weights = torch.stack([fold.data.weights[step.rows] for fold, step in zip(folds, steps, strict=True)])
        return [signals.to(self.dtype), labels.to(self.device), weights.to(self.device, self.dtype)]

    def _step(self, folds: Sequence[_Fold], buffers: dict[str, Tensor], batch: Sequence[Tensor]) -> Tensor:
        vectors = torch.stack([fold.vector.detach() for fold in folds]).requires_grad_()
        with self.autocast:
            losses: Tensor = self.losses(vectors, buffers, *batch)
        (gradients,) = torch.autograd.grad(losses.sum(), vectors)
        if limit := self.arguments["gradient_clip_val"]:
            gradients = gradients * (limit / (gradients.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        for fold, gradient in zip(folds, gradients, strict=True):
            fold.vector.grad = gradient
        self.optimizer.step()
        self.optimizer.zero_grad()
        return losses.detach()

    def _loss(
        self, vector: Tensor, buffers: dict[str, Tensor], signals: Tensor, labels: Tensor, weights: Tensor
    ) -> Tensor:
        """One fold's loss, with the first fold's network as the template."""
        template = self.folds[0]
        pieces = vector.split([weight.numel() for weight in template.trainable.values()])
        named = zip(template.trainable.items(), pieces, strict=True)
        state = {name: piece.view(weight.shape) for (name, weight), piece in named} | buffers
        outputs = functional_call(template.network.body, state, (signals,))
        return weighted_loss(outputs, labels, weights, self.learner.focal_gamma)
