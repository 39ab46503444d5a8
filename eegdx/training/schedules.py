"""Learning-rate schedules: eegdx's own, and how any class is built for a fit. They need torch, and no Lightning."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.training.recipe import TIMING, Optimisation, class_name
from eegdx.training.settings import callbacks_named

_LENGTHS = ("total_steps", "T_max")
"""Arguments that get the length of the fit, in the schedule's own steps, unless they are given."""


class CosineDecay(LambdaLR):
    """The learning rate falls to zero along a cosine, over the whole fit. A fit without an end keeps its rate.

    With `warmup_steps`, it first rises in a straight line over that many optimiser steps, and it changes after every
    step. Without, it changes after every pass. `total_steps` is filled in.
    """

    def __init__(self, optimizer: Optimizer, total_steps: float, warmup_steps: int = 0) -> None:
        length = max(total_steps - warmup_steps, 1)

        # As a closure, the length stays out of checkpoints, so a fit that is made longer follows its new length.
        def share(step: int) -> float:
            if step < warmup_steps:
                return (step + 1) / warmup_steps
            return (1 + math.cos(math.pi * min(step - warmup_steps, length) / length)) / 2

        super().__init__(optimizer, share)


def is_on_plateau(schedule: Component | None) -> bool:
    return schedule is not None and issubclass(schedule.cls, ReduceLROnPlateau)


def why_length_matters(schedule: Component | None, trainer: Mapping[str, Any]) -> str | None:
    """Why the first passes of a fit depend on its `max_epochs`, or None if they do not."""
    if schedule and _follows_length(schedule):
        return (
            f"the learning rates of its lr_scheduler, {class_name(schedule)}, were laid out for the shorter fit "
            "(those of StepLR, ReduceLROnPlateau or null, for example, are not)"
        )
    if callbacks_named(trainer, "StochasticWeightAveraging"):
        return "StochasticWeightAveraging has averaged the last passes of the shorter fit"
    return None


def _follows_length(schedule: Component) -> bool:
    has_end = issubclass(schedule.cls, OneCycleLR)
    return has_end or bool(_open_lengths(schedule)) or any(map(_follows_length, _inner(schedule)))


def build_schedule(settings: Optimisation, optimizer: Optimizer, length: Callable[[], float]) -> LRScheduler:
    """`length` gives the number of times that the schedule will step."""
    schedule = settings.lr_scheduler
    assert schedule is not None
    if is_on_plateau(schedule):
        if settings.interval == "step":
            raise UserError("lr_scheduler.interval is step, but a plateau is judged after each pass. Take that out.")
        if schedule.init_args.get("mode", settings.mode) != settings.mode:
            raise UserError(
                f"lr_scheduler.mode is {schedule.init_args['mode']}, but {settings.monitor} is best at its "
                f"{settings.mode}. Take mode out."
            )
        schedule = Component(schedule.class_path, _accepted(schedule, {"mode": settings.mode}) | schedule.init_args)
    elif "monitor" in schedule.init_args and not schedule.accepts("monitor"):
        raise UserError(f"lr_scheduler.monitor is set, but {schedule.class_path} watches no metric. Take it out.")
    for_module = (*TIMING, "warmup_steps") if schedule.cls is ReduceLROnPlateau else TIMING
    arguments = {k: v for k, v in schedule.init_args.items() if k not in for_module or schedule.accepts(k)}
    return _built(Component(schedule.class_path, arguments), optimizer, length)


def _built(schedule: Component, optimizer: Optimizer, length: Callable[[], float]) -> LRScheduler:
    schedule.check(LRScheduler)
    rates = [group["lr"] for group in optimizer.param_groups]
    runtime: dict[str, Any] = {name: length() for name in _open_lengths(schedule)}
    if math.inf in runtime.values() and not issubclass(schedule.cls, CosineDecay):
        raise UserError(f"{schedule.class_path} needs the length of the fit. Set max_epochs or max_steps.")
    if issubclass(schedule.cls, OneCycleLR):
        runtime |= _accepted(schedule, {"max_lr": rates})
    if len(rates) > 1 and isinstance(schedule.init_args.get("max_lr"), int | float):
        raise UserError(
            "lr_scheduler.max_lr is one number, which would overrule encoder_learning_rate. "
            "Give a list of two: for the head, and for the encoder."
        )
    if inner := _inner(schedule):
        runtime["schedulers"] = [_built(part, optimizer, length) for part in inner]
        arguments = {name: value for name, value in schedule.init_args.items() if name != "schedulers"}
        schedule = Component(schedule.class_path, arguments)
    built: LRScheduler = schedule.build(optimizer=optimizer, **runtime)
    if isinstance(built, OneCycleLR) and built.total_steps < length():
        raise UserError(
            f"lr_scheduler ends after {built.total_steps} steps, and the fit takes {length()}. "
            "Leave out total_steps, epochs and steps_per_epoch, so that the length is filled in."
        )
    return built


def _inner(schedule: Component) -> list[Component]:
    """The schedules that a SequentialLR or ChainedScheduler is made of."""
    return [Component.parse(part) for part in schedule.init_args.get("schedulers", ())]


def _open_lengths(schedule: Component) -> list[str]:
    if "steps_per_epoch" in schedule.init_args:  # OneCycleLR's other way to state its length.
        return []
    parameters = inspect.signature(schedule.cls).parameters
    unset = (inspect.Parameter.empty, None)
    lacking = [name for name in _LENGTHS if name in parameters and name not in schedule.init_args]
    return [name for name in lacking if parameters[name].default in unset]


def _accepted(schedule: Component, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if schedule.accepts(name)}
