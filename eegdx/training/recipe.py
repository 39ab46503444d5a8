"""Reads the settings `optimizer`, `lr_scheduler` and `loss`, and refuses those that contradict. It needs no torch."""

import inspect
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from eegdx.core.config.components import Component
from eegdx.core.config.layers import merged
from eegdx.core.config.settings import parse, public_path
from eegdx.core.errors import UserError, require
from eegdx.data.target import Target
from eegdx.evaluation.metrics import METRICS, metrics_for

ADAMW = Component("torch.optim.AdamW")
COSINE = Component("eegdx.training.CosineDecay")
Named = Component | Mapping[str, Any] | str | type | partial[Any]
"""The ways to name a class with its arguments."""
TIMING = ("interval", "monitor")
"""The keys of `lr_scheduler` that say when it steps and what it watches. Its class does not get them."""

_HOMES = {
    "optimizer": "torch.optim",
    "lr_scheduler": "torch.optim.lr_scheduler",
    "loss": "torch.nn",
    "transforms": "braindecode.augmentation",
}
"""Where a class is looked for if it is named without a package."""
_BY_STEP = ("OneCycleLR", "CyclicLR")
_PLATEAU = "torch.optim.lr_scheduler.ReduceLROnPlateau"
_ALIASES = {
    "CosineDecay": COSINE.class_path,
    # It only adds `monitor`, and its module holds classes that a stored study must not build.
    "lightning.pytorch.cli.ReduceLROnPlateau": _PLATEAU,
}


def named(key: str, value: Any) -> Any:
    """The setting `key` as a `Component` with its full class path, or None."""
    if value is None:
        return None
    if isinstance(value, type):
        value = partial(value)
    if isinstance(value, partial) and isinstance(value.func, type) and not value.args:
        value = Component(public_path(value.func), value.keywords)
    if isinstance(value, Mapping):
        value = merged([{key: value}])[key]  # As in a config, arguments may stand beside the class_path.
    component = parse(Component, value, key)
    path = _ALIASES.get(component.class_path, component.class_path)
    arguments = dict(component.init_args)
    if key == "lr_scheduler" and "schedulers" in arguments:  # Those of a SequentialLR or a ChainedScheduler.
        parts = arguments["schedulers"]
        require("lr_scheduler.schedulers", parts, isinstance(parts, list | tuple), "a list of schedules")
        arguments["schedulers"] = [vars(named(key, part)) for part in parts]
    return Component(path if "." in path else f"{_HOMES[key]}.{path}", arguments)


