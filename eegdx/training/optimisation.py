"""The base of every module that eegdx trains: it builds the optimiser and the schedule that the settings name."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.training.recipe import Optimisation
from eegdx.training.schedules import CosineDecay, build_schedule, is_on_plateau
from eegdx.training.settings import Speed

Groups = list[dict[str, Any]]


class OptimisedModule(LightningModule):
    """A subclass calls `optimise_by` in its constructor, and `step_on_plateau` at the end of each pass."""

    optimisation = Optimisation()
    speed = Speed()
    _owner: type | None = None

    def optimise_by(self, owner: type) -> None:
        """Read `optimizer`, `lr_scheduler`, `learning_rate` and `weight_decay` from `hparams`.

        `owner` is the class whose constructor has their defaults.
        """
        self._owner, self.optimisation = owner, Optimisation.read(self.hparams, owner)
        self.hparams.update(vars(self.optimisation))

    def parameter_groups(self) -> Groups:
        return [{"params": list(self.parameters())}]

    def check_optimisation(self) -> None:
        try_out(self.optimisation, self.parameter_groups())

    def configure_optimizers(self) -> Any:
        if self._owner:  # Lightning's Tuner, for one, changes `hparams`.
            self.optimisation = Optimisation.read(self.hparams, self._owner)
        wanted = self.device.type == "cpu" if self.speed.fused_optimizer is None else self.speed.fused_optimizer
        # A fused optimiser would get the scaled gradients of float16 before they could be clipped.
        fused = wanted and self.trainer.precision != "16-mixed"
        optimizer = _optimizer(self.optimisation, self.parameter_groups(), fused)
        if self.optimisation.lr_scheduler is None:
            return optimizer
        return [optimizer], [_schedule(self.optimisation, optimizer, self._length)]

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        # Lightning refuses to clip for a fused optimiser under any mixed precision, though bf16 scales nothing.
        if gradient_clip_val:
            clip = nn.utils.clip_grad_value_ if gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            clip(weights, gradient_clip_val, foreach=self.device.type != "mps")

    def on_train_start(self) -> None:
        # A fit that goes on beyond its first `max_epochs` would start at the rate that it ended with: 0.
        if isinstance(schedule := self.lr_schedulers(), CosineDecay):
            for group, share in zip(schedule.optimizer.param_groups, schedule.lr_lambdas, strict=True):
                group["lr"] = group["initial_lr"] * share(schedule.last_epoch)
        self._warm_up_to_plateau()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._warm_up_to_plateau()

    def _warm_up_to_plateau(self) -> None:
        """Set the rate of the next step. Torch cannot put its schedule on a plateau behind another one."""
        steps = self.optimisation.warmup_steps
        if self.global_step < steps and self._steps_on_plateau(self.lr_schedulers()):
            for group in self.trainer.optimizers[0].param_groups:
                full_rate = group.setdefault("initial_lr", group["lr"])
                group["lr"] = full_rate * (self.global_step + 1) / steps

    def check_plateau(self, is_validated: bool) -> None:
        """`is_validated` says whether the fit has anything to validate on."""
        monitor = self.optimisation.monitor
        has_score = monitor == "train_loss" or (is_validated and self.trainer.enable_validation)
        if self._steps_on_plateau(self.lr_schedulers()) and not has_score:
            raise UserError(
                f"lr_scheduler watches {monitor}, but this fit has no validation. Set its monitor to train_loss, "
                "or keep subjects for validation with split.validation_fraction."
            )

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not self._steps_on_plateau(scheduler):
            super().lr_scheduler_step(scheduler, metric)

    def step_on_plateau(self, scores: Mapping[str, float]) -> None:
        """Lightning would take this step after the pass's checkpoint is written, so a resumed fit would lack it."""
        schedule: Any = self.lr_schedulers()
        is_warm = self.global_step >= self.optimisation.warmup_steps
        if is_warm and self._steps_on_plateau(schedule) and self.optimisation.monitor in scores:
            schedule.step(scores[self.optimisation.monitor])

    def _steps_on_plateau(self, schedule: Any) -> bool:
        """A subclass's own `configure_optimizers` may give such a schedule too, which is left to Lightning."""
        return isinstance(schedule, ReduceLROnPlateau) and is_on_plateau(self.optimisation.lr_scheduler)

    def _length(self) -> float:
        """The number of passes or of optimiser steps in the fit, which is infinite if it has no end."""
        is_by_step = self.optimisation.interval == "step"
        count = self.trainer.estimated_stepping_batches if is_by_step else self.trainer.max_epochs
        return count if count and count > 0 else math.inf


def try_out(settings: Optimisation, groups: Groups | None = None) -> None:
    """Build the optimiser and the schedule once, so that wrong settings fail before any long work."""
    optimizer = _optimizer(settings, groups or [{"params": [nn.Parameter(torch.zeros(2, 2))]}], fused=False)
    if settings.lr_scheduler:
        _schedule(settings, optimizer, lambda: 1)


def _optimizer(settings: Optimisation, groups: Groups, fused: bool) -> Optimizer:
    optimizer = settings.optimizer
    optimizer.check(Optimizer)
    runtime = {"params": groups, "lr": settings.learning_rate}
    if _takes(optimizer, "weight_decay"):
        runtime["weight_decay"] = settings.weight_decay
    elif settings.weight_decay:
        raise UserError(
            f"weight_decay is {settings.weight_decay:g}, but {optimizer.class_path} has no such argument. Set it to 0."
        )
    if fused and optimizer.cls in (torch.optim.AdamW, torch.optim.Adam) and "foreach" not in optimizer.init_args:
        runtime["fused"] = True
    built: Optimizer = optimizer.build(**runtime)
    return built


def _schedule(settings: Optimisation, optimizer: Optimizer, length: Callable[[], float]) -> dict[str, Any]:
    """The schedule, as `configure_optimizers` gives it to Lightning."""
    assert settings.lr_scheduler
    schedule: LRScheduler = build_schedule(settings, optimizer, length)
    if is_on_plateau(settings.lr_scheduler):
        return {"scheduler": schedule, "monitor": settings.monitor, "strict": False}
    return {"scheduler": schedule, "interval": settings.interval}


def _takes(component: Component, name: str) -> bool:
    parameters = inspect.signature(component.cls).parameters.values()
    return any(parameter.name == name or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