@dataclass(frozen=True)
class Optimisation:
    """An optimiser and its schedule. `learning_rate` and `weight_decay` are the ones that hold, wherever stated."""

    optimizer: Component = ADAMW
    lr_scheduler: Component | None = COSINE
    learning_rate: float = 0.002
    weight_decay: float = 0.01

    @classmethod
    def read(cls, settings: Mapping[str, Any], owner: type) -> Self:
        """From the four `settings` of these names. `owner` is the learner or module whose defaults they have."""
        optimizer = named("optimizer", settings["optimizer"]) or ADAMW
        rate = _stated_once(settings, owner, "learning_rate", optimizer, "lr")
        decay = _stated_once(settings, owner, "weight_decay", optimizer, "weight_decay")
        require("learning_rate", rate, _is_number(rate) and rate > 0, "a number above 0")
        require("weight_decay", decay, _is_number(decay) and decay >= 0, "0 or more")
        optimisation = cls(optimizer, named("lr_scheduler", settings["lr_scheduler"]), rate, decay)
        optimisation._check_timing()
        peak = optimisation.schedule_arguments.get("max_lr")
        # Such a schedule sets every rate by itself. Torch's own examples still give the optimiser an `lr`.
        is_chosen = "lr" not in optimizer.init_args and rate != _default(owner, "learning_rate")
        if is_chosen and _is_number(peak) and rate != peak:
            raise UserError(f"learning_rate is {rate}, but lr_scheduler.max_lr is {peak}. Take out one of the two.")
        return optimisation

    @property
    def schedule_arguments(self) -> dict[str, Any]:
        return self.lr_scheduler.init_args if self.lr_scheduler else {}

    @property
    def interval(self) -> str:
        """Whether the schedule steps after every optimiser `step`, or after every `epoch`: Lightning's pass."""
        is_by_step = self._warms_up_to_cosine or (self.lr_scheduler and class_name(self.lr_scheduler) in _BY_STEP)
        return str(self.schedule_arguments.get("interval", "step" if is_by_step else "epoch"))

    @property
    def warmup_steps(self) -> Any:
        """Those of eegdx's own schedule, or before torch's on a plateau. Any other class gives them its own meaning."""
        is_ours = self.lr_scheduler and self.lr_scheduler.class_path in (COSINE.class_path, _PLATEAU)
        return self.schedule_arguments.get("warmup_steps", 0) if is_ours else 0

    @property
    def _warms_up_to_cosine(self) -> bool:
        return bool(self.warmup_steps and self.lr_scheduler and self.lr_scheduler.class_path == COSINE.class_path)

    @property
    def monitor(self) -> str:
        """The metric that a schedule on a plateau watches."""
        return str(self.schedule_arguments.get("monitor", "validation_loss"))

    @property
    def mode(self) -> str:
        """Whether that metric is better at its `min` or its `max`."""
        metric = METRICS.get(self.monitor.removeprefix("validation_"))
        return "max" if metric and metric.higher_is_better else "min"

    def check_monitor(self, target: Target) -> None:
        scores = ["train_loss", *(f"validation_{name}" for name in ("loss", *metrics_for("monitor", target)))]
        wanted = f"one of {', '.join(scores)} for a {target.task}"
        require("lr_scheduler.monitor", self.monitor, self.monitor in scores, wanted)

    def schedule_for_regression(self) -> Component | None:
        """One that watches a metric of classes watches the mean absolute error instead."""
        if self.lr_scheduler is None or self.monitor.endswith("_loss"):
            return self.lr_scheduler
        arguments = {name: value for name, value in self.schedule_arguments.items() if name != "mode"}
        return Component(self.lr_scheduler.class_path, arguments | {"monitor": "validation_mae"})

    def in_words(self) -> list[str]:
        """The optimiser with its schedule, and the weight decay."""
        optimizer = with_arguments(self.optimizer, ("lr", "weight_decay"))
        # Such a schedule sets the rate by itself.
        rate = "" if "max_lr" in self.schedule_arguments else f" at a learning rate of {self.learning_rate:g}"
        warm_up = f"a linear warm-up over {self.warmup_steps} steps, then " if self.warmup_steps else ""
        return [f"{optimizer}{rate} with {warm_up}{self._schedule_in_words()}", f"weight decay {self.weight_decay:g}"]

    def _schedule_in_words(self) -> str:
        if self.lr_scheduler is None:
            return "no schedule"
        if self.lr_scheduler.class_path == COSINE.class_path:
            return "cosine decay by step" if self.interval == "step" else "cosine decay"
        said_elsewhere = (*TIMING, "warmup_steps") if self.warmup_steps else TIMING
        schedule = f"the schedule {with_arguments(self.lr_scheduler, said_elsewhere)}"
        if class_name(self.lr_scheduler) == "ReduceLROnPlateau" or "monitor" in self.schedule_arguments:
            return f"{schedule} on the {self.monitor.replace('_', ' ')}"
        return f"{schedule} by {'step' if self.interval == 'step' else 'pass'}"

    def _check_timing(self) -> None:
        require("lr_scheduler.interval", self.interval, self.interval in ("step", "epoch"), "step or epoch")
        is_valid = type(self.warmup_steps) is int and self.warmup_steps >= 0
        require("lr_scheduler.warmup_steps", self.warmup_steps, is_valid, "a whole number, 0 or more")
        if self._warms_up_to_cosine and self.interval == "epoch":
            raise UserError("lr_scheduler.warmup_steps counts steps, but its interval is epoch. Take that out.")
        scores = ["train_loss", "validation_loss", *(f"validation_{name}" for name in metrics_for("monitor"))]
        require("lr_scheduler.monitor", self.monitor, self.monitor in scores, f"one of {', '.join(scores)}")


def check_loss(loss: Any, focal_gamma: float) -> None:
    if loss is not None and focal_gamma:
        raise UserError(
            f"focal_gamma is {focal_gamma:g}, which shapes the default loss, but loss names another one. "
            "Set focal_gamma to 0, or loss to null."
        )


def class_name(component: Component) -> str:
    return component.class_path.rpartition(".")[2]


def with_arguments(component: Component, without: Collection[str] = ()) -> str:
    """Such as `SGD (momentum 0.9)`, for a report's methods."""
    stated = [f"{name} {_spoken(value)}" for name, value in component.init_args.items() if name not in without]
    return f"{class_name(component)} ({', '.join(stated)})" if stated else class_name(component)


def _spoken(value: Any) -> str:
    if isinstance(value, Mapping) and "class_path" in value:
        return with_arguments(Component.parse(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spoken, value))}]"
    if isinstance(value, str) and re.search(r"[/\\]", value):
        return "from a file"  # A path can hold someone's name.
    return f"{value:g}" if isinstance(value, float) else str(value)


def _stated_once(settings: Mapping[str, Any], owner: type, name: str, optimizer: Component, argument: str) -> Any:
    """The optimiser's own argument takes the place of a setting that is left at its default."""
    value = optimizer.init_args.get(argument, settings[name])
    if settings[name] not in (value, _default(owner, name)):
        raise UserError(
            f"{name} is {settings[name]}, but the optimizer's {argument} is {value}. "
            "Take out one of the two, or give both the same value."
        )
    return value


def _default(owner: type, name: str) -> Any:
    return inspect.signature(owner).parameters[name].default


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
